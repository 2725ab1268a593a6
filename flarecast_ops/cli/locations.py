"""The `locations` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import open_database, print_table

if TYPE_CHECKING:
    from flarecast_ops.db.database import Session
    from flarecast_ops.locations.location import Location

app = typer.Typer()
commands = typer.Typer(
    help="Manage the locations whose HF radio impact is reported.", no_args_is_help=True
)
app.add_typer(commands, name="locations")

LocationName = Annotated[str, typer.Argument(metavar="NAME", help="Case-insensitive.")]


@commands.command("add")
def add_named_location(
    name: LocationName,
    latitude: Annotated[float, typer.Option(metavar="DEG", help="North positive.")],
    longitude: Annotated[float, typer.Option(metavar="DEG", help="East positive.")],
    frequency: Annotated[
        float | None,
        typer.Option(metavar="MHZ", help="The lowest frequency in use there. Default: 3."),
    ] = None,
) -> None:
    """Add or redefine a location."""
    from flarecast_ops.locations.location import create_location
    from flarecast_ops.notifications.locations import add_location

    location = create_location(name, latitude, longitude, frequency)
    with open_database() as (_, database), database.write_transaction("queue") as session:
        _print_locations(session, [add_location(session, location)])


@commands.command("list")
def list_locations() -> None:
    """List all locations."""
    from flarecast_ops.locations.repository import load_locations

    with open_database(create=False) as (_, database), database.read_transaction() as session:
        _print_locations(session, load_locations(session))


@commands.command("remove")
def remove_named_location(name: LocationName) -> None:
    """Remove a location that no subscriber uses."""
    from flarecast_ops.notifications.locations import remove_location

    with (
        open_database(create=False) as (_, database),
        database.write_transaction("queue") as session,
    ):
        remove_location(session, name)
    print(f"Removed {name}.")


def _print_locations(session: "Session", locations: "list[Location]") -> None:
    from flarecast_ops.notifications.locations import list_location_subscribers

    rows = [
        (
            location.name,
            f"{location.latitude:g}",
            f"{location.longitude:g}",
            f"{location.lowest_frequency_mhz:g}{'' if location.frequency_mhz else ' (default)'}",
            len(list_location_subscribers(session, location.name)),
        )
        for location in locations
    ]
    print_table(["Name", "Latitude (°N)", "Longitude (°E)", "Lowest MHz", "Subscribers"], rows)
