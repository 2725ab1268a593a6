"""Tables for coverage claims, confirmed coverage, and the fetch state of each feed."""

import datetime as dt
from typing import Any

from sqlalchemy.dialects.postgresql import TSTZMULTIRANGE
from sqlmodel import SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_identity_key,
    define_primary_key,
    define_timestamp,
)

_KIND_CHECK = "kind IN ('flares', 'disk_flares', 'provisional_flares', 'fetched')"


class CoverageClaimRow(SQLModel, table=True):
    __tablename__ = "claim"
    source: str = define_primary_key()
    kind: str = define_primary_key()
    #: The digest of the imported catalog that made the claim, or empty for a live feed.
    origin: str = define_primary_key()
    spans: Any = define_column(TSTZMULTIRANGE)
    #: Long reporting gaps, which count as covered only if a cross-check confirms low activity.
    silences: Any = define_column(TSTZMULTIRANGE)

    __table_args__ = define_checks(_KIND_CHECK)


class Coverage(SQLModel, table=True):
    """The claimed intervals that passed cross-checking. Derived from `claim`."""

    source: str = define_primary_key()
    kind: str = define_primary_key()
    spans: Any = define_column(TSTZMULTIRANGE)

    __table_args__ = define_checks(_KIND_CHECK)


class FeedState(SQLModel, table=True):
    __tablename__ = "feed_state"
    feed: str = define_primary_key()
    attempted_at: dt.datetime = define_timestamp()
    succeeded_at: dt.datetime | None = define_timestamp()
    error: str | None = None
    #: The local clock minus the server's at the last attempt, if the server reported its time.
    clock_offset_seconds: float | None = None
    #: The content fingerprint (date and digest) of a daily product, if the last attempt succeeded.
    stored_edition: str | None = None
    #: Identifies the flares whose omission from the catalog failed the last attempt.
    minor_omission_key: str | None = None


class FailedResponseRow(SQLModel, table=True):
    __tablename__ = "kept_reply"
    id: int = define_identity_key()
    feed: str
    fetched_at: dt.datetime = define_timestamp()
    url: str
    error: str
    body: str
