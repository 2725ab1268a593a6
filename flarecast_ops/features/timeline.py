"""Vectorised point-in-time lookups: latest records, aggregates of prior flares, and coverage."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import to_epoch_seconds

_REGION_STRIDE_SECONDS = 2**36  # exceeds the difference between any two timestamps


def encode_time_region_keys(
    epoch_seconds: NDArray[np.int64], regions: ArrayLike
) -> NDArray[np.int64]:
    """Encode each (time, region) pair as one integer. Region numbers have at most five digits."""
    return epoch_seconds * 100_000 + np.asarray(regions, dtype=np.int64)


def offset_times_by_region(
    epoch_seconds: NDArray[np.int64], regions: ArrayLike
) -> NDArray[np.int64]:
    """Shift times into a disjoint range for each region, so that one search serves all regions."""
    return epoch_seconds + np.asarray(regions, dtype=np.int64) * _REGION_STRIDE_SECONDS


def find_latest_indices(
    query_seconds: NDArray[np.int64], record_seconds: NDArray[np.int64], max_age: pd.Timedelta
) -> NDArray[np.intp]:
    """Return the index of the latest record at or before each query time.

    The index is -1 where there is no such record within `max_age`.
    """
    if not len(record_seconds):
        return np.full(len(query_seconds), -1)
    order = np.argsort(record_seconds, kind="stable")
    indices = order[np.searchsorted(record_seconds[order], query_seconds, side="right") - 1]
    age_seconds = query_seconds - record_seconds[indices]
    return np.where((age_seconds >= 0) & (age_seconds <= max_age.total_seconds()), indices, -1)


def take_or_nan(values: ArrayLike, indices: NDArray[np.intp]) -> FloatArray:
    """Return `values[indices]`, with NaN where the index is -1."""
    return np.append(np.asarray(values, dtype=float), np.nan)[indices]


class PriorFlarePairs:
    """All pairs of an `as_of` time and a flare that peaked up to `lookback_days` before it.

    With `regions`, each time is paired only with the flares of its own region. The attributes have
    one element for each pair, and the aggregation methods reduce such arrays to one for each time.
    """

    def __init__(
        self,
        flares: pd.DataFrame,
        as_of_times: pd.Series | pd.DatetimeIndex,
        *,
        regions: ArrayLike | None = None,
        lookback_days: float = 365,
    ) -> None:
        flare_keys = to_epoch_seconds(flares["counted_at"])
        as_of_keys = to_epoch_seconds(as_of_times)
        if regions is not None:
            flare_keys = offset_times_by_region(flare_keys, flares["noaa_ar"].fillna(0))
            as_of_keys = offset_times_by_region(as_of_keys, regions)
        order = np.argsort(flare_keys, kind="stable")
        start_indices = np.searchsorted(flare_keys[order], as_of_keys - int(lookback_days * 86400))
        pair_counts = np.searchsorted(flare_keys[order], as_of_keys) - start_indices
        offsets = start_indices - np.cumsum(pair_counts) + pair_counts
        self._time_count = len(as_of_keys)
        #: Each pair's index into `as_of_times`.
        self.time_indices = np.repeat(np.arange(self._time_count), pair_counts)
        #: Each pair's index into `flares`.
        self.flare_indices = order[np.arange(pair_counts.sum()) + offsets[self.time_indices]]
        self.flux: FloatArray = flares["peak_flux"].to_numpy(float)[self.flare_indices]
        self.age_hours: FloatArray = (
            as_of_keys[self.time_indices] - flare_keys[self.flare_indices]
        ) / 3600

    def aggregate_sum(self, values: ArrayLike) -> FloatArray:
        return np.bincount(self.time_indices, values, self._time_count).astype(float)

    def aggregate_max(self, values: ArrayLike) -> FloatArray:
        """Return the maximum of the non-negative `values` for each time, or 0 if it has no pairs."""
        maxima = np.zeros(self._time_count)
        np.maximum.at(maxima, self.time_indices, values)
        return maxima

    def compute_decay_weights(self, decay_hours: float) -> FloatArray:
        return np.exp(-self.age_hours / decay_hours)


class CoverageIndex:
    """The flare catalog's sorted coverage intervals, queried relative to each of `as_of_times`."""

    def __init__(
        self, intervals: list[Interval], as_of_times: pd.Series | pd.DatetimeIndex
    ) -> None:
        bounds = [[start.timestamp(), end.timestamp()] for start, end in intervals]
        self._bounds = np.array(bounds, ndmin=2).reshape(-1, 2)
        self._as_of_seconds = to_epoch_seconds(as_of_times)
        self._unique_seconds, self._inverse_indices = np.unique(
            self._as_of_seconds, return_inverse=True
        )

    def _find_latest_bounds(self, seconds: NDArray[np.int64]) -> tuple[FloatArray, FloatArray]:
        """Return the bounds of the last interval that starts before each time, or NaN if none."""
        padded_bounds = np.vstack([[np.nan, np.nan], self._bounds])
        starts, ends = padded_bounds[np.searchsorted(self._bounds[:, 0], seconds)].T
        return starts, ends

    def is_covered(self, times: pd.Series) -> NDArray[np.bool_]:
        seconds = to_epoch_seconds(times)
        _, ends = self._find_latest_bounds(seconds + 1)
        return seconds < ends

    def compute_contiguous_hours(self) -> FloatArray:
        """Return the duration of the gap-free coverage that leads up to each `as_of`."""
        starts, ends = self._find_latest_bounds(self._as_of_seconds)
        return np.where(self._as_of_seconds <= ends, (self._as_of_seconds - starts) / 3600, 0.0)

    def compute_age_hours(self) -> FloatArray:
        """Return the time from the end of coverage to each `as_of`: 0 if covered, NaN if none."""
        _, ends = self._find_latest_bounds(self._as_of_seconds)
        return np.maximum(self._as_of_seconds - ends, 0) / 3600

    def compute_covered_fraction(self, decay_hours: float, lookback_days: float) -> FloatArray:
        """Return the covered fraction of each lookback, weighted by exp(-age / `decay_hours`)."""
        seconds, lookback_seconds = self._unique_seconds, lookback_days * 86400
        fraction = np.zeros(len(seconds))
        for start, end in self._bounds:
            if len(seconds) and seconds[0] - lookback_seconds < end and start < seconds[-1]:
                max_hours = np.clip(seconds - start, 0, lookback_seconds) / 3600
                min_hours = np.clip(seconds - end, 0, lookback_seconds) / 3600
                fraction += np.exp(-min_hours / decay_hours) - np.exp(-max_hours / decay_hours)
        return fraction[self._inverse_indices]
