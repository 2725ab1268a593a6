"""Replay of past nowcasts, each from only the flux up to its minute and a model trained before it."""

from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.submissions import validate_forecaster_name
from flarecast_ops.ingestion.forecaster_names import ForecasterKind
from flarecast_ops.models.registry import find_serving_model
from flarecast_ops.models.repository import ModelRecord, add_model
from flarecast_ops.models.training import InsufficientTrainingDataError
from flarecast_ops.nowcasting.dataset import load_labeled_cases, map_active_intervals
from flarecast_ops.nowcasting.issue import predict_minutes, predict_with_serving_models
from flarecast_ops.nowcasting.nowcast import REFERENCE_FORECASTER
from flarecast_ops.nowcasting.promotion import build_nowcast_model, evaluate_nowcast_challenger
from flarecast_ops.nowcasting.registry import register_shipped_nowcast_model
from flarecast_ops.nowcasting.repository import replace_replay
from flarecast_ops.nowcasting.training import LabeledCases
from flarecast_ops.observations.repository import get_latest_flux_time
from flarecast_ops.progress import track_progress


@dataclass(frozen=True)
class NowcastReplaySummary:
    day_count: int
    minute_count: int
    #: The minutes that were stored without predictions, because no model was trained before them.
    no_model_count: int
    #: The minutes that were predicted without the short channel.
    long_channel_count: int


def replay_nowcasts(
    database: Database,
    first_day: pd.Timestamp,
    last_day: pd.Timestamp,
    now: pd.Timestamp,
    *,
    retrain_yearly: bool = True,
    name: str | None = None,
) -> NowcastReplaySummary:
    """Replay `first_day` to `last_day` inclusive, one transaction per year.

    Args:
        retrain_yearly: Apply the retraining policy each 1 January, on earlier flux only, to
            replay-only models. If false, or while there are too few flares to train on, each day
            uses its serving model.
        name: Store the nowcasts under this forecaster name, without replacing the service's.

    Raises:
        UsageError: `last_day` has not ended, `name` is invalid or reserved, or the range has no flux.
    """
    end = last_day + DAY
    if end > now:
        raise UsageError(
            f"Cannot replay to {last_day:%Y-%m-%d}: a replay ends by yesterday.", command="nowcast"
        )
    with database.read_transaction() as session:
        if name is not None:
            _validate_name(session, name)
        latest_time = get_latest_flux_time(session, end - pd.Timedelta(seconds=1))
    if latest_time is None or latest_time < first_day:
        raise UsageError(
            f"No 1-minute flux is stored from {first_day:%Y-%m-%d} to {last_day:%Y-%m-%d}.",
            command="import",
        )
    register_shipped_nowcast_model(database)
    try:
        last_cutoff = to_utc(f"{latest_time.year}-01-01")
        history = load_labeled_cases(database, last_cutoff) if retrain_yearly else None
    except InsufficientTrainingDataError:
        history = None

    champion, inputs = None, []
    for year in track_progress(range(first_day.year, last_day.year + 1), "Replaying"):
        year_start, year_end = to_utc(f"{year}-01-01"), to_utc(f"{year + 1}-01-01")
        if history and year <= latest_time.year:
            champion = _retrain_replay_model(database, history, year_start, champion, now)
        interval = max(year_start, first_day), min(year_end, end)
        rows = _predict_interval(database, *interval, champion, now)
        with database.write_transaction("nowcast replay") as session:
            replace_replay(session, name or FLARECAST, *interval, rows)
        inputs += list(rows.get("inputs", []))
    return NowcastReplaySummary(
        (end - first_day).days, len(inputs), inputs.count("no_model"), inputs.count("long_channel")
    )


def _validate_name(session: Session, name: str) -> None:
    validate_forecaster_name(session, name, ForecasterKind.NAMED_REPLAY)
    if name.lower() == REFERENCE_FORECASTER:
        raise UsageError(f"'{name}' is the nowcast's reference forecaster; choose another name.")


def _predict_interval(
    database: Database,
    start: pd.Timestamp,
    end: pd.Timestamp,
    replay_model: ModelRecord | None,
    now: pd.Timestamp,
) -> pd.DataFrame:
    def predict_batch(
        session: Session, series: pd.DataFrame, minutes: pd.DataFrame
    ) -> pd.DataFrame:
        cases = minutes[minutes["is_case"]]
        if replay_model:
            return predict_minutes(session, replay_model, series, cases, now)
        return predict_with_serving_models(session, series, cases, now)

    batches = map_active_intervals(database, start, end, predict_batch)
    return pd.concat(batches, ignore_index=True) if batches else pd.DataFrame()


def _retrain_replay_model(
    database: Database,
    history: LabeledCases,
    year_start: pd.Timestamp,
    champion: ModelRecord | None,
    now: pd.Timestamp,
) -> ModelRecord | None:
    """Apply the retraining policy at `year_start`, and return the replay's model from then.

    A serving model that was trained on more flares than `history` has is not replaced.
    """
    with database.read_transaction() as session:
        serving = find_serving_model(session, year_start, "nowcast")
    if serving and serving.scores["flares"] > history.select_range(None, year_start).flare_count:
        return None
    try:
        promotion = evaluate_nowcast_challenger(database, history, year_start, champion)
        if not promotion.passed:
            return champion
        model = build_nowcast_model(history, year_start, now)
    except InsufficientTrainingDataError:
        return champion
    reason = f"Trained to replay {year_start.year}. {promotion.reason}"
    with database.write_transaction() as session:
        return add_model(
            session,
            model.model_copy(update={"origin": "replay", "status": "replay", "reason": reason}),
        )
