"""The flare event types, and the matching that keeps an event's ID when the flux changes."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

import pandas as pd

from flarecast_ops.core.text import format_goes_class

#: An event merges only into a flare with at least this fraction of its peak flux.
_MIN_MERGE_FLUX_RATIO = 0.8


class EndReason(StrEnum):
    DECAYED = "decayed"  # the flux fell halfway from the peak to the background
    SUPERSEDED = "superseded"  # the next flare began before that
    TIMED_OUT = "timed_out"  # the flux stayed high for hours after the peak
    DATA_GAP = "data_gap"  # the flux was missing for longer than any eclipse


@dataclass(frozen=True)
class DetectedFlare:
    """A flare in the validated flux. Fluxes are in W/m²."""

    start_time: pd.Timestamp
    peak_time: pd.Timestamp
    #: None while the flare is in progress.
    end_time: pd.Timestamp | None
    #: The time of its newest valid reading.
    last_time: pd.Timestamp
    peak_flux: float
    #: The flux from which it rose.
    background_flux: float
    end_reason: EndReason | None
    #: Whether flux is missing during or just before it, so that its true peak may be higher.
    has_gap: bool

    @property
    def is_open(self) -> bool:
        return self.end_time is None

    @property
    def goes_class(self) -> str:
        return format_goes_class(self.peak_flux)


@dataclass(frozen=True, kw_only=True)
class FlareEvent(DetectedFlare):
    """A stored flare: a row of the view `flare_event_history`."""

    id: int
    noaa_ar: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    #: Whether a catalog lists the flare. Until then, a null `noaa_ar` means "not yet known".
    listed: bool = False
    #: Whether the flux no longer shows it as a flare of its own.
    retracted: bool = False
    #: For a retracted event, the event that it proved to be part of. None if it proved false.
    merged_into: int | None = None


def find_background_flux(events: Sequence[FlareEvent]) -> float:
    """Return the flux before the last of `events`, and before any on whose decay it began.

    `events` is in chronological order. The result is 0 if all of them are retracted.
    """
    background_flux, previous_reason = 0.0, None
    for event in events:
        if not event.retracted:
            if previous_reason != EndReason.SUPERSEDED:
                background_flux = event.background_flux
            previous_reason = event.end_reason
    return background_flux


def reconcile_events(
    stored_events: Sequence[FlareEvent], flares: Sequence[DetectedFlare]
) -> list[FlareEvent]:
    """Return `stored_events`, updated or retracted to agree with `flares`, and the new events.

    Args:
        stored_events: The events of an interval, including the retracted ones.
        flares: The flares now detected in that interval, in chronological order.
    """
    start_times = [flare.start_time for flare in flares]
    last_times = [flare.last_time for flare in flares]
    candidates = {
        event.id: [
            index
            for index in range(
                bisect_left(last_times, event.start_time),
                bisect_right(start_times, event.last_time),
            )
            if _has_overlap(event, flares[index])
        ]
        for event in stored_events
    }
    pairs = [(event, index) for event in stored_events for index in candidates[event.id]]
    events: dict[int, FlareEvent] = {}
    ids_by_flare: dict[int, int] = {}
    for event, index in sorted(pairs, key=lambda pair: _rank_match(pair[0], flares[pair[1]])):
        if event.id not in events and index not in ids_by_flare:
            ids_by_flare[index] = event.id
            events[event.id] = replace(
                event, **_get_flare_fields(flares[index]), retracted=False, merged_into=None
            )
    for index, flare in enumerate(flares):
        if index not in ids_by_flare:
            event_id = int(flare.start_time.strftime("%Y%m%d%H%M"))
            while event_id in candidates or event_id in events:
                event_id += 1
            events[event_id] = FlareEvent(id=event_id, **_get_flare_fields(flare))
            ids_by_flare[index] = event_id
    for event in stored_events:
        if event.id not in events:
            # A glitch on a real flare's decay is false, and not a part of that flare.
            parent_ids = (
                ids_by_flare[index]
                for index in candidates[event.id]
                if flares[index].peak_flux >= _MIN_MERGE_FLUX_RATIO * event.peak_flux
            )
            events[event.id] = replace(event, retracted=True, merged_into=next(parent_ids, None))
    return list(events.values())


def _has_overlap(event: FlareEvent, flare: DetectedFlare) -> bool:
    # A flare may start in the minute in which the previous one ends, which is no overlap.
    return (
        max(event.start_time, flare.start_time) < min(event.last_time, flare.last_time)
        or flare.start_time <= event.peak_time <= flare.last_time
        or event.start_time <= flare.peak_time <= event.last_time
    )


def _rank_match(event: FlareEvent, flare: DetectedFlare) -> tuple[bool, bool, pd.Timedelta, int]:
    """Prefer an active event, then one whose peak is in the flare, then the nearest peak."""
    is_peak_outside = not flare.start_time <= event.peak_time <= flare.last_time
    return event.retracted, is_peak_outside, abs(event.peak_time - flare.peak_time), event.id


def _get_flare_fields(flare: DetectedFlare) -> dict[str, Any]:
    return {field.name: getattr(flare, field.name) for field in fields(DetectedFlare)}
