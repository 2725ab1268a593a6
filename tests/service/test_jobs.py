import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flarecast_ops.cli.bulletins import SMTP_NOT_CONFIGURED_MESSAGE
from flarecast_ops.core.time import DAY, HOUR, MINUTE, get_current_time
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.repository import find_forecast_run, find_newest_forecast_run
from flarecast_ops.ingestion.feeds import fetch_live_feed, store_fetch_results
from flarecast_ops.ingestion.imports import import_files
from flarecast_ops.service import forecast_steps
from flarecast_ops.sources.parsers.tables import ImportOptions
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.helpers import (
    long_test,
    query_rows,
    query_scalar,
    run_cli,
    simulate_recent_observations,
)
from tests.support.mailbox import subscribe_target
from tests.support.service import (
    DAILY_FORECAST_TIME,
    TODAY,
    UNAVAILABLE_RESPONSE,
    get_problem_text,
    get_status,
)
from tests.support.upstream import make_fixed_response, make_hek_event, make_srs_text

RELEASED_STATUS_FIELDS = {
    "checked_at", "problems", "feeds", "newest_sharp", "last_daily_issue", "last_hourly_issue",
    "model", "model_data_until", "share_without_region", "mail", "healthy",
}  # fmt: skip


def load_daily_run(service, day=TODAY):
    with service.database.read_transaction() as session:
        return find_forecast_run(session, day, service.now())


def load_newest_run(service):
    with service.database.read_transaction() as session:
        return find_newest_forecast_run(session, service.now())


def read_front_page(service):
    return (service.settings.site_directory / "index.html").read_text()


def test_run_publishes_a_live_forecast_from_an_empty_database(
    database, upstream, settings, monkeypatch, subtests
):
    monkeypatch.setenv("FLARECAST_SWPC_URL", settings().swpc_url.replace("//", "//me:hunter2@"))
    upstream.sun = simulate_recent_observations(get_current_time(), days=10)
    upstream.faults["/hek/"] = make_fixed_response("<html>Oops</html>")

    result = run_cli("run")

    with subtests.test("the forecast is live and uses every input"):
        assert "(live, model " in result.stdout and "summary, flares, sharp" in result.stdout
        assert "shipped model" in (settings().site_directory / "index.html").read_text()
    with subtests.test("the output has no password, library log or warning"):
        assert "hunter2" not in result.stdout + result.stderr
        assert "INFO" not in result.stderr and "Warning" not in result.stderr
        assert SMTP_NOT_CONFIGURED_MESSAGE in result.stdout
    with subtests.test("SWPC's forecasts are stored for both scopes"):
        query = "SELECT DISTINCT scope FROM forecast_outcome WHERE forecaster = 'swpc' ORDER BY 1"
        assert query_rows(database, query) == [("disk",), ("region",)]
    with subtests.test("status --json has the released fields"):
        status = json.loads(run_cli("status", "--json").stdout)
        assert status["healthy"] and status.keys() >= RELEASED_STATUS_FIELDS
        assert status["feeds"][0].keys() >= {"feed", "vital", "age_hours", "error"}
    with subtests.test("the query that status suggests returns the failed response"):
        query = run_cli("status").stdout.split("flarecast-ops sql --csv ")[1].split('"')[1]
        response_id = query_scalar(database, "SELECT id FROM kept_reply WHERE feed = 'hek-flares'")
        body = query_scalar(database, query.replace("= ID", f"= {response_id}"))
        assert body == "<html>Oops</html>"


@long_test
def test_run_reports_an_unwritable_site_directory_and_still_sends_mail(
    database, upstream, mailbox, tmp_path, monkeypatch
):
    upstream.sun = simulate_recent_observations(get_current_time(), days=8)
    subscribe_target(database, "duty@example.org")
    (tmp_path / "regular_file").write_text("a file")
    monkeypatch.setenv("FLARECAST_SITE_DIR", str(tmp_path / "regular_file/site"))
    assert "Could not write the pages" in run_cli("run", expected_exit_code=1).stderr
    assert len(mailbox.received) == 1  # the bulletin is still sent
    assert "Not a directory" in run_cli("status", expected_exit_code=1).stdout


