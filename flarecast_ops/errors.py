"""Failures that are shown to the user as one line, with no traceback."""


class FlarecastError(Exception):
    """The base error. Its message names the cause and, if there is one, the fix.

    The message also reaches users of the Python API, so it names no command line. `command` is a
    suggested command, such as "train --until 2021-06-01", for the CLI to add.
    """

    exit_code = 1

    def __init__(self, message: str, *, command: str | None = None) -> None:
        super().__init__(message)
        self.command = command


class UsageError(FlarecastError):
    """A bad file, option or setting, or a request that the stored data cannot answer."""

    exit_code = 2


class UnavailableError(FlarecastError):
    """The database, a data service or the mail server failed or is unreachable."""
