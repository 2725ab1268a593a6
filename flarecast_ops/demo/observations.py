"""The demo's simulated observations: two large flares on an active Sun, released as time passes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import CLASS_FLUX, NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.demo.simulation import simulate_flux, simulate_sun

#: This duration and seed end with a large region near the center of the disk.
_HISTORY_DURATION = 540 * DAY
_SEED = 5
_FUTURE_DURATION = 2 * DAY
#: SHARP records are near-real-time until they are this old.
_DEFINITIVE_DELAY = 35 * DAY
_FLARE_RISE_TIME = 11 * MINUTE
#: NOAA lists a flare, and names its region, this long after its peak.
_LISTING_DELAY = 8 * MINUTE
_TABLE_NAMES = ("flares", "regions", "summaries", "sharp", "background")


class SimulatedObservations:
    """A Sun on which an X2.4 has ended by `start_time`, and an X1.3 is rising."""

    def __init__(self, start_time: pd.Timestamp) -> None:
        self.first_peak_time = start_time.floor("h") - 105 * MINUTE
        peak_classes = {self.first_peak_time: "X2.4", start_time.floor("min") + 3 * MINUTE: "X1.3"}
        day = self.first_peak_time.floor("D")
        self.start, self._end = day - _HISTORY_DURATION, day + _FUTURE_DURATION
        sun = simulate_sun(self.start, self._end, seed=_SEED, sharp_every_hours=3)
        regions = sun.regions[sun.regions["date"] == day]
        peak_times = pd.Series(list(peak_classes))
        flares = sun.flares.head(len(peak_classes)).assign(
            start_time=peak_times - _FLARE_RISE_TIME,
            peak_time=peak_times,
            end_time=peak_times + _LISTING_DELAY,
            goes_class=list(peak_classes.values()),
            noaa_ar=regions.loc[regions["area"].idxmax(), "noaa_ar"],
        )
        overlaps = sun.flares["peak_time"].between(peak_times.min() - HOUR, peak_times.max() + HOUR)
        flares = pd.concat([sun.flares[~overlaps], flares], ignore_index=True)
        self._sun = replace(sun, flares=flares.astype(sun.flares.dtypes))

    def get_products(self, since: pd.Timestamp, now: pd.Timestamp) -> Batch:
        """Return all but the flux, as published from `since` to `now`."""
        sun = self._get_sun_until(now)
        sharp = sun.sharp[sun.sharp["observed_at"].between(since, now)]
        is_recent = sharp["observed_at"] > now - _DEFINITIVE_DELAY
        return replace(
            sun,
            flares=sun.flares[sun.flares["end_time"].between(since, now)],
            regions=sun.regions[sun.regions["date"].between(since, now)],
            summaries=sun.summaries[sun.summaries["date"].between(since, now)],
            sharp=sharp.assign(series=sharp["series"].mask(is_recent, NRT_SERIES)),
            background=sun.background[(sun.background["date"] + DAY).between(since, now)],
            claims=[replace(claim, start=since, end=now) for claim in sun.claims],
        )

    def has_new_flare_listing(self, since: pd.Timestamp, now: pd.Timestamp) -> bool:
        return bool(self._sun.flares["end_time"].between(since, now, inclusive="right").any())

    def simulate_readings(self, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
        """Simulate both channels of both satellites in [start, end)."""
        readings = simulate_flux(self._get_sun_until(end), start - MINUTE, end)
        flux = readings["flux"]
        # The plasma is hotter in a larger flare, and while the flux rises.
        heating = np.clip(1 + 3 * np.log(flux).diff(), 0.7, 1.5)
        hardness = np.minimum(0.04 * (flux / CLASS_FLUX["C"]) ** 0.4 * heating, 0.5)
        readings = readings.assign(observed_flux=flux, short_observed_flux=flux * hardness)[1:]
        return pd.concat(
            [readings.assign(secondary=False), readings.assign(satellite="G19", secondary=True)],
            ignore_index=True,
        )

    def _get_sun_until(self, time: pd.Timestamp) -> Batch:
        """Return the simulation, after extending it with new regions if it ends before `time`."""
        if time >= self._end:
            end = time.floor("D") + 30 * DAY
            first_region = int(self._sun.regions["noaa_ar"].max()) + 100
            extension = simulate_sun(self._end, end, sharp_every_hours=3, first_region=first_region)
            tables = {
                name: pd.concat(
                    [getattr(self._sun, name), getattr(extension, name)], ignore_index=True
                )
                for name in _TABLE_NAMES
            }
            self._sun, self._end = replace(self._sun, **tables), end
        return self._sun
