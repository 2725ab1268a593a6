"""One delivery pass over the outbox, and test messages."""

import uuid
from collections.abc import Collection
from datetime import datetime

from flarecast_ops.core.text import format_utc_time
from flarecast_ops.core.time import Clock
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UnavailableError, UsageError
from flarecast_ops.notifications.channels import send_to_channel
from flarecast_ops.notifications.dispatcher import DeliverySummary as DeliverySummary
from flarecast_ops.notifications.dispatcher import Dispatcher
from flarecast_ops.notifications.messages import (
    ALL_KINDS,
    ChannelEndpoint,
    Message,
    MessageKind,
    OutboxEntry,
)
from flarecast_ops.notifications.outbox import build_message_id
from flarecast_ops.notifications.queued_email import send_queued_email
from flarecast_ops.notifications.smtp import connect_smtp
from flarecast_ops.notifications.subscribers import validate_email_address
from flarecast_ops.settings import Settings

TEST_MESSAGE_SUBJECT = "Test message from flarecast-ops"


def send_queued_messages(
    database: Database, settings: Settings, now: Clock, kinds: Collection[MessageKind] = ALL_KINDS
) -> DeliverySummary:
    """Attempt each due message of `kinds`, most severe first, and commit each result immediately."""
    return Dispatcher(database, settings, now, kinds).run()


def send_test_message(settings: Settings, target: str | ChannelEndpoint, now: datetime) -> None:
    """Send a test message to an email address or a channel.

    The message bypasses the outbox, so a failure leaves nothing queued.

    Raises:
        UsageError: If `target` is invalid, or is an email address and SMTP is not configured.
        UnavailableError: If delivery fails.
    """
    text = (
        f"This is a test message, sent at {format_utc_time(now)}. It reports no solar activity.\n"
        "Flare alerts and bulletins can reach you here."
    )
    key = f"test {uuid.uuid4()}"
    message = Message(key, MessageKind.BULLETIN, TEST_MESSAGE_SUBJECT, text, now, event_type="test")
    content = message.encode_content(now, simulated=False)
    if isinstance(target, ChannelEndpoint):
        if failure := send_to_channel(target, content, key):
            raise UnavailableError(failure.error)
        return
    validate_email_address(target)
    if not (settings.smtp_url and settings.mail_from):
        raise UsageError("Cannot send email: FLARECAST_SMTP_URL is not set.")
    entry = OutboxEntry(target, build_message_id(settings, key, target))
    with connect_smtp(settings.smtp_url.get_secret_value()) as connection:
        failure = send_queued_email(connection, settings, entry, content, signing_key=None)
    if failure:
        raise UnavailableError(f"The test message was not accepted: {failure.error}")
