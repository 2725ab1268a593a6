"""Reducing X-ray readings of any satellite, cadence and scale to minutes on the true scale.

In each function, `readings` has the columns `observed_at`, `satellite` and any of `XRAY_CHANNELS`.
"""

import re

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import XRAY_CHANNELS
from flarecast_ops.core.solar import REPORTED_SCALE_FACTOR, TRUE_SCALE_START
from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.sources.parsers.options import FluxScale
from flarecast_ops.sources.tabular.errors import AmbiguousScaleError

#: Ten times the largest recorded flare. A higher value is in other units, or is a fault.
MAX_FLUX_W_M2 = 5e-2
LONG_CHANNELS, SHORT_CHANNELS = XRAY_CHANNELS[:2], XRAY_CHANNELS[2:]

_SHORT_REPORTED_SCALE_FACTOR = 0.85
_LEGACY_SATELLITES = [f"G{number}" for number in range(1, 16)]
_SATELLITE_IN_NAME = re.compile(
    r"(?i)(?<![a-z])(?:g(?:oes)?[ _-]?(0?[0-9]{1,2})|go([0-9]{2})[0-9]{6}(?:[0-9]{2})?)(?![0-9])"
)
_GOES_16_START = to_utc("2017-02-07")
#: The flag bits of NCEI's 1-minute averages that describe only the electron correction.
_CORRECTION_BITS, _LEGACY_CORRECTION_BITS = 0b0111100, 0b1111000


def extract_satellite(file_name: str) -> str:
    """Return the satellite in a name such as `…_g16_…` or `go1520110607.fits`, or ""."""
    match = _SATELLITE_IN_NAME.search(file_name)
    return f"G{int(match[1] or match[2])}" if match else ""


def is_science_product(name: str) -> bool:
    """Return whether a file name is that of NCEI's reprocessed data, which is on the true scale."""
    return bool(re.search(r"(?<![a-z])sci_g?xrs", name))


def find_flagged_readings(readings: pd.DataFrame, flags: pd.Series) -> pd.Series:
    """Return a mask of the readings that NCEI's `flags` invalidate, where no meanings are given.

    Every bit of a 1, 2 or 3 s reading is a fault. The bits of an average depend on the satellite.
    """
    values = flags.to_numpy("int64", na_value=0)
    if not values.any():
        return pd.Series(False, index=readings.index)
    is_legacy = _is_legacy(readings, unnamed_until=_GOES_16_START)
    ignored_bits = np.where(is_legacy, _LEGACY_CORRECTION_BITS, _CORRECTION_BITS)
    times = readings[["satellite", "observed_at"]].drop_duplicates().sort_values("observed_at")
    is_short_step = times.groupby("satellite")["observed_at"].diff() < MINUTE / 2
    is_sub_minute = readings["satellite"].isin(times.loc[is_short_step, "satellite"].unique())
    return pd.Series(values & ~np.where(is_sub_minute, 0, ignored_bits) != 0, index=readings.index)


def find_reported_scale_rows(readings: pd.DataFrame, scale: FluxScale | None) -> pd.Series:
    """Return a mask of the rows that are on the reported scale. `scale` applies before GOES-16.

    Raises:
        AmbiguousScaleError: `scale` is None, and some rows may be from before GOES-16.
    """
    is_legacy = _is_legacy(readings, unnamed_until=TRUE_SCALE_START)
    if scale is None and is_legacy.any():
        satellite, time = readings.loc[is_legacy.idxmax(), ["satellite", "observed_at"]]
        raise AmbiguousScaleError(
            f"the flux of {satellite or 'an unnamed satellite'} on {time:%Y-%m-%d} may be on "
            "either scale, and the file does not state which. Pass --flux-scale reported for "
            f"operational data from before GOES-16, which is {REPORTED_SCALE_FACTOR} times the "
            "true flux, or --flux-scale true for science-quality data"
        )
    return is_legacy & (scale == FluxScale.REPORTED)


def convert_to_true_scale(
    readings: pd.DataFrame, scale: FluxScale | None, notes: list[str]
) -> pd.DataFrame:
    """Remove SWPC's scaling factors. See `find_reported_scale_rows` for `scale`."""
    is_reported = find_reported_scale_rows(readings, scale)
    if scale != FluxScale.REPORTED:
        return readings
    notes.append(
        f"converted minutes from before GOES-16 to the true scale: {is_reported.sum():,} "
        f"of {len(readings):,}"
    )
    readings = readings.copy()
    for channels, factor in (
        (LONG_CHANNELS, REPORTED_SCALE_FACTOR),
        (SHORT_CHANNELS, _SHORT_REPORTED_SCALE_FACTOR),
    ):
        flux = readings.loc[is_reported, list(channels)] / factor
        # The source has 5 significant digits. Unrounded, a reported C7.0 could fall below M1.
        multiplier = 10 ** (4 - np.floor(np.log10(flux.clip(lower=1e-12))))
        readings.loc[is_reported, list(channels)] = (flux * multiplier).round() / multiplier
    return readings


def average_by_minute(readings: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the missing values, and average the rest by minute and satellite.

    A zero is kept, because it shows the validator an eclipse. It is left out of any average.

    Args:
        readings: Flagged values must already be null.
        notes: Receives a message with the number of dropped readings.
    """
    channels = readings.reindex(columns=XRAY_CHANNELS).astype(float)
    channels = channels.where((channels >= 0) & (channels <= MAX_FLUX_W_M2))
    is_kept = channels.notna().any(axis=1)
    minutes = readings[["observed_at", "satellite"]].join(channels)[is_kept]
    minutes["observed_at"] = minutes["observed_at"].dt.floor("min")
    if (minutes["observed_at"].diff() < MINUTE).any():
        groups = [minutes["observed_at"], minutes["satellite"]]
        channels = channels[is_kept]
        means = channels.where(channels > 0).groupby(groups).mean()
        minutes = means.fillna(channels.groupby(groups).max()).reset_index()
    has_long_channel = minutes[list(LONG_CHANNELS)].notna().any(axis=1)
    if skipped_count := (~is_kept).sum() + (~has_long_channel).sum():
        notes.append(f"skipped readings that are missing or flagged: {skipped_count:,}")
    return minutes[has_long_channel].reset_index(drop=True)


def _is_legacy(readings: pd.DataFrame, unnamed_until: pd.Timestamp) -> pd.Series:
    """Return a mask of the rows from before GOES-16, by satellite or else by time."""
    satellites = readings["satellite"]
    is_early = (satellites == "") & (readings["observed_at"] < unnamed_until)
    return satellites.isin(_LEGACY_SATELLITES) | is_early
