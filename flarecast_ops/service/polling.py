"""Deciding whether the flux monitor polls at its fast rate."""

import pandas as pd

from flarecast_ops.core.solar import parse_class_flux
from flarecast_ops.core.time import MINUTE

#: Readings older than this cannot make the polling fast.
POLLING_LOOKBACK = 10 * MINUTE
_MIN_FAST_FLUX = parse_class_flux("C5")
#: A rise is extrapolated this far, so that the polling is already fast when it passes C5.
_EXTRAPOLATION_MINUTES = 3


def is_flux_rising_fast(readings: pd.DataFrame) -> bool:
    """Return whether either satellite's flux is rising above C5, or is about to.

    Args:
        readings: observed_at, satellite and flux of the last `POLLING_LOOKBACK`. They include
            readings that are not yet valid, since a jump needs the next minute to confirm it.
    """
    positive_readings = readings[readings["flux"] > 0].sort_values("observed_at")
    for _, fluxes in positive_readings.groupby("satellite")["flux"]:
        *earlier_fluxes, flux = fluxes.iloc[-3:].tolist()
        if earlier_fluxes and flux > min(earlier_fluxes):
            growth = max(flux / earlier_fluxes[-1], 1)
            if flux * growth**_EXTRAPOLATION_MINUTES >= _MIN_FAST_FLUX:
                return True
    return False
