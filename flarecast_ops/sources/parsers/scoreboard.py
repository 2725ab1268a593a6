"""Parsing submissions to CCMC's Flare Scoreboard: JSON, ISES XML and text.

Each parser produces one record for each probability, numbered in document order.
"""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from flarecast_ops.core.batch import Batch
from flarecast_ops.sources.parsers.columns import build_table_from_records
from flarecast_ops.sources.parsers.peer_forecasts import parse_peer_forecasts
from flarecast_ops.sources.tabular.errors import EmptyFileError, MalformedFileError

SCOREBOARD_TEXT_SIGNATURE = re.compile(r"(?i)Prediction\sWindow\sStart\sTime:")

_Record = dict[str, Any]
#: Marks a region with no NOAA number, because a null `noaa_ar` means the full disk.
_UNNUMBERED_REGION = "-1"


def parse_scoreboard_json(origin: str, submission: Any, peer_name: str | None) -> Batch:
    """Parse a `forecast_submission` object. `peer_name` overrides its model's name."""
    try:
        model_name = submission.get("model", {}).get("short_name")
        records = list(_iter_json_records(submission))
    except (AttributeError, KeyError, TypeError):
        raise MalformedFileError("forecast_submission is not a Scoreboard submission") from None
    return _parse_records(origin, records, peer_name or model_name)


def _iter_json_records(submission: _Record) -> Iterator[_Record]:
    for scope in ("full_disk_forecasts", "region_forecasts"):
        for forecast in submission.get(scope) or []:
            noaa_numbers = [
                region_id["number"]
                for region_id in forecast.get("region_ids") or []
                if str(region_id["type"]).upper() == "NOAA"
            ]
            # A joint forecast for several regions does not apply to any single one.
            region = noaa_numbers[0] if len(noaa_numbers) == 1 else _UNNUMBERED_REGION
            for entry in forecast["flare_probabilities"]:
                yield {
                    "issued_at": submission.get("issue_time"),
                    "valid_from": forecast["prediction_window"]["start_time"],
                    "valid_to": forecast["prediction_window"]["end_time"],
                    "noaa_ar": region if scope == "region_forecasts" else None,
                    "threshold": entry["class"],
                    "probability": entry["probability"],
                }


def parse_scoreboard_xml(origin: str, text: str, peer_name: str | None) -> Batch:
    """Parse an ISES XML submission. `peer_name` overrides its `method`."""
    if "<!ENTITY" in text:
        raise MalformedFileError("XML entity declarations (<!ENTITY) are not allowed")
    root = ElementTree.fromstring(text.strip())
    records = [
        record for forecast in root.iter("forecast") for record in _iter_xml_records(forecast)
    ]
    return _parse_records(origin, records, peer_name or root.findtext(".//method"))


def _iter_xml_records(forecast: ElementTree.Element) -> Iterator[_Record]:
    window_bounds = [element.text for element in forecast.iterfind("predictionwindow/*")]
    if len(window_bounds) != 2:  # the tag names differ between submitters
        raise MalformedFileError("predictionwindow must contain a start and an end")
    issued_at = forecast.findtext("issuetime")
    for outer_group in forecast.iterfind("group"):
        is_regional = outer_group.findtext("forecasttype", "").lower().split() != ["full", "disk"]
        for group in (outer_group, *outer_group.iterfind("group")):
            noaa_numbers = [
                region_id.text
                for region_id in group.iterfind("sourceregion/id")
                if "noaa" in region_id.get("scheme", "noaa").lower()
            ]
            has_one_number = len(noaa_numbers) == 1 and noaa_numbers[0]
            region = noaa_numbers[0] if has_one_number else _UNNUMBERED_REGION
            for entry in group.iterfind("entry"):
                flux_bin = entry.find("fluxbin")
                yield {
                    "issued_at": issued_at,
                    "valid_from": window_bounds[0],
                    "valid_to": window_bounds[1],
                    "noaa_ar": region if is_regional else None,
                    "threshold": None if flux_bin is None else flux_bin.get("name"),
                    "probability": entry.findtext(".//value"),
                }


def parse_scoreboard_text(origin: str, text: str, peer_name: str | None) -> Batch:
    """Parse labeled header lines, then X, M and C for the full disk and for each region."""
    lines = [" ".join(line.split()) for line in text.splitlines()]
    header_fields = (line.lstrip("# ").partition(":") for line in lines)
    header = {label.lower(): value.strip() for label, _, value in header_fields}
    times = {
        "issued_at": header.get("issue time"),
        "valid_from": header.get("prediction window start time"),
        "valid_to": header.get("prediction window end time"),
    }
    suffix = "+" if "+" in header.get("probability bins", "+") else ""
    records = []
    for line in lines:
        if re.match(r"\d|-{4} ", line):
            region, probabilities = _split_forecast_line(line)
            records += [
                times
                | {"noaa_ar": region, "threshold": letter + suffix, "probability": probability}
                for letter, probability in zip("XMC", probabilities, strict=True)
            ]
    return _parse_records(origin, records, peer_name or header.get("forecasting method"))


def _split_forecast_line(line: str) -> tuple[str | None, list[str]]:
    """Return the line's region and three probabilities. Each class has equally many fields."""
    fields, region = line.split(), None
    # A region's line starts with an index, a time, a position and a NOAA number.
    if len(fields) > 4 and re.match(r"\d{4}-\d\d-\d\d", fields[1]):
        region = fields[3] if fields[3].isdecimal() else _UNNUMBERED_REGION
        fields = fields[4:]
        decimals = [field for field in fields if re.fullmatch(r"[01]\.\d+", field)]
        if len(decimals) == 3:  # other region identifiers may precede them
            return region, decimals
    if not fields or len(fields) % 3:
        raise MalformedFileError(
            f"the line {line[:60]!r} does not have the same number of fields for X, M and C"
        )
    return region, fields[:: len(fields) // 3]


def _parse_records(origin: str, records: list[_Record], peer_name: object) -> Batch:
    if not records:
        raise EmptyFileError("the Scoreboard submission contains no forecast")
    table = build_table_from_records(origin, records)
    # If a submission has both M and M+, M+ is the probability of M or above.
    thresholds = table["threshold"]
    table.filter_rows(~(thresholds + "+").isin(thresholds.dropna()))
    if table["threshold"].isin(["C", "M"]).any():
        table.notes.append("C and M are used as ≥C and ≥M where C+ and M+ are missing")
    batch = parse_peer_forecasts(table, str(peer_name).strip() if peer_name else None)
    batch.notes += table.notes
    return batch
