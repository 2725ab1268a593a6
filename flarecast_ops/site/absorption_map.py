"""Geometry of the world map of HF absorption, in an equirectangular projection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.locations.location import Location
from flarecast_ops.nowcasting.absorption import (
    compute_highest_affected_frequency,
    compute_subsolar_point,
)

#: The contours of the highest affected frequency. site.css has a color for each.
CONTOUR_LEVELS_MHZ = (5, 10, 15, 20, 25, 30)
_LATITUDES = np.arange(-90, 91, 2)
_LONGITUDE_OFFSETS = np.linspace(0, 180, 361)


@dataclass(frozen=True)
class AbsorptionMap:
    """Paths are SVG path data, in degrees east of the subsolar point and south of the equator."""

    time: pd.Timestamp
    subsolar_latitude: float
    subsolar_longitude: float
    #: The highest affected frequency at the subsolar point.
    max_frequency_mhz: float
    daylight_path: str
    #: The area at or above each level in MHz, for the levels that are reached.
    contour_paths: dict[int, str]
    locations: Sequence[Location]


def build_absorption_map(
    time: pd.Timestamp, flux: float, locations: Sequence[Location]
) -> AbsorptionMap:
    """Build the map for `flux` (W/m²) at `time`."""
    latitude, longitude = compute_subsolar_point(time)
    frequencies = compute_highest_affected_frequency(
        flux, time, _LATITUDES[:, None], longitude + _LONGITUDE_OFFSETS
    )
    return AbsorptionMap(
        time=time,
        subsolar_latitude=latitude,
        subsolar_longitude=longitude,
        max_frequency_mhz=float(
            compute_highest_affected_frequency(flux, time, latitude, longitude)
        ),
        daylight_path=_trace_area(frequencies, np.finfo(float).tiny),
        contour_paths={
            level: path for level in CONTOUR_LEVELS_MHZ if (path := _trace_area(frequencies, level))
        },
        locations=locations,
    )


def _trace_area(frequencies: FloatArray, min_frequency_mhz: float) -> str:
    """Trace the area that reaches the frequency. It is symmetric about the subsolar meridian."""
    cell_counts = (frequencies >= min_frequency_mhz).sum(axis=1)
    rows = [
        (_LONGITUDE_OFFSETS[cell_count - 1], -latitude)
        for latitude, cell_count in zip(_LATITUDES.tolist(), cell_counts.tolist(), strict=True)
        if cell_count
    ]
    points = [*rows, *((-x, y) for x, y in reversed(rows))]
    return f"M{' '.join(f'{x:g} {y}' for x, y in points)}Z" if points else ""
