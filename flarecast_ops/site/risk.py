"""Named risk levels and their colors."""

from bisect import bisect_right
from dataclasses import dataclass

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.text import round_to_percent


@dataclass(frozen=True)
class RiskLevel:
    name: str
    #: The lowest displayed ≥M percentage at this level.
    min_percent: int
    #: Luminance decreases with risk, so levels are distinguishable without color vision.
    background_color: str
    text_color: str
    #: In the dark theme, where luminance increases with risk. The text is then white.
    dark_background_color: str

    @property
    def range_label(self) -> str:
        """The level's percentage range, for a legend."""
        return f"{self.min_percent}%+" if self.min_percent else f"<{LOW.min_percent}%"

    @property
    def css_class(self) -> str:
        return self.name.lower().replace(" ", "-")


RISK_LEVELS = VERY_LOW, LOW, MODERATE, HIGH, VERY_HIGH = (
    RiskLevel("Very low", 0, "#fdf3c4", "#1b2430", "#38372a"),
    RiskLevel("Low", 5, "#fdcb6a", "#1b2430", "#6a5318"),
    RiskLevel("Moderate", 20, "#f2872f", "#1b2430", "#a8520c"),
    RiskLevel("High", 50, "#bd3530", "#ffffff", "#c9302a"),
    RiskLevel("Very high", 80, "#6b1650", "#ffffff", "#a81c7c"),
)
UNCERTAIN = RiskLevel("Uncertain", 0, "#c9cfd8", "#1b2430", "#48515f")
NO_DATA = RiskLevel("No data", 0, "#566070", "#ffffff", "#566070")

#: The lowest displayed percentage of each level from LOW. A rarer class is a risk at a lower
#: probability, and a C flare, which causes no blackout, is never more than a low risk.
_MIN_PERCENTS = {
    "C": (50,),
    "M": tuple(level.min_percent for level in RISK_LEVELS[1:]),
    "M5": (2, 8, 25, 50),
    "X": (1, 5, 15, 35),
}


def classify_risk(probability: float, threshold: str = "M") -> RiskLevel:
    """Return the risk level of a probability, after rounding it to the displayed percentage."""
    return RISK_LEVELS[bisect_right(_MIN_PERCENTS[threshold], round_to_percent(probability))]


def mask_low_risk(level: RiskLevel) -> RiskLevel:
    """Return the level to display when data is missing: UNCERTAIN in place of a low risk."""
    return UNCERTAIN if level in (VERY_LOW, LOW) else level


def classify_forecast_risk(
    forecast: ForecastRun, probability: float, threshold: str = "M"
) -> RiskLevel:
    """Classify a probability of `forecast`. A low one that lacked a required input is UNCERTAIN."""
    if forecast.has_no_inputs:
        return NO_DATA
    level = classify_risk(probability, threshold)
    return mask_low_risk(level) if forecast.missing_required_inputs else level


def classify_disk_risk(forecast: ForecastRun) -> RiskLevel:
    """Return the risk level of the disk's 24 h ≥M probability."""
    return classify_forecast_risk(forecast, forecast.disk.get_24h_probability("M"))


def classify_archive_risk(forecast: ForecastRun) -> RiskLevel:
    """Return the level of an archive tile, which is grey for any forecast that lacked data."""
    level = classify_disk_risk(forecast)
    return UNCERTAIN if forecast.missing_required_inputs and level is not NO_DATA else level


def get_blackout_class(blackout_level: int, *, is_major_flare: bool = False) -> str:
    """Return the CSS class for a level of the R scale, or for a major flare that is below R1."""
    if blackout_level == 0:
        return LOW.css_class if is_major_flare else "no-blackout"
    return (MODERATE, HIGH, VERY_HIGH)[min(blackout_level, 3) - 1].css_class
