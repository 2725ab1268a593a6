"""SQL for nowcasts: their inputs, their record and their outcomes."""

from dataclasses import fields
from typing import Any

import pandas as pd
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Session, col, select

from flarecast_ops.core.solar import CLASS_FLUX, FLARECAST
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.bulk import copy_frame, query_frame
from flarecast_ops.db.query import execute_sql
from flarecast_ops.db.schema.nowcasts import NowcastRow
from flarecast_ops.nowcasting.nowcast import MAX_LIVE_DELAY, PREDICTION_COLUMNS, Nowcast


def load_nowcasts(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> list[Nowcast]:
    """Load one nowcast for each stored minute in [start, end): the live one, or else the replay."""
    observed_at = col(NowcastRow.observed_at)
    rows = session.exec(
        select(NowcastRow)
        .where(NowcastRow.forecaster == FLARECAST, observed_at >= start, observed_at < end)
        .order_by(observed_at, col(NowcastRow.mode) == "live")
    )
    return list({row.observed_at: _convert_row(row) for row in rows}.values())


def find_latest_nowcast(
    session: Session, now: pd.Timestamp, max_age: pd.Timedelta = MAX_LIVE_DELAY
) -> Nowcast | None:
    """Find the newest stored nowcast whose minute is at most `max_age` before `now`."""
    nowcasts = load_nowcasts(session, now - max_age, now + pd.Timedelta(microseconds=1))
    return nowcasts[-1] if nowcasts else None


def add_nowcasts(session: Session, nowcasts: list[Nowcast]) -> None:
    """Insert `nowcasts`, skipping any that another process has already stored."""
    if nowcasts:
        rows = [vars(nowcast) | {"forecaster": FLARECAST} for nowcast in nowcasts]
        session.connection().execute(insert(NowcastRow).on_conflict_do_nothing(), rows)


def replace_replay(
    session: Session, forecaster: str, start: pd.Timestamp, end: pd.Timestamp, rows: pd.DataFrame
) -> None:
    """Replace the replayed nowcasts in [start, end) with `rows`, which has the fields of Nowcast."""
    execute_sql(
        session,
        "DELETE FROM nowcast WHERE forecaster = %(forecaster)s AND mode = 'replay' "
        "AND observed_at >= %(start)s AND observed_at < %(end)s",
        forecaster=forecaster,
        start=start,
        end=end,
    )
    copy_frame(session, "nowcast", rows.assign(forecaster=forecaster))


def list_active_days(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.Series:
    """List the days on which the flux reached C1 in [start, end). No other day has a nowcast."""
    statement = (
        "SELECT DISTINCT date_bin('1 day', observed_at, 'epoch') AS day FROM xray_flux "
        "WHERE observed_at >= %(start)s AND observed_at < %(end)s AND flux >= %(flux)s ORDER BY 1"
    )
    return query_frame(session, statement, start=start, end=end, flux=CLASS_FLUX["C"])["day"]


def load_flux_outcomes(session: Session, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Load the `peak_flux` and `recovery_minutes` that followed each of `times`; NaN if unknown."""
    statement = (
        "SELECT o.* FROM unnest(%(times)s::timestamptz[]) WITH ORDINALITY t (as_of, position), "
        "flux_outcome(as_of) o ORDER BY position"
    )
    return query_frame(session, statement, times=list(times.to_pydatetime())).set_axis(times)


def load_nowcast_rows(
    session: Session, forecaster: str, mode: str, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Load the nowcasts in [start, end) that have predictions, indexed by `observed_at`."""
    statement = (
        f"SELECT observed_at, model_id, flux, {', '.join(PREDICTION_COLUMNS)} FROM nowcast "
        "WHERE forecaster = %(forecaster)s AND mode = %(mode)s AND model_id IS NOT NULL "
        "AND observed_at >= %(start)s AND observed_at < %(end)s ORDER BY observed_at"
    )
    rows = query_frame(session, statement, forecaster=forecaster, mode=mode, start=start, end=end)
    return rows.set_index("observed_at")


def list_nowcast_forecasters(session: Session) -> list[str]:
    return sorted(session.exec(select(NowcastRow.forecaster).distinct()))


def _convert_row(row: NowcastRow) -> Nowcast:
    values: dict[str, Any] = {field.name: getattr(row, field.name) for field in fields(Nowcast)}
    times = {name: to_utc(values[name]) for name in ("observed_at", "issued_at")}
    return Nowcast(**(values | times))
