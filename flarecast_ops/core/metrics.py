"""Forecast verification metrics. The views in sql/views/ are tested against these functions.

`probability` and `events` have one case per row; any further axes are preserved. An event is 1 and
a non-event is 0. Cases with a NaN event or forecast are excluded. An undefined metric is NaN.

Each metric is a function of sums over cases, which the `sum_cases` argument computes. Pass
`GroupJackknife.sum_cases` to evaluate a metric on all jackknife resamples in one call.
scikit-learn's scoring functions evaluate one sample at a time and reject NaN, so they cannot.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flarecast_ops.core.arrays import FloatArray

CaseSum = Callable[[FloatArray], FloatArray]

#: With fewer events or non-events, sampling noise dominates a score, and it is not displayed.
MIN_EVENT_COUNT = 10
#: The columns of the SQL view `score` that are withheld below that count.
SKILL_COLUMNS = (
    "pod", "far", "precision", "accuracy", "balanced_accuracy", "tss", "hss", "best_tss", "bss",
    "roc_area",
)  # fmt: skip


def has_enough_events(event_count: int, case_count: int) -> bool:
    """Return whether there are at least `MIN_EVENT_COUNT` events and as many non-events."""
    return min(event_count, case_count - event_count) >= MIN_EVENT_COUNT


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """Divide element-wise, returning NaN where `denominator` is 0."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def _sum_all_cases(values: FloatArray) -> FloatArray:
    return values.sum(axis=0)


def compute_mean(values: FloatArray, *, sum_cases: CaseSum = _sum_all_cases) -> FloatArray:
    """Compute the mean over cases, ignoring NaN."""
    is_valid = ~np.isnan(values)
    total = sum_cases(np.where(is_valid, values, 0.0))
    return divide_or_nan(total, sum_cases(is_valid.astype(float)))


def compute_brier_score(
    probability: FloatArray, events: FloatArray, *, sum_cases: CaseSum = _sum_all_cases
) -> FloatArray:
    """Compute the mean of (probability − event)², from 0 (perfect) to 1 (Brier 1950)."""
    return compute_mean((probability - events) ** 2, sum_cases=sum_cases)


def compute_brier_skill(
    probability: FloatArray, events: FloatArray, *, sum_cases: CaseSum = _sum_all_cases
) -> FloatArray:
    """Compute 1 − Brier / (ō(1 − ō)): 1 is perfect, and 0 equals forecasting the event rate ō."""
    event_rate = compute_mean(np.where(np.isnan(probability), np.nan, events), sum_cases=sum_cases)
    brier_score = compute_brier_score(probability, events, sum_cases=sum_cases)
    return 1 - divide_or_nan(brier_score, event_rate * (1 - event_rate))


def compute_stratified_brier_skill(
    probability: FloatArray,
    events: FloatArray,
    periods: np.ndarray,
    *,
    sum_cases: CaseSum = _sum_all_cases,
) -> FloatArray:
    """Compute Brier skill against each period's own event rate.

    Skill that is pooled over a solar cycle also rewards predicting that solar maximum has more
    events than solar minimum, and can exceed the skill of every single year (Hamill & Juras 2006).
    Stratifying by period removes that effect.

    Args:
        probability: The forecasts, as a one-dimensional array.
        events: The outcomes, with the same shape.
        periods: The period label of each case, such as its year.
        sum_cases: The function that sums over cases.
    """
    squared_errors = (probability - events) ** 2
    is_valid = ~np.isnan(squared_errors)
    reference_error = np.zeros(())
    for period in np.unique(periods):
        in_period = is_valid & (periods == period)
        case_count = sum_cases(in_period.astype(float))
        event_count = sum_cases(np.where(in_period, events, 0.0))
        period_error = divide_or_nan(event_count * (case_count - event_count), case_count)
        reference_error = reference_error + np.nan_to_num(period_error)
    return 1 - divide_or_nan(sum_cases(np.where(is_valid, squared_errors, 0.0)), reference_error)


