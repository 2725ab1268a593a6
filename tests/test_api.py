"""The Python API, the `export` command, and the feature table in docs/api.md."""

import re
import subprocess
import sys
from datetime import date

import pandas as pd
import pytest
from typer.testing import CliRunner

import flarecast_ops
from flarecast_ops import api, progress
from flarecast_ops.cli import app
from flarecast_ops.core.time import get_current_time, to_utc
from tests.support.helpers import REPOSITORY_ROOT, query_frame, query_rows, query_scalar
from tests.support.manual import execute_api_example

COMMAND_LINE_PATTERN = re.compile(r"flarecast-ops|`|--\w")


@pytest.fixture
def connection(replayed, capfd, monkeypatch):
    """A connection to the replayed database. The test fails if anything is printed."""
    monkeypatch.setattr(progress, "_is_enabled", False)
    with flarecast_ops.connect() as connection:
        yield connection
    assert capfd.readouterr() == ("", "")


def submit_perfect_forecasts(connection):
    """Submit each ≥C outcome as a forecast by "perfect", and return the number of cases."""
    cases = connection.training_set(date(2021, 11, 1), "2022-03-31")
    forecasts = pd.DataFrame(
        {"valid_date": cases["as_of"], "noaa_ar": cases["noaa_ar"], "p_c": cases["flared_c_24h"]}
    )
    assert connection.submit("perfect", forecasts) == len(cases)
    return len(cases)


def run_export(output_path, *options):
    arguments = ["--from", "2022-03-01", "--to", "2022-03-10", "--out", str(output_path)]
    return CliRunner().invoke(app, ["export", *arguments, *options]).exit_code


def test_importing_package_does_not_import_pandas():
    script = "import sys, flarecast_ops; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_forecast_returns_archived_run(connection, replayed):
    archive = query_frame(replayed, "SELECT * FROM forecast_outcome WHERE forecaster = 'flarecast'")
    forecast = connection.forecast("2022-03-10")
    run_row_count = (archive["issue_id"] == forecast["issue_id"][0]).sum()
    assert list(forecast.columns) == list(archive.columns)
    assert len(forecast) == len(forecast.merge(archive)) == run_row_count


def test_forecast_defaults_to_newest_daily_run(connection):
    assert connection.forecast()["valid_from"].min().date() == date(2022, 3, 31)


def test_forecast_replays_hour_missing_from_archive(connection):
    forecast = connection.forecast("2022-04-02T15:00+03:00")
    assert set(forecast["mode"]) == {"replay"}
    assert set(forecast["schedule"]) == {"hourly"}
    assert set(forecast["valid_from"].dt.hour) == {12}


def test_submitted_forecasts_are_scored_as_replay(connection):
    case_count = submit_perfect_forecasts(connection)
    scores = connection.scores("2021-01-01", "2022-12-31")
    (row,) = scores[scores["forecaster"] == "perfect"].to_dict("records")
    assert (row["mode"], row["cases"], row["bss"]) == ("replay", case_count, 1)
    assert pd.isna(row["tss"])  # A submission has no binary warnings.


def test_verify_pairs_submitted_forecasts_with_service(connection):
    submit_perfect_forecasts(connection)
    paired_row = connection.verify(forecaster="perfect", against="flarecast").iloc[-1]
    assert paired_row["rival"] == "flarecast"
    assert paired_row["bss_difference_low"] > 0


def test_scores_are_nan_without_enough_events(connection):
    scores = connection.scores("2022-03-01", "2022-03-02")
    assert not scores.empty
    assert not scores["enough_events"].any()
    assert scores["bss"].isna().all()


def test_scores_are_empty_without_forecasts(connection):
    assert connection.scores("1990-01-01", "1990-01-02").empty


