"""Announcements, retention, and the erasure of removed addresses."""

import pytest

from flarecast_ops.core.announcements import Announcement, Severity
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.db.announcements import load_announcements
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from flarecast_ops.notifications.health_alerts import enqueue_health_alert
from flarecast_ops.notifications.messages import AnnouncementDraft
from flarecast_ops.notifications.outbox import purge_old_messages
from flarecast_ops.notifications.subscribers import remove_subscriber
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import NOW, query_rows
from tests.support.mailbox import subscribe_target

pytestmark = pytest.mark.usefixtures("mailbox")

RECIPIENT = "duty@example.org"
DRAFT = AnnouncementDraft("flare 7 started", "X1 flare", "Public text.")
AFTER_RETENTION = NOW + 91 * DAY


def list_announcements(database, start=None, end=None, **filters):
    with database.read_transaction() as session:
        return load_announcements(session, start, end, **filters)


def test_variants_of_a_message_are_one_announcement(database, outbox):
    fields = {"severity": Severity.R3, "event_type": "flare.started", "flare_event_id": 7}
    outbox.enqueue_message("from M1", [RECIPIENT], announcement=DRAFT, **fields)
    outbox.enqueue_message("from X1", ["x@example.org"], announcement=DRAFT, **fields)
    assert list_announcements(database) == [
        Announcement(1, "flare", "flare.started", Severity.R3, "X1 flare", "Public text.", NOW, 7)
    ]


def test_announcements_are_filtered_by_time_and_event(database, outbox):
    for index in range(4):
        draft = AnnouncementDraft(str(index), str(index), "")
        now = NOW + index * HOUR
        outbox.enqueue_message(
            draft.key, [RECIPIENT], now=now, announcement=draft, flare_event_id=index % 2
        )

    def list_subjects(*interval, **filters):
        return [item.subject for item in list_announcements(database, *interval, **filters)]

    assert list_subjects(NOW + HOUR, NOW + 3 * HOUR) == ["1", "2"]
    assert list_subjects(flare_event_id=1) == ["1", "3"]


def test_announcements_omit_health_mail_and_subscriber_levels(database, settings, monkeypatch):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "ops@example.org")
    subscribe_target(database, RECIPIENT, "M:57")
    subscribe_target(database, "other@example.org", "M:56")
    assert enqueue_health_alert(database, settings(), ["Down."], NOW)
    enqueue_forecast_alerts(database, settings(), make_forecast_run(NOW, 0.6), NOW)
    assert [item.kind for item in list_announcements(database)] == ["alert"]
    table_text = str(query_rows(database, "TABLE announcement"))
    assert not any(value in table_text for value in ("57", "56", "@"))


def test_delivery_rows_go_after_90_days_and_the_announcement_stays(database, outbox):
    outbox.enqueue_message("old", [RECIPIENT], announcement=DRAFT)
    outbox.send()
    outbox.enqueue_message("89 days old", [RECIPIENT], now=NOW + 2 * DAY)
    purge_old_messages(database, AFTER_RETENTION)
    assert query_rows(database, "SELECT mailing_key FROM outbox") == [("89 days old",)]
    assert query_rows(database, "SELECT key FROM mailing") == [("89 days old",)]
    assert [item.text for item in list_announcements(database)] == [DRAFT.text]


def test_nothing_is_sent_again_after_its_delivery_rows_are_deleted(
    database, settings, outbox, monkeypatch
):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "ops@example.org")
    subscribe_target(database, RECIPIENT, "M:50")

    def send_all(now):
        outbox.enqueue_message("flare", [RECIPIENT], now=now, announcement=DRAFT)
        enqueue_health_alert(database, settings(), ["Down."], now)
        enqueue_forecast_alerts(database, settings(), make_forecast_run(now, 0.6), now)
        return outbox.send(now).sent_count

    assert send_all(NOW) == 3
    purge_old_messages(database, AFTER_RETENTION)
    assert query_rows(database, "TABLE outbox") == []
    assert send_all(AFTER_RETENTION) == 0
    assert enqueue_health_alert(database, settings(), [], AFTER_RETENTION)
    assert outbox.send(AFTER_RETENTION).sent_count == 1


def test_removal_erases_the_address_from_every_table(database, settings, outbox, mailbox):
    def find_tables_with_address():
        tables = query_rows(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {
            table for (table,) in tables if RECIPIENT in str(query_rows(database, f"TABLE {table}"))
        }

    subscribe_target(database, RECIPIENT, "M:50", flares="M1")
    enqueue_forecast_alerts(database, settings(), make_forecast_run(NOW, 0.6), NOW)
    outbox.send()
    mailbox.rcpt_replies = {RECIPIENT: f"450 <{RECIPIENT}> is greylisted"}
    outbox.enqueue_message("X1", [RECIPIENT])
    outbox.send()
    assert find_tables_with_address() == {"subscriber", "forecast_alert", "outbox"}
    with database.write_transaction("queue") as session:
        remove_subscriber(session, RECIPIENT.upper())
    assert find_tables_with_address() == set()