def test_first_run_without_any_feed_issues_nothing_and_stops_fetching(database, upstream):
    result = run_cli("run", expected_exit_code=1)  # every request gets HTTP 404
    assert "flarecast-ops check" in result.stderr
    assert query_scalar(database, "SELECT count(*) FROM issue") == 0
    assert not [path for path in upstream.requests if path.startswith("/archive/")]


def test_first_scheduled_forecast_waits_for_its_inputs(service, upstream):
    upstream.now = TODAY + 5 * HOUR
    upstream.faults = dict.fromkeys(["/swpc/", "/hek/"], UNAVAILABLE_RESPONSE)
    assert service.run_hourly_update()
    assert load_newest_run(service) is None
    upstream.now += HOUR
    upstream.faults.clear()
    assert service.run_hourly_update() == []
    assert load_daily_run(service).mode == "live" and load_daily_run(service).regions


@long_test
def test_late_run_gains_nothing_from_the_flares_of_its_day(service, upstream):
    flares = upstream.sun.flares
    is_in_morning = flares["peak_time"].between(TODAY + MINUTE, TODAY + 10 * HOUR)
    assert is_in_morning.any()
    flares.loc[is_in_morning, "goes_class"] = "X3.0"
    assert service.run_live_cycle() == []
    timely_run = load_daily_run(service)

    upstream.now = TODAY + 15 * HOUR
    assert service.run_live_cycle() == []
    # A day has one live run. A replay is computed by the same function.
    late_run = issue_forecast(service.database, TODAY, service.now(), as_replay=True)

    assert (late_run.disk, late_run.regions) == (timely_run.disk, timely_run.regions)
    hourly_probability = load_newest_run(service).disk.get_24h_probability("X")
    assert hourly_probability > late_run.disk.get_24h_probability("X")


def test_live_cycle_sends_a_flare_alert(service, upstream, mailbox):
    subscribe_target(service.database, "duty@example.org", daily=False, flares="M5")
    flare = upstream.sun.flares["peak_time"].gt(TODAY + 6 * HOUR).idxmax()
    upstream.sun.flares.loc[flare, "goes_class"] = "X3.0"
    upstream.now = upstream.sun.flares.loc[flare, "peak_time"] + 4 * MINUTE
    assert service.run_live_cycle() == []
    (subject,) = mailbox.subjects
    assert "R3" in subject


@long_test
def test_daily_forecast_waits_for_the_summary_text(service, upstream):
    previous_summary = upstream.build_srs_text(TODAY - DAY)
    upstream.faults["srs.txt"] = lambda handler: (
        handler.send_body(previous_summary)
        if upstream.now < TODAY + 50 * MINUTE
        else handler.send_product()
    )
    assert service.run_live_cycle() == []
    assert (
        query_scalar(service.database, f"SELECT origin FROM summary WHERE date = '{TODAY}'")
        == "json"
    )
    assert load_daily_run(service) is None and load_daily_run(service, TODAY - DAY).mode == "replay"
    assert service.run_daily_forecast() == []
    assert (load_daily_run(service).issued_at, load_daily_run(service).notices) == (
        TODAY + 50 * MINUTE,
        (),
    )


@long_test
def test_daily_forecast_uses_the_previous_summary_after_the_deadline(service, upstream):
    upstream.summary_delay, upstream.now = 9 * HOUR, TODAY + 115 * MINUTE
    assert service.run_daily_forecast() == []
    issue = load_daily_run(service)
    assert (issue.mode, issue.issued_at) == ("live", TODAY + 2 * HOUR)
    assert "moved forward" in issue.notices[0] and "no region summary" in get_problem_text(service)


