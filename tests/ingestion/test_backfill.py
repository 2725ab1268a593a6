import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.ingestion.backfill import ingest_chunks, plan_backfill
from tests.support.feeds import FAST_RETRY_POLICY
from tests.support.helpers import NOW
from tests.support.upstream import make_daypre_text, make_fixed_response


@pytest.fixture
def run_backfill(database, settings):
    def ingest_interval(product, start, end):
        with database.read_transaction() as session:
            chunks = plan_backfill(session, {product: (to_utc(start), to_utc(end))}, NOW)
        failures = ingest_chunks(database, settings(), chunks, NOW, retry_policy=FAST_RETRY_POLICY)
        return list(failures.values())

    return ingest_interval


def test_skips_days_before_first_day_of_product(upstream, run_backfill):
    upstream.faults["daypre"] = make_fixed_response(make_daypre_text("2013-12-23", []))
    assert run_backfill("swpc-forecasts", "2013-11-01", "2013-12-23") == []
    assert upstream.requests == ["/archive/daypre/2013/12/20131222daypre.txt"]


def test_continues_after_missing_files(run_backfill):
    failures = run_backfill("summaries", "2020-01-01", "2020-02-12")  # three chunks, all HTTP 404
    assert [failure.is_not_found for failure in failures] == [True] * 3
    assert not any(failure.is_error for failure in failures)


def test_skips_product_after_two_consecutive_errors(upstream, run_backfill):
    upstream.faults["archive"] = make_fixed_response("a body that mentions HTTP 404", 403)
    failures = run_backfill("summaries", "2020-01-01", "2020-02-12")
    assert [failure.is_error for failure in failures] == [True, True, False]
    assert not any(failure.is_not_found for failure in failures)
    assert len(upstream.requests) == 2
