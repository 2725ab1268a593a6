"""Maintenance of event pages, by both the flux monitor and the site build.

Each page embeds a digest of its sources, so the two writers need no shared state. A page is never
deleted, because messages link to it.
"""

import hashlib
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Session
from flarecast_ops.locations.repository import load_locations
from flarecast_ops.observations.flux_repository import find_flare_event
from flarecast_ops.progress import track_progress
from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site import repository
from flarecast_ops.site.event_page import MAX_DECAY_DURATION, render_event_page
from flarecast_ops.site.flare_list import EVENT_PAGE_FLUX
from flarecast_ops.site.paths import (
    RegionLinker,
    get_bulletin_path,
    get_event_page_path,
    get_region_page_path,
)
from flarecast_ops.site.repository import EventVersion
from flarecast_ops.site.templating import compute_renderer_digest

#: A page's digest is within this many bytes of its start.
_PAGE_HEAD_BYTES = 1024
_MIN_PAGES_FOR_PROGRESS = 50


def list_event_page_ids(site_directory: Path) -> set[int]:
    stems = (page.stem for page in (site_directory / "events").glob("*.html"))
    return {int(stem) for stem in stems if stem.isdecimal()}


def select_events(
    session: Session,
    site_directory: Path,
    now: pd.Timestamp,
    *,
    since: pd.Timestamp | None,
    days: Collection[date] = (),
    include_written: bool,
) -> list[EventVersion]:
    """Select events that need a page: those that reached M1, were announced, or already have one.

    Args:
        since: Select the events that lasted until this time or later; all of them if None.
        days: Also select the events that peaked on these days.
        include_written: Also select the events of any time that already have a page.
    """
    return repository.load_event_versions(
        session,
        now,
        min_flux=EVENT_PAGE_FLUX,
        since=since,
        days=days,
        written_ids=list_event_page_ids(site_directory),
        include_written=include_written,
        decay_duration=MAX_DECAY_DURATION,
        # Counting the readings of older events would make each update scan years of flux.
        count_readings_since=now - 7 * DAY,
    )


def write_event_pages(
    session: Session,
    site_directory: Path,
    now: pd.Timestamp,
    versions: Sequence[EventVersion],
    *,
    simulated: bool,
) -> None:
    """Write the page of each of `versions` that is missing or stale, newest first."""
    locations = load_locations(session) if versions else []
    page_ids = list_event_page_ids(site_directory).union(version.id for version in versions)
    stale_pages = []
    for version in reversed(versions):
        regions = [
            noaa_ar
            for noaa_ar in filter(None, [version.noaa_ar])
            if (site_directory / get_region_page_path(noaa_ar)).exists()
        ]
        linker = RegionLinker("../", regions, sorted(page_ids & {version.merged_into}))
        has_bulletin = (site_directory / get_bulletin_path(version.peak_time)).exists()
        sources = (version.digest, compute_renderer_digest(), locations, linker, has_bulletin)
        digest = hashlib.sha256(repr(sources).encode()).hexdigest()[:32]
        if not _has_digest(site_directory / get_event_page_path(version.id), digest):
            stale_pages.append((version.id, linker, has_bulletin, digest))
    for event_id, linker, has_bulletin, digest in track_progress(
        stale_pages, "Writing event page", min_item_count=_MIN_PAGES_FOR_PROGRESS
    ):
        event = find_flare_event(session, event_id)
        assert event is not None  # `versions` is from the same snapshot
        page = render_event_page(
            session,
            event,
            now,
            locations,
            linker,
            has_bulletin=has_bulletin,
            simulated=simulated,
            source_digest=digest,
        )
        write_atomically(site_directory / get_event_page_path(event_id), page)


def _has_digest(page_path: Path, digest: str) -> bool:
    try:
        with page_path.open("rb") as file:
            return digest.encode() in file.read(_PAGE_HEAD_BYTES)
    except FileNotFoundError:
        return False
