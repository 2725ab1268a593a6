"""SQL for forecast runs, which are the rows of the table `issue`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import pandas as pd
from psycopg.rows import dict_row
from sqlmodel import Session

from flarecast_ops.core.forecast_run import (
    Driver,
    EventProbability,
    ForecastRun,
    InputSource,
    Mode,
    RegionForecast,
    Schedule,
    ScopeForecast,
    get_unlisted_share_feature_name,
)
from flarecast_ops.core.products import Window
from flarecast_ops.core.solar import COMMON_THRESHOLDS, FLARECAST
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.bulk import copy_frame
from flarecast_ops.db.query import execute_sql, get_driver_connection, query_scalar
from flarecast_ops.db.schema.forecasts import ForecastInputRow, ForecastRunRow

#: A run counts as issued in the future only if `issued_at` is later than now by more than this.
CLOCK_SKEW_TOLERANCE = pd.Timedelta(minutes=5)
#: A replay with missing inputs is retried for this long, since they may still arrive.
_MAX_INPUT_DELAY = 60 * DAY

_ProbabilityByTarget = dict[tuple[str, Window], EventProbability]


def find_newest_run_id(
    session: Session,
    now: pd.Timestamp,
    *,
    schedule: Schedule | None = None,
    mode: Mode | None = None,
    as_of: pd.Timestamp | None = None,
) -> int | None:
    """Find the matching run with the latest `as_of` time, excluding runs from after `now`.

    Ties go to a live run over a replay, and then to the highest ID.
    """
    return query_scalar(
        session,
        """
        SELECT id FROM issue
        WHERE moment <= %(now)s
          AND (mode = 'replay' OR mode = 'live' AND issued_at <= %(max_issued_at)s)
          AND (%(as_of)s::timestamptz IS NULL OR moment = %(as_of)s)
          AND (%(mode)s::text IS NULL OR mode = %(mode)s)
          AND (%(schedule)s::text IS NULL OR schedule = %(schedule)s)
        ORDER BY moment DESC, mode, id DESC LIMIT 1
        """,
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
        schedule=schedule,
        mode=mode,
        as_of=as_of,
    )


def find_newest_forecast_run(
    session: Session,
    now: pd.Timestamp,
    *,
    schedule: Schedule | None = None,
    mode: Mode | None = None,
) -> ForecastRun | None:
    """Find the run to show at `now`. It is never one from the future."""
    run_id = find_newest_run_id(session, now, schedule=schedule, mode=mode)
    return None if run_id is None else load_forecast_run(session, run_id)


def find_forecast_run(
    session: Session, as_of: pd.Timestamp, now: pd.Timestamp, schedule: Schedule = "daily"
) -> ForecastRun | None:
    """Find the run for `as_of`, preferring a live one. It is never one from the future."""
    run_id = find_newest_run_id(session, now, schedule=schedule, as_of=as_of)
    return None if run_id is None else load_forecast_run(session, run_id)


def find_replay_run(
    session: Session, as_of: pd.Timestamp, schedule: Schedule
) -> ForecastRun | None:
    run_id = find_newest_run_id(session, as_of, schedule=schedule, mode="replay", as_of=as_of)
    return None if run_id is None else load_forecast_run(session, run_id)


def find_live_run(session: Session, as_of: pd.Timestamp, schedule: Schedule) -> ForecastRun | None:
    """Find the live run for `as_of`, regardless of its `issued_at`."""
    row = execute_sql(
        session,
        "SELECT id FROM issue WHERE moment = %(as_of)s AND schedule = %(schedule)s AND mode = 'live'",
        as_of=as_of,
        schedule=schedule,
    ).fetchone()
    return None if row is None else load_forecast_run(session, row[0])


def load_forecast_run(session: Session, run_id: int) -> ForecastRun:
    """Load a run with its probabilities and inputs. Rows of release 0.1.0 are normalised here."""

    def query_rows(statement: str) -> list[dict[str, Any]]:
        cursor = get_driver_connection(session).cursor(row_factory=dict_row)
        return cursor.execute(statement, {"run_id": run_id}).fetchall()

    probabilities: dict[int | None, _ProbabilityByTarget] = defaultdict(dict)
    for noaa_ar, threshold, window_hours, lead_day, probability, warning in execute_sql(
        session,
        "SELECT noaa_ar, threshold, window_hours, lead_day, probability, warning "
        "FROM forecast JOIN track t ON t.id = track_id "
        "WHERE issue_id = %(run_id)s AND forecaster = %(forecaster)s",
        run_id=run_id,
        forecaster=FLARECAST,
    ).fetchall():
        target = (threshold, Window(window_hours, lead_day))
        probabilities[noaa_ar][target] = EventProbability(probability, warning)
    disk_row, *region_rows = query_rows(
        "SELECT * FROM issue_input WHERE issue_id = %(run_id)s ORDER BY noaa_ar NULLS FIRST"
    )
    disk = ScopeForecast(probabilities=probabilities[None], **_parse_input_fields(disk_row))
    regions = [_build_region_forecast(row, probabilities[row["noaa_ar"]]) for row in region_rows]
    regions.sort(
        key=lambda region: (-region.get_24h_probability("M"), -region.get_24h_probability("C"))
    )
    (run_row,) = query_rows("SELECT * FROM issue WHERE id = %(run_id)s")
    return ForecastRun(
        id=run_id,
        mode=run_row["mode"],
        schedule=run_row["schedule"],
        as_of=to_utc(run_row["moment"]),
        issued_at=to_utc(run_row["issued_at"]),
        model_id=run_row["model_id"],
        notices=tuple(run_row["notices"]),
        disk=_fill_unlisted_shares(disk, regions),
        regions=tuple(regions),
    )


def _parse_input_fields(row: dict[str, Any]) -> dict[str, Any]:
    source_names = row["inputs"].split(", ")
    return {
        "inputs": tuple(source for source in InputSource if source in source_names),
        "summary_age_hours": row["summary_age_hours"],
        "flares_age_hours": row["flares_age_hours"],
        "features": row["features"],
    }


def _build_region_forecast(
    row: dict[str, Any], probabilities: _ProbabilityByTarget
) -> RegionForecast:
    return RegionForecast(
        probabilities=probabilities,
        noaa_ar=row["noaa_ar"],
        latitude=row["latitude"],
        longitude=row["longitude"],
        area=row["area"],
        spot_class=row["spot_class"],
        mag_class=row["mag_class"],
        sharp_age_hours=row["sharp_age_hours"],
        drivers=tuple(Driver(driver["driver"], driver["log_odds"]) for driver in row["drivers"]),
        **_parse_input_fields(row),
    )


def _fill_unlisted_shares(disk: ScopeForecast, regions: list[RegionForecast]) -> ScopeForecast:
    """Add the unlisted-share features to a disk forecast that release 0.1.0 stored without them.

    That release's disk rate was the unweighted sum of the regions' rates and the unlisted rate.
    """

    def compute_rate(scope: ScopeForecast, threshold: str) -> float:
        return -math.log1p(-scope.get_24h_probability(threshold))

    features = dict(disk.features)
    for threshold in COMMON_THRESHOLDS:
        feature_name = get_unlisted_share_feature_name(threshold)
        if features.get(feature_name) is None and disk.get_probability(threshold):
            listed_rate = sum(compute_rate(region, threshold) for region in regions)
            features[feature_name] = max(1 - listed_rate / compute_rate(disk, threshold), 0.0)
    return replace(disk, features=features)


def add_runs(
    session: Session,
    as_of_times: pd.DatetimeIndex,
    notices: Iterable[Sequence[str]],
    *,
    mode: Mode,
    schedule: Schedule,
    issued_at: pd.Timestamp,
    model_id: int,
) -> list[int]:
    """Insert one run per `as_of` time, each with its own notices, and return the run IDs."""
    rows = [
        ForecastRunRow(
            mode=mode,
            schedule=schedule,
            moment=as_of,
            issued_at=issued_at,
            model_id=model_id,
            notices=list(run_notices),
        )
        for as_of, run_notices in zip(as_of_times, notices, strict=True)
    ]
    session.add_all(rows)
    session.flush()
    return [row.id for row in rows]


def add_run_inputs(session: Session, inputs: pd.DataFrame) -> None:
    """Insert `inputs` into `issue_input`, ignoring the columns that the table does not have."""
    columns = [name for name in ForecastInputRow.model_fields if name in inputs]
    copy_frame(session, "issue_input", inputs[columns])


def delete_replay_runs(session: Session, schedule: Schedule, as_of_times: pd.DatetimeIndex) -> None:
    execute_sql(
        session,
        "DELETE FROM issue WHERE mode = 'replay' AND schedule = %(schedule)s "
        "AND moment = ANY(%(as_of_times)s)",
        schedule=schedule,
        as_of_times=as_of_times.tolist(),
    )


def delete_replay_runs_after(session: Session, now: pd.Timestamp) -> None:
    execute_sql(session, "DELETE FROM issue WHERE mode = 'replay' AND moment > %(now)s", now=now)


def delete_named_replay(
    session: Session, name: str, schedule: str, as_of_times: pd.DatetimeIndex
) -> None:
    """Delete a named replay's forecasts in the range of `as_of_times`. Outlooks count as daily."""
    execute_sql(
        session,
        """
        DELETE FROM forecast f USING track t
        WHERE t.id = f.track_id AND t.forecaster = %(name)s AND t.mode = 'replay'
          AND (t.schedule = 'hourly') = (%(schedule)s = 'hourly')
          AND f.valid_from - (t.lead_day - 1) * interval '24 hours' BETWEEN %(start)s AND %(end)s
        """,
        name=name,
        schedule=schedule,
        start=as_of_times[0],
        end=as_of_times[-1],
    )


