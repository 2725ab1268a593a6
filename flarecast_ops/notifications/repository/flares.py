"""SQL for flare alerts: the flux checkpoint, subscriptions and notification states."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

import pandas as pd
from sqlmodel import Session

from flarecast_ops.core.time import to_utc
from flarecast_ops.db.query import execute_sql, query_scalar
from flarecast_ops.notifications.flare_policy import NotificationState, Stage


def load_notification_states(
    session: Session, event_ids: Collection[int]
) -> dict[str, dict[int, NotificationState]]:
    """Load the states of `event_ids`, by address and event ID."""
    states: dict[str, dict[int, NotificationState]] = defaultdict(dict)
    for event_id, stage, peak_flux, locations, notified_at, addresses in execute_sql(
        session,
        "SELECT event_id, stage, peak_flux, locations, notified_at, array_agg(address) "
        "FROM flare_notification WHERE event_id = ANY(%(event_ids)s) GROUP BY 1, 2, 3, 4, 5",
        event_ids=list(event_ids),
    ):
        state = NotificationState(Stage(stage), peak_flux, frozenset(locations), notified_at)
        for address in addresses:
            states[address][event_id] = state
    return states


def save_notification_state(
    session: Session, event_id: int, addresses: Iterable[str], state: NotificationState
) -> None:
    execute_sql(
        session,
        "INSERT INTO flare_notification SELECT %(event_id)s, unnest(%(addresses)s::text[]), "
        "%(stage)s, %(peak_flux)s, %(locations)s, %(notified_at)s "
        "ON CONFLICT (event_id, address) DO UPDATE SET stage = excluded.stage, "
        "peak_flux = excluded.peak_flux, locations = excluded.locations, "
        "notified_at = excluded.notified_at",
        event_id=event_id,
        addresses=list(addresses),
        stage=str(state.stage),
        peak_flux=state.peak_flux,
        locations=sorted(state.locations),
        notified_at=state.notified_at,
    )


def find_oldest_pending_time(session: Session, min_time: datetime) -> pd.Timestamp | None:
    """Find the first start, from `min_time`, of an event about which a subscriber is still owed a message."""
    start_time = query_scalar(
        session,
        "SELECT min(start_time) FROM flare_detection WHERE start_time >= %(min_time)s AND id IN "
        "(SELECT event_id FROM flare_notification WHERE stage IN ('warned', 'alerted', 'ended'))",
        min_time=min_time,
    )
    return to_utc(start_time) if start_time else None


def convert_legacy_notices(session: Session, min_time: datetime) -> None:
    """Move each of release 0.2.0's states to the events that it covers, once they are detected.

    That release sent no "Blackout over", so a flare that it summarized is closed. States
    that end before `min_time` are deleted.
    """
    execute_sql(session, "DELETE FROM flare_notice WHERE covered_until < %(time)s", time=min_time)
    execute_sql(
        session,
        """
        WITH matched AS (
            SELECT n.*, e.id, least(n.peak_flux, e.peak_flux) AS announced_flux
            FROM flare_notice n JOIN flare_detection e
            ON e.start_time <= n.covered_until AND e.last_time >= n.peak_time AND NOT e.retracted
        ), deleted AS (
            DELETE FROM flare_notice
            WHERE (address, peak_time) IN (SELECT address, peak_time FROM matched)
        )
        INSERT INTO flare_notification
        SELECT id, address, CASE WHEN bool_and(summarized) THEN 'closed' ELSE 'alerted' END,
               max(announced_flux), '{}', max(peak_time)
        FROM matched GROUP BY id, address
        ON CONFLICT DO NOTHING
        """,
    )


def start_flare_subscriptions(session: Session, addresses: Iterable[str], now: datetime) -> None:
    execute_sql(
        session,
        "UPDATE subscriber SET flares_since = %(now)s WHERE address = ANY(%(addresses)s)",
        addresses=list(addresses),
        now=now,
    )


def load_flare_subscribers(session: Session) -> list[tuple[str, float, bool, datetime | None]]:
    """Load address, flare_flux, early_warning and flares_since of each flare subscriber."""
    return execute_sql(
        session,
        "SELECT address, flare_flux, early_warning, flares_since FROM subscriber "
        "WHERE flare_flux IS NOT NULL ORDER BY address",
    ).fetchall()


def load_flux_checkpoint(session: Session) -> pd.Timestamp | None:
    """Load the time up to which the flux has been checked without a long gap."""
    checkpoint = query_scalar(session, "SELECT flux_until FROM watch")
    return to_utc(checkpoint) if checkpoint else None


def load_upgrade_time(session: Session) -> datetime | None:
    """Load the time up to which release 0.2.0 had checked the flux, if it ever ran."""
    return query_scalar(session, "SELECT upgraded_at FROM watch")


def save_flux_checkpoint(session: Session, checkpoint: datetime) -> None:
    execute_sql(
        session,
        "INSERT INTO watch VALUES (true, %(checkpoint)s) "
        "ON CONFLICT (id) DO UPDATE SET flux_until = excluded.flux_until",
        checkpoint=checkpoint,
    )
