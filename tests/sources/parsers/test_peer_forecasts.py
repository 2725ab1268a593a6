"""Parsing tables of other forecasters' probabilities."""

import json

import pytest

from flarecast_ops.sources.parsers.peer_forecasts import (
    ConflictingForecastsError,
    ForecasterNameError,
)
from tests.support.files import parse_batch, to_tuples

TWO_FORECASTS_CSV = (
    "valid_date,issued_at,spot,p_m\n"
    "2024-05-13,2024-05-12 22:00,a,0.8\n2024-05-13,{issued_at},b,0.1\n"
)


@pytest.mark.parametrize("cells", ["0.35,0.01", "35,1", "35%,1%"])
def test_probabilities_may_be_fractions_or_percentages(cells):
    peers = parse_batch(
        f"method,valid_date,p_c,p_m,p_x\nA,2016-01-01,,{cells}\n", peer="study"
    ).peers
    assert to_tuples(peers, "forecaster", "threshold", "probability") == [
        ("A", "M", 0.35),
        ("A", "X", 0.01),
    ]


def test_threshold_notations_are_normalized():
    rows = "".join(f"2016-01-01,{cell},0.1\n" for cell in ("≥C1.0", "M+", "M5.0+", "x1", "B"))
    batch = parse_batch("date,threshold,probability\n" + rows, peer="other")
    assert batch.peers["threshold"].tolist() == ["C", "M", "M5", "X"]
    assert [row.content for row in batch.rejected_rows] == ["2016-01-01,B,0.1"]


@pytest.mark.parametrize(
    ("peer", "expected_detail"), [(None, "--peer"), ("Flarecast", "Flarecast")]
)
def test_missing_or_reserved_forecaster_name_is_rejected(peer, expected_detail):
    with pytest.raises(ForecasterNameError, match=expected_detail):
        parse_batch("valid_date,p_m\n2016-01-01,0.2\n", peer=peer)


@pytest.fixture(scope="module")
def hapi_batch():
    header = "start_window,end_window,issue_time,C,M,CPlus,MPlus,X,NOAARegionId\n"
    times = "2024-05-13T00:00:00.0,2024-05-14T00:00:00.0,2024-05-12T23:30:00.0"
    rows = ["-1,-1,0.9,0.8,0.4,3664", "0.3,0.2,-1,-1,-1,3667", "-1,-1,0.1,0.1,0.1,"]
    return parse_batch(header + "".join(f"{times},{row}\n" for row in rows), peer="other")


def test_minus_one_is_no_forecast(hapi_batch):
    assert sorted(to_tuples(hapi_batch.peers, "noaa_ar", "threshold", "probability")) == [
        (13664, "C", 0.9),
        (13664, "M", 0.8),
        (13664, "X", 0.4),
        (13667, "C", 0.3),
        (13667, "M", 0.2),
    ]


def test_region_forecast_without_a_noaa_number_is_rejected(hapi_batch):
    (rejected_row,) = hapi_batch.rejected_rows
    assert rejected_row.line == 4
    assert "NOAA" in rejected_row.reason


def test_fallback_to_the_single_class_column_is_reported(hapi_batch):
    assert any("MPlus" in note and "≥M" in note for note in hapi_batch.notes)


def test_window_hours_and_lead_day_are_derived_from_the_times():
    names = ["start_window", "end_window", "issue_time", "MPlus"]
    data = [
        ["2024-05-13T00:00Z", "2024-05-13T12:00Z", "2024-05-12T22:00Z", 0.5],
        ["2024-05-13T00:00Z", "2024-05-13T23:59Z", "2024-05-12T22:00Z", 0.7],
        ["2024-05-13T00:00Z", "2024-05-14T00:00Z", "2024-05-11T22:00Z", 0.6],
    ]
    response = {"parameters": [{"name": name} for name in names], "data": data}
    peers = parse_batch(json.dumps(response), peer="other").peers
    assert to_tuples(peers, "window_hours", "lead_day") == [(12, 1), (24, 1), (24, 2)]


def test_conflicting_values_with_one_issue_time_are_rejected():
    with pytest.raises(ConflictingForecastsError, match=r"line 3 .*≥M"):
        parse_batch(TWO_FORECASTS_CSV.format(issued_at="2024-05-12 22:00"), peer="other")


def test_later_issue_supersedes_an_earlier_one():
    peers = parse_batch(TWO_FORECASTS_CSV.format(issued_at="2024-05-12 12:00"), peer="other").peers
    assert peers["probability"].tolist() == [0.8]
