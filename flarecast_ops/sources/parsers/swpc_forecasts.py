"""Parsing SWPC's forecasts, which are issued at 22:00 UTC for the next three days."""

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import SWPC, SWPC_ISSUE_LEAD_TIME
from flarecast_ops.core.time import DAY
from flarecast_ops.sources.parsers.peer_forecasts import parse_probabilities, stack_thresholds
from flarecast_ops.sources.parsers.times import parse_dates
from flarecast_ops.sources.tabular.raw_table import RawTable

_CLASS_LETTERS = "CMX"


def parse_swpc_disk_forecasts(table: RawTable, now: pd.Timestamp) -> Batch:
    """Parse a table in the format of solar_probabilities.json.

    The row dated D is issued at 22:00 on D, for D+1 to D+3. Until then it is a draft, and skipped.
    SWPC rewrites the row afterwards, so each forecast has `read_at`.
    """
    table.require_columns("SWPC's table of probabilities", "date")
    first_days = parse_dates(table, required=True) + DAY
    table.filter_rows(~(first_days - SWPC_ISSUE_LEAD_TIME > now), "draft forecasts not yet issued")
    forecasts = []
    for lead_day in (1, 2, 3):
        probabilities = {
            letter: _parse_percentages(table, f"{letter.lower()}_class_{lead_day}_day")
            for letter in _CLASS_LETTERS
        }
        cases = _build_cases(first_days[table.cells.index], lead_day)
        forecasts.append(stack_thresholds(cases, probabilities))
    peers = table.drop_rejected_rows(pd.concat(forecasts)).assign(read_at=now)
    return Batch(table.origin, peers=peers, rejected_rows=table.rejected_rows)


def parse_swpc_region_forecasts(
    table: RawTable, dates: pd.Series, region_numbers: pd.Series
) -> pd.DataFrame:
    """Parse SWPC's percentages for each row's region and date. A row of zeros is no forecast."""
    if not table.has_values("p_c", "p_m", "p_x"):
        return pd.DataFrame()
    probabilities = {
        letter: _parse_percentages(table, f"p_{letter.lower()}") for letter in _CLASS_LETTERS
    }
    has_forecast = (pd.DataFrame(probabilities) > 0).any(axis=1) & region_numbers.notna()
    cases = _build_cases(dates, lead_day=1).assign(noaa_ar=region_numbers)
    return table.drop_rejected_rows(stack_thresholds(cases[has_forecast], probabilities))


def _parse_percentages(table: RawTable, column: str) -> pd.Series:
    return parse_probabilities(table, column, is_percent=True, reject_invalid=False)


def _build_cases(first_days: pd.Series, lead_day: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "forecaster": SWPC,
            "noaa_ar": pd.Series(index=first_days.index, dtype="Int64"),
            "issued_at": first_days - SWPC_ISSUE_LEAD_TIME,
            "valid_from": first_days + (lead_day - 1) * DAY,
            "window_hours": 24,
            "lead_day": lead_day,
        }
    )
