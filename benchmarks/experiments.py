"""Measure the contribution of each component of the model to its skill.

    python -m benchmarks.experiments [parts | background | flux]

It reads the configured database, and writes nothing. `parts` trains before 2015, and
loads no year after 2021. The other two need the test years: the background was proposed after
those had been seen, and the years with 1-minute flux before them had few flares.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import GroupJackknife, compute_rotation_indices
from flarecast_ops.core.metrics import compute_brier_skill, has_enough_events
from flarecast_ops.core.products import OUTLOOK_WINDOWS, WINDOW_24H
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.features.activity import (
    ACTIVITY_LOOKBACK,
    compute_disk_activity,
    compute_region_activity,
)
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.history_table import HISTORY_COVERAGE_KINDS
from flarecast_ops.features.repository import load_classified_flares
from flarecast_ops.features.sharp import compute_sharp_features
from flarecast_ops.features.spec import Cases, compute_labels
from flarecast_ops.forecasting.climatology import predict_cases
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.flare_model import FlareModel
from flarecast_ops.models.training import load_training_cases, train_model
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.settings import load_settings

#: Ranges of years, each forecast by a model that was trained on earlier data.
DEVELOPMENT_PERIODS = [range(2015, 2022)]
TEST_PERIODS = [range(year, year + 1) for year in (2022, 2023, 2024)]
DEFAULT_CONFIG = TrainingConfig()
SUMMED_SHARP_COLUMNS = ("usflux", "totusjh", "totpot", "absnjzh", "savncpp")
ModelsByPeriod = dict[range, FlareModel]


def get_year_start(year: int) -> pd.Timestamp:
    return to_utc(f"{year}-01-01")


def train_models(history: Cases, periods: list[range], config: TrainingConfig) -> ModelsByPeriod:
    return {
        years: train_model(history, get_year_start(years.start), config).model for years in periods
    }


def select_years(cases: Cases, years: range) -> Cases:
    return cases.select_time_range(get_year_start(years.start), get_year_start(years.stop) - HOUR)


def mask_column(cases: Cases, column: str) -> Cases:
    return Cases(cases.regions.assign(**{column: np.nan}), cases.disk.assign(**{column: np.nan}))


def compute_skill(
    session: Session, models: ModelsByPeriod, cases: Cases
) -> tuple[FloatArray, FloatArray]:
    """Compute the Brier skill on the region grid and on the disk grid."""
    regions, disk = [], []
    for years, model in models.items():
        period_cases = select_years(cases, years)
        forecast = predict_cases(session, period_cases, model)
        regions.append([forecast.regions, compute_labels(period_cases.regions, model.grids.region)])
        disk.append([forecast.disk, compute_labels(period_cases.disk, model.grids.disk)])
    return compute_brier_skill(*np.concatenate(regions, axis=1)), compute_brier_skill(
        *np.concatenate(disk, axis=1)
    )


def print_heading(*names: str) -> None:
    print(f"| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")


def print_row(name: str, values: list[float]) -> None:
    print(f"| {name} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)


def run_ablations(session: Session) -> None:
    history = load_training_cases(session, get_year_start(DEVELOPMENT_PERIODS[-1].stop) - DAY)
    models = train_models(history, DEVELOPMENT_PERIODS, DEFAULT_CONFIG)

    def print_skill(name: str, models: ModelsByPeriod, cases: Cases = history) -> None:
        by_scope = zip(
            compute_skill(session, models, cases),
            (DEFAULT_CONFIG.region_grid, DEFAULT_CONFIG.disk_grid),
            strict=True,
        )
        print_row(
            name,
            [
                scope_skill[grid.get_target_index(threshold, WINDOW_24H)]
                for scope_skill, grid in by_scope
                for threshold in "CM"
            ],
        )

    print_heading("Region ≥C", "Region ≥M", "Disk ≥C", "Disk ≥M")
    print_skill("The model", models)
    for name, overrides in {
        "Without LightGBM": {"rounds": 0},
        "Without SHARP trends": {"excluded_features": ("usflux_growth", "totusjh_growth")},
        "The paper's recipe, calibrated": {"recipe": "paper"},
    }.items():
        print_skill(
            name, train_models(history, DEVELOPMENT_PERIODS, replace(DEFAULT_CONFIG, **overrides))
        )
    print_skill("X-ray background missing", models, mask_column(history, "xray_age_hours"))
    print_skill("SHARP missing", models, mask_column(history, "sharp_age_hours"))
    for factor in (0.5, 2):
        print_skill(f"SHARP's sums ×{factor:g}", models, scale_sharp_sums(history, factor))
    print_skill("Flare list missing", models, mask_column(history, "flares_age_hours"))
    print_skill(
        "Last 3 h of flares lack regions", models, remove_late_region_numbers(session, history)
    )


def scale_sharp_sums(cases: Cases, factor: float) -> Cases:
    """Recompute the SHARP features as if each summed keyword had always been `factor` times larger."""
    scaled = {name: cases.regions[name] * factor for name in SUMMED_SHARP_COLUMNS}
    # R_VALUE is the logarithm of a sum, or 0 if the sum is empty.
    r_value = cases.regions["r_value"]
    regions = cases.regions.assign(**scaled, r_value=r_value + np.log10(factor) * (r_value > 0))
    # A constant factor leaves the growth features unchanged.
    features = compute_sharp_features(regions.assign(earlier_usflux=np.nan, earlier_totusjh=np.nan))
    features = features.drop(columns=["usflux_growth", "totusjh_growth"])
    return Cases(regions.assign(**features), cases.disk)


def remove_late_region_numbers(session: Session, cases: Cases) -> Cases:
    """Recompute the cases at 00:00 as if flares after 21:00 had no region number yet."""
    flares = load_classified_flares(
        session, cases.as_of_times[0] - ACTIVITY_LOOKBACK, cases.as_of_times[-1]
    )
    coverage = get_coverage(session, *HISTORY_COVERAGE_KINDS)
    next_midnight = flares["counted_at"].dt.floor("D") + DAY
    regions, disk = cases.regions.copy(), cases.disk.copy()
    # A flare lacks its region at one midnight only, so each pass takes days that share no flare.
    stride = ACTIVITY_LOOKBACK.days + 1
    for offset in range(stride):
        days = cases.as_of_times[offset::stride]
        is_unassigned = (flares["counted_at"].dt.hour >= 21) & next_midnight.isin(days)
        known_flares = flares.assign(noaa_ar=flares["noaa_ar"].mask(is_unassigned))
        listed_regions = regions[regions["as_of"].isin(days)]
        regions.update(compute_region_activity(listed_regions, known_flares, coverage))
        disk.update(
            compute_disk_activity(days, listed_regions, known_flares, coverage).set_axis(
                disk.index[offset::stride]
            )
        )
    return Cases(regions, disk)


def run_background_experiment(session: Session) -> None:
    """Print the disk's skill in the test years, with and without the X-ray background.

    Neither row uses the 1-minute flux, which carries the same information.
    """
    history = load_training_cases(session, get_year_start(TEST_PERIODS[-1].stop) - DAY)
    history = mask_column(history, "flux_age_hours")
    models = train_models(history, TEST_PERIODS, DEFAULT_CONFIG)
    products = [(name, WINDOW_24H) for name in DEFAULT_CONFIG.disk_grid.thresholds]
    products += [("M", window) for window in OUTLOOK_WINDOWS]
    print_heading(*(f"≥{threshold} {window.name}" for threshold, window in products))
    for name, cases in (("With it", history), ("Without", mask_column(history, "xray_age_hours"))):
        disk = compute_skill(session, models, cases)[1]
        print_row(
            name,
            [disk[DEFAULT_CONFIG.disk_grid.get_target_index(*product)] for product in products],
        )


def run_flux_experiment(session: Session) -> None:
    """Print the disk's skill gain from the 1-minute flux, every 3 h: in 2022, then in 2023–2024."""
    end = get_year_start(TEST_PERIODS[-1].stop)
    models = train_models(load_training_cases(session, end - DAY), TEST_PERIODS, DEFAULT_CONFIG)
    times = pd.date_range(get_year_start(TEST_PERIODS[0].start), end, freq="3h", inclusive="left")
    cases, grid = load_cases(session, times, include_outcomes=True), DEFAULT_CONFIG.disk_grid

    def predict_disk(cases: Cases) -> FloatArray:
        return np.concatenate(
            [
                predict_cases(session, select_years(cases, years), model).disk
                for years, model in models.items()
            ]
        )

    forecasts = predict_disk(cases), predict_disk(mask_column(cases, "flux_age_hours"))
    labels = compute_labels(cases.disk, grid)
    for years in (TEST_PERIODS[0], range(TEST_PERIODS[1].start, TEST_PERIODS[-1].stop)):
        print(f"\n{years.start} to {years[-1]}\n")
        print_heading(*(f"≥{threshold}" for threshold in grid.thresholds))
        for index, window in enumerate(grid.windows):
            mask = times.year.isin(years) & ~np.isnan(labels[:, 0, index])
            jackknife = GroupJackknife(compute_rotation_indices(times[mask]))
            cells = [
                format_gain(
                    jackknife, *(values[mask, column, index] for values in (*forecasts, labels))
                )
                for column in range(len(grid.thresholds))
            ]
            print(f"| {window.name} | {' | '.join(cells)} |")


def format_gain(
    jackknife: GroupJackknife, forecast: FloatArray, reference: FloatArray, labels: FloatArray
) -> str:
    """Format the Brier skill of `forecast` minus that of `reference`, with its 95% interval."""
    if not has_enough_events(int(labels.sum()), len(labels)):
        return "–"
    skill, reference_skill = (
        compute_brier_skill(probabilities, labels, sum_cases=jackknife.sum_cases)
        for probabilities in (forecast, reference)
    )
    gain = jackknife.estimate_interval(skill - reference_skill)
    return f"{gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"


def main() -> None:
    experiments = {
        "parts": run_ablations,
        "background": run_background_experiment,
        "flux": run_flux_experiment,
    }
    with (
        Database(load_settings(), create_if_missing=False) as database,
        database.read_transaction() as session,
    ):
        for name in sys.argv[1:] or experiments:
            experiments[name](session)


if __name__ == "__main__":
    main()
