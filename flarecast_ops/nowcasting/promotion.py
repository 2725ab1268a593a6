"""Retraining the nowcast model, with the champion/challenger policy of the daily forecast."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import GroupJackknife
from flarecast_ops.core.metrics import compute_mean
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UsageError
from flarecast_ops.models.promotion import (
    BrierComparison,
    PromotionOutcome,
    PromotionResult,
    RetrainingResult,
    decide_promotion,
    get_earliest_test_day,
    store_challenger,
)
from flarecast_ops.models.registry import (
    compute_model_digest,
    find_serving_model,
    write_shipped_model,
)
from flarecast_ops.models.repository import ModelRecord, UnsavedModel
from flarecast_ops.models.training import InsufficientTrainingDataError
from flarecast_ops.nowcasting import training
from flarecast_ops.nowcasting.cases import assign_flare_groups
from flarecast_ops.nowcasting.dataset import load_labeled_cases
from flarecast_ops.nowcasting.model import NowcastModel
from flarecast_ops.nowcasting.nowcast import HORIZON
from flarecast_ops.nowcasting.registry import load_nowcast_model, register_shipped_nowcast_model
from flarecast_ops.nowcasting.training import LabeledCases, require_flares, train_nowcast_model

#: All counts are of flares of M1 or more.
MIN_TEST_FLARES = 15
#: A challenger needs this many flares to train on, or half the champion's.
MIN_CHALLENGER_FLARES = 200
#: With this fraction of the champion's flares, a challenger counts as an update.
_MIN_UPDATE_FLARE_FRACTION = 0.9


def retrain_nowcast_model(
    database: Database, until: pd.Timestamp, now: pd.Timestamp
) -> RetrainingResult:
    """Train on the flux before `until`, and decide which nowcast model serves from then.

    Raises:
        InsufficientTrainingDataError: There are too few flares, and no model serves `until`.
    """
    with database.acquire_job_lock("train"):
        register_shipped_nowcast_model(database)
        with database.read_transaction() as session:
            serving = find_serving_model(session, until, "nowcast")
        try:
            history = load_labeled_cases(database, until)
            promotion = evaluate_nowcast_challenger(database, history, until, serving)
            challenger = build_nowcast_model(history, until, now).model_copy(
                update={
                    "status": "promoted" if promotion.passed else "rejected",
                    "reason": promotion.reason,
                }
            )
        except InsufficientTrainingDataError as error:
            if serving is None:
                raise
            return RetrainingResult(serving, None, f"Kept model {serving.id}. {error}")
        challenger.scores.update(promotion.scores)
        return store_challenger(database, challenger, serving, until)


def evaluate_nowcast_challenger(
    database: Database, history: LabeledCases, until: pd.Timestamp, champion: ModelRecord | None
) -> PromotionResult:
    """Test whether a model trained on `history` before `until` should replace `champion`.

    The test set is the later half of the days that the champion has not seen, or all of them if that
    half has too few flares. The challenger trains on the days before it.

    Raises:
        InsufficientTrainingDataError: The challenger has too few flares to train on.
    """
    if champion is None:
        return PromotionResult(PromotionOutcome.PASSED, "Promoted: no other model served that day.")
    history, champion_flare_count = history.select_range(None, until), champion.scores["flares"]
    require_flares(history, min(MIN_CHALLENGER_FLARES, champion_flare_count // 2))
    with database.read_transaction() as session:
        first_day = get_earliest_test_day(session, champion, until)
        champion_model = load_nowcast_model(session, champion)
    middle_day = (first_day + (until - first_day) / 2).floor("D")
    if history.select_range(middle_day, until).flare_count >= MIN_TEST_FLARES:
        first_day = middle_day
    test_cases = history.select_range(first_day, until)
    if test_cases.flare_count < MIN_TEST_FLARES:
        return PromotionResult(
            PromotionOutcome.INSUFFICIENT_TEST_DATA,
            f"Not promoted: a test against model {champion.id} needs {MIN_TEST_FLARES} new flares "
            f"of M1 or more; found {test_cases.flare_count}.",
        )

    challenger = train_nowcast_model(history.select_range(None, first_day))
    errors = _compute_case_errors(challenger, test_cases)
    champion_errors = _compute_case_errors(champion_model, test_cases)
    times = test_cases.minutes.index
    jackknife = GroupJackknife(np.tile(assign_flare_groups(times, HORIZON), 2))
    comparison = BrierComparison(
        float(compute_mean(errors)),
        float(compute_mean(champion_errors)),
        jackknife.estimate_interval(
            compute_mean(errors - champion_errors, sum_cases=jackknife.sum_cases)
        ),
        times[0],
        times[-1],
    )
    return decide_promotion(
        comparison,
        champion.id,
        is_update=history.flare_count >= _MIN_UPDATE_FLARE_FRACTION * champion_flare_count,
        description=f"training_flares={history.flare_count}",
    )


def _compute_case_errors(model: NowcastModel, cases: LabeledCases) -> FloatArray:
    """Compute each case's Brier score, averaged over the knots: for growth, and then for recovery."""
    errors = []
    for survival_model, values in (
        (model.predictor.growth, cases.growth),
        (model.predictor.recovery, cases.log_recovery),
    ):
        is_known = np.isfinite(values)
        curves = survival_model.predict(cases.features[is_known])
        events = values[is_known, np.newaxis] >= curves.knots
        errors.append(np.full(len(values), np.nan))
        errors[-1][is_known] = ((expit(curves.log_odds) - events) ** 2).mean(axis=1)
    return np.concatenate(errors)


def build_nowcast_model(
    history: LabeledCases, until: pd.Timestamp, now: pd.Timestamp
) -> UnsavedModel:
    """Train on `history` before `until`. The caller sets the status and the reason."""
    cases = history.select_range(None, until)
    body = train_nowcast_model(cases).model_dump(mode="json")
    trained_until = min(until, (cases.minutes.index[-1] + HORIZON).floor("D") + DAY)
    return UnsavedModel(
        product="nowcast",
        digest=compute_model_digest(body),
        recipe="operational",
        origin="trained",
        status="rejected",
        reason="",
        flux_scale="true",
        data_from=cases.minutes.index[0].floor("D"),
        trained_until=trained_until,
        data_until=trained_until,
        created_at=now,
        settings=training.BOOSTING_PARAMETERS | {"rounds": training.ROUND_COUNT},
        scores={"flares": cases.flare_count, "minutes": len(cases.minutes)},
        body=body,
    )


def build_shipped_nowcast_model(database: Database, path: Path, now: pd.Timestamp) -> UnsavedModel:
    """Train on all the flux, and write the model to `path`.

    Like the shipped forecast model, it serves from a day after the end of its data.

    Raises:
        UsageError: The database is simulated, or has too few flares.
    """
    if database.simulated:
        raise UsageError("The shipped model must be built from real data.")
    until = now.floor("D")
    model = build_nowcast_model(load_labeled_cases(database, until), until, now)
    model = model.model_copy(
        update={
            "origin": "shipped",
            "status": "promoted",
            "reason": "Shipped with flarecast-ops.",
            "created_at": model.trained_until,
            "data_until": model.trained_until + DAY,
        }
    )
    write_shipped_model(model, path)
    return model
