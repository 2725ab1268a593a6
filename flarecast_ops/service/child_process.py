"""Child processes that terminate when the parent does, even if the parent is killed."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from flarecast_ops.errors import UnavailableError

#: The option that gives a child the file descriptor to which it writes heartbeats.
HEARTBEAT_OPTION = "--heartbeat-fd"
_STOP_TIMEOUT_SECONDS = 20
#: Blocks until its stdin is closed, then kills its process group.
_WATCHDOG_COMMAND = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


class ChildProcess:
    """A context manager that runs a Python module in a new process group, with a watchdog process.

    Only the parent holds the watchdog's stdin. If the parent is killed, the kernel closes that pipe,
    and the watchdog kills the child and its descendants.
    """

    def __init__(
        self,
        module_arguments: Sequence[str],
        environment: Mapping[str, str],
        *,
        has_heartbeat: bool = False,
    ) -> None:
        self._watchdog = subprocess.Popen(
            _WATCHDOG_COMMAND, stdin=subprocess.PIPE, cwd="/", process_group=0
        )
        self._heartbeat_reader, heartbeat_writer = os.pipe()
        os.set_blocking(self._heartbeat_reader, False)
        heartbeat_arguments = [HEARTBEAT_OPTION, str(heartbeat_writer)] if has_heartbeat else []
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *module_arguments, *heartbeat_arguments],
                # Python and Prefect both import from the working directory, which is untrusted.
                env={**environment, "PYTHONSAFEPATH": "1"},
                stdin=subprocess.DEVNULL,
                cwd="/",
                process_group=self._watchdog.pid,
                pass_fds=[heartbeat_writer] if has_heartbeat else [],
            )
        except OSError:
            self._watchdog.communicate()
            os.close(self._heartbeat_reader)
            raise
        finally:
            os.close(heartbeat_writer)
        self._started_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Kill the process group. Unless the child has failed, let it shut down on SIGTERM first."""
        if error_type is None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_SECONDS)
        self._watchdog.communicate()
        self._process.kill()
        self._process.wait()
        os.close(self._heartbeat_reader)

    @property
    def uptime_seconds(self) -> float:
        return time.monotonic() - self._started_at

    def require_running(self) -> None:
        """Raise UnavailableError if the child has exited."""
        if (returncode := self._process.poll()) is not None:
            raise UnavailableError(f"it exited with code {returncode}; see its stderr in the log.")

    def read_heartbeat(self) -> bool:
        """Return whether the child has written a heartbeat since the last call."""
        try:
            return bool(os.read(self._heartbeat_reader, 65_536))
        except BlockingIOError:
            return False
