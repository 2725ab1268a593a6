"""Feed responses that parse but are wrong must not delete a flare or label its day a non-event."""

import os
import random
from dataclasses import replace

import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.ingestion.feeds import fetch_live_feed, store_fetch_results
from flarecast_ops.ingestion.repository.feeds import load_clock_offset
from flarecast_ops.sources.http import RetryPolicy
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.helpers import (
    NOW,
    is_unchanged_by_rebuild,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    query_scalar,
    store_batches,
)
from tests.support.upstream import make_edited_event, make_fixed_response, make_srs_text

TODAY = NOW.floor("D")
ACTIVE_SUN = simulate_sun(TODAY - 40 * DAY, NOW + 3 * DAY, regions_per_day=1.5, seed=1)
#: Substrings of the URL paths, which are the keys of `upstream.faults`.
EDITED_PATH, GOES_PATH, HEK_PATH, FLUX_PATH = "edited_events", "xray-flares", "/hek/", "xrays-"
FLARE_FEEDS = ("edited-events", "goes-flares", "hek-flares", "xray-flux")
UNAVAILABLE_RESPONSE = make_fixed_response("unavailable", 503)
EMPTY_RESPONSE = make_fixed_response([])
NOAA_AR = 14566


@pytest.fixture
def ingest_feeds(database, settings, upstream):
    """Return a function that fetches and stores feeds, and returns their errors by feed name."""
    upstream.sun, upstream.now = ACTIVE_SUN, NOW

    def ingest_at(now=NOW, feed_names=FLARE_FEEDS, clock_skew=0 * DAY):
        upstream.now, local_time = now, now + clock_skew
        results = [
            fetch_live_feed(database, settings(), feed, local_time, RetryPolicy(max_attempts=1))
            for feed in LIVE_FEEDS
            if feed.name in feed_names
        ]
        reports = store_fetch_results(database, results, local_time)
        return {report.feed: report.error for report in reports if report.error}

    return ingest_at


def query_flares(database):
    return query_rows(database, "SELECT peak_time, goes_class, noaa_ar FROM flare ORDER BY 1")


def query_daily_peak(database, day, noaa_ar="NULL"):
    return query_scalar(database, f"SELECT * FROM window_peak({noaa_ar}, '{day}', 24)")


def count_withdrawn_reports(database):
    return query_scalar(database, "SELECT count(withdrawn_at) FROM flare_report")


def shift_times(row, offset):
    return {
        key: f"{to_utc(value) + offset:%Y-%m-%dT%H:%M:%S}" if "time" in key and value else value
        for key, value in row.items()
    }


@pytest.mark.parametrize(
    "flux_faults", [{}, {FLUX_PATH: UNAVAILABLE_RESPONSE}], ids=["with flux", "without flux"]
)
def test_empty_catalogs_fail_at_high_activity(ingest_feeds, upstream, database, flux_faults):
    upstream.faults = {
        EDITED_PATH: EMPTY_RESPONSE,
        GOES_PATH: EMPTY_RESPONSE,
        HEK_PATH: UNAVAILABLE_RESPONSE,
    } | flux_faults
    assert {"edited-events", "goes-flares"} <= ingest_feeds().keys()
    assert query_rows(database, "SELECT * FROM coverage WHERE kind <> 'fetched'") == []
    query = "SELECT body FROM kept_reply WHERE feed = 'edited-events' AND url LIKE '%events.json'"
    assert query_rows(database, query) == [("[]",)]


def test_empty_catalogs_are_accepted_if_flux_has_no_flares(ingest_feeds, upstream, database):
    upstream.sun = replace(ACTIVE_SUN, flares=ACTIVE_SUN.flares.iloc[:0])
    upstream.max_simulated_flux_age = 4 * DAY
    assert ingest_feeds() == {}
    assert query_daily_peak(database, TODAY - DAY, NOAA_AR) == 0


@pytest.mark.parametrize("retained_indices", [[], [0, -1], range(9, 200), range(150)])
def test_catalog_omitting_many_flares_fails_without_withdrawals(
    ingest_feeds, upstream, database, retained_indices
):
    assert ingest_feeds() == {}
    expected_flares, events = query_flares(database), upstream.build_edited_events()
    upstream.faults[EDITED_PATH] = make_fixed_response(
        [events[index] for index in retained_indices]
    )
    assert "edited-events" in ingest_feeds()
    assert count_withdrawn_reports(database) == 0
    assert query_flares(database) == expected_flares


def test_first_fetch_with_one_row_fails_cross_check_with_goes(ingest_feeds, upstream, database):
    upstream.faults[EDITED_PATH] = make_fixed_response(upstream.build_edited_events()[:1])
    assert "GOES" in ingest_feeds()["edited-events"]
    assert query_daily_peak(database, TODAY - DAY, NOAA_AR) is None


