"""SQL for the site's pages and for change detection."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from flarecast_ops.core.solar import FLARECAST, SWPC
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar
from flarecast_ops.forecasting.repository import CLOCK_SKEW_TOLERANCE

T = TypeVar("T")

#: The SQL condition for a forecast run that may be published at `now`.
_IS_VISIBLE = (
    "moment <= %(now)s AND (mode = 'replay' OR mode = 'live' AND issued_at <= %(max_issued_at)s)"
)


class FlareRecord(NamedTuple):
    #: The peak time, or the start time if the peak is unknown.
    time: datetime
    goes_class: str
    peak_flux: float
    noaa_ar: int | None


class RegionObservation(NamedTuple):
    """A region's row in one daily summary."""

    noaa_ar: int
    date: date
    latitude: float | None
    longitude: float | None
    area: float | None
    spot_class: str | None
    mag_class: str | None


class RegionProbabilities(NamedTuple):
    """One run's 24 h probabilities for a region, and its ≥M probabilities for longer windows."""

    run_id: int
    as_of: datetime
    is_daily: bool
    c_24h: float
    m_24h: float
    x_24h: float
    m_48h: float | None
    m_72h: float | None
    #: Whether the run lacked the flare catalog or the day's region summary.
    lacks_required_input: bool


class EventVersion(NamedTuple):
    """A flare event that needs a page, with a digest of the rows that the page shows."""

    id: int
    peak_time: datetime
    peak_flux: float
    noaa_ar: int | None
    retracted: bool
    merged_into: int | None
    digest: str


class SharpRecord(NamedTuple):
    observed_at: datetime
    usflux: float
    totusjh: float | None
    r_value: float | None


def _query_records(
    session: Session, record_type: type[T], statement: str, **parameters: Any
) -> list[T]:
    """Run a query whose columns are in the order of the fields of `record_type`."""
    return [record_type(*row) for row in execute_sql(session, statement, **parameters).fetchall()]


def load_daily_run_ids(
    session: Session, now: datetime, days: Collection[date] | None, *, include_live: bool
) -> dict[date, int]:
    """Map each day to the ID of its daily run, preferring a live run to a replay.

    Args:
        days: The days to load, or None for all days.
        include_live: Also load every day that has a live run.
    """
    rows = execute_sql(
        session,
        f"""
        SELECT DISTINCT ON (moment) moment::date, id FROM issue
        WHERE schedule = 'daily' AND {_IS_VISIBLE}
          AND (%(all)s OR moment = ANY(%(days)s::timestamptz[]) OR %(live)s AND mode = 'live')
        ORDER BY moment, mode
        """,
        all=days is None,
        days=list(days or []),
        live=include_live,
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
    )
    return dict(rows.fetchall())


def find_future_dated_days(session: Session, now: datetime) -> set[date]:
    """Find the days whose only daily run was issued while the system clock was ahead."""
    rows = execute_sql(
        session,
        "SELECT moment::date FROM issue ahead WHERE schedule = 'daily' AND mode <> 'replay' "
        "AND NOT EXISTS (SELECT FROM issue WHERE moment = ahead.moment AND schedule = 'daily' "
        f"AND {_IS_VISIBLE})",
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
    )
    return {day for (day,) in rows}


def list_void_hourly_runs(session: Session) -> list[tuple[int, datetime]]:
    """List the ID and `as_of` of each void hourly run."""
    statement = "SELECT id, moment FROM issue WHERE schedule = 'hourly' AND mode = 'void'"
    return execute_sql(session, statement).fetchall()


def list_live_hourly_run_ids(session: Session, after_id: int, now: datetime) -> list[int]:
    rows = execute_sql(
        session,
        "SELECT id FROM issue WHERE schedule = 'hourly' AND mode = 'live' "
        f"AND id > %(after)s AND {_IS_VISIBLE} ORDER BY id",
        after=after_id,
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
    )
    return [run_id for (run_id,) in rows]


def load_live_hourly_runs(
    session: Session, now: datetime, since: date
) -> dict[date, list[tuple[int, datetime]]]:
    """Map each day from `since` to the ID and `as_of` of its live hourly runs, in time order."""
    rows = execute_sql(
        session,
        "SELECT id, moment FROM issue WHERE schedule = 'hourly' AND mode = 'live' "
        f"AND moment >= %(since)s AND {_IS_VISIBLE} ORDER BY moment, id",
        since=since,
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
    )
    runs_by_day = defaultdict(list)
    for run_id, as_of in rows:
        runs_by_day[as_of.date()].append((run_id, as_of))
    return runs_by_day


