"""Measure the coverage probability of the 95% intervals of `verify`, on simulated forecasts.

    python -m benchmarks.intervals

Simulated activity is correlated between days and within a region, as solar activity is. The true
score is that of one very large sample. Only intervals that `verify` would report are counted.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from flarecast_ops.cli.common import print_table
from flarecast_ops.core.jackknife import Estimate
from flarecast_ops.verification.scoring import score_cases, score_paired_cases

Simulator = Callable[[np.random.Generator, int], pd.DataFrame]
SCORE_NAMES = (
    "bss", "bss_within_years", "bss_difference", "brier", "roc_area", "pod", "far", "tss", "hss",
)  # fmt: skip


def _draw_cases(
    rng: np.random.Generator,
    log_odds: np.ndarray,
    latent_noise: np.ndarray,
    reference_error: np.ndarray,
) -> pd.DataFrame:
    """Draw outcomes from `log_odds` + `latent_noise`. The reference adds `reference_error` instead."""
    return pd.DataFrame(
        {
            "probability": expit(log_odds).round(2),
            "reference_probability": expit(log_odds + reference_error).round(2),
            "warning": (expit(log_odds) >= 0.3).astype(float),
            "observed": (rng.uniform(size=len(log_odds)) < expit(log_odds + latent_noise)).astype(
                float
            ),
        }
    )


def simulate_disk_cases(
    rng: np.random.Generator, day_count: int, *, mean_log_odds: float
) -> pd.DataFrame:
    def draw_ar1_series(autocorrelation: float) -> np.ndarray:
        innovations = rng.normal(size=day_count + 50) * np.sqrt(1 - autocorrelation**2)
        return lfilter([1], [1, -autocorrelation], innovations)[50:]

    log_odds = mean_log_odds + 1.6 * draw_ar1_series(0.88)
    cases = _draw_cases(rng, log_odds, 0.3 * rng.normal(size=day_count), 0.8 * draw_ar1_series(0.7))
    valid_from = pd.date_range("2001-01-01", periods=day_count, tz="UTC", unit="s")
    return cases.assign(noaa_ar=np.nan, valid_from=valid_from)


def simulate_region_cases(
    rng: np.random.Generator, region_count: int, *, mean_log_odds: float
) -> pd.DataFrame:
    region = np.repeat(np.arange(region_count), rng.integers(2, 14, region_count))

    def draw_region_effects(standard_deviation: float) -> np.ndarray:
        return standard_deviation * rng.normal(size=region_count)[region]

    log_odds = mean_log_odds + draw_region_effects(1.7) + 0.7 * rng.normal(size=len(region))
    cases = _draw_cases(rng, log_odds, draw_region_effects(0.4), draw_region_effects(0.8))
    return cases.assign(noaa_ar=region + 1, valid_from=pd.Timestamp("2001-01-01", tz="UTC"))


def _estimate_scores(cases: pd.DataFrame) -> dict[str, Estimate]:
    return score_paired_cases(cases).scores | score_cases(cases).scores


def measure_coverage(
    simulator: Simulator, sample_size: int, trial_count: int, population_size: int = 60_000
) -> dict[str, float]:
    """Return, for each score, the fraction of its intervals that contain the true value.

    The fraction is NaN if under a tenth of the trials report an interval.
    """
    rng = np.random.default_rng(0)
    # Assigning the population to one group and one day skips the jackknife, which is faster.
    one_day = pd.Timestamp("2001-01-01", tz="UTC")
    population = simulator(rng, population_size)
    true_scores = {
        name: estimate.value
        for name, estimate in _estimate_scores(
            population.assign(noaa_ar=1, valid_from=one_day)
        ).items()
    }
    events, years = population["observed"], population["valid_from"].dt.year
    if sample_size > 366 and years.nunique() > 1:
        yearly_climatology_brier = ((events - events.groupby(years).transform("mean")) ** 2).mean()
        true_scores["bss_within_years"] = 1 - true_scores["brier"] / yearly_climatology_brier
    is_covered = defaultdict(list)
    for _ in range(trial_count):
        for name, estimate in _estimate_scores(simulator(rng, sample_size)).items():
            if not np.isnan(estimate.low):
                is_covered[name].append(estimate.low <= true_scores[name] <= estimate.high)
    return {
        name: float(np.mean(is_covered[name]))
        if len(is_covered[name]) >= trial_count / 10
        else np.nan
        for name in SCORE_NAMES
    }


SCENARIOS: dict[str, tuple[Simulator, int]] = {
    "Disk, 135 days, 40% flaring": (partial(simulate_disk_cases, mean_log_odds=-0.5), 135),
    "Disk, 1 year, 40%": (partial(simulate_disk_cases, mean_log_odds=-0.5), 365),
    "Disk, 3 years, 40%": (partial(simulate_disk_cases, mean_log_odds=-0.5), 1095),
    "Disk, 1 year, 5%": (partial(simulate_disk_cases, mean_log_odds=-4), 365),
    "Disk, 3 years, 3%": (partial(simulate_disk_cases, mean_log_odds=-4.5), 1095),
    "60 regions, 9%": (partial(simulate_region_cases, mean_log_odds=-3.5), 60),
    "300 regions, 6%": (partial(simulate_region_cases, mean_log_odds=-4), 300),
    "900 regions, 0.5%": (partial(simulate_region_cases, mean_log_odds=-7), 900),
}


def main() -> None:
    rows = []
    for name, (simulator, sample_size) in SCENARIOS.items():
        coverages = measure_coverage(
            simulator, sample_size, trial_count=500, population_size=400_000
        ).values()
        rows.append(
            [name, *("–" if np.isnan(coverage) else f"{coverage:.0%}" for coverage in coverages)]
        )
    print_table(["Sample", *SCORE_NAMES], rows)


if __name__ == "__main__":
    main()
