"""The live service's part of benchmarks.speed: its commands, flows, web endpoint and jobs."""

import statistics
import subprocess
import time
from functools import partial

import httpx
import pandas as pd

from benchmarks.support import CachingUpstream
from benchmarks.timings import Timings, measure_seconds
from flarecast_ops.core.time import DAY, HOUR, MINUTE, get_current_time, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.forecasting.issue import void_future_runs
from flarecast_ops.ingestion.feeds import fetch_live_feed
from flarecast_ops.notifications.subscribers import add_subscriber
from flarecast_ops.service.jobs import Service
from flarecast_ops.service.prefect_environment import build_child_environment
from flarecast_ops.settings import load_settings
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.helpers import CLI_COMMAND, simulate_recent_observations
from tests.support.prefect import PrefectApi, run_process
from tests.support.waiting import wait_until

FLOWS = ("ingest", "daily-forecast", "hourly-update", "catch-up", "retrain", "clean-up", "backup")


def measure_live_service(timings: Timings, upstream: CachingUpstream) -> None:
    today = get_current_time().floor("D")
    upstream.sun = simulate_recent_observations(
        today, days=45, first_region=14_500
    )  # after the archive's
    timings.measure_command("run")
    timings.measure_command("run", row_name="`run`, with nothing new")
    timings.measure_command("status")
    timings.measure_command("now")
    timings.measure_command("check")
    timings.measure_command("nowcast")
    window = f"{today + DAY:%Y-%m-%d}T12:00/{today + DAY:%Y-%m-%d}T16:00"
    timings.measure_command("forecast --window", window)
    timings.measure_command(
        "backfill", "--from", (today - 44 * DAY).date(), "--to", (today - 15 * DAY).date()
    )
    with Database(load_settings()) as database:
        measure_serve(timings, database, upstream)
        measure_jobs(timings, database, upstream)


def measure_serve(timings: Timings, database: Database, upstream: CachingUpstream) -> None:
    settings = load_settings()
    api = PrefectApi(
        settings.prefect_port, build_child_environment(settings)["PREFECT_API_AUTH_STRING"]
    )
    upstream.cached_responses.clear()
    started_at = time.perf_counter()
    with run_process([*CLI_COMMAND, "serve"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        web = f"http://127.0.0.1:{settings.web_port}"
        wait_until(lambda: httpx.get(f"{web}/latest.json").is_success)
        timings.add_timing("`serve`, until the site answers", time.perf_counter() - started_at)
        for name in ("daily-forecast", "hourly-update", "catch-up", "backup"):
            api.wait_for_final_state(api.find_startup_run(name))
        timings.add_timing("`serve`, until its first runs end", time.perf_counter() - started_at)

        with httpx.Client(base_url=web) as client:
            for path in ("/", "/latest.json", "/health", "/metrics"):
                seconds = []
                for _ in range(5):
                    time.sleep(1.1)  # so that no cached response is used
                    seconds.append(measure_seconds(partial(client.get, path)))
                timings.add_timing(f"web: {path}", statistics.median(seconds))
        for name in FLOWS:
            if name in ("daily-forecast", "hourly-update"):  # so that it has today's to issue
                void_future_runs(database, get_current_time().floor("D") - HOUR)
            timings.add_timing(f"flow: {name}", measure_flow_seconds(api, name))


def measure_flow_seconds(api: PrefectApi, name: str) -> float:
    """Return the time from when the runner picks up the run until its final state."""
    run = api.start_run(name)
    if not (final_state := api.wait_for_final_state(run, timeout_seconds=1800)).startswith(
        ("Completed", "Skipped")
    ):
        raise SystemExit(f"{name}: {final_state}")
    states = api.send_request("GET", "flow_run_states/", params={"flow_run_id": run["id"]})
    times = [to_utc(state["timestamp"]) for state in states if state["type"] != "SCHEDULED"]
    return (max(times) - min(times)).total_seconds()


def measure_jobs(timings: Timings, database: Database, upstream: CachingUpstream) -> None:
    """Time the jobs of tomorrow's flows, in this process."""
    service = Service(database, load_settings(), lambda: upstream.now)
    tomorrow = get_current_time().floor("D") + DAY

    def set_mock_time(mock_time: pd.Timestamp) -> None:
        """Cache the mock responses before the timing starts."""
        upstream.set_time(mock_time)
        for feed in LIVE_FEEDS:
            fetch_live_feed(database, service.settings, feed, mock_time)

    def run_hourly_cycle() -> None:
        assert service.run_ingest() + service.run_hourly_update() == []

    set_mock_time(tomorrow + 35 * MINUTE)
    timings.measure_call("job: daily forecast", service.run_daily_forecast)
    cycles = []
    for hour in range(1, 8):
        set_mock_time(tomorrow + hour * HOUR + 5 * MINUTE)
        cycles.append(measure_seconds(run_hourly_cycle))
    timings.add_timing("job: hourly cycle", statistics.median(cycles))

    with database.write_transaction("queue") as session:
        for number in range(1000):
            add_subscriber(session, f"reader{number}@example.org")
    set_mock_time(tomorrow + DAY + 35 * MINUTE)
    timings.measure_call("job: mail to 1,000", service.run_daily_forecast)