@pytest.mark.parametrize(
    ("method", "arguments", "expected_value", "expected_command"),
    [
        ("forecast", {"when": "03/04/2022"}, "03/04/2022", None),
        ("forecast", {"when": 20220310}, "20220310", None),
        ("forecast", {"when": "2022-03-10T12:30"}, "12:30", None),
        ("forecast", {"when": "2100-01-01"}, "2100-01-01", None),
        ("forecast", {"when": "2001-01-01"}, "2001-01-01", "run"),
        ("forecast", {"when": "2021-06-01"}, "2021-06-01", "train --until 2021-06-01"),
        ("training_set", {"first_day": "2022-01-02", "last_day": "2022-01-01"}, "2022-01-02", None),
        ("training_set", {"first_day": "2001-01-01", "last_day": "2001-01-02"}, "2001", "backfill"),
        ("training_set", {"first_day": "2022", "last_day": "2022", "scope": "sun"}, "sun", None),
        ("submit", {"name": "custom", "forecasts": [0.1]}, "list", None),
        ("verify", {"by": "week"}, "week", None),
        ("verify", {"mode": "live"}, "daily", "replay"),
    ],
)
def test_usage_error_names_value_and_omits_command_line(
    connection, method, arguments, expected_value, expected_command
):
    with pytest.raises(flarecast_ops.UsageError, match=expected_value) as raised:
        getattr(connection, method)(**arguments)
    assert raised.value.command == expected_command
    assert not COMMAND_LINE_PATTERN.search(str(raised.value))


def test_forecast_does_not_issue_current_day(connection):
    with pytest.raises(flarecast_ops.UsageError) as raised:
        connection.forecast(get_current_time().date())
    assert raised.value.command == "run"
    assert not COMMAND_LINE_PATTERN.search(str(raised.value))


def test_connect_does_not_create_database(tmp_path):
    with pytest.raises(flarecast_ops.UsageError) as raised:
        flarecast_ops.connect()
    assert not (tmp_path / "home").exists()
    assert not COMMAND_LINE_PATTERN.search(str(raised.value))


def test_export_writes_same_training_set_as_csv_and_parquet(replayed, tmp_path):
    assert run_export(tmp_path / "regions.parquet") == 0
    assert run_export(tmp_path / "regions.csv") == 0
    parquet = pd.read_parquet(tmp_path / "regions.parquet")
    csv = pd.read_csv(tmp_path / "regions.csv", parse_dates=["as_of"])
    pd.testing.assert_frame_equal(csv, parquet, check_dtype=False)
    assert list(parquet.columns) == [*flarecast_ops.feature_dictionary()["name"], "simulated"]
    assert len(parquet) == query_scalar(
        replayed, "SELECT count(*) FROM region_day WHERE date BETWEEN '2022-03-01' AND '2022-03-10'"
    )


def test_disk_training_set_has_one_row_a_day_with_the_verified_outcomes(connection, replayed):
    rows = connection.training_set("2022-03-01", "2022-03-10", scope="disk")
    expected = query_frame(
        replayed,
        "SELECT observed FROM forecast_outcome WHERE forecaster = 'flarecast' AND scope = 'disk' "
        "AND threshold = 'M' AND window_hours = 24 AND lead_day = 1 "
        "AND valid_from BETWEEN '2022-03-01' AND '2022-03-10' ORDER BY valid_from",
    )
    assert list(rows) == list(flarecast_ops.feature_dictionary("disk")["name"])
    assert rows["flared_m_24h"].tolist() == expected["observed"].astype(float).tolist()
    assert rows["noaa_ar"].isna().all()


def test_export_writes_disk_rows(replayed, tmp_path):
    assert run_export(tmp_path / "disk.csv", "--scope", "disk") == 0
    assert len(pd.read_csv(tmp_path / "disk.csv")) == 10


def test_manual_shadow_model_is_live_when_run_on_schedule(replayed, monkeypatch):
    now = to_utc("2022-03-31 02:40")
    monkeypatch.setattr(api, "get_current_time", lambda: now)
    execute_api_example()
    query = (
        "SELECT DISTINCT scope, valid_from FROM forecast_outcome "
        "WHERE forecaster = 'mine' AND mode = 'live' ORDER BY 1"
    )
    assert query_rows(replayed, query) == [("disk", now.floor("D")), ("region", now.floor("D"))]


def test_export_rejects_unsupported_extension(replayed, tmp_path):
    assert run_export(tmp_path / "regions.xlsx") == flarecast_ops.UsageError.exit_code


def test_manual_feature_table_matches_feature_dictionary():
    expected_table = "\n".join(
        f"| `{row.name}` | {row.input or row.kind} | {row.unit} | {row.description} |"
        for row in flarecast_ops.feature_dictionary().itertuples()
    )
    manual = (REPOSITORY_ROOT / "docs/api.md").read_text()
    assert manual.endswith(f"|---|\n{expected_table}\n"), f"End docs/api.md with:\n{expected_table}"


def test_every_training_set_column_has_description():
    assert flarecast_ops.feature_dictionary()["description"].str.len().min() > 5
