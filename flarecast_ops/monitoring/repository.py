"""SQL for the health check and for the state of recurring jobs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

import pandas as pd

from flarecast_ops.core.batch import SummaryOrigin
from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.solar import (
    FLARECAST,
    MAX_PATCH_LONGITUDE,
    MIN_PATCH_REGION_AREA,
    NRT_SERIES,
    REQUIRED_KEYWORDS,
)
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.bulk import query_frame
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar
from flarecast_ops.db.schema.service import DriftCheck
from flarecast_ops.forecasting.repository import find_newest_run_id

#: Marks the rows of `job_state` that hold a `ProcessError`.
_PROCESS_PREFIX = "process on "


class Job(StrEnum):
    DAILY_FORECAST = "daily-issue"
    HOURLY_FORECAST = "hourly-issue"
    PAGES = "pages"
    BACKUP = "backup"
    #: The flux check that runs every minute under `serve`, not the single check in `run`.
    FLUX_MONITOR = "watch"


@dataclass(frozen=True)
class JobRunState:
    attempted_at: datetime
    succeeded_at: datetime | None
    #: The error of the last attempt, or None if it was successful.
    error: str | None


@dataclass(frozen=True)
class ProcessError:
    """A failure of a component that `serve` supervises. It is stored only while it lasts."""

    host: str
    name: str
    reported_at: datetime
    error: str


@dataclass(frozen=True)
class ForecastRunSummary:
    as_of: datetime
    issued_at: datetime
    model_id: int


@dataclass(frozen=True)
class LatestForecastRuns:
    """Excludes future runs, so that clock skew never hides an overdue forecast."""

    #: A replay, if the service missed that day.
    daily: ForecastRunSummary | None
    live_daily: ForecastRunSummary | None
    live_hourly: ForecastRunSummary | None

    @property
    def live(self) -> ForecastRunSummary | None:
        runs = [run for run in (self.live_daily, self.live_hourly) if run]
        return max(runs, key=lambda run: run.issued_at, default=None)


def load_latest_forecast_runs(session: Session, now: pd.Timestamp) -> LatestForecastRuns:
    run_ids = (
        find_newest_run_id(session, now, schedule="daily"),
        find_newest_run_id(session, now, schedule="daily", mode="live"),
        find_newest_run_id(session, now, schedule="hourly", mode="live"),
    )
    return LatestForecastRuns(*(_load_run_summary(session, run_id) for run_id in run_ids))


def _load_run_summary(session: Session, run_id: int | None) -> ForecastRunSummary | None:
    query = "SELECT moment, issued_at, model_id FROM issue WHERE id = %(id)s"
    row = execute_sql(session, query, id=run_id).fetchone()
    return ForecastRunSummary(*row) if row else None


def is_simulated_installation(session: Session) -> bool:
    return query_scalar(session, "SELECT simulated FROM installation")


def get_model_data_cutoff(session: Session, model_id: int) -> datetime:
    return query_scalar(session, "SELECT data_until FROM model WHERE id = %(id)s", id=model_id)


def get_latest_summary_date(session: Session, now: pd.Timestamp) -> pd.Timestamp | None:
    day = query_scalar(session, "SELECT max(date) FROM summary WHERE date <= %(now)s", now=now)
    return to_utc(day) if day else None


def has_summary_text(session: Session, day: pd.Timestamp) -> bool:
    """Check whether the summary for `day` came from NOAA's SRS text rather than a fallback."""
    origin = query_scalar(session, "SELECT origin FROM summary WHERE date = %(day)s", day=day)
    return origin == SummaryOrigin.SRS


def list_regions_expecting_sharp(session: Session, day: pd.Timestamp) -> list[int]:
    """Return the regions in the summary for `day` that must have a SHARP patch."""
    rows = execute_sql(
        session,
        "SELECT noaa_ar FROM region_day WHERE date = %(day)s AND area >= %(area)s "
        "AND abs(longitude) <= %(longitude)s",
        day=day,
        area=MIN_PATCH_REGION_AREA,
        longitude=MAX_PATCH_LONGITUDE,
    )
    return [noaa_ar for (noaa_ar,) in rows]


def get_latest_sharp_time(session: Session, now: pd.Timestamp) -> pd.Timestamp | None:
    """Return the time of the latest complete, usable near-real-time record in the last 60 days."""
    observed_at = query_scalar(
        session,
        "SELECT max(observed_at) FROM sharp "
        "WHERE series = %(nrt)s AND usable AND observed_at BETWEEN %(since)s AND %(now)s "
        f"AND usflux > 0 AND num_nulls({', '.join(REQUIRED_KEYWORDS)}) = 0",
        nrt=NRT_SERIES,
        since=now - 60 * DAY,
        now=now,
    )
    return to_utc(observed_at) if observed_at else None


def compute_unattributed_flare_fraction(session: Session, now: pd.Timestamp) -> float | None:
    """Return the fraction of the last 30 days' ≥C flares that have no region; None if no flares."""
    return query_scalar(
        session,
        "SELECT avg((noaa_ar IS NULL)::integer)::float8 FROM flare "
        "WHERE peak_flux >= 1e-6 AND onset BETWEEN %(since)s AND %(now)s",
        since=now - 30 * DAY,
        now=now,
    )


