"""The overall health check: whether readers are being served.

`status`, /health, the operator's mail and the hourly flow's state all use `check_health`. The web
process imports this module, so it must not import LightGBM, Matplotlib, Prefect or sunpy.
"""

from datetime import datetime

import pandas as pd
from pydantic import BaseModel, computed_field

from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.time import HOUR, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.features.sharp_records import load_checked_sharp_records
from flarecast_ops.ingestion.repository.feeds import (
    FeedFetchState,
    load_clock_offset,
    load_feed_states,
)
from flarecast_ops.monitoring import repository
from flarecast_ops.monitoring.checks import (
    MAX_SHARP_AGE,
    HealthCheckResult,
    check_backup,
    check_clock,
    check_daily_forecast,
    check_flux_freshness,
    check_flux_monitor,
    check_free_space,
    check_hourly_forecast,
    check_outbox,
    check_processes,
    check_region_summary,
    check_required_feeds,
    check_sharp_freshness,
    check_sharp_plausibility,
    check_site,
)
from flarecast_ops.monitoring.disk_space import list_output_directories, measure_free_bytes
from flarecast_ops.monitoring.repository import Job
from flarecast_ops.notifications.outbox_status import load_outbox_status
from flarecast_ops.observations.repository import get_latest_flux_time
from flarecast_ops.settings import Settings
from flarecast_ops.sources.registry import LIVE_FEEDS
from flarecast_ops.verification.repository import load_drift_results


class FeedStatus(BaseModel):
    """The status of one feed. The field names are documented JSON keys."""

    feed: str
    #: Whether the feed is required.
    vital: bool
    #: The time since its last successful fetch.
    age_hours: float | None
    error: str | None
    #: The number of its failed responses saved in the table `kept_reply`.
    kept_replies: int


class HealthStatus(BaseModel):
    """The status of the service. The field names are documented JSON keys."""

    checked_at: datetime
    simulated: bool
    findings: list[HealthCheckResult]
    feeds: list[FeedStatus]
    #: The system clock minus the data services' clock.
    clock_offset_seconds: float | None
    newest_sharp: datetime | None
    newest_flux: datetime | None
    last_daily_issue: datetime | None
    last_hourly_issue: datetime | None
    #: The ID of the model used by the latest live forecast run.
    model: int | None
    model_data_until: datetime | None
    #: The fraction of the last 30 days' ≥C flares that have no region.
    share_without_region: float | None
    #: Message counts for the last 7 days, by state.
    mail: dict[str, int]
    #: The time of the last daily backup.
    last_backup: datetime | None
    database_bytes: int
    #: The least free space among the home, site and backup directories.
    free_bytes: int
    #: Drift does not make the service unhealthy: it can last for months, and would mask an outage.
    drift: list[DriftResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def problems(self) -> list[str]:
        return [result.text for result in self.findings if not result.ok]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def healthy(self) -> bool:
        return not self.problems


def check_health(session: Session, settings: Settings, now: pd.Timestamp) -> HealthStatus:
    """Run every component's check against the stored state. Makes no network request."""
    feed_states, job_states = load_feed_states(session), repository.load_job_states(session)
    clock_offset = load_clock_offset(session, now)
    summary_date = repository.get_latest_summary_date(session, now)
    sharp_time = repository.get_latest_sharp_time(session, now)
    flux_time = get_latest_flux_time(session, now)
    sharp_regions = (
        repository.list_regions_expecting_sharp(session, summary_date) if summary_date else []
    )
    sharp_records = load_checked_sharp_records(session, now - MAX_SHARP_AGE, now)
    runs = repository.load_latest_forecast_runs(session, now)
    outbox = load_outbox_status(session, now)
    model_id = runs.live.model_id if runs.live else None
    backup_state = job_states.get(Job.BACKUP)
    is_backup_scheduled = settings.backup_count > 0 and Job.FLUX_MONITOR in job_states
    free_bytes = measure_free_bytes(*list_output_directories(settings))
    return HealthStatus(
        checked_at=now.floor("s"),
        simulated=repository.is_simulated_installation(session),
        findings=[
            check_clock(clock_offset),
            *check_required_feeds(feed_states, now),
            check_region_summary(summary_date, now),
            check_sharp_freshness(sharp_time, now, is_expected=bool(sharp_regions)),
            check_sharp_plausibility(sharp_records, sharp_regions),
            check_flux_freshness(flux_time, now),
            check_daily_forecast(runs.daily, job_states.get(Job.DAILY_FORECAST), now),
            check_hourly_forecast(runs.live, job_states.get(Job.HOURLY_FORECAST), now),
            check_site(settings.site_directory, runs.live, job_states.get(Job.PAGES), now),
            *check_outbox(outbox),
            check_flux_monitor(job_states.get(Job.FLUX_MONITOR), now),
            *check_processes(repository.load_process_errors(session), now),
            check_backup(backup_state, now, is_scheduled=is_backup_scheduled),
            check_free_space(free_bytes),
        ],
        feeds=_build_feed_statuses(feed_states, repository.count_saved_responses(session), now),
        clock_offset_seconds=None if clock_offset is None else clock_offset.total_seconds(),
        newest_sharp=sharp_time,
        newest_flux=flux_time,
        last_daily_issue=runs.live_daily.as_of if runs.live_daily else None,
        last_hourly_issue=runs.live_hourly.as_of if runs.live_hourly else None,
        model=model_id,
        model_data_until=repository.get_model_data_cutoff(session, model_id) if model_id else None,
        share_without_region=repository.compute_unattributed_flare_fraction(session, now),
        mail=outbox.counts_by_state,
        last_backup=backup_state.succeeded_at if backup_state else None,
        database_bytes=repository.measure_database_bytes(session),
        free_bytes=free_bytes,
        drift=load_drift_results(session),
    )


def _build_feed_statuses(
    states: dict[str, FeedFetchState], saved_response_counts: dict[str, int], now: pd.Timestamp
) -> list[FeedStatus]:
    """Return the status of every live feed, then of each archive feed that has been fetched."""
    required_by_name = {feed.name: feed.required for feed in LIVE_FEEDS}
    statuses = []
    for name in dict.fromkeys([*required_by_name, *states]):
        state = states.get(name)
        succeeded_at = state.succeeded_at if state else None
        statuses.append(
            FeedStatus(
                feed=name,
                vital=required_by_name.get(name, False),
                age_hours=round((now - to_utc(succeeded_at)) / HOUR, 2) if succeeded_at else None,
                error=state.error if state else None,
                kept_replies=saved_response_counts.get(name, 0),
            )
        )
    return statuses
