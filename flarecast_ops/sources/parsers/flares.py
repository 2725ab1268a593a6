"""Parsing flare catalogs, and the metadata from which their coverage is inferred."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog, CatalogMetadata, CatalogType
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.sources.parsers.columns import normalize_header
from flarecast_ops.sources.parsers.times import parse_dates, parse_full_timestamps, parse_times
from flarecast_ops.sources.parsers.values import (
    parse_goes_classes,
    parse_positions,
    parse_region_numbers,
    parse_satellites,
)
from flarecast_ops.sources.tabular.raw_table import RawTable

_MAX_RISE_TIME = 18 * HOUR
#: Only these catalogs list a flare before its class is known.
_REAL_TIME_CATALOGS = (Catalog.SWPC, Catalog.GOES)

#: Normalized headers that only one catalog uses, and the type of a saved copy of that catalog.
_CATALOG_BY_HEADER = {
    "xrsbirrad": (Catalog.NCEI, CatalogType.TABLE),
    "maxxrlong": (Catalog.GOES, CatalogType.SNAPSHOT),
    "frmname": (Catalog.HEK, CatalogType.TABLE),
    "ename": (Catalog.SSW, CatalogType.TABLE),
    "eventgoes": (Catalog.SSW, CatalogType.TABLE),
}
_SWPC_HEADERS = {"particulars1", "begindatetime", "maxdatetime"}
#: Any one of these is also plausible in another catalog, so DONKI is identified by two.
_DONKI_HEADERS = {"flrid", "classtype", "activeregionnum", "linkedevents", "beginTime", "peakTime"}


def _identify_catalog(headers: Sequence[str]) -> tuple[Catalog, CatalogType] | None:
    names = {*map(normalize_header, headers), *map(str.strip, headers)}
    if "statustext" in names and names & _SWPC_HEADERS:
        return Catalog.SWPC, CatalogType.SNAPSHOT
    if names & {"flrid", "classtype"} and len(names & _DONKI_HEADERS) >= 2:
        return Catalog.LIST, CatalogType.SELECTION  # only the flares that its forecasters selected
    return next((match for name, match in _CATALOG_BY_HEADER.items() if name in names), None)


def parse_saved_catalog(table: RawTable, now: pd.Timestamp) -> Batch:
    """Parse a flare catalog from a file, identifying the catalog from its headers."""
    known_catalog = _identify_catalog(table.column_mapping.headers)
    catalog, catalog_type = known_catalog or (Catalog.LIST, CatalogType.TABLE)
    has_regions = "noaa_ar" in table or table["location"].str.contains("(", regex=False).any()
    if not known_catalog and not has_regions:
        catalog = Catalog.DETECTOR
        table.notes.append(
            "no region column: where a catalog with regions has coverage, this table adds only "
            "the flares of M1 or above that the other lacks"
        )
    if catalog is Catalog.HEK:
        has_class = table["goes_class"].notna().groupby(table["frm_name"].fillna(""))
        table.filter_rows(has_class.transform("any"), "events of HEK methods that give no class")
    batch = parse_flares(table, catalog, now)
    assert batch.catalog_metadata
    batch.catalog_metadata = replace(batch.catalog_metadata, catalog_type=catalog_type)
    return batch


def parse_flares(
    table: RawTable, catalog: Catalog, now: pd.Timestamp, *, window: Interval | None = None
) -> Batch:
    """Parse a catalog's flare reports. An event of any type outside `window` is rejected."""
    table.require_columns("a flare catalog", "goes_class", "start_time|peak_time|time")
    start, peak, end = _parse_event_times(table)
    onset = _validate_onsets(table, start.fillna(peak), now, window)
    is_flare = _find_xray_events(table, catalog)
    other_event_times = onset[~is_flare].dropna().tolist()
    non_flare_lines = is_flare.index[~is_flare]
    table.filter_rows(is_flare, "events that are not X-ray flares")
    goes_class = parse_goes_classes(_combine_class_columns(table))
    is_in_progress = (
        table["goes_class"].isna() & peak[is_flare].isna() & (catalog in _REAL_TIME_CATALOGS)
    )
    table.reject_rows(goes_class.isna() & ~is_in_progress, "is not a GOES class", "goes_class")
    flares = pd.DataFrame(
        {
            "catalogue": str(catalog),
            "satellite": parse_satellites(table["satellite"]),
            "start_time": start,
            "peak_time": peak,
            "end_time": end,
            "goes_class": goes_class,
            "noaa_ar": parse_region_numbers(
                table, onset, reject_invalid=False, is_swpc_product=catalog is Catalog.SWPC
            ),
            "preferred": table["status_text"] == "+",
            **_parse_flare_positions(table),
        },
        index=table.cells.index,
    )
    if catalog is Catalog.HEK:
        flares.loc[table["frm_name"] != "SWPC", "catalogue"] = str(Catalog.SSW)

    rejected_intervals = (
        _bound_rejected_rows(table, onset, non_flare_lines) if table.rejected_lines else []
    )
    return Batch(
        table.origin,
        flares=table.drop_rejected_rows(flares),
        catalog_metadata=CatalogMetadata(
            catalog, CatalogType.TABLE, now, window, other_event_times, rejected_intervals
        ),
        rejected_rows=table.rejected_rows,
    )


def _validate_onsets(
    table: RawTable, onset: pd.Series, now: pd.Timestamp, window: Interval | None
) -> pd.Series:
    """Reject the rows whose onset is missing or out of range, and return the valid onsets."""
    column = table.select_column("start_time", "peak_time", "time")
    table.reject_rows(onset.isna() & table[column].notna(), "is not a date and time", column)
    table.reject_rows(onset.isna(), "start_time and peak_time are both missing")
    is_out_of_range = onset > now + HOUR
    table.reject_rows(is_out_of_range, "the event time is in the future")
    if window:
        is_out_of_range |= (onset < window[0]) | (onset > window[1] + HOUR)
        table.reject_rows(is_out_of_range, "the event time is outside the catalog's time range")
    return onset.mask(is_out_of_range)


