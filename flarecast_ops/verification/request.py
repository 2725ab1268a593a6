"""Validation and execution of a verification request from the command line or the Python API."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

from flarecast_ops.core.products import LONG_WINDOWS, SHORT_WINDOWS
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.verification import repository
from flarecast_ops.verification.dataset import Period, VerificationSet, load_verification_set
from flarecast_ops.verification.repository import MAX_DATE, MIN_DATE, ForecastSelection

_MODES = ("live", "replay")
_SHORT_WINDOW_HOURS = [window.hours for window in SHORT_WINDOWS]
_WINDOW_HOURS = [*_SHORT_WINDOW_HOURS, *(window.hours for window in LONG_WINDOWS)]


@dataclass(frozen=True)
class VerificationRequest:
    """The options of `verify`. An invalid value raises `UsageError`."""

    first_day: date | None = None
    last_day: date | None = None
    mode: str | None = None
    schedule: str | None = None
    window_hours: int | None = None
    forecaster: str = FLARECAST
    against: str | None = None
    by: Period | None = None
    cost_loss: float | None = None

    def __post_init__(self) -> None:
        options = {
            "mode": (self.mode, _MODES),
            "schedule": (self.schedule, ("daily", "hourly", "outlook", "nowcast")),
            "window": (self.window_hours, _WINDOW_HOURS),
            "period": (self.by, get_args(Period)),
        }
        for name, (value, allowed_values) in options.items():
            if value is not None and value not in allowed_values:
                choices = ", ".join(map(str, allowed_values))
                raise UsageError(f"The {name} must be one of {choices}, not {value!r}.")
        if self.schedule == "nowcast" and self.window_hours is not None:
            raise UsageError("A nowcast's window is always 30 minutes; omit the window.")
        if self.cost_loss is not None and not 0 < self.cost_loss < 1:
            raise UsageError(
                f"The cost/loss ratio must be between 0 and 1, such as 0.1, not {self.cost_loss:g}."
            )
        if self.against and self.against.lower() == self.forecaster.lower():
            raise UsageError(f"The forecaster {self.against!r} cannot be compared with itself.")

    def load_verification_sets(self, session: Session) -> list[VerificationSet]:
        """Load one verification set for each requested mode that has labeled cases.

        Raises:
            UsageError: A forecaster is unknown, no case is labeled, or the two forecasters have no
                labeled case in common.
        """
        stored_names = repository.list_forecasters(session)
        forecaster = resolve_forecaster_name(self.forecaster, stored_names)
        references = (
            (resolve_forecaster_name(self.against, stored_names),) if self.against else None
        )
        date_range = self.first_day or MIN_DATE, self.last_day or MAX_DATE
        default_schedule = "hourly" if self.window_hours in _SHORT_WINDOW_HOURS else "daily"
        schedule = self.schedule or default_schedule
        verification_sets = []
        for mode in [self.mode] if self.mode else _MODES:
            selection = ForecastSelection(
                mode, *date_range, schedule, self.window_hours, forecaster, references
            )
            if verification_set := load_verification_set(session, selection):
                verification_sets.append(verification_set)
        if not verification_sets:
            raise UsageError(
                f"No {schedule} forecast in the selection has a known outcome yet. Wait for the "
                "flare catalog to cover a whole window, or replay past days.",
                command="replay --schedule hourly" if schedule == "hourly" else "replay",
            )
        if references:
            verification_sets = [
                verification_set
                for verification_set in verification_sets
                if any(product.paired_cases for product in verification_set.products)
            ]
            if not verification_sets:
                raise UsageError(
                    f"{forecaster} and {references[0]} have no case with a known outcome in common."
                )
        return verification_sets


def resolve_forecaster_name(name: str, stored_names: list[str]) -> str:
    """Return the stored spelling of `name`, matching case-insensitively."""
    if name in stored_names or name == FLARECAST:
        return name
    for stored_name in stored_names:
        if stored_name.lower() == name.lower():
            return stored_name
    raise UsageError(
        f"There is no forecaster {name!r}. Stored forecasters: {', '.join(stored_names) or 'none'}."
    )
