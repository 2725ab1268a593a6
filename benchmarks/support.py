"""A temporary installation for the benchmarks, whose services are all on loopback."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from flarecast_ops.db.cluster import Cluster
from tests.support.mailbox import Mailbox, find_free_port
from tests.support.upstream import MockUpstream


class CachingUpstream(MockUpstream):
    """A mock that caches its responses, so that building them is not part of a timing."""

    def __init__(self) -> None:
        super().__init__()
        self.max_simulated_flux_age = pd.Timedelta(days=7)
        self.cached_responses: dict[str, Any] = {}

    def set_time(self, time: pd.Timestamp) -> None:
        self.now = time
        self.cached_responses.clear()
        self.requests.clear()

    def build_body(self, path: str, query: dict[str, str]) -> Any:
        if (key := f"{path} {query}") not in self.cached_responses:
            body = super().build_body(path, query)
            is_json = isinstance(body, list | dict)
            self.cached_responses[key] = json.dumps(body, default=int) if is_json else body
        return self.cached_responses[key]


@contextmanager
def create_installation(**settings: str) -> Iterator[tuple[Path, CachingUpstream, Mailbox]]:
    """Point this process and its children at a temporary home and the mock services."""
    for name in [name for name in os.environ if name.startswith(("FLARECAST_", "PREFECT_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home, CachingUpstream() as upstream, Mailbox() as mailbox:
        ports = {f"FLARECAST_{name}_PORT": str(find_free_port()) for name in ("WEB", "PREFECT")}
        os.environ.update(
            ports | upstream.environment | mailbox.environment, FLARECAST_HOME=home, **settings
        )
        try:
            yield Path(home), upstream, mailbox
        finally:
            Cluster(Path(home)).stop()
