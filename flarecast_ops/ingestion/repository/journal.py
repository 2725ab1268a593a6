"""SQL for the journal of each import's changes, and for rolling them back.

Triggers write the journal (migration 0006), so the code that saves batches is independent of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar

#: Writes under this ID are neither journaled nor recorded as feed writes.
_ROLLBACK_WRITER_ID = 0
_READING_TABLE = "xray_reading"
#: Inserted X-ray readings are journaled by `flux_repository`, as runs of consecutive minutes.
_EXPANDED_READING_RUNS = """LATERAL (
    SELECT generate_series(first_time, last_time, '1 minute') AS observed_at, satellite
    FROM json_to_recordset(c.rows) run (satellite text, first_time timestamptz, last_time timestamptz)
)"""


@contextmanager
def attribute_writes_to_import(session: Session, import_id: int) -> Iterator[None]:
    """Journal the block's changes to the source tables under `import_id`.

    An exception leaves the ID set, so the caller must then end the transaction.
    """
    execute_sql(session, "SELECT set_config('flarecast.import', %(id)s, true)", id=str(import_id))
    yield
    execute_sql(session, "SELECT set_config('flarecast.import', '', true)")


def has_journaled_changes(session: Session, import_id: int) -> bool:
    query = "SELECT EXISTS (SELECT FROM import_change WHERE import_id = %(id)s)"
    return bool(query_scalar(session, query, id=import_id))


def get_last_change_id(session: Session) -> int:
    return int(query_scalar(session, "SELECT coalesce(max(id), 0) FROM import_change"))


def delete_empty_peer_series(session: Session) -> None:
    execute_sql(
        session,
        "DELETE FROM track t WHERE peer AND NOT EXISTS (SELECT FROM forecast WHERE track_id = t.id)",
    )


def delete_obsolete_feed_writes(session: Session) -> None:
    """Delete the records of feed writes that precede every remaining import."""
    execute_sql(
        session,
        "DELETE FROM feed_write WHERE NOT EXISTS (SELECT FROM imported_file WHERE id <= after_import)",
    )


@dataclass(frozen=True)
class _TableMetadata:
    name: str
    key_columns: list[str]
    #: Excludes `observed`: a forecast's outcome is derived from the flares, and is not reverted.
    value_columns: list[str]

    def build_key_condition(self, left_alias: str, right_alias: str) -> str:
        """Build an SQL key comparison. It coalesces `noaa_ar`, which is null for the full disk."""
        return " AND ".join(
            f"coalesce({left_alias}.noaa_ar, 0) = coalesce({right_alias}.noaa_ar, 0)"
            if column == "noaa_ar"
            else f"{left_alias}.{column} = {right_alias}.{column}"
            for column in self.key_columns
        )


def _load_table_metadata(session: Session, name: str) -> _TableMetadata:
    """Read a journaled table's columns from the catalog. Its only unique index is its key."""
    columns = execute_sql(
        session,
        "SELECT attname, attnum = ANY(indkey) FROM pg_attribute JOIN pg_index ON indrelid = attrelid "
        "WHERE attrelid = %(name)s::regclass AND indisunique AND attnum > 0 AND NOT attisdropped",
        name=name,
    ).fetchall()
    key = [column for column, is_key in columns if is_key]
    return _TableMetadata(
        name, key, [column for column, _ in columns if column not in (*key, "observed")]
    )


@dataclass(frozen=True)
class StagedChange:
    """A journal entry whose rows are in the temporary table `staging_table`."""

    id: int
    import_id: int
    table: _TableMetadata
    #: Whether the rows are the keys that the import inserted, and not the values that it replaced.
    is_insertion: bool
    staging_table: str = "journal_rows"


