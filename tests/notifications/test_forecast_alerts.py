import re
from dataclasses import replace

import pytest

from flarecast_ops.core.forecast_run import EventProbability, RegionForecast
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.time import HOUR
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from flarecast_ops.notifications.outbox import discard_future_messages
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import NOW, make_summary_batch, store_batches
from tests.support.mailbox import get_plain_text, subscribe_target

RECIPIENT = "oncall@example.org"
#: The message types of docs/delivery.md, with which subjects start.
ALERT, ESCALATION = "Forecast alert", "Forecast alert raised"
REMINDER, ALL_CLEAR = "Forecast alert still in force", "≥M probability below your level"


def parse_subject(subject):
    """Return the message type, the probability and the flare class."""
    return re.match(r"(.+): (\S+%) .*?≥(\w+)", subject).groups()


@pytest.fixture
def send_alerts(database, mailbox, settings):
    """Return a function that processes a forecast at an hour after NOW, and parses new subjects.

    Each forecast is processed twice, so that every test also checks idempotency.
    """

    def send_alerts(hour, *probabilities, **options):
        initial_count, now = len(mailbox.received), NOW + hour * HOUR
        forecast = make_forecast_run(now, *probabilities, **options)
        for _ in range(2):
            enqueue_forecast_alerts(database, settings(), forecast, now)
            send_queued_messages(database, settings(), lambda: now)
        return list(map(parse_subject, mailbox.subjects[initial_count:]))

    return send_alerts


def test_alert_escalates_and_clears_with_hysteresis(database, send_alerts):
    subscribe_target(database, RECIPIENT, "M:50")
    probabilities = [0.3, 0.55, 0.48, 0.6, 0.8, 0.7, 0.8, 0.95, 0.5, 0.8, 0.2, 0.45, 0.5]
    alerts_by_hour = {
        hour: alerts
        for hour, probability in enumerate(probabilities)
        if (alerts := send_alerts(hour, probability))
    }
    assert alerts_by_hour == {
        1: [(ALERT, "55%", "M")],
        4: [(ESCALATION, "80%", "M")],
        7: [(ESCALATION, "95%", "M")],
        9: [(ESCALATION, "80%", "M")],
        10: [(ALL_CLEAR, "20%", "M")],
        12: [(ALERT, "50%", "M")],
    }


def test_each_alert_rule_triggers_independently(database, send_alerts):
    subscribe_target(database, RECIPIENT, "M:20", "M:30", "X:0.5", "M5:1")
    assert send_alerts(0, 0.25, 0.004) == [(ALERT, "25%", "M")]
    assert send_alerts(1, 0.25, 0.006) == [(ALERT, "0.6%", "X")]
    assert send_alerts(2, 0.31, 0.006) == [(ESCALATION, "31%", "M")]


def test_ended_alert_names_its_class_and_is_no_all_clear(database, send_alerts, mailbox):
    subscribe_target(database, RECIPIENT, "X:10")
    assert send_alerts(0, 0.75, 0.15) == [(ALERT, "15%", "X")]
    assert send_alerts(1, 0.75, 0.05) == [("≥X probability below your level", "5%", "X")]
    assert "≥M 75%" in get_plain_text(mailbox.messages[1])


def test_classes_that_trigger_together_share_one_message(database, settings, mailbox):
    subscribe_target(database, RECIPIENT, "M5:2", "M:50")
    forecast = make_forecast_run(NOW, 0.6)

    def add_m5(probability):
        m5 = {("M5", WINDOW_24H): EventProbability(probability, False)}
        return forecast.disk.probabilities | m5

    unknown_fields = ("latitude", "longitude", "area", "spot_class", "mag_class", "sharp_age_hours")
    region = RegionForecast(
        **vars(forecast.disk) | {"probabilities": add_m5(0.13)} | dict.fromkeys(unknown_fields),
        noaa_ar=14566,
        drivers=(),
    )
    disk = replace(forecast.disk, probabilities=add_m5(0.17))
    enqueue_forecast_alerts(
        database, settings(), replace(forecast, disk=disk, regions=(region,)), NOW
    )
    send_queued_messages(database, settings(), lambda: NOW)

    (message,) = mailbox.messages
    assert re.findall(r"(\d+)% chance of ≥(\w+)", message["Subject"]) == [("60", "M"), ("17", "M5")]
    (region_line,) = (line for line in get_plain_text(message).splitlines() if "14566" in line)
    assert "≥M5 13%" in region_line


