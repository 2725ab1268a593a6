"""Parsing flare catalogs."""

import json

import pandas as pd
import pytest

from flarecast_ops.core.batch import Catalog, CatalogType
from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.raw_table import InvalidCell
from tests.support.files import FLARE_CSV, FLARE_CSV_HEADER, parse_batch, to_tuples


def test_latest_events_region_is_read_from_the_position_column():
    batch = parse_batch(
        "EName,Start,Stop,Peak,GOES Class,Derived Position\n"
        "gev_a,2011/03/07 23:50:00,00:30:00,00:10:00,C3.1,N20W45 ( 1164 )\n"
    )
    assert to_tuples(
        batch.flares, "catalogue", "peak_time", "noaa_ar", "latitude", "longitude"
    ) == [("ssw", "2011-03-08 00:10", 11164, 20, 45)]


@pytest.mark.parametrize(
    ("time_key", "class_key", "other_fields", "expected_catalog", "expected_type"),
    [
        ("beginTime", "classType", {"activeRegionNum": 13664}, Catalog.LIST, CatalogType.SELECTION),
        (
            "begin_datetime",
            "particulars1",
            {"status_text": "+"},
            Catalog.SWPC,
            CatalogType.SNAPSHOT,
        ),
        ("begin_time", "max_class", {"max_xrlong": 1e-5}, Catalog.GOES, CatalogType.SNAPSHOT),
        ("event_start", "event_GOES", {}, Catalog.SSW, CatalogType.TABLE),
        ("start", "class", {"region": None}, Catalog.LIST, CatalogType.TABLE),
        ("start", "class", {"counts": 90}, Catalog.DETECTOR, CatalogType.TABLE),
    ],
)
def test_catalog_is_identified_from_its_headers(
    time_key, class_key, other_fields, expected_catalog, expected_type
):
    record = {time_key: "2024-05-13T01:00Z", class_key: "M1.2", **other_fields}
    metadata = parse_batch(json.dumps([record])).catalog_metadata
    assert metadata.catalog == expected_catalog
    assert metadata.catalog_type == expected_type


def test_missing_peak_marker_is_not_an_invalid_cell():
    batch = parse_batch(
        "start,peak,end,class,region\n2024-05-13T23:46Z,2024-05-13T//://Z,2024-05-13T00:11Z,M1.1,3664\n"
    )
    assert to_tuples(batch.flares, "start_time", "peak_time", "end_time", "noaa_ar") == [
        ("2024-05-13 23:46", None, "2024-05-14 00:11", 13664)
    ]
    assert batch.rejected_rows == []


@pytest.mark.parametrize(
    ("null_column", "cells"),
    [
        ("peak_time", {"peak": "soon"}),
        ("start_time", {"start": "#REF!"}),
        ("noaa_ar", {"region": "3664/3668"}),
        ("latitude", {"lat": "limb", "lon": "90"}),
        ("start_time", {"start": "2024-04-14 05:00"}),
        ("peak_time", {"peak": "2024-05-14 04:50"}),
    ],
)
def test_invalid_cell_is_dropped_without_rejecting_the_flare(null_column, cells):
    valid_row = {
        "start": "2024-05-14 05:00", "peak": "2024-05-14 05:10", "end": "2024-05-14 05:20",
        "class": "M1.2", "region": "3664", "lat": "10", "lon": "20",
    }  # fmt: skip
    batch = parse_batch(pd.DataFrame([valid_row | cells]).to_csv(index=False))
    expected = {
        "start_time": "2024-05-14 05:00",
        "peak_time": "2024-05-14 05:10",
        "noaa_ar": 13664,
        "latitude": 10,
    } | {null_column: None}
    assert to_tuples(batch.flares, *expected) == [tuple(expected.values())]
    assert [(type(row), row.line) for row in batch.rejected_rows] == [(InvalidCell, 2)]
    assert batch.catalog_metadata.rejected_intervals == []


INVALID_ROWS = [
    "2024-05-15 01:00,2024-05-15 01:10,,SF,1,G16",
    "#VALUE!,,,M1.0,1,G16",
    "2024-05-16 03:00,,,C1,2,13664,G16",
    "2024-05-17 02:00,2024-05-17 02:10,,B,1,G16",
    "2071-05-15 02:00,,,C1.0,1,G16",
]


@pytest.fixture(scope="module")
def batch_with_invalid_rows():
    return parse_batch("title\n" + FLARE_CSV + "\n".join(INVALID_ROWS) + "\n")


def test_rejected_rows_record_line_content_and_cause(batch_with_invalid_rows):
    rejected_rows = batch_with_invalid_rows.rejected_rows
    assert len(batch_with_invalid_rows.flares) == 2
    assert [(row.line, row.content) for row in rejected_rows] == list(enumerate(INVALID_ROWS, 5))
    assert "goes_class 'SF'" in rejected_rows[0].reason


def test_rejected_rows_are_bounded_in_time(batch_with_invalid_rows):
    intervals = batch_with_invalid_rows.catalog_metadata.rejected_intervals
    assert [(f"{start:%d %H:%M}", f"{end:%d %H:%M}") for start, end in intervals] == [
        ("15 01:00", "15 01:01"),  # invalid class: its own start time
        ("15 01:00", "16 03:00"),  # no time: between the adjacent rows
        ("16 03:00", "16 03:01"),  # extra cell: its own start time
        ("17 00:00", "18 00:00"),  # future date in the last row: the previous row's day
    ]


@pytest.mark.parametrize(
    "row",
    ["2014-05-13 12:00,2024-05-13 12:10,,M5.0,,", "2024-05-13 12:00,,,,,"],
    ids=["conflicting dates", "missing class"],
)
def test_flare_with_unknown_date_or_class_is_rejected(row):
    first_row, last_row = FLARE_CSV.splitlines()[1:]
    batch = parse_batch(f"{FLARE_CSV_HEADER}{first_row}\n{row}\n{last_row}\n")
    ((start, end),) = batch.catalog_metadata.rejected_intervals
    assert len(batch.flares) == 2
    assert start <= to_utc("2024-05-13 12:00") < end


@pytest.mark.parametrize("header", ["Class_Type", "flr_id", "status_text"])
def test_one_common_header_does_not_identify_a_catalog(header):
    batch = parse_batch(f"begin_time,goes_class,region,{header}\n2024-05-13 01:00,C1.0,13664,C\n")
    metadata = batch.catalog_metadata
    assert (metadata.catalog, metadata.catalog_type) == (Catalog.LIST, CatalogType.TABLE)
