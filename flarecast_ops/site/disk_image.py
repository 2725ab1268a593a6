"""The disk chart as a PNG, for email clients, which cannot display the pages' SVG."""

import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from flarecast_ops.site.disk_layout import COMPASS_POSITIONS, DiskLayout
from flarecast_ops.site.risk import RISK_LEVELS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEXT_COLOR = "#1b2430"
_EDGE_COLOR = "#7a8494"
_GRID_COLOR = "#d3d8e0"
_DISK_COLOR = "#f5f7fa"
_FONT_SIZE_POINTS = 18
_PALETTE_SIZE = 128


def render_disk_png(layout: DiskLayout, *, simulated: bool) -> bytes:
    """Render `layout` with its legend as an 800 × 880 pixel PNG."""
    # Imported here because the flux monitor imports this module, and must not load Matplotlib.
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 8.8), dpi=100, facecolor="white")
    # The limits are in solar radii, and have the figure's aspect ratio.
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1.2, 1.2), ylim=(-1.48, 1.16))
    axes.set_axis_off()
    _draw_disk(axes, layout)
    _draw_legend(axes)
    if simulated:
        _draw_text(axes, (-0.92, 1.07), "SIMULATED")

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    # A palette reduces the size by two thirds, and the PNG is most of each bulletin email.
    buffer = io.BytesIO()
    image.quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE).save(buffer, format="png")
    return buffer.getvalue()


def _draw_disk(axes: "Axes", layout: DiskLayout) -> None:
    from matplotlib.patches import Circle

    axes.add_patch(Circle((0, 0), 1, facecolor=_DISK_COLOR, edgecolor=_EDGE_COLOR, linewidth=2))
    for line in layout.grid_lines:
        axes.plot(*line.T, color=_GRID_COLOR, linewidth=1)
    for letter, position in COMPASS_POSITIONS.items():
        _draw_text(axes, position, letter, color=_EDGE_COLOR)
    for marker in layout.markers:
        axes.plot(*np.c_[marker.center, marker.label_position], color=_EDGE_COLOR, linewidth=1)
        label = f"{marker.noaa_ar}\n{marker.probability_text or ''}".strip()
        _draw_text(axes, marker.label_position, label, outlined=True)
        circle = Circle(marker.center, marker.radius, facecolor=marker.risk.background_color)
        circle.set(edgecolor=_TEXT_COLOR, linewidth=1.5, zorder=4)  # above every label
        axes.add_patch(circle)
    if layout.message:
        _draw_text(axes, (0, 0.25), layout.message, outlined=True)


def _draw_legend(axes: "Axes") -> None:
    for index, level in enumerate(RISK_LEVELS):
        x = -0.88 + 0.44 * index
        axes.bar(x, height=0.14, width=0.43, bottom=-1.32, color=level.background_color)
        _draw_text(axes, (x, -1.25), level.range_label, color=level.text_color)
    _draw_text(axes, (0, -1.41), "Chance of an M-class or larger flare within 24 h")


def _draw_text(
    axes: "Axes",
    position: tuple[float, float],
    text: str,
    *,
    color: str = _TEXT_COLOR,
    outlined: bool = False,
) -> None:
    """Draw centered text. `outlined` masks the lines behind it with the disk's color."""
    from matplotlib.patheffects import withStroke

    axes.text(
        *position,
        text,
        color=color,
        fontsize=_FONT_SIZE_POINTS,
        horizontalalignment="center",
        verticalalignment="center",
        path_effects=[withStroke(linewidth=8, foreground=_DISK_COLOR)] if outlined else [],
    )
