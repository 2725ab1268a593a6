import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.monitoring.drift import check_inputs, check_outcomes, compute_z_scores
from flarecast_ops.monitoring.drift_job import update_drift
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.site.overview_pages import render_site_verification_page
from flarecast_ops.web.metrics import render_metrics
from tests.support.helpers import NOW, run_sql

MODEL_SKILL = {"region": {"M": 0.3}}


def simulate_outcomes(event_factor=1.0, day_count=180, mean_probability=0.1, is_shuffled=False):
    """Five regions a day, whose events occur at `event_factor` times their forecast probability."""
    generator = np.random.default_rng(1)
    probabilities = generator.beta(0.25, 0.25 * (1 / mean_probability - 1), 5 * day_count)
    observed = generator.uniform(size=len(probabilities)) < event_factor * probabilities
    return pd.DataFrame(
        {
            "valid_from": pd.date_range(end=NOW, periods=day_count).repeat(5),
            "scope": "region",
            "threshold": "M",
            "probability": probabilities,
            "observed": generator.permutation(observed) if is_shuffled else observed,
        }
    )


@pytest.mark.parametrize(
    ("options", "expected_calibration", "expected_skill"),
    [
        ({}, False, False),
        ({"event_factor": 0}, True, None),
        ({"event_factor": 6}, True, False),
        ({"is_shuffled": True}, False, True),
        ({"event_factor": 0, "day_count": 30}, None, None),
        ({"event_factor": 0, "mean_probability": 0.002}, None, None),
        ({"day_count": 0}, None, None),
    ],
    ids=[
        "calibrated",
        "no events",
        "more events",
        "no resolution",
        "one month",
        "solar minimum",
        "empty",
    ],
)
def test_outcome_checks(options, expected_calibration, expected_skill):
    results = check_outcomes(simulate_outcomes(**options), MODEL_SKILL, NOW.date())
    drifting = {result.name: result.drifting for result in results}
    assert drifting["region ≥M calibration"] == expected_calibration
    assert drifting["region ≥M skill"] == expected_skill


@pytest.mark.parametrize(
    ("daily_values", "expected_drifting"),
    [
        ({"log_area": [2] * 7, "penumbra": [2] * 7}, False),
        ({"log_area": [2] * 7, "penumbra": [0] * 7}, True),
        ({"log_area": [9, 9, 0, 0, 0, 0, 0], "penumbra": [0] * 7}, False),
        ({"meanshr": [-6] * 7}, True),
        ({"background": [-6] * 7}, False),
        ({"meanshr": [9, 9, 9, 9, None, None, None]}, None),
    ],
    ids=[
        "large regions",
        "scaled area",
        "two outliers",
        "out of range",
        "solar minimum",
        "four days",
    ],
)
def test_input_check(daily_values, expected_drifting):
    z_scores = pd.DataFrame(daily_values, index=pd.date_range(end=NOW, periods=7), dtype=float)
    (result,) = check_inputs({"region": z_scores}, NOW.date())
    assert result.drifting == expected_drifting


@pytest.mark.parametrize(
    ("outlier_usflux", "expected_drifting"),
    [([2.0, 2.0, 2.0], False), ([2.0, 2.1, 2.2], True)],
    ids=["one patch of three regions", "three patches"],
)
def test_regions_that_share_a_patch_count_once(outlier_usflux, expected_drifting):
    day_scores = {
        "log_usflux": [0.0, 0.1, *outlier_usflux],
        "log_share_of_patch": 0.0,
        "log_absnjzh": [0.0, 0.0, 2.0, 2.0, 2.0],
        "log_savncpp": 0.0,
    }
    days = pd.date_range(end=NOW, periods=7)
    z_scores = pd.concat(pd.DataFrame(day_scores, index=[day] * 5) for day in days)
    (result,) = check_inputs({"region": z_scores}, NOW.date())
    assert result.drifting == expected_drifting


def test_z_scores_use_the_models_scaler():
    models = [
        {"stage": {"scaler": {"columns": ["a", "unused"], "mean": [10, 0], "spread": [2, 1]}}}
    ]
    z_scores = compute_z_scores(pd.DataFrame({"a": [14, 9], "other": [1, 1]}), models)
    assert z_scores.to_dict("list") == {"a": [2, -0.5]}


def test_mis_scaled_area_is_reported_within_a_week_and_mailed_once(
    replayed, mailbox, settings, monkeypatch
):
    monkeypatch.setenv("FLARECAST_OPERATOR_EMAIL", "operator@example.org")
    days = pd.date_range(to_utc("2022-04-01"), periods=14)
    first_scaled_day = days[7]
    run_sql(replayed, f"UPDATE region_day SET area = area * 100 WHERE date >= '{first_scaled_day}'")

    drift_days = []
    for day in days:
        now = day + HOUR
        issue_forecast(replayed, day, now)
        if any(result.drifting for result in update_drift(replayed, settings(), now)):
            drift_days.append(day)
        send_queued_messages(replayed, settings(), lambda now=now: now)

    assert first_scaled_day <= drift_days[0] < first_scaled_day + 5 * DAY
    (message,) = mailbox.messages
    assert "log_area" in message.get_content()
    with replayed.read_transaction() as session:
        status = check_health(session, settings(), now)
        metrics = render_metrics(session, settings(), now).decode()
        page = render_site_verification_page(replayed, session, days[-1])
    assert "region inputs" in [result.name for result in status.drift if result.drifting]
    assert 'flarecast_drift{check="region inputs"} 1.0' in metrics
    assert "log_area" in page


def test_new_installation_has_no_drift_result(service):
    assert service.run_live_cycle() == []
    results = update_drift(service.database, service.settings, service.now())
    assert results and {result.drifting for result in results} == {None}
