"""The write path for X-ray readings: store them, validate them and update the flare events.

Imports and live feeds share it. The flux monitor does not take the write lock, so live writers hold
FLUX_LOCK instead, in short transactions of their own.
"""

import pandas as pd

from flarecast_ops.core.batch import XRAY_CHANNELS
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY, HOUR, TIME_DTYPE
from flarecast_ops.db.database import Database, Session
from flarecast_ops.observations import flux_repository
from flarecast_ops.observations.flare_detection import detect_flares
from flarecast_ops.observations.flare_events import reconcile_events
from flarecast_ops.observations.flux_validation import extract_series, validate_readings
from flarecast_ops.observations.repository import get_latest_flux_time

FLUX_LOCK = "flux"
#: A reading affects validity and events within this distance, which in turn depend on as much again.
_MARGIN = 12 * HOUR
#: Stored readings are revalidated in parts of this length, to bound memory use.
_REVALIDATION_DURATION = 180 * DAY
_KEY = ["observed_at", "satellite"]
_FLAGS = ["valid", "selected"]
_COLUMNS = [*_KEY, *XRAY_CHANNELS, "secondary", *_FLAGS]


def store_readings(session: Session, readings: pd.DataFrame) -> int:
    """Store new and revised readings, and update the validated flux and the events around them.

    Args:
        session: A transaction that holds FLUX_LOCK. For readings that are too old for a live feed,
            the write lock suffices.
        readings: Rows in the format of `Batch.xray`. A null channel keeps its stored value.

    Returns:
        The number of readings that were new or revised.
    """
    if readings.empty:
        return 0
    received = _normalize_readings(readings)
    flux_repository.record_feed_readings(session, received)
    interval = _get_time_range(received)
    merged = _merge_readings(_load_with_margin(session, interval), received)
    changed_count = int(merged["is_changed"].sum())
    if changed_count:
        _derive_and_save(session, merged, interval)
    return changed_count


def count_changed_readings(session: Session, readings: pd.DataFrame) -> int:
    """Return what `store_readings` would, without writing."""
    if readings.empty:
        return 0
    received = _normalize_readings(readings)
    stored = flux_repository.load_readings(session, *_get_time_range(received))
    return int(_merge_readings(stored, received)["is_changed"].sum())


def revalidate_readings(session: Session, interval: Interval) -> None:
    """Update the validated flux and the events after stored readings in `interval` changed."""
    # The readings next to `interval` need it even if none is left within it.
    nearby_range = flux_repository.get_reading_range(
        session, (interval[0] - _MARGIN, interval[1] + _MARGIN)
    )
    if nearby_range is None:
        return
    first_time, last_time = (min(max(time, interval[0]), interval[1]) for time in nearby_range)
    for start in pd.date_range(first_time, last_time, freq=_REVALIDATION_DURATION):
        part = start, min(start + _REVALIDATION_DURATION, last_time)
        stored = _load_with_margin(session, part)
        _derive_and_save(session, stored.assign(is_new=False, is_changed=False), part)


def validate_backlog(database: Database) -> list[Interval]:
    """Validate the readings in the intervals of `xray_backlog`, and return those intervals."""
    intervals: list[Interval] = []
    while True:
        with database.write_transaction(FLUX_LOCK) as session:
            if (interval := flux_repository.pop_backlog_interval(session)) is None:
                return intervals
            revalidate_readings(session, interval)
        intervals.append(interval)


def _normalize_readings(readings: pd.DataFrame) -> pd.DataFrame:
    """Return `readings` with every channel and `secondary`, sorted, and with unique keys."""
    received = readings.reindex(columns=[*_KEY, *XRAY_CHANNELS]).assign(
        secondary=readings.get("secondary", False)
    )
    received = received.astype({"observed_at": TIME_DTYPE, **dict.fromkeys(XRAY_CHANNELS, float)})
    if (received["observed_at"].diff() <= 0 * DAY).any():
        received = received.drop_duplicates(_KEY, keep="last").sort_values(_KEY)
    return received


def _get_time_range(sorted_readings: pd.DataFrame) -> Interval:
    return sorted_readings["observed_at"].iloc[0], sorted_readings["observed_at"].iloc[-1]


def _load_with_margin(session: Session, interval: Interval) -> pd.DataFrame:
    start, end = interval
    return flux_repository.load_readings(session, start - 2 * _MARGIN, end + 2 * _MARGIN)


def _merge_readings(stored: pd.DataFrame, received: pd.DataFrame) -> pd.DataFrame:
    """Return the union, with the stored flags and the columns `is_new` and `is_changed`."""
    received = received.assign(valid=False, selected=False, is_new=True, is_changed=True)
    stored = stored.assign(is_new=False, is_changed=False)
    is_overlapping = stored["observed_at"].between(*_get_time_range(received))
    if not is_overlapping.any():
        return pd.concat([stored, received], ignore_index=True)
    stored, received = stored.set_index(_KEY), received.set_index(_KEY)
    channels = list(XRAY_CHANNELS)
    revised = received[channels].reindex(stored.index)
    stored["is_changed"] = (revised.notna() & (revised != stored[channels])).any(axis=1)
    stored[channels] = revised.fillna(stored[channels])
    return pd.concat([stored, received[~received.index.isin(stored.index)]]).reset_index()


def _derive_and_save(session: Session, readings: pd.DataFrame, interval: Interval) -> None:
    start, end = interval[0] - _MARGIN, interval[1] + _MARGIN
    validated = validate_readings(readings)
    has_new_flags = (validated[_FLAGS] != readings[_FLAGS]).any(axis=1)
    is_updated = readings["is_changed"] | (
        has_new_flags & readings["observed_at"].between(start, end)
    )
    flux_repository.upsert_readings(
        session, validated.loc[is_updated & ~readings["is_new"], _COLUMNS]
    )
    flux_repository.insert_readings(session, validated.loc[readings["is_new"], _COLUMNS])
    _update_events(session, extract_series(validated), (start, end))


def _update_events(session: Session, series: pd.DataFrame, interval: Interval) -> None:
    """Update the events that overlap `interval`. `series` extends `_MARGIN` beyond it."""
    start, end = interval
    latest_time = get_latest_flux_time(session, end + 36_500 * DAY)
    has_later_flux = latest_time is not None and latest_time > end + _MARGIN
    stored = flux_repository.load_flare_events(
        session, start - _MARGIN, end + _MARGIN, include_retracted=True
    )
    stored_by_id = {event.id: event for event in stored}
    events = reconcile_events(stored, detect_flares(series, has_later_flux=has_later_flux))
    changed = [
        event
        for event in events
        if start <= event.peak_time <= end and event != stored_by_id.get(event.id)
    ]
    # A parent that peaks outside `interval` is saved too, because its ID is a foreign key.
    parent_ids = {event.merged_into for event in changed} - {event.id for event in changed}
    flux_repository.save_flare_events(
        session, changed + [event for event in events if event.id in parent_ids]
    )
    if latest_time:
        flux_repository.close_abandoned_events(session, before=min(start, latest_time - _MARGIN))
