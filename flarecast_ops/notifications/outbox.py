"""Enqueueing messages in the outbox, and deleting them."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from email.utils import parseaddr

from flarecast_ops.core.time import MAX_CLOCK_SKEW
from flarecast_ops.db.database import Database, Session
from flarecast_ops.notifications.messages import OPERATOR_KINDS, EncodedMessage, label_subject
from flarecast_ops.notifications.repository.outbox import (
    has_announcement,
    insert_announcement,
    insert_message,
    load_restore_time,
    supersede_messages,
)
from flarecast_ops.notifications.repository.retention import (
    delete_messages_created_after,
    delete_messages_created_before,
    purge_expired_content,
)
from flarecast_ops.settings import Settings

DELIVERY_RETENTION = timedelta(days=90)


def is_email_address(address: str) -> bool:
    """Return True for an email address, and False for a channel name."""
    return "@" in address


def is_deliverable(settings: Settings, address: str) -> bool:
    """Return False for an email address if no SMTP server is configured, and otherwise True."""
    return bool(settings.smtp_url) or not is_email_address(address)


def build_message_id(settings: Settings, unique_key: str, address: str) -> str:
    """Derive a deterministic Message-ID from the sender, `unique_key` and the recipient."""
    digest = hashlib.sha256(f"{settings.mail_from} {unique_key} {address}".encode()).hexdigest()
    domain = parseaddr(settings.mail_from or "")[1].rpartition("@")[2]
    return f"<{digest[:32]}@{domain}>"


def enqueue_message(
    session: Session, settings: Settings, content: EncodedMessage, addresses: Iterable[str]
) -> None:
    """Enqueue `content` for each deliverable address that has not received its key.

    The caller must hold the queue lock.
    """
    unique_key = f"{content.key} {content.created_at}"
    message_ids = {
        address: build_message_id(settings, unique_key, address)
        for address in addresses
        if is_deliverable(settings, address)
    }
    if not message_ids or _is_possibly_sent(session, content):
        return
    if new_recipients := insert_message(session, content, message_ids):
        supersede_messages(session, content.source.supersedes, new_recipients, content.key)
        if draft := content.source.announcement:
            subject = label_subject(draft.subject, simulated=content.data["simulated"])
            insert_announcement(session, replace(draft, subject=subject), content)


def is_before_restore(session: Session, time: datetime, now: datetime) -> bool:
    """Return True if the database was restored from a backup at or after `time`."""
    restored_at = load_restore_time(session, now)
    return restored_at is not None and time <= restored_at


def _is_possibly_sent(session: Session, content: EncodedMessage) -> bool:
    """Return True if a restore or the retention period may have erased the delivery records."""
    message, now = content.source, content.created_at
    if message.occurred_at and is_before_restore(session, message.occurred_at, now):
        return True
    return message.announcement is not None and has_announcement(
        session, message.announcement.key, before=now - DELIVERY_RETENTION
    )


def purge_old_messages(database: Database, now: datetime) -> None:
    """Clear expired bodies, and delete messages and delivery rows after DELIVERY_RETENTION.

    This takes no advisory lock, so that a large deletion cannot delay an alert.
    """
    with database.transaction() as session:
        purge_expired_content(session, now)
    with database.transaction() as session:
        delete_messages_created_before(session, now - DELIVERY_RETENTION)


def discard_future_messages(database: Database, now: datetime) -> None:
    """Delete messages that a fast clock dated after `now`, so that their keys can be sent again.

    Health alerts are kept, because the next one depends on the previous one. Call this only when
    the clock is known to be correct.
    """
    with database.write_transaction("queue") as session:
        delete_messages_created_after(session, now + MAX_CLOCK_SKEW, except_kinds=OPERATOR_KINDS)
