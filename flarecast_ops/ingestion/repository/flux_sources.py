"""SQL for the state of the flux monitor's polls of the primary and the secondary satellite."""

from dataclasses import dataclass
from datetime import datetime

from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, sanitize_text


@dataclass(frozen=True)
class FluxSourceState:
    role: str
    attempted_at: datetime
    #: The newest minute in the satellite's file, as last received.
    newest_time: datetime | None = None
    error: str | None = None
    #: The validators of that file, for conditional requests.
    etag: str | None = None
    last_modified: str | None = None


def load_flux_source_states(session: Session) -> dict[str, FluxSourceState]:
    """Return the state of each satellite role that has been polled, by role."""
    query = "SELECT role, attempted_at, newest_time, error, etag, last_modified FROM xray_source"
    return {row[0]: FluxSourceState(*row) for row in execute_sql(session, query)}


def save_flux_source_state(session: Session, state: FluxSourceState) -> None:
    execute_sql(
        session,
        """
        INSERT INTO xray_source (role, attempted_at, newest_time, error, etag, last_modified)
        VALUES (%(role)s, %(attempted_at)s, %(newest_time)s, %(error)s, %(etag)s, %(last_modified)s)
        ON CONFLICT (role) DO UPDATE SET
            attempted_at = excluded.attempted_at, newest_time = excluded.newest_time,
            error = excluded.error, etag = excluded.etag, last_modified = excluded.last_modified
        """,
        **vars(state) | {"error": state.error and sanitize_text(state.error)},
    )
