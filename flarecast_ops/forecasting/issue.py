"""Issuing of the forecast run for one `as_of` time."""

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun, Schedule
from flarecast_ops.core.products import DEFAULT_WARNING_RULE, WarningRule
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.history_table import rebuild_history_if_requested
from flarecast_ops.features.repository import get_summary_date_range
from flarecast_ops.features.spec import Cases
from flarecast_ops.forecasting.post_flare import find_uncounted_flares, get_counted_flare
from flarecast_ops.forecasting.post_flare_repository import save_counted_flare
from flarecast_ops.forecasting.repository import (
    delete_replay_runs_after,
    find_forecast_run,
    find_live_run,
    find_newest_forecast_run,
    load_forecast_run,
    mark_future_runs_void,
)
from flarecast_ops.forecasting.writer import RunContext, write_forecast_runs
from flarecast_ops.models.flare_model import has_no_inputs
from flarecast_ops.models.registry import (
    find_serving_model,
    register_shipped_model,
    require_serving_model,
)


def issue_forecast(
    database: Database,
    as_of: pd.Timestamp,
    now: pd.Timestamp,
    *,
    schedule: Schedule = "daily",
    warnings: WarningRule = DEFAULT_WARNING_RULE,
    allow_no_inputs: bool = False,
    as_replay: bool = False,
    model_id: int | None = None,
) -> ForecastRun:
    """Issue the run for `as_of`: live during its own day or hour, and afterwards as a replay.

    A live run is issued once; later calls return it. A replay replaces the previous replay.

    Args:
        allow_no_inputs: Issue climatology if there is neither a summary nor a flare catalog.
        as_replay: Issue a replay even during the live period.
        model_id: Overrides the serving model.

    Raises:
        UsageError: If `as_of` is after `now`, no model serves it, or it has no inputs and
            `allow_no_inputs` is false.
    """
    if as_of > now:
        raise UsageError(f"Cannot forecast from {as_of:%Y-%m-%d %H:%M} UTC: it is in the future.")
    is_live = not as_replay and now < as_of + (DAY if schedule == "daily" else HOUR)
    context = RunContext("live" if is_live else "replay", schedule, now, warnings)
    with database.write_transaction() as session:
        prepare_database(session)
        if is_live:
            _void_future_runs_of_today(session, now)
            if existing_run := find_live_run(session, as_of, schedule):
                return existing_run
        cases = load_cases(session, pd.DatetimeIndex([as_of]))
        if not allow_no_inputs:
            require_inputs(cases)
        model_id = model_id or _select_model_id(session, as_of, now)
        (run_id,) = write_forecast_runs(session, cases, model_id, context)
        return load_forecast_run(session, run_id)


def issue_hourly_update(
    database: Database,
    now: pd.Timestamp,
    *,
    warnings: WarningRule = DEFAULT_WARNING_RULE,
) -> ForecastRun | None:
    """Issue the current hour's live run, even with no inputs, or return the existing one.

    If an input that the existing run lacked has since arrived, another run is issued as of `now`,
    and the archive keeps both.

    Returns:
        The run, or None in hour 0 until the daily run has been issued.
    """
    hour = now.floor("h")
    context = RunContext("live", "hourly", now, warnings)
    with database.write_transaction() as session:
        prepare_database(session)
        _void_future_runs_of_today(session, now)
        if hour == now.floor("D") and find_forecast_run(session, hour, now) is None:
            return None

        def issue_run(as_of: pd.Timestamp) -> ForecastRun:
            cases = load_cases(session, pd.DatetimeIndex([as_of]))
            model_id = require_serving_model(session, as_of).id
            (run_id,) = write_forecast_runs(session, cases, model_id, context)
            return load_forecast_run(session, run_id)

        first_run = find_live_run(session, hour, "hourly")
        if first_run is None:
            return issue_run(hour)
        latest_run = find_newest_forecast_run(session, now, schedule="hourly", mode="live")
        if latest_run is None or latest_run.as_of < hour:  # this clock is behind the issuer's
            return first_run
        if latest_run.missing_inputs and now.floor("s") > latest_run.as_of:
            with session.begin_nested() as savepoint:
                new_run = issue_run(now.floor("s"))
                if set(latest_run.missing_inputs) - set(new_run.missing_inputs):
                    return new_run
                savepoint.rollback()
        return latest_run


def issue_post_flare_update(
    database: Database, now: pd.Timestamp, *, warnings: WarningRule = DEFAULT_WARNING_RULE
) -> ForecastRun | None:
    """Issue an additional live hourly run as of `now`, if a major flare has yet to be counted.

    Returns:
        The run, or None if none is due.
    """
    with database.write_transaction() as session:
        if not (events := find_uncounted_flares(session, now)):
            return None
        as_of = now.floor("s")
        if find_live_run(session, as_of, "hourly"):  # it is permanent; a later call issues another
            return None
        prepare_database(session)
        cases = load_cases(session, pd.DatetimeIndex([as_of]))
        model_id = require_serving_model(session, as_of).id
        (run_id,) = write_forecast_runs(
            session, cases, model_id, RunContext("live", "hourly", now, warnings)
        )
        for event in events:
            save_counted_flare(session, event.id, get_counted_flare(event))
        return load_forecast_run(session, run_id)


def void_future_runs(database: Database, now: pd.Timestamp) -> int:
    """Void the live runs that were issued while the clock was ahead, and return their count.

    `now` must be correct. Void runs stay in the archive with the mode 'void', are never shown or
    scored, and free their `as_of` times. Replays of future days are deleted.
    """
    with database.write_transaction() as session:
        delete_replay_runs_after(session, now)
        return mark_future_runs_void(session, now)


def _void_future_runs_of_today(session: Session, now: pd.Timestamp) -> None:
    """Void today's future runs, unless a later day's summary shows that this clock is behind."""
    date_range = get_summary_date_range(session)
    if date_range is None or date_range[1] <= now.date():
        mark_future_runs_void(session, now, before=now.floor("D") + DAY)


def prepare_database(session: Session) -> None:
    """Complete the setup that a new or upgraded database needs before it can forecast."""
    register_shipped_model(session)
    rebuild_history_if_requested(session)


def require_inputs(cases: Cases) -> None:
    """Raise `UsageError` if no case has a summary or a flare catalog."""
    if has_no_inputs(cases.disk).all():
        days = dict.fromkeys(cases.as_of_times[[0, -1]].strftime("%Y-%m-%d"))
        raise UsageError(
            f"There are no flares or region summaries for {' to '.join(days)}. Fetch, backfill or "
            "import them first.",
            command="run",
        )


def _select_model_id(session: Session, as_of: pd.Timestamp, now: pd.Timestamp) -> int:
    """Select the serving model for `as_of`, or else the model of that day's daily replay."""
    if record := find_serving_model(session, as_of):
        return record.id
    daily_run = find_forecast_run(session, as_of.floor("D"), now)
    if daily_run and daily_run.mode == "replay":
        return daily_run.model_id
    return require_serving_model(session, as_of).id