def test_daily_product_is_parsed_again_only_if_its_content_or_day_changed(service, upstream):
    def fetch_and_list_unchanged_feeds():
        fetches = [
            fetch_live_feed(service.database, service.settings, feed, upstream.now)
            for feed in LIVE_FEEDS
        ]
        store_fetch_results(service.database, fetches, upstream.now)
        return {fetch.feed.name for fetch in fetches if fetch.is_unchanged}

    daily_products = {
        "region-summary",
        "solar-regions",
        "swpc-disk-forecasts",
        "swpc-text-forecasts",
    }
    upstream.now = TODAY + 10 * MINUTE  # the JSON has the day's regions, but as a draft
    upstream.faults["srs.txt"] = make_fixed_response(upstream.build_srs_text(TODAY - DAY))
    assert (fetch_and_list_unchanged_feeds(), fetch_and_list_unchanged_feeds()) == (
        set(),
        daily_products,
    )
    upstream.now = TODAY + DAILY_FORECAST_TIME
    assert fetch_and_list_unchanged_feeds() == {"swpc-disk-forecasts", "swpc-text-forecasts"}
    assert query_scalar(service.database, "SELECT max(date) FROM summary") == TODAY.date()

    upstream.faults.clear()
    upstream.now += HOUR
    assert fetch_and_list_unchanged_feeds() == daily_products - {"region-summary"}
    success_query = "SELECT min(succeeded_at) FROM feed_state"
    assert query_scalar(service.database, success_query) == upstream.now


def test_live_feed_overwrites_imported_rows(service, upstream, tmp_path):
    service.run_ingest()
    areas_query = f"SELECT array_agg(area ORDER BY noaa_ar) FROM region_day WHERE date = '{TODAY}'"
    feed_areas = query_scalar(service.database, areas_query)
    draft = tmp_path / "SRS.txt"
    draft.write_text(make_srs_text(TODAY, ["2001 N10W10   100  0990 Fkc  10   10 Beta"]))
    import_files(service.database, [draft], ImportOptions(upstream.now))
    assert query_scalar(service.database, areas_query) == [990]
    service.run_ingest()
    assert query_scalar(service.database, areas_query) == feed_areas


def test_concurrent_workers_issue_and_mail_once(service, mailbox):
    subscribe_target(service.database, "duty@example.org")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: service.run_hourly_update(), range(3))) == [[], [], []]
    assert query_rows(service.database, "SELECT schedule FROM issue ORDER BY 1") == [
        ("daily",),
        ("hourly",),
    ]
    assert len(mailbox.received) == 1


def test_hourly_update_issues_a_missed_daily_forecast(service, upstream):
    upstream.now = TODAY + 9.2 * HOUR
    assert not get_status(service).healthy
    assert service.run_hourly_update() == []
    assert (
        load_daily_run(service).notices == () and load_newest_run(service).as_of == TODAY + 9 * HOUR
    )


def test_hourly_update_fetches_once_per_hour(service, upstream):
    service.run_hourly_update()
    upstream.requests.clear()
    assert service.run_hourly_update() == []
    assert upstream.requests == []


def test_failed_step_is_reported_and_later_steps_run(service, monkeypatch):
    def raise_key_error(*_, **__):
        raise KeyError("hunter2")

    with monkeypatch.context() as patch:
        patch.setattr(forecast_steps, "issue_hourly_update", raise_key_error)
        (failure,) = service.run_live_cycle()
    assert failure.startswith("Could not issue the hourly update: unexpected KeyError")
    assert "could not be issued" in get_problem_text(service) and "hunter2" not in get_problem_text(
        service
    )
    assert f"{TODAY:%Y-%m-%d}" in read_front_page(service)
    assert service.run_hourly_update() == []


def test_skewed_clock_prevents_forecasts_and_coverage(service, upstream, mailbox):
    subscribe_target(service.database, "duty@example.org")
    service.run_hourly_update()
    state_query = "SELECT (SELECT count(*) FROM issue), (SELECT max(upper(spans)) FROM coverage)"
    before, page = query_rows(service.database, state_query), read_front_page(service)

    skewed_service = replace(service, now=lambda: upstream.now + 20 * DAY)
    for job in (
        skewed_service.run_hourly_update,
        skewed_service.run_daily_forecast,
        skewed_service.run_live_cycle,
        skewed_service.run_ingest,
        skewed_service.run_catch_up,
        skewed_service.run_retrain,
        skewed_service.run_clean_up,
        skewed_service.run_backup,
    ):
        (failure,) = job()
        assert "clock is 20 days ahead" in failure
    assert "clock is 20 days ahead" in get_status(skewed_service).problems[0]
    assert (query_rows(service.database, state_query), read_front_page(service)) == (before, page)
    warning = mailbox.messages[-1]
    assert "20 days ahead" in warning.get_content() and warning["Date"].datetime == upstream.now

    for _ in range(2):
        upstream.now += HOUR
        assert service.run_hourly_update() == []
    assert mailbox.subjects[1:] == ["flarecast-ops is unhealthy", "flarecast-ops has recovered"]


