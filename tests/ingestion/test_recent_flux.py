"""Long transactions against the flux monitor: none of them may hold a lock that it needs."""

import subprocess
from dataclasses import replace

import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.db.cluster import find_postgres_installations
from flarecast_ops.db.database import Database
from flarecast_ops.ingestion.feeds import FetchResult, store_fetch_results
from flarecast_ops.ingestion.imports import import_files, undo_imports
from flarecast_ops.ingestion.recent_flux import RECENT_DURATION
from flarecast_ops.ingestion.writer import ObservationWriter
from flarecast_ops.service.flux_monitor import check_flux
from flarecast_ops.sources.parsers.tables import ImportOptions
from flarecast_ops.sources.registry import XRAY_FLUX_FEED
from tests.support.flux import make_flare_curve, make_readings, store_flux_frame
from tests.support.helpers import NOW, make_flare_batch, query_rows, query_scalar, run_cli, run_sql

#: An X5 whose peak is the newest published minute at NOW.
X5_FLARE = make_flare_curve(NOW - 43 * MINUTE, 5e-4)
PUBLISHED_READINGS = X5_FLARE[:41]
EVENTS_QUERY = "SELECT id, peak_flux, end_time FROM flare_event ORDER BY id"
READINGS_QUERY = "SELECT * FROM xray_reading ORDER BY observed_at, satellite"


