import pytest

from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.repository import load_forecast_run
from flarecast_ops.notifications import smtp
from flarecast_ops.notifications.bulletins import build_bulletin_key, enqueue_bulletin
from flarecast_ops.notifications.delivery import DeliverySummary, send_queued_messages
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import discard_future_messages, enqueue_message
from flarecast_ops.notifications.outbox_status import MAX_QUEUE_AGE, load_outbox_status
from flarecast_ops.notifications.repository.outbox import requeue_refused_messages
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    run_cli,
    store_batches,
)
from tests.support.mailbox import (
    PASSWORD,
    QUOTED_PASSWORD,
    Mailbox,
    get_html,
    get_plain_text,
    subscribe_target,
)
from tests.support.webhook import SECRET

TODAY = NOW.floor("D")
RECIPIENTS = ["a@example.org", "b@example.org", "c@example.org"]
REGION_NUMBERS = range(14500, 14532)
GMAIL_CLIPPING_BYTES = 100_000


@pytest.fixture
def recipients(database):
    for address in RECIPIENTS:
        subscribe_target(database, address)


@pytest.fixture
def send_waiting(database, settings):
    return lambda now=NOW: send_queued_messages(database, settings(), lambda: now)


@pytest.fixture
def enqueue_text(database, settings, recipients):
    """Return a function that enqueues a short bulletin, which needs no forecast."""

    def enqueue_text(subject="test", addresses=RECIPIENTS, now=NOW):
        message = Message(subject, MessageKind.BULLETIN, subject, "text", now.floor("D") + DAY)
        with database.write_transaction("queue") as session:
            enqueue_message(
                session, settings(), message.encode_content(now, simulated=False), addresses
            )

    return enqueue_text


@pytest.fixture
def send_text(enqueue_text, send_waiting):
    def send_text():
        enqueue_text()
        return send_waiting()

    return send_text


@pytest.fixture
def send_bulletin(database, settings, recipients, send_waiting):
    """Return a function that enqueues and sends the real bulletin of a day with 32 regions."""
    regions = [
        (noaa_ar, 5 * index - 80, 20 + index**2) for index, noaa_ar in enumerate(REGION_NUMBERS)
    ]
    store_batches(
        database,
        make_summary_batch(TODAY, *regions),
        make_flare_batch(coverage=(TODAY - 40 * DAY, NOW)),
    )
    run_id = issue_forecast(database, TODAY, NOW).id
    with database.read_transaction() as session:
        forecast = load_forecast_run(session, run_id)

    def send_bulletin(now=NOW):
        enqueue_bulletin(database, settings(), forecast, now)
        return send_waiting(now)

    return send_bulletin


@pytest.fixture
def tls_mailbox(monkeypatch):
    with Mailbox(secure=True) as mailbox:
        for name, value in mailbox.environment.items():
            monkeypatch.setenv(name, value)
        yield mailbox


def load_status(database, now=NOW):
    with database.read_transaction() as session:
        return load_outbox_status(session, now)


def test_each_recipient_gets_one_email_over_starttls_with_login(send_text, tls_mailbox):
    assert send_text().sent_count == 3
    assert send_text().sent_count == 0
    expected_envelopes = [[address] for address in RECIPIENTS]
    assert sorted(envelope.rcpt_tos for envelope in tls_mailbox.received) == expected_envelopes
    assert sorted(message["To"] for message in tls_mailbox.messages) == RECIPIENTS
    assert len({message["Message-ID"] for message in tls_mailbox.messages}) == 3


def test_bulletin_has_text_html_and_inline_chart(send_bulletin, mailbox):
    send_bulletin()
    message = mailbox.messages[0]
    parts = [part for part in message.walk() if not part.is_multipart()]
    assert [part.get_content_type() for part in parts] == ["text/plain", "text/html", "image/png"]
    assert not any(part.defects for part in message.walk())
    assert message["List-Unsubscribe"].startswith("<mailto:desk@example.org?")
    html, chart = get_html(message), parts[-1]
    headline = message["Subject"].removesuffix(" (2026-12-01)")
    assert "flare risk" in headline
    assert headline in html
    assert f'src="cid:{chart["Content-ID"].strip("<>")}"' in html
    assert chart.get_content().startswith(b"\x89PNG")


