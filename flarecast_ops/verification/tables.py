"""Verification scores as tables of text, for the terminal and the HTML report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.jackknife import Estimate
from flarecast_ops.core.solar import BASELINES, SWPC
from flarecast_ops.rendering.formatting import describe_insufficient_sample, format_forecaster_name
from flarecast_ops.verification.dataset import Period, ProductCases, VerificationSet, get_date_range
from flarecast_ops.verification.scoring import ScoreSet, compute_economic_value, is_multi_year
from flarecast_ops.verification.summary import (
    DEVELOPMENT_PERIOD_NOTE,
    REFERENCE_DESCRIPTIONS,
    overlaps_development_period,
)

_SAMPLE_SIZE_HEADER = "Events / cases"
_DEFAULT_FORMAT = "z.2f"
_SCORE_FORMATS = {
    "brier": ".4f",
    "rival_brier": ".4f",
    "bss_difference": "+z.3f",
    "bss_within_years_difference": "+z.3f",
}


@dataclass(frozen=True)
class ScoreTable:
    title: str
    note: str
    headers: list[str]
    rows: list[list[str]]


def format_estimate(estimate: Estimate | None, format_spec: str = _DEFAULT_FORMAT) -> str:
    """Format a score with its interval, such as `0.31 (0.24 to 0.37)`."""
    if estimate is None or math.isnan(estimate.value):
        return "–"
    value = f"{estimate.value:{format_spec}}"
    if math.isnan(estimate.low):
        return value
    return f"{value} ({estimate.low:{format_spec}} to {estimate.high:{format_spec}})"


def _format_cells(score_set: ScoreSet, score_names: list[str]) -> list[str]:
    """Format the sample size, followed by one cell for each of `score_names`.

    The first score is a skill. If it is withheld, its cell gives the reason.
    """
    cells = [
        format_estimate(score_set.scores.get(name), _SCORE_FORMATS.get(name, _DEFAULT_FORMAT))
        for name in score_names
    ]
    if cells and not score_set.has_skill_scores:
        cells[0] = describe_insufficient_sample(score_set.event_count, score_set.case_count)
    return [f"{score_set.event_count:,} / {score_set.case_count:,}", *cells]


def _build_table(
    title: str, note: str, score_headers: dict[str, str], score_sets: Mapping[str, ScoreSet]
) -> ScoreTable:
    rows = [
        [label, *_format_cells(score_set, list(score_headers))]
        for label, score_set in score_sets.items()
    ]
    return ScoreTable(title, note, ["Forecast", _SAMPLE_SIZE_HEADER, *score_headers.values()], rows)


def _has_multi_year_product(verification_set: VerificationSet) -> bool:
    return any(is_multi_year(product.cases) for product in verification_set.products)


def _format_pair_label(product: ProductCases, reference: str) -> str:
    """Name the pair, with its own dates if the reference lacks the product's first or last day."""
    label = f"{product.name} v {format_forecaster_name(reference)}"
    first_day, last_day = date_range = get_date_range(product.paired_cases[reference])
    if date_range == get_date_range(product.cases):
        return label
    return f"{label}, {first_day} to {last_day}"


def build_probability_table(
    verification_set: VerificationSet, title: str = "Probabilities"
) -> ScoreTable:
    """Tabulate each product's Brier skill, Brier score and ROC area."""
    note = (
        "Skill is Brier skill: 1 is perfect, and 0 is always forecasting the event rate. The Brier "
        "score is the mean squared error. ROC area is how often an event got a higher probability "
        "than a non-event."
    )
    skill_headers = {"bss": "Skill"}
    if _has_multi_year_product(verification_set):
        skill_headers = {"bss_within_years": "Skill within years", "bss": "Pooled"}
        note += (
            " Within years, the rate is each year's own. Pooling the years also rewards knowing the "
            "phase of the solar cycle, which inflates every forecaster's score."
        )
    return _build_table(
        title,
        note,
        skill_headers | {"brier": "Brier score", "roc_area": "ROC area"},
        {product.name: product.score_set for product in verification_set.products},
    )


