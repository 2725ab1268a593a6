"""Parsing SWPC's forecasts, as text and as JSON."""

import json

import pytest

from flarecast_ops.core.time import to_utc
from tests.support.files import ACTIVITY_REPORT, parse_batch, to_tuples
from tests.support.upstream import make_daypre_text


def select_class_m(peers, *columns):
    return to_tuples(peers[peers["threshold"] == "M"], *columns)


@pytest.fixture(scope="module")
def daypre_batch():
    region_lines = ["  1901  0  0  0  0", "  1902  70  45  5  1", "  1903  70  4"]
    return parse_batch(make_daypre_text("2013-12-23", region_lines))


def test_daypre_gives_three_lead_days_and_skips_rows_of_zeros(daypre_batch):
    assert select_class_m(
        daypre_batch.peers, "valid_from", "lead_day", "noaa_ar", "probability"
    ) == [
        ("2013-12-23 00:00", 1, None, 0.35),
        ("2013-12-24 00:00", 2, None, 0.3),
        ("2013-12-25 00:00", 3, None, 0.25),
        ("2013-12-23 00:00", 1, 11902, 0.45),
    ]


def test_daypre_revises_stored_forecasts(daypre_batch):
    assert daypre_batch.revises_peers


def test_incomplete_daypre_region_line_is_rejected(daypre_batch):
    assert [row.content for row in daypre_batch.rejected_rows] == ["  1903  70  4"]


def test_activity_report_dates_cross_the_year_boundary():
    peers = parse_batch(ACTIVITY_REPORT).peers
    assert select_class_m(peers, "forecaster", "issued_at", "valid_from", "probability") == [
        ("swpc", "2021-12-31 22:00", f"2022-01-0{day} 00:00", probability)
        for day, probability in ((1, 0.3), (2, 0.25), (3, 0.2))
    ]


@pytest.mark.parametrize(("now", "expected_days"), [("21:59", [13]), ("22:00", [13, 14])])
def test_draft_row_is_skipped_until_its_issue_time(now, expected_days):
    records = [{"date": f"2024-05-{day}T00:00:00", "m_class_1_day": 40} for day in (12, 13)]
    peers = parse_batch(json.dumps(records), now=to_utc(f"2024-05-13 {now}")).peers
    assert to_tuples(peers, "issued_at", "valid_from") == [
        (f"2024-05-{day - 1} 22:00", f"2024-05-{day} 00:00") for day in expected_days
    ]
