"""Building a `RawTable` from rows of cells, whatever format they came from."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.columns import (
    MAX_HEADER_LINE,
    MIN_KNOWN_HEADERS,
    SAMPLE_ROW_COUNT,
    ColumnMapping,
    ColumnMatcher,
    build_missing_header_error,
)
from flarecast_ops.sources.tabular.raw_table import RawTable, format_cell

#: Rows are converted to Arrow in batches, which bounds the number of live Python strings.
_ROW_BATCH_SIZE = 1_000
_MAX_CHUNK_CELLS = 3_000_000


def check_table_size(mapping: ColumnMapping, line_count: int) -> None:
    """Raise `LimitExceededError` if the table has too many lines or cells."""
    (limits.SERIES_LINES if mapping.is_time_series else limits.LINES).check_count(line_count)
    limits.CELLS.check_count(line_count * len(mapping.headers))


def compute_chunk_row_count(mapping: ColumnMapping, line_count: int) -> int:
    """Return the rows per chunk. A long time series is split evenly, to bound memory use."""
    cell_count = line_count * len(mapping.column_indexes)
    chunk_count = math.ceil(cell_count / _MAX_CHUNK_CELLS) if mapping.is_time_series else 1
    return line_count // max(chunk_count, 1) + 1


def build_raw_table(
    origin: str,
    mapping: ColumnMapping,
    cells: pa.Table,
    line_numbers: range | NDArray[np.int64],
    get_line: Callable[[int], str] | None,
) -> RawTable:
    """Wrap string columns. Without `get_line`, a rejected row is stored as its mapped cells."""
    if not mapping.column_indexes:
        raise build_missing_header_error()
    frame = cells.to_pandas(use_threads=False).set_axis(pd.Index(line_numbers, dtype=int))

    def join_cells(line_number: int) -> str:
        return "\t".join(frame.loc[line_number].fillna(""))

    table = RawTable(origin, frame, get_line or join_cells, mapping)
    # Concatenated files repeat the header.
    first_column = next(iter(mapping.column_indexes))
    table.filter_rows(table.cells[first_column] != table.get_header(first_column))
    return table


def read_grid_table(
    origin: str, grid: Iterable[Sequence[object]], matcher: ColumnMatcher
) -> RawTable | None:
    """Read the table below the row with the most known headers, or return None if there is none."""
    rows = ([format_cell(cell) for cell in row] for row in grid)
    leading_rows = list(islice(rows, MAX_HEADER_LINE + SAMPLE_ROW_COUNT))
    match_counts = list(map(matcher.count_known_headers, leading_rows[:MAX_HEADER_LINE]))
    if max(match_counts, default=0) < MIN_KNOWN_HEADERS:
        return None
    line_count = header_line = match_counts.index(max(match_counts)) + 1
    headers, *sample_rows = leading_rows[header_line - 1 :]
    mapping = matcher.map_columns(headers, sample_rows)

    data_rows = chain(sample_rows, rows)
    arrays: dict[str, list[pa.Array]] = {name: [] for name in mapping.column_indexes}
    while row_batch := list(islice(data_rows, _ROW_BATCH_SIZE)):
        check_table_size(mapping, line_count := line_count + len(row_batch))
        for name, index in mapping.column_indexes.items():
            column = [row[index] if index < len(row) else "" for row in row_batch]
            arrays[name].append(pa.array(column, pa.large_string()))
    cells = pa.table({name: pa.chunked_array(arrays[name], pa.large_string()) for name in arrays})
    line_numbers = range(header_line + 1, line_count + 1)
    return build_raw_table(origin, mapping, cells, line_numbers, get_line=None)
