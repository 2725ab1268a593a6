"""What a new batch may overwrite, withdraw or revoke."""

import pytest

from flarecast_ops.core.batch import Catalog
from flarecast_ops.core.time import DAY
from flarecast_ops.ingestion.writer import open_observation_writer
from flarecast_ops.observations.withdrawals import IncompleteCatalogError
from tests.support.catalogs import (
    MAY_START,
    NO_COVERAGE,
    make_catalog,
    make_daily_report,
    make_reports,
    query_covered_days,
)
from tests.support.helpers import (
    make_flare_batch,
    make_summary_batch,
    query_rows,
    query_scalar,
    run_sql,
    store_batches,
)


def test_later_report_without_region_preserves_stored_region(database):
    original_reports = ("2024-05-10 06:54", "X3.9", 13664), ("2024-05-10 09:00", "C1.0", 13664)
    store_batches(database, make_flare_batch(*original_reports))
    revised_report = ("2024-05-10 06:54", "X4.0", None)
    store_batches(database, make_flare_batch(revised_report, coverage=("2024-05-10", "2024-05-11")))
    assert query_rows(database, "SELECT goes_class, noaa_ar FROM flare ORDER BY onset") == [
        ("X4.0", 13664),
        ("C1.0", 13664),
    ]


@pytest.mark.parametrize("report_count", [3, 0])
def test_truncated_daily_report_is_rejected(database, report_count):
    store_batches(database, make_daily_report(*make_reports(1)))
    with pytest.raises(IncompleteCatalogError), open_observation_writer(database) as writer:
        writer.write_batches([make_daily_report(*make_reports(1)[:report_count])])


def test_srs_summary_replaces_imported_table_and_deletes_unlisted_region(database):
    table = make_summary_batch("2024-05-10", (13663, 80, 300), (13664, 30, 900), origin="table")
    srs = make_summary_batch("2024-05-10", (13664, 34, 1090))
    for batch in (table, srs, table):
        store_batches(database, batch)
    assert query_rows(database, "SELECT noaa_ar, area FROM region_day") == [(13664, 1090)]
    assert query_rows(database, "SELECT DISTINCT noaa_ar FROM region_history") == [(13664,)]


def test_spotless_summaries_count_as_changes_only_once(database):
    summaries = [make_summary_batch(MAY_START + index * DAY) for index in range(7)]
    assert store_batches(database, *summaries) == {"spotless days": 7}
    assert store_batches(database, *summaries) == {}


def test_coverage_override_replaces_earlier_claims_of_same_catalog(database):
    reports = [
        ("2024-01-05 10:00", "C1.0", 1),
        ("2024-01-06 10:00", "B2.0", 2),
        ("2024-12-05 10:00", "C3.0", 3),
    ]
    query = "SELECT extract(day FROM sum(upper(s) - lower(s))) FROM coverage, unnest(spans) s"
    for override, expected_day_count in (
        (None, 3),  # the gap from January to December is unconfirmed
        ((MAY_START, MAY_START + 9 * DAY), 9),
        (NO_COVERAGE, None),
    ):
        store_batches(database, make_catalog(*reports, coverage_override=override))
        assert query_scalar(database, query) == expected_day_count


def test_revoking_one_catalog_preserves_claims_of_another(database):
    store_batches(database, make_catalog(*make_reports(0, 1, 2)), make_catalog(*make_reports(2, 3)))
    store_batches(database, make_catalog(*make_reports(0, 1, 2), coverage_override=NO_COVERAGE))
    assert query_covered_days(database) == [2, 3]


@pytest.mark.parametrize("catalog", [Catalog.LIST, Catalog.DETECTOR])
def test_legacy_claims_are_revoked_only_by_coverage_override(database, catalog):
    store_batches(database, make_catalog(*make_reports(0, 1, 2)))
    run_sql(database, "UPDATE claim SET origin = 'unknown'")
    reports = make_reports(0, 1)
    store_batches(database, make_catalog(*reports, catalog=catalog))
    assert query_covered_days(database) == [0, 1, 2]

    store_batches(database, make_catalog(*reports, catalog=catalog, coverage_override=NO_COVERAGE))
    assert query_covered_days(database) == [2]
