"""The phrases and lines from which flare messages are composed."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from flarecast_ops.core.solar import BLACKOUT_FLUX, classify_blackout_level
from flarecast_ops.core.text import (
    format_goes_class,
    format_location,
    format_percent,
    format_short_goes_class,
    format_utc_time,
)
from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.flare_situation import FlareSituation, compute_optional
from flarecast_ops.nowcasting import absorption
from flarecast_ops.nowcasting.absorption import LocationImpact
from flarecast_ops.nowcasting.nowcast import PROBABILITY_COLUMNS
from flarecast_ops.observations.flare_events import FlareEvent

EFFECTS_BY_BLACKOUT_LEVEL = {
    1: "R1 is minor: on the sunlit side, HF fades and a contact may drop.",
    2: "R2 is moderate: in parts of the sunlit side, HF can be lost for tens of minutes.",
    3: "R3 is strong: over much of the sunlit side, HF can be lost for about an hour.",
    4: "R4 is severe: over most of the sunlit side, expect no HF for up to two hours. "
    "Low-frequency navigation can fail.",
    5: "R5 is extreme: on the whole sunlit side, expect no HF for hours. Low-frequency navigation "
    "fails, and satellite positions are less accurate.",
}
#: The eastern limits, in degrees of longitude, of all but the last of `_SECTOR_NAMES`.
_SECTOR_LIMITS = (-120, -45, -15, 55, 100, 155)
_SECTOR_NAMES = (
    "the Pacific",
    "the Americas",
    "the Atlantic",
    "Africa and Europe",
    "South Asia and the Indian Ocean",
    "East Asia and Australia",
    "the Pacific",
)
_HF_UPPER_LIMIT_MHZ = 30
_MAX_NAMES_IN_SUBJECT = 2
#: Predicted times are rounded up to this, since they are not accurate to the minute.
_PREDICTED_TIME_RESOLUTION = "5min"


def format_names(names: Sequence[str]) -> str:
    """Format location names for a subject: "Gander, Tokyo and 2 more"."""
    hidden_count = len(names) - _MAX_NAMES_IN_SUBJECT
    if hidden_count > 1:
        return f"{', '.join(names[:_MAX_NAMES_IN_SUBJECT])} and {hidden_count} more"
    return ", ".join(names)


def format_level_suffix(flux: float) -> str:
    level = classify_blackout_level(flux)
    return f", radio blackout R{level}" if level else ""


def format_region(event: FlareEvent) -> str | None:
    """Format what NOAA has listed of the region and position: "region 13664 at S17W29"."""
    position = None
    if event.latitude is not None and event.longitude is not None:
        position = format_location(event.latitude, event.longitude)
    if event.noaa_ar:
        return f"region {event.noaa_ar}" + (f" at {position}" if position else "")
    return position and f"{position}, with no region number"


@dataclass
class FlareText:
    """Describes `situation` to the subscribers of `locations`, which may be empty."""

    situation: FlareSituation
    locations: Sequence[Location]

    def format_time(self, time: pd.Timestamp) -> str:
        """Format a time, with its date if it is more than 12 hours from now."""
        is_near = abs(time - self.situation.now) <= 12 * HOUR
        return f"{time:%H:%M}" if is_near else f"{time:%Y-%m-%d %H:%M}"

    def format_predicted_time(self, time: pd.Timestamp) -> str:
        return self.format_time(max(time, self.situation.now).ceil(_PREDICTED_TIME_RESOLUTION))

    @cached_property
    def impacts(self) -> list[LocationImpact]:
        """The current impact at each location at which it is known, the most affected first."""
        flux = self.situation.current_flux
        if not flux:
            return []
        impacts = [self.situation.assess_location(location, flux) for location in self.locations]
        return sorted(filter(None, impacts), key=lambda impact: -impact.absorption_db)

    @cached_property
    def affected_names(self) -> list[str]:
        return [impact.name for impact in self.impacts if impact.is_affected]

    @cached_property
    def unrecovered_names(self) -> list[str]:
        """The affected locations that have a frequency of their own. Daylight alone affects the default."""
        return [
            location.name
            for location in self.locations
            if location.frequency_mhz and location.name in self.affected_names
        ]

    def get_alert_flux(self, event: FlareEvent) -> float:
        """Return the flux that sets an alert's level: the peak, or after the end the current flux."""
        current_flux = self.situation.current_flux
        return (
            event.peak_flux
            if event.is_open or not current_flux
            else min(current_flux, event.peak_flux)
        )

    @cached_property
    def is_rising(self) -> bool:
        event = self.situation.open_event
        return event is not None and event.peak_time == self.situation.observed_at

    @cached_property
    def predicted_peak_flux(self) -> float | None:
        """The median peak, while the flux is rising."""
        nowcast = self.situation.nowcast
        return nowcast.peak_flux_p50 if nowcast and self.is_rising else None

    @cached_property
    def recovery_times(self) -> list[pd.Timestamp] | None:
        """The 10%, 50% and 90% quantiles of the time at which the flux is below M1."""
        nowcast = self.situation.nowcast
        quantiles = nowcast and nowcast.estimate_minutes_until_below(BLACKOUT_FLUX[1])
        if not (nowcast and quantiles):
            return None
        return [nowcast.observed_at + round(minutes) * MINUTE for minutes in quantiles]

    @cached_property
    def subsolar_point(self) -> tuple[float, float] | None:
        return compute_optional(
            "the subsolar point", lambda: absorption.compute_subsolar_point(self.situation.now)
        )

    def format_area(self) -> str:
        """Format the area for a subject: " at Gander up to 19 MHz", " over the Americas" or ""."""
        if self.locations:
            impacts = [
                impact
                for impact in self.impacts
                if self._get_worst_mhz(impact) >= impact.frequency_mhz
            ]
            if not impacts:
                return ""
            highest_mhz = math.ceil(max(map(self._get_worst_mhz, impacts)))
            return (
                f" at {format_names([impact.name for impact in impacts])} up to {highest_mhz} MHz"
            )
        return f" over {self._sector_name}" if self._sector_name else ""

    @property
    def _sector_name(self) -> str | None:
        point = self.subsolar_point
        return _SECTOR_NAMES[bisect(_SECTOR_LIMITS, point[1])] if point else None

    def describe_flux(self) -> str:
        situation = self.situation
        if situation.observed_at is None:
            return "Now: unknown, because there is no current flux."
        flux, time_text = situation.flux.iloc[-1], format_utc_time(situation.observed_at)
        if situation.current_flux is None:
            return f"Now: unknown. The last flux was {format_goes_class(flux)}, at {time_text}."
        trend = " and rising" if self.is_rising else ""
        if not trend and len(situation.flux) > 1 and flux < situation.flux.iloc[-2]:
            trend = " and falling"
        return f"Now: {format_goes_class(flux)}{trend}{format_level_suffix(flux)} ({time_text})."

    def describe_peak(self, event: FlareEvent) -> str:
        nowcast = self.situation.nowcast
        if not (event.is_open and self.is_rising):
            qualifier = " so far" if event.is_open else ""
            return (
                f"Peak{qualifier}: {event.goes_class} at {self.format_time(event.peak_time)} UTC."
            )
        if not (
            nowcast and nowcast.peak_flux_p10 and nowcast.peak_flux_p50 and nowcast.peak_flux_p90
        ):
            return "Peak: no prediction is available."
        line = (
            f"Peak: likely {format_goes_class(nowcast.peak_flux_p50)} "
            f"({format_goes_class(nowcast.peak_flux_p10)} to {format_goes_class(nowcast.peak_flux_p90)})."
        )
        probability_texts = [
            f"{format_short_goes_class(flux)} {format_percent(getattr(nowcast, column))}"
            for column, flux in PROBABILITY_COLUMNS.items()
            if flux > nowcast.flux
        ]
        return line + (f" Chance of {', '.join(probability_texts)}." if probability_texts else "")

    def describe_impact(self) -> list[str]:
        """Describe where HF is affected: at each location, or else under the Sun."""
        flux = self.situation.current_flux
        if self.locations:
            known_names = {impact.name for impact in self.impacts}
            return [*map(self._describe_location, self.impacts)] + [
                f"{location.name}: impact unknown; assume that HF is affected in daylight."
                for location in self.locations
                if location.name not in known_names
            ]
        if not (flux and (impact := self._subsolar_impact)):
            return ["Where: the sunlit side of the Earth."]
        return [
            f"Where: the sunlit side, most over {self._sector_name} ({impact.name}): "
            f"{self._describe_frequencies(impact)}."
        ]

    @cached_property
    def _subsolar_impact(self) -> LocationImpact | None:
        flux = self.situation.current_flux
        if not (flux and self.subsolar_point):
            return None
        latitude, longitude = self.subsolar_point
        name = (
            f"{abs(latitude):.0f}°{'S' if latitude < 0 else 'N'} "
            f"{abs(longitude):.0f}°{'W' if longitude < 0 else 'E'}"
        )
        return self.situation.assess_location(Location(name, latitude, longitude), flux)

    def _describe_frequencies(self, impact: LocationImpact) -> str:
        text = f"HF weakened up to {math.ceil(impact.highest_affected_mhz)} MHz"
        peak_mhz = math.ceil(self._get_worst_mhz(impact))
        return text + (
            f", {peak_mhz} at the peak" if peak_mhz > math.ceil(impact.highest_affected_mhz) else ""
        )

    def _get_worst_mhz(self, impact: LocationImpact) -> float:
        return (self.is_rising and impact.peak_affected_mhz) or impact.highest_affected_mhz

    def _describe_location(self, impact: LocationImpact) -> str:
        frequency = f"{impact.frequency_mhz:g} MHz"
        if self._get_worst_mhz(impact) < impact.frequency_mhz:
            reason = f"{frequency} is clear" if impact.highest_affected_mhz else "night"
            return f"{impact.name}: not affected ({reason})."
        if not any(
            location.frequency_mhz for location in self.locations if location.name == impact.name
        ):
            return f"{impact.name}: {self._describe_frequencies(impact)}."
        if impact.recovery_time is None:
            recovery = f"No estimate of when {frequency} is back."
        elif impact.recovery_cause == "sunset":
            time_text = self.format_predicted_time(impact.recovery_time)
            recovery = f"{frequency} back by {time_text} UTC at the latest (low Sun)."
        else:
            recovery = (
                f"{frequency} back about {self.format_predicted_time(impact.recovery_time)} UTC."
            )
        return f"{impact.name}: {self._describe_frequencies(impact)}. {recovery}"

    def describe_duration(self) -> str | None:
        if (self.situation.current_flux or 0) < BLACKOUT_FLUX[1]:
            return None
        if self.recovery_times is None:
            return "Until: no prediction is available."
        earliest, median, latest = map(self.format_predicted_time, self.recovery_times)
        range_text = f" ({earliest} to {latest})" if earliest != latest else ""
        return f"Until: blackout over (below M1) about {median} UTC{range_text}."

    def describe_action(self) -> str | None:
        if (
            max(self.situation.current_flux or BLACKOUT_FLUX[1], self.predicted_peak_flux or 0)
            < BLACKOUT_FLUX[1]
            and not self.affected_names
        ):
            return None
        impacts = self.impacts if self.locations else list(filter(None, [self._subsolar_impact]))
        highest_mhz = math.ceil(max(map(self._get_worst_mhz, impacts), default=0))
        if not highest_mhz:
            return "Do: on sunlit paths, use the highest frequency that works, or satellite or VHF."
        if highest_mhz >= _HF_UPPER_LIMIT_MHZ:
            return "Do: on sunlit paths, use satellite or VHF."
        return f"Do: on sunlit paths, try above {highest_mhz} MHz, or use satellite or VHF."

    def describe_source(self, event: FlareEvent) -> str:
        if region := format_region(event):
            return f"Source: {region}."
        line = "Source: not yet known" + (
            " (NOAA lists the flare without one)" if event.listed else ""
        )
        if (likeliest := self.situation.likeliest_region) is None:
            return f"{line}."
        position = "" if likeliest.longitude is None else f" at {likeliest.location}"
        return f"{line}. Likeliest, from the forecast: region {likeliest.noaa_ar}{position}."

    def describe_event(self, event: FlareEvent) -> str:
        """Describe a past event in one line of a list."""
        region = format_region(event) or "region not yet known"
        gap = " (minutes are missing: it may have been larger)" if event.has_gap else ""
        return (
            f"{format_utc_time(event.peak_time)}  {event.goes_class}"
            f"{format_level_suffix(event.peak_flux)}, {region}{gap}"
        )
