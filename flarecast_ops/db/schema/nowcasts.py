"""The table of nowcasts."""

import datetime as dt

from sqlmodel import SQLModel

from flarecast_ops.db.schema.columns import (
    define_checks,
    define_foreign_key,
    define_primary_key,
    define_timestamp,
)


class NowcastRow(SQLModel, table=True):
    __tablename__ = "nowcast"
    observed_at: dt.datetime = define_timestamp(key=True)
    forecaster: str = define_primary_key()
    mode: str = define_primary_key()
    issued_at: dt.datetime = define_timestamp()
    model_id: int | None = define_foreign_key("model.id")
    flux: float
    phase: str
    inputs: str
    p_m1: float | None
    p_m5: float | None
    p_x1: float | None
    peak_flux_p10: float | None
    peak_flux_p50: float | None
    peak_flux_p90: float | None
    recovery_minutes_p10: float | None
    recovery_minutes_p50: float | None
    recovery_minutes_p90: float | None

    __table_args__ = define_checks(
        "mode IN ('live', 'replay')",
        "issued_at >= observed_at",
        "flux > 0",
        "phase IN ('rising', 'decaying')",
        "inputs IN ('both_channels', 'long_channel', 'no_model')",
        "mode = 'replay' OR issued_at <= observed_at + interval '10 minutes'",
        "0 <= p_x1 AND p_x1 <= p_m5 AND p_m5 <= p_m1 AND p_m1 <= 1",
        "flux <= peak_flux_p10 AND peak_flux_p10 <= peak_flux_p50 "
        "AND peak_flux_p50 <= peak_flux_p90",
        "0 <= recovery_minutes_p10 AND recovery_minutes_p10 <= recovery_minutes_p50 "
        "AND recovery_minutes_p50 <= recovery_minutes_p90",
    )
