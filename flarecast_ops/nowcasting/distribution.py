"""Predicted distributions. Probabilities and quantiles read from one curve cannot disagree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from flarecast_ops.core.arrays import FloatArray

#: The log-odds fall by at least this much from knot to knot, so that each curve has an inverse.
_MIN_STEP = 0.02
#: Beyond the last knot they fall by at least this much per interval, which bounds the quantiles.
_MIN_TAIL_STEP = 1.0


@dataclass(frozen=True)
class SurvivalCurves:
    """For each case, the probability that a quantity exceeds a value.

    The log-odds are linear between the knots. The quantity is not negative, and all probability
    below the first knot is at 0.
    """

    knots: FloatArray
    #: By case and knot. They need not be monotonic.
    log_odds: FloatArray

    def compute_exceedance(self, values: FloatArray) -> FloatArray:
        """Return each case's probability of exceeding its element of `values`."""
        knots, _ = self._decreasing_curves
        values = np.maximum(values, knots[0])
        segments = np.minimum(np.searchsorted(knots, values, "right"), len(knots) - 1) - 1
        start, slope = self._get_segment(segments)
        return expit(start + slope * (values - knots[segments]))

    def compute_quantile(self, level: float) -> FloatArray:
        """Return the value that each case exceeds with probability 1 − `level`."""
        knots, curves = self._decreasing_curves
        target = logit(1 - level)
        segments = ((curves > target).sum(axis=1) - 1).clip(0, len(knots) - 2)
        start, slope = self._get_segment(segments)
        quantiles = knots[segments] + (target - start) / slope
        return np.where(curves[:, 0] >= target, quantiles, 0.0)

    @cached_property
    def _decreasing_curves(self) -> tuple[FloatArray, FloatArray]:
        """The knots and the strictly decreasing log-odds, with one more knot for the tail."""
        curves = -np.sort(-self.log_odds, axis=1)
        offsets = _MIN_STEP * np.arange(len(self.knots))
        curves = np.minimum.accumulate(curves + offsets, axis=1) - offsets
        tail = curves[:, -1] - np.maximum(curves[:, -2] - curves[:, -1], _MIN_TAIL_STEP)
        tail_knot = 2 * self.knots[-1] - self.knots[-2]
        return np.append(self.knots, tail_knot), np.column_stack([curves, tail])

    def _get_segment(self, segments: np.ndarray) -> tuple[FloatArray, FloatArray]:
        """Return the initial log-odds and the slope of one segment of each curve."""
        knots, curves = self._decreasing_curves
        rows = np.arange(len(curves))
        start, end = curves[rows, segments], curves[rows, segments + 1]
        return start, (end - start) / np.diff(knots)[segments]
