"""Size limits, and chunked reading of long tables."""

import gzip
import json

import pandas as pd
import pytest

from flarecast_ops.sources.tabular import grid, limits
from flarecast_ops.sources.tabular.errors import LimitExceededError
from tests.support.files import (
    FLARE_CSV,
    FLARE_CSV_HEADER,
    build_tar,
    build_workbook,
    build_zip,
    parse_batch,
    parse_content,
    to_dataframe,
)

LONG_FLARE_CSV = FLARE_CSV_HEADER + FLARE_CSV.removeprefix(FLARE_CSV_HEADER) * 1_000
EMPTY_MEMBERS = dict.fromkeys(map(str, range(1_001)), "")
#: The limit's name, the lowered maximum, and a function that builds a file above it.
OVERSIZED_FILES = {
    "gzip bytes": ("BYTES", 1_000, lambda: gzip.compress(b" " * 2_000)),
    "zip bytes": ("BYTES", 1_000, lambda: build_zip({"a": " " * 600, "b": " " * 600})),
    "parquet dictionary": (
        "BYTES",
        2_000,
        lambda: pd.DataFrame({"start": ["x" * 50] * 100, "class": "C1"}).to_parquet(),
    ),
    "workbook bytes": ("DOCUMENT_BYTES", 1_000, lambda: build_workbook(FLARE_CSV)),
    "zip members": ("MEMBERS", 1_000, lambda: build_zip(EMPTY_MEMBERS)),
    "tar members": ("MEMBERS", 1_000, lambda: build_tar(EMPTY_MEMBERS)),
    "blank lines": ("SERIES_LINES", 1_000, lambda: "\n" * 2_000),
    "rows": ("LINES", 1_000, lambda: LONG_FLARE_CSV),
    "sheet rows": ("LINES", 1_000, lambda: build_workbook(FLARE_CSV, A1000000="x")),
    "cells": ("CELLS", 1_000, lambda: LONG_FLARE_CSV),
    "line length": ("LINE_LENGTH", 1_000, lambda: FLARE_CSV_HEADER + "," * 2_000),
    "rejected rows": ("REJECTED_ROWS", 1_000, lambda: LONG_FLARE_CSV.replace("2024", "year")),
    "json tokens": ("JSON_TOKENS", 1_000, lambda: json.dumps([[]] * 1_000)),
}


@pytest.mark.parametrize("case", OVERSIZED_FILES)
def test_file_above_a_limit_is_rejected(monkeypatch, case):
    limit_name, maximum, build_content = OVERSIZED_FILES[case]
    monkeypatch.setattr(limits, limit_name, limits.Limit(maximum, unit=limit_name))
    with pytest.raises(LimitExceededError, match=f"{maximum:,} {limit_name}"):
        parse_batch(build_content())


@pytest.mark.parametrize("depth", [40, 900, 100_000])
def test_deeply_nested_json_is_rejected(depth):
    with pytest.raises(LimitExceededError, match=limits.JSON_DEPTH.unit):
        parse_batch('[{"start": "2024-05-13", "class": ' + "[" * depth + "]" * depth + "}]")


def test_cells_in_the_last_sheet_column_do_not_count_towards_the_cell_limit(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", limits.Limit(20_000, "cells"))
    last_column_cells = {f"XFD{row}": "x" for row in range(1, 2_000)}
    assert len(parse_batch(build_workbook(LONG_FLARE_CSV, **last_column_cells)).flares) == 2_000


@pytest.mark.parametrize(
    "convert", [str, lambda text: to_dataframe(text).to_parquet()], ids=["csv", "parquet"]
)
def test_chunked_time_series_loses_no_row(monkeypatch, convert):
    monkeypatch.setattr(grid, "_MAX_CHUNK_CELLS", 200)
    minutes = pd.date_range("2024-05-13", periods=500, freq="min", tz="UTC")
    text = "time,flux\n" + "".join(f"{minute},1e-6\n" for minute in minutes) + "late,1e-6\n"
    batches = parse_content(convert(text)).batches
    assert len(batches) > 4
    assert pd.concat(batch.xray["observed_at"] for batch in batches).tolist() == minutes.tolist()
    assert [row.content[:4] for batch in batches for row in batch.rejected_rows] == ["late"]
