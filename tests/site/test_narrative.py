"""Forecast descriptions, which must agree with feature values and displayed percentages."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flarecast_ops.core.forecast_run import (
    Driver,
    EventProbability,
    ForecastRun,
    InputSource,
    RegionForecast,
    ScopeForecast,
)
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.text import format_percent
from flarecast_ops.site.narrative import (
    describe_region_drivers,
    describe_x_flare_risk,
    format_headline,
    format_region_change,
    list_region_caveats,
)
from flarecast_ops.site.risk import classify_risk
from tests.support.helpers import NOW

PROBABILITY = st.floats(0.0001, 0.9999)


def make_scope_fields(
    m_probability, inputs=(InputSource.SUMMARY, InputSource.FLARES, InputSource.SHARP), **features
):
    return {
        "probabilities": {
            (threshold, WINDOW_24H): EventProbability(m_probability, False) for threshold in "CMX"
        },
        "inputs": inputs,
        "summary_age_hours": 0 if InputSource.SUMMARY in inputs else None,
        "flares_age_hours": 0 if InputSource.FLARES in inputs else None,
        "features": features,
    }


def make_region(m_probability=0.1, drivers=(), **features):
    attributes = {
        "noaa_ar": 14500,
        "latitude": 10,
        "longitude": 0,
        "area": 610,
        "sharp_age_hours": 4,
    }
    classes = {"spot_class": "Dkc", "mag_class": "Beta", "drivers": drivers}
    return RegionForecast(**make_scope_fields(m_probability, **features), **attributes, **classes)


def make_forecast(m_probability, *regions, **disk):
    metadata = {"id": 1, "mode": "live", "schedule": "daily", "model_id": 1, "notices": ()}
    times = {"as_of": NOW, "issued_at": NOW}
    return ForecastRun(
        **metadata,
        **times,
        disk=ScopeForecast(**make_scope_fields(m_probability, **disk)),
        regions=regions,
    )


@pytest.mark.parametrize(
    ("probability", "expected_text"),
    [(0, "<1%"), (0.004, "<1%"), (0.01, "1%"), (0.99, "99%"), (0.996, ">99%"), (1, ">99%")],
)
def test_percentage_is_never_0_or_100(probability, expected_text):
    assert format_percent(probability) == expected_text


@pytest.mark.parametrize(
    ("probability", "expected_level"),
    [(0.044, "Very low"), (0.047, "Low"), (0.196, "Moderate"), (0.796, "Very high")],
)
def test_risk_level_follows_rounded_percentage(probability, expected_level):
    assert classify_risk(probability).name == expected_level


@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_region_change_is_difference_of_rounded_percentages(previous, current):
    current_forecast = make_forecast(0.99, make_region(current))
    text = format_region_change(
        current_forecast.regions[0], current_forecast, make_forecast(0.99, make_region(previous))
    )
    points = 0 if text == "steady" else int(text.removesuffix(" pt").replace("−", "-"))
    assert points == int(format_percent(current)[:-1]) - int(format_percent(previous)[:-1])


@given(PROBABILITY, st.sampled_from([(), (InputSource.SUMMARY,), (InputSource.FLARES,)]))
def test_headline_is_never_low_risk_without_required_inputs(probability, inputs):
    text = format_headline(make_forecast(probability, inputs=inputs))
    assert "low" not in text.lower()
    assert "spotless" not in text
    assert text.startswith("No data: climatology") if not inputs else ", with no " in text


@given(PROBABILITY)
def test_empty_summary_is_spotless_at_any_probability(probability):
    assert "the Sun is spotless" in format_headline(make_forecast(probability))


@pytest.mark.parametrize(
    ("unlisted_share", "expected_source"),
    [
        (0.23, "mainly from region 14500"),
        (0.45, "mainly from region 14500"),
        (0.78, "unnumbered regions, then region 14500"),
    ],
)
def test_headline_names_main_source(unlisted_share, expected_source):
    forecast = make_forecast(0.95, make_region(0.5), unlisted_share_m=unlisted_share)
    assert format_headline(forecast).endswith(expected_source)


@given(PROBABILITY, PROBABILITY, st.floats(0, 1))
def test_headline_always_names_leading_region(disk_probability, probability, unlisted_share):
    regions = make_region(probability), replace(make_region(probability / 2), noaa_ar=14501)
    forecast = make_forecast(disk_probability, *regions, unlisted_share_m=unlisted_share)
    assert format_headline(forecast).endswith("region 14500")


def test_region_likelier_than_limb_takes_headline():
    forecast = make_forecast(0.99, make_region(0.94), unlisted_share_m=0.55)
    assert "limb" not in format_headline(forecast)


def test_x_flare_sentence_names_region_with_highest_x_probability():
    second_region = replace(make_region(0.3), noaa_ar=14501)
    second_region.probabilities["X", WINDOW_24H] = EventProbability(0.45, True)
    forecast = make_forecast(0.5, make_region(0.4), second_region)
    assert "region 14501 at 45%" in describe_x_flare_risk(forecast)


@pytest.mark.parametrize(
    ("log_odds", "growth", "expected_texts"),
    [(-0.2, 2.3, ["growing"]), (0.2, 2.3, ["▲\u00a0growing"]), (0.2, 0.5, ["shrinking"]), (-0.2, 1, [])],
)  # fmt: skip
def test_driver_text_follows_feature_value_and_marker_follows_sign(
    log_odds, growth, expected_texts
):
    region = make_region(
        drivers=(Driver("growth", log_odds),), area_growth=math.log(growth), youth=0.1
    )
    assert describe_region_drivers(region) == expected_texts


@pytest.mark.parametrize(
    ("arguments", "expected_caveats"),
    [
        ({"share_of_patch": 1}, []),
        ({"share_of_patch": 0.4}, ["shares its SHARP patch"]),
        ({"inputs": (InputSource.SUMMARY, InputSource.FLARES)}, ["no SHARP data"]),
    ],
)
def test_caveats_list_missing_inputs_and_shared_patch(arguments, expected_caveats):
    assert list_region_caveats(make_region(**arguments)) == expected_caveats
