"""The JSOC, HEK and SWPC clients, over HTTP against the mock upstream server."""

import subprocess
import sys
from urllib.parse import parse_qs

import httpx
import pytest

from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.sources.clients import jsoc
from flarecast_ops.sources.registry import ARCHIVE_FEEDS, LIVE_FEEDS
from tests.support.feeds import (
    EDITED_EVENTS_PATH,
    FLARE_PEAK,
    FLARE_START,
    HEK_PATH,
    ingest_archive_days,
    ingest_live_feeds,
    make_hek_response,
    make_jsoc_response,
)
from tests.support.helpers import NOW, query_rows, query_scalar, simulate_recent_observations
from tests.support.upstream import (
    make_edited_event,
    make_fixed_response,
    make_hek_event,
)


def test_jsoc_quality_is_stored_exactly_and_invalid_quality_is_unusable(database, upstream):
    upstream.faults["jsoc"] = make_jsoc_response(
        QUALITY=["0x00000400", "0x00010400", "0x80010401", "junk"]
    )
    assert "sharp-nrt" not in ingest_live_feeds(database, upstream)
    expected_quality_and_usable = [
        (0x400, True),
        (0x10400, True),
        (0x80010401, False),
        (None, False),
    ]
    rows = query_rows(database, "SELECT quality, usable FROM sharp ORDER BY harpnum")
    assert rows == expected_quality_and_usable


def test_jsoc_missing_values_are_stored_as_null(database, upstream):
    upstream.faults["jsoc"] = make_jsoc_response(USFLUX=["MISSING"], NOAA_ARS=["MISSING"])
    ingest_live_feeds(database, upstream)
    ((usflux, noaa_ars, totusjh),) = query_rows(
        database, "SELECT usflux, noaa_ars, totusjh FROM sharp"
    )
    assert (usflux, noaa_ars, totusjh) == (None, None, 1.0)


def test_jsoc_times_are_converted_from_tai_to_utc(database, upstream):
    upstream.faults["jsoc"] = make_jsoc_response(T_REC=["2026.12.01_09:00:00_TAI"])
    ingest_live_feeds(database, upstream)
    assert query_scalar(database, "SELECT observed_at FROM sharp") == to_utc("2026-12-01 08:59:23")


@pytest.mark.parametrize(
    ("keyword", "expected_row_count"), [("USFLUX", 0), ("QUALITY", 0), ("MEANALP", 2)]
)
def test_jsoc_unknown_keyword_fails_feed_and_claims_no_coverage(
    database, upstream, keyword, expected_row_count
):
    upstream.faults["jsoc"] = make_jsoc_response(**{keyword: ["Invalid KeyLink"] * 2})
    error = ingest_live_feeds(database, upstream)["sharp-nrt"]
    assert NRT_SERIES in error and keyword in error
    assert query_scalar(database, "SELECT count(*) FROM sharp") == expected_row_count
    assert query_scalar(database, "SELECT count(*) FROM coverage") == 0


def test_jsoc_oversized_query_is_split_without_duplicate_rows(database, upstream):
    upstream.sun, upstream.now = simulate_recent_observations(NOW), NOW
    upstream.max_query_duration = 7 * DAY
    start, end = NOW.floor("D") - 30 * DAY, NOW.floor("D") - DAY
    result = ingest_archive_days(database, "sharp-nrt-history", start, end)
    expected_count = upstream.sun.sharp["observed_at"].dt.round("h").between(start, end).sum()
    received_count = sum(len(batch.sharp) for batch in result.batches)
    assert query_scalar(database, "SELECT count(*) FROM sharp") == expected_count < received_count


def test_jsoc_failed_query_is_not_split_below_one_day(database, upstream):
    upstream.faults["jsoc"] = make_fixed_response({"status": 6, "error": "Out of order"})
    assert "Out of order" in ingest_live_feeds(database, upstream)["sharp-nrt"]
    assert sum("jsoc" in path for path in upstream.requests) <= 3


def test_jsoc_timeouts_are_at_least_one_minute():
    timeouts_seconds = [
        feed.retry_policy.timeout_seconds
        for feed in (*LIVE_FEEDS, *ARCHIVE_FEEDS)
        if feed.fetch_batches.__module__ == jsoc.__name__
    ]
    assert min(timeouts_seconds) >= 60


def test_jsoc_same_harpnum_in_two_series_is_two_patches(database, upstream):
    upstream.now = NOW
    for product, region in (("sharp-nrt-history", 13664), ("sharp-definitive", 13300)):
        upstream.faults["jsoc"] = make_jsoc_response(HARPNUM=[9997], NOAA_ARS=[region])
        ingest_archive_days(database, product, NOW - DAY, NOW)
    rows = query_rows(database, "SELECT series, noaa_ar FROM region_sharp ORDER BY noaa_ar")
    assert rows == [(DEFINITIVE_SERIES, 13300), (NRT_SERIES, 13664)]


