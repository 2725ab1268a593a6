"""The individual health checks, without a database."""

import pytest

from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.ingestion.repository.feeds import FeedFetchState
from flarecast_ops.monitoring.checks import (
    check_flux_freshness,
    check_flux_monitor,
    check_hourly_forecast,
    check_required_feeds,
    check_sharp_freshness,
    check_site,
)
from flarecast_ops.monitoring.repository import ForecastRunSummary, JobRunState
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.helpers import NOW


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(None, id="never-fetched"),
        pytest.param(FeedFetchState(NOW, NOW - 4 * HOUR, "HTTP 503"), id="failing"),
        pytest.param(FeedFetchState(NOW, None, "HTTP 503"), id="never-succeeded"),
        pytest.param(FeedFetchState(NOW, NOW - 4 * HOUR, None), id="stale"),
        pytest.param(FeedFetchState(NOW, NOW + HOUR, None), id="future"),
    ],
)
def test_required_feed_problem_names_feed(state):
    states = {feed.name: FeedFetchState(NOW, NOW, None) for feed in LIVE_FEEDS}
    (result,) = check_required_feeds(states | {"xray-flux": state}, NOW)
    assert not result.ok and "xray-flux" in result.text


@pytest.mark.parametrize(
    ("feed_name", "max_age_hours"), [("edited-events", 3), ("sharp-nrt", 8), ("region-summary", 26)]
)
def test_failing_feed_passes_until_its_data_is_stale(feed_name, max_age_hours):
    def is_ok(age):
        states = {feed.name: FeedFetchState(NOW, NOW, None) for feed in LIVE_FEEDS}
        states[feed_name] = FeedFetchState(NOW, NOW - age, "HTTP 503")
        return check_required_feeds(states, NOW)[0].ok

    assert is_ok(max_age_hours * HOUR) and not is_ok(max_age_hours * HOUR + MINUTE)


@pytest.mark.parametrize(("age", "expected_ok"), [(3 * HOUR, True), (4 * HOUR, False)])
def test_flux_expires_after_three_hours(age, expected_ok):
    assert check_flux_freshness(NOW - age, NOW).ok == expected_ok


@pytest.mark.parametrize(
    ("age", "is_expected", "expected_ok"),
    [(8 * HOUR, True, True), (10 * HOUR, True, False), (10 * HOUR, False, True)],
)
def test_stale_sharp_fails_only_if_records_are_expected(age, is_expected, expected_ok):
    assert check_sharp_freshness(NOW - age, NOW, is_expected=is_expected).ok == expected_ok


@pytest.mark.parametrize(("age", "expected_ok"), [(2 * HOUR, True), (4 * HOUR, False)])
def test_hourly_forecast_becomes_overdue(age, expected_ok):
    run = ForecastRunSummary(as_of=NOW - age, issued_at=NOW - age, model_id=1)
    assert check_hourly_forecast(run, None, NOW).ok == expected_ok


@pytest.mark.parametrize(("run_age", "expected_ok"), [(9 * MINUTE, True), (11 * MINUTE, False)])
def test_site_may_lag_forecast_by_ten_minutes(tmp_path, run_age, expected_ok):
    (tmp_path / "index.html").touch()
    run = ForecastRunSummary(as_of=NOW - run_age, issued_at=NOW - run_age, model_id=1)
    job = JobRunState(attempted_at=NOW - HOUR, succeeded_at=NOW - HOUR, error=None)
    assert check_site(tmp_path, run, job, NOW).ok == expected_ok


@pytest.mark.parametrize(
    ("job", "expected_ok"),
    [
        pytest.param(None, True, id="unregistered"),
        pytest.param(JobRunState(NOW, NOW, None), True, id="running"),
        pytest.param(JobRunState(NOW, None, None), False, id="no-first-check"),
        pytest.param(JobRunState(NOW, NOW - MINUTE, "error"), True, id="one-failure"),
        pytest.param(JobRunState(NOW, NOW - 6 * MINUTE, "error"), False, id="failing"),
        pytest.param(
            JobRunState(NOW - 6 * MINUTE, NOW - 6 * MINUTE, None), False, id="no-heartbeat"
        ),
        pytest.param(JobRunState(NOW + 5 * HOUR, NOW + 5 * HOUR, None), False, id="future"),
    ],
)
def test_flux_monitor_requires_recent_successful_check(job, expected_ok):
    assert check_flux_monitor(job, NOW).ok == expected_ok
