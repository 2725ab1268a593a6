"""`check`: tests each dependency of the service directly. It creates and stores nothing."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Literal

import pandas as pd
from pydantic import BaseModel, Field, computed_field

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import MAX_PATCH_LONGITUDE, MIN_PATCH_REGION_AREA, NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR, MAX_CLOCK_SKEW, format_clock_skew, to_utc
from flarecast_ops.db.probe import probe_database
from flarecast_ops.errors import FlarecastError, UnavailableError
from flarecast_ops.ingestion.feeds import FetchResult, fetch_intervals
from flarecast_ops.monitoring import disk_space
from flarecast_ops.monitoring.checks import MAX_SHARP_AGE, SUMMARY_DEADLINE
from flarecast_ops.notifications.smtp import connect_smtp
from flarecast_ops.settings import Settings
from flarecast_ops.sources.clients import goes
from flarecast_ops.sources.clients.base import FetchRequest
from flarecast_ops.sources.http import redact_url
from flarecast_ops.sources.registry import (
    ARCHIVE_FEEDS,
    LIVE_FEEDS,
    XRAY_FLUX_FEED,
    ArchiveFeed,
    Feed,
    LiveFeed,
)

_MAX_CONCURRENT_FETCHES = 6
_MAX_TIMEOUT_SECONDS = 65
#: The duration that is requested from a live feed.
_LIVE_INTERVAL = DAY
#: An archive's sampled day is this much older than its newest expected day.
_ARCHIVE_MARGIN = 14 * DAY
#: Unless activity is low, a flare catalog with no newer flare is stale.
_MAX_FLARE_AGE = 14 * DAY
_URL_SETTINGS = ("jsoc_url", "swpc_url", "hek_url", "noaa_archive_url")


class ProbeResult(BaseModel):
    name: str
    kind: Literal["feed", "mail", "database", "clock", "disk"]
    #: Whether its failure makes `check` exit 1.
    required: bool
    ok: bool
    #: What was found, or the error.
    detail: str
    #: What to try after a failure.
    advice: str | None = None
    seconds: float | None = None
    # The remaining fields are for feeds.
    address: str | None = None
    rows: int | None = None
    rejected_rows: int | None = None
    newest_record_age_seconds: float | None = None
    response_body: bytes | None = Field(None, exclude=True)


class PreflightReport(BaseModel):
    checked_at: datetime
    checks: list[ProbeResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks if check.required)


def run_preflight(settings: Settings, now: pd.Timestamp) -> PreflightReport:
    with ThreadPoolExecutor(_MAX_CONCURRENT_FETCHES) as executor:
        fetches = list(executor.map(partial(_fetch_sample, settings, now), _iter_feeds()))
    results = [result for result, _ in fetches]
    is_activity_low = _is_activity_low(
        [batch for result in results for batch in result.batches], now
    )
    checks = [
        _evaluate_feed(result, seconds, settings, now, is_activity_low=is_activity_low)
        for result, seconds in fetches
    ]
    # One satellite is enough.
    satellite_checks = [check for check in checks if check.name.startswith(XRAY_FLUX_FEED.name)]
    for check in satellite_checks:
        check.required = not any(other.ok for other in satellite_checks if other is not check)
    checks += [
        _run_probe(
            "mail",
            partial(_probe_mail_server, settings),
            "Check the host, port and login in FLARECAST_SMTP_URL, or use a relay (docs/delivery.md).",
            required=settings.smtp_url is not None,
        ),
        _run_probe(
            "database",
            partial(probe_database, settings),
            "Check FLARECAST_DATABASE_URL, or install PostgreSQL for the private cluster.",
        ),
        _run_probe(
            "clock",
            partial(_probe_clock, results),
            "Synchronize this machine's clock with NTP, and fix the feeds that it is compared with.",
        ),
        _run_probe(
            "disk",
            partial(_probe_disk, settings),
            "Free space, or set FLARECAST_HOME, FLARECAST_SITE_DIR or FLARECAST_BACKUP_DIR.",
        ),
    ]
    return PreflightReport(checked_at=now.floor("s"), checks=checks)


def _iter_feeds() -> Iterator[Feed]:
    """Yield every feed, with the X-ray flux once for each satellite."""
    for feed in (*LIVE_FEEDS, *ARCHIVE_FEEDS):
        if feed is not XRAY_FLUX_FEED:
            yield feed
            continue
        for role in goes.SATELLITE_ROLES:
            fetch_batches = partial(_fetch_satellite, role)
            yield replace(feed, name=f"{feed.name}-{role}", fetch_batches=fetch_batches)


def _fetch_satellite(role: str, request: FetchRequest) -> Iterator[Batch]:
    batch = goes.fetch_flux_file(request, role, goes.RECENT_FILE)
    yield batch
    if message := goes.find_staleness_error(batch.xray["observed_at"].max(), request.now):
        raise UnavailableError(f"{batch.origin}: {message}")


def _fetch_sample(settings: Settings, now: pd.Timestamp, feed: Feed) -> tuple[FetchResult, float]:
    """Fetch a short interval of `feed` once, and return the result and the seconds that it took."""
    interval = now - _LIVE_INTERVAL, now
    if isinstance(feed, ArchiveFeed):
        day = (now - feed.delay - _ARCHIVE_MARGIN).floor("D")
        interval = day, day + DAY
    timeout_seconds = min(feed.retry_policy.timeout_seconds, _MAX_TIMEOUT_SECONDS)
    policy = replace(feed.retry_policy, timeout_seconds=timeout_seconds, max_attempts=1)
    started_at = time.monotonic()
    result = fetch_intervals(settings, feed, [interval], now, policy)
    if isinstance(feed, ArchiveFeed) and not result.batches and not result.error:
        # A backfill skips a single missing file, but here it is the only sample.
        result.error, result.is_not_found = f"{interval[0]:%Y-%m-%d} has no file", True
    return result, time.monotonic() - started_at


def _is_activity_low(batches: list[Batch], now: pd.Timestamp) -> bool:
    """Return whether a current summary shows that SHARP and flare feeds may be empty."""
    due_date = (now - SUMMARY_DEADLINE).floor("D")
    summaries = [
        batch
        for batch in batches
        if len(batch.summaries) and batch.summaries["date"].max() >= due_date
    ]
    return bool(summaries) and not any(
        (
            (batch.regions["date"] >= due_date)
            & (batch.regions["area"] >= MIN_PATCH_REGION_AREA)
            & (batch.regions["longitude"].abs() <= MAX_PATCH_LONGITUDE)
        ).any()
        for batch in summaries
        if len(batch.regions)
    )


def _evaluate_feed(
    result: FetchResult,
    seconds: float,
    settings: Settings,
    now: pd.Timestamp,
    *,
    is_activity_low: bool,
) -> ProbeResult:
    rejected_rows = [row for batch in result.batches for row in batch.rejected_rows]
    newest_time = _find_newest_time(result.batches)
    error = result.error or _find_content_error(result.feed, newest_time, now, is_activity_low)
    detail = f"The first rejected row: {rejected_rows[0].reason}" if rejected_rows else "OK"
    return ProbeResult(
        name=result.feed.name,
        kind="feed",
        required=isinstance(result.feed, LiveFeed) and result.feed.required,
        ok=error is None,
        detail=error or detail,
        advice=_suggest_feed_fix(result, settings) if error else None,
        seconds=round(seconds, 2),
        address=result.last_url,
        rows=sum(batch.row_count for batch in result.batches),
        rejected_rows=len(rejected_rows),
        newest_record_age_seconds=round((now - newest_time).total_seconds())
        if newest_time
        else None,
        response_body=result.last_response.body if result.last_response else None,
    )


def _find_newest_time(batches: list[Batch]) -> pd.Timestamp | None:
    newest_times = [
        frame[column].max()
        for batch in batches
        for frame, column in (
            (batch.summaries, "date"),
            (batch.flares, "start_time"),
            (batch.sharp, "observed_at"),
            (batch.xray, "observed_at"),
        )
        if len(frame)
    ] or [batch.peers["issued_at"].max() for batch in batches if len(batch.peers)]
    return max((to_utc(time) for time in newest_times if pd.notna(time)), default=None)


def _find_content_error(
    feed: Feed, newest_time: pd.Timestamp | None, now: pd.Timestamp, is_activity_low: bool
) -> str | None:
    """Return an error if a required feed's response was well-formed, but empty or stale."""
    if not (isinstance(feed, LiveFeed) and feed.required):
        return None
    if feed.daily_issue_time is not None:
        oldest_allowed = (now - SUMMARY_DEADLINE).floor("D")
    elif is_activity_low:
        return None
    else:
        oldest_allowed = now - (MAX_SHARP_AGE if feed.source == NRT_SERIES else _MAX_FLARE_AGE)
    if newest_time is None:
        return "the response has no records"
    if newest_time < oldest_allowed:
        return f"the newest record is {(now - newest_time) / HOUR:.0f} h old"
    return None


