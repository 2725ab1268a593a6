"""Matching of cataloged flares to the events that were detected in the flux."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.site.repository import FlareRecord

#: Every event that reaches this flux has a page.
EVENT_PAGE_FLUX = CLASS_FLUX["M"]
_MAX_PEAK_TIME_DIFFERENCE = timedelta(minutes=20)
_MAX_PEAK_FLUX_RATIO = 2


def match_flare_events(
    flares: Collection[FlareRecord], events: Sequence[FlareEvent]
) -> dict[FlareRecord, FlareEvent]:
    """Pair flares with events of a similar peak flux, one to one, nearest peak times first."""
    candidates = [
        (time_difference, event.id, flare, event)
        for event, peak_time in ((event, event.peak_time.to_pydatetime()) for event in events)
        for flare in flares
        if (time_difference := abs(flare.time - peak_time)) <= _MAX_PEAK_TIME_DIFFERENCE
        and 1 / _MAX_PEAK_FLUX_RATIO <= flare.peak_flux / event.peak_flux <= _MAX_PEAK_FLUX_RATIO
    ]
    matches: dict[FlareRecord, FlareEvent] = {}
    for *_, flare, event in sorted(candidates, key=lambda candidate: candidate[:2]):
        if flare not in matches and event not in matches.values():
            matches[flare] = event
    return matches


def load_event_ids(session: Session, flares: Collection[FlareRecord]) -> dict[FlareRecord, int]:
    """Map each of `flares` that was detected at M1 or above to the ID of its event."""
    flares = [
        flare for flare in flares if flare.peak_flux * _MAX_PEAK_FLUX_RATIO >= EVENT_PAGE_FLUX
    ]
    times = [to_utc(flare.time) for flare in flares]
    if not times:
        return {}
    start, end = min(times) - _MAX_PEAK_TIME_DIFFERENCE, max(times) + _MAX_PEAK_TIME_DIFFERENCE
    events = load_flare_events(session, start, end, min_flux=EVENT_PAGE_FLUX)
    return {flare: event.id for flare, event in match_flare_events(flares, events).items()}


def merge_flares(
    flares: Collection[FlareRecord], events: Sequence[FlareEvent]
) -> dict[FlareRecord, FlareEvent | None]:
    """List each flare once, with its event if it has one, in descending order of peak flux.

    An event supplies the time and the class, since the catalog can lag the flux by an hour.
    """
    matches = match_flare_events(flares, events)
    cataloged_regions = {event.id: flare.noaa_ar for flare, event in matches.items()}
    merged: dict[FlareRecord, FlareEvent | None] = {
        flare: None for flare in flares if flare not in matches
    }
    for event in events:
        noaa_ar = event.noaa_ar or cataloged_regions.get(event.id)
        merged[FlareRecord(event.peak_time, event.goes_class, event.peak_flux, noaa_ar)] = event
    return dict(sorted(merged.items(), key=lambda item: -item[0].peak_flux))
