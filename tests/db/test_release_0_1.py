"""Compatibility with databases and backups of release 0.1.0.

That release created the backup from simulated data: an imported catalog, a trained model, three
replays, live runs from 2024-06-01 to 06-03, two subscribers, and both sent and queued mail. SWPC's
simulated ≥C and ≥M percentages are 60 and 20 plus the day of the month on which they were issued.
"""

from datetime import date
from pathlib import Path

import psycopg

from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.ingestion.backfill import plan_backfill
from flarecast_ops.settings import Settings
from tests.support.helpers import is_unchanged_by_rebuild, query_rows, run_cli

BACKUP_PATH = Path(__file__).with_name("simulated_0.1.0.dump")
LAST_DAY = to_utc("2024-06-03")
#: For each FROM clause, the columns that the upgrade must not change.
PRESERVED_COLUMNS = {
    "flare": "*",
    "flare_report": "reference_time, onset, catalogue, satellite, goes_class, noaa_ar",
    "region_day": "*",
    "sharp": "*",
    "coverage WHERE source <> 'swpc-forecasts'": "*",
    "model WHERE id <= 2": "id, origin, status, digest, body",
    "issue": "id, mode, schedule, moment, issued_at, model_id, notices",
    "issue_input": "issue_id, noaa_ar, inputs, features, drivers",
    "forecast_outcome WHERE forecaster <> 'swpc' OR scope = 'region'": "forecaster, mode, "
    "schedule, noaa_ar, threshold, valid_from, window_hours, probability, warning, observed",
    "score WHERE period = 'all' AND forecaster = 'flarecast'": "mode, schedule, scope, threshold, "
    "window_hours, cases, events, round(brier::numeric, 9)",
    "outbox": "mailing_key, message_id, state",
}


def load_preserved_rows(url):
    with psycopg.connect(url) as connection:
        return {
            source: sorted(map(str, connection.execute(f"SELECT {columns} FROM {source}")))
            for source, columns in PRESERVED_COLUMNS.items()
        }


def test_upgrade_preserves_stored_data(restored_url):
    rows_before = load_preserved_rows(restored_url)
    assert all(rows_before.values())
    output = run_cli("subscribers", "list").stdout
    assert "duty@example.org" in output
    assert "≥M at 5%" in output
    assert load_preserved_rows(restored_url) == rows_before


def test_replay_after_upgrade_matches_the_live_run_and_a_rebuild(restored_url):
    day = LAST_DAY - DAY
    query = (
        "SELECT noaa_ar, threshold, window_hours, probability FROM forecast_outcome WHERE "
        f"forecaster = 'flarecast' AND schedule = 'daily' AND valid_from = '{day}' "
        "AND mode = '{}' ORDER BY 1, 2, 3"
    )
    run_cli("forecast", "--date", day.date())
    with Database(Settings()) as database:
        live_forecasts = query_rows(database, query.format("live"))
        assert live_forecasts
        assert query_rows(database, query.format("replay")) == live_forecasts
        assert is_unchanged_by_rebuild(database)


def test_upgrade_corrects_the_valid_dates_of_swpc_disk_forecasts(restored_url):
    with Database(Settings()) as database:
        forecasts = query_rows(
            database,
            "SELECT threshold, valid_from::date, probability, observed IS NULL FROM forecast_outcome "
            "WHERE forecaster = 'swpc' AND scope = 'disk' AND lead_day = 1",
        )
    shifted_with_outcome = ("C", date(2024, 6, 2), 0.61, False)
    shifted_without_outcome = ("M", date(2024, 6, 4), 0.23, True)
    unchanged_from_text_product = ("M", date(2024, 5, 25), 0.35, False)
    assert shifted_with_outcome in forecasts
    assert shifted_without_outcome in forecasts
    assert unchanged_from_text_product in forecasts


def test_backfill_after_upgrade_refetches_the_corrected_swpc_days(restored_url):
    requested_intervals = {"swpc-forecasts": (LAST_DAY - 11 * DAY, LAST_DAY)}
    with Database(Settings()) as database, database.read_transaction() as session:
        (chunk,) = plan_backfill(session, requested_intervals, LAST_DAY + DAY + 3 * HOUR)
    assert (chunk.start, chunk.end) == (to_utc("2024-05-27"), LAST_DAY)
