"""Recent major flares from the X-ray flux, which count as inputs before a catalog lists them."""

import pandas as pd

from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.time import DAY, MINUTE
from flarecast_ops.db.database import Session
from flarecast_ops.observations.coverage import ALL_TIME
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.repository import get_latest_flux_time

MAJOR_FLARE_FLUX = THRESHOLD_FLUX["M5"]
#: An event that no catalog lists is counted only if it is this close to the newest stored flux.
#: Further back the catalogs decide, so the cases for training and replay depend on them alone.
_MAX_LISTING_DELAY = DAY
#: A catalog's flare is the same as an event if its peak is in the event, within the
#: tolerance, and it has at least this fraction of the event's flux.
_PEAK_TOLERANCE = 3 * MINUTE
_MIN_MATCH_FLUX_RATIO = 0.5


def load_recent_major_events(session: Session) -> list[FlareEvent]:
    """Load the events of M5 or above that a catalog may have yet to list."""
    latest_time = get_latest_flux_time(session, ALL_TIME[1])
    if latest_time is None:
        return []
    return load_flare_events(
        session, latest_time - _MAX_LISTING_DELAY, latest_time + MINUTE, min_flux=MAJOR_FLARE_FLUX
    )


def merge_detected_flares(flares: pd.DataFrame, events: list[FlareEvent]) -> pd.DataFrame:
    """Add the `events` that `flares` lacks, and a column `is_detected` that marks all `events`.

    Args:
        flares: Catalog flares, with the columns counted_at, onset, peak_flux and noaa_ar.
        events: The events to count. Each matches at most one of `flares`, and the reverse.
    """
    flares, unlisted_events = flares.assign(is_detected=False), []
    for event in sorted(events, key=lambda event: -event.peak_flux):
        candidates = flares[
            flares["counted_at"].between(
                event.start_time, max(event.last_time, event.peak_time + _PEAK_TOLERANCE)
            )
            & (flares["peak_flux"] >= _MIN_MATCH_FLUX_RATIO * event.peak_flux)
            & ~flares["is_detected"]
        ]
        if candidates.empty:
            unlisted_events.append(event)
        else:
            flares.loc[abs(candidates["counted_at"] - event.peak_time).idxmin(), "is_detected"] = (
                True
            )
    if not unlisted_events:
        return flares
    rows = pd.DataFrame(
        [
            (event.peak_time, event.start_time, event.peak_flux, event.noaa_ar, True)
            for event in unlisted_events
        ],
        columns=["counted_at", "onset", "peak_flux", "noaa_ar", "is_detected"],
    )
    dtypes = flares.dtypes.to_dict() | {"noaa_ar": float}
    return pd.concat([flares.astype(dtypes), rows.astype(dtypes)], ignore_index=True)
