import numpy as np
import pytest
import scores
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from flarecast_ops.core.metrics import (
    compute_brier_score,
    compute_brier_skill,
    compute_contingency_by_threshold,
    compute_contingency_table,
    compute_roc_auc,
    compute_stratified_brier_skill,
)
from tests.support.verification import make_calibrated_cases

PROBABILITY = np.array([0.9, 0.6, 0.4, 0.1])
EVENTS = np.array([1.0, 0, 1, 0])
BRIER_SCORE = (0.1**2 + 0.6**2 + 0.6**2 + 0.1**2) / 4
CLIMATOLOGY_BRIER_SCORE = 0.5 * (1 - 0.5)
BRIER_SKILL = 1 - BRIER_SCORE / CLIMATOLOGY_BRIER_SCORE


def test_brier_score_is_mean_squared_error():
    assert compute_brier_score(PROBABILITY, EVENTS) == pytest.approx(BRIER_SCORE)


def test_brier_skill_is_relative_to_sample_event_rate():
    assert compute_brier_skill(PROBABILITY, EVENTS) == pytest.approx(BRIER_SKILL)


def test_contingency_table_is_computed_at_each_distinct_probability():
    thresholds, table = compute_contingency_by_threshold(PROBABILITY, EVENTS)
    expected_tss_by_threshold = [(0.9, 0.5), (0.6, 0), (0.4, 0.5), (0.1, 0)]
    assert list(zip(thresholds, table.tss, strict=True)) == expected_tss_by_threshold


def test_roc_auc_is_fraction_of_correctly_ordered_pairs():
    _, table = compute_contingency_by_threshold(PROBABILITY, EVENTS)
    assert compute_roc_auc(table) == 3 / 4


def test_relative_value_is_fraction_of_perfect_saving():
    table = compute_contingency_table(PROBABILITY >= 0.4, EVENTS)
    cost_loss = 0.3
    always_cost, forecast_cost, perfect_cost = 4 * cost_loss, 3 * cost_loss, 2 * cost_loss
    expected = (always_cost - forecast_cost) / (always_cost - perfect_cost)
    assert table.compute_relative_value(cost_loss) == pytest.approx(expected)


def test_warning_scores_match_finley_tornado_table():
    counts = {(1, 1): 28, (1, 0): 72, (0, 1): 23, (0, 0): 2680}  # Keys are (warning, event).
    table = compute_contingency_table(*np.repeat(list(counts), list(counts.values()), axis=0).T)
    expected = {"pod": 0.549, "far": 0.72, "accuracy": 0.966, "tss": 0.523, "hss": 0.355}
    assert {name: getattr(table, name) for name in expected} == pytest.approx(expected, abs=1e-3)


def test_nan_cases_are_excluded_from_each_column_separately():
    probability = np.c_[[*PROBABILITY, 0.5, np.nan], np.full(6, 0.2)]
    events = np.c_[[*EVENTS, np.nan, 1], np.zeros(6)]
    assert compute_brier_score(probability, events) == pytest.approx([BRIER_SCORE, 0.2**2])
    assert compute_brier_skill(probability, events)[0] == pytest.approx(BRIER_SKILL)


def test_brier_skill_is_nan_without_events():
    assert np.isnan(compute_brier_skill(np.full(6, 0.2), np.zeros(6)))


def test_yearly_event_rate_has_pooled_skill_but_no_stratified_skill():
    years = np.repeat([2019, 2024], 10)
    events = np.r_[1, np.zeros(9), np.ones(8), 0, 0]
    yearly_rate = np.repeat([0.1, 0.8], 10)
    assert compute_brier_skill(yearly_rate, events) > 0.49
    assert compute_stratified_brier_skill(yearly_rate, events, years) == pytest.approx(0)


@given(st.integers(0, 20))
def test_metrics_match_scores_package(seed):
    probability, events = make_calibrated_cases(seed)
    forecast, observed = xr.DataArray(probability), xr.DataArray(events)
    oracle = scores.categorical.BinaryContingencyManager((forecast >= 0.5) * 1.0, observed)
    roc_curve = scores.probability.roc_curve_data(forecast, observed, np.arange(11) / 10)
    expected = {
        "brier": float(scores.probability.brier_score(forecast, observed)),
        "hss": float(oracle.heidke_skill_score()),
        "tss": float(oracle.peirce_skill_score()),
        "roc_auc": float(roc_curve["AUC"]),
    }
    table = compute_contingency_table(probability >= 0.5, events)
    actual = {
        "brier": compute_brier_score(probability, events),
        "hss": table.hss,
        "tss": table.tss,
        "roc_auc": compute_roc_auc(compute_contingency_by_threshold(probability, events)[1]),
    }
    assert actual == pytest.approx(expected)
