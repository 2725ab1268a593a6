"""Parsing the Solar Region Summary and the Daily Solar Data."""

import pytest

from flarecast_ops.sources.tabular.errors import MalformedFileError, TruncatedFileError
from tests.support.files import REGION_LINES, SOLAR_DATA, parse_batch, to_tuples
from tests.support.upstream import make_srs_text


def test_summary_that_reads_none_is_spotless():
    batch = parse_batch(make_srs_text("2019-07-01", []))
    assert batch.regions.empty
    assert to_tuples(batch.summaries, "date", "origin") == [("2019-07-01 00:00", "srs")]


INVALID_SUMMARIES = {
    "no valid region": (
        make_srs_text("2024-05-13", [f"AR{line}" for line in REGION_LINES]),
        MalformedFileError,
        r"line \d+",
    ),
    "empty section": (make_srs_text("2024-05-13", [""]), MalformedFileError, "None"),
    "truncated": (
        make_srs_text("2024-05-13", REGION_LINES).split("IA.")[0],
        TruncatedFileError,
        None,
    ),
    "future date": (make_srs_text("2071-05-13", REGION_LINES), MalformedFileError, "2071-05-13"),
}


@pytest.mark.parametrize("case", INVALID_SUMMARIES)
def test_invalid_summary_is_rejected_instead_of_spotless(case):
    text, expected_error, expected_detail = INVALID_SUMMARIES[case]
    with pytest.raises(expected_error, match=expected_detail):
        parse_batch(text)


def test_summary_with_a_rejected_row_has_table_origin():
    lines = [REGION_LINES[0].replace("3664", "36?4"), REGION_LINES[1]]
    batch = parse_batch(make_srs_text("2024-05-13", lines))
    assert batch.regions["noaa_ar"].tolist() == [13670]
    assert len(batch.rejected_rows) == 1
    assert batch.summaries["origin"].tolist() == ["table"]


def test_blank_cells_do_not_shift_the_other_columns():
    lines = [REGION_LINES[0].replace("347", "   "), "3670 N17E05   255"]
    regions = parse_batch(make_srs_text("2024-05-13", lines)).regions
    assert to_tuples(regions, "noaa_ar", "carrington_longitude", "area", "number_spots") == [
        (13664, None, 1170, 38),
        (13670, 255, None, None),
    ]


def test_uppercase_summary_is_dated_by_its_srs_number_line():
    text = make_srs_text("1997-11-05", ["8100  S19W57  350  1000 EKC  14  038 BETA-GAMMA-DELTA"])
    text = text.upper().replace("# SIMULATED", "SRS NUMBER 310 ISSUED AT 0030Z ON 06 NOVEMBER 1997")
    assert to_tuples(parse_batch(text).regions, "date", "noaa_ar", "spot_class", "mag_class") == [
        ("1997-11-06 00:00", 8100, "Ekc", "Beta-Gamma-Delta")
    ]


def test_daily_solar_data_background_is_on_the_reported_scale():
    assert to_tuples(parse_batch(SOLAR_DATA).background, "date", "flux", "true_scale") == [
        ("2012-03-01 00:00", 2.5e-7, False),
        ("2012-03-05 00:00", 1e-6, False),
    ]


def test_invalid_daily_solar_data_line_is_rejected():
    batch = parse_batch(SOLAR_DATA + "2012 03 06  corrupt\n")
    assert len(batch.background) == 2
    assert [row.line for row in batch.rejected_rows] == [9]
