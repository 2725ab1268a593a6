"""The coverage that remains after cross-checking against other catalogs, the flux and summaries."""

import pandas as pd
import pytest

from flarecast_ops.api import connect
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.ingestion.writer import open_observation_writer
from tests.support.catalogs import (
    M_FLARE,
    MAY_START,
    make_catalog,
    make_daily_report,
    make_flux_batch,
    make_reports,
    make_summaries,
    query_covered_days,
)
from tests.support.helpers import (
    make_flare_batch,
    make_summary_batch,
    query_rows,
    query_scalar,
    run_cli,
    store_batches,
)

DAYS_AROUND_GAP = [0, 1, 2, 10, 11]
ALL_DAYS = list(range(12))
HIGH_AREA, LOW_AREA = 600, 20
FLARES_IN_GAP = [(peak_time, "C5.0", 1) for peak_time, *_ in make_reports(4)]
#: Three consecutive C flares on day 1 that `make_reports` does not include.
C_FLARES = [(MAY_START + DAY + hour * HOUR, "C3.0", None) for hour in (3, 4, 5)]


@pytest.mark.parametrize(
    ("cross_check_batches", "expected_days"),
    [
        pytest.param([], DAYS_AROUND_GAP, id="no data"),
        pytest.param(make_summaries(ALL_DAYS, HIGH_AREA), DAYS_AROUND_GAP, id="high area"),
        pytest.param(make_summaries(ALL_DAYS, LOW_AREA), ALL_DAYS, id="low area"),
        pytest.param(
            make_summaries([0, 1, 2, 11], LOW_AREA, "table"), ALL_DAYS, id="spotless days omitted"
        ),
        pytest.param(
            make_summaries([0, 1, 2, 11], LOW_AREA), DAYS_AROUND_GAP, id="daily reports missing"
        ),
        pytest.param(
            [*make_summaries([2], HIGH_AREA, "table"), *make_summaries([10], LOW_AREA, "table")],
            DAYS_AROUND_GAP,
            id="table omits days after a high area",
        ),
        pytest.param(
            [*make_summaries([2], LOW_AREA, "table"), *make_summaries([10], HIGH_AREA, "table")],
            DAYS_AROUND_GAP,
            id="table omits days before a high area",
        ),
        pytest.param(
            [
                make_summary_batch(MAY_START + 2 * DAY, (1, 85, HIGH_AREA), origin="table"),
                *make_summaries([10], LOW_AREA, "table"),
            ],
            ALL_DAYS,
            id="table omits days after a high area leaves the disk",
        ),
        pytest.param(
            [make_flux_batch([], 2, 3), make_flux_batch([], 5.25, 6)],
            [day for day in ALL_DAYS if day != 5],
            id="flux has an outage",
        ),
        pytest.param(
            make_summaries([0, 1, 2], LOW_AREA), DAYS_AROUND_GAP, id="summaries end early"
        ),
        pytest.param(
            [*make_summaries(ALL_DAYS, HIGH_AREA), make_flux_batch([], 2, 9)],
            ALL_DAYS,
            id="flux without flares overrides high area",
        ),
        pytest.param(
            [*make_summaries(ALL_DAYS, LOW_AREA), make_flux_batch(FLARES_IN_GAP, 2, 9)],
            DAYS_AROUND_GAP,
            id="flux with flares overrides low area",
        ),
    ],
)
def test_reporting_gap_is_covered_only_at_low_activity(
    database, cross_check_batches, expected_days
):
    store_batches(database, make_catalog(*make_reports(*DAYS_AROUND_GAP)))
    store_batches(database, *cross_check_batches)
    assert query_covered_days(database) == expected_days


