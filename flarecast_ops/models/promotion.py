"""The champion/challenger test, shared by the live service and replays, and retraining.

A challenger is trained on the earlier days, and compared with the champion on the latest days. If
it passes, it is retrained on all the days, and that model serves.
"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import Estimate, GroupJackknife
from flarecast_ops.core.metrics import compute_mean
from flarecast_ops.core.products import WINDOW_24H, TargetGrid
from flarecast_ops.core.solar import COMMON_THRESHOLDS
from flarecast_ops.core.time import to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.features.history_table import rebuild_history_if_requested
from flarecast_ops.features.spec import Cases, compute_labels
from flarecast_ops.models.config import RecipeName, TrainingConfig
from flarecast_ops.models.flare_model import FlareModel
from flarecast_ops.models.registry import (
    find_serving_model,
    load_model,
    register_shipped_model,
    require_serving_model,
    serialize_model,
)
from flarecast_ops.models.repository import (
    ModelRecord,
    UnsavedModel,
    add_model,
    find_newest_model,
    update_model_status,
)
from flarecast_ops.models.training import (
    InsufficientTrainingDataError,
    get_event_times,
    load_training_cases,
    select_labeled_cases,
    train_model,
)

#: The test set is trimmed once it has this many days, and this many region-days with ≥M.
TARGET_TEST_DAYS = 90
TARGET_TEST_EVENTS = 30
#: The minimum test set, in days and in region-days with ≥C.
MIN_TEST_DAYS = 15
MIN_TEST_EVENTS = 30
#: A challenger needs this many region-days with ≥M to train on, or half the champion's.
MIN_CHALLENGER_EVENTS = 200
#: With this fraction of the champion's ≥M region-days, the same recipe counts as an update.
_MIN_UPDATE_EVENT_FRACTION = 0.9
#: The jackknife's block length. Consecutive days are correlated.
_JACKKNIFE_BLOCK_DAYS = 3


@dataclass(frozen=True)
class Champion:
    """The serving model, as the promotion test needs it."""

    id: int
    model: FlareModel
    recipe: str
    #: The number of region-days with ≥M in its training data.
    event_count: int
    #: The first day that may be in the test set.
    earliest_test_day: pd.Timestamp


def load_champion(session: Session, record: ModelRecord) -> Champion:
    return Champion(
        id=record.id,
        model=load_model(session, record.id),
        recipe=record.recipe,
        event_count=record.scores["events"]["M"],
        earliest_test_day=to_utc(record.trained_until),
    )


class PromotionOutcome(Enum):
    PASSED = auto()
    INSUFFICIENT_TEST_DATA = auto()
    SIGNIFICANTLY_WORSE = auto()
    NOT_SIGNIFICANTLY_BETTER = auto()


@dataclass(frozen=True)
class PromotionResult:
    outcome: PromotionOutcome
    #: The explanation for operators, stored in `model.reason`.
    reason: str
    #: The test's scores, merged into `model.scores`.
    scores: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.outcome is PromotionOutcome.PASSED


class BrierComparison(NamedTuple):
    """The scores of a challenger and the champion on a test set, from `first_day` to `last_day`."""

    brier: float
    champion_brier: float
    difference: Estimate
    first_day: pd.Timestamp
    last_day: pd.Timestamp


def evaluate_challenger(
    history: Cases, until: pd.Timestamp, config: TrainingConfig, champion: Champion | None
) -> PromotionResult:
    """Test whether a model trained with `config` on data before `until` should replace `champion`.

    An update of the champion passes unless it is significantly worse. Any other challenger must be
    significantly better.

    Raises:
        InsufficientTrainingDataError: If the challenger has too few training events.
    """
    if champion is None:
        return PromotionResult(PromotionOutcome.PASSED, "Promoted: no other model served that day.")
    event_count = len(get_event_times(select_labeled_cases(history, until), "M"))
    if event_count < (min_event_count := min(MIN_CHALLENGER_EVENTS, champion.event_count // 2)):
        raise InsufficientTrainingDataError(
            f"A challenger needs {min_event_count} region-days with ≥M to train on; "
            f"found {event_count}."
        )
    test_cases = _select_test_cases(
        select_labeled_cases(history, until, since=champion.earliest_test_day)
    )
    if not _has_enough_test_data(test_cases):
        return PromotionResult(
            PromotionOutcome.INSUFFICIENT_TEST_DATA,
            f"Not promoted: a test against model {champion.id} needs {MIN_TEST_DAYS} new days and "
            f"{MIN_TEST_EVENTS} region-days with ≥C; found {len(test_cases.disk)} and "
            f"{len(get_event_times(test_cases, 'C'))}.",
        )

    first_day, last_day = test_cases.as_of_times[[0, -1]]
    # Every test day has a flare catalog, so the challenger needs no fallback models.
    test_config = replace(config, without_flares=False)
    challenger = train_model(history, first_day, test_config, champion.model).model
    brier, champion_brier, difference = _compare_brier_scores(
        challenger, champion.model, test_cases
    )
    is_update = (
        config.recipe == champion.recipe
        and event_count >= _MIN_UPDATE_EVENT_FRACTION * champion.event_count
    )
    return decide_promotion(
        BrierComparison(brier, champion_brier, difference, first_day, last_day),
        champion.id,
        is_update=is_update,
        description=f"recipe={config.recipe}, training_events={event_count}",
    )


def decide_promotion(
    comparison: BrierComparison, champion_id: int, *, is_update: bool, description: str
) -> PromotionResult:
    """Pass an update unless it is significantly worse, and another challenger if significantly better.

    `description` states why the challenger is not an update.
    """
    brier, champion_brier, difference, first_day, last_day = comparison
    if (difference.low <= 0) if is_update else (difference.high < 0):
        outcome, decision = PromotionOutcome.PASSED, "Promoted"
    elif is_update:
        outcome = PromotionOutcome.SIGNIFICANTLY_WORSE
        decision = "Not promoted (the 95% lower bound of the Brier difference is above 0)"
    else:
        outcome = PromotionOutcome.NOT_SIGNIFICANTLY_BETTER
        decision = (
            f"Not promoted ({description}: the 95% upper "
            "bound of the Brier difference must be below 0)"
        )
    return PromotionResult(
        outcome,
        f"{decision}: Brier score {brier:.5f} against {champion_brier:.5f} for model {champion_id} "
        f"(difference {difference.low:+.5f} to {difference.high:+.5f}), on {first_day:%Y-%m-%d} "
        f"to {last_day:%Y-%m-%d}.",
        {"promotion": {"against": champion_id, "brier": brier, "their_brier": champion_brier}},
    )


def _has_enough_test_data(cases: Cases) -> bool:
    return len(cases.disk) >= MIN_TEST_DAYS and len(get_event_times(cases, "C")) >= MIN_TEST_EVENTS


def _select_test_cases(candidates: Cases) -> Cases:
    """Select the latest days of `candidates`.

    The earlier half is reserved for training the challenger, unless that leaves too little test data.
    """
    if not _has_enough_test_data(candidates):
        return candidates
    days, event_times = candidates.as_of_times, get_event_times(candidates, "M")
    first_day = days[len(days) // 2]
    if len(days) >= TARGET_TEST_DAYS and len(event_times) >= TARGET_TEST_EVENTS:
        target_start = min(days[-TARGET_TEST_DAYS], event_times.iloc[-TARGET_TEST_EVENTS])
        first_day = max(first_day, target_start)
    latest_cases = candidates.select_time_range(first_day, days[-1])
    return latest_cases if _has_enough_test_data(latest_cases) else candidates


def _compare_brier_scores(
    challenger: FlareModel, champion: FlareModel, cases: Cases
) -> tuple[float, float, Estimate]:
    """Compute both Brier scores, and a paired 95% interval for challenger minus champion."""
    challenger_errors = _compute_case_errors(challenger, cases)
    champion_errors = _compute_case_errors(champion, cases)
    day_indices = np.concatenate([cases.disk_row_indices, np.arange(len(cases.disk))])
    jackknife = GroupJackknife(day_indices // _JACKKNIFE_BLOCK_DAYS)
    difference = jackknife.estimate_interval(
        compute_mean(challenger_errors - champion_errors, sum_cases=jackknife.sum_cases)
    )
    return float(challenger_errors.mean()), float(champion_errors.mean()), difference


def _compute_case_errors(model: FlareModel, cases: Cases) -> FloatArray:
    """Compute each case's mean squared error over ≥C, ≥M and ≥X in 24 h: regions, then the disk."""

    def compute_errors(
        probabilities: FloatArray, scope_cases: pd.DataFrame, grid: TargetGrid
    ) -> FloatArray:
        squared_errors = (probabilities - compute_labels(scope_cases, grid)) ** 2
        targets = [grid.get_target_index(threshold, WINDOW_24H) for threshold in COMMON_THRESHOLDS]
        return np.mean([squared_errors[:, *target] for target in targets], axis=0)

    prediction = model.predict(cases)
    return np.concatenate(
        [
            compute_errors(prediction.regions, cases.regions, model.grids.region),
            compute_errors(prediction.disk, cases.disk, model.grids.disk),
        ]
    )


