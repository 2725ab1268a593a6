"""The health check of each component. A check fails unless there is evidence of recent success."""

import os
from datetime import datetime
from enum import StrEnum
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from flarecast_ops.core.solar import NRT_SERIES
from flarecast_ops.core.text import format_utc_time
from flarecast_ops.core.time import DAY, HOUR, MAX_CLOCK_SKEW, MINUTE, format_clock_skew, to_utc
from flarecast_ops.ingestion.repository.feeds import FeedFetchState
from flarecast_ops.monitoring.disk_space import MIN_FREE_BYTES, format_bytes
from flarecast_ops.monitoring.repository import ForecastRunSummary, JobRunState, ProcessError
from flarecast_ops.notifications.outbox_status import OutboxStatus
from flarecast_ops.sources.registry import LIVE_FEEDS, LiveFeed

#: The daily forecast waits for its region summary until this long after 00:00 UTC.
SUMMARY_DEADLINE = 2 * HOUR
#: Applies to hourly updates too, since none is issued in hour 0 while the daily forecast waits.
_MAX_FORECAST_DELAY = SUMMARY_DEADLINE + 30 * MINUTE
_MAX_FETCH_AGE = 3 * HOUR
MAX_SHARP_AGE = 8 * HOUR
#: As for any feed, since only `run` may be fetching the flux. The flux monitor has its own limit.
_MAX_FLUX_AGE = _MAX_FETCH_AGE
_SITE_BUILD_GRACE_PERIOD = 10 * MINUTE
_HEARTBEAT_TIMEOUT = 5 * MINUTE
#: One missed day is tolerated.
_MAX_BACKUP_AGE = 50 * HOUR


class HealthComponent(StrEnum):
    CLOCK = "clock"
    INPUTS = "inputs"
    FORECASTS = "issues"
    PAGES = "pages"
    MESSAGES = "messages"
    FLUX_MONITOR = "watch"
    PROCESSES = "processes"
    STORAGE = "storage"

    def report_success(self, text: str) -> "HealthCheckResult":
        return HealthCheckResult(part=self, ok=True, text=text)

    def report_failure(self, text: str) -> "HealthCheckResult":
        return HealthCheckResult(part=self, ok=False, text=text)


class HealthCheckResult(BaseModel):
    """The result of one check. The field names are documented JSON keys."""

    part: HealthComponent
    ok: bool
    #: The evidence of success if `ok`, and otherwise the problem.
    text: str


def _is_recent(time: datetime, now: pd.Timestamp, max_age: pd.Timedelta) -> bool:
    """Check the age of `time`. A future time was recorded with a skewed clock, so it fails too."""
    return now - max_age <= time <= now + MAX_CLOCK_SKEW


def check_clock(offset: pd.Timedelta | None) -> HealthCheckResult:
    """Check `offset`, the system clock minus the data services' clock (None if unknown)."""
    component = HealthComponent.CLOCK
    if offset is None:
        return component.report_failure(
            "The system clock is unverified: no recent response from a data service had a Date header."
        )
    if abs(offset) > MAX_CLOCK_SKEW:
        return component.report_failure(
            f"The system clock is {format_clock_skew(offset)} the data services' clocks. "
            "Nothing is stored or issued until it is corrected."
        )
    return component.report_success("The system clock matches the data services' clocks.")


def check_required_feeds(
    states: dict[str, FeedFetchState], now: pd.Timestamp
) -> list[HealthCheckResult]:
    """Return one failure for each required feed whose data is stale, or else one success.

    A failed fetch alone is not a failure, because the stored data is still current.
    """
    component = HealthComponent.INPUTS
    feeds = [feed for feed in LIVE_FEEDS if feed.required]
    problems = [_find_feed_problem(feed, states.get(feed.name), now) for feed in feeds]
    if any(problems):
        return [component.report_failure(problem) for problem in problems if problem]
    text = f"All {len(feeds)} required feeds have current data."
    if failed_names := [feed.name for feed in feeds if states[feed.name].error]:
        text += f" The last fetch failed for {', '.join(failed_names)}."
    return [component.report_success(text)]


def _get_max_fetch_age(feed: LiveFeed) -> pd.Timedelta:
    if feed.daily_issue_time is not None:
        return DAY + SUMMARY_DEADLINE
    return MAX_SHARP_AGE if feed.source == NRT_SERIES else _MAX_FETCH_AGE


