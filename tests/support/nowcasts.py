"""Simulated flares, and nowcasts with invented predictions."""

import numpy as np
import pandas as pd

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.nowcasting.nowcast import PROBABILITY_COLUMNS, RECOVERY_FLUX, Nowcast
from flarecast_ops.nowcasting.repository import add_nowcasts


def build_nowcast(observed_at, flux, **overrides):
    """Build a live nowcast of a rising flux, whose median peak is 1.5 times `flux`."""
    observed_at, is_above_m1 = to_utc(observed_at), flux >= RECOVERY_FLUX
    values = {
        "phase": "rising",
        "mode": "live",
        "issued_at": observed_at + 4 * MINUTE,
        "model_id": None,
        "inputs": "both_channels",
    }
    if overrides.get("inputs") != "no_model":
        values |= {
            **{name: min(flux / level, 1.0) ** 2 for name, level in PROBABILITY_COLUMNS.items()},
            "peak_flux_p10": 1.05 * flux,
            "peak_flux_p50": 1.5 * flux,
            "peak_flux_p90": 3 * flux,
            "recovery_minutes_p10": 10.0 * is_above_m1,
            "recovery_minutes_p50": 20.0 * is_above_m1,
            "recovery_minutes_p90": 60.0 * is_above_m1,
        }
    return Nowcast(observed_at, flux, **(values | overrides))


def store_nowcasts(database, *nowcasts):
    with database.transaction() as session:
        add_nowcasts(session, list(nowcasts))


def simulate_flare(start, peak_flux, rise_minutes=10, decay_minutes=15, minute_count=240):
    """Simulate both channels of one flare on a B5 background. Its peak is 90 minutes after `start`."""
    offsets = np.arange(minute_count) - 90
    shape = np.where(
        offsets < 0, np.exp(-((2 * offsets / rise_minutes) ** 2)), np.exp(-offsets / decay_minutes)
    )
    flux = 5e-7 * (1 + 0.002 * np.sin(offsets)) + peak_flux * shape
    return pd.DataFrame(
        {
            "observed_at": pd.date_range(to_utc(start), periods=minute_count, freq="min"),
            "satellite": "G18",
            "flux": flux,
            "observed_flux": flux,
            "short_observed_flux": 1e-8 + 0.2 * peak_flux * shape**1.3,
        }
    )


def simulate_flares(start, flare_count, seed=0):
    """Simulate six flares a day, of C5 to X2. Longer rises make larger flares."""
    random = np.random.default_rng(seed)
    flares = []
    for index in range(flare_count):
        size = random.random()
        flares.append(
            simulate_flare(
                to_utc(start) + index * 240 * MINUTE,
                peak_flux=5e-6 * 40**size,
                rise_minutes=6 + 12 * size + random.random(),
                decay_minutes=random.uniform(5, 15),
            )
        )
    return pd.concat(flares, ignore_index=True)
