"""Any-window forecasts: the library function, the Python API and the command."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import flarecast_ops
from flarecast_ops.cli import app
from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.window import (
    InvalidWindowError,
    NoCurrentForecastError,
    compute_window_forecast,
    load_window_forecast,
    parse_window,
)
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import query_scalar

AS_OF = to_utc("2022-04-02 17:00")
NOW = AS_OF + 58 * MINUTE
RUN = make_forecast_run(AS_OF, m=0.4)


def load_forecast(database, start, end, now):
    with database.read_transaction() as session:
        return load_window_forecast(session, start, end, now)


@pytest.fixture
def hourly_run(replayed, monkeypatch):
    """The live run of AS_OF, with the clock of the API and the commands at NOW."""
    for module in ("core.time", "api"):
        monkeypatch.setattr(f"flarecast_ops.{module}.get_current_time", lambda: NOW)
    return issue_forecast(replayed, AS_OF, AS_OF, schedule="hourly")


def test_module_imports_no_model_code():
    script = (
        "import sys, flarecast_ops.forecasting.window; "
        "sys.exit(bool({'flarecast_ops.models', 'lightgbm', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("schedules", [("daily", "hourly"), ("hourly", "daily")])
def test_windows_of_both_midnight_runs_are_reproduced(replayed, schedules):
    midnight = AS_OF.floor("D")
    runs = [issue_forecast(replayed, midnight, midnight, schedule=name) for name in schedules]
    for run in runs:
        for (threshold, window), expected in run.disk.probabilities.items():
            start = midnight + window.start_offset_hours * HOUR
            forecast = load_forecast(replayed, start, start + window.hours * HOUR, midnight)
            assert forecast.probabilities[threshold] == expected.probability


@pytest.mark.parametrize("hours", [1, 6, 24, 72])
def test_window_that_starts_between_runs_is_near_the_issued_one(hourly_run, hours):
    forecast = compute_window_forecast(hourly_run, NOW, NOW + hours * HOUR, NOW)
    expected = hourly_run.disk.get_probability("C", hours)
    assert forecast.probabilities["C"] == pytest.approx(expected, rel=0.25)


def test_window_that_starts_just_before_the_run_keeps_its_length():
    start = AS_OF - 2 * MINUTE
    assert compute_window_forecast(RUN, start, start + DAY, AS_OF).probabilities["M"] == 0.4


@pytest.mark.parametrize(
    ("start_hours", "end_hours", "parameter"),
    [(2, 2, "end"), (3, 2, "end"), (-0.5, -0.1, "end"), (70, 72.5, "end"), (-2, 4, "start")],
)
def test_window_outside_range_is_rejected(start_hours, end_hours, parameter):
    with pytest.raises(InvalidWindowError) as error:
        compute_window_forecast(RUN, NOW + start_hours * HOUR, NOW + end_hours * HOUR, NOW)
    assert error.value.parameter == parameter


def test_missing_forecast_is_an_error(database):
    with pytest.raises(NoCurrentForecastError):
        load_forecast(database, NOW, NOW + HOUR, NOW)


def test_stale_forecast_is_an_error():
    now = AS_OF + 27 * HOUR
    with pytest.raises(NoCurrentForecastError):
        compute_window_forecast(RUN, now, now + HOUR, now)


@pytest.mark.parametrize(("age_hours", "expected_count"), [(1, 0), (3, 1)])
def test_old_forecast_has_a_notice(age_hours, expected_count):
    now = AS_OF + age_hours * HOUR
    assert len(compute_window_forecast(RUN, now, now + HOUR, now).notices) == expected_count


def test_forecast_without_inputs_is_flagged():
    run = replace(RUN, disk=replace(RUN.disk, inputs=()))
    assert compute_window_forecast(run, NOW, NOW + HOUR, NOW).to_dict()["has_no_inputs"]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("now", "PT4H"),
        ("2022-04-02T17:58Z", "2022-04-02 21:58"),
        ("2022-04-02T19:58+02:00", NOW.to_pydatetime() + 4 * HOUR),
    ],
)
def test_window_is_parsed_to_utc(start, end):
    assert parse_window(start, end, NOW) == (NOW, NOW + 4 * HOUR)


@pytest.mark.parametrize("end", ["", "tomorrow", "03/04/2022", "P", "P9999999D", "NaT", None, 4])
def test_unparsable_end_is_rejected(end):
    with pytest.raises(InvalidWindowError):
        compute_window_forecast(RUN, *parse_window("now", end, NOW), NOW)


def test_command_and_api_agree_and_issue_nothing(replayed, hourly_run):
    run_count = query_scalar(replayed, "SELECT count(*) FROM issue")
    result = CliRunner().invoke(app, ["forecast", "--window", "2022-04-02T17:00/PT6H", "--json"])
    with flarecast_ops.connect() as connection:
        frame = connection.forecast_window(AS_OF, AS_OF + 6 * HOUR)
    expected = [
        {"threshold": threshold, "probability": hourly_run.disk.get_probability(threshold, 6)}
        for threshold in ("C", "M", "M5", "X")
    ]
    assert json.loads(result.stdout)["items"] == expected
    assert frame[["threshold", "probability"]].to_dict("records") == expected
    assert query_scalar(replayed, "SELECT count(*) FROM issue") == run_count


def test_command_prints_a_column_for_each_threshold(hourly_run):
    result = CliRunner().invoke(app, ["forecast", "--window", "now/PT4H"])
    assert result.stdout.splitlines()[2].split() == ["≥C", "≥M", "≥M5", "≥X"]


@pytest.mark.parametrize(
    "arguments", [["--window", "now"], ["--json"], ["--window", "now/PT1H", "--date", "2022-04-01"]]
)
def test_command_rejects_invalid_options(arguments):
    assert CliRunner().invoke(app, ["forecast", *arguments]).exit_code == 2
