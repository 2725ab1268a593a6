"""Reliability diagrams: the observed frequency against the mean forecast, by probability bin."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from flarecast_ops.rendering.charts import Axis, Chart, Line


class Binning(NamedTuple):
    edges: list[float]
    #: A bin with fewer cases is not plotted.
    min_case_count: int


def build_reliability_line(
    probabilities: pd.Series, events: pd.Series, label: str, style: str, binning: Binning
) -> Line:
    cases = pd.DataFrame({"probability": probabilities, "event": events})
    bins = cases.groupby(np.digitize(probabilities, binning.edges))
    means = bins.mean()[bins.size() >= binning.min_case_count]
    return Line(label, means["probability"], means["event"], style, dots=True)


def build_reliability_chart(title: str, lines: list[Line]) -> Chart:
    x_axis, y_axis = map(Axis.for_fraction, ("Forecast probability", "observed frequency"))
    return Chart(title, x_axis, y_axis, lines, diagonal=True)