def test_old_flare_is_withdrawn_after_one_day_of_omission(ingest_feeds, upstream, database):
    ingest_feeds()
    flares = ACTIVE_SUN.flares
    old_flare = flares[flares["peak_time"] > NOW - 15 * DAY].iloc[0]
    upstream.sun = replace(ACTIVE_SUN, flares=flares.drop(old_flare.name))
    for elapsed_hours in (1, 23):
        assert old_flare["goes_class"] in ingest_feeds(NOW + elapsed_hours * HOUR)["edited-events"]
        assert count_withdrawn_reports(database) == 0
    assert ingest_feeds(NOW + 25 * HOUR) == {}
    assert count_withdrawn_reports(database) == 1


def test_hek_fallback_gives_history_but_no_outcome(ingest_feeds, upstream, database):
    outage_start = NOW - 6 * DAY
    ingest_feeds(outage_start)
    upstream.faults = {EDITED_PATH: EMPTY_RESPONSE, GOES_PATH: UNAVAILABLE_RESPONSE}
    for days_ago in (4, 2, 0):
        assert "edited-events" in ingest_feeds(NOW - days_ago * DAY)

    expected_count = ACTIVE_SUN.flares["peak_time"].between(outage_start, NOW).sum()
    count_query = f"SELECT count(*) FROM flare WHERE peak_time >= '{outage_start}'"
    assert query_scalar(database, count_query) == expected_count
    assert query_scalar(
        database,
        f"SELECT range_agg(spans) @> tstzrange('{NOW - 9 * DAY}', '{NOW}') FROM coverage "
        "WHERE kind <> 'fetched'",
    )
    assert query_daily_peak(database, TODAY - 2 * DAY) is None


@pytest.mark.parametrize("year", [1970, 2071])
def test_misdated_event_is_rejected_without_extending_coverage(
    ingest_feeds, upstream, database, year
):
    store_batches(database, make_flare_batch((NOW - 90 * DAY, "M1.0", 14500), catalog="swpc"))
    radio_burst = make_edited_event(f"{year}-01-01 00:00", None, "110", type="RBR")
    upstream.faults[EDITED_PATH] = make_fixed_response(
        [*upstream.build_edited_events(), radio_burst]
    )
    assert ingest_feeds() == {}
    assert query_scalar(database, "SELECT count(*) FROM bad_row") == 1
    assert query_scalar(database, "SELECT min(peak_time) FROM flare") == NOW - 90 * DAY
    assert query_daily_peak(database, TODAY - 33 * DAY) is None


def test_catalog_without_regions_fails_and_preserves_stored_regions(
    ingest_feeds, upstream, database
):
    ingest_feeds()
    expected_flares = query_flares(database)
    events = [event | {"region": None} for event in upstream.build_edited_events()]
    upstream.faults[EDITED_PATH] = make_fixed_response(events)
    assert "edited-events" in ingest_feeds()
    assert query_flares(database) == expected_flares
    assert query_daily_peak(database, TODAY - DAY, NOAA_AR) is not None


def test_unparsable_summary_is_not_stored_as_spotless(ingest_feeds, upstream, database):
    srs_text = make_srs_text(TODAY, ["Region four-five-six-six is large"])
    upstream.faults["srs.txt"] = make_fixed_response(srs_text)
    assert ingest_feeds(feed_names=("region-summary", "solar-regions")).keys() == {"region-summary"}
    assert query_scalar(database, f"SELECT count(*) FROM region_day WHERE date = '{TODAY}'") > 0


def test_clock_skew_fails_all_feeds_until_corrected(ingest_feeds, database):
    feed_names, clock_skew = {feed.name for feed in LIVE_FEEDS}, 20 * DAY
    errors = ingest_feeds(feed_names=feed_names, clock_skew=clock_skew)
    assert errors.keys() == feed_names
    assert all("20 days ahead" in error for error in errors.values())
    assert query_rows(database, "SELECT * FROM claim") == []
    with database.read_transaction() as session:
        assert load_clock_offset(session, NOW + clock_skew) == clock_skew
        assert load_clock_offset(session, NOW) is None
    assert ingest_feeds() == {}


def test_only_last_five_failed_responses_are_saved(ingest_feeds, upstream, database):
    store_batches(database, make_summary_batch(TODAY))
    for hour in range(8):
        upstream.faults[EDITED_PATH] = make_fixed_response(f"<h1>Outage {hour}\0</h1>", 503)
        ingest_feeds(NOW + hour * HOUR, feed_names=["edited-events"])
    rows = query_rows(
        database, "SELECT substr(body, 12, 1)::int, error FROM kept_reply ORDER BY id"
    )
    assert [hour for hour, _ in rows] == [3, 4, 5, 6, 7]
    assert all("503" in error for _, error in rows)


