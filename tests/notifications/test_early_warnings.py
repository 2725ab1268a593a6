"""Early warnings and stand-downs, for a subscriber from M5, with invented nowcasts."""

import pytest

from flarecast_ops.core.time import MINUTE
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.locations import add_location
from tests.support.alerts import RECIPIENT, list_types
from tests.support.flux import make_flare_curve, make_flux_curve
from tests.support.helpers import NOW
from tests.support.mailbox import subscribe_target
from tests.support.nowcasts import build_nowcast, store_nowcasts

M3_FLARE, X2_FLARE = make_flare_curve(NOW, 3e-5), make_flare_curve(NOW)


@pytest.fixture
def check_with_nowcasts(replay, database):
    """Return a function that checks at each minute of `probabilities`, which are those of M5."""
    subscribe_target(database, RECIPIENT, early_warning=True)

    def check_with_nowcasts(flux, probabilities):
        for minute, probability in probabilities.items():
            if probability is not None:
                nowcast = build_nowcast(
                    NOW + minute * MINUTE,
                    flux["flux"][minute],
                    p_m1=1.0,
                    p_m5=probability,
                    p_x1=0.0,
                )
                store_nowcasts(database, nowcast)
        return [
            (message.minute, message.type) for message in replay.run_checks(flux, 0, *probabilities)
        ]

    return check_with_nowcasts


def test_warning_is_sent_once_when_class_is_likelier_than_not(check_with_nowcasts):
    assert check_with_nowcasts(X2_FLARE, {35: 0.5, 36: 0.6, 37: 0.9, 38: 1.0}) == [
        (36, "early_warning"),
        (38, "started"),
    ]


def test_warning_is_opt_in(check_with_nowcasts, database):
    subscribe_target(database, RECIPIENT, early_warning=False)
    assert check_with_nowcasts(X2_FLARE, {36: 0.9}) == []


def test_stand_down_is_sent_once_when_class_becomes_unlikely(check_with_nowcasts):
    assert check_with_nowcasts(M3_FLARE, {38: 0.6, 40: 0.3, 41: 0.05, 42: 0.6, 60: None}) == [
        (38, "early_warning"),
        (41, "stand_down"),
    ]


def test_stand_down_is_sent_when_flare_ends_without_nowcast(check_with_nowcasts):
    assert check_with_nowcasts(M3_FLARE, {38: 0.6, 41: None, 60: None}) == [
        (38, "early_warning"),
        (60, "stand_down"),
    ]


def test_stand_down_is_not_sent_while_flux_is_missing(check_with_nowcasts):
    assert check_with_nowcasts(M3_FLARE[:39], {38: 0.6, 90: None}) == [(38, "early_warning")]


def test_alert_can_follow_stand_down(check_with_nowcasts):
    flux = make_flux_curve(NOW, (0, 1e-6), (30, 1e-6), (40, 3e-5), (80, 6e-5))
    assert check_with_nowcasts(flux, {38: 0.6, 68: 0.4, 80: 1.0}) == [
        (38, "early_warning"),
        (68, "stand_down"),
        (80, "started"),
    ]


def test_warned_flare_that_ends_during_downtime_has_no_stand_down(check_with_nowcasts, replay):
    check_with_nowcasts(X2_FLARE, {36: 0.6})
    assert list_types(replay.run_checks(X2_FLARE, 140, 141)) == ["digest"]


def test_location_at_night_gets_no_warning(check_with_nowcasts, database):
    with database.write_transaction("queue") as session:
        add_location(session, Location("Midnight", 0, 180))
    subscribe_target(database, RECIPIENT, locations=["Midnight"])
    assert check_with_nowcasts(X2_FLARE, {36: 0.9}) == []
