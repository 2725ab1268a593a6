import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from flarecast_ops.core.probabilities import interpolate_probabilities, round_probabilities
from flarecast_ops.core.products import (
    DISK_GRID,
    LONG_WINDOWS,
    OUTLOOK_WINDOWS,
    SHORT_WINDOWS,
    Window,
)
from flarecast_ops.models.flare_model import enforce_monotonicity

WINDOW_SETS = [
    LONG_WINDOWS,
    LONG_WINDOWS + OUTLOOK_WINDOWS,
    SHORT_WINDOWS + LONG_WINDOWS,
    DISK_GRID.windows,
]
offset_hours = st.integers(0, 96).map(float) | st.floats(0, 96)


@st.composite
def draw_issued_probabilities(draw):
    """Draw any probabilities that a run could issue."""
    raw = draw(arrays(float, (1, *DISK_GRID.shape), elements=st.floats(0, 1), fill=st.nothing()))
    consistent = round_probabilities(enforce_monotonicity(raw, DISK_GRID), 0.999)[0]
    windows = draw(st.sampled_from(WINDOW_SETS))
    return {window: consistent[:, DISK_GRID.windows.index(window)] for window in windows}


def build_issued(probabilities):
    return {window: np.array([probability]) for window, probability in probabilities.items()}


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.99949, 0.999), (0.9937, 0.994), (0.987, 0.99), (0.01234, 0.012), (0, 0.0001)],
)
def test_probability_is_rounded_to_two_digits_or_three_above_99_percent(probability, expected):
    assert round_probabilities(np.array([probability]), max_probability=0.999).item() == expected


@given(draw_issued_probabilities())
def test_interpolation_equals_issued_windows(issued):
    for window, expected in issued.items():
        offsets = window.start_offset_hours, window.end_offset_hours
        assert interpolate_probabilities(issued, *offsets).tolist() == expected.tolist()


@given(draw_issued_probabilities(), st.lists(offset_hours, min_size=4, max_size=4).map(sorted))
def test_containing_window_is_at_least_as_probable(issued, offsets):
    outer_start, inner_start, inner_end, outer_end = offsets
    inner = interpolate_probabilities(issued, inner_start, inner_end + 0.01)
    outer = interpolate_probabilities(issued, outer_start, outer_end + 0.01)
    assert (outer >= inner).all()


@given(draw_issued_probabilities(), offset_hours, st.floats(0.01, 72))
def test_larger_class_is_never_more_probable(issued, start_hours, length_hours):
    probabilities = interpolate_probabilities(issued, start_hours, start_hours + length_hours)
    assert (np.diff(probabilities) <= 0).all()


def test_later_window_stays_probable_when_issued_windows_are_at_the_upper_limit():
    issued = build_issued(dict.fromkeys(LONG_WINDOWS, 0.999))
    assert interpolate_probabilities(issued, 24, 48).item() >= 0.98


def test_later_window_follows_the_outlook_for_its_day():
    cumulative = dict(zip(LONG_WINDOWS, [0.3, 0.4, 0.42], strict=True))
    issued = build_issued(cumulative | {Window(24, 2): 0.2, Window(24, 3): 0.05})
    by_day = [interpolate_probabilities(issued, start, start + 4).item() for start in (6, 30, 54)]
    poisson_by_day = [1 - (1 - daily) ** (4 / 24) for daily in (0.3, 0.2, 0.05)]
    # Clustering makes a part of a day somewhat more probable than a constant hazard does.
    assert all(1 < ratio < 1.25 for ratio in np.divide(by_day, poisson_by_day))


def test_short_window_is_far_from_certain_on_an_almost_certain_day():
    issued = build_issued(dict.fromkeys(LONG_WINDOWS, 0.999))
    assert 0.75 < interpolate_probabilities(issued, 6, 10).item() < 0.85


def test_saturated_short_windows_do_not_make_a_later_window_almost_certain():
    issued = build_issued(dict.fromkeys((Window(6), Window(12), *LONG_WINDOWS), 0.999))
    # Four expected flares: 1 - exp(-(41 ** 0.75 - 1) / 7.5) = 0.868.
    assert interpolate_probabilities(issued, 6, 10).item() == 0.87


def test_window_past_the_last_issued_one_continues_its_rate():
    issued = build_issued(dict(zip(LONG_WINDOWS, [0.3, 0.45, 0.55], strict=True)))
    assert interpolate_probabilities(issued, 80, 84) == interpolate_probabilities(issued, 60, 64)
