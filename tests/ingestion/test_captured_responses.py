"""End-to-end tests on captured upstream responses, time-shifted to the current day."""

import gzip
import json
import re
from dataclasses import replace

import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, MINUTE, get_current_time, to_utc
from flarecast_ops.observations.flux_validation import select_valid_flux
from flarecast_ops.observations.xray import compute_daily_background
from flarecast_ops.sources.parsers.files import parse_file
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.helpers import (
    NOW,
    REAL_DATA_DIRECTORY,
    long_test,
    needs_real_data,
    query_rows,
    query_scalar,
    run_cli,
)
from tests.support.upstream import make_fixed_response

pytestmark = needs_real_data
#: The captures span all of this day, so it can be shifted to the current day at any hour.
CAPTURED_DAY = to_utc("2026-06-30")
REGION_NUMBER_OFFSET = 10_000


def load_shifted_json(path, offset):
    """Load a captured JSON response, with `offset` added to every date and time."""
    content = (REAL_DATA_DIRECTORY / path).read_bytes()
    text = (gzip.decompress(content) if path.endswith(".gz") else content).decode()

    def shift_time(match):
        return (to_utc(match[0]) + offset).isoformat()[: len(match[0])]

    return json.loads(re.sub(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d)?", shift_time, text))


def parse_real_file(path):
    return parse_file(REAL_DATA_DIRECTORY / path, ImportOptions(NOW))[0]


def configure_captured_responses(upstream, directory):
    """Serve the captures as of `upstream.now`, and return the (events, regions) records served."""
    now, today = upstream.now, upstream.now.floor("D")

    def load_past_records(path, time_key):
        records = load_shifted_json(path, today - CAPTURED_DAY)
        return [
            record for record in records if record[time_key] and to_utc(record[time_key]) <= now
        ]

    events = load_past_records("captures/edited_events_2026-07-01.json.gz", "end_datetime")
    goes_flares = load_past_records("samples/swpc_json/xray-flares-7-day.json", "end_time")
    regions = load_past_records("captures/solar_regions_2026-07-03.json", "observed_date")
    probabilities = load_shifted_json(
        "captures/solar_probabilities_2026_excerpt.json", today - to_utc("2026-10-26")
    )
    flux_offset = now.floor("min") - 3 * MINUTE - to_utc("2026-08-20 04:42")
    flux = load_shifted_json("captures/xrays-6-hour_2026-08-20.json", flux_offset)
    predictions = re.sub(
        r"2026 Oct \d\d",
        lambda match: f"{to_utc(match[0]) + (today - to_utc('2026-10-25')):%Y %b %d}",
        (REAL_DATA_DIRECTORY / "captures/20261024daypre.txt").read_text(),
    )
    upstream.faults = {
        "geomag-predictions": make_fixed_response(predictions),
        "edited_events": make_fixed_response(events),
        "xray-flares": make_fixed_response(goes_flares),
        "solar_regions": make_fixed_response(regions),
        "solar_probabilities": make_fixed_response(probabilities),
        "primary/xrays-6-hour": make_fixed_response(flux),
        "xrays-": make_fixed_response("Not found", 404),
        "/hek/": make_fixed_response({"result": [], "overmax": False}),
        "/archive/": make_fixed_response("Not found", 404),
    }
    # There is no capture of that day's srs.txt or of JSOC, so the mock server generates those.
    (directory / "regions.json").write_text(json.dumps(regions))
    # Parsed as of tomorrow, so that today's summary is included before 00:30 too.
    (region_batch,) = parse_file(directory / "regions.json", ImportOptions(now + DAY))
    sharp = parse_real_file("nrt_week/sharp_nrt.csv.gz").sharp
    sharp["observed_at"] += today - to_utc("2026-04-20")
    spotted_regions = region_batch.regions.dropna(subset=["latitude", "mag_class"])
    upstream.sun = replace(region_batch, regions=spotted_regions, sharp=sharp)
    return events, regions


def assert_flares_match_events(database, events):
    xray_events = pd.DataFrame([event for event in events if event["type"] == "XRA"])
    large_events = xray_events[xray_events["particulars1"].str.match("[MX]")]
    expected_regions = large_events.groupby("max_datetime")["region"].max()
    query = "SELECT peak_time, noaa_ar FROM flare WHERE catalogue = 'swpc'"
    region_by_peak = dict(query_rows(database, query))
    assert len(expected_regions) > 10
    assert len(region_by_peak) == pytest.approx(xray_events["max_datetime"].nunique(), abs=12)
    for peak, region in expected_regions.dropna().items():
        (stored_peak,) = [time for time in region_by_peak if abs(time - to_utc(peak)) <= 2 * MINUTE]
        assert region_by_peak[stored_peak] == REGION_NUMBER_OFFSET + region


def assert_bulletin_matches_regions(bulletin, regions):
    observed_date = f"{to_utc(bulletin['valid_from']) - DAY:%Y-%m-%d}"
    expected_regions = {
        (REGION_NUMBER_OFFSET + region["region"], region["area"], -region["longitude"])
        for region in regions
        if region["observed_date"] == observed_date
        and region["area"] is not None
        and region["status"] != "d"
    }
    bulletin_regions = {
        (region["noaa_ar"], region["area"], region["longitude"]) for region in bulletin["regions"]
    }
    assert bulletin_regions == expected_regions


@long_test
def test_run_command_reproduces_captured_data(database, upstream, settings, tmp_path):
    upstream.now = get_current_time()
    events, regions = configure_captured_responses(upstream, tmp_path)

    run_cli("run")

    assert json.loads(run_cli("status", "--json").stdout)["problems"] == []
    assert_flares_match_events(database, events)
    assert query_rows(database, "SELECT * FROM bad_row") == []
    labeled_days_query = (
        "SELECT count(w.peak_flux) FROM generate_series(1, 28) day, window_peak("
        f"14478, '{upstream.now.floor('D')}'::timestamptz - day * interval '1 day', 24) w"
    )
    assert query_scalar(database, labeled_days_query) == 28
    bulletin_path = max(settings().site_directory.glob("bulletins/????-??-??.json"))
    bulletin = json.loads(bulletin_path.read_text())
    assert_bulletin_matches_regions(bulletin, regions)
    assert bulletin["risk"] in ("High", "Very high")
    assert bulletin["full_disk"]["swpc"]["M"] == 0.10  # from the text product


def test_daily_background_matches_ncei():
    series = select_valid_flux(parse_real_file("xray/minutes/g16_2022-01_to_08.csv.gz").xray)
    flux_by_hour = series.groupby(series["observed_at"].dt.floor("h"))["flux"]
    computed = compute_daily_background(flux_by_hour.agg(mean_flux="mean", reading_count="size"))
    (ncei_path,) = (REAL_DATA_DIRECTORY / "xray/background").glob("*.nc")
    expected = parse_real_file(ncei_path).background.set_index("date")["flux"]
    ratios = (computed / expected).dropna()
    assert len(ratios) > 220
    assert ratios.median() == pytest.approx(0.99, abs=0.01)
    assert ratios.between(0.8, 1.1).all()