@dataclass(frozen=True)
class ContingencyTable:
    """Counts of binary warnings against outcomes. All four arrays have the same shape."""

    hits: FloatArray
    misses: FloatArray
    false_alarms: FloatArray
    correct_negatives: FloatArray

    @property
    def event_count(self) -> FloatArray:
        return self.hits + self.misses

    @property
    def non_event_count(self) -> FloatArray:
        return self.false_alarms + self.correct_negatives

    @property
    def warning_count(self) -> FloatArray:
        return self.hits + self.false_alarms

    @property
    def case_count(self) -> FloatArray:
        return self.event_count + self.non_event_count

    @property
    def pod(self) -> FloatArray:
        """Probability of detection: the fraction of events with a warning."""
        return divide_or_nan(self.hits, self.event_count)

    @property
    def pofd(self) -> FloatArray:
        """Probability of false detection: the fraction of non-events with a warning."""
        return divide_or_nan(self.false_alarms, self.non_event_count)

    @property
    def far(self) -> FloatArray:
        """False alarm ratio: the fraction of warnings without an event."""
        return divide_or_nan(self.false_alarms, self.warning_count)

    @property
    def precision(self) -> FloatArray:
        return divide_or_nan(self.hits, self.warning_count)

    @property
    def accuracy(self) -> FloatArray:
        return divide_or_nan(self.hits + self.correct_negatives, self.case_count)

    @property
    def balanced_accuracy(self) -> FloatArray:
        return (self.pod + 1 - self.pofd) / 2

    @property
    def tss(self) -> FloatArray:
        """True skill statistic, POD − POFD, from −1 to 1 (Peirce 1884)."""
        return self.pod - self.pofd

    @property
    def hss(self) -> FloatArray:
        """Heidke skill score: accuracy relative to a random forecast, from −1 to 1 (Heidke 1926)."""
        determinant = self.hits * self.correct_negatives - self.false_alarms * self.misses
        no_warning_count = self.misses + self.correct_negatives
        return divide_or_nan(
            2 * determinant,
            self.event_count * no_warning_count + self.warning_count * self.non_event_count,
        )

    def compute_relative_value(self, cost_loss: float | FloatArray) -> FloatArray:
        """Compute the relative economic value of protecting at each warning (Richardson 2000).

        Args:
            cost_loss: The cost of protecting, where the loss from an unprotected event is 1.

        Returns:
            1 for a perfect forecast, and 0 for the cheaper of always and never protecting.
        """
        expense = self.warning_count * cost_loss + self.misses
        baseline_expense = np.minimum(self.case_count * cost_loss, self.event_count)
        perfect_expense = self.event_count * cost_loss
        return divide_or_nan(baseline_expense - expense, baseline_expense - perfect_expense)


def compute_contingency_table(
    warnings: FloatArray, events: FloatArray, *, sum_cases: CaseSum = _sum_all_cases
) -> ContingencyTable:
    """Count the four combinations of `warnings` and `events`, which are 1 or 0 for each case."""

    def count_cases(*, warning: int, event: int) -> FloatArray:
        return sum_cases(((warnings == warning) & (events == event)).astype(float))

    return ContingencyTable(
        hits=count_cases(warning=1, event=1),
        misses=count_cases(warning=0, event=1),
        false_alarms=count_cases(warning=1, event=0),
        correct_negatives=count_cases(warning=0, event=0),
    )


def compute_contingency_by_threshold(
    probability: FloatArray, events: FloatArray
) -> tuple[FloatArray, ContingencyTable]:
    """Compute the contingency table for every probability threshold.

    Args:
        probability: The forecasts, as a one-dimensional array.
        events: The outcomes. A fractional value counts as that fraction of an event.

    Returns:
        The distinct probabilities in descending order, and for each the counts that result from
        warning at or above it.
    """
    # Imported here, because every layer imports this module and scikit-learn is slow to load.
    from sklearn.metrics import confusion_matrix_at_thresholds

    is_valid = ~np.isnan(probability + events)
    if not is_valid.any():  # scikit-learn rejects empty input
        empty = np.empty(0)
        return empty, ContingencyTable(empty, empty, empty, empty)
    probability, events = probability[is_valid], events[is_valid]
    # Each case is passed twice, as a weighted event and a weighted non-event.
    correct_negatives, false_alarms, misses, hits, thresholds = confusion_matrix_at_thresholds(
        y_true=np.repeat([1, 0], len(events)),
        y_score=np.tile(probability, 2),
        sample_weight=np.concatenate([events, 1 - events]),
    )
    return thresholds, ContingencyTable(hits, misses, false_alarms, correct_negatives)


def compute_roc_auc(table: ContingencyTable) -> FloatArray:
    """Compute the area under the ROC curve: 1 is perfect, and 0.5 is a random forecast.

    Args:
        table: Counts whose last axis is the probability threshold in descending order, as
            `compute_contingency_by_threshold` returns them.
    """
    pod_steps, pofd_steps = np.diff(table.pod, prepend=0), np.diff(table.pofd, prepend=0)
    return (pofd_steps * (table.pod - pod_steps / 2)).sum(axis=-1)
