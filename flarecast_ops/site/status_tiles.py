"""The dashboard's three status tiles and its title. Unknown or stale data is always grey."""

from dataclasses import dataclass

from flarecast_ops.core.text import format_percent
from flarecast_ops.rendering.formatting import capitalize_first, format_age, format_blackout
from flarecast_ops.site.current_conditions import CurrentConditions
from flarecast_ops.site.flare_status import FlareStatus
from flarecast_ops.site.forecast_windows import DisplayedWindow
from flarecast_ops.site.narrative import (
    describe_main_source,
    describe_missing_inputs,
    format_headline,
)
from flarecast_ops.site.risk import (
    NO_DATA,
    UNCERTAIN,
    classify_forecast_risk,
    get_blackout_class,
    mask_low_risk,
)

_OUTLOOK_HOURS = 6
_MAX_NAMED_LOCATIONS = 3


@dataclass(frozen=True)
class StatusTile:
    title: str
    value: str
    status: str
    detail: str
    css_class: str


def build_status_tiles(conditions: CurrentConditions) -> list[StatusTile]:
    """Build the tiles for now, the next 6 hours and the next 24 hours."""
    status = conditions.flare_status
    return [
        _build_flux_tile(conditions),
        _build_flare_outlook_tile(conditions, status)
        if status and status.is_major
        else _build_forecast_tile(conditions, _OUTLOOK_HOURS),
        _build_forecast_tile(conditions, 24),
    ]


def _build_flux_tile(conditions: CurrentConditions) -> StatusTile:
    status, last_reading = conditions.flare_status, conditions.last_reading
    if status is None:
        detail = "No X-ray flux in the last 24 h"
        if last_reading:
            detail = (
                f"Last reading: {last_reading.goes_class} at {last_reading.observed_at:%H:%M} UTC"
            )
        return StatusTile("Now", "?", "Flux unknown", detail, NO_DATA.css_class)
    reading = status.reading
    details = [f"X-ray flux at {reading.observed_at:%H:%M} UTC"]
    if status.impacts:
        details.append(_describe_affected_locations(status.affected_location_names))
    if not status.is_major and status.event:
        details.append(f"{status.event.goes_class} flare, {status.trend}")
        if "M1" in status.class_probabilities:
            details.append(f"{format_percent(status.class_probabilities['M1'])} chance of M1")
    return StatusTile(
        "Now",
        reading.goes_class,
        capitalize_first(format_blackout(reading.blackout_level)),
        " · ".join(details),
        get_blackout_class(reading.blackout_level, is_major_flare=status.is_major),
    )


def _describe_affected_locations(names: list[str]) -> str:
    if not names:
        return "No named location is affected"
    other_count = len(names[_MAX_NAMED_LOCATIONS:])
    suffix = f" and {other_count} more" if other_count else ""
    return f"HF affected at {', '.join(names[:_MAX_NAMED_LOCATIONS])}{suffix}"


def _build_forecast_tile(conditions: CurrentConditions, hours: int) -> StatusTile:
    title, forecast = f"Next {hours} h", conditions.current_forecast
    window = _find_window(conditions, hours)
    if forecast is None or window is None:
        return StatusTile(title, "?", "No forecast", "The risk is not known", NO_DATA.css_class)
    level = classify_forecast_risk(forecast, window.probabilities["M"])
    if hours == _OUTLOOK_HOURS and conditions.flare_status is None:
        level = mask_low_risk(level)  # without the flux, a blackout may be in progress
    status_text, css_class = level.name, level.css_class
    if level not in (NO_DATA, UNCERTAIN):
        status_text += " risk"
    detail = f"≥M flare by {window.end:%H:%M} UTC. ≥X: {format_percent(window.probabilities['X'])}"
    if forecast.has_no_inputs:
        detail = "≥M flare, by climatology alone"
    elif hours != _OUTLOOK_HOURS:
        detail = "≥M flare"
        if forecast.regions:
            detail += f", {describe_main_source(forecast)}"
        if forecast.missing_required_inputs:
            detail += f", with {describe_missing_inputs(forecast)}"
        elif forecast.is_spotless:
            detail += ". The Sun is spotless"
    if conditions.is_stale:
        status_text, css_class = "Stale", NO_DATA.css_class
    return StatusTile(
        title, format_percent(window.probabilities["M"]), status_text, detail, css_class
    )


def _build_flare_outlook_tile(conditions: CurrentConditions, status: FlareStatus) -> StatusTile:
    """Build the 6 h tile during a flare, when a low chance of another must not read as "safe"."""
    blackout_level, status_text = status.reading.blackout_level, "in progress"
    if status.recovery_times:
        status_text = f"to about {status.recovery_times[1]:%H:%M}"
    window, detail = _find_window(conditions, _OUTLOOK_HOURS), "The chance of another is not known"
    if (
        window
        and conditions.forecast
        and not (conditions.is_stale or conditions.forecast.has_no_inputs)
    ):
        percentage = format_percent(window.probabilities["M"])
        detail = f"{percentage} chance of another ≥M flare by {window.end:%H:%M} UTC"
    return StatusTile(
        f"Next {_OUTLOOK_HOURS} h",
        "Blackout" if blackout_level else "Flare",
        status_text,
        detail,
        get_blackout_class(blackout_level, is_major_flare=True),
    )


def _find_window(conditions: CurrentConditions, hours: int) -> DisplayedWindow | None:
    return next((window for window in conditions.windows if window.hours == hours), None)


def format_dashboard_headline(conditions: CurrentConditions) -> str:
    """Format the banner and the tab title: a major flare, then missing data, then the forecast."""
    status, reading = conditions.flare_status, conditions.last_reading
    if status and status.is_major:
        return status.headline
    if status is None and reading and reading.blackout_level:
        return (
            f"Flux lost during a blackout: {reading.goes_class} at {reading.observed_at:%H:%M} UTC"
        )
    prefix, forecast = "" if status else "No X-ray flux. ", conditions.current_forecast
    if forecast is None:
        return f"{prefix}No current forecast"
    if conditions.is_stale and not forecast.has_no_inputs:
        age = format_age((conditions.time - forecast.as_of).total_seconds())
        percentage = format_percent(forecast.disk.get_24h_probability("M"))
        return (
            f"{prefix}Stale forecast, {age} old: {percentage} chance of an M-class or larger flare"
        )
    return prefix + format_headline(forecast)
