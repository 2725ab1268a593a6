"""The verification report: a skill summary, followed by score tables and charts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.metrics import (
    compute_brier_skill,
    compute_contingency_by_threshold,
    has_enough_events,
)
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.db.database import Session
from flarecast_ops.rendering.charts import Axis, Chart, Line
from flarecast_ops.rendering.formatting import format_forecaster_name
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.verification.dataset import (
    CASE_KEY,
    Period,
    ProductCases,
    VerificationSet,
    score_first_flares,
)
from flarecast_ops.verification.reliability import (
    Binning,
    build_reliability_chart,
    build_reliability_line,
)
from flarecast_ops.verification.scoring import compute_value_curve, is_multi_year
from flarecast_ops.verification.summary import (
    DEVELOPMENT_PERIOD_NOTE,
    REPLAY_CAVEAT,
    SkillSummary,
    overlaps_development_period,
    summarize_verification_set,
)
from flarecast_ops.verification.tables import (
    ScoreTable,
    build_overall_tables,
    build_period_tables,
    build_value_table,
)

INTERVALS_NOTE = (
    "Ranges are 95% intervals, from leaving out each region in turn, or each 27-day block for the "
    "full disk. The disk has none from under 120 days."
)
_BINNING = Binning(
    edges=[0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1.01], min_case_count=10
)
#: A reference is plotted only if it forecast at least this fraction of the product's cases.
_MIN_PAIRED_FRACTION = 0.9


@dataclass(frozen=True)
class ReportSection:
    """The report's content for one verification set."""

    verification_set: VerificationSet
    summary: SkillSummary | None
    notes: list[str]
    tables: list[ScoreTable]

    @property
    def title(self) -> str:
        selection = self.verification_set.selection
        author = "" if selection.forecaster == FLARECAST else f" by {selection.forecaster}"
        window = f", {selection.window_hours} h windows" if selection.window_hours else ""
        return (
            f"{selection.mode.capitalize()} {selection.schedule} forecasts{author}{window}, "
            f"{self.verification_set.first_day} to {self.verification_set.last_day}"
        )

    @property
    def charts(self) -> dict[str, list[Chart]]:
        """The charts of each product that has enough events, by product name."""
        forecaster = self.verification_set.selection.forecaster
        return {
            product.name: _build_charts(product, forecaster)
            for product in self.verification_set.products
            if product.score_set.has_skill_scores
        }


def build_report_section(
    session: Session,
    verification_set: VerificationSet,
    *,
    simulated: bool,
    by: Period | None = None,
    cost_loss: float | None = None,
) -> ReportSection:
    """Compute the summary, notes and tables of one verification set.

    Args:
        simulated: Whether the data is simulated, in which case it has no development period.
        by: Tabulate each year, quarter or month instead of the whole period.
        cost_loss: Add a table of relative economic value at this cost/loss ratio.
    """
    notes = [REPLAY_CAVEAT] if verification_set.selection.mode == "replay" else []
    if overlaps_development_period(verification_set, simulated=simulated):
        notes.append(DEVELOPMENT_PERIOD_NOTE)
    if by:
        tables = build_period_tables(verification_set, by, simulated=simulated)
    else:
        first_flare_scores = score_first_flares(session, verification_set)
        tables = build_overall_tables(verification_set, first_flare_scores)
        tables[1:1] = _build_primary_yearly_tables(verification_set, simulated)
    if cost_loss:
        tables.insert(0, build_value_table(verification_set, cost_loss, by))
    summary = summarize_verification_set(verification_set, simulated=simulated)
    return ReportSection(verification_set, summary, notes, tables)


def _build_primary_yearly_tables(
    verification_set: VerificationSet, simulated: bool
) -> list[ScoreTable]:
    for product in verification_set.products:
        is_primary = (product.scope, product.threshold, product.window) == ("disk", "M", WINDOW_24H)
        if is_primary and is_multi_year(product.cases):
            subset = VerificationSet(verification_set.selection, [product])
            return build_period_tables(subset, "year", simulated=simulated)
    return []


