"""The growth of Prefect's files and of the log of `serve`: python -m benchmarks.prefect_growth

It runs the hourly deployments back to back under a real `serve`, and scales the growth to a year.
"""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from benchmarks.support import create_installation
from flarecast_ops.core.time import get_current_time
from flarecast_ops.service.prefect_environment import RUN_RETENTION_DAYS, build_child_environment
from flarecast_ops.settings import load_settings
from tests.support.helpers import CLI_COMMAND, simulate_recent_observations
from tests.support.prefect import PrefectApi, run_process

CYCLE_COUNT = 4
HOURLY_DEPLOYMENTS = ("ingest", "hourly-update")
STARTUP_DEPLOYMENTS = ("daily-forecast", "hourly-update", "catch-up", "backup")
#: 24 hourly cycles, and the four daily deployments counted as two more.
CYCLES_PER_DAY = 26


def measure_bytes(prefect_directory: Path, log_path: Path) -> tuple[int, int, int]:
    """Return the sizes of Prefect's database, of its other files, and of the log."""
    with closing(sqlite3.connect(prefect_directory / "prefect.db", timeout=60)) as connection:
        ((database_bytes,),) = connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    other_bytes = sum(
        path.stat().st_size
        for path in prefect_directory.rglob("*")
        if path.is_file() and not path.name.startswith("prefect.db")
    )
    return database_bytes, other_bytes, log_path.stat().st_size


def run_hourly_cycle(api: PrefectApi) -> None:
    for name in HOURLY_DEPLOYMENTS:
        final_state = api.wait_for_final_state(api.start_run(name))
        if not final_state.startswith(("Completed", "Skipped")):
            raise SystemExit(f"{name}: {final_state}")


def main() -> None:
    with create_installation() as (home, upstream, _), (home / "log").open("w") as log_file:
        os.environ["PREFECT_RUNNER_POLL_FREQUENCY"] = "1"
        upstream.sun = simulate_recent_observations(get_current_time())
        settings = load_settings()
        password = build_child_environment(settings)["PREFECT_API_AUTH_STRING"]
        api = PrefectApi(settings.prefect_port, password)
        with run_process([*CLI_COMMAND, "serve"], stdout=log_file, stderr=subprocess.STDOUT):
            for name in STARTUP_DEPLOYMENTS:
                api.wait_for_final_state(api.find_startup_run(name))
            run_hourly_cycle(api)
            sizes_before = measure_bytes(home / "prefect", home / "log")
            for _ in range(CYCLE_COUNT):
                run_hourly_cycle(api)
            sizes_after = measure_bytes(home / "prefect", home / "log")
    labels = (f"Prefect's database (kept {RUN_RETENTION_DAYS} days)", "Its other files", "The log")
    for label, before, after in zip(labels, sizes_before, sizes_after, strict=True):
        daily_megabytes = (after - before) / CYCLE_COUNT * CYCLES_PER_DAY / 1e6
        print(f"{label}: {before / 1e6:.1f} MB at the start, then {daily_megabytes:.3f} MB a day")


if __name__ == "__main__":
    main()
