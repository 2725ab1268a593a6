"""The flux chart's gaps, readouts and nowcast ranges, and the absorption map's contours."""

import re
from dataclasses import replace

import numpy as np
import pytest

from flarecast_ops.core.time import HOUR, MINUTE, to_utc
from flarecast_ops.rendering.charts import Axis, Chart, Label
from flarecast_ops.site.absorption_map import build_absorption_map
from flarecast_ops.site.flux_chart import add_current_nowcast, build_flux_chart
from tests.support.flux import make_readings
from tests.support.helpers import NOW
from tests.support.nowcasts import build_nowcast

START = NOW - HOUR


def build_hour_chart(fluxes):
    return build_flux_chart(make_readings(START, fluxes), START, NOW, [])


def list_band_minutes(chart):
    return [[(seconds - START.timestamp()) / 60 for seconds in band.x] for band in chart.bands]


def test_missing_minutes_break_line_and_are_shaded():
    chart = build_hour_chart([2e-6] * 20 + [np.nan] * 10 + [3e-6] * 31)
    assert chart.build_line_path(chart.lines[0]).count("M") == 2
    assert list_band_minutes(chart) == [[19, 30]]
    assert chart.cursor.readouts[19:31] == ["C2.0", *[""] * 10, "C3.0"]


@pytest.mark.parametrize(("reading_count", "expected_bands"), [(57, []), (41, [[40, 60]])])
def test_end_is_shaded_only_beyond_feed_latency(reading_count, expected_bands):
    assert list_band_minutes(build_hour_chart([2e-6] * reading_count)) == expected_bands


def test_range_without_readings_is_one_gap():
    assert list_band_minutes(build_hour_chart([])) == [[-1, 60]]


def test_nowcast_range_extends_chart():
    chart = add_current_nowcast(build_hour_chart([2e-5] * 61), build_nowcast(NOW, 2e-5))
    (band,) = chart.bands
    assert (band.low, band.high) == pytest.approx((1.05 * 2e-5, 3 * 2e-5))
    assert chart.x.high >= (NOW + 60 * MINUTE).timestamp()  # the 90% quantile of the recovery


def test_nowcast_range_is_neither_clipped_nor_covered_by_label():
    labels = [Label((NOW - minutes * MINUTE).timestamp(), 9e-5, "M9.0") for minutes in (30, 0)]
    chart = replace(build_hour_chart([9e-5] * 61), labels=labels)
    chart = add_current_nowcast(chart, build_nowcast(NOW, 9e-5, peak_flux_p90=2e-3))
    assert chart.y.high >= 2e-3
    assert chart.labels == labels[:1]


def test_label_is_never_shown_when_larger_flare_has_none():
    crowded_labels = [Label(50, 0.5 - 0.001 * index, f"X{9 - index}.0") for index in range(5)]
    labels = [*crowded_labels, Label(5, 0.1, "X1.5")]
    chart = Chart("", Axis("", 0, 100, {}), Axis.for_fraction(""), [], labels)
    # There is room above, to the left and to the right of the crowded point.
    assert [label.text for label in chart.positioned_labels] == ["X9.0", "X8.0", "X7.0"]
    assert [label.anchor for label in chart.positioned_labels] == ["middle", "end", "start"]


def test_absorption_contour_matches_zenith_angle_at_equinox():
    absorption_map = build_absorption_map(to_utc("2026-03-20 12:00"), 1e-4, [])
    # X1 affects 25 MHz under the Sun, and 15 MHz where cos(zenith)^0.75 is 0.6: at 59.6°.
    points = np.array(re.findall(r"-?[\d.]+", absorption_map.contour_paths[15]), float)
    assert points.reshape(-1, 2).max(axis=0) == pytest.approx([59.6, 59.6], abs=2)
    assert absorption_map.subsolar_longitude == pytest.approx(1.9, abs=0.2)  # the equation of time
    assert 30 not in absorption_map.contour_paths
