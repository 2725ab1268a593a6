"""The study's outputs: index.html and scores.csv."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from flarecast_ops.core.solar import ALL_KEYWORDS
from flarecast_ops.paper.figures import render_figures
from flarecast_ops.paper.published import PUBLISHED_SCORES, PUBLISHED_TOP_FEATURE
from flarecast_ops.paper.study import TOP_FEATURE_COUNT, ExperimentResult, Study
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.verification.tables import ScoreTable, format_estimate

#: Score names, by column of scores.csv.
_CSV_SCORES = {
    "tss": "tss", "accuracy": "accuracy", "balanced_accuracy": "balanced_accuracy", "hss": "hss",
    "precision": "precision", "recall": "pod", "bss": "bss",
}  # fmt: skip
_SECONDARY_SCORE_HEADERS = {
    "balanced_accuracy": "Balanced accuracy",
    "hss": "HSS",
    "precision": "Precision",
    "pod": "Recall",
}


def find_missing_keywords(study: Study) -> list[str]:
    """Return the paper's SHARP and Lorentz keywords that the study could not use."""
    return [keyword.upper() for keyword in ALL_KEYWORDS if keyword not in study.samples.keywords]


def _iter_experiments(study: Study) -> Iterator[tuple[str, str, ExperimentResult]]:
    for dataset, results in study.results.items():
        for feature_set, result in results.by_feature_set.items():
            yield dataset, feature_set, result


def build_headline_table(study: Study) -> ScoreTable:
    """Tabulate test TSS, accuracy and Brier skill, with the published values."""
    rows = []
    for dataset, feature_set, result in _iter_experiments(study):
        published_tss, published_accuracy = (
            f"{value:.2f}" if value else ""
            for value in PUBLISHED_SCORES.get((dataset, feature_set), (None, None))
        )
        tss, accuracy, bss = (
            format_estimate(result.scores[name]) for name in ("tss", "accuracy", "bss")
        )
        label = f"{dataset} {feature_set}"
        rows.append([label, tss, published_tss, accuracy, published_accuracy, bss])
    return ScoreTable(
        "Test scores",
        "Brackets are 95% intervals from leaving out each patch in turn.",
        ["Data set and features", "TSS", "Published", "Accuracy", "Published", "BSS"],
        rows,
    )


def _build_secondary_score_table(study: Study) -> ScoreTable:
    return ScoreTable(
        "Other test scores",
        "The threshold maximises training TSS, or validation TSS for the operational method.",
        ["Data set and features", *_SECONDARY_SCORE_HEADERS.values(), "Threshold"],
        [
            [
                f"{dataset} {feature_set}",
                *(format_estimate(result.scores[name]) for name in _SECONDARY_SCORE_HEADERS),
                f"{result.decision_threshold:.3f}",
            ]
            for dataset, feature_set, result in _iter_experiments(study)
        ],
    )


def _build_top_feature_table(study: Study) -> ScoreTable:
    return ScoreTable(
        "The top five features",
        "By ANOVA F on the training samples.",
        ["Data set", "This run", "The paper's first"],
        [
            [
                dataset,
                ", ".join(results.ranking.index[:TOP_FEATURE_COUNT]).upper(),
                PUBLISHED_TOP_FEATURE[dataset],
            ]
            for dataset, results in study.results.items()
        ],
    )


def _build_hyperparameter_table(study: Study) -> ScoreTable:
    columns = [asdict(results.hyperparameters) for results in study.results.values()]
    return ScoreTable(
        "Hyperparameters",
        f"The best validation TSS of the paper's values and {study.trial_count} random trials."
        if study.trial_count
        else "The paper's values, with the usual α and γ of focal loss, since it gives none.",
        ["Hyperparameter", *study.results],
        [[name, *(_format_value(column[name]) for column in columns)] for name in columns[0]],
    )


def _format_value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _build_csv_frame(study: Study, simulated: bool) -> pd.DataFrame:
    rows = []
    for dataset, feature_set, result in _iter_experiments(study):
        row: dict[str, object] = {"dataset": dataset, "features": feature_set}
        for column, name in _CSV_SCORES.items():
            estimate = result.scores[name]
            row[column] = estimate.value
            row[f"{column}_low"], row[f"{column}_high"] = estimate.low, estimate.high
        row |= {
            "threshold": result.decision_threshold,
            "samples": result.confusion_matrix.sum(),
            "positives": result.confusion_matrix[1].sum(),
            "simulated": simulated,
        }
        rows.append(row)
    return pd.DataFrame(rows).round(4)


def write_paper_report(
    study: Study, output_directory: Path, *, simulated: bool, flux_scale: str
) -> Path:
    """Write scores.csv and index.html to `output_directory`, and return the path of index.html."""
    scores = _build_csv_frame(study, simulated)
    write_atomically(output_directory / "scores.csv", scores.to_csv(index=False))
    html = render_template(
        "reports/paper.html",
        study=study,
        missing_keywords=find_missing_keywords(study),
        tables=[
            build_headline_table(study),
            _build_secondary_score_table(study),
            _build_top_feature_table(study),
            _build_hyperparameter_table(study),
        ],
        figures=render_figures(study),
        simulated=simulated,
        flux_scale=flux_scale,
        root=None,
    )
    report_path = output_directory / "index.html"
    write_atomically(report_path, html)
    return report_path
