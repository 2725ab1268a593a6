from itertools import permutations

import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.forecasting.submissions import submit_forecasts
from flarecast_ops.ingestion.forecaster_names import ForecasterNameConflictError
from tests.support.helpers import NOW, query_rows, query_scalar, store_batches
from tests.support.peers import build_peer_batch

VALID_DAY = to_utc("2022-02-10")
VALID_SUBMISSION = pd.DataFrame({"valid_date": ["2022-02-10", "2022-02-11"], "p_m": 0.2})


@pytest.fixture
def submission(replayed):
    """Two probabilities for the disk, and one for a region."""
    noaa_ar = query_scalar(
        replayed, "SELECT min(noaa_ar) FROM region_day WHERE date = '2022-02-10'"
    )
    return pd.DataFrame(
        {
            "valid_date": "2022-02-10",
            "noaa_ar": [None, noaa_ar],
            "p_c": [0.9, 0.4],
            "p_m": [0.2, None],
        }
    )


def test_submission_is_stored_as_replay_with_outcomes(replayed, submission):
    assert submit_forecasts(replayed, "analyst", submission, NOW) == 3
    rows = query_rows(
        replayed,
        "SELECT a.mode, a.probability, a.observed = f.observed FROM forecast_outcome a JOIN "
        "forecast_outcome f USING (valid_from, scope, threshold, window_hours, lead_day) "
        "WHERE a.forecaster = 'analyst' AND f.forecaster = 'flarecast' "
        "AND a.noaa_ar IS NOT DISTINCT FROM f.noaa_ar ORDER BY 2",
    )
    assert rows == [("replay", probability, True) for probability in (0.2, 0.4, 0.9)]


def test_resubmission_replaces_only_matching_cases(replayed, submission):
    submit_forecasts(replayed, "analyst", submission, NOW)
    submit_forecasts(replayed, "analyst", submission[:1].assign(p_m=0.3), NOW)
    rows = query_rows(
        replayed,
        "SELECT scope, threshold, probability FROM forecast_outcome WHERE forecaster = 'analyst'",
    )
    assert sorted(rows) == [("disk", "C", 0.9), ("disk", "M", 0.3), ("region", "C", 0.4)]


@pytest.mark.parametrize("name", ["SWPC", "flarecast", "=cmd()"])
def test_reserved_or_malformed_name_is_rejected(database, name):
    with pytest.raises(UsageError) as error_info:
        submit_forecasts(database, name, VALID_SUBMISSION, NOW)
    assert name in str(error_info.value)
    assert query_scalar(database, "SELECT count(*) FROM track") == 0


@pytest.mark.parametrize(
    ("frame", "expected_reference"),
    [
        pytest.param(VALID_SUBMISSION.assign(p_m=[0.2, 20]), "Row 2.*p_m 20", id="out_of_range"),
        pytest.param(VALID_SUBMISSION.assign(p_m="high"), "p_m high", id="non_numeric"),
        pytest.param(VALID_SUBMISSION.assign(noaa_ar=[13664, 0.5]), "noaa_ar 0.5", id="bad_region"),
        pytest.param(
            VALID_SUBMISSION.assign(valid_date="2022-02-10"), "Row 2.*2022-02-10", id="duplicate"
        ),
        pytest.param(
            VALID_SUBMISSION.assign(valid_date=["2022-02-10", "2022-02-11T06:00"]),
            "2022-02-11T06:00",
            id="not_midnight",
        ),
        pytest.param(VALID_SUBMISSION.drop(columns="p_m"), "p_c, p_m", id="no_probability_column"),
        pytest.param(VALID_SUBMISSION[:0], "p_m", id="empty"),
        pytest.param(VALID_SUBMISSION.assign(p_x10=0.1), "p_x10", id="unknown_column"),
        pytest.param(VALID_SUBMISSION.iloc[:, [0, 1, 1]], "p_m", id="repeated_column"),
        pytest.param(VALID_SUBMISSION.assign(window_hours=36), "window_hours 36", id="window"),
        pytest.param(VALID_SUBMISSION.assign(lead_day="two"), "lead_day two", id="lead_day"),
        pytest.param(
            VALID_SUBMISSION.assign(lead_day=2, window_hours=48), "hours 48", id="long_outlook"
        ),
    ],
)
def test_invalid_submission_stores_nothing(database, frame, expected_reference):
    with pytest.raises(UsageError, match=expected_reference):
        submit_forecasts(database, "analyst", frame, NOW)
    assert query_scalar(database, "SELECT count(*) FROM track") == 0


def test_four_digit_region_is_expanded(database):
    frame = pd.DataFrame({"valid_date": "2024-05-14", "noaa_ar": [3665, 13664], "p_m": 0.2})
    submit_forecasts(database, "analyst", frame, NOW)
    assert query_rows(database, "SELECT noaa_ar FROM forecast ORDER BY 1") == [(13664,), (13665,)]


def test_window_and_lead_day_are_paired_with_the_same_product_of_the_service(replayed):
    frame = pd.DataFrame(
        {"valid_date": VALID_DAY, "window_hours": [48, None], "lead_day": [None, 2], "p_m": 0.2}
    )
    submit_forecasts(replayed, "analyst", frame, NOW)
    query = (
        "SELECT schedule, window_hours, lead_day, cases FROM head_to_head "
        "WHERE rival LIKE 'analyst%' ORDER BY 1"
    )
    assert query_rows(replayed, query) == [("daily", 48, 1, 1), ("outlook", 24, 2, 1)]


@pytest.mark.parametrize(
    ("delay", "lead_day", "expected_mode"),
    [
        (-5 * HOUR, 1, "live"),
        (3 * HOUR, 1, "live"),
        (3 * HOUR + MINUTE, 1, "replay"),
        (-5 * HOUR, 2, "replay"),
        (-DAY, 2, "live"),
    ],
)
def test_submission_is_live_only_by_its_deadline(database, delay, lead_day, expected_mode):
    frame = VALID_SUBMISSION[:1].assign(lead_day=lead_day)
    submit_forecasts(database, "analyst", frame, VALID_DAY + delay)
    assert query_scalar(database, "SELECT mode FROM forecast_outcome") == expected_mode


def test_live_submission_can_be_replaced_only_until_its_deadline(database):
    for delay_hours, probability in ((-5, 0.1), (-1, 0.2), (20, 0.9)):
        frame = VALID_SUBMISSION[:1].assign(p_m=probability)
        submit_forecasts(database, "analyst", frame, VALID_DAY + delay_hours * HOUR)
    rows = query_rows(database, "SELECT mode, probability FROM forecast_outcome ORDER BY 1")
    assert rows == [("live", 0.2), ("replay", 0.9)]


@pytest.mark.parametrize(
    ("first_kind", "second_kind"), list(permutations(["submit", "peer", "replay"], 2))
)
def test_name_belongs_to_its_first_kind_of_forecaster(replayed, first_kind, second_kind):
    store_by_kind = {
        "submit": lambda name: submit_forecasts(replayed, name, VALID_SUBMISSION, NOW),
        "peer": lambda name: store_batches(replayed, build_peer_batch([VALID_DAY], 0.5, name)),
        "replay": lambda name: replay_forecasts(
            replayed, VALID_DAY, VALID_DAY, NOW, retrain_yearly=False, name=name
        ),
    }
    store_by_kind[first_kind]("shadow")
    with pytest.raises(ForecasterNameConflictError):
        store_by_kind[second_kind]("Shadow")
