"""Parsing GOES classes, region numbers and positions."""

import pandas as pd
import pytest

from flarecast_ops.core.time import to_utc
from tests.support.files import EVENT_LINES, REGION_LINES, parse_batch, to_tuples
from tests.support.upstream import make_events_text, make_srs_text


@pytest.mark.parametrize(
    ("cell", "expected_class"),
    [
        ("m1.2", "M1.2"),
        ("X17.", "X17.0"),
        ("X20+", "X20.0"),
        ('"C6,2"', "C6.2"),
        ("C1.346", "C1.346"),
        ("M1.0/1B", "M1.0"),
    ],
)
def test_goes_class_is_normalized(cell, expected_class):
    flares = parse_batch(f"peak,class\n2024-05-01 10:00,{cell}\n").flares
    assert flares["goes_class"].tolist() == [expected_class]


@pytest.mark.parametrize(
    ("date", "cell", "expected_region"),
    [
        ("2024-05-01", "3664", 13664),
        ("2024-05-01", "13664.0", 13664),
        ("2024-05-01", "AR 13664", 13664),
        ("2001-04-02", "9393", 9393),
        ("2002-07-15", "30", 10030),
        ("2002-06-16", "9991", 9991),
    ],
)
def test_region_number_is_completed_from_the_date(date, cell, expected_region):
    flares = parse_batch(f"peak,class,region\n{date},X2,{cell}\n").flares
    assert flares["noaa_ar"].tolist() == [expected_region]


@pytest.mark.parametrize(
    ("date", "cell"),
    [("2024-05-01", "0"), ("2024-05-01", ""), ("2024-05-01", "-999"), ("2002-06-16", "0")],
)
def test_null_marker_in_a_table_is_no_region(date, cell):
    flares = parse_batch(f"peak,class,region\n{date},C1,9991\n{date},C2,{cell}\n").flares
    assert flares["noaa_ar"][1] is pd.NA


ROLLOVERS = pytest.mark.parametrize(
    ("date", "expected_region"), [("2002-06-15", 10_000), ("2055-03-01", 20_000)]
)


@ROLLOVERS
def test_region_0000_in_a_summary_follows_9999(date, expected_region):
    lines = [REGION_LINES[1].replace("3670", number) for number in ("9998", "0000", "0001")]
    regions = parse_batch(make_srs_text(date, lines), now=to_utc("2060-01-01")).regions
    assert regions["noaa_ar"].tolist() == [
        expected_region - 2,
        expected_region,
        expected_region + 1,
    ]


@ROLLOVERS
def test_region_0000_in_an_event_list_follows_9999(date, expected_region):
    text = make_events_text(date, [EVENT_LINES[0].replace("2650", "0000")])
    flares = parse_batch(text, now=to_utc("2060-01-01")).flares
    assert flares["noaa_ar"].tolist() == [expected_region]


def test_region_0000_is_null_away_from_a_rollover():
    text = make_events_text("2017-09-10", [EVENT_LINES[0].replace("2650", "0000")])
    assert parse_batch(text).flares["noaa_ar"].isna().all()


@pytest.mark.parametrize(
    ("headers", "cells", "expected_latitude", "expected_longitude"),
    [
        ("goes_location", '"(2, -27)"', -27, 2),
        ("goes_location", '"(0, 0)"', None, None),
        ("hgs_coord", "POINT(-12.5 8)", 8, -12.5),
        ("where", "S27W45", -27, 45),
        ("lat,lon", "S27,E45", -27, -45),
    ],
)
def test_position_formats_are_parsed(headers, cells, expected_latitude, expected_longitude):
    batch = parse_batch(f"peak,class,{headers}\n2024-05-13 01:10,C2.7,{cells}\n")
    assert to_tuples(batch.flares, "latitude", "longitude") == [
        (expected_latitude, expected_longitude)
    ]
    assert batch.rejected_rows == []
