"""Extracting compressed files and archives."""

import gzip

import pytest

from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.errors import LimitExceededError
from tests.support.files import (
    FLARE_CSV,
    REGION_LINES,
    build_tar,
    build_zip,
    parse_batch,
    parse_content,
)
from tests.support.upstream import make_srs_text


def compress_repeatedly(data, depth):
    for _ in range(depth):
        data = gzip.compress(data)
    return data


def test_nested_compression_is_extracted():
    assert len(parse_batch(compress_repeatedly(FLARE_CSV.encode(), depth=2)).flares) == 2


def test_nesting_above_the_depth_limit_is_rejected():
    with pytest.raises(LimitExceededError, match=limits.ARCHIVE_DEPTH.unit):
        parse_batch(compress_repeatedly(FLARE_CSV.encode(), depth=9))


@pytest.mark.parametrize("build_archive", [build_tar, build_zip])
def test_invalid_member_does_not_reject_the_other_members(build_archive):
    members = {
        f"2024_SRS/{day}SRS.txt": make_srs_text(day, REGION_LINES)
        for day in ("20240514", "20240513")
    }
    members |= {"2024_SRS/20240515SRS.txt": "", "../../README": "Not data."}
    parsed_file = parse_content(build_archive(members), "year")
    region_counts = [(batch.origin, len(batch.regions)) for batch in parsed_file.batches]
    assert region_counts == [
        ("year/2024_SRS/20240513SRS.txt", 2),
        ("year/2024_SRS/20240514SRS.txt", 2),
    ]
    (error,) = parsed_file.errors
    assert error.startswith("year/2024_SRS/20240515SRS.txt: ")
