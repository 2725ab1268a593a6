"""The daily X-ray background."""

import pandas as pd

from flarecast_ops.core.time import DAY

#: Half of the readings of a 5-minute series.
_MIN_READINGS_PER_HOUR = 6
_MIN_HOURS_PER_BLOCK = 4


def compute_daily_background(hourly_flux: pd.DataFrame) -> pd.Series:
    """Compute the X-ray background by NOAA's method, for each date with enough readings.

    Each 8 h block is represented by its minimum hourly mean. The background is the lower of the
    middle block's value and the mean of the two outer blocks' values.

    Args:
        hourly_flux: `mean_flux` and `reading_count`, indexed by hour.
    """
    hourly_means = hourly_flux.loc[
        hourly_flux["reading_count"] >= _MIN_READINGS_PER_HOUR, "mean_flux"
    ]
    blocks = hourly_means.groupby(hourly_means.index.floor("8h"))
    block_minima = blocks.min()[blocks.size() >= _MIN_HOURS_PER_BLOCK]
    days = block_minima.index.floor("D").unique()
    early, middle, late = (
        block_minima.reindex(days + block_index * DAY / 3).set_axis(days)
        for block_index in range(3)
    )
    return pd.concat([middle, (early + late) / 2], axis=1).min(axis=1, skipna=False).dropna()
