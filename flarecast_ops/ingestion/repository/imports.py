"""SQL for import records and the intervals that they modified."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from psycopg.types.json import Jsonb

from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar, sanitize_text


@dataclass(frozen=True)
class ImportRecord:
    id: int
    name: str
    digest: str
    options: dict[str, Any]
    imported_at: datetime
    #: The number of rows in the file, by label.
    row_counts: dict[str, int]


_SELECT_IMPORTS = "SELECT id, name, digest, options, imported_at, held FROM imported_file"


def load_imports(session: Session) -> list[ImportRecord]:
    return [ImportRecord(*row) for row in execute_sql(session, f"{_SELECT_IMPORTS} ORDER BY id")]


def find_imports_by_digest(session: Session, digest: str) -> list[ImportRecord]:
    rows = execute_sql(
        session, f"{_SELECT_IMPORTS} WHERE digest = %(digest)s ORDER BY id", digest=digest
    )
    return [ImportRecord(*row) for row in rows]


def insert_import(
    session: Session,
    name: str,
    digest: str,
    options: Mapping[str, Any],
    now: datetime,
    intervals: Mapping[str, Interval],
) -> int:
    """Record an import that will write within `intervals` (by subject), and return its ID.

    The caller must hold the write lock. The ID of a completed import is never reused.
    """
    import_id = query_scalar(
        session,
        "INSERT INTO imported_file (name, digest, options, imported_at, held) "
        "VALUES (%(name)s, %(digest)s, %(options)s, %(now)s, '{}') RETURNING id",
        name=sanitize_text(name),
        digest=digest,
        options=Jsonb(options),
        now=now,
    )
    for subject, (start, end) in intervals.items():
        execute_sql(
            session,
            "INSERT INTO import_span VALUES (%(id)s, %(subject)s, tstzrange(%(start)s, %(end)s))",
            id=import_id,
            subject=sanitize_text(subject),
            start=start,
            end=end,
        )
    return int(import_id)


def finalize_import(
    session: Session, import_id: int, row_counts: Mapping[str, int], content: bytes
) -> None:
    """Save `row_counts`, and `content` if undoing an earlier import would reapply this one."""
    overlaps_earlier_import = query_scalar(
        session,
        "SELECT EXISTS (SELECT FROM import_span current_span JOIN import_span earlier "
        "USING (subject) WHERE current_span.import_id = %(id)s AND earlier.import_id < %(id)s "
        "AND current_span.span && earlier.span)",
        id=import_id,
    )
    execute_sql(
        session,
        "UPDATE imported_file SET held = %(row_counts)s, content = %(content)s WHERE id = %(id)s",
        id=import_id,
        row_counts=Jsonb(row_counts),
        content=content if overlaps_earlier_import else None,
    )


def load_import_content(session: Session, import_id: int) -> bytes:
    return bytes(
        query_scalar(session, "SELECT content FROM imported_file WHERE id = %(id)s", id=import_id)
    )


def find_dependent_imports(session: Session, import_ids: Collection[int]) -> list[ImportRecord]:
    """Return the given imports and, transitively, the later imports that overlap them."""
    rows = execute_sql(
        session,
        f"""
        WITH RECURSIVE affected (id) AS (
            SELECT unnest(%(ids)s::integer[])
            UNION
            SELECT later.import_id
            FROM affected JOIN import_span current_span ON current_span.import_id = affected.id
                 JOIN import_span later
                   ON later.subject = current_span.subject AND later.span && current_span.span
            WHERE later.import_id > affected.id
        )
        {_SELECT_IMPORTS} JOIN affected USING (id) ORDER BY id
        """,
        ids=list(import_ids),
    )
    return [ImportRecord(*row) for row in rows]


def load_import_intervals(
    session: Session, import_ids: Collection[int]
) -> list[tuple[str, Interval]]:
    """Return the merged (subject, interval) pairs that the given imports modified."""
    rows = execute_sql(
        session,
        "SELECT subject, unnest(range_agg(span)) FROM import_span "
        "WHERE import_id = ANY(%(ids)s) GROUP BY subject",
        ids=list(import_ids),
    )
    return [(subject, (to_utc(span.lower), to_utc(span.upper))) for subject, span in rows]


def find_unlinked_sharp_intervals(session: Session) -> list[Interval]:
    """Return the time range of the SHARP records whose regions come from the patch table, if any."""
    query = "SELECT min(observed_at), max(observed_at) FROM sharp WHERE noaa_ars IS NULL"
    min_time, max_time = next(execute_sql(session, query))
    return [(to_utc(min_time), to_utc(max_time))] if min_time else []


def delete_imports(session: Session, import_ids: Collection[int]) -> None:
    execute_sql(session, "DELETE FROM imported_file WHERE id = ANY(%(ids)s)", ids=list(import_ids))