@pytest.mark.parametrize(
    ("days_by_file", "expected_days"), [([[2, 10]], ALL_DAYS), ([[2], [10]], DAYS_AROUND_GAP)]
)
def test_spotless_days_are_inferred_only_within_one_imported_table(
    database, tmp_path, days_by_file, expected_days
):
    store_batches(database, make_catalog(*make_reports(*DAYS_AROUND_GAP)))
    for index, days in enumerate(days_by_file):
        rows = [f"{MAY_START + day * DAY:%Y-%m-%d},13664,N10W10,{LOW_AREA}" for day in days]
        path = tmp_path / f"regions_{index}.csv"
        path.write_text("\n".join(["date,noaa_ar,location,area", *rows, ""]))
        run_cli("import", path)
    assert query_covered_days(database) == expected_days


def test_gap_longer_than_a_rotation_needs_confirmation_at_a_low_flare_rate(database):
    days_and_regions = [(-5, 1), (0, 2), (30, 1), (35, 2)]
    flares = [(MAY_START + day * DAY + HOUR, "C1.0", region) for day, region in days_and_regions]
    store_batches(database, make_catalog(*flares))
    assert query_covered_days(database) == [0]


def test_later_spotless_summaries_confirm_reporting_gap(database):
    store_batches(database, make_catalog(*make_reports(*DAYS_AROUND_GAP)))
    store_batches(
        database, *(make_summary_batch(MAY_START + index * DAY) for index in range(3, 10))
    )
    assert query_covered_days(database) == ALL_DAYS


@pytest.mark.parametrize("source", ["goes", "hek", "flux"])
@pytest.mark.parametrize(
    ("omitted_flares", "expected_days"),
    [
        pytest.param([M_FLARE], [0, 2], id="one M flare"),
        pytest.param(C_FLARES, [0, 2], id="three C flares"),
        pytest.param(C_FLARES[:2], [0, 1, 2], id="two C flares"),
    ],
)
def test_omitted_flares_dispute_coverage_until_added(
    database, source, omitted_flares, expected_days
):
    store_batches(database, make_catalog(*make_reports(0, 1, 2)))
    if source == "flux":
        store_batches(database, make_flux_batch(omitted_flares, 0, 3))
    else:
        store_batches(database, make_flare_batch(*omitted_flares, catalog=source))
    assert query_covered_days(database, noaa_ar=1) == expected_days

    store_batches(database, make_flare_batch(*omitted_flares))
    assert query_covered_days(database, noaa_ar=1) == [0, 1, 2]


@pytest.mark.parametrize(
    ("goes_classes", "expected_days"),
    [
        pytest.param(["C6.5", "C6.5", "C6.5"], [0, 1, 2], id="none doubles the flux"),
        pytest.param(["C6.5", "C9.0", "C6.5"], [0, 2], id="one doubles the flux"),
        pytest.param(["C6.5", "M1.1"], [0, 2], id="one is of class M"),
    ],
)
def test_small_rises_on_a_high_background_do_not_dispute_coverage(
    database, goes_classes, expected_days
):
    events = [(time, name, None) for (time, *_), name in zip(C_FLARES, goes_classes, strict=False)]
    flux_batch = make_flux_batch(events, 0, 3)
    flux_batch.xray["flux"] = (
        flux_batch.xray["flux"].clip(lower=4e-6) + flux_batch.xray["flux"] / 50
    )
    store_batches(database, make_catalog(*make_reports(0, 1, 2)), flux_batch)
    assert query_covered_days(database, noaa_ar=1) == expected_days


@pytest.mark.parametrize(
    ("listed_class", "expected_disk_days"), [("M3.0", [0, 1, 2]), ("M1.0", [0, 2])]
)
def test_omitted_flare_voids_the_disk_outcome_only_if_it_is_the_largest(
    database, listed_class, expected_disk_days
):
    listed_flare = (MAY_START + DAY + 10 * HOUR, listed_class, 1)
    catalog_batch = make_catalog(*make_reports(0, 1, 2), listed_flare)
    store_batches(database, catalog_batch, make_flux_batch([M_FLARE, listed_flare], 0, 3))
    assert query_covered_days(database) == expected_disk_days
    # Keeping only the region that flared would select regional cases by their outcome.
    assert query_covered_days(database, noaa_ar=1) == [0, 2]
    assert query_covered_days(database, noaa_ar=2) == [0, 2]


