"""Import files and undo imports. Each file is one import, with its own ID.

Undo rolls back an import and the later imports that overlap it, then reapplies those later imports.
The result is the same as if the undone import had never been made.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from flarecast_ops.core.batch import Batch, CoverageClaim, RejectedRow
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UsageError
from flarecast_ops.ingestion.import_notes import describe_unused_rows
from flarecast_ops.ingestion.observation_kinds import (
    OBSERVATION_KINDS,
    XrayFlux,
    compute_subject_intervals,
)
from flarecast_ops.ingestion.recent_flux import RecentFluxQueue
from flarecast_ops.ingestion.repository import journal
from flarecast_ops.ingestion.repository.feeds import clear_content_fingerprints
from flarecast_ops.ingestion.repository.imports import (
    ImportRecord,
    delete_imports,
    finalize_import,
    find_dependent_imports,
    find_imports_by_digest,
    insert_import,
    load_import_content,
    load_import_intervals,
    load_imports,
)
from flarecast_ops.ingestion.writer import ObservationWriter, open_observation_writer
from flarecast_ops.observations.coverage import CoverageInference
from flarecast_ops.observations.storage import load_confirmed_claims
from flarecast_ops.progress import track_progress
from flarecast_ops.sources.parsers.files import parse_file_bytes, read_file_bytes
from flarecast_ops.sources.parsers.options import DateOrder, FluxScale
from flarecast_ops.sources.parsers.tables import ImportOptions
from flarecast_ops.sources.tabular.archives import MIN_MEMBERS_FOR_PROGRESS
from flarecast_ops.sources.tabular.raw_table import InvalidCell

_StoredBatches = list[tuple[Batch, CoverageInference]]
#: What release 0.2.0 assumed instead of these options. Its imports are reapplied as it read them.
_RELEASE_0_2_OPTIONS: dict[str, Any] = {"date_orders": ["dmy", "mdy"], "flux_scale": "true"}


@dataclass
class FileImportReport:
    """The contents of one imported file, and the result of importing it."""

    name: str
    import_id: int
    #: Whether it repeats the import `import_id` and changed nothing.
    is_duplicate: bool = False
    #: The earlier imports of the same file that this import replaces.
    replaced_import_ids: list[int] = field(default_factory=list)
    row_counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    #: (origin, row) pairs. The origin is a file, a sheet or an archive member.
    rejected_rows: list[tuple[str, RejectedRow]] = field(default_factory=list)
    has_flare_catalog: bool = False
    #: Whether `notes` explains why one of its flare catalogs claims no coverage.
    has_no_coverage_note: bool = False
    claims: list[CoverageClaim] = field(default_factory=list)
    #: The intervals of `claims` that passed cross-checking.
    confirmed_claims: list[CoverageClaim] = field(default_factory=list)


@dataclass
class ImportResult:
    files: list[FileImportReport] = field(default_factory=list)
    #: One message for each file or archive member that was rejected.
    errors: list[str] = field(default_factory=list)
    change_counts: Counter[str] = field(default_factory=Counter)


@dataclass
class UndoResult:
    undone: list[ImportRecord]
    #: The later imports that overlap `undone`.
    reapplied: list[ImportRecord]
    #: The errors from reapplying them.
    errors: list[str]


def import_files(database: Database, files: Sequence[Path], options: ImportOptions) -> ImportResult:
    """Import `files` and refresh the derived tables, in one transaction.

    An invalid file is reported in the result's `errors`, and does not stop the others.
    """
    result = ImportResult()
    with _open_importer(database, options.now) as importer:
        for path in track_progress(files, "Importing", lambda path: path.name):
            importer.import_file(path, options, result)
    with database.read_transaction() as session:
        for report in result.files:
            report.confirmed_claims = load_confirmed_claims(session, report.claims)
    result.change_counts = +importer.writer.change_counts
    return result


def undo_imports(database: Database, import_ids: Collection[int], now: pd.Timestamp) -> UndoResult:
    """Revert the rows, coverage claims and peer forecasts of the given imports.

    Raises:
        UsageError: One of `import_ids` does not exist. Nothing is reverted.
    """
    with _open_importer(database, now) as importer:
        existing_ids = {record.id for record in load_imports(importer.session)}
        if unknown_ids := set(import_ids) - existing_ids:
            raise UsageError(f"There is no import {min(unknown_ids)}.", command="imports list")
        return importer.revert_imports(import_ids)


class _Importer:
    """Applies and reverts imports within one observation writer's transaction."""

    def __init__(self, writer: ObservationWriter, now: pd.Timestamp) -> None:
        self.writer, self.session = writer, writer.session
        self.recent_flux = RecentFluxQueue(writer.session, now)

    def import_file(self, path: Path, options: ImportOptions, result: ImportResult) -> None:
        """Import one file, and append its report and errors to `result`."""
        session, name = self.session, str(path)
        try:
            content = read_file_bytes(path)
        except UsageError as error:
            result.errors.append(str(error))
            return
        parsed_file = parse_file_bytes(name, content, options)
        result.errors += parsed_file.errors
        if not parsed_file.batches:
            return

        digest, options_json = hashlib.sha256(content).hexdigest(), _serialize_options(options)
        # One forecast table may be imported under two peer names. Any other repeat is a correction.
        previous_imports = [
            record
            for record in find_imports_by_digest(session, digest)
            if record.options["peer"] == options.peer
        ]
        intervals = compute_subject_intervals(name, parsed_file.batches)
        import_id = insert_import(session, name, digest, options_json, options.now, intervals)
        stored_batches, errors = self._write_batches(import_id, parsed_file.batches)
        result.errors += errors
        if not stored_batches:
            delete_imports(session, [import_id])
            return

        report = _build_report(name, import_id, stored_batches, self.writer.flux_scale)
        result.files.append(report)
        has_same_options = previous_imports and previous_imports[-1].options == options_json
        if has_same_options and not self._has_changes(import_id):
            delete_imports(session, [import_id])
            report.import_id, report.is_duplicate = previous_imports[-1].id, True
            return
        finalize_import(session, import_id, report.row_counts, content)
        if previous_imports:
            report.replaced_import_ids = [record.id for record in previous_imports]
            change_counts = self.writer.change_counts.copy()
            self.revert_imports(report.replaced_import_ids)
            self.writer.change_counts = change_counts

    def revert_imports(self, import_ids: Collection[int]) -> UndoResult:
        session = self.session
        affected = find_dependent_imports(session, import_ids)
        intervals = load_import_intervals(session, [record.id for record in affected])
        for subject, (start, end) in intervals:
            self.writer.invalidate_interval((start - DAY, end + DAY), [subject])
        for record in reversed(affected):
            self.recent_flux.roll_back_import(record.id)
        delete_imports(session, import_ids)

        reapplied = [record for record in affected if record.id not in import_ids]
        errors = []
        for record in reapplied:
            content = load_import_content(session, record.id)
            parsed_file = parse_file_bytes(record.name, content, _deserialize_options(record))
            _, write_errors = self._write_batches(record.id, parsed_file.batches)
            errors += parsed_file.errors + write_errors
            journal.restore_feed_rows(session, record.id)
        for subject, interval in intervals:
            if subject == XrayFlux.subject:
                self.recent_flux.revalidate_readings(interval)
        journal.delete_empty_peer_series(session)
        undone = [record for record in affected if record.id in import_ids]
        return UndoResult(undone, reapplied, errors)

    def _has_changes(self, import_id: int) -> bool:
        is_journaled = journal.has_journaled_changes(self.session, import_id)
        return is_journaled or self.recent_flux.has_readings(import_id)

    def _write_batches(
        self, import_id: int, batches: list[Batch]
    ) -> tuple[_StoredBatches, list[str]]:
        """Save `batches` under `import_id`, atomically per origin. Return (stored, errors)."""
        writer, recent_flux = self.writer, self.recent_flux
        stored_batches: _StoredBatches = []
        errors = []
        groups = [list(group) for _, group in groupby(batches, lambda batch: batch.origin)]
        with journal.attribute_writes_to_import(self.session, import_id):
            for group in track_progress(
                groups,
                "Storing",
                lambda group: group[0].origin,
                min_item_count=MIN_MEMBERS_FOR_PROGRESS,
            ):
                try:
                    inferences = writer.write_batches(map(recent_flux.exclude_readings, group))
                    stored_batches += zip(group, inferences, strict=True)
                except UsageError as error:
                    errors.append(f"{group[0].origin}: {error}.")
        for batch, _ in stored_batches:
            writer.change_counts[XrayFlux.label] += recent_flux.add_readings(import_id, batch)
        return stored_batches, errors


