"""Parsing solar values: GOES classes, region numbers, satellites and positions."""

import re

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.sources.tabular.numbers import parse_floats, parse_integers
from flarecast_ops.sources.tabular.raw_table import RawTable, map_unique_values

_REGION_10000_DATE = to_utc("2002-06-14")
_REGIONS_PER_DAY = 0.5  # approximate; the estimate is only needed to the nearest 10,000
_REGION_MODULUS = 10_000

_GOES_CLASS = re.compile(
    r">?([ABCMX]) ?0*([0-9]{1,2})(?:[.,]([0-9]{0,9}))?[+*]?(?: ?/ ?[S1-4][FNB])?"
)
_REGION_PREFIX = re.compile(r"(?i)^(NOAA)?[ _]*(AR)?[ _#]*")
_NULL_REGION = re.compile(r"-(1|9+|2147483648)([.,]0+)?|")
_SATELLITE = re.compile(r"(?i)(?:G|GO|GOES)?[ _-]?0?([0-9]{1,2})(?:[.,]0+)?")
_ANGLE = r"([0-9]+(?:\.[0-9]+)?)"
#: At 100° and above, SWPC's longitude field overflows to `0*`, which must not match.
_LOCATION = re.compile(rf"([NS]) ?{_ANGLE}[ ,]*([EW]) ?{_ANGLE}(?![0-9]*\*)")


def parse_goes_classes(cells: pd.Series) -> pd.Series:
    """Normalize GOES classes: `m1,2` to M1.2, and `X17.` or `X17+` to X17.0. Others become null.

    An optical class may follow, as in `M1.2/1B`.
    """
    return map_unique_values(cells, _parse_goes_class)


def _parse_goes_class(cell: str) -> str | None:
    if not (match := _GOES_CLASS.fullmatch(cell.upper())):
        return None
    letter, integer_digits, decimal_digits = match.groups("")
    level = f"{integer_digits}.{decimal_digits.rstrip('0') or 0}"
    return None if level == "0.0" else letter + level


def parse_region_numbers(
    table: RawTable, times: pd.Series, *, reject_invalid: bool = True, is_swpc_product: bool = False
) -> pd.Series:
    """Parse `noaa_ar`, restoring the ten-thousands digit that SWPC omits.

    A blank, 0, and a masked table's -999 mean no region.

    Args:
        times: Each row's time, from which the omitted digit is estimated.
        reject_invalid: Reject the row of an invalid cell. If false, report only the cell.
        is_swpc_product: Read the 0000 that follows 9999 as a region.
    """
    cells = map_unique_values(table["noaa_ar"], _strip_region_prefix)
    if not table.has_values("noaa_ar") and table.has_values("location"):  # `S26W41 ( 1039 )`
        cells = table["location"].str.extract(r"\( *([0-9]{1,5}) *\)")[0]
    numbers = parse_integers(
        table, "noaa_ar", 0, 99_999, cells=cells, reject_invalid=reject_invalid
    ).to_numpy(float)

    times = times.reindex(cells.index)
    full_numbers = expand_region_numbers(numbers, times)
    is_null = numbers == 0
    if is_swpc_product and is_null.any():
        is_first_rollover = (times - _REGION_10000_DATE).between(-DAY, 30 * DAY).to_numpy()
        is_near_rollover = ((numbers + 100) % _REGION_MODULUS < 200) & ~is_null
        is_later_rollover = (full_numbers > _REGION_MODULUS) & (
            (cells == "0000").to_numpy() | is_near_rollover.any()
        )
        is_null &= ~(is_first_rollover | is_later_rollover)
    return pd.Series(np.where(is_null, np.nan, full_numbers), index=cells.index, dtype="Int64")


def expand_region_numbers(numbers: FloatArray, times: pd.Series) -> FloatArray:
    """Restore the ten-thousands digit of each number below 10,000, estimated from its time."""
    days_since_10000 = ((times - _REGION_10000_DATE) / DAY).to_numpy()
    expected = _REGION_MODULUS + days_since_10000 * _REGIONS_PER_DAY
    rollover_count = np.maximum(
        ((expected - numbers) / _REGION_MODULUS).round(), expected > _REGION_MODULUS + 100
    )
    return np.where(numbers >= _REGION_MODULUS, numbers, numbers + _REGION_MODULUS * rollover_count)


