"""The nowcast's features: one function for training, replay and live.

A minute's features depend only on the `LOOKBACK` that ends with it. They are ratios wherever
possible, so that a difference in calibration between satellites cancels. Stored models name their
features: give a changed feature a new name.
"""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.time import MINUTE
from flarecast_ops.nowcasting.cases import FLOOR_MINUTES
from flarecast_ops.nowcasting.nowcast import RECOVERY_FLUX

Columns = dict[str, FloatArray]

_WINDOW_MINUTES = 91
#: The context is the day that ended this long ago, so that it excludes the flare's own rise.
_CONTEXT_LAG_MINUTES, _CONTEXT_MINUTES, _MIN_CONTEXT_READINGS = 30, 1440, 360
LOOKBACK = (_CONTEXT_LAG_MINUTES + _CONTEXT_MINUTES) * MINUTE
#: A longer gap is filled with the reading that follows it.
_MAX_INTERPOLATED_MINUTES = 30
#: The short channel's noise floor, in W/m².
_MIN_SHORT_FLUX = 1e-9
#: The short channel is used if it has the current minute, and most of the last ten.
_RECENT_SHORT_MINUTES, _MIN_RECENT_SHORT_READINGS = 10, 6
#: A relative change per minute below this is noise.
_MIN_RATE = 0.005
#: Every feature that reads the short channel has this prefix, and is NaN without that channel.
SHORT_PREFIX = "short_"


