"""The features and the cases, on simulated flares."""

import numpy as np
import pandas as pd
import pytest

from flarecast_ops.nowcasting.cases import classify_minutes
from flarecast_ops.nowcasting.features import LOOKBACK, compute_features, has_short_channel
from flarecast_ops.observations.flux_validation import select_valid_flux
from tests.support.flux import apply_eclipse, make_readings
from tests.support.nowcasts import simulate_flare, simulate_flares


def test_features_depend_only_on_the_lookback():
    series = simulate_flares("2025-03-01", 12).drop([*range(1990, 2003), *range(2150, 2245)])
    times = pd.DatetimeIndex(series["observed_at"].loc[[1989, 2003, 2010, 2149, 2245, 2250]])
    expected = compute_features(series, times)
    for time in times:
        visible = series[series["observed_at"].between(time - LOOKBACK, time)]
        actual = compute_features(visible, pd.DatetimeIndex([time]))
        np.testing.assert_allclose(actual.loc[time], expected.loc[time], atol=1e-8)


def test_validation_of_later_minutes_does_not_change_features():
    readings = simulate_flare("2025-03-01", 2e-4)
    readings.loc[70, "flux"] *= 30
    readings = apply_eclipse(readings, 104, 130)
    series = select_valid_flux(readings)
    minutes = classify_minutes(series)
    times = minutes.index[minutes["is_case"]][:25]
    expected = compute_features(series, times)
    for time in times:
        visible = select_valid_flux(readings[readings["observed_at"] <= time])
        if time in set(visible["observed_at"]):
            actual = compute_features(visible, pd.DatetimeIndex([time]))
            np.testing.assert_allclose(actual.loc[time], expected.loc[time], atol=1e-8)


def test_features_read_the_uncorrected_flux():
    series = simulate_flare("2025-03-01", 2e-4)
    times = pd.DatetimeIndex(series["observed_at"][80:100])
    corrected = series.assign(flux=series["flux"] - 2e-7)
    assert compute_features(corrected, times).equals(compute_features(series, times))


@pytest.mark.parametrize("bad_value", [0.0, -1.0, np.nan])
def test_bad_short_reading_selects_the_fallback(bad_value):
    series = simulate_flare("2025-03-01", 2e-4)
    series.loc[88, "short_observed_flux"] = bad_value
    features = compute_features(series, pd.DatetimeIndex(series["observed_at"][87:90]))
    assert has_short_channel(features).tolist() == [True, False, True]


def test_cases_are_rising_at_c1_or_are_at_m1():
    fluxes = [5e-7] * 20 + [9e-7, 2e-6, 2.001e-6, 2e-5, 1e-5, 9e-6]
    minutes = classify_minutes(make_readings("2025-03-01", fluxes))
    assert minutes["is_case"].tolist() == [False] * 21 + [True, False, True, True, False]
