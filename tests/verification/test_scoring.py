from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks.intervals import measure_coverage, simulate_disk_cases, simulate_region_cases
from flarecast_ops.verification.scoring import compute_economic_value, score_cases

EVENTS = np.array([1.0, 0, 1, 0])


def test_economic_value_matches_worked_example():
    value = compute_economic_value(np.array([0.9, 0.6, 0.4, 0.1]), EVENTS, cost_loss=0.7)
    # A threshold of 0.9 protects one event and misses the other.
    never_cost, forecast_cost, perfect_cost = 2, 0.7 + 1, 2 * 0.7
    expected = (never_cost - forecast_cost) / (never_cost - perfect_cost)
    assert asdict(value) == pytest.approx(
        {"at_ratio": expected, "best_threshold": 0.9, "at_best_threshold": expected}
    )


def test_constant_forecast_has_no_best_threshold():
    assert np.isnan(compute_economic_value(np.full(4, 0.5), EVENTS, cost_loss=0.7).best_threshold)


@pytest.mark.parametrize(
    ("simulator", "sample_size"),
    [
        pytest.param(partial(simulate_disk_cases, mean_log_odds=-0.5), 200, id="disk"),
        pytest.param(partial(simulate_region_cases, mean_log_odds=-3.5), 100, id="regions"),
    ],
)
def test_intervals_have_nominal_coverage(simulator, sample_size):
    coverages = list(measure_coverage(simulator, sample_size, trial_count=150).values())
    assert min(coverages) >= 0.89
    assert 0.93 <= np.mean(coverages) <= 0.985


def test_skill_interval_has_nominal_coverage_for_rare_events():
    simulator = partial(simulate_disk_cases, mean_log_odds=-4)
    coverages = measure_coverage(simulator, 365, trial_count=150, population_size=200_000)
    assert 0.93 <= coverages["bss"] < 1


def test_roc_area_distinguishes_probabilities_below_one_thousandth():
    observed = [0.0, 1.0] * 20
    cases = pd.DataFrame(
        {
            "noaa_ar": range(1, 41),
            "valid_from": pd.Timestamp("2024-05-01", tz="UTC"),
            "probability": [0.0001, 0.0004] * 20,
            "warning": None,
            "observed": observed,
        }
    )
    assert score_cases(cases).scores["roc_area"].value == 1
