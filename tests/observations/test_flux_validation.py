"""Validating X-ray readings, with one satellite and with two. The flux is simulated."""

import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.observations.flare_detection import detect_flares
from flarecast_ops.observations.flux_validation import select_valid_flux, validate_readings
from tests.support.flux import make_flare_curve, make_flux_curve, make_readings

START = to_utc("2024-05-10")
#: The transmission of the atmosphere in each minute of a total and of a grazing eclipse.
TOTAL_ECLIPSE = [0.8, 0.55, 0.15, 0.02, *[0] * 20, 0.02, 0.3, 0.7]
GRAZING_ECLIPSE = [0.5, 0.1, *[0.03] * 10, 0.2, 0.6]
GENTLE_ECLIPSE = [0.9, 0.7, 0.45, 0.25, 0.15, 0.1, 0.1, 0.15, 0.25, 0.45, 0.7, 0.9]


def add_noise(fluxes, seed=0):
    return np.asarray(fluxes) * np.random.default_rng(seed).normal(1, 0.002, len(fluxes))


def apply_factors(fluxes, first_index, factors):
    fluxes = np.array(fluxes)
    fluxes[first_index : first_index + len(factors)] *= factors
    return fluxes


def combine_satellites(primary, secondary=None):
    readings = [make_readings(START, primary)]
    if secondary is not None:
        readings.append(make_readings(START, secondary, "G19"))
    return pd.concat(readings, ignore_index=True)


def detect_events(primary, secondary=None):
    return detect_flares(select_valid_flux(combine_satellites(primary, secondary)))


def list_peaks_seen_live(primary, secondary=None, first_index=30):
    """Return the events' peak fluxes as known at each minute from `first_index`."""
    return [
        [flare.peak_flux for flare in detect_events(primary[:stop], secondary and secondary[:stop])]
        for stop in range(first_index + 1, len(primary) + 1)
    ]


X5_FLARE = add_noise(make_flare_curve(START, 5e-4)["flux"])
WITH_AND_WITHOUT_SECONDARY = pytest.mark.parametrize("has_secondary", [True, False])


@pytest.mark.parametrize("stuck_flux", [1e-9, 0, 1e-6, X5_FLARE[20]])
def test_secondary_shows_flare_on_time_while_primary_is_dark_or_stuck(stuck_flux):
    primary = np.r_[X5_FLARE[:20], [stuck_flux] * 22]
    expected_peaks = list_peaks_seen_live(X5_FLARE[:42], list(X5_FLARE), 32)
    assert list_peaks_seen_live(primary, list(X5_FLARE[:42]), 32) == expected_peaks
    assert expected_peaks[-1] == [X5_FLARE[40]]


def test_sensor_stuck_at_peak_does_not_prolong_flare():
    primary = np.r_[X5_FLARE[:40], [X5_FLARE[40]] * 111]
    assert detect_events(primary, X5_FLARE) == detect_events(X5_FLARE)


def test_gap_over_peak_is_filled_by_secondary():
    assert detect_events(apply_factors(X5_FLARE, 37, [np.nan] * 6), X5_FLARE) == detect_events(
        X5_FLARE
    )


def test_gap_over_peak_with_one_satellite_is_one_event_marked_incomplete():
    (flare,) = detect_events(apply_factors(X5_FLARE, 37, [np.nan] * 6))
    assert (flare.has_gap, flare.peak_flux) == (True, X5_FLARE[43])


@WITH_AND_WITHOUT_SECONDARY
@pytest.mark.parametrize("eclipse", [TOTAL_ECLIPSE, GRAZING_ECLIPSE, GENTLE_ECLIPSE])
def test_eclipse_of_steady_sun_never_starts_event(eclipse, has_secondary):
    steady = [1.4e-6] * (45 + len(eclipse))
    seen = list_peaks_seen_live(
        apply_factors(steady, 40, eclipse), steady if has_secondary else None, 55
    )
    assert not any(seen)


@WITH_AND_WITHOUT_SECONDARY
@pytest.mark.parametrize("eclipse", [TOTAL_ECLIPSE, GRAZING_ECLIPSE, GENTLE_ECLIPSE])
def test_eclipse_neither_ends_nor_repeats_flare(eclipse, has_secondary):
    clean = make_flux_curve(START, (0, 1e-6), (20, 4e-5), (70, 3e-5))["flux"].tolist()
    primary = apply_factors(clean, 30, eclipse)
    for stop in range(30, len(clean), 2):
        (flare,) = detect_events(primary[:stop], clean[:stop] if has_secondary else None)
        assert flare.is_open


