"""A factory of in-memory full-disk forecast runs."""

from itertools import count

from flarecast_ops.core.forecast_run import (
    EventProbability,
    ForecastRun,
    InputSource,
    ScopeForecast,
    get_unlisted_share_feature_name,
)
from flarecast_ops.core.products import WINDOW_24H

_RUN_IDS = count(1000)


def make_forecast_run(as_of, m, x=0.001, has_flare_catalog=True):
    """Make a live hourly run with no regions. `m` and `x` are its 24 h ≥M and ≥X probabilities."""
    probabilities = {"C": 0.99, "M": m, "X": x}
    disk = ScopeForecast(
        probabilities={
            (threshold, WINDOW_24H): EventProbability(probability, False)
            for threshold, probability in probabilities.items()
        },
        inputs=(InputSource.SUMMARY,),
        summary_age_hours=1,
        flares_age_hours=0 if has_flare_catalog else None,
        features={get_unlisted_share_feature_name(threshold): 1.0 for threshold in probabilities},
    )
    return ForecastRun(
        id=next(_RUN_IDS),
        mode="live",
        schedule="hourly",
        as_of=as_of,
        issued_at=as_of,
        model_id=1,
        notices=(),
        disk=disk,
        regions=(),
    )