def load_event_versions(
    session: Session,
    now: datetime,
    *,
    min_flux: float,
    since: datetime | None,
    days: Collection[date],
    written_ids: Collection[int],
    include_written: bool,
    decay_duration: timedelta,
    count_readings_since: datetime,
) -> list[EventVersion]:
    """Load the events that `event_writer.select_events` describes, in time order."""
    return _query_records(
        session,
        EventVersion,
        """
        WITH written AS (SELECT unnest(%(written_ids)s::bigint[]) AS id)
        SELECT id, peak_time, peak_flux, noaa_ar, retracted, merged_into, md5(concat_ws(' ', e,
            (SELECT (count(*), max(issued_at))::text FROM nowcast WHERE forecaster = %(forecaster)s
             AND mode IN ('live', 'replay')
             AND observed_at BETWEEN start_time AND last_time + %(decay)s),
            (SELECT count(*) FROM announcement WHERE flare_event_id = e.id),
            (SELECT count(*) FROM xray_flux WHERE last_time >= %(count_since)s
             AND observed_at BETWEEN start_time AND least(last_time + %(decay)s, %(now)s))
        ))
        FROM flare_event_history e
        WHERE start_time <= %(now)s
          AND (peak_flux >= %(min_flux)s OR id IN (TABLE written)
               OR id IN (SELECT flare_event_id FROM announcement))
          AND (last_time >= coalesce(%(since)s::timestamptz, '-infinity')
               OR utc_day(peak_time) = ANY(%(days)s::date[])
               OR %(include_written)s AND id IN (TABLE written))
        ORDER BY start_time, id
        """,
        now=now,
        min_flux=min_flux,
        since=since,
        days=list(days),
        written_ids=list(written_ids),
        include_written=include_written,
        decay=decay_duration,
        count_since=count_readings_since,
        forecaster=FLARECAST,
    )


def load_swpc_forecasts(
    session: Session, day: datetime
) -> dict[int | None, dict[tuple[str, int], float]]:
    """Load SWPC's forecasts for lead days 1 to 3, keyed by region, then (threshold, lead day)."""
    rows = execute_sql(
        session,
        "SELECT noaa_ar, threshold, lead_day, probability FROM track t, LATERAL ("
        "    SELECT * FROM forecast WHERE track_id = t.id"
        "    AND valid_from = %(day)s + (t.lead_day - 1) * interval '24 hours' OFFSET 0"
        ") f WHERE forecaster = %(swpc)s AND mode = 'live' AND window_hours = 24 "
        "ORDER BY threshold",
        swpc=SWPC,
        day=day,
    )
    by_region: dict[int | None, dict[tuple[str, int], float]] = defaultdict(dict)
    for region, threshold, lead_day, probability in rows:
        by_region[region][threshold, lead_day] = probability
    return dict(by_region)


def load_classified_flares(session: Session, start: datetime, end: datetime) -> list[FlareRecord]:
    """Load flares that have a class and an onset in [start, end), by descending peak flux."""
    return _query_records(
        session,
        FlareRecord,
        "SELECT reference_time AS time, goes_class, peak_flux, noaa_ar FROM flare "
        "WHERE onset >= %(start)s AND onset < %(end)s AND peak_flux IS NOT NULL "
        "ORDER BY peak_flux DESC, 1",
        start=start,
        end=end,
    )


_OBSERVATIONS_QUERY = (
    "SELECT noaa_ar, date, latitude, longitude, area, spot_class, mag_class FROM region_day "
    "WHERE {} ORDER BY date, noaa_ar"
)


def load_observations_by_date(
    session: Session, first_day: date, last_day: date
) -> list[RegionObservation]:
    """Load the region summaries from `first_day` to `last_day` inclusive, sorted by date."""
    statement = _OBSERVATIONS_QUERY.format("date BETWEEN %(first_day)s AND %(last_day)s")
    return _query_records(
        session, RegionObservation, statement, first_day=first_day, last_day=last_day
    )


def load_observations_by_region(session: Session, regions: list[int]) -> list[RegionObservation]:
    return _query_records(
        session,
        RegionObservation,
        _OBSERVATIONS_QUERY.format("noaa_ar = ANY(%(regions)s)"),
        regions=regions,
    )


def _query_records_by_region(
    session: Session, record_type: type[T], statement: str, **parameters: Any
) -> dict[int, list[T]]:
    """Group records by the query's first column. A region with no rows maps to an empty list."""
    by_region = defaultdict(list)
    for region, *row in execute_sql(session, statement, **parameters).fetchall():
        by_region[region].append(record_type(*row))
    return by_region


