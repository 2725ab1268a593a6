from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.ingestion.backfill import ingest_chunks, plan_backfill
from flarecast_ops.service.forecast_steps import replay_missed_days
from flarecast_ops.service.steps import execute_step
from flarecast_ops.site.paths import get_bulletin_path
from tests.support.helpers import (
    compute_table_digests,
    long_test,
    query_rows,
    query_scalar,
    run_cli,
    simulate_recent_observations,
)
from tests.support.service import DAILY_FORECAST_TIME, NO_RETRY_POLICY, TODAY, UNAVAILABLE_RESPONSE
from tests.support.upstream import make_fixed_response


def test_exhausted_time_budget_is_not_a_failure(service, upstream):
    upstream.faults["/archive/"] = UNAVAILABLE_RESPONSE
    assert service.run_catch_up(time_budget_seconds=0) == []


def test_catch_up_fails_when_the_archive_is_down(service, upstream):
    upstream.faults["/archive/"] = UNAVAILABLE_RESPONSE
    (failure,) = service.run_catch_up()
    assert "503" in failure


def test_catch_up_fails_when_the_archive_has_moved(service, upstream):
    upstream.faults["/archive/"] = make_fixed_response("Not found", 404)
    (failure,) = service.run_catch_up()
    assert "404" in failure and "FLARECAST_NOAA_ARCHIVE_URL" in failure


@long_test
def test_old_gap_in_the_archive_is_not_a_failure(service):
    assert service.run_catch_up() == []  # the mock archive has only its last ten days


@long_test
def test_catch_up_after_a_40_day_outage_leaves_live_forecasts_unchanged(service, upstream):
    upstream.sun = simulate_sun(TODAY - 45 * DAY, TODAY + 3 * DAY, regions_per_day=0.6, seed=1)
    database, first_day = service.database, TODAY - 41 * DAY
    upstream.now = first_day + DAILY_FORECAST_TIME
    service.run_daily_forecast()
    for day in (2, 20, 40):
        upstream.now = first_day + day * DAY + DAILY_FORECAST_TIME
        upstream.faults["jsoc"] = (
            UNAVAILABLE_RESPONSE if day < 40 else make_fixed_response({"status": 0, "count": 0})
        )
        service.run_daily_forecast()
        notices = f"SELECT notices FROM issue WHERE moment = '{first_day + day * DAY}'"
        assert "No SHARP" in " ".join(query_scalar(database, notices))
    live_query = (
        "SELECT valid_from, noaa_ar, threshold, window_hours, probability FROM forecast_outcome "
        "WHERE mode = 'live' AND forecaster = 'flarecast' ORDER BY 1, 2, 3, 4, 5"
    )
    live_forecasts = query_rows(database, live_query)

    upstream.faults.clear()
    upstream.now = TODAY + 4 * HOUR
    assert service.run_catch_up() == []
    expected_record_count = (
        upstream.sun.sharp["observed_at"]
        .dt.round("h")
        .between(first_day, TODAY, inclusive="left")
        .sum()
    )
    count_query = (
        f"SELECT count(*) FROM sharp WHERE series = '{NRT_SERIES}' AND observed_at BETWEEN "
        f"'{first_day - HOUR / 2}' AND '{TODAY - HOUR / 2}'"
    )
    assert query_scalar(database, count_query) == expected_record_count
    assert query_rows(database, live_query) == live_forecasts
    replays_query = "SELECT id, notices FROM issue WHERE mode = 'replay' ORDER BY id"
    replayed_runs = query_rows(database, replays_query)
    assert [notices for _, notices in replayed_runs] == [[]] * (41 - 4)
    assert (service.settings.site_directory / get_bulletin_path(TODAY - 2 * DAY)).exists()
    assert (
        query_scalar(
            database, f"SELECT count(totfz) FROM sharp WHERE series = '{DEFINITIVE_SERIES}'"
        )
        > 0
    )
    assert service.run_catch_up() == [] and query_rows(database, replays_query) == replayed_runs


@long_test
def test_missed_days_are_replayed_once_with_pages(service, upstream):
    for day in (TODAY - 3 * DAY, TODAY):
        upstream.now = day + DAILY_FORECAST_TIME
        service.run_daily_forecast()
    replays_query = "SELECT moment FROM issue WHERE mode = 'replay' ORDER BY id"
    for _ in range(2):
        execute_step(replay_missed_days(service.context, TODAY - 3 * DAY))
        assert query_rows(service.database, replays_query) == [(TODAY - 2 * DAY,), (TODAY - DAY,)]
    assert (service.settings.site_directory / get_bulletin_path(TODAY - 2 * DAY)).exists()


@long_test
def test_archive_provides_flares_older_than_the_live_feed(service, upstream):
    upstream.sun = simulate_recent_observations(TODAY, days=60)
    upstream.now = TODAY - 45 * DAY + DAILY_FORECAST_TIME
    service.run_daily_forecast()
    upstream.now = TODAY + DAILY_FORECAST_TIME
    service.run_ingest()
    unknown_count_query = (
        "SELECT count(*) FROM forecast_outcome WHERE forecaster = 'flarecast' AND observed IS NULL"
    )
    assert query_scalar(service.database, unknown_count_query) > 0
    with service.database.read_transaction() as session:
        chunks = plan_backfill(session, {"events": (TODAY - 45 * DAY, TODAY)}, upstream.now)
    assert (
        ingest_chunks(
            service.database, service.settings, chunks, upstream.now, retry_policy=NO_RETRY_POLICY
        )
        == {}
    )
    assert query_scalar(service.database, unknown_count_query) == 0


@long_test
def test_resumed_backfill_equals_an_uninterrupted_one(new_database, upstream):
    upstream.sun = simulate_sun(to_utc("2023-01-01"), to_utc("2023-02-01"))
    command = ("backfill", "--from", "2023-01-01", "--to", "2023-01-20")
    reference_database = new_database()
    run_cli(*command)
    expected_flare_count = upstream.sun.flares["start_time"].lt(to_utc("2023-01-21")).sum()
    assert query_scalar(reference_database, "SELECT count(*) FROM flare") == expected_flare_count

    database = new_database()
    upstream.faults = {
        "20230109events": make_fixed_response("<html>Oops</html>"),
        "20230110SRS": make_fixed_response("", 404),
    }
    failed_run = run_cli(*command, expected_exit_code=1)
    assert (
        "20230109events.txt" in failed_run.stderr
        and "summaries: 1 day still missing" in failed_run.stdout
    )
    upstream.faults.clear()
    upstream.requests.clear()
    run_cli(*command)
    assert len(upstream.requests) == 6 + 1  # the rest of that chunk of events, and the one summary
    assert compute_table_digests(database) == compute_table_digests(reference_database)
