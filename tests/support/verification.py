"""Synthetic cases and SQL filters for the verification tests."""

import numpy as np
import pandas as pd

from benchmarks.intervals import simulate_disk_cases
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.time import to_utc
from flarecast_ops.verification.dataset import ProductCases, VerificationSet
from flarecast_ops.verification.repository import ForecastSelection

#: The first 150 of the 151 days that the `replayed` fixture has forecasts for.
PEER_DAYS = pd.date_range(to_utc("2021-11-01"), periods=150)


def build_series_filter(scope, threshold):
    """Return an SQL condition that selects the service's 24 h forecasts for lead day 1."""
    return (
        f"forecaster = 'flarecast' AND scope = '{scope}' AND threshold = '{threshold}' "
        "AND window_hours = 24 AND lead_day = 1"
    )


def make_calibrated_cases(seed, case_count=60):
    """Return probabilities in steps of 0.1, and events drawn with those probabilities."""
    rng = np.random.default_rng(seed)
    probability = rng.uniform(size=case_count).round(1)
    return probability, (rng.uniform(size=case_count) < probability).astype(float)


def make_disk_cases(first_day, day_count, mean_log_odds=-0.5):
    rng = np.random.default_rng(day_count)
    cases = simulate_disk_cases(rng, day_count, mean_log_odds=mean_log_odds)
    return cases.assign(valid_from=pd.date_range(to_utc(first_day), periods=day_count))


def make_multi_year_cases():
    """Return a low-activity development year, 2021, followed by two high-activity years."""
    return pd.concat(
        [
            make_disk_cases("2021-01-01", 365, mean_log_odds=-3),
            make_disk_cases("2022-01-01", 730, mean_log_odds=1),
        ]
    )


def make_disk_verification_set(cases):
    """Wrap `cases` as replayed full-disk ≥M forecasts, with SWPC as the reference."""
    unpaired_cases = cases.drop(columns="reference_probability")
    product = ProductCases("disk", "M", WINDOW_24H, unpaired_cases, {"swpc": cases})
    return VerificationSet(ForecastSelection("replay"), [product])
