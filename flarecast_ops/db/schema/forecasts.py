"""Tables for materialised features, the model registry, and the forecast archive."""

import datetime as dt
from typing import Any

from sqlalchemy import Index, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_column,
    define_foreign_key,
    define_identity_key,
    define_primary_key,
    define_timestamp,
)
from flarecast_ops.db.schema.observations import SpotFields


class RegionHistoryRow(SQLModel, table=True):
    __tablename__ = "region_history"
    as_of: dt.datetime = define_timestamp(key=True)
    noaa_ar: int = define_primary_key()
    cdec: float | None
    mdec: float | None
    xdec: float | None
    edec: float | None
    logedec: float | None
    xmax1d: float | None
    chis: int | None
    mhis: int | None
    xhis: int | None
    chis1d: int | None
    mhis1d: int | None
    xhis1d: int | None
    activity_3h: float | None
    activity_12h: float | None
    activity_48h: float | None
    activity_120h: float | None
    c_rate_12h: float | None
    c_rate_48h: float | None
    m_rate_48h: float | None
    strong_activity: float | None
    typical_size: float | None
    peak_last_24h: float | None
    peak_last_48h: float | None
    peak_last_72h: float | None
    flares_age_hours: float | None

    __table_args__ = (
        Index(
            "region_history_region",
            "noaa_ar",
            postgresql_using="brin",
            postgresql_with={"pages_per_range": 16, "autosummarize": "on"},
        ),
    )


class HistoryRebuild(SQLModel, table=True):
    """A migration's request to rebuild `region_history`, which the next writer carries out."""

    __tablename__ = "history_rebuild"
    migration: str = define_primary_key()


class ModelRow(SQLModel, table=True):
    __tablename__ = "model"
    id: int = define_identity_key()
    digest: str
    recipe: str
    origin: str
    status: str
    reason: str
    flux_scale: str
    data_from: dt.datetime = define_timestamp()
    trained_until: dt.datetime = define_timestamp()
    data_until: dt.datetime = define_timestamp()
    created_at: dt.datetime = define_timestamp()
    settings: dict[str, Any] = define_column(JSONB)
    scores: dict[str, Any] = define_column(JSONB)
    body: dict[str, Any] = define_column(JSONB)
    product: str = "forecast"

    __table_args__ = (
        *define_checks(
            "product IN ('forecast', 'nowcast')",
            "recipe IN ('operational', 'paper')",
            "origin IN ('shipped', 'trained', 'replay')",
            "status IN ('promoted', 'rejected', 'retired', 'replay')",
            "flux_scale IN ('true', 'reported')",
            "trained_until > data_from",
            "data_until >= trained_until",
        ),
        UniqueConstraint("origin", "digest", "data_until"),
    )


class ForecastRunRow(SQLModel, table=True):
    """One forecast run: all forecasts for one as-of time, which is the column `moment`."""

    __tablename__ = "issue"
    id: int = define_identity_key()
    mode: str
    schedule: str
    moment: dt.datetime = define_timestamp()
    issued_at: dt.datetime = define_timestamp()
    model_id: int = define_foreign_key("model.id")
    notices: list[str] = define_column(JSONB)

    __table_args__ = (
        *define_checks(
            "mode IN ('live', 'replay', 'void')",
            "schedule IN ('daily', 'hourly')",
            "issued_at >= moment",
            "mode = 'replay' OR issued_at < moment + interval '24 hours'",
        ),
        Index(
            "issue_moment",
            *("moment", "schedule", "mode"),
            unique=True,
            postgresql_where=text("mode <> 'void'"),
        ),
    )


class ForecastInputRow(SpotFields, table=True):
    """The inputs of one run for one region, or for the full disk if `noaa_ar` is null."""

    __tablename__ = "issue_input"
    issue_id: int = define_foreign_key("issue.id", on_delete="CASCADE")
    noaa_ar: int | None
    inputs: str
    summary_age_hours: float | None
    flares_age_hours: float | None
    sharp_age_hours: float | None
    features: dict[str, float | None] = define_column(JSONB)
    drivers: list[dict[str, Any]] = define_column(JSONB)

    __table_args__ = (
        UniqueConstraint("issue_id", "noaa_ar", postgresql_nulls_not_distinct=True),
        Index("issue_input_region", "noaa_ar"),
    )
    __mapper_args__ = {"primary_key": ("issue_id", "noaa_ar")}  # noqa: RUF012


class ForecastSeries(SQLModel, table=True):
    """The forecaster, mode and target that a time series of `forecast` rows has in common."""

    __tablename__ = "track"
    id: int = define_identity_key()
    forecaster: str
    mode: str
    schedule: str
    scope: str
    threshold: str
    window_hours: int
    lead_day: int
    peer: bool

    __table_args__ = (
        *define_checks(
            "mode IN ('live', 'replay', 'void')",
            "schedule IN ('daily', 'hourly', 'outlook')",
            "scope IN ('region', 'disk')",
            "threshold ~ '^[CMX][0-9]*$'",
            "window_hours BETWEEN 1 AND 72",
            "lead_day >= 1",
        ),
        UniqueConstraint(
            "forecaster", "mode", "schedule", "scope", "threshold", "window_hours", "lead_day"
        ),
    )


class Forecast(SQLModel, table=True):
    track_id: int = define_foreign_key("track.id")
    valid_from: dt.datetime = define_timestamp()
    noaa_ar: int | None
    issued_at: dt.datetime | None = define_timestamp()
    probability: float
    issue_id: int | None = define_foreign_key("issue.id", on_delete="CASCADE")
    warning: bool | None
    observed: bool | None
    permanent: bool

    __table_args__ = (
        *define_checks("probability BETWEEN 0 AND 1"),
        UniqueConstraint("track_id", "valid_from", "noaa_ar", postgresql_nulls_not_distinct=True),
        Index("forecast_time", "valid_from"),
        Index("forecast_issue", "issue_id"),
    )
    __mapper_args__ = {"primary_key": ("track_id", "valid_from", "noaa_ar")}


class OutcomeCount(SQLModel, table=True):
    """Counts of forecasts with known outcomes by year and probability, maintained by triggers."""

    __tablename__ = "tally"

    year: int = define_primary_key()
    track_id: int = define_foreign_key("track.id", key=True)
    probability: float = define_primary_key()
    cases: int
    events: int
    warnings: int
    hits: int

    __table_args__ = (Index("tally_spent", "year", postgresql_where=text("cases = 0")),)
