"""SQL for the outbox: one `mailing` row for each message, and one `outbox` row for each recipient."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime

from psycopg.rows import class_row
from psycopg.types.json import Jsonb
from sqlmodel import Session, col, select

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import MAX_CLOCK_SKEW
from flarecast_ops.db.query import execute_sql, get_driver_connection, query_scalar
from flarecast_ops.db.schema.delivery import Mailing, Outbox
from flarecast_ops.notifications.messages import (
    AnnouncementDraft,
    DeliveryState,
    EncodedMessage,
    MessageContent,
    MessageKind,
    OutboxEntry,
    QueuedMessage,
)

#: The `route` of all email recipients. A channel's route is its name.
EMAIL_ROUTE = "mail"

#: The keys of release 0.1.0 have no number.
LAST_HEALTH_ALERT_QUERY = """
    SELECT key, kind, coalesce(substring(key FROM '^health ([0-9]+)$')::integer, 0) AS number
    FROM mailing WHERE kind IN ('unhealthy', 'recovered')
    ORDER BY number DESC, created_at DESC LIMIT 1
"""

_INSERT_CONTENT_SQL = """
    INSERT INTO mailing
        (key, kind, subject, mime, brief, created_at, expires_at, severity, topic, event_type, data)
    VALUES (%(key)s, %(kind)s, %(subject)s, %(mime)s, %(brief)s, %(created_at)s, %(expires_at)s,
            %(severity)s, %(topic)s, %(event_type)s, %(data)s)
    ON CONFLICT (key) DO UPDATE
    SET subject = excluded.subject, mime = excluded.mime, brief = excluded.brief,
        created_at = excluded.created_at, expires_at = excluded.expires_at,
        sequence = excluded.sequence, severity = excluded.severity, topic = excluded.topic,
        event_type = excluded.event_type, data = excluded.data
    WHERE mailing.expires_at <= excluded.created_at
"""

_UNSENT_GROUPS_QUERY = """
    WITH unsent AS (
        SELECT CASE WHEN address LIKE '%%@%%' THEN %(email_route)s ELSE address END AS route,
               CASE WHEN state = 'waiting' AND expires_at <= %(now)s THEN 'expired' ELSE state END
                   AS state,
               -- The error of an SMTP rejection starts with the reply code.
               coalesce(error LIKE '4%%', false) AS is_deferred, error, created_at, expires_at
        FROM outbox JOIN mailing ON key = mailing_key
        WHERE state NOT IN ('sent', 'superseded') AND expires_at > %(since)s
          AND (state <> 'refused' OR created_at > %(since)s)
    )
    SELECT route, state, is_deferred, count(*) AS message_count,
           min(created_at) AS first_created_at, max(created_at) AS last_created_at,
           max(expires_at) AS last_expires_at,
           (array_agg(error ORDER BY created_at DESC) FILTER (WHERE error IS NOT NULL))[1]
               AS last_error,
           (SELECT max(sent_at) FROM outbox WHERE sent_at BETWEEN %(since)s AND %(max_sent_at)s
              AND (address = route OR route = %(email_route)s AND address LIKE '%%@%%'))
               AS last_sent_at
    FROM unsent GROUP BY route, state, is_deferred ORDER BY last_created_at DESC, route, state