def _find_feed_problem(
    feed: LiveFeed, state: FeedFetchState | None, now: pd.Timestamp
) -> str | None:
    name = feed.name
    succeeded_at = state.succeeded_at if state else None
    if succeeded_at and _is_recent(succeeded_at, now, _get_max_fetch_age(feed)):
        return None
    if state and state.error:
        return f"{name} is failing: {state.error}"
    if succeeded_at is None:
        return f"{name} has never been fetched."
    if succeeded_at > now:
        return f"{name} has a last fetch time in the future: {format_utc_time(succeeded_at)}."
    return f"{name} was last fetched {(now - to_utc(succeeded_at)) / HOUR:.0f} h ago."


def check_region_summary(latest_date: pd.Timestamp | None, now: pd.Timestamp) -> HealthCheckResult:
    component = HealthComponent.INPUTS
    due_date = (now - SUMMARY_DEADLINE).floor("D")
    if latest_date is None or latest_date < due_date:
        return component.report_failure(f"There is no region summary for {due_date:%Y-%m-%d}.")
    return component.report_success(f"The latest region summary is for {latest_date:%Y-%m-%d}.")


def check_sharp_freshness(
    latest_time: pd.Timestamp | None, now: pd.Timestamp, *, is_expected: bool
) -> HealthCheckResult:
    """Check the age of the latest SHARP record. It may be stale unless `is_expected` is set."""
    component = HealthComponent.INPUTS
    if latest_time and _is_recent(latest_time, now, MAX_SHARP_AGE):
        return component.report_success(
            f"The latest SHARP record is from {format_utc_time(latest_time)}."
        )
    if not is_expected:
        return component.report_success("No listed region is expected to have a SHARP record.")
    return component.report_failure(
        f"There is no usable SHARP record from the last {MAX_SHARP_AGE / HOUR:.0f} h."
    )


def check_sharp_plausibility(
    records: pd.DataFrame, expected_regions: list[int]
) -> HealthCheckResult:
    """Fail if all recent near-real-time records of one of `expected_regions` are implausible.

    An isolated implausible record is reported but passes, since forecasts use the one before it.

    Args:
        records: The output of `check_sharp_records` for the last MAX_SHARP_AGE, sorted by time.
        expected_regions: The regions that must have a SHARP patch.
    """
    component = HealthComponent.INPUTS
    records = records[records["series"] == NRT_SERIES]
    is_rejected = records["rejection"].notna()
    period = f"the last {MAX_SHARP_AGE / HOUR:.0f} h"
    if not is_rejected.any():
        return component.report_success(f"No SHARP record of {period} is implausible.")
    reasons = records[is_rejected].groupby("noaa_ar")["rejection"].last()
    failed_regions = set(expected_regions) - set(records.loc[~is_rejected, "noaa_ar"])
    failures = reasons[reasons.index.isin(failed_regions)]

    def format_reasons(reasons: pd.Series) -> str:
        return ", ".join(f"{noaa_ar} ({reason})" for noaa_ar, reason in reasons.items())

    if failures.empty:
        return component.report_success(
            f"Some SHARP records of {period} are implausible and not used: {format_reasons(reasons)}."
        )
    return component.report_failure(
        f"Every SHARP record of {period} is implausible and not used for: {format_reasons(failures)}."
    )


def check_flux_freshness(latest_time: pd.Timestamp | None, now: pd.Timestamp) -> HealthCheckResult:
    component = HealthComponent.INPUTS
    if latest_time and _is_recent(latest_time, now, _MAX_FLUX_AGE):
        return component.report_success(
            f"The latest X-ray flux is from {format_utc_time(latest_time)}."
        )
    return component.report_failure(
        f"There is no X-ray flux from the last {_MAX_FLUX_AGE / HOUR:.0f} h."
    )


def check_daily_forecast(
    latest_run: ForecastRunSummary | None, job: JobRunState | None, now: pd.Timestamp
) -> HealthCheckResult:
    component = HealthComponent.FORECASTS
    due_date = (now - _MAX_FORECAST_DELAY).floor("D")
    if job and job.error:
        return component.report_failure(f"The daily forecast could not be issued: {job.error}")
    if latest_run is None or latest_run.as_of < due_date:
        return component.report_failure(f"The forecast for {due_date:%Y-%m-%d} is overdue.")
    return component.report_success(f"The forecast for {latest_run.as_of:%Y-%m-%d} is issued.")


def check_hourly_forecast(
    latest_live_run: ForecastRunSummary | None, job: JobRunState | None, now: pd.Timestamp
) -> HealthCheckResult:
    component = HealthComponent.FORECASTS
    if job and job.error:
        return component.report_failure(f"The hourly update could not be issued: {job.error}")
    if latest_live_run is None:
        return component.report_failure("No live forecast has been issued yet.")
    detail = f"last forecast was issued at {format_utc_time(latest_live_run.issued_at)}."
    if not _is_recent(latest_live_run.issued_at, now, _MAX_FORECAST_DELAY):
        return component.report_failure(f"The hourly update is overdue: the {detail}")
    return component.report_success(f"The {detail}")


