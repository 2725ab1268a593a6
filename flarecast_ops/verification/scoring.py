"""Scores of a set of cases with 95% confidence intervals, and relative economic value."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import Estimate, GroupJackknife, assign_jackknife_groups
from flarecast_ops.core.metrics import (
    compute_brier_score,
    compute_brier_skill,
    compute_contingency_by_threshold,
    compute_contingency_table,
    compute_stratified_brier_skill,
    has_enough_events,
)

#: With a smaller count in any cell of the contingency table, the intervals of the warning scores
#: fall short of their nominal coverage.
_MIN_CELL_COUNT = 5
#: A shorter full-disk sample has too few whole rotations for an interval.
_MIN_DISK_INTERVAL_DAYS = 120


@dataclass(frozen=True)
class ScoreSet:
    case_count: int
    event_count: int
    #: Keyed by CSV column name. Without enough events and non-events, it has only Brier scores.
    scores: dict[str, Estimate]

    @property
    def has_skill_scores(self) -> bool:
        return has_enough_events(self.event_count, self.case_count)


@dataclass(frozen=True)
class RelativeEconomicValue:
    """1 for a perfect forecast, and 0 for the better of always and never protecting."""

    #: The value of protecting whenever the probability reaches the cost/loss ratio.
    at_ratio: float
    #: The probability threshold with the highest in-sample value; NaN if no value is positive.
    best_threshold: float
    at_best_threshold: float


def _count_days_spanned(cases: pd.DataFrame) -> int:
    return (cases["valid_from"].max() - cases["valid_from"].min()).days + 1


def is_multi_year(cases: pd.DataFrame) -> bool:
    """Return whether the cases span more than a year, so that pooled skill is inflated."""
    return _count_days_spanned(cases) > 366


def score_cases(cases: pd.DataFrame) -> ScoreSet:
    """Compute the probabilistic scores, and the warning scores if every case has a `warning`.

    Args:
        cases: Columns `noaa_ar`, `valid_from`, `probability`, `warning` and `observed`.
    """
    probability, events = cases["probability"].to_numpy(), cases["observed"].to_numpy()
    if not has_enough_events(events.sum(), len(events)):
        brier_scores = _compute_brier_scores(cases, brier="probability")
        return ScoreSet(len(events), int(events.sum()), brier_scores)
    jackknife = _build_jackknife(cases)
    scores = {
        name: estimate_skill(jackknife, replicates, events)
        for name, replicates in _compute_skill_replicates(jackknife, cases, "probability").items()
    }
    scores |= _estimate_fractions(
        jackknife,
        brier=compute_brier_score(probability, events, sum_cases=jackknife.sum_cases),
        roc_area=jackknife.compute_roc_auc(probability, events),
    )
    if cases["warning"].notna().all():
        scores |= score_warnings(jackknife, cases["warning"].to_numpy(), events)
    return ScoreSet(len(events), int(events.sum()), scores)


def score_paired_cases(cases: pd.DataFrame) -> ScoreSet:
    """Compute the Brier skill of `probability` and `reference_probability`, and the difference."""
    events = cases["observed"].to_numpy()
    scores = _compute_brier_scores(cases, brier="probability", rival_brier="reference_probability")
    if not has_enough_events(events.sum(), len(events)):
        return ScoreSet(len(events), int(events.sum()), scores)
    jackknife = _build_jackknife(cases)
    reference_skills = _compute_skill_replicates(jackknife, cases, "reference_probability")
    for name, skill in _compute_skill_replicates(jackknife, cases, "probability").items():
        scores[name] = estimate_skill(jackknife, skill, events)
        scores[f"rival_{name}"] = estimate_skill(jackknife, reference_skills[name], events)
        scores[f"{name}_difference"] = jackknife.estimate_interval(skill - reference_skills[name])
    return ScoreSet(len(events), int(events.sum()), scores)


def _compute_brier_scores(cases: pd.DataFrame, **columns: str) -> dict[str, Estimate]:
    """Compute the Brier score of each probability column, with no interval; none without cases."""
    events = cases["observed"].to_numpy()
    return {
        name: Estimate(float(compute_brier_score(cases[column].to_numpy(), events)))
        for name, column in columns.items()
        if len(cases)
    }


def _build_jackknife(cases: pd.DataFrame) -> GroupJackknife:
    is_disk = cases["noaa_ar"].isna().all()
    if is_disk and _count_days_spanned(cases) < _MIN_DISK_INTERVAL_DAYS:
        return GroupJackknife(np.zeros(len(cases)))  # A single group yields no interval.
    return GroupJackknife(assign_jackknife_groups(cases))


def _compute_skill_replicates(
    jackknife: GroupJackknife, cases: pd.DataFrame, column: str
) -> dict[str, FloatArray]:
    probability, events = cases[column].to_numpy(), cases["observed"].to_numpy()
    within_years = pooled = compute_brier_skill(probability, events, sum_cases=jackknife.sum_cases)
    if is_multi_year(cases):
        years = cases["valid_from"].dt.year.to_numpy()
        within_years = compute_stratified_brier_skill(
            probability, events, years, sum_cases=jackknife.sum_cases
        )
    return {"bss_within_years": within_years, "bss": pooled}


def _estimate_fractions(jackknife: GroupJackknife, **replicates: FloatArray) -> dict[str, Estimate]:
    return {
        name: jackknife.estimate_interval(values).clip_bounds(0, 1)
        for name, values in replicates.items()
    }


def estimate_skill(
    jackknife: GroupJackknife, skill_replicates: FloatArray, events: FloatArray
) -> Estimate:
    """Estimate Brier skill, with the upper bound corrected for rare events.

    With rare events, skill comes from the few that are well predicted. A sample without them has a
    low score and an underestimated variance, so the upper bound is extended by the contribution of
    half a correctly predicted event.
    """
    estimate = jackknife.estimate_interval(skill_replicates)
    minority_count = max(min(events.sum(), (1 - events).sum()), 1)
    correction = 0.5 * (1 - estimate.value) / minority_count
    return replace(estimate, high=estimate.high + correction).clip_bounds(-np.inf, 1)


def score_warnings(
    jackknife: GroupJackknife, warnings: FloatArray, events: FloatArray
) -> dict[str, Estimate]:
    """Score binary warnings. A perfect forecast scores 0 for `far`, and 1 for the others."""
    table = compute_contingency_table(warnings, events, sum_cases=jackknife.sum_cases)
    scores = _estimate_fractions(
        jackknife,
        pod=table.pod,
        far=table.far,
        precision=table.precision,
        accuracy=table.accuracy,
        balanced_accuracy=table.balanced_accuracy,
    )
    scores["tss"] = jackknife.estimate_interval(table.tss).clip_bounds(-1, 1)
    scores["hss"] = jackknife.estimate_interval(table.hss).clip_bounds(-1, 1)
    cells = (table.hits, table.misses, table.false_alarms, table.correct_negatives)
    if min(cell[0] for cell in cells) < _MIN_CELL_COUNT:
        return {name: Estimate(estimate.value) for name, estimate in scores.items()}
    return scores


def compute_economic_value(
    probability: FloatArray, events: FloatArray, cost_loss: float
) -> RelativeEconomicValue:
    """Compute relative economic value for a user whose cost of protecting is `cost_loss` × loss."""
    at_ratio = float(compute_value_curve(probability, events, np.array([cost_loss]))[0])
    thresholds, table = compute_contingency_by_threshold(probability, events)
    values = table.compute_relative_value(cost_loss)
    best_index = int(np.argmax(values))
    if values[best_index] < 1e-9:
        return RelativeEconomicValue(at_ratio, np.nan, 0.0)
    return RelativeEconomicValue(at_ratio, float(thresholds[best_index]), float(values[best_index]))


def compute_value_curve(
    probability: FloatArray, events: FloatArray, cost_loss_ratios: FloatArray
) -> FloatArray:
    """Compute, for each ratio, the value of protecting whenever the probability reaches it."""
    is_protected = (probability[:, None] >= cost_loss_ratios).astype(float)
    table = compute_contingency_table(is_protected, events[:, None])
    return table.compute_relative_value(cost_loss_ratios)
