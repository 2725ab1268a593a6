"""Tables for subscribers and their notification state.

Row-level security hides the rows of every table except `watch` from all roles but the owner.
"""

import datetime as dt

from sqlalchemy import ARRAY, Double, Index, PrimaryKeyConstraint, text
from sqlmodel import Field, SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_foreign_key,
    define_primary_key,
    define_timestamp,
)


class Subscriber(SQLModel, table=True):
    #: An email address, or the public name of a channel, which never contains an @.
    address: str = define_primary_key()
    daily: bool = True
    #: The minimum flux, in W/m², that triggers a flare alert.
    flare_flux: float | None = None
    #: When the flux monitor first read `flare_flux`. Flares that ended earlier trigger no alert.
    flares_since: dt.datetime | None = define_timestamp()
    early_warning: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})

    __table_args__ = (
        *define_checks("flare_flux > 0"),
        Index("subscriber_address", text("lower(address)"), unique=True),
    )


class ForecastAlert(SQLModel, table=True):
    """A subscriber's probability thresholds (`levels`) for one flare class, and the alert's state."""

    __tablename__ = "forecast_alert"
    address: str = define_foreign_key("subscriber.address", key=True, on_delete="CASCADE")
    threshold: str = define_primary_key()
    levels: list[float] = define_column(ARRAY(Double))
    #: The active probability threshold if the last message is delivered.
    in_force: float | None = None
    #: The active probability threshold if the last message is not delivered.
    delivered: float | None = None
    #: The as-of time of the forecast in the last message, which `mailing_key` identifies.
    told_at: dt.datetime | None = define_timestamp()
    mailing_key: str | None = Field(default=None, foreign_key="mailing.key")

    __table_args__ = define_checks(
        "cardinality(levels) > 0 AND 0 < ALL (levels) AND 1 > ALL (levels)"
    )


class FlareNotice(SQLModel, table=True):
    """Release 0.2.0's notification state, kept until it is converted to `flare_notification`."""

    __tablename__ = "flare_notice"
    address: str = define_foreign_key("subscriber.address", key=True, on_delete="CASCADE")
    peak_time: dt.datetime = define_timestamp(key=True)
    peak_flux: float
    ended: bool
    #: The row applies to each event from `peak_time` to this time.
    covered_until: dt.datetime | None = define_timestamp()
    #: Whether this or a later row of the subscriber has `ended`.
    summarized: bool | None

    __table_args__ = (PrimaryKeyConstraint("peak_time", "address"),)


class Channel(SQLModel, table=True):
    """The secret URL of a subscriber that is not an email address."""

    address: str = define_foreign_key("subscriber.address", key=True, on_delete="CASCADE")
    url: str = Field(repr=False)
    #: The `whsec_` signing secret of a structured webhook.
    secret: str | None = Field(default=None, repr=False)


class SigningKey(SQLModel, table=True):
    """The single row with the key that signs unsubscribe links."""

    __tablename__ = "signing_key"
    id: bool = define_primary_key()
    secret: str = Field(repr=False)

    __table_args__ = define_checks("id")


class FluxMonitorState(SQLModel, table=True):
    """The single row with the flux monitor's checkpoint."""

    __tablename__ = "watch"

    id: bool = define_primary_key()
    #: The flux has been processed up to this time, with no long gap.
    flux_until: dt.datetime = define_timestamp()
    #: Release 0.2.0's last checkpoint. Flares that had ended by then trigger no first alert.
    upgraded_at: dt.datetime | None = define_timestamp()

    __table_args__ = define_checks("id")