@dataclass(frozen=True)
class RetrainingResult:
    #: The model that serves from the cutoff day.
    serving: ModelRecord
    #: The newly trained model, promoted or rejected; None if there is no new one.
    challenger: ModelRecord | None
    reason: str


def retrain_model(
    database: Database, until: pd.Timestamp, now: pd.Timestamp, recipe: RecipeName = "operational"
) -> RetrainingResult:
    """Train on the data before `until`, and decide which model serves from then.

    A model that fails the test is stored as rejected, so that it can be promoted manually.

    Raises:
        InsufficientTrainingDataError: If there is too little data, and no model serves `until`.
    """
    config = TrainingConfig(recipe)
    with database.acquire_job_lock("train"):
        with database.write_transaction() as session:
            register_shipped_model(session)
            rebuild_history_if_requested(session)
            serving = find_serving_model(session, until)
            champion = _load_live_champion(session, serving, until) if serving else None
        try:
            with database.read_transaction() as session:
                # Filtered here, so that only one copy of the cases is in memory during training.
                history = select_labeled_cases(load_training_cases(session, until), until)
            promotion = evaluate_challenger(history, until, config, champion)
            training_result = train_model(
                history, until, config, champion.model if champion else None
            )
        except InsufficientTrainingDataError as error:
            if serving is None:
                raise
            return RetrainingResult(serving, None, f"Kept model {serving.id}. {error}")
        new_model = serialize_model(
            training_result,
            flux_scale=database.flux_scale,
            created_at=now,
            origin="trained",
            status="promoted" if promotion.passed else "rejected",
            reason=promotion.reason,
            extra_scores=promotion.scores,
        )
        return store_challenger(database, new_model, serving, until)


