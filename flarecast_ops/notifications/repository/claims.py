"""SQL for senders: claiming outbox rows in priority order, and recording each attempt.

A claim is valid while its sender holds the advisory lock named in `claimed_by`, so the claims of
a killed process are void at once. Only `finish_claim` may wait for a row lock, and only as the
first statement of its transaction, so that a sender cannot deadlock with an enqueue.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlmodel import Session

from flarecast_ops.db.query import execute_sql, query_scalar, sanitize_text
from flarecast_ops.notifications.attempts import MAX_BACKOFF
from flarecast_ops.notifications.messages import DeliveryState, MessageKind, OutboxEntry

_LIVE_MAILING_CONDITION = "expires_at > %(now)s AND kind = ANY(%(kinds)s)"
# A recipient has one attempt at a time. A backoff above the maximum came from a wrong clock.
_DUE_CONDITION = """
    state = 'waiting' AND claimed_by IS NULL AND (strpos(address, '@') > 0) = %(is_email)s
    AND (next_attempt_at > %(due_by)s AND next_attempt_at < %(max_retry_time)s) IS NOT TRUE
    AND address NOT IN (SELECT address FROM outbox WHERE claimed_by IS NOT NULL)
"""
_CLAIM_SQL = f"""
    WITH next AS MATERIALIZED (
        SELECT message_id, sequence
        FROM (
            SELECT key, severity, created_at, sequence FROM mailing WHERE {_LIVE_MAILING_CONDITION}
            ORDER BY severity DESC, created_at DESC, sequence DESC
        ) m, LATERAL (
            SELECT message_id FROM outbox WHERE mailing_key = m.key AND {_DUE_CONDITION}
            ORDER BY address LIMIT 1 FOR UPDATE SKIP LOCKED
        ) o
        ORDER BY severity DESC, created_at DESC, sequence DESC LIMIT 1
    )
    UPDATE outbox SET claimed_by = %(sender)s FROM next WHERE outbox.message_id = next.message_id
    RETURNING address, outbox.message_id, mailing_key, sequence, attempts + 1
"""
_DUE_QUERY = f"""
    SELECT message_id FROM outbox JOIN mailing ON key = mailing_key
    WHERE {_LIVE_MAILING_CONDITION} AND {_DUE_CONDITION}
"""


@dataclass(frozen=True)
class Claim(OutboxEntry):
    """An outbox row that one sender is attempting."""

    key: str
    sequence: int
    #: Counted from 1.
    attempt_number: int


@dataclass(frozen=True)
class DueFilter:
    """Selects the waiting rows that may be attempted."""

    kinds: Collection[MessageKind]
    #: Selects email addresses if True, and channels if False.
    is_email: bool
    now: datetime
    #: A row's backoff must have ended by this time.
    due_by: datetime

    def to_parameters(self) -> dict[str, Any]:
        return vars(self) | {
            "kinds": list(map(str, self.kinds)),
            "max_retry_time": self.now + 2 * MAX_BACKOFF,
        }


def claim_next_message(session: Session, sender: str, due: DueFilter) -> Claim | None:
    """Claim the most severe due row, and among equals the newest."""
    row = execute_sql(session, _CLAIM_SQL, sender=sender, **due.to_parameters()).fetchone()
    return Claim(*row) if row else None


def count_due_messages(session: Session, due: DueFilter, *, limit: int) -> int:
    query = f"SELECT count(*) FROM ({_DUE_QUERY} LIMIT %(limit)s) q"
    return query_scalar(session, query, limit=limit, **due.to_parameters())


def finish_claim(
    session: Session,
    claim: Claim,
    state: DeliveryState,
    error: str | None,
    *,
    now: datetime,
    next_attempt_at: datetime | None,
    wait: bool,
) -> bool:
    """Record an attempt. A row that was superseded meanwhile stays so, unless it was sent.

    Returns:
        False if `wait` is false and the row was locked or absent, so that the call must be repeated.
    """
    cursor = execute_sql(
        session,
        "UPDATE outbox SET claimed_by = NULL, attempts = attempts + 1, error = %(error)s, "
        "state = CASE WHEN state = 'waiting' OR %(state)s = 'sent' THEN %(state)s ELSE state END, "
        "sent_at = coalesce(%(sent_at)s, sent_at), next_attempt_at = %(next_attempt_at)s "
        "WHERE message_id = (SELECT message_id FROM outbox WHERE message_id = %(message_id)s "
        f"FOR UPDATE {'' if wait else 'SKIP LOCKED'})",
        state=str(state),
        error=error and sanitize_text(error),
        sent_at=now if state == DeliveryState.SENT else None,
        next_attempt_at=next_attempt_at,
        message_id=claim.message_id,
    )
    return wait or cursor.rowcount > 0


def release_stale_claims(session: Session, sender: str, active: Collection[Claim]) -> None:
    """Release the claims of dead senders, and those of `sender` other than `active`."""
    _update_unlocked_rows(
        session,
        "claimed_by = NULL",
        "SELECT message_id FROM outbox WHERE claimed_by IS NOT NULL AND CASE claimed_by "
        "WHEN %(sender)s THEN message_id <> ALL(%(active_ids)s) "
        "ELSE pg_try_advisory_xact_lock_shared(hashtext('flarecast ' || claimed_by)) END",
        sender=sender,
        active_ids=[claim.message_id for claim in active],
    )


def defer_recipient(session: Session, address: str, error: str, until: datetime) -> None:
    """Postpone the waiting rows of `address` to at least `until`."""
    _update_unlocked_rows(
        session,
        "error = %(error)s, next_attempt_at = greatest(next_attempt_at, %(until)s)",
        "SELECT message_id FROM outbox WHERE state = 'waiting' AND lower(address) = lower(%(address)s)",
        address=address,
        error=sanitize_text(error),
        until=until,
    )


def record_server_error(session: Session, due: DueFilter, error: str) -> None:
    """Store `error` on the due rows, unless another sender's claims show that email is being sent."""
    _update_unlocked_rows(
        session,
        "error = %(error)s",
        f"{_DUE_QUERY} AND error IS DISTINCT FROM %(error)s AND NOT EXISTS "
        "(SELECT FROM outbox WHERE claimed_by IS NOT NULL AND strpos(address, '@') > 0)",
        error=sanitize_text(error),
        **due.to_parameters(),
    )


def requeue_claims(session: Session, claims: Collection[Claim], next_attempt_at: datetime) -> None:
    _update_unlocked_rows(
        session,
        "state = 'waiting', next_attempt_at = %(next_attempt_at)s",
        "SELECT message_id FROM outbox WHERE message_id = ANY(%(ids)s) AND state = 'refused'",
        ids=[claim.message_id for claim in claims],
        next_attempt_at=next_attempt_at,
    )


def expire_messages(session: Session, now: datetime) -> None:
    """Mark waiting messages as expired, unless an attempt is in progress."""
    _update_unlocked_rows(
        session,
        "state = 'expired'",
        "SELECT message_id FROM outbox JOIN mailing ON key = mailing_key "
        "WHERE state = 'waiting' AND claimed_by IS NULL AND expires_at <= %(now)s",
        now=now,
    )


def _update_unlocked_rows(
    session: Session, assignments: str, id_query: str, **parameters: Any
) -> None:
    execute_sql(
        session,
        f"UPDATE outbox SET {assignments} "
        f"WHERE message_id IN ({id_query} FOR UPDATE OF outbox SKIP LOCKED)",
        **parameters,
    )