def test_eclipse_edges_are_invalid():
    steady = add_noise([6e-7] * 100)
    validated = validate_readings(combine_satellites(apply_factors(steady, 40, TOTAL_ECLIPSE)))
    assert np.flatnonzero(~validated["valid"]).tolist() == list(range(40, 40 + len(TOTAL_ECLIPSE)))


@WITH_AND_WITHOUT_SECONDARY
@pytest.mark.parametrize("factors", [[27], [3], [np.nan, 3000], [0, 300], [300, np.nan]])
def test_spike_is_never_an_event(factors, has_secondary):
    steady = list(add_noise([4e-6] * 45))
    primary = apply_factors(steady, 40, factors)
    assert not any(list_peaks_seen_live(primary, steady if has_secondary else None, 39))


def test_jump_counts_when_other_satellite_confirms_it():
    fluxes = [2e-6] * 40 + [1e-4]
    assert detect_events(fluxes) == []
    assert [flare.peak_flux for flare in detect_events(fluxes, fluxes)] == [1e-4]


def test_jump_counts_when_next_minute_confirms_it():
    assert [flare.peak_flux for flare in detect_events([2e-6] * 40 + [1e-4, 9e-5])] == [1e-4]


@pytest.mark.parametrize("factors", [[50] * 10, [1.9, 3.6, 7, 13.5]])
def test_long_glitch_is_removed_by_working_satellite(factors):
    steady = add_noise([2e-6] * 80)
    assert detect_events(apply_factors(steady, 40, factors), steady) == []


GLITCHES = {
    "two minutes": [50, 50],
    "an hour": [300] * 60,
    "weak": [1.7] * 8,
    "edges within a minute": [20, 100, 100, 100, 100, 30],
    "drifting": [60, 63, 66, 70, 74, 78],
}


def select_flux_with_short_channel(fluxes, short_fluxes):
    readings = make_readings(START, fluxes)
    return select_valid_flux(readings.assign(short_observed_flux=short_fluxes[: len(fluxes)]))


@pytest.mark.parametrize("lag_minutes", [0, 2])
@pytest.mark.parametrize("factors", [*GLITCHES.values(), [1.9, 3.6, 7, 13.5], [80, 60, 45, 30, 20]])
def test_glitch_never_confirms_itself_while_other_satellite_is_valid(factors, lag_minutes):
    primary = apply_factors(add_noise([4e-6] * 110), 40, factors)
    secondary = add_noise([4e-6] * 110, seed=1)
    for stop in {41, 42, 43, 44, 40 + len(factors), 41 + len(factors), 110}:
        assert detect_events(primary[:stop], secondary[: max(stop - lag_minutes, 41)]) == []


def test_glitch_during_flare_does_not_raise_its_peak():
    clean = add_noise(make_flare_curve(START, 2e-5)["flux"])
    primary = np.r_[clean[:35], add_noise([3e-4] * 10), clean[45:]]
    for stop in (37, 41, 45, len(clean)):
        (flare,) = detect_events(primary[:stop], clean[:stop])
        assert flare.peak_flux == clean[:stop].max()


def test_flare_in_both_channels_is_detected_while_other_satellite_is_stuck_with_noise():
    working = make_readings(START, X5_FLARE[:36], "G19")
    working["short_observed_flux"] = working["flux"] ** 1.35 * 5
    readings = pd.concat([make_readings(START, add_noise([1e-6] * 36, seed=1)), working])
    assert [flare.peak_flux for flare in detect_flares(select_valid_flux(readings))] == [
        X5_FLARE[35]
    ]


@pytest.mark.parametrize("factors", GLITCHES.values(), ids=GLITCHES)
def test_glitch_of_single_satellite_is_removed_when_it_ends(factors):
    fluxes = apply_factors(add_noise([4e-6] * (42 + len(factors))), 40, factors)
    series = select_valid_flux(combine_satellites(fluxes))
    assert series["flux"].tolist() == [*fluxes[:40], *fluxes[-2:]]


@pytest.mark.parametrize("factors", [[50, 50], [300] * 60, [80, 60, 45, 30, 20]])
def test_jump_that_short_channel_lacks_is_never_an_event(factors):
    fluxes = apply_factors(add_noise([4e-6] * (40 + len(factors))), 40, factors)
    series = select_flux_with_short_channel(fluxes, add_noise([2e-7] * 100, seed=1))
    assert detect_flares(series) == []


