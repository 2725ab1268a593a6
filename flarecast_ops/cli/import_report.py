"""Text output of the `import` and `imports` commands."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from flarecast_ops.core.batch import CoverageClaim, CoverageKind
from flarecast_ops.core.intervals import Interval, merge_intervals, subtract_intervals
from flarecast_ops.ingestion.imports import FileImportReport, ImportResult
from flarecast_ops.ingestion.repository.imports import ImportRecord

_MAX_LISTED_ITEMS = 10  # rejected rows, or coverage gaps
_MAX_LISTED_NOTES = 20
_PLURAL_SUFFIX = re.compile(r"((?<=ch)e)?s\b")


def format_import_result(result: ImportResult) -> Iterator[str]:
    """Yield the lines that `import` prints."""
    for report in result.files:
        yield f"{report.name}: {format_row_counts(report.row_counts) or 'no rows'}"
        yield from (f"  {line}" for line in _format_file_details(report))
    if result.files:
        yield f"New or changed: {format_row_counts(result.change_counts) or 'nothing'}."
    if new_ids := [report.import_id for report in result.files if not report.is_duplicate]:
        id_range = f"{new_ids[0]}-{new_ids[-1]}" if len(new_ids) > 1 else new_ids[0]
        yield f"To undo: flarecast-ops imports undo {id_range}"


def format_row_counts(row_counts: Mapping[str, int]) -> str:
    """Format counts by their plural labels, such as "2 patches, 1 minute of X-ray flux"."""
    return ", ".join(
        f"{count:,} {_PLURAL_SUFFIX.sub('', label, count=1) if count == 1 else label}"
        for label, count in row_counts.items()
        if count
    )


def format_import_options(record: ImportRecord) -> str:
    """Format an import's stored options as command-line arguments."""
    options, arguments = record.options, []
    if options["nrt"]:
        arguments.append("--nrt")
    if options["peer"]:
        arguments.append(f"--peer {options['peer']}")
    if options["covers"]:
        start, end = map(pd.Timestamp, options["covers"])
        days = f"{start:%Y-%m-%d}/{end - pd.Timedelta(days=1):%Y-%m-%d}" if start < end else "none"
        arguments.append(f"--covers {days}")
    if len(options.get("date_orders", ())) == 1:
        arguments.append(f"--date-order {options['date_orders'][0]}")
    if options.get("flux_scale"):
        arguments.append(f"--flux-scale {options['flux_scale']}")
    arguments += [f"--column {source}={target}" for source, target in options["columns"].items()]
    return " ".join(arguments)


def _format_file_details(report: FileImportReport) -> Iterator[str]:
    if report.is_duplicate:
        yield f"already stored, as import {report.import_id}"
    for import_id in report.replaced_import_ids:
        yield f"replaces import {import_id}, of the same file"
    unique_notes = list(dict.fromkeys(report.notes))  # archive members often have the same notes
    yield from unique_notes[:_MAX_LISTED_NOTES]
    if len(unique_notes) > _MAX_LISTED_NOTES:
        yield f"and {len(unique_notes) - _MAX_LISTED_NOTES:,} more notes"
    if report.has_flare_catalog:
        yield from _format_coverage(report)
    for origin, row in report.rejected_rows[:_MAX_LISTED_ITEMS]:
        yield f"{origin} line {row.line}: {row.reason}"
    if len(report.rejected_rows) > _MAX_LISTED_ITEMS:
        yield 'To list all rejected rows: flarecast-ops sql "SELECT * FROM bad_row"'


def _format_coverage(report: FileImportReport) -> Iterator[str]:
    claims = report.confirmed_claims
    if not claims and not report.has_no_coverage_note:
        yield "covers no days"
    for kind, suffix in (
        (CoverageKind.FLARES, ""),
        (CoverageKind.DISK_FLARES, ", for the full disk only"),
    ):
        if intervals := _merge_claims([claim for claim in claims if claim.kind is kind]):
            bounding_interval = intervals[0][0], intervals[-1][1]
            yield f"covers {_format_interval(bounding_interval)}{suffix}"
            if gaps := subtract_intervals([bounding_interval], _merge_claims(claims)):
                omitted_count = len(gaps) - _MAX_LISTED_ITEMS
                remainder = f", and {omitted_count:,} more" if omitted_count > 0 else ""
                listed_gaps = ", ".join(map(_format_interval, gaps[:_MAX_LISTED_ITEMS]))
                yield f"  except {listed_gaps}{remainder}"


def _merge_claims(claims: Sequence[CoverageClaim]) -> list[Interval]:
    return merge_intervals((pd.Timestamp(claim.start), pd.Timestamp(claim.end)) for claim in claims)


def _format_interval(interval: Interval) -> str:
    """Format whole days as inclusive dates, and any other interval to the minute."""
    start, end = interval
    if start == start.floor("D") and end == end.floor("D"):
        last_day = end - pd.Timedelta(days=1)
        return (
            f"{start:%Y-%m-%d} to {last_day:%Y-%m-%d}" if last_day > start else f"{start:%Y-%m-%d}"
        )
    return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
