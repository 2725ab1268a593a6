"""Parsing SWPC's text forecasts: the three-day predictions and the activity report (RSGA)."""

import re

import pandas as pd

from flarecast_ops.core.batch import Batch, RejectedRow
from flarecast_ops.core.solar import SWPC_ISSUE_LEAD_TIME
from flarecast_ops.core.time import DAY
from flarecast_ops.sources.parsers.columns import build_table_from_records
from flarecast_ops.sources.parsers.swpc_forecasts import (
    parse_swpc_disk_forecasts,
    parse_swpc_region_forecasts,
)
from flarecast_ops.sources.parsers.text_lines import (
    DATE_PATTERN,
    TIME_PATTERN,
    NumberedLines,
    build_table_from_lines,
    is_non_data_line,
    parse_header_timestamp,
)
from flarecast_ops.sources.parsers.values import parse_region_numbers
from flarecast_ops.sources.tabular.errors import MalformedFileError, TruncatedFileError


def parse_daypre(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse the final forecasts: three lead days for the full disk, and one for each region."""
    first_day = parse_header_timestamp(
        lines, ":Prediction_dates:", rf"^\s*:Prediction_dates:\s*{DATE_PATTERN}"
    )
    issued_at = _find_issue_time(lines)
    # A delayed issue can be dated as if it had been made at the next 22:00.
    if issued_at and first_day - DAY <= issued_at < first_day - DAY / 2:
        first_day -= DAY
    batch = _parse_disk_probabilities(origin, lines, first_day, now)
    split_lines = [
        (number, line, line.split()[:4] if len(line.split()) >= 5 else None)
        for number, line in _extract_section(lines, ":Reg_Prob:")
        if line.strip().lower() != "none"
    ]
    columns = ("noaa_ar", "p_c", "p_m", "p_x")
    table = build_table_from_lines(origin, columns, split_lines, "a region's probabilities")
    dates = pd.Series(first_day, index=table.cells.index)
    region_numbers = parse_region_numbers(table, dates, is_swpc_product=True)
    region_forecasts = parse_swpc_region_forecasts(table, dates, region_numbers)
    batch.peers = pd.concat([batch.peers, region_forecasts], ignore_index=True)
    if issued_at and issued_at > first_day - SWPC_ISSUE_LEAD_TIME:
        batch.peers["issued_at"] = issued_at
    batch.rejected_rows += table.rejected_rows
    return batch


def _find_issue_time(lines: NumberedLines) -> pd.Timestamp | None:
    pattern = rf"^\s*:Issued:\s*{DATE_PATTERN}\s+{TIME_PATTERN}"
    try:
        return parse_header_timestamp(lines, ":Issued:", pattern)
    except MalformedFileError:
        return None


def parse_activity_report(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse section III, whose title gives the first forecast day without a year."""
    issue_date = parse_header_timestamp(
        lines, ":Issued:", rf"SDF Number.* on\s+{DATE_PATTERN}", rf"^\s*:Issued:\s*{DATE_PATTERN}"
    )
    text = "\n".join(line for _, line in lines)
    title = re.search(r"(?i)III\.\s+Event probabilities\s+([0-9]{1,2})\b", text)
    candidate_dates = [issue_date + offset_days * DAY for offset_days in (1, 0, 2, -1)]
    matching_dates = [date for date in candidate_dates if title and date.day == int(title[1])]
    if not matching_dates:
        raise MalformedFileError(
            f"the event probabilities are not for the days after the issue date {issue_date:%Y-%m-%d}"
        )
    return _parse_disk_probabilities(origin, lines, matching_dates[0], now)


def _extract_section(lines: NumberedLines, label: str) -> NumberedLines:
    section, is_in_section = [], False
    for number, line in lines:
        if line.lstrip().startswith(":"):
            is_in_section = line.lstrip().startswith(label)
        elif is_in_section and not is_non_data_line(line):
            section.append((number, line))
    return section


def _parse_disk_probabilities(
    origin: str, lines: NumberedLines, first_day: pd.Timestamp, now: pd.Timestamp
) -> Batch:
    """Parse lines such as `Class_M  60  60  55` and `Class M  60/60/55`."""
    percentages = {}
    rejected_rows = []
    for number, line in lines:
        if match := re.fullmatch(r"(?i)\s*Class[_ ]([CMX])\s+([^a-z]*)", line):
            cells = match[2].replace("/", " ").split()
            if len(cells) == 3 and all(re.fullmatch(r"\d\d?|100", cell) for cell in cells):
                for lead_day, cell in enumerate(cells, start=1):
                    percentages[f"{match[1].lower()}_class_{lead_day}_day"] = cell
            else:
                rejected_rows.append(RejectedRow(number, "expected three percentages", line))
    if not percentages:
        raise TruncatedFileError("the prediction is truncated: it has no flare probabilities")
    record = {"date": f"{first_day - DAY:%Y-%m-%d}", **percentages}
    batch = parse_swpc_disk_forecasts(build_table_from_records(origin, [record]), now)
    batch.peers = batch.peers.drop(columns="read_at")  # a text product is never rewritten
    batch.rejected_rows = rejected_rows
    batch.revises_peers = True
    return batch
