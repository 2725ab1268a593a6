"""The scheduled flows. Each runs one of the service's jobs, and fails when that does."""

from flarecast_ops.flows.tasks import get_flow_run_name, run_job
from prefect import flow
from prefect.client.schemas.objects import State

from flarecast_ops.service.jobs import Service

_SECONDS_PER_MINUTE = 60


@flow(flow_run_name=get_flow_run_name, timeout_seconds=30 * _SECONDS_PER_MINUTE)
def ingest() -> State[None]:
    """Fetch every live feed, update flares, history and outcomes, and retry queued messages."""
    return run_job(Service.run_ingest)


@flow(flow_run_name=get_flow_run_name, timeout_seconds=30 * _SECONDS_PER_MINUTE)
def hourly_update() -> State[None]:
    """Issue the rolling forecast, write the pages, send what is due, and check health."""
    return run_job(Service.run_hourly_update)


@flow(flow_run_name=get_flow_run_name, timeout_seconds=180 * _SECONDS_PER_MINUTE)
def daily_forecast() -> State[None]:
    """Wait for the summary, issue the day's forecast, write the pages and send the bulletin."""
    return run_job(Service.run_daily_forecast)


@flow(flow_run_name=get_flow_run_name, timeout_seconds=180 * _SECONDS_PER_MINUTE)
def catch_up() -> State[None]:
    """Fetch late data, backfill gaps, and replay missed days."""
    return run_job(Service.run_catch_up)


# The next scheduled run is a month later, so the retry delay allows for a database restart.
@flow(
    flow_run_name=get_flow_run_name,
    timeout_seconds=120 * _SECONDS_PER_MINUTE,
    retries=1,
    retry_delay_seconds=10 * _SECONDS_PER_MINUTE,
)
def retrain() -> State[None]:
    """Train a challenger, and promote it if it passes the promotion test."""
    return run_job(Service.run_retrain)


@flow(flow_run_name=get_flow_run_name, timeout_seconds=60 * _SECONDS_PER_MINUTE)
def clean_up() -> State[None]:
    """Delete the bodies of expired messages."""
    return run_job(Service.run_clean_up)


@flow(flow_run_name=get_flow_run_name, timeout_seconds=120 * _SECONDS_PER_MINUTE)
def backup() -> State[None]:
    """Write the day's backup, verify it, and delete the oldest ones."""
    return run_job(Service.run_backup)
