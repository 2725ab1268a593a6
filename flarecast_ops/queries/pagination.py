"""Keyset pagination. A cursor holds the key of a page's last item, so new rows never shift a page."""

import base64
import json
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from pydantic import TypeAdapter

from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.queries import repository
from flarecast_ops.queries.resources import (
    DEFAULT_PAGE_SIZE,
    MAX_PAGE_SIZE,
    EventId,
    IsoTime,
    ListQuery,
    Resource,
    Text,
)

_TIME_ADAPTER: TypeAdapter[Any] = TypeAdapter(IsoTime)
_INTEGER_ADAPTER: TypeAdapter[Any] = TypeAdapter(EventId)
_TEXT_ADAPTER: TypeAdapter[Any] = TypeAdapter(Text)


class ParameterError(UsageError):
    """A request cannot be answered because of the value of `parameter`."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


@dataclass(frozen=True)
class Page:
    #: Each item as JSON text. PostgreSQL encodes them, which keeps that work out of this process.
    encoded_items: list[str]
    #: None on the last page.
    next_cursor: str | None


def load_page(session: Session, resource: Resource, query: ListQuery) -> Page:
    """Load the page of `resource` that `query` selects.

    Raises:
        ParameterError: The cursor is invalid, or a CSV without a limit would be incomplete.
    """
    is_whole_csv = query.format == "csv" and query.limit is None
    page_size = query.limit or (MAX_PAGE_SIZE if is_whole_csv else DEFAULT_PAGE_SIZE)
    after_key = None if query.cursor is None else _decode_cursor(resource, query.cursor)
    items = repository.load_encoded_items(session, resource, query, after_key, page_size + 1)
    if len(items) <= page_size:
        return Page(items, None)
    if is_whole_csv:  # a spreadsheet would not notice the link to a next page
        raise ParameterError(
            "limit",
            f"The CSV would have over {MAX_PAGE_SIZE} rows. Narrow start and end, or set limit and "
            "follow the Link header.",
        )
    return Page(items[:page_size], _encode_cursor(resource, items[page_size - 1]))


def _encode_cursor(resource: Resource, encoded_item: str) -> str:
    item = json.loads(encoded_item)
    key = [
        repository.NULL_KEY if item[name] is None else item[name] for name in resource.key_fields
    ]
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode()


def _decode_cursor(resource: Resource, cursor: str) -> list[Any]:
    try:
        values = json.loads(base64.urlsafe_b64decode(cursor))
        return [
            _get_key_adapter(resource, name).validate_python(value)
            for name, value in zip(resource.key_fields, values, strict=True)
        ]
    except (ValueError, TypeError, RecursionError):
        raise ParameterError("cursor", "cursor must be copied from a `next` URL.") from None


def _get_key_adapter(resource: Resource, field_name: str) -> TypeAdapter[Any]:
    annotation = resource.item_model.model_fields[field_name].annotation
    if annotation in (datetime, date):
        return _TIME_ADAPTER
    return _INTEGER_ADAPTER if annotation in (int, int | None) else _TEXT_ADAPTER
