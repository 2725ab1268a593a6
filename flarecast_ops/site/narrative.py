"""Text descriptions of forecasts. Comparisons use rounded percentages, to match the display."""

import math
from collections.abc import Collection

from flarecast_ops.core.forecast_run import ForecastRun, InputSource, RegionForecast
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.text import (
    format_goes_class,
    format_location,
    format_percent,
    round_to_percent,
)
from flarecast_ops.site.repository import RegionObservation
from flarecast_ops.site.risk import classify_disk_risk

SCOPE_DISCLAIMER = "Protons and coronal mass ejections are not forecast."
BLACKOUT_NOTE = (
    "R1, R2 and R3 are minor, moderate and strong blackouts of HF radio on the Earth's sunlit side."
)
#: Smaller changes, in percentage points, are not reported as a rise or a fall.
MIN_NOTABLE_CHANGE_POINTS = 5
_MIN_X_FLARE_MENTION_PERCENT = 15
_UNLISTED_LABEL = "the limb or unnumbered regions"
#: A change in area of about 20% over two days.
_MIN_NOTABLE_LOG_GROWTH = 0.2


def format_headline(forecast: ForecastRun) -> str:
    """Format the disk's risk level and 24 h ≥M probability, with missing inputs or the main source."""
    percentage = format_percent(forecast.disk.get_24h_probability("M"))
    probability_text = f"{percentage} chance of an M-class or larger flare"
    if forecast.has_no_inputs:
        return f"No data: climatology alone gives a {probability_text}"
    risk_text = f"{classify_disk_risk(forecast).name} flare risk"
    if forecast.is_spotless and not forecast.missing_required_inputs:
        return f"{risk_text}: the Sun is spotless, {probability_text}"
    if forecast.missing_required_inputs:
        risk_text += f", with {describe_missing_inputs(forecast)}"
    source_text = f", {describe_main_source(forecast)}" if forecast.regions else ""
    return f"{risk_text}: {probability_text}{source_text}"


def describe_missing_inputs(forecast: ForecastRun) -> str:
    return " and ".join(
        "no region summary for the day" if source is InputSource.SUMMARY else f"no {source.label}"
        for source in forecast.missing_required_inputs
    )


def find_leading_region(forecast: ForecastRun, threshold: str) -> RegionForecast:
    """Return the region with the highest 24 h probability. `forecast` must have a region."""
    return max(forecast.regions, key=lambda region: region.get_24h_probability(threshold))


def describe_main_source(forecast: ForecastRun) -> str:
    """Name the leading ≥M region, after the limb only if that is the likelier source by a majority."""
    region, unlisted = (
        find_leading_region(forecast, "M"),
        forecast.compute_unlisted_contribution("M"),
    )
    probability = region.get_24h_probability("M")
    if unlisted and unlisted.share >= 0.5 and unlisted.probability > probability:
        return f"mainly from {_UNLISTED_LABEL}, then region {region.noaa_ar}"
    # Rates are additive; probabilities are not.
    total_rate = sum(-math.log1p(-other.get_24h_probability("M")) for other in forecast.regions)
    share = (
        (1 - (unlisted.share if unlisted else 0)) * -math.log1p(-probability) / (total_rate or 1)
    )
    return f"{'mainly from' if share >= 0.5 else 'led by'} region {region.noaa_ar}"


def describe_unlisted_share(forecast: ForecastRun) -> str:
    """Describe the share of the disk's ≥M rate that is attributed to no listed region."""
    unlisted = forecast.compute_unlisted_contribution("M")
    if unlisted is None:
        return ""
    return f"{format_percent(unlisted.share)} of the expected ≥M flares: {unlisted.reason}"


def describe_x_flare_risk(forecast: ForecastRun) -> str | None:
    """Describe the 24 h ≥X probability, or return None if it is too low to mention."""
    probability = forecast.disk.get_24h_probability("X")
    if forecast.has_no_inputs or round_to_percent(probability) < _MIN_X_FLARE_MENTION_PERCENT:
        return None
    percentage = format_percent(probability)
    text = f"An X-class flare, with a strong radio blackout (R3), has a chance of {percentage}"
    if not forecast.regions:
        return f"{text}."
    region = find_leading_region(forecast, "X")
    region_percentage = format_percent(region.get_24h_probability("X"))
    return f"{text}, led by region {region.noaa_ar} at {region_percentage}."


def list_lead_days(forecast: ForecastRun, swpc_keys: Collection[tuple[str, int]]) -> list[int]:
    """List the lead days of the disk forecast and of SWPC's (threshold, lead day) keys."""
    forecast_lead_days = {window.lead_day for _, window in forecast.disk.probabilities}
    return sorted(forecast_lead_days | {lead_day for _, lead_day in swpc_keys})


def describe_absent_regions(forecast: ForecastRun) -> str:
    """Explain an empty region list. Only the day's own summary can establish a spotless Sun."""
    if forecast.is_spotless:
        return (
            "There are no sunspot regions on the disk. The chance that remains comes from regions "
            "that may emerge, or lie just behind the limb."
        )
    return "Without the day's region summary, it is not known which regions are on the disk."


