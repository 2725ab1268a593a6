"""Reading workbooks and ECSV."""

import io

import pandas as pd
from astropy.table import Table
from astropy.time import Time

from flarecast_ops.core.time import to_utc
from tests.support.files import FLARE_CSV, parse_batch, to_typed_dataframe


def test_ecsv_time_is_converted_from_its_scale_to_utc():
    buffer = io.StringIO()
    table = Table({"peak": Time(["2024-05-13 01:10:37"], scale="tai"), "class": ["M1.2"]})
    table.write(buffer, format="ascii.ecsv")
    expected_peak_time = to_utc("2024-05-13 01:10")  # TAI - UTC = 37 s
    assert parse_batch(buffer.getvalue()).flares["peak_time"][0] == expected_peak_time


def test_unrecognized_sheet_is_skipped_with_a_note():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        totals = pd.DataFrame({"Year": [2024], "Month": [5], "Total": [2]})
        totals.to_excel(writer, sheet_name="Sums")
        to_typed_dataframe(FLARE_CSV).to_excel(writer, sheet_name="Flares")
    batch = parse_batch(buffer.getvalue())
    assert batch.origin == "file [Flares]"
    assert len(batch.flares) == 2
    assert "file [Sums]" in batch.notes[-1]