def build_comparison_table(
    verification_set: VerificationSet, references: list[str], title: str
) -> ScoreTable:
    """Tabulate each product's paired skill against each of `references`."""
    score_headers = {
        "bss_within_years": "Skill",
        "rival_bss_within_years": "Reference",
        "bss_within_years_difference": "Difference",
    }
    notes = [
        "Each pair is scored on only the cases that both forecast. A difference is significant if "
        "its interval excludes 0. A lower Brier score is better."
    ]
    if _has_multi_year_product(verification_set):
        score_headers["bss_within_years"] = "Skill within years"
        score_headers["bss_difference"] = "Pooled difference"
    score_headers |= {"brier": "Brier score", "rival_brier": "Reference's Brier"}
    notes += [REFERENCE_DESCRIPTIONS[name] for name in references if name in REFERENCE_DESCRIPTIONS]
    score_sets = {
        _format_pair_label(product, reference): score_set
        for product in verification_set.products
        for reference, score_set in product.paired_scores.items()
        if reference in references
    }
    return _build_table(title, " ".join(notes), score_headers, score_sets)


def _build_warning_table(verification_set: VerificationSet) -> ScoreTable:
    return _build_table(
        "Yes/no warnings",
        "POD is the fraction of events with a warning, and FAR the fraction of warnings that were "
        "false. TSS is POD minus the fraction of non-events with a warning. HSS is accuracy relative "
        "to random forecasts. TSS and HSS are 1 when perfect, and 0 for random forecasts.",
        {"pod": "POD", "far": "FAR", "tss": "TSS", "hss": "HSS"},
        {
            product.name: product.score_set
            for product in verification_set.products
            if product.cases["warning"].notna().all()
        },
    )


def _build_all_clear_table(verification_set: VerificationSet) -> ScoreTable:
    rows = []
    for product in verification_set.products:
        cases = product.cases[product.cases["warning"] == 0]
        if product.scope == "disk" and len(cases):
            sample_size = f"{cases['observed'].sum():,.0f} / {len(cases):,}"
            means = (f"{cases[column].mean():.1%}" for column in ("probability", "observed"))
            rows.append([product.name, sample_size, *means])
    return ScoreTable(
        "All-clear windows",
        "Windows with no full-disk warning. Each event is a missed flare.",
        ["Forecast", _SAMPLE_SIZE_HEADER, "Mean forecast", "Event rate"],
        rows,
    )


def build_overall_tables(
    verification_set: VerificationSet, first_flare_scores: Mapping[str, ScoreSet]
) -> list[ScoreTable]:
    """Build the tables for the whole period, omitting those without rows."""
    references = dict.fromkeys(
        reference for product in verification_set.products for reference in product.paired_cases
    )
    baselines = [name for name in references if name in BASELINES]
    other_forecasters = [name for name in references if name != SWPC and name not in BASELINES]
    tables = [
        build_comparison_table(verification_set, [SWPC], "Against SWPC"),
        build_probability_table(verification_set),
        build_comparison_table(verification_set, other_forecasters, "Against other forecasters"),
        build_comparison_table(verification_set, baselines, "Against baselines"),
        _build_warning_table(verification_set),
        _build_table(
            "A region's first flare",
            "Only regions that had not yet flared at the threshold: the hardest cases.",
            {"bss_within_years": "Skill", "roc_area": "ROC area", "pod": "POD", "far": "FAR"},
            first_flare_scores,
        ),
        _build_all_clear_table(verification_set),
    ]
    return [table for table in tables if table.rows]


