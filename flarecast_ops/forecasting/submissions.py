"""Validation and storage of user-submitted forecasts, to be scored with the built-in ones."""

import re

import numpy as np
import pandas as pd

from flarecast_ops.core.products import (
    LONG_WINDOWS,
    OUTLOOK_WINDOWS,
    THRESHOLD_BY_COLUMN,
    WINDOW_24H,
)
from flarecast_ops.core.time import TIME_DTYPE
from flarecast_ops.core.timeliness import assign_modes
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.ingestion.forecaster_names import ForecasterKind, require_available_names
from flarecast_ops.ingestion.repository.forecasts import write_forecasts
from flarecast_ops.sources.parsers.values import expand_region_numbers

_CASE_COLUMNS = ["valid_date", "noaa_ar", "window_hours", "lead_day"]
_WINDOW_HOURS = [window.hours for window in LONG_WINDOWS]
_LEAD_DAYS = [1, *(window.lead_day for window in OUTLOOK_WINDOWS)]


def validate_forecaster_name(session: Session, name: str, kind: ForecasterKind) -> None:
    """Raise `UsageError` if `name` is malformed, or belongs to a forecaster of another `kind`."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name):
        raise UsageError(
            f"Invalid forecaster name {name[:50]!r}: use up to 40 letters, digits, '_', '.' or '-'."
        )
    require_available_names(session, [name], kind)


def submit_forecasts(database: Database, name: str, frame: pd.DataFrame, now: pd.Timestamp) -> int:
    """Store forecasts by `name`: as live if `now` meets their deadline, and otherwise as a replay.

    They replace that name's forecasts of the same cases and mode, so a live one is final after its
    deadline.

    Args:
        frame: Has `valid_date`, and any of `p_c`, `p_m`, `p_m5` and `p_x`, where null means no
            forecast. `noaa_ar` (null for the disk), `window_hours` and `lead_day` are optional.

    Returns:
        The number of probabilities submitted.

    Raises:
        UsageError: If `name`, a column or a row is invalid. Nothing is stored.
    """
    forecasts = _parse_submission(frame).assign(
        forecaster=name, issued_at=now, issue_id=None, warning=None, peer=False
    )
    forecasts["schedule"] = np.where(forecasts["lead_day"] > 1, "outlook", "daily")
    with database.write_transaction() as session:
        validate_forecaster_name(session, name, ForecasterKind.SUBMISSION)
        write_forecasts(session, assign_modes(forecasts), revise=True)
    return len(forecasts)


def _validate_columns(columns: pd.Index) -> None:
    if "valid_date" not in columns or not columns.isin(THRESHOLD_BY_COLUMN).any():
        raise UsageError(f"Forecasts need valid_date and one of {', '.join(THRESHOLD_BY_COLUMN)}.")
    known_columns = [*_CASE_COLUMNS, *THRESHOLD_BY_COLUMN]
    if len(unused := columns[~columns.isin(known_columns) | columns.duplicated()]):
        raise UsageError(
            f"Unknown or repeated columns: {', '.join(map(str, unused))}. "
            f"Forecasts can have only {', '.join(known_columns)}."
        )


def _parse_submission(frame: pd.DataFrame) -> pd.DataFrame:
    """Validate `frame`, and convert it to one row per probability."""
    _validate_columns(frame.columns)
    probability_columns = [column for column in THRESHOLD_BY_COLUMN if column in frame]
    frame = frame.reset_index(drop=True).reindex(columns=[*_CASE_COLUMNS, *probability_columns])

    def reject_rows(is_invalid: pd.Series, column: str, reason: str) -> None:
        if is_invalid.any():
            index = int(is_invalid.idxmax())
            raise UsageError(f"Row {index + 1} has {column} {frame.at[index, column]}: {reason}.")

    def parse_numbers(column: str) -> pd.Series:
        return pd.to_numeric(frame[column], errors="coerce").astype(float)

    def parse_choices(column: str, choices: list[int], default: int) -> pd.Series:
        values = parse_numbers(column).where(frame[column].notna(), default)
        reject_rows(~values.isin(choices), column, f"expected one of {choices}")
        return values.astype(int)

    days = pd.to_datetime(frame["valid_date"], utc=True, errors="coerce", format="ISO8601")
    reject_rows(days.isna() | (days != days.dt.floor("D")), "valid_date", "expected a UTC day")
    regions = parse_numbers("noaa_ar")
    is_region = regions.between(1, 99_999) & (regions % 1 == 0)
    reject_rows(frame["noaa_ar"].notna() & ~is_region, "noaa_ar", "expected a NOAA region number")
    for column in probability_columns:
        is_invalid = frame[column].notna() & ~parse_numbers(column).between(0, 1)
        reject_rows(is_invalid, column, "expected a probability from 0 to 1")
    cases = pd.DataFrame(
        {
            "valid_from": days.astype(TIME_DTYPE),
            "noaa_ar": pd.array(expand_region_numbers(regions.to_numpy(), days), dtype="Int64"),
            "window_hours": parse_choices("window_hours", _WINDOW_HOURS, WINDOW_24H.hours),
            "lead_day": parse_choices("lead_day", _LEAD_DAYS, 1),
        }
    )
    is_long_outlook = (cases["lead_day"] > 1) & (cases["window_hours"] != WINDOW_24H.hours)
    reject_rows(is_long_outlook, "window_hours", "a lead_day after 1 has a window of 24 h")
    reject_rows(cases.duplicated(), "valid_date", "an earlier row has the same case")

    forecasts = pd.concat(
        cases.assign(threshold=THRESHOLD_BY_COLUMN[column], probability=parse_numbers(column))
        for column in probability_columns
    ).dropna(subset="probability")
    if forecasts.empty:
        raise UsageError(f"There is no probability to store in {', '.join(probability_columns)}.")
    return forecasts
