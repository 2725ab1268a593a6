"""Alerts on the full disk's 24 h forecast: first alert, escalations, reminders and end."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import pandas as pd

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.text import format_utc_time
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.forecasting.repository import find_newest_forecast_run
from flarecast_ops.notifications.alert_thresholds import (
    HYSTERESIS_RATIO,
    AlertTransition,
    evaluate_alert,
)
from flarecast_ops.notifications.message_text import (
    build_forecast_fields,
    format_alert_probability,
    render_forecast_brief,
)
from flarecast_ops.notifications.messages import (
    AnnouncementDraft,
    DeliveryState,
    Message,
    MessageKind,
)
from flarecast_ops.notifications.outbox import enqueue_message, is_before_restore, is_deliverable
from flarecast_ops.notifications.repository.claims import expire_messages
from flarecast_ops.notifications.repository.subscribers import (
    ForecastAlertState,
    load_alert_delivery_states,
    load_forecast_alerts,
    load_subscribers,
    save_forecast_alerts,
)
from flarecast_ops.rendering.formatting import format_probability_thresholds
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.settings import Settings

_ALERT_TTL = 6 * HOUR
_REMINDER_INTERVAL = DAY
_TOPIC = "forecast alert"


@dataclass(frozen=True)
class _TransitionStyle:
    severity: Severity
    event_type: str
    subject_prefix: str


#: The first that applies to any of a message's classes gives its subject, type and severity.
_STYLES = {
    AlertTransition.ESCALATION: _TransitionStyle(
        Severity.WARNING, "forecast_alert.escalated", "Forecast alert raised"
    ),
    AlertTransition.ALERT: _TransitionStyle(
        Severity.WARNING, "forecast_alert.started", "Forecast alert"
    ),
    AlertTransition.REMINDER: _TransitionStyle(
        Severity.NOTICE, "forecast_alert.reminder", "Forecast alert still in force"
    ),
    AlertTransition.ALL_CLEAR: _TransitionStyle(
        Severity.RESOLVED, "forecast_alert.ended", "Forecast alert ended"
    ),
}


@dataclass(frozen=True)
class _AlertUpdate:
    """What a message says about one class. Subscribers with equal updates share a message."""

    transition: AlertTransition
    threshold: str
    probability: float
    active_threshold: float | None
    min_probability_threshold: float

    @property
    def level(self) -> float:
        return self.active_threshold or self.min_probability_threshold

    @property
    def probability_text(self) -> str:
        return format_alert_probability(self.probability)

    @property
    def level_text(self) -> str:
        return format_probability_thresholds([self.level])

    @property
    def clear_level_text(self) -> str:
        return format_probability_thresholds([self.min_probability_threshold * HYSTERESIS_RATIO])


def enqueue_forecast_alerts(
    database: Database, settings: Settings, forecast: ForecastRun, now: pd.Timestamp
) -> None:
    """Evaluate each subscriber's alerts against `forecast`, and enqueue the resulting messages.

    A subscriber gets one message for all classes. Does nothing if `forecast` is stale, precedes a
    restore, or has been superseded by a newer run.
    """
    with database.write_transaction("queue") as session:
        stored_alerts = [
            alert
            for alert in load_forecast_alerts(session)
            if is_deliverable(settings, alert.address)
        ]
        if not stored_alerts or now >= forecast.as_of + _ALERT_TTL:
            return
        if is_before_restore(session, forecast.as_of, now):
            return
        newest_run = find_newest_forecast_run(session, now, mode=forecast.mode)
        if newest_run and newest_run.as_of > forecast.as_of:
            return
        expire_messages(session, now)
        delivery_states = load_alert_delivery_states(session)
        bulletin_recipients = {
            subscriber.address for subscriber in load_subscribers(session) if subscriber.daily
        }

        alerts_by_updates = defaultdict[tuple[_AlertUpdate, ...], list[ForecastAlertState]](list)
        changed_alerts: list[ForecastAlertState] = []
        for address, group in groupby(stored_alerts, key=lambda alert: alert.address):
            evaluations = _evaluate_subscriber(
                list(group),
                delivery_states,
                forecast,
                has_reminders=address not in bulletin_recipients,
            )
            updates = tuple(update for _, update in evaluations if update)
            for alert, update in evaluations:
                (alerts_by_updates[updates] if update else changed_alerts).append(alert)
        stored_by_key = {(alert.address, alert.threshold): alert for alert in stored_alerts}
        changed_alerts = [
            alert
            for alert in changed_alerts
            if alert != stored_by_key[alert.address, alert.threshold]
        ]
        for updates, alerts in alerts_by_updates.items():
            message = _build_message(updates, forecast, settings)
            content = message.encode_content(now, simulated=database.simulated)
            enqueue_message(session, settings, content, [alert.address for alert in alerts])
            changed_alerts += [
                replace(alert, notified_as_of=forecast.as_of, message_key=message.key)
                for alert in alerts
            ]
        save_forecast_alerts(session, changed_alerts)


def _evaluate_subscriber(
    stored_alerts: list[ForecastAlertState],
    delivery_states: Mapping[tuple[str, str], DeliveryState],
    forecast: ForecastRun,
    *,
    has_reminders: bool,
) -> list[tuple[ForecastAlertState, _AlertUpdate | None]]:
    """Return each alert's new state and update, from the lowest class to the highest."""
    evaluations = []
    for alert in sorted(stored_alerts, key=lambda alert: THRESHOLD_FLUX[alert.threshold]):
        delivery_state = delivery_states.get((alert.address, alert.threshold))
        alert, transition = _advance_alert(
            _apply_delivery_state(alert, delivery_state), forecast, has_reminders=has_reminders
        )
        evaluations.append((alert, transition, delivery_state == DeliveryState.WAITING))
    has_message = any(transition for _, transition, _ in evaluations)

    results = []
    for alert, transition, is_waiting in evaluations:
        if has_message and is_waiting and transition is None:
            # The new message supersedes the waiting one, so it must cover that one's classes.
            is_active = alert.active_threshold is not None
            transition = AlertTransition.REMINDER if is_active else AlertTransition.ALL_CLEAR
        probability, update = forecast.disk.get_probability(alert.threshold), None
        if transition and probability is not None:
            update = _AlertUpdate(
                transition,
                alert.threshold,
                probability,
                alert.active_threshold,
                min(alert.probability_thresholds),
            )
        results.append((alert, update))
    return results


