"""Time every command, API call, view and flow, beside its target, and print the manual's table.

    python -m benchmarks.speed month
    python -m benchmarks.speed month archive ten-times --data DIRECTORY

DIRECTORY holds archive/, peers/ and xray/. The month and ten times the archive are simulated. Every
timing is logged to stderr. It exits 1 if a target is missed.
"""

import argparse
import signal
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import lightgbm
import pandas as pd
import psycopg

import flarecast_ops
from benchmarks.speed_live import measure_live_service
from benchmarks.support import create_installation
from benchmarks.timings import FLUX_IMPORT_ROW_NAME, Timings, measure_seconds, render_markdown
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import DAY, get_current_time, to_utc
from flarecast_ops.db.bulk import copy_frame
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database
from flarecast_ops.db.query import execute_sql
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.training import load_training_cases, select_labeled_cases
from flarecast_ops.settings import load_settings
from tests.support.helpers import REPOSITORY_ROOT, write_import_files

#: The most days that are replayed hourly.
HOURLY_REPLAY_DAYS = {"month": 30, "archive": 366, "ten-times": 90}


def run_bare_import(url: str, directory: Path) -> None:
    """Measure the floor for `import`: pandas reads each file, and COPY loads its text, with no keys."""
    with psycopg.connect(url) as connection:
        for index, file in enumerate(sorted(directory.rglob("*.csv*"))):
            columns = ", ".join(
                f"c{index} text" for index in range(pd.read_csv(file, low_memory=False).shape[1])
            )
            connection.execute(f"CREATE TEMP TABLE bare{index} ({columns})")
            with (
                connection.cursor().copy(
                    f"COPY bare{index} FROM STDIN (FORMAT csv, HEADER)"
                ) as copy,
                pd.io.common.get_handle(
                    file, "rb", compression="infer", is_text=False
                ) as file_handle,
            ):
                copy.write(file_handle.handle.read())


def run_bare_flux_import(database: Database, directory: Path) -> None:
    """Measure the floor for flux: pandas reads each Parquet file, and COPY loads it, with no keys."""
    with database.transaction() as session:
        execute_sql(
            session,
            "CREATE TEMP TABLE bare (time timestamptz, xrsa_flux_observed float8, "
            "xrsb_flux_observed float8) ON COMMIT DROP",
        )
        for path in sorted(directory.glob("*.parquet")):
            copy_frame(session, "bare", pd.read_parquet(path))


def run_bare_fits(rows: pd.DataFrame, days: list[pd.Timestamp]) -> None:
    """Measure the floor for training: one default LightGBM fit for each of nine products."""
    for day in days:
        past_cases = rows[rows["as_of"] < day]
        features = past_cases[TrainingConfig().get_region_features(*InputSource)]
        for hours in (24, 48, 72):
            for threshold in "CMX":
                flared = past_cases[f"peak_next_{hours}h"] >= CLASS_FLUX[threshold]
                lightgbm.train(
                    {"objective": "binary", "verbose": -1}, lightgbm.Dataset(features, flared)
                )


def measure_bare_table_copies(url: str, path: Path) -> tuple[float, float]:
    """Return the floors for a backup and a restore, in seconds.

    Each table is copied to the file at `path`, uncompressed, and back into a table with no index.
    """
    psql_path = Cluster(load_settings().home).find_bin_directory() / "psql"
    backup_seconds = restore_seconds = 0.0
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT relid::regclass::text FROM pg_stat_user_tables")

        def measure_psql_seconds(*commands: str) -> float:
            command = [psql_path, "--quiet", url, *(f"--command={text}" for text in commands)]
            return measure_seconds(partial(subprocess.run, command, check=True))

        for (table,) in tables.fetchall():
            backup_seconds += measure_psql_seconds(f"\\copy (TABLE {table}) TO '{path}'")
            restore_seconds += measure_psql_seconds(
                f"CREATE TEMP TABLE bare (LIKE {table})", f"\\copy bare FROM '{path}'"
            )
    return backup_seconds, restore_seconds


def prepare_history(size: str, data: Path, home: Path) -> tuple[Path, pd.Timestamp, pd.Timestamp]:
    """Return the directory to import, and the first and last day to replay."""
    if size == "month":
        today = get_current_time().floor("D")
        first_day, last_day = today - 75 * DAY, today - 46 * DAY
        return (
            write_import_files(
                simulate_sun(first_day - DAY, last_day + DAY, seed=7), home / "files"
            ),
            first_day,
            last_day,
        )
    first_day, last_day = to_utc("2015-01-01"), to_utc("2024-12-31")
    if size == "archive":
        return data / "archive", first_day, last_day
    sun = simulate_sun(
        to_utc("1975-01-01"),
        last_day + DAY,
        seed=7,
        regions_per_day=1.8,
        sharp_every_hours=2,
        first_region=20_000,
    )
    return write_import_files(sun, home / "files"), to_utc("2024-01-01"), last_day


def measure_loading(timings: Timings, directory: Path, data: Path) -> None:
    timings.measure_command("--help")
    timings.measure_command("--version")
    timings.measure_command("subscribers add", "duty@example.org")  # this creates the database
    timings.measure_command("subscribers test", "duty@example.org")
    timings.measure_command("import", directory)
    timings.floors["`imports undo`"] = timings.rows["`import`"].seconds
    with Database(load_settings()) as database:
        timings.floors["`import`"] = measure_seconds(
            partial(run_bare_import, database.url, directory)
        )
    if timings.size == "archive":
        timings.measure_command("import --peer swpc", data / "peers")
        timings.measure_command(
            "import", data / "xray/background", row_name="`import` of backgrounds"
        )
        with Database(load_settings()) as database:
            timings.floors[FLUX_IMPORT_ROW_NAME] = measure_seconds(
                partial(run_bare_flux_import, database, data / "xray/g16")
            )
        timings.measure_command("import", data / "xray/g16", row_name=FLUX_IMPORT_ROW_NAME)


