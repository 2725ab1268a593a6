"""Parsing tables of other forecasters' probabilities."""

from collections.abc import Mapping

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.products import MAX_HORIZON_HOURS, THRESHOLD_BY_COLUMN, THRESHOLD_FLUX
from flarecast_ops.core.solar import BASELINES, FLARECAST, SWPC
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.core.timeliness import FORECAST_KEY, select_last_forecasts
from flarecast_ops.errors import UsageError
from flarecast_ops.sources.parsers.times import parse_times
from flarecast_ops.sources.parsers.values import parse_region_numbers
from flarecast_ops.sources.tabular.numbers import parse_floats, parse_integers
from flarecast_ops.sources.tabular.raw_table import RawTable

#: The Scoreboard's probabilities of a flare within one class, such as M1 to M9.9.
_CLASS_BY_COLUMN = {"only_c": "C", "only_m": "M", "only_x": "X"}
_MAX_FORECASTER_NAME_LENGTH = 100
_MAX_LEAD_DAY = 99


class ForecasterNameError(UsageError):
    """The forecaster's name is missing, reserved or invalid."""


class ConflictingForecastsError(UsageError):
    """A table has two probabilities for the same case and issue time."""


def is_forecast_table(table: RawTable) -> bool:
    """Return whether the table has a probability column."""
    is_scoreboard_table = "valid_from" in table and table.has_values(*_CLASS_BY_COLUMN)
    return is_scoreboard_table or table.select_column("probability", *THRESHOLD_BY_COLUMN) in table


def parse_peer_forecasts(table: RawTable, peer_name: str | None) -> Batch:
    """Parse a table with p_c, p_m and p_x, or with threshold and probability.

    A blank probability means no forecast.

    Args:
        peer_name: The forecaster of the rows that have no `method` cell.

    Raises:
        ForecasterNameError: `peer_name` is None, or a name is reserved or invalid.
        ConflictingForecastsError: One case has two probabilities with the same issue time.
    """
    table.require_columns("a table of forecasts", "date|valid_from")
    cases = _parse_cases(table, _parse_forecasters(table, peer_name))
    is_percent = _has_percentages(table)
    if "probability" in table:
        probabilities = parse_probabilities(table, "probability", is_percent=is_percent)
        forecasts = cases.assign(threshold=_parse_thresholds(table), probability=probabilities)
        forecasts = forecasts.dropna(subset="probability")
    else:
        forecasts = stack_thresholds(cases, _parse_threshold_columns(table, is_percent))
    forecasts = table.drop_rejected_rows(forecasts.assign(line=forecasts.index))
    peers = _deduplicate_forecasts(table, forecasts)
    return Batch(table.origin, peers=peers, rejected_rows=table.rejected_rows)


def parse_probabilities(
    table: RawTable, column: str, *, is_percent: bool, reject_invalid: bool = True
) -> pd.Series:
    """Parse a column as fractions in [0, 1]. The Scoreboard's -1, for no forecast, becomes NaN.

    Args:
        is_percent: Cells without a `%` suffix are percentages too.
        reject_invalid: Reject the row of an invalid cell. If false, report only the cell.
    """
    cells = table[column]
    values = parse_floats(
        table, column, cells=cells.str.rstrip("% "), reject_invalid=reject_invalid
    )
    values = values.mask(values == -1)
    values = values.mask(cells.str.endswith("%") | is_percent, (values / 100).round(12))
    is_out_of_range = (values < 0) | (values > 1)
    report = table.reject_rows if reject_invalid else table.report_invalid_cells
    report(is_out_of_range, "is not a probability", column)
    return values.mask(is_out_of_range)


