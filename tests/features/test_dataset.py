import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import DEFINITIVE_SERIES, NRT_SERIES
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.training_set import list_training_columns, load_training_set
from tests.support.helpers import make_flare_batch, make_summary_batch, store_batches
from tests.support.sharp import build_sharp_batch

AS_OF = to_utc("2024-05-10")
SUMMARIES = [
    make_summary_batch(day, (13664, 0, 290), (13668, 0, 90)) for day in ("2024-05-09", "2024-05-10")
]


def load_regions(database, as_of=AS_OF):
    with database.read_transaction() as session:
        return load_cases(session, pd.DatetimeIndex([as_of])).regions.set_index("noaa_ar")


def make_sharp_batch(age_hours, series=NRT_SERIES, regions="13664", **overrides):
    return build_sharp_batch([AS_OF - age_hours * HOUR], regions, series=series, **overrides)


@pytest.mark.parametrize(
    ("batch", "is_used"),
    [
        pytest.param(make_sharp_batch(2), False, id="within-latency"),
        pytest.param(make_sharp_batch(4.4), False, id="between-whole-hours"),
        pytest.param(make_sharp_batch(3), True, id="min-age"),
        pytest.param(make_sharp_batch(27), True, id="max-age"),
        pytest.param(make_sharp_batch(28), False, id="expired"),
        pytest.param(make_sharp_batch(5, usable=False), False, id="flagged-unusable"),
        pytest.param(make_sharp_batch(5, usflux=0.0), False, id="empty-patch"),
        pytest.param(make_sharp_batch(5, lon_fwt=75.0), False, id="near-limb"),
    ],
)
def test_sharp_record_is_used_only_if_valid_and_3_to_27_hours_old(database, batch, is_used):
    store_batches(database, *SUMMARIES, batch)
    assert pd.notna(load_regions(database).loc[13664, "sharp_age_hours"]) == is_used


def test_nrt_record_takes_precedence_over_a_newer_definitive_record(database):
    nrt_usflux = 3e22
    definitive_batch = make_sharp_batch(4, DEFINITIVE_SERIES, usflux=2e22)
    store_batches(database, *SUMMARIES, definitive_batch, make_sharp_batch(9, usflux=nrt_usflux))
    assert load_regions(database).loc[13664, "usflux"] == nrt_usflux


@pytest.mark.parametrize(("series", "is_used"), [(DEFINITIVE_SERIES, False), (NRT_SERIES, True)])
def test_only_nrt_records_are_used_on_the_first_listed_day(database, series, is_used):
    store_batches(database, SUMMARIES[1], make_sharp_batch(4, series))
    assert pd.notna(load_regions(database).loc[13664, "usflux"]) == is_used


def test_region_shares_a_patch_only_once_a_record_that_lists_it_is_available(database):
    shared_batch = make_sharp_batch(2, regions="13664,13668,13999")
    store_batches(database, *SUMMARIES, make_sharp_batch(4), shared_batch)
    shares_before = load_regions(database)["share_of_patch"]
    shares_after = load_regions(database, AS_OF + HOUR)["share_of_patch"]
    assert shares_before.dropna().to_dict() == {13664: 1}
    assert shares_after.to_dict() == {13664: 0.75, 13668: 0.25}


@pytest.mark.parametrize(("origin", "expected_regions"), [("srs", [1, 2]), ("table", [1])])
def test_regions_are_extrapolated_when_the_summary_is_missing(database, origin, expected_regions):
    large, small, near_west_limb = (1, 10, 100), (2, 10, 90), (3, 80, 500)
    store_batches(
        database, make_summary_batch("2024-05-09", large, small, near_west_limb, origin=origin)
    )
    regions = load_regions(database)
    assert regions.index.tolist() == expected_regions
    assert regions.loc[1, "longitude"] == pytest.approx(10 + 13.2)  # one day's rotation
    assert regions.loc[1, "summary_age_hours"] == 24


@pytest.fixture
def database_covered_until_as_of(database):
    batch = make_flare_batch(("2024-05-09 20:00", "M1.0", 13664), coverage=("2024-03-01", AS_OF))
    store_batches(database, *SUMMARIES, batch)
    return database


def test_short_coverage_gap_preserves_flare_rates(database_covered_until_as_of):
    current = load_regions(database_covered_until_as_of).loc[13664]
    stale = load_regions(database_covered_until_as_of, AS_OF + 5 * HOUR).loc[13664]
    assert current["flares_age_hours"] == 0
    assert stale["flares_age_hours"] == 5
    assert stale["activity_12h"] == pytest.approx(current["activity_12h"])


def test_long_coverage_gap_makes_flare_rates_missing(database_covered_until_as_of):
    regions = load_regions(database_covered_until_as_of, AS_OF + 9 * HOUR)
    assert pd.isna(regions.loc[13664, "activity_12h"])


def test_xray_background_is_used_for_two_days_from_the_end_of_its_day(database):
    # With the offset of 0.05e-6, these fluxes become 1e-6 and 2e-6.
    backgrounds = pd.DataFrame({"date": [AS_OF - 2 * DAY, AS_OF - DAY], "flux": [0.95e-6, 1.95e-6]})
    store_batches(database, Batch("test", background=backgrounds.assign(true_scale=True)))
    expected_flux_by_hour = {-1: 1e-6, 0: 2e-6, 48: 2e-6, 49: np.nan}
    as_of_times = pd.DatetimeIndex([AS_OF + hours * HOUR for hours in expected_flux_by_hour])
    with database.read_transaction() as session:
        disk = load_cases(session, as_of_times).disk
    np.testing.assert_allclose(
        np.exp(disk["log_xray_background"]), list(expected_flux_by_hour.values())
    )
    assert disk["xray_growth"][:2].tolist() == pytest.approx([0, np.log(2)])


@pytest.fixture
def database_with_outcomes(database):
    """Return a database with a C2 flare at +2 h, an M5 flare at +30 h, and coverage to +60 h."""
    batch = make_flare_batch(
        (AS_OF + 2 * HOUR, "C2.0", 13664),
        (AS_OF + 30 * HOUR, "M5.0", 13664),
        coverage=(AS_OF - DAY, AS_OF + 60 * HOUR),
    )
    store_batches(database, *SUMMARIES, batch)
    return database


def test_outcome_is_the_peak_flux_within_each_covered_window(database_with_outcomes):
    with database_with_outcomes.read_transaction() as session:
        disk = load_cases(session, pd.DatetimeIndex([AS_OF]), include_outcomes=True).disk
    expected_peaks = {
        "1h": 0,
        **dict.fromkeys(["3h", "6h", "12h", "24h"], 2e-6),
        **dict.fromkeys(["48h", "day2"], 5e-5),
        **dict.fromkeys(["72h", "day3"], np.nan),
    }
    np.testing.assert_equal(
        disk.filter(like="peak_next_").iloc[0].to_dict(),
        {f"peak_next_{window}": peak for window, peak in expected_peaks.items()},
    )


def test_training_set_has_the_declared_columns_and_binary_labels(database_with_outcomes):
    with database_with_outcomes.read_transaction() as session:
        training_set = load_training_set(session, AS_OF, AS_OF)
    assert list(training_set) == [column.spec.name for column in list_training_columns("region")]
    expected = {
        "noaa_ar": [13664, 13668],
        "flared_m_24h": [0, 0],
        "flared_m5_48h": [1, 0],
        "flared_x_48h": [0, 0],
        "flared_c_72h": [np.nan, np.nan],
    }
    np.testing.assert_equal(training_set[list(expected)].to_dict("list"), expected)
