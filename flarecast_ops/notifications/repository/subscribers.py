"""SQL for subscribers, their forecast alerts, channel URLs and the link-signing key."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlmodel import Session, func, select

from flarecast_ops.db.query import execute_sql, get_driver_connection, query_scalar
from flarecast_ops.db.schema.notifications import Subscriber
from flarecast_ops.notifications.messages import ChannelEndpoint, DeliveryState

_ADDRESS_DIGEST_SQL = "sha256(convert_to(lower(%(address)s), 'UTF8'))"


@dataclass(frozen=True)
class Subscription:
    #: An email address, or the public name of a channel.
    address: str
    daily: bool = True
    #: The minimum flux for flare alerts, in W/m², or None if they are disabled.
    flare_flux: float | None = None
    #: When the flux monitor first read `flare_flux`. Flares that had ended by then are ignored.
    flares_since: datetime | None = None
    #: Whether to warn when reaching `flare_flux` becomes likelier than not.
    early_warning: bool = False


@dataclass(frozen=True)
class ForecastAlertState:
    """A subscriber's probability thresholds for one flare class, and the state of that alert."""

    address: str
    #: The flare class, such as "M".
    threshold: str
    probability_thresholds: list[float]
    #: The active probability threshold, assuming that the last message is delivered.
    active_threshold: float | None = None
    #: The active probability threshold to revert to if the last message expires.
    delivered_threshold: float | None = None
    #: The as-of time of the forecast in the last message.
    notified_as_of: datetime | None = None
    message_key: str | None = None


def load_subscribers(session: Session) -> list[Subscription]:
    rows = session.exec(select(Subscriber).order_by(Subscriber.address))
    return [_to_subscription(row) for row in rows]


def find_subscriber(session: Session, address: str) -> Subscription | None:
    """Find a subscriber by case-insensitive address."""
    query = select(Subscriber).where(func.lower(Subscriber.address) == address.lower())
    row = session.exec(query).first()
    return _to_subscription(row) if row else None


def _to_subscription(row: Subscriber) -> Subscription:
    return Subscription(row.address, row.daily, row.flare_flux, row.flares_since, row.early_warning)


def save_subscriber(session: Session, subscription: Subscription) -> None:
    session.merge(Subscriber(**asdict(subscription)))
    session.flush()


def delete_subscriber(session: Session, address: str) -> None:
    """Delete a subscriber, and record the removal. It cascades to their alerts and channel URL."""
    session.delete(session.get_one(Subscriber, address))
    session.flush()
    execute_sql(
        session,
        f"INSERT INTO removed_subscriber VALUES ({_ADDRESS_DIGEST_SQL}) ON CONFLICT DO NOTHING",
        address=address,
    )


def delete_removal_record(session: Session, address: str) -> None:
    execute_sql(
        session,
        f"DELETE FROM removed_subscriber WHERE address_digest = {_ADDRESS_DIGEST_SQL}",
        address=address,
    )


def load_channels(session: Session) -> dict[str, ChannelEndpoint]:
    """Load each channel's endpoint, by channel name.

    Compare URLs in Python, not in SQL, because the server may log statement parameters.
    """
    cursor = execute_sql(session, "SELECT address, url, secret FROM channel")
    return {name: ChannelEndpoint(url, secret) for name, url, secret in cursor}


def find_channel(session: Session, name: str) -> ChannelEndpoint | None:
    query = "SELECT url, secret FROM channel WHERE address = %(name)s"
    row = execute_sql(session, query, name=name).fetchone()
    return ChannelEndpoint(*row) if row else None


def has_channels(session: Session) -> bool:
    return query_scalar(session, "SELECT EXISTS (SELECT FROM channel)")


def insert_channel(session: Session, name: str, endpoint: ChannelEndpoint) -> None:
    """Insert a channel with COPY, whose data never appears in the server's statement log."""
    cursor = get_driver_connection(session).cursor()
    with cursor.copy("COPY channel (address, url, secret) FROM STDIN") as copy:
        copy.write_row((name, endpoint.url, endpoint.secret))


def load_signing_key(session: Session) -> str | None:
    return query_scalar(session, "SELECT secret FROM signing_key")


def ensure_signing_key(session: Session) -> str:
    """Return the link-signing key, creating it if there is none.

    The server generates it from its strong random source, so that no statement contains it.
    """
    execute_sql(
        session,
        "INSERT INTO signing_key SELECT true, gen_random_uuid()::text || gen_random_uuid()::text "
        "ON CONFLICT DO NOTHING",
    )
    return query_scalar(session, "SELECT secret FROM signing_key")


def load_forecast_alerts(session: Session, address: str | None = None) -> list[ForecastAlertState]:
    """Load the forecast alerts of `address`, or by default of all subscribers."""
    cursor = execute_sql(
        session,
        "SELECT address, threshold, levels, in_force, delivered, told_at, mailing_key "
        "FROM forecast_alert WHERE %(address)s::text IS NULL OR address = %(address)s "
        "ORDER BY address, threshold",
        address=address,
    )
    return [ForecastAlertState(*row) for row in cursor]


def save_forecast_alerts(session: Session, alerts: Iterable[ForecastAlertState]) -> None:
    get_driver_connection(session).cursor().executemany(
        "INSERT INTO forecast_alert "
        "(address, threshold, levels, in_force, delivered, told_at, mailing_key) "
        "VALUES (%(address)s, %(threshold)s, %(probability_thresholds)s, %(active_threshold)s, "
        "%(delivered_threshold)s, %(notified_as_of)s, %(message_key)s) "
        "ON CONFLICT (address, threshold) DO UPDATE SET levels = excluded.levels, "
        "in_force = excluded.in_force, delivered = excluded.delivered, "
        "told_at = excluded.told_at, mailing_key = excluded.mailing_key",
        map(asdict, alerts),
    )


def delete_forecast_alert(session: Session, alert: ForecastAlertState) -> None:
    execute_sql(
        session,
        "DELETE FROM forecast_alert WHERE address = %(address)s AND threshold = %(threshold)s",
        address=alert.address,
        threshold=alert.threshold,
    )


def load_alert_delivery_states(session: Session) -> dict[tuple[str, str], DeliveryState]:
    """Load the delivery state of each forecast alert's last message, by address and flare class."""
    cursor = execute_sql(
        session,
        "SELECT address, threshold, state "
        "FROM forecast_alert JOIN outbox USING (address, mailing_key)",
    )
    return {(address, threshold): DeliveryState(state) for address, threshold, state in cursor}
