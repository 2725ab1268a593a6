import importlib
import pkgutil
import shutil
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import create_engine
from sqlmodel import SQLModel

from flarecast_ops.db import migrations, schema
from flarecast_ops.db.database import Database
from flarecast_ops.db.migrations import NewerSchemaError
from flarecast_ops.settings import Settings
from tests.support.helpers import REPOSITORY_ROOT, query_rows, query_scalar, run_sql

# The definition of each column, constraint and index, without the names of constraints.
SCHEMA_QUERY = """
    WITH app_table AS (
        SELECT oid, relname FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
          AND relname NOT IN ('migration', 'alembic_version')
    )
    SELECT relname, concat_ws(' ', attname, format_type(atttypid, atttypmod),
                              attcollation::regcollation, attnotnull, attidentity)
    FROM app_table JOIN pg_attribute ON attrelid = app_table.oid WHERE attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT relname, pg_get_constraintdef(c.oid)
    FROM app_table JOIN pg_constraint c ON conrelid = app_table.oid WHERE contype <> 'n'
    UNION ALL
    SELECT relname, pg_get_indexdef(indexrelid) FROM app_table JOIN pg_index ON indrelid = app_table.oid
    WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
"""
FUTURE_REVISION_TEMPLATE = """
from alembic import op

revision = "9999"
down_revision = "{head}"

def upgrade():
    op.execute("CREATE TABLE future ()")
"""


def describe_schema(url):
    with psycopg.connect(url) as connection:
        return set(connection.execute(SCHEMA_QUERY))


def load_migration_log(database):
    return dict(query_rows(database, "SELECT name, digest FROM migration"))


def test_migrated_schema_matches_the_table_classes(database, server):
    for module in pkgutil.iter_modules(schema.__path__):
        importlib.import_module(f"{schema.__name__}.{module.name}")
    declared_url = server.create_database()
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(declared_url))
    SQLModel.metadata.create_all(engine)
    engine.dispose()
    assert describe_schema(database.url) == describe_schema(declared_url)


def test_released_migration_scripts_are_unchanged(database):
    """Existing databases have already run these scripts, so a change needs a new migration."""
    lines = Path(__file__).with_name("released.txt").read_text().splitlines()
    expected_digests = dict(line.split() for line in lines)
    assert expected_digests
    assert expected_digests.items() <= load_migration_log(database).items()


def test_every_script_has_an_applied_alembic_revision(database):
    script_names = {path.name for path in (REPOSITORY_ROOT / "sql/migrations").glob("*.sql")}
    assert load_migration_log(database).keys() - {"views"} == script_names
    assert query_scalar(database, "TABLE alembic_version") == max(script_names)[:4]


def test_changed_views_are_recreated_on_opening(database):
    run_sql(database, "DROP VIEW score; UPDATE migration SET digest = 'old' WHERE name = 'views'")
    Database(Settings()).close()
    assert query_scalar(database, "SELECT to_regclass('score')") == "score"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE alembic_version SET version_num = '9999'",
        "INSERT INTO migration VALUES ('9999_future.sql', '')",
    ],
)
def test_database_from_a_newer_release_is_rejected_and_not_modified(database, statement):
    run_sql(database, f"{statement}; UPDATE migration SET digest = 'x'")
    with pytest.raises(NewerSchemaError, match="9999"):
        Database(Settings())
    assert set(load_migration_log(database).values()) == {"x"}


def test_revision_without_a_sql_script_is_logged_for_older_releases(
    database, tmp_path, monkeypatch
):
    """Releases 0.1.0 and 0.2.0 detect a newer database only by an unknown name in `migration`."""
    directory = shutil.copytree(migrations.MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    head = query_scalar(database, "TABLE alembic_version")
    (directory / "versions/9999_future.py").write_text(FUTURE_REVISION_TEMPLATE.format(head=head))
    monkeypatch.setattr(migrations, "MIGRATIONS_DIRECTORY", directory)
    Database(Settings()).close()
    assert query_scalar(database, "SELECT to_regclass('future')") == "future"
    assert "9999_future.sql" in load_migration_log(database)
