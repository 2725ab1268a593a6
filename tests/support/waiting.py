"""Polling for a condition that another thread or process makes true."""

import time
from contextlib import suppress

import httpx


def wait_until(condition, timeout_seconds=240, interval_seconds=0.2):
    """Return the first truthy value of `condition()`. An HTTP error counts as false."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if result := condition():
                return result
        time.sleep(interval_seconds)
    raise TimeoutError(f"The condition was still false after {timeout_seconds} s.")
