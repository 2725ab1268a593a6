"""The read-only app behind /api/v1, /openapi.json and /hapi, open to any origin."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from flarecast_ops.api import Reader
from flarecast_ops.core.time import Clock
from flarecast_ops.web import hapi, rest
from flarecast_ops.web.query_queue import QueryQueue

#: The paths that the app answers, as Starlette route patterns.
PUBLIC_API_PATHS = ("/api/{path:path}", "/openapi.json", "/hapi", "/hapi/{path:path}")


def create_public_api(reader: Reader, public_url: str | None, now: Clock) -> FastAPI:
    """Create the app. Links start with `public_url`, or with the request's own host if it is None."""
    app = FastAPI(
        title="flarecast-ops" + (" (SIMULATED SUN)" if reader.simulated else ""),
        summary="Solar flare forecasts, nowcasts and observations. Times are UTC.",
        version=version("flarecast-ops"),
        # The interactive pages load scripts from a third party.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(
        CORSMiddleware,
        allow_origins=["*"],
        allow_methods=["GET", "HEAD"],
        expose_headers=["Link", rest.SIMULATED_HEADER],
    )
    queue = QueryQueue(reader.max_concurrency)
    rest.add_routes(app, reader, queue, public_url, now)
    hapi.add_routes(app, reader, queue, now)
    return app