@contextmanager
def _open_importer(database: Database, now: pd.Timestamp) -> Iterator[_Importer]:
    """Yield an importer whose changes commit together, without delaying the flux monitor."""
    with open_observation_writer(database) as writer:
        importer = _Importer(writer, now)
        yield importer
        clear_content_fingerprints(writer.session)
        writer.refresh_derived_tables()
        has_recent_flux = importer.recent_flux.flush()
    # The flux monitor writes these rows too, so the long transaction must not lock them.
    with database.transaction() as session:
        journal.delete_obsolete_feed_writes(session)
    if has_recent_flux:
        with open_observation_writer(database):
            pass  # a writer processes `xray_backlog` on opening


def _build_report(
    name: str, import_id: int, stored_batches: _StoredBatches, flux_scale: str
) -> FileImportReport:
    report = FileImportReport(name, import_id)
    for batch, inference in stored_batches:
        for kind in OBSERVATION_KINDS.values():
            report.row_counts += kind.count_rows(batch)
        invalid_cell_count = sum(isinstance(row, InvalidCell) for row in batch.rejected_rows)
        report.row_counts += {
            "bad rows": len(batch.rejected_rows) - invalid_cell_count,
            "rows with an invalid cell": invalid_cell_count,
        }
        report.notes += batch.notes + inference.notes + describe_unused_rows(batch, flux_scale)
        report.rejected_rows += [(batch.origin, row) for row in batch.rejected_rows]
        report.has_flare_catalog |= batch.catalog_metadata is not None
        report.has_no_coverage_note |= bool(inference.notes) and not inference.claims
        report.claims += inference.claims
    return report


def _serialize_options(options: ImportOptions) -> dict[str, Any]:
    return {
        "nrt": options.nrt,
        "peer": options.peer,
        "covers": [bound.isoformat() for bound in options.covers] if options.covers else None,
        "columns": dict(options.columns),
        "date_orders": list(options.date_orders),
        "flux_scale": options.flux_scale,
    }


def _deserialize_options(record: ImportRecord) -> ImportOptions:
    options, bounds = _RELEASE_0_2_OPTIONS | record.options, record.options["covers"]
    covers = (to_utc(bounds[0]), to_utc(bounds[1])) if bounds else None
    return ImportOptions(
        to_utc(record.imported_at),
        options["nrt"],
        options["peer"],
        covers,
        options["columns"],
        date_orders=tuple(map(DateOrder, options["date_orders"])),
        flux_scale=FluxScale(options["flux_scale"]) if options["flux_scale"] else None,
    )
