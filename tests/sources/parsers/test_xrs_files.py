"""Parsing NCEI's netCDF files and the SDAC's FITS files."""

import io
from importlib.resources import files

import h5netcdf
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.errors import (
    AmbiguousScaleError,
    UnknownFormatError,
)
from tests.support.files import parse_batch, to_tuples
from tests.support.helpers import REAL_DATA_DIRECTORY, needs_real_data

# A valid value, a fill value and a flagged value.
FLUX, FLAGS = [1.5e-6, -9999, 3e-6], [0, 0, 1]


def build_netcdf(step_seconds, satellite="g16", flag_attributes=(), **variables):
    start_seconds = (to_utc("2022-03-01") - to_utc("2000-01-01 12:00")).total_seconds()
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as dataset:
        dataset.attrs.update(id="simulated.nc", platform=satellite, summary="Simulated XRS")
        dataset.dimensions["time"] = 3
        seconds = start_seconds + step_seconds * np.arange(3)
        time = dataset.create_variable("time", ("time",), data=seconds)
        time.attrs["units"] = "seconds since 2000-01-01 12:00:00"
        for name, values in variables.items():
            dtype = "uint8" if name.endswith("flag") else "float32"
            variable = dataset.create_variable(name, ("time",), data=np.array(values, dtype))
            variable.attrs.update(flag_attributes if name.endswith("flag") else {})
    return buffer.getvalue()


def test_background_skips_fill_values_and_flagged_days():
    batch = parse_batch(build_netcdf(86_400, bkd1d_xrsb_flux=FLUX, bkd1d_xrsb_flag=FLAGS))
    assert to_tuples(batch.background, "date", "flux") == [("2022-03-01 00:00", 1.5e-6)]


def test_flux_skips_fill_values_and_flagged_minutes():
    data = build_netcdf(60, xrsa_flux=FLUX, xrsb_flux=FLUX, xrsa_flag=FLAGS, xrsb_flag=FLAGS)
    assert to_tuples(parse_batch(data).xray, "observed_at", "satellite", "flux") == [
        ("2022-03-01 00:00", "G16", 1.5e-6)
    ]


def test_file_without_xray_variables_is_rejected():
    with pytest.raises(UnknownFormatError, match="xrsb_flux"):
        parse_batch(build_netcdf(60, temperature=FLUX))


@needs_real_data
def test_real_netcdf_flux_matches_the_csv_export():
    netcdf_flux, csv_flux = (
        parse_batch((REAL_DATA_DIRECTORY / "xray/minutes" / name).read_bytes(), name).xray
        for name in ("sci_xrsf-l2-avg1m_g16_d20220320_v2-1-0.nc", "g16_2022-01_to_08.csv.gz")
    )
    merged = netcdf_flux.merge(csv_flux, on=["observed_at", "satellite"])
    invalid_minute_count = 84
    assert len(netcdf_flux) == len(merged) == 1440 - invalid_minute_count
    np.testing.assert_allclose(merged["flux_x"], merged["flux_y"], rtol=0.02)


def build_flux_netcdf(flags, **options):
    flux = [1e-6, 2e-6, 3e-6]
    return build_netcdf(
        60, xrsa_flux=flux, xrsb_flux=flux, xrsa_flag=flags, xrsb_flag=flags, **options
    )


def test_flag_meanings_determine_the_invalid_readings():
    attributes = {"flag_masks": [1, 4], "flag_meanings": "e_correction_invalid calibration"}
    data = build_flux_netcdf([0, 1, 4], flag_attributes=attributes)
    assert parse_batch(data).xray["flux"].tolist() == [1e-6, 2e-6]


def test_netcdf_from_before_goes_16_needs_a_scale_unless_it_is_science_quality():
    with pytest.raises(AmbiguousScaleError):
        parse_batch(build_flux_netcdf([0, 0, 0], satellite="g15"))


def test_fits_is_converted_to_the_true_scale_without_calibration_samples():
    def build_table(**columns):
        return fits.table_to_hdu(Table({name: [values] for name, values in columns.items()}))

    header = fits.Header({"TELESCOP": "GOES 10", "DATE-OBS": "13/05/2004"})
    flux = np.array([[7e-6, 1.7e-6], [7e-6, 1.7e-6], [4e-4, 4e-4], [1.4e-5, 1.7e-6]], "float32")
    calibration_status = np.array([0.0, 2.0])
    units = [
        fits.PrimaryHDU(header=header),
        build_table(EDGES=np.array([[1, 8], [0.5, 4]])),
        build_table(TIME=np.array([-1.0, 57, 60, 63]), FLUX=flux),
        build_table(TIME=60.0, STATUS=calibration_status),
    ]
    fits.HDUList(units).writeto(buffer := io.BytesIO())
    xray = parse_batch(buffer.getvalue()).xray
    assert to_tuples(xray, "observed_at", "satellite", "flux", "short_flux") == [
        ("2004-05-13 00:00", "G10", 1e-5, 2e-6),
        ("2004-05-13 00:01", "G10", 2e-5, 2e-6),
    ]


def test_other_fits_file_is_rejected():
    fits.PrimaryHDU(header=fits.Header({"TELESCOP": "SDO/HMI"})).writeto(buffer := io.BytesIO())
    with pytest.raises(UnknownFormatError, match="SDO/HMI"):
        parse_batch(buffer.getvalue())


@pytest.mark.parametrize(
    ("name", "expected_satellite", "expected_minute_count"),
    [
        ("goes_13_leap_second.nc", "G13", 4),
        ("sci_gxrs-l2-irrad_g15_d20131028_truncated.nc", "G15", 21),
        ("sci_xrsf-l2-avg1m_g15_d20190102_truncated.nc", "G15", 51),
        ("sci_xrsf-l2-flx1s_g17_d20201016_truncated.nc", "G17", 1),
    ],
)
def test_sunpy_sample_is_read(name, expected_satellite, expected_minute_count):
    xray = parse_batch((files("sunpy") / "data/test" / name).read_bytes(), name).xray
    assert xray["satellite"].tolist() == [expected_satellite] * expected_minute_count
