"""A peer's stored forecast is what it issued, and is live only if it was made in time."""

import json

import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.ingestion.feeds import fetch_live_feed, store_fetch_results
from flarecast_ops.ingestion.imports import import_files
from flarecast_ops.settings import load_settings
from flarecast_ops.sources.parsers.tables import ImportOptions
from flarecast_ops.sources.registry import LIVE_FEEDS
from flarecast_ops.verification.repository import ForecastSelection, load_labeled_cases
from tests.support.feeds import FAST_RETRY_POLICY, ingest_archive_days
from tests.support.helpers import NOW, query_rows, store_batches
from tests.support.peers import build_peer_batch
from tests.support.upstream import make_daypre_text, make_fixed_response

VALID_DAY = to_utc("2026-03-10")


def build_json_rows(percent, day_count=3):
    days = pd.date_range(end=VALID_DAY - DAY, periods=day_count)
    return [
        {"date": f"{day:%Y-%m-%dT00:00:00}", "c_class_1_day": percent, "m_class_1_day": percent}
        for day in days
    ]


def ingest_response(database, upstream, feed_name, body, hour_offset):
    upstream.now = now = VALID_DAY + hour_offset * HOUR
    upstream.faults["/swpc/"] = make_fixed_response(body)
    (feed,) = [feed for feed in LIVE_FEEDS if feed.name == feed_name]
    result = fetch_live_feed(database, load_settings(), feed, now, FAST_RETRY_POLICY)
    (report,) = store_fetch_results(database, [result], now)
    assert report.error is None


def query_day_one_forecasts(database):
    return query_rows(
        database,
        "SELECT valid_from, threshold, mode, probability FROM forecast_outcome WHERE lead_day = 1 "
        "ORDER BY 1, 2, 3",
    )


@pytest.mark.parametrize(
    ("percent_by_hour", "expected_probabilities"),
    [
        pytest.param({-3: 40}, [], id="draft"),
        pytest.param({-1.9: 40, -0.9: 50}, [0.5], id="draft-served-after-issue-time"),
        pytest.param({-1: 50, 1: 60, 15: 80, 26: 90}, [0.5], id="rewritten"),
        pytest.param({2.5: 50}, [0.5], id="first-read-by-deadline"),
        pytest.param({4: 80}, [], id="first-read-too-late"),
    ],
)
def test_json_supplies_only_the_issued_c_forecast(
    database, upstream, percent_by_hour, expected_probabilities
):
    for hour_offset, percent in percent_by_hour.items():
        rows = build_json_rows(percent)
        ingest_response(database, upstream, "swpc-disk-forecasts", rows, hour_offset)
    expected_rows = [(VALID_DAY, "C", "live", value) for value in expected_probabilities]
    assert query_day_one_forecasts(database) == expected_rows


def test_text_product_supplies_m_and_x_until_the_archive_replaces_it(database, upstream):
    text = make_daypre_text(VALID_DAY, [])
    revised_text = text.replace("M   35", "M   45")
    ingest_response(database, upstream, "swpc-text-forecasts", text, 9)
    ingest_response(database, upstream, "swpc-text-forecasts", revised_text, 10)
    assert [row[1:] for row in query_day_one_forecasts(database)] == [
        ("M", "live", 0.35),
        ("X", "live", 0.05),
    ]
    upstream.now, upstream.faults["daypre"] = NOW, make_fixed_response(revised_text)
    ingest_archive_days(database, "swpc-forecasts", VALID_DAY - DAY, VALID_DAY)
    assert query_day_one_forecasts(database)[0] == (VALID_DAY, "M", "live", 0.45)


@pytest.mark.parametrize(("issue_time", "expected_mode"), [("0045", "live"), ("0900", "replay")])
def test_delayed_text_product_dated_a_day_ahead_is_for_its_issue_day(
    database, upstream, issue_time, expected_mode
):
    header = f":Issued: {VALID_DAY:%Y %b %d} {issue_time} UTC\n# Simulated"
    text = make_daypre_text(VALID_DAY + DAY, []).replace("# Simulated", header)
    ingest_response(database, upstream, "swpc-text-forecasts", text, 10)
    assert query_day_one_forecasts(database)[0] == (VALID_DAY, "M", expected_mode, 0.35)


def test_imported_late_row_is_a_replay_beside_the_timely_one(database, tmp_path):
    path = tmp_path / "peer.csv"
    path.write_text(
        "valid_date,issued_at,p_m\n2026-03-10,2026-03-09T18:00,0.2\n2026-03-10,2026-09-01T00:00,0.9\n"
    )
    (report,) = import_files(database, [path], ImportOptions(NOW, peer="centre")).files
    assert query_day_one_forecasts(database) == [
        (VALID_DAY, "M", "live", 0.2),
        (VALID_DAY, "M", "replay", 0.9),
    ]
    assert any("replay" in note for note in report.notes)


def test_imported_json_copy_does_not_replace_the_live_forecast(database, upstream, tmp_path):
    ingest_response(database, upstream, "swpc-disk-forecasts", build_json_rows(50), -1)
    path = tmp_path / "solar_probabilities.json"
    path.write_text(json.dumps(build_json_rows(80)))
    import_files(database, [path], ImportOptions(NOW, peer="swpc"))
    live_rows = [row for row in query_day_one_forecasts(database) if row[2] == "live"]
    assert live_rows == [(VALID_DAY, "C", "live", 0.5)]


@pytest.mark.parametrize(("mode", "expected"), [("live", [0.2]), ("replay", [0.2, 0.9])])
def test_late_row_is_scored_only_as_a_replay_of_a_case_without_a_live_row(replayed, mode, expected):
    days = pd.date_range("2022-02-10", periods=2, tz="UTC")
    late_batch = build_peer_batch(days, 0.9, "centre")
    late_batch.peers["issued_at"] = NOW
    store_batches(replayed, build_peer_batch(days[:1], 0.2, "centre"), late_batch)
    with replayed.read_transaction() as session:
        selection = ForecastSelection(mode, forecaster="centre", references=())
        assert sorted(load_labeled_cases(session, selection)["probability"]) == expected
