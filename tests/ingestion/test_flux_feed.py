"""The xray-flux feed: file selection, satellite fallback and gap filling."""

from dataclasses import replace

import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.demo.simulation import simulate_flux
from flarecast_ops.ingestion.feeds import fetch_live_feed, store_fetch_results
from flarecast_ops.ingestion.live_flux import ingest_latest_flux
from flarecast_ops.sources.http import RetryPolicy
from flarecast_ops.sources.registry import XRAY_FLUX_FEED
from tests.support.helpers import NOW, make_flare_batch, query_rows, query_scalar
from tests.support.upstream import make_fixed_response, make_xray_rows

NO_RETRY_POLICY = RetryPolicy(max_attempts=1)
UNAVAILABLE_RESPONSE = make_fixed_response("down", 503)
OBSERVATIONS = make_flare_batch((NOW - 2 * DAY, "M1.0", 14566))
MINUTES_PER_DAY = 1440


@pytest.fixture(autouse=True)
def _serve_whole_week(upstream):
    upstream.max_simulated_flux_age = 7 * DAY


@pytest.fixture
def ingest_flux(database, settings, upstream):
    """Return a function that runs the hourly flux ingestion at `now` and returns its error."""
    upstream.sun = OBSERVATIONS

    def ingest_at(now):
        upstream.now = now
        upstream.requests.clear()
        result = fetch_live_feed(database, settings(), XRAY_FLUX_FEED, now, NO_RETRY_POLICY)
        return store_fetch_results(database, [result], now)[0].error

    return ingest_at


def get_requested_files(upstream):
    """Return the files requested of the primary, after checking that the secondary's are the same."""
    primary, secondary = (
        [path.split("/")[-1] for path in upstream.requests if role in path]
        for role in ("primary", "secondary")
    )
    assert primary == secondary
    return [name.removesuffix(".json") for name in primary]


def test_first_fetch_loads_seven_days(ingest_flux, upstream, database):
    assert ingest_flux(NOW) is None
    assert get_requested_files(upstream) == ["xrays-6-hour", "xrays-7-day"]
    assert query_scalar(database, "SELECT count(*) FROM xray_background") == 6  # the complete days


def test_later_fetches_use_shortest_file_that_spans_gap(ingest_flux, upstream, database):
    ingest_flux(NOW)
    ingest_flux(NOW + HOUR)
    assert get_requested_files(upstream) == ["xrays-6-hour"]
    ingest_flux(NOW + 2 * DAY)
    assert get_requested_files(upstream) == ["xrays-6-hour", "xrays-3-day"]
    expected_minute_count = 9 * MINUTES_PER_DAY - 2  # the last two minutes are not yet published
    assert query_scalar(database, "SELECT count(*) FROM xray_flux") == expected_minute_count


FAULTS = [
    pytest.param(UNAVAILABLE_RESPONSE, id="http-503"),
    pytest.param(make_fixed_response([]), id="empty"),
    pytest.param(make_fixed_response("<html>"), id="html"),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_fallback_to_secondary_preserves_stored_primary_flux(
    ingest_flux, upstream, database, fault
):
    ingest_flux(NOW)
    upstream.faults["primary"] = fault
    assert ingest_flux(NOW + HOUR) is None
    query = (
        f"SELECT satellite, count(*) FROM xray_flux WHERE observed_at > '{NOW - HOUR}' GROUP BY 1"
    )
    expected_minutes_by_satellite = {"G18": 57, "G19": 60}
    assert dict(query_rows(database, query)) == expected_minutes_by_satellite


@pytest.mark.parametrize("fault", FAULTS)
def test_failure_of_both_satellites_reports_primary_url(ingest_flux, upstream, fault):
    upstream.faults = {"primary": fault, "secondary": fault}
    assert "primary/xrays-6-hour" in ingest_flux(NOW)


def test_eclipse_gap_is_filled_later_from_secondary_satellite(ingest_flux, upstream, database):
    ingest_flux(NOW - 2 * HOUR)
    flux = simulate_flux(OBSERVATIONS, NOW - 6 * HOUR, NOW)
    gap_start, gap_end = NOW - HOUR, NOW - 31 * MINUTE
    is_eclipsed = flux["observed_at"].between(gap_start, gap_end)
    eclipsed_response = make_fixed_response(make_xray_rows(flux[~is_eclipsed]))
    upstream.faults = {"primary": eclipsed_response, "secondary": UNAVAILABLE_RESPONSE}
    assert ingest_flux(NOW) is None
    upstream.faults = {"primary/xrays-1-day": eclipsed_response}
    ingest_flux(NOW + 8 * HOUR)
    query = (
        f"SELECT satellite FROM xray_flux WHERE observed_at BETWEEN '{gap_start}' AND '{gap_end}'"
    )
    assert query_rows(database, query) == [("G19",)] * 30


def test_stale_flux_fails_feed_and_reports_latest_minute(ingest_flux, upstream):
    flux = simulate_flux(OBSERVATIONS, NOW - DAY, NOW - HOUR)
    upstream.sun = replace(OBSERVATIONS, xray=flux)
    assert f"{NOW - 61 * MINUTE:%Y-%m-%d %H:%M}" in ingest_flux(NOW)


def test_monitor_ingestion_does_not_wait_for_write_lock(upstream, database, settings):
    upstream.sun, upstream.now = OBSERVATIONS, NOW
    with database.write_transaction():
        assert ingest_latest_flux(database, settings(), NOW, NO_RETRY_POLICY) is None
    latest_time = query_scalar(database, "SELECT max(observed_at) FROM xray_flux")
    assert latest_time == NOW - upstream.flux_delay


def test_hourly_ingestion_derives_backgrounds_from_monitor_flux(
    ingest_flux, upstream, database, settings
):
    upstream.now = NOW
    ingest_latest_flux(database, settings(), NOW, NO_RETRY_POLICY)
    ingest_flux(NOW + HOUR)
    assert query_scalar(database, "SELECT count(*) FROM xray_background") == 6  # the complete days
