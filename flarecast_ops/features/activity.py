"""Exponentially weighted flare rates of each region and of the full disk.

Rates are per day of covered time, so a coverage gap does not count as flare-free time.
"""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.products import LONG_WINDOWS
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import DAY, to_epoch_seconds
from flarecast_ops.features.spec import FeatureSpec, define_model_feature
from flarecast_ops.features.timeline import CoverageIndex, PriorFlarePairs, encode_time_region_keys

#: The maximum age of a flare that contributes to a rate.
ACTIVITY_LOOKBACK = 30 * DAY
#: Below this covered fraction (12 h decay) the features are NaN: about 8 h after coverage ends.
_MIN_COVERED_FRACTION = 0.5
_REGION_DECAY_HOURS = (3, 12, 48, 120)
_DISK_DECAY_HOURS = (3, 12, 48, 480)
_LOG_RATE_UNIT = "ln per day"


def _define_activity_feature(name: str, driver: str, scope: str, decay_hours: int) -> FeatureSpec:
    description = f"The rate of √(flux / C1) of {scope} flares, with a {decay_hours} h decay time"
    return define_model_feature(name, driver, description, _LOG_RATE_UNIT)


_CATALOG_STATE_COLUMNS = (
    *(
        FeatureSpec(
            f"peak_last_{window.name}", f"The strongest flare of the last {window.hours} h", "W/m²"
        )
        for window in LONG_WINDOWS
    ),
    FeatureSpec("flares_age_hours", "The time since the flare catalog's coverage ended", "h"),
)
REGION_ACTIVITY_COLUMNS = (
    *(
        _define_activity_feature(f"activity_{hours}h", "flaring", "the region's", hours)
        for hours in _REGION_DECAY_HOURS
    ),
    *(
        define_model_feature(name, "flaring", f"{quantity}, with a {hours} h decay time", unit)
        for name, quantity, hours, unit in (
            ("c_rate_12h", "The rate of ≥C flares", 12, _LOG_RATE_UNIT),
            ("c_rate_48h", "The rate of ≥C flares", 48, _LOG_RATE_UNIT),
            ("m_rate_48h", "The rate of ≥M flares", 48, _LOG_RATE_UNIT),
            ("strong_activity", "1 + the rate of √(flux / C1)", 48, "ln"),
            ("typical_size", "The mean size of its flares", 72, "ln(flux/C1)"),
        )
    ),
    *_CATALOG_STATE_COLUMNS,
)
_BACKGROUND_COLUMN = define_model_feature(
    "background",
    "sun",
    "The X-ray background, estimated from the disk's smallest flares",
    "ln(flux/C1)",
)
#: The full-disk features that are also copied to each region's row.
SHARED_ACTIVITY_COLUMNS = (
    _define_activity_feature("disk_activity_48h", "sun", "all", 48),
    _BACKGROUND_COLUMN,
)
DISK_ACTIVITY_COLUMNS = (
    _define_activity_feature("unlisted_activity", "sun", "no listed region's", 12),
    *(
        _define_activity_feature(f"disk_activity_{hours}h", "sun", "all", hours)
        for hours in _DISK_DECAY_HOURS
    ),
    _BACKGROUND_COLUMN,
    FeatureSpec(
        "unlisted_peak_48h", "The strongest flare of the last 48 h from no listed region", "W/m²"
    ),
    FeatureSpec("unlisted_peak_region", "The number of that flare's region; 0 if it has none"),
    *_CATALOG_STATE_COLUMNS,
)


