"""The paper's figures, plotted from a study's results."""

import base64
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flarecast_ops.paper.published import OTHER_STUDIES, PUBLISHED_THRESHOLDS
from flarecast_ops.paper.samples import DATASETS, PARTITIONS
from flarecast_ops.paper.study import Study

_BLUE, _ORANGE, _GREY = "#0b5cad", "#d55e00", "#566070"
_CURVE_STYLES = {
    "tss": ("TSS", _BLUE, "o-"),
    "balanced_accuracy": ("Balanced accuracy", "#009e73", "s--"),
    "accuracy": ("Accuracy", _GREY, "^:"),
    "pod": ("Recall", "#56b4e9", "v-."),
    "precision": ("Precision", _ORANGE, "D--"),
    "hss": ("HSS", "#cc79a7", "x-"),
}


def render_figures(study: Study) -> dict[str, dict[str, str]]:
    """Render each figure as a PNG data URL, keyed by section title and caption."""
    plotters = {
        "Class counts": _plot_class_counts,
        "Training TSS against the decision threshold": _plot_threshold_curve,
        "Confusion matrices of the test samples": _plot_confusion_matrices,
        "Features ranked by ANOVA F": _plot_feature_ranking,
        "Test scores against the number of features": _plot_scores_by_feature_count,
        "The top five features, by label": _plot_feature_distributions,
    }
    sections = {
        title: {name: plot(study, name) for name in DATASETS} for title, plot in plotters.items()
    }
    taylor_caption = (
        "Modified Taylor diagram, ≥M. Each study has its own data, so this is no ranking."
    )
    sections["The varying window, and other studies"] = {
        "Windows over the cycle": _plot_window_lengths(study),
        taylor_caption: _plot_taylor_diagram(study),
    }
    return {
        title: {caption: _to_data_url(figure) for caption, figure in figures.items()}
        for title, figures in sections.items()
    }


def _to_data_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=140, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _create_figure(height_inches: float = 3.0, **labels: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.2, height_inches), layout="constrained")
    axes = figure.add_subplot(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _plot_class_counts(study: Study, dataset: str) -> Figure:
    figure, axes = _create_figure(ylabel="Samples", yscale="log")
    partitions = study.samples.split_dataset(dataset)
    for offset, label, colour, event in (
        (-0.22, "Non-event", _BLUE, False),
        (0.22, "Event", _ORANGE, True),
    ):
        counts = [(partition["event"] == event).sum() for partition in partitions]
        bars = axes.bar(np.arange(3) + offset, counts, 0.44, color=colour, label=label)
        axes.bar_label(bars, fmt="{:,.0f}", size=8)
    axes.set_xticks(range(3), PARTITIONS)
    axes.margins(y=0.15)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _plot_threshold_curve(study: Study, dataset: str) -> Figure:
    figure, axes = _create_figure(xlabel="Threshold", ylabel="TSS")
    result = study.results[dataset].by_feature_set["all"]
    assert result.training_curve
    axes.plot(*result.training_curve, color=_BLUE)
    axes.axvline(
        result.decision_threshold,
        color=_BLUE,
        ls="--",
        label=f"This run, {result.decision_threshold:.3f}",
    )
    axes.axvline(
        published_threshold := PUBLISHED_THRESHOLDS[dataset],
        color=_ORANGE,
        ls=":",
        label=f"Published, {published_threshold:.3f}",
    )
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _plot_confusion_matrices(study: Study, dataset: str) -> Figure:
    figure = Figure(figsize=(4.2, 4), layout="constrained")
    for axes, (name, result) in zip(
        figure.subplots(2, 2).flat, study.results[dataset].by_feature_set.items(), strict=True
    ):
        fractions = result.confusion_matrix / np.maximum(
            result.confusion_matrix.sum(axis=1, keepdims=True), 1
        )
        axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), fraction in np.ndenumerate(fractions):
            text = f"{fraction:.2f}\n{result.confusion_matrix[row, column]:,}"
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                size=9,
                color="w" if fraction > 0.55 else "k",
            )
        axes.set_title(name, size=10)
        axes.set_xticks([0, 1], ["no warning", "warning"], size=8)
        axes.set_yticks([0, 1], ["non-event", "event"], size=8, rotation=90, va="center")
    return figure


