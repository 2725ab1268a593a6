"""Formatting of probabilities, counts, times, heliographic positions and GOES classes."""

import math
from datetime import datetime

from flarecast_ops.core.solar import CLASS_FLUX


def round_to_percent(probability: float) -> int:
    """Round to the integer percentage that is displayed: 0 below 1%, and 100 above 99%.

    Text that depends on a probability uses this value, so that it agrees with the displayed number.
    """
    if probability < 0.01:
        return 0
    return 100 if probability > 0.99 else int(f"{probability * 100:.0f}")


def format_percent(probability: float | None) -> str:
    """Format an integer percentage, with "<1%" and ">99%" because no forecast is certain."""
    if probability is None or math.isnan(probability):
        return "–"
    percentage = round_to_percent(probability)
    return {0: "<1%", 100: ">99%"}.get(percentage, f"{percentage}%")


def format_location(latitude: float, longitude: float) -> str:
    """Format a heliographic position in SWPC's notation, such as S09W30."""
    if math.isnan(latitude) or math.isnan(longitude):
        return "–"
    north_south, east_west = "S" if latitude < 0 else "N", "E" if longitude < 0 else "W"
    return f"{north_south}{abs(latitude):02.0f}{east_west}{abs(longitude):02.0f}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, pluralised with "s": "1 day", "1,200 days"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_utc_time(time: datetime) -> str:
    """Format a UTC time to the minute, such as "2024-05-10 14:00 UTC"."""
    return f"{time:%Y-%m-%d %H:%M} UTC"


def format_goes_class(flux: float) -> str:
    """Format a flux in W/m² as a GOES class, truncated to one decimal, such as M5.3."""
    letter = max(
        (name for name in CLASS_FLUX if flux >= CLASS_FLUX[name]),
        key=CLASS_FLUX.__getitem__,
        default="A",
    )
    return f"{letter}{math.floor(flux / CLASS_FLUX[letter] * 10 + 1e-6) / 10:.1f}"


def format_short_goes_class(flux: float) -> str:
    """Format a flux as a GOES class without a zero decimal: M5 for M5.0."""
    return format_goes_class(flux).removesuffix(".0")
