"""Set operations on half-open time intervals, [start, end)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from flarecast_ops.core.time import to_epoch_seconds

Interval = tuple[pd.Timestamp, pd.Timestamp]


def pad_and_merge_intervals(
    intervals: Iterable[Interval], before: pd.Timedelta, after: pd.Timedelta
) -> list[Interval]:
    """Extend each interval by `before` and `after`, and merge those that then overlap or touch."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start - before <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end + after))
        else:
            merged.append((start - before, end + after))
    return merged


def find_gaps(intervals: list[Interval], start: pd.Timestamp, end: pd.Timestamp) -> list[Interval]:
    """Return the parts of [start, end) that are outside `intervals`, which must be sorted."""
    gaps = []
    for interval_start, interval_end in intervals:
        if start < min(interval_start, end):
            gaps.append((start, min(interval_start, end)))
        start = max(start, interval_end)
    return [*gaps, (start, end)] if start < end else gaps


def merge_intervals(intervals: Iterable[Interval]) -> list[Interval]:
    """Return the union of `intervals` as sorted, non-empty, non-adjacent intervals."""
    non_empty = ((start, end) for start, end in intervals if start < end)
    return pad_and_merge_intervals(non_empty, pd.Timedelta(0), pd.Timedelta(0))


def bridge_gaps(intervals: Iterable[Interval], max_gap: pd.Timedelta) -> list[Interval]:
    """Merge the intervals that are at most `max_gap` apart."""
    padded = pad_and_merge_intervals(intervals, max_gap, pd.Timedelta(0))
    return [(start + max_gap, end) for start, end in padded]


def subtract_intervals(
    intervals: Iterable[Interval], excluded: Iterable[Interval]
) -> list[Interval]:
    """Return the set difference of `intervals` and `excluded`."""
    excluded = merge_intervals(excluded)
    return [
        gap for interval in merge_intervals(intervals) for gap in find_gaps(excluded, *interval)
    ]


def clip_intervals(
    intervals: Iterable[Interval], start: pd.Timestamp, end: pd.Timestamp
) -> list[Interval]:
    """Return the intersection of `intervals` with [start, end)."""
    return merge_intervals((max(lower, start), min(upper, end)) for lower, upper in intervals)


def diff_intervals(left: list[Interval], right: list[Interval]) -> list[Interval]:
    """Return the symmetric difference of `left` and `right`."""
    return merge_intervals(subtract_intervals(left, right) + subtract_intervals(right, left))


def find_contiguous_intervals(
    times: pd.Series, step: pd.Timedelta, max_gap: pd.Timedelta
) -> list[Interval]:
    """Return the intervals that a series of records covers.

    Args:
        times: The start time of each record, in any order.
        step: The duration of one record.
        max_gap: The largest difference between consecutive `times` within one interval.
    """
    if times.empty:
        return []
    sorted_times = times.array[np.argsort(to_epoch_seconds(times))]
    gap_indices = np.flatnonzero(sorted_times[1:] - sorted_times[:-1] > max_gap)
    starts = sorted_times[[0, *gap_indices + 1]]
    ends = sorted_times[[*gap_indices, -1]] + step
    return list(zip(starts, ends, strict=True))
