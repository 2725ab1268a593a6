"""A HAPI 3.1 server at /hapi, as hapi-server/data-specification defines it.

The specification forbids echoing a client's invalid values, so errors name only the parameter.
"""

import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse

from flarecast_ops.api import Reader
from flarecast_ops.core.time import Clock
from flarecast_ops.errors import UnavailableError
from flarecast_ops.queries.time_series import FILL_VALUE, TIME_SERIES, SeriesColumn, TimeSeries
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.web.query_queue import QueryQueue

HAPI_VERSION = "3.1"
_OUTPUT_FORMATS = ("csv", "json")
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_TIME_COLUMN = {"name": "Time", "type": "isotime", "units": "UTC", "fill": None, "length": 20}
#: Each chunk of a stream is one short query, so a slow client holds no database connection.
CHUNK_DURATION = timedelta(days=10)
#: The parameter names of HAPI 2, which version 3 servers must still accept.
_PARAMETER_ALIASES = {"id": "dataset", "time.min": "start", "time.max": "stop"}
_ACCEPTED_PARAMETERS = {
    "": (),
    "about": (),
    "capabilities": (),
    "catalog": (),
    "info": ("dataset", "parameters", "resolve_references"),
    "data": ("dataset", "start", "stop", "parameters", "include", "format"),
}
#: A year, month, date or day of year, then an optional time of any precision.
_TIME_PATTERN = re.compile(
    r"(?P<date>\d{4}(?:-\d{3}|-\d\d(?:-\d\d)?)?)"
    r"(?:T(?P<hours>[01]\d|2[0-4])(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>(?:[0-5]\d|60)(?:\.\d*)?))?)?)?Z?",
    re.ASCII,
)
_DATE_FORMATS_BY_LENGTH = {4: "%Y", 7: "%Y-%m", 8: "%Y-%j", 10: "%Y-%m-%d"}


class Status(IntEnum):
    OK = 1200
    BAD_REQUEST = 1400
    UNKNOWN_REQUEST_PARAMETER = 1401
    BAD_START = 1402
    BAD_STOP = 1403
    START_NOT_BEFORE_STOP = 1404
    UNKNOWN_DATASET = 1406
    UNKNOWN_DATASET_PARAMETER = 1407
    UNSUPPORTED_FORMAT = 1409
    UNSUPPORTED_INCLUDE = 1410
    BAD_PARAMETER_ORDER = 1411
    SERVER_ERROR = 1500

    @property
    def http_status(self) -> int:
        if self in (Status.UNKNOWN_DATASET, Status.UNKNOWN_DATASET_PARAMETER):
            return 404
        return (self - 1000) // 100 * 100


