"""Builders of synthetic 1-minute X-ray flux, and of faults in it."""

import numpy as np
import pandas as pd

from flarecast_ops.core.time import DAY, MINUTE, to_utc
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.flux_storage import FLUX_LOCK, store_readings

BACKGROUND_FLUX = 1e-6


def make_flux_curve(start, *knots, satellite="G18"):
    """Interpolate log-linearly between `knots`, which are (minutes after `start`, flux) pairs."""
    knot_minutes, knot_fluxes = zip(*knots, strict=True)
    minutes = np.arange(knot_minutes[0], knot_minutes[-1] + 1)
    flux = np.exp(np.interp(minutes, knot_minutes, np.log(knot_fluxes)))
    flux[np.array(knot_minutes) - knot_minutes[0]] = knot_fluxes
    times = (to_utc(start) + pd.Index(minutes) * MINUTE).as_unit("us")
    return pd.DataFrame({"observed_at": times, "satellite": satellite, "flux": flux})


def make_flare_curve(start, peak=2e-4):
    """Build 150 minutes with one flare: it starts at minute 30, peaks at 40 and is gone by 100."""
    return make_flux_curve(
        start,
        (0, BACKGROUND_FLUX),
        (30, BACKGROUND_FLUX),
        (40, peak),
        (100, BACKGROUND_FLUX),
        (150, BACKGROUND_FLUX),
    )


def apply_eclipse(readings, first_index, last_index, eclipse_flux=1e-9):
    """Set the rows from `first_index` to `last_index` to `eclipse_flux`, or drop them if it is None.

    The four rows on each side are attenuated, as the Earth's atmosphere does.
    """
    readings = readings.copy()
    for distance, transmission in enumerate([0.03, 0.3, 0.45, 0.9], start=1):
        is_attenuated = readings.index.isin([first_index - distance, last_index + distance])
        readings.loc[is_attenuated, "flux"] *= transmission
    readings.loc[first_index:last_index, "flux"] = eclipse_flux
    return readings.dropna()


def make_readings(start, fluxes, satellite="G18"):
    """Build one reading a minute from `start`. A NaN is a missing minute."""
    times = pd.date_range(to_utc(start), periods=len(fluxes), freq="min", unit="us")
    fluxes = np.asarray(fluxes, dtype=float)
    return pd.DataFrame({"observed_at": times, "satellite": satellite, "flux": fluxes}).dropna()


def store_flux(database, start, fluxes, satellite="G18"):
    """Store `make_readings(...)` as a feed does, and return the events around them."""
    return store_flux_frame(database, make_readings(start, fluxes, satellite))


def store_flux_frame(database, readings):
    """Store `readings` as a feed does, and return the events within a day of them."""
    times = readings["observed_at"]
    with database.write_transaction(FLUX_LOCK) as session:
        store_readings(session, readings)
        return load_flare_events(session, times.min() - DAY, times.max() + DAY)


def make_constant_fault(start, end, flux):
    """Return a fault that sets the flux in [start, end]: 0 for an eclipse, or NaN for a gap."""

    def apply_fault(readings):
        fluxes = readings["flux"].mask(readings["observed_at"].between(start, end), flux)
        return readings.assign(flux=fluxes).dropna(subset="flux")

    return apply_fault


def make_frozen_file_fault(last_time):
    """Return a fault that ends the readings at `last_time`."""
    return lambda readings: readings[readings["observed_at"] <= last_time]


def read_goes16_readings(data_directory, years):
    """Read GOES-16's real Parquet files, in the format of `Batch.xray`."""
    paths = [data_directory / f"xray/g16/g16_{year}.parquet" for year in years]
    table = pd.concat(map(pd.read_parquet, paths)).dropna().reset_index(drop=True)
    return pd.DataFrame(
        {
            "observed_at": table["time"].dt.tz_localize("UTC"),
            "satellite": "G16",
            "observed_flux": table["xrsb_flux_observed"].astype(float),
            "short_observed_flux": table["xrsa_flux_observed"].astype(float),
        }
    )
