"""Measure the disk's 24 h ≥M forecast while an input is missing for 1 to 14 days.

    python -m benchmarks.outages [--from YEAR] [--to YEAR]

It needs a replay of those years in the configured database, and rolls back its own changes.
On each of 40 seeded days, half of them in active years, an input stops after the daily forecast.
Each later day is then forecast with the replay's model.
"""

import argparse

import numpy as np
import pandas as pd

from flarecast_ops.core.jackknife import Estimate, GroupJackknife
from flarecast_ops.core.metrics import compute_brier_score
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.time import DAY, get_current_time, to_utc
from flarecast_ops.db.bulk import query_frame
from flarecast_ops.db.database import Database, Session
from flarecast_ops.db.query import execute_sql
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.history_table import refresh_history
from flarecast_ops.forecasting.climatology import RollingClimatology, predict_cases
from flarecast_ops.forecasting.repository import find_forecast_run
from flarecast_ops.models.registry import load_model
from flarecast_ops.settings import load_settings

OUTAGE_COUNT = 40
OUTAGE_AGES_DAYS = range(1, 15)
REPORTED_AGES_DAYS = [1, 2, 3, 5, 7, 10, 14]
#: A year is active if at least this fraction of its days had a ≥M flare.
MIN_ACTIVE_EVENT_RATE = 0.15

#: The statements that remove each input between `start` and `end`.
REMOVAL_SQL = {
    "Summary": [
        "DELETE FROM region_day WHERE date > %(start)s AND date <= %(end)s",
        "DELETE FROM summary WHERE date > %(start)s AND date <= %(end)s",
    ],
    "Flare list": [
        "UPDATE coverage SET spans = spans - tstzmultirange(tstzrange(%(start)s, %(end)s))"
    ],
    "SHARP": ["DELETE FROM sharp WHERE observed_at > %(start)s AND observed_at <= %(end)s"],
    "X-ray": [
        "DELETE FROM xray_background WHERE date BETWEEN %(start)s AND %(end)s",
        "DELETE FROM xray_reading WHERE observed_at > %(start)s AND observed_at <= %(end)s",
    ],
}
OUTAGES = {
    "Nothing": [],
    **REMOVAL_SQL,
    "Everything": [statement for statements in REMOVAL_SQL.values() for statement in statements],
}


def load_daily_outcomes(session: Session, first_year: int, last_year: int) -> pd.Series:
    """Load whether each replayed day had a ≥M flare."""
    days = query_frame(
        session,
        "SELECT valid_from, observed FROM forecast_outcome WHERE forecaster = 'flarecast' "
        "AND mode = 'replay' AND schedule = 'daily' AND scope = 'disk' AND threshold = 'M' "
        "AND window_hours = 24 AND valid_from BETWEEN %(first_day)s AND %(last_day)s ORDER BY 1",
        first_day=to_utc(f"{first_year}-01-01"),
        last_day=to_utc(f"{last_year}-12-31"),
    )
    return days.set_index("valid_from")["observed"].astype(float)


def sample_start_days(outcomes: pd.Series) -> pd.Series:
    """Sample the outages' start days. The values say whether each is in an active year."""
    is_active = outcomes.groupby(outcomes.index.year).transform("mean") >= MIN_ACTIVE_EVENT_RATE
    day_count = len(OUTAGE_AGES_DAYS)
    has_all_outcomes = outcomes.rolling(day_count + 1).count().shift(-day_count) == day_count + 1
    return is_active[has_all_outcomes].groupby(is_active).sample(OUTAGE_COUNT // 2, random_state=0)


def simulate_outage(session: Session, start: pd.Timestamp, statements: list[str]) -> pd.DataFrame:
    """Compute the model's forecast and climatology's for each day of an outage."""
    days = pd.date_range(start + DAY, periods=len(OUTAGE_AGES_DAYS))
    model = load_model(session, find_forecast_run(session, start, get_current_time()).model_id)
    with session.begin_nested() as savepoint:
        for statement in statements:
            execute_sql(session, statement, start=start, end=days[-1])
        if set(REMOVAL_SQL["Flare list"]) <= set(statements):
            refresh_history(
                session, record_intervals=[], regions=[], coverage_intervals=[(start, days[-1])]
            )
        cases = load_cases(session, days)
        forecast = predict_cases(session, cases, model).disk
        climatology = RollingClimatology(session, cases, model).compute_event_rates().disk
        savepoint.rollback()
    target = model.grids.disk.get_target_index("M", WINDOW_24H)
    return pd.DataFrame(
        {
            "day": days,
            "age_days": OUTAGE_AGES_DAYS,
            "forecast": forecast[:, *target],
            "climatology": climatology[:, *target],
        }
    )


def estimate_skill_over_climatology(results: pd.DataFrame) -> Estimate:
    jackknife, labels = GroupJackknife(np.arange(len(results))), results["observed"].to_numpy()
    forecast_brier, climatology_brier = (
        compute_brier_score(results[column].to_numpy(), labels, sum_cases=jackknife.sum_cases)
        for column in ("forecast", "climatology")
    )
    return jackknife.estimate_interval(1 - forecast_brier / climatology_brier)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def format_means(results: pd.DataFrame, column: str) -> list[str]:
    by_age = results.groupby("age_days")[column].mean()[REPORTED_AGES_DAYS]
    by_activity = results.groupby("is_active")[column].mean().sort_index(ascending=False)
    return [f"{mean:.0%}" for mean in [*by_age, *by_activity]]


def print_report(results: pd.DataFrame) -> None:
    print_row("Lost, and days since", *REPORTED_AGES_DAYS, "Active years", "Quiet years")
    print_row(*["---"] * (len(REPORTED_AGES_DAYS) + 3))
    print_row("Days with a flare", *format_means(results, "observed"))
    for name, outage_results in results.groupby("outage", sort=False):
        print_row(name, *format_means(outage_results, "forecast"))

    print()
    print_row("Lost, and days since", *REPORTED_AGES_DAYS, "Worst of all 14")
    print_row(*["---"] * (len(REPORTED_AGES_DAYS) + 2))
    for name, outage_results in results.groupby("outage", sort=False):
        skill_by_age = {
            age_days: estimate_skill_over_climatology(age_results)
            for age_days, age_results in outage_results.groupby("age_days")
        }
        worst = min(skill_by_age.values(), key=lambda estimate: estimate.value)
        cells = [f"{skill_by_age[age_days].value:.2f}" for age_days in REPORTED_AGES_DAYS]
        print_row(name, *cells, f"{worst.value:.2f} ({worst.low:.2f} to {worst.high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from", dest="first_year", type=int, default=2015)
    parser.add_argument("--to", dest="last_year", type=int, default=2024)
    arguments = parser.parse_args()
    with (
        Database(load_settings(), create_if_missing=False) as database,
        database.write_transaction() as session,
    ):
        outcomes = load_daily_outcomes(session, arguments.first_year, arguments.last_year)
        results = pd.concat(
            simulate_outage(session, start, statements).assign(outage=name, is_active=is_active)
            for start, is_active in sample_start_days(outcomes).items()
            for name, statements in OUTAGES.items()
        )
    print_report(results.assign(observed=results["day"].map(outcomes)))


if __name__ == "__main__":
    main()
