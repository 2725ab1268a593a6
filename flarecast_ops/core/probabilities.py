"""Rounding of probabilities, and their interpolation from the issued windows to any other."""

from collections.abc import Mapping

import numpy as np

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.products import Window

#: The highest probability that any model issues.
MAX_PROBABILITY = 0.999
#: Flares cluster: the hazard -ln(1 - P) equals the expected flare count n while n is far below
#: `_CLUSTER_SCALE`, and grows as n ** `_CLUSTER_EXPONENT` far above it. Chosen on 2015-2022.
_CLUSTER_SCALE, _CLUSTER_EXPONENT = 0.1, 0.75
#: Near P = 1, a small error in P is a large one in n, so the inferred rate is limited. Chosen on 2022.
_MAX_FLARES_PER_HOUR = 1.0


def round_probabilities(probabilities: FloatArray, max_probability: float) -> FloatArray:
    """Clip to [0.0001, `max_probability`], and round to two significant digits (three above 0.99).

    The data supports no more precision than that.
    """
    clipped = np.clip(probabilities, 1e-4, max_probability)
    scale = np.where(clipped > 0.99, 1000, 10 ** (1 - np.floor(np.log10(clipped))))
    return np.round(clipped * scale) / scale


def interpolate_probabilities(
    issued: Mapping[Window, FloatArray], start_hours: float, end_hours: float
) -> FloatArray:
    """Compute the probabilities of the window from `start_hours` to `end_hours` after `as_of`.

    The result equals `issued` on its windows. It is never lower for a window that contains another,
    or for a smaller class. docs/method.md gives the formulas.

    Args:
        issued: Consistent probabilities by window, with ascending thresholds on the last axis.
        start_hours: At least 0.
        end_hours: Above `start_hours`. Past the last issued window, its flare rate continues.
    """
    expected_count = _integrate_rate(issued, end_hours) - _integrate_rate(issued, start_hours)
    until_end = _interpolate_from_as_of(issued, end_hours)
    until_start = _interpolate_from_as_of(issued, start_hours)
    probabilities = _to_probability(expected_count).clip(until_end - until_start, until_end)
    probabilities = round_probabilities(np.minimum.accumulate(probabilities, -1), MAX_PROBABILITY)
    # The issued values are rounded, so they can lie slightly outside the bounds above.
    for window, bound in issued.items():
        if start_hours <= window.start_offset_hours and window.end_offset_hours <= end_hours:
            probabilities = np.maximum(probabilities, bound)
    for window, bound in issued.items():
        if window.start_offset_hours <= start_hours and end_hours <= window.end_offset_hours:
            probabilities = np.minimum(probabilities, bound)
    return probabilities


def _to_probability(expected_count: FloatArray) -> FloatArray:
    """Compute P(at least one flare) under the Poisson-Tweedie distribution."""
    growth = (1 + expected_count / _CLUSTER_SCALE) ** _CLUSTER_EXPONENT - 1
    return -np.expm1(-growth * _CLUSTER_SCALE / _CLUSTER_EXPONENT)


def _to_expected_count(probability: FloatArray) -> FloatArray:
    growth = -np.log1p(-probability) * _CLUSTER_EXPONENT / _CLUSTER_SCALE
    return _CLUSTER_SCALE * ((1 + growth) ** (1 / _CLUSTER_EXPONENT) - 1)


def _integrate_rate(issued: Mapping[Window, FloatArray], hours: float) -> FloatArray:
    """Compute the expected flare count of the first `hours`.

    The rate at a time is the mean rate of the shortest issued window that contains it. Differences
    between nested windows are not used: rounding makes them 0 where flares are almost certain.
    """
    end_offsets = sorted({window.end_offset_hours for window in issued})
    counts = []
    for start, end in zip([0, *end_offsets], [*end_offsets[:-1], np.inf], strict=False):
        window = min(
            (window for window in issued if window.end_offset_hours > start),
            key=lambda window: (window.end_offset_hours, window.hours),
        )
        overlap_hours = max(min(hours, end) - start, 0)
        rate = np.minimum(_to_expected_count(issued[window]) / window.hours, _MAX_FLARES_PER_HOUR)
        counts.append(rate * overlap_hours)
    return np.sum(counts, axis=0)


def _interpolate_from_as_of(issued: Mapping[Window, FloatArray], hours: float) -> FloatArray:
    """Interpolate the windows that start at `as_of`, linearly in the expected flare count."""
    lengths = sorted(window.hours for window in issued if window.start_offset_hours == 0)
    weights = [np.interp(hours, [0, *lengths], basis) for basis in np.eye(len(lengths) + 1)[1:]]
    counts = np.stack([_to_expected_count(issued[Window(length)]) for length in lengths], axis=-1)
    excess_count = _integrate_rate(issued, hours) - _integrate_rate(issued, min(hours, lengths[-1]))
    return _to_probability(counts @ weights + excess_count)