def _suggest_feed_fix(result: FetchResult, settings: Settings) -> str:
    setting_names = [
        f"FLARECAST_{name.upper()}"
        for name in _URL_SETTINGS
        if (result.last_url or "").startswith(redact_url(getattr(settings, name)))
    ]
    setting = " or ".join(setting_names) or "the feed's URL setting"
    if result.last_response is None:
        return f"Check the network, any HTTPS_PROXY, and {setting}."
    if result.clock_offset is not None and abs(result.clock_offset) > MAX_CLOCK_SKEW:
        return "Correct this machine's clock."
    if result.is_not_found:
        return f"The file may have moved. Check {setting}."
    return "Try again later. If it persists, save the response with --save DIR for a bug report."


def _run_probe(
    name: Literal["mail", "database", "clock", "disk"],
    probe: Callable[[], str],
    advice: str,
    *,
    required: bool = True,
) -> ProbeResult:
    started_at = time.monotonic()
    try:
        detail, is_ok = probe(), True
    except (FlarecastError, OSError) as error:
        detail, is_ok = str(error), False
    return ProbeResult(
        name=name,
        kind=name,
        required=required,
        ok=is_ok,
        detail=detail,
        advice=None if is_ok else advice,
        seconds=round(time.monotonic() - started_at, 2),
    )


