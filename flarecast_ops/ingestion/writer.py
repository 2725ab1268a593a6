"""The write path for observations: save batches, then refresh the tables derived from them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from flarecast_ops.core.batch import Batch, CoverageKind
from flarecast_ops.core.intervals import Interval, bridge_gaps, pad_and_merge_intervals
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session, use_savepoint
from flarecast_ops.errors import UsageError
from flarecast_ops.features.history_table import HISTORY_COVERAGE_KINDS, refresh_history
from flarecast_ops.ingestion.observation_kinds import (
    OBSERVATION_KINDS,
    FlareReports,
    PendingChanges,
    WriteContext,
)
from flarecast_ops.ingestion.repository.forecasts import update_outcomes
from flarecast_ops.observations.coverage import CoverageInference, infer_coverage
from flarecast_ops.observations.derivation import (
    CrossCheckLoader,
    derive_backgrounds,
    derive_coverage,
    derive_flares,
    find_affected_outcome_intervals,
)
from flarecast_ops.observations.flux_storage import validate_backlog
from flarecast_ops.observations.repository import (
    analyze_derived_tables,
    analyze_observation_tables,
    save_rejected_rows,
)
from flarecast_ops.observations.storage import (
    restore_flare_reports,
    save_coverage_claims,
)

#: Above this many changed rows, the query planner's statistics are refreshed.
_ANALYZE_THRESHOLD_ROWS = 5_000


class ObservationWriter:
    """Saves batches and accumulates their changes, so that derived tables are refreshed once."""

    def __init__(self, session: Session, flux_scale: str) -> None:
        self.session = session
        #: The number of rows inserted, updated or withdrawn, by label.
        self.change_counts: Counter[str] = Counter()
        #: Reflects the data as of the last `refresh_derived_tables` call.
        self.cross_check_loader = CrossCheckLoader(session)
        self.flux_scale = flux_scale
        self._pending = PendingChanges()

    def write_batches(
        self, batches: Iterable[Batch], *, trusted: bool = False
    ) -> list[CoverageInference]:
        """Save `batches` atomically, and return the coverage inferred from each.

        Args:
            batches: The batches to save.
            trusted: Whether a flare catalog may withdraw any number of flares.

        Raises:
            UsageError: A batch was rejected. None is saved, and the writer remains usable.
        """
        previous_counts = self.change_counts.copy()
        try:
            with use_savepoint(self.session):
                return [self._write_batch(batch, trusted) for batch in batches]
        except UsageError:
            self.change_counts = previous_counts
            raise

    def _write_batch(self, batch: Batch, trusted: bool) -> CoverageInference:
        session, inference = self.session, infer_coverage(batch)
        context = WriteContext(session, inference, trusted, self._pending, self.change_counts)
        for kind in OBSERVATION_KINDS.values():
            kind.save_rows(batch, context)
        self._pending.claim_intervals += save_coverage_claims(
            session, inference, batch.catalog_metadata
        )
        save_rejected_rows(session, batch)
        return inference

    def restore_reports(self, batch: Batch) -> None:
        """Restore the withdrawn flares that a rejected catalog lists, since it may be correct."""
        change = restore_flare_reports(self.session, batch)
        self.change_counts[FlareReports.label] += change.row_count
        self._pending.flare_intervals += change.intervals

    def invalidate_interval(
        self, interval: Interval, subjects: Iterable[str] = OBSERVATION_KINDS
    ) -> None:
        """Mark the data derived from `subjects` in `interval` for `refresh_derived_tables`."""
        for subject in OBSERVATION_KINDS.keys() & subjects:
            OBSERVATION_KINDS[subject].invalidate_rows(self.session, interval, self._pending)

    def invalidate_flux_dependents(self, interval: Interval) -> None:
        """Mark the backgrounds and coverage that depend on flux stored by another transaction."""
        self._pending.xray_intervals.append(interval)

    def refresh_derived_tables(self) -> None:
        """Apply the pending changes to the derived tables, in dependency order."""
        session, pending = self.session, self._pending
        self._pending = PendingChanges()
        if pending == PendingChanges():
            return
        for interval in bridge_gaps(pending.xray_intervals, 2 * DAY):
            derive_backgrounds(session, interval, self.flux_scale)

        self.cross_check_loader = CrossCheckLoader(session)
        coverage_changes = derive_coverage(
            session,
            pending.claim_intervals
            + pending.flare_intervals
            + pending.summary_intervals
            + pending.xray_intervals,
            self.cross_check_loader,
        )

        regional_changes = coverage_changes[CoverageKind.FLARES]
        outcome_intervals = find_affected_outcome_intervals(
            session,
            regional_changes + coverage_changes[CoverageKind.DISK_FLARES],
            pending.xray_intervals,
        )
        for interval in pad_and_merge_intervals(
            pending.flare_intervals + regional_changes, DAY, DAY
        ):
            changed_flares = derive_flares(session, interval, self.flux_scale)
            pending.regions |= set(changed_flares["noaa_ar"].dropna().tolist())
            if not changed_flares.empty:
                onsets = changed_flares["onset"]
                outcome_intervals.append((onsets.min(), onsets.max()))

        needs_analyze = self.change_counts.total() > _ANALYZE_THRESHOLD_ROWS
        if needs_analyze:
            analyze_observation_tables(session)
        history_coverage_changes = (
            interval for kind in HISTORY_COVERAGE_KINDS for interval in coverage_changes[kind]
        )
        self.change_counts["history rows"] += refresh_history(
            session,
            record_intervals=pending.summary_intervals + pending.sharp_intervals,
            regions=pending.regions,
            coverage_intervals=pad_and_merge_intervals(history_coverage_changes, DAY, DAY),
        )
        update_outcomes(session, outcome_intervals)
        if needs_analyze:
            analyze_derived_tables(session)


@contextmanager
def open_observation_writer(database: Database) -> Iterator[ObservationWriter]:
    """Yield a writer whose batches and derived data are committed in one transaction."""
    with database.write_transaction() as session:
        writer = ObservationWriter(session, database.flux_scale)
        for interval in validate_backlog(database):
            writer.invalidate_flux_dependents(interval)
        yield writer
        writer.refresh_derived_tables()
