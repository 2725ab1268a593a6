from dataclasses import replace

import pandas as pd
import psycopg
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.issue import issue_forecast, issue_hourly_update, void_future_runs
from flarecast_ops.forecasting.repository import find_forecast_run, find_newest_forecast_run
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    query_scalar,
    run_sql,
    store_batches,
)

PAST_DAY = to_utc("2022-05-10")
TODAY = NOW.floor("D")
FUTURE_DAY = TODAY + 20 * DAY
MINUTE = pd.Timedelta(minutes=1)


def test_live_run_is_issued_once_during_its_day(replayed):
    run = issue_forecast(replayed, PAST_DAY, PAST_DAY + 23 * HOUR)
    assert run.mode == "live"
    assert run.issued_at == PAST_DAY + 23 * HOUR
    assert issue_forecast(replayed, PAST_DAY, PAST_DAY + 23.5 * HOUR).id == run.id


def test_repeated_replay_equals_live_run(replayed):
    issue_forecast(replayed, PAST_DAY, PAST_DAY + 23 * HOUR)
    for _ in range(2):
        assert issue_forecast(replayed, PAST_DAY, PAST_DAY + DAY).mode == "replay"
    query = (
        "SELECT forecaster, noaa_ar, threshold, window_hours, probability FROM forecast_outcome "
        f"WHERE valid_from = '{PAST_DAY}' AND lead_day = 1 AND mode = '{{}}' ORDER BY 1, 2, 3, 4"
    )
    assert query_rows(replayed, query.format("replay")) == query_rows(
        replayed, query.format("live")
    )


def test_future_as_of_time_raises(database):
    with pytest.raises(UsageError, match=f"{FUTURE_DAY:%Y-%m-%d}"):
        issue_forecast(database, FUTURE_DAY, NOW, allow_no_inputs=True)


@pytest.mark.parametrize(
    ("removed_fields", "expected_region_inputs", "expected_disk_inputs", "expected_notice_subject"),
    [
        ((), "summary, flares, sharp", "summary, flares, xray", None),
        (("sharp",), "summary, flares", "summary, flares, xray", "SHARP"),
        (("background",), "summary, flares, sharp", "summary, flares", None),
        (("flares",), "summary, sharp", "summary", "flare"),
        (("summaries",), None, "flares", "region summary"),
        (("summaries", "flares"), None, "", "climatology"),
    ],
)
def test_run_falls_back_and_reports_missing_inputs(
    database, removed_fields, expected_region_inputs, expected_disk_inputs, expected_notice_subject
):
    sun = simulate_sun(TODAY - 20 * DAY, NOW, regions_per_day=3)
    claims = [] if "flares" in removed_fields else sun.claims
    store_batches(
        database, replace(sun, claims=claims, **dict.fromkeys(removed_fields, pd.DataFrame()))
    )
    run = issue_forecast(database, TODAY, NOW, allow_no_inputs=True)

    assert 0 < run.disk.get_24h_probability("M") < 1
    assert ", ".join(run.disk.inputs) == expected_disk_inputs
    region_inputs = [", ".join(region.inputs) for region in run.regions]
    assert max(region_inputs, key=len, default=None) == expected_region_inputs
    source_by_field = {"summaries": InputSource.SUMMARY, "background": InputSource.XRAY}
    assert run.missing_inputs == tuple(source_by_field.get(name, name) for name in removed_fields)
    if expected_notice_subject:
        assert expected_notice_subject in " ".join(run.notices)
    else:
        assert not run.notices


def test_regions_of_previous_summary_are_forecast_if_summary_is_missing(database):
    store_batches(database, make_summary_batch(TODAY - DAY, (14566, 0, 900), origin="table"))
    run = issue_forecast(database, TODAY, NOW)
    assert run.get_region(14566).summary_age_hours == 24
    assert "summary" in run.notices[0]