def _find_xray_events(table: RawTable, catalog: Catalog) -> pd.Series:
    """Return a mask of the X-ray events: SWPC also lists radio bursts and optical flares."""
    types = table.cells.get("type")
    if types is not None and (catalog is Catalog.SWPC or types.str.contains("XRA").any()):
        return table["type"].str.contains("XRA", case=False) | table["type"].isna()
    return pd.Series(True, index=table.cells.index)


def _combine_class_columns(table: RawTable) -> pd.Series:
    """Return the class cells, joining the letter (M) and level (1.2) if they are separate."""
    cells = table["goes_class"]
    if "class_level" in table and (cells.dropna().str.len() == 1).all():
        return cells + table["class_level"]
    return cells


def _parse_event_times(table: RawTable) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Parse start, peak and end. If start and peak conflict, the end shows which is invalid."""
    peak_column = table.select_column("peak_time", "time")
    start = parse_times(table, "start_time", default_date=_infer_start_dates(table, peak_column))
    peak = _adjust_for_midnight(parse_times(table, peak_column, default_date=start), start)
    onset = start.fillna(peak)
    end = _adjust_for_midnight(parse_times(table, "end_time", default_date=onset), onset)

    has_conflict = (peak < start) | (peak - start > _MAX_RISE_TIME)
    if has_conflict.any():
        end_matches_peak = (end - peak).between(pd.Timedelta(0), _MAX_RISE_TIME)
        end_matches_start = (end - start).between(pd.Timedelta(0), _MAX_RISE_TIME)
        is_start_invalid = has_conflict & end_matches_peak & ~end_matches_start
        is_peak_invalid = has_conflict & ~is_start_invalid
        is_unresolved = (
            has_conflict & (end_matches_peak == end_matches_start) & ((peak - start).abs() > HOUR)
        )
        table.reject_rows(is_unresolved, "peak_time is inconsistent with start_time")
        table.report_invalid_cells(
            is_start_invalid, "is inconsistent with peak_time and end_time", "start_time"
        )
        table.report_invalid_cells(is_peak_invalid, "is inconsistent with start_time", peak_column)
        start, peak = start.mask(is_start_invalid | is_unresolved), peak.mask(is_peak_invalid)
    is_end_invalid = end < start.fillna(peak)
    table.report_invalid_cells(is_end_invalid, "is before the start", "end_time")
    return start, peak, end.mask(is_end_invalid)


def _infer_start_dates(table: RawTable, peak_column: str) -> pd.Series | None:
    """Date a bare start time by its peak: the same day, or the previous one across midnight."""
    is_time_only = table["start_time"].str.fullmatch(r"\d\d?:\d\d(:\d\d)?")
    if not is_time_only.any():
        return None
    peak = parse_full_timestamps(table, peak_column)
    start_hour = table["start_time"].where(is_time_only).str.extract("([0-9]+)")[0].astype(float)
    return peak.mask(start_hour > peak.dt.hour + 6, peak - DAY)


def _adjust_for_midnight(times: pd.Series, start: pd.Series) -> pd.Series:
    """Add a day to each time that has the same date as `start` but is many hours before it."""
    is_far_before_start = start - times >= DAY - _MAX_RISE_TIME
    if not is_far_before_start.any():
        return times
    is_same_date = times.dt.floor("D") == start.dt.floor("D")
    return times.mask(is_far_before_start & is_same_date, times + DAY)


def _parse_flare_positions(table: RawTable) -> pd.DataFrame:
    """Parse positions. HEK and sunpy write (0, 0) for an unknown one."""
    positions = parse_positions(table)
    if (is_unknown := (positions.to_numpy() == 0).all(axis=1)).any():
        positions.loc[is_unknown] = np.nan
    return positions


def _bound_rejected_rows(
    table: RawTable, onset: pd.Series, non_flare_lines: pd.Index
) -> list[Interval]:
    """Bound each rejected flare's onset by its own time, else its date, else the adjacent rows."""
    # A rejected row affects coverage unless it is not a flare, or is below class C.
    subthreshold_lines = table.cells.index[table["goes_class"].str.fullmatch(r"[AB][0-9.]*")]
    rejected_lines = pd.Index(table.rejected_lines, dtype=int).difference(
        non_flare_lines.union(subthreshold_lines)
    )
    if rejected_lines.empty:
        return []
    onset = onset.reindex(onset.index.union(rejected_lines))
    if onset.isna().all():
        return []
    adjacent_onsets = pd.concat([onset.ffill(), onset.bfill()], axis=1).loc[rejected_lines]
    earliest, latest = adjacent_onsets.min(axis=1), adjacent_onsets.max(axis=1)
    # The first and last rows have one adjacent row, and may be at any time on its day.
    is_at_edge = adjacent_onsets.isna().any(axis=1)
    earliest = earliest.mask(is_at_edge, earliest.dt.floor("D"))
    latest = latest.mask(is_at_edge, latest.dt.floor("D") + DAY)
    row_dates = parse_dates(table).reindex(rejected_lines).where(onset[rejected_lines].isna())
    row_dates = row_dates.where(row_dates.between(onset.min() - DAY, onset.max()))
    earliest = row_dates.fillna(earliest)
    latest = (row_dates + DAY).fillna(latest).clip(lower=earliest + pd.Timedelta(minutes=1))
    return list(zip(earliest, latest, strict=True))
