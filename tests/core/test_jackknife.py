import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from flarecast_ops.core.jackknife import GroupJackknife
from flarecast_ops.core.metrics import compute_brier_skill
from tests.support.verification import make_calibrated_cases


def test_interval_uses_students_t_and_counts_most_influential_group_twice():
    jackknife = GroupJackknife(np.arange(5))
    # The full-sample value, followed by the five leave-one-out replicates.
    estimate = jackknife.estimate_interval(np.array([0.0, -2, -1, 0, 1, 2]))
    jackknife_variance, max_squared_deviation = 4 / 5 * (4 + 1 + 0 + 1 + 4), 4
    t_critical_value = 2.776  # The 97.5th percentile for 4 degrees of freedom.
    margin = t_critical_value * np.sqrt(jackknife_variance + max_squared_deviation)
    assert (estimate.low, estimate.high) == pytest.approx((-margin, margin), rel=1e-3)


def test_duplicate_cases_within_group_do_not_narrow_interval():
    probability, events = make_calibrated_cases(seed=0)

    def compute_bounds(copy_count):
        jackknife = GroupJackknife(np.arange(len(events)).repeat(copy_count))
        replicates = compute_brier_skill(
            probability.repeat(copy_count), events.repeat(copy_count), sum_cases=jackknife.sum_cases
        )
        estimate = jackknife.estimate_interval(replicates)
        return estimate.low, estimate.high

    assert compute_bounds(copy_count=24) == pytest.approx(compute_bounds(copy_count=1))


def test_roc_area_of_each_resample_is_exact_for_tiny_and_tied_probabilities():
    probability, events = make_calibrated_cases(seed=0)
    probability = probability.round(2) / 1000
    groups = np.arange(len(events)) % 7
    expected = [
        roc_auc_score(events[groups != omitted], probability[groups != omitted])
        for omitted in range(-1, 7)
    ]
    assert GroupJackknife(groups).compute_roc_auc(probability, events) == pytest.approx(expected)
