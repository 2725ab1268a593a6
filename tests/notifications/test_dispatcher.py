"""The order of delivery, retries, connection limits, and concurrent or failing senders."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.errors import UnavailableError
from flarecast_ops.notifications import dispatcher, smtp_pool
from flarecast_ops.notifications.attempts import MAX_ATTEMPTS, MAX_BACKOFF, compute_backoff
from flarecast_ops.notifications.messages import MessageKind
from flarecast_ops.notifications.sender import MessageSender
from tests.support.helpers import NOW, query_scalar, run_sql
from tests.support.outbox import make_addresses
from tests.support.waiting import wait_until

FIRST, SECOND, THIRD = ADDRESSES = make_addresses(3)
SUPERSEDING = {"topic": "flare 1", "supersedes": frozenset({"flare 1"})}


@pytest.fixture
def sender(database, settings, mailbox):
    with MessageSender(database, settings(), lambda: NOW) as sender:
        yield sender
        mailbox.hanging_addresses.clear()


def wait_for(condition):
    """Wait for less than the SMTP timeout, so that a test cannot pass by outlasting a hang."""
    return wait_until(condition, timeout_seconds=25, interval_seconds=0.02)


def count_claims(database):
    return query_scalar(database, "SELECT count(claimed_by) FROM outbox")


def test_most_severe_is_sent_first_and_then_newest(outbox, mailbox):
    outbox.enqueue_message("bulletin", [FIRST], kind=MessageKind.BULLETIN, now=NOW)
    outbox.enqueue_message("old M1", [FIRST], severity=Severity.R1, now=NOW - HOUR)
    outbox.enqueue_message("X1", [FIRST], severity=Severity.R3, now=NOW - 2 * HOUR)
    outbox.enqueue_message("new M1", [FIRST], severity=Severity.R1, now=NOW)
    outbox.send()
    assert mailbox.subjects == ["X1", "new M1", "old M1", "bulletin"]


def test_severe_alert_enqueued_during_a_pass_goes_next(outbox, mailbox, monkeypatch):
    monkeypatch.setenv("FLARECAST_SMTP_CONNECTIONS", "1")
    outbox.enqueue_message("M1", make_addresses(20))

    def enqueue_during_fifth_message():
        if len(mailbox.received) == 4:
            outbox.enqueue_message("X1", ["x@example.org"], severity=Severity.R3)

    mailbox.on_message = enqueue_during_fifth_message
    assert outbox.send().sent_count == 21
    assert mailbox.subjects.index("X1") == 5


def test_superseded_message_is_dropped_only_for_the_new_recipients(outbox, mailbox):
    outbox.enqueue_message("other flare", [FIRST], topic="flare 2")
    outbox.enqueue_message("M1", [FIRST, SECOND], **SUPERSEDING)
    outbox.enqueue_message("M5", [FIRST], **SUPERSEDING)
    outbox.enqueue_message("M1", [FIRST, SECOND], **SUPERSEDING)  # A rerun must not supersede M5.
    outbox.send()
    expected = [(FIRST, "M5"), (FIRST, "other flare"), (SECOND, "M1")]
    assert sorted(zip(mailbox.recipients, mailbox.subjects, strict=True)) == expected


def test_message_superseded_during_a_failing_attempt_is_not_retried(outbox, mailbox):
    def supersede_and_reject():
        mailbox.on_message = lambda: None
        outbox.enqueue_message("M5", [FIRST], **SUPERSEDING)
        return "451 Try later"

    mailbox.on_message = supersede_and_reject
    outbox.enqueue_message("M1", [FIRST], **SUPERSEDING)
    outbox.send()
    outbox.send(NOW + HOUR)
    assert mailbox.subjects == ["M5"]


@pytest.mark.parametrize("reply", ["421 4.7.0 Try later", "530 5.7.0 Denied", "432 4.3.2 Busy"])
def test_connection_level_reply_to_one_recipient_delays_only_that_one(outbox, mailbox, reply):
    mailbox.rcpt_replies = {FIRST: reply}
    outbox.enqueue_message("X9", ADDRESSES)
    outbox.send()
    assert outbox.load_states("X9") == {FIRST: "waiting", SECOND: "sent", THIRD: "sent"}


@pytest.mark.parametrize(
    "reply", ["554 5.2.0 SubmissionQuotaExceededException", "550 5.1.1 Unknown", "552 Too large"]
)
def test_any_reply_to_data_is_retried(outbox, mailbox, reply):
    replies = iter([reply])
    mailbox.on_message = lambda: next(replies, None)
    outbox.enqueue_message("X1", ADDRESSES)
    assert (outbox.send().sent_count, outbox.send(NOW + MINUTE).sent_count) == (2, 1)


def test_status_5_2_0_for_a_recipient_is_retried(outbox, mailbox):
    mailbox.rcpt_replies = {FIRST: "554 5.2.0 Quota", SECOND: "550 5.2.1 Mailbox disabled"}
    outbox.enqueue_message("X1", ADDRESSES)
    outbox.send()
    assert outbox.load_states("X1") == {FIRST: "waiting", SECOND: "refused", THIRD: "sent"}


def test_retries_back_off(outbox, mailbox, database):
    mailbox.rcpt_replies = {FIRST: "450 Try later"}
    outbox.enqueue_message("X1", [FIRST])
    attempts_by_second = {}
    for second in (0, 29, 30, 89, 90):
        outbox.send(NOW + timedelta(seconds=second))
        attempts_by_second[second] = query_scalar(database, "SELECT attempts FROM outbox")
    assert attempts_by_second == {0: 1, 29: 1, 30: 2, 89: 2, 90: 3}


def test_retries_are_bounded(outbox, mailbox, database):
    mailbox.rcpt_replies = {FIRST: "450 Try later"}
    outbox.enqueue_message("X1", [FIRST])
    run_sql(database, f"UPDATE outbox SET attempts = {MAX_ATTEMPTS - 1}")
    assert outbox.send().refused_count == 1
    assert compute_backoff(MAX_ATTEMPTS) == MAX_BACKOFF


def test_backoff_set_by_a_fast_clock_is_ignored(outbox, mailbox):
    mailbox.rcpt_replies = {FIRST: "450 Try later"}
    outbox.enqueue_message("X1", [FIRST])
    outbox.send(NOW + DAY)
    mailbox.rcpt_replies.clear()
    assert outbox.send(NOW).sent_count == 1


@pytest.mark.parametrize("connection_count", [1, 4])
def test_configured_number_of_connections_is_used(outbox, mailbox, monkeypatch, connection_count):
    monkeypatch.setenv("FLARECAST_SMTP_CONNECTIONS", str(connection_count))
    monkeypatch.setattr(smtp_pool, "STALL_SECONDS", 60)
    wait_for(lambda: not mailbox.connections)  # The server probes itself when it starts.
    mailbox.delay_seconds, mailbox.peak_connection_count = 0.05, 0
    outbox.enqueue_message("M1", make_addresses(16))
    assert outbox.send().sent_count == 16
    assert mailbox.peak_connection_count == connection_count


@pytest.mark.parametrize(
    "excess_reply",
    [
        pytest.param(("220", "421 4.7.0 Too many connections"), id="greeting"),
        pytest.param(("220", None), id="no-greeting"),
        pytest.param(("250 OK", "421 4.7.0 Too many connections"), id="mail-from"),
        pytest.param(("354", "432 4.3.2 Concurrent connections limit exceeded"), id="data"),
    ],
)
def test_server_that_allows_one_connection_gets_everything_in_one_pass(
    outbox, mailbox, excess_reply
):
    wait_for(lambda: not mailbox.connections)
    mailbox.max_connections, mailbox.excess_reply, mailbox.delay_seconds = 1, excess_reply, 0.01
    addresses = make_addresses(15)
    outbox.enqueue_message("M1", addresses)
    assert outbox.send() == dispatcher.DeliverySummary(sent_count=15)
    assert sorted(mailbox.recipients) == addresses


def test_hanging_recipients_do_not_block_others(outbox, mailbox, sender, monkeypatch):
    monkeypatch.setattr(smtp_pool, "STALL_SECONDS", 0.1)
    addresses = make_addresses(8)
    mailbox.hanging_addresses = set(addresses[:4])  # More than there are connections.
    outbox.enqueue_message("X1", addresses)
    sender.wake()
    wait_for(lambda: len(mailbox.received) == 4)
    assert sorted(mailbox.recipients) == addresses[4:]


def test_attempt_is_aborted_at_the_total_timeout(outbox, mailbox, monkeypatch):
    monkeypatch.setattr(dispatcher, "_TASK_TIMEOUT_SECONDS", 1.5)
    mailbox.hanging_addresses = {FIRST}
    outbox.enqueue_message("M1", [FIRST])
    outbox.enqueue_message("X1", [FIRST])
    assert outbox.send().waiting_count == 2
    mailbox.hanging_addresses.clear()
    outbox.send(NOW + MINUTE)
    assert mailbox.subjects == ["X1", "M1"]


def test_alert_is_sent_during_a_hung_bulletin_pass_and_a_long_job(
    outbox, mailbox, database, sender
):
    mailbox.hanging_addresses = {FIRST}
    outbox.enqueue_message("bulletin", [FIRST], kind=MessageKind.BULLETIN)
    bulletin_thread = threading.Thread(target=outbox.send)
    bulletin_thread.start()
    wait_for(lambda: count_claims(database))
    with database.write_transaction():  # Retraining holds this lock.
        outbox.enqueue_message("X1", [SECOND])
        sender.wake()
        wait_for(lambda: mailbox.received)
    mailbox.hanging_addresses.clear()
    bulletin_thread.join()
    assert mailbox.subjects == ["X1", "bulletin"]


def test_concurrent_senders_send_each_message_once(outbox, mailbox):
    addresses = make_addresses(30)
    for subject in ("M1", "X1"):
        outbox.enqueue_message(subject, addresses)
    with ThreadPoolExecutor() as executor:
        summaries = list(executor.map(lambda _: outbox.send(), range(3)))
    assert sum(summary.sent_count for summary in summaries) == 60
    assert Counter(mailbox.recipients) == dict.fromkeys(addresses, 2)


def test_claim_is_void_once_its_sender_has_died(outbox, mailbox, database):
    outbox.enqueue_message("X1", [FIRST])
    run_sql(database, "UPDATE outbox SET claimed_by = 'sender 1'")
    with database.acquire_job_lock("sender 1"):
        assert outbox.send().sent_count == 0
    assert outbox.send().sent_count == 1


def test_result_whose_row_is_locked_is_recorded_later_and_sent_once(outbox, mailbox, monkeypatch):
    finish_claim, postponed_ids = dispatcher.finish_claim, set()

    def postpone_first_call(session, claim, *arguments, **options):
        is_postponed = claim.message_id not in postponed_ids
        postponed_ids.add(claim.message_id)
        return not is_postponed and finish_claim(session, claim, *arguments, **options)

    monkeypatch.setattr(dispatcher, "finish_claim", postpone_first_call)
    outbox.enqueue_message("X1", ADDRESSES)
    assert outbox.send().sent_count == len(ADDRESSES)
    assert sorted(mailbox.recipients) == ADDRESSES


def test_rollback_after_attempt_has_started_causes_no_duplicate(
    outbox, mailbox, sender, monkeypatch
):
    def fail_once_email_is_claimed(self, *_):
        if self._claims:
            raise UnavailableError("The database is down.")
        return []

    mailbox.hanging_addresses = {FIRST}
    outbox.enqueue_message("X1", [FIRST])
    with monkeypatch.context() as patch:
        patch.setattr(dispatcher, "_POLL_INTERVAL_SECONDS", 0.001)
        patch.setattr(dispatcher.Dispatcher, "_prepare_channel_tasks", fail_once_email_is_claimed)
        sender.wake()
        wait_for(lambda: sender.error)
    outbox.enqueue_message("M1", [SECOND], severity=Severity.INFO)
    sender.wake()
    wait_for(lambda: SECOND in mailbox.recipients)
    mailbox.hanging_addresses = set()
    wait_for(lambda: outbox.load_states("X1") == {FIRST: "sent"} and not mailbox.connections)
    assert sorted(mailbox.recipients) == [FIRST, SECOND]


def test_database_failure_after_acceptance_causes_no_duplicate(
    outbox, mailbox, sender, monkeypatch
):
    def raise_error(*_, **__):
        raise UnavailableError("The database is down.")

    outbox.enqueue_message("X1", ADDRESSES)
    with monkeypatch.context() as patch:
        patch.setattr(dispatcher, "finish_claim", raise_error)
        sender.wake()
        wait_for(lambda: sender.error)
    sender.wake()
    wait_for(lambda: set(outbox.load_states("X1").values()) == {"sent"} and not sender.error)
    assert sorted(mailbox.recipients) == ADDRESSES
