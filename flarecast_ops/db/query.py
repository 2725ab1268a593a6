"""Raw SQL on the psycopg connection that underlies a session."""

from collections.abc import Callable
from typing import Any

import psycopg
from sqlalchemy import Engine
from sqlmodel import Session, create_engine


def create_driver_engine(
    open_connection: Callable[[], psycopg.Connection[Any]], **pool_options: int
) -> Engine:
    """Create an engine whose pool calls `open_connection`, and replaces dead connections."""
    return create_engine(
        "postgresql+psycopg://",
        creator=open_connection,
        pool_pre_ping=True,
        use_native_hstore=False,
        **pool_options,
    )


def get_driver_connection(session: Session) -> psycopg.Connection[Any]:
    connection = session.connection().connection.driver_connection
    assert isinstance(connection, psycopg.Connection)
    return connection


def execute_sql(session: Session, statement: str, **parameters: Any) -> psycopg.Cursor[Any]:
    """Execute `statement`, binding `parameters` to its `%(name)s` placeholders."""
    return get_driver_connection(session).execute(statement, parameters or None)


def query_scalar(session: Session, statement: str, **parameters: Any) -> Any:
    """Return the first column of the first row, or None if there are no rows."""
    row = execute_sql(session, statement, **parameters).fetchone()
    return row[0] if row else None


def sanitize_text(text: str) -> str:
    """Replace the characters that PostgreSQL's `text` type rejects: NUL and lone surrogates."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
