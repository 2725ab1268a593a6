"""Parsing tables of X-ray flux and background."""

import json

import pandas as pd
import pytest

from flarecast_ops.sources.tabular.errors import (
    AmbiguousScaleError,
    MalformedFileError,
)
from tests.support.files import parse_batch, to_tuples


def build_flux_record(minute, flux, energy="0.1-0.8nm"):
    time_tag = f"2024-05-13T01:0{minute}:00Z"
    return {"time_tag": time_tag, "satellite": 18, "flux": flux, "energy": energy}


def test_swpc_flux_joins_both_channels_and_keeps_zeros():
    records = [
        build_flux_record(minute=0, flux=2e-8, energy="0.05-0.4nm"),
        build_flux_record(minute=0, flux=2e-6),
        build_flux_record(minute=1, flux=0.0),
        build_flux_record(minute=2, flux=None),
    ]
    batch = parse_batch(json.dumps(records))
    assert to_tuples(batch.xray, "observed_at", "satellite", "flux") == [
        ("2024-05-13 01:00", "G18", 2e-6),
        ("2024-05-13 01:01", "G18", 0),
    ]
    assert batch.xray["short_flux"][0] == 2e-8
    assert batch.rejected_rows == []


@pytest.mark.parametrize(
    ("name", "expected_valid_flags"), [("g16_2022.csv", [0, 4, 16]), ("goes15.csv", [0, 16])]
)
def test_invalid_flag_bits_depend_on_the_satellite(name, expected_valid_flags):
    # Each row's minute equals its flag.
    rows = "".join(f"2019-01-01 00:{flag:02}:00,1e-6,{flag}\n" for flag in (0, 1, 2, 4, 16, 18))
    xray = parse_batch("time,xrsb_flux,xrsb_flag\n" + rows, name, flux_scale="true").xray
    assert xray["observed_at"].dt.minute.tolist() == expected_valid_flags


def test_flux_in_other_units_is_rejected():
    with pytest.raises(MalformedFileError, match="W/m²"):
        parse_batch("time_tag,flux\n2024-05-13 20:00,214.5\n")


def test_swpc_background_is_on_the_true_scale():
    batch = parse_batch(
        '[{"time_tag": "2024-05-13T00:00:00Z", "satellite": 18, "background": 3e-6}]'
    )
    assert to_tuples(batch.background, "date", "flux", "true_scale") == [
        ("2024-05-13 00:00", 3e-6, True)
    ]


@pytest.mark.parametrize("satellite", [15, 17])
@pytest.mark.parametrize("flag", [4, 8, 16, 64, 128])
def test_any_flag_invalidates_a_sub_minute_reading(satellite, flag):
    rows = [("00:00", 1e-6, 0), ("00:02", 3e-6, 0), ("00:04", 5e-4, flag), ("01:00", 5e-4, flag)]
    text = "time,satellite,xrsb,xrsb_quality\n" + "".join(
        f"2019-03-01 12:{time},{satellite},{flux},{row_flag}\n" for time, flux, row_flag in rows
    )
    xray = parse_batch(text, flux_scale="true").xray
    assert xray["flux"].tolist() == pytest.approx([2e-6])


def test_short_channel_flag_invalidates_only_that_channel():
    text = "time,xrsa_flux,xrsb_flux,xrsa_flag,xrsb_flag\n2024-05-13 01:00,1e-7,1e-6,2,0\n"
    assert to_tuples(parse_batch(text).xray, "flux", "short_flux") == [(1e-6, None)]


@pytest.mark.parametrize(
    "text",
    [
        "time,satellite,flux\n2020-01-10 01:00,15,1e-6\n",
        "time,flux\n2018-05-13 01:00,1e-6\n",
        "date,background\n2014-05-13,1e-6\n",
    ],
)
def test_flux_from_before_goes_16_needs_a_scale(text):
    with pytest.raises(AmbiguousScaleError, match="--flux-scale"):
        parse_batch(text)


def test_reported_scale_is_converted_only_before_goes_16():
    text = "time,satellite,xrsa,xrsb\n" + "".join(
        f"2018-05-13 01:00,{satellite},1.7e-6,7e-6\n" for satellite in (14, 16)
    )
    xray = parse_batch(text, flux_scale="reported").xray
    assert to_tuples(xray, "satellite", "flux", "short_flux") == [
        ("G14", 1e-5, 2e-6),  # divided by 0.7 and 0.85
        ("G16", 7e-6, 1.7e-6),
    ]


def test_science_product_name_gives_the_true_scale():
    batch = parse_batch("time,flux\n2014-05-13 01:00,1e-6\n", "sci_xrsf-l2-avg1m_g15_y2014.csv")
    assert batch.xray["flux"].tolist() == [1e-6]


@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_unnamed_index_of_a_data_frame_is_the_time(method):
    frame = pd.DataFrame({"xrsa": 1e-7, "xrsb": 1e-6}, index=pd.to_datetime(["2024-05-13 01:00"]))
    xray = parse_batch(getattr(frame, method)()).xray
    assert to_tuples(xray, "observed_at", "flux", "short_flux") == [
        ("2024-05-13 01:00", 1e-6, 1e-7)
    ]


def test_unknown_satellite_is_reported():
    batch = parse_batch("time,satellite,flux\n2024-05-13,1.6e+01,1e-6\n2024-05-14,SDO,1e-6\n")
    assert batch.xray["satellite"].tolist() == ["G16", ""]
    assert [row.line for row in batch.rejected_rows] == [3]
