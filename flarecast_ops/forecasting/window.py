"""The full disk's probabilities for any window in the next 72 h, derived from a stored run.

This module only reads. It loads no model, so the flux monitor and the web server can import it.
"""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import ForecastRun, Mode, get_unissued_feature_name
from flarecast_ops.core.probabilities import interpolate_probabilities
from flarecast_ops.core.products import DISK_GRID, MAX_HORIZON_HOURS, THRESHOLD_FLUX, Window
from flarecast_ops.core.text import format_utc_time
from flarecast_ops.core.time import HOUR, MINUTE, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.repository import find_newest_forecast_run

#: An installation that issues only daily runs has 2 h after midnight to issue the next one.
MAX_RUN_AGE = 26 * HOUR
_AGE_NOTICE_THRESHOLD = 2 * HOUR
#: Allows for the request's latency and for the caller's clock.
_CLOCK_TOLERANCE = 5 * MINUTE


class InvalidWindowError(UsageError):
    """The window is empty, or lies outside the forecast range."""

    def __init__(self, parameter: Literal["start", "end"], problem: str) -> None:
        super().__init__(f"The window's {parameter} {problem}.")
        self.parameter = parameter


class NoCurrentForecastError(UsageError):
    """There is no run, or the newest is older than MAX_RUN_AGE."""


@dataclass(frozen=True, kw_only=True)
class WindowForecast:
    """The probabilities that a flare begins on the full disk in [`start`, `end`)."""

    start: pd.Timestamp
    end: pd.Timestamp
    #: By threshold, in ascending order of flux.
    probabilities: dict[str, float]
    #: The remaining fields describe the run from which the probabilities derive.
    as_of: pd.Timestamp
    issued_at: pd.Timestamp
    mode: Mode
    #: Whether the probabilities are climatology.
    has_no_inputs: bool
    notices: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Convert to the JSON document of `forecast --window --json`."""
        times = {
            name: getattr(self, name).isoformat(timespec="seconds").replace("+00:00", "Z")
            for name in ("start", "end", "as_of", "issued_at")
        }
        return times | {
            "mode": self.mode,
            "has_no_inputs": self.has_no_inputs,
            "notices": list(self.notices),
            "items": [
                {"threshold": threshold, "probability": probability}
                for threshold, probability in self.probabilities.items()
            ],
        }


def parse_window(
    start: str | date, end: str | date, now: pd.Timestamp
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Parse ISO 8601 times, in UTC by default. `start` may be "now", and `end` an ISO duration.

    Raises:
        InvalidWindowError: If either value is neither.
    """
    start_time = now.floor("s") if start == "now" else _parse_time("start", start)
    if not (isinstance(end, str) and end.startswith("P")):
        return start_time, _parse_time("end", end)
    try:
        return start_time, start_time + TypeAdapter(timedelta).validate_python(end)
    except (ValueError, OverflowError):
        raise InvalidWindowError("end", f"{end!r} is not a duration such as PT4H") from None


def _parse_time(parameter: Literal["start", "end"], value: str | date) -> pd.Timestamp:
    try:
        return to_utc(datetime.fromisoformat(str(value)))
    except (ValueError, OverflowError):
        raise InvalidWindowError(
            parameter, f"{value!r} is not an ISO 8601 time such as 2026-05-10T14:00"
        ) from None


def load_window_forecast(
    session: Session, start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp
) -> WindowForecast:
    """Compute the window's forecast from the newest run at `now`.

    Raises:
        InvalidWindowError, NoCurrentForecastError: As `compute_window_forecast` does.
    """
    return compute_window_forecast(find_newest_forecast_run(session, now), start, end, now)


def compute_window_forecast(
    run: ForecastRun | None, start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp
) -> WindowForecast:
    """Compute the forecast for [`start`, `end`) from `run`.

    `start` may be as early as the run's own hour, so that its issued windows can be requested.

    Raises:
        InvalidWindowError: If the window is empty, has ended, starts before both `now` and the
            run's hour, or ends over 72 h after `now`.
        NoCurrentForecastError: If `run` is None, or older than MAX_RUN_AGE.
    """
    _validate_end(start, end, now)
    run = _require_current_run(run, now)
    if start < min(run.as_of.floor("h"), now - _CLOCK_TOLERANCE):
        raise InvalidWindowError(
            "start", f"must not be in the past: it is now {format_utc_time(now)}"
        )

    thresholds = [name for name in THRESHOLD_FLUX if run.disk.get_probability(name) is not None]
    issued = _get_disk_probabilities(run, thresholds)
    origin = min(run.as_of, start)  # a window that starts just before the run keeps its length
    probabilities = interpolate_probabilities(
        issued, (start - origin) / HOUR, (end - origin) / HOUR
    )
    notices = run.notices
    if (age := now - run.as_of) > _AGE_NOTICE_THRESHOLD:
        notices += (f"The newest forecast is {age // HOUR} h old: it lacks any later flares.",)
    return WindowForecast(
        start=start,
        end=end,
        probabilities=dict(zip(thresholds, probabilities.tolist(), strict=True)),
        as_of=run.as_of,
        issued_at=run.issued_at,
        mode=run.mode,
        has_no_inputs=run.has_no_inputs,
        notices=notices,
    )


def _validate_end(start: pd.Timestamp, end: pd.Timestamp, now: pd.Timestamp) -> None:
    if end <= start:
        raise InvalidWindowError("end", "must be after its start")
    if end <= now:
        raise InvalidWindowError("end", f"must be in the future: it is now {format_utc_time(now)}")
    if end > (max_end := now + MAX_HORIZON_HOURS * HOUR) + _CLOCK_TOLERANCE:
        raise InvalidWindowError(
            "end", f"must be within the next {MAX_HORIZON_HOURS} h, by {format_utc_time(max_end)}"
        )


def _require_current_run(run: ForecastRun | None, now: pd.Timestamp) -> ForecastRun:
    if run is None:
        raise NoCurrentForecastError("No forecast has been issued yet.", command="run")
    if now - run.as_of > MAX_RUN_AGE:
        raise NoCurrentForecastError(
            f"The newest forecast is stale: it is from {format_utc_time(run.as_of)}, and the limit "
            f"is {MAX_RUN_AGE // HOUR} h.",
            command="run",
        )
    return run


def _get_disk_probabilities(run: ForecastRun, thresholds: list[str]) -> dict[Window, FloatArray]:
    """Return the issued windows, and those that the run stored without issuing them."""
    probabilities = {}
    for window in DISK_GRID.windows:
        values = [
            run.disk.get_probability(threshold, window.hours, window.lead_day)
            or run.disk.features.get(get_unissued_feature_name(threshold, window))
            for threshold in thresholds
        ]
        if None not in values:
            probabilities[window] = np.array(values)
    return probabilities
