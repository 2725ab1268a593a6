"""Parsing submissions to CCMC's Flare Scoreboard."""

import json

import pytest

from flarecast_ops.sources.tabular.errors import (
    MalformedFileError,
)
from tests.support.files import SCOREBOARD_TEXT, SCOREBOARD_XML, parse_batch, to_tuples


def build_forecast(probability, **fields):
    window = {"start_time": "2024-05-13T00:00:00Z", "end_time": "2024-05-14T00:00:00Z"}
    probabilities = [{"class": "M+", "probability": probability}]
    return fields | {"prediction_window": window, "flare_probabilities": probabilities}


def build_json_submission():
    harp_id = {"type": "HARP", "number": "11149"}
    submission = {
        "model": {"short_name": "MODEL_1"},
        "issue_time": "2024-05-12T23:30:00Z",
        "full_disk_forecasts": [build_forecast(0.9)],
        "region_forecasts": [
            build_forecast(0.8, region_ids=[harp_id, {"type": "NOAA", "number": "13664"}]),
            build_forecast(0.1, region_ids=[harp_id]),
        ],
    }
    return json.dumps({"forecast_submission": submission})


SUBMISSION_BY_FORMAT = {
    "json": build_json_submission(),
    "xml": SCOREBOARD_XML,
    "text": SCOREBOARD_TEXT,
}


@pytest.fixture(scope="module", params=SUBMISSION_BY_FORMAT)
def submission(request):
    return SUBMISSION_BY_FORMAT[request.param]


@pytest.fixture(scope="module")
def batch(submission):
    return parse_batch(submission)


def test_submission_gives_disk_and_region_forecasts(batch):
    assert to_tuples(batch.peers, "forecaster", "noaa_ar", "threshold", "probability") == [
        ("MODEL_1", None, "M", 0.9),
        ("MODEL_1", 13664, "M", 0.8),
    ]
    assert set(to_tuples(batch.peers, "issued_at", "valid_from", "window_hours")) == {
        ("2024-05-12 23:30", "2024-05-13 00:00", 24)
    }


def test_region_without_a_noaa_number_is_rejected(batch):
    assert batch.rejected_rows
    assert all("NOAA" in row.reason for row in batch.rejected_rows)


def test_peer_option_overrides_the_submitted_name(submission):
    assert set(parse_batch(submission, peer="renamed").peers["forecaster"]) == {"renamed"}


def test_xml_entity_declaration_is_rejected():
    text = SCOREBOARD_XML.replace("<message>", '<!DOCTYPE m [<!ENTITY a "b">]><message>')
    with pytest.raises(MalformedFileError, match="ENTITY"):
        parse_batch(text)
