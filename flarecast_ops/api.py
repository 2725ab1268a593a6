"""The query facade: `Connection` for analysts, and the read-only `Reader` for the web app.

It prints nothing, and raises `FlarecastError` for bad input.
"""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Literal, Self, get_args

import pandas as pd

from flarecast_ops.core.metrics import SKILL_COLUMNS, has_enough_events
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.core.time import get_current_time, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UsageError
from flarecast_ops.features.training_set import Scope, list_training_columns, load_training_set
from flarecast_ops.forecasting.on_demand import get_or_issue_forecast
from flarecast_ops.forecasting.submissions import submit_forecasts
from flarecast_ops.forecasting.window import WindowForecast, load_window_forecast, parse_window
from flarecast_ops.queries.pagination import Page, load_page
from flarecast_ops.queries.repository import load_encoded_records, load_time_range
from flarecast_ops.queries.resources import ListQuery, Resource
from flarecast_ops.queries.time_series import SeriesColumn, TimeSeries
from flarecast_ops.settings import Settings, load_settings
from flarecast_ops.verification.export import build_score_frame
from flarecast_ops.verification.repository import MAX_DATE, MIN_DATE, load_run_outcomes, load_scores
from flarecast_ops.verification.request import VerificationRequest

#: A date, a datetime or an ISO 8601 string. A value without a time zone is in UTC.
DateLike = str | date
#: NOAA's region summaries begin in this year, so an earlier year is an input error.
_FIRST_SUMMARY_YEAR = 1966
#: The limits of the pool that serves HTTP clients.
READ_POOL_SIZE = 4
STATEMENT_TIMEOUT_SECONDS = 5


def connect() -> "Connection":
    """Open the database that the FLARECAST_* settings specify. It must already exist."""
    return Connection(load_settings())


def feature_dictionary(scope: Scope = "region") -> pd.DataFrame:
    """Return the `name`, `kind`, `input`, `unit` and `description` of each training set column."""
    _validate_scope(scope)
    return pd.DataFrame(
        {
            "name": column.spec.name,
            "kind": column.kind,
            "input": column.source.label if column.source else "",
            "unit": column.spec.unit,
            "description": column.spec.description,
        }
        for column in list_training_columns(scope)
    )