@pytest.fixture
def import_readings(tmp_path):
    """Return a function that imports each frame as a file, and returns the files' reports."""

    def write_and_import(database, *frames):
        paths = [tmp_path / f"flux_{index}.csv" for index in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            frame.rename(columns={"observed_at": "time"}).to_csv(path, index=False)
        result = import_files(database, paths, ImportOptions(NOW))
        assert result.errors == []
        return result.files

    return write_and_import


@pytest.fixture
def poll_monitor(database, settings, upstream, mailbox, monkeypatch):
    """Return a function that polls an X5 and counts the alerts sent. It fails if it must wait."""
    upstream.now = NOW
    upstream.sun = replace(make_flare_batch((NOW - DAY, "C1.0", None)), xray=X5_FLARE)
    run_cli("subscribers", "add", "duty@example.org", "--on-flare", "X1")
    run_sql(database, f"UPDATE subscriber SET flares_since = '{NOW - DAY}'")

    def poll():
        with monkeypatch.context() as patch:
            patch.setenv("PGOPTIONS", "-c lock_timeout=2s")
            with Database(settings()) as monitor_database:
                assert check_flux(monitor_database, settings(), lambda: NOW) is None
        return query_scalar(database, "SELECT count(*) FROM outbox WHERE state = 'sent'")

    return poll


@pytest.fixture
def poll_during_write(poll_monitor, monkeypatch):
    """Return a function that makes the next writer poll once its derived tables are refreshed."""
    refresh, alert_counts = ObservationWriter.refresh_derived_tables, []

    def refresh_and_poll(writer):
        refresh(writer)
        if not alert_counts:
            alert_counts.append(poll_monitor())

    def install_hook():
        monkeypatch.setattr(ObservationWriter, "refresh_derived_tables", refresh_and_poll)
        return alert_counts

    return install_hook


def test_alert_is_sent_during_import_of_the_same_minutes(
    database, import_readings, poll_during_write
):
    alert_counts = poll_during_write()
    earlier_readings = make_readings(NOW - 3 * HOUR, [1e-6] * 10)
    import_readings(database, earlier_readings, PUBLISHED_READINGS)
    assert alert_counts == [1]
    assert query_scalar(database, "SELECT count(*) FROM xray_flux") == 10 + 41


def test_alert_is_sent_during_undo_and_the_polled_minutes_remain(
    database, import_readings, poll_during_write
):
    (report,) = import_readings(database, make_readings(NOW - 2 * HOUR, [1e-6] * 110))
    store_flux_frame(database, PUBLISHED_READINGS[:5])
    alert_counts = poll_during_write()
    undo_imports(database, [report.import_id], NOW)
    assert alert_counts == [1]
    query = "SELECT flux FROM xray_reading WHERE satellite = 'G18' ORDER BY observed_at"
    stored_fluxes = [flux for (flux,) in query_rows(database, query)]
    assert stored_fluxes == pytest.approx(PUBLISHED_READINGS["flux"].tolist())


def test_alert_is_sent_while_feeds_store_the_same_minutes(database, poll_during_write):
    """`backfill` and the hourly ingestion share this write path."""
    alert_counts = poll_during_write()
    result = FetchResult(XRAY_FLUX_FEED, [Batch("flux", xray=PUBLISHED_READINGS[:35])])
    store_fetch_results(database, [result], NOW)
    assert alert_counts == [1]


def test_alert_is_sent_while_the_tables_of_a_replay_are_locked(database, poll_monitor):
    with database.write_transaction() as session:
        session.connection().exec_driver_sql(
            "LOCK forecast, issue, issue_input, track, tally, revision, region_history "
            "IN EXCLUSIVE MODE"
        )
        assert poll_monitor() == 1


def test_alert_is_sent_during_backup(database, poll_monitor):
    # More than a pipe holds, so that pg_dump stops in mid-table until its output is read.
    store_flux_frame(database, make_readings(NOW - 30 * DAY, [1e-6] * 5000))
    pg_dump = max(find_postgres_installations().items())[1] / "pg_dump"
    with subprocess.Popen([pg_dump, database.url], stdout=subprocess.PIPE) as process:
        while not process.stdout.readline().startswith(b"COPY public.xray_reading"):
            assert process.poll() is None
        assert poll_monitor() == 1
        process.kill()


def test_flare_across_the_start_of_recent_flux_is_one_event(new_database, import_readings):
    database, expected_database = new_database(), new_database()
    readings = make_flare_curve(NOW - RECENT_DURATION - 35 * MINUTE)
    (report,) = import_readings(database, readings)
    store_flux_frame(expected_database, readings)
    assert query_rows(database, EVENTS_QUERY) == query_rows(expected_database, EVENTS_QUERY) != []
    undo_imports(database, [report.import_id], NOW)
    assert query_rows(database, EVENTS_QUERY) == query_rows(database, READINGS_QUERY) == []


def test_undo_reapplies_recent_readings_except_those_a_feed_revised(database, import_readings):
    start = NOW - HOUR
    store_flux_frame(database, make_readings(start, [1.0e-6]))
    first, second = import_readings(
        database, make_readings(start, [1.1e-6] * 4), make_readings(start, [1.2e-6] * 3)
    )
    store_flux_frame(database, make_readings(start + MINUTE, [1.3e-6]))
    query = "SELECT array_agg(flux ORDER BY observed_at) FROM xray_reading"
    undo_imports(database, [first.import_id], NOW)
    assert query_scalar(database, query) == [1.2e-6, 1.3e-6, 1.2e-6]
    undo_imports(database, [second.import_id], NOW)
    assert query_scalar(database, query) == [1.0e-6, 1.3e-6]


def test_repeated_import_of_recent_readings_is_a_duplicate(database, import_readings):
    (first,) = import_readings(database, PUBLISHED_READINGS)
    (second,) = import_readings(database, PUBLISHED_READINGS)
    assert (second.is_duplicate, second.import_id) == (True, first.import_id)


def test_import_of_recent_readings_updates_the_daily_background(database, import_readings):
    day = NOW.floor("D") - 2 * DAY
    import_readings(database, make_readings(day, [6e-7] * 1500))
    rows = query_rows(database, "SELECT date, flux FROM xray_background")
    assert rows == [(day.date(), pytest.approx(6e-7))]


def test_undo_revalidates_the_readings_next_to_an_import(database, import_readings):
    start = NOW - 30 * DAY
    (report,) = import_readings(database, make_readings(start, [1e-6] * 30))
    store_flux_frame(database, make_readings(start + 30 * MINUTE, [3e-4]))
    assert query_scalar(database, "SELECT count(*) FROM xray_reading WHERE NOT selected") == 1
    undo_imports(database, [report.import_id], NOW)
    assert query_rows(database, "SELECT selected FROM xray_reading") == [(True,)]