def build_period_tables(
    verification_set: VerificationSet, period: Period, *, simulated: bool
) -> list[ScoreTable]:
    """Build one table for each product, with a row for each period and its first reference's skill."""
    subsets = verification_set.split_by_period(period)
    development_labels = {
        label
        for label, subset in subsets.items()
        if overlaps_development_period(subset, simulated=simulated)
    }
    tables = []
    for product in verification_set.products:
        reference = next(iter(product.paired_cases), None)
        headers = [period.capitalize(), _SAMPLE_SIZE_HEADER, "Skill", "Brier score", "HSS"]
        note = "Skill is Brier skill, and HSS scores the yes/no warning. Both are 1 when perfect."
        if reference:
            headers += [f"{format_forecaster_name(reference)}'s skill", "Difference"]
            note += " The last two columns are on the cases that both forecast."
        rows = [
            [
                f"{label}*" if label in development_labels else label,
                *_format_period_cells(period_product, reference),
            ]
            for label, subset in subsets.items()
            for period_product in subset.products
            if period_product.name == product.name
        ]
        note += f" * {DEVELOPMENT_PERIOD_NOTE}" if development_labels else ""
        tables.append(ScoreTable(f"{product.name} by {period}", note, headers, rows))
    return tables


def _format_period_cells(product: ProductCases, reference: str | None) -> list[str]:
    cells = _format_cells(product.score_set, ["bss", "brier", "hss"])
    if reference is None:
        return cells
    if reference not in product.paired_cases or not product.score_set.has_skill_scores:
        return [*cells, "", ""]
    paired_cells = _format_cells(product.paired_scores[reference], ["rival_bss", "bss_difference"])
    return cells + paired_cells[1:]


def build_value_table(
    verification_set: VerificationSet, cost_loss: float, period: Period | None
) -> ScoreTable:
    """Tabulate each product's relative economic value, on all its cases and on paired cases.

    The reference is the selection's, or SWPC if it has none.
    """
    references = verification_set.selection.references or (SWPC,)
    subsets = verification_set.split_by_period(period) if period else {"": verification_set}
    rows = []
    for period_label, subset in subsets.items():
        for product in subset.products:
            samples = {product.name: (product.score_set, product.cases)}
            for reference in references:
                if reference in product.paired_cases:
                    samples[_format_pair_label(product, reference)] = (
                        product.paired_scores[reference],
                        product.paired_cases[reference],
                    )
            rows += [
                [
                    f"{period_label} {label}".strip(),
                    *_format_value_cells(score_set, cases, cost_loss),
                ]
                for label, (score_set, cases) in samples.items()
            ]
    ratio = f"{100 * cost_loss:g}%"
    return ScoreTable(
        f"Value when protecting costs {ratio} of the loss",
        "1 is the saving with a perfect forecast, and 0 is the better of always and never "
        f"protecting. Acting whenever the probability reaches {ratio} needs no hindsight. The best "
        "threshold is chosen on these same cases, so its value is optimistically biased.",
        [
            "Forecast",
            _SAMPLE_SIZE_HEADER,
            f"Value at {ratio}",
            "At best",
            f"Reference at {ratio}",
            "Reference at best",
        ],
        rows,
    )


def _format_value_cells(score_set: ScoreSet, cases: pd.DataFrame, cost_loss: float) -> list[str]:
    """Format the sample size, two cells for the forecaster, and two for the reference."""
    if not score_set.has_skill_scores:
        return _format_cells(score_set, [""] * 4)
    cells = _format_cells(score_set, [])
    for column in ("probability", "reference_probability"):
        if column not in cases:
            return [*cells, "", ""]
        value = compute_economic_value(
            cases[column].to_numpy(), cases["observed"].to_numpy(), cost_loss
        )
        has_threshold = not math.isnan(value.best_threshold)
        threshold = f"{100 * value.best_threshold:.3g}%" if has_threshold else "no threshold"
        cells += [f"{value.at_ratio:z.2f}", f"{value.at_best_threshold:.2f} (at {threshold})"]
    return cells
