"""Parsing tables of the GOES X-ray flux and of its daily background."""

import pandas as pd

from flarecast_ops.core.batch import XRAY_CHANNELS, Batch
from flarecast_ops.core.time import HOUR
from flarecast_ops.sources.parsers.flux_readings import (
    LONG_CHANNELS,
    MAX_FLUX_W_M2,
    SHORT_CHANNELS,
    average_by_minute,
    convert_to_true_scale,
    find_flagged_readings,
    find_reported_scale_rows,
)
from flarecast_ops.sources.parsers.options import FluxScale
from flarecast_ops.sources.parsers.times import parse_times
from flarecast_ops.sources.parsers.values import parse_satellites
from flarecast_ops.sources.tabular.errors import MalformedFileError
from flarecast_ops.sources.tabular.numbers import parse_floats, parse_integers
from flarecast_ops.sources.tabular.raw_table import RawTable

#: The values of SWPC's column `energy`.
_LONG_BAND, _SHORT_BAND = r"0?[.,]1 ?[-–] ?0?[.,]8", r"0?[.,]05 ?[-–] ?0?[.,]4"


def parse_xray_flux(
    table: RawTable,
    now: pd.Timestamp,
    default_satellite: str = "",
    scale: FluxScale | None = FluxScale.TRUE,
) -> Batch:
    """Parse both channels of SWPC's xrays-*.json, or of a table of flux readings.

    Args:
        scale: The scale of flux from before GOES-16, or None if it is unknown.
    """
    table.require_columns("a table of X-ray flux", "flux|observed_flux", "time|observed_at|date")
    if "energy" in table:
        is_known_band = table["energy"].str.match(f"{_LONG_BAND}|{_SHORT_BAND}")
        table.filter_rows(is_known_band, "rows of other energy bands")
    time_column = table.select_column("observed_at", "time", "date")
    observed_at = parse_times(table, time_column, required=True)
    if time_column == "date" and (observed_at == observed_at.dt.floor("D")).all():
        table.require_columns("a table of X-ray flux", "time")  # daily values are not readings
    table.reject_rows(observed_at > now + HOUR, "the observation time is in the future")
    readings = pd.DataFrame(
        {
            "observed_at": observed_at,
            "satellite": _parse_satellite_column(table, default_satellite),
            **{name: _parse_flux_column(table, name) for name in XRAY_CHANNELS if name in table},
        }
    )
    short_flag_column = table.select_column("short_flux_flag", "flux_flag")
    for column, channels in (("flux_flag", LONG_CHANNELS), (short_flag_column, SHORT_CHANNELS)):
        names = readings.columns.intersection(channels)
        if column in table and len(names):
            flags = parse_integers(table, column, 0, 2**32)
            readings.loc[find_flagged_readings(readings, flags), names] = None
    if "energy" in table:
        is_short = table["energy"].str.match(_SHORT_BAND)
        for name in readings.columns.intersection(LONG_CHANNELS):
            readings[f"short_{name}"] = readings[name].where(is_short)
            readings[name] = readings[name].mask(is_short)
    minutes = average_by_minute(table.drop_rejected_rows(readings), table.notes)
    if table.get_header("observed_flux") == "xrsb_flux_observed":
        scale = FluxScale.TRUE  # only NCEI's science-quality products have this variable
    xray = convert_to_true_scale(minutes, scale, table.notes)
    return Batch(table.origin, xray=xray, rejected_rows=table.rejected_rows)


def parse_xray_background(
    table: RawTable, now: pd.Timestamp, default_satellite: str, scale: FluxScale | None
) -> Batch:
    """Parse SWPC's xray-background JSON, or a similar table. See `parse_xray_flux` for `scale`."""
    table.require_columns("a table of X-ray backgrounds", "date|time")
    dates = parse_times(table, table.select_column("date", "time"), required=True).dt.floor("D")
    table.reject_rows(dates > now, "the date is in the future")
    days = pd.DataFrame(
        {
            "observed_at": dates,
            "satellite": _parse_satellite_column(table, default_satellite),
            "flux": _parse_flux_column(table, "background"),
        }
    )
    days = table.drop_rejected_rows(days[days["flux"] > 0])
    is_true_scale = ~find_reported_scale_rows(days, scale)
    background = pd.DataFrame(
        {"date": days["observed_at"], "flux": days["flux"], "true_scale": is_true_scale}
    )
    return Batch(table.origin, background=background, rejected_rows=table.rejected_rows)


def _parse_satellite_column(table: RawTable, default_satellite: str) -> pd.Series:
    """Report unknown satellites, because the satellite determines the flags and the scale."""
    if "satellite" not in table:
        return pd.Series(default_satellite, index=table.cells.index, dtype="str")
    satellites = parse_satellites(table["satellite"])
    is_unknown = (satellites == "") & table["satellite"].notna()
    table.report_invalid_cells(is_unknown, "is not a GOES satellite", "satellite")
    return satellites.replace("", default_satellite)


def _parse_flux_column(table: RawTable, column: str) -> pd.Series:
    """Parse flux in W/m². Zero and negative values mark missing data, and are not rejected."""
    is_required = column not in SHORT_CHANNELS
    flux = parse_floats(table, column, reject_invalid=is_required)
    is_too_high = flux > MAX_FLUX_W_M2
    reason = f"exceeds the maximum X-ray flux of {MAX_FLUX_W_M2} W/m²"
    if is_required and is_too_high.sum() > len(flux) / 2:
        raise MalformedFileError(f"most of column {table.get_header(column)} {reason}")
    (table.reject_rows if is_required else table.report_invalid_cells)(is_too_high, reason, column)
    return flux
