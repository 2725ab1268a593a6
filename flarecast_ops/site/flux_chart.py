"""Charts of the 1-minute X-ray flux, with its gaps, its flares and its nowcasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import BLACKOUT_FLUX, CLASS_FLUX
from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import HOUR, MINUTE, to_epoch_seconds
from flarecast_ops.nowcasting.nowcast import HORIZON, PEAK_COLUMNS, RECOVERY_FLUX, Nowcast
from flarecast_ops.rendering.charts import (
    Axis,
    Band,
    Chart,
    Cursor,
    Label,
    Line,
    insert_line_breaks,
)
from flarecast_ops.site.flare_status import compute_recovery_times

#: The feed's normal latency, which is not drawn as a gap.
_MAX_FEED_LATENCY = 6 * MINUTE
_MAX_PREDICTION_EXTENT = 1.5 * HOUR
_MINUTE_SECONDS = 60


def build_flux_chart(
    readings: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp, labels: Sequence[Label]
) -> Chart:
    """Chart `readings` (observed_at, flux) from `start` to `end`, shading each missing minute."""
    start = start.ceil("min")
    readings = readings[readings["observed_at"].between(start, end)]
    seconds, flux = to_epoch_seconds(readings["observed_at"]), readings["flux"].to_numpy(float)
    flux_axis = Axis.for_goes_classes(flux.min(initial=CLASS_FLUX["B"]), flux.max(initial=0))
    blackout_ticks = {
        min_flux: f"R{level}"
        for level, min_flux in BLACKOUT_FLUX.items()
        if min_flux <= flux_axis.high and level not in (2, 5)  # these would overlap R3 and R4
    }
    readouts = [""] * (int((end - start) / MINUTE) + 1)
    for index, value in zip(
        (seconds - int(start.timestamp())) // _MINUTE_SECONDS, flux, strict=True
    ):
        readouts[index] = format_goes_class(value)
    while len(readouts) > 1 and not readouts[-1] and len(flux):
        readouts.pop()
    return Chart(
        "X-ray flux",
        Axis.for_hours(start, end),
        replace(flux_axis, secondary_ticks=blackout_ticks),
        [Line("", *insert_line_breaks(seconds, flux, _MINUTE_SECONDS), "flux")],
        [label for label in labels if start.timestamp() <= label.x <= end.timestamp()],
        height=230,
        bands=_build_gap_bands(seconds, start, end, flux_axis),
        cursor=Cursor(int(start.timestamp()), readouts),
    )


def _build_gap_bands(
    seconds: np.ndarray, start: pd.Timestamp, end: pd.Timestamp, flux_axis: Axis
) -> list[Band]:
    edges = np.r_[start.timestamp() - _MINUTE_SECONDS, seconds, end.timestamp()]
    max_gaps = np.r_[np.full(len(seconds), _MINUTE_SECONDS), _MAX_FEED_LATENCY.total_seconds()]
    return [
        Band("No data", edges[index : index + 2], flux_axis.low, flux_axis.high, "gap")
        for index in np.flatnonzero(np.diff(edges) > max_gaps)
    ]


def add_current_nowcast(chart: Chart, nowcast: Nowcast) -> Chart:
    """Extend `chart` with the range of the peak in a rising flare, and that of the recovery time."""
    bands, lines, end = [], [], nowcast.observed_at + HORIZON
    if nowcast.phase == "rising":
        low, median, high = (getattr(nowcast, column) for column in PEAK_COLUMNS)
        seconds = [nowcast.observed_at.timestamp(), end.timestamp()]
        bands.append(Band("Peak, 80% range", seconds, low, high, "predicted"))
        lines.append(Line("", seconds, [median, median], "median"))
        chart = replace(
            chart,
            y=replace(chart.y, high=max(chart.y.high, high)),
            # The label of the peak so far would cover the band.
            labels=[label for label in chart.labels if label.x < seconds[0]],
        )
    if times := compute_recovery_times(nowcast):
        end = max(end, min(times[-1] + 5 * MINUTE, nowcast.observed_at + _MAX_PREDICTION_EXTENT))
        first, middle, last = (time.timestamp() for time in times)
        # The chart would draw a time beyond its axis at the edge, where it would read as earlier.
        if times[0] < end:
            lines.append(
                Line("Below M1, 80% range", [first, last], [RECOVERY_FLUX] * 2, "recovery")
            )
        if times[1] < end:
            lines.append(
                Line("", [middle], [RECOVERY_FLUX], "recovery", show_line=False, dots=True)
            )
    time_axis = Axis.for_hours(pd.Timestamp(chart.x.low, unit="s", tz="UTC"), end)
    return replace(chart, x=time_axis, lines=[*chart.lines, *lines], bands=[*chart.bands, *bands])


def add_past_nowcasts(chart: Chart, nowcasts: Sequence[Nowcast]) -> Chart:
    """Add the peak range that was predicted at each minute to `chart`, and to its readouts."""
    if not nowcasts or chart.cursor is None:
        return chart
    seconds = np.array([int(nowcast.observed_at.timestamp()) for nowcast in nowcasts])
    peaks = np.array([[getattr(each, column) for column in PEAK_COLUMNS] for each in nowcasts])
    run_starts = np.flatnonzero(np.diff(seconds) > _MINUTE_SECONDS) + 1
    bands = [
        Band("Predicted peak, 80% range", run_seconds, run[:, 0], run[:, 2], "predicted")
        for run_seconds, run in zip(
            np.split(seconds, run_starts), np.split(peaks, run_starts), strict=True
        )
    ]
    median = Line("Median", *insert_line_breaks(seconds, peaks[:, 1], _MINUTE_SECONDS), "median")
    predictions = {
        index: " · predicted peak {1} ({0} to {2})".format(*map(format_goes_class, quantiles))
        for index, quantiles in zip(
            (seconds - chart.cursor.start_seconds) // _MINUTE_SECONDS, peaks, strict=True
        )
    }
    readouts = [
        text and text + predictions.get(index, "")
        for index, text in enumerate(chart.cursor.readouts)
    ]
    return replace(
        chart,
        lines=[*chart.lines, median],
        bands=[*chart.bands, *bands],
        cursor=replace(chart.cursor, readouts=readouts),
    )
