"""Drift checks: recent inputs against the model's training data, and outcomes against its record.

All are pure functions. docs/drift.md explains the limits.
"""

import math
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.metrics import MIN_EVENT_COUNT, has_enough_events
from flarecast_ops.core.time import DAY
from flarecast_ops.features.sharp import SHARP_COLUMNS

INPUT_PERIOD = 7 * DAY
OUTCOME_PERIOD = 182 * DAY
#: The scopes and thresholds whose 24 h forecasts are checked.
CHECKED_PRODUCTS = (("disk", "C"), ("disk", "M"), ("region", "C"), ("region", "M"))

MIN_INPUT_DAYS = 5
#: The range of a week's median z-score. Features that follow the solar cycle fall further at a
#: minimum, when the model was trained mostly on active years.
_MAX_Z_SCORE = 4.5
_MIN_CYCLE_Z_SCORE = -7.5
_REGION_CYCLE_FEATURES = ("background", "disk_activity_48h", "log_total_area", "typical_size")
#: Features that rise and fall together, whatever the cycle's phase, and the limit on the difference
#: of their z-scores. A mis-scaled input moves one of a pair.
_PAIR_LIMITS = {
    ("region", "log_area", "penumbra"): 1.6,
    ("region", "log_usflux", "log_area"): 1.8,
    ("region", "log_totusjh", "log_usflux"): 0.8,
    ("region", "log_totpot", "log_usflux"): 1.3,
    ("region", "log_absnjzh", "log_totusjh"): 2.0,
    ("region", "log_savncpp", "log_absnjzh"): 1.4,
    ("region", "r_value", "log_totusjh"): 1.9,
    ("disk", "log_xray_background", "disk_activity_48h"): 2.6,
}

#: Outcomes are grouped by week, since flares cluster. Intervals are three standard errors wide.
_BLOCK_DURATION = 7 * DAY
_MIN_BLOCK_COUNT = 6
_STANDARD_ERRORS = 3
#: Calibration has drifted if the whole interval of observed to expected events is past this ratio.
_MAX_EVENT_RATIO = 1.5
#: Skill has drifted if its whole interval is below this fraction of the model's record. The record
#: spans a solar cycle, which inflates it beside the skill within half a year.
_MIN_SKILL_FRACTION = 0.25


def compute_z_scores(features: pd.DataFrame, scope_models: Any) -> pd.DataFrame:
    """Standardize the columns of `features` that a scaler in the JSON `scope_models` was fitted to."""
    moments: dict[str, tuple[float, float]] = {}
    for scaler in _iter_scalers(scope_models):
        for name, mean, spread in zip(
            scaler["columns"], scaler["mean"], scaler["spread"], strict=True
        ):
            moments.setdefault(name, (mean, spread))
    return pd.DataFrame(
        {
            name: (features[name].astype(float) - mean) / spread
            for name, (mean, spread) in moments.items()
            if name in features
        },
        index=features.index,
    )


