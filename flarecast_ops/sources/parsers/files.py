"""Finding import files, detecting their format from their content, and parsing them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from flarecast_ops.core.batch import Batch, CatalogMetadata
from flarecast_ops.core.intervals import Interval
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.parsers.columns import SolarColumnMatcher
from flarecast_ops.sources.parsers.scoreboard import (
    SCOREBOARD_TEXT_SIGNATURE,
    parse_scoreboard_json,
    parse_scoreboard_text,
    parse_scoreboard_xml,
)
from flarecast_ops.sources.parsers.tables import ImportOptions, parse_table
from flarecast_ops.sources.parsers.text_products import (
    SIGNATURE_SEARCH_LENGTH,
    find_text_product_parser,
    parse_text_products,
)
from flarecast_ops.sources.parsers.unsupported_formats import (
    reject_unsupported_binary,
    reject_unsupported_product,
)
from flarecast_ops.sources.parsers.xrs_files import parse_fits, parse_netcdf
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.archives import ArchiveExtractor, is_ignored_path, is_workbook
from flarecast_ops.sources.tabular.containers import (
    read_ecsv_table,
    read_html_tables,
    read_parquet_tables,
    read_workbook_tables,
    translate_library_errors,
)
from flarecast_ops.sources.tabular.delimited import read_delimited_tables
from flarecast_ops.sources.tabular.errors import (
    EmptyFileError,
    MalformedFileError,
    MissingColumnError,
    UnknownFormatError,
)
from flarecast_ops.sources.tabular.json_tables import parse_json, read_json_table
from flarecast_ops.sources.tabular.raw_table import RawTable, format_cell
from flarecast_ops.sources.tabular.text import TextFile


@dataclass
class ParsedFile:
    """The result of parsing one file. An archive's members succeed or fail independently."""

    batches: list[Batch] = field(default_factory=list)
    #: One line for each rejected file or member, with its name and the cause.
    errors: list[str] = field(default_factory=list)


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Expand the directories in `paths` recursively, skipping hidden files and READMEs.

    Raises:
        UsageError: A path does not exist, or is a directory with no files.
    """
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path}: no such file or directory.")
        directory_files = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file() and not is_ignored_path(file.relative_to(path).as_posix())
        ]
        if path.is_dir() and not directory_files:
            raise UsageError(f"{path}: the directory contains no files.")
        files += directory_files or [path]
    return list(dict.fromkeys(files))


def parse_file(path: Path, options: ImportOptions) -> list[Batch]:
    """Parse a file, raising `UsageError` if it or any of its members is rejected."""
    return parse_file_bytes(str(path), read_file_bytes(path), options, strict=True).batches


def read_file_bytes(path: Path) -> bytes:
    """Read a file within the byte limit. `path` may be a pipe, whose size is unknown in advance."""
    try:
        limits.BYTES.check_count(path.stat().st_size)
        with path.open("rb") as file:
            return ArchiveExtractor().read_stream(file)
    except (UsageError, OSError) as error:
        raise _build_file_error(str(path), error) from None


def parse_file_bytes(
    name: str, data: bytes, options: ImportOptions, *, strict: bool = False
) -> ParsedFile:
    """Parse a file's content.

    Args:
        name: The file's name, for messages. It can also identify a satellite or a SHARP series.
        strict: Raise the first error instead of returning it in `ParsedFile.errors`.
    """
    name = format_cell(name)
    batches: list[Batch] = []
    errors: list[UsageError] = []
    try:
        for origin, member_data in ArchiveExtractor().extract_files(name, data):
            try:
                batches += _require_valid_rows(_parse_member(origin, member_data, options))
            except UsageError as error:
                errors.append(_build_file_error(origin, error))
    except (UsageError, MemoryError) as error:
        batches, errors = [], [_build_file_error(name, error)]
    if not batches and not errors:
        errors.append(EmptyFileError(f"{name}: the archive contains no files."))
    if strict and errors:
        raise errors[0]
    for batch in batches:
        batch.revises_peers |= options.peer is not None
        if batch.catalog_metadata and options.covers:
            batch.catalog_metadata = _apply_coverage_override(
                batch.catalog_metadata, options.covers
            )
    return ParsedFile(batches, [str(error) for error in errors])


def _apply_coverage_override(metadata: CatalogMetadata, coverage: Interval) -> CatalogMetadata:
    """Clip `--covers` to a daily report's own day, so that missing days stay uncovered."""
    if metadata.window:
        start = max(coverage[0], metadata.window[0])
        coverage = start, max(start, min(coverage[1], metadata.window[1]))
    return replace(metadata, coverage_override=coverage)


