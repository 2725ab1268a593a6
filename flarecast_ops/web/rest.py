"""The REST API at /api/v1. docs/http-api.md describes it."""

import csv
import io
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, get_origin

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, create_model

from flarecast_ops.api import Reader
from flarecast_ops.core.time import Clock
from flarecast_ops.errors import UnavailableError
from flarecast_ops.forecasting.window import InvalidWindowError, NoCurrentForecastError
from flarecast_ops.queries.pagination import Page, ParameterError
from flarecast_ops.queries.resources import (
    RESOURCES,
    ListQuery,
    Resource,
    WindowPage,
    WindowProbability,
    WindowQuery,
)
from flarecast_ops.rendering.formatting import escape_spreadsheet_cell
from flarecast_ops.web.query_queue import QueryQueue

SIMULATED_HEADER = "Flarecast-Simulated"
_PATH_PREFIX = "/api/v1"
_MAX_REPORTED_ERRORS = 10


class ErrorResponse(BaseModel):
    detail: str


_COMMON_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}},
    503: {"model": ErrorResponse, "description": "The data is unavailable, or the server is busy"},
}


def add_routes(
    app: FastAPI, reader: Reader, queue: QueryQueue, public_url: str | None, now: Clock
) -> None:
    app.add_exception_handler(RequestValidationError, _handle_validation_error)
    app.add_exception_handler(ParameterError, _handle_parameter_error)
    app.add_exception_handler(UnavailableError, _handle_unavailable_error)
    for resource in RESOURCES:
        app.get(
            f"{_PATH_PREFIX}/{resource.name}",
            summary=resource.summary,
            operation_id=f"list_{resource.name.replace('-', '_')}",
            response_model=_create_page_model(resource.item_model),
            responses=_COMMON_RESPONSES,
        )(_create_list_endpoint(resource, reader, queue, public_url))
    app.get(
        f"{_PATH_PREFIX}/forecasts/window",
        summary="Probabilities for the full disk, in any interval of the next 72 h",
        operation_id="get_window_forecast",
        response_model=WindowPage,
        responses=_COMMON_RESPONSES,
    )(_create_window_endpoint(reader, queue, now))


def _create_page_model(item_model: type[BaseModel]) -> type[BaseModel]:
    return create_model(
        f"{item_model.__name__}Page",
        items=(list[item_model], ...),  # type: ignore[valid-type]
        next=(str | None, Field(description="The URL of the next page, or null on the last")),
    )


def _create_list_endpoint(
    resource: Resource, reader: Reader, queue: QueryQueue, public_url: str | None
) -> Callable[..., Awaitable[Response]]:
    def build_response(request: Request, query: ListQuery) -> Response:
        page = reader.load_page(resource, query)
        next_url = _build_next_url(request, page, public_url)
        return _render_page(page, next_url, resource.item_model, query.format, reader.simulated)

    async def list_items(
        request: Request,
        query: Annotated[resource.query_model, Query()],  # type: ignore[name-defined]
    ) -> Response:
        _reject_repeated_parameters(request, resource.query_model)
        queue.require_capacity()
        return await queue.run_query(build_response, request, query)

    return list_items


def _create_window_endpoint(
    reader: Reader, queue: QueryQueue, now: Clock
) -> Callable[..., Awaitable[Response]]:
    async def get_window_forecast(
        request: Request, query: Annotated[WindowQuery, Query()]
    ) -> Response:
        _reject_repeated_parameters(request, WindowQuery)
        queue.require_capacity()
        try:
            forecast = await queue.run_query(
                reader.load_window_forecast, query.start, query.end, now()
            )
        except InvalidWindowError as error:
            raise ParameterError(error.parameter, str(error)) from None
        except NoCurrentForecastError as error:
            raise UnavailableError(str(error)) from None
        page = WindowPage.model_validate(forecast.to_dict())
        headers = {SIMULATED_HEADER: json.dumps(reader.simulated)}
        if query.format == "json":
            return JSONResponse(page.model_dump(mode="json"), headers=headers)
        rows = ([item.threshold, item.probability, page.has_no_inputs] for item in page.items)
        return _render_csv([*WindowProbability.model_fields, "has_no_inputs"], rows, headers)

    return get_window_forecast


def _reject_repeated_parameters(request: Request, query_model: type[BaseModel]) -> None:
    """Reject a repeated parameter that takes one value, of which FastAPI would use the last."""
    for name in request.query_params:
        is_list = get_origin(query_model.model_fields[name].annotation) is list
        if not is_list and len(request.query_params.getlist(name)) > 1:
            raise ParameterError(name, f"{name} must be given only once.")


def _build_next_url(request: Request, page: Page, public_url: str | None) -> str | None:
    if page.next_cursor is None:
        return None
    url = request.url.include_query_params(cursor=page.next_cursor)
    return f"{public_url.rstrip('/')}{url.path}?{url.query}" if public_url else str(url)


def _render_page(
    page: Page,
    next_url: str | None,
    item_model: type[BaseModel],
    output_format: str,
    simulated: bool,
) -> Response:
    headers = {SIMULATED_HEADER: json.dumps(simulated)}
    if next_url:
        headers["Link"] = f'<{next_url}>; rel="next"'
    if output_format == "json":
        body = f'{{"items":[{",".join(page.encoded_items)}],"next":{json.dumps(next_url)}}}'
        return Response(body, headers=headers, media_type="application/json")
    rows = (json.loads(item).values() for item in page.encoded_items)
    return _render_csv(item_model.model_fields, rows, headers)


def _render_csv(
    column_names: Iterable[str], rows: Iterable[Iterable[object]], headers: dict[str, str]
) -> Response:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(column_names)
    writer.writerows(map(escape_spreadsheet_cell, row) for row in rows)
    return Response(output.getvalue(), headers=headers, media_type="text/csv")


async def _handle_validation_error(_: Request, error: Exception) -> Response:
    """Answer as FastAPI does, but without echoing the input."""
    assert isinstance(error, RequestValidationError)
    details = [
        {key: detail[key] for key in ("loc", "msg", "type")}
        for detail in error.errors()[:_MAX_REPORTED_ERRORS]
    ]
    return JSONResponse({"detail": details}, 422)


async def _handle_parameter_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, ParameterError)
    detail = {"loc": ["query", error.parameter], "msg": str(error), "type": "value_error"}
    return JSONResponse({"detail": [detail]}, 422)


async def _handle_unavailable_error(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "5"})
