"""An operational solar flare forecasting service. docs/api.md describes the Python API.

The API is imported lazily, so that importing the package does not load pandas or the database driver.
"""

from typing import TYPE_CHECKING

from flarecast_ops.errors import FlarecastError, UnavailableError, UsageError

if TYPE_CHECKING:
    from flarecast_ops.api import Connection, connect, feature_dictionary

__all__ = [
    "Connection",
    "FlarecastError",
    "UnavailableError",
    "UsageError",
    "connect",
    "feature_dictionary",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from flarecast_ops import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