def render_verification_report(
    sections: list[ReportSection],
    *,
    simulated: bool,
    flux_scale: str,
    shipped_summary: SkillSummary | None = None,
    root: str | None = None,
    drift_results: Sequence[DriftResult] = (),
) -> str:
    """Render the report as one self-contained HTML page.

    The headline is the first summary that has an interval, or else a score, or else
    `shipped_summary`.

    Args:
        root: The relative URL of the site's root, for navigation links. None omits them.
    """
    summaries = [section.summary for section in sections if section.summary]
    candidates = [
        *(summary for summary in summaries if summary.primary.difference_low is not None),
        *(summary for summary in summaries if summary.primary.skill_difference is not None),
        shipped_summary,
        *summaries,
    ]
    return render_template(
        "reports/verification.html",
        summary=next(filter(None, candidates), None),
        sections=sections,
        drift_results=drift_results,
        intervals_note=INTERVALS_NOTE,
        replay_caveat=REPLAY_CAVEAT,
        simulated=simulated,
        flux_scale=flux_scale,
        root=root,
    )


def _merge_plotted_forecasts(
    product: ProductCases, forecaster: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Join the forecaster's cases with those of the first reference and of climatology.

    Returns:
        The common cases, with one probability column for each line style, and the legend label of
        each style.
    """
    cases = product.cases.rename(columns={"probability": "first"})
    labels = {"first": format_forecaster_name(forecaster)}
    styles = {next(iter(product.paired_cases), ""): "second", "climatology": "third"}
    for reference, style in styles.items():
        paired_cases = product.paired_cases.get(reference, pd.DataFrame())
        if len(paired_cases) >= _MIN_PAIRED_FRACTION * len(product.cases):
            paired_cases = paired_cases.rename(columns={"reference_probability": style})
            cases = cases.merge(paired_cases[[*CASE_KEY, style]], on=CASE_KEY)
            labels[style] = format_forecaster_name(reference)
    return cases, labels


def _build_charts(product: ProductCases, forecaster: str) -> list[Chart]:
    cases, labels = _merge_plotted_forecasts(product, forecaster)
    events, years = cases["observed"].to_numpy(), cases["valid_from"].dt.year.to_numpy()
    ratios = np.geomspace(0.005, 0.95, 40)
    reliability_lines, roc_lines, yearly_lines, value_lines = [], [], [], []
    for style, label in labels.items():
        probability = cases[style].to_numpy()
        reliability_lines.append(
            build_reliability_line(cases[style], cases["observed"], label, style, _BINNING)
        )
        _, table = compute_contingency_by_threshold(probability, events)
        roc_lines.append(Line(label, np.r_[0, table.pofd], np.r_[0, table.pod], style))
        yearly_skills = [
            _compute_skill_or_nan(probability[years == year], events[years == year])
            for year in np.unique(years)
        ]
        yearly_lines.append(Line(label, np.unique(years), yearly_skills, style, dots=True))
        values = compute_value_curve(probability, events, ratios)
        value_lines.append(Line(label, ratios, values, style))

    charts = [
        build_reliability_chart("Reliability", reliability_lines),
        Chart(
            "ROC curve",
            Axis.for_fraction("Non-events with a warning"),
            Axis.for_fraction("events with a warning"),
            roc_lines,
            diagonal=True,
        ),
        Chart(
            "Relative economic value",
            Axis.for_log_range("Cost of protecting ÷ loss", 0.005, 1),
            Axis.for_linear_range("1 is perfect", -0.2, 1),
            value_lines,
        ),
    ]
    if is_multi_year(cases):
        year_axis = Axis.for_years(years.min(), years.max())
        skill_axis = Axis.for_linear_range("", -0.4, 0.8)
        charts.append(Chart("Skill by year", year_axis, skill_axis, yearly_lines))
    return charts


def _compute_skill_or_nan(probability: np.ndarray, events: np.ndarray) -> float:
    if not has_enough_events(events.sum(), len(events)):
        return np.nan
    return float(compute_brier_skill(probability, events))
