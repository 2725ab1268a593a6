"""A real Prefect server runs the deployments against the mock services."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from flarecast_ops.core.time import DAY, get_current_time, to_utc
from flarecast_ops.ingestion.backfill import BackfillChunk, ingest_chunk
from flarecast_ops.service.prefect_environment import build_child_environment, get_password_path
from flarecast_ops.sources.registry import LIVE_FEEDS
from tests.support.helpers import (
    REPOSITORY_ROOT,
    long_test,
    query_rows,
    query_scalar,
    run_cli,
    simulate_recent_observations,
)
from tests.support.mailbox import find_free_port, subscribe_target
from tests.support.prefect import PrefectApi, run_process
from tests.support.service import UNAVAILABLE_RESPONSE
from tests.support.waiting import wait_until

SCHEDULED_DEPLOYMENTS = {
    "ingest",
    "hourly-update",
    "daily-forecast",
    "catch-up",
    "retrain",
    "clean-up",
    "backup",
}
STARTUP_DEPLOYMENTS = {"daily-forecast", "hourly-update", "catch-up", "backup"}
PREFECT = [sys.executable, "-m", "prefect"]


@pytest.fixture
def api(monkeypatch, upstream, settings):
    upstream.sun = simulate_recent_observations(get_current_time(), days=5)
    api = PrefectApi(
        find_free_port(), build_child_environment(settings())["PREFECT_API_AUTH_STRING"]
    )
    monkeypatch.setenv("FLARECAST_WEB_PORT", str(find_free_port()))
    monkeypatch.setenv("FLARECAST_PREFECT_PORT", str(api.port))
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    monkeypatch.setenv("PREFECT_WORKER_QUERY_SECONDS", "1")
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS", "1")
    return api


def is_port_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def list_session_processes(session):
    """Return the command line of each live process in a session, by PID."""
    ps_result = subprocess.run(
        ["ps", "-s", str(session), "-ww", "-o", "pid=,stat=,args="], capture_output=True, text=True
    )
    fields = [line.split(maxsplit=2) for line in ps_result.stdout.splitlines()]
    return {int(pid): command for pid, state, command in fields if not state.startswith("Z")}


@pytest.fixture
def serve(api, database, mailbox, tmp_path):
    """A launcher of `serve`, with an unreachable proxy and untrusted code in its working directory."""
    for name in ("flarecast_ops", "prefect"):
        (tmp_path / f"{name}.py").write_text(
            "raise SystemExit('loaded from the working directory')"
        )
    environment = {name: value for name, value in os.environ.items() if name.lower() != "no_proxy"}
    proxy = dict.fromkeys(("HTTP_PROXY", "http_proxy"), f"http://127.0.0.1:{find_free_port()}")
    command = [sys.executable, "-P", "-m", "flarecast_ops", "serve"]
    with (tmp_path / "stdout").open("w") as stdout_file:
        yield lambda: run_process(
            command, cwd=tmp_path, env=environment | proxy, stdout=stdout_file
        )
    print((tmp_path / "stdout").read_text())


def test_serve_lifecycle_from_start_to_clean_stop(
    serve, api, database, mailbox, upstream, settings, tmp_path
):
    """One test, since Prefect's server and each flow run take many seconds to start."""
    subscribe_target(database, "duty@example.org")
    with serve() as process:
        wait_until(lambda: mailbox.received or process.poll() is not None)
        assert mailbox.received  # at start, without waiting for 00:35
        assert f"cat {get_password_path(settings())}" in (tmp_path / "stdout").read_text()
        assert api.auth[1] not in (tmp_path / "stdout").read_text()
        assert httpx.post(f"{api.url}/deployments/filter").status_code == 401
        assert httpx.get(f"http://127.0.0.1:{api.port}/", follow_redirects=True).is_success

        assert_deployments_are_scheduled(api)
        assert_startup_runs_complete(api)
        assert len(mailbox.received) == 1
        run_cli("status")
        assert_failed_jobs_fail_their_runs(api, upstream, ["ingest"])
        assert_serve_stops_cleanly(process, database)


@long_test
def test_serve_runs_every_deployment_and_restarts_the_flux_monitor(
    serve, api, database, mailbox, upstream, settings
):
    subscribe_target(database, "duty@example.org")
    with serve() as process:
        wait_until(lambda: mailbox.received or process.poll() is not None)
        assert_startup_runs_complete(api)
        assert_scheduled_runs_complete(api)
        assert_flux_monitor_restarts(process, settings().web_port)
        assert len(mailbox.received) == 1
        run_cli("status")
        assert_failed_jobs_fail_their_runs(api, upstream, ["ingest", "catch-up"])
        assert_serve_stops_cleanly(process, database)


