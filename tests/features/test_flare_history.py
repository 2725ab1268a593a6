import math

import pytest

from flarecast_ops.core.time import HOUR, MINUTE, to_utc
from flarecast_ops.features.flare_history import HISTORY_FEATURES
from tests.support.helpers import (
    make_flare_batch,
    make_summary_batch,
    query_frame,
    query_rows,
    store_batches,
)

COUNTS_QUERY = "SELECT chis1d, chis FROM region_history WHERE as_of::time = '00:00' ORDER BY as_of"


def test_history_features_match_hand_computed_values(database):
    reports = [
        ("2024-05-08 12:00", "X1.0", 13664),
        ("2024-05-09 12:00", "M2.0", 13664),
        ("2024-05-09 18:00", "C3.0", 13664),
        ("2024-05-09 21:00", "B5.0", 13664),
        ("2024-05-09 23:00", "X9.0", 13663),  # another region
        ("2024-05-10 00:05", "X5.0", 13664),  # peaks after as_of
    ]
    store_batches(
        database,
        make_flare_batch(*reports, coverage=("2024-05-01", "2024-05-11")),
        make_summary_batch("2024-05-10", (13664, 0, 100)),
    )
    history = query_frame(database, "SELECT * FROM region_history WHERE as_of = '2024-05-10Z'")
    (features,) = history[list(HISTORY_FEATURES)].to_dict("records")
    # The decay weight of each of the region's flares, by class.
    x, m, c, b = (math.exp(-age_hours / 12) for age_hours in (36, 12, 6, 3))
    assert features == pytest.approx(
        {
            "cdec": c, "mdec": m, "xdec": x, "edec": 1e-4 * x + 2e-5 * m + 3e-6 * c + 5e-7 * b,
            "logedec": 4 * x + math.log10(2000) * m + math.log10(300) * c + math.log10(50) * b,
            "chis": 1, "mhis": 1, "xhis": 1, "chis1d": 1, "mhis1d": 1, "xhis1d": 0, "xmax1d": 2e-5,
        }
    )  # fmt: skip


@pytest.fixture
def database_with_gap(database):
    """Return a database with a region listed on May 2 to 4, and a coverage gap on May 2."""
    store_batches(
        database,
        *(make_summary_batch(f"2024-05-0{day}", (13664, 0, 100)) for day in (2, 3, 4)),
        make_flare_batch(coverage=("2024-05-01", "2024-05-02")),
        make_flare_batch(coverage=("2024-05-03", "2024-05-04")),
    )
    return database


def test_coverage_gap_makes_counts_null_instead_of_zero(database_with_gap):
    before_gap, at_gap_end, day_after_gap = query_rows(database_with_gap, COUNTS_QUERY)
    assert before_gap == (0, 0)
    assert at_gap_end == (None, None)
    assert day_after_gap == (0, None)  # the cumulative count still includes the gap


def test_filling_a_coverage_gap_restores_the_counts(database_with_gap):
    store_batches(database_with_gap, make_flare_batch(coverage=("2024-05-02", "2024-05-03")))
    assert query_rows(database_with_gap, COUNTS_QUERY) == [(0, 0)] * 3


@pytest.mark.parametrize("gap_end", ["2024-05-02 18:00", "2024-05-03 00:00"])
def test_counts_ignore_a_gap_once_it_is_at_most_six_hours(database_with_gap, gap_end):
    gap_start = to_utc(gap_end) - 6 * HOUR
    for coverage in ("2024-05-02", gap_start - MINUTE), (gap_end, "2024-05-03 01:00"):
        store_batches(database_with_gap, make_flare_batch(coverage=coverage))
    assert query_rows(database_with_gap, COUNTS_QUERY)[-1] == (0, None)

    store_batches(database_with_gap, make_flare_batch(coverage=("2024-05-02", gap_start)))
    assert query_rows(database_with_gap, COUNTS_QUERY) == [(0, 0)] * 3
