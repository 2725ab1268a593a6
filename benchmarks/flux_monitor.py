"""The speed and size of the flux monitor and web process: python -m benchmarks.flux_monitor

It takes about four minutes, since the process keeps its real polling intervals.
"""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import pandas as pd

from benchmarks.support import CachingUpstream, create_installation
from flarecast_ops.core.time import DAY, MINUTE, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.locations import add_location
from flarecast_ops.notifications.messages import BULLETIN_KINDS
from flarecast_ops.notifications.subscribers import add_subscriber
from flarecast_ops.nowcasting.absorption import compute_subsolar_point
from flarecast_ops.nowcasting.issue import issue_live_nowcasts, warm_up_nowcasts
from flarecast_ops.service.jobs import Service
from flarecast_ops.service.publish_steps import queue_messages
from flarecast_ops.service.steps import StepContext, execute_step
from flarecast_ops.settings import load_settings
from tests.support.flux import BACKGROUND_FLUX, make_flux_curve, make_readings, store_flux_frame
from tests.support.helpers import query_scalar, run_sql, simulate_recent_observations
from tests.support.mailbox import Mailbox, find_free_port, subscribe_target
from tests.support.webhook import Webhook

CLIENT_COUNT, ROUND_COUNT, SUBSCRIBER_COUNT = 50, 20, 1000
RECIPIENT = "oncall@example.org"


def print_result(name: str, value: float, unit: str, target: float) -> None:
    suffix = "" if value < target else "  MISSED"
    print(f"{name:58}{value:8.2f} {unit:3} target {target:g}{suffix}", flush=True)


