"""The client for SHARP records from JSOC, built on drms."""

from collections.abc import Iterator
from types import SimpleNamespace

import pandas as pd

from flarecast_ops.core.batch import Batch, CoverageClaim, CoverageKind
from flarecast_ops.core.intervals import find_contiguous_intervals
from flarecast_ops.core.solar import (
    DEFINITIVE_SERIES,
    LORENTZ_KEYWORDS,
    NRT_SERIES,
    REQUIRED_KEYWORDS,
    SHARP_KEYWORDS,
)
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    translate_parse_errors,
    validate_rejected_row_ratio,
)
from flarecast_ops.sources.clients.drms_import import drms
from flarecast_ops.sources.http import HttpClient, join_url
from flarecast_ops.sources.parsers.sharp import find_unknown_keywords, parse_sharp
from flarecast_ops.sources.tabular.raw_table import RawTable

#: This series' records belong to the definitive patches, and are stored with them.
LORENTZ_SERIES = "cgem.lorentz"
#: JSOC also returns no records for hours that it has not yet processed, so empty hours are
#: requested again until they reach this age.
MAX_REFETCH_AGE = 180 * DAY
#: The status of any jsoc_info failure, including a request for too many records.
_QUERY_FAILED_STATUS = 6
#: The patches of one hour arrive at different times, so the latest hours are requested again.
_REFETCH_OVERLAP = 6 * HOUR
#: A gap between records of up to this length counts as fetched.
_GAP_TOLERANCE = 3 * HOUR


class _JsonTransport(drms.json.HttpJsonClient):
    """Sends drms's requests through HttpClient."""

    def __init__(self, server: drms.ServerConfig, http_client: HttpClient) -> None:
        super().__init__(server)
        self._http_client = http_client
        self.last_status: object = None

    def _json_request(self, url: str) -> SimpleNamespace:
        document = self._http_client.get_json(url, "latin-1")
        if not isinstance(document, dict) or "status" not in document:
            raise UsageError("the response has no jsoc_info 'status' field")
        self.last_status = document["status"]
        return SimpleNamespace(data=document)


def fetch_recent_sharp(request: FetchRequest) -> Iterator[Batch]:
    """Fetch near-real-time records since the latest stored one. Catch-up fills older gaps."""
    start = request.requested_intervals[-1][0] - _REFETCH_OVERLAP
    return _fetch_series(request, NRT_SERIES, start, request.now)


def fetch_nrt_sharp(request: FetchRequest) -> Iterator[Batch]:
    return _fetch_series(request, NRT_SERIES, *request.bounding_interval)


def fetch_definitive_sharp(request: FetchRequest) -> Iterator[Batch]:
    return _fetch_series(request, DEFINITIVE_SERIES, *request.bounding_interval)


def fetch_lorentz_forces(request: FetchRequest) -> Iterator[Batch]:
    return _fetch_series(request, LORENTZ_SERIES, *request.bounding_interval)


def _fetch_series(
    request: FetchRequest, series: str, start: pd.Timestamp, end: pd.Timestamp
) -> Iterator[Batch]:
    """Fetch all patches at each whole hour in [start, end], bisecting a long query that fails."""
    url, now = request.settings.jsoc_url, request.now
    start, end = start.floor("h"), end.ceil("h")
    server = drms.ServerConfig(
        name="JSOC", cgi_baseurl=join_url(url, ""), cgi_jsoc_info="jsoc_info"
    )
    client = drms.Client(server)
    client._json = transport = _JsonTransport(server, request.http_client)
    keywords = ["harpnum", "t_rec"]
    keywords += (
        LORENTZ_KEYWORDS
        if series == LORENTZ_SERIES
        else ("quality", "noaa_ars", "lat_fwt", "lon_fwt", *SHARP_KEYWORDS)
    )
    record_set = f"{series}[][{start:%Y.%m.%d_%H:%M:%S}_TAI-{end:%Y.%m.%d_%H:%M:%S}_TAI@1h]"
    with translate_parse_errors(join_url(url, "jsoc_info")) as origin:
        try:
            # drms's numeric conversion loses QUALITY under pandas 3.
            records = client.query(
                record_set, key=[keyword.upper() for keyword in keywords], convert_numeric=False
            )
        except drms.DrmsQueryError as error:
            if transport.last_status != _QUERY_FAILED_STATUS or end - start <= DAY:
                raise UsageError(f"{series}: {error}") from None
            midpoint = (start + (end - start) / 2).floor("h")
            yield from _fetch_series(request, series, start, midpoint)
            yield from _fetch_series(request, series, midpoint, end)
            return
        except (KeyError, TypeError, ValueError):
            raise UsageError("the response's 'keywords' field is malformed") from None
        batch, missing_keywords = _parse_records(
            f"{origin} {series}", records, series, keywords, now
        )
        if missing_keywords:
            # Most keywords are optional for forecasting, so the records are stored. They have no
            # coverage claim, so they are requested again.
            if not {"quality", "noaa_ars", *REQUIRED_KEYWORDS} & set(missing_keywords):
                yield batch
            raise UsageError(f"{series} has no keyword {', '.join(missing_keywords).upper()}")
    batch.claims = _build_fetched_claims(batch, series, start, end, now)
    yield batch


def _parse_records(
    origin: str, records: pd.DataFrame, series: str, keywords: list[str], now: pd.Timestamp
) -> tuple[Batch, list[str]]:
    """Return the parsed records, and the requested keywords that `series` does not have."""
    if records.empty:
        return Batch(origin), []
    cells = records.rename(columns=str.lower).set_axis(range(1, len(records) + 1))
    table = RawTable(origin, cells, lambda line: ",".join(map(str, cells.loc[line])))
    missing_keywords = find_unknown_keywords(table)
    missing_keywords += [keyword for keyword in keywords if keyword not in table]
    batch = parse_sharp(table, DEFINITIVE_SERIES if series == LORENTZ_SERIES else series, now)
    return validate_rejected_row_ratio(batch), missing_keywords


def _build_fetched_claims(
    batch: Batch, series: str, start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp
) -> list[CoverageClaim]:
    """Return claims for the hours that need not be requested again."""
    if end < now - MAX_REFETCH_AGE:
        return [CoverageClaim(series, CoverageKind.FETCHED, start, end)]
    if batch.sharp.empty:
        return []
    hours = batch.sharp["observed_at"].dt.round("h").drop_duplicates()
    return [
        CoverageClaim(series, CoverageKind.FETCHED, *interval)
        for interval in find_contiguous_intervals(hours, HOUR, _GAP_TOLERANCE)
    ]
