"""SQL for the fetch state of each feed, and the failed responses saved for inspection."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from flarecast_ops.core.time import HOUR
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar, sanitize_text
from flarecast_ops.sources.http import HttpResponse

_MAX_SAVED_RESPONSES_PER_FEED = 5
_MAX_BODY_BYTES = 2**20
_MAX_ERROR_LENGTH = 500
_MAX_CLOCK_OFFSET_AGE = 2 * HOUR


@dataclass(frozen=True)
class FeedFetchState:
    attempted_at: datetime
    succeeded_at: datetime | None
    #: The error of the last attempt, or None if it was successful.
    error: str | None
    #: Identifies the flares whose omission failed the last attempt.
    minor_omission_key: str | None = None


def load_feed_states(session: Session) -> dict[str, FeedFetchState]:
    """Return the state of each feed that has been fetched, keyed and sorted by feed name."""
    query = "SELECT feed, attempted_at, succeeded_at, error, minor_omission_key FROM feed_state ORDER BY feed"
    return {feed: FeedFetchState(*values) for feed, *values in execute_sql(session, query)}


def record_fetch_attempt(
    session: Session,
    feed: str,
    now: pd.Timestamp,
    error: str | None,
    clock_offset: pd.Timedelta | None,
    content_fingerprint: str | None,
    minor_omission_key: str | None = None,
) -> None:
    """Record an attempt. One without a response keeps a recent success's `clock_offset`."""
    execute_sql(
        session,
        """
        INSERT INTO feed_state AS f
            (feed, attempted_at, succeeded_at, error, clock_offset_seconds, stored_edition,
             minor_omission_key)
        VALUES (%(feed)s, %(now)s, %(succeeded_at)s, %(error)s, %(offset)s, %(content_fingerprint)s,
                %(minor_omission_key)s)
        ON CONFLICT (feed) DO UPDATE SET
            attempted_at = excluded.attempted_at, error = excluded.error,
            succeeded_at = coalesce(excluded.succeeded_at, f.succeeded_at),
            clock_offset_seconds = coalesce(excluded.clock_offset_seconds, CASE
                WHEN %(now)s BETWEEN f.succeeded_at AND f.succeeded_at + %(max_offset_age)s
                THEN f.clock_offset_seconds END),
            stored_edition = excluded.stored_edition,
            minor_omission_key = excluded.minor_omission_key
        """,
        feed=feed,
        now=now,
        succeeded_at=None if error else now,
        error=error and sanitize_text(error)[:_MAX_ERROR_LENGTH],
        offset=None if clock_offset is None else clock_offset.total_seconds(),
        content_fingerprint=None if error else content_fingerprint,
        minor_omission_key=minor_omission_key,
        max_offset_age=_MAX_CLOCK_OFFSET_AGE,
    )


def load_content_fingerprint(session: Session, feed: str) -> str | None:
    return query_scalar(
        session, "SELECT stored_edition FROM feed_state WHERE feed = %(feed)s", feed=feed
    )


def clear_content_fingerprints(session: Session) -> None:
    """Force each feed's next response to be stored, even if it is unchanged."""
    execute_sql(
        session, "UPDATE feed_state SET stored_edition = NULL WHERE stored_edition IS NOT NULL"
    )


def load_clock_offset(session: Session, now: pd.Timestamp) -> pd.Timedelta | None:
    """Return the system clock minus the servers' clock, or None without a recent measurement.

    A server's clock can be wrong too, so the smallest absolute offset is used. The time window
    excludes measurements from before a jump of the system clock.
    """
    seconds = query_scalar(
        session,
        "SELECT clock_offset_seconds FROM feed_state "
        "WHERE attempted_at BETWEEN %(since)s AND %(until)s ORDER BY abs(clock_offset_seconds)",
        since=now - _MAX_CLOCK_OFFSET_AGE,
        until=now + HOUR / 4,
    )
    return None if seconds is None else pd.Timedelta(seconds=seconds)


def save_failed_response(
    session: Session, feed: str, now: pd.Timestamp, response: HttpResponse, error: str
) -> None:
    """Save `response` unless it is a duplicate, and delete all but the feed's latest few."""
    execute_sql(
        session,
        """
        INSERT INTO kept_reply (feed, fetched_at, url, error, body)
        SELECT %(feed)s, %(now)s, %(url)s, %(error)s, %(body)s WHERE NOT EXISTS (
            SELECT FROM kept_reply WHERE feed = %(feed)s AND error = %(error)s AND body = %(body)s
        )
        """,
        feed=feed,
        now=now,
        url=response.url,
        error=sanitize_text(error)[:_MAX_ERROR_LENGTH],
        body=sanitize_text(response.body[:_MAX_BODY_BYTES].decode(errors="replace")),
    )
    execute_sql(
        session,
        "DELETE FROM kept_reply WHERE id IN "
        "(SELECT id FROM kept_reply WHERE feed = %(feed)s ORDER BY id DESC OFFSET %(max_count)s)",
        feed=feed,
        max_count=_MAX_SAVED_RESPONSES_PER_FEED,
    )
