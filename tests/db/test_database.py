import signal
from contextlib import suppress

import psycopg
import pytest

from flarecast_ops.db.database import (
    Database,
    DatabaseNotFoundError,
    run_readonly_query,
    strip_password,
)
from flarecast_ops.errors import UsageError
from flarecast_ops.settings import Settings
from tests.support.helpers import (
    REPOSITORY_ROOT,
    make_summary_batch,
    query_rows,
    query_scalar,
    run_cli,
    run_sql,
    store_batches,
)


def test_flux_scale_defaults_to_the_stored_value(new_database):
    new_database(flux_scale="reported")
    with Database(Settings()) as database:
        assert database.flux_scale == "reported"


def test_conflicting_flux_scale_is_rejected(new_database):
    new_database(flux_scale="reported")
    with pytest.raises(UsageError, match="'reported'"):
        Database(Settings(flux_scale="true"))


def test_opening_without_create_if_missing_creates_no_tables(server):
    url = server.create_database()
    with pytest.raises(DatabaseNotFoundError):
        Database(Settings(database_url=url), create_if_missing=False)
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount == 0


def test_cancellation_while_waiting_for_a_job_lock_propagates_and_releases_it(database):
    class CancelledError(BaseException):
        """Like the exception that Prefect's signal handler raises on cancellation or timeout."""

    def raise_cancelled(*_):
        raise CancelledError

    previous_handler = signal.signal(signal.SIGALRM, raise_cancelled)
    try:
        with database.acquire_job_lock("ingest"), pytest.raises(CancelledError):
            signal.alarm(1)
            with database.acquire_job_lock("ingest"):
                pass
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
    with database.acquire_job_lock("ingest") as is_acquired:
        assert is_acquired


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://me:p%40ss@db:5432/x", "postgresql://me@db:5432/x"),
        ("postgresql:///x?password=p&host=db", "postgresql:///x?host=db"),
    ],
)
def test_strip_password(url, expected):
    assert strip_password(url) == expected


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM summary",
        "SELECT 1; DELETE FROM region_day",
        "COMMIT; DELETE FROM region_day",
        "SHOW timezone; COMMIT; DELETE FROM region_day",
        "WITH deleted AS (DELETE FROM region_day RETURNING 1) SELECT * FROM deleted",
        "EXPLAIN ANALYZE DELETE FROM region_day",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "SELECT * INTO copied FROM region_day",
        "SELECT nextval('model_id_seq')",
    ],
)
def test_readonly_query_rejects_writes(database, query):
    store_batches(database, make_summary_batch("2024-05-10", (13664, 30, 900)))
    with pytest.raises(UsageError), run_readonly_query(database, query) as (_, cursor):
        list(cursor)
    assert query_scalar(database, "SELECT count(*) FROM region_day") == 1
    assert query_scalar(database, "SELECT to_regclass('copied')") is None


@pytest.mark.parametrize(
    "query", ["EXPLAIN ANALYZE CREATE TABLE copied AS SELECT 1", "SELECT lo_create(0)"]
)
def test_readonly_query_rolls_back_writes_that_postgresql_allows(database, query):
    with suppress(UsageError), run_readonly_query(database, query) as (_, cursor):
        list(cursor)
    assert query_rows(database, "SELECT oid FROM pg_largeobject_metadata") == []
    assert query_scalar(database, "SELECT to_regclass('copied')") is None


def test_documented_analyst_role_has_read_only_access_without_subscribers(replayed, monkeypatch):
    grants = (REPOSITORY_ROOT / "docs/sql.md").read_text().split("```sql")[1].split("```")[0]
    run_sql(replayed, grants)
    monkeypatch.setenv("FLARECAST_DATABASE_URL", replayed.url.replace("flarecast@", "analyst@"))
    assert "mcintosh" in run_cli("sql", "SELECT * FROM head_to_head").stdout
    for arguments in (["sql", "SELECT * FROM subscriber"], ["forecast", "--date", "2022-04-02"]):
        postgres_error = "permission denied"
        assert postgres_error in run_cli(*arguments, expected_exit_code=2).stderr


def test_sql_command_escapes_spreadsheet_formulas_in_csv(database):
    query = "SELECT '=1+1' AS a, -1.5 AS b, '5%' LIKE '%' AS c, NULL AS d;"
    assert run_cli("sql", query, "--csv").stdout == "a,b,c,d\n'=1+1,-1.5,True,\n"
