"""Turning a stored message into one recipient's email, and sending it."""

from email.utils import parseaddr

from flarecast_ops.notifications.attempts import DeliveryFailure
from flarecast_ops.notifications.email import EmailHeaders, build_email
from flarecast_ops.notifications.messages import OPERATOR_KINDS, MessageContent, OutboxEntry
from flarecast_ops.notifications.smtp import SmtpConnection
from flarecast_ops.notifications.unsubscribe import build_unsubscribe_info
from flarecast_ops.settings import Settings


def serialize_queued_email(
    settings: Settings, entry: OutboxEntry, content: MessageContent, signing_key: str | None
) -> bytes:
    """Serialize one recipient's email.

    It has unsubscribe instructions, unless it is a health alert or `signing_key` is None.
    """
    unsubscribe = None
    if signing_key and content.kind not in OPERATOR_KINDS:
        unsubscribe = build_unsubscribe_info(settings, entry.address, signing_key)
    headers = EmailHeaders(
        sender=settings.mail_from or "",
        recipient=entry.address,
        subject=content.subject,
        date=content.created_at,
        message_id=entry.message_id,
    )
    return build_email(headers, content.mime, unsubscribe)


def send_queued_email(
    connection: SmtpConnection,
    settings: Settings,
    entry: OutboxEntry,
    content: MessageContent,
    signing_key: str | None,
) -> DeliveryFailure | None:
    email = serialize_queued_email(settings, entry, content, signing_key)
    return connection.send(parseaddr(settings.mail_from or "")[1], entry.address, email)
