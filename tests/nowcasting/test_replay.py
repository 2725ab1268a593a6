"""Outcomes, retraining, replay and verification, on simulated flares."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import flarecast_ops
from flarecast_ops.cli import app
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.errors import UsageError
from flarecast_ops.models.registry import find_serving_model
from flarecast_ops.nowcasting.promotion import retrain_nowcast_model
from flarecast_ops.nowcasting.replay import replay_nowcasts
from tests.support.flux import store_flux_frame
from tests.support.helpers import NOW, long_test, query_rows, query_scalar
from tests.support.nowcasts import simulate_flare, simulate_flares

DAY_1 = to_utc("2025-03-01")


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("missing_indices", "expected"),
    [([], (2.005e-4, 50)), ([100], (None, None)), ([125], (2.005e-4, None))],
)
def test_outcomes_are_unknown_across_a_gap(database, missing_indices, expected):
    # The flux peaks at minute 90, and is below M1 from minute 136: 15 ln(200 / 9.5) = 45.7.
    store_flux_frame(database, simulate_flare(DAY_1, 2e-4).drop(missing_indices))
    replay_nowcasts(database, DAY_1, DAY_1, NOW)
    (outcome,) = query_rows(
        database,
        "SELECT observed_peak_flux, observed_recovery_minutes FROM nowcast_outcome "
        "WHERE observed_at = '2025-03-01 01:26Z'",
    )
    assert outcome == pytest.approx(expected)


def test_replay_rejects_a_range_without_flux(database):
    with pytest.raises(UsageError):
        replay_nowcasts(database, DAY_1, DAY_1, NOW)


def test_retraining_without_flux_keeps_the_shipped_model(database):
    result = retrain_nowcast_model(database, DAY_1, NOW)
    assert (result.serving.origin, result.challenger) == ("shipped", None)


def test_replay_trains_on_earlier_years_and_beats_the_current_flux(database, tmp_path):
    store_flux_frame(database, simulate_flares("2021-12-22", 120))
    with flarecast_ops.connect() as ops:
        minute_count = ops.replay_nowcasts("2022-01-01", "2022-01-10")
        scores = ops.verify(schedule="nowcast", cost_loss=0.1).set_index(["score", "sample"])
    assert minute_count == query_scalar(database, "SELECT count(p_m1) FROM nowcast_outcome")
    assert query_rows(database, "SELECT data_until FROM model WHERE origin = 'replay'") == [
        (to_utc("2022-01-01"),)
    ]
    assert scores.loc[("bss", "M5"), "difference_low"] > 0
    assert scores.loc[("recovery_minutes_error", "at M1 or above"), "difference"] < 0
    invoke_cli(
        "verify", "--schedule", "nowcast", "--by", "year", "--html", tmp_path / "report.html"
    )
    assert "<svg" in (tmp_path / "report.html").read_text()


@long_test
def test_promotion_and_rollback_affect_only_the_nowcast(database):
    store_flux_frame(database, simulate_flares("2022-01-01", 96))
    start = to_utc("2022-01-01")
    champion = retrain_nowcast_model(database, start + 8 * DAY, NOW).serving
    result = retrain_nowcast_model(database, start + 16 * DAY, NOW)
    assert result.challenger.scores["promotion"]["against"] == champion.id
    assert result.serving.id == result.challenger.id
    invoke_cli("models", "rollback", "--product", "nowcast")  # retires the shipped model
    with database.read_transaction() as session:
        assert find_serving_model(session, NOW, "nowcast").id == result.challenger.id
        assert find_serving_model(session, NOW) is None


def test_one_flare_is_not_scored(database):
    store_flux_frame(database, simulate_flare(DAY_1, 2e-4))
    with flarecast_ops.connect() as ops:
        ops.replay_nowcasts(DAY_1, DAY_1)
        ops.replay_nowcasts(DAY_1, DAY_1, name="trial")
        assert np.isnan(ops.verify(schedule="nowcast", against="trial")["value"]).all()


def test_nowcast_command_predicts_no_decay_below_the_background(database):
    store_flux_frame(database, simulate_flare("2025-03-01", 2e-4))
    # The Sun is overhead, and even the background affects 1 MHz until it is low.
    invoke_cli(
        "locations", "add", "Pacific", "--latitude", "-8", "--longitude", "160", "--frequency", "1"
    )
    document = json.loads(invoke_cli("nowcast", "--at", "2025-03-01T01:35Z", "--json"))
    assert to_utc(document["locations"][0]["recovery_time"]) > to_utc("2025-03-01 06:00")


@pytest.mark.parametrize(("day", "expected_p_x1"), [("2025-03-01", 1), ("2022-03-01", None)])
def test_nowcast_command_prints_the_documented_fields(database, day, expected_p_x1):
    store_flux_frame(database, simulate_flare(day, 2e-4))
    invoke_cli("locations", "add", "Darwin", "--latitude", "-12.4", "--longitude", "130.8")
    document = json.loads(invoke_cli("nowcast", "--at", f"{day}T01:30Z", "--json"))
    assert (document["goes_class"], document["phase"]) == ("X2.0", "rising")
    assert document["p_x1"] == expected_p_x1
    assert document["locations"][0]["highest_affected_mhz"] > 20
    assert "Darwin" in invoke_cli("nowcast", "--at", f"{day} 01:30")
