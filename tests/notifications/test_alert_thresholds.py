from hypothesis import given
from hypothesis import strategies as st

from flarecast_ops.notifications.alert_thresholds import AlertTransition, evaluate_alert

DOCUMENTED_HYSTERESIS_RATIO = 0.7
alert_scenarios = given(
    thresholds=st.lists(st.floats(0.005, 0.99), min_size=1, max_size=3),
    probabilities=st.lists(st.floats(0, 1), max_size=30),
)


def evaluate_forecast(thresholds, active_threshold, probability):
    return evaluate_alert(
        thresholds, active_threshold, probability, has_required_inputs=True, is_reminder_due=False
    )


def iter_transitions(thresholds, probabilities):
    """Yield each probability, its transition, and the resulting active threshold."""
    active_threshold = None
    for probability in probabilities:
        transition, active_threshold = evaluate_forecast(thresholds, active_threshold, probability)
        yield probability, transition, active_threshold


@alert_scenarios
def test_alerts_and_all_clears_alternate(thresholds, probabilities):
    was_active = False
    for _, transition, active_threshold in iter_transitions(thresholds, probabilities):
        is_active = active_threshold is not None
        expected_transitions = {
            (False, False): {None},
            (False, True): {AlertTransition.ALERT},
            (True, True): {AlertTransition.ESCALATION, None},
            (True, False): {AlertTransition.ALL_CLEAR},
        }
        assert transition in expected_transitions[was_active, is_active]
        was_active = is_active


@alert_scenarios
def test_alert_is_active_at_threshold_and_inactive_below_hysteresis_band(thresholds, probabilities):
    for probability, _, active_threshold in iter_transitions(thresholds, probabilities):
        if active_threshold is None:
            assert probability < min(thresholds)
        else:
            assert probability >= DOCUMENTED_HYSTERESIS_RATIO * min(thresholds)


@alert_scenarios
def test_repeated_probability_produces_no_transition(thresholds, probabilities):
    for probability, _, active_threshold in iter_transitions(thresholds, probabilities):
        transition, _ = evaluate_forecast(thresholds, active_threshold, probability)
        assert transition is None
