"""The deadline by which a peer's or a submitted forecast must be made to count as `live`.

The service's own runs need none: their features exclude all data from after `as_of`.
"""

import numpy as np
import pandas as pd

from flarecast_ops.core.time import DAY, HOUR, TIME_DTYPE

#: The columns that identify one forecaster's case.
FORECAST_KEY = ["forecaster", "noaa_ar", "threshold", "valid_from", "window_hours", "lead_day"]
#: A daily forecast needs the day's region summary, which may arrive two hours into its window.
_MAX_ISSUE_DELAY = 3 * HOUR
#: A window that is shorter than a day allows only this fraction of its length.
_MAX_ELAPSED_FRACTION = 1 / 8


def compute_first_day_starts(forecasts: pd.DataFrame) -> pd.Series:
    """Return the start of lead day 1 of each row, from its `valid_from` and `lead_day`."""
    return forecasts["valid_from"] - (forecasts["lead_day"].astype(int) - 1) * DAY


def is_late(forecasts: pd.DataFrame, time_column: str = "issued_at") -> pd.Series:
    """Return whether each row's `time_column` is after its deadline. A null time is not late.

    Args:
        forecasts: Has `valid_from`, `window_hours` and `lead_day`.
    """
    if time_column not in forecasts:
        return pd.Series(False, index=forecasts.index)
    delays = forecasts["window_hours"].astype(int) * (_MAX_ELAPSED_FRACTION * HOUR)
    deadlines = compute_first_day_starts(forecasts) + delays.clip(upper=_MAX_ISSUE_DELAY)
    return forecasts[time_column].astype(TIME_DTYPE) > deadlines


def assign_modes(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Add `mode`: `replay` where `issued_at` or the optional `read_at` is late, and else `live`."""
    is_replay = is_late(forecasts) | is_late(forecasts, "read_at")
    return forecasts.assign(mode=np.where(is_replay, "replay", "live"))


def select_last_forecasts(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Add `mode`, and keep the last row of each case and mode, so a late row replaces no live one."""
    return assign_modes(forecasts).drop_duplicates([*FORECAST_KEY, "mode"], keep="last")
