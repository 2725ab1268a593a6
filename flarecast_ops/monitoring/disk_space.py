"""Free space in the directories that the service writes."""

import os
import shutil
from pathlib import Path

from flarecast_ops.settings import Settings

#: Below this, the health check fails.
MIN_FREE_BYTES = 500_000_000


def list_output_directories(settings: Settings) -> list[Path]:
    backup_directories = [settings.backup_directory] if settings.backup_count else []
    return [settings.home, settings.site_directory, *backup_directories]


def find_existing_ancestor(path: Path) -> Path:
    """Return `path` if it exists, and otherwise the directory in which it would be created."""
    # Path.exists would raise for a directory that may not be entered.
    return next(parent for parent in (path, *path.parents) if os.path.exists(parent))  # noqa: PTH110


def measure_free_bytes(*directories: Path) -> int:
    """Return the least free space among the file systems of `directories`, which need not exist."""
    return min(shutil.disk_usage(find_existing_ancestor(path)).free for path in directories)


def format_bytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"