def mark_future_runs_void(
    session: Session, now: pd.Timestamp, before: pd.Timestamp | None = None
) -> int:
    """Void the live runs, from today to `before`, that were issued while the clock was ahead.

    A run qualifies if its `issued_at` is after `now`, or if a run with a higher ID was issued on an
    earlier day. Its forecasts move to their own series, such as "flarecast (void issue 12)".

    Returns:
        The number of runs voided.
    """
    voided_rows = execute_sql(
        session,
        """
        UPDATE issue SET mode = 'void'
        WHERE mode = 'live' AND moment >= %(today)s
          AND moment < coalesce(%(before)s::timestamptz, 'infinity')
          AND (issued_at > %(max_issued_at)s OR date_trunc('day', moment) - %(tolerance)s > (
              SELECT min(issued_at) FROM issue later WHERE later.id > issue.id AND mode = 'live'
          ))
        RETURNING id
        """,
        today=now.floor("D"),
        before=before,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
        tolerance=CLOCK_SKEW_TOLERANCE,
    ).fetchall()
    product_columns = "schedule, scope, threshold, window_hours, lead_day"
    for (run_id,) in voided_rows:
        execute_sql(
            session,
            f"""
            WITH old AS (
                SELECT id AS old_id, forecaster || %(suffix)s AS forecaster, {product_columns}
                FROM track WHERE id IN (SELECT track_id FROM forecast WHERE issue_id = %(run_id)s)
            ), new AS (
                INSERT INTO track (forecaster, mode, {product_columns}, peer)
                SELECT forecaster, 'void', {product_columns}, false FROM old RETURNING *
            )
            UPDATE forecast SET track_id = new.id
            FROM old JOIN new USING (forecaster, {product_columns})
            WHERE issue_id = %(run_id)s AND track_id = old_id
            """,
            run_id=run_id,
            suffix=f" (void issue {run_id})",
        )
    return len(voided_rows)


