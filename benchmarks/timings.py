"""Timing commands and calls, and the table that the manual shows."""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.support.helpers import CLI_COMMAND

#: Seconds, at every size.
TARGETS = {
    "`demo`": 60, "`run`": 60, "job: mail to 1,000": 30, "web: /health": 0.05,
    "web: /latest.json": 0.05, "view: score": 1, "view: reliability": 1, "view: head_to_head": 1,
}  # fmt: skip
#: Bulk work has a target in seconds on the archive only.
ARCHIVE_TARGETS = {
    "`import`": 15, "`train`": 30, "`replay`": 100, "`replay --schedule hourly`": 80,
    "`paper`": 300,
}  # fmt: skip
FLUX_IMPORT_ROW_NAME = "`import` of 8 years of flux"
#: The largest multiple of its floor that a row may take.
FLOOR_RATIO_TARGETS = {"`imports undo`": 2, FLUX_IMPORT_ROW_NAME: 5}
#: The table summarizes the rows that have no floor or target, by the prefix of their name.
INTERFACE_NAMES = {
    "`": "commands", "API: ": "Python API calls", "view: ": "SQL queries", "web: ": "HTTP requests",
    "flow: ": "flows", "job: ": "jobs",
}  # fmt: skip
#: For every command on the month and the archive, and for `train` at ten times too.
MAX_MEGABYTES = 1500

# A small process starts the command, since a child inherits its parent's peak memory.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(code)
"""


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float | None
    missed: bool

    def __str__(self) -> str:
        seconds = format_seconds(self.seconds)
        memory = f" ({self.megabytes:,.0f})" if self.megabytes else ""
        return f"**{seconds}{memory}**" if self.missed else f"{seconds}{memory}"


class Timings:
    """The timings for one database size: one column of the table."""

    def __init__(self, size: str) -> None:
        self.size = size
        self.rows: dict[str, Timing] = {}
        #: The least seconds that a row's work could take. Set it before the row is timed.
        self.floors: dict[str, float] = {}

    def get_target_seconds(self, name: str) -> float | None:
        if name in FLOOR_RATIO_TARGETS:
            return FLOOR_RATIO_TARGETS[name] * self.floors[name]
        return (TARGETS | (ARCHIVE_TARGETS if self.size == "archive" else {})).get(name)

    def add_timing(self, name: str, seconds: float, megabytes: float | None = None) -> None:
        is_too_slow = seconds > (self.get_target_seconds(name) or math.inf)
        has_memory_limit = self.size != "ten-times" or name == "`train`"
        is_too_large = has_memory_limit and (megabytes or 0) > MAX_MEGABYTES
        self.rows[name] = Timing(seconds, megabytes, missed=is_too_slow or is_too_large)
        print(f"{self.size}: {name} {self.rows[name]}", file=sys.stderr, flush=True)

    def measure_command(
        self, command_line: str, *arguments: object, row_name: str | None = None
    ) -> None:
        """Time `flarecast-ops COMMAND_LINE ARGUMENTS`. `row_name` defaults to `command_line`."""
        command = [
            sys.executable,
            "-c",
            _MEASURE_SCRIPT,
            *CLI_COMMAND,
            *command_line.split(),
            *map(str, arguments),
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"{command_line} failed: {result.stderr}")
        self.add_timing(row_name or f"`{command_line}`", *map(float, result.stdout.split()))

    def measure_call(self, name: str, job: Callable[[], object]) -> None:
        self.add_timing(name, measure_seconds(job))


def measure_seconds(job: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    job()
    return time.perf_counter() - started_at


def render_markdown(columns: Sequence[Timings]) -> str:
    """Render the table for docs/speed.md. A miss is in bold."""
    headers = [
        header
        for column in columns
        for header in (column.size.replace("-", " ").capitalize(), "Floor")
    ]
    targets = TARGETS | ARCHIVE_TARGETS
    targets_by_name = {name: f"{seconds:g}" for name, seconds in targets.items()} | {
        name: f"{ratio} × floor" for name, ratio in FLOOR_RATIO_TARGETS.items()
    }
    listed_names = [
        name
        for name in _list_row_names(columns)
        if name in targets_by_name or any(name in column.floors for column in columns)
    ]
    lines = [["", *headers, "Target"], ["---"] * (len(headers) + 2)]
    for name in listed_names:
        cells = [cell for column in columns for cell in _format_row_cells(column, name)]
        lines.append([name, *cells, targets_by_name.get(name, "")])
    for prefix, interface_name in INTERFACE_NAMES.items():
        cells = [
            cell
            for column in columns
            for cell in (_summarize_rows(column, prefix, listed_names), "")
        ]
        lines.append([f"Other {interface_name}", *cells, ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_row_cells(column: Timings, name: str) -> tuple[str, str]:
    floor = format_seconds(column.floors[name]) if name in column.floors else ""
    return str(column.rows.get(name, "")), floor


def _summarize_rows(column: Timings, prefix: str, listed_names: Sequence[str]) -> str:
    """Return the median and the slowest of an interface's rows that are not in `listed_names`."""
    seconds_by_name = {
        name.removeprefix(prefix) if prefix != "`" else name: timing.seconds
        for name, timing in column.rows.items()
        if name.startswith(prefix) and name not in listed_names
    }
    if not seconds_by_name:
        return ""
    median = format_seconds(statistics.median(seconds_by_name.values()))
    slowest_name = max(seconds_by_name, key=seconds_by_name.__getitem__)
    return f"{median}; {slowest_name} {format_seconds(seconds_by_name[slowest_name])}"


def _list_row_names(columns: Sequence[Timings]) -> list[str]:
    """Return the row names of the longest column, then those that only other columns have."""
    longest_first = sorted(columns, key=lambda column: -len(column.rows))
    return list(dict.fromkeys(name for column in longest_first for name in column.rows))
