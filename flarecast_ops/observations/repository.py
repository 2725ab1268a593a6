"""SQL for flare reports, flares, coverage, region summaries, SHARP records and the X-ray flux."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import pandas as pd

from flarecast_ops.core.batch import Batch, CoverageKind
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.solar import ROTATION_DEGREES_PER_DAY
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.bulk import (
    copy_frame,
    execute_with_summary,
    query_frame,
    stage_frame,
    upsert_frame,
)
from flarecast_ops.db.database import ChangeSummary, Session
from flarecast_ops.db.query import execute_sql, query_scalar, sanitize_text
from flarecast_ops.db.schema.observations import (
    BackgroundReport,
    FlareReport,
    Patch,
    RegionDay,
    RejectedRowRecord,
    Sharp,
    Summary,
    XrayBackground,
)

REGION_DAY_COLUMNS = list(RegionDay.model_fields)


class ClaimIntervals(NamedTuple):
    """The two interval columns of the table `claim`."""

    #: The column `spans`: intervals that are claimed unconditionally.
    reported: list[Interval]
    #: The column `silences`: reporting gaps, which are claimed only if activity was low.
    gaps: list[Interval]


def parse_multirange(multirange: Iterable[Any] | None) -> list[Interval]:
    """Convert a `tstzmultirange` query result to intervals. NULL gives an empty list."""
    return [(to_utc(bounds.lower), to_utc(bounds.upper)) for bounds in multirange or []]


def format_multirange(intervals: list[Interval]) -> str:
    """Format `intervals` as a `tstzmultirange` literal."""
    ranges = (f"[{start.isoformat()},{end.isoformat()})" for start, end in intervals)
    return "{" + ",".join(ranges) + "}"


def load_origin_claims(
    session: Session, source: str, origin: str
) -> dict[CoverageKind, ClaimIntervals]:
    rows = execute_sql(
        session,
        "SELECT kind, spans, silences FROM claim WHERE source = %(source)s AND origin = %(origin)s",
        source=str(source),
        origin=origin,
    )
    return {
        CoverageKind(kind): ClaimIntervals(parse_multirange(reported), parse_multirange(gaps))
        for kind, reported, gaps in rows
    }


def load_overlapping_claims(
    session: Session, interval: Interval
) -> dict[tuple[str, CoverageKind], ClaimIntervals]:
    """Load the union of all origins' claims that overlap `interval`, by source and kind.

    `reported` is clipped to `interval`; `gaps` is not. A source and kind that has coverage in
    `interval` but no claim is included with empty lists.
    """
    rows = execute_sql(
        session,
        """
        SELECT source, kind, range_agg(spans) * %(interval)s::tstzmultirange, range_agg(silences)
        FROM (
            SELECT source, kind, spans, silences FROM claim
            WHERE spans + silences && %(interval)s::tstzmultirange
            UNION ALL
            SELECT source, kind, '{}', '{}' FROM coverage
            WHERE spans && %(interval)s::tstzmultirange
        ) overlapping GROUP BY source, kind
        """,
        interval=format_multirange([interval]),
    )
    return {
        (source, CoverageKind(kind)): ClaimIntervals(*map(parse_multirange, multiranges))
        for source, kind, *multiranges in rows
    }


def load_reporting_gaps(session: Session) -> list[Interval]:
    """Load the union of all claims' reporting gaps."""
    return parse_multirange(query_scalar(session, "SELECT range_agg(silences) FROM claim"))


def upsert_claim(
    session: Session, source: str, kind: CoverageKind, origin: str, intervals: ClaimIntervals
) -> None:
    execute_sql(
        session,
        """
        INSERT INTO claim AS c (source, kind, origin, spans, silences)
        VALUES (%(source)s, %(kind)s, %(origin)s, %(reported)s, %(gaps)s)
        ON CONFLICT (source, kind, origin) DO UPDATE
        SET spans = excluded.spans, silences = excluded.silences
        WHERE (c.spans, c.silences) <> (excluded.spans, excluded.silences)
        """,
        source=str(source),
        kind=str(kind),
        origin=origin,
        reported=format_multirange(intervals.reported),
        gaps=format_multirange(intervals.gaps),
    )


