"""The flux monitor's polls of both satellites and of NOAA's event list."""

import gzip
import json
import threading
from dataclasses import replace

import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.ingestion.live_flux import ingest_latest_flux, locate_flare_events
from flarecast_ops.sources.http import RetryPolicy
from tests.support.flux import make_flare_curve, make_frozen_file_fault, store_flux_frame
from tests.support.helpers import (
    NOW,
    REAL_DATA_DIRECTORY,
    make_flare_batch,
    needs_real_data,
    query_rows,
    query_scalar,
)
from tests.support.upstream import make_edited_event, make_fixed_response, send_slow_headers

POLICY = RetryPolicy(max_attempts=1)
#: An X5 whose peak is the newest published minute at NOW.
START = NOW - 43 * MINUTE
X5_FLARE = make_flare_curve(START, 5e-4)
LOCATION_QUERY = "SELECT listed, noaa_ar, latitude, longitude FROM flare_event"


@pytest.fixture
def poll(database, settings, upstream):
    upstream.sun = replace(make_flare_batch((NOW - DAY, "C1.0", None)), xray=X5_FLARE)

    def poll_at(now=NOW, policy=POLICY, on_stored=None):
        upstream.now = now
        upstream.requests.clear()
        return ingest_latest_flux(database, settings(), now, policy, on_stored)

    return poll_at


def list_peak_fluxes(database):
    return [flux for (flux,) in query_rows(database, "SELECT peak_flux FROM flare_event")]


def list_failed_roles(database):
    return [
        role for (role,) in query_rows(database, "SELECT role FROM xray_source WHERE error > ''")
    ]


def test_poll_stores_both_channels_of_both_satellites(poll, database):
    assert poll() is None
    query = (
        "SELECT satellite, secondary, count(observed_flux), count(short_observed_flux), "
        "sum(selected::int) FROM xray_reading GROUP BY 1, 2 ORDER BY 1"
    )
    assert query_rows(database, query) == [("G18", False, 41, 41, 41), ("G19", True, 41, 41, 0)]


def test_unchanged_files_are_successful_conditional_requests(poll, upstream, database):
    poll()
    calls = []
    assert poll(NOW + MINUTE / 4, on_stored=lambda: calls.append(1)) is None
    assert (len(upstream.requests), upstream.not_modified_count, calls) == (2, 2, [])
    assert query_scalar(database, "SELECT succeeded_at FROM feed_state") == NOW + MINUTE / 4


def test_frozen_primary_file_delays_nothing(poll, upstream, database):
    upstream.flux_faults["primary"] = make_frozen_file_fault(START + 5 * MINUTE)
    assert poll() is None
    assert (list_peak_fluxes(database), list_failed_roles(database)) == ([5e-4], ["primary"])


def test_two_frozen_files_fail_despite_304(poll, upstream):
    upstream.flux_faults = dict.fromkeys(("primary", "secondary"), make_frozen_file_fault(NOW))
    assert poll(NOW + 5 * MINUTE) is None
    assert poll(NOW + HOUR) is not None
    assert upstream.not_modified_count == 2


def test_revised_minutes_are_stored(poll, upstream, database):
    upstream.sun.xray = X5_FLARE.assign(flux=1e-6)
    poll()
    upstream.sun.xray = X5_FLARE
    poll()
    assert list_peak_fluxes(database) == [5e-4]


def test_event_is_stored_while_other_satellite_has_not_answered(poll, upstream, database):
    released, seen_peaks = threading.Event(), []
    upstream.faults["primary/xrays-6-hour"] = lambda handler: (
        released.wait(30) and handler.send_product()
    )

    def record_peaks():
        satellites = query_rows(database, "SELECT DISTINCT satellite FROM xray_reading")
        seen_peaks.append((satellites, list_peak_fluxes(database)))
        released.set()

    poll(on_stored=record_peaks)
    assert seen_peaks[0] == ([("G19",)], [5e-4])


def make_binary_response(body, **headers):
    return lambda handler: handler.send_body(body, 200, headers)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(send_slow_headers, id="trickled-headers"),
        pytest.param(
            lambda handler: handler.send_body(b"[" + b"{}," * 21 * 2**20 + b"{}]"), id="63-mib"
        ),
        pytest.param(make_binary_response(b"[" + b"{}," * 400_000 + b"{}]"), id="many-objects"),
        pytest.param(
            make_binary_response(gzip.compress(b" " * 2**23), Content_Encoding="gzip"), id="gzip"
        ),
        pytest.param(
            make_binary_response(
                gzip.compress(gzip.compress(b"[]")), Content_Encoding="gzip, gzip"
            ),
            id="double-gzip",
        ),
    ],
)
def test_bad_primary_response_leaves_secondary_unaffected(poll, upstream, database, fault):
    upstream.faults["primary"] = fault
    assert poll(policy=RetryPolicy(timeout_seconds=3, max_attempts=1)) is None
    assert (list_peak_fluxes(database), list_failed_roles(database)) == ([5e-4], ["primary"])


def test_event_list_is_not_requested_without_recent_event(database, settings, upstream):
    assert locate_flare_events(database, settings(), NOW, POLICY) is None
    assert upstream.requests == []


def test_open_event_is_located_as_the_list_is_edited(database, settings, upstream):
    upstream.now = NOW
    (event,) = store_flux_frame(database, X5_FLARE[:41])
    start, peak = event.start_time, event.peak_time
    earlier = make_edited_event(start - HOUR, peak - HOUR, "M1.0", 4500)
    unnamed, named = (make_edited_event(start, peak, "X5.0", region) for region in (None, 4566))
    optical = make_edited_event(start, peak, "2B", 4566, type="FLA", location="S12W34")
    for rows, expected_location in [
        ([], (False, None, None, None)),
        ([earlier], (False, None, None, None)),
        ([unnamed, earlier], (True, None, None, None)),
        ([unnamed, named, optical, earlier], (True, 14566, -12, 34)),
    ]:
        upstream.faults["edited_events"] = make_fixed_response(rows)
        with database.write_transaction():  # the poll must not wait for the write lock
            assert locate_flare_events(database, settings(), NOW, POLICY) is None
        assert query_rows(database, LOCATION_QUERY) == [expected_location]
    upstream.requests.clear()
    locate_flare_events(database, settings(), NOW, POLICY)
    assert upstream.requests == []


def test_failed_location_poll_returns_error(database, settings, upstream):
    upstream.now = NOW
    store_flux_frame(database, X5_FLARE[:41])
    upstream.faults["edited_events"] = make_fixed_response("", 503)
    assert locate_flare_events(database, settings(), NOW, POLICY) is not None


@needs_real_data
def test_captured_event_list_gives_region_and_position(database, settings, upstream):
    path = REAL_DATA_DIRECTORY / "captures/edited_events_2026-07-01.json.gz"
    rows = json.loads(gzip.decompress(path.read_bytes()))
    upstream.faults["edited_events"] = make_fixed_response(rows)
    upstream.now = to_utc("2026-07-01 09:00")
    store_flux_frame(database, make_flare_curve("2026-07-01 07:37", 2.5e-5)[:60])
    assert locate_flare_events(database, settings(), upstream.now, POLICY) is None
    assert query_rows(database, LOCATION_QUERY) == [(True, 14479, 17, 21)]
