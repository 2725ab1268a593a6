"""Adding, updating and removing subscribers.

A target is an email address, an Apprise or webhook URL, or the name generated for a channel.
"""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.text import format_short_goes_class
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.notifications.alert_thresholds import add_escalation_thresholds
from flarecast_ops.notifications.channels import generate_channel_name, load_apprise
from flarecast_ops.notifications.locations import assign_locations
from flarecast_ops.notifications.messages import OPERATOR_KINDS, ChannelEndpoint
from flarecast_ops.notifications.repository.locations import load_subscriber_locations
from flarecast_ops.notifications.repository.retention import delete_delivery_rows
from flarecast_ops.notifications.repository.subscribers import (
    ForecastAlertState,
    Subscription,
    delete_forecast_alert,
    delete_removal_record,
    delete_subscriber,
    find_subscriber,
    insert_channel,
    load_channels,
    load_forecast_alerts,
    load_subscribers,
    save_forecast_alerts,
    save_subscriber,
)
from flarecast_ops.notifications.webhooks import create_webhook_endpoint, is_webhook_url
from flarecast_ops.rendering.formatting import format_probability_thresholds

_EMAIL_ADDRESS_PATTERN = re.compile(
    r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.ASCII
)
_MAX_ADDRESS_LENGTH = 254
_ALERT_RULE_PATTERN = re.compile(r"(?:≥|>=)?(\w+?)\s*[:=> ]\s*(\d*\.?\d+)%?", re.ASCII)
_FLARE_CLASS_PATTERN = re.compile(r"(?:≥|>=)?([CMX])(\d{1,2}(?:\.\d)?)?", re.ASCII)

#: The targets that one transaction changes. An alert waits for at most one such transaction.
_BATCH_SIZE = 20

T = TypeVar("T")
#: A flare class and a probability threshold, such as ("M", 0.5).
AlertRule = tuple[str, float]


@dataclasses.dataclass(frozen=True)
class SubscriptionSummary:
    """A subscription, formatted for display."""

    address: str
    daily: bool
    #: One item for each flare class, such as "≥M at 50% (escalating at 75%, 90%)".
    alerts: list[str]
    #: The minimum class for flare alerts, such as "M5".
    flare_class: str | None
    locations: Sequence[str] = ()
    early_warning: bool = False
    #: The signing secret of a webhook that has just been created.
    new_secret: str | None = dataclasses.field(default=None, repr=False)


def parse_alert_rule(text: str) -> AlertRule:
    """Parse `M:50` or `M:50%` as ≥M at 50%. The number is always a percentage.

    Raises:
        UsageError: If the class is not forecast, or the percentage is outside (0, 99].
    """
    match = _ALERT_RULE_PATTERN.fullmatch(text.strip().upper())
    if match and match[1] in THRESHOLD_FLUX and 0 < float(match[2]) <= 99:
        return match[1], round(float(match[2]) / 100, 12)
    raise UsageError(
        f"{_quote_or_redact(text)} is not a valid alert rule. Expected CLASS:PERCENT, such as M:50, "
        f"with CLASS one of {', '.join(THRESHOLD_FLUX)} and PERCENT above 0 and at most 99."
    )


def parse_flare_alert_class(text: str) -> float:
    """Parse a class such as M5, M2.5 or X, and return its flux in W/m².

    Raises:
        UsageError: If `text` is not a class of C1 or above.
    """
    match = _FLARE_CLASS_PATTERN.fullmatch(text.strip().upper())
    if match and (multiplier := float(match[2] or 1)) >= 1:
        # Round, because 5 * 1e-5 != 5e-5 in floating point.
        return float(f"{CLASS_FLUX[match[1]] * multiplier:.3e}")
    raise UsageError(
        f"{_quote_or_redact(text)} is not a flare class of C1 or above, such as M5 or X1."
    )


def is_channel_url(target: str) -> bool:
    return "://" in target