def compute_change_points(probability: float, previous_probability: float) -> int:
    """Return the difference between the displayed percentages, in percentage points."""
    return round_to_percent(probability) - round_to_percent(previous_probability)


def has_region_summaries(*forecasts: ForecastRun) -> bool:
    """Return whether every run had its day's summary, so that their region lists are comparable."""
    return all(InputSource.SUMMARY not in forecast.missing_inputs for forecast in forecasts)


def format_region_change(
    region: RegionForecast, forecast: ForecastRun, previous_forecast: ForecastRun | None
) -> str:
    """Format the change in a region's 24 h ≥M probability for a table cell."""
    if previous_forecast is None:
        return "–"
    previous_region = previous_forecast.get_region(region.noaa_ar)
    if previous_region is None:
        return "new" if has_region_summaries(forecast, previous_forecast) else "–"
    change_points = compute_change_points(
        region.get_24h_probability("M"), previous_region.get_24h_probability("M")
    )
    return f"{change_points:+d} pt".replace("-", "−") if change_points else "steady"


def describe_largest_region_change(
    forecast: ForecastRun, previous_forecast: ForecastRun
) -> str | None:
    """Describe the largest change in a region's ≥M probability, or return None if it is minor."""
    changes = [
        (region.noaa_ar, region.get_24h_probability("M"), previous_region.get_24h_probability("M"))
        for region in forecast.regions
        if (previous_region := previous_forecast.get_region(region.noaa_ar))
    ]
    if not changes:
        return None
    noaa_ar, probability, previous_probability = max(
        changes, key=lambda change: abs(compute_change_points(change[1], change[2]))
    )
    if abs(compute_change_points(probability, previous_probability)) < MIN_NOTABLE_CHANGE_POINTS:
        return None
    direction = "rose" if probability > previous_probability else "fell"
    return (
        f"Region {noaa_ar} {direction} from {format_percent(previous_probability)} "
        f"to {format_percent(probability)}."
    )


def describe_disk_trend(
    forecast: ForecastRun, previous_forecast: ForecastRun, time_label: str
) -> str:
    """Describe the change in the disk's ≥M probability since `time_label`, such as "yesterday"."""
    previous_probability = previous_forecast.disk.get_24h_probability("M")
    change_points = compute_change_points(
        forecast.disk.get_24h_probability("M"), previous_probability
    )
    if forecast.has_no_inputs:
        return "That is how often such flares usually come. It says nothing of the Sun today."
    if previous_forecast.has_no_inputs:
        return f"The {format_percent(previous_probability)} {time_label} was climatology alone."
    if abs(change_points) < MIN_NOTABLE_CHANGE_POINTS:
        return f"Little changed from {format_percent(previous_probability)} {time_label}."
    direction = "Up" if change_points > 0 else "Down"
    return f"{direction} from {format_percent(previous_probability)} {time_label}."


def describe_daily_changes(forecast: ForecastRun, previous_forecast: ForecastRun | None) -> str:
    """Describe the changes in probabilities and listed regions since the previous day's run."""
    if previous_forecast is None:
        if forecast.has_no_inputs:
            return describe_disk_trend(forecast, forecast, "")
        return "There is no forecast from yesterday to compare with."
    sentences = [
        describe_disk_trend(forecast, previous_forecast, "yesterday"),
        describe_largest_region_change(forecast, previous_forecast),
    ]
    if has_region_summaries(forecast, previous_forecast):
        current_regions, previous_regions = (
            {region.noaa_ar for region in run.regions} for run in (forecast, previous_forecast)
        )
        for label, numbers in (
            ("New", current_regions - previous_regions),
            ("No longer listed", previous_regions - current_regions),
        ):
            if numbers:
                sentences.append(f"{label}: {', '.join(map(str, sorted(numbers)))}.")
    return " ".join(filter(None, sentences))


def get_referenced_regions(forecast: ForecastRun | None) -> set[int]:
    """Return the number of every region that the text about `forecast` can mention."""
    if forecast is None:
        return set()
    unlisted_region = forecast.disk.features.get("unlisted_peak_region")
    return {region.noaa_ar for region in forecast.regions} | (
        {int(unlisted_region)} if unlisted_region else set()
    )


def list_region_attributes(region: RegionForecast | RegionObservation) -> list[str]:
    """List the region's position, sunspot classes and area, omitting unknown classes and area."""
    position = "position unknown"
    if region.latitude is not None and region.longitude is not None:
        position = format_location(region.latitude, region.longitude)
    area = None if region.area is None else f"{region.area:.0f} MSH"
    return [
        attribute
        for attribute in (position, region.spot_class, region.mag_class, area)
        if attribute
    ]


def list_region_caveats(region: RegionForecast) -> list[str]:
    """List the missing or degraded inputs of a region's forecast."""
    is_extrapolated = (region.summary_age_hours or 0) >= 24
    caveats = {
        "moved forward from an earlier summary": is_extrapolated,
        "no flare history": InputSource.FLARES in region.missing_inputs,
        "no SHARP data": InputSource.SHARP in region.missing_inputs,
        "shares its SHARP patch": region.shares_patch,
    }
    return [text for text, applies in caveats.items() if applies]


