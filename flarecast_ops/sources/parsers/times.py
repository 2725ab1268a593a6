"""Parsing date and time columns to UTC."""

from collections.abc import Callable

import erfa
import numpy as np
import pandas as pd
import pyarrow as pa

from flarecast_ops.core.time import DAY, TIME_DTYPE, to_utc
from flarecast_ops.sources.parsers.options import DateOrder
from flarecast_ops.sources.tabular.errors import AmbiguousDateError
from flarecast_ops.sources.tabular.raw_table import RawTable

_TIME_COLUMNS = (
    "start_time", "peak_time", "end_time", "start_date", "peak_date", "end_date", "time", "date",
    "observed_date", "t_rec", "observed_at", "valid_from", "valid_to", "issued_at",
)  # fmt: skip
_DATE_PART_COLUMNS = ("year", "month", "day")
_MIN_TIMESTAMP, _MAX_TIMESTAMP = to_utc("1970-01-01"), to_utc("2200-01-01")
_UNIX_EPOCH_SPREADSHEET_SERIAL = 25569

_ISO_TIMESTAMP = r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d)?)?Z?"
_JSOC_TIMESTAMP = r"^(\d{4})\.(\d\d)\.(\d\d)_(\d\d:\d\d:\d\d)_TAI$"
#: SWPC's marker for an unknown time.
_MISSING_TIME = r"//:?//(?:://)?Z?$"
_YEAR_FIRST_DATE = r"(?:\d{4}[/.-]\d{1,2}[/.-]\d{1,2}|(?:19|20)\d{6})"
#: A date whose notation does not determine the order of its fields.
_UNORDERED_DATE = r"^([0-9]{1,2})[/.-]([0-9]{1,2})[/.-]([0-9]{4}|[0-9]{1,2})(?:,? +|[T_]|$)"
_ISO_TEMPLATES = {
    DateOrder.DMY: r"\3-\2-\1 ",
    DateOrder.MDY: r"\3-\1-\2 ",
    DateOrder.YMD: r"\1-\2-\3 ",
}
#: Seconds or milliseconds. Digits that start as a compact date does, such as 202313030014 or
#: 311220230014, are excluded, so that an invalid timestamp is not read as a time in another year.
_UNIX_TIME = r"(\d{9}|(1[0-8]\d|19[0-6])\d{7}|(3[2-9]|[4-9]\d)\d{10}|\d{13})([.,]\d+)?"
_MONTH_NAME_DATE = (
    r"(?i)(\w+,? )?(\d{1,2}\w*[ ./-]*[a-z]{3,}[ .,/-]*\d{2,4}\b"
    r"|[a-z]{3,}\.?[ -]\d{1,2}\w*,?[ -]\d{4}|\d{4}[ /-][a-z]{3,}[ /-]\d{1,2})"
)
_TIME_ZONE = r"(?i)(?:Z|UTC?|GMT|:\d\d(?:\.\d+)? ?[+-]\d\d(?::?\d\d)?)$"
#: SWPC qualifies an inexact time with B, A or U, and NGDC with D or E.
_TIME_OF_DAY = (
    r"(?i)^[ABU]?(?P<hours>[0-9]{1,2})[:h](?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?[DEU]? ?(?P<meridiem>[AP]M)?(?: ?(?:UTC?|Z))?$"
)
_COMPACT_TIME_OF_DAY = r"(?i)^[ABU]?([0-9]{1,6})(?:[.,]0+)?(?:[DEU]| ?(?:UTC?|Z))?$"
#: Substitutions for the notations that pandas does not parse, each with an example.
_SUBSTITUTIONS = (
    (r"(?i)[ _]?(UTC?|GMT|TAI)$", ""),  # 00:14 UT
    (r"^(\d{4})_(\d\d?)_", r"\1-\2-"),  # 2023_12_31
    (r"_|,? +", " "),  # 20231231_0014
    (r"([ T])[ABU](\d):?(\d):?(\d\d)$", r"\1\2\3:\4"),  # B0:014, in SWPC's JSON
    (r"^((?:19|20)\d{6})[ T-]?((?:\d\d:?){0,3}Z?)(?:\.0+)?$", r"\1 \2"),  # 202312310014.0
    (rf"^({_YEAR_FIRST_DATE}[ T]\d\d)[ .-]?(\d\d)(Z?)$", r"\1:\2\3"),  # 00.14
    (rf"^({_YEAR_FIRST_DATE}[ T]\d\d)[ .-]?(\d\d)[ .-]?(\d\d)(Z?)$", r"\1:\2:\3\4"),  # 00-14-00Z
)


