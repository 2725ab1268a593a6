import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace

import httpx
import pytest

from flarecast_ops.core.time import DAY, MINUTE, get_current_time
from flarecast_ops.monitoring.repository import Job, load_job_states
from flarecast_ops.service import flux_monitor
from flarecast_ops.service.flux_monitor import FluxMonitor, check_flux
from tests.support.flux import BACKGROUND_FLUX, make_flux_curve
from tests.support.helpers import NOW, query_rows, simulate_recent_observations
from tests.support.mailbox import find_free_port, subscribe_target
from tests.support.upstream import make_fixed_response
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook

RECIPIENT = "oncall@example.org"


def simulate_x2_flare(peak_time):
    corners = (
        (-2000, BACKGROUND_FLUX),
        (-10, BACKGROUND_FLUX),
        (0, 2e-4),
        (60, BACKGROUND_FLUX),
        (5000, BACKGROUND_FLUX),
    )
    return replace(
        simulate_recent_observations(peak_time, days=2),
        xray=make_flux_curve(peak_time.floor("min"), *corners),
    )


def load_heartbeat(database):
    with database.read_transaction() as session:
        return load_job_states(session).get(Job.FLUX_MONITOR)


@pytest.fixture
def flare_clock(database, upstream, mailbox):
    """An X2 flare peaks at NOW, and the flux is served 3 minutes late."""
    upstream.sun, upstream.now = simulate_x2_flare(NOW), NOW - 10 * MINUTE
    subscribe_target(database, RECIPIENT, flares="M5")
    return lambda: upstream.now


def test_check_sends_alerts_and_writes_the_page_while_the_write_lock_is_held(
    flare_clock, database, settings, upstream, mailbox
):
    message_counts = []
    with database.write_transaction():
        for minutes in (0, 1, 2, 3, 30):
            upstream.now = NOW + minutes * MINUTE
            assert check_flux(database, settings(), flare_clock) is None
            message_counts.append(len(mailbox.received))
            if minutes == 3:
                assert "X2.0" in (settings().site_directory / "latest.json").read_text()
    # Nothing yet, the R2 alert, the R3 alert, no change, and the summary.
    assert message_counts == [0, 1, 2, 2, 3]
    assert load_heartbeat(database) is None


def test_one_digest_is_sent_after_days_of_downtime(
    flare_clock, database, settings, upstream, mailbox
):
    for upstream.now in (NOW - 20 * MINUTE, NOW + 2 * DAY, NOW + 2 * DAY + MINUTE):
        check_flux(database, settings(), flare_clock)
    assert [subject[:21] for subject in mailbox.subjects] == ["Flare digest: 1 flare"]


def test_monitor_reports_missing_flux_and_recovers(
    flare_clock, database, settings, upstream, mailbox
):
    with FluxMonitor(database, settings(), flare_clock, interval_seconds=0.2):
        assert wait_until(lambda: load_heartbeat(database)).error is None
        upstream.faults["xrays"], upstream.now = make_fixed_response("gone", 404), NOW
        assert "404" in wait_until(lambda: load_heartbeat(database).error)
        upstream.faults.clear()
        upstream.now = NOW + 3 * MINUTE
        wait_until(lambda: mailbox.received and load_heartbeat(database).error is None)
    assert len(mailbox.received) == 1


def test_skewed_clock_expires_no_message_and_writes_nothing(
    flare_clock, database, settings, upstream, mailbox
):
    mailbox.stop()
    upstream.now = NOW + MINUTE
    check_flux(database, settings(), flare_clock)

    def capture_state():
        tables = [
            query_rows(database, f"TABLE {name}") for name in ("outbox", "watch", "subscriber")
        ]
        return tables, (settings().site_directory / "latest.json").read_text()

    before = capture_state()
    with FluxMonitor(database, settings(), lambda: NOW + 20 * DAY, interval_seconds=0.2):
        assert "clock" in wait_until(lambda: load_heartbeat(database)).error
    assert capture_state() == before
    mailbox.start()
    upstream.now += 0.75 * MINUTE  # past the retry delay, with no new flux
    check_flux(database, settings(), flare_clock)
    assert len(mailbox.received) == 1


def test_stalled_channel_and_unwritable_site_do_not_delay_mail(
    flare_clock, database, settings, upstream, mailbox
):
    settings().site_directory.parent.mkdir(parents=True, exist_ok=True)
    settings().site_directory.write_text("a file, where the directory should be")
    release_event = threading.Event()
    upstream.now = NOW + MINUTE
    with Webhook() as webhook:
        webhook.on_post = lambda: release_event.wait(60)
        subscribe_target(database, webhook.url, flares="M5")
        with FluxMonitor(database, settings(), flare_clock, interval_seconds=0.2):
            wait_until(lambda: mailbox.received)
            upstream.now = NOW + 3 * MINUTE
            wait_until(lambda: len(mailbox.received) == 2)
            assert webhook.received == []
            release_event.set()
            assert "Writing the front page" in wait_until(lambda: load_heartbeat(database).error)


@pytest.mark.parametrize("is_hanging", [False, True], ids=["raises", "hangs"])
@pytest.mark.parametrize(
    "function_name",
    ["warm_up_nowcasts", "issue_live_nowcasts", "locate_flare_events", "write_front_page"],
)
def test_failure_of_optional_work_does_not_stop_alerts(
    flare_clock, database, settings, upstream, mailbox, monkeypatch, function_name, is_hanging
):
    called_event, release_event = threading.Event(), threading.Event()

    def raise_error(*_):
        called_event.set()
        if is_hanging:
            release_event.wait()
        raise RuntimeError

    monkeypatch.setattr(flux_monitor, function_name, raise_error)
    monkeypatch.setattr(flux_monitor, "_FIRST_NOWCAST_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(flux_monitor, "_LOOKUP_TIMEOUT_SECONDS", 0.1)
    with FluxMonitor(database, settings(), flare_clock, interval_seconds=0.3) as monitor:
        try:
            wait_until(called_event.is_set)
            upstream.now = NOW + 3 * MINUTE
            wait_until(lambda: mailbox.received, timeout_seconds=30)
            assert not monitor.is_stalled
        finally:
            release_event.set()


def test_monitor_polls_at_fast_rate_during_rise(flare_clock, database, settings, upstream):
    upstream.now = NOW
    monitor = FluxMonitor(database, settings(), flare_clock)
    intervals = []

    def record_interval(seconds):
        intervals.append(seconds)
        upstream.now += 10 * MINUTE
        if len(intervals) == 2:
            monitor._stopping.set()

    monitor._stopping.wait = record_interval
    with monitor:
        wait_until(lambda: len(intervals) == 2)
    assert intervals[0] <= 15 < intervals[1] <= 60


def test_process_alerts_and_serves_without_loading_heavy_libraries(
    database, upstream, mailbox, monkeypatch
):
    upstream.sun = simulate_x2_flare(get_current_time() - 3 * MINUTE)
    subscribe_target(database, RECIPIENT, flares="M5")
    monkeypatch.setenv("FLARECAST_WEB_PORT", str(port := find_free_port()))
    command = [sys.executable, "-X", "importtime", "-m", "flarecast_ops.service.watch_process"]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            wait_until(lambda: mailbox.received)
            web = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
            wait_until(lambda: web.get("/latest.json").is_success)
            assert web.get("/health").status_code == 503  # there is no forecast
            assert "flarecast_xray_flux" in web.get("/metrics").text
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        log.seek(0)
        imported = {line.rpartition("|")[2].strip() for line in log}
    assert "starlette" in imported
    assert not imported & {
        "matplotlib",
        "sunpy",
        "prefect",
    }
