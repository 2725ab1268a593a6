"""The flare detector: a pure function of the validated 1-minute flux. docs/flux.md has its rules."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.solar import BLACKOUT_FLUX, CLASS_FLUX
from flarecast_ops.core.time import to_epoch_seconds
from flarecast_ops.observations.flare_events import DetectedFlare, EndReason

#: NOAA defines a flare as a rise of 40%. From M1, a smaller rise changes the radio blackout.
NOAA_RISE_FACTOR, BLACKOUT_RISE_FACTOR = 1.4, 1.2
#: The rise that suffices on reaching a blackout level that the last hour has not reached.
_NEW_LEVEL_RISE_FACTOR, _NEW_LEVEL_READINGS = 1.05, 60
#: A rise is measured from the lowest of this many readings, but not from before the last peak.
_BACKGROUND_READINGS = 120
#: A flare starts at the last reading within this fraction of its initial rise.
_START_FRACTION = 0.1
#: A flare ends after this many consecutive readings below half of its rise.
_END_READINGS = 3
_MAX_DECAY_MINUTES = 6 * 60
#: A gap above the first length may hide the peak, and one above the second ends the flare.
#: After one above the third, the earlier flux is no longer the background.
_MIN_GAP_MINUTES, _MAX_GAP_MINUTES, _MAX_BACKGROUND_GAP_MINUTES = 3, 2 * 60, 6 * 60


@dataclass(slots=True)
class _FlareIndices:
    """A flare, as indices into the series."""

    background: int
    start: int
    peak: int
    last: int
    end_reason: EndReason | None = None


def detect_flares(series: pd.DataFrame, *, has_later_flux: bool = False) -> list[DetectedFlare]:
    """Detect the flares that reach C1, in chronological order.

    Args:
        series: `observed_at` and `flux`, sorted by time, as from `select_valid_flux`. Rises and falls
            are measured on the flux times `scale`, if that column exists.
        has_later_flux: Whether the series resumes after a long gap, so that no flare is still open.
    """
    if series.empty:
        return []
    minutes = to_epoch_seconds(series["observed_at"]) // 60
    fluxes = series["flux"].to_numpy(float)
    levels = fluxes * series["scale"].to_numpy() if "scale" in series else fluxes
    gaps = np.diff(minutes, prepend=minutes[0])
    bounds = [0, *np.flatnonzero(gaps > _MAX_BACKGROUND_GAP_MINUTES).tolist(), len(minutes)]
    flares = []
    for start, stop in pairwise(bounds):
        segment = slice(start, stop)
        segment_flares = _scan_series(minutes[segment], fluxes[segment], levels[segment])
        if segment_flares and (stop < len(minutes) or has_later_flux):
            segment_flares[-1].end_reason = segment_flares[-1].end_reason or EndReason.DATA_GAP
        flares += _build_flares(
            segment_flares, series["observed_at"].iloc[segment], fluxes[segment], gaps[segment]
        )
    return flares


def _compute_rise_factors(fluxes: FloatArray) -> FloatArray:
    """Return the rise above the background at which each reading starts a flare."""
    blackout_levels = np.searchsorted(list(BLACKOUT_FLUX.values()), fluxes, side="right")
    recent_levels = pd.Series(blackout_levels).rolling(_NEW_LEVEL_READINGS, min_periods=1).max()
    return np.select(
        [
            blackout_levels > recent_levels.shift().to_numpy(),
            blackout_levels > 0,
            fluxes >= CLASS_FLUX["C"],
        ],
        [_NEW_LEVEL_RISE_FACTOR, BLACKOUT_RISE_FACTOR, NOAA_RISE_FACTOR],
        np.inf,
    )


def _scan_series(
    minute_array: np.ndarray, fluxes: FloatArray, level_array: FloatArray
) -> list[_FlareIndices]:
    factor_array = _compute_rise_factors(fluxes)
    minima = pd.Series(level_array).rolling(_BACKGROUND_READINGS, min_periods=1).min().to_numpy()
    is_raised = level_array >= factor_array * minima
    raised_indices = np.append(np.flatnonzero(is_raised), len(fluxes))
    # Indexing a memoryview is several times faster than indexing an array.
    minutes, levels, factors = minute_array.data, level_array.data, factor_array.data

    flares: list[_FlareIndices] = []
    flare: _FlareIndices | None = None
    trough = 0.0  # the lowest level since the last peak
    low_count = 0
    index = int(raised_indices[0])
    while index < len(levels):
        level = levels[index]
        trough = min(trough, level)
        if flare and minutes[index] - minutes[index - 1] > _MAX_GAP_MINUTES:
            flare.end_reason, flare = EndReason.DATA_GAP, None
        elif flare and minutes[index] - minutes[flare.peak] > _MAX_DECAY_MINUTES:
            flare.end_reason, flare = EndReason.TIMED_OUT, None

        is_rise = level >= factors[index] * trough and is_raised[index]
        # A rise during a flare is a new flare only after a dip as deep as the rise must be high.
        if is_rise and flare:
            is_rise = levels[flare.peak] >= max(factors[index], BLACKOUT_RISE_FACTOR) * trough
        if is_rise:
            flare = _start_flare(level_array, index, flares[-1] if flares else None)
            flares.append(flare)
            trough, low_count = level, 0
        elif flare:
            flare.last = index
            if level > levels[flare.peak]:
                flare.peak, trough = index, level
            is_low = 2 * level <= levels[flare.peak] + levels[flare.background]
            low_count = low_count + 1 if is_low else 0
            if low_count == _END_READINGS:
                flare.last = index - _END_READINGS + 1
                flare.end_reason, flare = EndReason.DECAYED, None
        elif index - flares[-1].peak > _BACKGROUND_READINGS:
            trough = 0.0
            index = int(raised_indices[raised_indices.searchsorted(index, side="right")])
            continue
        index += 1
    return flares


def _start_flare(levels: FloatArray, index: int, previous: _FlareIndices | None) -> _FlareIndices:
    """Return the flare that the reading at `index` reveals, and end `previous` if it is open."""
    window_start = max(index - _BACKGROUND_READINGS + 1, previous.peak if previous else 0)
    window = levels[window_start:index]
    background = window_start + int(window.argmin())
    start_level = levels[background] + _START_FRACTION * (levels[index] - levels[background])
    start = window_start + int(np.flatnonzero(window <= start_level)[-1])
    if previous and previous.end_reason is None:
        previous.last, previous.end_reason = start, EndReason.SUPERSEDED
    elif previous:
        start = max(start, previous.last)
    return _FlareIndices(background, start, peak=index, last=index)


def _build_flares(
    segment_flares: list[_FlareIndices], times: pd.Series, fluxes: FloatArray, gaps: np.ndarray
) -> list[DetectedFlare]:
    gap_counts = np.cumsum(gaps > _MIN_GAP_MINUTES)
    # A flare that began during a gap is dated from the first reading after it.
    start_indices = [
        flare.start + int(flare.start < flare.peak and gaps[flare.start + 1] > _MIN_GAP_MINUTES)
        for flare in segment_flares
    ]
    return [
        DetectedFlare(
            start_time,
            peak_time,
            last_time if flare.end_reason else None,
            last_time,
            peak_flux=float(fluxes[flare.peak]),
            background_flux=float(fluxes[flare.background]),
            end_reason=flare.end_reason,
            has_gap=bool(gap_counts[flare.last] > gap_counts[flare.start])
            or flare.end_reason is EndReason.DATA_GAP,
        )
        for flare, start_time, peak_time, last_time in zip(
            segment_flares,
            times.iloc[start_indices],
            times.iloc[[flare.peak for flare in segment_flares]],
            times.iloc[[flare.last for flare in segment_flares]],
            strict=True,
        )
    ]
