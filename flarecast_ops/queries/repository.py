"""SQL for the resources and the time series. Only names from this package are put in a statement."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from flarecast_ops.core.metrics import MIN_EVENT_COUNT, SKILL_COLUMNS
from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.db.database import Session
from flarecast_ops.db.query import execute_sql, query_scalar
from flarecast_ops.queries.resources import SCORES, ListQuery, Resource, Score
from flarecast_ops.queries.time_series import FILL_VALUE, SeriesColumn, TimeSeries
from flarecast_ops.verification.repository import MAX_DATE, MIN_DATE

#: Stands for a null region number in a key, since a comparison with NULL selects no row.
NULL_KEY = 0

_SCORE_FIELDS = ", ".join(
    f'CASE WHEN enough_events THEN "{name}" END AS "{name}"' if name in SKILL_COLUMNS else name
    for name in Score.model_fields
)
_RESOURCE_SOURCES = {
    "forecasts": "(SELECT * FROM forecast_outcome WHERE mode <> 'void')",
    "nowcasts": "nowcast_outcome",
    "flux": "xray_flux",
    "flares": "flare",
    "flare-events": "flare_event",
    "regions": "region_day",
    "scores": f"""(
        SELECT {_SCORE_FIELDS} FROM score_between(%(first_day)s, %(last_day)s),
            LATERAL (SELECT least(events, cases - events) >= {MIN_EVENT_COUNT} AS enough_events) e
    )""",
    "messages": "announcement",
}

_PROBABILITY_COLUMNS = ", ".join(
    f"max(probability) FILTER (WHERE threshold = '{name}') AS p_{name.lower()}"
    for name in THRESHOLD_FLUX
)
#: For each series: its records, and a cheap query of the times that they can have. Where a time has
#: both a live and a replayed record, "live" sorts first.
_SERIES_SOURCES = {
    "xray_flux": (
        "SELECT observed_at AS time, flux, satellite FROM xray_flux",
        "SELECT observed_at AS time FROM xray_flux",
    ),
    "disk_forecast": (
        f"""SELECT DISTINCT ON (valid_from) valid_from AS time, mode, {_PROBABILITY_COLUMNS}
        FROM forecast_outcome
        WHERE forecaster = '{FLARECAST}' AND scope = 'disk' AND window_hours = 24 AND lead_day = 1
          AND mode <> 'void'
        GROUP BY valid_from, mode, schedule ORDER BY valid_from, mode, schedule""",
        "SELECT moment AS time FROM issue WHERE mode <> 'void'",
    ),
    "nowcast": (
        f"""SELECT DISTINCT ON (observed_at) observed_at AS time, * FROM nowcast
        WHERE forecaster = '{FLARECAST}' ORDER BY observed_at, mode""",
        f"SELECT observed_at AS time FROM nowcast WHERE forecaster = '{FLARECAST}'",
    ),
}


def load_encoded_items(
    session: Session,
    resource: Resource,
    query: ListQuery,
    after_key: Sequence[Any] | None,
    limit: int,
) -> list[str]:
    """Return up to `limit` items as JSON text, in key order, after the item with `after_key`."""
    keys = [_get_key_expression(resource, name) for name in resource.key_fields]
    conditions, parameters = _build_filters(resource, query)
    if after_key:
        parameters |= {f"key_{index}": value for index, value in enumerate(after_key)}
        placeholders = ", ".join(f"%(key_{index})s" for index in range(len(keys)))
        operator = ">" if query.order == "asc" else "<"
        # The first condition is implied by the second, but lets PostgreSQL use an index.
        conditions.append(f"{keys[0]} {operator}= %(key_0)s")
        conditions.append(f"({', '.join(keys)}) {operator} ({placeholders})")
    fields = ", ".join(f'"{name}"' for name in resource.item_model.model_fields)
    order = ", ".join(f"{key} {query.order}" for key in keys)
    statement = f"""
        SELECT row_to_json(item)::text FROM (
            SELECT {fields} FROM {_RESOURCE_SOURCES[resource.name]} source
            WHERE {" AND ".join(conditions) or "true"} ORDER BY {order} LIMIT {limit:d}
        ) item ORDER BY {order}"""
    return [item for (item,) in execute_sql(session, statement, **parameters).fetchall()]


def _get_key_expression(resource: Resource, field_name: str) -> str:
    is_nullable = resource.item_model.model_fields[field_name].annotation == int | None
    return f'coalesce("{field_name}", {NULL_KEY})' if is_nullable else f'"{field_name}"'


def _build_filters(resource: Resource, query: ListQuery) -> tuple[list[str], dict[str, Any]]:
    conditions, parameters = [], dict(query)
    if resource is SCORES:
        parameters["first_day"] = query.start.date() if query.start else MIN_DATE
        parameters["last_day"] = (
            (query.end - timedelta.resolution).date() if query.end else MAX_DATE
        )
    else:
        time_field = resource.key_fields[0]
        conditions += [f'"{time_field}" >= %(start)s'] if query.start else []
        conditions += [f'"{time_field}" < %(end)s'] if query.end else []
    for name, value in query:
        if name in ListQuery.model_fields or value in (None, []):
            continue
        if name.startswith("min_"):
            conditions.append(f'"{name.removeprefix("min_")}" >= %({name})s')
        else:
            conditions.append(f'"{name}" = ANY (%({name})s)')
    return conditions, parameters


def load_time_range(session: Session, series: TimeSeries) -> tuple[datetime, datetime] | None:
    """Return the times of the first and last records, or None if there are none."""
    _, times_query = _SERIES_SOURCES[series.name]
    statement = f"SELECT min(time), max(time) FROM ({times_query}) times"
    ((first_time, last_time),) = execute_sql(session, statement)
    return (first_time, last_time) if first_time else None


def load_encoded_records(
    session: Session,
    series: TimeSeries,
    columns: Sequence[SeriesColumn],
    start: datetime,
    end: datetime,
    encoding: Literal["csv", "json"],
) -> str:
    """Return the records in [start, end) as CSV lines, or as JSON arrays between commas.

    Neither has a trailing separator. The time is the first value of each record.
    """
    # to_char is several times slower than this.
    values = ["replace(replace(time::text, ' ', 'T'), '+00', 'Z')"]
    values += [_get_value_expression(column) for column in columns]
    if encoding == "json":
        record, separator = f"json_build_array({', '.join(values)})::text", ",\n"
    else:
        record, separator = f"concat_ws(',', {', '.join(values)})", "\n"
    records_query, _ = _SERIES_SOURCES[series.name]
    statement = f"""
        SELECT string_agg({record}, %(separator)s ORDER BY time) FROM ({records_query}) records
        WHERE time >= %(start)s AND time < %(end)s"""
    return query_scalar(session, statement, separator=separator, start=start, end=end) or ""


def _get_value_expression(column: SeriesColumn) -> str:
    if column.type == "double":
        return f"coalesce({column.name}, {FILL_VALUE})"
    return column.name  # a parsed identifier such as G18, which needs no CSV quoting
