"""The coverage that is inferred from a saved catalog's own contents."""

from dataclasses import replace

import pandas as pd
import pytest

from flarecast_ops.core.batch import Catalog, CatalogType, CoverageKind
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.observations.coverage import CatalogFilter, infer_coverage
from flarecast_ops.observations.withdrawals import IncompleteCatalogError
from tests.support.catalogs import MAY_START, make_catalog, make_reports, query_covered_days
from tests.support.helpers import NOW, query_scalar, store_batches


def make_periodic_reports(classes, step):
    """Build one report per class, `step` apart, alternating between two regions."""
    return [
        (MAY_START + index * step, goes_class, 1 + index % 2)
        for index, goes_class in enumerate(classes)
    ]


FILTERED_REPORTS = {
    CatalogFilter.AT_LEAST_M1: make_periodic_reports(["M1.0", "X1.0"] * 2, DAY),
    CatalogFilter.AT_MOST_B: make_periodic_reports(["B1.0", "B9.0"] * 2, DAY),
    CatalogFilter.AT_MOST_C: make_periodic_reports(["B1.0", "C9.0"] * 200, HOUR),
    CatalogFilter.AT_LEAST_C5: make_periodic_reports(["C6.0", "M1.0"] * 25, HOUR),
    CatalogFilter.MOSTLY_LARGE: make_periodic_reports(["C1.0", "M1.0", "M2.0"] * 12, DAY),
    CatalogFilter.SINGLE_REGION: [(*report[:2], 1) for report in make_reports(0, 1)],
}


def test_table_claims_whole_days():
    (claim,) = infer_coverage(make_catalog(*make_reports(0, 1, 2))).claims
    assert claim.kind is CoverageKind.FLARES
    assert (claim.start, claim.end) == (MAY_START, MAY_START + 3 * DAY)


def test_claim_ends_at_read_time():
    (claim,) = infer_coverage(make_catalog((NOW - DAY, "C1.0", 1), (NOW - HOUR, "C1.0", 2))).claims
    assert claim.end == NOW


def test_snapshot_claims_from_first_to_last_onset():
    batch = make_catalog(*make_reports(0, 1), catalog_type=CatalogType.SNAPSHOT)
    (claim,) = infer_coverage(batch).claims
    assert (claim.start, claim.end) == (to_utc("2024-05-01 00:50"), to_utc("2024-05-02 18:50"))


def test_empty_table_claims_nothing():
    assert infer_coverage(replace(make_catalog(), flares=pd.DataFrame())).claims == []


@pytest.mark.parametrize("catalog_filter", FILTERED_REPORTS, ids=lambda member: member.name)
def test_filtered_table_claims_nothing(catalog_filter):
    inference = infer_coverage(make_catalog(*FILTERED_REPORTS[catalog_filter]))
    assert inference.claims == []
    assert inference.catalog_filter is catalog_filter
    assert catalog_filter in inference.notes[0]


@pytest.mark.parametrize("catalog_filter", FILTERED_REPORTS, ids=lambda member: member.name)
def test_coverage_override_applies_to_filtered_table(catalog_filter):
    override = MAY_START, MAY_START + 99 * DAY
    batch = make_catalog(*FILTERED_REPORTS[catalog_filter], coverage_override=override)
    (claim,) = infer_coverage(batch).claims
    assert (claim.start, claim.end) == override


def test_selection_catalog_claims_nothing():
    inference = infer_coverage(
        make_catalog(*make_reports(0, 1), catalog_type=CatalogType.SELECTION)
    )
    assert inference.claims == []
    assert inference.catalog_filter is CatalogFilter.NOTABLE_FLARES


def test_live_swpc_catalog_without_regions_is_rejected():
    reports = [(*report[:2], None) for report in make_reports(*range(10))]
    batch = make_catalog(*reports, catalog=Catalog.SWPC, catalog_type=CatalogType.LIVE)
    with pytest.raises(IncompleteCatalogError, match="40"):
        infer_coverage(batch)


def test_inference_is_independent_of_satellite_report_order():
    batch = make_catalog(*make_reports(0, 1), (MAY_START + HOUR, "C2.1", 1, "G18"))
    batch.flares.loc[batch.flares["satellite"] == "G18", "start_time"] = MAY_START
    assert infer_coverage(replace(batch, flares=batch.flares[::-1])) == infer_coverage(batch)


def test_year_with_unattributed_large_flares_covers_only_the_disk(database):
    previous_year = [(peak_time - 365 * DAY, *fields) for peak_time, *fields in make_reports(0)]
    previous_year += [(MAY_START - 365 * DAY + hour * HOUR, "M1.0", 1) for hour in range(2, 7)]
    unattributed = [(MAY_START + index * DAY + 4 * HOUR, "M1.4", None) for index in range(3)]
    store_batches(database, make_catalog(*previous_year, *make_reports(0, 1, 2), *unattributed))
    assert query_covered_days(database) == [0, 1, 2]
    assert query_covered_days(database, noaa_ar=2) == []
    previous_year_peak = query_scalar(database, "SELECT * FROM window_peak(2, '2023-05-02', 24)")
    assert previous_year_peak == 1e-6


def test_interval_of_rejected_row_is_not_covered(database):
    rejected_intervals = [(MAY_START + 1.2 * DAY, MAY_START + 1.3 * DAY)]
    batch = make_catalog(*make_reports(0, 1, 2), rejected_intervals=rejected_intervals)
    store_batches(database, batch)
    assert query_covered_days(database) == [0, 2]
