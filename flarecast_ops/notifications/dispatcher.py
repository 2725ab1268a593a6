"""The delivery loop: it claims outbox rows, runs each attempt in a thread, and records the result.

Only the loop's own thread uses the database, with one transaction for all the attempts that have
finished. A row is claimed only when a connection is ready for it, so a new and more severe message
goes next.
"""

import threading
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from queue import Empty, SimpleQueue

from flarecast_ops.core.time import Clock
from flarecast_ops.db.database import Database, Session
from flarecast_ops.notifications.attempts import (
    INITIAL_BACKOFF,
    MAX_ATTEMPTS,
    DeliveryFailure,
    compute_backoff,
)
from flarecast_ops.notifications.channels import send_to_channel
from flarecast_ops.notifications.messages import DeliveryState, MessageContent, MessageKind
from flarecast_ops.notifications.queued_email import send_queued_email
from flarecast_ops.notifications.repository.claims import (
    Claim,
    DueFilter,
    claim_next_message,
    count_due_messages,
    defer_recipient,
    expire_messages,
    finish_claim,
    record_server_error,
    release_stale_claims,
    requeue_claims,
)
from flarecast_ops.notifications.repository.outbox import count_waiting_messages, load_content
from flarecast_ops.notifications.repository.subscribers import ensure_signing_key, find_channel
from flarecast_ops.notifications.smtp import SmtpConnection
from flarecast_ops.notifications.smtp_pool import STALL_SECONDS, SmtpPool
from flarecast_ops.settings import Settings

#: How often the loop looks for stalled tasks, and for rows that other processes have changed.
_POLL_INTERVAL_SECONDS = 0.25
#: Ends a task that a peer keeps alive by responding slowly, which socket timeouts do not detect.
_TASK_TIMEOUT_SECONDS = 75.0
_MAX_CONCURRENT_CHANNELS = 16


@dataclass
class DeliverySummary:
    sent_count: int = 0
    refused_count: int = 0
    waiting_count: int = 0
    #: An error of this pass that left messages waiting.
    error: str | None = None


@dataclass(eq=False)
class _Task:
    """The network I/O of one attempt or, without a claim, of opening an SMTP connection."""

    action: Callable[[], DeliveryFailure | None]
    claim: Claim | None = None
    connection: SmtpConnection | None = None
    started_at: float = 0

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.started_at


_Result = tuple[_Task, DeliveryFailure | None]


