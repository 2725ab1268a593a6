"""Parsing the GOES X-ray sensor's binary files: NCEI's netCDF-4 and the SDAC's FITS.

sunpy reads the times and the fluxes. The flags' meanings, which it omits, are read here.
"""

import io
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import TIME_DTYPE, to_utc
from flarecast_ops.sources.parsers.flux_readings import (
    average_by_minute,
    convert_to_true_scale,
    extract_satellite,
    find_flagged_readings,
    is_science_product,
)
from flarecast_ops.sources.parsers.options import FluxScale
from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.containers import translate_library_errors
from flarecast_ops.sources.tabular.errors import UnsupportedFormatError

_BACKGROUND_VARIABLE = "bkd1d_xrsb_flux"
_FLUX_VARIABLES = ("xrsb_flux", "b_flux")
_FILL_VALUE = -9999
#: The letter of each channel, and the prefix of its columns in `XRAY_CHANNELS`.
_PREFIX_BY_CHANNEL = {"b": "", "a": "short_"}
#: The entries of `flag_meanings` that do not invalidate a reading.
_VALID_MEANING = re.compile(r"good|valid|e(lectron)?_(contam|correction)")
#: For each channel, the bits of the two FITS status words that invalidate a reading: an eclipse
#: by the Moon; the detector off, a calibration, or a change of that channel's range.
_INVALID_STATUS_BITS = {"flux": (0o1000, 0o23), "short_flux": (0o1000, 0o43)}


def parse_netcdf(origin: str, data: bytes, now: pd.Timestamp, scale: FluxScale | None) -> Batch:
    """Parse flux or daily backgrounds up to `now`. `scale` applies unless the file states its own."""
    import h5netcdf

    with (
        translate_library_errors("netCDF"),
        h5netcdf.File(io.BytesIO(data), "r", phony_dims="sort") as dataset,
    ):
        variables, attributes = dataset.variables, dataset.attrs
        for name, variable in variables.items():
            if name == "time" or name.endswith(("_flux", "_observed", "_flag", "_flags", "_chan")):
                limits.SERIES_LINES.check_count(np.prod(variable.shape, dtype=float))
        if _BACKGROUND_VARIABLE in variables:
            return _parse_background(origin, dataset, now)
        if not any(name in variables for name in _FLUX_VARIABLES):
            expected_names = ", ".join((*_FLUX_VARIABLES, _BACKGROUND_VARIABLE))
            raise UnsupportedFormatError(
                f"the format is not supported: netCDF-4 or HDF5 with none of {expected_names}"
            )
        names = f"{attributes.get('platform')} {attributes.get('id')} {Path(origin).name}"
        if is_science_product(names) or "science-quality" in str(attributes.get("summary")):
            scale = FluxScale.TRUE
        readings = _load_readings(data, ".nc", extract_satellite(names))
        for letter, prefix in _PREFIX_BY_CHANNEL.items():
            if (observed_flux := variables.get(f"xrs{letter}_flux_observed")) is not None:
                readings[f"{prefix}observed_flux"] = _convert_to_float64(observed_flux[:])
            flag_names = (f"{letter}_flags", f"xrs{letter}_flags", f"xrs{letter}_flag")
            flags = next(variables[name] for name in flag_names if name in variables)
            channels = readings.columns.intersection([f"{prefix}flux", f"{prefix}observed_flux"])
            readings.loc[_decode_flags(readings, flags), channels] = None
    return _build_flux_batch(origin, readings, now, scale)


def parse_fits(origin: str, data: bytes, now: pd.Timestamp) -> Batch:
    """Parse the SDAC's copy of SWPC's operational flux, which is on the reported scale."""
    from astropy.io import fits

    limits.DOCUMENT_BYTES.check_count(len(data))
    with translate_library_errors("FITS"), fits.open(io.BytesIO(data)) as units:
        header = units[0].header
        telescope = str(header.get("TELESCOP", ""))
        if not (telescope.startswith("GOES") and len(units) == 4) and "TIMEZERO" not in header:
            raise UnsupportedFormatError(
                f"the format is not supported: FITS other than GOES X-ray flux "
                f"(TELESCOP={telescope[:60]!r}); export a table as ECSV or CSV"
            )
        satellite = extract_satellite(f"{telescope} {Path(origin).name}")
        readings = _load_readings(data, ".fits", satellite)
        if len(units) == 4:
            seconds = np.sort(units[2].data["TIME"][0])  # sunpy sorts by time
            _mask_by_status(readings, seconds, units[3].data)
            # A sample just outside the file's day must not replace a whole minute of another day.
            readings = readings[(seconds >= 0) & (seconds < 86_400)]
    return _build_flux_batch(origin, readings, now, FluxScale.REPORTED)


