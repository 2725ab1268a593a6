"""Descriptions of how the newest forecast differs from the day's first one, and why."""

from collections.abc import Collection

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.site.narrative import (
    MIN_NOTABLE_CHANGE_POINTS,
    compute_change_points,
    describe_daily_changes,
    describe_disk_trend,
    describe_largest_region_change,
)
from flarecast_ops.site.repository import FlareRecord


def describe_forecast_changes(
    forecast: ForecastRun, comparison: ForecastRun | None, flares: Collection[FlareRecord]
) -> str:
    """Describe the changes since `comparison`. `flares` is sorted by descending peak flux."""
    sentences: list[str | None]
    if forecast.schedule == "daily":
        sentences = [describe_daily_changes(forecast, comparison)]
    elif comparison is None:
        sentences = ["There is no forecast from 00:00 to compare with."]
    else:
        sentences = [
            describe_disk_trend(forecast, comparison, "at 00:00"),
            _explain_change(forecast, comparison, flares),
            describe_largest_region_change(forecast, comparison),
        ]
    return " ".join(filter(None, [*sentences, _describe_later_flare(forecast, flares)]))


def summarize_forecast_changes(
    forecast: ForecastRun, comparison: ForecastRun | None, flares: Collection[FlareRecord]
) -> str:
    """Return one sentence: a ≥M flare that the forecast has not counted, or else its trend."""
    if later_flare_text := _describe_later_flare(forecast, flares):
        return later_flare_text
    time_label = "yesterday" if forecast.schedule == "daily" else "at 00:00"
    return describe_disk_trend(forecast, comparison, time_label) if comparison else ""


def _describe_later_flare(forecast: ForecastRun, flares: Collection[FlareRecord]) -> str | None:
    for flare in flares:
        if flare.time > forecast.as_of and flare.peak_flux >= CLASS_FLUX["M"]:
            return f"The {_describe_flare(flare)} came after this forecast was made."
    return None


def _explain_change(
    forecast: ForecastRun, daily_forecast: ForecastRun, flares: Collection[FlareRecord]
) -> str | None:
    lost_inputs = [
        source.label
        for source in forecast.missing_required_inputs
        if source not in daily_forecast.missing_inputs
    ]
    restored_inputs = [
        source.label
        for source in daily_forecast.missing_required_inputs
        if source not in forecast.missing_inputs
    ]
    if lost_inputs:
        return f"Since then we have lost the {' and the '.join(lost_inputs)}."
    if restored_inputs:
        return f"Since then we have received the {' and the '.join(restored_inputs)}."
    if forecast.missing_required_inputs:
        return None
    new_flares = [flare for flare in flares if daily_forecast.as_of <= flare.time <= forecast.as_of]
    change_points = compute_change_points(
        forecast.disk.get_24h_probability("M"), daily_forecast.disk.get_24h_probability("M")
    )
    if change_points <= -MIN_NOTABLE_CHANGE_POINTS:
        largest = (
            f"nothing above {new_flares[0].goes_class}" if new_flares else "no flare of C or above"
        )
        return f"Earlier flaring counts for less as it ages, with {largest} since then."
    if new_flares:
        rank_text = (
            f"the largest of {len(new_flares)} flares" if len(new_flares) > 1 else "the one flare"
        )
        return f"It takes in the {_describe_flare(new_flares[0])}, {rank_text} since then."
    if change_points >= MIN_NOTABLE_CHANGE_POINTS:
        return "The rise comes from newer observations, not from a new flare."
    return None


def _describe_flare(flare: FlareRecord) -> str:
    source = f" from region {flare.noaa_ar}" if flare.noaa_ar else ""
    return f"{flare.goes_class} at {flare.time:%H:%M}{source}"