class Connection:
    """An open database. Use it in a `with` block, or call `close`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings, create_if_missing=False)
        #: Whether the data is the demo's simulated Sun.
        self.simulated: bool = self._database.simulated

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def forecast(self, when: DateLike | None = None) -> pd.DataFrame:
        """Return the service's forecast, with the columns of `forecast_outcome`.

        Args:
            when: A day or a whole hour; the default is the newest daily forecast. A past forecast
                that is not in the forecast archive is computed and stored as a replay.

        Raises:
            UsageError: `when` is invalid, or no forecast exists or can be replayed for it.
        """
        as_of = None if when is None else _parse_timestamp(when)
        if as_of and as_of != as_of.floor("h"):
            raise UsageError(f"A forecast starts at a whole hour, not at {as_of:%H:%M:%S}.")
        run = get_or_issue_forecast(
            self._database, self._settings, as_of, get_current_time(), allow_live=False
        )
        with self._database.read_transaction() as session:
            return load_run_outcomes(session, run.id)

    def forecast_window(self, start: DateLike, end: DateLike) -> pd.DataFrame:
        """Return the full disk's `threshold` and `probability` for an interval in the next 72 h.

        The other columns are `start`, `end`, and the `as_of`, `has_no_inputs` and `notices` of the
        newest forecast, from which the probabilities derive. Nothing is issued or stored.

        Args:
            start: A time, or "now".
            end: A time, or an ISO 8601 duration such as "PT4H".

        Raises:
            UsageError: The interval is invalid, or the newest forecast is missing or stale.
        """
        now = get_current_time()
        with self._database.read_transaction() as session:
            forecast = load_window_forecast(session, *parse_window(start, end, now), now)
        return pd.DataFrame(forecast.to_dict()["items"]).assign(
            start=forecast.start,
            end=forecast.end,
            as_of=forecast.as_of,
            has_no_inputs=forecast.has_no_inputs,
            notices=" ".join(forecast.notices),
        )

    def replay_nowcasts(
        self,
        first_day: DateLike,
        last_day: DateLike,
        *,
        retrain_yearly: bool = True,
        name: str | None = None,
    ) -> int:
        """Do what `replay --schedule nowcast` does, and return the number of minutes stored.

        Raises:
            UsageError: The date range or `name` is invalid, or the range has no flux.
        """
        from flarecast_ops.nowcasting.replay import replay_nowcasts  # slow to load

        start, end = map(to_utc, _parse_date_range(first_day, last_day))
        return replay_nowcasts(
            self._database, start, end, get_current_time(), retrain_yearly=retrain_yearly, name=name
        ).minute_count

    def training_set(
        self, first_day: DateLike, last_day: DateLike, scope: Scope = "region"
    ) -> pd.DataFrame:
        """Return the features and outcomes at 00:00 of each day, inclusive.

        `feature_dictionary` describes the columns. No feature uses data from after `as_of`.

        Args:
            scope: "region" gives a row for each listed region, and "disk" one for the full disk.

        Raises:
            UsageError: An argument is invalid, or the date range has no rows.
        """
        _validate_scope(scope)
        start_day, end_day = _parse_date_range(first_day, last_day)
        end_day = min(end_day, get_current_time().date())
        if start_day.year < _FIRST_SUMMARY_YEAR:
            raise UsageError(f"There are no region summaries before {_FIRST_SUMMARY_YEAR}.")
        if start_day <= end_day:
            with self._database.read_transaction() as session:
                rows = load_training_set(session, to_utc(start_day), to_utc(end_day), scope)
            if len(rows):
                return rows
        raise UsageError(
            f"The database lists no region from {first_day} to {last_day}. Fetch or import the "
            "region summaries first.",
            command="backfill",
        )

    def submit(self, name: str, forecasts: pd.DataFrame) -> int:
        """Store forecasts by the forecaster `name`, and return their count.

        The columns are `valid_date`, any of `p_c`, `p_m`, `p_m5` and `p_x`, and optionally
        `noaa_ar` (null for the full disk), `window_hours` and `lead_day`. A forecast is live if it
        is submitted by 03:00 UTC of its lead day 1, and otherwise a replay.

        Raises:
            UsageError: `name` is in use, or a column or a row is invalid. Nothing is stored.
        """
        if not isinstance(forecasts, pd.DataFrame):
            raise UsageError(f"Forecasts must be a DataFrame, not a {type(forecasts).__name__}.")
        return submit_forecasts(self._database, name, forecasts, get_current_time())

    def scores(
        self, first_day: DateLike | None = None, last_day: DateLike | None = None
    ) -> pd.DataFrame:
        """Return each forecaster's scores on all its cases, with the columns of `score_between`.

        Scores are NaN where the added column `enough_events` is false.
        """
        with self._database.read_transaction() as session:
            rows = load_scores(session, *_parse_date_range(first_day, last_day))
        is_scorable = list(map(has_enough_events, rows["events"], rows["cases"]))
        rows["enough_events"] = pd.Series(is_scorable, dtype=bool)
        rows.loc[~rows["enough_events"], ["brier", *SKILL_COLUMNS]] = float("nan")
        return rows

    def verify(
        self,
        first_day: DateLike | None = None,
        last_day: DateLike | None = None,
        *,
        forecaster: str = FLARECAST,
        against: str | None = None,
        mode: Literal["live", "replay"] | None = None,
        schedule: Literal["daily", "hourly", "outlook", "nowcast"] | None = None,
        window_hours: int | None = None,
        by: Literal["year", "quarter", "month"] | None = None,
        cost_loss: float | None = None,
    ) -> pd.DataFrame:
        """Return one forecaster's scores with 95% intervals, alone and paired with each reference.

        docs/verification.md describes the options and the columns.

        Raises:
            UsageError: An option is invalid, or no selected forecast has a known outcome.
        """
        date_range = _parse_date_range(first_day, last_day)
        request = VerificationRequest(
            *date_range, mode, schedule, window_hours, forecaster, against, by, cost_loss
        )
        with self._database.read_transaction() as session:
            if schedule == "nowcast":
                # Imported here, so that the web app does not load the nowcast model's code.
                from flarecast_ops.verification import nowcast_report

                reports = nowcast_report.build_nowcast_reports(session, request)
                return nowcast_report.build_nowcast_score_frame(reports)
            return build_score_frame(request.load_verification_sets(session), by, cost_loss)


class Reader:
    """Read-only queries on a small pool of their own, which is closed with `database`.

    No method issues a forecast or takes a lock, so no caller can delay an alert.
    """

    def __init__(self, database: Database) -> None:
        self._pool = database.open_read_pool(READ_POOL_SIZE, STATEMENT_TIMEOUT_SECONDS)
        self.max_concurrency = self._pool.size
        self.simulated = database.simulated

    def load_page(self, resource: Resource, query: ListQuery) -> Page:
        with self._pool.read_transaction() as session:
            return load_page(session, resource, query)

    def load_window_forecast(
        self, start: datetime, end: datetime, now: pd.Timestamp
    ) -> WindowForecast:
        with self._pool.read_transaction() as session:
            return load_window_forecast(session, to_utc(start), to_utc(end), now)

    def load_time_range(self, series: TimeSeries) -> tuple[datetime, datetime] | None:
        with self._pool.read_transaction() as session:
            return load_time_range(session, series)

    def load_records(
        self,
        series: TimeSeries,
        columns: Sequence[SeriesColumn],
        start: datetime,
        end: datetime,
        encoding: Literal["csv", "json"],
    ) -> str:
        with self._pool.read_transaction() as session:
            return load_encoded_records(session, series, columns, start, end, encoding)


def _validate_scope(scope: str) -> None:
    if scope not in get_args(Scope):
        raise UsageError(f"The scope must be 'region' or 'disk', not {scope!r}.")


def _parse_timestamp(when: DateLike) -> pd.Timestamp:
    try:
        # Only ISO 8601 is accepted, because the day and month of 03/04/2024 are ambiguous.
        timestamp = (
            pd.to_datetime(when, utc=True, format="ISO8601") if isinstance(when, DateLike) else None
        )
    except ValueError:
        timestamp = None
    if timestamp is None or pd.isna(timestamp):
        raise UsageError(f"{when!r} is not a date such as '2017-09-06'.")
    return to_utc(timestamp)


def _parse_date_range(
    first_value: DateLike | None, last_value: DateLike | None
) -> tuple[date, date]:
    first_day = MIN_DATE if first_value is None else _parse_timestamp(first_value).date()
    last_day = MAX_DATE if last_value is None else _parse_timestamp(last_value).date()
    if last_day < first_day:
        raise UsageError(f"The last day, {last_day}, is before the first, {first_day}.")
    return first_day, last_day