def test_bulletin_with_many_regions_fits_email_client_limits(send_bulletin, mailbox):
    send_bulletin()
    message = mailbox.messages[0]
    html = get_html(message)
    assert "<style" not in html
    assert "border-collapse" in html  # The style sheet is inlined.
    assert len(html.encode()) < GMAIL_CLIPPING_BYTES
    assert all(str(noaa_ar) in get_plain_text(message) for noaa_ar in REGION_NUMBERS)


def test_retry_after_outage_keeps_message_id(send_text, send_waiting, mailbox, database):
    mailbox.stop()
    summary = send_text()
    assert summary.waiting_count == 3
    assert "127.0.0.1" in summary.error
    expected_ids = query_rows(database, "SELECT message_id FROM outbox")
    mailbox.start()
    assert send_waiting(NOW + HOUR).sent_count == 3
    assert sorted((message["Message-ID"],) for message in mailbox.messages) == sorted(expected_ids)


def test_refused_or_deferred_address_does_not_block_others(send_text, mailbox, database):
    mailbox.rcpt_replies = {RECIPIENTS[0]: "550 No such user", RECIPIENTS[1]: "450 Try later"}
    send_text()
    expected_states = {RECIPIENTS[0]: "refused", RECIPIENTS[1]: "waiting", RECIPIENTS[2]: "sent"}
    assert dict(query_rows(database, "SELECT address, state FROM outbox")) == expected_states


def test_refused_bulletin_is_retried_only_after_requeue(send_bulletin, mailbox, database):
    mailbox.rcpt_replies = {RECIPIENTS[0]: "550 No such user", RECIPIENTS[1]: "450 Try later"}
    send_bulletin()
    mailbox.rcpt_replies.clear()
    assert send_bulletin(NOW + HOUR).sent_count == 1
    assert mailbox.messages[-1]["To"] == RECIPIENTS[1]
    with database.write_transaction() as session:
        requeue_refused_messages(session, build_bulletin_key(TODAY))
    assert send_bulletin().sent_count == 1
    assert mailbox.messages[-1]["To"] == RECIPIENTS[0]


@pytest.mark.parametrize("reply", ["554 5.7.1 Access denied", "550 Relaying denied", "451 Busy"])
@pytest.mark.parametrize("smtp_command", ["RCPT", "DATA"])
def test_rejection_of_all_recipients_is_retried_as_server_fault(
    send_text, send_waiting, mailbox, database, reply, smtp_command
):
    if smtp_command == "RCPT":
        mailbox.rcpt_replies = dict.fromkeys(RECIPIENTS, reply)
    else:
        mailbox.on_message = lambda: reply
    assert send_text() == DeliverySummary(waiting_count=3, error=reply)
    status = load_status(database)
    assert (status.waiting_count, status.waiting_since, status.last_error) == (3, NOW, reply)
    (problem,) = status.problems
    assert all(value in problem for value in ("3 messages", "2026-12-01 12:00", reply))

    mailbox.rcpt_replies, mailbox.on_message = {}, lambda: None
    assert send_waiting(NOW + HOUR).sent_count == 3
    assert load_status(database, NOW + HOUR).problems == []


def test_policy_rejection_is_retried_and_redacts_recipient(send_text, mailbox, database):
    mailbox.rcpt_replies = {
        RECIPIENTS[0]: f"554 5.7.1 <{RECIPIENTS[0].upper()}>: Relay access denied"
    }
    assert send_text().waiting_count == 1
    (problem,) = load_status(database).problems
    assert "554 5.7.1 <recipient>: Relay access denied" in problem


def test_one_refused_address_is_healthy(send_text, mailbox, database):
    mailbox.rcpt_replies = {RECIPIENTS[0]: "550 5.1.1 No such user"}
    send_text()
    status = load_status(database)
    assert (status.refused_count, status.problems) == (1, [])


def test_greylisting_is_healthy_until_max_queue_age(send_text, mailbox, database):
    reply = "450 4.2.0 Greylisted"
    mailbox.rcpt_replies = {RECIPIENTS[2]: reply}
    send_text()
    assert load_status(database).problems == []
    (problem,) = load_status(database, NOW + MAX_QUEUE_AGE).problems
    assert reply in problem


def test_connection_failure_is_unhealthy_and_names_host(send_text, mailbox, database):
    mailbox.stop()
    send_text()
    (problem,) = load_status(database).problems
    assert "127.0.0.1" in problem


