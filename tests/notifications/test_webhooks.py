"""Structured webhooks, verified with the Standard Webhooks library."""

import json
import logging
import re
import socket
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
import standardwebhooks
import typer

from flarecast_ops.cli.subscribers import commands
from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.notifications import webhooks
from flarecast_ops.notifications.bulletins import enqueue_bulletin
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import NOW, make_summary_batch, query_rows, query_scalar, store_batches
from tests.support.mailbox import subscribe_target
from tests.support.webhook import SECRET


@pytest.fixture
def channel(database, webhook):
    return subscribe_target(database, webhook.structured_url, "M:50").address


@pytest.fixture
def verify_events(database, webhook):
    def verify_events():
        verifier = standardwebhooks.Webhook(query_scalar(database, "SELECT secret FROM channel"))
        return [verifier.verify(body, headers) for headers, body in webhook.requests]

    return verify_events


def test_secret_is_printed_once_and_signs_the_test_message(database, webhook, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    url, outputs = webhook.structured_url, []
    for arguments in (["add", url], ["add", url, "--on-flare", "X1"], ["list"], ["test", url]):
        typer.main.get_command(commands)(arguments, standalone_mode=False)
        outputs.append(capsys.readouterr().out)
    (secret,) = re.findall(r"whsec_\S+", "".join(outputs))
    assert secret in outputs[0]
    ((headers, body),) = webhook.requests
    assert standardwebhooks.Webhook(secret).verify(body, headers)["type"] == "test"
    assert secret not in caplog.text
    assert SECRET not in caplog.text + "".join(outputs)


def test_event_has_type_id_sequence_and_fields(outbox, channel, verify_events):
    data = {"peak_time": NOW, "nowcast": {"p_x1": np.float32(0.5), "minutes": float("nan")}}
    fields = {"event_type": "flare.started", "flare_event_id": 202612011200, "data": data}
    outbox.enqueue_message("X1 ≥", [channel], severity=Severity.R3, **fields)
    outbox.send()
    expected_data = {
        "event_id": 202612011200,
        "sequence": 1,
        "severity": "r3",
        "subject": "X1 ≥",
        "text": "text",
        "simulated": False,
        "peak_time": "2026-12-01T12:00:00Z",
        "nowcast": {"p_x1": 0.5, "minutes": None},
    }
    assert verify_events() == [
        {"type": "flare.started", "timestamp": "2026-12-01T12:00:00Z", "data": expected_data}
    ]


def test_sequence_gives_the_order_of_creation(outbox, channel, verify_events):
    outbox.enqueue_message("earlier", [channel])
    outbox.enqueue_message("later", [channel])
    outbox.send()
    sequences = {event["data"]["subject"]: event["data"]["sequence"] for event in verify_events()}
    assert sequences["earlier"] < sequences["later"]


def test_retry_has_the_same_id_and_body(outbox, webhook, channel):
    outbox.enqueue_message("X1", [channel])
    webhook.status = 503
    outbox.send()
    webhook.status = 204
    assert outbox.send(NOW + HOUR).sent_count == 1
    outbox.enqueue_message("X2", [channel])
    outbox.send()
    first, retry, other = [(headers["webhook-id"], body) for headers, body in webhook.requests]
    assert retry == first
    assert other[0] != first[0]


@pytest.mark.parametrize("status", [301, 307])
def test_redirect_is_a_failure_and_is_not_followed(outbox, webhook, channel, status):
    webhook.status = status
    outbox.enqueue_message("X1", [channel])
    assert str(status) in outbox.send().error
    assert len(webhook.requests) == 1


def test_trickled_response_fails_at_the_total_timeout(database, outbox, monkeypatch):
    monkeypatch.setattr(webhooks, "_TIMEOUT_SECONDS", 0.5)

    def send_slow_success(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n":
                connection.send(bytes([byte]))
                time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_slow_success, args=(listener,), daemon=True).start()
        url = f"webhook+http://127.0.0.1:{listener.getsockname()[1]}/"
        outbox.enqueue_message("X1", [subscribe_target(database, url).address])
        assert outbox.send().waiting_count == 1


@pytest.mark.parametrize(
    "url_template",
    [
        "webhook+http://example.invalid/{}",
        "webhook+ftp://127.0.0.1/{}",
        "webhook+https:///{}",
        "webhook+https://127.0.0.1:99999/{}",
        "webhook+https://127.0.0.1/{}\n",
    ],
)
def test_invalid_or_unencrypted_url_is_refused_and_redacted(url_template):
    with pytest.raises(UsageError) as error:
        webhooks.create_webhook_endpoint(url_template.format(SECRET))
    assert SECRET not in str(error.value)


def test_forecast_alert_has_levels_and_probabilities(
    database, settings, outbox, channel, verify_events
):
    enqueue_forecast_alerts(database, settings(), make_forecast_run(NOW, 0.6, 0.05), NOW)
    outbox.send()
    (event,) = verify_events()
    assert event["type"] == "forecast_alert.started"
    assert event["data"]["probabilities"] == {"C": 0.99, "M": 0.6, "M5": None, "X": 0.05}
    expected_alert = {"threshold": "M", "probability": 0.6, "level": 0.5, "active": True}
    assert event["data"]["alerts"] == [expected_alert]


def test_bulletin_has_its_window_and_regions(database, settings, outbox, webhook, channel):
    today = NOW.floor("D")
    store_batches(database, make_summary_batch(today, (14566, 10, 600)))
    enqueue_bulletin(database, settings(), issue_forecast(database, today, NOW), NOW)
    outbox.send()
    event = json.loads(webhook.requests[0][1])
    assert event["type"] == "bulletin.issued"
    assert event["data"]["valid_to"] == f"{today + DAY:%Y-%m-%dT%H:%M:%SZ}"
    assert [region["noaa_ar"] for region in event["data"]["regions"]] == [14566]
    assert query_rows(database, "SELECT subject FROM announcement") == [(event["data"]["subject"],)]
