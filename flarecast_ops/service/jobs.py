"""The service's jobs. Each is an idempotent sequence of steps, called by `run` and by the flows.

A job continues after a failed step where it can, and returns one message for each failure.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.time import DAY, HOUR, MINUTE, Clock, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.forecasting.repository import find_first_live_day
from flarecast_ops.ingestion.repository.feeds import load_clock_offset, load_feed_states
from flarecast_ops.models.flare_model import has_no_inputs
from flarecast_ops.monitoring.checks import check_clock
from flarecast_ops.service import backup_steps, forecast_steps, ingest_steps, publish_steps
from flarecast_ops.service.steps import Step, StepContext, StepExecutor, execute_steps_directly
from flarecast_ops.settings import Settings
from flarecast_ops.sources.http import RetryPolicy
from flarecast_ops.sources.registry import LIVE_FEEDS

_SUMMARY_POLL_INTERVAL = 5 * MINUTE
#: Older gaps are left to the `backfill` command.
_MAX_CATCH_UP_AGE = 730 * DAY


@dataclass(frozen=True)
class Service:
    database: Database
    settings: Settings
    now: Clock = get_current_time
    sleep: Callable[[float], None] = time.sleep
    #: Overrides each feed's own retry policy.
    retry_policy: RetryPolicy | None = None
    executor: StepExecutor = execute_steps_directly

    @property
    def context(self) -> StepContext:
        return StepContext(self.database, self.settings, self.now, self.retry_policy)

    def run_ingest(self) -> list[str]:
        """Fetch every live feed and retry queued messages. Fail if any required feed fails."""
        errors = ingest_steps.ingest_feeds(self.context, self.executor)
        if clock_errors := self._get_clock_errors():
            return clock_errors
        failures = [
            f"{feed.name} failed: {errors[feed.name]}"
            for feed in LIVE_FEEDS
            if feed.required and feed.name in errors
        ]
        return failures + self._run_steps(publish_steps.send_messages(self.context))

    def run_daily_forecast(self) -> list[str]:
        """Wait for the day's summary until its deadline, then forecast and publish."""
        failures = self._refresh_inputs()
        while not self._get_clock_errors() and self._is_summary_pending():
            self.sleep(_SUMMARY_POLL_INTERVAL.total_seconds())
            failures = self._refresh_inputs()
        return self._get_clock_errors() or failures + self._forecast_and_publish()

    def run_hourly_update(self) -> list[str]:
        """Forecast and publish all that is due, a missed daily forecast included. Fail if unhealthy."""
        failures = self._refresh_inputs_if_due()
        failures = self._get_clock_errors() or failures + self._forecast_and_publish()
        health_problems = self.report_health()
        return failures or health_problems

    def run_live_cycle(self) -> list[str]:
        """Ingest, check the flux, forecast and publish. Missing inputs are not a failure."""
        failures = self._refresh_inputs()
        if clock_errors := self._get_clock_errors():
            return clock_errors
        if not (failures and self.is_awaiting_first_inputs()):
            failures += self._run_steps(publish_steps.check_xray_flux(self.context))
        return failures + self._forecast_and_publish()

    def run_post_flare_update(self) -> list[str]:
        """Forecast from the stored inputs and publish. The flux monitor sends the messages."""
        if self.is_awaiting_first_inputs():
            return []
        return self._get_clock_errors() or self._run_steps(
            forecast_steps.issue_post_flare_forecast(self.context),
            publish_steps.write_pages(self.context),
            publish_steps.queue_messages(self.context),
        )

    def is_awaiting_first_inputs(self) -> bool:
        """Check whether nothing has been issued live, and a forecast now would have no inputs."""
        with self.database.read_transaction() as session:
            if find_first_live_day(session):
                return False
            cases = load_cases(session, pd.DatetimeIndex([self.now().floor("h")]))
        return bool(has_no_inputs(cases.disk).all())

    def report_health(self) -> list[str]:
        (result,) = self.executor([publish_steps.report_health(self.context)])
        return [f"The service is unhealthy. {result.error}"] if result.error else []

    def run_catch_up(self, time_budget_seconds: float = HOUR.total_seconds()) -> list[str]:
        """Backfill gaps since the first live day, within the time budget, then replay missed days."""
        if clock_errors := self._verify_clock():
            return clock_errors
        with self.database.acquire_job_lock("catch-up", wait=False) as is_acquired:
            if not is_acquired:
                return []
            first_day = self._get_catch_up_start()
            return self._run_steps(
                ingest_steps.backfill_gaps(self.context, first_day, time_budget_seconds),
                forecast_steps.replay_missed_days(self.context, first_day),
            )

    def run_retrain(self) -> list[str]:
        return self._verify_clock() or self._run_steps(
            forecast_steps.retrain_forecast_model(self.context, self.now().floor("D")),
            forecast_steps.retrain_nowcast(self.context, self.now().floor("D")),
        )

    def run_clean_up(self) -> list[str]:
        return self._verify_clock() or self._run_steps(
            publish_steps.delete_expired_content(self.context)
        )

    def run_backup(self) -> list[str]:
        # A file that a fast clock dated would later be taken for that day's backup.
        return self._get_clock_errors() or self._run_steps(
            backup_steps.back_up_database(self.context, self.now().floor("D"))
        )

    def _forecast_and_publish(self) -> list[str]:
        if self.is_awaiting_first_inputs():
            # A live run is permanent, so a misconfigured installation must not issue climatology.
            return [
                *self._run_steps(publish_steps.send_messages(self.context)),
                "No forecast was issued: this installation has no region summary or flare catalog "
                "yet. Find the cause with `flarecast-ops check`.",
            ]
        day = forecast_steps.get_forecast_day(self.database, self.now())
        return self._run_steps(
            forecast_steps.issue_daily_forecast(self.context, day),
            forecast_steps.issue_hourly_forecast(self.context),
            forecast_steps.issue_post_flare_forecast(self.context),
            forecast_steps.check_drift(self.context),
            publish_steps.write_pages(self.context),
            publish_steps.queue_messages(self.context),
            publish_steps.send_messages(self.context),
        )

    def _is_summary_pending(self) -> bool:
        now = self.now()
        return forecast_steps.get_forecast_day(self.database, now) < now.floor("D")

    def _get_catch_up_start(self) -> pd.Timestamp:
        today = self.now().floor("D")
        with self.database.read_transaction() as session:
            first_live_day = find_first_live_day(session) or today
        return max(min(first_live_day, today), today - _MAX_CATCH_UP_AGE)

    def _refresh_inputs(self) -> list[str]:
        """Ingest the feeds. Forecasts can omit inputs, so this fails only if every feed fails."""
        errors = ingest_steps.ingest_feeds(self.context, self.executor)
        if len(errors) < len(LIVE_FEEDS):
            return []
        return [f"Every feed failed. {LIVE_FEEDS[0].name}: {errors[LIVE_FEEDS[0].name]}"]

    def _refresh_inputs_if_due(self) -> list[str]:
        """Wait for any running ingestion, then ingest unless every feed was tried in this hour.

        After a restart, the overdue flows start together in any order.
        """
        with self.database.acquire_job_lock("ingest"), self.database.read_transaction() as session:
            states = load_feed_states(session)
        now = self.now()
        is_fresh = all(
            feed.name in states and now.floor("h") <= states[feed.name].attempted_at <= now
            for feed in LIVE_FEEDS
        )
        return [] if is_fresh else self._refresh_inputs()

    def _verify_clock(self) -> list[str]:
        """Measure clock skew from the `Date` headers of a recent fetch."""
        self._refresh_inputs_if_due()
        return self._get_clock_errors()

    def _get_clock_errors(self) -> list[str]:
        """Return the clock skew error, if any. Unknown skew does not stop the job."""
        with self.database.read_transaction() as session:
            clock_offset = load_clock_offset(session, self.now())
        result = check_clock(clock_offset)
        return [] if clock_offset is None or result.ok else [result.text]

    def _run_steps(self, *steps: Step) -> list[str]:
        """Run `steps` one after another, and return a message for each failure."""
        failures = []
        for step in steps:
            (result,) = self.executor([step])
            if result.error:
                failures.append(f"Could not {step.name}: {result.error}")
        return failures