def roll_back_import(
    session: Session, import_id: int, defer_readings_from: datetime
) -> list[StagedChange]:
    """Revert an import's changes, except to rows that a feed has written since.

    Returns:
        The changes to X-ray readings from `defer_readings_from` on, which are not reverted. Pass
        them in this order to `revert_staged_change`, in the same transaction.
    """
    deferred_changes = []
    for change in _stage_changes(session, import_id):
        if change.table.name == _READING_TABLE:
            deferred_changes += _split_readings(session, change, defer_readings_from)
        revert_staged_change(session, change)
    execute_sql(session, "DELETE FROM import_change WHERE import_id = %(id)s", id=import_id)
    return deferred_changes


def restore_feed_rows(session: Session, import_id: int, after_change_id: int = 0) -> None:
    """After reapplying an import, restore the rows that a feed wrote since its original run."""
    for change in _stage_changes(session, import_id, after_change_id):
        revert_staged_change(session, change, feed_written=True)


def revert_staged_change(
    session: Session, change: StagedChange, *, feed_written: bool = False
) -> None:
    """Revert the rows that a feed has written since if `feed_written` is set, or else the rest."""
    table = change.table
    rows = f"""
        SELECT * FROM {change.staging_table} j WHERE {"" if feed_written else "NOT"} EXISTS (
            SELECT FROM written w WHERE {table.build_key_condition("j", "w")}
        )
    """
    if change.is_insertion:
        key_condition = table.build_key_condition("t", "j")
        statement = f"DELETE FROM {table.name} t USING ({rows}) j WHERE {key_condition}"
    else:
        assignments = ", ".join(f"{column} = excluded.{column}" for column in table.value_columns)
        statement = (
            f"INSERT INTO {table.name} {rows} "
            f"ON CONFLICT ({', '.join(table.key_columns)}) DO UPDATE SET {assignments}"
        )
    with attribute_writes_to_import(session, _ROLLBACK_WRITER_ID):
        execute_sql(
            session,
            f"""
            ANALYZE {change.staging_table} ({", ".join(table.key_columns)});
            WITH written AS MATERIALIZED (
                SELECT w.* FROM feed_write, jsonb_populate_record(NULL::{table.name}, row_key) w
                WHERE relation = '{table.name}' AND after_import >= {change.import_id}
            )
            {statement};
            DROP TABLE {change.staging_table}
            """,
        )


def _stage_changes(
    session: Session, import_id: int, after_change_id: int = 0
) -> Iterator[StagedChange]:
    """Stage and yield an import's journal entries, newest first. Revert each before the next."""
    entries = execute_sql(
        session,
        "SELECT id, relation, added FROM import_change "
        "WHERE import_id = %(import_id)s AND id > %(after_change_id)s ORDER BY id DESC",
        import_id=import_id,
        after_change_id=after_change_id,
    ).fetchall()
    tables = {name: _load_table_metadata(session, name) for name in {entry[1] for entry in entries}}
    for change_id, name, is_insertion in entries:
        change = StagedChange(change_id, import_id, tables[name], is_insertion)
        rows = f"json_populate_recordset(NULL::{name}, c.rows)"
        if is_insertion and name == _READING_TABLE:
            rows = _EXPANDED_READING_RUNS
        execute_sql(
            session,
            f"CREATE TEMP TABLE {change.staging_table} AS "
            f"SELECT j.* FROM import_change c, {rows} j WHERE c.id = {change_id}",
        )
        yield change


def _split_readings(session: Session, change: StagedChange, start: datetime) -> list[StagedChange]:
    """Move the staged readings from `start` on to a change of their own, if there are any."""
    recent_rows = f"FROM {change.staging_table} WHERE observed_at >= %(start)s"
    if not query_scalar(session, f"SELECT true {recent_rows} LIMIT 1", start=start):
        return []
    name = f"{change.staging_table}_{change.id}"
    execute_sql(
        session,
        f"CREATE TEMP TABLE {name} AS WITH moved AS (DELETE {recent_rows} RETURNING *) TABLE moved",
        start=start,
    )
    return [replace(change, staging_table=name)]
