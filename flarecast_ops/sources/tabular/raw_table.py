"""A table of unparsed cells that records the rows and cells that fail validation."""

from collections.abc import Callable, Sequence
from datetime import MAXYEAR

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from flarecast_ops.core.batch import RejectedRow
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.columns import ColumnMapping
from flarecast_ops.sources.tabular.errors import AmbiguousColumnError, MissingColumnError

_MAX_REPORTED_CELLS_PER_COLUMN = 1_000
#: No valid cell is this long, so the start of a longer one is enough to report it.
_MAX_CELL_LENGTH = 500
_MAX_REJECTED_ROW_LENGTH = 5_000

_PADDING_CHARACTERS = " \t\n\r\v\f\0\x85\u200b\u2028\ufeff"
_NULL_WORDS = ("", "missing", "nan", "nat", "na", "n/a", "#n/a", "<na>", "null", "none", "unk")
_NULL_MARKERS = pa.array(
    [variant for word in _NULL_WORDS for variant in {word, word.upper(), word.title()}]
    + ["NaN", "NaT", "-", "--", "---", "----", "—", "–", "////", "\\N"],
    pa.large_string(),
)


class InvalidCell(RejectedRow):
    """A row that was stored without one cell, which could not be parsed."""


class RawTable:
    """String cells under canonical column names, indexed by line number. Blank cells are null.

    Args:
        origin: The file or URL, for messages.
        cells: The mapped columns.
        get_line: Returns a line's original text, to store with a rejected row.
        column_mapping: How the file's headers were mapped to the columns of `cells`.
    """

    def __init__(
        self,
        origin: str,
        cells: pd.DataFrame,
        get_line: Callable[[int], str],
        column_mapping: ColumnMapping | None = None,
    ) -> None:
        self.origin = origin
        self.column_mapping = column_mapping or ColumnMapping()
        normalized = {name: _normalize_cells(column) for name, column in cells.items()}
        self.cells = pd.DataFrame(normalized, index=cells.index, copy=False)
        if not any(pd.notna(column).all() for column in normalized.values()):
            self.cells = self.cells.dropna(how="all")
        #: The columns that a parser has read. The others are reported as ignored.
        self.used_columns: set[str] = set()
        #: Messages for the user about what was skipped or assumed.
        self.notes: list[str] = []
        #: The possible field orders of a date such as 03/04/05, and the last plausible year.
        self.date_orders: Sequence[str] = ("dmy", "mdy", "ymd")
        self.max_year = MAXYEAR
        self._get_line = get_line
        self._rejection_reasons: dict[int, str] = {}
        self._invalid_cell_reasons: dict[int, str] = {}

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __getitem__(self, column: str) -> pd.Series:
        """Return a column's cells, or all nulls if the table lacks the column.

        Raises:
            AmbiguousColumnError: Two headers match `column` equally well.
        """
        if column in self.column_mapping.ambiguous_columns:
            first_header, second_header = self.column_mapping.ambiguous_columns[column]
            raise AmbiguousColumnError(
                f"columns {first_header!r} and {second_header!r} both match {column}; "
                f"select one with --column HEADER={column}, or rename one"
            )
        if column in self.cells:
            self.used_columns.add(column)
            return self.cells[column]
        return pd.Series(np.nan, index=self.cells.index, dtype="str")

    def has_values(self, *columns: str) -> bool:
        """Return whether any of `columns` exists and has a non-null cell."""
        return any(column in self and self.cells[column].notna().any() for column in columns)

    def select_column(self, *columns: str) -> str:
        """Return the first of `columns` that exists, or `columns[0]` if none does."""
        return next((column for column in columns if column in self), columns[0])

    def get_header(self, column: str) -> str:
        """Return the file's header for a canonical column."""
        index = self.column_mapping.column_indexes.get(column)
        return column if index is None else self.column_mapping.headers[index].strip()

    def require_columns(self, table_description: str, *requirements: str) -> None:
        """Raise `MissingColumnError` unless each required column exists. `a|b` accepts either."""
        for requirement in requirements:
            alternatives = requirement.split("|")
            if self.select_column(*alternatives) not in self:
                raise MissingColumnError(
                    f"{table_description} needs a column named {' or '.join(alternatives)}"
                )

    def filter_rows(self, mask: pd.Series, skipped_description: str | None = None) -> None:
        """Keep the rows where `mask` is true. The others are irrelevant, not invalid.

        With `skipped_description`, the number of skipped rows is added to `notes`.
        """
        if skipped_count := int((~mask).sum()):
            self.cells = self.cells[mask]
            self._invalid_cell_reasons = {
                line_number: reason
                for line_number, reason in self._invalid_cell_reasons.items()
                if line_number in self.cells.index
            }
            if skipped_description:
                self.notes.append(f"skipped {skipped_description}: {skipped_count:,}")

    def reject_rows(self, mask: pd.Series, reason: str, column: str | None = None) -> None:
        """Reject the rows where `mask` is true. With `column`, prefix `reason` with its cell."""
        if not mask.any():
            return
        line_numbers = _select_line_numbers(mask)
        limits.REJECTED_ROWS.check_count(len(line_numbers))
        if column:
            reasons = self._format_cell_reasons(line_numbers, reason, column)
        else:
            reasons = [reason] * len(line_numbers)
        for line_number, row_reason in zip(line_numbers, reasons, strict=True):
            self.reject_line(line_number, row_reason)

    def reject_line(self, line_number: int, reason: str) -> None:
        """Reject one row. A row keeps the first reason that it is given."""
        self._rejection_reasons.setdefault(line_number, reason)
        limits.REJECTED_ROWS.check_count(len(self._rejection_reasons))

    def report_invalid_cells(self, mask: pd.Series, reason: str, column: str) -> None:
        """Record invalid cells of `column`, in rows that are valid without them."""
        if not mask.any():
            return
        line_numbers = _select_line_numbers(mask)
        reported_lines = line_numbers[:_MAX_REPORTED_CELLS_PER_COLUMN]
        reasons = self._format_cell_reasons(reported_lines, reason, column)
        for line_number, cell_reason in zip(reported_lines, reasons, strict=True):
            self._invalid_cell_reasons.setdefault(
                line_number, f"{cell_reason}; the row is stored without this cell"
            )
        if len(line_numbers) > len(reported_lines):
            self.notes.append(f"{len(line_numbers):,} cells of {column} are invalid")

    def _format_cell_reasons(self, line_numbers: pd.Index, reason: str, column: str) -> list[str]:
        return [
            f"{column} is blank" if pd.isna(cell) else f"{column} {cell[:60]!r} {reason}"
            for cell in self[column].reindex(line_numbers)
        ]

    @property
    def rejected_lines(self) -> list[int]:
        return sorted(self._rejection_reasons)

    def drop_rejected_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame`, which is indexed by line number, without the rejected rows."""
        if self._rejection_reasons:
            frame = frame[~frame.index.isin(self.rejected_lines)]
        return frame.reset_index(drop=True)

    @property
    def rejected_rows(self) -> list[RejectedRow]:
        """The rejected rows and the rows with an invalid cell, in line order."""
        reasons = self._invalid_cell_reasons | self._rejection_reasons
        return [
            self._build_rejected_row(int(line_number), reason)
            for line_number, reason in sorted(reasons.items())
        ]

    def _build_rejected_row(self, line_number: int, reason: str) -> RejectedRow:
        row_type = RejectedRow if line_number in self._rejection_reasons else InvalidCell
        return row_type(line_number, reason, self._get_line(line_number)[:_MAX_REJECTED_ROW_LENGTH])


def map_unique_values(
    cells: pd.Series, parse_cell: Callable[[str], object], dtype: str = "str"
) -> pd.Series:
    """Apply `parse_cell` once to each distinct cell. Null cells stay null."""
    codes, unique_cells = cells.array.factorize()
    values = pd.array([parse_cell(cell) for cell in unique_cells.tolist()], dtype=dtype)
    return pd.Series(values.take(codes, allow_fill=True), index=cells.index)


def format_cell(value: object) -> str:
    """Convert a typed cell to a string. Lone surrogates, which JSON permits, are replaced."""
    text = "" if value is None else str(value)[:_MAX_CELL_LENGTH]
    return text if text.isascii() else text.encode(errors="replace").decode()


def truncate_cells(cells: pa.Array) -> pa.Array:
    """Truncate each cell to the maximum cell length."""
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= _MAX_CELL_LENGTH:
        return cells
    return pc.utf8_slice_codeunits(cells, 0, _MAX_CELL_LENGTH)


def _select_line_numbers(mask: pd.Series) -> pd.Index:
    return mask.index[mask.to_numpy(bool, na_value=False)]


def _normalize_cells(cells: pd.Series) -> ExtensionArray:
    """Apply NFKC normalization, trim whitespace and replace null markers with nulls."""
    text = truncate_cells(pa.array(pd.array(cells, dtype="str", copy=False)))
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.utf8_trim(text, _PADDING_CHARACTERS)
    is_null = pc.is_in(text, _NULL_MARKERS)
    if pc.any(is_null).as_py():
        text = pc.if_else(is_null, None, text)
    return pd.array(text, dtype="str")
