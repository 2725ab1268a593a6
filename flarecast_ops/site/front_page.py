"""The front page and latest.json.

The flux monitor rewrites both after each poll, so this module avoids expensive imports and queries.
The expensive parts are pre-rendered from the newest bulletin by `site.build`.
"""

import json
from datetime import date
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.db.announcements import load_announcements
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.rendering.charts import Chart, Label
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site.current_conditions import (
    MAX_FLUX_AGE,
    MAX_FORECAST_AGE,
    CurrentConditions,
    load_current_conditions,
)
from flarecast_ops.site.disk_layout import compute_disk_layout
from flarecast_ops.site.event_writer import list_event_page_ids, select_events, write_event_pages
from flarecast_ops.site.flare_list import EVENT_PAGE_FLUX
from flarecast_ops.site.flux_chart import add_current_nowcast, build_flux_chart
from flarecast_ops.site.forecast_windows import compute_following_days
from flarecast_ops.site.narrative import get_referenced_regions
from flarecast_ops.site.optional_parts import isolate_failure
from flarecast_ops.site.paths import RegionLinker, get_forecast_page_path, get_region_page_path
from flarecast_ops.site.shift_log import build_shift_log
from flarecast_ops.site.status_tiles import build_status_tiles, format_dashboard_headline
from flarecast_ops.site.templating import compute_renderer_digest, render_site_template

FRAGMENTS_FILENAME = ".front.json"
_CHART_RANGES_HOURS = (2, 6, 24)
#: Flares below M1 are labeled only if they are among this many of the largest in the chart.
_MAX_MINOR_LABELS = 3


class FrontPageFragments(BaseModel):
    """The site's newest bulletin as HTML fragments."""

    renderer_digest: str
    day: date
    b0_degrees: float
    #: The complete bulletin, displayed when there is no current forecast.
    bulletin_html: str
    #: The cards for the limb watch and the skill.
    context_html: str

    @classmethod
    def load(cls, site_directory: Path) -> Self | None:
        """Load the fragments file. Return None if it is missing, invalid or from another release."""
        try:
            fragments = cls.model_validate_json((site_directory / FRAGMENTS_FILENAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        return fragments if fragments.renderer_digest == compute_renderer_digest() else None


def write_front_page(database: Database, site_directory: Path, now: pd.Timestamp) -> Path:
    """Write index.html, latest.json and the last 24 h of event pages. Return the path of index.html."""
    # Only this function takes the lock, so waits are short.
    with database.acquire_job_lock("front page"), database.read_transaction() as session:
        validate_site_data_origin(site_directory, simulated=database.simulated)
        conditions = load_current_conditions(session, now, simulated=database.simulated)
        latest_json = conditions.to_json()
        with isolate_failure(session, "event pages", conditions.failed_parts):
            events = select_events(
                session, site_directory, now, since=now - DAY, include_written=False
            )
            write_event_pages(session, site_directory, now, events, simulated=database.simulated)
        page = _render_front_page(session, conditions, site_directory)
        write_atomically(site_directory / "latest.json", latest_json)
        write_atomically(site_directory / "index.html", page)
    return site_directory / "index.html"


def validate_site_data_origin(site_directory: Path, *, simulated: bool) -> None:
    """Raise UsageError if the directory has real pages and the data is simulated, or the reverse."""
    json_path = site_directory / "latest.json"
    if not json_path.exists():
        json_path = max((site_directory / "bulletins").glob("????-??-??.json"), default=json_path)
    # Use a substring search, not a JSON parser, so that a corrupt file can be overwritten.
    if json_path.exists() and f'"simulated": {json.dumps(not simulated)}' in json_path.read_text():
        site_origin, database_origin = ("real", "simulated") if simulated else ("simulated", "real")
        raise UsageError(
            f"{site_directory} contains pages of {site_origin} data, but the database has "
            f"{database_origin} data. Use a different site directory."
        )


def _render_front_page(
    session: Session, conditions: CurrentConditions, site_directory: Path
) -> str:
    now, forecast = conditions.time, conditions.current_forecast
    fragments = FrontPageFragments.load(site_directory)
    earliest_day = (forecast.as_of - DAY).date() if forecast else date.min
    if fragments and not earliest_day <= fragments.day <= now.date():
        fragments = None
    linker = _build_linker(conditions, site_directory)
    flux_charts = _build_flux_charts(conditions, linker) if conditions.last_reading else {}
    nowcast = conditions.flare_status and conditions.flare_status.nowcast
    if nowcast and nowcast.has_predictions:
        with isolate_failure(session, "nowcast's range", conditions.failed_parts):
            flux_charts = {
                hours: add_current_nowcast(chart, nowcast) for hours, chart in flux_charts.items()
            }
    announcements = []
    with isolate_failure(session, "announcements", conditions.failed_parts):
        announcements = load_announcements(session, now - DAY, now + MINUTE)
    forecast_path = forecast and get_forecast_page_path(forecast)
    return render_site_template(
        "site/front.html",
        linker,
        simulated=conditions.simulated,
        conditions=conditions,
        headline=format_dashboard_headline(conditions),
        tiles=build_status_tiles(conditions),
        following_days=compute_following_days(forecast, now) if forecast else [],
        flux_charts=flux_charts,
        log_entries=build_shift_log(conditions.flares, announcements),
        fragments=fragments,
        disk_layout=forecast and fragments and compute_disk_layout(forecast, fragments.b0_degrees),
        forecast_path=forecast_path and (site_directory / forecast_path).exists() and forecast_path,
        has_archive=(site_directory / "archive.html").exists(),
        max_flux_age=MAX_FLUX_AGE,
        max_forecast_age=MAX_FORECAST_AGE,
        renderer_digest=compute_renderer_digest(),
    )


def _build_linker(conditions: CurrentConditions, site_directory: Path) -> RegionLinker:
    """Link only to the pages that exist, since `site.build` may not have run since a change."""
    regions = get_referenced_regions(conditions.current_forecast)
    regions |= {flare.noaa_ar for flare in conditions.flares if flare.noaa_ar}
    return RegionLinker(
        "",
        {number for number in regions if (site_directory / get_region_page_path(number)).exists()},
        list_event_page_ids(site_directory),
    )


def _build_flux_charts(conditions: CurrentConditions, linker: RegionLinker) -> dict[int, Chart]:
    charts = {}
    for hours in _CHART_RANGES_HOURS:
        start = conditions.time - hours * HOUR
        flares = [
            (flare, event) for flare, event in conditions.flares.items() if flare.time >= start
        ]
        labels = [
            Label(
                flare.time.timestamp(),
                flare.peak_flux,
                flare.goes_class,
                linker.get_event_url(event.id if event else None),
            )
            for rank, (flare, event) in enumerate(flares)
            if flare.peak_flux >= EVENT_PAGE_FLUX or rank < _MAX_MINOR_LABELS
        ]
        charts[hours] = build_flux_chart(conditions.flux_readings, start, conditions.time, labels)
    return charts
