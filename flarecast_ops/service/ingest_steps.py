"""Steps that ingest the live feeds, and backfill gaps from the archives."""

import logging

import pandas as pd

from flarecast_ops.core.text import format_count
from flarecast_ops.core.time import DAY
from flarecast_ops.forecasting.climatology import CLIMATOLOGY_DAYS
from flarecast_ops.ingestion.backfill import (
    ARCHIVE_FEEDS_BY_NAME,
    BackfillChunk,
    ingest_chunk,
    ingest_chunks,
    load_fetched_intervals,
    plan_backfill,
)
from flarecast_ops.ingestion.feeds import FetchResult, fetch_live_feed, store_fetch_results
from flarecast_ops.service.steps import StepContext, StepExecutor, StepResult, define_step
from flarecast_ops.sources.registry import LIVE_FEEDS, LiveFeed

log = logging.getLogger(__name__)

#: The history required before the first live day. Climatology needs NOAA's reports for its whole
#: period; for the other feeds, the lookback of one forecast is enough.
_LOOKBACK_BY_FEED = dict.fromkeys(("events", "summaries", "swpc-forecasts"), CLIMATOLOGY_DAYS * DAY)
_DEFAULT_LOOKBACK = 3 * DAY


def ingest_feeds(context: StepContext, executor: StepExecutor) -> dict[str, str]:
    """Fetch and store every live feed. Return the error of each failed feed, by name."""
    with context.database.acquire_job_lock("ingest"):
        results = executor([fetch_feed(context, feed) for feed in LIVE_FEEDS])
        fetch_results = [result.output for result in results if result.output is not None]
        (store_result,) = executor([store_feeds(context, fetch_results)])
    if store_result.output is None:
        errors = {feed.name: f"storing failed: {store_result.error}" for feed in LIVE_FEEDS}
    else:
        errors = store_result.output | {
            feed.name: result.error
            for feed, result in zip(LIVE_FEEDS, results, strict=True)
            if result.error
        }
    for name, error in errors.items():
        log.warning("%s failed: %s", name, error)
    return errors


@define_step("fetch {feed.name}")
def fetch_feed(context: StepContext, feed: LiveFeed) -> StepResult:
    """Fetch and parse one live feed. The output is its `FetchResult`."""
    result = fetch_live_feed(
        context.database, context.settings, feed, context.now(), context.retry_policy
    )
    return StepResult(_summarize_fetch(result), error=result.error, output=result)


@define_step("store the feeds", retryable=False)
def store_feeds(context: StepContext, fetch_results: list[FetchResult]) -> StepResult:
    """Store the fetched feeds. The output is the error of each feed that failed validation.

    A response that was parsed can still be rejected, if it contradicts stored data or another feed.
    """
    # Computed first, because `store_fetch_results` also sets `error` on the results.
    failed_fetches = {result.feed.name for result in fetch_results if result.error}
    reports = store_fetch_results(context.database, fetch_results, context.now())
    table = [
        {
            "Feed": report.feed,
            "Rows": report.row_count,
            "New or changed": report.changed_row_count,
            "Rejected rows": report.rejected_row_count,
            "Error": report.error or "",
        }
        for report in reports
    ]
    validation_errors = {
        report.feed: report.error
        for report in reports
        if report.error and report.feed not in failed_fetches
    }
    changed_row_count = sum(report.changed_row_count for report in reports)
    return StepResult(
        f"{format_count(changed_row_count, 'row')} new or changed.",
        table,
        error=" ".join(f"{name}: {error}." for name, error in validation_errors.items()) or None,
        output=validation_errors,
    )


@define_step("fetch {chunk}")
def fetch_archive_chunk(context: StepContext, chunk: BackfillChunk) -> StepResult:
    """Fetch and store one chunk of an archive."""
    result = ingest_chunk(context.database, context.settings, chunk, context.now())
    return StepResult(_summarize_fetch(result), error=result.error)


# Each archive request is already retried under the archive retry policy.
@define_step("backfill gaps since {first_day:%Y-%m-%d}", retryable=False)
def backfill_gaps(
    context: StepContext, first_day: pd.Timestamp, time_budget_seconds: float
) -> StepResult:
    """Fetch the missing chunks since `first_day`, until the time budget is spent.

    Neither an exhausted budget nor a gap in the archive is a failure. An archive that lacks all of
    its newest files has moved or stopped, and that is a failure.
    """
    now = context.now()
    requested_intervals = {
        name: (first_day - _LOOKBACK_BY_FEED.get(name, _DEFAULT_LOOKBACK), now)
        for name in ARCHIVE_FEEDS_BY_NAME
    }
    with context.database.read_transaction() as session:
        chunks = plan_backfill(session, requested_intervals, now)
    failures = ingest_chunks(
        context.database,
        context.settings,
        chunks,
        now,
        retry_policy=context.retry_policy,
        time_budget_seconds=time_budget_seconds,
    )
    errors = [
        f"{chunk}: {failure.reason}" for chunk, failure in failures.items() if failure.is_error
    ]
    with context.database.read_transaction() as session:
        errors += [
            f"{chunk}: {failure.reason}, and it has no later file. Check FLARECAST_NOAA_ARCHIVE_URL."
            for chunk, failure in failures.items()
            if failure.is_not_found
            and all(end <= chunk.start for _, end in load_fetched_intervals(session, chunk.product))
        ]
    table = [
        {"Chunk": str(chunk), "Result": failures[chunk].reason if chunk in failures else "fetched"}
        for chunk in chunks
    ]
    return StepResult(
        f"Fetched {len(chunks) - len(failures)} of {format_count(len(chunks), 'chunk')}.",
        table,
        error=errors[0] if errors else None,
    )


def _summarize_fetch(result: FetchResult) -> str:
    if result.error:
        return "The fetch failed."
    if result.is_unchanged:
        return "Unchanged since the last fetch."
    return f"Fetched {format_count(sum(batch.row_count for batch in result.batches), 'row')}."
