"""HF absorption in the sunlit D region, by the X-ray part of SWPC's D-RAP model.

The highest affected frequency (HAF) is the one that loses 1 dB on a vertical round trip:
HAF = (10 log10(flux) + 65) cos(solar zenith angle)^0.75 MHz, with the flux in W/m².
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.time import MINUTE, to_epoch_seconds
from flarecast_ops.locations.location import Location
from flarecast_ops.nowcasting.nowcast import Nowcast

RecoveryCause = Literal["decay", "sunset"]

_HAF_OFFSET_MHZ = 65
_ZENITH_EXPONENT = 0.75
_ABSORPTION_EXPONENT = 1.5
_SECONDS_PER_DAY = 86_400
_UNIX_EPOCH_JULIAN_DATE = 2_440_587.5
_RECOVERY_SEARCH_MINUTES = 24 * 60
#: The times of day at which the ephemeris is evaluated. The subsolar point is linear between them.
_EPHEMERIS_DAY_FRACTIONS = np.linspace(0, 1, 5)


@dataclass(frozen=True)
class LocationImpact:
    name: str
    #: The lowest frequency in use at the location.
    frequency_mhz: float
    highest_affected_mhz: float
    #: The HAF at the median predicted peak, or None without a prediction.
    peak_affected_mhz: float | None
    #: The loss at `frequency_mhz` on a vertical round trip.
    absorption_db: float
    #: When the HAF should be below `frequency_mhz`. None if it stays below, or not within 24 h.
    recovery_time: pd.Timestamp | None
    #: "sunset" means that the Sun is low enough by then, even if the flux decays no further.
    recovery_cause: RecoveryCause | None

    @property
    def is_affected(self) -> bool:
        return self.highest_affected_mhz >= self.frequency_mhz


def compute_subsolar_point(time: pd.Timestamp) -> tuple[float, float]:
    """Return the latitude and east longitude, in degrees, at which the Sun is overhead."""
    latitude, longitude = np.degrees(_interpolate_subsolar_track(time))
    return float(latitude), float((longitude + 180) % 360 - 180)


def compute_highest_affected_frequency(
    flux: ArrayLike,
    time: pd.Timestamp | pd.DatetimeIndex,
    latitude: ArrayLike,
    longitude: ArrayLike,
) -> FloatArray:
    """Return the HAF in MHz, which is 0 at night. The arguments are broadcast together.

    Args:
        flux: The 1–8 Å flux in W/m².
        time: The time of the flux.
        latitude: Degrees, north positive.
        longitude: Degrees, east positive.
    """
    with np.errstate(divide="ignore"):
        overhead_mhz = np.maximum(10 * np.log10(flux) + _HAF_OFFSET_MHZ, 0)
    return overhead_mhz * _compute_zenith_factor(time, latitude, longitude)


def assess_location(
    location: Location,
    observed_at: pd.Timestamp,
    flux: float,
    nowcast: Nowcast | None = None,
    background_flux: float = 0.0,
    decay_minutes: float | None = None,
) -> LocationImpact:
    """Compute the impact of `flux` (W/m²) at `location`, now and as `nowcast` predicts it.

    The flux is not expected to decay below `background_flux`. If `nowcast` predicts no decay, as
    below M1, the excess over the background decays with the e-folding time `decay_minutes`. Without
    either, the recovery time is an upper bound, from the Sun's motion alone.
    """

    def estimate_minutes_until_below(target_flux: float) -> float:
        if target_flux <= background_flux:
            return math.inf
        if nowcast and (
            quantiles := nowcast.estimate_minutes_until_below(target_flux, background_flux)
        ):
            return quantiles[1]
        if decay_minutes is None:
            return math.inf
        excess_ratio = (flux - background_flux) / (target_flux - background_flux)
        return decay_minutes * math.log(max(excess_ratio, 1))

    predicted_flux = nowcast.peak_flux_p50 if nowcast else None
    peak_flux = max(flux, predicted_flux or 0)
    current_mhz, peak_mhz = compute_highest_affected_frequency(
        [flux, peak_flux], observed_at, location.latitude, location.longitude
    ).tolist()
    frequency_mhz = location.lowest_frequency_mhz
    recovery_time, recovery_cause = (
        _estimate_recovery(location, observed_at, peak_flux, estimate_minutes_until_below)
        if round(peak_mhz, 1) >= frequency_mhz
        else (None, None)
    )
    return LocationImpact(
        name=location.name,
        frequency_mhz=frequency_mhz,
        highest_affected_mhz=round(current_mhz, 1),
        peak_affected_mhz=None if predicted_flux is None else round(peak_mhz, 1),
        absorption_db=round((current_mhz / frequency_mhz) ** _ABSORPTION_EXPONENT, 1),
        recovery_time=recovery_time,
        recovery_cause=recovery_cause,
    )


def _estimate_recovery(
    location: Location,
    observed_at: pd.Timestamp,
    peak_flux: float,
    estimate_minutes_until_below: Callable[[float], float],
) -> tuple[pd.Timestamp | None, RecoveryCause | None]:
    """Find the first minute at which the flux is below the level that affects the location then."""
    times = pd.date_range(observed_at, periods=_RECOVERY_SEARCH_MINUTES + 1, freq=MINUTE)
    zenith_factors = _compute_zenith_factor(times, location.latitude, location.longitude)
    with np.errstate(divide="ignore", over="ignore"):
        overhead_mhz = location.lowest_frequency_mhz / zenith_factors
        threshold_fluxes = 10 ** ((overhead_mhz - _HAF_OFFSET_MHZ) / 10)
    for minute, threshold_flux in enumerate(threshold_fluxes.tolist()):
        if threshold_flux > peak_flux:
            return times[minute], "sunset"
        if estimate_minutes_until_below(threshold_flux) <= minute:
            return times[minute], "decay"
    return None, None


def _compute_zenith_factor(
    time: pd.Timestamp | pd.DatetimeIndex, latitude: ArrayLike, longitude: ArrayLike
) -> FloatArray:
    sun_latitude, sun_longitude = _interpolate_subsolar_track(time)
    latitude, hour_angle = np.radians(latitude), np.radians(longitude) - sun_longitude
    cos_zenith = np.sin(latitude) * np.sin(sun_latitude) + (
        np.cos(latitude) * np.cos(sun_latitude) * np.cos(hour_angle)
    )
    return np.maximum(cos_zenith, 0) ** _ZENITH_EXPONENT


def _interpolate_subsolar_track(time: pd.Timestamp | pd.DatetimeIndex) -> FloatArray:
    """Return the subsolar latitude and longitude in radians, stacked on the first axis."""
    seconds = time.timestamp() if isinstance(time, pd.Timestamp) else to_epoch_seconds(time)
    days, fractions = np.divmod(np.atleast_1d(seconds) / _SECONDS_PER_DAY, 1)
    track = np.empty((2, len(days)))
    for day in np.unique(days):
        for row, samples in zip(track, _compute_subsolar_track(int(day)), strict=True):
            row[days == day] = np.interp(fractions[days == day], _EPHEMERIS_DAY_FRACTIONS, samples)
    return track.reshape(2, *np.shape(seconds))


@lru_cache(maxsize=64)
def _compute_subsolar_track(epoch_day: int) -> tuple[FloatArray, FloatArray]:
    """Return the subsolar latitudes and unwrapped longitudes of one UTC day, in radians.

    UTC stands in for both TDB and UT1, which costs under 0.01°. A conversion, or astropy's ITRS
    frame, would load leap-second and IERS tables, which expire and take 100 MB.
    """
    import erfa
    from astropy.coordinates import get_sun
    from astropy.time import Time

    julian_dates = (_UNIX_EPOCH_JULIAN_DATE + epoch_day, _EPHEMERIS_DAY_FRACTIONS)
    celestial_vectors = get_sun(Time(*julian_dates, format="jd", scale="tdb")).cartesian.xyz.value
    to_terrestrial = erfa.c2t00b(*julian_dates, *julian_dates, 0, 0)
    longitudes, latitudes = erfa.c2s(erfa.rxp(to_terrestrial, celestial_vectors.T))
    return latitudes, np.unwrap(longitudes)
