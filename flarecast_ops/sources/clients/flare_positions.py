"""The client that polls SWPC's event list for the regions and positions of recent flares."""

import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog
from flarecast_ops.core.time import MINUTE
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    fetch_json_table,
    translate_parse_errors,
)
from flarecast_ops.sources.http import join_url
from flarecast_ops.sources.parsers.flares import parse_flares
from flarecast_ops.sources.tabular.raw_table import RawTable

#: About ten times the list's usual size. The flux monitor has little memory to spare.
_MAX_BYTES = 16 * 2**20
#: An optical flare locates an X-ray flare of its region that peaks within this distance.
_OPTICAL_TOLERANCE = 15 * MINUTE
_POSITION_COLUMNS = ["latitude", "longitude"]


def fetch_located_flares(request: FetchRequest) -> list[Batch]:
    """Fetch the edited X-ray events. They have no positions, so these come from optical flares."""
    url = join_url(request.settings.swpc_url, "json/edited_events.json")
    with translate_parse_errors(url) as origin:
        table = fetch_json_table(request.http_client, url, max_bytes=_MAX_BYTES)
        xray_flares = _parse_events(table, "XRA", request.now)
        optical_flares = _parse_events(table, "FLA", request.now)
    if len(xray_flares) and len(optical_flares):
        xray_flares = _add_optical_positions(xray_flares, optical_flares)
    return [Batch(origin, flares=xray_flares)]


def _parse_events(table: RawTable, event_type: str, now: pd.Timestamp) -> pd.DataFrame:
    """Parse the times, regions and positions of the events of one type, without their classes."""
    cells = table.cells[table["type"] == event_type]
    if cells.empty:
        return pd.DataFrame()
    cells = cells.assign(type="XRA", goes_class="C1.0")  # the flare parser requires both
    events = parse_flares(RawTable(table.origin, cells, str), Catalog.SWPC, now).flares
    return events.drop(columns="goes_class")


def _add_optical_positions(xray_flares: pd.DataFrame, optical_flares: pd.DataFrame) -> pd.DataFrame:
    def index_by_time(flares: pd.DataFrame) -> pd.DataFrame:
        times = flares["peak_time"].fillna(flares["start_time"])
        return flares.assign(time=times).dropna(subset="noaa_ar").sort_values("time")

    located = index_by_time(xray_flares)[["time", "noaa_ar"]]
    positions = pd.merge_asof(
        located,
        index_by_time(optical_flares.dropna(subset=_POSITION_COLUMNS)),
        on="time",
        by="noaa_ar",
        direction="nearest",
        tolerance=_OPTICAL_TOLERANCE,
    )
    return xray_flares.fillna(positions.set_index(located.index)[_POSITION_COLUMNS])