def _build_file_error(name: str, error: UsageError | MemoryError | OSError) -> UsageError:
    """Prefix the error's message with the file's name, keeping a `UsageError`'s type."""
    if isinstance(error, MemoryError):
        return UsageError(f"{name}: there is not enough memory to read the file.")
    if isinstance(error, OSError):
        return UsageError(f"{name}: the file cannot be read ({error.strerror}).")
    return type(error)(f"{name}: {error}.")


def _require_valid_rows(batches: list[Batch]) -> list[Batch]:
    rejected_rows = [row for batch in batches for row in batch.rejected_rows]
    if rejected_rows and all(batch.is_empty for batch in batches):
        first_row = rejected_rows[0]
        raise MalformedFileError(f"no row is valid; line {first_row.line}: {first_row.reason}")
    return batches


def _parse_member(origin: str, data: bytes, options: ImportOptions) -> list[Batch]:
    matcher = SolarColumnMatcher(options.columns)
    if data.startswith(b"\x89HDF"):
        return [parse_netcdf(origin, data, options.now, options.flux_scale)]
    if data.startswith(b"SIMPLE  ="):
        return [parse_fits(origin, data, options.now)]
    if data.startswith(b"PAR1"):
        return _parse_tables(read_parquet_tables(origin, data, matcher), options)
    if is_workbook(data):
        return _parse_tables(read_workbook_tables(origin, data, matcher), options)
    reject_unsupported_binary(data)
    return _parse_text_file(origin, TextFile(data), matcher, options)


def _parse_text_file(
    origin: str, text_file: TextFile, matcher: SolarColumnMatcher, options: ImportOptions
) -> list[Batch]:
    head = text_file.head.lstrip()
    if not head:
        raise EmptyFileError("the file is empty")
    prefix = head[:SIGNATURE_SEARCH_LENGTH]
    if sum(map(prefix.count, "\0\1\2\3\4")) > 1 + len(prefix) / 200:
        raise UnknownFormatError("the format is unknown: not text or a supported binary format")
    # A leading comment or code fence is invalid JSON, and must be reported as that.
    if re.match(r"((//|```).*\n\s*)?(\{|\[\s*[\[{\]\"\d])", head):
        return _parse_json_file(origin, text_file.get_text(), matcher, options)
    if head.startswith("# %ECSV"):
        return _parse_tables([read_ecsv_table(origin, text_file, matcher)], options)
    if head.startswith("<") and "<predictionwindow" in head:
        text = text_file.get_text(limits.MARKUP_BYTES)
        with translate_library_errors("XML"):
            return [parse_scoreboard_xml(origin, text, options.peer)]
    if re.match(r"(?i)<(!doctype|html|head|body|table|\?xml)", head):
        return _parse_tables(read_html_tables(origin, text_file, matcher), options)
    if find_text_product_parser(head):
        return parse_text_products(origin, text_file.get_text(), options.now)
    if SCOREBOARD_TEXT_SIGNATURE.search(prefix):
        text = text_file.get_text(limits.MARKUP_BYTES)
        return [parse_scoreboard_text(origin, text, options.peer)]
    reject_unsupported_product(prefix)
    return _parse_tables(read_delimited_tables(origin, text_file, matcher), options)


def _parse_json_file(
    origin: str, text: str, matcher: SolarColumnMatcher, options: ImportOptions
) -> list[Batch]:
    if re.match(r"\s*\{.*\}\r?\n\{", text):  # JSON Lines
        text = "[" + ",".join(line for line in text.split("\n") if line.strip()) + "]"
    document = parse_json(text)
    if isinstance(document, dict) and "forecast_submission" in document:
        return [parse_scoreboard_json(origin, document["forecast_submission"], options.peer)]
    return _parse_tables([read_json_table(origin, document, matcher)], options)


def _parse_tables(tables: Iterable[RawTable], options: ImportOptions) -> list[Batch]:
    """Parse a file's tables. If any is recognized, the unrecognized ones only produce notes."""
    batches, errors_by_origin = [], {}
    for table in tables:
        try:
            if not table.cells.empty:
                batches.append(parse_table(table, options))
        except MissingColumnError as error:
            errors_by_origin[table.origin] = error
        limits.REJECTED_ROWS.check_count(sum(len(batch.rejected_rows) for batch in batches))
    if not batches:
        raise next(iter(errors_by_origin.values()), EmptyFileError("the table has no rows of data"))
    batches[0].notes += [f"skipped {origin}: {error}" for origin, error in errors_by_origin.items()]
    return batches
