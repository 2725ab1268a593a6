"""Parsing text flare catalogs: SWPC's daily events, and NGDC's and SolarSoft's yearly lists."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog, CatalogType
from flarecast_ops.core.time import DAY
from flarecast_ops.sources.parsers.flares import parse_flares, parse_saved_catalog
from flarecast_ops.sources.parsers.text_lines import (
    DATE_PATTERN,
    TIME_PATTERN,
    NumberedLines,
    build_table_from_lines,
    is_non_data_line,
    parse_header_timestamp,
)
from flarecast_ops.sources.tabular.errors import TruncatedFileError

YEARLY_REPORT_SIGNATURE = r"^\s*3[12]\d{3}\d{6}[ \d]{2}\d{4}"

_TIME_COLUMNS = ("date", "start_time", "peak_time", "end_time")
_COMMON_COLUMNS = (*_TIME_COLUMNS, "satellite", "goes_class", "noaa_ar")
#: The peak or the end may be blank. A single time after the start is identified by its column.
_EVENT_LINE = re.compile(
    r"\s*\d+\s*(?P<status>\+)?\s+(?P<start>\S{4,5})"
    r"(?:(?:\s{1,8}|\s+(?=\S{4,5}\s+\S{4,5}\s))(?P<peak>\S{4,5}))?(?:\s+(?P<end>\S{4,5}))?"
    r"\s+(?P<observatory>\S+)\s+(?:\S\s+)?(?P<type>[A-Z]{3})(?:\s+(?P<particulars>\S.*))?\s*"
)
#: A line with one of SWPC's other event types is not an X-ray flare, however malformed it is.
_OTHER_EVENT_TYPE = re.compile(
    r"(?!.*(?:XRA|1-8A)).*\s(?:BSL|DSF|EPL|FIL|FLA|FOR|GLE|LPS|PCA|RBR|RNS|RSP|SPY|XFL|CME)\b"
)
#: An X-ray event's band, class, integrated flux and region.
_PARTICULARS = re.compile(r"(?:1-8A?\s+)?(?P<class>\S+)(?:\s+\S*[E.]\S*)?(?:\s+(?P<region>\S+))?")
_NO_EVENTS_LINE = re.compile(r"(?i)\s*NO EVENT REPORTS")
_COLUMN_HEADER_LINE = re.compile(r"(?i)[\s#]*Event\s+Begin")
_SEPARATOR_OR_TRAILER_LINE = re.compile(r"\s*(-+|N{3,4})\s*")
_SOLARSOFT_LINE = re.compile(
    r"\s*(\d\d?-\w{3}-\d+)\s+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)(?:\s+([NS]\S+))?(?:\s+(\d+))?\s*"
)


def parse_event_list(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse SWPC's edited events for one day. Before May 1998 the header had no labels."""
    date = parse_header_timestamp(
        lines, ":Date:", rf"^\s*:Date:\s*{DATE_PATTERN}", rf"Edited Events for\s+{DATE_PATTERN}"
    )
    created_at = parse_header_timestamp(
        lines,
        ":Created:",
        rf"^\s*:(?:Created|Issued):\s*{DATE_PATTERN}\s+{TIME_PATTERN}",
        rf"{TIME_PATTERN} UTC?,?\s+{DATE_PATTERN}",
    )
    header_number = next((number for number, line in lines if _COLUMN_HEADER_LINE.match(line)), 0)
    body = [
        (number, line)
        for number, line in lines
        if number > header_number
        and not is_non_data_line(line)
        and not _SEPARATOR_OR_TRAILER_LINE.fullmatch(line)
    ]
    _check_not_truncated(body, last_line_number=lines[-1][0])
    split_lines = [
        (number, line, _split_event_line(line, date))
        for number, line in body
        if _EVENT_LINE.fullmatch(line)
        or not (_NO_EVENTS_LINE.match(line) or _OTHER_EVENT_TYPE.match(line))
    ]
    columns = (*_COMMON_COLUMNS, "status_text", "type")
    table = build_table_from_lines(origin, columns, split_lines, "an event")
    batch = parse_flares(table, Catalog.SWPC, now)
    assert batch.catalog_metadata
    rejected_intervals = batch.catalog_metadata.rejected_intervals
    batch.rejected_rows = [
        row for row in batch.rejected_rows if not _OTHER_EVENT_TYPE.match(row.content)
    ]
    if batch.rejected_rows and not rejected_intervals and batch.flares.empty:  # no row has a time
        rejected_intervals = [(date, date + DAY)]
    batch.catalog_metadata = replace(
        batch.catalog_metadata,
        catalog_type=CatalogType.DAY,
        window=(date, max(min(date + DAY, created_at, now), date)),
        rejected_intervals=rejected_intervals,
    )
    return batch


