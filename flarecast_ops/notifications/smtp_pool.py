"""Decides how many SMTP connections a sender opens. It does no I/O except to close them."""

import time

from flarecast_ops.notifications.smtp import SmtpConnection

#: An attempt that has run this long stops counting towards its concurrency limit, so that a
#: recipient who hangs cannot occupy a connection that the others need.
STALL_SECONDS = 2.0
_MAX_STALLED_CONNECTIONS = 10
_INITIAL_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.5, 16.0


class SmtpPool:
    """The connections of one delivery pass. Only the dispatcher's thread may use it.

    A server may allow fewer connections than `limit`. While any connection remains, the failure of
    another therefore only pauses the opening of new ones.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.idle_connections: list[SmtpConnection] = []
        #: When each connection began to open, or to send its current message.
        self._busy_since: dict[SmtpConnection, float] = {}
        #: Set when the last connection has failed. No more are opened until it is cleared.
        self.error: str | None = None
        self._has_connected = self._has_progress = False
        self._failure_count = 0
        self._paused_until, self._pause_seconds = 0.0, _INITIAL_PAUSE_SECONDS

    @property
    def opening_count(self) -> int:
        """The number of connections that are opening and have not stalled."""
        return sum(
            not connection.is_open and time.monotonic() - since < STALL_SECONDS
            for connection, since in self._busy_since.items()
        )

    @property
    def free_count(self) -> int:
        """The number of connections that may be opened now."""
        if self.error or time.monotonic() < self._paused_until:
            return 0
        if not self._has_connected or self._failure_count >= self._limit:
            return 0 if self._connection_count else 1  # A wrong password fails only one login.
        return max(self._current_limit - self._connection_count, 0)

    @property
    def _connection_count(self) -> int:
        return len(self.idle_connections) + len(self._busy_since)

    @property
    def _current_limit(self) -> int:
        stalled_before = time.monotonic() - STALL_SECONDS
        stalled_count = sum(since < stalled_before for since in self._busy_since.values())
        return self._limit + min(stalled_count, _MAX_STALLED_CONNECTIONS)

    def mark_busy(self, connection: SmtpConnection) -> None:
        if connection in self.idle_connections:
            self.idle_connections.remove(connection)
        self._busy_since[connection] = time.monotonic()

    def mark_idle(self, connection: SmtpConnection) -> None:
        del self._busy_since[connection]
        self._has_connected = True
        if self._connection_count < self._current_limit:
            self.idle_connections.append(connection)
        else:  # It stalled, and another has replaced it.
            connection.abort()

    def finish_attempt(self, connection: SmtpConnection, *, is_first_attempt: bool) -> None:
        """Take back a connection on which a message was accepted or rejected."""
        self._has_progress, self._failure_count = True, 0
        if connection.is_open:
            if connection.completed_count == 1:
                self._pause_seconds = _INITIAL_PAUSE_SECONDS
            self.mark_idle(connection)
            return
        del self._busy_since[connection]
        # Some servers enforce their connection limit only when a message is submitted.
        if is_first_attempt and not connection.completed_count and self._connection_count:
            self._pause()

    def record_failure(self, connection: SmtpConnection, error: str) -> None:
        """Discard a connection that failed before it named a recipient."""
        del self._busy_since[connection]
        if connection.completed_count:  # The server limits messages or idle time per connection.
            return
        self._failure_count += 1
        if self._connection_count:
            self._pause()
        elif self._has_progress:  # The server may still be counting a closed connection.
            self._has_progress, self._pause_seconds = False, _INITIAL_PAUSE_SECONDS
            self._pause()
        else:
            self.error = error

    def _pause(self) -> None:
        self._paused_until = time.monotonic() + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds, _MAX_PAUSE_SECONDS)

    def close(self) -> None:
        for connection in self._busy_since:
            connection.abort()
        for connection in self.idle_connections:
            connection.close()