def parse_times(
    table: RawTable, column: str, *, required: bool = False, default_date: pd.Series | None = None
) -> pd.Series:
    """Parse a column as UTC timestamps. Invalid cells become NaT.

    T_REC is TAI unless it names a time zone, because drms drops the suffix without converting.

    Args:
        required: Reject the rows with no valid time. If false, report only the invalid cells.
        default_date: The date for a bare time of day, where the table's date columns give none.

    Raises:
        AmbiguousDateError: The order of day, month and year cannot be determined.
    """
    timestamps = parse_full_timestamps(table, column)
    if not timestamps.hasnans:
        return timestamps
    cells = table[column]
    is_unparsed = timestamps.isna() & cells.notna() & ~cells.str.contains(_MISSING_TIME)
    if is_unparsed.any() and not column.endswith("date"):
        dates = parse_dates(table, column.replace("_time", "_date"))
        if default_date is not None:
            dates = dates.fillna(default_date.dt.floor("D"))
        times_of_day = _parse_unique_cells(cells.where(is_unparsed), _parse_times_of_day)
        timestamps = timestamps.fillna((dates + times_of_day).astype(TIME_DTYPE))
    if required:
        table.reject_rows(timestamps.isna(), "is not a date and time", column)
    else:
        table.report_invalid_cells(
            timestamps.isna() & is_unparsed, "is not a date and time", column
        )
    return timestamps


def parse_full_timestamps(table: RawTable, column: str) -> pd.Series:
    """Parse the cells that include a date. The others become NaT, and are not reported."""
    cells = table[column]
    if column != "t_rec" and cells.dropna().str.fullmatch(_ISO_TIMESTAMP).all():
        timestamps = _parse_iso_timestamps(cells)
    else:
        timestamps = _parse_unique_cells(
            cells, lambda unique_cells: _parse_timestamps(unique_cells, table, column)
        )
    return _mask_out_of_range(timestamps)


def parse_dates(table: RawTable, column: str = "date", *, required: bool = False) -> pd.Series:
    """Parse each row's date from `column`, else `date`, year/month/day or `start_date`."""
    if column.endswith("_date") and column in table:
        return parse_times(table, column, required=required).dt.floor("D")
    if has_split_date(table) and "date" not in table:
        year, month, day = (
            table[name].str.replace(r"\.0+$", "", regex=True) for name in _DATE_PART_COLUMNS
        )
        table.cells = table.cells.assign(date=_add_century(year + "-" + month + "-" + day))
    date_column = table.select_column("date", "start_date")
    return parse_times(table, date_column, required=required).dt.floor("D")


def has_split_date(table: RawTable) -> bool:
    """Return whether the table has separate year, month and day columns."""
    return all(name in table for name in _DATE_PART_COLUMNS)


def convert_tai_to_utc(tai: pd.Series) -> pd.Series:
    """Subtract leap seconds, using the table that ships with ERFA. Nothing is downloaded."""
    leap_seconds = erfa.leap_seconds.get()
    offsets = leap_seconds["tai_utc"].round().astype("timedelta64[s]")
    months = [f"{year}-{month:02}" for year, month, _ in leap_seconds]
    start_times = np.array(months, dtype="datetime64[us]") + offsets
    indexes = np.searchsorted(start_times, tai.dt.tz_localize(None).to_numpy(), side="right") - 1
    return (tai - offsets[indexes]).astype(TIME_DTYPE)


def _mask_out_of_range(timestamps: pd.Series) -> pd.Series:
    is_out_of_range = (timestamps.array < _MIN_TIMESTAMP) | (timestamps.array > _MAX_TIMESTAMP)
    return timestamps.mask(is_out_of_range) if is_out_of_range.any() else timestamps


def _parse_unique_cells(
    cells: pd.Series, parse_cells: Callable[[pd.Series], pd.Series]
) -> pd.Series:
    """Parse each distinct cell once: SHARP records of different patches share their times."""
    codes, unique_cells = pd.factorize(cells)
    values = parse_cells(pd.Series(unique_cells, dtype="str"))
    return pd.Series(values.array.take(codes, allow_fill=True), index=cells.index)