def test_flares_behind_limb_determine_unlisted_contribution(database):
    reports = [(TODAY - hours * HOUR, f"X{hours}.0", 14560) for hours in (2, 5, 8)]
    store_batches(
        database,
        make_summary_batch(TODAY - DAY, (14560, 85, 900), (14566, -13, 60)),
        make_summary_batch(TODAY, (14566, 0, 60)),
        make_flare_batch(*reports, coverage=(TODAY - 3 * DAY, NOW)),
    )
    run = issue_forecast(database, TODAY, NOW)
    unlisted = run.compute_unlisted_contribution("M")
    assert unlisted.share > 0.8
    assert unlisted.probability <= run.disk.get_24h_probability("M")
    assert "X8.0" in unlisted.reason
    assert "14560" in unlisted.reason


def test_region_without_position_or_class_is_forecast(database):
    batch = make_summary_batch(TODAY, (14566, float("nan"), 300))
    regions = batch.regions.assign(latitude=None, spot_class=None, mag_class=None)
    store_batches(database, replace(batch, regions=regions))
    assert 0 < issue_forecast(database, TODAY, NOW).regions[0].get_24h_probability("C") < 1


def test_shared_patch_is_not_counted_twice(new_database):
    def forecast_today(*batches):
        database = new_database()
        store_batches(database, *batches)
        return issue_forecast(database, TODAY, NOW)

    sun = simulate_sun(TODAY - 20 * DAY, NOW, regions_per_day=3, series=NRT_SERIES)
    is_central_today = (sun.regions["date"] == TODAY) & (sun.regions["longitude"].abs() < 60)
    largest_region = sun.regions[is_central_today].nlargest(1, "area")
    noaa_ar, copy_noaa_ar = int(largest_region["noaa_ar"].iloc[0]), 19999
    shared_sharp = sun.sharp.replace({"noaa_ars": {f"{noaa_ar}": f"{noaa_ar},{copy_noaa_ar}"}})
    region_copy = Batch(
        "test", regions=largest_region.assign(noaa_ar=copy_noaa_ar), summaries=sun.summaries.tail(1)
    )

    unshared_probability = forecast_today(sun).get_region(noaa_ar).get_24h_probability("M")
    run = forecast_today(replace(sun, sharp=shared_sharp), region_copy)
    regions = [run.get_region(noaa_ar), run.get_region(copy_noaa_ar)]
    assert all(region.shares_patch and not region.missing_inputs for region in regions)
    probabilities = [region.get_24h_probability("M") for region in regions]
    assert probabilities[0] < unshared_probability
    assert sum(probabilities) < 1.6 * unshared_probability


def test_hourly_update_is_issued_without_inputs(database):
    run = issue_hourly_update(database, NOW + 5 * MINUTE)
    assert run.as_of == NOW
    assert run.has_no_inputs
    assert not run.is_spotless
    assert run.missing_required_inputs == (InputSource.SUMMARY, InputSource.FLARES)


def test_hourly_update_is_reissued_only_when_missing_input_arrives(database):
    first_run = issue_hourly_update(database, NOW + 5 * MINUTE)
    assert issue_hourly_update(database, NOW + 10 * MINUTE) == first_run

    store_batches(
        database,
        make_summary_batch(TODAY, (14566, 0, 900)),
        make_flare_batch(coverage=(TODAY - 9 * DAY, NOW)),
    )
    second_run = issue_hourly_update(database, NOW + 20 * MINUTE)
    assert second_run.as_of == NOW + 20 * MINUTE
    assert second_run.missing_required_inputs == ()
    assert issue_hourly_update(database, NOW + 30 * MINUTE) == second_run
    assert query_scalar(database, "SELECT count(*) FROM issue") == 2
    with database.read_transaction() as session:
        assert find_newest_forecast_run(session, NOW + 40 * MINUTE) == second_run
        assert find_forecast_run(session, NOW, NOW + HOUR, "hourly") == first_run