def stack_thresholds(
    cases: pd.DataFrame, probabilities_by_threshold: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """Return one row for each case and threshold that has a probability."""
    frames = [
        cases.assign(threshold=threshold, probability=probabilities.reindex(cases.index))
        for threshold, probabilities in probabilities_by_threshold.items()
    ]
    return pd.concat(frames).dropna(subset="probability")


def _parse_forecasters(table: RawTable, peer_name: str | None) -> pd.Series:
    if peer_name is None:
        raise ForecasterNameError("the file contains forecasts; name their source with --peer NAME")
    forecasters = table["method"].fillna(SWPC if peer_name.lower() == SWPC else peer_name)
    for name in forecasters.unique():
        if name.lower() in (FLARECAST, *BASELINES):
            raise ForecasterNameError(f"the forecaster name {name!r} is reserved; use another")
        if len(name) > _MAX_FORECASTER_NAME_LENGTH or not name.isprintable():
            raise ForecasterNameError(
                f"the forecaster name {name[:_MAX_FORECASTER_NAME_LENGTH]!r} must be printable "
                f"and at most {_MAX_FORECASTER_NAME_LENGTH} characters long"
            )
    return forecasters


def _parse_cases(table: RawTable, forecasters: pd.Series) -> pd.DataFrame:
    valid_from = parse_times(table, table.select_column("valid_from", "date"), required=True)
    issued_at = parse_times(table, "issued_at")
    window_hours = parse_integers(table, "window_hours", 1, MAX_HORIZON_HOURS)
    if "valid_to" in table and "window_hours" not in table:
        window_hours = ((parse_times(table, "valid_to") - valid_from) / HOUR).round()
        is_invalid = table["valid_to"].notna() & ~window_hours.between(1, MAX_HORIZON_HOURS)
        table.reject_rows(
            is_invalid, f"is not 1 to {MAX_HORIZON_HOURS} hours after valid_from", "valid_to"
        )
        window_hours = window_hours.mask(is_invalid).astype("Int64")
    lead_day = parse_integers(table, "lead_day", 1, _MAX_LEAD_DAY)
    if "lead_day" not in table and "valid_to" in table:  # the Scoreboard's format
        lead_day = ((valid_from - issued_at) // DAY + 1).clip(1, _MAX_LEAD_DAY).astype("Int64")

    noaa_ar = parse_region_numbers(table, valid_from)
    is_regional = table["other_region"].notna() | table["noaa_ar"].str.match("-1")
    is_regional |= table.get_header("noaa_ar") == "NOAARegionId"  # the Scoreboard's region table
    if "valid_to" in table:
        is_regional |= table["location"].notna() | table["latitude"].notna()
    table.reject_rows(noaa_ar.isna() & is_regional, "the forecast's region has no NOAA number")
    return pd.DataFrame(
        {
            "forecaster": forecasters,
            "noaa_ar": noaa_ar,
            "issued_at": issued_at,
            "valid_from": valid_from,
            "window_hours": window_hours.fillna(24),
            "lead_day": lead_day.fillna(1),
        }
    )


def _has_percentages(table: RawTable) -> bool:
    """Return whether more values are above 1 than are strictly between 0 and 1."""
    columns = [column for column in ("probability", *THRESHOLD_BY_COLUMN) if column in table]
    if not columns:
        return False
    values = pd.concat(
        [parse_floats(table, column, cells=table[column].str.rstrip("% ")) for column in columns]
    )
    return bool((values > 1).sum() > values.between(0, 1, inclusive="neither").sum())


def _parse_thresholds(table: RawTable) -> pd.Series:
    table.require_columns("a table with a probability column", "threshold")
    cells = table["threshold"].str.upper()
    thresholds = cells.str.replace(r"^(>=|≥) ?|(1|1\.0|\.0)?(\+|PLUS)?$", "", regex=True)
    reason = f"is not one of {', '.join(THRESHOLD_FLUX)}"
    table.reject_rows(~thresholds.isin(list(THRESHOLD_FLUX)), reason, "threshold")
    return thresholds


def _parse_threshold_columns(table: RawTable, is_percent: bool) -> dict[str, pd.Series]:
    probabilities = {
        threshold: parse_probabilities(table, column, is_percent=is_percent)
        for column, threshold in THRESHOLD_BY_COLUMN.items()
    }
    if "valid_from" not in table:
        return probabilities
    for column, letter in _CLASS_BY_COLUMN.items():
        within_class = parse_probabilities(table, column, is_percent=is_percent)
        if letter != "X" and (probabilities[letter].isna() & within_class.notna()).any():
            table.notes.append(f"{letter} is used as ≥{letter} where {letter}Plus is missing")
        probabilities[letter] = probabilities[letter].fillna(within_class)
    return probabilities


def _deduplicate_forecasts(table: RawTable, forecasts: pd.DataFrame) -> pd.DataFrame:
    """Keep the most recently issued probability of each case, separately among the late ones."""
    distinct = forecasts.drop_duplicates([*FORECAST_KEY, "issued_at", "probability"])
    if (is_conflict := distinct.duplicated([*FORECAST_KEY, "issued_at"])).any():
        conflict = distinct[is_conflict].iloc[0]
        scope = "the full disk" if pd.isna(conflict["noaa_ar"]) else f"region {conflict['noaa_ar']}"
        raise ConflictingForecastsError(
            f"line {conflict['line']} gives a second value for ≥{conflict['threshold']} of {scope} "
            f"from {conflict['valid_from']:%Y-%m-%d %H:%M}. If a column distinguishes them, map it "
            "with --column HEADER=noaa_ar, lead_day or method"
        )
    latest = distinct.sort_values("issued_at", kind="stable", na_position="first")
    latest = select_last_forecasts(latest).sort_index()
    if superseded_count := len(distinct) - len(latest):
        table.notes.append(f"skipped forecasts superseded by a later issue: {superseded_count:,}")
    return latest.drop(columns=["line", "mode"]).reset_index(drop=True)
