"""Verification scores as one DataFrame, for CSV output and the Python API."""

import math

import pandas as pd

from flarecast_ops.core.jackknife import Estimate
from flarecast_ops.verification.dataset import Period, ProductCases, VerificationSet
from flarecast_ops.verification.scoring import ScoreSet, compute_economic_value

_SCORE_NAMES = (
    "bss_within_years", "bss", "brier", "roc_area", "pod", "far", "tss", "hss",
    "rival_bss_within_years", "rival_bss", "bss_within_years_difference", "bss_difference",
    "rival_brier",
)  # fmt: skip


def build_score_frame(
    verification_sets: list[VerificationSet],
    by: Period | None = None,
    cost_loss: float | None = None,
) -> pd.DataFrame:
    """Build, for each period and product, a row for all its cases and a row for each reference.

    All but the Brier scores are NaN where `enough_events` is false. docs/verification.md lists the
    columns.
    """
    rows = []
    for verification_set in verification_sets:
        subsets = verification_set.split_by_period(by) if by else {"all": verification_set}
        for period, subset in subsets.items():
            for product in subset.products:
                key_columns = {"period": period} | _build_key_columns(subset, product)
                samples = {None: (product.score_set, product.cases)} | {
                    reference: (product.paired_scores[reference], cases)
                    for reference, cases in product.paired_cases.items()
                }
                for reference, (score_set, cases) in samples.items():
                    row = key_columns | {"rival": reference} | _build_score_columns(score_set)
                    if cost_loss:
                        row.update(_build_value_columns(score_set, cases, cost_loss))
                    rows.append(row)
    return pd.DataFrame(rows)


def _build_key_columns(
    verification_set: VerificationSet, product: ProductCases
) -> dict[str, object]:
    selection, window = verification_set.selection, product.window
    return {
        "forecaster": selection.forecaster,
        "mode": selection.mode,
        "schedule": "outlook" if window.lead_day > 1 else selection.schedule,
        "scope": product.scope,
        "threshold": product.threshold,
        "window_hours": window.hours,
        "lead_day": window.lead_day,
    }


def _build_score_columns(score_set: ScoreSet) -> dict[str, object]:
    row: dict[str, object] = {
        "cases": score_set.case_count,
        "events": score_set.event_count,
        "enough_events": score_set.has_skill_scores,
    }
    for name in _SCORE_NAMES:
        estimate = score_set.scores.get(name, Estimate(math.nan))
        row |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return row


def _build_value_columns(
    score_set: ScoreSet, cases: pd.DataFrame, cost_loss: float
) -> dict[str, float]:
    row: dict[str, float] = {}
    for prefix, column in (("", "probability"), ("rival_", "reference_probability")):
        values = (math.nan, math.nan, math.nan)
        if score_set.has_skill_scores and column in cases:
            result = compute_economic_value(
                cases[column].to_numpy(), cases["observed"].to_numpy(), cost_loss
            )
            values = (result.at_ratio, result.best_threshold, result.at_best_threshold)
        names = (f"{prefix}value", f"{prefix}best_level", f"{prefix}best_value")
        row.update(zip(names, values, strict=True))
    return row
