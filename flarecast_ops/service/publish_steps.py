"""Steps that publish forecasts: pages, messages, and the operator's health mail.

Each step reads its pending work from the database, so it also completes what an earlier run left.
"""

import pandas as pd

from flarecast_ops.core.text import format_count
from flarecast_ops.core.time import MAX_CLOCK_SKEW
from flarecast_ops.forecasting.repository import find_forecast_run, find_newest_forecast_run
from flarecast_ops.ingestion.repository.feeds import load_clock_offset
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.monitoring.repository import Job
from flarecast_ops.notifications.bulletins import (
    enqueue_bulletin,
    enqueue_correction,
    is_bulletin_due,
)
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from flarecast_ops.notifications.health_alerts import enqueue_health_alert
from flarecast_ops.notifications.outbox import purge_old_messages
from flarecast_ops.notifications.outbox_status import load_outbox_status
from flarecast_ops.service.flux_monitor import check_flux
from flarecast_ops.service.steps import StepContext, StepResult, define_step, record_job_outcome
from flarecast_ops.site.build import update_site


@define_step("check the flux")
def check_xray_flux(context: StepContext) -> StepResult:
    """Run one check of the flux monitor. A failed fetch is a feed error, which health reports."""
    error = check_flux(context.database, context.settings, context.now, context.retry_policy)
    return StepResult(error or "Checked the flux.")


@define_step("write the pages")
def write_pages(context: StepContext) -> StepResult:
    """Write every page that is missing or stale."""
    with record_job_outcome(context, Job.PAGES):
        with context.database.read_transaction() as session:
            daily_run = find_newest_forecast_run(session, context.now(), schedule="daily")
        # The day is passed explicitly because it is a replay if the service started before the
        # day's summary, and replays get no page by default.
        days = [daily_run.as_of] if daily_run else []
        update_site(context.database, context.settings.site_directory, context.now(), days=days)
    return StepResult("The site is up to date.")


@define_step("queue messages")
def queue_messages(context: StepContext) -> StepResult:
    """Add the forecast alerts, bulletin and correction that are due to the outbox."""
    database, settings, now = context.database, context.settings, context.now()
    today = now.floor("D")
    with database.read_transaction() as session:
        daily_run = find_forecast_run(session, today, now)
        newest_run = find_newest_forecast_run(session, now, mode="live")
    if newest_run:
        enqueue_forecast_alerts(database, settings, newest_run, now)
    if daily_run and is_bulletin_due(database, settings, today):
        enqueue_bulletin(database, settings, daily_run, now)
    if newest_run:
        enqueue_correction(database, settings, newest_run, now)
    with database.read_transaction() as session:
        waiting_count = load_outbox_status(session, now).waiting_count
    return StepResult(f"The outbox holds {format_count(waiting_count, 'message')}.")


# The outbox retries each message on every later run.
@define_step("send messages", retryable=False)
def send_messages(context: StepContext) -> StepResult:
    """Send the queued messages. Fail if the outbox is unhealthy, but not for one bad address."""
    summary = send_queued_messages(context.database, context.settings, context.now)
    with context.database.read_transaction() as session:
        problems = load_outbox_status(session, context.now()).problems
    return StepResult(
        f"{summary.sent_count} sent, {summary.refused_count} refused, "
        f"{summary.waiting_count} waiting.",
        error=" ".join(problems) or None,
    )


@define_step("check health", retryable=False)
def report_health(context: StepContext) -> StepResult:
    """Check health, and mail the operator if the service became unhealthy or recovered."""
    database, settings = context.database, context.settings
    with database.read_transaction() as session:
        status = check_health(session, settings, context.now())
        clock_offset = load_clock_offset(session, context.now())

    def get_corrected_time() -> pd.Timestamp:
        # A skewed clock would misdate the mail and expire every queued message.
        is_skewed = clock_offset is not None and abs(clock_offset) > MAX_CLOCK_SKEW
        return context.now() - clock_offset if is_skewed else context.now()

    if enqueue_health_alert(database, settings, status.problems, get_corrected_time()):
        send_queued_messages(database, settings, get_corrected_time)
    return StepResult(
        "Healthy." if status.healthy else "Unhealthy.",
        [
            {"Part": result.part, "OK": result.ok, "Finding": result.text}
            for result in status.findings
        ],
        error=" ".join(status.problems) or None,
    )


@define_step("delete expired message bodies")
def delete_expired_content(context: StepContext) -> StepResult:
    """Delete the bodies of expired messages, and delivery rows past their retention period."""
    purge_old_messages(context.database, context.now())
    return StepResult("Deleted expired message bodies and old delivery rows.")
