"""Bulk transfer of DataFrames to and from PostgreSQL, with COPY."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlmodel import Session, SQLModel

from flarecast_ops.db.database import ChangeSummary
from flarecast_ops.db.query import execute_sql, get_driver_connection, query_scalar

_TIMESTAMP_TYPE = pa.timestamp("us", "UTC")
_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int4": pa.int64(),
    "int8": pa.int64(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamptz": _TIMESTAMP_TYPE,
}
_NULLABLE_DTYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
#: Small enough that the server parses one batch while the client serialises the next.
_COPY_BATCH_SIZE = 1_000


def query_frame(session: Session, statement: str, **parameters: Any) -> pd.DataFrame:
    """Return a query's result as a frame whose dtypes follow the SQL types, even if it is empty."""
    cursor = psycopg.ClientCursor(get_driver_connection(session))
    query = cursor.mogrify(statement, parameters or None)
    # COPY does not report column types.
    columns = cursor.execute(f"SELECT * FROM ({query}) q LIMIT 0").description or []
    column_types = {
        column.name: _ARROW_TYPES.get(column.type_display, pa.string()) for column in columns
    }
    buffer = io.BytesIO()
    with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
        buffer.writelines(copy)
    table = pyarrow.csv.read_csv(
        pa.py_buffer(buffer.getbuffer()),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=column_types,
            true_values=["t"],
            false_values=["f"],
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for index, field in enumerate(table.schema):
        if field.type == pa.date32():
            table = table.set_column(index, field.name, table.column(index).cast(_TIMESTAMP_TYPE))
    return table.to_pandas(types_mapper=_NULLABLE_DTYPES.get, use_threads=False)


def copy_frame(session: Session, table_name: str, frame: pd.DataFrame) -> None:
    """Append `frame` to a table. Nulls and NaN are stored as NULL."""
    if frame.empty:
        return
    table = pa.table({name: _convert_to_arrow(values) for name, values in frame.items()})
    statement = f"COPY {table_name} ({', '.join(table.column_names)}) FROM STDIN (FORMAT csv)"
    with get_driver_connection(session).cursor().copy(statement) as copy:
        for batch in table.to_batches(max_chunksize=_COPY_BATCH_SIZE):
            buffer = io.BytesIO()
            pyarrow.csv.write_csv(batch, buffer, pyarrow.csv.WriteOptions(include_header=False))
            copy.write(buffer.getbuffer())


def _convert_to_arrow(values: pd.Series) -> pa.Array:
    array = pa.array(values)
    # Time zones are slow to format, and redundant because every session is in UTC.
    return array.cast(pa.timestamp("us")) if pa.types.is_timestamp(array.type) else array


def stage_frame(session: Session, frame: pd.DataFrame, like: str, *, analyze: bool = True) -> None:
    """Replace the temporary table `staged` with the rows of `frame`.

    Args:
        session: The transaction. The table is dropped when it commits.
        frame: The rows.
        like: The relation whose column types the table takes.
        analyze: Whether to collect planner statistics, which joins with the table need.
    """
    execute_sql(
        session,
        "DROP TABLE IF EXISTS pg_temp.staged; CREATE TEMP TABLE staged ON COMMIT DROP AS "
        f"SELECT {', '.join(frame.columns)} FROM {like} WITH NO DATA",
    )
    copy_frame(session, "staged", frame)
    if analyze:
        execute_sql(session, "ANALYZE staged")


def execute_with_summary(
    session: Session, statement: str, time_column: str, **parameters: Any
) -> ChangeSummary:
    """Execute an INSERT, UPDATE or DELETE, and summarise `time_column` over the affected rows."""
    cursor = execute_sql(
        session,
        f"WITH changed AS ({statement} RETURNING {time_column}::timestamptz AS row_time) "
        "SELECT count(*), min(row_time), max(row_time) FROM changed",
        **parameters,
    )
    return ChangeSummary(*next(cursor))


def upsert_frame(
    session: Session,
    table_class: type[SQLModel],
    frame: pd.DataFrame,
    *,
    time_column: str | None = None,
    coalesce_columns: Sequence[str] = (),
) -> ChangeSummary:
    """Insert the new rows of `frame`, and update those that differ. The caller holds the write lock.

    Args:
        session: The write transaction.
        table_class: The target table. Its columns that `frame` lacks are not updated.
        frame: The rows. Of those with the same primary key, the last is used.
        time_column: The column whose range the summary reports. It must be in the primary key.
        coalesce_columns: The columns in which a null does not overwrite the stored value.
    """
    if frame.empty:
        return ChangeSummary()
    table = SQLModel.metadata.tables[str(table_class.__tablename__)]
    frame = frame.drop_duplicates([column.name for column in table.primary_key], keep="last")
    if time_column:
        start, end = frame[time_column].min(), frame[time_column].max()
        overlap_query = (
            f"SELECT true FROM {table.name} WHERE {time_column} BETWEEN %(start)s AND %(end)s "
            f"ORDER BY {time_column} LIMIT 1"
        )
        if not query_scalar(session, overlap_query, start=start, end=end):
            copy_frame(session, table.name, frame)  # no key can conflict, so staging is unnecessary
            return ChangeSummary(len(frame), start, end)
    stage_frame(session, frame, table.name, analyze=False)
    time_value = sa.cast(table.c[time_column] if time_column else None, sa.DateTime(timezone=True))
    upsert = _build_upsert(table, list(frame.columns), coalesce_columns)
    row_time = upsert.returning(time_value.label("row_time")).cte("changed").c.row_time
    summary_query = sa.select(sa.func.count(), sa.func.min(row_time), sa.func.max(row_time))
    return ChangeSummary(*session.connection().execute(summary_query).one())


def _build_upsert(table: sa.Table, columns: list[str], coalesce_columns: Sequence[str]) -> Insert:
    staged = sa.table("staged", *map(sa.column, columns))
    statement = insert(table).from_select(columns, sa.select(staged), include_defaults=False)
    new_values = {
        name: sa.func.coalesce(statement.excluded[name], table.c[name])
        if name in coalesce_columns
        else statement.excluded[name]
        for name in columns
        if not table.c[name].primary_key
    }
    if not new_values:
        return statement.on_conflict_do_nothing(index_elements=table.primary_key.columns)
    stored_row = sa.tuple_(*(table.c[name] for name in new_values))
    return statement.on_conflict_do_update(
        index_elements=table.primary_key.columns,
        set_=new_values,
        where=stored_row.is_distinct_from(sa.tuple_(*new_values.values())),
    )
