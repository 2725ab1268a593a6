import numpy as np
import pytest
from scipy.special import expit

from flarecast_ops.models.boosting import (
    compute_tree_contributions,
    fit_trees,
    predict_tree_log_odds,
)

ROW_COUNT = 2000
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 4)).round(1)
TRUE_LOG_ODDS = 2 * FEATURES[:, 0] - FEATURES[:, 1] * FEATURES[:, 2]  # column 3 is noise


def fit_example_trees(min_data_in_leaf=20):
    labels = np.random.default_rng(1).uniform(size=ROW_COUNT) < expit(TRUE_LOG_ODDS)
    parameters = {"num_leaves": 8, "min_data_in_leaf": min_data_in_leaf}
    return fit_trees(lambda: FEATURES, labels.astype(float), np.zeros(ROW_COUNT), parameters, 30)


def test_predictions_approximate_true_log_odds():
    log_odds = predict_tree_log_odds(fit_example_trees(), FEATURES)
    assert np.corrcoef(log_odds, TRUE_LOG_ODDS)[0, 1] > 0.85


@pytest.mark.parametrize("min_data_in_leaf", [20, 5000], ids=["with_splits", "without_splits"])
def test_contributions_sum_to_log_odds_plus_constant(min_data_in_leaf):
    model_text = fit_example_trees(min_data_in_leaf)
    contributions = compute_tree_contributions(model_text, FEATURES)
    assert contributions.shape == FEATURES.shape
    assert np.ptp(contributions.sum(axis=1) - predict_tree_log_odds(model_text, FEATURES)) < 1e-9


def test_noise_feature_has_small_contribution():
    mean_magnitudes = abs(compute_tree_contributions(fit_example_trees(), FEATURES)).mean(axis=0)
    assert mean_magnitudes[3] <= 0.1 * mean_magnitudes[0]
