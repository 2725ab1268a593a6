import numpy as np
import pytest

from flarecast_ops.core.products import DISK_GRID, REGION_GRID, WINDOW_24H
from flarecast_ops.core.time import DAY
from flarecast_ops.features.spec import Cases
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.disk import fit_rate_coefficients, interpolate_window_rates
from flarecast_ops.models.training import train_model


def test_disk_model_learns_flares_from_unlisted_regions(history):
    is_active = history.disk["disk_activity_48h"] > history.disk["disk_activity_48h"].median()
    peaks = history.disk.filter(like="peak_next_").mask(is_active, 2e-5, axis=0)
    cases_with_limb_flares = Cases(history.regions, history.disk.assign(**peaks))
    config = TrainingConfig(rounds=0, without_flares=False)
    model = train_model(cases_with_limb_flares, history.as_of_times[-1] + 9 * DAY, config).model
    prediction = model.predict(history)
    target = DISK_GRID.get_target_index("M", WINDOW_24H)
    assert prediction.disk[is_active, *target].mean() > 0.8
    assert prediction.disk[~is_active, *target].mean() < 0.5
    assert prediction.unlisted_share[is_active, *target].mean() > 0.6


def test_rate_fit_recovers_known_coefficients():
    slopes, intercepts, listed_weight = [0.8, -0.3], [-1, -3], 0.7
    rng = np.random.default_rng(0)
    features, listed_rates = rng.normal(size=(20_000, 2)), rng.exponential([0.5, 0.1], (20_000, 2))
    rates = listed_weight * listed_rates + np.exp((features @ slopes)[:, None] + intercepts)
    labels = (rng.uniform(size=rates.shape) < -np.expm1(-rates)).astype(float)
    fitted = fit_rate_coefficients(features, listed_rates, labels, np.array([0, -2.35]), ridge=6)
    for coefficients, intercept in zip(fitted, intercepts, strict=True):
        assert coefficients.slopes == pytest.approx(slopes, abs=0.1)
        assert coefficients.intercept == pytest.approx(intercept, abs=0.1)
        assert coefficients.listed_weight == pytest.approx(listed_weight, abs=0.1)


def test_region_rates_are_interpolated_to_disk_windows():
    expected = {"1 h": 0.1, "3 h": 0.3, "6 h": 0.6, "12 h": 1.2, "24 h": 2.4, "48 h": 4, "72 h": 5}
    expected |= {"day 2": 1.6, "day 3": 1}
    region_rates = np.array([[[expected["24 h"], expected["48 h"], expected["72 h"]]]])
    disk_rates = interpolate_window_rates(region_rates, REGION_GRID, DISK_GRID)[0, 0]
    assert dict(zip(expected, disk_rates, strict=True)) == pytest.approx(expected)
