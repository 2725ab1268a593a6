"""Reading tables from JSON."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from flarecast_ops.sources.tabular import limits
from flarecast_ops.sources.tabular.columns import (
    SAMPLE_ROW_COUNT,
    ColumnMatcher,
    build_missing_header_error,
)
from flarecast_ops.sources.tabular.errors import MalformedFileError, UnknownFormatError
from flarecast_ops.sources.tabular.grid import read_grid_table
from flarecast_ops.sources.tabular.raw_table import RawTable, format_cell


def parse_json(text: str) -> Any:
    """Parse a JSON document, enforcing the limits on its size and depth."""
    limits.DOCUMENT_BYTES.check_count(len(text))
    limits.JSON_TOKENS.check_count(sum(map(text.count, ",:[{")))
    try:
        document = json.loads(text)
    except RecursionError:
        limits.JSON_DEPTH.check_count(math.inf)
    except ValueError as error:
        raise MalformedFileError(f"the file is not valid JSON ({error})") from None
    nodes, depth = [document], 0
    while containers := [node for node in nodes if isinstance(node, list | dict)]:
        limits.JSON_DEPTH.check_count(depth := depth + 1)
        nodes = [child for container in containers for child in _get_children(container)]
    return document


def read_json_table(origin: str, document: Any, matcher: ColumnMatcher) -> RawTable:
    """Read a list of objects or of rows, at the top level or inside a wrapper object."""
    try:
        rows = _unwrap_rows(document) if isinstance(document, dict) else document
    except (AttributeError, KeyError, TypeError, ValueError):
        raise MalformedFileError("the JSON does not have a tabular structure") from None
    if not isinstance(rows, list):
        raise UnknownFormatError("the format is unknown: the JSON contains no list of records")
    if rows and all(isinstance(row, list) for row in rows):
        if (table := read_grid_table(origin, rows, matcher)) is None:
            raise build_missing_header_error()
        return table
    return read_json_records(origin, rows, matcher)


def read_json_records(
    origin: str, records: Sequence[Mapping[str, Any]], matcher: ColumnMatcher
) -> RawTable:
    """Read a list of JSON objects. A record's line number is its index in the list, plus 1."""
    if not all(isinstance(record, dict) for record in records):
        raise MalformedFileError("the JSON list has items that are not objects")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    limits.LINES.check_count(len(records))
    limits.CELLS.check_count(len(keys) * max(len(records), SAMPLE_ROW_COUNT))
    sample_rows = [
        [format_cell(record.get(key)) for key in keys] for record in records[:SAMPLE_ROW_COUNT]
    ]
    mapping = matcher.map_columns([format_cell(key) for key in keys], sample_rows)
    columns = {
        name: pd.array([format_cell(record.get(keys[index])) for record in records], dtype="str")
        for name, index in mapping.column_indexes.items()
    }
    cells = pd.DataFrame(columns, index=range(1, len(records) + 1))
    return RawTable(origin, cells, lambda number: json.dumps(records[number - 1]), mapping)


def _get_children(container: list[Any] | dict[str, Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _unwrap_rows(document: dict[str, Any]) -> Any:
    if "keywords" in document:  # a list of named columns, as in DRMS's rs_list
        columns = {keyword["name"]: keyword["values"] for keyword in document["keywords"]}
        if "recinfo" in document:
            columns["series"] = [record["name"] for record in document["recinfo"]]
        return _transpose_columns(columns)
    if "parameters" in document and "data" in document:  # HAPI
        return [[parameter["name"] for parameter in document["parameters"]], *document["data"]]
    if "columns" in document and "data" in document:  # pandas' orient="split"
        return [document["columns"], *document["data"]]
    record_lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(record_lists) == 1:
        return record_lists[0]
    if document and all(isinstance(value, list | dict) for value in document.values()):
        return _transpose_columns({key: _get_children(value) for key, value in document.items()})
    return document.get("result", [document])


def _transpose_columns(columns: Mapping[str, Iterable[Any]]) -> list[list[Any]]:
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
