"""Reading tables from workbooks, Parquet, ECSV and HTML.

Each format's library is imported on first use, because most are slow to import.
"""

import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flarecast_ops.errors import UsageError
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.columns import (
    MAX_HEADER_LINE,
    SAMPLE_ROW_COUNT,
    ColumnMatcher,
    build_missing_header_error,
)
from flarecast_ops.sources.tabular.errors import MalformedFileError, UnknownFormatError
from flarecast_ops.sources.tabular.grid import (
    build_raw_table,
    check_table_size,
    compute_chunk_row_count,
    read_grid_table,
)
from flarecast_ops.sources.tabular.raw_table import RawTable, format_cell
from flarecast_ops.sources.tabular.text import TextFile

_MAX_SHEET_COLUMNS = 1_000
_MAX_HTML_TABLES = 100


@contextmanager
def translate_library_errors(format_name: str) -> Iterator[None]:
    """Convert library exceptions to `MalformedFileError`: corrupt input raises arbitrary types."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UsageError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise MalformedFileError(f"the file cannot be read as {format_name} ({cause})") from None


def read_workbook_tables(origin: str, data: bytes, matcher: ColumnMatcher) -> list[RawTable]:
    """Read each sheet of an .xlsx file that has a known header."""
    import openpyxl

    tables, skipped_titles = [], []
    with translate_library_errors("a workbook"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.DOCUMENT_BYTES.check_count(sum(info.file_size for info in archive.infolist()))
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            sheet_origin = origin if len(workbook.worksheets) == 1 else f"{origin} [{sheet.title}]"
            if table := read_grid_table(sheet_origin, _iter_sheet_rows(sheet), matcher):
                tables.append(table)
            else:
                skipped_titles.append(sheet.title)
    if not tables:
        raise build_missing_header_error()
    if skipped_titles:
        tables[0].notes.append(f"skipped sheets with no table: {', '.join(skipped_titles)}")
    return tables


def _iter_sheet_rows(sheet: Any) -> Iterator[Sequence[object]]:
    """Limit rows to the leading rows' width: one stray cell could pad each to 16,384 columns."""
    sheet.reset_dimensions()
    leading_rows = sheet.iter_rows(
        max_row=MAX_HEADER_LINE, max_col=_MAX_SHEET_COLUMNS, values_only=True
    )
    used_column_numbers = (
        number for row in leading_rows for number, cell in enumerate(row, 1) if cell is not None
    )
    return sheet.iter_rows(max_col=max(used_column_numbers, default=1), values_only=True)


def read_parquet_tables(origin: str, data: bytes, matcher: ColumnMatcher) -> Iterator[RawTable]:
    """Yield the file's table, in several chunks if it is a long time series."""
    with translate_library_errors("Parquet"):
        table = _load_parquet(data)
        sample_columns = [column.slice(0, SAMPLE_ROW_COUNT).to_pylist() for column in table]
        sample_rows = [list(map(format_cell, row)) for row in zip(*sample_columns, strict=True)]
        mapping = matcher.map_columns(table.column_names, sample_rows)
        check_table_size(mapping, len(table))
    chunk_row_count = compute_chunk_row_count(mapping, len(table))
    for offset in range(0, len(table), chunk_row_count):
        chunk = table.slice(offset, chunk_row_count)
        with translate_library_errors("Parquet"):
            columns = {
                name: _cast_to_string(chunk.column(index))
                for name, index in mapping.column_indexes.items()
            }
        line_numbers = range(offset + 1, offset + 1 + len(chunk))
        yield build_raw_table(origin, mapping, pa.table(columns), line_numbers, get_line=None)


def _load_parquet(data: bytes) -> pa.Table:
    """Load a Parquet file, checking each limit before the step that would allocate the memory."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(pa.BufferReader(data))
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in row_groups for index in range(group.num_columns)]
    limits.SERIES_LINES.check_count(metadata.num_rows)
    limits.CELLS.check_count(sum(chunk.num_values for chunk in chunks))
    limits.BYTES.check_count(sum(chunk.total_uncompressed_size for chunk in chunks))
    # Strings stay dictionary-encoded until their decoded size is checked.
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=paths).read()
    limits.BYTES.check_count(
        sum(_count_string_bytes(array) for column in table for array in column.chunks)
    )
    return table


def _count_string_bytes(array: pa.Array) -> int:
    if hasattr(array, "values"):  # a list array
        return _count_string_bytes(array.values)
    if isinstance(array, pa.StructArray):
        return sum(map(_count_string_bytes, array.flatten()))
    if isinstance(array, pa.DictionaryArray) and not pa.types.is_primitive(array.type.value_type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return 0


def _cast_to_string(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array([format_cell(cell) for cell in column.to_pylist()], pa.large_string())
    if pa.types.is_timestamp(column.type):
        # Without a fraction of zeros, timestamps parse many times faster.
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.timestamp("s", column.type.tz))
    return column.cast(pa.large_string())


def read_ecsv_table(origin: str, text_file: TextFile, matcher: ColumnMatcher) -> RawTable:
    """Read Astropy's ECSV format."""
    from astropy.table import Table

    limits.LINES.check_count(text_file.line_count)
    lines = text_file.get_text(limits.ECSV_BYTES).splitlines()
    with translate_library_errors("ECSV"):
        astropy_table = Table.read(lines, format="ascii.ecsv")
        columns = [_convert_ecsv_column(astropy_table[name]) for name in astropy_table.colnames]
    grid = chain([astropy_table.colnames], zip(*columns, strict=True))
    if (table := read_grid_table(origin, grid, matcher)) is None:
        raise build_missing_header_error()
    return table


def _convert_ecsv_column(column: Any) -> list[object]:
    from astropy.table import Column
    from astropy.time import Time
    from astropy.units import Quantity
    from astropy.utils import iers
    from astropy.utils.masked import get_data_and_mask

    if isinstance(column, Time):
        with iers.conf.set_temp("auto_download", False):
            timestamps, mask = get_data_and_mask(column.utc.isot)
        return [
            None if mask is not None and mask[index] else f"{timestamp}Z"
            for index, timestamp in enumerate(timestamps)
        ]
    if isinstance(column, Column | Quantity):
        return column.value.tolist()
    return [None] * len(column)  # coordinate objects, which exports also give as scalar columns


def read_html_tables(origin: str, text_file: TextFile, matcher: ColumnMatcher) -> list[RawTable]:
    """Read each innermost `<table>` that has a known header."""
    from bs4 import BeautifulSoup

    tables = []
    with translate_library_errors("HTML"):
        page = BeautifulSoup(text_file.get_text(limits.MARKUP_BYTES), "lxml")
        for element in islice(page.find_all("table"), _MAX_HTML_TABLES):
            grid = (
                [cell.get_text(" ", strip=True) for cell in row.find_all(["td", "th"])]
                for row in element.find_all("tr")
            )
            if not element.find("table") and (table := read_grid_table(origin, grid, matcher)):
                tables.append(table)
    if not tables:
        raise UnknownFormatError("the file is a web page with no table that has known columns")
    return tables
