"""D-RAP absorption: the subsolar point, the highest affected frequency and the recovery time."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.locations.location import Location
from flarecast_ops.nowcasting.absorption import (
    assess_location,
    compute_highest_affected_frequency,
    compute_subsolar_point,
)
from tests.support.helpers import REAL_DATA_DIRECTORY, needs_real_data
from tests.support.nowcasts import build_nowcast

#: An equinox. The equation of time puts solar noon at Greenwich at 12:07.
NOON = to_utc("2024-03-20 12:07")
EQUATOR = Location("Equator", 0, 0, frequency_mhz=15)


def build_decaying_nowcast(observed_at, flux, recovery_minutes):
    return build_nowcast(
        observed_at,
        flux,
        phase="decaying",
        peak_flux_p50=flux,
        recovery_minutes_p50=recovery_minutes,
    )


@pytest.mark.parametrize(
    ("time", "expected_latitude", "expected_longitude"),
    [
        ("2024-03-20 12:07", 0.15, 0.07),
        ("2024-06-21 00:00", 23.44, -179.55),  # the equation of time is -1.8 minutes
        ("2024-11-03 06:00", -15.2, 85.89),  # and here +16.4
    ],
)
def test_subsolar_point_matches_almanac(time, expected_latitude, expected_longitude):
    assert compute_subsolar_point(to_utc(time)) == pytest.approx(
        (expected_latitude, expected_longitude), abs=0.1
    )


def test_subsolar_point_needs_no_time_tables_decades_after_they_expire():
    script = """
import warnings, pandas as pd
from astropy.utils import iers
from flarecast_ops.nowcasting.absorption import compute_subsolar_point
iers.LeapSeconds.auto_open = iers.IERS_Auto.open = iers.IERS_B.open = None
warnings.simplefilter("error")
print(round(compute_subsolar_point(pd.Timestamp("2060-06-21 12:00Z"))[0], 1))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stderr, result.stdout) == ("", "23.4\n")


@pytest.mark.parametrize(
    ("flux", "longitude", "expected_mhz"),
    [
        (1e-5, 0, 15),
        (1e-4, 0, 25),
        (1e-4, 60, 25 * 0.5**0.75),
        (1e-4, 120, 0),
        (1e-8, 0, 0),
        (0, 0, 0),
    ],
)
def test_highest_affected_frequency_follows_formula(flux, longitude, expected_mhz):
    actual_mhz = compute_highest_affected_frequency(flux, NOON, 0, longitude)
    assert actual_mhz == pytest.approx(expected_mhz, abs=0.05)


def test_time_series_across_midnight_equals_single_times():
    times = pd.date_range("2024-03-20 22:00Z", periods=5, freq="h")
    expected_mhz = [compute_highest_affected_frequency(1e-4, time, 35, 140) for time in times]
    assert compute_highest_affected_frequency(1e-4, times, 35, 140) == pytest.approx(expected_mhz)


@needs_real_data
def test_highest_affected_frequency_matches_swpc_grid():
    path = REAL_DATA_DIRECTORY / "captures/2026_autumn/drap_global_frequencies_2026-10-15.txt"
    header, _, *rows = (
        line.replace("|", " ").split()
        for line in path.read_text().splitlines()
        if line.strip() and not line.startswith("#")
    )
    grid = np.array(rows, float)
    errors_mhz = abs(
        compute_highest_affected_frequency(
            2.8e-6, to_utc("2026-10-15 17:54"), grid[:, :1], np.array(header, float)
        )
        - grid[:, 1:]
    )
    print(f"{errors_mhz.size} cells: mean {errors_mhz.mean():.2f}, max {errors_mhz.max():.2f} MHz")
    assert errors_mhz.mean() < 0.2
    assert errors_mhz.max() < 1.5


def test_impact_is_given_now_and_at_predicted_peak():
    nowcast = build_nowcast(NOON, 1e-5, peak_flux_p50=1e-4)
    impact = assess_location(Location("Equator", 0, 0, 3.75), NOON, 1e-5, nowcast)
    assert (impact.highest_affected_mhz, impact.peak_affected_mhz) == (15, 25)
    assert impact.absorption_db == 8  # (15 / 3.75) ** 1.5


def test_frequency_that_m1_affects_recovers_with_the_flux():
    impact = assess_location(EQUATOR, NOON, 1e-4, build_decaying_nowcast(NOON, 1e-4, 20))
    assert (impact.recovery_time, impact.recovery_cause) == (NOON + 20 * MINUTE, "decay")


def test_decay_is_exponential_above_m1_and_slows_towards_the_background():
    nowcast = build_decaying_nowcast(NOON, 1e-4, 20)
    minutes = [nowcast.estimate_minutes_until_below(1e-5 * 2.0**-n)[1] for n in range(-2, 3)]
    first, second, third, fourth = np.diff(minutes)  # each halves the flux
    assert minutes[2] == 20
    assert first == pytest.approx(second)
    assert third < fourth
    assert nowcast.estimate_minutes_until_below(5e-6, background_flux=4e-6)[1] > 2 * minutes[3] - 20


def test_without_prediction_recovery_is_bounded_by_sunset():
    impact = assess_location(EQUATOR, NOON, 1e-4)
    # 25 cos(z)^0.75 = 15 at z = 59.6°, which is 238 minutes after noon.
    assert abs(impact.recovery_time - (NOON + 238 * MINUTE)) <= 2 * MINUTE
    assert (impact.recovery_cause, impact.peak_affected_mhz) == ("sunset", None)


def test_frequency_that_background_affects_does_not_recover_by_decay_at_noon():
    nowcast = build_decaying_nowcast(NOON, 1e-4, 20)
    impact = assess_location(Location("Equator", 0, 0, 5), NOON, 1e-4, nowcast, 1e-5)
    # 15 cos(z)^0.75 = 5 at z = 76.6°, which is 307 minutes after noon.
    assert abs(impact.recovery_time - (NOON + 307 * MINUTE)) <= 2 * MINUTE


def test_below_m1_recovery_follows_observed_decay():
    # 10 MHz is affected from 10^-5.5 W/m², to which the excess falls in one e-folding time.
    flux = 1e-6 + np.e * (10**-5.5 - 1e-6)
    impact = assess_location(
        Location("Equator", 0, 0, 10), NOON, flux, None, 1e-6, decay_minutes=9.5
    )
    assert (impact.recovery_time, impact.recovery_cause) == (NOON + 10 * MINUTE, "decay")


def test_polar_day_without_prediction_has_no_recovery_time():
    impact = assess_location(Location("Pole", 90, 0), to_utc("2024-06-21"), 1e-4)
    assert (impact.is_affected, impact.recovery_time) == (True, None)


def test_location_at_night_is_unaffected():
    impact = assess_location(Location("Antipode", 0, 180), NOON, 1e-3)
    assert (impact.is_affected, impact.highest_affected_mhz, impact.recovery_time) == (
        False,
        0,
        None,
    )
