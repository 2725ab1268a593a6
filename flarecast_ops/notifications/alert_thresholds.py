"""The forecast alert state machine: probability thresholds, escalation and hysteresis."""

from collections.abc import Sequence
from enum import StrEnum

#: A threshold stays active until the probability falls below this fraction of it.
HYSTERESIS_RATIO = 0.7
#: Added for every subscriber, so that one low threshold still gives updates as the risk grows.
_ESCALATION_THRESHOLDS = (0.25, 0.5, 0.75, 0.9)
#: An escalation threshold applies only if it is this far above the subscriber's highest threshold.
_MIN_ESCALATION_STEP = 0.1


class AlertTransition(StrEnum):
    ALERT = "alert"
    ESCALATION = "escalation"
    REMINDER = "reminder"
    ALL_CLEAR = "all-clear"


def add_escalation_thresholds(probability_thresholds: Sequence[float]) -> list[float]:
    """Return the subscriber's thresholds and the applicable escalation thresholds, ascending."""
    min_escalation = round(max(probability_thresholds) + _MIN_ESCALATION_STEP, 6)
    escalations = (threshold for threshold in _ESCALATION_THRESHOLDS if threshold >= min_escalation)
    return [*sorted(probability_thresholds), *escalations]


def evaluate_alert(
    probability_thresholds: Sequence[float],
    active_threshold: float | None,
    probability: float,
    *,
    has_required_inputs: bool,
    is_reminder_due: bool,
) -> tuple[AlertTransition | None, float | None]:
    """Advance one alert's state for a new forecast.

    Args:
        probability_thresholds: The subscriber's own thresholds.
        active_threshold: The threshold of the active alert, or None if there is none.
        probability: The forecast probability.
        has_required_inputs: If False, the forecast can raise an alert but cannot lower or clear
            one, because it regresses towards climatology whatever the Sun's activity is.
        is_reminder_due: Whether an alert that stays active produces a reminder.

    Returns:
        The transition to notify the subscriber of, if any, and the new active threshold.
    """
    thresholds = add_escalation_thresholds(probability_thresholds)
    highest_reached = max(
        (threshold for threshold in thresholds if probability >= threshold), default=None
    )
    if active_threshold is None:
        return (AlertTransition.ALERT, highest_reached) if highest_reached else (None, None)
    if highest_reached and highest_reached > active_threshold:
        return AlertTransition.ESCALATION, highest_reached
    if has_required_inputs:
        still_active = [
            threshold
            for threshold in thresholds
            if threshold <= active_threshold and probability >= threshold * HYSTERESIS_RATIO
        ]
        if not still_active:
            return AlertTransition.ALL_CLEAR, None
        active_threshold = max(still_active)
    return (AlertTransition.REMINDER if is_reminder_due else None), active_threshold