def _parse_times_of_day(cells: pd.Series) -> pd.Series:
    """Parse `1:05 PM`, `13:05:00`, `1305` or `130500` as timedeltas. `2404` is on the next day."""
    digits = cells.str.extract(_COMPACT_TIME_OF_DAY)[0]
    # Spreadsheets drop leading zeros, so the longest cell shows whether there are seconds.
    if (digits.str.len() > 4).any():
        expanded = digits.str.zfill(6).str.replace(r"^(..)(..)(..)$", r"\1:\2:\3", regex=True)
    else:
        expanded = digits.str.zfill(4).str.replace(r"^(..)(..)$", r"\1:\2", regex=True)
    fields = expanded.fillna(cells).str.extract(_TIME_OF_DAY)
    hours = fields["hours"].astype(float)
    is_pm = fields["meridiem"].str.upper() == "PM"
    hours = hours.mask(fields["meridiem"].notna(), hours % 12 + 12 * is_pm)
    seconds = 3600 * hours + 60 * fields["minutes"].astype(float)
    seconds += fields["seconds"].astype(float).fillna(0)
    return pd.to_timedelta(seconds.where(hours < 36).round(), unit="s")


def _parse_timestamps(cells: pd.Series, table: RawTable, column: str) -> pd.Series:
    text = cells.str.replace(_JSOC_TIMESTAMP, r"\1-\2-\3 \4", regex=True)
    timestamps = _convert_to_utc(text.where(text.str.fullmatch(_ISO_TIMESTAMP)), format="ISO8601")
    if (is_unparsed := timestamps.isna() & ~cells.str.contains(_MISSING_TIME)).any():
        timestamps = timestamps.fillna(_parse_other_formats(cells[is_unparsed], table, column))
    is_tai = cells.str.endswith("TAI") | ((column == "t_rec") & ~cells.str.contains(_TIME_ZONE))
    return timestamps.mask(is_tai, convert_tai_to_utc(timestamps)) if is_tai.any() else timestamps


def _parse_other_formats(cells: pd.Series, table: RawTable, column: str) -> pd.Series:
    text = _reorder_dates(cells, table, column)
    for pattern, replacement in _SUBSTITUTIONS:
        text = text.str.replace(pattern, replacement, regex=True)
    is_hour_24 = text.str.contains(r"[ T]24:\d\d")
    text = text.str.replace(r"[ T]24:", " 00:", regex=True).str.strip()

    # pandas would invent a missing day, month or year, and would read a zone such as EST as UTC.
    is_year_first = text.str.match(rf"{_YEAR_FIRST_DATE}(\D|$)")
    has_named_zone = text.str.contains(r"\d(?: [AP]M)? [A-Z]{3,5}$")
    text = text.where((is_year_first | text.str.match(_MONTH_NAME_DATE)) & ~has_named_zone)
    # It would also swap the month and day of 2023-13-03.
    text = text.mask(text.str.match(r"\d{4}([/.-](1[3-9]|[2-9]\d)[/.-]|(1[3-9]|[2-9]\d)\d\d)"))
    # The ISO parser is vectorized; "mixed" parses one cell at a time.
    timestamps = _convert_to_utc(text.where(is_year_first), format="ISO8601")
    timestamps = timestamps.fillna(_convert_to_utc(text.where(timestamps.isna()), format="mixed"))
    if (is_unparsed := timestamps.isna()).any():
        timestamps = timestamps.fillna(_parse_numeric_times(cells[is_unparsed], table, column))
    timestamps = _mask_out_of_range(timestamps)
    return timestamps.mask(is_hour_24, timestamps + DAY).dt.round("s")


