"""The background sender of a long-running process."""

import logging
import threading
from typing import Self

from flarecast_ops.core.time import Clock
from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError
from flarecast_ops.notifications.dispatcher import Dispatcher
from flarecast_ops.notifications.messages import ALERT_KINDS
from flarecast_ops.settings import Settings

log = logging.getLogger(__name__)

_STOP_TIMEOUT_SECONDS = 5


class MessageSender:
    """A context manager that sends every due message but bulletins whenever it is woken."""

    def __init__(self, database: Database, settings: Settings, now: Clock) -> None:
        self._dispatcher = Dispatcher(database, settings, now, ALERT_KINDS)
        self._thread = threading.Thread(target=self._run_loop, name="Sending alerts", daemon=True)
        #: The database or internal error of the last pass. Delivery errors are in the outbox.
        self.error: str | None = None

    def wake(self) -> None:
        """Send new messages and due retries. This is thread-safe, and returns at once."""
        self._dispatcher.wake()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Start no more attempts, and allow those in progress time to be recorded."""
        self._dispatcher.is_stopping = True
        self.wake()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        while not self._dispatcher.is_stopping:
            self._dispatcher.wake_event.wait()
            if self._dispatcher.is_stopping:  # a pass would expire messages by an unchecked clock
                return
            try:
                self._dispatcher.run()
                self.error = None
            except FlarecastError as error:
                self.error = f"Sending alerts: {error}"
            except Exception as error:
                log.exception("Sending alerts failed unexpectedly")
                self.error = f"Sending alerts: unexpected {type(error).__name__}."
