"""Scores of nowcasts and of a reference on the same minutes, with 95% intervals by flare.

In each function, `cases` is indexed by `observed_at`. It has the columns of `classify_minutes`, the
outcomes `peak_flux` and `recovery_minutes`, the predictions, and the reference's predictions with
the prefix "rival_". Flares that are within 30 minutes of each other are resampled as one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import Estimate, GroupJackknife
from flarecast_ops.core.metrics import (
    MIN_EVENT_COUNT,
    compute_brier_skill,
    compute_contingency_table,
    compute_mean,
)
from flarecast_ops.core.time import MINUTE
from flarecast_ops.nowcasting.cases import assign_flare_groups
from flarecast_ops.nowcasting.nowcast import HORIZON, PROBABILITY_COLUMNS, RECOVERY_FLUX

PREFIXES = ("", "rival_")
WARNING_PROBABILITY = 0.5
_BOOTSTRAP_COUNT = 200
_UNKNOWN = Estimate(math.nan)

#: A score, the reference's score, and their difference.
Comparison = tuple[Estimate, Estimate, Estimate]


@dataclass(frozen=True)
class NowcastScore:
    name: str
    sample: str
    case_count: int
    #: For a probability, the flares that reached the class.
    flare_count: int
    #: NaN with fewer than MIN_EVENT_COUNT flares.
    estimates: Comparison = (_UNKNOWN, _UNKNOWN, _UNKNOWN)


def score_nowcasts(cases: pd.DataFrame, cost_loss: float | None = None) -> list[NowcastScore]:
    """Compute every score. `cost_loss` adds the relative economic value of the probabilities."""
    return [
        *_score_probabilities(cases, cost_loss),
        *_score_peak(cases),
        *_score_recovery(cases),
        *_score_warnings(cases, "p_m5"),
        *_score_warnings(cases, "p_x1"),
    ]


def select_probability_cases(cases: pd.DataFrame, column: str) -> pd.DataFrame:
    """Select the rising minutes below the class of `column`, and add their outcome as `event`."""
    level = PROBABILITY_COLUMNS[column]
    rows = cases[cases["is_rising"] & (cases["flux"] < level) & cases["peak_flux"].notna()]
    return rows.assign(event=(rows["peak_flux"] >= level).astype(float))


def get_class_name(column: str) -> str:
    return column.removeprefix("p_").upper()


def _count_flares(times: pd.DatetimeIndex) -> int:
    return int(assign_flare_groups(times, HORIZON).max(initial=0))


def _compare_means(
    groups: np.ndarray, values: list[FloatArray], metric: Callable[..., FloatArray] = compute_mean
) -> Comparison:
    jackknife = GroupJackknife(groups)
    forecaster, reference = (
        metric(case_values, sum_cases=jackknife.sum_cases) for case_values in values
    )
    estimate = jackknife.estimate_interval
    return estimate(forecaster), estimate(reference), estimate(forecaster - reference)


def _compare_medians(groups: np.ndarray, values: list[FloatArray]) -> Comparison:
    """Use a percentile bootstrap, because the jackknife is inconsistent for a median."""
    indices, labels = pd.factorize(groups)
    shares = np.full(len(labels), 1 / len(labels))
    counts = np.random.default_rng(0).multinomial(len(labels), shares, _BOOTSTRAP_COUNT)
    forecaster, reference = (
        np.array(
            [
                pd.Series(case_values.repeat(count[indices])).median()
                for count in (np.ones(len(labels), int), *counts)
            ]
        )
        for case_values in values
    )

    def build_estimate(medians: FloatArray) -> Estimate:
        low, high = pd.Series(medians[1:]).quantile([0.025, 0.975])
        return Estimate(float(medians[0]), low, high)

    return (
        build_estimate(forecaster),
        build_estimate(reference),
        build_estimate(forecaster - reference),
    )


def _build_score(
    name: str,
    sample: str,
    rows: pd.DataFrame,
    compute_values: Callable[[str], pd.Series],
    compare: Callable[[np.ndarray, list[FloatArray]], Comparison] = _compare_means,
    flare_count: int | None = None,
) -> NowcastScore:
    """Compare `compute_values(prefix)` for both PREFIXES, if `rows` has enough flares."""
    flare_count = _count_flares(rows.index) if flare_count is None else flare_count
    if flare_count < MIN_EVENT_COUNT:
        return NowcastScore(name, sample, len(rows), flare_count)
    values = [compute_values(prefix).to_numpy(float) for prefix in PREFIXES]
    estimates = compare(assign_flare_groups(rows.index, HORIZON), values)
    if name.endswith(("coverage", "pod", "far")):
        estimates = estimates[0].clip_bounds(0, 1), estimates[1].clip_bounds(0, 1), estimates[2]
    return NowcastScore(name, sample, len(rows), flare_count, estimates)


def _score_probabilities(cases: pd.DataFrame, cost_loss: float | None) -> Iterator[NowcastScore]:
    for column in PROBABILITY_COLUMNS:
        yield from _score_probability(select_probability_cases(cases, column), column, cost_loss)


def _score_probability(
    rows: pd.DataFrame, column: str, cost_loss: float | None
) -> Iterator[NowcastScore]:
    events = rows["event"].to_numpy()

    def build_score(name: str, metric: Callable[..., FloatArray]) -> NowcastScore:
        return _build_score(
            name,
            get_class_name(column),
            rows,
            lambda prefix: rows[prefix + column],
            lambda groups, values: _compare_means(groups, values, metric),
            _count_flares(rows.index[events == 1]),
        )

    yield build_score("bss", lambda values, **sums: compute_brier_skill(values, events, **sums))
    if cost_loss:
        yield build_score(
            "value",
            lambda values, **sums: compute_contingency_table(
                values >= cost_loss, events, **sums
            ).compute_relative_value(cost_loss),
        )


def _score_coverage(quantity: str, sample: str, rows: pd.DataFrame, suffix: str) -> NowcastScore:
    return _build_score(
        f"{quantity}_{suffix}_coverage",
        sample,
        rows,
        lambda prefix: rows[quantity] <= rows[f"{prefix}{quantity}_{suffix}"],
    )


def _score_peak(cases: pd.DataFrame) -> Iterator[NowcastScore]:
    def score_error(sample: str, rows: pd.DataFrame) -> NowcastScore:
        return _build_score(
            "peak_flux_error",
            sample,
            rows,
            lambda prefix: np.log10(rows[f"{prefix}peak_flux_p50"] / rows["peak_flux"]).abs(),
        )

    rising = cases[cases["is_rising"] & (cases["flux"] >= RECOVERY_FLUX)].dropna(subset="peak_flux")
    passing = rising[rising["previous_flux"] < RECOVERY_FLUX]
    for sample, rows in {"rising at M1 or above": rising, "on passing M1": passing}.items():
        yield score_error(sample, rows)
        yield _score_coverage("peak_flux", sample, rows, "p90")


def _score_recovery(cases: pd.DataFrame) -> Iterator[NowcastScore]:
    def score_error(sample: str, rows: pd.DataFrame) -> NowcastScore:
        return _build_score(
            "recovery_minutes_error",
            sample,
            rows,
            lambda prefix: (rows[f"{prefix}recovery_minutes_p50"] - rows["recovery_minutes"]).abs(),
            _compare_medians,
        )

    active = cases[cases["recovery_minutes"] > 0]
    is_after_peak = (
        (active["flux"] >= PROBABILITY_COLUMNS["p_m5"])
        & (active["flux"] < active["previous_flux"])
        & (active["previous_flux"] >= active["flux"].rolling("1h").max())
    )
    yield score_error("at M1 or above", active)
    yield score_error("after a peak of M5", active[is_after_peak])
    for suffix in ("p10", "p50", "p90"):
        yield _score_coverage("recovery_minutes", "at M1 or above", active, suffix)


def _score_warnings(cases: pd.DataFrame, column: str) -> Iterator[NowcastScore]:
    """Score warnings by flare. A crossing or a warning counts once, after 30 minutes without one."""
    sample, is_above = get_class_name(column), cases["flux"] >= PROBABILITY_COLUMNS[column]
    crossings = _select_first_minutes(cases[is_above])
    was_above = is_above.rolling(HORIZON, closed="both").sum() > 0
    candidates = select_probability_cases(cases[~was_above], column)
    lead_minutes, false_alarms = {}, {}
    for prefix in PREFIXES:
        warned = candidates[candidates[prefix + column] >= WARNING_PROBABILITY]
        false_alarms[prefix] = 1 - _select_first_minutes(warned)["event"]
        first_times = warned.index.to_series().reindex(crossings.index - HORIZON, method="bfill")
        leads = pd.Series((crossings.index - pd.DatetimeIndex(first_times)) / MINUTE)
        lead_minutes[prefix] = leads.where(leads > 0)
    warnings = pd.DataFrame(false_alarms).sort_index()
    yield _build_score(
        "warning_pod", sample, crossings, lambda prefix: lead_minutes[prefix].notna()
    )
    yield _build_score("warning_far", sample, warnings, lambda prefix: warnings[prefix])
    yield _build_score(
        "warning_lead_minutes", sample, crossings, lead_minutes.__getitem__, _compare_medians
    )


def _select_first_minutes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~pd.Index(assign_flare_groups(rows.index, HORIZON)).duplicated()]