@long_test
def test_serve_recovers_from_being_killed_and_from_a_killed_prefect_server(
    serve, api, database, settings
):
    """tests/service/test_supervisor.py checks the restarts in less time, without Prefect."""
    ports = api.port, settings().web_port
    # The lock blocks the startup runs.
    with database.acquire_job_lock("ingest"), serve() as process:
        interrupted = wait_until(
            lambda: api.list_runs("daily-forecast", state={"type": {"any_": ["RUNNING"]}})
        )[0]
        assert len(list_session_processes(process.pid)) > 4
        process.kill()
        wait_until(lambda: not list_session_processes(process.pid), timeout_seconds=10)
        # A killed process is listed as a zombie before its last thread has closed its sockets.
        assert wait_until(lambda: all(map(is_port_free, ports)), timeout_seconds=10)

    with serve() as process:
        assert api.wait_for_final_state(interrupted).startswith("Crashed")
        assert_prefect_server_restarts(process, api, settings().web_port)


def assert_serve_stops_cleanly(process, database):
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    wait_until(lambda: not list_session_processes(process.pid), timeout_seconds=10)
    assert query_scalar(database, "SELECT count(*) FROM job_state WHERE job = 'watch'") == 0


def assert_deployments_are_scheduled(api):
    schedules = {
        name: deployment["schedules"]
        for name, deployment in api.list_deployments().items()
        if deployment["schedules"]
    }
    assert schedules.keys() == SCHEDULED_DEPLOYMENTS
    assert {
        schedule["schedule"]["timezone"]
        for deployment_schedules in schedules.values()
        for schedule in deployment_schedules
    } == {"UTC"}
    retention = api.send_request("GET", "admin/settings")["server"]["services"]["db_vacuum"]
    assert "flow_runs" in retention["enabled"] and retention["retention_period"] == "P14D"


def assert_runs_complete(api, runs):
    final_states = {
        name: api.wait_for_final_state(run).partition(":")[0] for name, run in runs.items()
    }
    assert set(final_states.values()) <= {"Completed", "Skipped"}, final_states


def assert_startup_runs_complete(api):
    runs = {name: api.find_startup_run(name) for name in STARTUP_DEPLOYMENTS}
    assert_runs_complete(api, runs)

    daily = runs["daily-forecast"]
    assert api.send_request("GET", f"flow_runs/{daily['id']}")["name"].startswith(
        "daily-forecast 2"
    )
    artifacts = {
        artifact["key"]: artifact["data"] for artifact in api.list_run_records("artifacts", daily)
    }
    assert "Full disk" in artifacts["issue-daily-forecast"]
    assert "edited-events" in artifacts["store-feeds"]
    task_names = {task["name"] for task in api.list_run_records("task_runs", daily)}
    assert f"issue the daily forecast for {get_current_time():%Y}" in " ".join(task_names)


def assert_scheduled_runs_complete(api):
    runs = {}
    # The server's own scheduler creates the other runs; only their start time is changed.
    scheduled_filter = {
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "tags": {"all_": ["auto-scheduled"]},
    }
    due_state = {
        "type": "SCHEDULED",
        "state_details": {"scheduled_time": get_current_time().isoformat()},
    }
    for name in SCHEDULED_DEPLOYMENTS - STARTUP_DEPLOYMENTS:
        runs[name] = wait_until(lambda name=name: api.list_runs(name, **scheduled_filter))[-1]
        api.post_json(f"flow_runs/{runs[name]['id']}/set_state", state=due_state, force=True)
    assert_runs_complete(api, runs)
    (retrain_artifact,) = (
        artifact
        for artifact in api.list_run_records("artifacts", runs["retrain"])
        if artifact["key"] == "retrain-forecast-model"
    )
    assert " serves." in retrain_artifact["data"]


def assert_flux_monitor_restarts(serve, port):
    def list_monitor_pids():
        return [
            pid
            for pid, line in list_session_processes(serve.pid).items()
            if "watch_process" in line
        ]

    (first_pid,) = list_monitor_pids()
    os.kill(first_pid, signal.SIGKILL)
    wait_until(lambda: list_monitor_pids() and first_pid not in list_monitor_pids())
    assert wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/health").is_success)