def test_first_hourly_update_waits_for_daily_run(database):
    assert issue_hourly_update(database, TODAY + 5 * MINUTE) is None
    issue_forecast(database, TODAY, TODAY + 35 * MINUTE, allow_no_inputs=True)
    assert issue_hourly_update(database, TODAY + 35 * MINUTE).as_of == TODAY


@pytest.fixture
def future_run(database):
    """A live run issued with the clock 20 days ahead, after today's run and before a replay."""
    issue_forecast(database, TODAY, NOW, allow_no_inputs=True)
    run = issue_forecast(database, FUTURE_DAY, FUTURE_DAY + HOUR, allow_no_inputs=True)
    issue_forecast(database, FUTURE_DAY - DAY, FUTURE_DAY + HOUR, allow_no_inputs=True)
    return run


def test_future_run_is_not_shown(database, future_run):
    with database.read_transaction() as session:
        assert find_newest_forecast_run(session, NOW).as_of == TODAY


def test_future_live_run_is_voided_once_and_future_replay_is_deleted(database, future_run):
    assert void_future_runs(database, NOW) == 1
    assert void_future_runs(database, NOW) == 0
    assert query_rows(database, "SELECT mode FROM issue ORDER BY id") == [("live",), ("void",)]


def test_voided_run_keeps_its_forecasts_in_void_series(database, future_run):
    condition = f"issue_id = {future_run.id}"
    checksum_query = f"SELECT count(*), sum(probability::numeric) FROM forecast WHERE {condition}"
    expected_checksum = query_rows(database, checksum_query)
    void_future_runs(database, NOW)
    assert query_rows(database, checksum_query) == expected_checksum
    modes = query_rows(database, f"SELECT DISTINCT mode FROM forecast_outcome WHERE {condition}")
    assert modes == [("void",)]


@pytest.mark.parametrize("statement", ["DELETE FROM issue", "UPDATE issue SET mode = 'live'"])
def test_voided_run_is_immutable(database, future_run, statement):
    void_future_runs(database, NOW)
    with pytest.raises(psycopg.IntegrityError):
        run_sql(database, f"{statement} WHERE mode = 'void'")


def test_day_gets_new_run_after_being_voided_twice(database, future_run):
    void_future_runs(database, NOW)
    issue_forecast(database, FUTURE_DAY, FUTURE_DAY + HOUR, allow_no_inputs=True)
    assert void_future_runs(database, NOW) == 1
    store_batches(database, make_summary_batch(FUTURE_DAY, (14566, 0, 900)))
    run = issue_forecast(database, FUTURE_DAY, FUTURE_DAY + 2 * HOUR)
    with database.read_transaction() as session:
        assert (
            find_newest_forecast_run(session, FUTURE_DAY + 3 * HOUR).id == run.id != future_run.id
        )


@pytest.mark.parametrize("issue_hour", [9, 0], ids=["detected_by_clock", "detected_by_id_order"])
def test_unvoided_future_run_is_not_reused_on_its_day(database, issue_hour):
    tomorrow = TODAY + DAY
    early_run = issue_forecast(
        database, tomorrow, tomorrow + issue_hour * HOUR, allow_no_inputs=True
    )
    if issue_hour == 0:
        issue_forecast(database, TODAY, NOW, allow_no_inputs=True)
    store_batches(database, make_summary_batch(tomorrow, (14566, 0, 900)))
    assert issue_forecast(database, tomorrow, tomorrow + HOUR).id != early_run.id


def test_clock_that_is_behind_voids_nothing(database):
    yesterday = TODAY - DAY
    store_batches(
        database,
        make_summary_batch(yesterday, (14566, 0, 900)),
        make_summary_batch(TODAY, (14566, 13, 900)),
    )
    run = issue_forecast(database, yesterday, NOW - DAY)
    assert issue_forecast(database, yesterday, yesterday + HOUR).id == run.id