def get_coverage(
    session: Session, *kinds: CoverageKind, source: str | None = None
) -> list[Interval]:
    """Return the sorted union of the coverage of `kinds`, from `source` or from all sources."""
    multirange = query_scalar(
        session,
        "SELECT range_agg(spans) FROM coverage "
        "WHERE kind = ANY(%(kinds)s) AND source = coalesce(%(source)s, source)",
        kinds=[str(kind) for kind in kinds],
        source=source,
    )
    return parse_multirange(multirange)


def load_coverage_by_source(session: Session) -> dict[tuple[str, CoverageKind], list[Interval]]:
    rows = execute_sql(session, "SELECT source, kind, spans FROM coverage")
    return {(source, CoverageKind(kind)): parse_multirange(spans) for source, kind, spans in rows}


def replace_coverage(
    session: Session, source: str, kind: CoverageKind, intervals: list[Interval]
) -> None:
    key = {"source": source, "kind": str(kind)}
    execute_sql(
        session, "DELETE FROM coverage WHERE source = %(source)s AND kind = %(kind)s", **key
    )
    if intervals:
        statement = "INSERT INTO coverage VALUES (%(source)s, %(kind)s, %(intervals)s)"
        execute_sql(session, statement, intervals=format_multirange(intervals), **key)


def load_catalog_reports(session: Session, catalog: str, interval: Interval) -> pd.DataFrame:
    """Load the non-withdrawn reports of `catalog` whose onset is in `interval`."""
    return query_frame(
        session,
        "SELECT reference_time, onset, catalogue, satellite, goes_class, added_late "
        "FROM flare_report WHERE catalogue = %(catalog)s AND withdrawn_at IS NULL "
        "AND onset >= %(start)s AND onset < %(end)s "
        "AND reference_time BETWEEN %(start)s AND %(end)s + interval '1 day'",
        catalog=str(catalog),
        start=interval[0],
        end=interval[1],
    )


