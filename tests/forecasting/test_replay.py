"""Daily, hourly and named replays, and replays of a single time."""

import pytest

from flarecast_ops.core.products import WarningRule
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.models.promotion import PromotionOutcome, PromotionResult
from tests.support.helpers import (
    NOW,
    compute_table_digests,
    query_rows,
    query_scalar,
    run_cli,
    run_sql,
)

FIRST_DAY, LAST_DAY = to_utc("2022-02-10"), to_utc("2022-02-11")


def replay_without_retraining(database, last_day=LAST_DAY, **options):
    return replay_forecasts(database, FIRST_DAY, last_day, NOW, retrain_yearly=False, **options)


def query_forecasts(database, forecaster):
    """Query the forecasts that were issued as of FIRST_DAY to LAST_DAY."""
    return query_rows(
        database,
        "SELECT schedule, valid_from, noaa_ar, threshold, window_hours, lead_day, probability, "
        f"warning, observed FROM forecast_outcome WHERE forecaster = '{forecaster}' "
        f"AND valid_from - (lead_day - 1) * interval '1 day' BETWEEN '{FIRST_DAY}' AND '{LAST_DAY}' "
        "ORDER BY 1, 2, 3, 4, 5, 6",
    )


def test_daily_replay_equals_individual_runs(replayed):
    expected_digests = compute_table_digests(replayed)
    for day in ("2021-11-01", "2022-01-01", "2022-02-17"):
        issue_forecast(replayed, to_utc(day), NOW)
    assert compute_table_digests(replayed) == expected_digests


def test_hourly_replay_equals_individual_runs(replayed):
    assert replay_without_retraining(replayed, schedule="hourly") == 2
    expected_digests = compute_table_digests(replayed)
    for hour in (0, 13, 47):
        issue_forecast(replayed, FIRST_DAY + hour * HOUR, NOW, schedule="hourly")
    assert compute_table_digests(replayed) == expected_digests


def test_hourly_replay_is_scored_in_every_window(replayed):
    replay_without_retraining(replayed, schedule="hourly")
    case_counts_by_window = query_rows(
        replayed,
        "SELECT window_hours, cases FROM score WHERE period = 'all' AND schedule = 'hourly' "
        "AND scope = 'disk' AND threshold = 'M5' ORDER BY 1",
    )
    assert case_counts_by_window == [
        (window_hours, 48) for window_hours in (1, 3, 6, 12, 24, 48, 72)
    ]


def test_yearly_retraining_uses_earlier_data_and_promotes_nothing(replayed):
    replay_forecasts(replayed, to_utc("2021-12-30"), to_utc("2022-01-02"), NOW)
    models = query_rows(
        replayed,
        "SELECT DISTINCT status, data_until FROM issue JOIN model m ON m.id = model_id "
        "WHERE moment BETWEEN '2021-12-30' AND '2022-01-02' ORDER BY 2",
    )
    assert models == [("promoted", to_utc("2021-11-01")), ("replay", to_utc("2022-01-01"))]


@pytest.mark.parametrize(
    ("outcome", "expected_model_status"),
    [(PromotionOutcome.PASSED, "replay"), (PromotionOutcome.SIGNIFICANTLY_WORSE, "promoted")],
)
def test_replay_uses_new_model_only_if_it_passes(
    replayed, monkeypatch, outcome, expected_model_status
):
    monkeypatch.setattr(
        "flarecast_ops.forecasting.replay.evaluate_challenger",
        lambda *_: PromotionResult(outcome, ""),
    )
    replay_forecasts(replayed, to_utc("2022-01-01"), to_utc("2022-01-02"), NOW)
    query = "SELECT status FROM issue JOIN model m ON m.id = model_id WHERE moment = '2022-01-01Z'"
    assert query_rows(replayed, query) == [(expected_model_status,)]


def test_named_replay_equals_default_replay_and_writes_no_runs(replayed):
    expected_digest = compute_table_digests(replayed)["issue"]
    replay_without_retraining(replayed, name="trial")
    assert query_forecasts(replayed, "trial") == query_forecasts(replayed, "flarecast")
    assert compute_table_digests(replayed)["issue"] == expected_digest


def test_named_replay_replaces_only_its_own_days(replayed):
    rule = WarningRule(probability_thresholds={"X": 1e-5})
    replay_without_retraining(replayed, LAST_DAY + DAY, name="trial", warnings=rule)
    replay_without_retraining(replayed, name="trial")
    assert query_forecasts(replayed, "trial") == query_forecasts(replayed, "flarecast")
    day_counts_by_lead_day = query_rows(
        replayed,
        "SELECT lead_day, count(DISTINCT valid_from) FROM forecast_outcome "
        "WHERE forecaster = 'trial' GROUP BY 1",
    )
    assert dict(day_counts_by_lead_day) == {1: 3, 2: 3, 3: 3}


@pytest.fixture
def replay_model_id(replayed):
    """The trained model's ID, after making it replay-only so that no model serves 2022."""
    run_sql(replayed, "UPDATE model SET status = 'replay' WHERE origin = 'trained'")
    return query_scalar(replayed, "SELECT id FROM model WHERE origin = 'trained'")


def test_forecast_date_reuses_replay_model_and_reports_replaced_run(replay_model_id):
    output = run_cli("forecast", "--date", "2022-02-10").stdout
    heading, *_, last_line = output.splitlines()
    assert f"(replay, model {replay_model_id})" in heading
    assert "Day 3" in output
    assert "≥M5" in output
    assert f"model {replay_model_id}" in last_line


def test_forecast_at_reuses_daily_replay_model_and_reports_no_replaced_run(replay_model_id):
    heading, body = run_cli("forecast", "--at", "2022-02-10T12:00").stdout.split("\n", 1)
    assert f"2022-02-10 12:00 UTC (replay, model {replay_model_id})" in heading
    assert "Next 6 h" in body
    assert f"model {replay_model_id}" not in body


def test_day_without_serving_model_or_replay_raises(replayed, replay_model_id):
    with pytest.raises(UsageError) as error_info:
        issue_forecast(replayed, to_utc("2022-05-10"), NOW)
    assert error_info.value.command == "train --until 2022-05-10"
