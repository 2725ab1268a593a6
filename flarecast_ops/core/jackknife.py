"""95% confidence intervals for metrics, from a delete-one-group jackknife with Student's t.

The cases of one region are strongly correlated, so each resample omits a whole region. For the
full disk it omits a 27-day block, one solar rotation. A percentile bootstrap gives intervals that
are too narrow, because a year has few blocks; benchmarks/intervals.py measures the coverage.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.metrics import divide_or_nan
from flarecast_ops.core.time import to_epoch_seconds

_ROTATION_SECONDS = 27 * 86400
_MIN_GROUP_COUNT = 5


@dataclass(frozen=True)
class Estimate:
    """A metric and its 95% confidence interval. The bounds are NaN if the sample is too small."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def clip_bounds(self, minimum: float, maximum: float) -> "Estimate":
        """Return a copy with both bounds clipped to the metric's range, [minimum, maximum]."""
        low, high = np.clip([self.low, self.high], minimum, maximum)
        return Estimate(self.value, float(low), float(high))


def compute_rotation_indices(times: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Return the index of the 27-day block that contains each time."""
    return to_epoch_seconds(times) // _ROTATION_SECONDS


def assign_jackknife_groups(cases: pd.DataFrame) -> np.ndarray:
    """Return each case's group: its `noaa_ar`, or for the full disk its negated rotation index."""
    rotation_indices = compute_rotation_indices(cases["valid_from"])
    return np.where(cases["noaa_ar"].isna(), -rotation_indices, cases["noaa_ar"].fillna(0))


class GroupJackknife:
    """Computes sums over cases for every resample.

    Along the first axis of each result, index 0 is the full sample and index i + 1 omits group i.
    """

    def __init__(self, groups: np.ndarray) -> None:
        self._group_indices, unique_groups = pd.factorize(groups, sort=True)
        self._group_count = len(unique_groups)

    def sum_cases(self, values: FloatArray) -> FloatArray:
        """Sum one-dimensional `values`. Pass this method as `sum_cases` to `core.metrics`."""
        return _compute_resample_sums(np.bincount(self._group_indices, values, self._group_count))

    def compute_roc_auc(self, probability: FloatArray, events: FloatArray) -> FloatArray:
        """Compute the exact ROC area of each resample, as the Mann-Whitney statistic.

        Omitting a group removes the (event, non-event) pairs that have a case in it.
        """
        cases = pd.DataFrame({"group": self._group_indices, "event": events, "p": probability})
        # The cases of the other outcome that have a lower probability. A tie counts as a half.
        lower_counts = cases["p"].rank() - cases.groupby("event")["p"].rank()
        lower_counts_in_group = (
            cases.groupby("group")["p"].rank() - cases.groupby(["group", "event"])["p"].rank()
        )
        ordered_pair_count = (lower_counts * events).sum()
        pair_counts = np.where(
            events, lower_counts - lower_counts_in_group, events.sum() - lower_counts
        )
        omitted_counts = np.bincount(self._group_indices, pair_counts, self._group_count)
        return divide_or_nan(
            ordered_pair_count - np.r_[0, omitted_counts],
            self.sum_cases(events) * self.sum_cases(1 - events),
        )

    def estimate_interval(self, values: FloatArray) -> Estimate:
        """Estimate the confidence interval of a metric, or of a difference of metrics.

        Args:
            values: The metric on each resample, computed from this instance's sums.
        """
        value = float(values[0])
        if self._group_count < _MIN_GROUP_COUNT or not np.isfinite(values).all():
            return Estimate(value)
        influence = (values[1:] - values[1:].mean()) ** 2
        # A few highly active regions dominate a metric, and a sample often contains none of them.
        # To compensate, the most influential group is counted twice.
        variance = (self._group_count - 1) * influence.mean() + influence.max()
        margin = compute_t_critical_value(self._group_count - 1) * float(np.sqrt(variance))
        return Estimate(value, value - margin, value + margin)


def compute_t_critical_value(degrees_of_freedom: int) -> float:
    """Return the 97.5th percentile of Student's t distribution."""
    return float(stdtrit(degrees_of_freedom, 0.975))


def _compute_resample_sums(group_sums: np.ndarray) -> FloatArray:
    total = group_sums.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - group_sums]).astype(float)