def _iter_scalers(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and "spread" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _iter_scalers(child)


def check_inputs(z_scores: Mapping[str, pd.DataFrame], day: date) -> list[DriftResult]:
    """Check each scope's z-scores of the last `INPUT_PERIOD`, which are indexed by day."""
    return [_check_scope_inputs(scope, frame, day) for scope, frame in z_scores.items()]


def _mask_repeated_patches(z_scores: pd.DataFrame) -> pd.DataFrame:
    """Keep each day's SHARP features only for the largest of the regions that share a patch.

    Those regions have copies of one record, which would otherwise dominate the day's median.
    """
    if not {"log_usflux", "log_share_of_patch"} <= set(z_scores):
        return z_scores
    z_scores = z_scores.sort_values("log_share_of_patch", ascending=False)
    is_repeated = z_scores.set_index("log_usflux", append=True).index.duplicated()
    names = [column.name for column in SHARP_COLUMNS if column.name in z_scores]
    return z_scores.assign(**{name: z_scores[name].mask(is_repeated) for name in names})


def _check_scope_inputs(scope: str, z_scores: pd.DataFrame, day: date) -> DriftResult:
    z_scores = _mask_repeated_patches(z_scores)
    pairs = {
        f"{feature} relative to {reference}": (z_scores[feature] - z_scores[reference], limit)
        for (pair_scope, feature, reference), limit in _PAIR_LIMITS.items()
        if pair_scope == scope and {feature, reference} <= set(z_scores)
    }
    all_scores = z_scores.assign(**{name: scores for name, (scores, _) in pairs.items()})
    daily_medians = all_scores.groupby(level=0).median()
    medians = daily_medians.median()[daily_medians.count() >= MIN_INPUT_DAYS]
    deviations = []
    for name, median in medians.items():
        low, high = -_MAX_Z_SCORE, _MAX_Z_SCORE
        if name in pairs:
            low, high = -pairs[name][1], pairs[name][1]
        elif scope == "disk" or name in _REGION_CYCLE_FEATURES:
            low = _MIN_CYCLE_Z_SCORE
        if not low <= median <= high:
            deviations.append(f"{name} ({median:+.1f})")
    if medians.empty:
        text = f"Fewer than {MIN_INPUT_DAYS} of the last {INPUT_PERIOD.days} days have inputs."
    elif deviations:
        text = f"Outside the training range, in standard deviations: {', '.join(deviations)}."
    else:
        text = "Within the training range."
    is_drifting = None if medians.empty else bool(deviations)
    return DriftResult(
        name=f"{scope} inputs", kind="input", checked_on=day, drifting=is_drifting, text=text
    )


def check_outcomes(
    outcomes: pd.DataFrame, model_skill: Mapping[str, Mapping[str, float | None]], day: date
) -> list[DriftResult]:
    """Check the calibration and skill of each of `CHECKED_PRODUCTS`.

    Args:
        outcomes: The last `OUTCOME_PERIOD`: valid_from, scope, threshold, probability, observed.
        model_skill: The model's out-of-fold Brier skill, by scope and threshold.
        day: The day of the check.
    """
    results = []
    for scope, threshold in CHECKED_PRODUCTS:
        cases = outcomes[(outcomes["scope"] == scope) & (outcomes["threshold"] == threshold)]
        probabilities, observed = cases["probability"], cases["observed"].astype(float)
        terms = {
            "cases": 1,
            "events": observed,
            "expected": probabilities,
            "variance": probabilities * (1 - probabilities),
            "error": (probabilities - observed) ** 2,
            "reference_error": (observed - observed.mean()) ** 2,
        }
        block_numbers = (cases["valid_from"].max() - cases["valid_from"]) // _BLOCK_DURATION
        blocks = pd.DataFrame(terms).groupby(block_numbers).sum()
        recorded_skill = model_skill.get(scope, {}).get(threshold)
        for kind, (is_drifting, text) in (
            ("calibration", _check_calibration(blocks)),
            ("skill", _check_skill(blocks, recorded_skill)),
        ):
            name = f"{scope} ≥{threshold} {kind}"
            results.append(
                DriftResult(name=name, kind=kind, checked_on=day, drifting=is_drifting, text=text)
            )
    return results


def _check_calibration(blocks: pd.DataFrame) -> tuple[bool | None, str]:
    event_count, expected_count = blocks["events"].sum(), blocks["expected"].sum()
    if len(blocks) < _MIN_BLOCK_COUNT or max(event_count, expected_count) < MIN_EVENT_COUNT:
        return None, "Too few events to check."
    ratio, standard_error = _estimate_ratio(blocks["events"], blocks["expected"])
    # With no events, the blocks alone would give an interval of zero width.
    margin = _STANDARD_ERRORS * max(
        standard_error, math.sqrt(blocks["variance"].sum()) / expected_count
    )
    is_drifting = ratio - margin > _MAX_EVENT_RATIO or ratio + margin < 1 / _MAX_EVENT_RATIO
    return is_drifting, f"{event_count:.0f} events, where {expected_count:.0f} were forecast."


def _check_skill(blocks: pd.DataFrame, recorded_skill: float | None) -> tuple[bool | None, str]:
    if recorded_skill is None:
        return None, "The model has no recorded skill."
    if len(blocks) < _MIN_BLOCK_COUNT or not has_enough_events(
        blocks["events"].sum(), blocks["cases"].sum()
    ):
        return None, "Too few events or non-events to check."
    error_ratio, standard_error = _estimate_ratio(blocks["error"], blocks["reference_error"])
    skill = 1 - error_ratio
    is_drifting = skill + _STANDARD_ERRORS * standard_error < _MIN_SKILL_FRACTION * recorded_skill
    return is_drifting, f"Brier skill {skill:.2f}; the model's record is {recorded_skill:.2f}."


def _estimate_ratio(numerators: pd.Series, denominators: pd.Series) -> tuple[float, float]:
    """Return the ratio of two sums over blocks, and its standard error by the delta method."""
    ratio = numerators.sum() / denominators.sum()
    residual_spread = np.std(numerators - ratio * denominators, ddof=1)
    return float(ratio), float(residual_spread * math.sqrt(len(numerators)) / denominators.sum())
