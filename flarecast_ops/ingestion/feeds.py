"""Fetch feeds and store their batches. A failure in one feed never affects another."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from flarecast_ops.core.batch import Batch, CatalogType, CoverageKind
from flarecast_ops.core.intervals import Interval, find_gaps
from flarecast_ops.core.time import DAY, MAX_CLOCK_SKEW, format_clock_skew, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UnavailableError, UsageError
from flarecast_ops.ingestion.observation_kinds import XrayFlux
from flarecast_ops.ingestion.repository.feeds import (
    load_content_fingerprint,
    load_feed_states,
    record_fetch_attempt,
    save_failed_response,
)
from flarecast_ops.ingestion.writer import ObservationWriter, open_observation_writer
from flarecast_ops.observations.coverage import CoverageInference
from flarecast_ops.observations.cross_checks import CrossCheckData
from flarecast_ops.observations.flux_storage import FLUX_LOCK, store_readings
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.observations.storage import load_confirmed_claims
from flarecast_ops.observations.withdrawals import IncompleteCatalogError
from flarecast_ops.settings import Settings
from flarecast_ops.sources.clients.base import FetchRequest
from flarecast_ops.sources.http import (
    ContentUnchangedError,
    HttpClient,
    HttpResponse,
    NotFoundError,
    RetryPolicy,
)
from flarecast_ops.sources.registry import Feed, LiveFeed

logger = logging.getLogger(__name__)
#: A catalog that keeps omitting the same few flares for this long is trusted to withdraw them.
_WITHDRAWAL_CONFIRMATION_DELAY = DAY
#: The trailing window over which a live catalog is cross-checked against independent sources.
_CROSS_CHECK_WINDOW = 3 * DAY


@dataclass
class FetchResult:
    """The result of one fetch of a feed. A failed fetch may still have batches."""

    feed: Feed
    batches: list[Batch] = field(default_factory=list)
    error: str | None = None
    #: Whether `error` is only that the requested files do not exist.
    is_not_found: bool = False
    #: Whether parsing was skipped because the response matches the stored content fingerprint.
    is_unchanged: bool = False
    content_fingerprint: str | None = None
    #: See `IncompleteCatalogError.minor_omission_key`.
    minor_omission_key: str | None = None
    last_response: HttpResponse | None = None
    last_url: str | None = None
    #: The system clock minus the server's clock.
    clock_offset: pd.Timedelta | None = None


@dataclass(frozen=True)
class FeedReport:
    feed: str
    error: str | None
    row_count: int
    #: The number of rows inserted, updated or withdrawn.
    changed_row_count: int
    rejected_row_count: int


def fetch_live_feed(
    database: Database,
    settings: Settings,
    feed: LiveFeed,
    now: pd.Timestamp,
    retry_policy: RetryPolicy | None = None,
) -> FetchResult:
    """Fetch the intervals within `feed.lookback` that have not been fetched yet."""
    fetched_intervals: list[Interval] = []
    stored_fingerprint = None
    if feed.source:
        with database.read_transaction() as session:
            fetched_intervals = get_coverage(session, CoverageKind.FETCHED, source=feed.source)
    if feed.daily_issue_time is not None:
        with database.read_transaction() as session:
            stored_fingerprint = load_content_fingerprint(session, feed.name)

    def is_unchanged(body: bytes) -> bool:
        fingerprint = feed.compute_content_fingerprint(body, now)
        return fingerprint is not None and fingerprint == stored_fingerprint

    requested_intervals = find_gaps(fetched_intervals, now - feed.lookback, now) or [(now, now)]
    result = fetch_intervals(settings, feed, requested_intervals, now, retry_policy, is_unchanged)
    if response := result.last_response:
        result.content_fingerprint = feed.compute_content_fingerprint(response.body, now)
    return result


def fetch_intervals(
    settings: Settings,
    feed: Feed,
    requested_intervals: list[Interval],
    now: pd.Timestamp,
    retry_policy: RetryPolicy | None,
    is_unchanged: Callable[[bytes], bool] | None = None,
) -> FetchResult:
    """Fetch `requested_intervals` of `feed`, and report any exception in the result's `error`.

    A `retry_policy` of None selects the feed's default. `is_unchanged` is passed to HttpClient.
    """
    result = FetchResult(feed)
    with HttpClient(retry_policy or feed.retry_policy, is_unchanged) as http_client:
        request = FetchRequest(http_client, settings, now, requested_intervals)
        try:
            for batch in feed.fetch_batches(request):
                result.batches.append(batch)
        except ContentUnchangedError:
            result.is_unchanged = True
        except UnavailableError as error:
            result.error, result.is_not_found = str(error), isinstance(error, NotFoundError)
        except Exception as error:  # an unhandled response format must not stop the other feeds
            logger.exception("%s failed unexpectedly", feed.name)
            result.error = f"unexpected {type(error).__name__}; see the log for the traceback"
    result.last_response, result.last_url = http_client.last_response, http_client.last_url
    if result.last_response and result.last_response.server_time:
        _check_clock_skew(result, now, result.last_response.server_time)
    return result


def _check_clock_skew(result: FetchResult, now: pd.Timestamp, server_time: pd.Timestamp) -> None:
    """Discard the batches if the clock is skewed, because their coverage claims end at `now`."""
    offset = now - server_time
    # A backfill uses one `now` for hours, and claims only days that had ended by then.
    if not isinstance(result.feed, LiveFeed) and offset < MAX_CLOCK_SKEW:
        return
    result.clock_offset = offset
    if abs(offset) > MAX_CLOCK_SKEW:
        result.batches, result.is_not_found = [], False
        result.error = f"the system clock is {format_clock_skew(offset)} the server's"


def store_fetch_results(
    database: Database, results: Sequence[FetchResult], now: pd.Timestamp
) -> list[FeedReport]:
    """Store `results` and refresh the derived tables, in one transaction but for the X-ray readings.

    Sets `error` on a result whose batch is rejected or fails cross-checking.
    """
    with open_observation_writer(database) as writer:
        live_catalogs, changed_row_counts = [], []
        for result in results:
            previous_total = writer.change_counts.total()
            if any(len(batch.xray) for batch in result.batches):
                # In a transaction of its own, so that the flux monitor never waits for this one.
                with database.write_transaction(FLUX_LOCK) as session:
                    writer.change_counts[XrayFlux.label] += store_fetched_flux(session, [result])
            for batch, inference in _write_feed_batches(writer, result, now):
                metadata = batch.catalog_metadata
                if metadata and metadata.catalog_type is CatalogType.LIVE:
                    live_catalogs.append((result, batch, inference))
            changed_row_counts.append(writer.change_counts.total() - previous_total)
        writer.refresh_derived_tables()  # cross-checking needs the data of all feeds
        if live_catalogs:
            cross_check_data = writer.cross_check_loader.load_interval(
                now - _CROSS_CHECK_WINDOW, now
            )
            for result, batch, inference in live_catalogs:
                result.error = result.error or _find_catalog_error(
                    writer, cross_check_data, batch, inference, now
                )
        for result in results:
            record_fetch_result(writer.session, result, now)
    return [
        FeedReport(
            result.feed.name,
            result.error,
            row_count=sum(batch.row_count for batch in result.batches),
            changed_row_count=changed_row_count,
            rejected_row_count=sum(len(batch.rejected_rows) for batch in result.batches),
        )
        for result, changed_row_count in zip(results, changed_row_counts, strict=True)
    ]


def store_fetched_flux(session: Session, results: Iterable[FetchResult]) -> int:
    """Store the X-ray readings of `results` together, and return the number that changed."""
    readings = [batch.xray for result in results for batch in result.batches if len(batch.xray)]
    return store_readings(session, pd.concat(readings, ignore_index=True)) if readings else 0


def _write_feed_batches(
    writer: ObservationWriter, result: FetchResult, now: pd.Timestamp
) -> list[tuple[Batch, CoverageInference]]:
    """Save each batch separately, and return those saved. A rejection sets `result.error`."""
    stored_batches = []
    for batch in result.batches:
        if len(batch.xray):
            times = batch.xray["observed_at"]
            writer.invalidate_flux_dependents((times.min(), times.max()))
            batch = replace(batch, xray=pd.DataFrame())  # its flux is already stored
        try:
            stored_batches.append((batch, _write_feed_batch(writer, result, batch, now)))
        except UsageError as error:
            result.error, result.is_not_found = _format_batch_error(batch, error), False
    return stored_batches


def _write_feed_batch(
    writer: ObservationWriter, result: FetchResult, batch: Batch, now: pd.Timestamp
) -> CoverageInference:
    try:
        return writer.write_batches([batch])[0]
    except IncompleteCatalogError as error:
        # A persistent minor omission is accepted. Otherwise one late withdrawal would fail the
        # feed until that flare left the catalog's window.
        state = load_feed_states(writer.session).get(result.feed.name)
        is_persistent = (
            state is not None
            and state.minor_omission_key == error.minor_omission_key
            and now - to_utc(state.succeeded_at or now) > _WITHDRAWAL_CONFIRMATION_DELAY
        )
        if not (error.minor_omission_key and is_persistent):
            result.minor_omission_key = error.minor_omission_key
            writer.restore_reports(batch)
            raise
    return writer.write_batches([batch], trusted=True)[0]


def _format_batch_error(batch: Batch, error: Exception | str) -> str:
    return f"{batch.origin}: {error}"


def _find_catalog_error(
    writer: ObservationWriter,
    cross_check_data: CrossCheckData,
    batch: Batch,
    inference: CoverageInference,
    now: pd.Timestamp,
) -> str | None:
    """Return an error message if a live catalog fails cross-checking or has stopped updating."""
    assert batch.catalog_metadata
    catalog = batch.catalog_metadata.catalog
    if error := cross_check_data.validate_live_catalog(catalog, now - _CROSS_CHECK_WINDOW, now):
        return _format_batch_error(batch, error)
    for claim in inference.claims:
        is_trailing_gap = claim.is_unconfirmed_gap and claim.end >= now
        if is_trailing_gap and not load_confirmed_claims(writer.session, [claim]):
            gap = f"has no flare since {claim.start:%Y-%m-%d %H:%M}"
            return _format_batch_error(
                batch,
                f"the catalog {'is empty' if batch.flares.empty else gap}, "
                "and no independent source confirms low activity",
            )
    return None


def record_fetch_result(session: Session, result: FetchResult, now: pd.Timestamp) -> None:
    """Update the feed's state, and save the response if it failed or had rejected rows."""
    feed_name, error = result.feed.name, result.error
    record_fetch_attempt(
        session,
        feed_name,
        now,
        error,
        result.clock_offset,
        result.content_fingerprint,
        result.minor_omission_key,
    )
    rejected_rows = [row for batch in result.batches for row in batch.rejected_rows]
    if rejected_rows:
        logger.warning("%s: %d rejected rows, saved in bad_row", feed_name, len(rejected_rows))
        error = error or f"line {rejected_rows[0].line}: {rejected_rows[0].reason}"
    if error and result.last_response:
        save_failed_response(session, feed_name, now, result.last_response, error)
