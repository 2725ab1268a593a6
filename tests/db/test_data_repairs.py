"""Migration 0015, on the backup of release 0.2.0 with wrong values added as it stored them."""

from pathlib import Path

import psycopg
import pytest

from flarecast_ops.db.database import Database
from flarecast_ops.features.history_table import rebuild_history_if_requested
from flarecast_ops.ingestion.imports import undo_imports
from flarecast_ops.settings import Settings
from tests.support.helpers import NOW, query_rows, query_scalar

BACKUP_PATH = Path(__file__).with_name("simulated_0.2.0.dump")
IMPORT_ID = 100


def build_series_sql(name, rows, *, is_peer, scope="disk"):
    """Return SQL that stores ≥C forecasts from a query of (valid_from, issued_at, noaa_ar)."""
    mode = "live" if is_peer else "replay"
    return f"""
        WITH series AS (
            INSERT INTO track (forecaster, mode, schedule, scope, threshold, window_hours, lead_day, peer)
            VALUES ('{name}', '{mode}', 'daily', '{scope}', 'C', 24, 1, {is_peer}) RETURNING id
        )
        INSERT INTO forecast (track_id, valid_from, issued_at, noaa_ar, probability, observed, permanent)
        SELECT id, valid_from::timestamptz, issued_at::timestamptz, noaa_ar::integer, 0.5, false, false
        FROM series, ({rows}) rows (valid_from, issued_at, noaa_ar);
    """


def execute_before_upgrade(url, script):
    with psycopg.connect(url, options="-c timezone=UTC") as connection:
        connection.execute(script)


def test_shared_name_is_split_and_late_peer_rows_become_undoable_replays(restored_url):
    peer_rows = "VALUES ('2024-05-01', '2024-04-30', NULL), ('2024-05-02', '2026-01-01', NULL)"
    execute_before_upgrade(
        restored_url,
        build_series_sql("mine", "VALUES ('2024-05-02', NULL, NULL)", is_peer=False)
        + f"INSERT INTO imported_file VALUES ({IMPORT_ID}, 'peer.csv', '', '{{}}', now(), '{{}}');"
        + f"SET flarecast.import = {IMPORT_ID};"
        + build_series_sql("mine", peer_rows, is_peer=True),
    )
    query = (
        "SELECT forecaster, mode, extract(day FROM valid_from) FROM forecast_outcome "
        "WHERE forecaster LIKE 'mine%' ORDER BY 1, 2"
    )
    submitted_row = ("mine-local", "replay", 2)
    with Database(Settings()) as database:
        assert query_rows(database, query) == [
            ("mine", "live", 1),
            ("mine", "replay", 2),
            submitted_row,
        ]
        undo_imports(database, [IMPORT_ID], NOW)
        assert query_rows(database, query) == [submitted_row]


def test_submitted_four_digit_region_is_expanded_and_scored_again(restored_url):
    flaring_case = (
        "SELECT onset::date, NULL, noaa_ar - 10000 FROM flare "
        "WHERE noaa_ar > 10000 AND peak_flux >= 1e-6 LIMIT 1"
    )
    execute_before_upgrade(
        restored_url, build_series_sql("mine", flaring_case, is_peer=False, scope="region")
    )
    query = "SELECT noaa_ar > 10000, observed FROM forecast_outcome WHERE forecaster = 'mine'"
    with Database(Settings()) as database:
        assert query_rows(database, query) == [(True, True)]


@pytest.mark.parametrize(
    ("first_area", "longitude", "last_area", "expected_outcome"),
    [(600, 0, 600, None), (20, 0, 20, False), (600, 85, 20, False)],
)
def test_gap_between_large_spots_loses_its_coverage(
    restored_url, first_area, longitude, last_area, expected_outcome
):
    gap = "'{[2021-03-06, 2021-04-05)}'::tstzmultirange"
    execute_before_upgrade(
        restored_url,
        f"""
        INSERT INTO summary VALUES ('2021-03-05', 'table'), ('2021-04-05', 'table');
        INSERT INTO region_day (date, noaa_ar, area, longitude)
        VALUES ('2021-03-05', 12800, {first_area}, {longitude}), ('2021-04-05', 12810, {last_area}, 0);
        INSERT INTO claim (source, kind, origin, spans, silences)
        VALUES ('ncei', 'flares', 'digest', '{{}}', {gap});
        INSERT INTO coverage (source, kind, spans) VALUES ('ncei', 'flares', {gap});
        """
        + build_series_sql("mine", "VALUES ('2021-03-20', NULL, NULL)", is_peer=False),
    )
    with Database(Settings()) as database:
        outcome_query = "SELECT observed FROM forecast_outcome WHERE forecaster = 'mine'"
        assert query_scalar(database, outcome_query) is expected_outcome
        label_query = "SELECT peak_flux > 0 FROM window_peak(NULL, '2021-03-20', 24)"
        assert query_scalar(database, label_query) is expected_outcome


def test_history_is_recomputed_across_a_short_gap(restored_url):
    execute_before_upgrade(
        restored_url,
        """
        UPDATE coverage SET spans = spans - '{[2024-06-01 10:00, 2024-06-01 10:30)}'
        WHERE kind <> 'fetched';
        UPDATE region_history SET chis1d = NULL WHERE as_of = '2024-06-01 12:00';
        """,
    )
    query = "SELECT count(chis1d) FROM region_history WHERE as_of = '2024-06-01 12:00'"
    with Database(Settings()) as database:
        assert query_scalar(database, query) == 0
        with database.write_transaction() as session:
            rebuild_history_if_requested(session)
        assert query_scalar(database, query) > 0