def load_active_reports(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load the non-withdrawn reports whose `reference_time` is in [start, end]."""
    statement = (
        "SELECT * FROM flare_report "
        "WHERE reference_time BETWEEN %(start)s AND %(end)s AND withdrawn_at IS NULL"
    )
    return query_frame(session, statement, start=start, end=end)


def load_classified_reports(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Load the reports in [start, end] that have a class, withdrawn or not, sorted by peak."""
    statement = (
        "SELECT catalogue, satellite, goes_class, onset, reference_time AS peak_time, "
        "withdrawn_at IS NOT NULL AS withdrawn FROM flare_report "
        "WHERE reference_time BETWEEN %(start)s AND %(end)s AND goes_class IS NOT NULL "
        "ORDER BY reference_time, onset, catalogue, satellite"
    )
    return query_frame(session, statement, start=start, end=end).astype({"withdrawn": bool})


def upsert_flare_reports(
    session: Session, reports: pd.DataFrame, coalesce_columns: Sequence[str]
) -> ChangeSummary:
    """Upsert `reports`. A null in one of `coalesce_columns` preserves the stored value."""
    return upsert_frame(
        session,
        FlareReport,
        reports,
        time_column="reference_time",
        coalesce_columns=coalesce_columns,
    )


def set_withdrawn_at(
    session: Session, report_keys: pd.DataFrame, withdrawn_at: pd.Timestamp | None
) -> ChangeSummary:
    """Set `withdrawn_at` of the reports whose primary keys are the rows of `report_keys`."""
    if report_keys.empty:
        return ChangeSummary()
    stage_frame(session, report_keys, "flare_report")
    statement = (
        "UPDATE flare_report SET withdrawn_at = %(withdrawn_at)s "
        "WHERE withdrawn_at IS DISTINCT FROM %(withdrawn_at)s "
        f"AND ({', '.join(report_keys.columns)}) IN (SELECT * FROM staged)"
    )
    return execute_with_summary(session, statement, "reference_time", withdrawn_at=withdrawn_at)


def load_flares(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load the flares whose `reference_time` is in [start, end]."""
    statement = "SELECT * FROM flare WHERE reference_time BETWEEN %(start)s AND %(end)s"
    return query_frame(session, statement, start=start, end=end)


def delete_flares(session: Session, reference_times: pd.Series) -> None:
    statement = "DELETE FROM flare WHERE reference_time = ANY(%(reference_times)s)"
    execute_sql(session, statement, reference_times=reference_times.tolist())


def insert_flares(session: Session, flares: pd.DataFrame) -> None:
    copy_frame(session, "flare", flares)


def load_summary_origins(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.Series:
    """Load the origin of each summary in [start, end], indexed by date."""
    statement = "SELECT date, origin FROM summary WHERE date BETWEEN %(start)s AND %(end)s"
    return query_frame(session, statement, start=start, end=end).set_index("date")["origin"]


def load_daily_areas(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load each summary in [start, end], indexed by date.

    The columns are `area`, the total sunspot area; `remaining_area`, the part that is still on the
    disk a day later; and `is_table_continued`: whether the next summary is from the same imported
    table. Release 0.1 recorded no imports, so its rows are one table.
    """
    statement = """
        WITH days AS (
            SELECT date, coalesce(sum(area), 0) AS area, lead(date) OVER by_date AS next_date,
                   coalesce(sum(area) FILTER (WHERE coalesce(longitude, 0) <= %(max_longitude)s), 0)
                       AS remaining_area,
                   origin = 'table' AND lead(origin) OVER by_date = 'table' AS are_tables
            FROM summary LEFT JOIN region_day USING (date)
            WHERE date BETWEEN %(start)s AND %(end)s GROUP BY date WINDOW by_date AS (ORDER BY date)
        )
        SELECT date, area, remaining_area, CASE WHEN are_tables AND next_date > date + 1 THEN (
            SELECT coalesce(bool_or(span @> date::timestamptz AND span @> next_date::timestamptz), true)
            FROM import_span
            WHERE subject = 'regions' AND (span @> date::timestamptz OR span @> next_date::timestamptz)
        ) ELSE false END AS is_table_continued
        FROM days ORDER BY date
    """
    max_longitude = 90 - ROTATION_DEGREES_PER_DAY
    areas = query_frame(session, statement, start=start, end=end, max_longitude=max_longitude)
    return areas.set_index("date")


def upsert_summaries(session: Session, summaries: pd.DataFrame) -> ChangeSummary:
    return upsert_frame(session, Summary, summaries, time_column="date")


def upsert_region_days(session: Session, regions: pd.DataFrame) -> ChangeSummary:
    return upsert_frame(session, RegionDay, regions, time_column="date")


def delete_unlisted_region_days(
    session: Session, dates: pd.Series, regions: pd.DataFrame
) -> list[tuple[int, datetime]]:
    """Delete the rows on `dates` that are not in `regions`, and return their (noaa_ar, date)."""
    if dates.empty:
        return []
    stage_frame(session, regions[["date", "noaa_ar"]], "region_day")
    return execute_sql(
        session,
        "DELETE FROM region_day r WHERE date = ANY(%(dates)s) AND NOT EXISTS "
        "(SELECT FROM staged s WHERE s.date = r.date AND s.noaa_ar = r.noaa_ar) "
        "RETURNING noaa_ar, date::timestamptz",
        dates=dates.dt.date.tolist(),
    ).fetchall()


def find_regions_with_history(session: Session, interval: Interval) -> set[int]:
    """Find the regions with history rows in `interval` or within one disk transit after it."""
    rows = execute_sql(
        session,
        "SELECT DISTINCT noaa_ar FROM region_history "
        "WHERE as_of BETWEEN %(start)s AND %(end)s + interval '14 days'",
        start=interval[0],
        end=interval[1],
    )
    return {noaa_ar for (noaa_ar,) in rows}


def save_sharp_records(session: Session, batch: Batch) -> list[ChangeSummary]:
    """Upsert the batch's SHARP records and its patch-to-region table."""
    records, patches = _format_region_arrays(batch.sharp), _format_region_arrays(batch.patches)
    changes = [upsert_frame(session, Sharp, records, time_column="observed_at")]
    if changed_patch_count := upsert_frame(session, Patch, patches).row_count:
        time_range = execute_sql(
            session,
            "SELECT min(observed_at), max(observed_at) FROM sharp "
            "WHERE noaa_ars IS NULL AND harpnum = ANY(%(harpnums)s)",
            harpnums=patches["harpnum"].tolist(),
        )
        changes.append(ChangeSummary(changed_patch_count, *next(time_range)))
    return changes


def _format_region_arrays(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the comma-separated `noaa_ars` column to PostgreSQL array literals."""
    if "noaa_ars" not in frame:
        return frame
    return frame.assign(noaa_ars="{" + frame["noaa_ars"].astype("str") + "}")


def save_rejected_rows(session: Session, batch: Batch) -> None:
    records = []
    for row in batch.rejected_rows:
        origin, reason, content = map(sanitize_text, (batch.origin, row.reason, row.content))
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        records.append((origin, row.line, digest, reason, content))
    if records:
        frame = pd.DataFrame(records, columns=list(RejectedRowRecord.model_fields))
        upsert_frame(session, RejectedRowRecord, frame)


def load_xray_flux(session: Session, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Load `observed_at`, `satellite` and `flux` (true scale) in [start, end), sorted by time."""
    statement = (
        "SELECT * FROM xray_flux WHERE observed_at >= %(start)s AND observed_at < %(end)s "
        "ORDER BY observed_at"
    )
    return query_frame(session, statement, start=start, end=end)


def get_latest_flux_time(session: Session, as_of: pd.Timestamp) -> pd.Timestamp | None:
    """Return the time of the latest flux reading at or before `as_of`, if there is one."""
    statement = "SELECT max(observed_at) FROM xray_flux WHERE observed_at <= %(as_of)s"
    latest_time = query_scalar(session, statement, as_of=as_of)
    return to_utc(latest_time) if latest_time else None


def save_background_reports(session: Session, backgrounds: pd.DataFrame) -> int:
    """Upsert NOAA's published backgrounds, and return the number of inserted or updated rows."""
    return upsert_frame(session, BackgroundReport, backgrounds).row_count


def load_background_reports(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Load one report for each date in [start, end), on the true scale if available, by date."""
    statement = (
        "SELECT DISTINCT ON (date) * FROM background_report "
        "WHERE date >= %(start)s AND date < %(end)s ORDER BY date, true_scale DESC"
    )
    return query_frame(session, statement, start=start, end=end).set_index("date")


def replace_backgrounds(
    session: Session, start: pd.Timestamp, end: pd.Timestamp, backgrounds: pd.Series
) -> None:
    """Replace the rows of `xray_background` in [start, end) with `backgrounds`, indexed by date."""
    execute_sql(
        session,
        "DELETE FROM xray_background "
        "WHERE date >= %(start)s AND date < %(end)s AND date <> ALL(%(dates)s::date[])",
        start=start,
        end=end,
        dates=[timestamp.date() for timestamp in backgrounds.index],
    )
    frame = pd.DataFrame({"date": backgrounds.index, "flux": backgrounds.to_numpy()})
    upsert_frame(session, XrayBackground, frame)


def analyze_observation_tables(session: Session) -> None:
    """Refresh the query planner's statistics after a large write."""
    execute_sql(session, "ANALYZE flare, region_day, patch, sharp (observed_at, series, harpnum)")


def analyze_derived_tables(session: Session) -> None:
    execute_sql(session, "ANALYZE forecast, track, region_history (noaa_ar, as_of)")
