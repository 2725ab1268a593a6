"""Parsing SHARP records."""

import pytest

from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from tests.support.files import (
    CSV_BY_KIND,
    parse_batch,
)


@pytest.mark.parametrize(
    ("name", "nrt", "expected_series"),
    [
        ("a.csv", False, DEFINITIVE_SERIES),
        ("a.csv", True, NRT_SERIES),
        ("a_nrt.csv", False, NRT_SERIES),
        ("nrt/a.csv", False, DEFINITIVE_SERIES),
    ],
)
def test_series_comes_from_the_option_or_file_name(name, nrt, expected_series):
    assert parse_batch(CSV_BY_KIND["sharp"], name, nrt=nrt).sharp["series"][0] == expected_series