def _apply_delivery_state(
    alert: ForecastAlertState, delivery_state: DeliveryState | None
) -> ForecastAlertState:
    """Roll the alert back if its last message expired unsent, so that it is evaluated again."""
    if delivery_state == DeliveryState.EXPIRED:
        return replace(
            alert, active_threshold=alert.delivered_threshold, notified_as_of=None, message_key=None
        )
    if delivery_state == DeliveryState.WAITING:
        return alert
    return replace(alert, delivered_threshold=alert.active_threshold)


def _advance_alert(
    alert: ForecastAlertState, forecast: ForecastRun, *, has_reminders: bool
) -> tuple[ForecastAlertState, AlertTransition | None]:
    probability = forecast.disk.get_probability(alert.threshold)
    if probability is None:
        return alert, None
    has_interval_elapsed = (
        alert.notified_as_of is None
        or forecast.as_of >= to_utc(alert.notified_as_of) + _REMINDER_INTERVAL
    )
    transition, active_threshold = evaluate_alert(
        alert.probability_thresholds,
        alert.active_threshold,
        probability,
        has_required_inputs=not forecast.missing_required_inputs,
        is_reminder_due=has_reminders and has_interval_elapsed,
    )
    return replace(alert, active_threshold=active_threshold), transition


def _build_message(
    updates: Sequence[_AlertUpdate], forecast: ForecastRun, settings: Settings
) -> Message:
    transitions = {update.transition for update in updates}
    style = next(style for transition, style in _STYLES.items() if transition in transitions)
    active_updates = [update for update in updates if update.active_threshold is not None]
    probability_text = " and ".join(
        f"{update.probability_text} chance of ≥{update.threshold}"
        for update in active_updates or updates
    )
    statement = f"{probability_text} in the 24 h from {format_utc_time(forecast.as_of)}"
    if missing_inputs := forecast.missing_required_inputs:
        statement += f" (no {' or '.join(source.label for source in missing_inputs)})"
    public_subject = subject = f"{style.subject_prefix}: {statement}"
    if not active_updates:
        classes = " and ".join(f"≥{update.threshold}" for update in updates)
        subject = f"{classes} probability below your level: {statement}"
    brief = render_forecast_brief(settings, forecast, [update.threshold for update in updates])
    variant = ", ".join(
        f"{update.transition} {update.threshold} {update.min_probability_threshold} "
        f"{update.active_threshold}"
        for update in updates
    )
    alert_fields = [
        {
            "threshold": update.threshold,
            "probability": update.probability,
            "level": update.level,
            "active": update.active_threshold is not None,
        }
        for update in updates
    ]
    return Message(
        f"forecast {forecast.id} {variant}",
        MessageKind.FORECAST_ALERT,
        subject,
        render_template("email/alert.txt", items=updates, as_of=forecast.as_of, brief=brief),
        expires_at=forecast.as_of + _ALERT_TTL,
        severity=style.severity,
        topic=_TOPIC,
        supersedes=frozenset({_TOPIC}),
        event_type=style.event_type,
        data=build_forecast_fields(settings, forecast) | {"alerts": alert_fields},
        announcement=AnnouncementDraft(public_subject, public_subject, brief),
    )
