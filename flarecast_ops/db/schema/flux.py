"""Tables for the satellites' X-ray readings, and for the flares detected in them."""

import datetime as dt

from sqlalchemy import BigInteger, ForeignKey, Index, Text
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_primary_key,
    define_timestamp,
)


class XrayReading(SQLModel, table=True):
    __tablename__ = "xray_reading"
    observed_at: dt.datetime = define_timestamp(key=True)
    flux: float | None
    observed_flux: float | None
    short_flux: float | None
    short_observed_flux: float | None
    #: Whether it came from SWPC's directory for the secondary satellite.
    secondary: bool
    valid: bool
    #: Whether it is the minute's row in the view `xray_flux`.
    selected: bool
    satellite: str = define_column(Text(collation="C"), key=True)


class XrayBacklog(SQLModel, table=True):
    """An interval of migrated or imported readings whose derived data the next writer updates."""

    __tablename__ = "xray_backlog"
    start_time: dt.datetime = define_timestamp(key=True)
    end_time: dt.datetime = define_timestamp()


class XraySource(SQLModel, table=True):
    """The last poll of the primary or the secondary satellite."""

    __tablename__ = "xray_source"
    role: str = define_primary_key()
    attempted_at: dt.datetime = define_timestamp()
    newest_time: dt.datetime | None = define_timestamp()
    error: str | None
    etag: str | None
    last_modified: str | None

    __table_args__ = define_checks("role IN ('primary', 'secondary')")


class FlareDetection(SQLModel, table=True):
    __tablename__ = "flare_detection"
    id: int = Field(sa_type=BigInteger, primary_key=True, sa_column_kwargs={"autoincrement": False})
    start_time: dt.datetime = define_timestamp()
    peak_time: dt.datetime = define_timestamp()
    end_time: dt.datetime | None = define_timestamp()
    last_time: dt.datetime = define_timestamp()
    peak_flux: float
    background_flux: float
    end_reason: str | None
    has_gap: bool
    retracted: bool
    merged_into: int | None = Field(
        sa_type=BigInteger, sa_column_args=[ForeignKey("flare_detection.id")]
    )

    __table_args__ = (
        *define_checks(
            "peak_flux > 0",
            "end_reason IN ('decayed', 'superseded', 'timed_out', 'data_gap')",
            "start_time <= peak_time AND peak_time <= last_time",
            "(end_time IS NULL) = (end_reason IS NULL)",
        ),
        Index("flare_detection_start", "start_time"),
        Index("flare_detection_last", "last_time"),
    )


class FlareLocation(SQLModel, table=True):
    """An event's entry in NOAA's event list, as of the last poll."""

    __tablename__ = "flare_location"
    event_id: int = Field(
        sa_type=BigInteger, primary_key=True, sa_column_args=[ForeignKey("flare_detection.id")]
    )
    noaa_ar: int | None
    latitude: float | None
    longitude: float | None
