"""UTC timestamps. Only entry points read the system clock; library code takes `now` or a `Clock`."""

from collections.abc import Callable
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Returns the current time. Injected into long-running operations that need it more than once.
Clock = Callable[[], pd.Timestamp]

MINUTE = pd.Timedelta(minutes=1)
HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)
TIME_DTYPE = "datetime64[us, UTC]"
#: The largest accepted difference between the local clock and an upstream server's clock.
MAX_CLOCK_SKEW = 15 * MINUTE


def get_current_time() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def to_utc(value: date | datetime | str) -> pd.Timestamp:
    """Convert `value` to a UTC timestamp in microseconds. A naive value is interpreted as UTC."""
    time = pd.Timestamp(value)
    return (time.tz_convert(UTC) if time.tzinfo else time.tz_localize(UTC)).as_unit("us")


def to_utc_midnight(day: date) -> datetime:
    """Return 00:00 UTC on `day`."""
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def to_epoch_seconds(times: pd.Series | pd.DatetimeIndex) -> NDArray[np.int64]:
    """Convert non-null `times` to integer Unix timestamps, for arithmetic in NumPy."""
    return times.to_numpy("datetime64[s]").view(np.int64)


def format_clock_skew(skew: pd.Timedelta) -> str:
    """Format `skew` as "20 days ahead of" if it is positive, or "3 hours behind" if negative."""
    magnitude, direction = abs(skew), "ahead of" if skew > pd.Timedelta(0) else "behind"
    if magnitude >= 2 * DAY:
        return f"{magnitude / DAY:.0f} days {direction}"
    if magnitude >= 2 * HOUR:
        return f"{magnitude / HOUR:.0f} hours {direction}"
    return f"{magnitude / MINUTE:.0f} minutes {direction}"
