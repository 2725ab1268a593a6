import pandas as pd
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from flarecast_ops.core.batch import Batch, Catalog
from flarecast_ops.core.solar import DEFINITIVE_SERIES
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.query import execute_sql
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.history_table import refresh_history
from tests.support.helpers import (
    is_unchanged_by_rebuild,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    query_scalar,
    run_sql,
    store_batches,
)

FIRST_DAY = to_utc("2024-05-01")


def make_sharp_batch(observed_at, regions):
    record = {
        "series": DEFINITIVE_SERIES,
        "harpnum": 1,
        "observed_at": to_utc(observed_at),
        "noaa_ars": regions,
    }
    return Batch("test", sharp=pd.DataFrame([record]).astype({"noaa_ars": "str"}))


def load_region_features(database):
    as_of_times = pd.date_range(to_utc("2022-02-10"), periods=30, freq="h")
    with database.read_transaction() as session:
        return load_cases(session, as_of_times).regions


def test_sharp_record_adds_rows_for_each_region_in_the_patch_table(database):
    store_batches(database, make_sharp_batch("2024-05-01 07:36", regions=None))
    patches = pd.DataFrame({"harpnum": [1], "noaa_ars": ["13664,13668"]})
    store_batches(database, Batch("test", patches=patches))
    region_hours = query_rows(
        database, "SELECT noaa_ar, extract(hour FROM as_of) FROM region_history ORDER BY 1, 2"
    )
    assert region_hours == [(13664, 7), (13664, 8), (13668, 7), (13668, 8)]


def test_new_flare_updates_only_the_later_rows_of_its_region(database):
    summaries = [
        make_summary_batch(f"2024-05-0{day}", (13663, 0, 9), (13664, 0, 9)) for day in (2, 3, 4)
    ]
    store_batches(database, *summaries, make_flare_batch(coverage=("2024-05-01", "2024-05-05")))
    change_counts = store_batches(database, make_flare_batch(("2024-05-03 10:00", "C1.0", 13664)))
    expected_row_count = 13 + 24  # 11:00 to 23:00 on May 3, and all of May 4
    assert change_counts["history rows"] == expected_row_count


REGIONS = st.sampled_from([13663, 13664])
DAYS = st.integers(0, 4).map(lambda day_index: FIRST_DAY + day_index * DAY)


@st.composite
def draw_daily_catalog(draw):
    """Draw one catalog's flares for one day. A repeated draw revises and withdraws reports."""
    day = draw(DAYS)
    catalog = draw(st.sampled_from([Catalog.SWPC, Catalog.GOES, Catalog.HEK]))
    peak_times = st.sampled_from([11, 12, 600, 1439]).map(
        lambda minutes: day + pd.Timedelta(minutes=minutes)
    )
    reports = st.tuples(peak_times, st.sampled_from(["B2.0", "C5.0", "X1.0"]), st.none() | REGIONS)
    return make_flare_batch(
        *draw(st.lists(reports, max_size=3)),
        coverage=(day, day + DAY),
        catalog=catalog,
        is_authoritative=True,
    )


SUMMARY_BATCHES = st.builds(
    lambda day, regions: make_summary_batch(day, *((region, 0, 9) for region in regions)),
    DAYS,
    st.sets(REGIONS),
)
SHARP_BATCHES = st.builds(
    lambda day, hour, regions: make_sharp_batch(
        day + hour * HOUR - pd.Timedelta(seconds=37), regions
    ),
    DAYS,
    st.sampled_from([0, 1, 12]),
    st.sampled_from([None, "13663", "13663,13664"]),
)
BATCHES = st.one_of(draw_daily_catalog(), draw_daily_catalog(), SUMMARY_BATCHES, SHARP_BATCHES)


@hypothesis_settings(max_examples=6)
@given(batches=st.lists(BATCHES, min_size=4, max_size=12))
def test_incremental_updates_in_any_order_match_a_rebuild(database, batches):
    run_sql(
        database,
        "TRUNCATE flare, flare_report, summary, region_day, sharp, region_history, coverage, claim",
    )
    for batch in batches:
        store_batches(database, batch)
    assert is_unchanged_by_rebuild(database)


def test_features_are_read_from_the_table(replayed):
    run_sql(replayed, "UPDATE region_history SET activity_12h = 7 WHERE as_of >= '2022-02-10Z'")
    assert set(load_region_features(replayed)["activity_12h"]) == {7}


def test_features_computed_for_missing_rows_match_the_stored_values(replayed):
    stored_features = load_region_features(replayed)
    run_sql(replayed, "TRUNCATE region_history")
    pd.testing.assert_frame_equal(load_region_features(replayed), stored_features, check_exact=True)


def test_removing_coverage_updates_rows_within_the_lookback(database):
    store_batches(
        database,
        make_summary_batch("2024-05-20", (13664, 0, 9)),
        make_flare_batch(
            ("2024-05-19 12:00", "M1.0", 13664), coverage=("2024-04-01", "2024-05-21")
        ),
    )
    rate_query = "SELECT activity_120h FROM region_history WHERE as_of = '2024-05-20Z'"
    rate_before = query_scalar(database, rate_query)
    removed_interval = (to_utc("2024-05-01"), to_utc("2024-05-09"))
    with database.write_transaction() as session:
        execute_sql(session, "UPDATE coverage SET spans = spans - '{[2024-05-01Z, 2024-05-09Z)}'")
        changed_count = refresh_history(
            session, record_intervals=[], regions=[], coverage_intervals=[removed_interval]
        )
    assert changed_count == 24  # every hour of May 20
    assert query_scalar(database, rate_query) > rate_before  # the same flare, in less covered time
