"""Parsing numeric columns, with either decimal separator and with thousands separators."""

import numpy as np
import pandas as pd
import pyarrow as pa

from flarecast_ops.sources.tabular.raw_table import RawTable

_NUMBER_PATTERN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def parse_floats(
    table: RawTable,
    column: str,
    *,
    cells: pd.Series | None = None,
    expect_integers: bool = False,
    reject_invalid: bool = True,
) -> pd.Series:
    """Parse a column as floats. Invalid and non-finite cells become NaN.

    Args:
        cells: Preprocessed cells to parse instead of `table[column]`.
        expect_integers: The column has no fractions, so `1.234` means 1234.
        reject_invalid: Reject the row of an invalid cell. If false, report only the cell.
    """
    cells = table[column] if cells is None else cells
    try:
        values = _cast_to_float(cells)
        if expect_integers and (values.to_numpy() % 1 > 0).any():
            raise ValueError("the dots may be thousands separators")
    except ValueError:
        cells = _normalize_separators(cells, expect_integers)
        is_number = cells.str.fullmatch(_NUMBER_PATTERN)
        is_non_finite = cells.str.fullmatch(r"[+-]?(inf|infinity|nan)", case=False)
        report = table.reject_rows if reject_invalid else table.report_invalid_cells
        report(cells.notna() & ~is_number & ~is_non_finite, "is not a number", column)
        values = _cast_to_float(cells.where(is_number))
    return values


def parse_integers(
    table: RawTable,
    column: str,
    minimum: int,
    maximum: int,
    *,
    cells: pd.Series | None = None,
    reject_invalid: bool = True,
) -> pd.Series:
    """Parse a column as nullable integers in [minimum, maximum]. See `parse_floats` for options."""
    values = parse_floats(
        table, column, cells=cells, expect_integers=True, reject_invalid=reject_invalid
    )
    floats = values.to_numpy()
    is_valid = (minimum <= floats) & (floats <= maximum) & (floats % 1 == 0)
    report = table.reject_rows if reject_invalid else table.report_invalid_cells
    report(values.notna() & ~is_valid, f"is not an integer from {minimum} to {maximum}", column)
    return pd.Series(np.where(is_valid, floats, np.nan), index=values.index, dtype="Int64")


def _normalize_separators(cells: pd.Series, expect_integers: bool) -> pd.Series:
    """Remove thousands separators, and replace decimal commas with points."""
    cells = cells.str.replace("[ '’]", "", regex=True).str.replace("−", "-")
    is_comma_grouped = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
    is_dot_grouped = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
    if not expect_integers:
        # "1,234" is 1234 only if other cells use decimal points, and "1.234" only if commas.
        has_decimal_comma = (cells.str.contains(",") & ~is_comma_grouped).any()
        has_decimal_point = (cells.str.contains(".", regex=False) & ~is_dot_grouped).any()
        is_dot_grouped &= bool(has_decimal_comma and not has_decimal_point)
        is_comma_grouped &= bool(has_decimal_point and not has_decimal_comma)
    cells = cells.mask(is_comma_grouped, cells.str.replace(",", ""))
    return cells.mask(is_dot_grouped, cells.str.replace(".", "")).str.replace(",", ".")


def _cast_to_float(cells: pd.Series) -> pd.Series:
    values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(np.where(np.isfinite(values), values, np.nan), index=cells.index)
