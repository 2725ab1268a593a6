"""SQL for the X-ray readings, the validated flux and the flare events."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

import pandas as pd

from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY, MINUTE, to_utc
from flarecast_ops.db.bulk import copy_frame, query_frame, upsert_frame
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar
from flarecast_ops.db.schema.flux import FlareDetection, FlareLocation, XrayReading
from flarecast_ops.observations.flare_events import EndReason, FlareEvent, find_background_flux

_EVENT_COLUMNS = [field.name for field in fields(FlareEvent)]
#: The ID of the import that is writing, or null for a feed. See migration 0006.
_IMPORT_ID = "nullif(current_setting('flarecast.import', true), '')::integer"


def load_xray_channels(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load the validated series in [start, end), sorted by time.

    Returns:
        The columns observed_at, satellite, flux, observed_flux and short_observed_flux. The last two
        have no electron correction, and are NaN where the source lacks them.
    """
    statement = (
        "SELECT observed_at, satellite, coalesce(flux, observed_flux) AS flux, observed_flux, "
        "short_observed_flux FROM xray_reading "
        "WHERE selected AND observed_at >= %(start)s AND observed_at < %(end)s ORDER BY observed_at"
    )
    return query_frame(session, statement, start=start, end=end)


def load_hourly_flux(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load the `mean_flux` and `reading_count` of each hour in [start, end) that has valid flux."""
    statement = """
        SELECT date_bin('1 hour', observed_at, 'epoch') AS hour, avg(flux) AS mean_flux,
               count(*) AS reading_count
        FROM (
            SELECT observed_at, flux FROM xray_flux
            WHERE observed_at >= %(start)s AND observed_at < %(end)s
            ORDER BY observed_at  -- fixes the summation order, whichever order the rows arrived in
        ) readings GROUP BY 1 ORDER BY 1"""
    return query_frame(session, statement, start=start, end=end).set_index("hour")


def load_flux_near(session: Session, times: pd.Series, margin: pd.Timedelta) -> pd.DataFrame:
    """Load `observed_at` and `flux` within `margin` of any of `times`, sorted by time."""
    statement = (
        "SELECT DISTINCT observed_at, flux FROM unnest(%(times)s::timestamptz[]) center "
        "JOIN xray_flux ON observed_at BETWEEN center - %(margin)s AND center + %(margin)s "
        "ORDER BY observed_at"
    )
    return query_frame(session, statement, times=times.tolist(), margin=margin.to_pytimedelta())


def load_readings(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load all columns of the readings in [start, end], valid or not."""
    statement = "SELECT * FROM xray_reading WHERE observed_at BETWEEN %(start)s AND %(end)s"
    readings = query_frame(session, statement, start=start, end=end)
    return readings.astype(dict.fromkeys(("secondary", "valid", "selected"), bool))


def get_reading_range(session: Session, interval: Interval) -> Interval | None:
    """Return the first and last time in `interval` that has a reading or an active event."""
    statement = """
        SELECT min(first_time), max(last_time) FROM (
            SELECT min(observed_at), max(observed_at) FROM xray_reading
            WHERE observed_at BETWEEN %(start)s AND %(end)s
            UNION ALL
            SELECT min(peak_time), max(peak_time) FROM flare_detection
            WHERE peak_time BETWEEN %(start)s AND %(end)s AND NOT retracted
        ) ranges (first_time, last_time)
    """
    first_time, last_time = next(
        execute_sql(session, statement, start=interval[0], end=interval[1])
    )
    return (to_utc(first_time), to_utc(last_time)) if first_time else None


def upsert_readings(session: Session, readings: pd.DataFrame) -> None:
    upsert_frame(session, XrayReading, readings)


def insert_readings(session: Session, readings: pd.DataFrame) -> None:
    """Insert new readings. During an import, journal them as runs of consecutive minutes."""
    if readings.empty:
        return
    copy_frame(session, "xray_reading", readings)
    if not query_scalar(session, f"SELECT {_IMPORT_ID}"):
        return
    for satellite, times in readings.groupby("satellite")["observed_at"]:
        runs = pd.DataFrame(
            {
                "satellite": satellite,
                "first_time": times[times.diff() != MINUTE].array,
                "last_time": times[times.diff(-1) != -MINUTE].array,
            }
        )
        execute_sql(
            session,
            "INSERT INTO import_change (import_id, relation, added, rows) "
            f"VALUES ({_IMPORT_ID}, 'xray_reading', true, %(runs)s)",
            runs=runs.to_json(orient="records", date_format="iso"),
        )


def record_feed_readings(session: Session, readings: pd.DataFrame) -> None:
    """Exempt `readings` from the undoing of the imports so far, unless an import is writing them."""
    overlaps_import = query_scalar(
        session,
        f"SELECT true FROM import_span WHERE {_IMPORT_ID} IS NULL AND subject = 'xray' "
        "AND span && tstzrange(%(start)s, %(end)s, '[]')",
        start=readings["observed_at"].min(),
        end=readings["observed_at"].max(),
    )
    if overlaps_import:
        execute_sql(
            session,
            """
            INSERT INTO feed_write AS w
            SELECT 'xray_reading', to_jsonb(r), (SELECT max(id) FROM imported_file)
            FROM unnest(%(times)s, %(satellites)s::text[]) r (observed_at, satellite)
            WHERE observed_at <@ (SELECT range_agg(span) FROM import_span WHERE subject = 'xray')
            ON CONFLICT (relation, row_key) DO UPDATE SET after_import = excluded.after_import
            WHERE w.after_import < excluded.after_import
            """,
            times=readings["observed_at"].tolist(),
            satellites=readings["satellite"].tolist(),
        )


def add_backlog_interval(session: Session, interval: Interval) -> None:
    statement = "INSERT INTO xray_backlog VALUES (%(start)s, %(end)s)"
    execute_sql(session, statement, start=interval[0], end=interval[1])


def pop_backlog_interval(session: Session) -> Interval | None:
    """Delete and return the newest interval whose derived data is out of date."""
    row = execute_sql(
        session,
        "DELETE FROM xray_backlog WHERE start_time = (SELECT max(start_time) FROM xray_backlog) "
        "RETURNING start_time, end_time",
    ).fetchone()
    return (to_utc(row[0]), to_utc(row[1])) if row else None


def load_flare_events(
    session: Session,
    start: pd.Timestamp,
    end: pd.Timestamp,
    *,
    min_flux: float = 0,
    include_retracted: bool = False,
) -> list[FlareEvent]:
    """Load the events that overlap [start, end) and reach `min_flux`, sorted by start time."""
    return _query_events(
        session,
        "start_time < %(end)s AND last_time >= %(start)s AND peak_flux >= %(min_flux)s "
        "AND (%(include_retracted)s OR NOT retracted)",
        start=start,
        end=end,
        min_flux=min_flux,
        include_retracted=include_retracted,
    )


def load_background_flux(session: Session, observed_at: pd.Timestamp) -> float:
    """Return the flux towards which the latest event at `observed_at` decays, or 0 without one."""
    return find_background_flux(load_flare_events(session, observed_at - DAY, observed_at + MINUTE))


def find_flare_event(session: Session, event_id: int) -> FlareEvent | None:
    """Return the event with this ID, even if it is retracted."""
    return next(iter(_query_events(session, "id = %(id)s", id=event_id)), None)


def _query_events(session: Session, condition: str, **parameters: Any) -> list[FlareEvent]:
    rows = execute_sql(
        session,
        f"SELECT {', '.join(_EVENT_COLUMNS)} FROM flare_event_history WHERE {condition} "
        "ORDER BY start_time, id",
        **parameters,
    )
    events = []
    for row in rows:
        values: dict[str, Any] = {
            name: to_utc(value) if isinstance(value, datetime) else value
            for name, value in zip(_EVENT_COLUMNS, row, strict=True)
        }
        values["end_reason"] = values["end_reason"] and EndReason(values["end_reason"])
        events.append(FlareEvent(**values))
    return events


def load_event_peaks(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load peak_time, peak_flux and background_flux of the events that peak in [start, end)."""
    statement = (
        "SELECT peak_time, peak_flux, background_flux FROM flare_detection "
        "WHERE NOT retracted AND last_time >= %(start)s AND start_time < %(end)s "
        "AND peak_time >= %(start)s AND peak_time < %(end)s ORDER BY peak_time"
    )
    return query_frame(session, statement, start=start, end=end)


def save_flare_events(session: Session, events: Sequence[FlareEvent]) -> None:
    columns = {
        name: [getattr(event, name) for event in events] for name in FlareDetection.model_fields
    }
    upsert_frame(session, FlareDetection, pd.DataFrame(columns).astype({"merged_into": "Int64"}))


def close_abandoned_events(session: Session, before: pd.Timestamp) -> None:
    """End the open events whose flux stopped before `before`, and has since resumed.

    An event that another transaction has locked is left for a later call.
    """
    execute_sql(
        session,
        "UPDATE flare_detection SET end_time = last_time, end_reason = %(reason)s, has_gap = true "
        "WHERE id IN (SELECT id FROM flare_detection WHERE end_time IS NULL AND NOT retracted "
        "AND last_time < %(before)s FOR NO KEY UPDATE SKIP LOCKED)",
        reason=str(EndReason.DATA_GAP),
        before=before,
    )


def save_flare_locations(session: Session, locations: pd.DataFrame) -> None:
    """Upsert rows of event_id, noaa_ar, latitude and longitude."""
    upsert_frame(session, FlareLocation, locations)
