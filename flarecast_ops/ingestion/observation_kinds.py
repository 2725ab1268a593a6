"""The registry of observation kinds: how each is saved, counted and located in time.

The writer, import reports and undo all iterate over OBSERVATION_KINDS. To add a kind, give `Batch`
a frame for it, and register a subclass of ObservationKind here.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY, MINUTE, to_utc
from flarecast_ops.db.database import ChangeSummary, Session
from flarecast_ops.ingestion.forecaster_names import ForecasterKind, require_available_names
from flarecast_ops.ingestion.repository.forecasts import write_peer_forecasts
from flarecast_ops.ingestion.repository.imports import find_unlinked_sharp_intervals
from flarecast_ops.observations.coverage import CoverageInference
from flarecast_ops.observations.flux_storage import store_readings
from flarecast_ops.observations.repository import (
    find_regions_with_history,
    save_background_reports,
    save_sharp_records,
)
from flarecast_ops.observations.storage import save_flare_reports, save_region_summaries

_SECOND = pd.Timedelta(seconds=1)
_UNBOUNDED_INTERVAL = (to_utc("1970-01-01"), to_utc("2200-01-01"))


@dataclass
class PendingChanges:
    """The source data that has changed since the derived tables were last refreshed."""

    flare_intervals: list[Interval] = field(default_factory=list)
    summary_intervals: list[Interval] = field(default_factory=list)
    sharp_intervals: list[Interval] = field(default_factory=list)
    xray_intervals: list[Interval] = field(default_factory=list)
    claim_intervals: list[Interval] = field(default_factory=list)
    regions: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class WriteContext:
    """The inputs for saving one batch, and the accumulators that saving it updates."""

    session: Session
    inference: CoverageInference
    #: Whether the batch's flare catalog may withdraw any number of flares.
    trusted: bool
    pending: PendingChanges
    change_counts: Counter[str]

    def record_changes(self, label: str, changes: list[ChangeSummary]) -> list[Interval]:
        """Add `changes` to the count for `label`, and return the intervals that they affect."""
        self.change_counts[label] += sum(change.row_count for change in changes)
        return [interval for change in changes for interval in change.intervals]


class ObservationKind(ABC):
    #: Its key in `import_span.subject`. Migration 0006's triggers use the same keys.
    subject: str
    #: Its key in row counts, which are printed and stored in `imported_file.held`.
    label: str

    @abstractmethod
    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        """Save the batch's rows of this kind, and record the changes in `context`."""

    @abstractmethod
    def count_rows(self, batch: Batch) -> dict[str, int]:
        """Count the batch's rows of this kind, by label."""

    @abstractmethod
    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        """Yield the intervals within which saving `batch` may change rows of this kind."""

    @abstractmethod
    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        """Record in `pending` that any row of this kind in `interval` is about to change."""


class FlareReports(ObservationKind):
    subject = "flares"
    label = "flare reports"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        changes = save_flare_reports(
            context.session, batch, context.inference, trusted=context.trusted
        )
        context.pending.flare_intervals += context.record_changes(self.label, changes)

    def count_rows(self, batch: Batch) -> dict[str, int]:
        return {self.label: len(batch.flares)}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        if not batch.flares.empty:
            onsets = batch.flares["start_time"].fillna(batch.flares["peak_time"])
            yield onsets.min(), onsets.max() + _SECOND
        if metadata := batch.catalog_metadata:
            yield from filter(None, (metadata.window, metadata.coverage_override))
            if metadata.other_event_times and not metadata.window:
                yield min(metadata.other_event_times), max(metadata.other_event_times) + _SECOND

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.flare_intervals.append(interval)


class RegionSummaries(ObservationKind):
    subject = "regions"
    label = "region days"
    spotless_label = "spotless days"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        changes, pending = save_region_summaries(context.session, batch), context.pending
        pending.summary_intervals += context.record_changes(self.label, changes.region_days)
        pending.summary_intervals += context.record_changes(
            self.spotless_label, changes.spotless_days
        )
        pending.regions |= changes.regions

    def count_rows(self, batch: Batch) -> dict[str, int]:
        spotless_day_count = len(batch.summaries) if batch.regions.empty else 0
        return {self.label: len(batch.regions), self.spotless_label: spotless_day_count}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        return _iter_time_range(batch.summaries, "date", DAY)

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.summary_intervals.append(interval)
        pending.regions |= find_regions_with_history(session, interval)


