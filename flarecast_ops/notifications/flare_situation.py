"""The facts on which one check bases its flare messages."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pandas as pd

from flarecast_ops.core.forecast_run import RegionForecast
from flarecast_ops.core.solar import BLACKOUT_FLUX
from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.locations.location import Location
from flarecast_ops.nowcasting import absorption
from flarecast_ops.nowcasting.absorption import LocationImpact
from flarecast_ops.nowcasting.nowcast import MAX_LIVE_DELAY, Nowcast
from flarecast_ops.observations.flare_events import EndReason, FlareEvent, find_background_flux

log = logging.getLogger(__name__)
T = TypeVar("T")

#: The number of consecutive readings that must agree before a blackout is reported as over.
_RECOVERY_READING_COUNT = 3
#: The number of readings from which the current rate of decay is measured.
_DECAY_READING_COUNT = 4
#: A location has recovered only if the rising Sun would not affect it again within this time.
_RECOVERY_LOOKAHEAD = 30 * MINUTE
#: After an event's end, the flux is still attributed to it while it is at M1 and this many times
#: the event's background, for at most `_MAX_TAIL_DURATION`.
_TAIL_BACKGROUND_RATIO = 1.4
_MAX_TAIL_DURATION = 6 * HOUR


def compute_optional(description: str, compute: Callable[[], T]) -> T | None:
    """Return the result of `compute`, or log its exception and return None, so that alerts go on."""
    try:
        return compute()
    except Exception:
        log.exception("Flare messages omit %s, which failed", description)
        return None


@dataclass
class FlareSituation:
    """Recent events and flux. If the absorption model fails, every location counts as affected."""

    now: pd.Timestamp
    #: In chronological order. It includes events that proved false, but not merged ones.
    events: Sequence[FlareEvent]
    #: The validated flux since the first event's start, indexed by time.
    flux: pd.Series
    #: The nowcast of the newest minute of `flux`, if there is one.
    nowcast: Nowcast | None = None
    #: The first region of the newest forecast.
    likeliest_region: RegionForecast | None = None
    _affected_times: dict[tuple[int, float, Location], pd.DatetimeIndex | None] = field(
        default_factory=dict
    )
    _impacts: dict[tuple[Location, float], LocationImpact | None] = field(default_factory=dict)
    _recoveries: dict[Location, bool] = field(default_factory=dict)

    @cached_property
    def observed_at(self) -> pd.Timestamp | None:
        return None if self.flux.empty else self.flux.index[-1]

    @cached_property
    def current_flux(self) -> float | None:
        """The newest flux, or None if it is stale."""
        if self.observed_at is None or self.now - self.observed_at > MAX_LIVE_DELAY:
            return None
        return float(self.flux.iloc[-1])

    @cached_property
    def open_event(self) -> FlareEvent | None:
        return next(
            (event for event in reversed(self.events) if event.is_open and not event.retracted),
            None,
        )

    @cached_property
    def blackout_end(self) -> pd.Timestamp | None:
        """The time since which the flux has been below M1, or None if that is not yet confirmed."""
        is_below = (self.flux < BLACKOUT_FLUX[1])[::-1].cummin()
        reading_count = int(is_below.sum())
        return self.flux.index[-reading_count] if reading_count >= _RECOVERY_READING_COUNT else None

    def get_probability(self, threshold_flux: float) -> float | None:
        """Return the nowcast's probability of reaching `threshold_flux`, if there is one."""
        return self.nowcast.get_exceedance_probability(threshold_flux) if self.nowcast else None

    def find_crossing_time(self, event: FlareEvent, threshold_flux: float) -> pd.Timestamp:
        """Return the time of the first reading at or above `threshold_flux`, or else of the peak."""
        rise = self.flux[event.start_time : event.peak_time]
        return next(iter(rise.index[rise >= threshold_flux]), event.peak_time)

    def find_previous_peak(self, event: FlareEvent) -> FlareEvent | None:
        """Return the event on whose decay `event` began, if any."""
        earlier_events = [
            other
            for other in self.events
            if other.start_time < event.start_time and not other.retracted
        ]
        if earlier_events and earlier_events[-1].end_reason == EndReason.SUPERSEDED:
            return earlier_events[-1]
        return None

    def is_continued(self, event: FlareEvent) -> bool:
        """Return whether `event` is open, or leads to the open event without a decay in between."""
        peak = self.open_event
        while peak and peak.id != event.id:
            peak = self.find_previous_peak(peak)
        return peak is not None

    def has_affected(self, event: FlareEvent, min_flux: float, location: Location) -> bool:
        """Return whether `event` has affected `location` at any time since it reached `min_flux`."""
        times = self._get_affected_times(event, min_flux, location)
        return times is None or not times.empty

    def find_onset_time(
        self, event: FlareEvent, min_flux: float, locations: Sequence[Location]
    ) -> pd.Timestamp:
        """Return when `event` first affected one of `locations`, or else its start time."""
        all_times = (self._get_affected_times(event, min_flux, location) for location in locations)
        onsets = (times[0] for times in all_times if times is not None and not times.empty)
        return min(onsets, default=event.start_time)

    def is_affecting(self, event: FlareEvent, min_flux: float, location: Location) -> bool:
        """Return whether `event`, or its tail, affects `location` in the current minute."""
        times = self._get_affected_times(event, min_flux, location)
        if times is None:
            return event.is_open
        return self.current_flux is not None and self.observed_at in times

    def would_affect(self, location: Location, flux: float) -> bool:
        """Return whether `flux` would affect `location` now."""
        impact = self.assess_location(location, flux)
        return impact is None or impact.is_affected

    def has_recovered(self, location: Location) -> bool:
        """Return whether the current flux is known not to affect `location`, now and shortly."""
        if location not in self._recoveries:
            flux = pd.Series(
                self.flux.iloc[-_RECOVERY_READING_COUNT:].max(),
                pd.DatetimeIndex([self.now, self.now + _RECOVERY_LOOKAHEAD]),
            )
            times = _find_affected_times(flux, location)
            self._recoveries[location] = (
                self.current_flux is not None and times is not None and times.empty
            )
        return self._recoveries[location]

    def assess_location(self, location: Location, flux: float) -> LocationImpact | None:
        """Return the impact of `flux` in the newest minute, or None if the model failed."""
        if (location, flux) not in self._impacts:
            self._impacts[location, flux] = compute_optional(
                "the impact at a location",
                lambda: absorption.assess_location(
                    location,
                    self.observed_at or self.now,
                    flux,
                    self.nowcast,
                    self._background_flux,
                    self._decay_minutes,
                ),
            )
        return self._impacts[location, flux]

    @cached_property
    def _background_flux(self) -> float:
        return find_background_flux(self.events)

    @cached_property
    def _decay_minutes(self) -> float | None:
        """The e-folding time of the flux above the background, if it has been falling steadily."""
        excess = self.flux.iloc[-_DECAY_READING_COUNT:] - self._background_flux
        if not (excess.is_monotonic_decreasing and excess.iloc[0] > excess.iloc[-1] > 0):
            return None
        minutes = (excess.index[-1] - excess.index[0]) / MINUTE
        return minutes / math.log(excess.iloc[0] / excess.iloc[-1])

    def _get_affected_times(
        self, event: FlareEvent, min_flux: float, location: Location
    ) -> pd.DatetimeIndex | None:
        key = (event.id, min_flux, location)
        if key not in self._affected_times:
            self._affected_times[key] = _find_affected_times(
                self._select_event_flux(event, min_flux), location
            )
        return self._affected_times[key]

    def _select_event_flux(self, event: FlareEvent, min_flux: float) -> pd.Series:
        """Select the flux from `min_flux` to the end of the tail, or to the next such event."""
        flux = self.flux[
            self.find_crossing_time(event, min_flux) : event.last_time + _MAX_TAIL_DURATION
        ]
        is_tail = flux >= max(BLACKOUT_FLUX[1], _TAIL_BACKGROUND_RATIO * event.background_flux)
        for other in self.events:
            if (
                other.start_time > event.start_time
                and other.peak_flux >= min_flux
                and not other.retracted
            ):
                is_tail &= flux.index < other.start_time
        return flux[(is_tail | (flux.index <= event.last_time)).cummin()]


def _find_affected_times(flux: pd.Series, location: Location) -> pd.DatetimeIndex | None:
    """Return the times of `flux` that affect `location`, or None if the model failed."""

    def compute_times() -> pd.DatetimeIndex:
        affected_mhz = absorption.compute_highest_affected_frequency(
            flux.to_numpy(), flux.index, location.latitude, location.longitude
        )
        return flux.index[affected_mhz.round(1) >= location.lowest_frequency_mhz]

    return compute_optional("the location filter", compute_times)
