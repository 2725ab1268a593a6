"""Forecast targets (thresholds and windows) and the rule that converts probabilities to warnings.

Targets are identified by value, never by a hard-coded array index.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

#: The minimum peak 1–8 Å flux of an event at each threshold, in W/m².
THRESHOLD_FLUX: Final = {"C": 1e-6, "M": 1e-5, "M5": 5e-5, "X": 1e-4}
#: The threshold of each probability column in a table of forecasts, such as "p_m5".
THRESHOLD_BY_COLUMN: Final = {f"p_{name.lower()}": name for name in THRESHOLD_FLUX}


@dataclass(frozen=True)
class Window:
    """A forecast window of `hours` that starts at a run's `as_of` time, or whole days later."""

    hours: int
    #: 1 starts at `as_of`, 2 starts 24 h later, and so on.
    lead_day: int = 1

    @property
    def start_offset_hours(self) -> int:
        return 24 * (self.lead_day - 1)

    @property
    def end_offset_hours(self) -> int:
        return self.start_offset_hours + self.hours

    @property
    def name(self) -> str:
        """A short identifier, such as "24h" or "day2"."""
        return f"{self.hours}h" if self.lead_day == 1 else f"day{self.lead_day}"

    def contains_window(self, other: "Window") -> bool:
        return (
            self.start_offset_hours <= other.start_offset_hours
            and other.end_offset_hours <= self.end_offset_hours
        )


@dataclass(frozen=True)
class TargetGrid:
    """The axis labels of a probability array with shape (case, threshold, window)."""

    #: In ascending order of flux.
    thresholds: tuple[str, ...]
    windows: tuple[Window, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.thresholds), len(self.windows)

    @property
    def fluxes(self) -> list[float]:
        return [THRESHOLD_FLUX[threshold] for threshold in self.thresholds]

    def get_window_indices(self, windows: Iterable[Window]) -> list[int]:
        return [self.windows.index(window) for window in windows]

    def get_target_index(self, threshold: str, window: Window) -> tuple[int, int]:
        """Return the indices of one target on the threshold and window axes."""
        return self.thresholds.index(threshold), self.windows.index(window)


WINDOW_24H: Final = Window(24)
#: Every run forecasts these windows, for each region and for the full disk.
LONG_WINDOWS: Final = (WINDOW_24H, Window(48), Window(72))
#: Hourly runs add these windows, for the full disk.
SHORT_WINDOWS: Final = (Window(1), Window(3), Window(6), Window(12))
#: Daily runs add these windows, for the full disk.
OUTLOOK_WINDOWS: Final = (Window(24, lead_day=2), Window(24, lead_day=3))

#: The targets of a newly trained model. A stored model keeps the grids that it was trained with.
REGION_GRID: Final = TargetGrid(tuple(THRESHOLD_FLUX), LONG_WINDOWS)
DISK_GRID: Final = TargetGrid(
    REGION_GRID.thresholds, SHORT_WINDOWS + LONG_WINDOWS + OUTLOOK_WINDOWS
)
#: The latest end of any window, relative to `as_of`.
MAX_HORIZON_HOURS: Final = max(window.end_offset_hours for window in DISK_GRID.windows)

WarningMetric = Literal["hss", "tss"]


@dataclass(frozen=True)
class WarningRule:
    """Selects the probability threshold at which a forecast becomes a warning."""

    #: Use the model's probability thresholds that maximize this metric.
    metric: WarningMetric = "hss"
    #: User-configured probability thresholds by flare threshold. They override the model's.
    probability_thresholds: Mapping[str, float] = field(default_factory=dict)


DEFAULT_WARNING_RULE = WarningRule()
