"""Reading text tables delimited by commas, semicolons, tabs, pipes or spaces."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from flarecast_ops.sources.tabular.columns import (
    MAX_HEADER_LINE,
    MIN_KNOWN_HEADERS,
    SAMPLE_ROW_COUNT,
    ColumnMapping,
    ColumnMatcher,
    build_missing_header_error,
)
from flarecast_ops.sources.tabular.containers import translate_library_errors
from flarecast_ops.sources.tabular.errors import MalformedFileError
from flarecast_ops.sources.tabular.grid import (
    build_raw_table,
    check_table_size,
    compute_chunk_row_count,
)
from flarecast_ops.sources.tabular.raw_table import RawTable, truncate_cells
from flarecast_ops.sources.tabular.text import TextFile

_IntArray = NDArray[np.int64]

_DELIMITERS = ",;\t| "
_MAX_HEADER_LENGTH = 20_000
#: A row with more cells than this beyond the header's is rejected without being parsed.
_MAX_EXTRA_CELLS = 20
#: Rows are parsed in blocks of about this size, which bounds the memory for intermediate copies.
_BLOCK_BYTES = 2**22
_NON_DATA_LINE = r"^(#|```|[-=|][-=|+:\s]*$|\s*$)"
#: A spreadsheet error value such as `#REF!`, which must not be read as a comment.
_SPREADSHEET_ERROR = r"^#(N/A|[A-Z/0]+[!?]|#+[,;\t])"


def read_delimited_tables(
    origin: str, text_file: TextFile, matcher: ColumnMatcher
) -> Iterator[RawTable]:
    """Yield the file's table, in several chunks if it is a long time series."""
    lines = text_file.split_lines()
    header_line, delimiter, headers = _find_header(lines, matcher)
    rows, line_numbers = _find_rows(lines, header_line, delimiter)
    data_indexes = np.flatnonzero(_is_data_row(rows))
    if not len(data_indexes):
        return
    # One more column than the header has, for an index without a header.
    sample_width = len(headers) + 1
    sample_columns, cell_counts = _parse_rows(
        rows.take(data_indexes[:SAMPLE_ROW_COUNT]), delimiter, sample_width, range(sample_width)
    )
    sample_rows = list(zip(*(column.to_pylist() for column in sample_columns), strict=True))
    has_index = (cell_counts == sample_width).all() and _has_unnamed_index(headers, sample_rows)
    mapping = matcher.map_columns(["", *headers] if has_index else headers, sample_rows)
    check_table_size(mapping, text_file.line_count)

    def get_line(line_number: int) -> str:
        return str(lines[line_number - 1].as_py()).rstrip("\r\n")

    width = len(mapping.headers)
    chunk_row_count = compute_chunk_row_count(mapping, text_file.line_count)
    for indexes in np.split(
        data_indexes, range(chunk_row_count, len(data_indexes), chunk_row_count)
    ):
        cells, cell_counts = _parse_chunk(rows, indexes, delimiter, mapping)
        chunk_lines = line_numbers[indexes]
        table = build_raw_table(origin, mapping, cells, chunk_lines, get_line)
        for line_number in chunk_lines[cell_counts > width]:
            table.reject_line(line_number, f"the row has more cells than the header's {width}")
        # Editors drop trailing empty cells, but a single short, unterminated row means truncation.
        if not text_file.is_terminated and chunk_lines[cell_counts < width].tolist() == [
            len(lines)
        ]:
            table.reject_line(len(lines), "the file is truncated in this row")
        yield table


def _parse_chunk(
    rows: pa.Array, indexes: _IntArray, delimiter: str, mapping: ColumnMapping
) -> tuple[pa.Table, _IntArray]:
    """Return the mapped columns of the rows at `indexes`, and each row's number of cells."""
    width, tables, cell_counts = len(mapping.headers), [], []
    padded_sizes = pc.binary_length(rows).to_numpy()[indexes] + width + _MAX_EXTRA_CELLS
    block_starts = np.flatnonzero(np.diff(padded_sizes.cumsum() // _BLOCK_BYTES)) + 1
    for block in np.split(indexes, block_starts):
        columns, block_cell_counts = _parse_rows(
            rows.take(block), delimiter, width, mapping.column_indexes.values()
        )
        tables.append(pa.table(columns, names=list(mapping.column_indexes)))
        cell_counts.append(block_cell_counts)
    return pa.concat_tables(tables), np.concatenate(cell_counts)


def _find_header(lines: pa.Array, matcher: ColumnMatcher) -> tuple[int, str, list[str]]:
    """Return the number, delimiter and cells of the line with the most known column names."""
    best_score, best_header = (False, 0), None
    for line_number, line in enumerate(lines[:MAX_HEADER_LINE].to_pylist(), start=1):
        candidate = line[:_MAX_HEADER_LENGTH].rstrip("\r\n").lstrip("#")
        for delimiter in filter(candidate.__contains__, _DELIMITERS):
            names = re.findall(f'"[^"]*"|[^"{delimiter}]+', candidate)
            match_count = matcher.count_known_headers(names)
            # Spaces also occur within names and titles, so any other delimiter has priority.
            score = (delimiter != " ", match_count)
            if match_count >= MIN_KNOWN_HEADERS and score > best_score:
                best_score, best_header = score, (line_number, delimiter, candidate)
    if best_header is None:
        raise build_missing_header_error()
    line_number, delimiter, line = best_header
    row = _remove_padding(pa.array([line], pa.large_string()), delimiter)
    return line_number, delimiter, _read_csv(row, delimiter).column_names


def _find_rows(lines: pa.Array, header_line: int, delimiter: str) -> tuple[pa.Array, _IntArray]:
    """Return a view of the lines below the header, with one item per row, and their line numbers.

    Arrow reports no line numbers for multi-line rows, and accepts unbalanced quotation marks.
    """
    is_start = np.arange(len(lines) + 1) >= header_line
    open_indexes = _find_unbalanced_rows(lines, delimiter)
    if not len(open_indexes):
        return lines[header_line:], np.flatnonzero(is_start[:-1]) + 1
    odd_indexes = np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2)
    closing_indexes = np.append(odd_indexes, 0)[odd_indexes.searchsorted(open_indexes, "right")]
    for index, closing_index in zip(open_indexes, closing_indexes, strict=True):
        if is_start[index]:
            is_start[index + 1 : closing_index + 1] = False
    _, offset_buffer, text_buffer = lines.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[is_start]
    rows = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), text_buffer)
    line_numbers = np.flatnonzero(is_start[:-1]) + 1
    if invalid_lines := line_numbers[_find_unbalanced_rows(rows, delimiter)].tolist():
        raise MalformedFileError(f"line {invalid_lines[0]} has an unbalanced quotation mark")
    return rows, line_numbers