@long_test
def test_future_dated_run_is_neither_shown_nor_reused(service, upstream, mailbox):
    subscribe_target(service.database, "duty@example.org")
    future = TODAY + 20 * DAY
    upstream.sun, upstream.now = (
        simulate_recent_observations(future, days=26),
        TODAY - 2 * DAY + DAILY_FORECAST_TIME,
    )
    service.run_hourly_update()
    upstream.faults["/"] = lambda handler: None  # no response, so no Date header
    replace(service, now=lambda: future + 3 * HOUR).run_hourly_update()
    assert query_scalar(service.database, "SELECT max(moment) FROM issue") > future

    upstream.faults.clear()
    upstream.now = TODAY + 3 * HOUR
    assert f"The forecast for {TODAY:%Y-%m-%d} is overdue" in get_problem_text(service)
    assert service.run_hourly_update() == []
    assert f"{future:%Y-%m-%d}" not in read_front_page(service)

    upstream.now = future + 4 * HOUR
    sent_count = len(mailbox.received)
    assert service.run_hourly_update() == []
    assert (
        load_daily_run(service, future).issued_at == upstream.now
        and not load_daily_run(service, future).has_no_inputs
    )
    assert len(mailbox.received) == sent_count + 1


@pytest.mark.parametrize("outage", [HOUR, pytest.param(10 * MINUTE, marks=long_test)])
def test_forecast_without_inputs_is_labeled_and_corrected_once(service, upstream, mailbox, outage):
    upstream.max_simulated_flux_age = 2 * DAY  # for yesterday's background
    earlier_day = TODAY - 30 * DAY
    issue_forecast(service.database, earlier_day, earlier_day + HOUR, allow_no_inputs=True)
    subscribe_target(service.database, "duty@example.org")
    upstream.now, upstream.faults["/"] = TODAY + 9.2 * HOUR, UNAVAILABLE_RESPONSE
    (failure,) = service.run_live_cycle()
    assert "Every feed failed" in failure and "503" in failure
    (subject,) = mailbox.subjects
    assert (
        "No data" in subject and "climatology" in subject and "No data" in read_front_page(service)
    )

    upstream.faults.clear()
    for _ in range(2):
        upstream.now += outage
        assert service.run_live_cycle() == []
    assert (
        load_daily_run(service).has_no_inputs
        and load_newest_run(service).regions
        and get_problem_text(service) == ""
    )
    published = json.loads((service.settings.site_directory / "latest.json").read_text())[
        "forecast"
    ]
    assert "No data" not in published["headline"] and published["missing"] == []
    assert "No data" not in read_front_page(service).split("</h1>")[0]
    (correction,) = mailbox.subjects[1:]
    assert correction.startswith("Correction") and "No data" not in correction


@long_test
def test_hek_fallback_provides_history_but_no_outcomes(service, upstream):
    upstream.faults = {"edited_events": UNAVAILABLE_RESPONSE, "xray-flares": UNAVAILABLE_RESPONSE}
    assert service.run_daily_forecast() == []
    assert query_scalar(
        service.database, "SELECT bool_and(inputs LIKE '%flares%') FROM issue_input"
    )
    upstream.now += 2 * DAY
    (failure,) = service.run_ingest()
    assert failure.startswith("edited-events failed")
    assert query_scalar(service.database, "SELECT count(observed) FROM forecast_outcome") == 0


def test_hek_events_without_regions_give_no_regional_coverage(service, upstream):
    events = [
        make_hek_event(TODAY - hours * HOUR, TODAY - (hours - 0.1) * HOUR, "C2.0")
        for hours in range(1, 30)
    ]
    upstream.faults = {
        "edited_events": UNAVAILABLE_RESPONSE,
        "/hek/": make_fixed_response({"result": events, "overmax": False}),
    }
    service.run_daily_forecast()
    assert "lack their flare history" in " ".join(load_daily_run(service).notices)
