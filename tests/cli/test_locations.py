"""The `locations` commands, and the location options of `subscribers add`."""

import pytest
from typer.testing import CliRunner

from flarecast_ops.cli import app
from flarecast_ops.errors import UsageError
from tests.support.helpers import query_rows

ADD_GANDER = ("locations", "add", "Gander", "--latitude", "48.9", "--longitude", "-54.6")
SUBSCRIBE = ("subscribers", "add", "duty@example.org", "--on-flare", "M1")


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_adding_existing_name_redefines_location(database):
    invoke_cli(*ADD_GANDER)
    invoke_cli(
        "locations", "add", "GANDER", "--latitude", "49", "--longitude", "305", "--frequency", "5.6"
    )
    assert query_rows(database, "SELECT * FROM location") == [("Gander", 49, -55, 5.6)]
    assert "Gander" in invoke_cli("locations", "list")


@pytest.mark.parametrize(
    "arguments",
    [
        ("A", "--latitude", "91", "--longitude", "0"),
        ("A", "--latitude", "nan", "--longitude", "0"),
        ("A", "--latitude", "0", "--longitude", "-181"),
        ("A", "--latitude", "0", "--longitude", "0", "--frequency", "8891"),
        ("A", "--latitude", "0", "--longitude", "0", "--frequency", "0"),
        (" ", "--latitude", "0", "--longitude", "0"),
        ("A\nB", "--latitude", "0", "--longitude", "0"),
    ],
)
def test_invalid_location_is_rejected(database, arguments):
    with pytest.raises(UsageError):
        invoke_cli("locations", "add", *arguments)
    assert query_rows(database, "SELECT * FROM location") == []


def test_location_can_be_removed_only_without_subscribers(database):
    invoke_cli(*ADD_GANDER)
    invoke_cli(*SUBSCRIBE, "--location", "gander")
    with pytest.raises(UsageError, match=r"duty@example\.org"):
        invoke_cli("locations", "remove", "Gander")
    invoke_cli(*SUBSCRIBE, "--replace")
    invoke_cli("locations", "remove", "Gander")
    assert query_rows(database, "SELECT * FROM location") == []


def test_update_keeps_locations_and_early_warning(database):
    invoke_cli(*ADD_GANDER)
    invoke_cli(*SUBSCRIBE, "--location", "Gander", "--early-warning")
    invoke_cli("subscribers", "add", "duty@example.org", "--on-flare", "X1")
    assert query_rows(
        database,
        "SELECT location, early_warning FROM subscriber JOIN subscriber_location USING (address)",
    ) == [("Gander", True)]


@pytest.mark.parametrize(
    "options",
    [("--location", "Gander"), ("--early-warning",), ("--on-flare", "M1", "--location", "Oz")],
)
def test_inconsistent_subscription_is_rejected(database, options):
    invoke_cli(*ADD_GANDER)
    with pytest.raises(UsageError):
        invoke_cli("subscribers", "add", "duty@example.org", *options)
    assert query_rows(database, "SELECT * FROM subscriber") == []