class Dispatcher:
    """Delivers the messages of `kinds`. Any number of dispatchers may share a database.

    If the database fails during `run`, the next call records the attempts that were in progress.
    """

    def __init__(
        self, database: Database, settings: Settings, clock: Clock, kinds: Collection[MessageKind]
    ) -> None:
        self._database, self._settings, self._clock, self._kinds = database, settings, clock, kinds
        self._name = f"sender {uuid.uuid4().hex}"
        self.wake_event = threading.Event()
        self.is_stopping = False
        #: None only interrupts the wait.
        self._results: SimpleQueue[_Result | None] = SimpleQueue()
        self._unrecorded_results: dict[Claim, DeliveryFailure | None] = {}
        self._tasks: set[_Task] = set()
        self._signing_key = ""
        self._due_by: datetime = clock()
        self._reset_pass()

    def _reset_pass(self) -> None:
        self._pool = SmtpPool(self._settings.smtp_connections)
        self._summary = DeliverySummary()
        self._contents: dict[int, MessageContent] = {}
        self._refused_emails: dict[Claim, str] = {}
        self._has_sent_email = False
        self._next_poll_at = 0.0

    def wake(self) -> None:
        """Make a running pass take up new messages and retries at once. This is thread-safe."""
        self.wake_event.set()
        self._results.put(None)

    def run(self) -> DeliverySummary:
        """Attempt each due message. A backoff that ends during the pass waits for a `wake`."""
        self.wake_event.clear()
        with self._database.transaction() as session:
            expire_messages(session, self._clock())
            is_idle = not (self._claims or self._unrecorded_results)
            if is_idle and not count_waiting_messages(session, self._kinds):
                with suppress(Empty):
                    while True:
                        self._results.get_nowait()
                return DeliverySummary()
            self._signing_key = ensure_signing_key(session)
        self._allow_retries()
        with self._database.acquire_job_lock(self._name):
            while self._dispatch():
                self._wait_for_result()
        return self._finish_pass()

    @property
    def _claims(self) -> list[Claim]:
        return [task.claim for task in self._tasks if task.claim]

    def _allow_retries(self) -> None:
        self._due_by, self._next_poll_at = self._clock(), 0.0
        self._pool.error = None if self._settings.smtp_url else "FLARECAST_SMTP_URL is not set."

    def _dispatch(self) -> bool:
        """Record the finished attempts and start new tasks. Return whether any work remains."""
        if self.wake_event.is_set():
            self.wake_event.clear()
            self._allow_retries()
        now = self._clock()
        channel_tasks: list[_Task] = []
        has_due_email = False
        with self._database.transaction() as session:
            postponed_results = {
                claim: failure
                for index, (claim, failure) in enumerate(self._unrecorded_results.items())
                if not self._record_result(session, claim, failure, now, wait=index == 0)
            }
            is_poll_due = time.monotonic() >= self._next_poll_at or not self._claims
            if is_poll_due:
                release_stale_claims(session, self._name, [*self._claims, *postponed_results])
                expire_messages(session, now)
                self._next_poll_at = time.monotonic() + _POLL_INTERVAL_SECONDS
            if not self.is_stopping:
                due_email = DueFilter(self._kinds, True, now, self._due_by)
                email_tasks, has_due_email = self._prepare_email_tasks(session, due_email)
                for task in email_tasks:  # The row locks protect these claims until the commit.
                    self._start_task(task)
                if is_poll_due:
                    due_channels = DueFilter(self._kinds, False, now, self._due_by)
                    channel_tasks = self._prepare_channel_tasks(session, due_channels)
        self._unrecorded_results = postponed_results
        for task in channel_tasks:  # Only now are their claims committed.
            self._start_task(task)
        return bool(self._claims or postponed_results) or has_due_email

    def _prepare_email_tasks(self, session: Session, due: DueFilter) -> tuple[list[_Task], bool]:
        """Return the tasks to start, and whether any email waits for a connection."""
        if self._pool.error:
            if count_due_messages(session, due, limit=1):
                record_server_error(session, due, self._pool.error)
                self._summary.error = self._pool.error
            return [], False
        tasks: list[_Task] = []
        for connection in self._pool.idle_connections:
            if (claim := claim_next_message(session, self._name, due)) is None:
                return tasks, False
            if claim in self._claims:  # Its attempt started in a transaction that then failed.
                continue
            content = self._load_content(session, claim)
            action = partial(
                send_queued_email, connection, self._settings, claim, content, self._signing_key
            )
            tasks.append(_Task(action, claim, connection))
        free_count = self._pool.free_count
        if not free_count and (tasks or self._claims):
            return tasks, True
        due_count = count_due_messages(session, due, limit=2 * self._settings.smtp_connections)
        assert self._settings.smtp_url
        for _ in range(min(free_count, due_count - self._pool.opening_count)):
            connection = SmtpConnection(self._settings.smtp_url.get_secret_value())
            tasks.append(_Task(connection.open, connection=connection))
        return tasks, due_count > 0

    def _prepare_channel_tasks(self, session: Session, due: DueFilter) -> list[_Task]:
        active_count = sum(
            task.connection is None and task.elapsed_seconds < STALL_SECONDS for task in self._tasks
        )
        tasks = []
        for _ in range(_MAX_CONCURRENT_CHANNELS - active_count):
            if (claim := claim_next_message(session, self._name, due)) is None:
                break
            if endpoint := find_channel(session, claim.address):
                content = self._load_content(session, claim)
                action = partial(send_to_channel, endpoint, content, claim.message_id)
                tasks.append(_Task(action, claim))
        return tasks

    def _load_content(self, session: Session, claim: Claim) -> MessageContent:
        if claim.sequence not in self._contents:
            self._contents[claim.sequence] = load_content(session, claim.key)
        return self._contents[claim.sequence]

    def _start_task(self, task: _Task) -> None:
        def run_task() -> None:
            try:
                failure = task.action()
            except Exception as error:  # Its message could contain a channel's URL.
                failure = DeliveryFailure(
                    f"The attempt failed with {type(error).__name__}.",
                    is_server_error=task.claim is None,
                )
            self._results.put((task, failure))

        task.started_at = time.monotonic()
        self._tasks.add(task)
        if task.connection:
            self._pool.mark_busy(task.connection)
        threading.Thread(target=run_task, daemon=True).start()

    def _wait_for_result(self) -> None:
        overdue_tasks = [t for t in self._tasks if t.elapsed_seconds > _TASK_TIMEOUT_SECONDS]
        if overdue_tasks and self._results.empty():
            task = overdue_tasks[0]
            if task.connection:
                task.connection.abort()
            failure = DeliveryFailure(
                f"The server did not finish responding within {_TASK_TIMEOUT_SECONDS:g} s.",
                is_unresponsive=True,
                is_server_error=task.claim is None,
            )
            self._finish_task(task, failure)
            return
        with suppress(Empty):
            result = self._results.get(timeout=_POLL_INTERVAL_SECONDS)
            while True:
                if result and result[0] in self._tasks:
                    self._finish_task(*result)
                result = self._results.get_nowait()

    def _finish_task(self, task: _Task, failure: DeliveryFailure | None) -> None:
        self._tasks.remove(task)
        claim, connection = task.claim, task.connection
        if connection and failure and failure.is_server_error:
            self._pool.record_failure(connection, failure.error)
            self._next_poll_at = 0  # The poll releases the claim, and counts no attempt.
            return
        if claim is None:
            assert connection
            self._pool.mark_idle(connection)
            return
        self._unrecorded_results[claim] = failure
        if connection:
            self._pool.finish_attempt(connection, is_first_attempt=claim.attempt_number == 1)
            self._has_sent_email |= failure is None
            if failure and failure.is_permanent:
                self._refused_emails[claim] = failure.error
        else:
            self._next_poll_at = 0  # The poll claims the next message to a channel.

    def _record_result(
        self,
        session: Session,
        claim: Claim,
        failure: DeliveryFailure | None,
        now: datetime,
        *,
        wait: bool,
    ) -> bool:
        """Return whether the result was recorded. See `finish_claim` for `wait`."""
        next_attempt_at = None
        if failure is None:
            state = DeliveryState.SENT
        elif failure.is_permanent or claim.attempt_number >= MAX_ATTEMPTS:
            state = DeliveryState.REFUSED
        else:
            state, self._summary.error = DeliveryState.WAITING, failure.error
            if not (failure.is_disconnect and claim.attempt_number == 1):
                next_attempt_at = now + compute_backoff(claim.attempt_number)
        error = failure.error if failure else None
        if not finish_claim(
            session, claim, state, error, now=now, next_attempt_at=next_attempt_at, wait=wait
        ):
            return False
        self._summary.sent_count += state == DeliveryState.SENT
        self._summary.refused_count += state == DeliveryState.REFUSED
        if failure and failure.is_unresponsive:
            defer_recipient(session, claim.address, failure.error, now + INITIAL_BACKOFF)
        return True

    def _finish_pass(self) -> DeliverySummary:
        summary, refused_emails = self._summary, self._refused_emails
        # A server that refused several addresses and accepted none is probably misconfigured.
        refused_addresses = {claim.address for claim in refused_emails}
        is_server_fault = len(refused_addresses) > 1 and not self._has_sent_email
        self._pool.close()
        self._tasks.clear()
        self._reset_pass()
        with self._database.transaction() as session:
            if is_server_fault:
                backoff = compute_backoff(min(claim.attempt_number for claim in refused_emails))
                requeue_claims(session, refused_emails, self._clock() + backoff)
                summary.refused_count -= len(refused_emails)
                summary.error = next(iter(refused_emails.values()))
            summary.waiting_count = count_waiting_messages(session, self._kinds)
        if not summary.waiting_count:
            summary.error = None
        return summary
