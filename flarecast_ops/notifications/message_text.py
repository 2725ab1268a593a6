"""Text and webhook fields that several kinds of message share."""

from collections.abc import Collection
from typing import Any

from flarecast_ops.core.forecast_run import ForecastRun, ScopeForecast
from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.text import format_percent
from flarecast_ops.core.time import DAY
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.settings import Settings
from flarecast_ops.site.narrative import describe_region_drivers
from flarecast_ops.site.paths import get_forecast_page_path


def format_alert_probability(probability: float) -> str:
    """Format a percentage, with one decimal below 1% for comparison with thresholds such as 0.5%."""
    return f"{probability:.1%}" if 0.001 <= probability < 0.01 else format_percent(probability)


def get_site_root_url(settings: Settings) -> str | None:
    """Return the site's public URL with a trailing slash, or None if none is configured."""
    root_url = settings.site_url or settings.web_url
    return f"{root_url.rstrip('/')}/" if root_url else None


def render_forecast_brief(
    settings: Settings, forecast: ForecastRun, extra_thresholds: Collection[str] = ()
) -> str:
    """Render a forecast in a few lines, with a permanent link to that run's page.

    It gives ≥C, ≥M and ≥X, and any of `extra_thresholds` that the run forecasts.
    """
    thresholds = sorted({"C", "M", "X", *extra_thresholds}, key=THRESHOLD_FLUX.__getitem__)

    def format_probabilities(scope: ScopeForecast) -> str:
        return ", ".join(
            f"≥{threshold} {format_percent(probability)}"
            for threshold in thresholds
            if (probability := scope.get_probability(threshold)) is not None
        )

    return render_template(
        "email/forecast_brief.txt",
        forecast=forecast,
        format_probabilities=format_probabilities,
        describe_region_drivers=describe_region_drivers,
        page_url=_get_forecast_url(settings, forecast),
    )


def build_forecast_fields(settings: Settings, forecast: ForecastRun) -> dict[str, Any]:
    """Build the fields of a webhook event about `forecast`, with its 24 h probabilities."""

    def get_probabilities(scope: ScopeForecast) -> dict[str, float | None]:
        return {threshold: scope.get_probability(threshold) for threshold in THRESHOLD_FLUX}

    return {
        "forecast_id": forecast.id,
        "mode": forecast.mode,
        "valid_from": forecast.as_of,
        "valid_to": forecast.as_of + DAY,
        "probabilities": get_probabilities(forecast.disk),
        "regions": [
            {
                "noaa_ar": region.noaa_ar,
                "latitude": region.latitude,
                "longitude": region.longitude,
                "probabilities": get_probabilities(region),
            }
            for region in forecast.regions
        ],
        "missing_inputs": forecast.missing_inputs,
        "url": _get_forecast_url(settings, forecast),
    }


def _get_forecast_url(settings: Settings, forecast: ForecastRun) -> str | None:
    root_url = get_site_root_url(settings)
    return root_url and root_url + get_forecast_page_path(forecast)
