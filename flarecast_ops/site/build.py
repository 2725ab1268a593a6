"""Incremental builds of the static site.

The database records which days and regions change, and a state file in the site directory records
what has been rendered, so only stale pages are written.
"""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import pandas as pd

from flarecast_ops.core.batch import CoverageKind
from flarecast_ops.core.intervals import diff_intervals
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.forecasting.repository import find_first_live_day, load_forecast_run
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.progress import track_progress
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site import repository
from flarecast_ops.site.bulletin import build_bulletin
from flarecast_ops.site.bulletin_files import (
    write_bulletin_files,
    write_disk_image,
    write_front_page_fragments,
)
from flarecast_ops.site.event_writer import select_events, write_event_pages
from flarecast_ops.site.front_page import (
    FRAGMENTS_FILENAME,
    FrontPageFragments,
    validate_site_data_origin,
    write_front_page,
)
from flarecast_ops.site.narrative import get_referenced_regions
from flarecast_ops.site.overview_pages import (
    render_site_verification_page,
    write_archive_pages,
)
from flarecast_ops.site.paths import (
    RegionLinker,
    get_bulletin_path,
    get_forecast_page_path,
    get_hourly_page_path,
)
from flarecast_ops.site.region_writer import RegionPageWriter
from flarecast_ops.site.risk import classify_archive_risk
from flarecast_ops.site.state import (
    BULLETIN_DEPENDENCIES,
    VERIFICATION_DEPENDENCIES,
    DayState,
    SiteState,
    find_stale_days,
)
from flarecast_ops.site.templating import compute_renderer_digest, render_site_template

#: Smaller updates display no progress.
_MIN_PAGES_FOR_PROGRESS = 10


def update_site(
    database: Database,
    site_directory: Path,
    now: pd.Timestamp,
    days: Iterable[pd.Timestamp] = (),
    *,
    include_live: bool = True,
    rebuild: bool = False,
) -> Path:
    """Write every missing or stale page.

    Args:
        days: Days to add. Days that are already in the site are retained.
        include_live: Also write a page for every live forecast run, and every event since the first.
        rebuild: Ignore the state file, and write every day that has a daily run and every event.

    Returns:
        The path of the front page.

    Raises:
        UsageError: The update would mix simulated and real pages.
    """
    with database.acquire_job_lock("site"), database.read_transaction() as session:
        validate_site_data_origin(site_directory, simulated=database.simulated)
        state = SiteState.load(site_directory)
        requested_days = {
            *state.days,
            *_list_bulletin_days(site_directory),
            *(day.date() for day in days),
        }
        run_ids = repository.load_daily_run_ids(
            session, now, None if rebuild else requested_days, include_live=include_live
        )
        update = _SiteUpdate(
            database,
            session,
            site_directory,
            now,
            state,
            run_ids,
            include_live=include_live,
            rebuild=rebuild,
        )
        update.run()
    return write_front_page(database, site_directory, now)


def _list_bulletin_days(site_directory: Path) -> set[date]:
    names = [page.stem for page in (site_directory / "bulletins").glob("????-??-??.html")]
    return set(pd.to_datetime(names, format="%Y-%m-%d", errors="coerce").dropna().date)


