"""Selecting the parser for a table, and reporting how its columns were used."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.sources.parsers.columns import (
    POSSIBLE_REGION_NUMBER,
    UNSUPPORTED_POSITION,
    ColumnOverrides,
    find_header_indexes,
)
from flarecast_ops.sources.parsers.flares import parse_saved_catalog
from flarecast_ops.sources.parsers.flux_readings import extract_satellite, is_science_product
from flarecast_ops.sources.parsers.options import DateOrder, FluxScale
from flarecast_ops.sources.parsers.peer_forecasts import is_forecast_table, parse_peer_forecasts
from flarecast_ops.sources.parsers.regions import parse_regions
from flarecast_ops.sources.parsers.sharp import parse_harp_regions, parse_sharp
from flarecast_ops.sources.parsers.swpc_forecasts import parse_swpc_disk_forecasts
from flarecast_ops.sources.parsers.xray import parse_xray_background, parse_xray_flux
from flarecast_ops.sources.tabular.errors import MissingColumnError
from flarecast_ops.sources.tabular.raw_table import RawTable

_SUNSPOT_COLUMNS = ("spot_class", "mag_class", "number_spots")
#: No date in a table, even a forecast's, is further in the future than this.
_MAX_LEAD_TIME = pd.Timedelta(days=7)
_HINT_LABELS = {"goes_class": "GOES classes", "noaa_ar": "region numbers", "location": "positions"}


@dataclass(frozen=True)
class ImportOptions:
    """The current time, and the options of the `import` command."""

    now: pd.Timestamp
    nrt: bool = False
    peer: str | None = None
    #: The interval that flare catalogs cover, replacing the inferred coverage. It may be empty.
    covers: Interval | None = None
    columns: ColumnOverrides = field(default_factory=dict)
    #: The orders that a date such as 03/04/05 may have. With several, the file must determine one.
    date_orders: tuple[DateOrder, ...] = tuple(DateOrder)
    #: The scale of flux from before GOES-16, for files that do not state it.
    flux_scale: FluxScale | None = None


def parse_table(table: RawTable, options: ImportOptions) -> Batch:
    """Parse a table as the record type that its columns indicate.

    Raises:
        MissingColumnError: The columns match no record type, or a required column is absent.
    """
    table.date_orders, table.max_year = options.date_orders, (options.now + _MAX_LEAD_TIME).year
    try:
        batch = _dispatch_table(table, options)
    except MissingColumnError as error:
        headers = _format_headers(table.column_mapping.headers)
        raise MissingColumnError(
            f"{error}. Its columns are {headers}; map them with --column HEADER=COLUMN"
        ) from None
    batch.notes += [*_describe_columns(table, batch, options.columns), *table.notes]
    return batch


def _dispatch_table(table: RawTable, options: ImportOptions) -> Batch:
    now, file_name = options.now, PurePath(table.origin).name
    has_classes = table.has_values("goes_class")
    has_flare_times = "start_time" in table or "peak_time" in table
    if set(table.cells) == {"harpnum", "noaa_ars"}:
        return parse_harp_regions(table)
    if "t_rec" in table or ("harpnum" in table and ("observed_at" in table or not has_classes)):
        is_nrt = options.nrt or re.search(r"(?i)(?<![a-z])nrt(?![a-z])", file_name)
        return parse_sharp(table, NRT_SERIES if is_nrt else DEFINITIVE_SERIES, now)
    if "m_class_1_day" in table:
        return parse_swpc_disk_forecasts(table, now)
    if is_forecast_table(table) and "observed_date" not in table:
        return parse_peer_forecasts(table, options.peer)
    if has_classes and (has_flare_times or "area" not in table):
        return parse_saved_catalog(table, now)
    if table.has_values("observed_date", "area", "area_atdiskcenter", *_SUNSPOT_COLUMNS):
        return parse_regions(table, now)
    if has_flare_times or "goes_class" in table:
        return parse_saved_catalog(table, now)  # its error names the missing column
    scale = FluxScale.TRUE if is_science_product(file_name) else options.flux_scale
    if "background" in table:
        return parse_xray_background(table, now, extract_satellite(file_name), scale)
    if "flux" in table or "observed_flux" in table:
        return parse_xray_flux(table, now, extract_satellite(file_name), scale)
    raise MissingColumnError(
        "the format is unknown: the table is not a flare catalog, a region summary, SHARP records, "
        "X-ray flux or forecasts"
    )


def _describe_columns(table: RawTable, batch: Batch, overrides: ColumnOverrides) -> Iterator[str]:
    mapping = table.column_mapping
    headers = [header.strip() for header in mapping.headers]
    used_names = {
        index: name for name, index in mapping.column_indexes.items() if name in table.used_columns
    }
    yield "columns: " + ", ".join(
        headers[index]
        if headers[index].lower() == name
        else f"{headers[index] or 'the index'} as {name}"
        for index, name in sorted(used_names.items())
    )
    ignored_indexes = [index for index in range(len(headers)) if index not in used_names]
    if ignored_headers := [headers[index] for index in ignored_indexes if headers[index]]:
        yield f"ignored: {_format_headers(ignored_headers, max_count=300)}"
    if batch.sharp.empty:
        yield from filter(None, (_build_hint(table, batch, index) for index in ignored_indexes))
    for header in overrides:
        if not find_header_indexes(header, mapping.headers):
            yield f"--column names {header}, which is not a column of this table"


def _build_hint(table: RawTable, batch: Batch, index: int) -> str | None:
    """Return a hint if an ignored column appears to contain data that the table otherwise lacks."""
    header = table.column_mapping.headers[index].strip()
    inferred = table.column_mapping.inferred_columns.get(index)
    if (
        inferred == UNSUPPORTED_POSITION
        and len(batch.flares)
        and batch.flares["latitude"].isna().all()
    ):
        return f"{header} appears to contain positions, but only heliographic degrees are supported"
    name = "noaa_ar" if inferred == POSSIBLE_REGION_NUMBER else inferred
    if name in _HINT_LABELS and not table.has_values(name):
        return f"{header} appears to contain {_HINT_LABELS[name]}: use --column '{header}={name}'"
    return None


def _format_headers(headers: Sequence[str], max_count: int = 20) -> str:
    suffix = f" and {len(headers) - max_count:,} more" if len(headers) > max_count else ""
    return ", ".join(header.strip()[:60] for header in headers[:max_count]) + suffix
