"""Tables for installation settings, the state of recurring jobs, and data revision times."""

import datetime as dt

from sqlalchemy import Index, Text
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_primary_key,
    define_timestamp,
)


class Installation(SQLModel, table=True):
    id: bool = Field(default=True, primary_key=True, sa_column_kwargs={"server_default": "true"})
    flux_scale: str
    simulated: bool

    __table_args__ = define_checks(
        "id",
        "flux_scale IN ('true', 'reported')",
    )


class JobState(SQLModel, table=True):
    """The result of a recurring job's last run, which the health check reads."""

    __tablename__ = "job_state"
    job: str = define_primary_key()
    attempted_at: dt.datetime = define_timestamp()
    succeeded_at: dt.datetime | None = define_timestamp()
    error: str | None = None


class DataRevision(SQLModel, table=True):
    """When the data of a day or a region last changed, maintained by triggers."""

    __tablename__ = "revision"
    kind: str = define_primary_key()
    #: A UTC date, or a region number if `kind` is 'region'.
    subject: str = define_column(Text(collation="C"), key=True)
    changed_at: dt.datetime = define_timestamp()

    __table_args__ = (
        *define_checks(
            "kind IN ('daily', 'hourly', 'issue', 'flares', 'summary', 'other inputs', 'region')"
        ),
        Index("revision_time", "changed_at"),
    )


class DriftCheck(SQLModel, table=True):
    """The latest result of each drift check."""

    __tablename__ = "drift_check"
    name: str = define_primary_key()
    kind: str
    checked_on: dt.date
    drifting: bool | None = None
    text: str
    last_drift_on: dt.date | None = None