def test_expired_email_is_unhealthy_until_next_delivery(
    send_text, enqueue_text, send_waiting, mailbox, database
):
    mailbox.stop()
    send_text()
    after_expiry = TODAY + DAY + HOUR
    status = load_status(database, after_expiry)
    assert (status.waiting_count, status.expired_count) == (0, 3)
    (problem,) = status.problems
    assert "3 messages expired" in problem
    mailbox.start()
    enqueue_text(now=after_expiry)
    send_waiting(after_expiry)
    assert load_status(database, after_expiry).problems == []


def test_unattempted_email_is_unhealthy_after_an_hour(enqueue_text, mailbox, database):
    enqueue_text()
    assert load_status(database).problems == []
    status = load_status(database, NOW + HOUR)
    assert len(status.problems) == 1
    assert status.last_error is None


def test_delivery_reconnects_after_server_closes_connection(send_text, mailbox):
    replies = iter([None, "421 Too many messages for one connection"])
    mailbox.on_message = lambda: next(replies, None)
    assert send_text().sent_count == len(mailbox.received) == 3


def test_expired_bulletin_is_sent_only_on_request_and_labeled_past(
    send_bulletin, send_waiting, mailbox
):
    mailbox.stop()
    send_bulletin()
    mailbox.start()
    assert send_waiting(NOW + DAY).sent_count == 0
    assert send_bulletin(NOW + DAY).sent_count == 3
    assert mailbox.subjects[0].startswith("Past forecast for 2026-12-01")


def test_future_dated_bulletin_is_sent_again_on_its_day(send_bulletin, mailbox, database):
    send_bulletin()
    discard_future_messages(database, NOW)
    assert send_bulletin().sent_count == 0
    discard_future_messages(database, NOW - 20 * DAY)
    assert send_bulletin(NOW + HOUR).sent_count == 3
    assert len({message["Message-ID"] for message in mailbox.messages}) == 6


def test_removing_subscriber_deletes_their_waiting_email(enqueue_text, send_waiting, mailbox):
    enqueue_text()
    run_cli("subscribers", "remove", RECIPIENTS[1].upper())
    send_waiting()
    assert sorted(mailbox.recipients) == [RECIPIENTS[0], RECIPIENTS[2]]


def test_wrong_password_keeps_email_queued_and_is_not_stored(
    send_text, tls_mailbox, monkeypatch, database
):
    url = tls_mailbox.environment["FLARECAST_SMTP_URL"].replace(QUOTED_PASSWORD, "hunter2")
    monkeypatch.setenv("FLARECAST_SMTP_URL", url)
    summary = send_text()
    assert summary.waiting_count == 3
    assert "FLARECAST_SMTP_URL" in summary.error
    assert "hunter2" not in str(query_rows(database, "SELECT * FROM outbox"))


def test_rejected_login_reports_status_codes_but_not_reply_text(send_text, tls_mailbox):
    tls_mailbox.login_reply = f"550 5.7.30 Basic authentication is not supported: {PASSWORD}"
    summary = send_text()
    assert summary.waiting_count == 3
    assert "550 5.7.30" in summary.error
    assert PASSWORD not in summary.error


def test_remote_server_requires_tls(send_text, mailbox, monkeypatch):
    monkeypatch.setattr(smtp, "is_loopback", lambda _: False)
    assert "STARTTLS" in send_text().error
    assert mailbox.received == []


def test_remote_server_certificate_is_verified(
    send_text, send_waiting, tls_mailbox, monkeypatch, tmp_path
):
    monkeypatch.setattr(smtp, "is_loopback", lambda _: False)
    assert "CERTIFICATE_VERIFY_FAILED" in send_text().error
    tls_mailbox.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert send_waiting().sent_count == 3


@pytest.mark.usefixtures("send_bulletin")
def test_bulletin_command_enqueues_no_email_without_smtp_url(database):
    assert "FLARECAST_SMTP_URL" in run_cli("bulletin", "--date", TODAY.date(), "--send").stdout
    assert query_rows(database, "SELECT * FROM outbox") == []


def test_channel_failure_reports_name_and_status_but_not_url(
    database, enqueue_text, send_waiting, webhook, caplog
):
    caplog.set_level("DEBUG")
    channel_name = subscribe_target(database, webhook.url).address
    enqueue_text(addresses=[channel_name])
    webhook.status = 500
    send_waiting()
    (problem,) = load_status(database).problems
    outbox_dump = str(query_rows(database, "SELECT * FROM outbox"))
    webhook.status = 200
    send_waiting(NOW + HOUR)
    assert channel_name in problem
    assert " 500" in problem
    assert SECRET not in caplog.text + problem + outbox_dump
