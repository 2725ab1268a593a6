"""Adding and removing locations, and assigning them to subscribers.

Each function needs a transaction that holds the queue lock.
"""

from collections.abc import Sequence
from dataclasses import replace

from flarecast_ops.core.text import format_count
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.locations.location import Location
from flarecast_ops.locations.repository import delete_location, find_location, save_location
from flarecast_ops.notifications.repository.locations import (
    load_subscriber_locations,
    reset_flares_since,
    save_subscriber_locations,
)

_MAX_LISTED_SUBSCRIBERS = 5


def add_location(session: Session, location: Location) -> Location:
    """Create `location`, or redefine the one with its case-insensitive name. Return it as stored."""
    if existing := find_location(session, location.name):
        location = replace(location, name=existing.name)
        if location != existing:
            reset_flares_since(session, list_location_subscribers(session, location.name))
    save_location(session, location)
    return location


def remove_location(session: Session, name: str) -> None:
    """Delete a location.

    Raises:
        UsageError: It does not exist, or it has subscribers, whose alerts would stop or widen.
    """
    name = _require_location(session, name).name
    if addresses := list_location_subscribers(session, name):
        raise UsageError(
            f"The flare alerts of {format_count(len(addresses), 'subscriber')} depend on {name}: "
            f"{', '.join(addresses[:_MAX_LISTED_SUBSCRIBERS])}"
            f"{', …' if len(addresses) > _MAX_LISTED_SUBSCRIBERS else ''}. Remove them, or "
            "replace their subscriptions with ones that omit the location.",
            command="subscribers add ADDRESS --replace --on-flare CLASS [--location NAME]",
        )
    delete_location(session, name)


def list_location_subscribers(session: Session, name: str) -> list[str]:
    locations_by_address = load_subscriber_locations(session)
    return [address for address, names in locations_by_address.items() if name in names]


def assign_locations(
    session: Session, address: str, names: Sequence[str], *, replace_existing: bool
) -> list[str]:
    """Add locations to a subscriber, or replace the existing ones, and return all their names.

    Raises:
        UsageError: One of `names` is not a location.
    """
    existing_names = set(load_subscriber_locations(session, address).get(address, ()))
    new_names = {_require_location(session, name).name for name in names}
    if not replace_existing:
        new_names |= existing_names
    if new_names != existing_names:
        save_subscriber_locations(session, address, new_names)
        reset_flares_since(session, [address])
    return sorted(new_names)


def _require_location(session: Session, name: str) -> Location:
    location = find_location(session, name)
    if location is None:
        raise UsageError(f"{name!r} is not a location.", command="locations list")
    return location
