"""Migrating the X-ray flux of release 0.2.0, and undoing that release's imports of it."""

from pathlib import Path

import psycopg
import pytest

from flarecast_ops.db.database import Database
from flarecast_ops.ingestion.imports import undo_imports
from flarecast_ops.settings import Settings
from tests.support.helpers import NOW, query_rows, query_scalar, store_batches

BACKUP_PATH = Path(__file__).with_name("simulated_0.2.0.dump")
FLUX_QUERY = "SELECT * FROM xray_flux WHERE observed_at < '2021-01-01' ORDER BY 1"
FIRST_IMPORT_ID, SECOND_IMPORT_ID = 100, 101


def write_flux_as_release(connection, import_id, first_minute, last_minute, satellite, flux):
    """Upsert flux as release 0.2.0 did, as an import or, without `import_id`, as a feed."""
    first_time, last_time = (
        f"2020-01-01 00:{minute:02}Z" for minute in (first_minute, last_minute)
    )
    if import_id:
        connection.execute(
            f"INSERT INTO imported_file VALUES ({import_id}, 'flux', '', '{{}}', now(), '{{}}');"
            f"INSERT INTO import_span VALUES ({import_id}, 'xray', '[{first_time},{last_time}]')"
        )
    connection.execute(f"SET flarecast.import = '{import_id or ''}'")
    connection.execute(
        f"INSERT INTO xray_flux SELECT generate_series(timestamptz '{first_time}', '{last_time}', "
        f"'1 minute'), '{satellite}', {flux} ON CONFLICT (observed_at) DO UPDATE "
        "SET satellite = excluded.satellite, flux = excluded.flux"
    )
    return connection.execute(FLUX_QUERY).fetchall()


@pytest.mark.parametrize("second_satellite", ["G16", "G17"])
def test_overlapping_flux_imports_can_be_undone(restored_url, second_satellite):
    with psycopg.connect(restored_url) as connection:
        write_flux_as_release(connection, None, 0, 3, "G18", 1.0e-6)
        after_first = write_flux_as_release(connection, FIRST_IMPORT_ID, 2, 9, "G16", 1.1e-6)
        write_flux_as_release(connection, SECOND_IMPORT_ID, 5, 12, second_satellite, 1.2e-6)
        fed_row = write_flux_as_release(connection, None, 9, 9, "G19", 1.15e-6)[9]
    with Database(Settings()) as database:
        undo_imports(database, [SECOND_IMPORT_ID], NOW)
        assert query_rows(database, FLUX_QUERY) == [*after_first[:9], fed_row]
        undo_imports(database, [FIRST_IMPORT_ID], NOW)
        expected_values = [("G18", 1e-6)] * 4 + [("G19", 1.15e-6)]
        assert [row[1:] for row in query_rows(database, FLUX_QUERY)] == expected_values


def test_first_write_after_upgrade_detects_flares_in_migrated_flux(restored_url):
    with Database(Settings()) as database:
        highest_flux = query_scalar(database, "SELECT max(flux) FROM xray_flux")
        store_batches(database)
        assert query_scalar(database, "SELECT max(peak_flux) FROM flare_event") == highest_flux


def test_analysts_view_on_the_flux_survives_the_upgrade(restored_url):
    with psycopg.connect(restored_url) as connection:
        connection.execute("CREATE VIEW my_flux AS SELECT * FROM xray_flux WHERE flux > 1e-6")
        expected_rows = connection.execute("SELECT * FROM my_flux ORDER BY 1").fetchall()
    with Database(Settings()) as database:
        assert query_rows(database, "SELECT * FROM my_flux ORDER BY 1") == expected_rows != []