def test_spurious_flares_are_withdrawn_by_next_valid_response(ingest_feeds, upstream, database):
    ingest_feeds()
    expected_flares, events = query_flares(database), upstream.build_edited_events()
    spurious_events = [shift_times(event, -0.3 * DAY) for event in events[9:49]]
    upstream.faults[EDITED_PATH] = make_fixed_response(events + spurious_events)
    ingest_feeds()
    upstream.faults = {}
    assert ingest_feeds() == {}
    assert query_flares(database) == expected_flares


def is_large_flare(row):
    has_large_class = any(value and str(value)[:1] in "MX" for value in row.values())
    return row.get("flux", 0) > 5e-6 or has_large_class


def mutate_rows(rows, rng):
    """Apply one random mutation: drop, truncate, duplicate, misdate or reorder rows."""
    indices = set(rng.sample(range(len(rows)), min(len(rows), rng.choice([1, 3, 40]))))
    split_index = rng.randrange(len(rows) + 1)
    offset = rng.choice([-20_000, -9, -1, 0.3, 1, 400]) * DAY
    recent_rows = rows[len(rows) * 3 // 4 :] if "flux" in str(rows[:1]) else rows[:25]
    mutations = [
        lambda: [],
        lambda: rows[:split_index],
        lambda: rows[split_index:],
        lambda: [row for index, row in enumerate(rows) if index not in indices],
        lambda: [row for row in rows if not is_large_flare(row)],
        lambda: [row for row in rows if not (is_large_flare(row) and row in recent_rows)],
        lambda: rows + [rows[index] for index in indices],
        lambda: rows + [shift_times(rows[index], offset) for index in indices],
        lambda: [
            shift_times(row, offset) if index in indices else row for index, row in enumerate(rows)
        ],
        lambda: [shift_times(row, offset) if is_large_flare(row) else row for row in rows],
        lambda: rng.sample(rows, len(rows)),
    ]
    return rng.choice(mutations)()


def make_mutated_response(upstream, rng):
    """Build a fault that serves the valid response after one or two mutations."""

    def send_response(handler):
        payload = upstream.build_body(*handler.path_and_query)
        rows = payload["result"] if isinstance(payload, dict) else payload
        for _ in range(rng.choice([1, 1, 2])):
            rows = mutate_rows(rows, rng)
        make_fixed_response(payload | {"result": rows} if isinstance(payload, dict) else rows)(
            handler
        )

    return send_response


@pytest.mark.parametrize("seed", range(int(os.environ.get("MUTATION_TRIALS", "2"))))
def test_mutation_causes_no_lost_flare_or_false_non_event(ingest_feeds, upstream, database, seed):
    upstream.max_simulated_flux_age = 7 * DAY
    rng = random.Random(seed)
    now = NOW - rng.randrange(8 * 24) * HOUR
    previous_fetch_time = now - rng.choice([1, 30, 60]) * HOUR if rng.random() < 0.8 else None
    if previous_fetch_time:
        assert ingest_feeds(previous_fetch_time) == {}
    previous_flares = query_flares(database)

    corrupt_paths = {EDITED_PATH, *rng.sample([GOES_PATH, HEK_PATH, FLUX_PATH], rng.randrange(4))}
    upstream.faults = dict.fromkeys(corrupt_paths, make_mutated_response(upstream, rng))
    ingest_feeds(now)

    # Every ≥M flare in a valid response must have an outcome that is either unknown or ≥M.
    large_flares = ACTIVE_SUN.flares[ACTIVE_SUN.flares["goes_class"].str.match("[MX]")]
    retention = {GOES_PATH: 7 * DAY, HEK_PATH: 3 * DAY, FLUX_PATH: 7 * DAY - HOUR}
    valid_retentions = [retention[path] for path in retention.keys() - corrupt_paths]
    valid_since = now - max(valid_retentions, default=0 * DAY)
    is_observed = large_flares["start_time"].between(valid_since, now - HOUR)
    if previous_fetch_time:
        is_observed |= large_flares["peak_time"].between(
            previous_fetch_time - 28 * DAY, previous_fetch_time
        )
    for flare in large_flares[is_observed].itertuples():
        is_isolated = (abs(large_flares["peak_time"] - flare.peak_time) <= 30 * MINUTE).sum() == 1
        regions = [flare.noaa_ar] if is_isolated and pd.notna(flare.noaa_ar) else []
        for noaa_ar in ["NULL", *regions]:
            peak_flux = query_daily_peak(database, flare.start_time.floor("D"), noaa_ar)
            assert peak_flux is None or peak_flux >= 1e-5, (flare, noaa_ar)

    upstream.faults = {}
    ingest_feeds(now + HOUR)
    assert set(previous_flares) <= set(query_flares(database))
    assert is_unchanged_by_rebuild(database)
