"""The client for NCEI's archive of SWPC's daily text products."""

from collections.abc import Iterator

import pandas as pd

from flarecast_ops.core.batch import Batch, CoverageClaim, CoverageKind
from flarecast_ops.core.time import DAY
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    fetch_text_product,
    translate_parse_errors,
)
from flarecast_ops.sources.http import NotFoundError, join_url

EVENTS_SOURCE = "events"
SUMMARIES_SOURCE = "summaries"
FORECASTS_SOURCE = "swpc-forecasts"
#: Single reports may be missing or late. If a request spans at least this many days and all
#: return HTTP 404, the URL is probably wrong.
_MIN_DAYS_FOR_NOT_FOUND_ERROR = 7


def fetch_archived_events(request: FetchRequest) -> Iterator[Batch]:
    for day, batch in _fetch_daily_files(request, "solar_event_reports", "events.txt"):
        # A report created before the end of its day gets no claim, so it is fetched again.
        metadata = batch.catalog_metadata
        is_complete = metadata is not None and metadata.window == (day, day + DAY)
        yield _add_fetched_claim(batch, EVENTS_SOURCE, day) if is_complete else batch


def fetch_archived_summaries(request: FetchRequest) -> Iterator[Batch]:
    for day, batch in _fetch_daily_files(request, "solar_region_summaries", "SRS.txt"):
        yield _add_fetched_claim(batch, SUMMARIES_SOURCE, day)


def fetch_archived_forecasts(request: FetchRequest) -> Iterator[Batch]:
    for day, batch in _fetch_daily_files(request, "daypre", "daypre.txt"):
        yield _add_fetched_claim(batch, FORECASTS_SOURCE, day)


def _fetch_daily_files(
    request: FetchRequest, directory: str, suffix: str
) -> Iterator[tuple[pd.Timestamp, Batch]]:
    """Yield (day, batch) for each requested day whose file exists."""
    days = pd.date_range(*request.bounding_interval, inclusive="left")
    not_found_errors = []
    for day in days:
        url = join_url(request.settings.noaa_archive_url, f"{directory}/{day:%Y/%m/%Y%m%d}{suffix}")
        with translate_parse_errors(url):
            try:
                batch = fetch_text_product(request, url)
            except NotFoundError as error:
                not_found_errors.append(error)
                continue
            if batch.is_empty and batch.catalog_metadata is None:
                raise UsageError("the report contains no data")
        yield day, batch
    if len(not_found_errors) == len(days) >= _MIN_DAYS_FOR_NOT_FOUND_ERROR:
        raise NotFoundError(f"{not_found_errors[0]}, also for the next {len(days) - 1} days")


def _add_fetched_claim(batch: Batch, source: str, day: pd.Timestamp) -> Batch:
    batch.claims.append(CoverageClaim(source, CoverageKind.FETCHED, day, day + DAY))
    return batch
