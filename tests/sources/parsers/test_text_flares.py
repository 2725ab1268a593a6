"""Parsing SWPC's event lists, and NGDC's and SolarSoft's yearly lists."""

import pytest

from flarecast_ops.core.batch import CatalogType
from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.errors import TruncatedFileError
from tests.support.files import EVENT_LINES, build_yearly_report_line, parse_batch, to_tuples
from tests.support.upstream import make_events_text


def test_event_times_may_cross_midnight_or_be_missing():
    batch = parse_batch(make_events_text("2017-09-10", EVENT_LINES))
    assert to_tuples(batch.flares, "start_time", "peak_time", "noaa_ar", "preferred") == [
        ("2017-09-10 23:51", "2017-09-11 00:04", 12650, True),
        ("2017-09-10 06:01", None, None, False),
    ]
    assert batch.rejected_rows == []


def test_event_list_metadata_gives_its_day_and_other_events():
    metadata = parse_batch(make_events_text("2017-09-10", EVENT_LINES)).catalog_metadata
    assert metadata.catalog_type == CatalogType.DAY
    assert metadata.window == (to_utc("2017-09-10"), to_utc("2017-09-11"))
    assert metadata.other_event_times == [to_utc("2017-09-10 07:02")]


def test_event_list_without_events_spans_its_day():
    metadata = parse_batch(make_events_text("2019-02-06", [])).catalog_metadata
    assert metadata.window == (to_utc("2019-02-06"), to_utc("2019-02-07"))


def test_every_invalid_event_line_is_rejected():
    invalid_lines = ["1015 XRA 1-8A M5.0", EVENT_LINES[1].replace("C1.0", "C?.0"), "not an event"]
    batch = parse_batch(
        make_events_text("2017-09-10", [EVENT_LINES[2], *invalid_lines, EVENT_LINES[0]])
    )
    assert [row.content for row in batch.rejected_rows] == invalid_lines
    assert len(batch.flares) == 1
    assert len(batch.catalog_metadata.rejected_intervals) == len(invalid_lines)


@pytest.mark.parametrize("removed_length", [2, 3, 12, 21, 50])
def test_event_list_truncated_within_a_line_is_rejected(removed_length):
    with pytest.raises(TruncatedFileError):
        parse_batch(make_events_text("2017-09-10", EVENT_LINES[::-1])[:-removed_length])


def test_complete_last_event_needs_no_line_terminator():
    assert len(parse_batch(make_events_text("2017-09-10", EVENT_LINES[::-1]).rstrip()).flares) == 2


def test_event_list_header_from_before_1998_is_parsed():
    batch = parse_batch(
        "Prepared by the U.S. Dept. of Commerce (simulated)\n0400 UT 9 Jul 1996\n\n"
        "EDITED EVENTS for 1996 Jul 06\n\nEvent     Begin    Max       End  Obs  Q  Type\n\n"
        "4410 +     0901   0911      0916  GO8  5   XRA  1-8A      M2.6    7.3E-02   7978\n"
    )
    assert to_tuples(batch.flares, "peak_time", "satellite", "noaa_ar") == [
        ("1996-07-06 09:11", "G8", 7978)
    ]
    assert batch.catalog_metadata.window[0] == to_utc("1996-07-06")
    assert batch.rejected_rows == []


def test_yearly_report_has_end_before_peak_and_hours_above_23():
    lines = [
        build_yearly_report_line("150311  2350 0020 0005 S17E21", "X 21", "12297"),
        build_yearly_report_line("890310  2214E2443D2343 N31E222B", "X 10", "5395"),
        build_yearly_report_line("890311  2348 2414 2404", "M 14"),
        "31777 corrupt line",
    ]
    batch = parse_batch("\n".join(lines) + "\n")
    assert to_tuples(batch.flares, "goes_class", "peak_time", "end_time", "longitude") == [
        ("X2.1", "2015-03-12 00:05", "2015-03-12 00:20", -21),
        ("X1.0", "1989-03-10 23:43", "1989-03-11 00:43", -22),
        ("M1.4", "1989-03-12 00:04", "1989-03-12 00:14", None),
    ]
    assert [row.line for row in batch.rejected_rows] == [4]


def test_solarsoft_position_and_region_are_optional():
    batch = parse_batch(
        "Simulated events\n\nColumns: Date, Start, Peak, End Time, Class, Position, Region\n\n"
        " 7-Mar-2011   23:50   00:10   00:30   C3.1   N20W45   11164\n"
        " 8-Mar-2011   03:00   03:10   03:30   M1.0            11165\n"
        " 9-Mar-2011   04:00   04:10   04:30   B7.0\n"
    )
    assert to_tuples(batch.flares, "peak_time", "noaa_ar", "longitude") == [
        ("2011-03-08 00:10", 11164, 45),
        ("2011-03-08 03:10", 11165, None),
        ("2011-03-09 04:10", None, None),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "1030       0900   ////            LEA  C   RSP  025-180   VI/1",
        "1030       0900                   LEA  C   RSP  025-180   VI/1",
        "1030       99x9   ////      0902  LEA  G   RBR  245       100",
        "corrupt FLA N05E12",
    ],
)
@pytest.mark.parametrize("flare_lines", [[], EVENT_LINES[:1]], ids=["no flare", "one flare"])
def test_malformed_line_of_another_event_type_costs_no_coverage(line, flare_lines):
    batch = parse_batch(make_events_text("2017-09-10", [line, EVENT_LINES[2], *flare_lines]))
    assert len(batch.flares) == len(flare_lines)
    assert batch.catalog_metadata.rejected_intervals == []


def test_blank_peak_or_end_is_identified_by_its_column():
    lines = [EVENT_LINES[0].replace(time, "    ") for time in ("0012", "0004")]
    flares = parse_batch(make_events_text("2017-09-10", lines)).flares
    assert to_tuples(flares, "peak_time", "end_time") == [
        ("2017-09-11 00:04", None),
        (None, "2017-09-11 00:12"),
    ]
