"""Delivery through Apprise."""

import time

import pytest

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import HOUR
from flarecast_ops.notifications.channels import load_apprise
from tests.support.helpers import NOW
from tests.support.mailbox import subscribe_target

APPRISE_DEFAULT_TIMEOUT_SECONDS = 4


@pytest.fixture
def channel(database, webhook):
    return subscribe_target(database, webhook.url).address


def test_slow_success_is_one_delivery(outbox, webhook, channel):
    webhook.on_post = lambda: time.sleep(APPRISE_DEFAULT_TIMEOUT_SECONDS + 1)
    outbox.enqueue_message("X1", [channel])
    assert (outbox.send().sent_count, outbox.send(NOW + HOUR).sent_count) == (1, 0)
    assert len(webhook.requests) == 1


def test_body_is_cut_to_the_limit_of_the_service(outbox, webhook, channel, monkeypatch):
    plugin_class = type(load_apprise().Apprise.instantiate(webhook.url))
    monkeypatch.setattr(plugin_class, "body_maxlen", 2000)
    webhook.get_status = lambda payload: 200 if len(payload["message"]) <= 2000 else 400
    text = "M1.0 at noon\n" * 180
    outbox.enqueue_message("digest", [channel], text=text)
    assert outbox.send().sent_count == 1
    (payload,) = webhook.received
    assert payload["message"].startswith(text[:1900])


@pytest.mark.parametrize(
    ("status", "expected_state"), [(400, "refused"), (429, "waiting"), (500, "waiting")]
)
def test_rejected_message_blocks_no_other(outbox, webhook, channel, status, expected_state):
    webhook.get_status = lambda payload: status if payload["title"] == "rejected" else 200
    outbox.enqueue_message("rejected", [channel], severity=Severity.R5)
    outbox.enqueue_message("X2.2", [channel], severity=Severity.R3)
    outbox.send()
    assert webhook.titles == ["X2.2"]
    assert outbox.load_states("rejected") == {channel: expected_state}


def test_failure_without_a_status_blocks_no_other_message(outbox, webhook, channel):
    statuses = {"X2.2": 200}  # For another title, the handler raises and closes the connection.
    webhook.get_status = lambda payload: statuses[payload["title"]]
    outbox.enqueue_message("rejected", [channel], severity=Severity.R5)
    outbox.enqueue_message("X2.2", [channel], severity=Severity.R3)
    assert outbox.send().waiting_count == 1
    assert webhook.titles == ["X2.2"]


def test_severity_sets_the_notification_type(outbox, webhook, channel):
    expected_types = {
        "INFO": "info",
        "RESOLVED": "success",
        "WARNING": "warning",
        "R2": "warning",
        "R3": "failure",
    }
    for name in expected_types:
        outbox.enqueue_message(name, [channel], severity=Severity[name])
    outbox.send()
    assert {payload["title"]: payload["type"] for payload in webhook.received} == expected_types