class _ActivityCalculator:
    """The covered flares before each `as_of`, of the full disk or, with `regions`, of one region."""

    def __init__(
        self,
        flares: pd.DataFrame,
        coverage: list[Interval],
        as_of_times: pd.Series | pd.DatetimeIndex,
        regions: pd.Series | None = None,
    ) -> None:
        self.coverage = CoverageIndex(coverage, as_of_times)
        # A flare that the flux confirms counts even after the catalog's last fetch.
        is_detected = flares.get("is_detected", False)
        self.flares = flares[self.coverage.is_covered(flares["onset"]) | is_detected]
        self.pairs = PriorFlarePairs(
            self.flares, as_of_times, regions=regions, lookback_days=ACTIVITY_LOOKBACK.days
        )
        #: Each pair's peak flux, in units of C1.
        self.relative_flux = self.pairs.flux / CLASS_FLUX["C"]
        self.sqrt_relative_flux = np.sqrt(self.relative_flux)

    def compute_daily_rate(self, values: np.ndarray, decay_hours: float) -> FloatArray:
        """Return the exponentially weighted sum of `values` per day of covered time."""
        weights = self.pairs.compute_decay_weights(decay_hours)
        rate = self.pairs.aggregate_sum(weights * values) * 24 / decay_hours
        fraction = self.coverage.compute_covered_fraction(decay_hours, ACTIVITY_LOOKBACK.days)
        return rate / np.maximum(fraction, 1e-3)

    def compute_activity(self, decay_hours: float, mask: np.ndarray | bool = True) -> FloatArray:
        """Return the log rate of √flux, which counts every flare and weights large ones more."""
        return np.log(self.compute_daily_rate(self.sqrt_relative_flux * mask, decay_hours) + 0.05)

    def build_frame(self, features: dict[str, FloatArray]) -> pd.DataFrame:
        """Return `features` and the catalog state columns; all NaN where coverage is too low."""
        pairs = self.pairs
        contiguous_hours = self.coverage.compute_contiguous_hours()
        for window in LONG_WINDOWS:
            peak_flux = pairs.aggregate_max(pairs.flux * (pairs.age_hours <= window.hours))
            is_covered = contiguous_hours >= window.hours
            features[f"peak_last_{window.name}"] = np.where(is_covered, peak_flux, np.nan)
        features["flares_age_hours"] = self.coverage.compute_age_hours()
        frame = pd.DataFrame(features)
        fraction = self.coverage.compute_covered_fraction(12, ACTIVITY_LOOKBACK.days)
        frame.loc[fraction < _MIN_COVERED_FRACTION] = np.nan
        return frame


def compute_region_activity(
    keys: pd.DataFrame, flares: pd.DataFrame, coverage: list[Interval]
) -> pd.DataFrame:
    """Return the REGION_ACTIVITY_COLUMNS for each `noaa_ar` and `as_of` in `keys`."""
    calculator = _ActivityCalculator(flares, coverage, keys["as_of"], keys["noaa_ar"])
    pairs, relative_flux = calculator.pairs, calculator.relative_flux
    compute_rate = calculator.compute_daily_rate
    weights = pairs.compute_decay_weights(72)
    features = {
        f"activity_{hours}h": calculator.compute_activity(hours) for hours in _REGION_DECAY_HOURS
    }
    features |= {
        "c_rate_12h": np.log(compute_rate(relative_flux >= 1, 12) + 0.05),
        "c_rate_48h": np.log(compute_rate(relative_flux >= 1, 48) + 0.05),
        "m_rate_48h": np.log(compute_rate(relative_flux >= 10, 48) + 0.02),
        "strong_activity": np.log1p(compute_rate(calculator.sqrt_relative_flux, 48)),
        "typical_size": pairs.aggregate_sum(weights * np.log(relative_flux))
        / (pairs.aggregate_sum(weights) + 1),
    }
    return calculator.build_frame(features).set_axis(keys.index)


def compute_disk_activity(
    as_of_times: pd.DatetimeIndex,
    listed_regions: pd.DataFrame,
    flares: pd.DataFrame,
    coverage: list[Interval],
) -> pd.DataFrame:
    """Return the DISK_ACTIVITY_COLUMNS at each of `as_of_times`.

    `listed_regions` has a row with `as_of` and `noaa_ar` for each region listed at each time.
    """
    calculator = _ActivityCalculator(flares, coverage, as_of_times)
    pairs = calculator.pairs
    regions = calculator.flares["noaa_ar"].fillna(0).to_numpy(int)[pairs.flare_indices]
    is_unlisted = ~np.isin(
        encode_time_region_keys(to_epoch_seconds(as_of_times)[pairs.time_indices], regions),
        encode_time_region_keys(
            to_epoch_seconds(listed_regions["as_of"]), listed_regions["noaa_ar"]
        ),
    )
    unlisted_flux = pairs.flux * (is_unlisted & (pairs.age_hours <= 48))
    unlisted_peak = pairs.aggregate_max(unlisted_flux)
    is_unlisted_peak = (unlisted_flux > 0) & (unlisted_flux == unlisted_peak[pairs.time_indices])
    weights = pairs.compute_decay_weights(48)
    features = {
        f"disk_activity_{hours}h": calculator.compute_activity(hours) for hours in _DISK_DECAY_HOURS
    }
    features |= {
        "unlisted_activity": calculator.compute_activity(12, is_unlisted),
        "unlisted_peak_48h": unlisted_peak,
        "unlisted_peak_region": pairs.aggregate_max(regions * is_unlisted_peak),
        # Flares below the X-ray background are undetectable, so the harmonic mean flux tracks it.
        "background": np.log(
            (pairs.aggregate_sum(weights) + 0.2)
            / (pairs.aggregate_sum(weights / calculator.relative_flux) + 1)
        ),
    }
    return calculator.build_frame(features)