"""


@dataclass(frozen=True)
class UnsentGroup:
    """The unsent messages that share a route and a delivery state."""

    route: str
    state: str
    #: The SMTP server gave a 4xx reply for the recipient, as greylisting does.
    is_deferred: bool
    message_count: int
    first_created_at: datetime
    last_created_at: datetime
    last_expires_at: datetime
    last_error: str | None
    #: The time of the last successful delivery of any message on this route.
    last_sent_at: datetime | None

    def has_delivery_since(self, time: datetime) -> bool:
        return self.last_sent_at is not None and self.last_sent_at >= time


def has_message(session: Session, key: str) -> bool:
    return query_scalar(session, "SELECT EXISTS (SELECT FROM mailing WHERE key = %(key)s)", key=key)


def load_last_health_alert(session: Session) -> tuple[int, MessageKind] | None:
    """Load the number and kind of the last health alert.

    The order is that of the numbers in the keys, because the clock can be wrong.
    """
    row = execute_sql(session, f"SELECT number, kind FROM ({LAST_HEALTH_ALERT_QUERY}) q").fetchone()
    return (row[0], MessageKind(row[1])) if row else None


def insert_message(
    session: Session, content: EncodedMessage, message_ids: Mapping[str, str]
) -> list[str]:
    """Insert `content` and its outbox entries. The caller must hold the queue lock.

    Existing content and entries with the same key are kept, unless they have expired.

    Args:
        session: The open transaction.
        content: The encoded message.
        message_ids: The Message-ID for each recipient address.

    Returns:
        The addresses for which the message is newly waiting.
    """
    execute_sql(
        session,
        _INSERT_CONTENT_SQL,
        key=content.key,
        kind=str(content.kind),
        subject=content.subject,
        mime=content.mime,
        brief=content.brief,
        created_at=content.created_at,
        expires_at=content.expires_at,
        severity=int(content.severity),
        topic=content.source.topic,
        event_type=content.event_type,
        data=Jsonb(content.data),
    )
    cursor = execute_sql(
        session,
        "INSERT INTO outbox (mailing_key, address, message_id, state, attempts) "
        "SELECT %(key)s, *, 'waiting', 0 FROM unnest(%(addresses)s::text[], %(ids)s::text[]) "
        "ON CONFLICT (mailing_key, address) DO UPDATE "
        "SET state = 'waiting', attempts = 0, next_attempt_at = NULL "
        "WHERE outbox.state = 'expired' RETURNING address",
        key=content.key,
        addresses=list(message_ids),
        ids=list(message_ids.values()),
    )
    return [address for (address,) in cursor]


def supersede_messages(
    session: Session, topics: Collection[str], addresses: Collection[str], except_key: str
) -> None:
    """Drop the waiting messages with one of `topics` to `addresses`, other than `except_key`."""
    execute_sql(
        session,
        "UPDATE outbox SET state = 'superseded' FROM mailing WHERE key = mailing_key "
        "AND state = 'waiting' AND topic = ANY(%(topics)s) AND key <> %(except_key)s "
        "AND address = ANY(%(addresses)s)",
        topics=list(topics),
        addresses=list(addresses),
        except_key=except_key,
    )


def insert_announcement(
    session: Session, draft: AnnouncementDraft, content: EncodedMessage
) -> None:
    """Record `draft` as the announcement of `content`, unless its key exists."""
    execute_sql(
        session,
        "INSERT INTO announcement "
        "(key, kind, event_type, severity, subject, text, announced_at, flare_event_id) "
        "VALUES (%(key)s, %(kind)s, %(event_type)s, %(severity)s, %(subject)s, %(text)s, "
        "%(announced_at)s, %(flare_event_id)s) ON CONFLICT (key) DO NOTHING",
        **asdict(draft),
        kind=str(content.kind),
        event_type=content.event_type,
        severity=int(content.severity),
        announced_at=content.created_at,
        flare_event_id=content.source.flare_event_id,
    )


def has_announcement(session: Session, key: str, *, before: datetime) -> bool:
    return query_scalar(
        session,
        "SELECT EXISTS (SELECT FROM announcement WHERE key = %(key)s AND announced_at < %(before)s)",
        key=key,
        before=before,
    )


def load_restore_time(session: Session, now: datetime) -> datetime | None:
    """Load the time of the last restore. One that a wrong clock dated after `now` is ignored."""
    return query_scalar(
        session,
        "SELECT restored_at FROM last_restore WHERE restored_at <= %(max_time)s",
        max_time=now + MAX_CLOCK_SKEW,
    )


def count_waiting_messages(session: Session, kinds: Collection[MessageKind]) -> int:
    return query_scalar(
        session,
        "SELECT count(*) FROM outbox JOIN mailing ON key = mailing_key "
        "WHERE state = 'waiting' AND kind = ANY(%(kinds)s)",
        kinds=list(map(str, kinds)),
    )


def load_waiting_messages(
    session: Session, kinds: Collection[MessageKind], *, by_mail: bool
) -> list[QueuedMessage]:
    """Load the waiting messages to email addresses (if `by_mail`) or to channels, oldest first."""
    is_email = col(Outbox.address).contains("@")
    rows = session.exec(
        select(Outbox)
        .join(Mailing)
        .where(Outbox.state == DeliveryState.WAITING, col(Mailing.kind).in_(kinds))
        .where(is_email if by_mail else ~is_email)
        .order_by(col(Mailing.created_at), Mailing.key, Outbox.address)
    ).all()
    contents = {key: load_content(session, key) for key in {row.mailing_key for row in rows}}
    return [(OutboxEntry(row.address, row.message_id), contents[row.mailing_key]) for row in rows]


def load_content(session: Session, key: str) -> MessageContent:
    row = session.get_one(Mailing, key)
    return MessageContent(
        row.key,
        MessageKind(row.kind),
        row.subject,
        row.mime,
        row.brief,
        row.created_at,
        row.expires_at,
        Severity(row.severity),
        row.event_type,
        row.data,
        row.sequence,
    )


def load_recipients(session: Session, key: str) -> set[str]:
    """Load the addresses for which the message `key` is sent or waiting."""
    cursor = execute_sql(
        session,
        "SELECT address FROM outbox WHERE mailing_key = %(key)s AND state IN ('sent', 'waiting')",
        key=key,
    )
    return {address for (address,) in cursor}


def load_unsent_groups(
    session: Session, *, now: datetime, since: datetime, max_sent_at: datetime
) -> list[UnsentGroup]:
    """Aggregate the unsent messages by route and state, newest group first.

    Args:
        session: The open transaction.
        now: A waiting message that expires by this time is reported as expired.
        since: Messages that expired, or were created and refused, by this time are excluded.
        max_sent_at: Deliveries after this time are excluded from `last_sent_at`.
    """
    parameters = {
        "now": now,
        "since": since,
        "max_sent_at": max_sent_at,
        "email_route": EMAIL_ROUTE,
    }
    with get_driver_connection(session).cursor(row_factory=class_row(UnsentGroup)) as cursor:
        return cursor.execute(_UNSENT_GROUPS_QUERY, parameters).fetchall()


def count_messages_by_state(session: Session, since: datetime) -> dict[str, int]:
    cursor = execute_sql(
        session,
        "SELECT state, count(*) FROM outbox JOIN mailing ON key = mailing_key "
        "WHERE expires_at > %(since)s AND created_at > %(since)s GROUP BY state",
        since=since,
    )
    return dict(cursor.fetchall())


def record_delivery_attempt(
    session: Session,
    entries: Collection[OutboxEntry],
    state: DeliveryState,
    error: str | None,
    now: datetime,
) -> None:
    execute_sql(
        session,
        "UPDATE outbox SET state = %(state)s, error = %(error)s, sent_at = %(sent_at)s, "
        "attempts = attempts + 1 WHERE message_id = ANY(%(ids)s)",
        state=str(state),
        error=error,
        sent_at=now if state == DeliveryState.SENT else None,
        ids=[entry.message_id for entry in entries],
    )


def requeue_refused_messages(session: Session, key: str) -> None:
    """Make the refused and the postponed entries of the message `key` due."""
    execute_sql(
        session,
        "UPDATE outbox SET state = 'waiting', next_attempt_at = NULL "
        "WHERE mailing_key = %(key)s AND state IN ('refused', 'waiting')",
        key=key,
    )
