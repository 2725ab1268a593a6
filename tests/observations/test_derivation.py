"""The derived tables `flare`, `coverage` and `xray_background`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from flarecast_ops.core.batch import Batch, Catalog, CoverageKind
from flarecast_ops.core.time import DAY, HOUR, to_utc
from tests.support.catalogs import (
    M_FLARE,
    MAY_START,
    make_catalog,
    make_daily_report,
    make_flux_batch,
    make_reports,
    make_summaries,
)
from tests.support.helpers import (
    is_unchanged_by_rebuild,
    make_flare_batch,
    query_rows,
    query_scalar,
    run_sql,
    store_batches,
)

FIRST_DAY = to_utc("2024-05-10")


class ScaleCase(NamedTuple):
    peak_time: str
    goes_class: str
    satellite: str
    catalog: Catalog
    expected_flux: dict[str, float]


SCALE_CASES = [
    ScaleCase("2017-01-01 01:00", "C7.0", "G15", Catalog.LIST, {"true": 1e-5, "reported": 7e-6}),
    ScaleCase("2017-01-01 02:00", "C6.9", "G15", Catalog.LIST, {"true": 9.85714e-6, "reported": 6.9e-6}),
    ScaleCase("2017-01-01 03:00", "C7.0", "G16", Catalog.LIST, {"true": 7e-6, "reported": 7e-6}),
    ScaleCase("2017-01-01 04:00", "C8.0", "G15", Catalog.NCEI, {"true": 8e-6, "reported": 5.6e-6}),
    ScaleCase("2019-11-30 05:00", "C7.0", "", Catalog.LIST, {"true": 1e-5, "reported": 7e-6}),
    ScaleCase("2019-12-01 06:00", "C7.0", "", Catalog.LIST, {"true": 7e-6, "reported": 7e-6}),
]  # fmt: skip


@pytest.mark.parametrize("flux_scale", ["true", "reported"])
def test_peak_flux_is_scaled_by_satellite_or_date(new_database, flux_scale):
    database = new_database(flux_scale=flux_scale)
    batches = [
        make_flare_batch(
            (case.peak_time, case.goes_class, None, case.satellite), catalog=case.catalog
        )
        for case in SCALE_CASES
    ]
    store_batches(database, *batches)
    assert query_rows(database, "SELECT goes_class, peak_flux FROM flare ORDER BY onset") == [
        (case.goes_class, case.expected_flux[flux_scale]) for case in SCALE_CASES
    ]


SAME_FLARE_BATCHES = [
    make_flare_batch(("2024-05-10 06:54", "X3.9", None), catalog=Catalog.SWPC),
    make_flare_batch(("2024-05-10 06:55", "X4.0", None, "G18"), catalog=Catalog.GOES),
    make_flare_batch(("2024-05-10 06:53", "X3.8", 13664, ""), catalog=Catalog.HEK),
    make_flare_batch(("2024-05-10 06:54", "X3.8", 13663, ""), catalog=Catalog.SSW),
]


@hypothesis_settings(max_examples=8)
@given(batches=st.permutations(SAME_FLARE_BATCHES))
def test_reports_merge_by_catalog_precedence_in_any_order(database, batches):
    run_sql(database, "TRUNCATE flare, flare_report")
    for batch in batches:
        store_batches(database, batch)
    # The class is SWPC's, and the region is HEK's.
    assert query_rows(database, "SELECT goes_class, noaa_ar, catalogue FROM flare") == [
        ("X3.9", 13664, "swpc")
    ]


def query_window_peak(database, noaa_ar, hours):
    return query_scalar(database, f"SELECT * FROM window_peak({noaa_ar}, '{FIRST_DAY}', {hours})")


@pytest.fixture
def one_day_database(database):
    """Covers `FIRST_DAY`, with an M1 flare that starts on it and peaks on the next day."""
    report = ("2024-05-11 00:05", "M1.0", 13664)
    store_batches(database, make_flare_batch(report, coverage=("2024-05-10", "2024-05-11")))
    return database


def test_outcome_is_known_only_if_whole_window_is_covered(one_day_database):
    assert query_window_peak(one_day_database, 13664, hours=24) == 1e-5
    assert query_window_peak(one_day_database, 13663, hours=24) == 0
    assert query_window_peak(one_day_database, 13664, hours=48) is None


def test_disk_coverage_gives_no_regional_outcome(one_day_database):
    batch = make_flare_batch(coverage=("2024-05-11", "2024-05-12"), kind=CoverageKind.DISK_FLARES)
    store_batches(one_day_database, batch)
    assert query_window_peak(one_day_database, "NULL", hours=48) == 1e-5
    assert query_window_peak(one_day_database, 13664, hours=48) is None


MIXED_BATCHES = [
    make_catalog(*make_reports(0, 1, 2, 10, 11)),
    make_catalog(*make_reports(9, 10, 18, 19), catalog=Catalog.HEK),
    make_daily_report(*make_reports(1)),
    make_flare_batch(M_FLARE, *make_reports(5), catalog=Catalog.GOES),
    make_flux_batch([(MAY_START + 14.5 * DAY, "M1.0", 1)], 10, 9),
    *make_summaries([0, 12], area=20),
    *make_summaries([6], area=9000),
]


@hypothesis_settings(max_examples=5)
@given(batches=st.permutations(MIXED_BATCHES), batch_count=st.integers(3, len(MIXED_BATCHES)))
def test_derived_tables_are_independent_of_arrival_order(database, batches, batch_count):
    tables = (
        "flare, flare_report, summary, region_day, region_history, claim, coverage, xray_reading"
    )
    run_sql(database, f"TRUNCATE {tables}, xray_background, flare_detection CASCADE")
    for batch in batches[:batch_count]:
        store_batches(database, batch)
    assert is_unchanged_by_rebuild(database)


def make_hourly_flux_batch(hourly_values, start=FIRST_DAY):
    """Build 1-minute flux that is constant in each hour. Values are in units of 1e-7 W/m².

    They must be rounded and close together, or the validator finds a stuck sensor or an eclipse.
    """
    flux = np.repeat(hourly_values, 60) * 1e-7
    times = pd.date_range(start, periods=len(flux), freq="min")
    return Batch("test", xray=pd.DataFrame({"observed_at": times, "satellite": "", "flux": flux}))


def make_background_batch(day, flux, *, true_scale):
    background = pd.DataFrame({"date": [to_utc(day)], "flux": flux, "true_scale": true_scale})
    return Batch("test", background=background)


def query_backgrounds(database):
    rows = query_rows(database, "SELECT flux FROM xray_background ORDER BY date")
    return [flux for (flux,) in rows]


@pytest.mark.parametrize(
    ("block_minima", "expected_flux"),
    [
        pytest.param((8, 8.8, 8.4), 8.2e-7, id="outer mean is lower"),
        pytest.param((8.4, 8, 8.8), 8e-7, id="middle block is lower"),
    ],
)
def test_background_is_minimum_of_middle_block_and_outer_mean(
    database, block_minima, expected_flux
):
    hourly_values = [value for minimum in block_minima for value in [9, 9, 10, 9, minimum, 9, 9, 9]]
    store_batches(database, make_hourly_flux_batch(hourly_values))
    assert query_backgrounds(database) == pytest.approx([expected_flux])


def test_background_requires_an_ended_day_with_enough_hours(database):
    store_batches(database, make_hourly_flux_batch([3] * 22))
    assert query_backgrounds(database) == []

    # These readings end the first day. The second has only two hours in its first block.
    store_batches(database, make_hourly_flux_batch([3] * 18, FIRST_DAY + DAY + 6 * HOUR))
    assert query_backgrounds(database) == pytest.approx([3e-7])


@pytest.mark.parametrize("seed", range(2))
def test_backgrounds_are_independent_of_arrival_order(new_database, seed):
    rng = np.random.default_rng(seed)
    # The first day is marked as ended only by readings that follow a gap of three days.
    start_hours = [*range(0, 21, 3), *range(96, 150, 3)]
    batches = [
        make_hourly_flux_batch(rng.uniform(8, 9, 3).round(2), FIRST_DAY + hour * HOUR)
        for hour in start_hours
    ]
    bulk_database, incremental_database = new_database(), new_database()
    store_batches(bulk_database, *batches)
    for index in rng.permutation(len(batches)) if seed else range(len(batches)):
        store_batches(incremental_database, batches[index])
    assert len(query_backgrounds(bulk_database)) == 3
    assert query_backgrounds(incremental_database) == query_backgrounds(bulk_database)


@pytest.mark.parametrize(("flux_scale", "factor"), [("true", 1), ("reported", 0.7)])
def test_published_backgrounds_take_precedence_and_are_rescaled(new_database, flux_scale, factor):
    database = new_database(flux_scale=flux_scale)
    store_batches(
        database,
        make_background_batch("2017-03-02", 2e-7, true_scale=True),
        make_background_batch(FIRST_DAY, 5e-7, true_scale=False),
    )
    store_batches(
        database,
        make_background_batch("2017-03-01", 7e-8, true_scale=False),
        make_background_batch("2017-03-02", 7e-8, true_scale=False),
        make_hourly_flux_batch([1] * 24),
    )
    assert query_backgrounds(database) == pytest.approx(
        [
            1e-7 * factor,  # 2017-03-01: converted from the reported scale
            2e-7 * factor,  # 2017-03-02: the true-scale value is preferred
            5e-7,  # FIRST_DAY: the published value is preferred to the computed one
        ]
    )