def measure_database_bytes(session: Session) -> int:
    return query_scalar(session, "SELECT pg_database_size(current_database())")


def count_saved_responses(session: Session) -> dict[str, int]:
    """Count the saved failed responses, by feed name."""
    return dict(
        execute_sql(session, "SELECT feed, count(*) FROM kept_reply GROUP BY feed").fetchall()
    )


def record_job_attempt(session: Session, job: Job, now: datetime, error: str | None = None) -> None:
    """Record an attempt, as successful if `error` is None. The write lock is not required."""
    execute_sql(
        session,
        "INSERT INTO job_state AS old VALUES (%(job)s, %(now)s, %(succeeded_at)s, %(error)s) "
        "ON CONFLICT (job) DO UPDATE SET attempted_at = excluded.attempted_at, "
        "succeeded_at = coalesce(excluded.succeeded_at, old.succeeded_at), error = excluded.error",
        job=job,
        now=now,
        succeeded_at=None if error else now,
        error=error,
    )


def register_job(session: Session, job: Job, now: datetime) -> None:
    """Record that `job` has started, so that a missing heartbeat fails the health check."""
    execute_sql(
        session,
        "INSERT INTO job_state (job, attempted_at) VALUES (%(job)s, %(now)s) "
        "ON CONFLICT (job) DO UPDATE SET attempted_at = excluded.attempted_at",
        job=job,
        now=now,
    )


def unregister_job(session: Session, job: Job) -> None:
    """Delete the state of `job` on clean shutdown."""
    execute_sql(session, "DELETE FROM job_state WHERE job = %(job)s", job=job)


def save_process_errors(
    session: Session, host: str, errors: Mapping[str, str], now: datetime
) -> None:
    """Replace the stored errors of the `serve` components on `host`. `errors` is keyed by name."""
    prefix = f"{_PROCESS_PREFIX}{host}: "
    execute_sql(session, "DELETE FROM job_state WHERE starts_with(job, %(prefix)s)", prefix=prefix)
    for name, error in errors.items():
        execute_sql(
            session,
            "INSERT INTO job_state (job, attempted_at, error) VALUES (%(job)s, %(now)s, %(error)s)",
            job=prefix + name,
            now=now,
            error=error,
        )


def load_process_errors(session: Session) -> list[ProcessError]:
    rows = execute_sql(
        session,
        "SELECT job, attempted_at, error FROM job_state WHERE starts_with(job, %(prefix)s) ORDER BY job",
        prefix=_PROCESS_PREFIX,
    )
    errors = []
    for job, reported_at, error in rows:
        host, _, name = job.removeprefix(_PROCESS_PREFIX).partition(": ")
        errors.append(ProcessError(host, name, reported_at, error))
    return errors


def load_job_states(session: Session) -> dict[str, JobRunState]:
    query = "SELECT job, attempted_at, succeeded_at, error FROM job_state"
    return {job: JobRunState(*values) for job, *values in execute_sql(session, query)}


def load_daily_features(
    session: Session, mode: str, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Return as_of, model_id, scope and a dict of features, for each case of the daily runs."""
    rows = execute_sql(
        session,
        "SELECT moment, model_id, CASE WHEN noaa_ar IS NULL THEN 'disk' ELSE 'region' END, features "
        "FROM issue JOIN issue_input ON issue_id = id "
        "WHERE mode = %(mode)s AND schedule = 'daily' AND moment >= %(start)s AND moment < %(end)s",
        mode=mode,
        start=start,
        end=end,
    )
    return pd.DataFrame(rows.fetchall(), columns=["as_of", "model_id", "scope", "features"])


def load_daily_outcomes(
    session: Session, mode: str, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Return the daily 24 h forecasts that start in [start, end) and have a known outcome."""
    return query_frame(
        session,
        "SELECT valid_from, scope, threshold, probability, observed FROM forecast_outcome "
        "WHERE forecaster = %(forecaster)s AND mode = %(mode)s AND schedule = 'daily' "
        "AND window_hours = 24 AND observed IS NOT NULL "
        "AND valid_from >= %(start)s AND valid_from < %(end)s",
        forecaster=FLARECAST,
        mode=mode,
        start=start,
        end=end,
    )


def list_drifts_since(session: Session, day: date) -> set[str]:
    """Return the names of the checks that have found drift on `day` or later."""
    query = "SELECT name FROM drift_check WHERE last_drift_on >= %(day)s"
    return {name for (name,) in execute_sql(session, query, day=day)}


def save_drift_results(session: Session, results: Iterable[DriftResult]) -> None:
    for result in results:
        row = session.get(DriftCheck, result.name) or DriftCheck.model_validate(result)
        row.sqlmodel_update(result.model_dump())
        if result.drifting:
            row.last_drift_on = result.checked_on
        session.add(row)