def validate_email_address(target: str) -> None:
    """Raise UsageError unless `target` is a single ASCII address with no display name."""
    is_valid = _EMAIL_ADDRESS_PATTERN.fullmatch(target) and len(target) <= _MAX_ADDRESS_LENGTH
    if not is_valid or "=?" in target:  # "=?" starts an RFC 2047 encoded word.
        raise UsageError(
            f"{_quote_or_redact(target)} is neither a plain ASCII email address such as "
            "name@example.org, nor an Apprise URL such as slack://…."
        )


def _quote_or_redact(text: str) -> str:
    """Quote `text` for an error message, unless it could be a mistyped URL that has a secret."""
    return "The value (redacted)" if re.search(r"/|:\S{8}", text) else repr(text)


def find_subscriber_by_target(session: Session, target: str) -> Subscription | None:
    if is_channel_url(target):
        names = [name for name, channel in load_channels(session).items() if channel.url == target]
        return find_subscriber(session, names[0]) if names else None
    return None if "\0" in target else find_subscriber(session, target)


def apply_to_targets(
    database: Database, targets: Sequence[str], change: Callable[[Session, str], T]
) -> Iterator[T]:
    """Call `change` for each distinct target, and yield its result once that is committed.

    The queue lock is released between batches, so that a long list cannot delay an alert. An error
    that `change` raises for any target is raised before the first commit.
    """
    targets = list(dict.fromkeys(targets))
    if any(is_channel_url(target) and not is_webhook_url(target) for target in targets):
        load_apprise()  # too slow to import under the lock
    batches = [
        targets[start : start + _BATCH_SIZE] for start in range(0, len(targets), _BATCH_SIZE)
    ]
    for batch in batches[1:]:  # a dry run; an error in the first batch rolls that batch back
        with database.write_transaction("queue") as session:
            for target in batch:
                change(session, target)
            session.rollback()
    for batch in batches:
        with database.write_transaction("queue") as session:
            results = [change(session, target) for target in batch]
        yield from results


def add_subscriber(
    session: Session,
    target: str,
    *,
    daily: bool | None = None,
    alerts: Sequence[AlertRule] = (),
    flare_flux: float | None = None,
    locations: Sequence[str] = (),
    early_warning: bool | None = None,
    replace: bool = False,
) -> SubscriptionSummary:
    """Create or update a subscription.

    Args:
        session: A transaction that holds the queue lock.
        target: An email address, an Apprise URL or a channel name.
        daily: Whether to send the bulletin. None keeps the current value, which is initially True.
        alerts: The forecast alert rules to add.
        flare_flux: The minimum flux for flare alerts, in W/m². None keeps the current value.
        locations: The names of locations to add. Flare alerts are sent only if one is affected.
        early_warning: Whether to warn before `flare_flux` is reached. None keeps the current value.
        replace: Reset the options that are not given to their defaults.

    Raises:
        UsageError: If `target` or a location is invalid, or the options are inconsistent.
    """
    existing = find_subscriber_by_target(session, target)
    subscriber, new_secret = (existing, None) if existing else _create_subscriber(session, target)
    if daily is not None or replace:
        subscriber = dataclasses.replace(subscriber, daily=daily is not False)
    if (flare_flux or replace) and flare_flux != subscriber.flare_flux:
        subscriber = dataclasses.replace(subscriber, flare_flux=flare_flux, flares_since=None)
    if early_warning is not None or replace:
        subscriber = dataclasses.replace(subscriber, early_warning=bool(early_warning))
    if (locations or early_warning) and not subscriber.flare_flux:
        raise UsageError("--location and --early-warning require --on-flare CLASS, such as M1.")
    save_subscriber(session, subscriber)
    _update_alert_rules(session, subscriber.address, alerts, replace=replace)
    summary = _summarize_subscription(
        subscriber,
        load_forecast_alerts(session, subscriber.address),
        assign_locations(session, subscriber.address, locations, replace_existing=replace),
    )
    if not (summary.daily or summary.alerts or summary.flare_class):
        raise UsageError(
            "--no-daily requires --alert or --on-flare; the subscription would be empty."
        )
    return dataclasses.replace(summary, new_secret=new_secret)


