"""Conversion of forecast runs to the plain data that the JSON and CSV files share."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from flarecast_ops.core.forecast_run import ForecastRun, RegionForecast, ScopeForecast
from flarecast_ops.core.products import Window
from flarecast_ops.core.time import HOUR
from flarecast_ops.site.narrative import format_headline
from flarecast_ops.site.risk import classify_disk_risk

JsonObject = dict[str, Any]

_SCOPE_ATTRIBUTES = (
    "noaa_ar", "latitude", "longitude", "area", "spot_class", "mag_class", "inputs",
    "summary_age_hours", "flares_age_hours", "sharp_age_hours",
)  # fmt: skip


def format_utc_timestamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def serialize_run_metadata(forecast: ForecastRun, *, simulated: bool) -> JsonObject:
    return {
        "valid_from": format_utc_timestamp(forecast.as_of),
        "issued_at": format_utc_timestamp(forecast.issued_at),
        "mode": forecast.mode,
        "simulated": simulated,
    }


def serialize_scope_attributes(scope: ScopeForecast) -> JsonObject:
    """Serialize position, classes and inputs. Region-only attributes are None for the disk."""
    inputs = ", ".join(scope.inputs) or "climatology"
    return {name: getattr(scope, name, None) for name in _SCOPE_ATTRIBUTES} | {"inputs": inputs}


def _serialize_probability(scope: ScopeForecast, threshold: str, window: Window) -> JsonObject:
    return {"threshold": threshold, "window_hours": window.hours} | vars(
        scope.probabilities[threshold, window]
    )


def _sort_probability_keys(scope: ScopeForecast) -> list[tuple[str, Window]]:
    return sorted(scope.probabilities, key=lambda key: (key[1].lead_day, key[0], key[1].hours))


def serialize_probabilities(scope: ScopeForecast) -> list[JsonObject]:
    """Serialize the probabilities whose windows start at the run's `as_of`."""
    return [
        _serialize_probability(scope, *key)
        for key in _sort_probability_keys(scope)
        if key[1].lead_day == 1
    ]


def serialize_outlook(forecast: ForecastRun) -> list[JsonObject]:
    """Serialize the disk's probabilities for lead days 2 and 3."""
    return [
        {
            "lead_day": window.lead_day,
            "valid_from": format_utc_timestamp(forecast.as_of + window.start_offset_hours * HOUR),
        }
        | _serialize_probability(forecast.disk, threshold, window)
        for threshold, window in _sort_probability_keys(forecast.disk)
        if window.lead_day > 1
    ]


def _serialize_scope(scope: ScopeForecast) -> JsonObject:
    drivers = scope.drivers if isinstance(scope, RegionForecast) else ()
    return serialize_scope_attributes(scope) | {
        "drivers": [{"driver": driver.name, "log_odds": driver.log_odds} for driver in drivers],
        "forecasts": serialize_probabilities(scope),
    }


def serialize_forecast(forecast: ForecastRun, *, simulated: bool) -> JsonObject:
    """Serialize a forecast run, as it appears in a bulletin's JSON and in latest.json."""
    unlisted = forecast.compute_unlisted_contribution("M")
    return serialize_run_metadata(forecast, simulated=simulated) | {
        "schedule": forecast.schedule,
        "model": forecast.model_id,
        "risk": classify_disk_risk(forecast).name,
        "headline": format_headline(forecast),
        "notices": list(forecast.notices),
        "missing": list(forecast.missing_inputs),
        "full_disk": _serialize_scope(forecast.disk),
        "outlook": serialize_outlook(forecast),
        "unlisted": asdict(unlisted) if unlisted else None,
        "regions": [_serialize_scope(region) for region in forecast.regions],
    }
