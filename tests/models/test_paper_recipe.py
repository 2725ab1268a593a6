import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flarecast_ops.models.paper_recipe import FocalLoss, PaperHyperparameters, resample_classes


@given(
    log_odds=st.floats(-8, 8),
    event=st.sampled_from([0.0, 1.0]),
    alpha=st.floats(0.05, 0.95),
    gamma=st.floats(0, 5),
)
def test_focal_loss_derivatives_match_finite_differences(log_odds, event, alpha, gamma):
    loss, step = FocalLoss(alpha, gamma), 1e-3
    left, center, right = loss.compute_loss(
        log_odds + np.array([-step, 0, step]), np.full(3, event)
    )
    gradient, hessian = loss.compute_derivatives(np.array([log_odds]), np.array([event]))
    assert gradient[0] == pytest.approx((right - left) / (2 * step), abs=1e-5)
    assert hessian[0] == pytest.approx((right - 2 * center + left) / step**2, abs=1e-4)


def test_focal_loss_matches_worked_example():
    log_odds = np.log([3.0, 3.0])  # A probability of 0.75.
    event_loss, non_event_loss = FocalLoss(0.25, 2).compute_loss(log_odds, np.array([1.0, 0.0]))
    assert event_loss == pytest.approx(-0.25 * 0.25**2 * np.log(0.75))
    assert non_event_loss == pytest.approx(-0.75 * 0.75**2 * np.log(0.25))


@pytest.mark.parametrize("sampler", ["borderline", "svm", "adasyn"])
@pytest.mark.parametrize("feature_count", [3, 6])
def test_resampling_adds_positives_and_drops_negatives_to_reach_ratio(sampler, feature_count):
    events = np.repeat([1.0, 0.0], [80, 920])
    features = np.random.default_rng(0).normal(size=(1000, feature_count)) + events[:, None]
    _, labels = resample_classes(features, events, PaperHyperparameters(sampler=sampler))
    positive_count, negative_count = labels.sum(), (1 - labels).sum()
    assert positive_count > 80
    assert negative_count < 920
    assert positive_count / negative_count == pytest.approx(0.6, abs=0.01)
