"""SQL that writes forecasts to the archive, and keeps their outcomes up to date."""

import pandas as pd

from flarecast_ops.core.intervals import Interval, pad_and_merge_intervals
from flarecast_ops.core.products import MAX_HORIZON_HOURS
from flarecast_ops.core.time import HOUR
from flarecast_ops.core.timeliness import select_last_forecasts
from flarecast_ops.db.bulk import stage_frame
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar

_SERIES_KEY = "forecaster, mode, schedule, scope, threshold, window_hours, lead_day"
_STAGED_COLUMNS = "(SELECT *, true AS peer FROM forecast_outcome) columns"
#: The physical IDs of the forecasts whose outcome has changed, by new outcome and year. An update of
#: one such group needs no join, and its triggers' transition tables fit in memory. With ROW, the
#: planner passes the series' fields to `outcome` without building a record for each forecast.
_REVISED_OUTCOMES_QUERY = """
    SELECT observed, array_agg(row_id)::text FROM (
        SELECT f.ctid AS row_id, f.valid_from, f.observed AS stored, o.observed
        FROM forecast f JOIN track t ON t.id = f.track_id,
             outcome(ROW(t.*), f.noaa_ar, f.valid_from) o
        WHERE f.valid_from BETWEEN %(padded_start)s AND %(end)s
          AND f.valid_from + t.window_hours * interval '1 hour' BETWEEN %(start)s AND
              -- A null outcome stays null until coverage reaches the end of the window.
              CASE WHEN f.observed IS NULL THEN %(coverage_end)s::timestamptz ELSE 'infinity' END
        OFFSET 0  -- prevents subquery flattening, so that each outcome is computed once
    ) outcomes
    WHERE observed IS DISTINCT FROM stored
    GROUP BY observed, date_bin('365 days', valid_from, 'epoch')
"""


def write_forecasts(session: Session, forecasts: pd.DataFrame, *, revise: bool = False) -> int:
    """Insert forecasts with their current outcomes, and return the number of new or changed rows.

    Args:
        forecasts: The columns of `forecast_outcome` except `scope`, `valid_to` and `observed`,
            plus `peer`.
        revise: Whether to update a case that is already stored. Otherwise it is left unchanged.
    """
    scope = forecasts["noaa_ar"].isna().map({True: "disk", False: "region"})
    stage_frame(session, forecasts.assign(scope=scope), like=_STAGED_COLUMNS)
    execute_sql(
        session,
        f"INSERT INTO track ({_SERIES_KEY}, peer) SELECT DISTINCT {_SERIES_KEY}, peer FROM staged "
        f"EXCEPT SELECT {_SERIES_KEY}, peer FROM track ORDER BY 1, 2, 3, 4, 5, 6, 7",
    )
    conflict_action = (
        "UPDATE SET probability = excluded.probability, issued_at = excluded.issued_at, "
        "warning = excluded.warning WHERE f.probability <> excluded.probability"
        if revise
        else "NOTHING"
    )
    return execute_sql(
        session,
        f"""
        INSERT INTO forecast AS f (track_id, valid_from, noaa_ar, issue_id, issued_at, probability,
                                   warning, observed, permanent)
        SELECT t.id, valid_from, noaa_ar, issue_id, issued_at, probability,
               warning, o.observed, mode = 'live' AND issue_id IS NOT NULL
        FROM staged JOIN track t USING ({_SERIES_KEY}), outcome(ROW(t.*), noaa_ar, valid_from) o
        ORDER BY t.id, valid_from, noaa_ar
        ON CONFLICT (track_id, valid_from, noaa_ar) DO {conflict_action}
        """,
    ).rowcount


def write_peer_forecasts(session: Session, peers: pd.DataFrame, *, revise: bool) -> int:
    """Store peers' forecasts, keeping the last row for each case and mode. See `write_forecasts`."""
    if peers.empty:
        return 0
    forecasts = select_last_forecasts(peers)
    forecasts = forecasts.drop(columns="read_at", errors="ignore").assign(
        schedule="daily", warning=None, issue_id=None, peer=True
    )
    return write_forecasts(session, forecasts, revise=revise)


def load_forecaster_traits(session: Session, name: str) -> list[tuple[bool, bool]]:
    """Return the distinct (is a peer, has warnings) of the stored series of `name`, in any case."""
    return execute_sql(
        session,
        "SELECT DISTINCT peer, warning IS NOT NULL FROM track t, LATERAL ("
        "    SELECT warning FROM forecast WHERE track_id = t.id ORDER BY valid_from LIMIT 1"
        ") first_row WHERE lower(forecaster) = lower(%(name)s)",
        name=name,
    ).fetchall()


def update_outcomes(session: Session, changed_intervals: list[Interval]) -> None:
    """Recompute the outcome of each forecast window that overlaps a change in the flare catalog."""
    max_horizon = MAX_HORIZON_HOURS * HOUR
    coverage_end = query_scalar(
        session, "SELECT max(upper(spans)) FROM coverage WHERE kind <> 'fetched'"
    )
    for padded_start, end in pad_and_merge_intervals(
        changed_intervals, max_horizon, pd.Timedelta(0)
    ):
        revisions = execute_sql(
            session,
            _REVISED_OUTCOMES_QUERY,
            padded_start=padded_start,
            start=padded_start + max_horizon,
            end=end,
            coverage_end=coverage_end,
        )
        for observed, row_ids in revisions.fetchall():
            execute_sql(
                session,
                # The subquery hides the array's length, for which the planner would scan the table.
                "UPDATE forecast SET observed = %(observed)s "
                "WHERE ctid = ANY(ARRAY(SELECT unnest(%(row_ids)s::tid[])))",
                observed=observed,
                row_ids=row_ids,
            )
