"""The site's state file, and the rules that map database changes to stale pages."""

from bisect import bisect_left
from collections.abc import Collection
from datetime import date, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, ValidationError

from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site.limb import LIMB_LOOKBACK
from flarecast_ops.verification.history import SKILL_HISTORY_DURATION

_STATE_FILENAME = ".state.json"
_SKILL_HISTORY_DAYS = SKILL_HISTORY_DURATION.days

#: For each kind of data, the inclusive range of days that a page reads, relative to its own day.
BULLETIN_DEPENDENCIES = {
    "daily": (-_SKILL_HISTORY_DAYS, 2),  # the skill history, and SWPC's lead days 2 and 3
    "flares": (-LIMB_LOOKBACK.days, -1),
    "summary": (-LIMB_LOOKBACK.days, 0),
    "coverage": (-1, -1),
    "events": (-1, 0),
}
VERIFICATION_DEPENDENCIES = {
    "daily": (-_SKILL_HISTORY_DAYS, -1),
    "hourly": (-_SKILL_HISTORY_DAYS, -2),  # yesterday's outcomes are updated throughout today
    "flares": (-_SKILL_HISTORY_DAYS - LIMB_LOOKBACK.days, -1),
}


class DayState(BaseModel):
    """The properties of a bulletin that other pages depend on."""

    run_id: int
    #: The previous and the next day that have a bulletin.
    adjacent_days: tuple[date | None, date | None]
    #: The disk's 24 h ≥M probability and risk level, for the archive calendar.
    probability: float
    risk_css_class: str
    #: The regions that the bulletin links to.
    regions: list[int]
    #: The number of hourly forecasts that the bulletin links to.
    hourly_run_count: int


class SiteState(BaseModel):
    """The record of what has been rendered."""

    #: The source database, and its latest revision that the pages reflect.
    database_fingerprint: str = ""
    revision_time: datetime | None = None
    #: Identifies the release and the templates that rendered the pages.
    renderer_digest: str = ""
    #: The intervals that the flare catalog covered.
    flare_coverage: list[tuple[datetime, datetime]] = []
    days: dict[date, DayState] = {}
    #: The last hourly run that has a page, and the regions that hourly pages link to.
    last_hourly_run_id: int = 0
    hourly_regions: list[int] = []
    #: Maps each region that has a page to its numbers on the adjacent rotations.
    region_links: dict[int, list[int]] = {}
    #: The peak time, peak flux and region of each event that bulletins and regions link to.
    events: dict[int, tuple[datetime, float, int | None]] = {}

    @classmethod
    def load(cls, site_directory: Path) -> "SiteState":
        """Load the state. A missing or invalid file gives an empty state, which rewrites every page."""
        try:
            return cls.model_validate_json((site_directory / _STATE_FILENAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()

    def save(self, site_directory: Path) -> None:
        self.days = dict(sorted(self.days.items()))
        self.region_links = dict(sorted(self.region_links.items()))
        write_atomically(site_directory / _STATE_FILENAME, self.model_dump_json())


def find_stale_days(
    days: Collection[date],
    dependencies: dict[str, tuple[int, int]],
    changed_days: dict[str, set[date]],
) -> set[date]:
    """Return the `days` whose page depends on any of `changed_days`."""
    stale_days = set()
    for kind, (first_offset, last_offset) in dependencies.items():
        sorted_changes = sorted(changed_days.get(kind, ()))
        for day in days if sorted_changes else ():
            index = bisect_left(sorted_changes, day + timedelta(days=first_offset))
            if index < len(sorted_changes) and sorted_changes[index] <= day + timedelta(
                days=last_offset
            ):
                stale_days.add(day)
    return stale_days
