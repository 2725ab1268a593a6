import numpy as np
import pytest
from scipy.special import expit

from flarecast_ops.core.metrics import compute_contingency_by_threshold, compute_contingency_table
from flarecast_ops.core.products import REGION_GRID, WINDOW_24H
from flarecast_ops.features.spec import compute_labels
from flarecast_ops.models.warning_thresholds import compute_warning_thresholds

C_24H = REGION_GRID.get_target_index("C", WINDOW_24H)
M_24H = REGION_GRID.get_target_index("M", WINDOW_24H)


def get_region_threshold(model, metric, target):
    return np.array(model.warning_thresholds[metric].region)[target]


@pytest.mark.parametrize("metric", ["hss", "tss"])
def test_model_threshold_is_near_optimal_for_its_metric(history, model, metric):
    probabilities = model.predict(history).regions[:, *M_24H]
    labels = compute_labels(history.regions, REGION_GRID)[:, *M_24H]
    is_warning = probabilities >= get_region_threshold(model, metric, M_24H)
    skill = getattr(compute_contingency_table(is_warning.astype(float), labels), metric)
    _, table_by_threshold = compute_contingency_by_threshold(probabilities, labels)
    assert skill > np.nanmax(getattr(table_by_threshold, metric)) - 0.15


def test_hss_threshold_exceeds_tss_threshold(model):
    assert get_region_threshold(model, "hss", M_24H) > 1.5 * get_region_threshold(
        model, "tss", M_24H
    )


@pytest.mark.parametrize("metric", ["hss", "tss"])
def test_common_event_has_higher_threshold(model, metric):
    assert get_region_threshold(model, metric, C_24H) > 1.3 * get_region_threshold(
        model, metric, M_24H
    )


@pytest.mark.parametrize("event_count", [8, 400])
def test_hss_warns_less_often_than_tss_for_rare_events(event_count):
    rng = np.random.default_rng(0)
    probabilities = expit(rng.normal(-4, 1.5, (event_count * 22, 1, 1)))
    labels = (rng.uniform(size=probabilities.shape) < probabilities).astype(float)
    warning_rates = {
        metric: (probabilities >= compute_warning_thresholds(probabilities, labels, metric)).mean()
        for metric in ("hss", "tss")
    }
    assert warning_rates["hss"] < 0.12
    assert warning_rates["tss"] > 0.15
