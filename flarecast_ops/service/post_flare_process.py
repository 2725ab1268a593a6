"""The short-lived process in which the flux monitor issues the forecast after a major flare.

It keeps the forecast model out of the monitor's memory, and needs no Prefect.
"""

import logging
import pickle
import subprocess
import sys
from collections.abc import Callable

import pandas as pd

from flarecast_ops.core.time import MINUTE, Clock, get_current_time
from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError, UnavailableError
from flarecast_ops.forecasting.post_flare import find_uncounted_flares
from flarecast_ops.logs import configure_logging
from flarecast_ops.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 600
_RETRY_DELAY = 2 * MINUTE


class PostFlareLauncher:
    """Runs the process whenever a forecast is due, with a delay after each failure."""

    def __init__(
        self, database: Database, settings: Settings, now: Clock, on_exit: Callable[[], object]
    ) -> None:
        self._database, self._settings, self._now = database, settings, now
        self._on_exit = on_exit
        self._failure: tuple[pd.Timestamp, str] | None = None

    def launch_if_due(self) -> None:
        """Run the process and wait for it. Raise UnavailableError if its last run failed."""
        with self._database.read_transaction() as session:
            if not find_uncounted_flares(session, self._now()):
                return
        if self._failure is None or abs(self._now() - self._failure[0]) >= _RETRY_DELAY:
            error = self._run_process()
            self._failure = (self._now(), error) if error else None
            self._on_exit()
        if self._failure:
            raise UnavailableError(self._failure[1])

    def _run_process(self) -> str | None:
        # The settings hold secrets, so they go through a pipe, not the command line.
        arguments = pickle.dumps((self._settings, self._now() - get_current_time()))
        try:
            result = subprocess.run(
                [sys.executable, "-P", "-m", __name__], input=arguments, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"the process exceeded its timeout of {_TIMEOUT_SECONDS} s."
        if result.returncode:
            return f"the process exited with code {result.returncode}; see the log."
        return None


def main() -> None:
    from flarecast_ops.service.jobs import Service

    settings, clock_offset = pickle.load(sys.stdin.buffer)
    configure_logging(settings)
    try:
        with Database(settings, create_if_missing=False) as database:
            service = Service(database, settings, lambda: get_current_time() + clock_offset)
            failures = service.run_post_flare_update()
    except FlarecastError as error:
        failures = [str(error)]
    for failure in failures:
        log.error("%s", failure)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
