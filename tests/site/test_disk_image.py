"""The disk chart's PNG."""

import io

import pytest
from PIL import Image, ImageColor

from flarecast_ops.site.disk_image import render_disk_png
from flarecast_ops.site.disk_layout import DiskLayout, RegionMarker
from flarecast_ops.site.risk import HIGH

MARKER = RegionMarker(
    noaa_ar=14500,
    center=(-0.6, 0.26),
    radius=0.1,
    risk=HIGH,
    label_position=(-0.6, 0.5),
    probability_text="60%",
)
LAYOUT = DiskLayout(b0_degrees=0, markers=[MARKER], message=None)


def test_marker_is_drawn_at_its_position_in_its_risk_color():
    image = Image.open(io.BytesIO(render_disk_png(LAYOUT, simulated=False))).convert("RGB")
    assert image.size == (800, 880)
    marker_pixel = (200, 300)  # 333 pixels per solar radius, with the disk's center at (400, 387)
    expected_color = ImageColor.getrgb(HIGH.background_color)
    assert image.getpixel(marker_pixel) == pytest.approx(expected_color, abs=8)


def test_simulated_chart_differs_from_real_chart():
    assert render_disk_png(LAYOUT, simulated=True) != render_disk_png(LAYOUT, simulated=False)