def store_challenger(
    database: Database, challenger: UnsavedModel, serving: ModelRecord | None, until: pd.Timestamp
) -> RetrainingResult:
    """Store a tested `challenger`, unless it reproduces the `serving` or a rolled-back model."""
    if serving and challenger.digest == serving.digest:
        reason = f"Kept model {serving.id}: training produced an identical model."
        return RetrainingResult(serving, None, reason)
    with database.write_transaction() as session:
        record = add_model(session, challenger)
        if record.status == "rejected":  # an earlier test may have stored the same model
            record = update_model_status(session, record.id, challenger.status, challenger.reason)
        serving = require_serving_model(session, until, challenger.product)
    if record.status == "retired":
        reason = f"Kept model {serving.id}: training reproduced the rolled-back model {record.id}."
        return RetrainingResult(serving, None, reason)
    return RetrainingResult(serving, record, record.reason)


def get_earliest_test_day(
    session: Session, serving: ModelRecord, until: pd.Timestamp
) -> pd.Timestamp:
    """Return the first day that neither trained `serving` nor promoted a model since retired."""
    retired = find_newest_model(session, "retired", until, serving.product)
    return to_utc(
        max(serving.trained_until, retired.data_until) if retired else serving.trained_until
    )


def _load_live_champion(session: Session, serving: ModelRecord, until: pd.Timestamp) -> Champion:
    earliest_test_day = get_earliest_test_day(session, serving, until)
    return replace(load_champion(session, serving), earliest_test_day=earliest_test_day)
