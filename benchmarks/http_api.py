"""The speed of the REST API and HAPI, on a home that has the archive and years of flux.

    FLARECAST_HOME=DIRECTORY python -m benchmarks.http_api

It reads that home's database, and serves it from a child process. It exits 1 if a target is missed.
benchmarks.flux_monitor measures the alerts under load.
"""

import asyncio
import multiprocessing
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psycopg

from benchmarks.timings import measure_seconds
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database
from flarecast_ops.queries.resources import RESOURCES
from flarecast_ops.settings import load_settings
from flarecast_ops.web.app import create_app
from flarecast_ops.web.server import create_server, open_listener
from tests.support.mailbox import find_free_port
from tests.support.waiting import wait_until

CLIENT_COUNT, REQUESTS_PER_CLIENT = 10, 20
P95_TARGET_MILLISECONDS = 50
STREAM_TARGET_RATIO = 2
DAYS = pd.date_range("2022-01-01", "2024-12-31")


def serve_app(port: int) -> None:
    settings = load_settings()
    with Database(settings, create_if_missing=False) as database:
        create_server(create_app(database, settings)).run([open_listener("127.0.0.1", port)])


async def measure_latencies(port: int, resource_name: str, client_count: int) -> list[float]:
    """Return each request's milliseconds. Every client asks for random days, back to back."""

    async def run_client(seed: int) -> list[float]:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        latencies = []
        for index in np.random.default_rng(seed).integers(len(DAYS), size=REQUESTS_PER_CLIENT):
            query = f"start={DAYS[index].date()}&end={(DAYS[index] + DAY).date()}"
            started_at = time.perf_counter()
            writer.write(
                f"GET /api/v1/{resource_name}?{query} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            latencies.append(1000 * (time.perf_counter() - started_at))
        writer.close()
        return latencies

    results = await asyncio.gather(*map(run_client, range(client_count)))
    return [latency for latencies in results for latency in latencies]


def stream_flux(port: int, start: str, stop: str) -> None:
    url = f"http://127.0.0.1:{port}/hapi/data?dataset=xray_flux&start={start}&stop={stop}"
    with httpx.stream("GET", url, trust_env=False, timeout=60) as response:
        byte_count = sum(map(len, response.raise_for_status().iter_raw()))
    if not byte_count:
        sys.exit(f"The database has no flux from {start} to {stop}.")


def copy_flux(connection: psycopg.Connection) -> None:
    query = (
        "SELECT * FROM xray_flux WHERE observed_at >= '2023-01-01' AND observed_at < '2024-01-01'"
    )
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv)") as copy:
        sum(map(len, copy))


def get_peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    port = find_free_port()
    server = multiprocessing.get_context("spawn").Process(
        target=serve_app, args=(port,), daemon=True
    )
    with Database(load_settings(), create_if_missing=False) as database:
        server.start()
        wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/hapi/about", trust_env=False))
        with psycopg.connect(database.url) as connection:
            copy_seconds = min(measure_seconds(lambda: copy_flux(connection)) for _ in range(3))
    stream_seconds = min(
        measure_seconds(lambda: stream_flux(port, "2023", "2024")) for _ in range(3)
    )
    year_megabytes = get_peak_megabytes(server.pid)
    stream_flux(port, "2017", "2025")
    print(f"A year of flux: HAPI {stream_seconds:.2f} s, bare COPY {copy_seconds:.2f} s")
    print(
        f"Peak memory: {year_megabytes:.0f} MB, then {get_peak_megabytes(server.pid):.0f} after 8 years"
    )
    is_missed = stream_seconds > STREAM_TARGET_RATIO * copy_seconds

    print(f"A day's query, in ms: median with 1 client, and 95th percentile with {CLIENT_COUNT}")
    for resource in RESOURCES:
        median = np.median(asyncio.run(measure_latencies(port, resource.name, 1)))
        p95 = np.percentile(asyncio.run(measure_latencies(port, resource.name, CLIENT_COUNT)), 95)
        print(f"{resource.name:14}{median:7.1f}{p95:7.1f}")
        is_missed |= p95 > P95_TARGET_MILLISECONDS
    sys.exit(int(is_missed))


if __name__ == "__main__":
    main()