class SharpRecords(ObservationKind):
    subject = "sharp"
    label = "SHARP records"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        changes = save_sharp_records(context.session, batch)
        context.pending.sharp_intervals += context.record_changes(self.label, changes)

    def count_rows(self, batch: Batch) -> dict[str, int]:
        if batch.sharp.empty:
            return {}
        counts = batch.sharp["series"].value_counts()
        return {f"records of {series}": int(count) for series, count in counts.items()}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        return _iter_time_range(batch.sharp, "observed_at", _SECOND)

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.sharp_intervals.append(interval)


class Patches(ObservationKind):
    """JSOC's mapping from patches to regions. It has no times, and may affect any SHARP record."""

    subject = "patches"
    label = "patches"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        """Do nothing: `save_sharp_records` also saves the patches."""

    def count_rows(self, batch: Batch) -> dict[str, int]:
        return {self.label: len(batch.patches)}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        if not batch.patches.empty:
            yield _UNBOUNDED_INTERVAL

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.sharp_intervals += find_unlinked_sharp_intervals(session)


class XrayFlux(ObservationKind):
    subject = "xray"
    label = "minutes of X-ray flux"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        context.change_counts[self.label] += store_readings(context.session, batch.xray)
        context.pending.xray_intervals += _iter_time_range(batch.xray, "observed_at")

    def count_rows(self, batch: Batch) -> dict[str, int]:
        return {self.label: len(batch.xray)}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        return _iter_time_range(batch.xray, "observed_at", MINUTE)

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.xray_intervals.append(interval)


class XrayBackgrounds(ObservationKind):
    subject = "background"
    label = "X-ray backgrounds"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        changed_row_count = save_background_reports(context.session, batch.background)
        context.change_counts[self.label] += changed_row_count
        context.pending.xray_intervals += _iter_time_range(batch.background, "date")

    def count_rows(self, batch: Batch) -> dict[str, int]:
        return {self.label: len(batch.background)}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        return _iter_time_range(batch.background, "date", DAY)

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        pending.xray_intervals.append(interval)


class PeerForecasts(ObservationKind):
    subject = "peers"
    label = "peer forecasts"

    def save_rows(self, batch: Batch, context: WriteContext) -> None:
        if batch.peers.empty:
            return
        names = batch.peers["forecaster"].unique()
        require_available_names(context.session, names, ForecasterKind.PEER)
        context.change_counts[self.label] += write_peer_forecasts(
            context.session, batch.peers, revise=batch.revises_peers
        )

    def count_rows(self, batch: Batch) -> dict[str, int]:
        return {self.label: len(batch.peers)}

    def iter_intervals(self, batch: Batch) -> Iterator[Interval]:
        return _iter_time_range(batch.peers, "valid_from", DAY)

    def invalidate_rows(
        self, session: Session, interval: Interval, pending: PendingChanges
    ) -> None:
        """Do nothing: triggers maintain the tables that are derived from forecasts."""


#: By subject, in the order in which they are saved.
OBSERVATION_KINDS: dict[str, ObservationKind] = {
    kind.subject: kind
    for kind in (
        FlareReports(),
        RegionSummaries(),
        SharpRecords(),
        Patches(),
        XrayFlux(),
        XrayBackgrounds(),
        PeerForecasts(),
    )
}


def compute_subject_intervals(file_name: str, batches: Iterable[Batch]) -> dict[str, Interval]:
    """Return, for each subject, the interval within which importing `batches` may change rows.

    Two imports cannot affect each other unless their intervals overlap for some subject.
    """
    intervals: dict[str, Interval] = {}
    for batch in batches:
        for subject, kind in OBSERVATION_KINDS.items():
            for start, end in kind.iter_intervals(batch):
                if start < end:
                    min_start, max_end = intervals.get(subject, (start, end))
                    intervals[subject] = min(min_start, start), max(max_end, end)
        if batch.catalog_metadata and batch.catalog_metadata.coverage_override:
            # An override may update the single row that holds an earlier release's claims.
            intervals["stated coverage"] = _UNBOUNDED_INTERVAL
        if batch.rejected_rows:
            intervals[f"bad rows of {file_name}"] = _UNBOUNDED_INTERVAL
    return intervals


def _iter_time_range(
    frame: pd.DataFrame, column: str, row_duration: pd.Timedelta = 0 * DAY
) -> Iterator[Interval]:
    """Yield the range of `column`, extended by `row_duration`, unless `frame` is empty."""
    if not frame.empty:
        yield frame[column].min(), frame[column].max() + row_duration
