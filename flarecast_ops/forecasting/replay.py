"""Replay of past forecasts, each from only the data that was available at its time."""

import pandas as pd

from flarecast_ops.core.forecast_run import Schedule
from flarecast_ops.core.products import DEFAULT_WARNING_RULE, WarningRule
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.spec import Cases
from flarecast_ops.forecasting.issue import prepare_database, require_inputs
from flarecast_ops.forecasting.repository import analyze_forecast_tables
from flarecast_ops.forecasting.submissions import validate_forecaster_name
from flarecast_ops.forecasting.writer import RunContext, write_forecast_runs, write_named_replay
from flarecast_ops.ingestion.forecaster_names import ForecasterKind
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.promotion import Champion, evaluate_challenger, load_champion
from flarecast_ops.models.registry import require_serving_model, serialize_model
from flarecast_ops.models.repository import add_model
from flarecast_ops.models.training import (
    InsufficientTrainingDataError,
    load_training_cases,
    train_model,
)
from flarecast_ops.progress import track_progress

_RUN_BATCH_SIZE = 1500


def replay_forecasts(
    database: Database,
    first_day: pd.Timestamp,
    last_day: pd.Timestamp,
    now: pd.Timestamp,
    *,
    retrain_yearly: bool = True,
    schedule: Schedule = "daily",
    name: str | None = None,
    warnings: WarningRule = DEFAULT_WARNING_RULE,
) -> int:
    """Replay `first_day` to `last_day` inclusive, one transaction per year. Return the day count.

    Args:
        retrain_yearly: Apply the retraining policy each 1 January, on earlier data only, to
            replay-only models that never serve live. If false, or while there is too little
            training data, each day uses its serving model.
        name: Store the forecasts under this forecaster name, without replacing any run.

    Raises:
        UsageError: If `last_day` has not ended, `name` is invalid or reserved, the range has no
            inputs, or a day has no model.
    """
    if last_day + DAY > now:
        raise UsageError(
            f"Cannot replay to {last_day:%Y-%m-%d}: a replay ends by yesterday.", command="forecast"
        )
    with database.write_transaction() as session:
        if name is not None:
            validate_forecaster_name(session, name, ForecasterKind.NAMED_REPLAY)
        prepare_database(session)
    step = DAY if schedule == "daily" else HOUR
    with database.read_transaction() as session:
        cases = load_cases(session, pd.date_range(first_day, last_day + DAY - step, freq=step))
        require_inputs(cases)
        try:
            last_cutoff = _get_year_start(last_day.year)
            history = load_training_cases(session, last_cutoff) if retrain_yearly else None
        except InsufficientTrainingDataError:
            history = None

    context = RunContext("replay", schedule, now, warnings)
    champion = None
    for year in track_progress(range(first_day.year, last_day.year + 1), "Replaying"):
        year_start = _get_year_start(year)
        if history:
            champion = _retrain_replay_model(database, history, year_start, champion, now)
        year_cases = cases.select_time_range(year_start, _get_year_start(year + 1) - HOUR)
        with database.write_transaction() as session:
            _write_replay(session, year_cases, champion.id if champion else None, context, name)
    with database.write_transaction() as session:
        analyze_forecast_tables(session)
    return (last_day - first_day).days + 1


def _get_year_start(year: int) -> pd.Timestamp:
    return to_utc(f"{year}-01-01")


def _write_replay(
    session: Session,
    cases: Cases,
    replay_model_id: int | None,
    context: RunContext,
    name: str | None,
) -> None:
    """Forecast with `replay_model_id`, or with each day's serving model if that is None."""
    days = cases.as_of_times.floor("D")
    model_ids = {
        day: replay_model_id or require_serving_model(session, day).id for day in days.unique()
    }
    for times in cases.as_of_times.groupby(days.map(model_ids)).values():
        model_id = model_ids[times[0].floor("D")]
        for start in range(0, len(times), _RUN_BATCH_SIZE):
            batch_times = times[start : start + _RUN_BATCH_SIZE]
            batch = cases.select_time_range(batch_times[0], batch_times[-1])
            if name is None:
                write_forecast_runs(session, batch, model_id, context)
            else:
                write_named_replay(session, name, batch, model_id, context)


def _retrain_replay_model(
    database: Database,
    history: Cases,
    year_start: pd.Timestamp,
    champion: Champion | None,
    now: pd.Timestamp,
) -> Champion | None:
    """Apply the retraining policy at `year_start`, and return the replay's model from then."""
    try:
        promotion = evaluate_challenger(history, year_start, TrainingConfig(), champion)
        if not promotion.passed:
            return champion
        training_result = train_model(
            history, year_start, TrainingConfig(), champion.model if champion else None
        )
    except InsufficientTrainingDataError:
        return champion
    new_model = serialize_model(
        training_result,
        flux_scale=database.flux_scale,
        created_at=now,
        origin="replay",
        status="replay",
        reason=f"Trained to replay {year_start.year}. {promotion.reason}",
    )
    with database.write_transaction() as session:
        return load_champion(session, add_model(session, new_model))