@pytest.mark.parametrize("noaa_ar", [1, "NULL"])
def test_omitted_flare_voids_only_the_thresholds_that_it_reaches(database, noaa_ar):
    catalog_batch = make_catalog(*make_reports(0, 1, 2))
    store_batches(database, catalog_batch, make_flare_batch(M_FLARE, catalog="goes"))
    assert query_covered_days(database, noaa_ar, min_flux=1e-4) == [0, 2]  # no flux bounds the gap

    store_batches(database, make_flux_batch([M_FLARE], 0, 3))
    assert query_covered_days(database, noaa_ar, min_flux=1e-5) == [0, 2]
    assert query_covered_days(database, noaa_ar, min_flux=5e-5) == [0, 1, 2]
    gap_query = "SELECT max_flux FROM coverage_gaps('disk') WHERE max_flux IS NOT NULL"
    assert query_scalar(database, gap_query) == pytest.approx(2e-5, rel=0.1)


def test_flux_does_not_bound_a_gap_that_ends_before_its_flare_peaks(database):
    rejected_flare = (MAY_START + DAY + 4 * HOUR, "C3.0", 1)
    flux_batch = make_flux_batch([rejected_flare], 0, 3)
    is_below_c1 = flux_batch.xray["observed_at"].lt(rejected_flare[0]) & flux_batch.xray["flux"].lt(
        1e-6
    )
    onset = flux_batch.xray.loc[is_below_c1, "observed_at"].max()
    catalog_batch = make_catalog(
        *make_reports(0, 1, 2), rejected_intervals=[(onset, onset + MINUTE)]
    )
    store_batches(database, catalog_batch, flux_batch)
    assert query_covered_days(database, noaa_ar=1, min_flux=1e-6) == [0, 2]


@pytest.mark.parametrize("noaa_ar", [None, 13664])
def test_stored_outcome_follows_the_flux_in_a_gap_after_its_window(database, noaa_ar):
    omitted_flare = (MAY_START + 2 * DAY + 5 * MINUTE, "M2.0", None)
    catalog_batch = make_catalog(*make_reports(0, 1, 2), (MAY_START + DAY + 10 * HOUR, "M3.0", 1))
    store_batches(database, catalog_batch, make_flare_batch(omitted_flare, catalog="goes"))
    forecast = {"valid_date": [MAY_START + DAY], "noaa_ar": noaa_ar, "p_x": 0.1}
    with connect() as connection:
        connection.submit("mine", pd.DataFrame(forecast))
    outcome_query = "SELECT observed FROM forecast_outcome"

    store_batches(database, make_flux_batch([], 1, 1))
    assert query_scalar(database, outcome_query) is None
    store_batches(database, make_flux_batch([omitted_flare], 2, 1))
    assert query_scalar(database, outcome_query) is False


def test_nearby_c_flare_does_not_match_omitted_m_flare(database):
    peak_time = M_FLARE[0]
    catalog_batch = make_catalog(*make_reports(0, 1, 2), (peak_time + 15 * MINUTE, "C9.9", 1))
    goes_batch = make_flare_batch((peak_time, "M1.0", None), catalog="goes")
    store_batches(database, catalog_batch, goes_batch)
    assert query_covered_days(database) == [0, 2]


def test_withdrawn_m_flare_disputes_coverage_until_flux_refutes_it(database):
    store_batches(database, make_daily_report(*make_reports(1), M_FLARE))
    with open_observation_writer(database) as writer:
        writer.write_batches([make_daily_report(*make_reports(1))])
    withdrawn_query = "SELECT goes_class FROM flare_report WHERE withdrawn_at IS NOT NULL"
    assert query_rows(database, withdrawn_query) == [("M2.0",)]
    assert query_scalar(database, "SELECT count(*) FROM flare") == len(make_reports(1))
    assert query_covered_days(database) == []

    store_batches(database, make_flux_batch(make_reports(1), 1, 1))
    assert query_covered_days(database) == [1]
