"""Helpers for the text product parsers: numbered lines and header timestamps."""

import re
from collections.abc import Sequence

import pandas as pd

from flarecast_ops.sources.tabular.errors import MalformedFileError
from flarecast_ops.sources.tabular.raw_table import RawTable

#: Each line with its line number in the file.
NumberedLines = list[tuple[int, str]]
#: A date in a NOAA header: `2017 Sep 06`, `06 SEPTEMBER 2017` or `2017 09 06`.
DATE_PATTERN = r"(?P<date>\d{4}\s+(?:[a-z]{3,9}|\d\d?)\s+\d\d?|\d\d?\s+[a-z]{3,9}\s+\d{4})\b"
TIME_PATTERN = r"(?P<time>\d{4})"


def parse_header_timestamp(lines: NumberedLines, label: str, *patterns: str) -> pd.Timestamp:
    """Parse the timestamp on the first line that matches, trying `patterns` in order.

    Args:
        label: The header's name, for the error message.
        patterns: Regular expressions with `DATE_PATTERN`, and optionally `TIME_PATTERN`.

    Raises:
        MalformedFileError: No line has a valid timestamp.
    """
    for pattern in patterns:
        for _, line in lines:
            if match := re.search(pattern, line, re.IGNORECASE | re.ASCII):
                hhmm = match.groupdict().get("time") or "0000"
                text = f"{'-'.join(match['date'].split())} {hhmm[:2]}:{hhmm[2:]}"
                timestamp = pd.to_datetime(text, utc=True, errors="coerce")
                if pd.notna(timestamp) and 1970 <= timestamp.year < 2200:
                    return timestamp.as_unit("us")
    raise MalformedFileError(f"the {label} line is missing or invalid")


def is_non_data_line(line: str) -> bool:
    """Return whether `line` is blank, a comment or a header."""
    return line.lstrip()[:1] in ("", "#", ":")


def build_table_from_lines(
    origin: str,
    columns: Sequence[str],
    split_lines: Sequence[tuple[int, str, Sequence[str | None] | None]],
    record_description: str,
) -> RawTable:
    """Build a table from (line number, line, cells), rejecting the lines whose cells are None."""
    blank_cells = [None] * len(columns)
    frame = pd.DataFrame(
        [cells or blank_cells for _, _, cells in split_lines],
        index=[line_number for line_number, _, _ in split_lines],
        columns=list(columns),
        dtype="str",
    )
    line_by_number = {line_number: line for line_number, line, _ in split_lines}
    table = RawTable(origin, frame, line_by_number.__getitem__)
    for line_number, _, cells in split_lines:
        if cells is None:
            table.reject_line(line_number, f"the line is not formatted as {record_description}")
    return table
