"""The interface through which table readers identify columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from flarecast_ops.sources.tabular.errors import UnknownFormatError

#: The header must be on this line or above it.
MAX_HEADER_LINE = 200
#: A line is a header candidate if it has this many known column names.
MIN_KNOWN_HEADERS = 2
#: The number of leading rows that are inspected to infer what a column contains.
SAMPLE_ROW_COUNT = 200


@dataclass(frozen=True)
class ColumnMapping:
    """A table's headers, and the canonical column names assigned to them."""

    headers: Sequence[str] = ()
    #: The index in `headers` of each canonical column.
    column_indexes: Mapping[str, int] = field(default_factory=dict)
    #: By index, the content inferred from the cells, whether or not the column was mapped.
    inferred_columns: Mapping[int, str] = field(default_factory=dict)
    #: Canonical columns that two headers match equally well. Reading one raises an error.
    ambiguous_columns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: Whether the rows are independent samples, so that the table can be read in chunks.
    is_time_series: bool = False


class ColumnMatcher(Protocol):
    """Maps a file's headers to canonical column names."""

    def count_known_headers(self, headers: Sequence[str]) -> int:
        """Count the distinct `headers` that name a canonical column."""

    def map_columns(
        self, headers: Sequence[str], sample_rows: Sequence[Sequence[str]]
    ) -> ColumnMapping:
        """Assign canonical names, using the headers and the table's leading rows."""


def build_missing_header_error() -> UnknownFormatError:
    return UnknownFormatError(
        f"the format is unknown: no header with known column names in the first {MAX_HEADER_LINE} "
        "lines; map the columns with --column HEADER=COLUMN"
    )
