"""Geometry of the disk chart."""

from datetime import date

import numpy as np
import pytest

from flarecast_ops.site.bulletin import compute_b0_degrees
from flarecast_ops.site.disk_layout import project_to_disk

MAX_B0_DEGREES = 7.25


def test_projection_has_north_up_and_east_left():
    x, y = project_to_disk(latitude=20, longitude=-40, b0_degrees=0)
    assert x < 0 < y


def test_latitude_equal_to_b0_projects_to_disk_center():
    position = project_to_disk(latitude=MAX_B0_DEGREES, longitude=0, b0_degrees=MAX_B0_DEGREES)
    assert position == pytest.approx([0, 0])


def test_far_side_point_is_clamped_to_limb():
    position = project_to_disk(latitude=10, longitude=110, b0_degrees=MAX_B0_DEGREES)
    assert np.hypot(*position) == pytest.approx(1)


@pytest.mark.parametrize(
    ("day", "expected_degrees"),
    [
        (date(1970, 9, 8), MAX_B0_DEGREES),
        (date(2017, 9, 8), MAX_B0_DEGREES),
        (date(2024, 3, 6), -MAX_B0_DEGREES),
        (date(2099, 3, 7), -MAX_B0_DEGREES),
    ],
)
def test_b0_peaks_in_september_and_march(day, expected_degrees):
    assert compute_b0_degrees(day) == pytest.approx(expected_degrees, abs=0.02)