class _SiteUpdate:
    """One update. The state file is saved last, so an interrupted update is repeated."""

    def __init__(
        self,
        database: Database,
        session: Session,
        site_directory: Path,
        now: pd.Timestamp,
        state: SiteState,
        run_ids: dict[date, int],
        *,
        include_live: bool,
        rebuild: bool,
    ) -> None:
        self.database = database
        self.session = session
        self.site_directory = site_directory
        self.now = now
        self.run_ids = run_ids
        self.include_live = include_live
        days = sorted(run_ids)
        self.newest_day = days[-1] if days else None
        adjacent_pairs = zip([None, *days], [*days[1:], None], strict=False)
        self.adjacent_days = dict(zip(days, adjacent_pairs, strict=False))
        self.hourly_runs = (
            repository.load_live_hourly_runs(session, now, days[0]) if include_live and days else {}
        )
        first_live_day = find_first_live_day(session) if include_live else None
        self.events = select_events(
            session,
            site_directory,
            now,
            since=None if rebuild else min(first_live_day or now, now - DAY),
            days={day - offset * DAY for day in days for offset in (0, 1)},
            include_written=True,
        )

        coverage = get_coverage(session, CoverageKind.FLARES, CoverageKind.DISK_FLARES)
        self.state = SiteState(
            database_fingerprint=repository.get_database_fingerprint(session),
            revision_time=repository.get_latest_revision_time(session),
            renderer_digest=compute_renderer_digest(),
            flare_coverage=list(coverage),
            events={
                event.id: (event.peak_time, event.peak_flux, event.noaa_ar)
                for event in self.events
                if not event.retracted
            },
        )
        # Without a valid state, treat the directory as empty and the change set as empty.
        is_state_valid = (
            state.database_fingerprint == self.state.database_fingerprint
            and state.renderer_digest == self.state.renderer_digest
            and not rebuild
        )
        self.previous_state = state if is_state_valid else self.state.model_copy(deep=True)
        changes = repository.load_changes_since(session, self.previous_state.revision_time)
        previous_coverage = [
            (to_utc(start), to_utc(end)) for start, end in self.previous_state.flare_coverage
        ]
        changed_events = [
            event for _, event in self.state.events.items() ^ self.previous_state.events.items()
        ]
        changes.regions.update(noaa_ar for *_, noaa_ar in changed_events if noaa_ar)
        self.changed_days = changes.days | {
            "events": {peak_time.date() for peak_time, *_ in changed_events},
            "coverage": {
                day
                for start, end in diff_intervals(previous_coverage, coverage)
                for day in pd.date_range(start.floor("D"), end, inclusive="left").date
            },
        }
        self.region_writer = RegionPageWriter(
            session,
            site_directory,
            now,
            run_ids.keys(),
            self.state.events.keys(),
            simulated=database.simulated,
        )
        self.region_writer.find_current_pages(
            self.previous_state, changes, previously_written=state.region_links.keys()
        )

    def run(self) -> None:
        previous_state, state = self.previous_state, self.state
        self._remove_future_pages()
        state.last_hourly_run_id = previous_state.last_hourly_run_id
        state.hourly_regions = previous_state.hourly_regions
        if self.include_live:
            self._write_hourly_pages()
        stale_days = self._find_stale_days()
        state.days = {day: previous_state.days[day] for day in self.run_ids.keys() - stale_days}
        # Write new days first, so that adjacent pages never link to a missing file.
        ordered_days = sorted(stale_days, key=lambda day: (day in previous_state.days, day))
        for day in track_progress(ordered_days, "Writing", min_item_count=_MIN_PAGES_FOR_PROGRESS):
            state.days[day] = self._write_day(day)
        if self.newest_day is None:
            (self.site_directory / FRAGMENTS_FILENAME).unlink(missing_ok=True)

        linked_regions = {number for day in state.days.values() for number in day.regions}
        linked_regions |= {event.noaa_ar for event in self.events if event.noaa_ar}
        state.region_links = self.region_writer.synchronize_pages(
            linked_regions.union(state.hourly_regions)
        )
        write_event_pages(
            self.session,
            self.site_directory,
            self.now,
            self.events,
            simulated=self.database.simulated,
        )
        self._write_overview_pages()
        state.save(self.site_directory)

    def _remove_future_pages(self) -> None:
        """Delete the pages of runs that were issued while the system clock was ahead."""
        for day in repository.find_future_dated_days(self.session, self.now):
            for file in (self.site_directory / "bulletins").glob(f"{day}.*"):
                file.unlink()
        for run_id, as_of in repository.list_void_hourly_runs(self.session):
            (self.site_directory / get_hourly_page_path(run_id, as_of)).unlink(missing_ok=True)

    def _find_stale_days(self) -> set[date]:
        stale_days = find_stale_days(self.run_ids, BULLETIN_DEPENDENCIES, self.changed_days)
        stale_days |= self.run_ids.keys() - _list_bulletin_days(self.site_directory)
        for day, run_id in self.run_ids.items():
            previous_day_state = self.previous_state.days.get(day)
            if not previous_day_state or (
                previous_day_state.run_id,
                previous_day_state.adjacent_days,
                previous_day_state.hourly_run_count,
            ) != (run_id, self.adjacent_days[day], len(self.hourly_runs.get(day, []))):
                stale_days.add(day)
        if self.newest_day and FrontPageFragments.load(self.site_directory) is None:
            stale_days.add(self.newest_day)
        return stale_days

    def _write_day(self, day: date) -> DayState:
        forecast = load_forecast_run(self.session, self.run_ids[day])
        bulletin = build_bulletin(self.database, self.session, forecast, self.now)
        self.region_writer.ensure_pages(bulletin.referenced_regions)
        previous_day_state = self.previous_state.days.get(day)
        has_disk_image = (self.site_directory / get_bulletin_path(day, "png")).exists()
        if not (previous_day_state and previous_day_state.run_id == forecast.id and has_disk_image):
            write_disk_image(self.site_directory, bulletin)
        hourly_runs = self.hourly_runs.get(day, [])
        write_bulletin_files(self.site_directory, bulletin, self.adjacent_days[day], hourly_runs)
        if day == self.newest_day:
            write_front_page_fragments(self.site_directory, bulletin, self.adjacent_days[day])
        return DayState(
            run_id=forecast.id,
            adjacent_days=self.adjacent_days[day],
            probability=forecast.disk.get_24h_probability("M"),
            risk_css_class=classify_archive_risk(forecast).css_class,
            regions=sorted(bulletin.referenced_regions),
            hourly_run_count=len(hourly_runs),
        )

    def _write_hourly_pages(self) -> None:
        """Write pages for new live hourly runs. A live run is immutable, so once is enough."""
        new_run_ids = repository.list_live_hourly_run_ids(
            self.session, self.state.last_hourly_run_id, self.now
        )
        for run_id in track_progress(
            new_run_ids, "Writing hourly page", min_item_count=_MIN_PAGES_FOR_PROGRESS
        ):
            forecast = load_forecast_run(self.session, run_id)
            referenced_regions = get_referenced_regions(forecast)
            self.region_writer.ensure_pages(referenced_regions)
            page = render_site_template(
                "site/hourly.html",
                RegionLinker("../", referenced_regions),
                simulated=self.database.simulated,
                forecast=forecast,
            )
            write_atomically(self.site_directory / get_forecast_page_path(forecast), page)
            self.state.last_hourly_run_id = run_id
            self.state.hourly_regions = sorted(referenced_regions.union(self.state.hourly_regions))

    def _write_overview_pages(self) -> None:
        simulated = self.database.simulated
        write_archive_pages(
            self.site_directory, self.state.days, self.previous_state.days, simulated=simulated
        )
        verification_path = self.site_directory / "verification.html"
        day = self.newest_day or self.now.date()
        if (
            day != max(self.previous_state.days, default=None)
            or find_stale_days([day], VERIFICATION_DEPENDENCIES, self.changed_days)
            or not verification_path.exists()
        ):
            write_atomically(
                verification_path,
                render_site_verification_page(self.database, self.session, to_utc(day)),
            )
