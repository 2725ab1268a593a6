"""Factories for the column and constraint types that the tables use."""

from typing import Any

from sqlalchemy import CheckConstraint, Column, DateTime, ForeignKey, Identity, Integer
from sqlalchemy.ext.compiler import compiles
from sqlmodel import AutoString, Field


@compiles(AutoString, "postgresql")
def _compile_string_as_text(*_: object, **__: object) -> str:
    return "TEXT"


def define_primary_key() -> Any:
    return Field(primary_key=True, sa_column_kwargs={"autoincrement": False})


def define_identity_key() -> Any:
    """Return an integer primary key that the database generates."""
    return Field(default=None, sa_column=Column(Integer, Identity(), primary_key=True))


def define_column(column_type: Any, *, key: bool = False) -> Any:
    return Field(default=None, sa_type=column_type, primary_key=key)


def define_timestamp(*, key: bool = False) -> Any:
    return define_column(DateTime(timezone=True), key=key)


def define_foreign_key(column: str, *, key: bool = False, on_delete: str | None = None) -> Any:
    """Return a foreign key to `column`, such as "issue.id". With `key`, it is in the primary key."""
    return Field(primary_key=key, sa_column_args=[ForeignKey(column, ondelete=on_delete)])


def define_checks(*conditions: str) -> tuple[CheckConstraint, ...]:
    return tuple(CheckConstraint(condition) for condition in conditions)
