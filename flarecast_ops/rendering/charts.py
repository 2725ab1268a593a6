"""Layout of line charts, which templates/site/charts.html renders as inline SVG.

Coordinates are percentages of the plot area, so a chart scales to any width while its font size
stays constant. A site has dozens of charts; Matplotlib would take most of a bulletin's five seconds.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flarecast_ops.core.solar import CLASS_FLUX

#: The width of the plot area on a phone.
_MIN_PLOT_WIDTH_PIXELS = 290
_CHARACTER_WIDTH_PIXELS = 6.6
_LINE_HEIGHT_PIXELS = 12
_SECONDS_PER_DAY = 86_400
_TICK_STEPS = [pd.Timedelta(minutes=minutes) for minutes in (10, 15, 30, 60, 120, 180, 360)]
#: The distance from a point to a label beside it. charts.html has the same offset.
_LABEL_GAP_PIXELS = 7


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    #: Tick labels by data value.
    ticks: dict[float, str]
    logarithmic: bool = False
    #: Labels for the opposite side of a vertical axis, by data value.
    secondary_ticks: dict[float, str] = field(default_factory=dict)

    @classmethod
    def for_fraction(cls, label: str) -> Self:
        """Create an axis from 0% to 100%."""
        return cls(label, 0, 1, {tick: f"{tick:.0%}" for tick in (0, 0.25, 0.5, 0.75, 1)})

    @classmethod
    def for_linear_range(cls, label: str, low: float, high: float, max_steps: int = 6) -> Self:
        """Create a linear axis that contains [low, high], extended to round tick values."""
        extent = (high - low) or 1
        magnitude = 10.0 ** math.floor(math.log10(extent / max_steps))
        candidate_steps = [magnitude * factor for factor in (1, 2, 5, 10)]
        step = next(step for step in candidate_steps if extent / step <= max_steps + 0.01)
        first_index = math.floor(low / step + 1e-9)
        last_index = math.ceil((low + extent) / step - 1e-9)
        ticks = [index * step for index in range(first_index, last_index + 1)]
        return cls(label, ticks[0], ticks[-1], {tick: f"{round(tick, 9):g}" for tick in ticks})

    @classmethod
    def for_log_range(cls, label: str, low: float, high: float) -> Self:
        """Create a logarithmic axis with a tick at each power of ten from 1e-4 to 1."""
        ticks = [10.0**power for power in range(-4, 1) if low <= 10.0**power <= high]
        return cls(label, low, high, {tick: f"{tick:g}" for tick in ticks}, logarithmic=True)

    @classmethod
    def for_goes_classes(cls, min_flux: float, max_flux: float) -> Self:
        """Create a flux axis from B1 or below to X10 or above, with a tick at each class."""
        low = CLASS_FLUX["A" if min_flux < CLASS_FLUX["B"] else "B"]
        ticks = {flux: f"{letter}1" for letter, flux in CLASS_FLUX.items() if flux >= low}
        return cls("", low, max(1e-3, 4 * max_flux), ticks | {1e-3: "X10"}, logarithmic=True)

    @classmethod
    def for_years(cls, first_year: int, last_year: int) -> Self:
        years = range(first_year, last_year + 1, (last_year - first_year) // 6 + 1)
        return cls("", first_year - 0.5, last_year + 0.5, {year: str(year) for year in years})

    @classmethod
    def for_days(cls, start_seconds: float, end_seconds: float) -> Self:
        """Create an axis of the whole UTC days that contain two Unix times, with a margin."""
        first_index = math.floor(start_seconds / _SECONDS_PER_DAY)
        last_index = math.ceil(end_seconds / _SECONDS_PER_DAY)
        ticks: dict[float, str] = {}
        for index in range(first_index, last_index + 1, (last_index - first_index) // 5 + 1):
            day = datetime.fromtimestamp(index * _SECONDS_PER_DAY, UTC)
            ticks[index * _SECONDS_PER_DAY] = f"{day.day} {day:%b}"
        low, high = (first_index - 0.25) * _SECONDS_PER_DAY, (last_index + 0.5) * _SECONDS_PER_DAY
        return cls("", low, high, ticks)

    @classmethod
    def for_hours(cls, start: pd.Timestamp, end: pd.Timestamp) -> Self:
        """Create an axis in Unix time with at most six ticks, at round times of day."""
        step = next((step for step in _TICK_STEPS if (end - start) / step < 6), _TICK_STEPS[-1])
        ticks = {
            hour.timestamp(): f"{hour:%H:%M}"
            if hour.hour or hour.minute
            else f"{hour.day} {hour:%b}"
            for hour in pd.date_range(start.ceil(step), end, freq=step)
        }
        return cls("", start.timestamp(), end.timestamp(), ticks)

    def to_percent(self, values: ArrayLike) -> np.ndarray:
        """Map data values to 0 (`low`) to 100 (`high`), clipping those outside the axis."""
        scale = np.log if self.logarithmic else np.asarray
        clipped = scale(np.minimum(np.maximum(values, self.low), self.high))
        low, high = scale(self.low), scale(self.high)
        return (100 * (clipped - low) / (high - low)).round(2)

    @cached_property
    def positioned_ticks(self) -> list[tuple[float, str]]:
        """Each tick's position in percent, and its label."""
        positions = self.to_percent(list(self.ticks)).tolist()
        return list(zip(positions, self.ticks.values(), strict=True))


