"""The full-disk windows that the dashboard shows, all derived from one forecast run."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.products import LONG_WINDOWS, SHORT_WINDOWS
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.forecasting.window import compute_window_forecast


@dataclass(frozen=True)
class DisplayedWindow:
    start: pd.Timestamp
    end: pd.Timestamp
    #: By threshold, in ascending order of flux.
    probabilities: Mapping[str, float]

    @property
    def hours(self) -> int:
        return round((self.end - self.start) / HOUR)


def compute_cumulative_windows(forecast: ForecastRun, now: pd.Timestamp) -> list[DisplayedWindow]:
    """Compute the short windows from `now`, then the long ones as issued, which match the regions'."""
    starts = dict.fromkeys(SHORT_WINDOWS, now) | dict.fromkeys(LONG_WINDOWS, forecast.as_of)
    return [
        _compute_window(forecast, start, start + window.hours * HOUR, start)
        for window, start in starts.items()
    ]


def compute_following_days(forecast: ForecastRun, now: pd.Timestamp) -> list[DisplayedWindow]:
    """Compute the two UTC days after that of `now`."""
    starts = (now.floor("D") + offset * DAY for offset in (1, 2))
    return [_compute_window(forecast, start, start + DAY, now) for start in starts]


def _compute_window(
    forecast: ForecastRun, start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp
) -> DisplayedWindow:
    probabilities = compute_window_forecast(forecast, start, end, now).probabilities
    return DisplayedWindow(start, end, probabilities)
