"""The private PostgreSQL cluster under FLARECAST_HOME, run with the locally installed binaries."""

import fcntl
import hashlib
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from psycopg import pq

from flarecast_ops.errors import UnavailableError

MIN_POSTGRES_VERSION = 15
_MAX_SOCKET_DIRECTORY_BYTES = 85  # macOS limits a socket's full path to 103 bytes
_START_TIMEOUT_SECONDS = 120
_MAX_START_FAILURES = 20

_SERVER_CONFIG = """
listen_addresses = ''
unix_socket_directories = '.'
unix_socket_permissions = 0777  # only the owner can enter the parent directories
timezone = 'UTC'
log_timezone = 'UTC'
logging_collector = on
log_filename = '%a.log'
log_truncate_on_rotation = on
log_rotation_size = 0
shared_buffers = 256MB
work_mem = 64MB
max_wal_size = 2GB
random_page_cost = 1.1
jit = off
"""
_BOOTSTRAP_SQL = """CREATE ROLE flarecast LOGIN CREATEDB CREATEROLE
CREATE DATABASE flarecast OWNER flarecast
"""


def find_postgres_installations() -> dict[int, Path]:
    """Return the `bin` directory of each supported PostgreSQL installation, by major version."""
    directories = [Path(path).resolve().parent] if (path := shutil.which("pg_ctl")) else []
    directories.append(Path(sys.prefix, "postgresql", "bin"))
    for root, pattern in (
        ("/usr/lib/postgresql", "*/bin"),
        ("/usr", "pgsql-*/bin"),
        ("/opt/homebrew/opt", "postgresql*/bin"),
        ("/usr/local/opt", "postgresql*/bin"),
    ):
        directories += sorted(Path(root).glob(pattern))
    installations: dict[int, Path] = {}
    for directory in directories:
        if (pg_ctl := directory / "pg_ctl").exists():
            result = subprocess.run([pg_ctl, "--version"], capture_output=True, text=True)
            match = re.search(r"\) (\d+)", result.stdout)
            if match and int(match[1]) >= MIN_POSTGRES_VERSION:
                installations.setdefault(int(match[1]), directory)
    return installations


