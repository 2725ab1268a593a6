"""`import` reports the rows that it stores, but that no forecast or score uses."""

import pandas as pd
import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.ingestion.import_notes import describe_unused_rows
from tests.support.helpers import run_cli
from tests.support.peers import build_peer_batch
from tests.support.sharp import build_sharp_batch

TIMES = pd.date_range("2024-05-10", periods=3, freq="h", tz="UTC")


def test_usable_records_need_no_note():
    assert describe_unused_rows(build_sharp_batch(TIMES), "true") == []


@pytest.mark.parametrize(
    "overrides",
    [
        {"totusjh": [None, None, 1700]},
        {"usable": [False, False, True]},
        {"lon_fwt": [-80, 75, 0]},
        {"noaa_ars": [None, None, "13664"]},
        {"observed_at": TIMES + pd.to_timedelta([12, 24, 0], unit="min")},
        {"totpot": [0, 0, 3.5e23]},
        {"totpot": [0, 0, 3.5e23], "lon_fwt": [-80, 75, 0]},
    ],
    ids=" and ".join,
)
def test_each_unused_record_is_counted_once(overrides):
    (note,) = describe_unused_rows(build_sharp_batch(TIMES, **overrides), "true")
    assert ": 2 " in note


@pytest.mark.parametrize(("flux_scale", "expected_note_count"), [("true", 1), ("reported", 0)])
def test_peer_forecasts_before_2020_need_the_reported_scale(flux_scale, expected_note_count):
    batch = build_peer_batch([to_utc("2017-09-06")], 0.5)
    assert len(describe_unused_rows(batch, flux_scale)) == expected_note_count


def test_import_names_the_missing_keyword(database, tmp_path):
    path = tmp_path / "sharp.csv"
    build_sharp_batch(TIMES).sharp.drop(columns="savncpp").to_csv(path, index=False)
    assert "SAVNCPP" in run_cli("import", path).stdout
