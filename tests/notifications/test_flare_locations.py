"""Flare alerts for subscribers with locations. NOW is 12:00 UTC, so it is noon at longitude 0."""

import pytest

from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.locations import add_location
from flarecast_ops.nowcasting import absorption
from tests.support.alerts import RECIPIENT, list_types
from tests.support.flux import make_flare_curve, make_flux_curve
from tests.support.helpers import NOW, query_rows
from tests.support.mailbox import subscribe_target

NOON = Location("Noon", -22, 0)
MIDNIGHT = Location("Midnight", 0, 180)
#: On the equator, the Sun rises at about 12:45 and 13:30, and sets at about 13:00.
EARLY_DAWN, LATE_DAWN, DUSK = (
    Location("Early", 0, -104),
    Location("Late", 0, -115),
    Location("Dusk", 0, 72),
)
#: Peaks at 12:40, has fallen halfway at 13:20, and is still above M5 at 14:30.
LONG_FLARE = make_flux_curve(NOW, (0, 1e-6), (30, 1e-6), (40, 4e-4), (340, 2e-6))


@pytest.fixture
def subscribe_locations(replay, database):
    def subscribe_locations(*locations):
        with database.write_transaction("queue") as session:
            for location in locations:
                add_location(session, location)
        subscribe_target(database, RECIPIENT, locations=[location.name for location in locations])

    return subscribe_locations


def test_alert_gives_impact_at_each_location(replay, subscribe_locations):
    subscribe_locations(NOON, MIDNIGHT)
    (alert,) = replay.run_checks(make_flare_curve(NOW), 0, 40)
    # X2 gives 28.0 MHz overhead, and the Sun is 12° from the zenith.
    assert {
        impact["name"]: impact["highest_affected_mhz"] for impact in alert.data["locations"]
    } == {
        "Noon": pytest.approx(27.6, abs=0.2),
        "Midnight": 0,
    }
    assert "Noon" in alert.subject
    assert "Midnight" not in alert.subject


def test_public_announcement_names_no_location(replay, subscribe_locations, database):
    subscribe_locations(NOON)
    replay.run_checks(make_flare_curve(NOW), 0, 40, 60, 90)
    announcements = query_rows(database, "SELECT subject, text FROM announcement")
    assert len(announcements) == 3
    assert "Noon" not in str(announcements)


@pytest.mark.parametrize("location", [MIDNIGHT, Location("High band", -22, 0, frequency_mhz=29)])
@pytest.mark.parametrize("minutes", [(0, 40, 60, 90), (0, 140)], ids=["live", "downtime"])
def test_unaffected_subscriber_hears_nothing(replay, subscribe_locations, location, minutes):
    subscribe_locations(location)
    assert replay.run_checks(make_flare_curve(NOW), *minutes) == []


def test_digest_covers_flare_that_affected_location_before_sunset(replay, subscribe_locations):
    subscribe_locations(DUSK)
    assert list_types(replay.run_checks(make_flare_curve(NOW), 0, 140)) == ["digest"]


@pytest.mark.parametrize(("location", "expected_minute"), [(EARLY_DAWN, 65), (LATE_DAWN, 115)])
def test_alert_is_sent_when_sun_rises_during_flare_or_its_tail(
    replay, subscribe_locations, location, expected_minute
):
    subscribe_locations(location)
    (alert,) = replay.run_checks(LONG_FLARE, 0, 40, 45, expected_minute, expected_minute + 1)
    assert (alert.type, alert.minute) == ("started", expected_minute)


def test_sunrise_at_second_location_is_announced_once(replay, subscribe_locations):
    subscribe_locations(NOON, EARLY_DAWN)
    first_alert, update = replay.run_checks(LONG_FLARE, 0, 40, 65, 66)
    assert "Early" not in first_alert.subject
    assert "Early" in update.subject


def test_blackout_is_over_at_sunset_while_flux_is_high(replay, subscribe_locations):
    subscribe_locations(DUSK)
    messages = replay.run_checks(LONG_FLARE, 0, 40, 90, 339)
    assert list_types(messages) == ["started", "ended"]
    assert (messages[-1].data["blackout_over"], messages[-1].data["blackout_level"]) == (True, 3)


def test_moving_location_does_not_announce_past_flares(replay, subscribe_locations, database):
    subscribe_locations(MIDNIGHT)
    replay.run_checks(make_flare_curve(NOW), 0, 140)
    with database.write_transaction("queue") as session:
        add_location(session, Location("Midnight", 0, 0))
    assert replay.run_checks(make_flare_curve(NOW), 141) == []


def test_failed_absorption_model_alerts_every_location(replay, subscribe_locations, monkeypatch):
    subscribe_locations(MIDNIGHT)
    monkeypatch.setattr(absorption, "_compute_subsolar_track", None)
    messages = replay.run_checks(make_flare_curve(NOW), 0, 40, 60, 90)
    assert list_types(messages) == ["started", "ended", "blackout_over"]