def wait_and_get_time(condition: Callable[[], object]) -> float:
    """The time at which the condition came true."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return time.monotonic()


def wait_for_poll(upstream: CachingUpstream) -> float:
    upstream.requests.clear()
    return wait_and_get_time(lambda: any("xrays" in path for path in upstream.requests))


def get_cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def get_peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def serve_flux(upstream: CachingUpstream, readings: pd.DataFrame) -> float:
    """Publish `readings` on both satellites, and return the time at which they became available."""
    upstream.sun = replace(upstream.sun, xray=readings)
    upstream.cached_responses.clear()
    for role in ("primary", "secondary"):
        upstream.build_body(f"/swpc/json/goes/{role}/xrays-6-hour.json", {})
    return time.monotonic()


async def request_api_until(port: int, stop_event: threading.Event) -> int:
    """Request a day of flux and forecasts back to back from each client, and count the responses."""
    start = get_current_time() - DAY

    async def run_client(client: httpx.AsyncClient, resource: str) -> int:
        response_count = 0
        while not stop_event.is_set():
            response = await client.get(f"/api/v1/{resource}", params={"start": start.isoformat()})
            response_count += response.is_success
        return response_count

    async with httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120
    ) as client:
        resources = ("flux", "forecasts") * (CLIENT_COUNT // 2)
        return sum(await asyncio.gather(*(run_client(client, resource) for resource in resources)))


def measure_alert(
    database: Database, upstream: CachingUpstream, mailbox: Mailbox, webhook: Webhook, port: int
) -> None:
    """Time the worst case: M5 is published just after a poll, amid bulletins and API requests."""
    settings, quiet_flux = load_settings(), upstream.sun.xray
    with database.write_transaction("queue") as session:
        for number in range(SUBSCRIBER_COUNT):
            add_subscriber(session, f"reader{number}@example.org")
    execute_step(queue_messages(StepContext(database, settings, get_current_time)))
    # The feed is four minutes behind, so four more minutes can be published without waiting.
    last_time = quiet_flux["observed_at"].iloc[-1]
    flare = make_readings(last_time + MINUTE, [6e-6, 2e-5, 7e-5, 6.5e-5])
    serve_flux(upstream, pd.concat([quiet_flux, flare[:2]]))
    wait_for_poll(upstream)
    time.sleep(1)
    polled_at = wait_for_poll(upstream)
    time.sleep(0.5)
    available_at = serve_flux(upstream, pd.concat([quiet_flux, flare[:3]]))

    gc.freeze()  # a collection here would stall the mock services, and be timed as the monitor's work
    time.sleep(max(polled_at + 12 - time.monotonic(), 0))
    stop_event = threading.Event()
    with ThreadPoolExecutor() as executor, database.write_transaction():
        executor.submit(send_queued_messages, database, settings, get_current_time, BULLETIN_KINDS)
        api_load = executor.submit(asyncio.run, request_api_until(port, stop_event))
        try:
            requested_at = wait_for_poll(upstream)
            mailed_at = wait_and_get_time(lambda: RECIPIENT in mailbox.recipients)
            pending_count = SUBSCRIBER_COUNT + 1 - len(mailbox.received)
            posted_at = wait_and_get_time(lambda: webhook.received)
        finally:
            stop_event.set()
    has_nowcast = query_scalar(
        database,
        "SELECT bool_and(data ->> 'nowcast' IS NOT NULL) FROM mailing WHERE kind = 'flare'",
    )
    print(f"{api_load.result()} API responses, {pending_count} bulletins waiting, {has_nowcast=}")
    print_result("minute available to alert accepted, at worst", mailed_at - available_at, "s", 20)
    print_result("of that, from the flux request", mailed_at - requested_at, "s", 5)
    print_result("the same for a channel", posted_at - requested_at, "s", 5)

    run_count = query_scalar(database, "SELECT count(*) FROM issue")
    available_at = serve_flux(upstream, pd.concat([quiet_flux, flare]))
    issued_at = wait_and_get_time(
        lambda: time.sleep(0.2) or query_scalar(database, "SELECT count(*) FROM issue") > run_count
    )
    print_result("peak visible to new forecast stored", issued_at - available_at, "s", 60)


def measure_nowcast(database: Database) -> None:
    """Time the call that precedes each alert, for each new minute of a flare."""
    start, durations = get_current_time().floor("min") + DAY, []
    store_flux_frame(database, make_flux_curve(start, (-1500, BACKGROUND_FLUX), (0, 1.1e-6)))
    warm_up_nowcasts(database, start)
    for now, reading in make_flux_curve(start, (1, 2e-6), (12, 2e-4)).groupby("observed_at"):
        store_flux_frame(database, reading)
        started_at, started_cpu = time.monotonic(), time.process_time()
        if issue_live_nowcasts(database, now):
            durations.append((time.monotonic() - started_at, time.process_time() - started_cpu))
    for name, values in zip(("elapsed", "CPU"), zip(*durations, strict=True), strict=True):
        print_result(f"a nowcast, median {name} time", 1000 * statistics.median(values), "ms", 100)


async def measure_concurrent_clients(port: int, path: str) -> list[float]:
    """Each round, every client asks at once. Rounds are far enough apart to share no reply."""
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CLIENT_COUNT)]

    async def measure_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> float:
        started_at = time.monotonic()
        writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        return 1000 * (time.monotonic() - started_at)

    slowest = []
    for _ in range(ROUND_COUNT):
        slowest.append(max(await asyncio.gather(*(measure_request(*pair) for pair in connections))))
        await asyncio.sleep(1.1)
    return slowest


def main() -> None:
    with create_installation() as (_, upstream, mailbox), Webhook() as webhook:
        os.environ["FLARECAST_WEB_PORT"] = str(port := find_free_port())
        upstream.flux_delay, now = 0 * MINUTE, get_current_time()
        quiet = make_flux_curve(now.floor("min"), (-8 * 24 * 60, BACKGROUND_FLUX), (-4, 3e-6))
        upstream.sun = replace(simulate_recent_observations(now, days=60), xray=quiet)
        with Database(settings := load_settings()) as database:
            assert Service(database, settings).run_live_cycle() == []
            run_sql(
                database, "TRUNCATE xray_reading, xray_source"
            )  # so that the monitor fetches the 7-day file
            with database.write_transaction("queue") as session:
                add_location(session, Location("Subsolar", *compute_subsolar_point(now)))
            for target in (RECIPIENT, webhook.url):
                subscribe_target(database, target, flares="M5", daily=False, locations=["Subsolar"])
            process = subprocess.Popen(
                [sys.executable, "-m", "flarecast_ops.service.watch_process"]
            )
            try:
                wait_for_poll(upstream)
                measure_alert(database, upstream, mailbox, webhook, port)
                time.sleep(10)
                before = get_cpu_seconds(process.pid)
                time.sleep(60)
                print_result(
                    "share of a core", (get_cpu_seconds(process.pid) - before) / 60 * 100, "%", 2
                )
                for path in ("/latest.json", "/health"):
                    before = get_cpu_seconds(process.pid)
                    slowest = asyncio.run(measure_concurrent_clients(port, path))
                    cpu_milliseconds = (get_cpu_seconds(process.pid) - before) / ROUND_COUNT * 1000
                    print_result(
                        f"{path}: the process's CPU time for a round", cpu_milliseconds, "ms", 50
                    )
                    name = f"{path}: slowest of {CLIENT_COUNT} clients"
                    print_result(f"{name}, median round", statistics.median(slowest), "ms", 50)
                    print_result(f"{name}, worst round", max(slowest), "ms", 50)
                print_result("peak memory", get_peak_megabytes(process.pid), "MB", 400)
            finally:
                process.terminate()
                process.wait()
            measure_nowcast(database)


if __name__ == "__main__":
    main()
