"""The content of a daily bulletin, built only from observations available that morning."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.solar import CLASS_FLUX, SUMMARY_DELAY, TRUE_SCALE_START
from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.forecasting.repository import find_forecast_run, has_flare_coverage
from flarecast_ops.rendering.formatting import format_day
from flarecast_ops.site import repository
from flarecast_ops.site.disk_layout import DiskLayout, compute_disk_layout
from flarecast_ops.site.flare_list import load_event_ids
from flarecast_ops.site.limb import LIMB_LOOKBACK, LimbNote, build_limb_notes
from flarecast_ops.site.narrative import describe_daily_changes, get_referenced_regions
from flarecast_ops.site.paths import RegionLinker
from flarecast_ops.site.repository import FlareRecord
from flarecast_ops.verification.history import SkillHistory, select_skill_history
from flarecast_ops.verification.summary import (
    SkillSummary,
    summarize_skill_history,
)

_MAX_DISPLAYED_FLARES = 5


@dataclass(frozen=True)
class PreviousDaySummary:
    """The previous day's forecast and observed flares."""

    forecast: ForecastRun | None
    #: Whether the flare catalog covers the whole day.
    has_full_coverage: bool
    #: Sorted by descending peak flux.
    flares: list[FlareRecord]

    @property
    def largest_flares(self) -> list[FlareRecord]:
        flares = [flare for flare in self.flares if flare.peak_flux >= CLASS_FLUX["C"]]
        return flares[:_MAX_DISPLAYED_FLARES]

    def get_disk_probability(self, threshold: str) -> float | None:
        return self.forecast.disk.get_probability(threshold) if self.forecast else None

    def format_flare_count(self, threshold: str) -> str:
        """Format the count of flares at or above `threshold`, as a lower bound if coverage is partial."""
        flare_count = sum(flare.peak_flux >= THRESHOLD_FLUX[threshold] for flare in self.flares)
        if self.has_full_coverage:
            return str(flare_count or "none")
        return f"at least {flare_count}" if flare_count else "unknown"

    def get_region_probability(self, flare: FlareRecord) -> tuple[str, float] | None:
        """Return the flare's class letter and its region's 24 h probability for that class."""
        region = self.forecast and flare.noaa_ar and self.forecast.get_region(flare.noaa_ar)
        threshold = format_goes_class(flare.peak_flux)[0]
        return (threshold, region.get_24h_probability(threshold)) if region else None


@dataclass(frozen=True)
class Bulletin:
    """Everything that a bulletin's page, email and exports display."""

    forecast: ForecastRun
    simulated: bool
    flux_scale: str
    disk_layout: DiskLayout
    #: Keyed by region (None for the disk), then by threshold and lead day.
    swpc_forecasts: dict[int | None, dict[tuple[str, int], float]]
    yesterday: PreviousDaySummary
    #: The event of each of yesterday's flares that has a page.
    event_ids: dict[FlareRecord, int]
    limb_notes: list[LimbNote]
    skill_history: SkillHistory | None

    @property
    def day(self) -> pd.Timestamp:
        return self.forecast.as_of.floor("D")

    @property
    def change_summary(self) -> str:
        return describe_daily_changes(self.forecast, self.yesterday.forecast)

    @property
    def period(self) -> str:
        if self.forecast.schedule == "daily":
            return "00:00–24:00 UTC"
        return f"24 h from {self.forecast.as_of:%H:%M} UTC"

    @property
    def provenance(self) -> str:
        forecast = self.forecast
        issue_text = f"Issued {forecast.issued_at:%Y-%m-%d %H:%M} UTC"
        text = (
            f"{issue_text if forecast.mode == 'live' else 'A replay: made afterwards'}, with model "
            f"{forecast.model_id}, from what was known at {forecast.as_of:%H:%M} UTC. "
            "Each class means that class or above."
        )
        if self.flux_scale == "true" and self.day < TRUE_SCALE_START:
            text += (
                " Our thresholds are on the true flux scale, on which a flare reported as C7 at the "
                "time counts as M1; SWPC's figures are for the classes as reported."
            )
        return text

    def format_peak_time(self, flare: FlareRecord) -> str:
        """Format the peak time, with the date if the flare peaked on the bulletin's own day."""
        date_suffix = f" on {format_day(flare.time)}" if flare.time >= self.day else ""
        return f"{flare.time:%H:%M}{date_suffix}"

    @property
    def skill_summary(self) -> SkillSummary | None:
        history = self.skill_history
        return summarize_skill_history(history, simulated=self.simulated) if history else None

    @property
    def skill_line(self) -> str:
        """The headline skill, with its measure, source, dates and caveat."""
        summary = self.skill_summary
        if summary is None:
            return "No earlier forecast has been verified yet."
        source = "the shipped model's replay" if summary.history.shipped else summary.history.mode
        return f"{summary.heading} ({source}). {summary.score_sentence} {summary.caveat}".strip()

    @property
    def referenced_regions(self) -> set[int]:
        region_numbers = {
            *get_referenced_regions(self.forecast),
            *get_referenced_regions(self.yesterday.forecast),
            *(flare.noaa_ar for flare in self.yesterday.largest_flares),
            *(number for note in self.limb_notes for number in (note.noaa_ar, note.returned_as)),
        }
        return {number for number in region_numbers if number}

    def create_linker(self, root: str | None) -> RegionLinker:
        """Create the linker for the pages that the bulletin refers to, under the URL `root`."""
        return RegionLinker(root, self.referenced_regions, set(self.event_ids.values()))


def build_bulletin(
    database: Database, session: Session, forecast: ForecastRun, now: pd.Timestamp
) -> Bulletin:
    """Build the bulletin for a daily forecast run, or for an hourly run that corrects it."""
    day = forecast.as_of.floor("D")

    def load_flares_since(start: pd.Timestamp) -> list[FlareRecord]:
        flares = repository.load_classified_flares(session, start, day)
        return [flare for flare in flares if flare.time <= day + SUMMARY_DELAY]

    observations = repository.load_observations_by_date(
        session, day.date() - LIMB_LOOKBACK, day.date()
    )
    listed_regions = {region.noaa_ar for region in forecast.regions}
    swpc_forecasts = (
        repository.load_swpc_forecasts(session, day) if forecast.schedule == "daily" else {}
    )
    yesterday = PreviousDaySummary(
        find_forecast_run(session, day - DAY, now),
        has_flare_coverage(session, day - DAY, day),
        load_flares_since(day - DAY),
    )
    return Bulletin(
        forecast=forecast,
        simulated=database.simulated,
        flux_scale=database.flux_scale,
        disk_layout=compute_disk_layout(forecast, compute_b0_degrees(day.date())),
        swpc_forecasts=swpc_forecasts,
        yesterday=yesterday,
        event_ids=load_event_ids(session, yesterday.largest_flares),
        limb_notes=build_limb_notes(
            day.date(), listed_regions, observations, load_flares_since(day - LIMB_LOOKBACK)
        ),
        skill_history=select_skill_history(session, forecast.mode, day),
    )


def compute_b0_degrees(day: date) -> float:
    """Return B0, the latitude of the disk's center. It is positive when the north pole is visible."""
    # Imported here because the flux monitor and `--help` must not pay for loading sunpy.
    from astropy.time import Time
    from sunpy.coordinates import sun

    # TDB is within about a minute of UTC, and does not make astropy download a leap second table.
    return round(float(sun.B0(Time(day.isoformat(), scale="tdb")).degree), 2)
