"""A small pool of read-only connections, for queries from untrusted clients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlmodel import Session

from flarecast_ops.db.query import create_driver_engine
from flarecast_ops.errors import UnavailableError


class QueryTimeoutError(UnavailableError):
    """A statement ran past the pool's statement timeout."""


class ReadPool:
    """At most `size` connections, which can neither write nor start parallel workers."""

    def __init__(
        self,
        open_connection: Callable[[], psycopg.Connection[Any]],
        size: int,
        statement_timeout_seconds: float,
    ) -> None:
        self.size = size
        self._statement_timeout_seconds = statement_timeout_seconds

        def open_read_connection() -> psycopg.Connection[Any]:
            connection = open_connection()
            connection.execute(
                "SET default_transaction_read_only = on; SET max_parallel_workers_per_gather = 0; "
                f"SET statement_timeout = {round(1000 * statement_timeout_seconds)}"
            )
            connection.commit()
            return connection

        self._engine = create_driver_engine(open_read_connection, pool_size=size, max_overflow=0)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read_transaction(self) -> Iterator[Session]:
        """Open a read-only transaction.

        Raises:
            QueryTimeoutError: A statement ran past the timeout.
            UnavailableError: The database is unreachable. The message has no host or path.
        """
        try:
            with Session(self._engine) as session, session.begin():
                yield session
        except (DBAPIError, psycopg.Error, PoolTimeoutError, UnavailableError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if isinstance(cause, psycopg.errors.QueryCanceled):
                raise QueryTimeoutError(
                    f"The query took over {self._statement_timeout_seconds:g} s. Request a shorter "
                    "interval."
                ) from None
            if isinstance(cause, psycopg.OperationalError | PoolTimeoutError | UnavailableError):
                raise UnavailableError("The database is not available.") from None
            raise
