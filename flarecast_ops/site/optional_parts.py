"""Failure isolation for the parts of a page that readers can do without."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from flarecast_ops.db.database import Session

log = logging.getLogger(__name__)


@contextmanager
def isolate_failure(session: Session, part_name: str, failed_parts: list[str]) -> Iterator[None]:
    """Log any exception of the block, and append `part_name` to `failed_parts` instead of raising.

    The block runs in a savepoint, so a failed query leaves the transaction usable.
    """
    try:
        with session.begin_nested():
            yield
    except Exception as error:
        log.error(
            "Could not build the %s (%s); the page is written without it",
            part_name,
            error,
            exc_info=not isinstance(error, OSError),
        )
        failed_parts.append(part_name)
