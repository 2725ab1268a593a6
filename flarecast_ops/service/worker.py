"""A background thread whose failure or hang cannot affect the thread that requests its job."""

import logging
import threading
from collections.abc import Callable
from typing import Self

from flarecast_ops.errors import FlarecastError
from flarecast_ops.service.steps import describe_error

log = logging.getLogger(__name__)


class Worker(threading.Thread):
    """Runs `job` after each call of `wake`. Calls made during a run cause one more run."""

    def __init__(self, name: str, job: Callable[[], object]) -> None:
        super().__init__(name=name, daemon=True)
        self._job, self._condition = job, threading.Condition()
        self._requested_count = self._completed_count = 0
        self._is_stopping = self._is_overdue = False
        #: The error of the last run, if it failed or is overdue.
        self.error: str | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wake(self) -> None:
        with self._condition:
            self._requested_count += 1
            self._condition.notify_all()

    def wake_and_wait(self, timeout_seconds: float) -> None:
        """Request a run and wait for it, unless a run that exceeded its timeout is still going."""
        with self._condition:
            self.wake()
            if self._is_overdue:
                self.error = f"{self.name}: still running after its timeout."
                return
            request_count = self._requested_count
            self._is_overdue = not self._condition.wait_for(
                lambda: self._completed_count >= request_count, timeout_seconds
            )

    def stop(self) -> None:
        with self._condition:
            self._is_stopping = True
            self._condition.notify_all()

    def run(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_stopping or self._requested_count > self._completed_count
                )
                if self._is_stopping:
                    return
                request_count = self._requested_count
            error = run_and_catch(self.name, self._job)
            with self._condition:
                self.error, self._completed_count, self._is_overdue = error, request_count, False
                self._condition.notify_all()


def run_and_catch(description: str, job: Callable[[], object]) -> str | None:
    """Run `job`, and return its error message instead of raising."""
    try:
        job()
    except (FlarecastError, OSError) as error:
        return f"{description}: {error}"
    except Exception as error:
        log.exception("%s failed unexpectedly", description)
        return f"{description}: {describe_error(error)}"
    return None