class HapiError(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def add_routes(app: FastAPI, reader: Reader, queue: QueryQueue, now: Clock) -> None:
    server = _HapiServer(reader, queue, now)
    for path in ("/hapi", "/hapi/{endpoint:path}"):
        app.add_route(path, server.handle_request, ["GET", "HEAD"], include_in_schema=False)


class _HapiServer:
    def __init__(self, reader: Reader, queue: QueryQueue, now: Clock) -> None:
        self._reader, self._queue, self._now = reader, queue, now
        self._title_prefix = "SIMULATED SUN: " if reader.simulated else ""

    async def handle_request(self, request: Request) -> Response:
        try:
            return await self._dispatch_request(request)
        except HapiError as error:
            status, message = error.status, f"Bad request - {error}"
        except UnavailableError as error:
            status, message = Status.SERVER_ERROR, f"Internal server error - {error}"
        return JSONResponse(_build_header(status, message), status.http_status)

    async def _dispatch_request(self, request: Request) -> Response:
        endpoint = request.path_params.get("endpoint", "").removesuffix("/")
        arguments = _parse_arguments(request, endpoint)
        match endpoint:
            case "":
                base_url = "./" if request.url.path.endswith("/") else "hapi/"
                return HTMLResponse(
                    render_template(
                        "site/hapi.html", base_url=base_url, datasets=self._list_datasets()
                    )
                )
            case "about":
                content: dict[str, Any] = {
                    "id": "flarecast-ops",
                    "title": f"{self._title_prefix}Solar flare forecasts",
                    "contact": "The operator of this server",
                }
            case "capabilities":
                content = {"outputFormats": _OUTPUT_FORMATS}
            case "catalog":
                content = {"catalog": self._list_datasets()}
            case "info":
                series, columns = _select_columns(arguments)
                content = self._describe_series(series, columns, await self._load_extent(series))
            case _:
                return await self._stream_data(arguments, has_body=request.method != "HEAD")
        return JSONResponse(_build_header() | content)

    def _list_datasets(self) -> list[dict[str, str]]:
        return [
            {"id": series.name, "title": self._title_prefix + series.title}
            for series in TIME_SERIES.values()
        ]

    async def _load_extent(self, series: TimeSeries) -> tuple[datetime, datetime]:
        """Return the half-open interval that holds every record. An empty series starts now."""
        self._queue.require_capacity()
        time_range = await self._queue.run_query(self._reader.load_time_range, series)
        first_time, last_time = time_range or (self._now(), self._now())
        return first_time, last_time + series.cadence

    def _describe_series(
        self, series: TimeSeries, columns: Sequence[SeriesColumn], extent: tuple[datetime, datetime]
    ) -> dict[str, Any]:
        start, stop = extent
        return {
            "description": self._title_prefix + series.title,
            "startDate": start.strftime(_TIME_FORMAT),
            "stopDate": stop.strftime(_TIME_FORMAT),
            "sampleStartDate": max(start, stop - timedelta(days=1)).strftime(_TIME_FORMAT),
            "sampleStopDate": stop.strftime(_TIME_FORMAT),
            "cadence": f"PT{series.cadence // timedelta(minutes=1)}M",
            "timeStampLocation": "begin",
            "parameters": [_TIME_COLUMN, *map(_describe_column, columns)],
        }

    async def _stream_data(self, arguments: Mapping[str, str], *, has_body: bool) -> Response:
        series, columns = _select_columns(arguments)
        start = parse_hapi_time(arguments.get("start", ""), "start", Status.BAD_START)
        stop = parse_hapi_time(arguments.get("stop", ""), "stop", Status.BAD_STOP)
        if start >= stop:
            raise HapiError(Status.START_NOT_BEFORE_STOP, "start must be before stop")
        if arguments.get("format", "csv") not in _OUTPUT_FORMATS:
            raise HapiError(Status.UNSUPPORTED_FORMAT, "format must be csv or json")
        if arguments.get("include", "header") != "header":
            raise HapiError(Status.UNSUPPORTED_INCLUDE, "include must be header")
        encoding: Literal["csv", "json"] = "json" if arguments.get("format") == "json" else "csv"
        media_type = "application/json" if encoding == "json" else "text/csv"
        extent = await self._load_extent(series)
        header = _build_header() | self._describe_series(series, columns, extent)
        header_json = json.dumps(header | {"format": encoding})

        async def iter_chunks() -> AsyncIterator[str]:
            chunk_start, end = max(start, extent[0]), min(stop, extent[1])
            while chunk_start < end:
                chunk_end = min(chunk_start + CHUNK_DURATION, end)
                if records := await self._queue.run_query(
                    self._reader.load_records, series, columns, chunk_start, chunk_end, encoding
                ):
                    yield records
                chunk_start = chunk_end

        async def iter_csv() -> AsyncIterator[str]:
            if "include" in arguments:
                yield f"#{header_json}\n"
            async for records in iter_chunks():
                yield f"{records}\n"

        async def iter_json() -> AsyncIterator[str]:
            yield f'{header_json.removesuffix("}")}, "data": [\n'
            separator = ""
            async for records in iter_chunks():
                yield separator + records
                separator = ",\n"
            yield "\n]}\n"

        body = iter_json() if encoding == "json" else iter_csv()
        return StreamingResponse(body if has_body else (), media_type=media_type)


def parse_hapi_time(text: str, parameter_name: str, error_status: Status) -> datetime:
    """Parse HAPI's subset of ISO 8601, which has truncated times and day-of-year dates."""
    try:
        match = _TIME_PATTERN.fullmatch(text)
        if match is None:
            raise ValueError(text)
        date_format = _DATE_FORMATS_BY_LENGTH[len(match["date"])]
        day = datetime.strptime(match["date"], date_format).replace(tzinfo=UTC)
        if day.year != int(text[:4]):  # strptime reads day 366 of a common year as the next year
            raise ValueError(text)
        time_of_day = {unit: float(match[unit] or 0) for unit in ("hours", "minutes", "seconds")}
        return day + timedelta(**time_of_day)
    except (ValueError, OverflowError):
        raise HapiError(
            error_status, f"{parameter_name} must be a time such as 2024-05-10T06:00:00Z"
        ) from None


def _parse_arguments(request: Request, endpoint: str) -> dict[str, str]:
    if endpoint not in _ACCEPTED_PARAMETERS:
        raise HapiError(Status.BAD_REQUEST, "unknown endpoint")
    accepted_names = _ACCEPTED_PARAMETERS[endpoint]
    arguments: dict[str, str] = {}
    for given_name, value in request.query_params.multi_items():
        name = _PARAMETER_ALIASES.get(given_name, given_name)
        if name not in accepted_names:
            raise HapiError(
                Status.UNKNOWN_REQUEST_PARAMETER,
                f"unknown request parameter; this endpoint accepts {', '.join(accepted_names) or 'none'}",
            )
        if name in arguments:
            raise HapiError(Status.BAD_REQUEST, f"{name} must be given only once")
        arguments[name] = value
    return arguments


def _select_columns(arguments: Mapping[str, str]) -> tuple[TimeSeries, list[SeriesColumn]]:
    """Return the requested dataset, and its requested columns other than the time."""
    if "dataset" not in arguments:
        raise HapiError(Status.BAD_REQUEST, "dataset is required")
    series = TIME_SERIES.get(arguments["dataset"])
    if series is None:
        raise HapiError(Status.UNKNOWN_DATASET, f"dataset must be one of {', '.join(TIME_SERIES)}")
    if not arguments.get("parameters"):
        return series, list(series.columns)
    requested_names = arguments["parameters"].split(",")
    known_names = ["Time", *(column.name for column in series.columns)]
    if not set(requested_names) <= set(known_names):
        raise HapiError(
            Status.UNKNOWN_DATASET_PARAMETER, f"parameters must be among {', '.join(known_names)}"
        )
    if requested_names != [name for name in known_names if name in requested_names]:
        raise HapiError(Status.BAD_PARAMETER_ORDER, "parameters are out of order, or repeated")
    return series, [column for column in series.columns if column.name in requested_names]


def _describe_column(column: SeriesColumn) -> dict[str, Any]:
    description = {
        "name": column.name,
        "type": column.type,
        "units": column.units,
        "description": column.description,
    }
    if column.type == "string":
        return description | {"fill": None, "length": column.length}
    return description | {"fill": FILL_VALUE}


def _build_header(status: Status = Status.OK, message: str = "OK") -> dict[str, Any]:
    return {"HAPI": HAPI_VERSION, "status": {"code": status, "message": message}}
