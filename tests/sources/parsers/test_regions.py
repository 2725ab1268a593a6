"""Parsing region tables: CSV, HEK exports and solar_regions.json."""

import json

import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.raw_table import InvalidCell
from tests.support.files import CSV_BY_KIND, parse_batch, to_tuples


def parse_solar_regions(*field_overrides):
    defaults = {
        "observed_date": "2024-05-12", "area": 50, "spot_class": "Cso", "mag_class": "BG",
        "location": "S19W20", "latitude": -19, "longitude": -20, "status": "f",
        "m_flare_probability": 5,
    }  # fmt: skip
    return parse_batch(json.dumps([defaults | fields for fields in field_overrides]))


def test_invalid_cell_is_dropped_without_rejecting_the_region():
    batch = parse_batch(CSV_BY_KIND["regions"].replace("1170", "11?0").replace("N17E05", "N98E05"))
    assert to_tuples(batch.regions, "noaa_ar", "area", "latitude") == [
        (13664, None, -19),
        (13670, 30, None),
    ]
    assert isinstance(batch.rejected_rows[0], InvalidCell)
    assert "area '11?0'" in batch.rejected_rows[0].reason


def test_hek_export_gives_noaa_regions_with_areas_in_millionths():
    batch = parse_batch(
        "ar_noaanum,event_starttime,fl_goescls,hgs_x,hgs_y,frm_name,ar_mcintoshcls,area_atdiskcenter\n"
        "11166,2011-03-08T00:00:00,,-5,11,NOAA SWPC Observer,EKC,1521837785\n"
        "11166,2011-03-08T04:00:00,,-3,11,SPoCA,,9900000000\n"
    )
    assert to_tuples(batch.regions, "date", "noaa_ar", "spot_class", "area", "longitude") == [
        ("2011-03-08 00:00", 11166, "Ekc", 500, -5)
    ]


@pytest.fixture(scope="module")
def swpc_batch():
    return parse_solar_regions(
        {"region": 3664},
        {"region": 3665, "location": None, "latitude": 8, "longitude": 30},
        {"region": 3666, "location": "N98E10", "latitude": 98, "longitude": 10},
        {"region": 3667, "area": None, "spot_class": None, "m_flare_probability": 0},
    )


def test_swpc_longitude_is_converted_to_west_positive(swpc_batch):
    assert to_tuples(swpc_batch.regions, "noaa_ar", "longitude") == [
        (13664, 20),
        (13665, -30),
        (13666, None),
    ]


def test_swpc_rows_apply_to_the_day_after_observed_date(swpc_batch):
    expected_dates = {to_utc("2024-05-13")}
    assert set(swpc_batch.regions["date"]) == expected_dates
    assert set(swpc_batch.peers["valid_from"]) == expected_dates


def test_swpc_nonzero_percentages_become_forecasts(swpc_batch):
    assert swpc_batch.peers["probability"].tolist() == [0.05] * 3


def test_magnetic_class_initials_are_expanded(swpc_batch):
    assert set(swpc_batch.regions["mag_class"]) == {"Beta-Gamma"}


def test_dropped_region_is_kept_only_behind_the_limb():
    batch = parse_solar_regions(
        {"region": 3660, "location": "N08W0*", "latitude": 8, "longitude": -104, "status": "d"},
        {"region": 3661, "status": "d"},
        {"region": 3664},
    )
    assert to_tuples(batch.regions, "noaa_ar", "latitude", "longitude") == [
        (13660, 8, 104),
        (13664, -19, 20),
    ]


def test_rows_without_spots_do_not_mark_a_day_spotless():
    no_spots = {"observed_date": "2024-05-13", "area": None, "spot_class": None, "mag_class": None}
    batch = parse_solar_regions({"region": 3664}, no_spots | {"region": 3664})
    assert to_tuples(batch.summaries, "date", "origin") == [("2024-05-13 00:00", "json")]
