"""Email to the operator when the service becomes unhealthy, and when it recovers."""

from email.utils import parseaddr

import pandas as pd

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.notifications.repository.outbox import load_last_health_alert
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.settings import Settings

_HEALTH_ALERT_TTL = 30 * DAY
_TOPIC = "health"


def enqueue_health_alert(
    database: Database, settings: Settings, problems: list[str], now: pd.Timestamp
) -> bool:
    """Enqueue an email to the operator if health has changed since the last one.

    Returns:
        Whether an email was enqueued.
    """
    if not (settings.operator_email and settings.smtp_url):
        return False
    kind = MessageKind.UNHEALTHY if problems else MessageKind.RECOVERED
    with database.write_transaction("queue") as session:
        last_number, last_kind = load_last_health_alert(session) or (0, MessageKind.RECOVERED)
        if kind == last_kind:
            return False
        message = Message(
            key=f"health {last_number + 1}",
            kind=kind,
            subject=f"flarecast-ops {'is unhealthy' if problems else 'has recovered'}",
            text=render_template("email/health.txt", problems=problems, now=now),
            expires_at=now + _HEALTH_ALERT_TTL,
            severity=Severity.WARNING if problems else Severity.RESOLVED,
            topic=_TOPIC,
            # A recovery supersedes nothing, so that the operator still learns what failed.
            supersedes=frozenset({_TOPIC} if problems else ()),
        )
        content = message.encode_content(now, simulated=database.simulated)
        enqueue_message(session, settings, content, [parseaddr(settings.operator_email)[1]])
    return True
