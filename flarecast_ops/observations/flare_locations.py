"""Matching flare events with the reports of NOAA's event list, for their regions and positions."""

from collections.abc import Sequence

import pandas as pd

from flarecast_ops.core.time import MINUTE
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flares import PEAK_TOLERANCE

#: The view `flare_event_history` matches cataloged flares within the same distance.
_MATCH_TOLERANCE = 10 * MINUTE
_LOCATION_COLUMNS = ["noaa_ar", "latitude", "longitude"]


def match_event_locations(events: Sequence[FlareEvent], reports: pd.DataFrame) -> pd.DataFrame:
    """Return event_id, noaa_ar, latitude and longitude for each event that `reports` lists.

    A report matches if it peaks during the event and near its peak. One that has no peak yet matches
    if it starts with the event.

    Args:
        events: The events to locate.
        reports: Rows in the format of `Batch.flares`.
    """
    rows = []
    for event in events if len(reports) else ():
        peak_times = reports["peak_time"]
        start_distances = (reports["start_time"] - event.start_time).abs()
        distances = (peak_times - event.peak_time).abs().fillna(start_distances)
        # The list may have a peak that the stored flux has not reached yet.
        last_time = event.last_time + (_MATCH_TOLERANCE if event.is_open else 0 * MINUTE)
        is_during = peak_times.between(event.start_time, last_time) | peak_times.isna()
        distances = distances[is_during & (distances <= _MATCH_TOLERANCE)].sort_values()
        if not distances.empty:
            nearest = distances.index[distances <= distances.iloc[0] + PEAK_TOLERANCE]
            location = reports.loc[nearest, _LOCATION_COLUMNS].astype(float).bfill().iloc[0]
            rows.append((event.id, *location))
    return pd.DataFrame(rows, columns=["event_id", *_LOCATION_COLUMNS]).astype({"noaa_ar": "Int64"})