def compute_features(series: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Compute the features of each of `times`, which must be minutes of `series`.

    Args:
        series: The validated series, with the columns of `load_xray_channels`. The features read
            the channels without electron correction, which is what the archive has.
    """
    grid = series.set_index("observed_at")[["flux", "observed_flux", "short_observed_flux"]]
    grid = grid.asfreq("min")
    indices = grid.index.get_indexer(times)
    long = grid["observed_flux"].where(grid["observed_flux"] > 0, grid["flux"]).to_numpy()
    short = grid["short_observed_flux"].to_numpy()
    short = np.where(short > 0, np.maximum(short, _MIN_SHORT_FLUX), np.nan)

    # In a window, a row is a case and column k is k minutes before it.
    window_indices = np.maximum(indices[:, np.newaxis] - np.arange(_WINDOW_MINUTES), 0)
    long_window, short_window = (_fill_gaps(values)[window_indices] for values in (long, short))
    has_short_reading = ~np.isnan(short[window_indices[:, :_RECENT_SHORT_MINUTES]])
    has_short = has_short_reading[:, 0] & (has_short_reading.sum(1) >= _MIN_RECENT_SHORT_READINGS)

    short_columns = _describe_channel(short_window) | _describe_plasma(long_window, short_window)
    columns = (
        _describe_channel(long_window)
        | _describe_flare(long_window)
        | _describe_context(np.log10(long), indices)
        | {
            SHORT_PREFIX + name: np.where(has_short, values, np.nan)
            for name, values in short_columns.items()
        }
    )
    return pd.DataFrame(np.column_stack(list(columns.values())), times, list(columns))


def has_short_channel(features: pd.DataFrame) -> pd.Series:
    return features[f"{SHORT_PREFIX}ratio"].notna()


def _fill_gaps(values: FloatArray) -> FloatArray:
    """Fill each gap from its ends. No case is inside a gap, so a case reads no later minute."""
    series = pd.Series(values)
    positions = pd.Series(np.arange(len(values))).where(series.notna())
    is_short_gap = positions.bfill() - positions.ffill() <= _MAX_INTERPOLATED_MINUTES
    return np.exp(np.log(series).interpolate().where(is_short_gap).bfill().to_numpy())


def _compute_rates(window: FloatArray) -> FloatArray:
    """Return each minute's increase, as a fraction of the current flux."""
    return (window[:, :-1] - window[:, 1:]) / window[:, :1]


def _describe_channel(window: FloatArray) -> Columns:
    """Describe one channel's slope, and whether its rise is accelerating or ending."""
    rates = _compute_rates(window[:, :31])
    acceleration = rates[:, 0] - rates[:, 1]
    return {
        **{
            f"change_{lag}": np.log10(window[:, 0] / window[:, lag]) for lag in (1, 2, 3, 5, 10, 20)
        },
        "curvature": np.log10(window[:, 0] * window[:, 2] / window[:, 1] ** 2),
        "acceleration": acceleration,
        "previous_acceleration": rates[:, 1] - rates[:, 2],
        "relative_acceleration": acceleration / (np.abs(rates[:, :2]).sum(1) + _MIN_RATE),
        "relative_rate": (rates[:, 0] / np.maximum(rates[:, :15].max(1), _MIN_RATE)).clip(-2, 1),
        "max_rate": rates.max(1),
    }


def _subtract_floor(window: FloatArray, min_excess: FloatArray) -> FloatArray:
    floor = window[:, :FLOOR_MINUTES].min(1, keepdims=True)
    return np.maximum(window - floor, min_excess[:, np.newaxis])


def _describe_flare(long: FloatArray) -> Columns:
    """Describe the flare's size and duration so far, and extrapolate its decay to M1."""
    flux, peak, rates = long[:, 0], long.max(1), _compute_rates(long)
    floor = long[:, :FLOOR_MINUTES].min(1)
    excess = _subtract_floor(long, 0.02 * floor)
    dex_above_m1 = np.log10(flux / RECOVERY_FLUX).clip(min=0) + 0.002
    decay_rates = {lag: np.log10(long[:, lag] / flux) / lag for lag in (1, 3, 10)}
    return {
        "log_flux": np.log10(flux),
        "excess": np.log10(flux / floor),
        **{f"below_max_{lag}": np.log10(flux / long[:, :lag].max(1)) for lag in (10, 60, 90)},
        **{f"change_{lag}": np.log10(flux / long[:, lag]) for lag in (40, 90)},
        "fluence": np.log10(excess[:, :FLOOR_MINUTES].sum(1) / flux),
        "floor_age": np.log1p(long[:, :FLOOR_MINUTES].argmin(1)),
        "peak_age": np.log1p(long.argmax(1)),
        "rise_duration": np.log1p((rates > _MIN_RATE).cumprod(1).sum(1)),
        "half_width": np.log1p((excess > excess[:, :1] / 2).sum(1)),
        "peak_width": np.log((long.sum(1) - _WINDOW_MINUTES * long.min(1)) / peak + 0.1),
        "rise_timescale": -np.log(np.maximum(rates.max(1) * flux / peak, 0.001)),
        "log_floor": np.log10(long.min(1)),
        "log_peak": np.log10(peak),
        "height_above_m1": np.log(dex_above_m1),
        "duration_above_m1": np.log1p((long >= RECOVERY_FLUX).sum(1)),
        **{
            f"extrapolated_recovery_{lag}": np.log(dex_above_m1 / rate.clip(min=7e-4)).clip(min=-1)
            for lag, rate in decay_rates.items()
        },
    }


def _describe_plasma(long: FloatArray, short: FloatArray) -> Columns:
    """Compute proxies of the flare's temperature and emission measure.

    The ratio of the channels' excesses rises with temperature. At a given emission measure, the long
    channel's flux grows as about the 0.75th power of that ratio.
    """
    floor = long[:, :FLOOR_MINUTES].min(1)
    long_excess = _subtract_floor(long, 0.02 * floor)[:, :4]
    temperature = np.log10(_subtract_floor(short, 0.001 * floor)[:, :4] / long_excess)
    emission_measure = np.log10(long_excess) - 0.75 * temperature
    ratio = np.log10(short[:, :4] / long[:, :4])
    trends = {"ratio": ratio, "temperature": temperature, "emission_measure": emission_measure}
    return {"ratio": ratio[:, 0], "temperature": temperature[:, 0]} | {
        f"{name}_change_{lag}": values[:, 0] - values[:, lag]
        for name, values in trends.items()
        for lag in (1, 3)
    }


def _describe_context(log_flux: FloatArray, indices: np.ndarray) -> Columns:
    """Compare the flux with the last day's largest flare and mean level."""
    earlier = pd.Series(log_flux).shift(_CONTEXT_LAG_MINUTES)
    day = earlier.rolling(_CONTEXT_MINUTES, min_periods=_MIN_CONTEXT_READINGS)
    return {
        "day_max": day.max().to_numpy()[indices] - log_flux[indices],
        "day_mean": day.mean().to_numpy()[indices] - log_flux[indices],
        "day_variability": day.std().to_numpy()[indices],
    }
