"""The result of a failed delivery attempt, and the retry schedule."""

from dataclasses import dataclass
from datetime import timedelta

INITIAL_BACKOFF = timedelta(seconds=30)
MAX_BACKOFF = timedelta(minutes=30)
#: About 27 hours of retries. A message that has not expired by then is recorded as refused.
MAX_ATTEMPTS = 60
#: HTTP statuses that reject the message itself, or that report the endpoint as gone for good.
_PERMANENT_HTTP_STATUSES = (400, 410, 413, 415, 422)


@dataclass(frozen=True)
class DeliveryFailure:
    #: It contains no address, URL or secret, because /health shows it.
    error: str
    #: A retry cannot succeed.
    is_permanent: bool = False
    #: The recipient did not respond, so their other waiting messages would fail too.
    is_unresponsive: bool = False
    #: The SMTP server closed the connection, which may have nothing to do with this message.
    is_disconnect: bool = False
    #: The SMTP connection failed before it named a recipient, so this counts as no attempt.
    is_server_error: bool = False

    @classmethod
    def from_http_status(cls, status: int) -> "DeliveryFailure":
        return cls(
            f"The channel's service responded with HTTP status {status}.",
            is_permanent=status in _PERMANENT_HTTP_STATUSES,
        )


def compute_backoff(attempt_count: int) -> timedelta:
    """Return the delay after the failure of attempt number `attempt_count`, counted from 1."""
    return min(INITIAL_BACKOFF * 2 ** min(attempt_count - 1, 16), MAX_BACKOFF)
