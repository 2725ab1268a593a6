"""The listening socket and the Uvicorn server."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette

from flarecast_ops.errors import UnavailableError

_SHUTDOWN_TIMEOUT_SECONDS = 3
_DEFAULT_HEADERS = [("X-Content-Type-Options", "nosniff"), ("Cache-Control", "no-cache")]


def open_listener(host: str, port: int, setting_name: str = "FLARECAST_WEB_PORT") -> socket.socket:
    """Open a listening TCP socket, or raise UnavailableError. Port 0 selects a free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UnavailableError(
            f"Cannot listen on {host}, port {port} ({cause}). Set {setting_name} to another port."
        ) from None
    # Connections inherit TCP_NODELAY. Without it, each response body lags its headers by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(app: Starlette, on_tick: Callable[[], None] = lambda: None) -> uvicorn.Server:
    """Create a server with no access log, because an unsubscribe link's path is a secret.

    Its event loop calls `on_tick` about once a second.
    """

    async def notify_tick() -> None:
        on_tick()

    logging.getLogger("uvicorn.access").disabled = True
    config = uvicorn.Config(
        app,
        access_log=False,
        log_config=None,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        headers=_DEFAULT_HEADERS,
        callback_notify=notify_tick,
        timeout_notify=0,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


@contextmanager
def serve_in_thread(
    app: Starlette, listener: socket.socket, on_tick: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Serve `app` in a background thread until the context exits."""
    server = create_server(app, on_tick)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _SHUTDOWN_TIMEOUT_SECONDS)
