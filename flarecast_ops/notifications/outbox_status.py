"""The outbox's component of the health check."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from flarecast_ops.core.text import format_count, format_utc_time
from flarecast_ops.core.time import MAX_CLOCK_SKEW
from flarecast_ops.db.database import Session
from flarecast_ops.notifications.messages import DeliveryState
from flarecast_ops.notifications.repository.outbox import (
    EMAIL_ROUTE,
    UnsentGroup,
    count_messages_by_state,
    load_unsent_groups,
)

#: How long a message may wait unattempted, or be deferred by a server that accepts other messages.
MAX_QUEUE_AGE = timedelta(hours=1)
#: How long an expired or refused message fails the health check, if none is sent after it.
_FAILURE_LOOKBACK = timedelta(days=1)
_COUNT_LOOKBACK = timedelta(days=7)


@dataclass(frozen=True)
class OutboxStatus:
    waiting_count: int
    waiting_since: datetime | None
    last_error: str | None
    #: This and `refused_count` cover about the last day.
    expired_count: int
    refused_count: int
    #: The message counts of the last 7 days.
    counts_by_state: dict[str, int]
    #: One description for each failing route and state. Empty if delivery is healthy.
    problems: list[str]


def load_outbox_status(session: Session, now: datetime) -> OutboxStatus:
    # A `sent_at` later than `now` came from a wrong clock, and does not show that delivery works.
    groups = load_unsent_groups(
        session, now=now, since=now - _FAILURE_LOOKBACK, max_sent_at=now + MAX_CLOCK_SKEW
    )

    def count_messages(state: DeliveryState) -> int:
        return sum(group.message_count for group in groups if group.state == state)

    return OutboxStatus(
        waiting_count=count_messages(DeliveryState.WAITING),
        waiting_since=min(
            (group.first_created_at for group in groups if group.state == DeliveryState.WAITING),
            default=None,
        ),
        last_error=next((group.last_error for group in groups if group.last_error), None),
        expired_count=count_messages(DeliveryState.EXPIRED),
        refused_count=count_messages(DeliveryState.REFUSED),
        counts_by_state={"waiting": 0} | count_messages_by_state(session, now - _COUNT_LOOKBACK),
        problems=[_describe_failure(group) for group in groups if _is_failing(group, now)],
    )


def _is_failing(group: UnsentGroup, now: datetime) -> bool:
    if group.state == DeliveryState.EXPIRED:
        return not group.has_delivery_since(group.last_expires_at)
    if group.state == DeliveryState.REFUSED:
        return not group.has_delivery_since(group.last_created_at)
    has_grace_period = group.last_error is None or (
        group.is_deferred and group.has_delivery_since(group.first_created_at)
    )
    return not has_grace_period or now - group.first_created_at >= MAX_QUEUE_AGE


def _describe_failure(group: UnsentGroup) -> str:
    route = "Email delivery" if group.route == EMAIL_ROUTE else f"Delivery to {group.route}"
    state = {
        DeliveryState.WAITING: f"waiting since {format_utc_time(group.first_created_at)}",
        DeliveryState.EXPIRED: "expired unsent",
        DeliveryState.REFUSED: "refused",
    }[DeliveryState(group.state)]
    cause = (
        f"Last error: {group.last_error.rstrip('.')}."
        if group.last_error
        else "No delivery was attempted."
    )
    return f"{route} is failing: {format_count(group.message_count, 'message')} {state}. {cause}"
