"""SQL for the locations of subscribers."""

from collections.abc import Iterable

from sqlmodel import Session

from flarecast_ops.db.query import execute_sql


def load_subscriber_locations(session: Session, address: str | None = None) -> dict[str, list[str]]:
    """Load the location names of `address`, or by default of each subscriber that has any."""
    cursor = execute_sql(
        session,
        "SELECT address, array_agg(location ORDER BY location) FROM subscriber_location "
        "WHERE %(address)s::text IS NULL OR address = %(address)s GROUP BY address ORDER BY address",
        address=address,
    )
    return dict(cursor.fetchall())


def save_subscriber_locations(session: Session, address: str, names: Iterable[str]) -> None:
    """Replace the locations of `address`."""
    execute_sql(
        session, "DELETE FROM subscriber_location WHERE address = %(address)s", address=address
    )
    execute_sql(
        session,
        "INSERT INTO subscriber_location SELECT %(address)s, unnest(%(names)s::text[])",
        address=address,
        names=list(names),
    )


def reset_flares_since(session: Session, addresses: Iterable[str]) -> None:
    """Prevent a changed subscription from being applied to flares that have already ended."""
    execute_sql(
        session,
        "UPDATE subscriber SET flares_since = NULL WHERE address = ANY(%(addresses)s)",
        addresses=list(addresses),
    )
