"""The forecast after a major flare. An X2 that NOAA has not listed peaks 40 minutes after NOW."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from pydantic import SecretStr

from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.errors import UnavailableError
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.forecasting.issue import issue_hourly_update, issue_post_flare_update
from flarecast_ops.forecasting.repository import find_newest_forecast_run, load_forecast_run
from flarecast_ops.observations.flux_repository import save_flare_locations
from flarecast_ops.service.flux_monitor import FluxMonitor
from flarecast_ops.service.post_flare_process import PostFlareLauncher
from tests.support.alerts import RECIPIENT, load_flare_messages
from tests.support.flux import make_flare_curve, make_flux_curve, store_flux_frame
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    query_rows,
    simulate_recent_observations,
    store_batches,
    truncate_observations,
)
from tests.support.mailbox import find_free_port, subscribe_target
from tests.support.waiting import wait_until

X2_FLARE = make_flare_curve(NOW)
PEAK_TIME = NOW + 40 * MINUTE


@pytest.fixture(scope="module")
def observations():
    return truncate_observations(simulate_recent_observations(NOW, days=10), NOW)


@pytest.fixture
def hourly_run(database, observations):
    store_batches(database, observations)
    return issue_hourly_update(database, NOW)


def issue_at(database, flux, minute):
    """Store `flux` up to `minute`, and issue the update if one is due four minutes later."""
    store_flux_frame(database, flux[: minute + 1])
    return issue_post_flare_update(database, NOW + (minute + 4) * MINUTE)


def test_one_forecast_is_issued_once_peak_is_seen(database, hourly_run):
    runs = [issue_at(database, X2_FLARE, minute) for minute in (39, 40, 41, 42, 60)]
    assert [run and run.mode for run in runs] == [None, None, "live", None, None]
    assert runs[2].disk.get_24h_probability("M") > hourly_run.disk.get_24h_probability("M")
    with database.read_transaction() as session:
        assert load_forecast_run(session, hourly_run.id) == hourly_run


def test_forecast_is_issued_when_rise_flattens(database, hourly_run):
    flux = make_flux_curve(NOW, (0, 1e-6), (30, 1e-6), (39, 2e-4), (40, 2.05e-4))
    assert issue_at(database, flux, 40).as_of == PEAK_TIME + 4 * MINUTE


def test_flare_below_m5_causes_no_forecast(database, hourly_run):
    assert issue_at(database, make_flare_curve(NOW, 4.9e-5), 42) is None


def test_no_forecast_is_issued_before_first_live_run(database):
    assert issue_at(database, X2_FLARE, 42) is None


def test_forecast_that_counted_false_flare_is_followed_by_another(database, hourly_run):
    false_run = issue_at(database, X2_FLARE, 41)
    next_run = issue_at(database, make_flare_curve(NOW, 1e-6), 42)
    assert next_run.disk.features["disk_activity_3h"] < false_run.disk.features["disk_activity_3h"]


def test_region_is_updated_once_noaa_names_it(database, hourly_run):
    noaa_ar = hourly_run.regions[-1].noaa_ar
    first_run = issue_at(database, X2_FLARE, 41)
    ((event_id,),) = query_rows(database, "SELECT id FROM flare_event")
    with database.transaction() as session:
        location = {"event_id": event_id, "noaa_ar": noaa_ar, "latitude": 10.0, "longitude": 0.0}
        save_flare_locations(session, pd.DataFrame([location]))
    before, after = (
        run.get_region(noaa_ar).get_24h_probability("M")
        for run in (first_run, issue_at(database, X2_FLARE, 55))
    )
    assert after > before


def test_flare_counts_once_before_and_after_listing(database, hourly_run):
    def load_activity():
        with database.read_transaction() as session:
            return load_cases(session, pd.DatetimeIndex([NOW + HOUR])).disk["disk_activity_3h"][0]

    without_flare = load_activity()
    store_flux_frame(database, X2_FLARE[:57])
    unlisted = load_activity()
    store_batches(database, replace(make_flare_batch((PEAK_TIME, "X2.0", 14566)), claims=[]))
    assert unlisted > without_flare
    assert load_activity() == pytest.approx(unlisted, abs=0.01)


def test_counted_flare_enters_neither_catalog_nor_coverage(database, hourly_run):
    store_flux_frame(database, X2_FLARE[:42])
    queries = ("TABLE flare", "TABLE coverage", "TABLE region_history")
    rows_before = [query_rows(database, query) for query in queries]
    assert issue_post_flare_update(database, NOW + 45 * MINUTE)
    assert [query_rows(database, query) for query in queries] == rows_before


def test_monitor_publishes_forecast_and_forecast_alert_without_prefect(
    database, hourly_run, observations, upstream, mailbox, settings
):
    upstream.sun, upstream.now = replace(observations, xray=X2_FLARE), PEAK_TIME + 4 * MINUTE
    percent = 100 * hourly_run.disk.get_24h_probability("M") + 0.5
    subscribe_target(database, RECIPIENT, f"M:{percent:.1f}", flares="M5", daily=False)
    started_at = pd.Timestamp.now()

    def get_time():
        return upstream.now + (pd.Timestamp.now() - started_at)

    with FluxMonitor(database, settings(), get_time):
        wait_until(lambda: len(mailbox.received) == 2, timeout_seconds=100)
    with database.read_transaction() as session:
        newest_run = find_newest_forecast_run(session, get_time())
    assert newest_run.as_of > PEAK_TIME
    assert list(settings().site_directory.glob(f"hourly/*-{newest_run.id}.html"))
    (flare_alert,) = load_flare_messages(database)
    likeliest_region = max(hourly_run.regions, key=lambda region: region.get_24h_probability("M"))
    assert str(likeliest_region.noaa_ar) in flare_alert.text


def test_process_logs_its_failure_in_the_configured_format(database, hourly_run, settings, capfd):
    store_flux_frame(database, X2_FLARE[:42])
    unreachable_url = SecretStr(f"postgresql://127.0.0.1:{find_free_port()}/flarecast")
    overrides = {"log_format": "json", "database_url": unreachable_url}
    launcher = PostFlareLauncher(
        database, settings().model_copy(update=overrides), lambda: NOW + 45 * MINUTE, lambda: None
    )
    with pytest.raises(UnavailableError):
        launcher.launch_if_due()
    assert json.loads(capfd.readouterr().err)["level"] == "ERROR"
