"""Geometry of the disk chart, in solar radii, with solar north up and east left."""

from dataclasses import dataclass

import numpy as np

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.text import format_percent
from flarecast_ops.site.risk import VERY_LOW, RiskLevel, classify_forecast_risk, classify_risk

#: Half the width and height of one label line, and of the whole chart.
_LABEL_HALF_SIZE = np.array([0.155, 0.05])
_CHART_HALF_SIZE = np.array([1.19, 1.15])
COMPASS_POSITIONS = {"N": (0, 1.08), "S": (0, -1.08), "E": (-1.09, 0), "W": (1.09, 0)}


@dataclass(frozen=True)
class RegionMarker:
    """A region's circle, sized and colored by its ≥M probability, and its label."""

    noaa_ar: int
    center: tuple[float, float]
    radius: float
    risk: RiskLevel
    label_position: tuple[float, float]
    #: The formatted ≥M probability; None at very low risk, to save space.
    probability_text: str | None


@dataclass(frozen=True)
class DiskLayout:
    b0_degrees: float
    markers: list[RegionMarker]
    #: The text displayed across a disk that has no regions.
    message: str | None

    @property
    def grid_lines(self) -> list[np.ndarray]:
        """The visible parts of the parallels and meridians, each as rows of x and y."""
        longitudes, latitudes = np.linspace(-180, 180, 73), np.linspace(-90, 90, 37)
        lines = []
        for degrees in range(-60, 61, 30):
            for x, y, depth in (
                _convert_to_cartesian(degrees, longitudes, self.b0_degrees),
                _convert_to_cartesian(latitudes, degrees, self.b0_degrees),
            ):
                lines.append(np.c_[x, y][depth >= 0])
        return lines

    @property
    def grid_path(self) -> str:
        """The grid as SVG path data, on a disk of radius 100."""
        lines = (
            " ".join(f"{100 * x:.1f} {-100 * y:.1f}" for x, y in line) for line in self.grid_lines
        )
        return "".join(f"M{line}" for line in lines)


def _convert_to_cartesian(
    latitude: float | np.ndarray, longitude: float | np.ndarray, b0_degrees: float
) -> np.ndarray:
    """Return x, y and depth for heliographic coordinates. Depth is positive towards the observer."""
    latitude_radians, longitude_radians = np.broadcast_arrays(
        np.radians(latitude), np.radians(longitude)
    )
    axial, equatorial, b0_radians = (
        np.sin(latitude_radians),
        np.cos(latitude_radians) * np.cos(longitude_radians),
        np.radians(b0_degrees),
    )
    return np.array(
        [
            np.cos(latitude_radians) * np.sin(longitude_radians),
            axial * np.cos(b0_radians) - equatorial * np.sin(b0_radians),
            axial * np.sin(b0_radians) + equatorial * np.cos(b0_radians),
        ]
    )


def project_to_disk(latitude: float, longitude: float, b0_degrees: float) -> np.ndarray:
    """Project heliographic degrees to (x, y). A far-side point is clamped to the limb."""
    x, y, depth = _convert_to_cartesian(latitude, longitude, b0_degrees)
    return np.array([x, y]) / (1 if depth >= 0 else np.hypot(x, y))


def compute_disk_layout(forecast: ForecastRun, b0_degrees: float) -> DiskLayout:
    """Position a marker and a label for each region of `forecast` that has coordinates."""
    circles = [
        (
            region,
            project_to_disk(region.latitude, region.longitude, b0_degrees),
            0.028 + 0.11 * region.get_24h_probability("M") ** 0.5,
        )
        for region in forecast.regions
        if region.latitude is not None and region.longitude is not None
    ]
    # Boxes that labels must avoid, each as (center, half size).
    occupied_boxes = [(center, np.array([radius, radius])) for _, center, radius in circles]
    occupied_boxes += [
        (np.array(position), np.array([0.05, 0.05])) for position in COMPASS_POSITIONS.values()
    ]
    markers = []
    for region, center, radius in circles:
        probability = region.get_24h_probability("M")
        is_notable = classify_risk(probability) is not VERY_LOW
        probability_text = format_percent(probability) if is_notable else None
        half_size = _LABEL_HALF_SIZE * [1, 2 if probability_text else 1]
        position = _find_label_position(center, radius, half_size, occupied_boxes)
        occupied_boxes.append((position, half_size))
        markers.append(
            RegionMarker(
                region.noaa_ar,
                _round_point(center),
                round(radius, 3),
                classify_forecast_risk(forecast, probability),
                _round_point(position),
                probability_text,
            )
        )
    if forecast.regions:
        return DiskLayout(b0_degrees, markers, None)
    return DiskLayout(
        b0_degrees, markers, "Spotless" if forecast.is_spotless else "Regions unknown"
    )


def _round_point(position: np.ndarray) -> tuple[float, float]:
    return round(float(position[0]), 3), round(float(position[1]), 3)


def _find_label_position(
    center: np.ndarray,
    radius: float,
    half_size: np.ndarray,
    occupied_boxes: list[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Return the nearest position with the least overlap, preferring the poleward side."""
    angles = np.radians([90, 270, 50, 130, 230, 310, 0, 180]) * (1 if center[1] >= 0 else -1)
    directions = np.c_[np.cos(angles), np.sin(angles)]
    candidates = np.vstack(
        [center + directions * (half_size + radius + gap) for gap in (0.02, 0.13, 0.26, 0.4)]
    ).clip(half_size - _CHART_HALF_SIZE, _CHART_HALF_SIZE - half_size)
    box_centers, box_half_sizes = np.array(occupied_boxes).transpose(1, 0, 2)[:, :, None]
    overlap = (
        np.maximum(half_size + box_half_sizes - abs(candidates - box_centers), 0)
        .prod(axis=2)
        .sum(axis=0)
    )
    return candidates[np.argmin(overlap)]
