"""SQL for locations."""

from dataclasses import asdict

from sqlmodel import Session

from flarecast_ops.db.query import execute_sql
from flarecast_ops.locations.location import Location


def load_locations(session: Session) -> list[Location]:
    cursor = execute_sql(
        session,
        "SELECT name, latitude, longitude, frequency_mhz FROM location ORDER BY lower(name)",
    )
    return [Location(*row) for row in cursor]


def find_location(session: Session, name: str) -> Location | None:
    """Find a location by case-insensitive name."""
    key = name.strip().lower()
    return {location.name.lower(): location for location in load_locations(session)}.get(key)


def save_location(session: Session, location: Location) -> None:
    execute_sql(
        session,
        "INSERT INTO location VALUES (%(name)s, %(latitude)s, %(longitude)s, %(frequency_mhz)s) "
        "ON CONFLICT (name) DO UPDATE SET latitude = excluded.latitude, "
        "longitude = excluded.longitude, frequency_mhz = excluded.frequency_mhz",
        **asdict(location),
    )


def delete_location(session: Session, name: str) -> None:
    execute_sql(session, "DELETE FROM location WHERE name = %(name)s", name=name)
