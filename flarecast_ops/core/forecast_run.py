"""The read model of a forecast run: its probabilities, its inputs and its missing inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import pandas as pd

from flarecast_ops.core.products import WINDOW_24H, Window
from flarecast_ops.core.solar import CLASS_FLUX, MAX_PATCH_LONGITUDE, MIN_PATCH_REGION_AREA
from flarecast_ops.core.text import format_goes_class, format_location

Mode = Literal["live", "replay"]
Schedule = Literal["daily", "hourly"]


class InputSource(StrEnum):
    """A kind of observation from which features are computed."""

    SUMMARY = "summary"
    FLARES = "flares"
    SHARP = "sharp"
    XRAY = "xray"
    FLUX = "flux"

    @property
    def label(self) -> str:
        """The display name, as a noun phrase without an article."""
        return {
            InputSource.SUMMARY: "region summary",
            InputSource.FLARES: "flare list",
            InputSource.SHARP: "SHARP magnetic data",
            InputSource.XRAY: "X-ray background",
            InputSource.FLUX: "1-minute X-ray flux",
        }[self]

    @property
    def is_required(self) -> bool:
        """Whether the headline must report its absence. The other inputs add little skill."""
        return self in (InputSource.SUMMARY, InputSource.FLARES)


@dataclass(frozen=True)
class EventProbability:
    """The forecast for one threshold and window. The field names are keys of the JSON export."""

    probability: float
    warning: bool


@dataclass(frozen=True)
class Driver:
    """A feature group's contribution to a region's ≥M log-odds, relative to an average region."""

    name: str
    log_odds: float


@dataclass(frozen=True, kw_only=True)
class ScopeForecast:
    """The forecast for one region or for the full disk."""

    #: Keyed by (threshold, window).
    probabilities: Mapping[tuple[str, Window], EventProbability]
    #: The inputs used. For the full disk, an empty tuple means that the forecast is climatology.
    inputs: tuple[InputSource, ...]
    #: The age of each input at the run's `as_of` time, or None if the input was missing.
    summary_age_hours: float | None
    flares_age_hours: float | None
    #: The feature values that were passed to the model.
    features: Mapping[str, float | None]

    def get_probability(self, threshold: str, hours: int = 24, lead_day: int = 1) -> float | None:
        """Return the probability of a target, or None if the run does not forecast it."""
        forecast = self.probabilities.get((threshold, Window(hours, lead_day)))
        return forecast.probability if forecast else None

    def get_warning(self, threshold: str, hours: int = 24, lead_day: int = 1) -> bool | None:
        """Return the warning flag of a target, or None if the run does not forecast it."""
        forecast = self.probabilities.get((threshold, Window(hours, lead_day)))
        return forecast.warning if forecast else None

    def get_24h_probability(self, threshold: str) -> float:
        """Return the 24 h probability for `threshold` "C", "M" or "X", which every run has."""
        return self.probabilities[threshold, WINDOW_24H].probability


@dataclass(frozen=True, kw_only=True)
class RegionForecast(ScopeForecast):
    noaa_ar: int
    #: The position at the run's `as_of` time.
    latitude: float | None
    longitude: float | None
    area: float | None
    spot_class: str | None
    mag_class: str | None
    sharp_age_hours: float | None
    #: In descending order of magnitude.
    drivers: tuple[Driver, ...]

    @property
    def location(self) -> str:
        if self.latitude is None or self.longitude is None:
            return "–"
        return format_location(self.latitude, self.longitude)

    @property
    def missing_inputs(self) -> tuple[InputSource, ...]:
        """The region-specific inputs that this forecast did not use."""
        region_inputs = (InputSource.FLARES, InputSource.SHARP)
        return tuple(source for source in region_inputs if source not in self.inputs)

    @property
    def shares_patch(self) -> bool:
        """Whether the region's SHARP patch also contains another listed region."""
        return (self.features.get("share_of_patch") or 1) < 1

    @property
    def expects_patch(self) -> bool:
        """Whether the region's area and longitude imply that it should have a SHARP patch."""
        if self.area is None or self.longitude is None:
            return False
        return self.area >= MIN_PATCH_REGION_AREA and abs(self.longitude) <= MAX_PATCH_LONGITUDE


