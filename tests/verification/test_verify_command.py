"""The output and the options of the `verify` command."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from flarecast_ops.cli import app
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.rendering.formatting import describe_insufficient_sample
from flarecast_ops.verification.summary import REFERENCE_DESCRIPTIONS
from tests.support.helpers import NOW, query_rows, query_scalar, store_batches
from tests.support.pages import extract_text
from tests.support.peers import build_peer_batch
from tests.support.verification import PEER_DAYS, build_series_filter


def run_verify(*arguments):
    result = CliRunner().invoke(app, ["verify", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_verify_csv(*arguments):
    return pd.read_csv(io.StringIO(run_verify("--csv", *arguments)), dtype={"period": str})


@pytest.fixture
def report(replayed, tmp_path):
    """The terminal and HTML reports, against an unskilled SWPC and a peer with markup in its name."""
    store_batches(
        replayed,
        build_peer_batch(PEER_DAYS, 0.95),
        build_peer_batch(PEER_DAYS, 0.3, name="<b>peer"),
    )
    stdout = run_verify("--html", tmp_path / "report.html")
    return stdout, (tmp_path / "report.html").read_text()


def test_report_starts_with_skill_summary(replayed, report):
    stdout, html = report
    event_count = query_scalar(
        replayed, "SELECT events FROM head_to_head WHERE rival = 'swpc' AND mode = 'replay'"
    )
    pattern = rf"Better than SWPC.* full disk ≥M.* {event_count} events in 150 cases"
    assert re.search(pattern, " ".join(stdout.split())[:300])
    assert re.search(pattern, extract_text(html)[:300])
    assert html.index("Against SWPC") < html.index("Reliability")


def test_report_contains_each_table_and_describes_baselines(report):
    stdout, html = report
    text = extract_text(html)
    for label in ("SIMULATED", "≥M5", "day 3", "first flare", "All-clear"):
        assert label in stdout
        assert label in text
    assert REFERENCE_DESCRIPTIONS["climatology"] in html
    assert REFERENCE_DESCRIPTIONS["mcintosh"] in html


def test_report_escapes_markup_in_peer_name(report):
    stdout, html = report
    assert "Full disk ≥M v <b>peer" in stdout
    assert "Full disk ≥M v <b>peer" in extract_text(html)
    assert "<b>peer" not in html


def test_three_days_are_not_scored(replayed):
    store_batches(replayed, build_peer_batch(PEER_DAYS, 0.95))
    date_range = ("--from", "2022-03-01", "--to", "2022-03-03")
    stdout = run_verify(*date_range)
    scores = run_verify_csv(*date_range)
    swpc_row = scores.query("rival == 'swpc'").squeeze()
    assert describe_insufficient_sample(swpc_row["events"], swpc_row["cases"]) in stdout[:200]
    assert not re.search(r"\d\.\d\d \(", stdout)
    assert scores["bss"].isna().all()


def test_monthly_csv_has_each_month(replayed):
    expected_periods = ["2021-11", "2021-12", "2022-01", "2022-02", "2022-03"]
    scores = run_verify_csv("--by", "month").query("scope == 'region'")
    assert sorted(set(scores["period"])) == expected_periods


def test_quarterly_csv_matches_sql_scores(replayed):
    scores = run_verify_csv("--by", "quarter")
    actual = scores.query("scope == 'region' and threshold == 'C' and rival.isna()")
    quarters = {"2021Q4": ("2021-10-01", "2021-12-31"), "2022Q1": ("2022-01-01", "2022-03-31")}
    series_filter = build_series_filter("region", "C")
    expected = [
        query_rows(
            replayed, f"SELECT cases, bss, hss FROM score_between{days} WHERE {series_filter}"
        )[0]
        for days in quarters.values()
    ]
    assert actual["period"].tolist() == list(quarters)
    assert actual[["cases", "bss", "hss"]].to_numpy() == pytest.approx(np.array(expected), abs=1e-6)
    assert scores["simulated"].all()


def test_cost_loss_option_adds_value_columns(replayed):
    scores = run_verify_csv("--by", "quarter", "--cost-loss", 0.2)
    regional = scores.query("scope == 'region' and threshold == 'C'")
    paired = regional.dropna(subset="rival")
    assert (regional["best_value"] >= regional["value"]).all()
    assert regional["best_level"].between(0, 1).all()
    assert (paired["rival_best_value"] >= paired["rival_value"]).all()


def test_csv_escapes_formula_in_peer_name(replayed):
    store_batches(replayed, build_peer_batch(PEER_DAYS, 0.3, name="=cmd"))
    assert "'=cmd" in set(run_verify_csv()["rival"])


def test_yearly_tables_use_reference_matched_case_insensitively(replayed):
    store_batches(replayed, build_peer_batch(PEER_DAYS, 0.3, name="=cmd"))
    stdout = run_verify("--by", "year", "--cost-loss", 0.2, "--against", "=CMD")
    assert "Regions ≥C by year" in stdout
    assert "2022 Full disk ≥M v =cmd" in stdout


def test_swapping_forecaster_and_reference_negates_difference(replayed):
    store_batches(
        replayed, build_peer_batch(PEER_DAYS, 0.3), build_peer_batch(PEER_DAYS, 0.9, name="other")
    )
    forward, reverse = (
        run_verify_csv("--forecaster", forecaster, "--against", reference)
        .dropna(subset="rival")
        .squeeze()
        for forecaster, reference in (("SWPC", "other"), ("other", "swpc"))
    )
    assert forward["bss_difference_low"] == pytest.approx(-reverse["bss_difference_high"])
    assert forward["bss_difference"] == pytest.approx(forward["bss"] - reverse["bss"], abs=1e-5)


def test_schedule_and_window_options_select_hourly_windows(replayed):
    replay_forecasts(
        replayed, PEER_DAYS[-2], PEER_DAYS[-1], NOW, retrain_yearly=False, schedule="hourly"
    )
    scores = run_verify_csv("--schedule", "hourly").query("scope == 'disk' and threshold == 'M5'")
    assert scores["window_hours"].tolist() == [1, 3, 6, 12, 24]
    assert set(run_verify_csv("--window", 6)["window_hours"]) == {6}


def test_outlook_schedule_selects_lead_days_2_and_3(replayed):
    assert set(run_verify_csv("--schedule", "outlook")["lead_day"]) == {2, 3}


@pytest.mark.parametrize(
    ("option", "value"),
    [("--against", "flarecast"), ("--cost-loss", "10"), ("--cost-loss", "nan"), ("--window", "5")],
)
def test_invalid_option_raises_usage_error_naming_value(option, value):
    with pytest.raises(UsageError, match=rf"\b{value}\b") as raised:
        run_verify(option, value)
    assert raised.value.command is None


def test_unknown_forecaster_error_lists_stored_forecasters(replayed):
    with pytest.raises(UsageError, match=r"'nobody'.*climatology"):
        run_verify("--against", "nobody")


def test_schedule_without_forecasts_suggests_replay(replayed):
    with pytest.raises(UsageError) as raised:
        run_verify("--schedule", "hourly")
    assert raised.value.command == "replay --schedule hourly"
