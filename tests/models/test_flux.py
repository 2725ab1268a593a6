from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import DISK_GRID, WINDOW_24H
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.features.flux import FLUX_COLUMNS
from flarecast_ops.features.spec import Cases, get_peak_column_name
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.flux import MAX_LOG_ODDS_SHIFT, FluxModel
from flarecast_ops.models.training import LABEL_DELAY, load_training_cases, train_model
from tests.support.flux import store_flux

CONFIG = TrainingConfig(rounds=0, without_flares=False)
CUTOFF = to_utc("2022-07-05")
M_24H = DISK_GRID.get_target_index("M", WINDOW_24H)
FLUX_COLUMN_NAMES = [column.name for column in FLUX_COLUMNS]


def simulate_intraday_cases(day_count):
    """Simulate cases until CUTOFF. In every window, the log-odds of ≥M are `flux_level` − 1."""
    rng = np.random.default_rng(0)
    times = pd.date_range(end=CUTOFF, periods=8 * day_count, freq="3h")
    features = rng.normal(size=(len(times), len(FLUX_COLUMNS)))
    cases = pd.DataFrame(features, columns=FLUX_COLUMN_NAMES).assign(as_of=times)
    peaks = 1e-5 * 10 ** ((cases["flux_level"] - 1 + rng.logistic(size=len(times))) / 2.3)
    return cases.assign(**{get_peak_column_name(window): peaks for window in DISK_GRID.windows})


def add_flux(cases, level, **overrides):
    features = dict.fromkeys(FLUX_COLUMN_NAMES, 0.0) | {"flux_level": level} | overrides
    return Cases(cases.regions, cases.disk.assign(**features))


@pytest.fixture(scope="module")
def flux_model():
    return FluxModel.fit(simulate_intraday_cases(800), CONFIG)


@pytest.fixture
def blended_model(model, flux_model):
    return model.model_copy(update={"flux_model": flux_model})


def test_blend_is_the_mean_of_both_log_odds(flux_model, history):
    cases = add_flux(history, level=2).disk.iloc[:1]
    blended = flux_model.blend_probabilities(cases, np.full((1, *DISK_GRID.shape), expit(-1)))
    true_log_odds = 2 - 1
    assert logit(blended[0, *M_24H]) == pytest.approx((true_log_odds - 1) / 2, abs=0.1)


def test_implausible_flux_has_a_limited_effect(flux_model, history):
    cases = add_flux(history, level=-1000).disk.iloc[:1]
    blended = flux_model.blend_probabilities(cases, np.full((1, *DISK_GRID.shape), 0.5))
    assert logit(blended) == pytest.approx(-MAX_LOG_ODDS_SHIFT)


def test_short_record_gives_no_flux_model():
    assert FluxModel.fit(simulate_intraday_cases(300), CONFIG) is None


def test_flux_changes_the_disk_but_not_the_regions(blended_model, history):
    low, high = (blended_model.predict(add_flux(history, level)) for level in (-2, 2))
    assert high.disk[:, *M_24H].mean() > 1.5 * low.disk[:, *M_24H].mean()
    assert (high.regions == low.regions).all()


def test_low_flux_keeps_the_disk_above_every_region(blended_model, history):
    prediction = blended_model.predict(add_flux(history, level=-5))
    disk = prediction.disk[..., DISK_GRID.get_window_indices(blended_model.grids.region.windows)]
    assert (disk[history.disk_row_indices] >= prediction.regions).all()


@pytest.mark.parametrize("missing_column", ["flux_age_hours", "flares_age_hours"])
def test_fallback_equals_the_model_without_flux(model, blended_model, history, missing_column):
    cases = add_flux(history, level=2, **{missing_column: np.nan})
    assert (blended_model.predict(cases).disk == model.predict(cases).disk).all()
    assert (blended_model.list_disk_inputs(cases.disk) == model.list_disk_inputs(cases.disk)).all()


def test_inputs_list_the_flux(blended_model, history):
    inputs = blended_model.list_disk_inputs(add_flux(history, level=0).disk)
    assert inputs[-1].split(", ")[-1] == InputSource.FLUX


def test_flux_training_ignores_cases_after_trained_until(history):
    intraday = simulate_intraday_cases(400)
    result = train_model(replace(history, intraday=intraday), CUTOFF, CONFIG)
    final = intraday[intraday["as_of"] <= result.trained_until - LABEL_DELAY]
    assert result.model.flux_model.scaler == FluxModel.fit(final, CONFIG).scaler


@pytest.mark.parametrize(("day_count", "is_inherited"), [(30, True), (400, True), (1200, False)])
def test_champion_flux_model_is_kept_until_there_is_more_flux(
    history, blended_model, day_count, is_inherited
):
    cases = replace(history, intraday=simulate_intraday_cases(day_count))
    flux_model = train_model(cases, CUTOFF, CONFIG, blended_model).model.flux_model
    assert flux_model is not None
    assert (flux_model == blended_model.flux_model) == is_inherited


def test_training_cases_have_intraday_rows_on_days_with_flux(replayed):
    day = to_utc("2021-02-10")
    store_flux(replayed, day - 3 * DAY, 1e-6 * np.exp(np.sin(np.arange(5700) / 50)))
    with replayed.read_transaction() as session:
        intraday = load_training_cases(session, day + 10 * DAY).intraday
    assert intraday["as_of"].tolist() == [day + hours * HOUR for hours in range(0, 24, 3)]
    assert intraday.notna().all(axis=None)