def _check_not_truncated(body: NumberedLines, last_line_number: int) -> None:
    """Require a terminated or visibly complete last event, since NOAA terminates every line."""
    if not any(_EVENT_LINE.fullmatch(line) or _NO_EVENTS_LINE.match(line) for _, line in body):
        raise TruncatedFileError(
            "the event list is truncated: it has neither events nor NO EVENT REPORTS"
        )
    number, line = body[-1]
    is_complete = len(line) >= 80 or (
        _EVENT_LINE.fullmatch(line) and re.search(r"\s{3}\d{4}$", line)
    )
    if number == last_line_number and not is_complete and not _NO_EVENTS_LINE.match(line):
        raise TruncatedFileError(f"the event list is truncated in line {number}")


def _split_event_line(line: str, date: pd.Timestamp) -> list[str | None] | None:
    if not (event := _EVENT_LINE.fullmatch(line)):
        return None
    goes_class = region = None
    if event["type"] == "XRA":
        if not (particulars := _PARTICULARS.fullmatch((event["particulars"] or "").strip())):
            return None
        goes_class, region = particulars["class"], particulars["region"]
    times_of_day = [event[name] or "" for name in ("start", "peak", "end")]
    times = _format_time_cells(f"{date:%Y-%m-%d}", times_of_day)
    return [*times, event["observatory"], goes_class, region, event["status"], event["type"]]


def _format_time_cells(date: str, times_of_day: Sequence[str]) -> list[str]:
    """Return `date` and the times: `HHMM` as ISO, which parses fastest, and others unchanged."""
    cells = [date]
    for time_of_day in times_of_day:
        match = re.fullmatch(r"[ABU]?([01][0-9]|2[0-3])([0-5][0-9])", time_of_day)
        cells.append(f"{date} {match[1]}:{match[2]}" if match else time_of_day)
    return cells


def parse_yearly_report(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse NGDC's fixed-width yearly flare report."""
    split_lines = [
        (number, line, _split_yearly_report_line(line.lstrip()))
        for number, line in lines
        if not is_non_data_line(line)
    ]
    columns = (*_COMMON_COLUMNS, "location")
    table = build_table_from_lines(origin, columns, split_lines, "a flare of the yearly report")
    return parse_saved_catalog(table, now)


def _split_yearly_report_line(line: str) -> list[str | None] | None:
    """Split a line, whose times are ordered start, end, peak and whose class level is in tenths."""
    if not re.match(r"3[12]\d{3}\d{6}", line):
        return None
    date = f"{'19' if line[5:7] >= '70' else '20'}{line[5:7]}-{line[7:9]}-{line[9:11]}"
    tenths = line[60:63].strip().zfill(2)
    goes_class = f"{line[59:60]}{tenths[:-1]}.{tenths[-1]}"
    times = _format_time_cells(date, [line[offset : offset + 4] for offset in (13, 23, 18)])
    return [*times, line[67:71], goes_class, line[80:85], line[28:34]]


def parse_solarsoft_list(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse the yearly list of SolarSoft's GOES software, which follows a `Columns:` line."""
    header_number = next(number for number, line in lines if line.lower().startswith("columns:"))
    split_lines = [
        (number, line, match.groups() if (match := _SOLARSOFT_LINE.fullmatch(line)) else None)
        for number, line in lines
        if number > header_number and not is_non_data_line(line)
    ]
    columns = (*_TIME_COLUMNS, "goes_class", "location", "noaa_ar")
    return parse_saved_catalog(build_table_from_lines(origin, columns, split_lines, "a flare"), now)
