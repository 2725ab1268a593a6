"""The supervisor, with the real flux monitor and database, and a Prefect server that fails."""

import logging
import os
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack

import httpx
import pytest

from flarecast_ops.core.time import MINUTE, get_current_time
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database
from flarecast_ops.monitoring.checks import check_processes
from flarecast_ops.monitoring.repository import ProcessError, load_process_errors
from flarecast_ops.service import components, flux_monitor, restart_loop, supervisor
from flarecast_ops.service.restart_loop import RestartLoop
from tests.support.helpers import NOW, query_scalar, run_cli, simulate_recent_observations
from tests.support.mailbox import find_free_port
from tests.support.waiting import wait_until


@pytest.fixture
def start_supervisor(settings, monkeypatch, upstream):
    """A launcher of the supervisor in this process. Prefect's server exits at once."""
    upstream.sun = simulate_recent_observations(get_current_time(), days=2)
    monkeypatch.setenv("FLARECAST_WEB_PORT", str(find_free_port()))
    monkeypatch.setenv("FLARECAST_PREFECT_PORT", str(find_free_port()))
    monkeypatch.setattr(components, "PREFECT_MODULE", "no_such_module")
    with ExitStack() as exit_stack:
        yield lambda: supervisor.start_components(settings(), exit_stack)


def get_page(settings, path):
    return httpx.get(f"http://127.0.0.1:{settings().web_port}{path}", trust_env=False, timeout=10)


def list_failed_processes(settings):
    findings = get_page(settings, "/health").json().get("findings", [])
    return [item["text"] for item in findings if item["part"] == "processes" and not item["ok"]]


def load_error_texts(database):
    with database.read_transaction() as session:
        return {error.name: error.error for error in load_process_errors(session)}


def find_monitor_pids():
    command = ["pgrep", "--parent", str(os.getpid()), "--full", components.MONITOR_MODULE]
    return set(map(int, subprocess.run(command, capture_output=True).stdout.split()))


def test_monitor_survives_failures_of_prefect_the_cluster_and_itself(
    start_supervisor, settings, monkeypatch, subtests
):
    monkeypatch.setattr(components, "HEARTBEAT_TIMEOUT_SECONDS", 8)
    start_supervisor()
    cluster = Cluster(settings().home)

    with subtests.test("health reports a crashing Prefect server while the site is served"):
        (problem,) = wait_until(lambda: list_failed_processes(settings))
        assert "Prefect server" in problem
        assert wait_until(lambda: get_page(settings, "/latest.json").is_success)

    with subtests.test("a killed postmaster is restarted"):
        pid_file = cluster.data_directory / "postmaster.pid"
        postmaster_pid = int(pid_file.read_text().split()[0])
        os.kill(postmaster_pid, signal.SIGKILL)
        wait_until(lambda: not cluster.is_running(), interval_seconds=0.01)
        wait_until(cluster.is_running)
        assert int(pid_file.read_text().split()[0]) != postmaster_pid
        assert wait_until(lambda: list_failed_processes(settings))

    with subtests.test("a hung monitor is reported, replaced, and polls again"):
        (hung_pid,) = find_monitor_pids()
        os.kill(hung_pid, signal.SIGSTOP)
        with Database(settings()) as database:
            wait_until(lambda: "flux monitor" in load_error_texts(database))
            restarted_at = get_current_time()
            query = "SELECT attempted_at FROM job_state WHERE job = 'watch'"
            wait_until(lambda: query_scalar(database, query) > restarted_at)
            wait_until(lambda: "flux monitor" not in load_error_texts(database))
        assert len(find_monitor_pids()) == 1 and hung_pid not in find_monitor_pids()


def test_site_is_served_while_the_database_is_unreachable(start_supervisor, settings, monkeypatch):
    monkeypatch.setenv("FLARECAST_DATABASE_URL", f"postgresql://me@127.0.0.1:{find_free_port()}/x")
    settings().site_directory.mkdir(parents=True)
    (settings().site_directory / "index.html").write_text("front page")
    start_supervisor()
    assert wait_until(lambda: get_page(settings, "/")).text == "front page"
    assert get_page(settings, "/health").status_code == 503


@pytest.fixture
def idle_monitor(monkeypatch):
    monkeypatch.setattr(
        components, "run_flux_monitor", lambda _, loop: loop.wait_for_next_poll(600)
    )


@pytest.fixture
def unresponsive_prefect(monkeypatch, tmp_path):
    (tmp_path / "unresponsive.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(components, "PREFECT_MODULE", "unresponsive")
    monkeypatch.setattr(components, "PREFECT_REPORT_DELAY_SECONDS", 0)


def test_slow_prefect_start_is_reported_without_a_restart(
    database, start_supervisor, idle_monitor, unresponsive_prefect, caplog
):
    start_supervisor()
    assert wait_until(lambda: load_error_texts(database)).keys() == {"Prefect server"}
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_occupied_prefect_port_is_reported(database, start_supervisor, idle_monitor, settings):
    with socket.create_server(("127.0.0.1", settings().prefect_port)):
        start_supervisor()
        errors = wait_until(lambda: load_error_texts(database))
    assert "FLARECAST_PREFECT_PORT" in errors["Prefect server"]


def test_operator_is_mailed_when_no_flow_can_run(
    database, mailbox, start_supervisor, idle_monitor, monkeypatch
):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "operator@example.org")
    monkeypatch.setattr(supervisor, "OPERATOR_MAIL_DELAY_SECONDS", 0.1)
    start_supervisor()
    assert "Prefect server" in wait_until(lambda: mailbox.messages)[0].get_content()


def test_restart_backoff_doubles_up_to_its_limit(monkeypatch, caplog):
    monkeypatch.setattr(restart_loop, "_INITIAL_BACKOFF_SECONDS", 0.01)

    def fail_at_once(_):
        raise OSError(5, "Input/output error")

    with RestartLoop("component", fail_at_once, max_backoff_seconds=0.04):
        wait_until(lambda: len(caplog.records) >= 5)
    expected_delays = [0.01, 0.02, 0.04, 0.04, 0.04]
    assert [record.args[-1] for record in caplog.records[:5]] == expected_delays


def test_poll_past_its_timeout_marks_the_monitor_as_stalled(database, settings, monkeypatch):
    monkeypatch.setattr(flux_monitor, "FIRST_POLL_TIMEOUT_SECONDS", 0.1)
    release_event = threading.Event()

    def get_time_when_released():
        if threading.current_thread() is not threading.main_thread():
            release_event.wait(60)
        return NOW

    with flux_monitor.FluxMonitor(database, settings(), get_time_when_released) as monitor:
        assert wait_until(lambda: monitor.is_stalled)
        release_event.set()
        assert wait_until(lambda: not monitor.is_stalled)


def test_error_from_an_exited_supervisor_is_ignored():
    error = ProcessError("host", "flow runner", NOW, "it exited.")
    assert [result.ok for result in check_processes([error], NOW + MINUTE)] == [False]
    assert [result.ok for result in check_processes([error], NOW + 6 * MINUTE)] == [True]


def test_serve_rejects_an_occupied_web_port_before_starting_anything(settings, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        monkeypatch.setenv("FLARECAST_WEB_PORT", str(occupied_socket.getsockname()[1]))
        assert "FLARECAST_WEB_PORT" in run_cli("serve", expected_exit_code=1).stderr
    assert not (settings().home / "postgres").exists()
