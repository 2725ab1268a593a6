import numpy as np
import pytest
from scipy.special import expit

from flarecast_ops.core.time import HOUR
from flarecast_ops.models.calibration import WindowCalibration, split_chronological_folds


def test_calibration_recovers_known_coefficients():
    slope, intercepts, limb_weight = 0.6, [1, 0], -1
    rng = np.random.default_rng(0)
    log_odds, limb_fraction = rng.normal(-1, 2, (20_000, 2)), rng.uniform(size=20_000)
    probabilities = expit(slope * log_odds + intercepts + limb_weight * limb_fraction[:, None])
    labels = (rng.uniform(size=(20_000, 2)) < probabilities).astype(float)
    calibration = WindowCalibration.fit(log_odds, limb_fraction, labels)
    assert calibration.slope == pytest.approx(slope, abs=0.1)
    assert calibration.intercepts == pytest.approx(intercepts, abs=0.1)
    assert calibration.limb_weight == pytest.approx(limb_weight, abs=0.1)


def test_each_case_is_held_out_exactly_once(history):
    folds = split_chronological_folds(history.regions)
    assert (sum(is_held_out.astype(int) for _, is_held_out in folds) == 1).all()


def test_training_windows_do_not_overlap_held_out_windows(history):
    times = history.regions["as_of"]
    for is_training, is_held_out in split_chronological_folds(history.regions):
        training_days, held_out_days = times[is_training].unique(), times[is_held_out].unique()
        assert min(abs(training_days - day).min() for day in held_out_days) >= 72 * HOUR