def _parse_numeric_times(cells: pd.Series, table: RawTable, column: str) -> pd.Series:
    """Parse spreadsheet serial dates, and Unix times in seconds or milliseconds."""
    serial_pattern = r"\d{5}([.,]\d+)?"
    has_date_column = table.has_values("date", "start_date") or has_split_date(table)
    if has_date_column and not column.endswith("date"):
        serial_pattern = r"\d{5}[.,]\d*[1-9]\d*"  # with a date column, 10500 is 01:05:00
    is_numeric = cells.str.fullmatch(f"{serial_pattern}|{_UNIX_TIME}")
    values = cells.where(is_numeric).str.replace(",", ".").astype(float)
    unix_seconds = np.select(
        [values < 1e5, values < 1e10],
        [(values - _UNIX_EPOCH_SPREADSHEET_SERIAL) * 86400, values],
        values / 1e3,
    )
    timestamps = _convert_to_utc(pd.Series(unix_seconds.round(), index=cells.index), unit="s")
    if column.endswith("date"):  # NGDC's reports write 2024-05-13 as 240513
        six_digit_cells = cells.where(cells.str.fullmatch(r"\d{6}"))
        order = table.date_orders[0] if len(table.date_orders) == 1 else DateOrder.YMD
        date_format = "".join(f"%{field}" for field in order)
        timestamps = timestamps.fillna(_convert_to_utc(six_digit_cells, format=date_format))
    return timestamps


def _parse_iso_timestamps(cells: pd.Series) -> pd.Series:
    try:
        values = pa.array(cells.str.removesuffix("Z")).cast(pa.timestamp("us"))
    except pa.ArrowInvalid:  # Arrow is several times faster, but fails on a date such as 02-30
        return _convert_to_utc(cells, format="ISO8601")
    return pd.Series(np.asarray(values), index=cells.index).dt.tz_localize("UTC")


def _convert_to_utc(values: pd.Series, **options: str) -> pd.Series:
    return pd.to_datetime(values, utc=True, errors="coerce", **options).astype(TIME_DTYPE)


def _reorder_dates(cells: pd.Series, table: RawTable, column: str) -> pd.Series:
    """Rewrite 31/12/23 as 2023-12-31.

    pandas' `dayfirst` is only a preference, and its century for a two-digit year depends on the
    current date.
    """
    is_unordered = cells.str.match(_UNORDERED_DATE)
    if not is_unordered.any():
        return cells
    return cells.mask(is_unordered, _format_iso_dates(cells, _infer_date_order(table, column)))


def _format_iso_dates(cells: pd.Series, order: str) -> pd.Series:
    template = _ISO_TEMPLATES[DateOrder(order)]
    return _add_century(cells.str.replace(_UNORDERED_DATE, template, regex=True))


def _add_century(dates: pd.Series) -> pd.Series:
    dates = dates.str.replace(r"^([7-9]\d)-", r"19\1-", regex=True)
    return dates.str.replace(r"^(\d\d)-", r"20\1-", regex=True)


def _infer_date_order(table: RawTable, column: str) -> str:
    """Return the order in which the dates of all time columns are valid, if it is unique."""
    if len(table.date_orders) == 1:
        return table.date_orders[0]
    cells = pd.concat([table.cells[name] for name in _TIME_COLUMNS if name in table])
    cells = cells[cells.str.match(_UNORDERED_DATE)].str.replace(r"[ ,T_].*", "", regex=True)
    cells = cells.drop_duplicates().reset_index(drop=True)
    dates = pd.DataFrame(
        {
            order: _convert_to_utc(_format_iso_dates(cells, order).str.strip(), format="%Y-%m-%d")
            for order in table.date_orders
        }
    ).dropna(how="all")
    # A date that is invalid in every order is a rejected row, and is not evidence.
    dates = dates.dropna(axis="columns")
    past_orders = [order for order in dates if not (dates[order].dt.year > table.max_year).any()]
    orders: list[str] = past_orders or list(dates)
    if DateOrder.DMY in orders and not cells.str.contains("[/-]").any():
        # Dotted dates such as 04.03.2023 are not month-first, by convention.
        orders = [order for order in orders if order != DateOrder.MDY]
    if orders and all(dates[order].equals(dates[orders[0]]) for order in orders):
        return orders[0]
    example = table[column][table[column].str.match(_UNORDERED_DATE)].head(1)
    problem = "is ambiguous" if orders else "differs between rows"
    choices = " or ".join(f"--date-order {order}" for order in orders or table.date_orders)
    raise AmbiguousDateError(
        f"the order of day, month and year in column {column} {problem}, as in "
        f"{example.iloc[0]!r} on line {example.index[0]}; pass {choices}, or write the dates "
        "as YYYY-MM-DD"
    )
