import pytest

from flarecast_ops.core.products import WINDOW_24H, TargetGrid, Window
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.promotion import retrain_model
from flarecast_ops.models.training import train_model
from tests.support.helpers import (
    NOW,
    compute_table_digests,
    query_frame,
    query_rows,
    store_batches,
    truncate_observations,
)

CUTOFF = to_utc("2021-11-01")


def test_data_after_cutoff_affects_neither_model_nor_forecast(new_database, sun):
    def train_and_forecast(observations):
        database = new_database()
        store_batches(database, observations)
        retrain_model(database, CUTOFF, NOW)
        issue_forecast(database, CUTOFF, NOW)
        digests = compute_table_digests(database)
        forecasts = query_rows(
            database,
            "SELECT forecaster, noaa_ar, threshold, window_hours, probability, warning "
            "FROM forecast_outcome ORDER BY 1, 2, 3, 4",
        )
        return {"model": digests["model"], "inputs": digests["issue_input"], "forecasts": forecasts}

    expected = train_and_forecast(truncate_observations(sun, CUTOFF))
    assert len(expected["forecasts"]) > 100
    assert train_and_forecast(sun) == expected


@pytest.fixture
def out_of_sample_scores(replayed):
    return query_frame(
        replayed,
        "SELECT forecaster, bss, mean_probability * cases / events AS bias FROM score "
        "WHERE period = 'all' AND scope = 'region' AND threshold = 'C' AND window_hours = 24",
    ).set_index("forecaster")


def test_model_outperforms_baselines_out_of_sample(out_of_sample_scores):
    skill = out_of_sample_scores["bss"]
    assert skill["flarecast"] > skill.drop("flarecast").max() + 0.02


def test_model_is_calibrated_out_of_sample(out_of_sample_scores):
    assert out_of_sample_scores.loc["flarecast", "bias"] == pytest.approx(1, abs=0.15)


@pytest.fixture(scope="module")
def custom_result(history):
    config = TrainingConfig(
        region_grid=TargetGrid(("C", "M"), (WINDOW_24H,)),
        disk_grid=TargetGrid(("C", "M"), (Window(6), WINDOW_24H)),
        rounds=0,
        excluded_features=("log_area",),
    )
    return train_model(history, history.as_of_times[-1] + 9 * DAY, config)


def test_model_uses_configured_grid(history, custom_result):
    assert custom_result.model.predict(history).disk.shape == (len(history.disk), 2, 2)
    assert custom_result.scores["out_of_fold_bss"]["disk"]["C"] > 0.1


def test_model_omits_excluded_features(custom_result):
    assert "log_area" not in custom_result.model.columns
    assert "log_spots" in custom_result.model.columns


def test_settings_store_excluded_features_under_released_key(custom_result):
    assert custom_result.settings["left_out"] == ("log_area",)
