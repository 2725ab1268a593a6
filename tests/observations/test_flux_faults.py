"""Random faults on either satellite, and the faults in real captures."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import HOUR, MINUTE, TIME_DTYPE, to_utc
from flarecast_ops.observations.flare_detection import detect_flares
from flarecast_ops.observations.flux_validation import select_valid_flux
from tests.support.flux import make_readings, read_goes16_readings
from tests.support.helpers import REAL_DATA_DIRECTORY, needs_real_data

START = to_utc("2024-05-10")
CASE_MINUTES = 360
CAPTURE_DIRECTORY = REAL_DATA_DIRECTORY / "captures/2026_autumn"


def simulate_flares(rng):
    minutes = np.arange(CASE_MINUTES)
    fluxes = np.full(CASE_MINUTES, 10 ** rng.uniform(-6.5, -5.3))
    for peak_minute in rng.uniform(60, 300, rng.integers(1, 5)):
        phase = (minutes - peak_minute) / rng.uniform(4, 20)
        fluxes += 10 ** rng.uniform(-5.3, -3.2) * np.where(
            phase < 0, np.exp(-4 * phase**2), 0.5**phase
        )
    return fluxes * rng.normal(1, 0.003, CASE_MINUTES)


def make_fault(rng, fluxes):
    """Return the start of `fluxes` as a random eclipse, spike, stuck sensor or gap alters it."""
    length = rng.integers(3, 60)
    edge = np.sort(rng.uniform(0.02, 0.9, rng.integers(2, 6)))
    factors = [
        np.r_[edge[::-1], np.zeros(length), edge],
        np.r_[edge[::-1], np.full(length // 3, edge[0]), edge],
        np.array([10 ** rng.uniform(0.4, 3.5)]),
        np.array([np.nan, 10 ** rng.uniform(0.4, 3.5)]),
        np.full(length, np.nan),
        None,
    ][rng.integers(6)]
    if factors is None:
        return np.full(length, fluxes[0])[: len(fluxes)]
    return factors[: len(fluxes)] * fluxes[: len(factors)]


def add_random_faults(rng, clean):
    """Return two satellites' readings of `clean`, of which at least one is valid at any time."""
    satellites = np.array([clean, clean])
    index = rng.integers(10, 60)
    while index < len(clean):
        fault = make_fault(rng, clean[index:])
        satellites[rng.integers(2), index : index + len(fault)] = fault
        index += len(fault) + rng.integers(2, 30)
    return pd.concat(
        [make_readings(START, satellites[0]), make_readings(START, satellites[1], "G19")],
        ignore_index=True,
    )


def assert_faults_change_no_event(rng, clean):
    expected_events = detect_flares(make_readings(START, clean))
    assert expected_events
    assert detect_flares(select_valid_flux(add_random_faults(rng, clean))) == expected_events


@pytest.mark.parametrize("seed", range(40))
def test_random_faults_change_no_simulated_event(seed):
    rng = np.random.default_rng(seed)
    assert_faults_change_no_event(rng, simulate_flares(rng))


@pytest.fixture(scope="module")
def real_flares():
    """The six hours around each flare of M2 or above in 2022 that has no gap or eclipse."""
    readings = read_goes16_readings(REAL_DATA_DIRECTORY, [2022])
    series = select_valid_flux(readings)
    flux = series.set_index("observed_at")["flux"]
    windows = [
        flux[flare.peak_time - 3 * HOUR + MINUTE : flare.peak_time + 3 * HOUR].to_numpy()
        for flare in detect_flares(series)
        if flare.peak_flux >= 2e-5
    ]
    return [window for window in windows if len(window) == CASE_MINUTES]


@needs_real_data
@pytest.mark.parametrize("seed", range(40))
def test_random_faults_change_no_real_event(real_flares, seed):
    rng = np.random.default_rng(seed)
    assert_faults_change_no_event(rng, real_flares[seed % len(real_flares)])


def read_capture(name):
    content = (CAPTURE_DIRECTORY / name).read_bytes()
    document = json.loads(gzip.decompress(content) if name.endswith(".gz") else content)
    rows = pd.DataFrame(document["window"] if isinstance(document, dict) else document)
    rows = rows[rows["energy"] == "0.1-0.8nm"] if "energy" in rows else rows
    times = pd.to_datetime(rows["time_tag"]).astype(TIME_DTYPE)
    return pd.DataFrame({"observed_at": times, "satellite": "G19", "flux": rows["flux"]})


@needs_real_data
@pytest.mark.parametrize("primary_flux", [0, 1e-9, np.nan])
def test_captured_m6_is_seen_each_minute_without_primary(primary_flux):
    secondary = read_capture("goes19_M6.6_2026-10-10.json")
    peak_index = secondary["flux"].argmax()
    primary = secondary.assign(satellite="G18")
    primary.loc[peak_index - 20 :, "flux"] = primary_flux
    for index in range(peak_index - 6, peak_index + 1):
        readings = pd.concat([primary[: index + 1], secondary[: index + 1]])
        assert detect_flares(select_valid_flux(readings))[-1].peak_flux == secondary["flux"][index]


@needs_real_data
def test_captured_eclipse_leaves_one_flare_and_no_dimmed_minute():
    series = select_valid_flux(read_capture("goes19_eclipse_2026-09-30.json"))
    assert [flare.goes_class for flare in detect_flares(series)] == ["C8.7"]
    assert series["flux"].min() > 2.7e-7


@needs_real_data
def test_captured_grazing_eclipse_neither_starts_nor_merges_flares():
    readings = read_capture("xrays-7-day_2026-10-19.json.gz")
    dip = to_utc("2026-10-15 08:40"), to_utc("2026-10-15 09:05")
    series = select_valid_flux(readings)
    assert series.loc[series["observed_at"].between(*dip), "flux"].min() > 5e-7
    later_readings = series[series["observed_at"] > dip[1]]
    expected_peak_times = [flare.peak_time for flare in detect_flares(later_readings)]
    peak_times = [flare.peak_time for flare in detect_flares(series) if flare.peak_time > dip[0]]
    assert len(expected_peak_times) >= 5
    assert peak_times == expected_peak_times
