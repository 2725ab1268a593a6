"""The severity of a message, and the public record of what was announced."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from flarecast_ops.core.solar import classify_blackout_level


class Severity(IntEnum):
    """The delivery priority of a message. The values are stored."""

    #: Routine, such as a bulletin.
    INFO = 0
    #: The condition of an earlier alert has ended.
    RESOLVED = 1
    #: A report of past events, or a reminder.
    NOTICE = 2
    WARNING = 3
    #: A flare in progress, by radio blackout level.
    R1 = 4
    R2 = 5
    R3 = 6
    R4 = 7
    R5 = 8

    @classmethod
    def from_flux(cls, flux: float) -> "Severity":
        """Return the severity of a flare in progress at `flux` (W/m²): WARNING below M1."""
        return cls(cls.WARNING + classify_blackout_level(flux))

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Announcement:
    """What was announced and when, with nothing about the recipients."""

    id: int
    #: "bulletin", "correction", "alert" (a forecast alert) or "flare".
    kind: str
    #: The type of the webhook event, such as "bulletin.issued".
    event_type: str
    severity: Severity
    subject: str
    text: str
    announced_at: datetime
    flare_event_id: int | None
