import numpy as np

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.staged import StagedClassifier

C1_FLUX = 1e-6


def test_presence_of_sharp_record_does_not_shift_prediction(history):
    cases, rng = history.regions, np.random.default_rng(1)
    # The records are pure noise, and exist mostly for the cases that flared.
    is_event = cases["peak_next_24h"] >= C1_FLUX
    has_record = rng.uniform(size=len(cases)) < np.where(is_event, 0.9, 0.3)
    sharp_columns = TrainingConfig().get_region_features(InputSource.SHARP)
    noise = {name: rng.normal(size=len(cases)) for name in sharp_columns}
    cases = cases.assign(sharp_age_hours=np.where(has_record, 3, np.nan), **noise)
    classifier = StagedClassifier.fit(
        cases, TrainingConfig(rounds=30), [InputSource.SUMMARY, InputSource.FLARES]
    )
    with_record = classifier.predict_log_odds(cases[has_record], [C1_FLUX])
    without_record = classifier.predict_log_odds(
        cases[has_record].assign(sharp_age_hours=np.nan), [C1_FLUX]
    )
    assert classifier.corrections[-1].sampling_bias[0] > 0.8
    assert abs((with_record - without_record).mean()) < 0.15
