"""Bounds the work that HTTP clients can cause in the process that also sends the alerts."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from flarecast_ops.errors import UnavailableError

P = ParamSpec("P")
T = TypeVar("T")

MAX_WAITING_QUERIES = 200


class QueryQueue:
    """Runs blocking queries in at most `thread_count` threads, in order of arrival."""

    def __init__(self, thread_count: int) -> None:
        self._limiter = anyio.CapacityLimiter(thread_count)

    def require_capacity(self) -> None:
        """Raise UnavailableError if too many queries are waiting. Call it once for each request."""
        if self._limiter.statistics().tasks_waiting >= MAX_WAITING_QUERIES:
            raise UnavailableError("Too many requests are waiting. Try again shortly.")

    async def run_query(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        call = partial(function, *args, **kwargs)
        return await anyio.to_thread.run_sync(call, limiter=self._limiter)
