"""Formatting of scores, names and dates. `core.text` has the formats that lower layers need."""

import math
import re
from collections.abc import Iterable
from datetime import date


def format_score(value: float | None) -> str:
    """Format a score with two decimals, or as a dash if it is undefined."""
    return "–" if value is None or math.isnan(value) else f"{round(value, 2) + 0:.2f}"


def format_signed(value: float) -> str:
    """Format `value` with its sign and two decimals, or three if two would round it to zero."""
    return f"{value:+z.{3 if abs(value) < 0.005 else 2}f}"


def describe_insufficient_sample(event_count: int, case_count: int) -> str:
    """Name the class, events or non-events, that is too small for a score."""
    return "Too few events" if event_count <= case_count - event_count else "Too few non-events"


def format_age(seconds: float) -> str:
    """Format a duration as, for example, "12 min", "3 h" or "5 days"."""
    minutes = int(seconds // 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60):,} days"


def format_product_name(scope: str, threshold: str, hours: int = 24, lead_day: int = 1) -> str:
    """Format a name such as "Full disk ≥M", "Full disk ≥M, 6 h" or "Full disk ≥X, day 2"."""
    name = f"{'Full disk' if scope == 'disk' else 'Regions'} ≥{threshold}"
    if lead_day > 1:
        return f"{name}, day {lead_day}"
    return name if hours == 24 else f"{name}, {hours} h"


def format_day(day: date, month_format: str = "%b") -> str:
    """Format a date as "6 Sep". `month_format` is the strftime format of the text after the day."""
    return f"{day.day} {day:{month_format}}"


def format_blackout(level: int) -> str:
    """Format a level of the NOAA R scale as, for example, "strong radio blackout (R3)"."""
    severity = ("no", "minor", "moderate", "strong", "severe", "extreme")[level]
    return f"{severity} radio blackout{f' (R{level})' if level else ''}"


def capitalize_first(text: str) -> str:
    """Capitalize the first letter. Unlike `str.capitalize`, leave the rest, such as "R3", unchanged."""
    return text[:1].upper() + text[1:]


def format_forecaster_name(name: str) -> str:
    return {"swpc": "SWPC", "mcintosh": "McIntosh"}.get(name, name)


def format_probability_thresholds(probabilities: Iterable[float]) -> str:
    """Format probabilities as percentages without rounding to integers: "0.5%, 50%"."""
    return ", ".join(f"{probability * 100:g}%" for probability in probabilities)


def escape_spreadsheet_cell(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(cell, str) and re.match(r"[=+\-@\t\r](?![\d.]*$)|=", cell):
        return f"'{cell}"
    return cell
