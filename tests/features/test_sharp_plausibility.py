"""Implausible SHARP records count as absent in the cases, and are named in the notices."""

import pandas as pd
import pytest

from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES, REQUIRED_KEYWORDS
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.features.dataset import build_input_notices, load_cases
from flarecast_ops.features.sharp_plausibility import SharpRejection, check_plausibility
from tests.support.helpers import make_summary_batch, store_batches
from tests.support.sharp import PLAUSIBLE_KEYWORDS, build_sharp_batch, scale_keywords

AS_OF = to_utc("2024-05-10")


def get_times(first_age_hours, last_age_hours=3):
    return pd.date_range(AS_OF - first_age_hours * HOUR, AS_OF - last_age_hours * HOUR, freq="h")


def check_batches(*batches, spot_area=300.0):
    records = pd.concat([batch.sharp for batch in batches], ignore_index=True)
    return check_plausibility(records.assign(spot_area=spot_area))


def store_summaries(database, *regions, day_count=6):
    days = pd.date_range(end=AS_OF, periods=day_count).strftime("%Y-%m-%d")
    store_batches(database, *(make_summary_batch(day, *regions) for day in days))


def load_cases_at(database, *as_of_times):
    with database.read_transaction() as session:
        return load_cases(session, pd.DatetimeIndex(as_of_times))


@pytest.mark.parametrize("factor", [0, -1, 1e-4, 1e3])
@pytest.mark.parametrize("keyword", [*REQUIRED_KEYWORDS, "meanshr", "meangbt", "meangbz"])
def test_one_corrupt_keyword_is_rejected_without_preceding_records(keyword, factor):
    batch = build_sharp_batch([AS_OF], **scale_keywords(factor, [keyword]))
    assert check_batches(batch, spot_area=600.0).notna().all()


def test_missing_area_and_optional_keywords_fail_no_check():
    batch = build_sharp_batch([AS_OF], meanshr=float("nan"), totusjz=float("nan"))
    assert check_batches(batch, spot_area=float("nan")).isna().all()


@pytest.mark.parametrize(
    "overrides", [scale_keywords(0.22), scale_keywords(5), {"r_value": 0.0}], ids=str
)
def test_sudden_change_is_rejected_and_its_neighbours_are_not(overrides):
    rejections = check_batches(
        build_sharp_batch(get_times(12, 5)),
        build_sharp_batch(get_times(4, 4), **overrides),
        build_sharp_batch(get_times(3)),
    )
    assert rejections.dropna().to_dict() == {8: SharpRejection.CHANGE}


def test_emerging_patch_may_grow_tenfold():
    rejections = check_batches(
        build_sharp_batch(get_times(12, 5), **scale_keywords(0.02) | {"r_value": 0.0}),
        build_sharp_batch(get_times(4), **scale_keywords(0.2)),
        spot_area=20.0,
    )
    assert rejections.isna().all()


@pytest.mark.parametrize("factor", [1e-3, 1e-2, 0.1, 10, 1e3])
@pytest.mark.parametrize("series", [NRT_SERIES, DEFINITIVE_SERIES])
def test_feed_misscaled_for_days_stays_rejected_until_it_recovers(database, series, factor):
    areas = {13001: 300, 13002: 150, 13003: 20}
    store_summaries(database, *((noaa_ar, 0, area) for noaa_ar, area in areas.items()))
    for noaa_ar, area in areas.items():
        patch = {"regions": str(noaa_ar), "series": series, "harpnum": noaa_ar}
        store_batches(
            database,
            build_sharp_batch(get_times(100), **patch, **scale_keywords(factor * area / 300)),
            build_sharp_batch(get_times(2, 2), **patch, **scale_keywords(area / 300)),
        )
    ages = load_cases_at(database, AS_OF, AS_OF + HOUR).regions["sharp_age_hours"]
    assert ages.fillna(-1).tolist() == [-1, -1, -1, 3, 3, 3]


def test_preceding_record_replaces_an_implausible_one_with_a_notice(database):
    store_summaries(database, (13664, 0, 300))
    store_batches(
        database,
        build_sharp_batch(get_times(8, 5)),
        build_sharp_batch(get_times(4), totusjh=0.0, totpot=0.0),
    )
    cases = load_cases_at(database, AS_OF - 2 * HOUR, AS_OF)
    assert cases.regions["sharp_age_hours"].tolist() == [3, 5]
    assert (cases.regions["totusjh"] == PLAUSIBLE_KEYWORDS["totusjh"]).all()
    has_notice = ["13664" in " ".join(notices) for notices in build_input_notices(cases)]
    assert has_notice == [False, True]


def test_record_is_checked_against_a_summary_that_came_after_it(database):
    store_summaries(database, (13664, 0, 900), day_count=1)
    store_batches(database, build_sharp_batch(get_times(5, 5), **scale_keywords(0.01)))
    (region,) = load_cases_at(database, AS_OF).regions.itertuples()
    assert pd.isna(region.usflux) and region.sharp_rejection == SharpRejection.AREA


def test_later_observations_and_batch_boundaries_change_no_result(database):
    store_summaries(database, (13664, 0, 300))
    store_batches(
        database,
        build_sharp_batch(get_times(70, 41)),
        build_sharp_batch(get_times(40), **scale_keywords(0.22)),
    )
    as_of_times = get_times(40, 0)[::5]
    expected = pd.concat(
        [load_cases_at(database, as_of).regions for as_of in as_of_times], ignore_index=True
    )
    assert 0 < expected["sharp_rejection"].count() < len(expected)
    store_batches(
        database,
        make_summary_batch(f"{AS_OF + DAY:%Y-%m-%d}", (13664, 13, 2500)),
        build_sharp_batch(get_times(2, -30), **scale_keywords(8)),
    )
    pd.testing.assert_frame_equal(load_cases_at(database, *as_of_times).regions, expected)