def assert_prefect_server_restarts(serve, api, port):
    def list_pids(module):
        return {pid for pid, line in list_session_processes(serve.pid).items() if module in line}

    monitor_pids, runner_pids = list_pids("watch_process"), list_pids("flows.deployments")
    for pid in list_pids("prefect server start"):
        os.kill(pid, signal.SIGKILL)
    assert wait_until(lambda: "Prefect server" in httpx.get(f"http://127.0.0.1:{port}/health").text)
    assert wait_until(lambda: list_pids("flows.deployments") - runner_pids)
    assert api.list_deployments().keys() > SCHEDULED_DEPLOYMENTS
    assert list_pids("watch_process") == monitor_pids


def assert_failed_jobs_fail_their_runs(api, upstream, deployment_names):
    upstream.faults = dict.fromkeys(("/jsoc/", "/swpc/", "/hek/", "/daypre/"), UNAVAILABLE_RESPONSE)
    runs = {name: api.start_run(name) for name in deployment_names}

    def get_final_state_unless_skipped(name):
        """Restart a run that was skipped because a scheduled run of the flow was in progress."""
        final_state = api.wait_for_final_state(runs[name])
        if final_state.startswith("Skipped"):
            runs[name] = api.start_run(name)
            return None
        return final_state

    for name in runs:
        final_state = wait_until(lambda name=name: get_final_state_unless_skipped(name))
        assert final_state.startswith("Failed") and "503" in final_state

    def get_failed_fetch_counts():
        tasks = api.list_run_records("task_runs", runs["ingest"])
        tasks = [task for task in tasks if task["state_type"] == "FAILED"]
        return len(tasks) == len(LIVE_FEEDS) and {task["name"]: task["run_count"] for task in tasks}

    assert wait_until(get_failed_fetch_counts, 30) == {
        f"fetch {feed.name}": 2 for feed in LIVE_FEEDS
    }


@long_test
def test_two_workers_share_a_backfill_and_issue_once(api, database, upstream, settings):
    upstream.sun = simulate_recent_observations(get_current_time())
    start = get_current_time().floor("D") - 38 * DAY
    day = str(start.date())
    # Each chunk costs a process, so three of the six are done beforehand.
    for product in ("summaries", "swpc-forecasts", "sharp-nrt-history"):
        ingest_chunk(
            database,
            settings(),
            BackfillChunk(product, start, start + DAY),
            get_current_time(),
        )
    process_options = {
        "env": build_child_environment(settings()),
        "cwd": REPOSITORY_ROOT,
        "stdin": subprocess.DEVNULL,
    }
    with ExitStack() as stack:
        address = ["--host", "127.0.0.1", "--port", str(api.port), "--analytics-off", "--no-ui"]
        stack.enter_context(run_process([*PREFECT, "server", "start", *address], **process_options))
        wait_until(lambda: httpx.get(f"{api.url}/health").is_success)
        api.post_json("work_pools/", name="flarecast", type="process")
        subprocess.run([*PREFECT, "--no-prompt", "deploy", "--all"], check=True, **process_options)
        assert api.list_deployments().keys() > SCHEDULED_DEPLOYMENTS
        for name in ("one", "two"):
            worker = ["worker", "start", "--pool", "flarecast", "--name", name, "--limit", "2"]
            stack.enter_context(
                run_process([*PREFECT, *worker], stop_timeout_seconds=2, **process_options)
            )

        backfill = api.start_run("backfill", first_day=day, last_day=day, at_once=3)
        assert api.wait_for_final_state(backfill) == "Completed"
        assert query_rows(database, "SELECT count(*) FROM coverage WHERE kind = 'fetched'") == [
            (6,)
        ]
        assert f"lorentz from {day}" in {
            task["name"] for task in api.list_run_records("task_runs", backfill)
        }
        workers = [run["labels"]["prefect.worker.name"] for run in api.list_runs("backfill-chunk")]
        assert len(workers) == 3 and set(workers) == {"one", "two"}

        concurrent_runs = [api.start_run("daily-forecast") for _ in range(2)]
        final_states = sorted(
            api.wait_for_final_state(run).partition(":")[0] for run in concurrent_runs
        )
        assert final_states in (["Completed", "Completed"], ["Completed", "Skipped"])
        (as_of_row,) = query_rows(database, "SELECT moment FROM issue WHERE schedule = 'daily'")
        assert to_utc(as_of_row[0]) > get_current_time() - 2 * DAY
