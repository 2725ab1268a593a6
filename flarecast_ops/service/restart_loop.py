"""Keeps one component of `serve` running, by restarting it with exponential backoff."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from flarecast_ops.errors import FlarecastError
from flarecast_ops.service.steps import describe_error

log = logging.getLogger(__name__)

#: A component that ran this long before failing restarts with the initial backoff.
_STABLE_UPTIME_SECONDS = 60
_INITIAL_BACKOFF_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.5


class RestartLoop:
    """A context manager that calls `run_component` in a thread, again each time that it raises.

    `run_component` loops on `wait_for_next_poll`, sets `error` to None while the component works,
    and raises when the component must be restarted.
    """

    def __init__(
        self, name: str, run_component: Callable[["RestartLoop"], None], max_backoff_seconds: float
    ) -> None:
        self.name = name
        #: Why the component is not working. None while it works, and during its first start.
        self.error: str | None = None
        self._run_component = run_component
        self._max_backoff_seconds = max_backoff_seconds
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_with_restarts, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def wait_for_next_poll(self, interval_seconds: float = _POLL_INTERVAL_SECONDS) -> bool:
        """Sleep for `interval_seconds`. Return False, at once, when a stop is requested."""
        return not self._stop_event.wait(interval_seconds)

    def _run_with_restarts(self) -> None:
        backoff_seconds = _INITIAL_BACKOFF_SECONDS
        while not self._stop_event.is_set():
            started_at = time.monotonic()
            try:
                self._run_component(self)
            except Exception as error:
                if time.monotonic() - started_at > _STABLE_UPTIME_SECONDS:
                    backoff_seconds = _INITIAL_BACKOFF_SECONDS
                self.error = describe_error(error)
                log.error(
                    "The %s failed: %s Restarting it in %g s.",
                    self.name,
                    self.error,
                    backoff_seconds,
                    exc_info=not isinstance(error, FlarecastError | OSError),
                )
                self._stop_event.wait(backoff_seconds)
                backoff_seconds = min(2 * backoff_seconds, self._max_backoff_seconds)
