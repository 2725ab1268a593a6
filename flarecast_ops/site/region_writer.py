"""Maintenance of region pages: one current page for each linked region, and no others."""

from collections.abc import Collection, Iterable
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from flarecast_ops.core.intervals import pad_and_merge_intervals
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site import repository
from flarecast_ops.site.limb import LIMB_LOOKBACK
from flarecast_ops.site.paths import get_region_page_path
from flarecast_ops.site.region_page import load_region_histories, render_region_page
from flarecast_ops.site.repository import DataChanges
from flarecast_ops.site.state import SiteState

#: While summaries are missing, a region is forecast for up to this long after its last listing.
_MAX_EXTRAPOLATION = timedelta(days=14)
_REGION_BATCH_SIZE = 30


class RegionPageWriter:
    def __init__(
        self,
        session: Session,
        site_directory: Path,
        now: pd.Timestamp,
        site_days: Collection[date],
        event_ids: Collection[int],
        *,
        simulated: bool,
    ) -> None:
        self._session = session
        self._site_directory = site_directory
        self._now = now
        self._site_days = site_days
        self._event_ids = event_ids
        self._simulated = simulated
        #: Maps each region whose page is current to its numbers on the adjacent rotations.
        self._current_pages: dict[int, list[int]] = {}
        self._previously_written: set[int] = set()

    def find_current_pages(
        self, previous_state: SiteState, changes: DataChanges, previously_written: Iterable[int]
    ) -> None:
        """Determine which existing pages are unaffected by `changes`."""
        self._previously_written = set(previously_written)
        if not previous_state.region_links:
            return
        # A page links to bulletins, and its other numbers depend on the weeks around it.
        added_or_removed_days = previous_state.days.keys() ^ set(self._site_days)
        stale_regions = changes.regions | self._find_regions_listed_near(
            added_or_removed_days, _MAX_EXTRAPOLATION, timedelta(0)
        )
        stale_regions |= self._find_regions_listed_near(
            changes.days["summary"], LIMB_LOOKBACK, LIMB_LOOKBACK
        )
        existing_stems = {page.stem for page in (self._site_directory / "regions").glob("*.html")}
        self._current_pages = {
            noaa_ar: other_numbers
            for noaa_ar, other_numbers in previous_state.region_links.items()
            if noaa_ar not in stale_regions and str(noaa_ar) in existing_stems
        }

    def _find_regions_listed_near(
        self, days: set[date], before: timedelta, after: timedelta
    ) -> set[int]:
        intervals = pad_and_merge_intervals(
            [(to_utc(day), to_utc(day)) for day in days], before, after
        )
        return {
            observation.noaa_ar
            for start, end in intervals
            for observation in repository.load_observations_by_date(
                self._session, start.date(), end.date()
            )
        }

    def ensure_pages(self, regions: Iterable[int]) -> set[int]:
        """Write the missing or stale pages of `regions` and of their other numbers.

        Returns:
            `regions` and, transitively, their numbers on other rotations.
        """
        ensured: set[int] = set()
        pending = set(regions)
        while pending:
            # Consecutive region numbers are close in time, which keeps each query small.
            stale_regions = sorted(pending - self._current_pages.keys())
            for offset in range(0, len(stale_regions), _REGION_BATCH_SIZE):
                self._write_pages(stale_regions[offset : offset + _REGION_BATCH_SIZE])
            ensured |= pending
            pending = {
                other for noaa_ar in pending for other in self._current_pages[noaa_ar]
            } - ensured
        return ensured

    def _write_pages(self, regions: list[int]) -> None:
        histories = load_region_histories(self._session, regions, self._now)
        for history in histories:
            page = render_region_page(
                history, self._site_days, self._event_ids, simulated=self._simulated
            )
            write_atomically(self._site_directory / get_region_page_path(history.noaa_ar), page)
            self._current_pages[history.noaa_ar] = history.other_numbers

    def synchronize_pages(self, linked_regions: set[int]) -> dict[int, list[int]]:
        """Ensure pages for `linked_regions`, and delete previously written pages with no link.

        Returns:
            A mapping from each region that has a page to its numbers on the adjacent rotations.
        """
        required_regions = self.ensure_pages(linked_regions)
        for noaa_ar in self._previously_written - required_regions:
            (self._site_directory / get_region_page_path(noaa_ar)).unlink(missing_ok=True)
        return {noaa_ar: self._current_pages[noaa_ar] for noaa_ar in required_regions}
