"""SQL that deletes messages and delivery rows."""

from collections.abc import Collection
from datetime import datetime

from sqlmodel import Session

from flarecast_ops.db.query import execute_sql
from flarecast_ops.notifications.messages import MessageKind
from flarecast_ops.notifications.repository.outbox import LAST_HEALTH_ALERT_QUERY


def delete_delivery_rows(
    session: Session, address: str, *, except_waiting_kinds: Collection[MessageKind]
) -> None:
    """Delete every outbox row of `address`, except the waiting ones of `except_waiting_kinds`."""
    execute_sql(
        session,
        "DELETE FROM outbox USING mailing WHERE key = mailing_key "
        "AND lower(address) = lower(%(address)s) "
        "AND NOT (state = 'waiting' AND kind = ANY(%(kinds)s))",
        kinds=list(map(str, except_waiting_kinds)),
        address=address,
    )


def delete_messages_created_after(
    session: Session, time: datetime, *, except_kinds: Collection[MessageKind]
) -> None:
    """Delete the messages created after `time`, and reset the alert states that refer to them."""
    keys_query = (
        "SELECT key FROM mailing WHERE created_at > %(time)s AND kind <> ALL(%(except_kinds)s)"
    )
    for statement in (
        "UPDATE forecast_alert SET in_force = NULL, delivered = NULL, told_at = NULL, "
        f"mailing_key = NULL WHERE mailing_key IN ({keys_query})",
        f"DELETE FROM outbox WHERE mailing_key IN ({keys_query})",
        f"DELETE FROM mailing WHERE key IN ({keys_query})",
        "DELETE FROM announcement WHERE announced_at > %(time)s",
    ):
        execute_sql(session, statement, time=time, except_kinds=list(map(str, except_kinds)))


def delete_messages_created_before(session: Session, time: datetime) -> None:
    """Delete the messages created before `time`, and their outbox rows.

    Alert states are kept, and so is the last health alert's content row, which decides the next one.
    """
    keys_query = "SELECT key FROM mailing WHERE created_at < %(time)s"
    for statement in (
        f"DELETE FROM outbox WHERE mailing_key IN ({keys_query})",
        f"UPDATE forecast_alert SET mailing_key = NULL WHERE mailing_key IN ({keys_query})",
        "DELETE FROM mailing WHERE created_at < %(time)s "
        f"AND key NOT IN (SELECT key FROM ({LAST_HEALTH_ALERT_QUERY}) q)",
    ):
        execute_sql(session, statement, time=time)


def purge_expired_content(session: Session, now: datetime) -> None:
    """Clear the bodies of expired messages. Their delivery records are kept."""
    execute_sql(
        session,
        "UPDATE mailing SET mime = '', brief = '', data = '{}' "
        "WHERE expires_at < %(now)s AND mime <> ''",
        now=now,
    )