def get_unlisted_share_feature_name(threshold: str) -> str:
    """Return the key of `UnlistedContribution.share` in the full-disk forecast's `features`."""
    return f"unlisted_share_{threshold.lower()}"


def get_unissued_feature_name(threshold: str, window: Window) -> str:
    """Return the key in the full disk's `features` of a probability that its schedule omits."""
    return f"p_{threshold.lower()}_{window.name}"


@dataclass(frozen=True)
class UnlistedContribution:
    """The contribution of the limb and unnumbered regions to the full-disk 24 h forecast.

    The field names are keys of the JSON export.
    """

    #: The probability of an event outside all listed regions.
    probability: float
    #: The fraction of the full-disk event rate, from 0 to 1. Rates are additive; probabilities
    #: are not.
    share: float
    #: Display text, such as "X8.7 in the last 48 h from region 13664, which is not listed now".
    reason: str


@dataclass(frozen=True, kw_only=True)
class ForecastRun:
    """All forecasts that one model issued for one `as_of` time: a row of the table `issue`."""

    id: int
    mode: Mode
    schedule: Schedule
    as_of: pd.Timestamp
    issued_at: pd.Timestamp
    model_id: int
    notices: tuple[str, ...]
    disk: ScopeForecast
    #: In descending order of flare probability.
    regions: tuple[RegionForecast, ...]

    def get_region(self, noaa_ar: int) -> RegionForecast | None:
        return next((region for region in self.regions if region.noaa_ar == noaa_ar), None)

    @property
    def missing_inputs(self) -> tuple[InputSource, ...]:
        """The inputs that were unavailable. A summary from an earlier day counts as missing.

        The 1-minute flux is never listed: a short gap in it must not reissue a run or a bulletin.
        """
        summary_age_hours = self.disk.summary_age_hours
        expects_sharp = any(region.expects_patch for region in self.regions)
        has_sharp = any(region.sharp_age_hours is not None for region in self.regions)
        is_missing = {
            InputSource.SUMMARY: summary_age_hours is None or summary_age_hours >= 24,
            InputSource.FLARES: self.disk.flares_age_hours is None,
            InputSource.SHARP: expects_sharp and not has_sharp,
            # The key is absent if the model does not use the X-ray background.
            InputSource.XRAY: self.disk.features.get("log_xray_background", 0) is None,
        }
        return tuple(source for source in InputSource if is_missing.get(source))

    @property
    def missing_required_inputs(self) -> tuple[InputSource, ...]:
        return tuple(source for source in self.missing_inputs if source.is_required)

    @property
    def has_no_inputs(self) -> bool:
        """Whether no input was available, so that the full-disk forecast is climatology."""
        return not self.disk.inputs

    @property
    def is_spotless(self) -> bool:
        """Whether the current summary lists no region. `regions` is also empty without a summary."""
        return not self.regions and InputSource.SUMMARY not in self.missing_inputs

    def compute_unlisted_contribution(self, threshold: str = "M") -> UnlistedContribution | None:
        """Compute the part of the full-disk 24 h forecast that no listed region accounts for.

        Returns:
            None if the run does not forecast `threshold`, or had no region summary.
        """
        disk_probability = self.disk.get_probability(threshold)
        share = self.disk.features.get(get_unlisted_share_feature_name(threshold))
        if disk_probability is None or share is None or InputSource.SUMMARY not in self.disk.inputs:
            return None
        disk_rate = -math.log1p(-disk_probability)
        probability = -math.expm1(-share * disk_rate)
        return UnlistedContribution(probability, share, self._format_unlisted_reason())

    def _format_unlisted_reason(self) -> str:
        if InputSource.SUMMARY in self.missing_inputs:
            return "regions that have appeared since the last summary are unknown"
        peak_flux = self.disk.features.get("unlisted_peak_48h")
        if peak_flux is None:
            return "the usual share; their recent flares are not known"
        if peak_flux < CLASS_FLUX["C"]:
            return "the usual share at this level of activity"
        flare_text = f"{format_goes_class(peak_flux)} in the last 48 h"
        if noaa_ar := self.disk.features.get("unlisted_peak_region"):
            return f"{flare_text} from region {noaa_ar:.0f}, which is not listed now"
        return f"{flare_text} from no numbered region"