def load_region_probabilities(
    session: Session, regions: list[int], now: datetime
) -> dict[int, list[RegionProbabilities]]:
    """Load each region's forecasts in time order. A live run hides a replay of the same time."""
    return _query_records_by_region(
        session,
        RegionProbabilities,
        f"""
        WITH visible_run AS MATERIALIZED (
            SELECT id, moment, mode, schedule FROM issue WHERE {_IS_VISIBLE}
            AND id IN (SELECT issue_id FROM issue_input WHERE noaa_ar = ANY(%(regions)s))
        )
        SELECT DISTINCT ON (noaa_ar, moment, daily)
               noaa_ar, visible_run.id AS issue_id, moment, schedule = 'daily' AS daily,
               max(probability) FILTER (WHERE threshold = 'C') AS c_24h,
               max(probability) FILTER (WHERE threshold = 'M' AND window_hours = 24) AS m_24h,
               max(probability) FILTER (WHERE threshold = 'X') AS x_24h,
               max(probability) FILTER (WHERE window_hours = 48) AS m_48h,
               max(probability) FILTER (WHERE window_hours = 72) AS m_72h,
               EXISTS (
                   SELECT FROM issue_input disk
                   WHERE disk.issue_id = visible_run.id AND disk.noaa_ar IS NULL
                     AND (flares_age_hours IS NULL OR coalesce(summary_age_hours, 24) >= 24)
               )
        FROM visible_run JOIN track t USING (mode, schedule), LATERAL (
            SELECT noaa_ar, probability FROM forecast
            WHERE track_id = t.id AND valid_from = moment OFFSET 0
        ) f
        WHERE forecaster = %(forecaster)s AND scope = 'region' AND noaa_ar = ANY(%(regions)s)
          AND (window_hours = 24 OR threshold = 'M' AND schedule = 'daily')
        GROUP BY noaa_ar, moment, daily, mode, visible_run.id ORDER BY noaa_ar, moment, daily, mode
        """,
        regions=regions,
        forecaster=FLARECAST,
        now=now,
        max_issued_at=now + CLOCK_SKEW_TOLERANCE,
    )


def load_region_flares(
    session: Session, regions: list[int], margin: timedelta
) -> dict[int, list[FlareRecord]]:
    """Load each region's classified flares, by descending peak flux.

    The onset must be within `margin` of the days on which the region was listed. A region that was
    never listed gets all of its flares.
    """
    return _query_records_by_region(
        session,
        FlareRecord,
        """
        SELECT noaa_ar, reference_time, goes_class, peak_flux, noaa_ar
        FROM flare LEFT JOIN (
            SELECT noaa_ar, tstzrange(min(date) - %(margin)s, max(date) + %(margin)s) AS transit
            FROM region_day WHERE noaa_ar = ANY(%(regions)s) GROUP BY noaa_ar
        ) listed USING (noaa_ar)
        WHERE noaa_ar = ANY(%(regions)s) AND peak_flux IS NOT NULL
          AND (transit IS NULL OR onset <@ transit)
        ORDER BY peak_flux DESC, reference_time
        """,
        regions=regions,
        margin=margin,
    )


def load_region_sharp_records(
    session: Session, regions: list[int], start: datetime, end: datetime
) -> dict[int, list[SharpRecord]]:
    """Load each region's SHARP records in time order, preferring near-real-time to definitive."""
    return _query_records_by_region(
        session,
        SharpRecord,
        "SELECT DISTINCT ON (noaa_ar, observed_at) noaa_ar, observed_at, usflux, totusjh, r_value "
        "FROM region_sharp WHERE noaa_ar = ANY(%(regions)s) "
        "AND observed_at BETWEEN %(start)s AND %(end)s "
        # This condition is redundant, but avoids unnesting the records of other regions.
        "AND (noaa_ars IS NULL OR noaa_ars && %(regions)s::integer[]) "
        "AND usable AND usflux > 0 ORDER BY noaa_ar, observed_at, series DESC, usflux DESC",
        regions=regions,
        start=start,
        end=end,
    )


@dataclass(frozen=True)
class DataChanges:
    #: The days on which each kind of data changed: `daily` and `hourly` forecasts or their
    #: outcomes, `flares`, and the `summary`.
    days: dict[str, set[date]]
    regions: set[int]


def load_changes_since(session: Session, since: datetime | None) -> DataChanges:
    """Load the days and regions that changed after `since`, or all of them if it is None."""
    rows = execute_sql(
        session,
        "SELECT kind, subject FROM revision "
        "WHERE changed_at > coalesce(%(since)s::timestamptz, '-infinity')",
        since=since,
    )
    days, regions = defaultdict(set), set()
    for kind, subject in rows:
        if kind == "region":
            regions.add(int(subject))
        else:
            days[kind].add(date.fromisoformat(subject))
    return DataChanges(days, regions)


def get_latest_revision_time(session: Session) -> datetime | None:
    """Return the value of `since` with which `load_changes_since` finds only later changes."""
    return query_scalar(session, "SELECT max(changed_at) FROM revision")


def get_database_fingerprint(session: Session) -> str:
    """Return a digest that changes with the database or a restore, when revisions are incomparable."""
    return query_scalar(
        session,
        "SELECT md5(concat_ws(' ', system_identifier, d.oid, 'revision'::regclass::oid)) "
        "FROM pg_control_system(), pg_database d WHERE datname = current_database()",
    )