@dataclass(frozen=True)
class Line:
    """A data series. A NaN in `y` breaks the line."""

    label: str
    x: ArrayLike
    y: ArrayLike
    #: A class of site.css, which sets the colour and dash pattern.
    style: str = "first"
    show_line: bool = True
    #: Whether to draw a marker at each point.
    dots: bool = False
    #: Whether to draw a vertical line from the x axis to each point.
    stems: bool = False


@dataclass(frozen=True)
class Band:
    """The area between two series. Either may be a single value."""

    label: str
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    #: A class of site.css, which sets the fill.
    style: str


@dataclass(frozen=True)
class Cursor:
    """The text that a reader sees for each minute on hover, touch or keyboard focus."""

    start_seconds: int
    #: One for each minute from `start_seconds`. An empty string means missing data.
    readouts: list[str]


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str
    link: str | None = None
    #: The SVG text anchor: "end" is to the left of the point, and "start" to its right.
    anchor: Literal["middle", "end", "start"] = "middle"


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    #: In priority order. If one cannot be placed, it and all later ones are omitted.
    labels: list[Label] = field(default_factory=list)
    diagonal: bool = False
    #: In pixels.
    height: int = 170
    bands: list[Band] = field(default_factory=list)
    cursor: Cursor | None = None

    def _project_points(self, line: Line) -> list[tuple[float, float]]:
        xs, ys = self.x.to_percent(line.x), (100 - self.y.to_percent(line.y)).round(1)
        return list(zip(xs.tolist(), ys.tolist(), strict=True))

    def build_line_path(self, line: Line) -> str:
        """Return SVG path data that connects the points, with a new subpath after each NaN."""
        commands, starts_subpath = [], True
        for x, y in self._project_points(line):
            is_missing = math.isnan(y)
            if not is_missing:
                commands.append(f"M{x:g} {y:g}h0" if starts_subpath else f"L{x:g} {y:g}")
            starts_subpath = is_missing
        return "".join(commands)

    def build_band_path(self, band: Band) -> str:
        """Return SVG path data for the outline of `band`."""
        x, low, high = np.broadcast_arrays(band.x, band.low, band.high)
        outline = Line("", np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        return f"{self.build_line_path(outline)}Z"

    def build_marker_path(self, line: Line, stroke: str = "h0") -> str:
        """Return SVG path data with the command `stroke` at each point.

        The default stroke has zero length, so only its round cap is drawn.
        """
        points = self._project_points(line)
        return "".join(f"M{x:g} {y:g}{stroke}" for x, y in points if not math.isnan(y))

    @property
    def positioned_labels(self) -> list[Label]:
        """The labels in percent coordinates, without overlap at phone width.

        Each is above its point, or else to its left or right.
        """
        positioned: list[Label] = []
        line_height = 100 * _LINE_HEIGHT_PIXELS / self.height

        def has_room(label: Label) -> bool:
            left, right = _compute_extent_percent(label)
            neighbors = (
                other for other in positioned if abs(label.y - other.y) < line_height - 0.1
            )
            return (left >= 0 and right <= 100) and not any(
                left < other_right and other_left < right
                for other_left, other_right in map(_compute_extent_percent, neighbors)
            )

        for label in self.labels:
            x, y = float(self.x.to_percent(label.x)), 100 - float(self.y.to_percent(label.y))
            margin = math.ceil(_compute_width_percent(label) / 2)
            candidates = [
                replace(label, x=min(max(x, margin), 100 - margin), y=round(y - line_height, 1)),
                replace(label, x=x, y=round(y, 1), anchor="end"),
                replace(label, x=x, y=round(y, 1), anchor="start"),
            ]
            if (candidate := next(filter(has_room, candidates), None)) is None:
                break
            positioned.append(candidate)
        return positioned


def _compute_width_percent(label: Label) -> float:
    return 100 * _CHARACTER_WIDTH_PIXELS * len(label.text) / _MIN_PLOT_WIDTH_PIXELS


def _compute_extent_percent(label: Label) -> tuple[float, float]:
    """Return the left and right edges of a positioned label, at phone width."""
    width, gap = _compute_width_percent(label), 100 * _LABEL_GAP_PIXELS / _MIN_PLOT_WIDTH_PIXELS
    left = label.x + {"middle": -width / 2, "end": -width - gap, "start": gap}[label.anchor]
    return left, left + width


def insert_line_breaks(
    times: np.ndarray, values: np.ndarray, max_gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `times` and `values` with a NaN value inserted in each gap longer than `max_gap`."""
    indices = np.flatnonzero(np.diff(times) > max_gap) + 1
    if not len(indices):
        return times, values
    return (
        np.insert(times, indices, times[indices]),
        np.insert(values.astype(float), indices, np.nan),
    )