class Cluster:
    """A server that listens only on a Unix socket, in a directory that other users cannot enter."""

    def __init__(self, home: Path) -> None:
        self.directory = home / "postgres"
        self.data_directory = self.directory / "data"

    @property
    def url(self) -> str:
        host = quote(str(self._ensure_socket_directory()))
        return f"postgresql://flarecast@/flarecast?host={host}&port=5432"

    def is_running(self) -> bool:
        return pq.PGconn.ping(self.url.encode()) == pq.Ping.OK

    def start(self) -> None:
        """Create the cluster if it does not exist, start it, and wait until it accepts connections."""
        if self.is_running():
            return
        with self._acquire_file_lock():
            if not self.data_directory.exists():
                self._create_data_directory()
            pg_ctl = self.find_bin_directory() / "pg_ctl"
            deadline = time.monotonic() + _START_TIMEOUT_SECONDS
            failure_count = 0
            while not self.is_running():
                # A running server that refuses connections is recovering or stopping: wait for it.
                if _run_server_program(pg_ctl, self.data_directory, "status").returncode != 0:
                    result = _run_server_program(
                        pg_ctl, self.data_directory, "start", "-l", "{}/start.log"
                    )
                    failure_count += result.returncode != 0
                if failure_count > _MAX_START_FAILURES or time.monotonic() > deadline:
                    raise UnavailableError(
                        f"PostgreSQL did not start; see {self.data_directory / 'start.log'} "
                        f"and {self.data_directory / 'log'}."
                    )
                time.sleep(0.25 if failure_count else 0.01)

    def stop(self) -> bool:
        """Stop the server, and return whether it was running."""
        if not (self.data_directory / "postmaster.pid").exists():
            return False
        with self._acquire_file_lock():
            pg_ctl = self.find_bin_directory() / "pg_ctl"
            return _run_server_program(pg_ctl, self.data_directory, "stop").returncode == 0

    @contextmanager
    def use_exclusively(self) -> Iterator[None]:
        """Block other callers of this method until exit, and then stop the server."""
        with self._acquire_file_lock("exclusive.lock"):
            try:
                yield
            finally:
                self.stop()

    def find_bin_directory(self) -> Path:
        """Return the installation of the cluster's major version, or the newest for a new cluster."""
        installations = find_postgres_installations()
        if self.data_directory.exists():
            version = int((self.data_directory / "PG_VERSION").read_text())
            if version not in installations:
                raise UnavailableError(
                    f"The cluster in {self.data_directory} requires PostgreSQL {version}, which is "
                    f"not installed; it was not modified. Install PostgreSQL {version} to open it "
                    "(`db backup` and `db restore` can then move it to another version)."
                )
            return installations[version]
        if not installations:
            raise UnavailableError(
                f"PostgreSQL {MIN_POSTGRES_VERSION} or newer is not installed. Run `apt install "
                "postgresql`, `brew install postgresql@17` or `micromamba install -c conda-forge "
                "postgresql`, or set FLARECAST_DATABASE_URL."
            )
        return installations[max(installations)]

    def _create_data_directory(self) -> None:
        """Initialise a temporary directory and rename it, so that a crash leaves no partial cluster."""
        bin_directory = self.find_bin_directory()
        for stale_directory in self.directory.glob("new-*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
        new_directory = Path(tempfile.mkdtemp(prefix="new-", dir=self.directory))
        if account := _get_unprivileged_account():
            os.chown(new_directory, account.pw_uid, account.pw_gid)
        options = ["-U", "postgres", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        result = _run_server_program(bin_directory / "initdb", new_directory, *options)
        if result.returncode == 0:
            with (new_directory / "postgresql.conf").open("a") as config_file:
                config_file.write(_SERVER_CONFIG)
            options = ["--single", "-c", "exit_on_error=on", "postgres"]
            result = _run_server_program(
                bin_directory / "postgres", new_directory, *options, stdin_text=_BOOTSTRAP_SQL
            )
        if result.returncode != 0:
            stderr = " ".join(result.stderr.split())
            raise UnavailableError(f"Could not create {self.data_directory}: {stderr}")
        new_directory.rename(self.data_directory)

    @contextmanager
    def _acquire_file_lock(self, file_name: str = "lock") -> Iterator[None]:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.directory / file_name).open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    def _ensure_socket_directory(self) -> Path:
        """Return the data directory, or a short private symlink to it if libpq cannot use its path."""
        path = os.fsencode(self.data_directory)
        if len(path) <= _MAX_SOCKET_DIRECTORY_BYTES and b"," not in path:
            return self.data_directory
        symlink_directory = Path(f"/tmp/flarecast-ops-{os.geteuid()}")
        symlink_directory.mkdir(mode=0o700, exist_ok=True)
        status = symlink_directory.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise UnavailableError(
                f"{symlink_directory} is not private; remove it or shorten FLARECAST_HOME."
            )
        symlink = symlink_directory / hashlib.sha256(path).hexdigest()[:16]
        with suppress(FileExistsError):
            symlink.symlink_to(self.data_directory)
        return symlink


def _run_server_program(
    program: Path, data_directory: Path, *arguments: str, stdin_text: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run `program` on `data_directory`, whose path replaces `{}` in `arguments`.

    PostgreSQL refuses to run as root, and the unprivileged account may be unable to traverse the
    parent directories (such as /root). It receives an open descriptor instead of wider permissions.
    """
    account = _get_unprivileged_account()
    descriptor = os.open(data_directory, os.O_RDONLY)
    path = f"/proc/self/fd/{descriptor}" if account else str(data_directory)
    try:
        return subprocess.run(
            [program, *(argument.replace("{}", path) for argument in arguments)],
            env={"PGDATA": path, "PATH": os.defpath, "LC_ALL": "C"},
            input=stdin_text,
            capture_output=True,
            text=True,
            cwd="/",
            start_new_session=True,
            pass_fds=[descriptor],
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
        )
    finally:
        os.close(descriptor)


def _get_unprivileged_account() -> pwd.struct_passwd | None:
    """Return the account that runs the server if the current user is root, and otherwise None."""
    if os.geteuid() != 0:
        return None
    return pwd.getpwnam("nobody")
