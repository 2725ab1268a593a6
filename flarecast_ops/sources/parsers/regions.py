"""Parsing region summaries from SWPC's text and JSON, from HEK and from plain tables."""

import re

import pandas as pd

from flarecast_ops.core.batch import Batch, SummaryOrigin
from flarecast_ops.core.solar import SUMMARY_DELAY
from flarecast_ops.core.time import DAY
from flarecast_ops.sources.parsers.swpc_forecasts import parse_swpc_region_forecasts
from flarecast_ops.sources.parsers.times import has_split_date, parse_dates, parse_times
from flarecast_ops.sources.parsers.values import parse_positions, parse_region_numbers
from flarecast_ops.sources.tabular.errors import MalformedFileError, MissingColumnError
from flarecast_ops.sources.tabular.numbers import parse_floats
from flarecast_ops.sources.tabular.raw_table import RawTable, map_unique_values

_KM2_PER_MICROHEMISPHERE = 3_043_675.57  # HEK's conversion factor
_MAG_CLASS_BY_INITIAL = {"A": "Alpha", "B": "Beta", "G": "Gamma", "D": "Delta"}


def parse_regions(
    table: RawTable, now: pd.Timestamp, summary_origin: SummaryOrigin | None = None
) -> Batch:
    """Parse the regions that have sunspots, dated by the summary's issue date.

    A table with `observed_date` has the format of solar_regions.json: dates are one day earlier,
    longitudes are east-positive, and it includes spotless regions and SWPC's forecasts.
    """
    table.require_columns("a region summary", "noaa_ar", "area|area_atdiskcenter")
    is_swpc_json = "observed_date" in table
    summary_origin = summary_origin or (SummaryOrigin.JSON if is_swpc_json else SummaryOrigin.TABLE)
    if "frm_name" in table:
        table.filter_rows(table["frm_name"].str.contains("SWPC|NOAA"), "HEK's non-NOAA regions")
    dates = _parse_issue_dates(table, now)
    is_swpc_product = summary_origin is not SummaryOrigin.TABLE
    regions = pd.DataFrame(
        {
            "date": dates,
            "noaa_ar": parse_region_numbers(table, dates, is_swpc_product=is_swpc_product),
            "carrington_longitude": parse_floats(
                table, "carrington_longitude", reject_invalid=False
            ),
            "spot_class": _parse_spot_classes(table),
            "mag_class": _parse_mag_classes(table),
        }
    ).join(parse_positions(table, east_positive=is_swpc_json))
    table.reject_rows(regions["noaa_ar"].isna(), "is not a region number", "noaa_ar")
    regions["area"] = (
        _parse_nonnegative(table, "area") if "area" in table else _parse_hek_areas(table)
    )
    regions["extent"] = _parse_nonnegative(table, "extent")
    regions["number_spots"] = _parse_nonnegative(table, "number_spots")
    peers = parse_swpc_region_forecasts(table, dates, regions["noaa_ar"])

    if summary_origin is not SummaryOrigin.SRS:  # its section I lists only regions with spots
        table.filter_rows(_has_spots(table, regions), "regions without spots")
    if is_swpc_json:
        # SWPC omits a region with status "d" from the summary. Behind the limb such a row affects
        # no forecast, and is kept because it gives the region's position.
        is_dropped = (table["status"] == "d") & ~(regions["longitude"][table.cells.index] > 90)
        table.filter_rows(~is_dropped, "regions that SWPC has dropped")
    regions = table.drop_rejected_rows(regions.loc[table.cells.index])
    if duplicate_count := regions.drop_duplicates().duplicated(["date", "noaa_ar"]).sum():
        table.notes.append(
            f"rows that replace an earlier row for the same region and date: {duplicate_count}"
        )
    return Batch(
        table.origin,
        regions=regions,
        summaries=_build_summaries(regions, summary_origin, dates.reindex(table.rejected_lines)),
        peers=peers,
        rejected_rows=table.rejected_rows,
    )


def _parse_issue_dates(table: RawTable, now: pd.Timestamp) -> pd.Series:
    if "observed_date" in table:
        dates = parse_dates(table, "observed_date", required=True) + DAY
        table.filter_rows(~(dates + SUMMARY_DELAY > now), "rows of a summary not yet issued")
        return dates[table.cells.index]
    if "date" in table or has_split_date(table):
        column, dates = "date", parse_dates(table, required=True)
    elif (column := table.select_column("start_time", "time")) in table:  # HEK's events span a day
        dates = parse_times(table, column, required=True).dt.floor("D")
    else:
        raise MissingColumnError("a region summary needs a column named date or observed_date")
    table.reject_rows(dates > now, "is in the future", column)
    return dates


def _build_summaries(
    regions: pd.DataFrame, summary_origin: SummaryOrigin, rejected_dates: pd.Series
) -> pd.DataFrame:
    """Return one row for each date that has a region. Only an SRS `None` marks a day spotless.

    A date that may have a rejected row gets the origin `TABLE`, which removes no stored region.
    """
    summaries = pd.DataFrame({"date": regions["date"].unique(), "origin": str(summary_origin)})
    is_incomplete = summaries["date"].isin(rejected_dates) | rejected_dates.isna().any()
    summaries.loc[is_incomplete, "origin"] = str(SummaryOrigin.TABLE)
    return summaries


def _has_spots(table: RawTable, regions: pd.DataFrame) -> pd.Series:
    has_measurement = (regions["area"] > 0) | (regions["number_spots"] > 0)
    has_invalid_area = table["area"].notna() & regions["area"].isna()
    return has_measurement | regions["spot_class"].notna() | has_invalid_area


def _parse_nonnegative(table: RawTable, column: str, *, expect_integers: bool = True) -> pd.Series:
    values = parse_floats(table, column, expect_integers=expect_integers, reject_invalid=False)
    table.report_invalid_cells(values < 0, "is negative", column)
    return values.mask(values < 0)


def _parse_hek_areas(table: RawTable) -> pd.Series:
    if (~table["area_unit"].fillna("km2").str.fullmatch(r"(?i)km ?(\^|\*\*)?2")).any():
        raise MalformedFileError("area_atdiskcenter must be in km2, but area_unit is another unit")
    areas_km2 = _parse_nonnegative(table, "area_atdiskcenter", expect_integers=False)
    return (areas_km2 / _KM2_PER_MICROHEMISPHERE).round()


def _parse_spot_classes(table: RawTable) -> pd.Series:
    cells = table["spot_class"]
    classes = cells.str.extract(r"(?i)^([A-FH][XRSAHK][XOIC])\b")[0].str.capitalize()
    is_invalid = cells.notna() & classes.isna()
    table.report_invalid_cells(is_invalid, "is not a McIntosh class", "spot_class")
    return classes


def _parse_mag_classes(table: RawTable) -> pd.Series:
    cells = table["mag_class"]
    classes = map_unique_values(cells, _parse_mag_class)
    is_invalid = cells.notna() & classes.isna()
    table.report_invalid_cells(is_invalid, "is not a magnetic class", "mag_class")
    return classes


def _parse_mag_class(cell: str) -> str | None:
    """Normalize `BGD`, `BETA-GAMMA-DELTA` or `βγδ` to `Beta-Gamma-Delta`."""
    initials = re.sub("ALPHA|BETA|GAMMA|DELTA", lambda match: match[0][0], cell.upper())
    initials = initials.translate(str.maketrans("ΑΒΓΔ", "ABGD", " -_/."))
    if not initials or set(initials) - _MAG_CLASS_BY_INITIAL.keys():
        return None
    return "-".join(_MAG_CLASS_BY_INITIAL[initial] for initial in initials)
