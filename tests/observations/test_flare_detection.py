"""Detecting flares in a valid series. The flux is simulated."""

import pandas as pd
import pytest

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.observations.flare_detection import detect_flares
from flarecast_ops.observations.flare_events import EndReason
from flarecast_ops.observations.flux_validation import select_valid_flux
from tests.support.flux import make_flux_curve

START = to_utc("2024-05-10")


def detect_events(*knots):
    """Detect the flares in a curve through `knots`, after 30 minutes at C1."""
    return detect_flares(select_valid_flux(make_flux_curve(START, (0, 1e-6), (30, 1e-6), *knots)))


def test_flare_ends_halfway_between_peak_and_background():
    (flare,) = detect_events((40, 1e-4), (60, 5.05e-5), (120, 1e-6))
    assert flare.start_time == START + 30 * MINUTE
    assert (flare.peak_time, flare.peak_flux) == (START + 40 * MINUTE, 1e-4)
    assert (flare.end_time, flare.end_reason) == (START + 60 * MINUTE, EndReason.DECAYED)


def test_flare_is_open_until_three_readings_confirm_its_end():
    (flare,) = detect_events((40, 1e-4), (60, 5e-5), (61, 4.9e-5))
    assert flare.is_open
    assert flare.last_time == START + 61 * MINUTE


def test_second_peak_after_dip_is_new_event_at_once():
    first, second = detect_events((40, 1.1e-4), (48, 6.6e-5), (49, 1e-4))
    assert (first.peak_flux, first.end_reason) == (1.1e-4, EndReason.SUPERSEDED)
    assert (second.start_time, second.is_open) == (first.end_time, True)


def test_smaller_flare_seven_minutes_into_decay_is_new_event():
    flares = detect_events((40, 1.2e-4), (44, 6.4e-5), (47, 8e-5))
    assert [flare.peak_flux for flare in flares] == [1.2e-4, 8e-5]


def test_shallow_dip_during_rise_is_one_event():
    (flare,) = detect_events((40, 6e-5), (44, 5.5e-5), (50, 2e-4))
    assert flare.peak_flux == 2e-4


@pytest.mark.parametrize(
    ("background", "peak", "rise_minutes"), [(4e-5, 5.5e-5, 8), (4.6e-5, 5.1e-5, 40)]
)
def test_rise_through_m5_from_high_background_is_event(background, peak, rise_minutes):
    curve = make_flux_curve(START, (0, background), (200, background), (200 + rise_minutes, peak))
    assert [flare.peak_flux for flare in detect_flares(curve)] == [peak]


def test_rise_below_c1_is_no_event():
    assert detect_flares(make_flux_curve(START, (0, 1e-7), (10, 9e-7), (30, 1e-7))) == []


def test_flare_without_decay_times_out_six_hours_after_peak():
    (flare,) = detect_events((40, 8e-5), (1000, 7e-5))
    assert (flare.end_time, flare.end_reason) == (START + 400 * MINUTE, EndReason.TIMED_OUT)


@pytest.mark.parametrize("resume_minute", [200, 600])
def test_long_gap_ends_flare(resume_minute):
    rise = make_flux_curve(START, (0, 1e-6), (10, 1e-4))
    later = make_flux_curve(START, (resume_minute, 2e-5), (resume_minute + 20, 1e-5))
    (flare,) = detect_flares(pd.concat([rise, later]))
    assert (flare.end_time, flare.end_reason) == (START + 10 * MINUTE, EndReason.DATA_GAP)
