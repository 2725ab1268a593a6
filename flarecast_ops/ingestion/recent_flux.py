"""Deferred writes to the X-ray readings that the flux monitor may write too.

An import or an undo is one long transaction, and its rows stay locked until it commits. It therefore
writes the recent readings last, under FLUX_LOCK, and then commits at once.
"""

from dataclasses import dataclass, replace

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.intervals import Interval, merge_intervals
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Session, acquire_advisory_lock
from flarecast_ops.ingestion.repository import journal
from flarecast_ops.observations.flux_repository import add_backlog_interval
from flarecast_ops.observations.flux_storage import (
    FLUX_LOCK,
    count_changed_readings,
    revalidate_readings,
    store_readings,
)
from flarecast_ops.sources.registry import XRAY_FLUX_FEED

#: The monitor's lookback, plus the distance at which its writes and an import's can change flags or
#: events: up to a day and a half each.
RECENT_DURATION = XRAY_FLUX_FEED.lookback + 3 * DAY


@dataclass(frozen=True)
class _DeferredReadings:
    import_id: int
    readings: pd.DataFrame


class RecentFluxQueue:
    """Defers the writes to the readings from `now - RECENT_DURATION` on, until `flush`."""

    def __init__(self, session: Session, now: pd.Timestamp) -> None:
        self._session = session
        self._interval = now - RECENT_DURATION, now + DAY
        self._rollbacks: list[journal.StagedChange] = []
        self._stale_intervals: list[Interval] = []
        self._writes: list[_DeferredReadings] = []

    def exclude_readings(self, batch: Batch) -> Batch:
        """Return `batch` without its recent readings."""
        if batch.xray.empty:
            return batch
        return replace(batch, xray=batch.xray[batch.xray["observed_at"] < self._interval[0]])

    def add_readings(self, import_id: int, batch: Batch) -> int:
        """Defer the recent readings of `batch`, and return the number that are new or revised."""
        if batch.xray.empty:
            return 0
        readings = batch.xray[batch.xray["observed_at"] >= self._interval[0]]
        changed_count = count_changed_readings(self._session, readings)
        # After a deferred write, the stored readings do not show whether this one is redundant.
        if changed_count or (len(readings) and (self._rollbacks or self._writes)):
            self._writes.append(_DeferredReadings(import_id, readings))
        return changed_count

    def has_readings(self, import_id: int) -> bool:
        return any(write.import_id == import_id for write in self._writes)

    def roll_back_import(self, import_id: int) -> None:
        """Revert an import's changes to all tables, except to rows that a feed has written since."""
        self._writes = [write for write in self._writes if write.import_id != import_id]
        self._rollbacks += journal.roll_back_import(self._session, import_id, self._interval[0])

    def revalidate_readings(self, interval: Interval) -> None:
        """Update the validated flux and the events after a rollback within `interval`."""
        (start, end), recent_start = interval, self._interval[0]
        if start < recent_start:
            revalidate_readings(self._session, (start, min(end, recent_start)))
        if end >= recent_start:
            self._stale_intervals.append((max(start, recent_start), end))

    def flush(self) -> bool:
        """Execute the deferred writes, and return whether there were any. Commit right afterwards.

        The next observation writer updates the tables that are derived from those readings.
        """
        session = self._session
        if not (self._rollbacks or self._writes or self._stale_intervals):
            return False
        acquire_advisory_lock(session, FLUX_LOCK)
        for change in self._rollbacks:
            journal.revert_staged_change(session, change)
        for write in self._writes:
            last_change_id = journal.get_last_change_id(session)
            with journal.attribute_writes_to_import(session, write.import_id):
                store_readings(session, write.readings)
            journal.restore_feed_rows(session, write.import_id, last_change_id)
        for interval in merge_intervals(self._stale_intervals):
            revalidate_readings(session, interval)
        add_backlog_interval(session, self._interval)
        return True
