"""Queries for labeled forecasts and their scores in the forecast archive."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd

from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.db.bulk import query_frame
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar

MIN_DATE, MAX_DATE = date(1900, 1, 1), date(2999, 12, 31)


@dataclass(frozen=True)
class ForecastSelection:
    """The filter that selects the forecasts to score."""

    mode: str
    #: The UTC days on which the windows start, inclusive.
    first_day: date = MIN_DATE
    last_day: date = MAX_DATE
    #: `daily` includes lead days 2 and 3, whose schedule is `outlook`.
    schedule: str = "daily"
    #: None selects every window of up to 24 h.
    window_hours: int | None = None
    forecaster: str = FLARECAST
    #: Reference forecasters; None selects all.
    references: tuple[str, ...] | None = None
    #: Pairs of scope and threshold; None selects all.
    products: tuple[tuple[str, str], ...] | None = None


def load_labeled_cases(session: Session, selection: ForecastSelection) -> pd.DataFrame:
    """Load the labeled cases of the forecaster and its references. Peers match either mode.

    A peer's late forecast is a replay, and is used only where it has no live one for the case.
    """
    series = query_frame(
        session,
        """
        SELECT id AS track_id, forecaster, peer AND mode = 'live' AS is_live_peer, scope, threshold,
               window_hours, lead_day
        FROM track
        WHERE (mode = %(mode)s OR peer AND mode = 'live')
          AND CASE WHEN lead_day > 1 THEN %(schedule)s <> 'hourly' ELSE schedule = %(schedule)s END
          AND coalesce(window_hours = %(window_hours)s, window_hours <= 24)
        """,
        mode=selection.mode,
        schedule=selection.schedule,
        window_hours=selection.window_hours,
    )
    if selection.references is not None:
        series = series[series["forecaster"].isin([selection.forecaster, *selection.references])]
    if selection.products is not None:
        series = series[series.set_index(["scope", "threshold"]).index.isin(selection.products)]
    product_key = ["scope", "threshold", "window_hours", "lead_day"]
    series = series.merge(series.loc[series["forecaster"] == selection.forecaster, product_key])
    cases = query_frame(
        session,
        """
        SELECT track_id, noaa_ar, valid_from, probability,
               warning::integer::float8 AS warning, observed::integer::float8 AS observed
        FROM forecast
        WHERE track_id = ANY(%(track_ids)s::integer[]) AND observed IS NOT NULL
          AND valid_from >= %(first_day)s AND valid_from < %(last_day)s::date + 1
        """,
        track_ids=series["track_id"].tolist(),
        first_day=selection.first_day,
        last_day=selection.last_day,
    )
    series_keys = series.astype(dict.fromkeys(["forecaster", "scope", "threshold"], "category"))
    cases = cases.merge(series_keys, on="track_id")
    if not series.duplicated(["forecaster", *product_key]).any():
        return cases
    case_key = ["forecaster", *product_key, "noaa_ar", "valid_from"]
    return cases.sort_values("is_live_peer", kind="stable").drop_duplicates(case_key, keep="last")


def load_run_outcomes(session: Session, run_id: int) -> pd.DataFrame:
    """Load the service's rows of `forecast_outcome` for one run, with the full disk first."""
    return query_frame(
        session,
        "SELECT * FROM forecast_outcome WHERE issue_id = %(run_id)s AND forecaster = %(forecaster)s "
        "ORDER BY noaa_ar NULLS FIRST, lead_day, window_hours, threshold",
        run_id=run_id,
        forecaster=FLARECAST,
    )


def list_forecasters(session: Session) -> list[str]:
    rows = execute_sql(
        session, "SELECT DISTINCT forecaster FROM track WHERE mode <> 'void' ORDER BY 1"
    )
    return [name for (name,) in rows]


def load_first_flare_onsets(session: Session, regions: list[int], min_flux: float) -> pd.Series:
    """Load the onset of each region's first flare of at least `min_flux`, if it had one."""
    rows = query_frame(
        session,
        "SELECT noaa_ar, min(onset) AS onset FROM flare "
        "WHERE noaa_ar = ANY(%(regions)s) AND peak_flux >= %(min_flux)s GROUP BY noaa_ar",
        regions=regions,
        min_flux=min_flux,
    )
    return rows.set_index("noaa_ar")["onset"]


def load_scores(session: Session, first_day: date, last_day: date) -> pd.DataFrame:
    return query_frame(
        session,
        "SELECT * FROM score_between(%(first_day)s, %(last_day)s) ORDER BY 1, 2, 3, 4, 5, 6, 7",
        first_day=first_day,
        last_day=last_day,
    )


def load_shipped_scores(session: Session, as_of: pd.Timestamp) -> dict[str, Any] | None:
    """Load the replay scores of the newest shipped model whose data ends at or before `as_of`."""
    return query_scalar(
        session,
        "SELECT scores -> 'replay' FROM model "
        "WHERE product = 'forecast' AND origin = 'shipped' AND data_until <= %(as_of)s "
        "ORDER BY id DESC",
        as_of=as_of,
    )


def load_drift_results(session: Session) -> list[DriftResult]:
    """Load the latest result of each drift check."""
    query = "SELECT to_jsonb(drift_check) FROM drift_check ORDER BY kind <> 'input', name"
    return [DriftResult.model_validate(row) for (row,) in execute_sql(session, query)]
