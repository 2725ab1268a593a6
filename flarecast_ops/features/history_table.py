"""Incremental maintenance of `region_history`, the materialised flare features of each region.

A region has a row for each hour of each day on which it is listed, and for the whole hours before
and after each of its SHARP records. An incremental refresh gives the same rows as a full rebuild.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import CoverageKind
from flarecast_ops.core.intervals import Interval, pad_and_merge_intervals
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features import repository
from flarecast_ops.features.activity import ACTIVITY_LOOKBACK, compute_region_activity
from flarecast_ops.features.detected_flares import merge_detected_flares
from flarecast_ops.features.flare_history import compute_flare_history
from flarecast_ops.features.timeline import encode_time_region_keys
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.progress import track_progress

#: The kinds of coverage that regional features can use.
HISTORY_COVERAGE_KINDS = (CoverageKind.FLARES, CoverageKind.PROVISIONAL_FLARES)
_KEY_COLUMNS = ["noaa_ar", "as_of"]
_CHUNK_DURATION = 365 * DAY
_UPDATE_BATCH_SIZE = 50_000


def load_history_features(
    session: Session, keys: pd.DataFrame, events: Sequence[FlareEvent] = ()
) -> pd.DataFrame:
    """Return the flare features for each `noaa_ar` and `as_of` in `keys`.

    Keys that have no row in the table are computed by the function that fills it. They occur between
    whole hours, and for regions that are extrapolated from an old summary. So are the keys that
    follow one of `events`, which are detected flares that count whether or not a catalog lists them.
    """
    stored_rows = repository.load_history_rows(session, keys["as_of"])
    stored_keys, requested_keys = _encode_keys(stored_rows), _encode_keys(keys)
    features = stored_rows.drop(columns=_KEY_COLUMNS).astype(float).set_axis(stored_keys)
    features = features.reindex(requested_keys).set_axis(keys.index)
    is_stale = ~np.isin(requested_keys, stored_keys)
    for event in events:
        is_stale |= (
            (keys["noaa_ar"] == event.noaa_ar) & (keys["as_of"] > event.peak_time)
        ).to_numpy()
    if is_stale.any():
        features.loc[is_stale] = _compute_rows(session, keys[is_stale], events)[features.columns]
    return features


def refresh_history(
    session: Session,
    *,
    record_intervals: list[Interval],
    regions: Collection[int],
    coverage_intervals: list[Interval],
) -> int:
    """Update the rows that depend on changed observations. The caller holds the write lock.

    Args:
        session: The write transaction.
        record_intervals: The intervals in which SHARP records or summaries changed.
        regions: The regions whose flares or listings changed.
        coverage_intervals: The intervals in which catalog coverage was added or removed.

    Returns:
        The number of rows inserted, updated or deleted.
    """
    record_intervals = record_intervals + repository.consume_rebuild_request(session)
    for start, end in coverage_intervals:
        # Nearly all rows of a long interval change, and inserting them is faster than updating them.
        if end - start > ACTIVITY_LOOKBACK:
            repository.delete_history_interval(session, (start, end))
            record_intervals.append((start, end))
    key_frames = [repository.load_history_keys_for_regions(session, regions)]
    key_frames += [
        repository.load_history_keys_depending_on(session, interval, ACTIVITY_LOOKBACK)
        for interval in coverage_intervals
    ]
    stale_keys = pd.concat(key_frames).drop_duplicates().sort_values("as_of", ignore_index=True)
    changed_count = 0
    for chunk in _iter_chunks(pad_and_merge_intervals(record_intervals, HOUR, DAY + HOUR)):
        deleted_keys, inserted_count = _sync_rows(session, chunk)
        stale_keys = _subtract_keys(stale_keys, deleted_keys)
        changed_count += len(deleted_keys) + inserted_count
    for start_index in range(0, len(stale_keys), _UPDATE_BATCH_SIZE):
        keys = stale_keys[start_index : start_index + _UPDATE_BATCH_SIZE]
        changed_count += repository.upsert_history_rows(session, _compute_rows(session, keys))
    return changed_count


def rebuild_history_if_requested(session: Session) -> None:
    """Rebuild the table if a migration requested it. The caller holds the write lock."""
    if intervals := repository.consume_rebuild_request(session):
        refresh_history(session, record_intervals=intervals, regions=[], coverage_intervals=[])


def _sync_rows(session: Session, interval: Interval) -> tuple[pd.DataFrame, int]:
    """Delete obsolete rows and insert missing ones. Return (deleted keys, inserted row count)."""
    required_keys = _load_required_keys(session, interval)
    stored_keys = repository.load_history_keys_in_interval(session, interval)
    obsolete_keys = _subtract_keys(stored_keys, required_keys)
    missing_keys = _subtract_keys(required_keys, stored_keys)
    repository.delete_history_rows(session, obsolete_keys)
    if not missing_keys.empty:
        repository.insert_history_rows(session, _compute_rows(session, missing_keys))
    return obsolete_keys, len(missing_keys)


def _subtract_keys(keys: pd.DataFrame, excluded_keys: pd.DataFrame) -> pd.DataFrame:
    return keys[~np.isin(_encode_keys(keys), _encode_keys(excluded_keys))]


def _encode_keys(keys: pd.DataFrame) -> np.ndarray:
    return encode_time_region_keys(to_epoch_seconds(keys["as_of"]), keys["noaa_ar"])


def _iter_chunks(intervals: list[Interval]) -> Iterator[Interval]:
    """Split `intervals` into hour-aligned chunks, with a progress bar if any is split."""
    chunks = [
        (chunk_start, min(chunk_start + _CHUNK_DURATION, end.ceil("h")))
        for start, end in intervals
        for chunk_start in pd.date_range(start.floor("h"), end, freq=_CHUNK_DURATION)
    ]
    if len(chunks) == len(intervals):
        return iter(chunks)
    return track_progress(chunks, "Updating history", lambda chunk: f"{chunk[0]:%Y-%m}")


def _load_required_keys(session: Session, interval: Interval) -> pd.DataFrame:
    """Return the keys that the table must have in `interval`, sorted by time and region."""
    ranges = repository.load_required_history_ranges(session, interval)
    hour_counts = ranges["hour_count"].to_numpy(int)
    range_indices = np.repeat(np.arange(len(ranges)), hour_counts)
    range_offsets = hour_counts.cumsum() - hour_counts
    offset_hours = np.arange(len(range_indices)) - range_offsets[range_indices]
    as_of = ranges["start_time"].array[range_indices] + offset_hours.astype("timedelta64[h]")
    keys = pd.DataFrame({"noaa_ar": ranges["noaa_ar"].array[range_indices], "as_of": as_of})
    return keys.take(np.argsort(_encode_keys(keys)))


def _compute_rows(
    session: Session, keys: pd.DataFrame, events: Sequence[FlareEvent] = ()
) -> pd.DataFrame:
    regions = keys["noaa_ar"].unique().tolist()
    flares = merge_detected_flares(
        repository.load_flares_for_regions(session, regions),
        [event for event in events if event.noaa_ar in regions],
    )
    coverage = get_coverage(session, *HISTORY_COVERAGE_KINDS)
    first_listed_dates = repository.load_first_listed_dates(session, regions)
    first_listed = first_listed_dates.reindex(keys["noaa_ar"]).set_axis(keys.index)
    history = compute_flare_history(keys.assign(first_listed=first_listed), flares, coverage)
    return pd.concat([keys, history, compute_region_activity(keys, flares, coverage)], axis=1)