def test_empty_jsoc_and_hek_results_are_successful(database, upstream):
    upstream.faults |= {
        "jsoc": make_fixed_response({"status": 0, "count": 0}),
        HEK_PATH: make_hek_response(),
    }
    assert not ingest_live_feeds(database, upstream).keys() & {"sharp-nrt", "hek-flares"}


def test_importing_hek_client_leaves_root_logger_unconfigured():
    script = "import logging, flarecast_ops.sources.clients.hek; print(len(logging.root.handlers))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "0"


def test_hek_unbounded_pagination_fails_feed(database, upstream):
    event = make_hek_event(FLARE_START, FLARE_PEAK, "C1.0")
    upstream.faults[HEK_PATH] = make_hek_response(event, has_more_pages=True)
    error = ingest_live_feeds(database, upstream)["hek-flares"]
    assert f"{sum(HEK_PATH in path for path in upstream.requests)} pages" in error
    assert query_scalar(database, "SELECT count(*) FROM flare") == 0


def test_hek_is_queried_by_frm_name(database, upstream):
    upstream.faults[HEK_PATH] = make_hek_response()
    ingest_live_feeds(database, upstream)
    frm_names = {parse_qs(path)["value0"][0] for path in upstream.requests if HEK_PATH in path}
    assert frm_names == {"SWPC", "SSW Latest Events"}


def test_hek_zero_region_and_position_are_stored_as_null(database, upstream):
    upstream.faults[HEK_PATH] = make_hek_response(make_hek_event(FLARE_START, FLARE_PEAK, "M1.0"))
    ingest_live_feeds(database, upstream)
    rows = query_rows(database, "SELECT noaa_ar, latitude, longitude FROM flare")
    assert rows == [(None, None, None)]


def test_hek_invalid_row_is_rejected_without_failing_feed(database, upstream):
    upstream.faults[HEK_PATH] = make_hek_response(
        make_hek_event(FLARE_START, FLARE_PEAK, "M1.0"),
        make_hek_event("2026-12-01 03:00", "2026-12-01 03:10", "??"),
        make_hek_event(
            "2026-12-01 05:00", "2026-12-01 05:10", "", frm_name="Flare Detective - Trigger Module"
        ),
    )
    assert "hek-flares" not in ingest_live_feeds(database, upstream)
    assert query_rows(database, "SELECT goes_class FROM flare") == [("M1.0",)]
    assert "'??'" in query_scalar(database, "SELECT reason FROM bad_row")


def test_edited_events_are_merged_by_time_and_not_by_bin(database, upstream):
    upstream.faults[EDITED_EVENTS_PATH] = make_fixed_response(
        [  # all have the same bin number
            make_edited_event(FLARE_START, FLARE_PEAK, "M1.9"),
            make_edited_event("2026-12-01 01:25", FLARE_PEAK, "M2.0", 4566, observatory="G19"),
            make_edited_event("2026-11-30 16:20", "2026-11-30 16:31", "C1.0"),
            make_edited_event("2026-11-30 16:40", "2026-11-30 16:50", "C2.0"),
            make_edited_event(FLARE_START, None, "SF", type="FLA"),
        ]
    )
    ingest_live_feeds(database, upstream)
    rows = query_rows(database, "SELECT goes_class, noaa_ar FROM flare ORDER BY onset")
    assert rows == [("C1.0", None), ("C2.0", None), ("M2.0", 14566)]
    assert query_scalar(database, "SELECT count(*) FROM flare_report") == 4


@pytest.mark.parametrize(
    ("path_substring", "valid_text", "invalid_text"),
    [
        (HEK_PATH, "op0=", "operator0="),
        (HEK_PATH, "cosec=2", "cosec=1"),
        (HEK_PATH, "page=1", "page=0"),
        ("jsoc", "op=rs_list", "op=list"),
        ("jsoc", "USFLUX", "TOTBSQ"),
        ("jsoc", "_TAI", "_UT"),
        ("srs.txt", "srs.txt", "srs.txt?day=1"),
    ],
)
def test_mock_rejects_an_undocumented_variant_of_the_clients_request(
    database, upstream, path_substring, valid_text, invalid_text
):
    ingest_live_feeds(database, upstream)
    path = next(path for path in upstream.requests if path_substring in path)
    status_codes = [
        httpx.get(upstream.url + variant).status_code
        for variant in (path, path.replace(valid_text, invalid_text))
    ]
    assert status_codes == [404, 400]  # without a simulated Sun, a valid request finds nothing