def describe_region_drivers(region: RegionForecast) -> list[str]:
    """Describe up to three drivers of a region's forecast, in descending order of contribution.

    ▲ marks a driver that raises the probability above an average region's, and ▼ one that lowers it.
    A driver has no marker if the sign of its contribution contradicts its description.
    """
    descriptions = []
    for driver in region.drivers:
        if description := _describe_driver(driver.name, region):
            text, indicates_activity = description
            marker = "▲\u00a0" if indicates_activity else "▼\u00a0"
            descriptions.append(
                marker + text if indicates_activity == (driver.log_odds > 0) else text
            )
    return descriptions[:3]


def _describe_driver(driver_name: str, region: RegionForecast) -> tuple[str, bool] | None:
    """Return a description of the region's feature values, and whether they indicate activity."""

    def get_feature(feature: str) -> float:
        """Return the feature's value, or NaN if it is unknown, so that comparisons are false."""
        feature_value = region.features.get(feature)
        return math.nan if feature_value is None else feature_value

    area = math.nan if region.area is None else region.area
    peak = get_feature("peak_last_24h")
    # The SHARP thresholds are the tertiles of the archive's regions.
    rules = {
        "flaring": [
            (peak >= CLASS_FLUX["C"], "flaring, up to {peak} in 24 h", True),
            (get_feature("c_rate_48h") > math.log(0.5), "recent flaring", True),
            (get_feature("c_rate_48h") <= math.log(0.5), "little recent flaring", False),
        ],
        "size": [(area >= 250, "large", True), (area < 100, "small", False)],
        "complexity": [
            (get_feature("delta") > 0, "delta spot", True),
            (get_feature("gamma") > 0, "mixed polarities", True),
            (get_feature("compactness") >= 3, "compact spots", True),
            (get_feature("compactness") <= 1, "simple layout", False),
        ],
        "growth": [
            (get_feature("area_growth") > _MIN_NOTABLE_LOG_GROWTH, "growing", True),
            (get_feature("area_growth") < -_MIN_NOTABLE_LOG_GROWTH, "shrinking", False),
            (get_feature("youth") > 0.5, "newly listed", True),
        ],
        "currents": [
            (get_feature("log_totusjh") > math.log(1400), "strong currents", True),
            (get_feature("log_totusjh") < math.log(450), "weak currents", False),
        ],
        "gradients": [
            (get_feature("r_value") > 4.0, "steep field gradients", True),
            (get_feature("r_value") < 3.3, "gentle field gradients", False),
        ],
        "position": [
            (
                get_feature("near_west_limb") > 0 or get_feature("near_east_limb") > 0,
                "near the limb",
                False,
            )
        ],
    }
    for applies, text, indicates_activity in rules.get(driver_name, []):
        if applies:
            return text.format(peak=format_goes_class(peak) if peak > 0 else ""), indicates_activity
    return None


# A McIntosh class has three letters: group type, largest spot's penumbra, and interior spots.
_ZURICH_CLASSES = {
    "A": "a small spot or cluster of one polarity, with no penumbra",
    "B": "a group of both polarities, with no penumbra",
    "C": "a group of both polarities, with penumbra at one end",
    "D": "a group with penumbra at both ends, up to 10° long",
    "E": "a group with penumbra at both ends, 10° to 15° long",
    "F": "a group with penumbra at both ends, over 15° long",
    "H": "a spot of one polarity, with penumbra",
}
_PENUMBRA_CLASSES = {
    "x": "its largest spot has no penumbra",
    "r": "its largest spot has only the beginnings of a penumbra",
    "s": "its largest spot is small and regular",
    "a": "its largest spot is small and irregular",
    "h": "its largest spot is large and regular",
    "k": "its largest spot is large and irregular",
}
_COMPACTNESS_CLASSES = {
    "x": "it has no second end",
    "o": "few spots or none lie between its ends",
    "i": "many small spots lie between its ends",
    "c": "strong spots crowd the space between its ends",
}
_MAGNETIC_CLASSES = {
    "Alpha": "one magnetic polarity",
    "Beta": "both magnetic polarities",
    "Gamma": "the polarities are too mixed for one line to divide them",
    "Delta": "opposite polarities share one penumbra, the layout that makes most large flares",
}


def explain_sunspot_classes(spot_class: str | None, mag_class: str | None) -> list[tuple[str, str]]:
    """Return (code, meaning) for each component of a McIntosh and a Mount Wilson class."""
    letters = zip(
        spot_class or "", (_ZURICH_CLASSES, _PENUMBRA_CLASSES, _COMPACTNESS_CLASSES), strict=False
    )
    explanations = [
        (letter, meanings[letter]) for letter, meanings in letters if letter in meanings
    ]
    components = (mag_class or "").split("-")
    return explanations + [
        (component, _MAGNETIC_CLASSES[component])
        for component in components
        if component in _MAGNETIC_CLASSES
    ]
