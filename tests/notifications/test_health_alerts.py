import pytest

from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.health_alerts import enqueue_health_alert
from tests.support.helpers import NOW, query_rows


@pytest.fixture(autouse=True)
def _operator_email(monkeypatch):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "ops@example.org")


def test_operator_is_notified_only_when_health_changes(database, mailbox, settings):
    problems_by_hour = {0: [], 1: ["JSOC is down."], 2: ["JSOC is still down."], 3: [], 4: []}
    for hour, problems in problems_by_hour.items():
        enqueue_health_alert(database, settings(), problems, NOW + hour * HOUR)
    send_queued_messages(database, settings(), lambda: NOW + DAY)

    rows = query_rows(database, "SELECT kind, subject FROM mailing ORDER BY created_at")
    assert [kind for kind, _ in rows] == ["unhealthy", "recovered"]
    assert mailbox.subjects == [subject for _, subject in rows]
    assert all(kind in subject for kind, subject in rows)
    assert "JSOC is down." in mailbox.messages[0].get_content()


def test_future_dated_alert_does_not_repeat_recovery(database, mailbox, settings):
    enqueue_health_alert(database, settings(), ["The clock is wrong."], NOW + 20 * DAY)
    for hour in range(3):
        enqueue_health_alert(database, settings(), [], NOW + hour * HOUR)
    assert send_queued_messages(database, settings(), lambda: NOW + DAY).sent_count == 2
