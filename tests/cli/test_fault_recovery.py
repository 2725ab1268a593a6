"""Rerunning an interrupted command gives the same database as an uninterrupted run.

FAULT_TRIALS and FAULT_SEED make a longer or a different run.
"""

import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from flarecast_ops.core.time import get_current_time, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.notifications.subscribers import add_subscriber
from tests.support.helpers import (
    REPOSITORY_ROOT,
    compute_table_digests,
    long_test,
    query_rows,
    query_scalar,
    run_cli,
    simulate_recent_observations,
    write_import_files,
)

TRIAL_COUNT = int(os.environ.get("FAULT_TRIALS", "1"))
SEED = os.environ.get("FAULT_SEED", "")


def run_with_fault(fault, round_trip_index, *arguments):
    command = [
        sys.executable,
        "-m",
        "tests.support.faults",
        fault,
        str(round_trip_index),
        *map(str, arguments),
    ]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, timeout=300)


def count_round_trips(*arguments):
    result = run_with_fault("kill", 0, *arguments)
    assert result.returncode == 0, result.stderr
    return int(result.stdout.split()[-1])


def kill_at_random_points(round_trip_count, *arguments):
    """Yield after each killed run. A later run has less work left, so it may finish before its kill."""
    points = random.Random(f"{arguments[0]}{SEED}").sample(
        range(round_trip_count // 8, round_trip_count * 9 // 10), TRIAL_COUNT
    )
    for trial, round_trip_index in enumerate(sorted(points)):
        exit_code = run_with_fault("kill", round_trip_index, *arguments).returncode
        assert exit_code == -signal.SIGKILL or (trial and exit_code == 0)
        yield


def run_twice_concurrently(*arguments):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run_cli(*arguments), range(2)))


@pytest.fixture
def files(tmp_path):
    return write_import_files(
        simulate_sun(to_utc("2022-06-01"), to_utc("2022-08-01"), seed=5), tmp_path / "files"
    )


@pytest.mark.parametrize(
    "command",
    [
        "import FILES",
        pytest.param("train --until 2022-07-01", marks=long_test),
        pytest.param("forecast --date 2022-04-05", marks=long_test),
        pytest.param("replay --from 2022-01-01 --to 2022-01-10", marks=long_test),
        pytest.param("backfill --from 2021-03-01 --to 2021-03-03", marks=long_test),
    ],
)
def test_killed_command_completes_when_rerun_concurrently(
    replayed, new_database, upstream, sun, files, command
):
    upstream.sun = sun
    arguments = command.replace("FILES", str(files)).split()
    before = compute_table_digests(replayed)
    round_trip_count = count_round_trips(*arguments)
    assert compute_table_digests(replayed) != before
    database = new_database("replayed")
    for _ in kill_at_random_points(round_trip_count, *arguments):
        partial_runs_query = (
            "SELECT count(*) FROM issue_input i WHERE 9 > (SELECT count(*) FROM forecast f "
            "WHERE f.issue_id = i.issue_id AND f.noaa_ar IS NOT DISTINCT FROM i.noaa_ar)"
        )
        assert query_scalar(database, partial_runs_query) == 0
    run_twice_concurrently(*arguments)
    assert compute_table_digests(database) == compute_table_digests(replayed)


@long_test
def test_killed_live_cycle_completes_when_rerun_concurrently(database, new_database, upstream):
    upstream.now = get_current_time()
    upstream.sun = simulate_recent_observations(upstream.now, days=8)
    round_trip_count = count_round_trips("run")
    interrupted_database = new_database()
    list(kill_at_random_points(round_trip_count // 2, "run"))
    run_twice_concurrently("run")
    daily_query = (
        "SELECT noaa_ar, threshold, window_hours, probability FROM forecast_outcome WHERE "
        "forecaster = 'flarecast' AND schedule = 'daily' AND valid_from = '{}' ORDER BY 1, "
        "2, 3"
    )
    for query in (daily_query.format(upstream.now.floor("D")), "SELECT * FROM flare ORDER BY 1"):
        assert query_rows(interrupted_database, query) == query_rows(database, query) != []


@long_test
def test_kill_during_delivery_repeats_at_most_one_message(replayed, mailbox, monkeypatch):
    recipients = [f"reader{index}@example.org" for index in range(20)]
    with replayed.write_transaction() as session:
        for address in recipients:
            add_subscriber(session, address)
    arguments = ["bulletin", "--date", "2022-03-10", "--send"]
    process = subprocess.Popen([sys.executable, "-m", "flarecast_ops", *arguments])
    mailbox.on_message = lambda: process.kill() if len(mailbox.received) == 7 else None
    assert process.wait(120) == -signal.SIGKILL
    run_twice_concurrently(*arguments)
    deliveries = {(str(message["To"]), message["Message-ID"]) for message in mailbox.messages}
    assert sorted(address for address, _ in deliveries) == sorted(recipients)
    assert len(mailbox.received) <= len(recipients) + 3  # one for each SMTP connection


@long_test
def test_database_shutdown_gives_one_error_line_and_a_rerun_completes(
    database, files, monkeypatch, settings
):
    round_trip_count = count_round_trips("import", files)
    monkeypatch.delenv("FLARECAST_DATABASE_URL")
    for round_trip_index in random.Random(SEED).sample(
        range(round_trip_count // 2, round_trip_count * 9 // 10), TRIAL_COUNT
    ):
        result = run_with_fault("stop-server", round_trip_index, "import", files)
        assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
        assert result.stderr.splitlines()[-1].startswith("Error: The database is not available")
    run_cli("import", files)
    with Database(settings()) as private_database:
        assert compute_table_digests(private_database) == compute_table_digests(database)
