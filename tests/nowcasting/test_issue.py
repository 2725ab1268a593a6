"""Live nowcasts and nowcasts on demand, with the shipped model on simulated flares."""

import numpy as np
import pytest
from psycopg.errors import IntegrityError

from flarecast_ops.core.time import DAY, MINUTE, to_utc
from flarecast_ops.nowcasting.issue import compute_nowcast, issue_live_nowcasts, warm_up_nowcasts
from flarecast_ops.nowcasting.nowcast import PREDICTION_COLUMNS
from flarecast_ops.nowcasting.replay import replay_nowcasts
from flarecast_ops.nowcasting.repository import find_latest_nowcast, load_nowcasts
from tests.support.flux import store_flux_frame
from tests.support.helpers import query_frame, query_scalar, run_sql
from tests.support.nowcasts import simulate_flare

START = to_utc("2025-03-01 10:00")
PEAK = START + 90 * MINUTE
FLARE = simulate_flare(START, 2e-4)


def store_until(database, time, series=FLARE):
    store_flux_frame(database, series[series["observed_at"] <= time])


def compute_at(database, time):
    with database.read_transaction() as session:
        return compute_nowcast(session, time, time + 2 * DAY)


def test_live_nowcast_is_stored_once(database):
    store_until(database, PEAK)
    issued = issue_live_nowcasts(database, PEAK + 4 * MINUTE)
    with database.read_transaction() as session:
        assert find_latest_nowcast(session, PEAK + 4 * MINUTE) == issued[-1]
    assert (issued[-1].observed_at, issued[-1].inputs) == (PEAK, "both_channels")
    assert issue_live_nowcasts(database, PEAK + 5 * MINUTE) == []


def test_nowcast_issued_over_ten_minutes_late_is_a_replay(database):
    store_until(database, PEAK)
    modes = {
        nowcast.observed_at: nowcast.mode
        for nowcast in issue_live_nowcasts(database, PEAK + 10 * MINUTE)
    }
    assert (modes[PEAK - MINUTE], modes[PEAK]) == ("replay", "live")


@pytest.mark.parametrize("stored_minutes", [0, 60])
def test_empty_or_quiet_flux_issues_nothing(database, stored_minutes):
    if stored_minutes:
        store_flux_frame(database, FLARE[:stored_minutes])
    assert issue_live_nowcasts(database, START + 60 * MINUTE) == []


def test_issuing_does_not_wait_for_the_write_lock(database):
    store_until(database, PEAK)
    with database.write_transaction():
        warm_up_nowcasts(database, PEAK)
        assert issue_live_nowcasts(database, PEAK)[-1].has_predictions


def test_replay_equals_live_nowcasts_issued_minute_by_minute(database):
    for offset in range(-7, 3):
        store_until(database, PEAK + offset * MINUTE)
        issue_live_nowcasts(database, PEAK + offset * MINUTE)
    store_flux_frame(database, FLARE)
    day = START.floor("D")
    replay_nowcasts(database, day, day, day + DAY)
    rows = query_frame(database, "SELECT * FROM nowcast_outcome").set_index(["mode", "observed_at"])
    live = rows.loc["live", list(PREDICTION_COLUMNS)]
    assert len(live) >= 10
    np.testing.assert_allclose(rows.loc["replay"].loc[live.index, live.columns], live, rtol=1e-9)


@pytest.mark.parametrize(
    "statement", ["DELETE FROM nowcast", "UPDATE nowcast SET flux = flux", "TRUNCATE nowcast"]
)
def test_live_record_is_permanent(database, statement):
    store_until(database, PEAK)
    issue_live_nowcasts(database, PEAK)
    with pytest.raises(IntegrityError):
        run_sql(database, statement)


def test_missing_short_channel_falls_back_with_a_notice(database):
    store_until(database, PEAK, FLARE.assign(short_observed_flux=np.nan, observed_flux=np.nan))
    nowcast = issue_live_nowcasts(database, PEAK)[-1]
    assert nowcast.inputs == "long_channel"
    assert nowcast.notice
    assert nowcast.recovery_minutes_p50 > 5


@pytest.mark.parametrize(("day", "has_model"), [("2025-01-01", False), ("2025-01-02", True)])
def test_shipped_model_serves_from_2_january_2025(database, day, has_model):
    store_flux_frame(database, simulate_flare(day, 2e-4))
    nowcast = issue_live_nowcasts(database, to_utc(day) + 90 * MINUTE)[-1]
    assert (nowcast.p_x1, nowcast.notice is None) == ((1, True) if has_model else (None, False))


def test_classes_come_from_the_corrected_flux(database):
    store_until(database, PEAK, FLARE.assign(flux=0.49 * FLARE["flux"]))
    nowcast = issue_live_nowcasts(database, PEAK)[-1]
    assert (nowcast.goes_class, nowcast.p_m5) == ("M9.8", 1)
    assert nowcast.p_x1 < 1


@pytest.mark.parametrize(
    ("offset", "expected_phase"), [(-40, "quiet"), (-3, "rising"), (5, "decaying"), (140, "quiet")]
)
def test_any_stored_minute_has_a_phase_and_predictions(database, offset, expected_phase):
    store_flux_frame(database, FLARE)
    warm_up_nowcasts(database, PEAK)
    nowcast = compute_at(database, PEAK + offset * MINUTE)
    assert nowcast.phase == expected_phase
    assert (nowcast.p_m1 < 0.05) if expected_phase == "quiet" else (nowcast.p_m1 == 1)
    assert query_scalar(database, "SELECT count(*) FROM nowcast") == 0


def test_later_flux_does_not_change_a_nowcast(database):
    time = PEAK - 5 * MINUTE
    store_until(database, time)
    warm_up_nowcasts(database, time)
    expected = compute_at(database, time)
    store_flux_frame(database, FLARE)
    assert compute_at(database, time) == expected


def test_stale_flux_has_no_nowcast(database):
    store_until(database, START + 30 * MINUTE)
    assert compute_at(database, START + 40 * MINUTE).observed_at == START + 30 * MINUTE
    assert compute_at(database, START + 41 * MINUTE) is None


def test_live_nowcast_takes_precedence_over_a_replay(database):
    store_flux_frame(database, FLARE)
    live = issue_live_nowcasts(database, PEAK)[-1]
    replay_nowcasts(database, START.floor("D"), START.floor("D"), START + DAY)
    with database.read_transaction() as session:
        assert load_nowcasts(session, PEAK, PEAK + MINUTE) == [live]
    assert compute_at(database, PEAK) == live