def measure_forecasting(timings: Timings, first_day: pd.Timestamp, last_day: pd.Timestamp) -> None:
    if timings.size != "month":
        timings.measure_command("train", "--until", last_day.date())
        with Database(load_settings()) as database, database.read_transaction() as session:
            rows = select_labeled_cases(load_training_cases(session, last_day), last_day).regions
        timings.floors["`train`"] = measure_seconds(partial(run_bare_fits, rows, [last_day]))
        new_years = list(pd.date_range(first_day, last_day, freq="YS"))
        timings.floors["`replay`"] = measure_seconds(partial(run_bare_fits, rows, new_years))
    timings.measure_command("replay", "--from", first_day.date(), "--to", last_day.date())
    hourly_from = max(first_day, last_day - (HOURLY_REPLAY_DAYS[timings.size] - 1) * DAY)
    timings.measure_command(
        "replay --schedule hourly", "--from", hourly_from.date(), "--to", last_day.date()
    )
    timings.measure_command("forecast", "--date", last_day.date())
    timings.measure_command("forecast --at", f"{last_day:%Y-%m-%d}T12:00")


def measure_reading(
    timings: Timings, first_day: pd.Timestamp, last_day: pd.Timestamp, home: Path
) -> None:
    timings.measure_command("bulletin", "--date", last_day.date())
    timings.measure_command("verify", "--html", home / "verify.html")
    timings.measure_command("verify --by year")
    timings.measure_command("verify --by month")
    timings.measure_command("verify --against climatology")
    timings.measure_command("verify --cost-loss 0.2")
    timings.measure_command(
        "export", "--from", first_day.date(), "--to", last_day.date(), "--out", home / "set.parquet"
    )
    if timings.size == "archive":
        timings.measure_command("paper", "--out", home / "paper")
        print((home / "paper/scores.csv").read_text(), file=sys.stderr)  # for docs/paper.md


def measure_api(timings: Timings, first_day: pd.Timestamp, last_day: pd.Timestamp) -> None:
    with flarecast_ops.connect() as ops:
        timings.measure_call("API: forecast", partial(ops.forecast, last_day))
        timings.measure_call("API: training_set", partial(ops.training_set, first_day, last_day))
        cases = ops.training_set(first_day, last_day).dropna(subset="noaa_ar")
        submitted = pd.DataFrame({"valid_date": cases["as_of"], "noaa_ar": cases["noaa_ar"]})
        timings.measure_call(
            "API: submit", partial(ops.submit, "mine", submitted.assign(p_c=0.3, p_m=0.1, p_x=0.01))
        )
        timings.measure_call("API: scores", partial(ops.scores, first_day, last_day))


def measure_sql(timings: Timings) -> None:
    ready_queries = [
        file.read_text() for file in sorted((REPOSITORY_ROOT / "sql/queries").glob("*.sql"))
    ]
    with Database(load_settings()) as database, psycopg.connect(database.url) as connection:
        for view in ("score", "reliability", "head_to_head"):
            timings.add_timing(
                f"view: {view}", measure_median_seconds(connection, f"SELECT * FROM {view}")
            )
        daily_query = "SELECT * FROM forecast_outcome WHERE schedule = 'daily'"
        timings.add_timing(
            "view: forecast_outcome, daily", measure_median_seconds(connection, daily_query)
        )
        timings.add_timing(
            "view: slowest ready query",
            max(measure_median_seconds(connection, query) for query in ready_queries),
        )


def measure_median_seconds(connection: psycopg.Connection, query: str) -> float:
    return statistics.median(measure_seconds(partial(connection.execute, query)) for _ in range(3))


def measure_housekeeping(timings: Timings, home: Path) -> None:
    if timings.size == "month":  # it takes the same time for each day
        timings.measure_command("bulletin --all")
    timings.measure_command("sql", "SELECT count(*) FROM flare")
    timings.measure_command("db url")
    timings.measure_command("subscribers list")
    timings.measure_command("models list")
    timings.measure_command("imports list")
    with Database(load_settings()) as database:
        floors = measure_bare_table_copies(database.url, home / "table")
    timings.floors["`db backup`"], timings.floors["`db restore`"] = floors
    timings.measure_command("db backup", home / "backup")
    timings.measure_command("db restore", home / "backup", "--replace")
    timings.measure_command("imports undo", 1)
    if timings.size == "month":
        timings.measure_command("demo")


def measure_all_features(timings: Timings, data: Path) -> None:
    with create_installation(FLARECAST_FLUX_SCALE="reported") as (home, upstream, _):
        directory, first_day, last_day = prepare_history(timings.size, data, home)
        measure_loading(timings, directory, data)
        measure_forecasting(timings, first_day, last_day)
        measure_reading(timings, first_day, last_day, home)
        measure_sql(timings)
        measure_api(timings, first_day, last_day)
        measure_live_service(timings, upstream)
        measure_housekeeping(timings, home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", choices=["month", "archive", "ten-times"])
    parser.add_argument("--data", type=Path, default=Path("data"))
    arguments = parser.parse_args()
    columns = [Timings(size) for size in arguments.sizes]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for timings in columns:
            measure_all_features(timings, arguments.data)
    finally:  # an interrupted run still prints what it has measured
        print(render_markdown(columns))
    sys.exit(any(timing.missed for column in columns for timing in column.rows.values()))


if __name__ == "__main__":
    main()
