"""The dashboard's list of the last 24 h: flares and announcements, newest first."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from flarecast_ops.core.announcements import Announcement
from flarecast_ops.core.solar import classify_blackout_level
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.site.repository import FlareRecord


@dataclass(frozen=True)
class LogEntry:
    time: datetime
    text: str
    event_id: int | None
    #: None for an announcement.
    flare: FlareRecord | None = None

    @property
    def blackout_level(self) -> int:
        return classify_blackout_level(self.flare.peak_flux) if self.flare else 0

    @property
    def is_minor(self) -> bool:
        return self.flare is not None and not self.blackout_level


def build_shift_log(
    flares: Mapping[FlareRecord, FlareEvent | None], announcements: Collection[Announcement]
) -> list[LogEntry]:
    entries = [
        LogEntry(flare.time, _describe_flare(flare, event), event.id if event else None, flare)
        for flare, event in flares.items()
    ]
    entries += [
        LogEntry(announcement.announced_at, announcement.subject, announcement.flare_event_id)
        for announcement in announcements
    ]
    return sorted(entries, key=lambda entry: entry.time)[::-1]


def _describe_flare(flare: FlareRecord, event: FlareEvent | None) -> str:
    level = classify_blackout_level(flare.peak_flux)
    parts = [
        "peak so far" if event and event.is_open else "peak",
        f"R{level}" if level else None,
        f"region {flare.noaa_ar}" if flare.noaa_ar else "region not known",
        "flux incomplete" if event and event.has_gap else None,
    ]
    return " · ".join(filter(None, parts))
