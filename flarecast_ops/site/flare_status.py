"""The state of the X-ray flux now: its flare, its nowcast and its effect on HF radio."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from flarecast_ops.core.solar import classify_blackout_level
from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import MINUTE
from flarecast_ops.db.database import Session
from flarecast_ops.locations.repository import load_locations
from flarecast_ops.nowcasting.absorption import LocationImpact, assess_location
from flarecast_ops.nowcasting.nowcast import PROBABILITY_COLUMNS, RECOVERY_FLUX, Nowcast
from flarecast_ops.nowcasting.repository import find_latest_nowcast
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_background_flux
from flarecast_ops.rendering.formatting import capitalize_first, format_blackout
from flarecast_ops.site.absorption_map import AbsorptionMap, build_absorption_map
from flarecast_ops.site.flare_list import EVENT_PAGE_FLUX
from flarecast_ops.site.optional_parts import isolate_failure

#: During a blackout, a nowcast is shown while it lags the newest reading by no more than this.
_MAX_NOWCAST_LAG = 3 * MINUTE
_LIKELY_PROBABILITY = 0.5


@dataclass(frozen=True)
class FluxReading:
    """One 1-minute X-ray flux reading."""

    observed_at: pd.Timestamp
    satellite: str
    flux: float

    @property
    def goes_class(self) -> str:
        return format_goes_class(self.flux)

    @property
    def blackout_level(self) -> int:
        return classify_blackout_level(self.flux)


@dataclass
class FlareStatus:
    """A current reading, with the parts that could be loaded for it."""

    reading: FluxReading
    #: The open event or, during a blackout, the event that the flux is decaying from.
    event: FlareEvent | None
    nowcast: Nowcast | None = None
    absorption_map: AbsorptionMap | None = None
    impacts: list[LocationImpact] = field(default_factory=list)

    @property
    def is_major(self) -> bool:
        """Whether a flare is in progress that has reached M1, or probably will."""
        has_reached_m1 = self.event is not None and self.event.peak_flux >= EVENT_PAGE_FLUX
        m1_probability = (self.nowcast and self.nowcast.p_m1) or 0
        return (
            self.reading.blackout_level > 0
            or has_reached_m1
            or m1_probability >= _LIKELY_PROBABILITY
        )

    @property
    def trend(self) -> str | None:
        """The direction of the flux, "rising" or "falling", or None outside a flare."""
        if self.nowcast and self.nowcast.observed_at == self.reading.observed_at:
            return "rising" if self.nowcast.phase == "rising" else "falling"
        if self.event is None:
            return None
        return "rising" if self.event.peak_time >= self.reading.observed_at else "falling"

    @property
    def headline(self) -> str:
        """The headline of a major flare, such as "Strong radio blackout (R3): X1.2 and rising"."""
        level, flux_text = self.reading.blackout_level, self.reading.goes_class
        state = format_blackout(level) if level else "flare in progress"
        if self.trend == "falling" and self.event and self.event.goes_class != flux_text:
            flux_text += f", down from {self.event.goes_class}"
        elif self.trend:
            flux_text += f" and {self.trend}"
        return f"{capitalize_first(state)}: {flux_text}"

    @property
    def class_probabilities(self) -> dict[str, float]:
        """The nowcast's probability of each of M1, M5 and X1 that the flux is still below."""
        nowcast = self.nowcast
        if not (nowcast and nowcast.has_predictions):
            return {}
        return {
            column.removeprefix("p_").upper(): getattr(nowcast, column)
            for column, flux in PROBABILITY_COLUMNS.items()
            if max(nowcast.flux, self.reading.flux) < flux
        }

    @property
    def affected_location_names(self) -> list[str]:
        return [impact.name for impact in self.impacts if impact.is_affected]

    @property
    def recovery_times(self) -> list[pd.Timestamp]:
        """The 10%, 50% and 90% quantiles of the time at which the flux is below M1, if predicted."""
        return compute_recovery_times(self.nowcast) if self.nowcast else []


def compute_recovery_times(nowcast: Nowcast) -> list[pd.Timestamp]:
    """Return the three quantiles of the recovery as times; none below M1 or without a model."""
    quantiles = (
        nowcast.recovery_minutes_p10,
        nowcast.recovery_minutes_p50,
        nowcast.recovery_minutes_p90,
    )
    if not quantiles[-1]:
        return []
    return [nowcast.observed_at + round(minutes or 0) * MINUTE for minutes in quantiles]


def load_flare_status(
    session: Session, reading: FluxReading, event: FlareEvent | None, failed_parts: list[str]
) -> FlareStatus:
    """Load the status at `reading`, and append the name of each part that fails to `failed_parts`."""
    status = FlareStatus(reading, event)
    with isolate_failure(session, "nowcast", failed_parts):
        # Below M1, a minute has no nowcast once the rise is over.
        max_lag = _MAX_NOWCAST_LAG if reading.blackout_level else pd.Timedelta(0)
        status.nowcast = find_latest_nowcast(session, reading.observed_at, max_lag)
    if not status.is_major:
        return status
    locations = []
    with isolate_failure(session, "locations", failed_parts):
        locations = load_locations(session)
        background_flux = load_background_flux(session, reading.observed_at)
        status.impacts = [
            assess_location(
                location, reading.observed_at, reading.flux, status.nowcast, background_flux
            )
            for location in locations
        ]
        status.impacts.sort(key=lambda impact: -impact.absorption_db)
    with isolate_failure(session, "absorption map", failed_parts):
        status.absorption_map = build_absorption_map(reading.observed_at, reading.flux, locations)
    return status


def find_current_event(readings: pd.DataFrame, events: Sequence[FlareEvent]) -> FlareEvent | None:
    """Find the newest event that is open, or whose blackout has lasted until the last reading.

    Args:
        readings: The recent flux (observed_at, flux), in chronological order.
        events: The events of the same period that are not retracted, in chronological order.
    """
    for event in reversed(events):
        decay_flux = readings["flux"][readings["observed_at"] >= event.peak_time]
        is_blackout_source = (
            decay_flux.min() >= RECOVERY_FLUX and decay_flux.iloc[-1] <= event.peak_flux
        )
        if event.is_open or is_blackout_source:
            return event
    return None
