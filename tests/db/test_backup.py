import stat
from types import SimpleNamespace

import psycopg
import pytest

from flarecast_ops.db.backup import create_backup, restore_backup
from flarecast_ops.db.database import Database, DatabaseNotFoundError
from flarecast_ops.errors import UsageError
from flarecast_ops.settings import Settings
from tests.support.helpers import (
    NOW,
    compute_table_digests,
    make_summary_batch,
    run_cli,
    run_sql,
    store_batches,
)


@pytest.fixture(scope="module")
def backup(_replayed_template, server, tmp_path_factory):
    """Return the `path` of a backup of the replayed database, and that database's `digests`."""
    path, url = (
        tmp_path_factory.mktemp("backup") / "flarecast.dump",
        server.create_database("replayed"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARECAST_DATABASE_URL", url)
        run_cli("db", "backup", path)
    with Database(Settings(database_url=url)) as database:
        digests = compute_table_digests(database)
    server.drop_database(url)
    return SimpleNamespace(path=path, digests=digests)


@pytest.fixture
def populated_database(new_database):
    database = new_database(flux_scale="reported")
    store_batches(database, make_summary_batch("2024-05-10", (13664, 30, 900)))
    return database


def test_backup_is_readable_only_by_its_owner(backup):
    assert stat.S_IMODE(backup.path.stat().st_mode) == 0o600


def test_restore_into_an_empty_database_gives_a_working_copy(backup, database):
    run_cli("db", "restore", backup.path)
    assert compute_table_digests(database) == backup.digests
    assert "SIMULATED" in run_cli("forecast", "--date", "2022-04-02").stdout


def test_restore_over_data_requires_replace(backup, populated_database):
    digests_before = compute_table_digests(populated_database)
    assert "--replace" in run_cli("db", "restore", backup.path, expected_exit_code=2).stderr
    assert compute_table_digests(populated_database) == digests_before


def test_restore_with_replace_overwrites_data(backup, populated_database):
    run_cli("db", "restore", backup.path, "--replace")
    assert compute_table_digests(populated_database) == backup.digests


def test_restore_of_a_truncated_backup_changes_nothing(backup, populated_database, tmp_path):
    content, truncated_path = backup.path.read_bytes(), tmp_path / "truncated.dump"
    truncated_path.write_bytes(content[: len(content) // 2])
    digests_before = compute_table_digests(populated_database)
    result = run_cli("db", "restore", truncated_path, "--replace", expected_exit_code=2)
    assert truncated_path.name in result.stderr
    assert compute_table_digests(populated_database) == digests_before


def test_restore_rejects_a_backup_from_a_newer_release(database, new_database, tmp_path):
    run_sql(database, "INSERT INTO migration VALUES ('9999_future.sql', '')")
    create_backup(database.url, tmp_path / "newer.dump")
    with pytest.raises(UsageError, match="9999_future"):
        restore_backup(new_database().url, tmp_path / "newer.dump", now=NOW)


def test_backup_does_not_overwrite_a_file_of_another_type(database, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("original")
    with pytest.raises(UsageError, match=path.name):
        create_backup(database.url, path)
    assert path.read_text() == "original"


def test_backup_of_a_database_without_the_schema_creates_no_tables(server, tmp_path):
    url = server.create_database()
    with pytest.raises(DatabaseNotFoundError):
        create_backup(url, tmp_path / "nightly.dump")
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount == 0