@pytest.mark.parametrize("short_flux", [1e-9, 2e-8, np.nan])
def test_dark_stuck_or_missing_short_channel_refutes_no_jump(short_flux):
    series = select_flux_with_short_channel([2e-6] * 40 + [1e-4, 9e-5], [short_flux] * 42)
    assert [flare.peak_flux for flare in detect_flares(series)] == [1e-4]


def test_brief_flare_with_rounded_edges_is_an_event():
    fluxes = apply_factors(add_noise([1.5e-6] * 60), 40, [2.5, 12, 16, 8, 2.4, 1.5, 1.2])
    assert [flare.peak_flux for flare in detect_events(fluxes)] == [fluxes.max()]


def test_steepening_decay_that_cools_is_valid_when_small_flare_follows():
    knots = (0, 1e-6), (10, 9e-4), (20, 4e-4), (28, 1e-4), (50, 2e-5), (55, 3e-5), (60, 2e-5)
    fluxes = make_flux_curve(START, *knots)["flux"].to_numpy()
    assert len(select_flux_with_short_channel(fluxes, 3 * fluxes**1.3)) == len(fluxes)


SLOW_FLARE = add_noise(make_flux_curve(START, (0, 1e-6), (20, 8e-5), (80, 4.5e-5))["flux"])
SHALLOW_DIPS = [
    [0.93, 0.84, 0.73, 0.63, 0.55, 0.52, 0.52, 0.55, 0.63, 0.73, 0.84, 0.93],
    [0.95, 0.9, 0.85, 0.8, 0.75, *[0.72] * 12, 0.8, 0.9],
    [0.85, 0.72, 0.6, 0.5, 0.42, 0.5, 0.75],
]


@pytest.mark.parametrize("transmission", SHALLOW_DIPS)
def test_shallow_dip_of_single_satellite_starts_no_second_event(transmission):
    fluxes = apply_factors(SLOW_FLARE[:65], 35, transmission)
    assert {len(peaks) for peaks in list_peaks_seen_live(fluxes, first_index=38)} == {1}
    assert detect_events(fluxes)[0].is_open


@pytest.mark.parametrize("transmission", SHALLOW_DIPS)
def test_shallow_dip_that_hardens_spectrum_never_ends_flare(transmission):
    fluxes = apply_factors(SLOW_FLARE[:65], 35, transmission)
    short_fluxes = apply_factors(SLOW_FLARE / 5, 35, np.sqrt(transmission))
    for stop in range(38, len(fluxes), 2):
        (flare,) = detect_flares(select_flux_with_short_channel(fluxes[:stop], short_fluxes))
        assert flare.is_open


def test_rise_after_shallow_dip_is_new_event_if_spectrum_hardens():
    fluxes = apply_factors(SLOW_FLARE[:46], 35, SHALLOW_DIPS[0][:11])
    short_fluxes = apply_factors(fluxes / 5, 42, [1.2] * 4)
    assert len(detect_flares(select_flux_with_short_channel(fluxes, short_fluxes))) == 2


def test_single_stuck_sensor_gives_no_flux():
    series = select_valid_flux(combine_satellites(np.r_[X5_FLARE[:20], [X5_FLARE[19]] * 60]))
    assert series["observed_at"].max() == START + 19 * MINUTE


def test_rounded_constant_flux_is_valid():
    assert len(select_valid_flux(combine_satellites([6e-7] * 100))) == 100


@pytest.mark.parametrize("offset", [0.8, 0.95, 1.05, 1.2])
def test_offset_between_satellites_starts_no_event(offset):
    steady = add_noise([4.5e-5] * 150)
    primary = apply_factors(steady, 80, TOTAL_ECLIPSE)
    assert detect_events(primary, offset * steady) == []


def test_primary_is_selected_while_both_are_valid():
    readings = combine_satellites(X5_FLARE * 1.02, X5_FLARE)
    readings["secondary"] = readings["satellite"] == "G18"
    assert set(select_valid_flux(readings)["satellite"]) == {"G19"}


@pytest.mark.parametrize("fluxes", [[], [0, 0, 0], [np.nan]])
def test_no_usable_reading_gives_empty_series(fluxes):
    assert select_valid_flux(combine_satellites(fluxes, fluxes)).empty
