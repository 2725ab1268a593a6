"""The request type and the response validation that all clients share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog, CatalogMetadata, CatalogType
from flarecast_ops.core.intervals import Interval
from flarecast_ops.errors import UnavailableError, UsageError
from flarecast_ops.settings import Settings
from flarecast_ops.sources.http import CacheValidators, HttpClient, redact_url
from flarecast_ops.sources.parsers.columns import build_table_from_records
from flarecast_ops.sources.parsers.flares import parse_flares
from flarecast_ops.sources.parsers.text_products import parse_text_products
from flarecast_ops.sources.tabular.raw_table import RawTable

#: An event that precedes its feed's window by more than this is rejected as misdated.
_WINDOW_TOLERANCE = pd.Timedelta(days=2)


@dataclass(frozen=True)
class FetchRequest:
    http_client: HttpClient
    settings: Settings
    now: pd.Timestamp
    #: The intervals to fetch, in ascending order. Feeds without range queries ignore them.
    requested_intervals: list[Interval]

    @property
    def bounding_interval(self) -> Interval:
        """The smallest interval that contains all of `requested_intervals`."""
        return self.requested_intervals[0][0], self.requested_intervals[-1][1]


@contextmanager
def translate_parse_errors(url: str) -> Iterator[str]:
    """Re-raise UsageError as UnavailableError, since an invalid response is not a user error.

    Yields:
        The redacted `url`, for use as the batch's origin.
    """
    try:
        yield redact_url(url)
    except UsageError as error:
        raise UnavailableError(f"{redact_url(url)}: {error}") from None


def fetch_json_table(
    http_client: HttpClient,
    url: str,
    *,
    max_bytes: int | None = None,
    validators: CacheValidators | None = None,
) -> RawTable:
    """Fetch a JSON array of records, which may be empty. See `HttpClient.get_json`."""
    document = http_client.get_json(url, max_bytes=max_bytes, validators=validators)
    if not isinstance(document, list):
        raise UsageError("the response is not a JSON array")
    table = build_table_from_records(redact_url(url), document)
    if document and table.cells.empty:
        raise UsageError("the response has none of the expected fields")
    return table


def fetch_text_product(request: FetchRequest, url: str) -> Batch:
    """Fetch and parse one of NOAA's text products."""
    text = request.http_client.get_text(url)
    return validate_rejected_row_ratio(parse_text_products(redact_url(url), text, request.now)[0])


def validate_rejected_row_ratio(batch: Batch) -> Batch:
    """Return `batch`, or raise UsageError if it has more rejected rows than valid rows.

    That indicates a format change, so an event's absence from the batch proves nothing.
    """
    if len(batch.rejected_rows) > batch.row_count:
        raise UsageError(f"most rows are invalid; first error: {batch.rejected_rows[0].reason}")
    return batch


def parse_feed_catalog(
    table: RawTable, catalog: Catalog, catalog_type: CatalogType, window: Interval
) -> Batch:
    """Parse the flare catalog of a feed that spans `window`, which ends at the current time."""
    start, now = window
    metadata = CatalogMetadata(catalog, catalog_type, now, window)
    if table.cells.empty:
        return Batch(table.origin, catalog_metadata=metadata)
    batch = parse_flares(table, catalog, now, window=(start - _WINDOW_TOLERANCE, now))
    parsed_metadata = batch.catalog_metadata or metadata
    batch.catalog_metadata = replace(
        metadata,
        other_event_times=parsed_metadata.other_event_times,
        rejected_intervals=parsed_metadata.rejected_intervals,
    )
    return validate_rejected_row_ratio(batch)
