"""Backup and restore with pg_dump, pg_restore and psql."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from flarecast_ops.db.cluster import find_postgres_installations
from flarecast_ops.db.database import open_connection, require_schema
from flarecast_ops.db.migrations import list_migration_names
from flarecast_ops.db.restore_notifications import (
    SAVE_NOTIFICATION_STATE_SQL,
    build_notification_script,
)
from flarecast_ops.errors import UnavailableError, UsageError

_DUMP_MAGIC = b"PGDMP"

_BEGIN_SQL = """
BEGIN;
SET client_min_messages = warning;
SET maintenance_work_mem = '256MB';
SELECT pg_advisory_xact_lock(hashtext('flarecast write'));
"""
# A new database has its migration log, flux scale and shipped model, which do not count as data.
_PRE_RESTORE_SQL = """
DO $$ DECLARE name text; has_data boolean; BEGIN
    FOR name IN SELECT oid::regclass FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'p')
    LOOP
        EXECUTE 'SELECT EXISTS (SELECT FROM ' || name || CASE name
            WHEN 'model' THEN ' WHERE origin <> ''shipped'')' ELSE ')' END INTO has_data;
        IF has_data AND NOT {replace}
            AND name NOT IN ('migration', 'alembic_version', 'installation')
        THEN
            RAISE 'the database is not empty (table % has rows); --replace deletes all data', name;
        END IF;
        EXECUTE 'DROP TABLE IF EXISTS ' || name || ' CASCADE';
    END LOOP;
    FOR name IN SELECT oid::regprocedure FROM pg_proc p
        WHERE pronamespace = current_schema()::regnamespace
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = p.oid AND deptype = 'e')
    LOOP EXECUTE 'DROP ROUTINE IF EXISTS ' || name || ' CASCADE'; END LOOP;
END $$;
"""
_POST_RESTORE_SQL = """
RESET search_path;
DO $$ DECLARE unknown_name text; BEGIN
    IF to_regclass('installation') IS NULL THEN RAISE 'it is not a backup of flarecast-ops'; END IF;
    SELECT max(name) INTO unknown_name FROM migration WHERE name <> ALL({migration_names});
    IF unknown_name IS NOT NULL THEN
        RAISE 'the backup is from a newer flarecast-ops (unknown migration %); upgrade to restore it',
            unknown_name;
    END IF;