def find_first_live_day(session: Session) -> pd.Timestamp | None:
    as_of = query_scalar(session, "SELECT min(moment) FROM issue WHERE mode = 'live'")
    return to_utc(as_of).floor("D") if as_of else None


def find_missed_days(
    session: Session, first_day: pd.Timestamp, today: pd.Timestamp
) -> list[pd.Timestamp]:
    """Find the days from `first_day` to yesterday with neither a live run nor a final replay."""
    rows = execute_sql(
        session,
        "SELECT moment FROM issue WHERE schedule = 'daily' AND moment >= %(first_day)s AND "
        "(mode = 'live' OR mode = 'replay' AND (notices = '[]' OR moment < %(retry_from)s))",
        first_day=first_day,
        retry_from=today - _MAX_INPUT_DELAY,
    )
    return sorted(set(pd.date_range(first_day, today - DAY)) - {to_utc(day) for (day,) in rows})


def analyze_forecast_tables(session: Session) -> None:
    """Update the planner's statistics after a bulk write."""
    execute_sql(session, "ANALYZE forecast, track, tally, issue, issue_input (issue_id, noaa_ar)")


def has_flare_coverage(session: Session, start: datetime, end: datetime) -> bool:
    """Return whether flare catalogs cover all of [`start`, `end`)."""
    return query_scalar(
        session,
        "SELECT coalesce(tstzrange(%(start)s, %(end)s) <@ range_agg(spans), false) FROM coverage "
        "WHERE kind IN ('flares', 'disk_flares')",
        start=start,
        end=end,
    )


def has_input_changes_since_run(session: Session, day: date, lookback_days: int) -> bool:
    """Return whether observations in the lookback of `day` changed after its run was issued."""
    return query_scalar(
        session,
        """
        SELECT EXISTS (
            SELECT FROM revision
            WHERE kind IN ('flares', 'summary', 'other inputs')
              AND subject BETWEEN (%(day)s - %(lookback_days)s)::text
                              AND (%(day)s - (kind <> 'summary')::integer)::text
              AND changed_at > coalesce((
                  SELECT changed_at FROM revision WHERE kind = 'issue' AND subject = %(day)s::text
              ), '-infinity')
        )
        """,
        day=day,
        lookback_days=lookback_days,
    )