def _plot_feature_ranking(study: Study, dataset: str) -> Figure:
    ranking = study.results[dataset].ranking.iloc[::-1]
    figure, axes = _create_figure(0.8 + 0.17 * len(ranking), xlabel="F (orange: flare history)")
    colours = [_BLUE if name in study.samples.keywords else _ORANGE for name in ranking.index]
    names = [
        name.upper() if name in study.samples.keywords else name.capitalize()
        for name in ranking.index
    ]
    axes.barh(names, ranking, color=colours)
    axes.tick_params(labelsize=8)
    axes.margins(y=0.01)
    return figure


def _plot_scores_by_feature_count(study: Study, dataset: str) -> Figure:
    figure, axes = _create_figure(3.6, xlabel="Number of features", ylabel="Score", xscale="log")
    results = study.results[dataset].by_feature_count
    for name, (label, colour, style) in _CURVE_STYLES.items():
        values = [result.scores[name].value for result in results.values()]
        axes.plot(list(results), values, style, color=colour, label=label, ms=4)
    tss = [result.scores["tss"] for result in results.values()]
    axes.fill_between(
        list(results),
        [estimate.low for estimate in tss],
        [estimate.high for estimate in tss],
        color=_BLUE,
        alpha=0.1,
        lw=0,
    )
    axes.set_xticks(list(results), [str(count) for count in results])
    axes.minorticks_off()
    axes.set_ylim(0, 1.02)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure


def _plot_feature_distributions(study: Study, dataset: str) -> Figure:
    figure = Figure(figsize=(4.2, 5.4), layout="constrained")
    training = study.samples.split_dataset(dataset).training
    for axes, name in zip(
        figure.subplots(5, 1), study.results[dataset].ranking.index, strict=False
    ):
        bins = np.histogram_bin_edges(
            training[name], 40, tuple(training[name].quantile([0, 0.998]))
        )
        for event, label, colour, style in (
            (False, "Non-event", _BLUE, "-"),
            (True, "Event", _ORANGE, "--"),
        ):
            values = training.loc[training["event"] == event, name]
            axes.hist(
                values, bins, density=True, histtype="step", color=colour, ls=style, label=label
            )
        axes.set_ylabel(name.upper(), size=8)
        axes.set_yticks([])
        axes.tick_params(labelsize=8)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def _plot_window_lengths(study: Study) -> Figure:
    figure, axes = _create_figure(ylabel="Window, hours")
    periods = study.samples.periods
    axes.bar(
        periods["start"],
        periods["hours"],
        periods["end"] - periods["start"],
        align="edge",
        color=_BLUE,
        ec="w",
    )
    axes.tick_params(axis="x", rotation=45)
    return figure


def _plot_taylor_diagram(study: Study) -> Figure:
    """Plot a modified Taylor diagram: the radius is TSS, and the cosine of the angle is accuracy."""
    figure = Figure(figsize=(4.2, 5.4), layout="constrained")
    axes = figure.add_subplot(projection="polar")
    reproduced_scores = {
        f"This run, {name}": (result.scores["tss"].value, result.scores["accuracy"].value)
        for name, result in study.results["M24"].by_feature_set.items()
        if name in ("top5", "operational")
    }
    for marker, (name, (tss, accuracy)) in zip(
        "os^vD<>phPX", (OTHER_STUDIES | reproduced_scores).items(), strict=True
    ):
        axes.plot(
            np.arccos(accuracy),
            tss,
            marker,
            color=_ORANGE if name in reproduced_scores else _BLUE,
            label=name,
            mec="w",
            ms=8,
        )
    axes.plot(0, 1, "k*", ms=13, label="Perfect", clip_on=False)
    angles = np.linspace(0, np.pi, 100)
    for distance in (0.2, 0.4, 0.6):
        contour = 1 + distance * np.exp(1j * angles)
        axes.plot(np.angle(contour), abs(contour), color=_GREY, lw=0.6, ls=":")
    accuracies = [0.7, 0.8, 0.9, 0.95, 0.99]
    axes.set_xticks(np.arccos(accuracies), [str(value) for value in accuracies])
    axes.set(xlim=(0, np.radians(50)), ylim=(0, 1.05))
    axes.set_title("Radius: TSS. Angle: accuracy.", size=9)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=7.5)
    return figure