def _load_readings(data: bytes, suffix: str, satellite: str) -> pd.DataFrame:
    from astropy.utils import iers
    from sunpy.timeseries import TimeSeries

    # sunpy reads only from a path.
    with (
        tempfile.NamedTemporaryFile(suffix=suffix) as temporary_file,
        iers.conf.set_temp("auto_download", False),
    ):
        temporary_file.write(data)
        temporary_file.flush()
        frame = TimeSeries(temporary_file.name, source="XRS").to_dataframe()
    return pd.DataFrame(
        {
            "observed_at": frame.index.round("ms").tz_localize("UTC").astype(TIME_DTYPE),
            "satellite": satellite,
            "flux": _convert_to_float64(frame["xrsb"].to_numpy()),
            "short_flux": _convert_to_float64(frame["xrsa"].to_numpy()),
        }
    )


def _decode_flags(readings: pd.DataFrame, variable: Any) -> NDArray[np.bool_]:
    """Return a mask of the invalid readings, by the CF attributes of a flag variable."""
    flags = np.nan_to_num(variable[:], nan=-1).astype("int64")
    attributes = variable.attrs
    values = attributes.get("flag_values", attributes.get("flag_masks"))
    if values is None or "flag_meanings" not in attributes:
        return find_flagged_readings(readings, pd.Series(flags)).to_numpy(bool)
    meanings = np.asarray(attributes["flag_meanings"]).astype(str).item().split()
    values = np.atleast_1d(values).astype("int64")
    masks = np.broadcast_to(attributes.get("flag_masks", -1), values.shape).astype("int64")
    is_invalid: NDArray[np.bool_] = flags == attributes.get("_FillValue", -1)
    for meaning, mask, value in zip(meanings, masks, values, strict=True):
        if meaning == "good_data":
            is_invalid |= flags & mask != value
        elif not _VALID_MEANING.match(meaning):
            is_invalid |= flags & mask == value
    return is_invalid


def _mask_by_status(readings: pd.DataFrame, seconds: NDArray[np.float64], status: Any) -> None:
    """Set flagged values to null. `status` lists the times of the samples that have a status."""
    status_seconds = np.ravel(status["TIME"])
    words = np.reshape(status["STATUS"], (-1, 2)).astype("int64")
    nearest_indexes = np.searchsorted((seconds[:-1] + seconds[1:]) / 2, status_seconds)
    for channel, invalid_bits in _INVALID_STATUS_BITS.items():
        readings.loc[nearest_indexes[(words & invalid_bits).any(axis=1)], channel] = None


def _build_flux_batch(
    origin: str, readings: pd.DataFrame, now: pd.Timestamp, scale: FluxScale | None
) -> Batch:
    batch = Batch(origin)
    minutes = average_by_minute(readings[readings["observed_at"] <= now], batch.notes)
    batch.xray = convert_to_true_scale(minutes, scale, batch.notes)
    return batch


def _parse_background(origin: str, dataset: Any, now: pd.Timestamp) -> Batch:
    """Read the variables directly: sunpy has no reader for the background product."""
    epoch = to_utc(dataset["time"].attrs["units"].removeprefix("seconds since "))
    seconds, flux = dataset["time"][:], dataset[_BACKGROUND_VARIABLE][:]
    flags = dataset["bkd1d_xrsb_flag"][:]
    dates = pd.Series(epoch + pd.to_timedelta(seconds, unit="s")).dt.floor("D").astype(TIME_DTYPE)
    is_valid = (seconds != _FILL_VALUE) & (flux > 0) & (flags == 0) & (dates <= now)
    background = pd.DataFrame(
        {"date": dates, "flux": _convert_to_float64(flux), "true_scale": True}
    )
    return Batch(origin, background=background[is_valid].reset_index(drop=True))


def _convert_to_float64(values: Any) -> Any:
    """Widen float32 through its shortest decimal form, so that it equals a CSV export's value."""
    return pa.array(values).cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