def _strip_region_prefix(cell: str) -> str | None:
    number = _REGION_PREFIX.sub("", cell)
    return None if _NULL_REGION.fullmatch(number) else number


def parse_satellites(cells: pd.Series) -> pd.Series:
    """Normalize G16, GOES-16 or 16 to `G16`. An unknown satellite is the empty string."""
    return map_unique_values(cells, _parse_satellite).fillna("")


def _parse_satellite(cell: str) -> str | None:
    if re.fullmatch(r"(?i)\d(\.\d*)?e\+?0*[01]", cell):  # NumPy writes 16 as 1.6e+01
        cell = f"{float(cell):g}"
    match = _SATELLITE.fullmatch(cell)
    return f"G{match[1]}" if match else None


def parse_positions(table: RawTable, *, east_positive: bool = False) -> pd.DataFrame:
    """Parse `latitude` and west-positive `longitude` from `S19W87`, two columns, or a pair.

    An invalid or out-of-range position becomes null, and does not reject its row.

    Args:
        east_positive: The table's `longitude` column is in degrees east.
    """
    latitude, longitude = np.full((2, len(table.cells)), np.nan)

    def fill_missing(degrees_north: pd.Series, degrees_west: pd.Series) -> None:
        np.copyto(latitude, degrees_north.to_numpy(float), where=np.isnan(latitude))
        np.copyto(longitude, degrees_west.to_numpy(float), where=np.isnan(longitude))

    if "location" in table:
        fill_missing(
            map_unique_values(table["location"], _parse_latitude, "float"),
            map_unique_values(table["location"], _parse_longitude, "float"),
        )
    if "latitude" in table and "longitude" in table:
        north = _parse_degrees(table, "latitude", positive="N", negative="S")
        west = _parse_degrees(table, "longitude", positive="W", negative="E")
        fill_missing(north, -west if east_positive else west)
    if "goes_location" in table:  # sunpy and HEK put the longitude first
        number = r"([+-]?[0-9]+(?:\.[0-9]*)?)"
        pair = table["goes_location"].str.extract(rf"[(\[] *{number}[, ]+{number} *[)\]]")
        fill_missing(pair[1].astype(float), pair[0].astype(float))

    is_valid = (abs(latitude) <= 90) & (abs(longitude) <= 180)
    for column in ("location", "latitude", "goes_location"):
        if column in table and (is_invalid := table[column].notna() & ~is_valid).any():
            is_invalid &= ~table[column].str.fullmatch(r"[-?/ ]*|-?9{3,}(\.0)?")
            table.report_invalid_cells(is_invalid, "is not part of a valid position", column)
    positions = np.where(is_valid, [latitude, longitude], np.nan) + 0.0  # converts -0.0 to 0.0
    return pd.DataFrame(positions.T, index=table.cells.index, columns=["latitude", "longitude"])


def _parse_latitude(location: str) -> float | None:
    match = _LOCATION.match(location.upper())
    return float(match[2]) * (-1 if match[1] == "S" else 1) if match else None


def _parse_longitude(location: str) -> float | None:
    match = _LOCATION.match(location.upper())
    return float(match[4]) * (-1 if match[3] == "E" else 1) if match else None


def _parse_degrees(table: RawTable, column: str, positive: str, negative: str) -> pd.Series:
    """Parse degrees, whose sign may be given by the compass letter `positive` or `negative`."""
    cells = table[column].str.upper().str.removesuffix("DEG")
    numeric_cells = cells.str.strip(f"{positive}{negative}° ")
    degrees = parse_floats(table, column, cells=numeric_cells, reject_invalid=False)
    return degrees.mask(cells.str.startswith(negative) | cells.str.endswith(negative), -degrees)