END $$;
ANALYZE;
"""


class _ProgramError(Exception):
    """A client program exited with an error."""


class _ClientPrograms:
    """The client programs that are compatible with the server at `url`.

    The password is passed in the environment, never on a command line.
    """

    def __init__(self, url: str) -> None:
        with open_connection(url) as connection:
            server_version = connection.info.server_version // 10_000
            self.schema = next(connection.execute("SELECT current_schema()"))[0]
        installations = find_postgres_installations()
        compatible_versions = [version for version in installations if version >= server_version]
        if not compatible_versions:
            raise UnavailableError(
                f"Backups of this server need pg_dump {server_version} or newer. Install PostgreSQL "
                f"{server_version} on this machine."
            )
        self._bin_directory = installations[min(compatible_versions)]
        parameters = conninfo_to_dict(url)
        password = parameters.pop("password", None)
        self._environment = os.environ | ({"PGPASSWORD": str(password)} if password else {})
        self.dbname_option = f"--dbname={make_conninfo(**parameters)}"  # type: ignore[arg-type]

    def run(self, program: str, *arguments: str | Path, max_file_bytes: int | None = None) -> str:
        """Run `program`, and return its standard output.

        Raises:
            _ProgramError: If it fails, with the first error that it printed.
        """
        command = [self._bin_directory / program, *arguments]
        if max_file_bytes is not None:  # a write past the limit then fails with "File too large"
            script = f"trap '' XFSZ; ulimit -f {max_file_bytes // 512:d}; exec \"$@\""
            command = ["/bin/sh", "-c", script, "sh", *command]
        result = subprocess.run(
            command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        _require_success(program, result.returncode, result.stderr)
        return result.stdout

    def load_backup(self, path: Path, pre_script: str, post_script: str) -> None:
        """Stream `pre_script`, the SQL of the backup at `path`, and `post_script` into psql.

        `post_script` is sent only if the whole backup was read, so it must hold the COMMIT.

        Raises:
            _ProgramError: If either program fails.
        """
        psql_command = [str(self._bin_directory / "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
        restore_options = ["--no-owner", "--no-acl", f"--schema={self.schema}", "--file=-"]
        with tempfile.TemporaryFile("w+") as psql_stderr:
            with subprocess.Popen(
                [*psql_command, self.dbname_option],
                bufsize=0,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=psql_stderr,
            ) as psql:
                assert psql.stdin
                with suppress(BrokenPipeError):  # psql has failed, which is reported below
                    psql.stdin.write(pre_script.encode())
                    result = subprocess.run(
                        [self._bin_directory / "pg_restore", *restore_options, path],
                        stdout=psql.stdin,
                        stderr=subprocess.PIPE,
                        text=True,
                    )
                    if result.returncode == -signal.SIGPIPE:
                        raise BrokenPipeError
                    _require_success("pg_restore", result.returncode, result.stderr)
                    psql.stdin.write(post_script.encode())
            psql_stderr.seek(0)
            _require_success("psql", psql.returncode, psql_stderr.read())


def _require_success(program: str, exit_code: int, stderr: str) -> None:
    if exit_code:
        lines = stderr.splitlines() or [f"{program} exited with code {exit_code}"]
        raise _ProgramError(
            next((line.split("ERROR:  ")[1] for line in lines if "ERROR:  " in line), lines[0])
        )


def _is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_DUMP_MAGIC)) == _DUMP_MAGIC


def create_backup(url: str, path: Path, *, max_bytes: int | None = None) -> None:
    """Write a consistent snapshot to `path` atomically, readable only by the current user.

    Raises:
        UsageError: `path` exists and is not a backup, or its directory does not exist.
        UnavailableError: pg_dump is missing or failed, or the file would exceed `max_bytes`.
    """
    if path.exists() and path.stat().st_size and not _is_backup(path):
        raise UsageError(f"{path} exists and is not a backup; choose another name.")
    if not path.parent.is_dir():
        raise UsageError(f"The directory {path.parent} does not exist.")
    with open_connection(url) as connection:
        require_schema(connection)
    programs = _ClientPrograms(url)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as directory:
        temporary_path = Path(directory, "backup")
        temporary_path.touch(0o600)
        options = (
            "--format=custom",
            "--compress=1",
            f"--schema={programs.schema}",
            f"--file={temporary_path}",
        )
        try:
            programs.run("pg_dump", programs.dbname_option, *options, max_file_bytes=max_bytes)
        except _ProgramError as error:
            raise UnavailableError(f"The backup failed: {error}.") from None
        temporary_path.replace(path)


def find_backup_error(url: str, path: Path) -> str | None:
    """Read and decompress all of the backup at `path`. Return the error, or None if it is intact."""
    try:
        _ClientPrograms(url).run("pg_restore", f"--file={os.devnull}", path.resolve())
    except _ProgramError as error:
        return str(error)
    return None


def read_backup_time(url: str, path: Path) -> datetime:
    """Read the time of a backup from its table of contents, which has it in local time.

    Raises:
        UsageError: `path` is not a backup, or its table of contents is unreadable.
    """
    if not _is_backup(path):
        raise UsageError(f"{path} is not a backup made by `flarecast-ops db backup`.")
    try:
        listing = _ClientPrograms(url).run("pg_restore", "--list", path.resolve())
    except _ProgramError as error:
        raise UsageError(f"The backup {path} is unreadable: {error}.") from None
    created_at = re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", listing)[0]
    return datetime.fromisoformat(created_at).astimezone(UTC)


def restore_backup(url: str, path: Path, *, now: datetime, replace: bool = False) -> datetime:
    """Restore the backup at `path` in one transaction, so that a failure changes nothing.

    No message about an event up to `now` is sent afterwards, and the subscribers that the replaced
    database knew to be removed stay removed.

    Returns:
        The time of the backup.

    Raises:
        UsageError: `path` is not a valid backup or is from a newer release, or the database has data
            and `replace` is false.
    """
    backup_time = read_backup_time(url, path)
    pre_script = (
        _BEGIN_SQL
        + SAVE_NOTIFICATION_STATE_SQL
        + sql.SQL(_PRE_RESTORE_SQL).format(replace=replace).as_string()
    )
    post_script = (
        sql.SQL(_POST_RESTORE_SQL).format(migration_names=list_migration_names()).as_string()
        + build_notification_script(now)
        + "COMMIT;"
    )
    try:
        _ClientPrograms(url).load_backup(path.resolve(), pre_script, post_script)
    except _ProgramError as error:
        raise UsageError(f"Nothing was restored from {path}: {error}.") from None
    return backup_time
