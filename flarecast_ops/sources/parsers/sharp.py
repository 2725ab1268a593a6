"""Parsing SHARP records, from JSOC or from an export, and JSOC's HARP-to-NOAA table."""

import re

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import ALL_KEYWORDS, DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.core.time import HOUR
from flarecast_ops.sources.parsers.times import parse_times
from flarecast_ops.sources.tabular.errors import MalformedFileError
from flarecast_ops.sources.tabular.numbers import parse_floats, parse_integers
from flarecast_ops.sources.tabular.raw_table import RawTable, map_unique_values

#: QUALITY bits for no data, processing failures, open image stabilization, eclipse and transit.
#: The usual near-real-time flags (0x400, 0x10000) are not among them.
UNUSABLE_BITS = 0xFFFE4320
#: JSOC's value for a keyword that the series does not have.
UNKNOWN_KEYWORD = "Invalid KeyLink"
_MAX_HARPNUM = 2**31 - 1
_FLOAT_KEYWORDS = ("lat_fwt", "lon_fwt", *ALL_KEYWORDS)


def find_unknown_keywords(table: RawTable) -> list[str]:
    """Return the columns in which every cell is `UNKNOWN_KEYWORD`."""
    first_row = table.cells.head(1).to_numpy(object)
    candidates = table.cells.columns[(first_row == UNKNOWN_KEYWORD).any(axis=0)]
    return [column for column in candidates if (table[column] == UNKNOWN_KEYWORD).all()]


def parse_sharp(table: RawTable, series: str, now: pd.Timestamp) -> Batch:
    """Parse SHARP records. A `series` column in the table overrides the `series` argument."""
    unknown_keywords = find_unknown_keywords(table)
    notes = [f"{name.upper()} is not a keyword of {series}; skipped" for name in unknown_keywords]
    table.cells = table.cells.drop(columns=unknown_keywords)
    table.require_columns("a table of SHARP records", "harpnum", "t_rec|observed_at")
    if not any(keyword in table for keyword in ("quality", *_FLOAT_KEYWORDS)):
        raise MalformedFileError("the table has HARPNUM, but no SHARP keyword such as USFLUX")
    observed_at = parse_times(table, table.select_column("t_rec", "observed_at"), required=True)
    table.reject_rows(observed_at > now + HOUR, "the observation time is in the future")
    columns = {"series": series, "harpnum": _parse_harpnums(table), "observed_at": observed_at}
    if "series" in table:
        is_nrt = table["series"].str.contains("nrt", case=False)
        row_series = is_nrt.map({True: NRT_SERIES, False: DEFINITIVE_SERIES})
        columns["series"] = row_series.where(table["series"].notna(), series)
    if "quality" in table:
        quality = map_unique_values(table["quality"], _parse_quality, "Int64")
        columns["quality"] = quality
        columns["usable"] = ((quality.fillna(UNUSABLE_BITS) & UNUSABLE_BITS) == 0).astype(bool)
    if "noaa_ars" in table or "noaa_ar" in table:
        columns["noaa_ars"] = _parse_region_lists(table, table.select_column("noaa_ars", "noaa_ar"))
    for keyword in _FLOAT_KEYWORDS:
        if keyword in table:
            columns[keyword] = parse_floats(table, keyword)
    if "lon_fwt" not in table and "crval1" in table and "crln_obs" in table:
        longitude = parse_floats(table, "crval1") - parse_floats(table, "crln_obs")
        columns["lon_fwt"] = (longitude + 180) % 360 - 180
    sharp = table.drop_rejected_rows(pd.DataFrame(columns))
    return Batch(table.origin, sharp=sharp, rejected_rows=table.rejected_rows, notes=notes)


def parse_harp_regions(table: RawTable) -> Batch:
    """Parse JSOC's table of the NOAA regions in each HARP."""
    patches = pd.DataFrame(
        {"harpnum": _parse_harpnums(table), "noaa_ars": _parse_region_lists(table, "noaa_ars")}
    )
    patches = table.drop_rejected_rows(patches).dropna()
    return Batch(table.origin, patches=patches, rejected_rows=table.rejected_rows)


def _parse_harpnums(table: RawTable) -> pd.Series:
    harpnums = parse_integers(table, "harpnum", 1, _MAX_HARPNUM)
    table.reject_rows(harpnums.isna(), "is not a HARP number", "harpnum")
    return harpnums


def _parse_quality(cell: str) -> int | None:
    """Parse a hexadecimal or signed decimal bit mask. None makes the record unusable."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,8}", cell):
        return int(cell, 16)
    match = re.fullmatch(r"(-?\d{1,10})([.,]0*)?", re.sub(r"[ ,.](?=\d{3}\b)", "", cell))
    return int(match[1]) % 2**32 if match and abs(int(match[1])) < 2**32 else None


def _parse_region_lists(table: RawTable, column: str) -> pd.Series:
    """Normalize cells to sorted, comma-separated five-digit numbers, or null for no region."""
    cells = table[column]
    region_lists = map_unique_values(cells, _parse_region_list)
    table.reject_rows(cells.notna() & region_lists.isna(), "is not a list of regions", column)
    return region_lists.mask(region_lists == "")


def _parse_region_list(cell: str) -> str | None:
    text = re.sub(r"(?i)noaa|ar|[\[\]{}()'\"]|[.,]0+$", "", cell).strip()
    if text in ("", "0"):
        return ""
    regions = re.split(r"[\s,;.|]+", text)
    digits = "".join(regions)
    if not digits.isdecimal() or not digits.isascii():
        return None
    if {len(number) for number in regions} == {4}:  # HMI's data start after region 10000
        regions = ["1" + number for number in regions]
    elif len(digits) % 5 == 0:  # includes a list that a spreadsheet converted to one number
        regions = re.findall(r"\d{5}", digits)
    else:
        return None
    return ",".join(sorted(set(regions)))