def _create_subscriber(session: Session, target: str) -> tuple[Subscription, str | None]:
    """Return the new subscription, and its signing secret if it is a webhook."""
    if not is_channel_url(target):
        validate_email_address(target)
        delete_removal_record(session, target)
        return Subscription(address=target), None
    endpoint = (
        create_webhook_endpoint(target) if is_webhook_url(target) else ChannelEndpoint(target)
    )
    subscriber = Subscription(address=generate_channel_name(target))
    save_subscriber(session, subscriber)
    insert_channel(session, subscriber.address, endpoint)
    return subscriber, endpoint.secret


def _update_alert_rules(
    session: Session, address: str, rules: Sequence[AlertRule], *, replace: bool
) -> None:
    existing_alerts = {alert.threshold: alert for alert in load_forecast_alerts(session, address)}
    for threshold in THRESHOLD_FLUX:
        probabilities = {probability for name, probability in rules if name == threshold}
        alert = existing_alerts.get(threshold)
        if alert and replace and not set(alert.probability_thresholds) <= probabilities:
            # This also resets the alert's state, which refers to the old thresholds.
            delete_forecast_alert(session, alert)
            alert = None
        if probabilities:
            alert = alert or ForecastAlertState(address, threshold, probability_thresholds=[])
            merged = sorted(probabilities.union(alert.probability_thresholds))
            save_forecast_alerts(
                session, [dataclasses.replace(alert, probability_thresholds=merged)]
            )


def remove_subscriber(session: Session, target: str) -> None:
    """Delete a subscriber's address from every table. The caller must hold the queue lock.

    Waiting health alerts are kept, in case the subscriber is also the operator.

    Raises:
        UsageError: If `target` is not a subscriber.
    """
    address = _require_subscriber(session, target).address
    delete_delivery_rows(session, address, except_waiting_kinds=OPERATOR_KINDS)
    delete_subscriber(session, address)


def get_channel_endpoint(session: Session, target: str) -> ChannelEndpoint:
    """Return the endpoint of the subscribed channel whose name or URL is `target`."""
    return load_channels(session)[_require_subscriber(session, target).address]


def _require_subscriber(session: Session, target: str) -> Subscription:
    subscriber = find_subscriber_by_target(session, target)
    if subscriber is None:
        raise UsageError(
            f"{_quote_or_redact(target)} is not a subscriber.", command="subscribers list"
        )
    return subscriber


def list_subscriptions(session: Session) -> list[SubscriptionSummary]:
    alerts_by_address = defaultdict(list)
    for alert in load_forecast_alerts(session):
        alerts_by_address[alert.address].append(alert)
    locations_by_address = load_subscriber_locations(session)
    return [
        _summarize_subscription(
            subscriber,
            alerts_by_address[subscriber.address],
            locations_by_address.get(subscriber.address, []),
        )
        for subscriber in load_subscribers(session)
    ]


def _summarize_subscription(
    subscriber: Subscription, alerts: list[ForecastAlertState], locations: list[str]
) -> SubscriptionSummary:
    flare_class = format_short_goes_class(subscriber.flare_flux) if subscriber.flare_flux else None
    return SubscriptionSummary(
        subscriber.address,
        subscriber.daily,
        list(map(_describe_alert, alerts)),
        flare_class,
        tuple(locations),
        subscriber.early_warning,
    )


def _describe_alert(alert: ForecastAlertState) -> str:
    probabilities = alert.probability_thresholds
    description = f"≥{alert.threshold} at {format_probability_thresholds(probabilities)}"
    if escalations := add_escalation_thresholds(probabilities)[len(probabilities) :]:
        description += f" (escalating at {format_probability_thresholds(escalations)})"
    return description
