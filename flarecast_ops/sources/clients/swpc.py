"""The clients for SWPC's live flare catalogs, region summaries and forecasts."""

from dataclasses import replace

import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog, CatalogType
from flarecast_ops.core.time import DAY
from flarecast_ops.core.timeliness import compute_first_day_starts, is_late
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    fetch_json_table,
    fetch_text_product,
    parse_feed_catalog,
    translate_parse_errors,
    validate_rejected_row_ratio,
)
from flarecast_ops.sources.http import join_url
from flarecast_ops.sources.parsers.regions import parse_regions
from flarecast_ops.sources.parsers.swpc_forecasts import parse_swpc_disk_forecasts


def fetch_edited_events(request: FetchRequest) -> list[Batch]:
    return [_fetch_catalog(request, "json/edited_events.json", Catalog.SWPC, window_days=31)]


def fetch_goes_flares(request: FetchRequest) -> list[Batch]:
    path = "json/goes/primary/xray-flares-7-day.json"
    return [_fetch_catalog(request, path, Catalog.GOES, window_days=7)]


def _fetch_catalog(request: FetchRequest, path: str, catalog: Catalog, window_days: int) -> Batch:
    url = join_url(request.settings.swpc_url, path)
    window = request.now - window_days * DAY, request.now
    with translate_parse_errors(url):
        table = fetch_json_table(request.http_client, url)
        return parse_feed_catalog(table, catalog, CatalogType.LIVE, window)


def fetch_region_summary(request: FetchRequest) -> list[Batch]:
    url = join_url(request.settings.swpc_url, "text/srs.txt")
    with translate_parse_errors(url):
        batch = fetch_text_product(request, url)
        if batch.summaries.empty:
            raise UsageError("the response is not a region summary")
    return [batch]


def fetch_solar_regions(request: FetchRequest) -> list[Batch]:
    url = join_url(request.settings.swpc_url, "json/solar_regions.json")
    with translate_parse_errors(url):
        table = fetch_json_table(request.http_client, url)
        if table.cells.empty:
            raise UsageError("the response is empty")
        return [validate_rejected_row_ratio(parse_regions(table, request.now))]


def fetch_text_forecasts(request: FetchRequest) -> list[Batch]:
    """Fetch SWPC's issued forecast: ≥M and ≥X for the full disk, and each region's."""
    url = join_url(request.settings.swpc_url, "text/3-day-solar-geomag-predictions.txt")
    with translate_parse_errors(url):
        batch = fetch_text_product(request, url)
        if batch.peers.empty:
            raise UsageError("the response has no issued flare probabilities")
    return _split_by_revisability(batch, request.now)


def fetch_disk_forecasts(request: FetchRequest) -> list[Batch]:
    """Fetch SWPC's full-disk ≥C forecasts, which the text product lacks.

    SWPC rewrites a row during its valid day, so a row that is read too late is not stored.
    """
    url = join_url(request.settings.swpc_url, "json/solar_probabilities.json")
    with translate_parse_errors(url):
        table = fetch_json_table(request.http_client, url)
        table.require_columns("the response", "c_class_1_day")
        batch = validate_rejected_row_ratio(parse_swpc_disk_forecasts(table, request.now))
    forecasts = batch.peers
    batch.peers = forecasts[(forecasts["threshold"] == "C") & ~is_late(forecasts, "read_at")]
    return _split_by_revisability(batch, request.now)


def _split_by_revisability(batch: Batch, now: pd.Timestamp) -> list[Batch]:
    """Return an insert-only batch, and a revising one of the forecasts that have not yet begun.

    Shortly after the issue time, SWPC may still serve the draft.
    """
    is_revisable = now < compute_first_day_starts(batch.peers)
    return [
        replace(batch, peers=batch.peers[~is_revisable], revises_peers=False),
        Batch(batch.origin, peers=batch.peers[is_revisable], revises_peers=True),
    ]
