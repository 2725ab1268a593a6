"""Parsing dates and times."""

import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.errors import AmbiguousDateError
from tests.support.files import parse_batch, to_tuples


def parse_start_times(*cells):
    return parse_batch("start,class\n" + "".join(f'"{cell}",C1.0\n' for cell in cells))


def test_one_column_may_mix_timestamp_formats():
    cells = [
        "2023/12/31 00:14", "2023-12-31T00:14:00Z", "2023-12-31 02:14+02:00", "31/12/2023 00:14",
        "31.12.23 12:14 AM", "31 Dec 2023 00:14 UT", "31-Dec-2023 00:14:00", "45291.00972222",
        "2023.12.31_00:14:37_TAI", "2023/12/31 B0:014", "1703981640", "202312310014",
        "20231231_0014", "20231231T001400Z", "20231231001400", "2023-12-31 0014", "2023-12-30 24:14",
        "2023-12-31T00-14-00Z", "Dec 31 2023 00:14", "2023-Dec-31 00:14", "31Dec2023 00:14",
        "2023_12_31_00_14_00", "2023-12-31, 00.14", "2023-12-31 00:14:00,2", "2023-12-31 00h14",
    ]  # fmt: skip
    batch = parse_start_times(*cells)
    assert batch.rejected_rows == []
    expected = dict.fromkeys(cells, to_utc("2023-12-31 00:14"))
    assert dict(zip(cells, batch.flares["start_time"], strict=True)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "date,start,peak,class\n2024-05-13,23:51,00:04,C1\n",
        "date,start,peak,class\n20240513,2351,4.0,C1\n",
        "date,start,peak,class\n240513,2351,2404,C1\n",
        "date,start,peak,class\n13/05/2024,235100,000400,C1\n",
        "date,start,peak,class\n13 May 2024,11:51 PM,12:04 AM,C1\n",
        "Year,Month,Day,Start,Max,Class\n2024,5,13,23:51,00:04,C1\n",
        "start_date,start_time,peak_date,peak_time,class\n2024-05-13,23:51,2024-05-14,00:04,C1\n",
        "start,peak,class\n2024/05/13 23:51:00,00:04:00,C1\n",
        "start,peak,class\n23:51,2024-05-14 00:04,C1\n",
        "start,peak,class\n2024-05-13 23:51,2024-05-13 00:04,C1\n",
    ],
)
def test_time_of_day_uses_the_row_date_across_midnight(text):
    flares = parse_batch(text).flares
    assert to_tuples(flares, "start_time", "peak_time") == [
        ("2024-05-13 23:51", "2024-05-14 00:04")
    ]


@pytest.mark.parametrize(
    "other_cells", [[], ["25/04/2023", "04/25/2023"]], ids=["no evidence", "both orders"]
)
def test_ambiguous_date_is_rejected(other_cells):
    with pytest.raises(AmbiguousDateError, match=r"start_time.*'03/04/2023 10:00'.*line 2"):
        parse_start_times("03/04/2023 10:00", *other_cells)


@pytest.mark.parametrize(
    ("other_cell", "expected"),
    [("25/04/2023 10:00", "2023-04-03 10:00"), ("04/25/2023 10:00", "2023-03-04 10:00")],
)
def test_unambiguous_date_determines_the_order_for_the_file(other_cell, expected):
    flares = parse_start_times("03/04/2023 10:00", "04/04/2023 10:00", other_cell).flares
    assert flares["start_time"][0] == to_utc(expected)


def test_dotted_date_is_day_first():
    assert parse_start_times("03.04.2023 10:00").flares["start_time"][0] == to_utc(
        "2023-04-03 10:00"
    )


@pytest.mark.parametrize(
    "cell",
    ["10:15", "May 2023", "2023-05 10:15", "2023", "2023-05-01 10:15 EST", "2023-13-45 10:15"],
)
def test_partial_or_invalid_timestamp_rejects_its_row(cell):
    batch = parse_start_times(cell, "2023-12-31 00:19")
    assert [row.content for row in batch.rejected_rows] == [f'"{cell}",C1.0']


def test_tai_is_converted_with_the_leap_seconds_of_its_date():
    expected_utc_by_tai = {
        "2024.05.10_00:00:00_TAI": "2024-05-09 23:59:23",
        "2014.01.01_00:00:00_TAI": "2013-12-31 23:59:25",
        "2016-01-01 00:00:00": "2015-12-31 23:59:24",
    }
    text = "HARPNUM,T_REC,USFLUX\n" + "".join(f"1,{tai},1\n" for tai in expected_utc_by_tai)
    expected = list(map(to_utc, expected_utc_by_tai.values()))
    assert parse_batch(text).sharp["observed_at"].tolist() == expected


@pytest.mark.parametrize(
    "cell", ["202313030014", "2023130300", "202302300014", "311220230014", "2023-13-03 00:14"]
)
def test_invalid_timestamp_is_not_read_as_another_time(cell):
    batch = parse_start_times(cell, "2023-12-31 00:19")
    assert [row.reason for row in batch.rejected_rows] == [
        f"start_time {cell!r} is not a date and time"
    ]


def test_unix_milliseconds_before_2001_are_read():
    assert parse_start_times("963568800000").flares["start_time"][0] == to_utc("2000-07-14 10:00")


@pytest.mark.parametrize("separator", "/-.")
def test_two_digit_year_that_may_be_first_or_last_is_rejected(separator):
    with pytest.raises(AmbiguousDateError, match="--date-order dmy or --date-order ymd"):
        parse_start_times(*(f"15/03/{day}".replace("/", separator) for day in (11, 12)))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("98/05/06", "1998-05-06"), ("05/13/24", "2024-05-13"), ("31/12/23", "2023-12-31")],
)
def test_two_digit_year_is_read_if_only_one_order_is_plausible(cell, expected):
    assert parse_start_times(cell).flares["start_time"][0] == to_utc(expected)


@pytest.mark.parametrize("cell", ["11/03/12", "110312"])
@pytest.mark.parametrize(
    ("order", "expected"), [("dmy", "2012-03-11"), ("mdy", "2012-11-03"), ("ymd", "2011-03-12")]
)
def test_date_order_option_selects_the_order(cell, order, expected):
    batch = parse_batch(f"date,start,class\n{cell},00:00,C1.0\n", date_orders=(order,))
    assert batch.flares["start_time"][0] == to_utc(expected)


def test_two_digit_year_column_is_not_ambiguous():
    batch = parse_batch("year,month,day,start,class\n15,3,11,16:11,X2.1\n")
    assert batch.flares["start_time"][0] == to_utc("2015-03-11 16:11")
