"""The process that runs the flux monitor and the web server, under `serve` or on its own."""

import argparse
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError, UnavailableError
from flarecast_ops.logs import configure_logging
from flarecast_ops.service.child_process import HEARTBEAT_OPTION
from flarecast_ops.service.flux_monitor import FluxMonitor
from flarecast_ops.settings import Settings, load_settings
from flarecast_ops.web.app import create_app, create_offline_app
from flarecast_ops.web.server import create_server, get_listener_url, open_listener, serve_in_thread

log = logging.getLogger(__name__)
_DATABASE_RETRY_SECONDS = 2


def main() -> None:
    """Run until SIGTERM or SIGINT."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(HEARTBEAT_OPTION, type=int, help="a pipe to the supervisor")
    heartbeat_fd = parser.parse_args().heartbeat_fd
    # LightGBM imports scikit-learn if it can, which takes 60 MB. This process trains nothing.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    # Uvicorn handles these signals while it runs, and re-raises them after shutdown.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    settings = load_settings()
    configure_logging(settings)

    def send_heartbeat() -> None:
        if heartbeat_fd is not None:
            os.write(heartbeat_fd, b".")

    # Separate connection pools, so that HTTP requests cannot starve the flux monitor.
    with (
        open_listener(settings.web_host, settings.web_port) as listener,
        _wait_for_database(settings, listener, send_heartbeat) as monitor_database,
        Database(settings) as web_database,
        FluxMonitor(monitor_database, settings) as monitor,
    ):
        # The event loop sends the heartbeat, so a hang of either the server or the monitor stops it.
        def send_heartbeat_unless_stalled() -> None:
            if not monitor.is_stalled:
                send_heartbeat()

        print(f"Web endpoint: {get_listener_url(listener)}", flush=True)
        app = create_app(web_database, settings)
        create_server(app, on_tick=send_heartbeat_unless_stalled).run([listener])


def _wait_for_database(
    settings: Settings, listener: socket.socket, send_heartbeat: Callable[[], None]
) -> Database:
    """Open the database. While it is unavailable, serve the site without it."""
    try:
        return Database(settings)
    except UnavailableError as error:
        log.error("%s Serving the site without it.", error)
    # Uvicorn closes its socket on shutdown, so it gets a duplicate.
    with serve_in_thread(create_offline_app(settings), listener.dup(), on_tick=send_heartbeat):
        while True:
            time.sleep(_DATABASE_RETRY_SECONDS)
            with suppress(UnavailableError):
                return Database(settings)


if __name__ == "__main__":
    try:
        main()
    except FlarecastError as error:
        sys.exit(f"Error: {error}")
