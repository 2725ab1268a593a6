import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.flux import FLUX_COLUMNS, compute_flux_features
from tests.support.flux import make_readings, store_flux_frame

AS_OF = to_utc("2019-06-10 12:00")
FLUX_OFFSET = 2e-7


def make_varying_readings(as_of=AS_OF):
    """Build smoothly varying flux, from 4 days before `as_of` to 1 day after it."""
    minutes = np.arange(5 * 1440)
    return make_readings(as_of - 4 * DAY, 1e-6 * np.exp(np.sin(minutes / 50) + minutes / 5000))


def compute_features(readings, as_of=AS_OF):
    return compute_flux_features(pd.DatetimeIndex([as_of]), readings).iloc[0]


def load_level(database, as_of):
    with database.read_transaction() as session:
        return load_cases(session, pd.DatetimeIndex([as_of])).disk["flux_level"].item()


def test_features_match_rolling_statistics_with_missing_minutes():
    readings = make_varying_readings().sample(frac=0.9, random_state=0).sort_index()
    log_flux = np.log(readings.set_index("observed_at")["flux"].asfreq("min") + FLUX_OFFSET)

    def select_last(values, hours):
        return values[: AS_OF - 5 * MINUTE].iloc[-60 * hours :]

    level = select_last(log_flux, 24).mean()
    expected = {
        "flux_level": level,
        "flux_mean_1h": select_last(log_flux, 1).mean() - level,
        "flux_mean_24h": level - select_last(log_flux, 72).mean(),
        "flux_max_6h": select_last(log_flux, 6).max() - level,
        "flux_min_72h": select_last(log_flux, 72).min() - level,
        "flux_variability_6h": np.log(select_last(log_flux.diff(5).abs(), 6).mean() + 0.005),
    }
    assert compute_features(readings)[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("as_of", [AS_OF, AS_OF + pd.Timedelta(seconds=97)])
def test_readings_that_had_not_arrived_are_ignored(as_of):
    readings = make_varying_readings()
    arrived = readings[readings["observed_at"] <= as_of - 5 * MINUTE]
    expected = compute_features(arrived, as_of)
    assert expected.notna().all()
    assert compute_features(readings, as_of).equals(expected)


@pytest.mark.parametrize(
    ("gap_start", "gap_end", "is_available"),
    [
        pytest.param(20 * MINUTE, 0 * HOUR, True, id="slightly late"),
        pytest.param(40 * MINUTE, 0 * HOUR, False, id="stale"),
        pytest.param(3 * HOUR, 110 * MINUTE, True, id="earlier eclipse"),
        pytest.param(20 * HOUR, 10 * HOUR, False, id="long gap"),
        pytest.param(5 * DAY, 2 * DAY, False, id="short record"),
        pytest.param(5 * DAY, -2 * DAY, False, id="no readings"),
    ],
)
def test_features_are_all_present_or_all_missing(gap_start, gap_end, is_available):
    readings = make_varying_readings()
    is_gap = readings["observed_at"].between(AS_OF - gap_start, AS_OF - gap_end)
    is_present = compute_features(readings[~is_gap]).notna().to_dict()
    assert is_present == {column.name: is_available for column in FLUX_COLUMNS}


@pytest.mark.parametrize(
    ("flux_scale", "as_of", "factor"),
    [("true", AS_OF, 1), ("reported", AS_OF, 0.7), ("reported", AS_OF + 365 * DAY, 1)],
)
def test_flux_is_on_the_scale_of_the_flare_classes(new_database, flux_scale, as_of, factor):
    database, readings = new_database(flux_scale=flux_scale), make_varying_readings(as_of)
    store_flux_frame(database, readings)
    expected = compute_features(readings.assign(flux=factor * readings["flux"]), as_of)
    assert load_level(database, as_of) == pytest.approx(expected["flux_level"])


def test_uncorrected_channel_is_preferred(database):
    uncorrected = make_varying_readings()
    fluxes = uncorrected["flux"]
    store_flux_frame(database, uncorrected.assign(observed_flux=fluxes, flux=0.9 * fluxes))
    assert load_level(database, AS_OF) == pytest.approx(compute_features(uncorrected)["flux_level"])
