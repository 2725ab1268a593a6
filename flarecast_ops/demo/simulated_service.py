"""The service's cycle, with the simulation in place of the feeds and files in place of email."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from flarecast_ops.core.time import DAY, MINUTE
from flarecast_ops.db.database import Database
from flarecast_ops.demo.observations import SimulatedObservations
from flarecast_ops.errors import UnavailableError
from flarecast_ops.forecasting.post_flare import find_uncounted_flares
from flarecast_ops.ingestion.repository.feeds import record_fetch_attempt
from flarecast_ops.ingestion.writer import open_observation_writer
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from flarecast_ops.notifications.messages import DeliveryState, MessageKind
from flarecast_ops.notifications.queued_email import serialize_queued_email
from flarecast_ops.notifications.repository.outbox import (
    load_waiting_messages,
    record_delivery_attempt,
)
from flarecast_ops.notifications.repository.subscribers import ensure_signing_key
from flarecast_ops.nowcasting.issue import issue_live_nowcasts
from flarecast_ops.observations.flux_storage import FLUX_LOCK, store_readings
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.service import forecast_steps, publish_steps
from flarecast_ops.service.steps import Step, StepContext, execute_step
from flarecast_ops.settings import Settings
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.sources.registry import LIVE_FEEDS


@dataclass(frozen=True)
class SavedEmail:
    created_at: datetime
    subject: str


class SimulatedService:
    """Advances the demo's database, messages and site from one time to a later one."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        observations: SimulatedObservations,
        start_time: pd.Timestamp,
    ) -> None:
        """Store the observations until `start_time`, which must be a whole minute."""
        self._database, self._settings, self._observations = database, settings, observations
        self._time = start_time
        self._forecast_hour: pd.Timestamp | None = None
        self._has_unpublished_forecast = False
        self.mail_directory = settings.home / "mail"
        #: The subscriber's emails, which are saved in `mail_directory` and not sent.
        self.emails: list[SavedEmail] = []
        for old_file in self.mail_directory.glob("*.eml"):
            old_file.unlink()
        self._store_readings(start_time.floor("D") - 3 * DAY, start_time + MINUTE)
        self._store_products(observations.start, start_time)

    def advance_to(self, now: pd.Timestamp) -> None:
        """Store what has been observed by `now`, then forecast and notify as `serve` does."""
        previous_time, self._time = self._time, max(now, self._time)
        is_new_hour = now.floor("h") != self._forecast_hour
        if now.floor("min") > previous_time:
            self._store_readings(previous_time.floor("min") + MINUTE, now.floor("min") + MINUTE)
        if is_new_hour or self._observations.has_new_flare_listing(previous_time, now):
            self._store_products(previous_time.floor("D") - DAY, now)
        issue_live_nowcasts(self._database, now)
        message_count = enqueue_flare_alerts(self._database, self._settings, now)

        context, steps = self._create_context(), []
        if is_new_hour:
            steps.append(forecast_steps.issue_daily_forecast(context, now.floor("D")))
            steps.append(forecast_steps.issue_hourly_forecast(context))
        with self._database.read_transaction() as session:
            if find_uncounted_flares(session, now):
                steps.append(forecast_steps.issue_post_flare_forecast(context))
        if steps:
            _execute_steps(*steps, publish_steps.queue_messages(context))
            self._forecast_hour, self._has_unpublished_forecast = now.floor("h"), True
        if steps or message_count:
            self._save_queued_emails()  # first, so that only the webhook's messages are sent
            send_queued_messages(self._database, self._settings, context.now)

    def write_pages(self) -> None:
        """Update the whole site after a new forecast, and otherwise only the front page."""
        if self._has_unpublished_forecast:
            _execute_steps(publish_steps.write_pages(self._create_context()))
            self._has_unpublished_forecast = False
        else:
            write_front_page(self._database, self._settings.site_directory, self._time)

    def _create_context(self) -> StepContext:
        return StepContext(self._database, self._settings, lambda: self._time)

    def _store_readings(self, start: pd.Timestamp, end: pd.Timestamp) -> None:
        with self._database.write_transaction(FLUX_LOCK) as session:
            store_readings(session, self._observations.simulate_readings(start, end))

    def _store_products(self, since: pd.Timestamp, now: pd.Timestamp) -> None:
        with open_observation_writer(self._database) as writer:
            writer.write_batches([self._observations.get_products(since, now)])
            for feed in LIVE_FEEDS:  # health then follows the simulation, as it would the feeds
                record_fetch_attempt(writer.session, feed.name, now, None, pd.Timedelta(0), None)

    def _save_queued_emails(self) -> None:
        """Save each queued email as an .eml file, and mark it as sent."""
        with self._database.transaction() as session:
            signing_key = ensure_signing_key(session)
            messages = load_waiting_messages(session, list(MessageKind), by_mail=True)
            for entry, content in messages:
                self.emails.append(SavedEmail(content.created_at, content.subject))
                write_atomically(
                    self.mail_directory / f"{len(self.emails):02}-{content.kind}.eml",
                    serialize_queued_email(self._settings, entry, content, signing_key),
                )
            entries = [entry for entry, _ in messages]
            record_delivery_attempt(session, entries, DeliveryState.SENT, None, self._time)


def _execute_steps(*steps: Step) -> None:
    for step in steps:
        if error := execute_step(step).error:
            raise UnavailableError(f"The demo could not {step.name}: {error}")
