"""The daily backup and its rotation."""

import shutil
from pathlib import Path

import pandas as pd

from flarecast_ops.core.text import format_count
from flarecast_ops.db.backup import create_backup, find_backup_error
from flarecast_ops.errors import UnavailableError
from flarecast_ops.monitoring.disk_space import MIN_FREE_BYTES, format_bytes, measure_free_bytes
from flarecast_ops.monitoring.repository import Job
from flarecast_ops.service.steps import StepContext, StepResult, define_step, record_job_outcome

#: A backup stops before it leaves less than this free, so that it never makes the service unhealthy.
RESERVED_BYTES = 2 * MIN_FREE_BYTES
#: Rotation touches no other file in the directory.
_FILE_PATTERN = "daily-[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].dump"


@define_step("back up the database for {day:%Y-%m-%d}")
def back_up_database(context: StepContext, day: pd.Timestamp) -> StepResult:
    """Write the backup for `day`, unless a readable one exists, and delete the oldest ones."""
    settings, url = context.settings, context.database.url
    if not settings.backup_count:
        return StepResult("Skipped: FLARECAST_BACKUP_COUNT is 0.")
    path = settings.backup_directory / f"daily-{day:%Y-%m-%d}.dump"
    with record_job_outcome(context, Job.BACKUP), context.database.acquire_job_lock("backup"):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for partial_backup in path.parent.glob(f".{_FILE_PATTERN}.*"):  # from a killed run
            shutil.rmtree(partial_backup)
        if not path.exists() or find_backup_error(url, path):
            path.unlink(missing_ok=True)
            _write_backup(url, path)
        results = _rotate_backups(url, path, settings.backup_count)
    return StepResult(
        f"{path.name} has {format_bytes(path.stat().st_size)}. "
        f"Checked {format_count(len(results), 'older file')}.",
        [{"File": name, "Result": result} for name, result in results.items()],
    )


def _write_backup(url: str, path: Path) -> None:
    free_bytes = measure_free_bytes(path.parent)
    if free_bytes <= RESERVED_BYTES:
        raise UnavailableError(
            f"Only {format_bytes(free_bytes)} is free in {path.parent}. Free space, or set "
            "FLARECAST_BACKUP_DIR."
        )
    create_backup(url, path, max_bytes=free_bytes - RESERVED_BYTES)
    if error := find_backup_error(url, path):
        path.unlink()
        raise UnavailableError(f"The new backup cannot be read: {error}.")


def _rotate_backups(url: str, newest_path: Path, backup_count: int) -> dict[str, str]:
    """Delete the files that are older than `backup_count` readable ones. Return each file's result."""
    results, readable_count = {}, 1
    # A later date comes from a wrong clock, now or then, so such a file is neither counted nor deleted.
    older_paths = (path for path in newest_path.parent.glob(_FILE_PATTERN) if path < newest_path)
    for path in sorted(older_paths, reverse=True):
        if readable_count >= backup_count:
            path.unlink()
            results[path.name] = "deleted"
        elif error := find_backup_error(url, path):
            results[path.name] = f"unreadable, and not counted: {error}"
        else:
            readable_count += 1
            results[path.name] = "kept"
    return results
