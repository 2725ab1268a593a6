"""The time series that HAPI serves. Each has one record for each time."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from flarecast_ops.core.products import THRESHOLD_FLUX

#: The value of a missing number.
FILL_VALUE = "-1e31"
_FLUX_UNITS = "W/m^2"
_QUANTILES = (10, 50, 90)


@dataclass(frozen=True)
class SeriesColumn:
    name: str
    description: str
    units: str | None = None
    type: Literal["double", "string"] = "double"
    #: The maximum length of a string.
    length: int | None = None


@dataclass(frozen=True)
class TimeSeries:
    name: str
    title: str
    cadence: timedelta
    columns: tuple[SeriesColumn, ...]


_FLUX_COLUMN = SeriesColumn("flux", "X-ray flux at 0.1-0.8 nm, on the true scale", _FLUX_UNITS)
_MODE_COLUMN = SeriesColumn(
    "mode", "live if it was made in time, otherwise replay", type="string", length=6
)
TIME_SERIES = {
    series.name: series
    for series in (
        TimeSeries(
            "xray_flux",
            "GOES 1-minute X-ray flux, validated",
            timedelta(minutes=1),
            (
                _FLUX_COLUMN,
                SeriesColumn("satellite", "The reading's source", type="string", length=8),
            ),
        ),
        TimeSeries(
            "disk_forecast",
            "Flare probabilities for the full disk, in the 24 h from each time",
            timedelta(hours=1),
            (
                *(
                    SeriesColumn(f"p_{name.lower()}", f"Probability of a flare of {name} or above")
                    for name in THRESHOLD_FLUX
                ),
                _MODE_COLUMN,
            ),
        ),
        TimeSeries(
            "nowcast",
            "Predictions for a flare in progress",
            timedelta(minutes=1),
            (
                _FLUX_COLUMN,
                *(
                    SeriesColumn(
                        f"p_{name.lower()}", f"Probability of reaching {name} in 30 minutes"
                    )
                    for name in ("M1", "M5", "X1")
                ),
                *(
                    SeriesColumn(
                        f"peak_flux_p{percent}", f"{percent}% quantile of the peak", _FLUX_UNITS
                    )
                    for percent in _QUANTILES
                ),
                *(
                    SeriesColumn(
                        f"recovery_minutes_p{percent}",
                        f"{percent}% quantile of the time until below M1",
                        "min",
                    )
                    for percent in _QUANTILES
                ),
                _MODE_COLUMN,
            ),
        ),
    )
}
