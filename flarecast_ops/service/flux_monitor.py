"""The flux monitor: fetches the X-ray flux, sends alerts, and starts the work that follows a flare.

The polling thread only fetches, stores and enqueues, and never waits for the database's write lock.
All other work is done by workers, for which it waits briefly or not at all.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from flarecast_ops.core.time import MINUTE, Clock, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UnavailableError
from flarecast_ops.ingestion.live_flux import ingest_latest_flux, locate_flare_events
from flarecast_ops.ingestion.repository.feeds import load_clock_offset
from flarecast_ops.monitoring.checks import check_clock
from flarecast_ops.monitoring.repository import Job, record_job_attempt
from flarecast_ops.notifications.channels import load_apprise
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from flarecast_ops.notifications.messages import ALERT_KINDS
from flarecast_ops.notifications.repository.subscribers import has_channels
from flarecast_ops.notifications.sender import MessageSender
from flarecast_ops.nowcasting import absorption
from flarecast_ops.nowcasting.issue import issue_live_nowcasts, warm_up_nowcasts
from flarecast_ops.observations.flux_repository import load_readings
from flarecast_ops.observations.repository import get_latest_flux_time
from flarecast_ops.service.polling import POLLING_LOOKBACK, is_flux_rising_fast
from flarecast_ops.service.post_flare_process import PostFlareLauncher
from flarecast_ops.service.worker import Worker, run_and_catch
from flarecast_ops.settings import Settings
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.sources.http import RetryPolicy

log = logging.getLogger(__name__)

#: Short, because the next poll is a minute later at most.
FLUX_RETRY_POLICY = RetryPolicy(timeout_seconds=12, max_attempts=2)
#: At the fast rate, the next poll is the retry, so that a hung satellite cannot slow the polling.
_SINGLE_ATTEMPT_POLICY = replace(FLUX_RETRY_POLICY, max_attempts=1)
#: The ratio of the normal polling interval to the fast one.
_FAST_POLLING_RATIO = 4
#: The monitor reports an error when fetches fail and the flux is older than this. A stale response
#: counts as a failed fetch.
_MAX_FLUX_AGE = 10 * MINUTE
#: How long an alert waits for its nowcast. The first one is allowed time to load the model.
_NOWCAST_TIMEOUT_SECONDS, _FIRST_NOWCAST_TIMEOUT_SECONDS = 2.0, 5.0
#: How long a summary waits for the region lookup.
_LOOKUP_TIMEOUT_SECONDS = 2.0
_STOP_TIMEOUT_SECONDS = 5
#: A poll that takes longer than this has hung, and the supervisor restarts the process. The first
#: poll is allowed longer, since it may fetch a week of flux and load libraries.
POLL_TIMEOUT_SECONDS = 35
FIRST_POLL_TIMEOUT_SECONDS = 180


def check_flux(
    database: Database, settings: Settings, now: Clock, retry_policy: RetryPolicy | None = None
) -> str | None:
    """Poll once, send the alerts and write the pages. Return the fetch error, if any."""
    send_alerts = partial(send_queued_messages, database, settings, now, ALERT_KINDS)
    poller = _FluxPoller(database, settings, now, on_enqueued=send_alerts)
    with poller.nowcast_worker, poller.lookup_worker:
        poller.nowcast_worker.wake()
        error = poller.poll(retry_policy or FLUX_RETRY_POLICY)
    send_alerts()
    if poller.nowcast_worker.error:
        log.warning("%s", poller.nowcast_worker.error)
    write_front_page(database, settings.site_directory, now())
    return error


class _FluxPoller:
    """The steps of one poll. The caller starts and stops the two workers."""

    def __init__(
        self, database: Database, settings: Settings, now: Clock, on_enqueued: Callable[[], object]
    ) -> None:
        self._database, self._settings, self._now = database, settings, now
        self._on_enqueued = on_enqueued
        self._nowcast_timeout_seconds = _FIRST_NOWCAST_TIMEOUT_SECONDS
        self._is_model_loaded = self._is_clock_checked = False
        self.nowcast_worker = Worker("Nowcasting", self._issue_nowcasts)
        # A failed fetch is not the monitor's error: health reports that feed's hourly fetch.
        self.lookup_worker = Worker(
            "Looking up regions",
            lambda: locate_flare_events(database, settings, now(), _SINGLE_ATTEMPT_POLICY),
        )

    def poll(self, retry_policy: RetryPolicy, *, should_look_up_regions: bool = True) -> str | None:
        """Fetch the flux and enqueue what is due. Return the fetch error, if any.

        Raises:
            UnavailableError: The clock is skewed, which would expire messages and misdate pages.
        """
        error = ingest_latest_flux(
            self._database,
            self._settings,
            self._now(),
            retry_policy,
            # An exception must not lose the other satellite's readings. The next call raises it.
            on_stored=partial(run_and_catch, "Enqueueing alerts", self._enqueue_urgent_messages),
        )
        self._enqueue_urgent_messages()  # another process may have stored the flux
        if should_look_up_regions:
            self.lookup_worker.wake_and_wait(_LOOKUP_TIMEOUT_SECONDS)
        enqueue_flare_alerts(self._database, self._settings, self._now())
        return error

    def _enqueue_urgent_messages(self) -> None:
        self._require_correct_clock()
        self._is_clock_checked = True
        self.nowcast_worker.wake_and_wait(self._nowcast_timeout_seconds)
        self._nowcast_timeout_seconds = _NOWCAST_TIMEOUT_SECONDS
        if enqueue_flare_alerts(self._database, self._settings, self._now(), defer_endings=True):
            self._on_enqueued()

    def _require_correct_clock(self) -> None:
        with self._database.read_transaction() as session:
            clock_offset = load_clock_offset(session, self._now())
        if clock_offset is not None and not (clock_check := check_clock(clock_offset)).ok:
            raise UnavailableError(clock_check.text)

    def _issue_nowcasts(self) -> None:
        if not self._is_model_loaded:
            warm_up_nowcasts(self._database, self._now())
            self._is_model_loaded = True
        if self._is_clock_checked:  # the first run only loads the model, during the first fetch
            issue_live_nowcasts(self._database, self._now())


class FluxMonitor:
    """A context manager that polls the flux in a background thread.

    It polls every `interval_seconds`, and four times as often while the flux is rising above C5.
    """

    def __init__(
        self,
        database: Database,
        settings: Settings,
        now: Clock = get_current_time,
        interval_seconds: float = 60,
    ) -> None:
        self._database, self._now, self._interval_seconds = database, now, interval_seconds
        self._stopping = threading.Event()
        self._poll_deadline = math.inf
        self._is_polling_fast = False
        self._next_lookup_time = -math.inf
        self._poll_thread = threading.Thread(target=self._run_poll_loop, daemon=True)
        self._sender = MessageSender(database, settings, now)
        self._poller = _FluxPoller(database, settings, now, on_enqueued=self._sender.wake)
        self._library_worker = Worker("Loading libraries", self._load_libraries)
        self._follow_up_workers = [
            Worker(
                "Writing the front page",
                lambda: write_front_page(database, settings.site_directory, now()),
            ),
            Worker(
                "Forecasting after a flare",
                PostFlareLauncher(database, settings, now, self._sender.wake).launch_if_due,
            ),
            self._library_worker,
        ]
        self._workers = [
            *self._follow_up_workers,
            self._poller.nowcast_worker,
            self._poller.lookup_worker,
        ]

    @property
    def is_stalled(self) -> bool:
        """Whether the current poll is past its timeout, or the polling thread has exited."""
        return time.monotonic() > self._poll_deadline or not self._poll_thread.is_alive()

    def __enter__(self) -> "FluxMonitor":
        self._sender.__enter__()
        self._poller.nowcast_worker.wake()
        self._library_worker.wake()
        for thread in (*self._workers, self._poll_thread):
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the threads, allowing an in-flight message time to be marked as sent."""
        self._stopping.set()
        for worker in self._workers:
            worker.stop()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        self._sender.__exit__()
        for thread in (*self._workers, self._poll_thread):
            thread.join(max(deadline - time.monotonic(), 0))

    def _run_poll_loop(self) -> None:
        last_error, timeout_seconds = None, FIRST_POLL_TIMEOUT_SECONDS
        while not self._stopping.is_set():
            started_at = time.monotonic()
            self._poll_deadline = started_at + timeout_seconds
            error = run_and_catch("Checking the flux", self._poll_once)
            error = (
                error
                or self._sender.error
                or next((worker.error for worker in self._workers if worker.error), None)
            )
            error = (
                run_and_catch("Recording the heartbeat", partial(self._record_heartbeat, error))
                or error
            )
            if error != last_error:
                log.warning("%s", error or "The flux monitor has recovered.")
            last_error, timeout_seconds = error, POLL_TIMEOUT_SECONDS
            self._poll_deadline = math.inf
            interval_seconds = self._interval_seconds / (
                _FAST_POLLING_RATIO if self._is_polling_fast else 1
            )
            self._stopping.wait(started_at + interval_seconds - time.monotonic())

    def _poll_once(self) -> None:
        is_lookup_due = not self._is_polling_fast or time.monotonic() >= self._next_lookup_time
        if is_lookup_due:
            self._next_lookup_time = time.monotonic() + self._interval_seconds
        fetch_error = self._poller.poll(
            _SINGLE_ATTEMPT_POLICY if self._is_polling_fast else FLUX_RETRY_POLICY,
            should_look_up_regions=is_lookup_due,
        )
        self._sender.wake()
        for worker in self._follow_up_workers:
            worker.wake()
        now = self._now()
        with self._database.read_transaction() as session:
            latest_flux_time = get_latest_flux_time(session, now)
            readings = load_readings(session, now - POLLING_LOOKBACK, now)
        self._is_polling_fast = is_flux_rising_fast(readings)
        if fetch_error and (latest_flux_time is None or now - latest_flux_time > _MAX_FLUX_AGE):
            raise UnavailableError(
                f"no current flux, so flares cannot be detected ({fetch_error})."
            )

    def _load_libraries(self) -> None:
        """Import astropy, and Apprise if it is needed, so that no alert waits for them."""
        with self._database.read_transaction() as session:
            needs_apprise = has_channels(session)
        if needs_apprise:
            load_apprise()
        absorption.compute_subsolar_point(self._now())

    def _record_heartbeat(self, error: str | None) -> None:
        with self._database.transaction() as session:
            record_job_attempt(session, Job.FLUX_MONITOR, self._now(), error)
