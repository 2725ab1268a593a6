"""Synthetic forecasts by other forecasters."""

import pandas as pd

from flarecast_ops.core.batch import Batch


def build_peer_batch(days, probability, name="swpc", lead_day=1):
    """Build a batch of full-disk ≥M forecasts for the 24 h from each of `days`."""
    forecasts = pd.DataFrame(
        {"valid_from": days, "probability": probability, "forecaster": name, "threshold": "M"}
    )
    constant_columns = {
        "noaa_ar": pd.array([None] * len(forecasts), "Int64"),
        "issued_at": None,
        "window_hours": 24,
    }
    return Batch("test", peers=forecasts.assign(lead_day=lead_day, **constant_columns))
