"""Calibration, consistency and fallbacks of a trained model's probabilities."""

import numpy as np
import pytest

from flarecast_ops.core.metrics import compute_brier_skill
from flarecast_ops.core.products import (
    DISK_GRID,
    LONG_WINDOWS,
    OUTLOOK_WINDOWS,
    REGION_GRID,
    WINDOW_24H,
)
from flarecast_ops.features.spec import Cases, compute_labels

GRIDS = {"regions": REGION_GRID, "disk": DISK_GRID}
MISSING_XRAY = dict.fromkeys(("xray_age_hours", "log_xray_background", "xray_growth"), np.nan)


def assign_columns(cases, columns):
    return Cases(cases.regions.assign(**columns), cases.disk.assign(**columns))


@pytest.fixture(scope="module")
def extreme_prediction(history, model):
    """A prediction from features far outside the training range, with random missing inputs."""
    rng = np.random.default_rng(2)

    def randomize_cases(cases):
        features = cases[cases.columns.intersection(model.columns)]
        ages = cases.filter(like="_age_hours") + rng.choice([0, 0, 100], (len(cases), 1))
        return cases.assign(
            **features * rng.normal(0, 30, features.shape),
            **ages.mask(rng.uniform(size=ages.shape) < 0.3),
        )

    regions = randomize_cases(history.regions).assign(summary_age_hours=0)
    return model.predict(Cases(regions, randomize_cases(history.disk)))


@pytest.mark.parametrize(
    "overrides", [{}, {"flares_age_hours": np.nan}, {"xray_age_hours": np.nan}]
)
def test_mean_probability_matches_event_rate_in_each_window(history, model, overrides):
    prediction = model.predict(assign_columns(history, overrides))
    for scope, grid in GRIDS.items():
        c_rates, m_rates, *_ = compute_labels(getattr(history, scope), grid).mean(axis=0)
        c_means, m_means, *_ = getattr(prediction, scope).mean(axis=0)
        assert c_means == pytest.approx(c_rates, rel=0.12)
        assert m_means == pytest.approx(m_rates, rel=0.2, abs=0.01)


@pytest.mark.parametrize("scope", GRIDS)
def test_probabilities_are_strictly_between_zero_and_one(extreme_prediction, scope):
    probabilities = getattr(extreme_prediction, scope)
    assert ((probabilities > 0) & (probabilities < 1)).all()


@pytest.mark.parametrize("scope", GRIDS)
def test_probability_does_not_increase_with_class(extreme_prediction, scope):
    assert (np.diff(getattr(extreme_prediction, scope), axis=1) <= 0).all()


@pytest.mark.parametrize("scope", GRIDS)
def test_window_is_at_least_as_probable_as_windows_it_contains(extreme_prediction, scope):
    probabilities, windows = getattr(extreme_prediction, scope), GRIDS[scope].windows
    for index, window in enumerate(windows):
        is_contained = [window.contains_window(other) for other in windows]
        assert (probabilities[..., is_contained] <= probabilities[..., [index]]).all()


def test_outlook_day_is_at_least_its_increment(extreme_prediction):
    rounding_tolerance = 0.011
    indices = DISK_GRID.get_window_indices([*LONG_WINDOWS, *OUTLOOK_WINDOWS])
    p_24h, p_48h, p_72h, p_day_2, p_day_3 = np.moveaxis(extreme_prediction.disk[..., indices], 2, 0)
    assert (p_48h <= p_24h + p_day_2 + rounding_tolerance).all()
    assert (p_72h <= p_48h + p_day_3 + rounding_tolerance).all()


def test_disk_is_at_least_as_probable_as_each_region(history, extreme_prediction):
    disk = extreme_prediction.disk[history.disk_row_indices]
    assert (
        disk[..., DISK_GRID.get_window_indices(LONG_WINDOWS)] >= extreme_prediction.regions
    ).all()


def test_disk_forecast_decays_to_climatology_as_summary_ages(history, model):
    no_regions = history.regions[:0]  # as when they have all rotated off the disk
    disk = history.disk.assign(flares_age_hours=np.nan, log_total_area=np.log(10))
    climatology = np.full(DISK_GRID.shape, 0.7)
    target = DISK_GRID.get_target_index("M", WINDOW_24H)
    mean_by_age_days = {}
    for age_days in (0, 1, 5, 14):
        cases = Cases(no_regions, disk.assign(summary_age_hours=24 * age_days))
        mean_by_age_days[age_days] = model.predict(cases, climatology).disk[:, *target].mean()
    assert list(mean_by_age_days.values()) == sorted(mean_by_age_days.values())
    assert mean_by_age_days[0] < 0.1
    assert mean_by_age_days[5] > 0.55
    assert mean_by_age_days[14] > 0.68


@pytest.mark.parametrize(
    ("overrides", "expected_inputs"),
    [({}, "summary, flares, xray"), (MISSING_XRAY, "summary, flares")],
)
def test_xray_background_is_used_only_where_available(history, model, overrides, expected_inputs):
    disk_cases = history.disk[9:] if not overrides else history.disk.assign(**overrides)
    assert set(model.list_disk_inputs(disk_cases)) == {expected_inputs}


def test_missing_xray_background_costs_little_skill(history, model):
    labels = compute_labels(history.disk, DISK_GRID)
    target = DISK_GRID.get_target_index("C", WINDOW_24H)
    skill_with_xray, skill_without_xray = (
        compute_brier_skill(model.predict(cases).disk, labels)[target]
        for cases in (history, assign_columns(history, MISSING_XRAY))
    )
    assert skill_without_xray > skill_with_xray - 0.03
