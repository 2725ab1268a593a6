"""Tables for the outbox, announcements, and the state that a restore must respect.

Row-level security hides `mailing`, `outbox` and `removed_subscriber` from all roles but the owner.
"""

import datetime as dt
from typing import Any

from sqlalchemy import BigInteger, Column, Identity, Index, SmallInteger, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_foreign_key,
    define_primary_key,
    define_timestamp,
)


class Mailing(SQLModel, table=True):
    """A message's content, stored once for all recipients. `key` identifies the triggering event."""

    key: str = define_primary_key()
    kind: str
    subject: str
    #: The MIME body for email. Other channels use the plain text in `brief`.
    mime: bytes
    brief: str
    created_at: dt.datetime = define_timestamp()
    expires_at: dt.datetime = define_timestamp()
    #: Increases with each message.
    sequence: int = Field(sa_column=Column(BigInteger, Identity(), nullable=False))
    severity: int = define_column(SmallInteger)
    #: A later message can supersede the waiting messages of a topic.
    topic: str | None = None
    #: The type and the fields of the webhook event.
    event_type: str
    data: dict[str, Any] = define_column(JSONB)

    __table_args__ = (
        *define_checks(
            "kind IN ('bulletin', 'correction', 'alert', 'flare', 'unhealthy', 'recovered', 'drift')"
        ),
        Index("mailing_expiry", "expires_at"),
    )


class Outbox(SQLModel, table=True):
    mailing_key: str = define_foreign_key("mailing.key", key=True)
    address: str = define_primary_key()
    message_id: str
    state: str = "waiting"
    attempts: int = 0
    sent_at: dt.datetime | None = define_timestamp()
    error: str | None = None
    #: The end of the backoff after a failed attempt.
    next_attempt_at: dt.datetime | None = define_timestamp()
    #: The sender with an attempt in progress. It holds the advisory lock of this name.
    claimed_by: str | None = None

    __table_args__ = (
        *define_checks(
            "state IN ('waiting', 'sent', 'refused', 'expired', 'superseded')",
            "(state = 'sent') = (sent_at IS NOT NULL)",
        ),
        UniqueConstraint("message_id"),
        Index(
            "outbox_waiting", "mailing_key", "address", postgresql_where=text("state = 'waiting'")
        ),
        Index("outbox_claimed", "address", postgresql_where=text("claimed_by IS NOT NULL")),
        Index("outbox_address", text("lower(address)")),
        Index("outbox_sent", "sent_at"),
    )


class AnnouncementRow(SQLModel, table=True):
    """The public wording of a message, stored once for all of its variants and never deleted."""

    __tablename__ = "announcement"
    id: int = Field(sa_column=Column(BigInteger, Identity(), primary_key=True))
    key: str
    kind: str
    event_type: str
    severity: int = define_column(SmallInteger)
    subject: str
    text: str
    announced_at: dt.datetime = define_timestamp()
    flare_event_id: int | None = define_column(BigInteger)

    __table_args__ = (UniqueConstraint("key"), Index("announcement_time", "announced_at", "id"))


class LastRestore(SQLModel, table=True):
    """The single row with the time of the last restore. Nothing that occurred by then is sent."""

    __tablename__ = "last_restore"
    id: bool = define_primary_key()
    restored_at: dt.datetime = define_timestamp()

    __table_args__ = define_checks("id")


class RemovedSubscriber(SQLModel, table=True):
    """A removal, which a restore applies to the backup's subscribers."""

    __tablename__ = "removed_subscriber"
    #: The SHA-256 of the lowercase address.
    address_digest: bytes = define_primary_key()
