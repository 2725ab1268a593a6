"""Live ingestion: failure isolation, catalog revisions and idempotence."""

import pytest

from flarecast_ops.core.time import DAY, HOUR, to_utc
from tests.support.feeds import (
    EDITED_EVENTS_PATH,
    FLARE_PEAK,
    FLARE_START,
    GOES_FLARES_PATH,
    HEK_PATH,
    ingest_live_feeds,
    make_hek_response,
)
from tests.support.helpers import (
    NOW,
    make_summary_batch,
    query_rows,
    query_scalar,
    simulate_recent_observations,
    store_batches,
)
from tests.support.upstream import (
    hang_without_response,
    make_edited_event,
    make_fixed_response,
    make_goes_flare,
    make_hek_event,
    send_slow_response,
)


@pytest.fixture
def active_upstream(upstream):
    upstream.sun, upstream.now = simulate_recent_observations(NOW), NOW
    return upstream


def set_edited_event(upstream, goes_class, region):
    event = make_edited_event(FLARE_START, FLARE_PEAK, goes_class, region)
    upstream.faults[EDITED_EVENTS_PATH] = make_fixed_response([event])


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(make_fixed_response("<html>Maintenance</html>"), id="html"),
        pytest.param(make_fixed_response('[{"begin_datetime": "20'), id="truncated"),
        pytest.param(make_fixed_response({"unknown": 1}), id="unknown-object"),
        pytest.param(make_fixed_response([{"unknown": 1}]), id="unknown-fields"),
        pytest.param(make_fixed_response("", 503), id="http-503"),
        hang_without_response,
        send_slow_response,
    ],
)
def test_failing_feeds_do_not_affect_other_feeds(database, active_upstream, caplog, fault):
    active_upstream.faults |= dict.fromkeys(
        ["jsoc", EDITED_EVENTS_PATH, HEK_PATH, "srs.txt"], fault
    )
    errors = ingest_live_feeds(database, active_upstream)
    assert errors.keys() == {"sharp-nrt", "edited-events", "hek-flares", "region-summary"}
    assert not [record for record in caplog.records if record.exc_info], "unhandled exception"
    assert query_rows(database, "SELECT source FROM coverage ORDER BY 1") == [("goes",), ("xray",)]
    assert query_scalar(database, "SELECT count(*) FROM region_day") > 0


def test_catalog_revisions_propagate_to_flare_history_and_outcome(database, upstream):
    store_batches(database, make_summary_batch("2026-12-02", (14566, 0, 100)))
    unrelated_event = make_edited_event("2026-11-30 20:00", "2026-11-30 20:10", "B1.0")
    completed_flare = make_goes_flare(FLARE_START, FLARE_PEAK, "C9.0")

    def ingest_flare(hours, goes_flare=completed_flare, edited_class=None):
        """Ingest `hours` after the flare's start, and return its (goes_class, noaa_ar) rows."""
        events = (
            [make_edited_event(FLARE_START, FLARE_PEAK, edited_class, 4566)] if edited_class else []
        )
        upstream.faults |= {
            GOES_FLARES_PATH: make_fixed_response([goes_flare]),
            EDITED_EVENTS_PATH: make_fixed_response([*events, unrelated_event]),
        }
        ingest_live_feeds(database, upstream, to_utc(FLARE_START) + hours * HOUR)
        query = f"SELECT goes_class, noaa_ar FROM flare WHERE onset = '{FLARE_START}'"
        return query_rows(database, query)

    def query_derived_values():
        query = "SELECT chis, mhis FROM region_history WHERE as_of = '2026-12-02'"
        ((c_count, m_count),) = query_rows(database, query)
        peak_flux = query_scalar(database, "SELECT * FROM window_peak(14566, '2026-12-01', 24)")
        return {"c_count": c_count, "m_count": m_count, "peak_flux": peak_flux}

    assert ingest_flare(0.1, make_goes_flare(FLARE_START, None, None)) == [(None, None)], (
        "in progress"
    )
    assert ingest_flare(1) == [("C9.0", None)], "completed"
    assert ingest_flare(24, edited_class="M1.0") == [("M1.0", 14566)], "edited"
    assert query_derived_values() == {"c_count": 0, "m_count": 1, "peak_flux": 1e-5}
    assert ingest_flare(25, edited_class="C9.0") == [("C9.0", 14566)], "revised"
    assert query_derived_values() == {"c_count": 1, "m_count": 0, "peak_flux": 9e-6}
    assert ingest_flare(26) == [], "withdrawn"
    assert query_derived_values() == {"c_count": 0, "m_count": 0, "peak_flux": 0}
    assert ingest_flare(27, edited_class="C9.0") == [("C9.0", 14566)], "restored"


def test_edited_event_overrides_hek_report(database, upstream):
    upstream.faults[HEK_PATH] = make_hek_response(make_hek_event(FLARE_START, FLARE_PEAK, "M1.0"))
    ingest_live_feeds(database, upstream)
    set_edited_event(upstream, "M1.1", 2975)
    ingest_live_feeds(database, upstream)
    assert query_rows(database, "SELECT goes_class, noaa_ar FROM flare") == [("M1.1", 12975)]


def test_catalog_format_change_fails_feed_and_withdraws_no_flare(database, upstream):
    set_edited_event(upstream, "M1.1", 4566)
    ingest_live_feeds(database, upstream)
    set_edited_event(upstream, "1.1E-05", 4566)
    assert "1.1E-05" in ingest_live_feeds(database, upstream, NOW + HOUR)["edited-events"]
    assert query_rows(database, "SELECT goes_class FROM flare") == [("M1.1",)]


@pytest.mark.parametrize(("stale_duration", "is_goes_stale"), [(5 * DAY, True), (1.5 * DAY, False)])
def test_stale_catalog_fails_feed_and_does_not_cover_its_gap(
    database, active_upstream, stale_duration, is_goes_stale
):
    upstream = active_upstream
    upstream.now = last_update = NOW - stale_duration
    upstream.faults[EDITED_EVENTS_PATH] = make_fixed_response(upstream.build_edited_events())
    if is_goes_stale:
        upstream.faults[GOES_FLARES_PATH] = make_fixed_response(upstream.build_goes_flares())
    assert "edited-events" in ingest_live_feeds(database, upstream)
    coverage_end = query_scalar(database, "SELECT upper(spans) FROM coverage WHERE source = 'swpc'")
    assert coverage_end < last_update + DAY


def test_repeated_ingestion_rewrites_no_rows(database, active_upstream):
    assert ingest_live_feeds(database, active_upstream) == {}
    tables = ("flare", "flare_report", "sharp", "region_day", "region_history", "forecast")
    versions_query = " UNION ALL ".join(
        f"SELECT count(*), sum(xmin::text::bigint) FROM {table}" for table in tables
    )
    expected_versions = query_rows(database, versions_query)
    assert all(row_count for row_count, _ in expected_versions)
    ingest_live_feeds(database, active_upstream)
    assert query_rows(database, versions_query) == expected_versions
