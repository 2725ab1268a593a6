"""The client for the Heliophysics Event Knowledgebase: a cross-check and fallback for flares."""

import flarecast_ops.sources.clients.drms_import  # noqa: F401

# isort: split
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from astropy.table import Table
from astropy.utils import iers
from sunpy.net import attrs
from sunpy.net.hek import HEKClient
from sunpy.net.hek import attrs as hek_attrs

from flarecast_ops.core.batch import Batch, Catalog, CatalogType
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    parse_feed_catalog,
    translate_parse_errors,
)
from flarecast_ops.sources.http import HttpClient
from flarecast_ops.sources.parsers.columns import build_table_from_records

iers.conf.auto_download = False
_MAX_PAGE_COUNT = 20
#: The feature recognition methods (FRM) that report GOES classes. Others, such as Flare
#: Detective, report brightenings.
_CATALOG_BY_FRM_NAME = {"SWPC": Catalog.HEK, "SSW Latest Events": Catalog.SSW}


class _RawHekClient(HEKClient):
    """Builds queries with sunpy but bypasses its parser, where one invalid row fails all rows."""

    def __init__(self, url: str, http_client: HttpClient) -> None:
        super().__init__(url.rstrip("?") + "?")
        self._http_client = http_client
        self.events: list[Any] = []

    def _download(self, data: dict[str, Any]) -> Table:
        # sunpy's attributes produce `operatorN`, and its own `_download` renames that to HEK's `opN`.
        data = {re.sub(r"^operator", "op", name): value for name, value in data.items()}
        deadline = time.monotonic() + self._http_client.retry_policy.timeout_seconds
        for page in range(1, _MAX_PAGE_COUNT + 1):
            document = self._http_client.get_json(self.url + urlencode(data | {"page": page}))
            if not isinstance(document, dict) or not isinstance(document.get("result"), list):
                raise UsageError("the response has no 'result' array")
            self.events += document["result"]
            if not document.get("overmax"):
                return Table()
            if time.monotonic() > deadline:
                break
        raise UsageError(f"pagination did not end after {page} pages")


def fetch_hek_flares(request: FetchRequest) -> Iterator[Batch]:
    """Yield one catalog for each FRM. The server filters by FRM, since most rows are from others."""
    url, window = request.settings.hek_url, request.bounding_interval
    time_range = attrs.Time(*(bound.tz_localize(None) for bound in window))
    for frm_name, catalog in _CATALOG_BY_FRM_NAME.items():
        client = _RawHekClient(url, request.http_client)
        with translate_parse_errors(url) as origin:
            client.search(time_range, hek_attrs.FL, hek_attrs.FRM.Name == frm_name)
            table = build_table_from_records(origin, client.events)
            table.filter_rows(table["frm_name"] == frm_name)
            batch = parse_feed_catalog(table, catalog, CatalogType.DELAYED, window)
        yield batch