def check_site(
    site_directory: Path,
    latest_live_run: ForecastRunSummary | None,
    job: JobRunState | None,
    now: pd.Timestamp,
) -> HealthCheckResult:
    component = HealthComponent.PAGES
    if job and job.error:
        return component.report_failure(f"The pages could not be written: {job.error}")
    if job is None or job.succeeded_at is None:
        return component.report_failure("The pages have not been written yet.")
    # Path.is_file raises PermissionError if the directory is not accessible.
    if not os.path.isfile(site_directory / "index.html"):  # noqa: PTH113
        return component.report_failure("index.html is missing from the site directory.")
    detail = f"last written at {format_utc_time(job.succeeded_at)}."
    if (
        latest_live_run
        and job.succeeded_at < latest_live_run.issued_at < now - _SITE_BUILD_GRACE_PERIOD
    ):
        return component.report_failure(
            f"The pages predate the latest forecast: they were {detail}"
        )
    return component.report_success(f"The pages were {detail}")


def check_outbox(outbox: OutboxStatus) -> list[HealthCheckResult]:
    component = HealthComponent.MESSAGES
    if outbox.problems:
        return [component.report_failure(problem) for problem in outbox.problems]
    sent_count = outbox.counts_by_state.get("sent", 0)
    return [
        component.report_success(f"No message is delayed; {sent_count} sent in the last 7 days.")
    ]


def check_flux_monitor(job: JobRunState | None, now: pd.Timestamp) -> HealthCheckResult:
    """Check the flux monitor's heartbeat and its last successful check.

    `serve` registers the job on startup and unregisters it on clean shutdown, so None is healthy.
    """
    component = HealthComponent.FLUX_MONITOR
    if job is None:
        return component.report_success(
            "The flux monitor is not running; only `run` checks the flux."
        )
    if job.error and not (
        job.succeeded_at and _is_recent(job.succeeded_at, now, _HEARTBEAT_TIMEOUT)
    ):
        return component.report_failure(f"The flux monitor is failing: {job.error}")
    if not _is_recent(job.attempted_at, now, _HEARTBEAT_TIMEOUT):
        return component.report_failure(
            f"The flux monitor has sent no heartbeat since {format_utc_time(job.attempted_at)}."
        )
    if job.succeeded_at is None:
        return component.report_failure("The flux monitor has not completed its first check.")
    last_check = format_utc_time(job.succeeded_at)
    if not _is_recent(job.succeeded_at, now, _HEARTBEAT_TIMEOUT):
        return component.report_failure(
            f"The flux monitor has completed no check since {last_check}."
        )
    return component.report_success(f"The flux was last checked at {last_check}.")


def check_processes(errors: list[ProcessError], now: pd.Timestamp) -> list[HealthCheckResult]:
    """Report each failed component of `serve`. A stale error is from a supervisor that has exited."""
    component = HealthComponent.PROCESSES
    return [
        component.report_failure(f"The {error.name} on {error.host} is down: {error.error}")
        for error in errors
        if _is_recent(error.reported_at, now, _HEARTBEAT_TIMEOUT)
    ] or [component.report_success("No supervised process has reported a failure.")]


def check_free_space(free_bytes: int) -> HealthCheckResult:
    component = HealthComponent.STORAGE
    if free_bytes < MIN_FREE_BYTES:
        return component.report_failure(f"Only {format_bytes(free_bytes)} of disk space is free.")
    return component.report_success(f"{format_bytes(free_bytes)} of disk space is free.")


def check_backup(
    job: JobRunState | None, now: pd.Timestamp, *, is_scheduled: bool
) -> HealthCheckResult:
    """Check the daily backup. It is scheduled while the daemon runs with backups enabled."""
    component = HealthComponent.STORAGE
    if not is_scheduled:
        return component.report_success("No daily backup is scheduled.")
    if job and job.error:
        return component.report_failure(f"The backup failed: {job.error}")
    if job is None or job.succeeded_at is None:
        return component.report_success("The first daily backup is pending.")
    text = f"The last backup was made at {format_utc_time(job.succeeded_at)}."
    is_current = _is_recent(job.succeeded_at, now, _MAX_BACKUP_AGE)
    return component.report_success(text) if is_current else component.report_failure(text)
