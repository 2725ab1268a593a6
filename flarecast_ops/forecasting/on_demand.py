"""Lookup of a forecast run, issuing it first if it is absent or is a stale replay."""

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun, InputSource, Schedule
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.repository import (
    find_forecast_run,
    find_newest_forecast_run,
    has_flare_coverage,
    has_input_changes_since_run,
)
from flarecast_ops.settings import Settings

_FEATURE_LOOKBACK_DAYS = 30


def get_or_issue_forecast(
    database: Database,
    settings: Settings,
    as_of: pd.Timestamp | None,
    now: pd.Timestamp,
    *,
    allow_live: bool = True,
) -> ForecastRun:
    """Return the run for a day or an hour, issuing it if necessary.

    A live run is permanent. A daily replay whose inputs have changed is reissued with its original
    model, so that the scores of a replayed year remain those of one model.

    Args:
        as_of: A day or an hour. None selects the newest daily run, or else today's.
        allow_live: Whether this call may issue a live run.

    Raises:
        UsageError: If today's run is needed and `allow_live` is false, or as `issue_forecast` does.
    """
    schedule: Schedule = "daily" if as_of is None or as_of == as_of.floor("D") else "hourly"
    with database.read_transaction() as session:
        if as_of is None:
            existing_run = find_newest_forecast_run(session, now, schedule="daily")
            as_of = existing_run.as_of if existing_run else now.floor("D")
        else:
            existing_run = find_forecast_run(session, as_of, now, schedule)
        if existing_run and not _is_stale(session, existing_run):
            return existing_run
    if not allow_live and as_of == now.floor("D"):
        # A replay of today would be published as the day's bulletin until the live run was issued.
        raise UsageError("Today's forecast has not been issued yet.", command="run")

    # Imported here, so that callers that only read do not import the models.
    from flarecast_ops.forecasting.issue import issue_forecast

    return issue_forecast(
        database,
        as_of,
        now,
        schedule=schedule,
        warnings=settings.warning_rule,
        as_replay=not allow_live or existing_run is not None,
        model_id=existing_run.model_id if existing_run else None,
        allow_no_inputs=existing_run is not None,
    )


def _is_stale(session: Session, run: ForecastRun) -> bool:
    if run.mode == "live" or run.schedule != "daily":
        return False
    day = run.as_of
    if InputSource.FLARES in run.missing_inputs and has_flare_coverage(session, day - DAY, day):
        return True
    return has_input_changes_since_run(session, day.date(), _FEATURE_LOOKBACK_DAYS)
