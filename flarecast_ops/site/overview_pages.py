"""Pages that span many days: the archive calendars and the verification report."""

from datetime import date
from pathlib import Path

import pandas as pd

from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site.paths import RegionLinker
from flarecast_ops.site.state import DayState
from flarecast_ops.site.templating import render_site_template
from flarecast_ops.verification.dataset import load_verification_set
from flarecast_ops.verification.history import SKILL_HISTORY_DURATION, load_shipped_skill_history
from flarecast_ops.verification.report import build_report_section, render_verification_report
from flarecast_ops.verification.repository import ForecastSelection, load_drift_results
from flarecast_ops.verification.summary import summarize_skill_history
from flarecast_ops.verification.tables import build_probability_table


def write_archive_pages(
    site_directory: Path,
    days: dict[date, DayState],
    previous_days: dict[date, DayState],
    *,
    simulated: bool,
) -> None:
    """Write the calendar of each year that differs from `previous_days`, or whose file is missing."""
    years, previous_years = _group_by_year_and_month(days), _group_by_year_and_month(previous_days)
    filenames = {year: f"archive-{year}.html" for year in years}
    filenames[max(years, default=0)] = "archive.html"
    for year, filename in filenames.items():
        is_current = (
            years and years.keys() == previous_years.keys() and years[year] == previous_years[year]
        )
        if not (is_current and (site_directory / filename).exists()):
            page = render_site_template(
                "site/archive.html",
                RegionLinker("", ()),
                simulated=simulated,
                year=year,
                filenames=filenames,
                months=years.get(year, {}),
            )
            write_atomically(site_directory / filename, page)
    for file in site_directory.glob("archive-????.html"):
        if file.name not in filenames.values():
            file.unlink()


def _group_by_year_and_month(
    days: dict[date, DayState],
) -> dict[int, dict[date, dict[date, DayState]]]:
    """Group days by year, then by month, in descending order."""
    years: dict[int, dict[date, dict[date, DayState]]] = {}
    for day in sorted(days, reverse=True):
        years.setdefault(day.year, {}).setdefault(day.replace(day=1), {})[day] = days[day]
    return years


def render_site_verification_page(database: Database, session: Session, day: pd.Timestamp) -> str:
    """Render the report for the year before `day`, with a table for the hourly ≥M disk forecasts."""
    first_day, sections = (day - SKILL_HISTORY_DURATION).date(), []
    for mode in ("live", "replay"):
        daily_set = load_verification_set(
            session, ForecastSelection(mode, first_day, (day - DAY).date())
        )
        if daily_set is None:
            continue
        sections.append(build_report_section(session, daily_set, simulated=database.simulated))
        hourly_selection = ForecastSelection(
            mode, first_day, (day - 2 * DAY).date(), "hourly", products=(("disk", "M"),)
        )
        if hourly_set := load_verification_set(session, hourly_selection):
            sections[-1].tables.append(build_probability_table(hourly_set, "Hourly forecasts"))
    shipped_history = load_shipped_skill_history(session, day)
    shipped_summary = (
        summarize_skill_history(shipped_history, simulated=database.simulated)
        if shipped_history
        else None
    )
    return render_verification_report(
        sections,
        simulated=database.simulated,
        flux_scale=database.flux_scale,
        shipped_summary=shipped_summary,
        root="",
        drift_results=load_drift_results(session),
    )
