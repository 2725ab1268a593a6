"""The flux feature group: the level, range and variability of the last 72 h of 1-minute flux."""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import REPORTED_SCALE_FACTOR, TRUE_SCALE_START
from flarecast_ops.core.time import HOUR, MINUTE, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.repository import get_flux_scale, load_uncorrected_flux
from flarecast_ops.features.spec import (
    Cases,
    FeatureGroup,
    FeatureSpec,
    build_no_notices,
    define_model_feature,
    get_float_array,
)
from flarecast_ops.features.timeline import take_or_nan

#: A reading is stamped with the start of its minute, and arrives about 4 minutes after the end.
FLUX_LATENCY = 5 * MINUTE
#: The fraction of each lookback, by its hours, that must have a valid reading.
_MIN_COVERAGE = {1: 0.5, 6: 0.75, 24: 0.75, 72: 0.75}
#: Added before the logarithm. Below this flux the satellites disagree, and electrons contribute.
_FLUX_OFFSET = 2e-7
#: Variability is the mean absolute change in log flux over this many minutes.
_CHANGE_MINUTES = 5
#: Added before the logarithm, so that an instrument's noise level does not matter.
_VARIABILITY_OFFSET = 0.005


def _define_lookback_features(hours: int) -> list[FeatureSpec]:
    # The 24 h mean is the reference of the other features, so its own reference is the 72 h mean.
    mean_reference = "the 72 h mean" if hours == 24 else "`flux_level`"
    descriptions = {
        "mean": f"The mean log flux of the last {hours} h, minus {mean_reference}",
        "max": f"The highest log flux of the last {hours} h, minus `flux_level`",
        "min": f"The lowest log flux of the last {hours} h, minus `flux_level`",
        "variability": f"The mean absolute {_CHANGE_MINUTES}-minute change in log flux, "
        f"in the last {hours} h",
    }
    return [
        define_model_feature(f"flux_{name}_{hours}h", None, description, "ln")
        for name, description in descriptions.items()
    ]


FLUX_COLUMNS = (
    define_model_feature(
        "flux_level", None, "The mean log of the 1-minute flux + B2, in the last 24 h", "ln W/m²"
    ),
    *(column for hours in _MIN_COVERAGE for column in _define_lookback_features(hours)),
    FeatureSpec("flux_age_hours", "The time since the last available 1-minute reading", "h"),
)


def compute_flux_features(as_of_times: pd.DatetimeIndex, readings: pd.DataFrame) -> pd.DataFrame:
    """Compute the FLUX_COLUMNS at each of `as_of_times`, from the readings that had arrived.

    A row is all NaN unless every lookback has its minimum coverage.

    Args:
        readings: `observed_at` and `flux`, with at most one row a minute, sorted by time.
    """
    seconds = to_epoch_seconds(readings["observed_at"])
    log_flux = np.log(get_float_array(readings, "flux").clip(0) + _FLUX_OFFSET)
    earlier_indices = np.searchsorted(seconds, seconds - 60 * _CHANGE_MINUTES)
    has_change = seconds - seconds[earlier_indices] == 60 * _CHANGE_MINUTES
    changes = abs(log_flux - log_flux[earlier_indices]) * has_change

    end_seconds = to_epoch_seconds(as_of_times - FLUX_LATENCY)
    end_indices = np.searchsorted(seconds, end_seconds, side="right")
    features: dict[str, np.ndarray] = {}
    is_covered = np.ones(len(as_of_times), dtype=bool)
    for hours, min_coverage in _MIN_COVERAGE.items():
        start_indices = np.searchsorted(seconds, end_seconds - 3600 * hours, side="right")
        ranges = np.column_stack([start_indices, end_indices])
        reading_counts = end_indices - start_indices
        change_counts = _reduce_ranges(np.add, has_change.astype(float), ranges)
        is_covered &= (reading_counts >= min_coverage * 60 * hours) & (change_counts > 0)
        mean_change = _reduce_ranges(np.add, changes, ranges) / change_counts.clip(1)
        features |= {
            f"flux_mean_{hours}h": _reduce_ranges(np.add, log_flux, ranges)
            / reading_counts.clip(1),
            f"flux_max_{hours}h": _reduce_ranges(np.maximum, log_flux, ranges),
            f"flux_min_{hours}h": _reduce_ranges(np.minimum, log_flux, ranges),
            f"flux_variability_{hours}h": np.log(mean_change + _VARIABILITY_OFFSET),
        }

    frame = pd.DataFrame(features)
    level = frame["flux_mean_24h"]
    relative = frame.filter(regex="_(mean|max|min)_").sub(level, axis=0)
    relative["flux_mean_24h"] = level - frame["flux_mean_72h"]
    age_seconds = to_epoch_seconds(as_of_times) - take_or_nan(seconds, end_indices - 1)
    frame = frame.assign(**relative, flux_level=level, flux_age_hours=age_seconds / 3600)
    frame.loc[~is_covered] = np.nan
    return frame


def _reduce_ranges(function: np.ufunc, values: FloatArray, ranges: np.ndarray) -> FloatArray:
    """Reduce `values[start:end]` for each row of `ranges`. An empty range's result is arbitrary."""
    return function.reduceat(np.append(values, 0), ranges.ravel())[::2]


def _load_inputs(session: Session, cases: Cases) -> pd.DataFrame:
    """Load the flux on the same scale as the database's flare classes."""
    first_time, last_time = cases.as_of_times[[0, -1]]
    lookback = max(_MIN_COVERAGE) * HOUR + FLUX_LATENCY + _CHANGE_MINUTES * MINUTE
    readings = load_uncorrected_flux(session, first_time - lookback, last_time)
    if get_flux_scale(session) == "reported":
        readings.loc[readings["observed_at"] < TRUE_SCALE_START, "flux"] *= REPORTED_SCALE_FACTOR
    return readings


def _add_features(cases: Cases, readings: pd.DataFrame) -> Cases:
    return cases.with_columns(cases.regions[[]], compute_flux_features(cases.as_of_times, readings))


FLUX_FEATURE_GROUP = FeatureGroup(
    source=InputSource.FLUX,
    load=_load_inputs,
    add_features=_add_features,
    region_columns=(),
    disk_columns=FLUX_COLUMNS,
    build_notices=build_no_notices,
)