def _find_unbalanced_rows(rows: pa.Array, delimiter: str) -> _IntArray:
    if not _has_quotation_mark(rows):
        return np.empty(0, np.int64)
    cell = rf' *("([^"]|"")*"[ \r\n]*|[^" {delimiter}][^{delimiter}]*)?'
    is_balanced = _match_pattern(rows, f"^{cell}([{delimiter}]{cell})*$")
    return np.flatnonzero(~is_balanced & _is_data_row(rows))


def _has_quotation_mark(rows: pa.Array) -> bool:
    """Scan the whole buffer, which is much faster than matching each row."""
    return ord('"') in np.frombuffer(rows.buffers()[2], np.uint8)


def _is_data_row(rows: pa.Array) -> NDArray[np.bool_]:
    is_data = ~_match_pattern(rows, _NON_DATA_LINE)
    is_data[~is_data] = _match_pattern(rows.filter(~is_data), _SPREADSHEET_ERROR)
    return is_data


def _match_pattern(strings: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(strings, pattern))


def _parse_rows(
    rows: pa.Array, delimiter: str, width: int, indexes: Iterable[int]
) -> tuple[list[pa.ChunkedArray], _IntArray]:
    """Return the columns at `indexes`, and each row's number of cells. Short rows are padded.

    Blank cells beyond `width` are not counted.
    """
    rows = _remove_padding(rows, delimiter)
    cell_counts = np.full(len(rows), width)

    def record_cell_count(row: csv.InvalidRow) -> str:
        cell_counts[row.number - 1] = row.actual_columns
        return "skip"

    names = list(map(str, indexes))
    table = _read_csv(rows, delimiter, width, names, record_cell_count)
    if len(table) < len(rows):  # Arrow reads only rows of equal width
        is_parsed = cell_counts <= width + _MAX_EXTRA_CELLS
        if not is_parsed.all():  # remove the blank cells that spreadsheets append
            trimmed_rows = pc.ascii_rtrim(rows, delimiter + " ")
            if not trimmed_rows.equals(rows):
                return _parse_rows(trimmed_rows, delimiter, width, map(int, names))
        padded_width = cell_counts[is_parsed].max(initial=width)
        padding_counts = padded_width - np.where(is_parsed, cell_counts, 1)
        padding = pc.binary_repeat(_to_scalar(delimiter), padding_counts)
        rows = pc.binary_join_element_wise(pc.if_else(is_parsed, rows, ""), padding, _to_scalar(""))
        extra_names = list(map(str, range(width, padded_width)))
        table = _read_csv(rows, delimiter, padded_width, list({*names, *extra_names}))
        has_extra_cell = ~is_parsed
        for name in extra_names:
            has_extra_cell |= _match_pattern(table[name], r"\S")
        cell_counts = np.where(has_extra_cell, cell_counts, cell_counts.clip(max=width))
    return [truncate_cells(table[name]) for name in names], cell_counts


def _remove_padding(rows: pa.Array, delimiter: str) -> pa.Array:
    """Remove the terminators, and the spaces that Arrow would read as cells or before a quote."""
    if delimiter == " ":
        return pc.replace_substring_regex(pc.ascii_trim(rows, " \r\n"), " {2,}", " ")
    if _has_quotation_mark(rows) and _match_pattern(rows, ' "').any():
        rows = pc.replace_substring_regex(rows, f'(^|[{delimiter}]) +"', r'\1"')
    return pc.ascii_rtrim(rows, "\r\n")


def _read_csv(
    rows: pa.Array,
    delimiter: str,
    width: int = 0,
    included_names: Sequence[str] = (),
    on_invalid_row: Callable[[csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Parse string columns that are named by index. Without `width`, the first row is a header."""
    terminated_rows = pc.binary_join_element_wise(rows, _to_scalar(""), _to_scalar("\n"))
    text = terminated_rows.buffers()[2][: pc.sum(pc.binary_length(terminated_rows)).as_py()]
    names = list(map(str, range(width)))
    with translate_library_errors("delimited text"):
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_invalid_row
            ),
            csv.ConvertOptions(
                include_columns=included_names,
                column_types=dict.fromkeys(included_names, pa.large_string()),
            ),
        )


def _to_scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _has_unnamed_index(headers: Sequence[str], sample_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether each row starts with a row number that has no header, as R writes them."""
    if not all(re.fullmatch(r"[0-9]{1,7}", cells[0].strip()) for cells in sample_rows):
        return False
    is_increasing = all(int(row[0]) < int(next_row[0]) for row, next_row in pairwise(sample_rows))
    # A trailing delimiter also makes each row one cell longer than the header.
    has_last_cell = any(cells[-1].strip() for cells in sample_rows)
    return is_increasing and (has_last_cell or "time" in headers[0].lower())