def test_superseding_message_covers_the_classes_of_the_dropped_one(database, send_alerts, mailbox):
    subscribe_target(database, RECIPIENT, "M:50", "X:10")
    mailbox.stop()
    send_alerts(0, 0.6, 0.01)
    mailbox.start()
    send_alerts(1, 0.6, 0.15)
    (subject,) = mailbox.subjects
    assert re.findall(r"≥(\w+)", subject) == ["M", "X"]


def test_daily_reminder_goes_only_to_subscribers_without_bulletin(database, send_alerts, mailbox):
    subscribe_target(database, RECIPIENT, "M:50", daily=False)
    subscribe_target(database, "desk@example.org", "M:50")
    hours_with_messages = [hour for hour in (0, 12, 23, 24, 25, 47, 48) if send_alerts(hour, 0.6)]
    assert hours_with_messages == [0, 24, 48]
    reminders = [
        (message["To"], parse_subject(message["Subject"])) for message in mailbox.messages[2:]
    ]
    assert reminders == [(RECIPIENT, (REMINDER, "60%", "M"))] * 2


def test_subject_names_missing_required_input(database, send_alerts, mailbox):
    subscribe_target(database, RECIPIENT, "M:50")
    send_alerts(0, 0.6, has_flare_catalog=False)
    (missing_input,) = make_forecast_run(NOW, 0.6, has_flare_catalog=False).missing_required_inputs
    assert missing_input.label in mailbox.subjects[0]


def test_forecast_without_flare_catalog_does_not_clear_alert(database, send_alerts):
    subscribe_target(database, RECIPIENT, "M:50")
    assert send_alerts(0, 0.6, has_flare_catalog=False) == [(ALERT, "60%", "M")]
    assert send_alerts(1, 0.1, has_flare_catalog=False) == []
    assert send_alerts(2, 0.1) == [(ALL_CLEAR, "10%", "M")]


@pytest.mark.parametrize(
    ("before_outage", "during_outage", "after_outage", "expected_alerts"),
    [
        pytest.param(0.1, [0.6], 0.6, [(ALERT, "60%", "M")], id="alert"),
        pytest.param(0.1, [0.6, 0.8], 0.6, [(ALERT, "60%", "M")], id="alert-and-escalation"),
        pytest.param(0.1, [0.6], 0.1, [], id="obsolete-alert"),
        pytest.param(0.6, [0.8], 0.8, [(ESCALATION, "80%", "M")], id="escalation"),
        pytest.param(0.6, [0.1], 0.1, [(ALL_CLEAR, "10%", "M")], id="all-clear"),
    ],
)
def test_expired_alert_is_resent_if_it_still_applies(
    database, send_alerts, mailbox, before_outage, during_outage, after_outage, expected_alerts
):
    subscribe_target(database, RECIPIENT, "M:50")
    send_alerts(0, before_outage)
    mailbox.stop()
    for hour, probability in enumerate(during_outage, start=1):
        send_alerts(hour, probability)
    mailbox.start()
    assert send_alerts(12, after_outage) == expected_alerts
    assert send_alerts(13, after_outage) == []


def test_future_dated_alert_does_not_suppress_current_alert(database, send_alerts):
    subscribe_target(database, RECIPIENT, "M:50")
    assert send_alerts(480, 0.6) == [(ALERT, "60%", "M")]
    discard_future_messages(database, NOW)
    assert send_alerts(0, 0.7) == [(ALERT, "70%", "M")]


def test_superseded_run_does_not_clear_alert(database, settings, send_alerts):
    subscribe_target(database, RECIPIENT, "M:50")
    store_batches(database, make_summary_batch(NOW.floor("D"), (14566, 0, 200)))
    issue_forecast(database, NOW, NOW, schedule="hourly")
    send_alerts(0, 0.6)
    enqueue_forecast_alerts(database, settings(), make_forecast_run(NOW - HOUR, 0.1), NOW)
    assert send_queued_messages(database, settings(), lambda: NOW).sent_count == 0


def test_footer_names_operator_without_web_url(database, send_alerts, mailbox, monkeypatch):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "Ops <ops@example.org>")
    subscribe_target(database, RECIPIENT, "M:50")
    send_alerts(0, 0.6)
    (message,) = mailbox.messages
    assert "ops@example.org" in get_plain_text(message).strip().splitlines()[-1]
    assert "reply" not in get_plain_text(message)  # Replies are not processed.
    assert "List-Unsubscribe-Post" not in message