def _probe_mail_server(settings: Settings) -> str:
    if settings.smtp_url is None:
        return "Not configured, so no mail will be sent. Set FLARECAST_SMTP_URL."
    with connect_smtp(settings.smtp_url.get_secret_value()):
        return "The server accepted the connection and any login. Nothing was sent."


def _probe_clock(results: list[FetchResult]) -> str:
    offsets = [result.clock_offset for result in results if result.clock_offset is not None]
    if not offsets:
        raise UnavailableError("No feed returned a Date header, so the clock cannot be compared.")
    offset = pd.Series(offsets).median()
    if abs(offset) > MAX_CLOCK_SKEW:
        raise UnavailableError(
            f"The system clock is {format_clock_skew(offset)} the data services'."
        )
    return f"Within {MAX_CLOCK_SKEW.total_seconds() / 60:.0f} minutes of the data services'."


def _probe_disk(settings: Settings) -> str:
    directories = disk_space.list_output_directories(settings)
    for directory in directories:
        ancestor = disk_space.find_existing_ancestor(directory)
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise UnavailableError(f"{directory} cannot be written.")
    free_bytes = disk_space.measure_free_bytes(*directories)
    detail = f"{disk_space.format_bytes(free_bytes)} is free."
    if free_bytes < disk_space.MIN_FREE_BYTES:
        raise UnavailableError(f"Only {detail}")
    return detail
