"""Deciding when a major flare calls for a new forecast. It loads no model, for the flux monitor."""

import pandas as pd

from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.db.database import Session
from flarecast_ops.forecasting.post_flare_repository import CountedFlare, load_counted_flares
from flarecast_ops.forecasting.repository import find_newest_run_id
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.repository import load_xray_flux

#: After this time, the hourly forecast includes the flare.
_MAX_EVENT_AGE = HOUR
#: A flux that grows by less than this factor in a minute is assumed to be at its peak. Waiting for
#: the first lower minute would add one to the feed's four minutes of delay.
_MAX_GROWTH_AT_PEAK = 1.05
#: A forecast is replaced if the peak that it counted proves wrong by this factor.
_MAX_PEAK_ERROR = 1.25


def find_uncounted_flares(session: Session, now: pd.Timestamp) -> list[FlareEvent]:
    """Find the recent events of M5 or above that no forecast has counted as they now stand.

    An event is due at its peak, and again if its peak or region changes or it proves false.
    Nothing is due before the installation's first live forecast.
    """
    events = load_flare_events(session, now - _MAX_EVENT_AGE, now, include_retracted=True)
    counted_flares = load_counted_flares(session, [event.id for event in events])
    uncounted_events = [
        event
        for event in events
        if _is_outdated(event, counted_flares.get(event.id), now) and _has_peaked(session, event)
    ]
    if uncounted_events and find_newest_run_id(session, now, mode="live") is None:
        return []
    return uncounted_events


def get_counted_flare(event: FlareEvent) -> CountedFlare:
    """Return `event` as a forecast would count it now. A flux of 0 means that it would not."""
    is_counted = not event.retracted and event.peak_flux >= THRESHOLD_FLUX["M5"]
    return CountedFlare(event.peak_flux, event.noaa_ar) if is_counted else CountedFlare(0, None)


def _is_outdated(event: FlareEvent, counted: CountedFlare | None, now: pd.Timestamp) -> bool:
    current = get_counted_flare(event)
    if counted is None:
        return current.peak_flux > 0 and now - event.peak_time <= _MAX_EVENT_AGE
    lower_flux, higher_flux = sorted([current.peak_flux, counted.peak_flux])
    return higher_flux > _MAX_PEAK_ERROR * lower_flux or current.noaa_ar != counted.noaa_ar


def _has_peaked(session: Session, event: FlareEvent) -> bool:
    if event.retracted or not event.is_open or event.last_time > event.peak_time:
        return True
    previous_flux = load_xray_flux(session, event.peak_time - MINUTE, event.peak_time)["flux"]
    return bool((event.peak_flux < _MAX_GROWTH_AT_PEAK * previous_flux).any())
