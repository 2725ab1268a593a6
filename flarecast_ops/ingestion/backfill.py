"""Backfill from JSOC and NOAA's archive in chunks, skipping intervals that were already fetched."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.batch import Catalog, CoverageKind
from flarecast_ops.core.intervals import Interval, merge_intervals, subtract_intervals
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.ingestion.feeds import FetchResult, fetch_intervals, store_fetch_results
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.progress import track_progress
from flarecast_ops.settings import Settings
from flarecast_ops.sources.http import RetryPolicy
from flarecast_ops.sources.registry import ARCHIVE_FEEDS

ARCHIVE_FEEDS_BY_NAME = {feed.name: feed for feed in ARCHIVE_FEEDS}
_CHUNK_DURATION = 14 * DAY
_MAX_CONSECUTIVE_FAILURES = 2


@dataclass(frozen=True)
class BackfillChunk:
    """The days [start, end) of the archive feed named `product`."""

    product: str
    start: pd.Timestamp
    end: pd.Timestamp

    def __str__(self) -> str:
        return f"{self.product} {self.start:%Y-%m-%d}"


@dataclass(frozen=True)
class ChunkFailure:
    """The reason that a chunk was not ingested."""

    reason: str
    #: False if the chunk was skipped or `is_not_found` is set.
    is_error: bool = False
    #: Whether the archive has none of the chunk's files.
    is_not_found: bool = False


def load_fetched_intervals(session: Session, product: str) -> list[Interval]:
    """Return the intervals of `product` that need not be fetched."""
    source = ARCHIVE_FEEDS_BY_NAME[product].source
    intervals = get_coverage(session, CoverageKind.FETCHED, source=source)
    if product == "events":  # the live edited-events feed serves the same catalog
        intervals += get_coverage(session, CoverageKind.FLARES, source=Catalog.SWPC)
    return intervals


def plan_backfill(
    session: Session, requested_intervals: Mapping[str, Interval], now: pd.Timestamp
) -> list[BackfillChunk]:
    """Return the chunks that fill the gaps in each product's requested interval, newest first."""
    chunks = []
    for product, (start, end) in requested_intervals.items():
        feed = ARCHIVE_FEEDS_BY_NAME[product]
        available_interval = max(start, feed.first_day), min(end, (now - feed.delay).floor("D"))
        gaps = subtract_intervals([available_interval], load_fetched_intervals(session, product))
        whole_day_gaps = merge_intervals((gap[0].floor("D"), gap[1].ceil("D")) for gap in gaps)
        chunks += [
            BackfillChunk(product, chunk_start, min(chunk_start + _CHUNK_DURATION, gap_end))
            for gap_start, gap_end in whole_day_gaps
            for chunk_start in pd.date_range(gap_start, gap_end, freq=_CHUNK_DURATION)
            if chunk_start < gap_end
        ]
    return sorted(chunks, key=lambda chunk: chunk.start, reverse=True)


def ingest_chunk(
    database: Database,
    settings: Settings,
    chunk: BackfillChunk,
    now: pd.Timestamp,
    retry_policy: RetryPolicy | None = None,
) -> FetchResult:
    """Fetch `chunk` and store it in one transaction, including the partial data of a failed fetch."""
    feed = ARCHIVE_FEEDS_BY_NAME[chunk.product]
    result = fetch_intervals(settings, feed, [(chunk.start, chunk.end)], now, retry_policy)
    store_fetch_results(database, [result], now)
    return result


def ingest_chunks(
    database: Database,
    settings: Settings,
    chunks: Iterable[BackfillChunk],
    now: pd.Timestamp,
    *,
    retry_policy: RetryPolicy | None = None,
    time_budget_seconds: float = float("inf"),
) -> dict[BackfillChunk, ChunkFailure]:
    """Ingest `chunks` in order, and return those that failed or were skipped.

    A chunk is skipped once `time_budget_seconds` has elapsed, or once its product has had
    _MAX_CONSECUTIVE_FAILURES errors in a row.
    """
    deadline = time.monotonic() + time_budget_seconds
    failures: dict[BackfillChunk, ChunkFailure] = {}
    consecutive_failure_counts: Counter[str] = Counter()
    for chunk in track_progress(list(chunks), "Fetching"):
        is_failing = consecutive_failure_counts[chunk.product] >= _MAX_CONSECUTIVE_FAILURES
        if is_failing or time.monotonic() > deadline:
            failures[chunk] = ChunkFailure("skipped")
            continue
        result = ingest_chunk(database, settings, chunk, now, retry_policy)
        if not result.error:
            consecutive_failure_counts[chunk.product] = 0
        elif result.is_not_found:
            failures[chunk] = ChunkFailure(result.error, is_not_found=True)
        else:
            failures[chunk] = ChunkFailure(result.error, is_error=True)
            consecutive_failure_counts[chunk.product] += 1
    return failures
