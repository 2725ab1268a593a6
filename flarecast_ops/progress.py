"""Progress of long work, on standard error. It is off until a command calls `enable_progress`."""

import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_is_enabled = False
_display_lock = threading.Lock()


def enable_progress() -> None:
    global _is_enabled
    _is_enabled = True


def track_progress(
    items: Collection[T],
    description: str,
    label: Callable[[T], str] = str,
    *,
    min_item_count: int = 2,
) -> Iterator[T]:
    """Yield `items`, with a progress bar on a terminal, or at most 20 lines in a log.

    Nothing is shown for fewer than `min_item_count` items, or inside another tracked loop.
    """
    if not _is_enabled or len(items) < min_item_count or not _display_lock.acquire(blocking=False):
        yield from items
        return
    try:
        yield from (
            _track_with_bar(items, description)
            if sys.stderr.isatty()
            else _track_with_log(items, description, label)
        )
    finally:
        _display_lock.release()


def _track_with_bar(items: Collection[T], description: str) -> Iterable[T]:
    from rich.console import Console  # here, so that `--help` need not load it
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)


def _track_with_log(
    items: Collection[T], description: str, label: Callable[[T], str]
) -> Iterator[T]:
    stride = -(-len(items) // 20)
    for index, item in enumerate(items):
        if index % stride == 0:
            print(f"{description} {label(item)} ({index + 1}/{len(items)})", file=sys.stderr)
        yield item
