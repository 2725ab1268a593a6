"""SQL for features: the input observations, the outcome peaks, and the table `region_history`.

The `start` and `end` parameters are both inclusive unless a docstring says otherwise.
"""

from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.solar import (
    ALL_KEYWORDS,
    DEFINITIVE_SERIES,
    MAX_SHARP_LONGITUDE,
    SHARP_KEYWORDS,
)
from flarecast_ops.core.time import to_epoch_seconds, to_utc
from flarecast_ops.db.bulk import copy_frame, query_frame, stage_frame, upsert_frame
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, get_driver_connection, query_scalar
from flarecast_ops.db.schema.forecasts import RegionHistoryRow

# A flare contributes to features from its peak time, when its class is first known.
_SELECT_FLARES = (
    "SELECT coalesce(peak_time, greatest(end_time, start_time)) AS counted_at, onset, peak_flux, "
    "noaa_ar FROM flare WHERE peak_flux IS NOT NULL"
)
_SELECT_HISTORY_KEYS = "SELECT noaa_ar, as_of FROM region_history"
_USABLE_SHARP_CONDITION = f"usable AND coalesce(abs(lon_fwt), 0) <= {MAX_SHARP_LONGITUDE}"
_IN_TIME_RANGE = "BETWEEN %(start)s AND %(end)s"


