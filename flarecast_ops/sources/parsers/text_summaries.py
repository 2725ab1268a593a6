"""Parsing NOAA's daily text summaries: the Solar Region Summary and the Daily Solar Data."""

import re
from itertools import pairwise

import pandas as pd

from flarecast_ops.core.batch import Batch, SummaryOrigin
from flarecast_ops.core.solar import parse_class_flux
from flarecast_ops.sources.parsers.regions import parse_regions
from flarecast_ops.sources.parsers.text_lines import (
    DATE_PATTERN,
    NumberedLines,
    build_table_from_lines,
    is_non_data_line,
    parse_header_timestamp,
)
from flarecast_ops.sources.parsers.times import parse_dates
from flarecast_ops.sources.parsers.values import parse_goes_classes
from flarecast_ops.sources.tabular.errors import MalformedFileError, TruncatedFileError
from flarecast_ops.sources.tabular.raw_table import map_unique_values

_REGION_COLUMNS = (
    "noaa_ar", "location", "carrington_longitude", "area", "spot_class", "extent",
    "number_spots", "mag_class",
)  # fmt: skip
#: The character offset of each column, for lines in which some cells are blank.
_REGION_COLUMN_OFFSETS = (0, 5, 13, 18, 24, 28, 32, 37, None)
#: The date, five indices, the background, and then the flare counts.
_SOLAR_DATA_LINE = re.compile(r"\s*(\d{4}) +(\d\d?) +(\d\d?)(?: +\S+){5} +(\S+)(?: +\S+){3,}\s*")
_OLD_SOLAR_DATA_LINE = re.compile(r"\s*(\d\d [A-Za-z]{3} \d\d)(?: +\S+){5} +(\S+)(?: +\S+){3,}\s*")


def parse_region_summary(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse section I of the summary. The day is spotless only if the section reads `None`."""
    # `:Issued:` is when the file was written, which can be the previous evening.
    date = parse_header_timestamp(
        lines, ":Issued:", rf"SRS Number.* on\s+{DATE_PATTERN}", rf"^\s*:Issued:\s*{DATE_PATTERN}"
    )
    if date > now:
        raise MalformedFileError(f"the summary is dated {date:%Y-%m-%d}, in the future")
    section = _extract_first_section(lines)
    if not section:
        raise MalformedFileError("section I of the summary has neither regions nor None")
    split_lines = [
        (number, line, _split_region_line(line, date))
        for number, line in section
        if not re.fullmatch(r"(?i)\s*none\.?\s*", line)
    ]
    if not split_lines:
        summaries = pd.DataFrame({"date": [date], "origin": str(SummaryOrigin.SRS)})
        return Batch(origin, summaries=summaries)
    table = build_table_from_lines(origin, ("date", *_REGION_COLUMNS), split_lines, "a region")
    batch = parse_regions(table, now, SummaryOrigin.SRS)
    if batch.regions.empty:
        first_row = batch.rejected_rows[0]
        raise MalformedFileError(
            f"the summary has no valid region; line {first_row.line}: {first_row.reason}"
        )
    return batch


def _extract_first_section(lines: NumberedLines) -> NumberedLines:
    """Return the lines of section I, without its title and column headers."""
    title_indexes = [
        index for index, (_, line) in enumerate(lines) if re.match(r"(?i)\s*I[IA]?\.", line)
    ]
    if len(title_indexes) < 2:
        raise TruncatedFileError("the summary is truncated in section I")
    return [
        (number, line)
        for number, line in lines[title_indexes[0] + 1 : title_indexes[1]]
        if not is_non_data_line(line) and not re.match(r"(?i)\s*(Nmbr|\*{3})", line)
    ]


def _split_region_line(line: str, date: pd.Timestamp) -> list[str | None] | None:
    line = line.strip()
    if not re.match(r"\d{4,5}\s+\S", line):
        return None
    cells = line.split(None, len(_REGION_COLUMNS) - 1)
    if len(cells) < len(_REGION_COLUMNS):
        cells = [line[start:end] for start, end in pairwise(_REGION_COLUMN_OFFSETS)]
    return [f"{date:%Y-%m-%d}", *cells]


def parse_daily_solar_data(origin: str, lines: NumberedLines, now: pd.Timestamp) -> Batch:
    """Parse the X-ray background, which is given as a GOES class on the reported scale."""
    split_lines = [
        (number, line, _split_solar_data_line(line))
        for number, line in lines
        if not is_non_data_line(line)
    ]
    table = build_table_from_lines(origin, ("date", "background"), split_lines, "daily solar data")
    dates = parse_dates(table, required=True)
    table.reject_rows(dates > now, "is in the future", "date")
    cells = table["background"]
    goes_class = parse_goes_classes(cells)
    is_missing = cells.isna() | cells.str.fullmatch(r"\*|A0\.0|-(1|9+)")
    table.reject_rows(goes_class.isna() & ~is_missing, "is not a GOES class", "background")
    flux = map_unique_values(goes_class, parse_class_flux, "float")
    background = pd.DataFrame({"date": dates, "flux": flux.round(15), "true_scale": False})
    return Batch(
        origin,
        background=table.drop_rejected_rows(background.dropna()),
        rejected_rows=table.rejected_rows,
    )


def _split_solar_data_line(line: str) -> list[str] | None:
    if match := _SOLAR_DATA_LINE.fullmatch(line):
        return ["-".join(match.groups()[:3]), match[4]]
    match = _OLD_SOLAR_DATA_LINE.fullmatch(line)
    return list(match.groups()) if match else None
