"""The web app on a loopback port."""

from contextlib import contextmanager

import httpx
import numpy as np

from flarecast_ops.core.time import to_utc
from flarecast_ops.web.app import create_app
from flarecast_ops.web.server import get_listener_url, open_listener, serve_in_thread

#: The first minute of the flux in the `archive` fixture, and that flux: one X2 flare.
ARCHIVE_TIME = to_utc("2022-03-31 06:00")
FLARE_FLUXES = np.concatenate(
    [np.geomspace(5e-7, 6e-7, 60), np.geomspace(7e-7, 2e-4, 20), np.geomspace(1.9e-4, 6e-7, 100)]
)
SUBSCRIBER = "private.person@example.org"


@contextmanager
def open_web_client(database, settings, now, port=0):
    with (
        open_listener("127.0.0.1", port) as listener,
        serve_in_thread(create_app(database, settings, now), listener),
        httpx.Client(base_url=get_listener_url(listener), trust_env=False, timeout=60) as client,
    ):
        yield client