def load_summaries(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    query = f"SELECT date, origin FROM summary WHERE date {_IN_TIME_RANGE} ORDER BY date"
    return query_frame(session, query, start=start, end=end)


def get_summary_date_range(session: Session) -> tuple[date, date] | None:
    """Return the dates of the first and last summaries, or None if there are none."""
    min_date, max_date = next(execute_sql(session, "SELECT min(date), max(date) FROM summary"))
    return (min_date, max_date) if min_date else None


def load_region_days(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    query = (
        "SELECT date, noaa_ar, latitude, longitude, area, spot_class, extent, number_spots, "
        f"mag_class FROM region_day WHERE date {_IN_TIME_RANGE} ORDER BY date, noaa_ar"
    )
    return query_frame(session, query, start=start, end=end)


def load_first_listed_dates(session: Session, regions: Collection[int]) -> pd.Series:
    """Return the date on which each region was first listed, indexed by `noaa_ar`."""
    dates = query_frame(
        session,
        "SELECT noaa_ar, min(date) AS date FROM region_day "
        "WHERE noaa_ar = ANY(%(regions)s) GROUP BY noaa_ar",
        regions=list(regions),
    )
    return dates.set_index("noaa_ar")["date"]


def load_classified_flares(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Return the flares that have a class and an onset from `start` to `end`."""
    query = f"{_SELECT_FLARES} AND onset {_IN_TIME_RANGE} ORDER BY reference_time"
    return query_frame(session, query, start=start, end=end)


def load_flares_for_regions(session: Session, regions: Collection[int]) -> pd.DataFrame:
    query = f"{_SELECT_FLARES} AND noaa_ar = ANY(%(regions)s) ORDER BY reference_time"
    return query_frame(session, query, regions=list(regions))


def load_usable_sharp_records(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Return one row for each usable SHARP record and each region that it lists."""
    query = (
        f"SELECT noaa_ar, series, harpnum, observed_at, {', '.join(SHARP_KEYWORDS)} "
        f"FROM region_sharp WHERE observed_at {_IN_TIME_RANGE} AND {_USABLE_SHARP_CONDITION} "
        "ORDER BY observed_at, usflux, harpnum, noaa_ar"
    )
    return query_frame(session, query, start=start, end=end)


def load_xray_backgrounds(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    query = f"SELECT date, flux FROM xray_background WHERE date {_IN_TIME_RANGE} ORDER BY date"
    return query_frame(session, query, start=start, end=end)


def load_uncorrected_flux(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Return `observed_at` and `flux` of the validated series, without the electron correction.

    The archive that trains the shipped model has no correction. A source that has only the corrected
    flux supplies that.
    """
    # Binary arrays transfer millions of readings in half the time of one text row for each.
    query = """
        SELECT arrays.* FROM generate_series(%(start)s, %(end)s, interval '30 days') chunk_start, LATERAL (
            SELECT array_agg(date_part('epoch', observed_at)), array_agg(coalesce(observed_flux, flux))
            FROM xray_reading WHERE selected AND observed_at >= chunk_start
                AND observed_at < chunk_start + interval '30 days' AND observed_at <= %(end)s
            HAVING count(*) > 0
        ) arrays"""
    chunks = get_driver_connection(session).execute(
        query, {"start": start, "end": end}, binary=True
    )
    seconds, flux = np.hstack([np.empty((2, 0)), *(np.array(chunk, float) for chunk in chunks)])
    times = pd.to_datetime(seconds.astype(int), unit="s", utc=True).as_unit("us")
    readings = pd.DataFrame({"observed_at": times, "flux": flux})
    return readings.sort_values("observed_at", kind="stable", ignore_index=True)


def get_flux_scale(session: Session) -> str:
    return query_scalar(session, "SELECT flux_scale FROM installation")


def load_hourly_patches(
    session: Session, start: pd.Timestamp, end: pd.Timestamp, history_columns: Collection[str]
) -> pd.DataFrame:
    """Return the last definitive SHARP record of each patch, region and hour in [start, end).

    Each row also has the region's `history_columns` at the end of that hour, which is its `as_of`.
    """
    return query_frame(
        session,
        f"""
        SELECT DISTINCT ON (as_of, harpnum, noaa_ar) harpnum, noaa_ar, as_of,
               {", ".join([*ALL_KEYWORDS, *history_columns])}
        FROM (
            SELECT *, date_trunc('hour', observed_at) + interval '1 hour' AS as_of FROM region_sharp
            WHERE series = %(series)s AND observed_at >= %(start)s AND observed_at < %(end)s
              AND {_USABLE_SHARP_CONDITION} AND usflux > 0
        ) records JOIN region_history USING (noaa_ar, as_of)
        ORDER BY as_of, harpnum, noaa_ar, observed_at DESC
        """,
        series=DEFINITIVE_SERIES,
        start=start,
        end=end,
    )


def load_window_peaks(
    session: Session,
    start_times: pd.Series,
    hours: int | np.ndarray,
    regions: pd.Series | None = None,
    min_flux: float = 0,
) -> FloatArray:
    """Return the peak flux in each window: 0 if it has no flare, NaN if a gap could change it.

    The SQL function `window_peak` also decides the outcomes of stored forecasts, so training and
    verification use the same rule.

    Args:
        session: The transaction.
        start_times: The start of each window.
        hours: The length of all windows, or of each.
        regions: The region of each window, or None for the full disk.
        min_flux: A coverage gap is ignored if the X-ray flux stayed below this within it.
    """

    def format_array(values: int | np.ndarray) -> str:
        return "{" + ",".join(map(str, np.broadcast_to(values, len(start_times)).tolist())) + "}"

    peaks = query_frame(
        session,
        "SELECT w.peak_flux FROM unnest(%(regions)s::integer[], %(times)s::bigint[], "
        "%(hours)s::integer[]) WITH ORDINALITY AS request (region, start_seconds, hours, ordinal), "
        "window_peak(nullif(region, 0), to_timestamp(start_seconds), hours, %(min_flux)s) w "
        "ORDER BY ordinal",
        min_flux=float(min_flux),
        regions=format_array(0 if regions is None else regions.to_numpy(int)),
        times=format_array(to_epoch_seconds(start_times)),
        hours=format_array(hours),
    )
    return peaks["peak_flux"].to_numpy(float)


def load_required_history_ranges(session: Session, interval: Interval) -> pd.DataFrame:
    """Return the contiguous ranges of hours in which each region requires history rows.

    `interval` is half-open and hour-aligned. The columns are `noaa_ar`, `start_time`, `hour_count`.
    """
    return query_frame(
        session,
        """
        WITH required AS (
            SELECT noaa_ar, tstzrange(date, date + 1) AS hours FROM region_day
            WHERE date > %(start)s - interval '1 day' AND date < %(end)s
            UNION ALL
            SELECT noaa_ar, tstzrange(hour, hour + interval '2 hours')
            FROM region_sharp, date_bin('1 hour', observed_at, '1900-01-01Z') hour
            WHERE observed_at >= %(start)s - interval '1 hour' AND observed_at < %(end)s
        ), merged AS (
            SELECT noaa_ar, range_agg(hours * tstzrange(%(start)s, %(end)s)) AS ranges
            FROM required GROUP BY noaa_ar
        )
        SELECT noaa_ar, lower(hours) AS start_time,
               (extract(epoch FROM upper(hours) - lower(hours)) / 3600)::integer AS hour_count
        FROM merged, unnest(ranges) hours
        """,
        start=interval[0],
        end=interval[1],
    )


def load_history_keys_in_interval(session: Session, interval: Interval) -> pd.DataFrame:
    query = f"{_SELECT_HISTORY_KEYS} WHERE as_of >= %(start)s AND as_of < %(end)s"
    return query_frame(session, query, start=interval[0], end=interval[1])


def load_history_keys_for_regions(session: Session, regions: Collection[int]) -> pd.DataFrame:
    # A BRIN index is scanned once for each element of an array, so only the range may use it.
    return query_frame(
        session,
        f"{_SELECT_HISTORY_KEYS} WHERE noaa_ar BETWEEN %(min_region)s AND %(max_region)s "
        "AND noaa_ar + 0 = ANY(%(regions)s::integer[])",
        regions=list(regions),
        min_region=min(regions, default=None),
        max_region=max(regions, default=None),
    )


def load_history_keys_depending_on(
    session: Session, interval: Interval, lookback: pd.Timedelta
) -> pd.DataFrame:
    """Return the keys whose `lookback`, or time since first listing, can overlap `interval`."""
    return query_frame(
        session,
        f"""
        {_SELECT_HISTORY_KEYS} WHERE as_of BETWEEN %(start)s AND %(lookback_limit)s
        UNION ALL
        {_SELECT_HISTORY_KEYS} WHERE as_of > %(lookback_limit)s
            AND noaa_ar IN (SELECT noaa_ar FROM region_day WHERE date <= %(end)s)
        """,
        start=interval[0],
        end=interval[1],
        lookback_limit=interval[1] + lookback,
    )


def load_history_rows(session: Session, as_of_times: pd.Series) -> pd.DataFrame:
    """Return the rows at `as_of_times`, or no rows while a rebuild is pending."""
    return query_frame(
        session,
        "SELECT * FROM region_history WHERE as_of = ANY(%(times)s::timestamptz[]) "
        "AND NOT EXISTS (SELECT FROM history_rebuild)",
        times=as_of_times.drop_duplicates().tolist(),
    )


def delete_history_rows(session: Session, keys: pd.DataFrame) -> None:
    if keys.empty:
        return
    stage_frame(session, keys[["noaa_ar", "as_of"]], "region_history")
    execute_sql(session, "DELETE FROM region_history WHERE (noaa_ar, as_of) IN (TABLE staged)")


def delete_history_interval(session: Session, interval: Interval) -> None:
    statement = "DELETE FROM region_history WHERE as_of >= %(start)s AND as_of < %(end)s"
    execute_sql(session, statement, start=interval[0], end=interval[1])


def upsert_history_rows(session: Session, history: pd.DataFrame) -> int:
    """Write the rows that differ from the stored ones, and return their count."""
    return upsert_frame(session, RegionHistoryRow, _cast_integer_columns(history)).row_count


def insert_history_rows(session: Session, history: pd.DataFrame) -> None:
    copy_frame(session, "region_history", _cast_integer_columns(history))


def _cast_integer_columns(history: pd.DataFrame) -> pd.DataFrame:
    fields = RegionHistoryRow.model_fields
    return history.astype(
        {name: "Int64" for name in history if fields[name].annotation in (int, int | None)}
    )


def consume_rebuild_request(session: Session) -> list[Interval]:
    """If a migration requested a rebuild, empty `region_history` and return the intervals to fill."""
    if not query_scalar(session, "SELECT true FROM history_rebuild"):
        return []
    execute_sql(session, "DELETE FROM history_rebuild; DELETE FROM region_history")
    time_ranges = execute_sql(
        session,
        "SELECT min(observed_at), max(observed_at) FROM sharp "
        "UNION ALL SELECT min(date), max(date) FROM region_day",
    )
    return [(to_utc(start), to_utc(end)) for start, end in time_ranges if start]
