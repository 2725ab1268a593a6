"""Reading the table `announcement`. It is here because `site` is below its writer, `notifications`."""

from datetime import datetime

from sqlmodel import Session

from flarecast_ops.core.announcements import Announcement, Severity
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.query import execute_sql

_QUERY = """
    SELECT id, kind, event_type, severity, subject, text, announced_at, flare_event_id
    FROM announcement
    WHERE (%(start)s::timestamptz IS NULL OR announced_at >= %(start)s)
      AND (%(end)s::timestamptz IS NULL OR announced_at < %(end)s)
      AND (%(event_id)s::bigint IS NULL OR flare_event_id = %(event_id)s)
    ORDER BY announced_at, id
"""


def load_announcements(
    session: Session,
    start: datetime | None,
    end: datetime | None,
    *,
    flare_event_id: int | None = None,
) -> list[Announcement]:
    """Load the announcements of [`start`, `end`), oldest first. None disables a filter."""
    cursor = execute_sql(session, _QUERY, start=start, end=end, event_id=flare_event_id)
    return [
        Announcement(
            row_id, kind, event_type, Severity(severity), subject, text, to_utc(time), event_id
        )
        for row_id, kind, event_type, severity, subject, text, time, event_id in cursor
    ]
