"""The web application: site files, /latest.json, /health, /metrics and unsubscribing."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import PurePath

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from flarecast_ops.api import Reader
from flarecast_ops.core.time import Clock, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.notifications.unsubscribe import UNSUBSCRIBE_PATH
from flarecast_ops.settings import Settings
from flarecast_ops.site.paths import RegionLinker
from flarecast_ops.site.templating import render_site_template
from flarecast_ops.web.metrics import render_database_down_metrics, render_metrics
from flarecast_ops.web.public_api import PUBLIC_API_PATHS, create_public_api
from flarecast_ops.web.unsubscribe import create_unsubscribe_endpoint

#: Requests within this interval share one cached response.
CACHE_TTL_SECONDS = 1
#: A database that takes longer than this to respond is reported as down.
DATABASE_TIMEOUT_SECONDS = 3


def create_app(database: Database, settings: Settings, now: Clock = get_current_time) -> Starlette:
    def build_health_response() -> Response:
        with database.read_transaction() as session:
            status = check_health(session, settings, now())
        status_code = 200 if status.healthy else 503
        return Response(status.model_dump_json(), status_code, media_type="application/json")

    def build_metrics_response() -> Response:
        with database.read_transaction() as session:
            return Response(
                render_metrics(session, settings, now()), media_type=CONTENT_TYPE_LATEST
            )

    health_endpoint = _CachedEndpoint(build_health_response, _build_offline_health_response())
    metrics_endpoint = _CachedEndpoint(build_metrics_response, _build_offline_metrics_response())
    public_api = create_public_api(Reader(database), settings.web_url, now)
    return Starlette(
        routes=[
            *(Route(path, public_api) for path in PUBLIC_API_PATHS),
            Route("/health", health_endpoint.handle_request),
            Route("/metrics", metrics_endpoint.handle_request),
            Route(
                f"{UNSUBSCRIBE_PATH}/{{token}}",
                create_unsubscribe_endpoint(database),
                methods=["GET", "POST"],
            ),
            *_build_site_routes(settings),
        ]
    )


def create_offline_app(settings: Settings) -> Starlette:
    """Create the app that serves the site until the database can be opened."""
    unavailable_response = JSONResponse({"detail": "The database is not available."}, 503)
    return Starlette(
        routes=[
            *(Route(path, unavailable_response) for path in PUBLIC_API_PATHS),
            Route("/health", _build_offline_health_response()),
            Route("/metrics", _build_offline_metrics_response()),
            *_build_site_routes(settings),
        ]
    )


def _build_offline_health_response() -> Response:
    return JSONResponse({"healthy": False, "problems": ["The database is not available."]}, 503)


def _build_offline_metrics_response() -> Response:
    return Response(render_database_down_metrics(), media_type=CONTENT_TYPE_LATEST)


def _build_site_routes(settings: Settings) -> list[BaseRoute]:
    async def serve_latest_json(_: Request) -> Response:
        # Monitors poll this small file. A blocking read takes a tenth of the time of a threaded one.
        try:
            content = (settings.site_directory / "latest.json").read_bytes()
        except OSError:
            return JSONResponse({"error": "Nothing has been published yet."}, 503)
        headers = {"Access-Control-Allow-Origin": "*"}
        return Response(content, headers=headers, media_type="application/json")

    return [
        Route("/latest.json", serve_latest_json),
        Mount("/", _SiteFiles(directory=settings.site_directory, html=True, check_dir=False)),
    ]


class _CachedEndpoint:
    """Builds a response from the database at most once per `CACHE_TTL_SECONDS`.

    Concurrent requests share one build. They get `fallback_response` if it fails or times out.
    """

    def __init__(self, build_response: Callable[[], Response], fallback_response: Response) -> None:
        self._build_response, self._fallback_response = build_response, fallback_response
        self._task: asyncio.Task[Response] | None = None
        self._started_at = 0.0

    async def handle_request(self, _: Request) -> Response:
        is_stale = time.monotonic() - self._started_at > CACHE_TTL_SECONDS
        if self._task is None or (is_stale and self._task.done()):
            self._started_at = time.monotonic()
            self._task = asyncio.create_task(asyncio.to_thread(self._build_or_fall_back))
        if not self._task.done():
            await asyncio.wait([self._task], timeout=DATABASE_TIMEOUT_SECONDS)
        return self._task.result() if self._task.done() else self._fallback_response

    def _build_or_fall_back(self) -> Response:
        try:
            return self._build_response()
        except FlarecastError:
            return self._fallback_response


class _SiteFiles(StaticFiles):
    """Serves the site directory, except hidden files and symbolic links that point outside it."""

    async def check_config(self) -> None:
        """Skip the check: the directory does not exist until the first page is written."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        if path.isprintable() and not any(part.startswith(".") for part in PurePath(path).parts):
            try:
                return await super().get_response(path, scope)
            except HTTPException as error:
                if error.status_code != HTTPStatus.NOT_FOUND:
                    raise
        # Relative links also work behind a proxy that adds a path prefix.
        linker = RegionLinker("../" * (scope["path"].count("/") - 1), ())
        page = render_site_template("site/not_found.html", linker, simulated=False)
        return HTMLResponse(page, HTTPStatus.NOT_FOUND)
