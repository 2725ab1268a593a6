"""Verify `forecast --window` in replay, for 4 h windows that open 6, 24 and 48 h ahead.

    python -m benchmarks.windows [FIRST_YEAR LAST_YEAR]

It reads the configured database's hourly replay, and writes nothing. It takes every fifth run, so
that the windows do not overlap and open at every hour of the day.
"""

import sys

import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import GroupJackknife, compute_rotation_indices
from flarecast_ops.core.metrics import (
    compute_brier_skill,
    compute_stratified_brier_skill,
    has_enough_events,
)
from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.time import HOUR, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.features.repository import load_window_peaks
from flarecast_ops.forecasting.repository import find_replay_run
from flarecast_ops.forecasting.window import compute_window_forecast
from flarecast_ops.settings import load_settings

WINDOW_HOURS = 4
LEAD_HOURS = (6, 24, 48)
RELIABILITY_EDGES = {"C": (0, 0.3, 0.5, 0.7, 0.8, 1), "M": (0, 0.05, 0.1, 0.2, 0.3, 0.5, 1)}


def load_forecasts(session: Session, first_year: int, last_year: int) -> pd.DataFrame:
    """Return `start`, `lead_hours`, `peak_flux` and each threshold's probability, by window."""
    rows = []
    for as_of in pd.date_range(to_utc(f"{first_year}"), to_utc(f"{last_year}-12-31"), freq="5h"):
        if run := find_replay_run(session, as_of, "hourly"):
            for lead_hours in LEAD_HOURS:
                start = as_of + lead_hours * HOUR
                forecast = compute_window_forecast(run, start, start + WINDOW_HOURS * HOUR, as_of)
                rows.append({"start": start, "lead_hours": lead_hours, **forecast.probabilities})
    if not rows:
        sys.exit(f"There is no hourly replay of {first_year} to {last_year}.")
    forecasts = pd.DataFrame(rows)
    forecasts["peak_flux"] = load_window_peaks(session, forecasts["start"], WINDOW_HOURS)
    return forecasts.dropna()


def format_skill(starts: pd.Series, probabilities: FloatArray, labels: FloatArray) -> str:
    """Format the Brier skill within years, and then pooled with its 95% interval."""
    if not has_enough_events(int(labels.sum()), len(labels)):
        return "– | –"
    within_years = compute_stratified_brier_skill(probabilities, labels, starts.dt.year.to_numpy())
    jackknife = GroupJackknife(compute_rotation_indices(pd.DatetimeIndex(starts)))
    pooled = jackknife.estimate_interval(
        compute_brier_skill(probabilities, labels, sum_cases=jackknife.sum_cases)
    )
    return f"{within_years:.2f} | {pooled.value:.2f} ({pooled.low:.2f} to {pooled.high:.2f})"


def print_skill(forecasts: pd.DataFrame) -> None:
    print("| | Opens in | Events / cases | Within years | Pooled | Mean forecast | Observed |")
    print(f"|{'---|' * 7}")
    for threshold, flux in THRESHOLD_FLUX.items():
        for lead_hours, rows in forecasts.groupby("lead_hours"):
            probabilities = rows[threshold].to_numpy()
            labels = (rows["peak_flux"] >= flux).to_numpy(float)
            print(
                f"| ≥{threshold} | {lead_hours} h | {labels.sum():,.0f} / {len(labels):,} "
                f"| {format_skill(rows['start'], probabilities, labels)} "
                f"| {probabilities.mean():.1%} | {labels.mean():.1%} |"
            )


def print_reliability(forecasts: pd.DataFrame, threshold: str) -> None:
    """Print the mean forecast, the observed frequency and the case count of each bin."""
    print(
        f"\n| ≥{threshold} forecast | {' | '.join(f'Opens in {hours} h' for hours in LEAD_HOURS)} |"
    )
    print(f"|{'---|' * (len(LEAD_HOURS) + 1)}")
    forecasts = forecasts.assign(observed=forecasts["peak_flux"] >= THRESHOLD_FLUX[threshold])
    bins = pd.cut(forecasts[threshold], RELIABILITY_EDGES[threshold], right=False)
    for interval, bin_rows in forecasts.groupby(bins, observed=True):
        cells = dict.fromkeys(LEAD_HOURS, "–") | {
            hours: f"{rows[threshold].mean():.0%} → {rows['observed'].mean():.0%} ({len(rows):,})"
            for hours, rows in bin_rows.groupby("lead_hours")
        }
        print(f"| {interval.left:.0%} to {interval.right:.0%} | {' | '.join(cells.values())} |")


def main() -> None:
    first_year, last_year = map(int, sys.argv[1:] or (2023, 2024))
    with (
        Database(load_settings(), create_if_missing=False) as database,
        database.read_transaction() as session,
    ):
        forecasts = load_forecasts(session, first_year, last_year)
    print_skill(forecasts)
    for threshold in RELIABILITY_EDGES:
        print_reliability(forecasts, threshold)


if __name__ == "__main__":
    main()
