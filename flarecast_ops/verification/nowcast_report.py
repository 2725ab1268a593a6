"""Verification of nowcasts: loading the cases, and presenting their scores."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.models.repository import load_model_body
from flarecast_ops.nowcasting import repository
from flarecast_ops.nowcasting.cases import classify_minutes
from flarecast_ops.nowcasting.model import NowcastModel
from flarecast_ops.nowcasting.nowcast import (
    PREDICTION_COLUMNS,
    PROBABILITY_COLUMNS,
    REFERENCE_FORECASTER,
)
from flarecast_ops.observations.repository import load_xray_flux
from flarecast_ops.rendering.charts import Chart
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.verification.nowcast_scoring import (
    PREFIXES,
    NowcastScore,
    get_class_name,
    score_nowcasts,
    select_probability_cases,
)
from flarecast_ops.verification.reliability import (
    Binning,
    build_reliability_chart,
    build_reliability_line,
)
from flarecast_ops.verification.request import VerificationRequest, resolve_forecaster_name
from flarecast_ops.verification.tables import ScoreTable, format_estimate

_NOTE = (
    "Ranges are 95% intervals, from resampling flares. A score from under 10 flares is not shown. "
    "Minutes whose outcome depends on a gap in the flux are left out. The features were chosen on "
    "2017-2022, so those years are not an independent test."
)
#: The label and the number format of each score.
_SCORE_STYLES = {
    "bss": ("Brier skill", "z.3f"),
    "value": ("Economic value", "z.2f"),
    "peak_flux_error": ("Peak: mean error in dex", "z.3f"),
    "peak_flux_p90_coverage": ("Peak: within the 90% quantile", "z.3f"),
    "recovery_minutes_error": ("Recovery: median error in minutes", "z.1f"),
    "recovery_minutes_p10_coverage": ("Recovery: within the 10% quantile", "z.3f"),
    "recovery_minutes_p50_coverage": ("Recovery: within the 50% quantile", "z.3f"),
    "recovery_minutes_p90_coverage": ("Recovery: within the 90% quantile", "z.3f"),
    "warning_pod": ("Warning at 50%: detected", "z.2f"),
    "warning_far": ("Warning at 50%: false", "z.2f"),
    "warning_lead_minutes": ("Warning at 50%: median lead in minutes", "z.1f"),
}
_BINNING = Binning(edges=[0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9], min_case_count=20)


@dataclass(frozen=True)
class NowcastReport:
    """The scores of one mode and period."""

    forecaster: str
    reference: str
    mode: str
    period: str
    cases: pd.DataFrame
    scores: list[NowcastScore]

    @property
    def table(self) -> ScoreTable:
        first_time, last_time = self.cases.index[[0, -1]]
        rows = []
        for score in self.scores:
            label, format_spec = _SCORE_STYLES[score.name]
            cells = [format_estimate(estimate, format_spec) for estimate in score.estimates]
            sample_size = f"{score.flare_count:,} / {score.case_count:,}"
            rows.append([f"{label}, {score.sample}", sample_size, *cells])
        return ScoreTable(
            f"{self.mode.capitalize()} nowcasts, {first_time:%Y-%m-%d} to {last_time:%Y-%m-%d}",
            _NOTE,
            ["Score", "Flares / cases", self.forecaster, self.reference, "Difference"],
            rows,
        )

    @property
    def charts(self) -> list[Chart]:
        """A reliability diagram for each class that has a score."""
        scored_classes = [
            score.sample
            for score in self.scores
            if score.name == "bss" and not math.isnan(score.estimates[0].value)
        ]
        return [
            self._build_reliability_chart(column)
            for column in PROBABILITY_COLUMNS
            if get_class_name(column) in scored_classes
        ]

    def _build_reliability_chart(self, column: str) -> Chart:
        cases = select_probability_cases(self.cases, column)
        labels = {"first": self.forecaster, "second": self.reference}
        lines = [
            build_reliability_line(cases[prefix + column], cases["event"], label, style, _BINNING)
            for prefix, (style, label) in zip(PREFIXES, labels.items(), strict=True)
        ]
        return build_reliability_chart(f"Reliability for {get_class_name(column)}", lines)


def build_nowcast_reports(session: Session, request: VerificationRequest) -> list[NowcastReport]:
    """Score each requested mode and period, against the current flux alone by default.

    Raises:
        UsageError: A forecaster is unknown, or no selected nowcast has a known outcome.
    """
    names = [*repository.list_nowcast_forecasters(session), REFERENCE_FORECASTER]
    forecaster = resolve_forecaster_name(request.forecaster, names)
    default_reference = FLARECAST if forecaster == REFERENCE_FORECASTER else REFERENCE_FORECASTER
    reference = resolve_forecaster_name(request.against or default_reference, names)
    reports = []
    for mode in [request.mode] if request.mode else ["live", "replay"]:
        cases = _load_cases(session, request, mode, forecaster, reference)
        if cases is None:
            continue
        periods = np.full(len(cases), "all")
        if request.by:
            periods = cases.index.tz_localize(None).to_period(request.by[0].upper())
        reports += [
            NowcastReport(
                forecaster,
                reference,
                mode,
                str(period),
                rows,
                score_nowcasts(rows, request.cost_loss),
            )
            for period, rows in cases.groupby(periods)
        ]
    if not reports:
        raise UsageError(
            f"No nowcast by both {forecaster} and {reference} in the selection has a known outcome yet.",
            command="replay --schedule nowcast",
        )
    return reports


def _load_cases(
    session: Session, request: VerificationRequest, mode: str, forecaster: str, reference: str
) -> pd.DataFrame | None:
    """Load the minutes that both forecasters predicted, or return None if none has an outcome."""
    start = to_utc(request.first_day or "1970-01-01")
    end = min(to_utc(request.last_day or "9000-01-01"), to_utc("9000-01-01")) + DAY

    def load_predictions(name: str, other_name: str) -> pd.DataFrame:
        is_reference = name == REFERENCE_FORECASTER
        stored_name = other_name if is_reference else name
        rows = repository.load_nowcast_rows(session, stored_name, mode, start, end)
        if is_reference and len(rows):
            rows = pd.concat(
                NowcastModel.model_validate(
                    load_model_body(session, int(model_id))
                ).predict_reference(flux)
                for model_id, flux in rows.groupby("model_id")["flux"]
            )
        return rows[list(PREDICTION_COLUMNS)]

    reference_rows = load_predictions(reference, forecaster).add_prefix(PREFIXES[1])
    rows = load_predictions(forecaster, reference).join(reference_rows, how="inner").sort_index()
    if rows.empty:
        return None
    rows = rows.join(repository.load_flux_outcomes(session, rows.index))
    if rows["peak_flux"].isna().all():
        return None
    series = load_xray_flux(session, rows.index[0] - HOUR, rows.index[-1] + MINUTE)
    return rows.join(classify_minutes(series), how="inner")


def build_nowcast_score_frame(reports: list[NowcastReport]) -> pd.DataFrame:
    """Build one row for each mode, period and score. docs/nowcast.md lists the columns."""
    rows = []
    for report in reports:
        for score in report.scores:
            row: dict[str, object] = {
                "period": report.period,
                "forecaster": report.forecaster,
                "mode": report.mode,
                "schedule": "nowcast",
                "rival": report.reference,
                "score": score.name,
                "sample": score.sample,
                "cases": score.case_count,
                "flares": score.flare_count,
            }
            for name, estimate in zip(
                ("value", "rival_value", "difference"), score.estimates, strict=True
            ):
                row |= {
                    name: estimate.value,
                    f"{name}_low": estimate.low,
                    f"{name}_high": estimate.high,
                }
            rows.append(row)
    return pd.DataFrame(rows)


def render_nowcast_report(reports: list[NowcastReport], *, simulated: bool) -> str:
    """Render the reports as one self-contained HTML page."""
    return render_template("reports/nowcast.html", reports=reports, simulated=simulated, root=None)
