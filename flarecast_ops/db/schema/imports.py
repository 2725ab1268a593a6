"""Tables for the import log and its undo journal."""

import datetime as dt
from typing import Any

from sqlalchemy import Index, LargeBinary
from sqlalchemy.dialects.postgresql import JSON, JSONB, TSTZRANGE
from sqlmodel import SQLModel

from flarecast_ops.db.schema.columns import (
    define_column,
    define_foreign_key,
    define_identity_key,
    define_primary_key,
    define_timestamp,
)


class ImportedFile(SQLModel, table=True):
    """An applied import. Undoing the import deletes this row."""

    __tablename__ = "imported_file"
    id: int = define_identity_key()
    name: str
    digest: str
    options: dict[str, Any] = define_column(JSONB)
    imported_at: dt.datetime = define_timestamp()
    #: The file's row count for each kind of observation.
    held: dict[str, int] = define_column(JSONB)
    #: The file's bytes, if it overlaps an earlier import: undoing that one reapplies this one.
    content: bytes | None = define_column(LargeBinary)


class ImportInterval(SQLModel, table=True):
    """The interval in which an import may have modified the rows of one subject, such as flares."""

    __tablename__ = "import_span"
    import_id: int = define_foreign_key("imported_file.id", key=True, on_delete="CASCADE")
    subject: str = define_primary_key()
    span: Any = define_column(TSTZRANGE)


class ImportChange(SQLModel, table=True):
    """The undo record of one statement of an import, written by triggers.

    If `added`, `rows` holds the keys of the inserted rows; otherwise it holds the previous values of
    the updated or deleted rows. A migration that alters a journaled table must migrate `rows` too.
    """

    __tablename__ = "import_change"
    id: int = define_identity_key()
    import_id: int = define_foreign_key("imported_file.id", on_delete="CASCADE")
    relation: str
    added: bool
    rows: Any = define_column(JSON)

    __table_args__ = (Index("import_change_import", "import_id"),)


class FeedWrite(SQLModel, table=True):
    """The key of a row that a feed wrote or confirmed in an imported interval, written by triggers.

    Undoing the imports up to `after_import` does not modify that row.
    """

    __tablename__ = "feed_write"
    relation: str = define_primary_key()
    row_key: dict[str, Any] = define_column(JSONB, key=True)
    after_import: int
