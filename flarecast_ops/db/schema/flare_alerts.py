"""Tables for locations, and for what has been done about each flare event."""

import datetime as dt

from sqlalchemy import ARRAY, BigInteger, Column, ForeignKey, Index, Text, text
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_foreign_key,
    define_primary_key,
    define_timestamp,
)


def _define_event_key() -> int:
    return Field(sa_column=Column(BigInteger, ForeignKey("flare_detection.id"), primary_key=True))


class LocationRow(SQLModel, table=True):
    __tablename__ = "location"
    name: str = define_primary_key()
    latitude: float
    longitude: float
    frequency_mhz: float | None

    __table_args__ = (
        *define_checks(
            "latitude BETWEEN -90 AND 90", "longitude BETWEEN -180 AND 180", "frequency_mhz > 0"
        ),
        Index("location_name", text("lower(name)"), unique=True),
    )


class SubscriberLocation(SQLModel, table=True):
    __tablename__ = "subscriber_location"
    address: str = define_foreign_key("subscriber.address", key=True, on_delete="CASCADE")
    location: str = define_foreign_key("location.name", key=True)


class FlareNotification(SQLModel, table=True):
    """The state of a flare event, as last reported to a subscriber."""

    __tablename__ = "flare_notification"
    event_id: int = _define_event_key()
    address: str = define_foreign_key("subscriber.address", key=True, on_delete="CASCADE")
    stage: str
    peak_flux: float
    #: The names of the subscriber's locations that were reported as affected.
    locations: list[str] = define_column(ARRAY(Text))
    notified_at: dt.datetime = define_timestamp()

    __table_args__ = (
        *define_checks(
            "stage IN ('warned', 'stood_down', 'alerted', 'ended', 'closed', 'retracted')"
        ),
        Index(
            "flare_notification_pending",
            "event_id",
            postgresql_where=text("stage IN ('warned', 'alerted', 'ended')"),
        ),
    )


class CountedFlareRow(SQLModel, table=True):
    """A major flare, as its latest post-flare forecast counted it."""

    __tablename__ = "counted_flare"
    event_id: int = _define_event_key()
    #: 0 once a forecast has been issued without it, because it proved false.
    peak_flux: float
    noaa_ar: int | None
