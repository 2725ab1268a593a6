"""Database connections, transactions and advisory locks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import psycopg
from psycopg.errors import DuplicateTable, InsufficientPrivilege, ReadOnlySqlTransaction
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session as Session  # re-exported for modules that must not import SQLModel

from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.cluster import MIN_POSTGRES_VERSION, Cluster
from flarecast_ops.db.migrations import is_upgrade_needed, upgrade_schema
from flarecast_ops.db.query import (
    create_driver_engine,
    execute_sql,
    get_driver_connection,
    query_scalar,
)
from flarecast_ops.db.read_pool import ReadPool
from flarecast_ops.db.schema.service import Installation
from flarecast_ops.errors import UnavailableError, UsageError
from flarecast_ops.settings import Settings

_SESSION_SETTINGS_SQL = """
SET timezone = 'UTC'; SET datestyle = 'ISO'; SET extra_float_digits = 1; SET jit = off;
SET work_mem = '64MB'; SET client_min_messages = warning;
SET idle_in_transaction_session_timeout = '30min'
"""


class DatabaseNotFoundError(UsageError):
    """The settings point to a location that has no flarecast-ops database."""


def resolve_database_url(settings: Settings, *, create_if_missing: bool = True) -> str:
    """Return `settings.database_url` or, if it is unset, start the private cluster and return its URL.

    Raises:
        DatabaseNotFoundError: There is no private cluster, and `create_if_missing` is false.
    """
    if settings.database_url:
        return settings.database_url.get_secret_value().replace("+psycopg://", "://", 1)
    cluster = Cluster(settings.home)
    if not (create_if_missing or cluster.data_directory.exists()):
        detail, demo_home = f"in {settings.home}", settings.home / "demo"
        if Cluster(demo_home).data_directory.exists():
            detail += f"; to use the demo's, set FLARECAST_HOME={demo_home}"
        raise _build_not_found_error(detail, "FLARECAST_HOME")
    cluster.start()
    return cluster.url


def require_schema(connection: psycopg.Connection[Any]) -> None:
    """Raise DatabaseNotFoundError unless the database has the flarecast-ops tables."""
    if connection.execute("SELECT to_regclass('installation')").fetchone() == (None,):
        raise _build_not_found_error(
            f"'{connection.info.dbname}' has no flarecast-ops tables",
            "FLARECAST_DATABASE_URL and FLARECAST_HOME",
        )


def _build_not_found_error(detail: str, setting_names: str) -> DatabaseNotFoundError:
    return DatabaseNotFoundError(
        f"There is no database here ({detail}). Check {setting_names}. In a new installation, "
        "the first run, import or backfill creates the database."
    )


def strip_password(url: str) -> str:
    url = re.sub(r"^([^/]*//[^:/@]*):[^/]*@", r"\1@", url)
    return re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", url).rstrip("?&")


def open_connection(url: str) -> psycopg.Connection[Any]:
    """Connect to `url` and apply the session settings.

    Raises:
        UsageError: `url` is malformed, or the server is older than MIN_POSTGRES_VERSION.
        UnavailableError: The connection failed.
    """
    try:
        connection = psycopg.connect(
            url, connect_timeout=10, prepare_threshold=None, autocommit=True
        )
    except psycopg.ProgrammingError:  # not chained, because its message may contain the password
        raise UsageError("Bad setting FLARECAST_DATABASE_URL: not a PostgreSQL URL.") from None
    except psycopg.OperationalError as error:
        raise _build_unavailable_error(error) from None
    major_version = connection.info.server_version // 10_000
    if major_version < MIN_POSTGRES_VERSION:
        connection.close()
        raise UsageError(
            f"The database server is PostgreSQL {major_version}; version {MIN_POSTGRES_VERSION} "
            "or newer is required."
        )
    connection.execute(_SESSION_SETTINGS_SQL)
    connection.autocommit = False
    return connection


def _build_unavailable_error(error: BaseException) -> UnavailableError:
    cause = str(error).strip().partition("\n")[0]
    return UnavailableError(
        f"The database is not available ({cause}). Check the server and FLARECAST_DATABASE_URL, "
        "then run the command again."
    )


def _unwrap_driver_error(error: DBAPIError | psycopg.Error) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error


class Database:
    """A connection pool to a database, which it migrates on opening. Use it as a context manager.

    Read-only callers pass `create_if_missing=False`, so that a mistyped setting raises
    DatabaseNotFoundError instead of creating an empty database.
    """

    def __init__(
        self, settings: Settings, *, simulated: bool = False, create_if_missing: bool = True
    ) -> None:
        self.url = resolve_database_url(settings, create_if_missing=create_if_missing)
        self._read_pools: list[ReadPool] = []
        # The feeds are fetched concurrently, each with a connection.
        self._engine = create_driver_engine(lambda: open_connection(self.url), pool_size=10)
        try:
            installation = self._ensure_installation(settings, simulated, create_if_missing)
        except BaseException:
            self.close()
            raise
        self.flux_scale = installation.flux_scale
        self.simulated = installation.simulated

    def _ensure_installation(
        self, settings: Settings, simulated: bool, create_if_missing: bool
    ) -> Installation:
        """Upgrade the schema if necessary, and return the `installation` row, creating it if absent."""
        with self.read_transaction() as session:
            if not create_if_missing:
                require_schema(get_driver_connection(session))
            installation = None if is_upgrade_needed(session) else session.get(Installation, True)
        if installation is None:
            with self.write_transaction() as session:
                upgrade_schema(session)
                installation = session.get(Installation, True) or Installation(
                    flux_scale=settings.flux_scale or "true", simulated=simulated
                )
                session.add(installation)
        if settings.flux_scale not in (None, installation.flux_scale):
            raise UsageError(
                f"FLARECAST_FLUX_SCALE is '{settings.flux_scale}', but this database was created "
                f"with the '{installation.flux_scale}' flux scale. Unset it, or use another "
                "FLARECAST_HOME or FLARECAST_DATABASE_URL."
            )
        return installation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()
        for pool in self._read_pools:
            pool.close()

    def open_read_pool(self, size: int, statement_timeout_seconds: float) -> ReadPool:
        """Open a separate read-only pool, which is closed with this one."""
        pool = ReadPool(lambda: open_connection(self.url), size, statement_timeout_seconds)
        self._read_pools.append(pool)
        return pool

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Open a transaction without an advisory lock, for tables that have their own locking.

        Raises:
            UnavailableError: The connection failed, or the server aborted the statement.
            UsageError: The role lacks a privilege, or the database is read-only or has a conflicting
                table.
        """
        try:
            with Session(self._engine, expire_on_commit=False) as session, session.begin():
                try:
                    yield session
                except BaseException as error:
                    # Cancellation or a timeout can interrupt a query. A rollback would then
                    # fail, and its error would mask the original one.
                    if not isinstance(error, Exception):
                        session.invalidate()
                    raise
        except (DBAPIError, psycopg.Error) as error:
            cause = _unwrap_driver_error(error)
            if isinstance(cause, psycopg.OperationalError):
                raise _build_unavailable_error(cause) from None
            if isinstance(cause, InsufficientPrivilege | DuplicateTable | ReadOnlySqlTransaction):
                raise UsageError(
                    f"The database rejected a statement: {cause.diag.message_primary}. For this "
                    "command, FLARECAST_DATABASE_URL must name a dedicated database and its owner."
                ) from None
            raise

    @contextmanager
    def read_transaction(self) -> Iterator[Session]:
        """Open a read-only transaction on a single snapshot."""
        with self.transaction() as session:
            execute_sql(session, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield session

    @contextmanager
    def write_transaction(self, lock: str = "write") -> Iterator[Session]:
        """Open a transaction that holds the advisory lock named `lock`, waiting until it is free."""
        with self.transaction() as session:
            acquire_advisory_lock(session, lock)
            yield session

    @contextmanager
    def acquire_job_lock(self, job: str, *, wait: bool = True) -> Iterator[bool]:
        """Hold the advisory lock of `job` on a separate connection, across many transactions.

        Yields:
            Whether the lock was acquired, which is always true with `wait`.
        """
        with self.transaction() as session:
            execute_sql(session, "SET LOCAL idle_in_transaction_session_timeout = 0")
            yield acquire_advisory_lock(session, job, wait=wait)


def acquire_advisory_lock(session: Session, name: str, *, wait: bool = True) -> bool:
    """Acquire the lock `name` until the transaction ends, and return whether it was acquired."""
    function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
    statement = f"SELECT {function}(hashtext(%(name)s))"
    return query_scalar(session, statement, name=f"flarecast {name}") is not False


@dataclass(frozen=True)
class ChangeSummary:
    """The number of rows that a statement changed, and the range of their timestamps."""

    row_count: int = 0
    min_time: datetime | None = None
    max_time: datetime | None = None

    @property
    def intervals(self) -> list[Interval]:
        """The time range as a list of one interval, or an empty list if there is none."""
        if self.min_time and self.max_time:
            return [(to_utc(self.min_time), to_utc(self.max_time))]
        return []


@contextmanager
def use_savepoint(session: Session) -> Iterator[None]:
    """Roll back only the enclosed statements if an exception is raised.

    Raises:
        UsageError: A row violated a constraint, or had a value that is invalid for its column.
    """
    try:
        with get_driver_connection(session).transaction():
            yield
    except (DBAPIError, psycopg.Error) as error:
        cause = _unwrap_driver_error(error)
        if isinstance(cause, psycopg.DataError | psycopg.IntegrityError):
            detail = cause.diag.message_primary
            raise UsageError(f"the database rejected its rows: {detail}") from None
        raise


@contextmanager
def run_readonly_query(
    database: Database, query: str
) -> Iterator[tuple[list[str], psycopg.Cursor[Any]]]:
    """Run a user's query in a read-only transaction that is always rolled back.

    Yields:
        The column names, and a cursor over the rows.

    Raises:
        UsageError: `query` is invalid, writes, or has more than one statement.
    """
    with database.read_transaction() as session:
        connection = get_driver_connection(session)
        connection.execute("SELECT")  # after its first query, a transaction cannot become writable
        try:
            # A server-side cursor accepts only one query: no COPY, DO, SET or second statement.
            is_utility_statement = query.lstrip().lower().startswith(("explain", "show"))
            with connection.cursor("" if is_utility_statement else "query") as cursor:
                if isinstance(cursor, psycopg.ServerCursor):
                    cursor.itersize = 10_000
                    connection.execute("SET LOCAL cursor_tuple_fraction = 1")
                    cursor.execute(query)
                else:
                    cursor.execute(
                        query, binary=True
                    )  # binary mode also accepts only one statement
                yield [column.name for column in cursor.description or []], cursor
            # Some writes pass the read-only check, such as EXPLAIN ANALYZE CREATE TABLE AS.
            connection.rollback()
        except psycopg.Error as error:
            if connection.closed:
                raise
            cause = error.diag.message_primary or error
            raise UsageError(f"{cause}. `sql` runs one read-only query.") from None
