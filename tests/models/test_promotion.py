from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest

from flarecast_ops.core.jackknife import Estimate
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.models import paper_recipe, promotion
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.promotion import (
    Champion,
    PromotionOutcome,
    evaluate_challenger,
    retrain_model,
)
from flarecast_ops.models.registry import (
    find_serving_model,
    load_model,
    promote_model,
    require_serving_model,
    roll_back_model,
)
from flarecast_ops.models.training import (
    InsufficientTrainingDataError,
    get_event_times,
    select_labeled_cases,
    train_model,
)
from tests.support.helpers import (
    NOW,
    long_test,
    query_rows,
    query_scalar,
    run_cli,
    run_sql,
    store_batches,
    truncate_observations,
)

CUTOFF, END = to_utc("2021-11-01"), to_utc("2022-07-01")
FAST_CONFIG = TrainingConfig(rounds=0, without_flares=False)


@pytest.fixture(scope="module")
def champion(history):
    return Champion(
        id=1,
        model=train_model(history, CUTOFF, FAST_CONFIG).model,
        recipe="operational",
        event_count=len(get_event_times(select_labeled_cases(history, CUTOFF), "M")),
        earliest_test_day=CUTOFF,
    )


@pytest.fixture(scope="module")
def equal_champion(history, champion):
    """A champion with the challenger's own training days, so that their scores are equal."""
    cutoff = END - 28 * DAY
    model = train_model(history, cutoff, FAST_CONFIG).model
    return replace(champion, model=model, earliest_test_day=cutoff)


def find_model_id(database, origin):
    return query_scalar(database, f"SELECT min(id) FROM model WHERE origin = '{origin}'")


def find_serving_model_id(database, as_of):
    with database.read_transaction() as session:
        return find_serving_model(session, as_of).id


def test_update_passes_if_not_significantly_worse(history, champion):
    assert evaluate_challenger(history, END, FAST_CONFIG, champion).passed


def test_update_fails_if_significantly_worse(history, champion):
    config = replace(FAST_CONFIG, excluded_features=tuple(champion.model.columns - {"youth"}))
    result = evaluate_challenger(history, END, config, champion)
    assert result.outcome is PromotionOutcome.SIGNIFICANTLY_WORSE
    assert not result.passed


@pytest.mark.parametrize(
    ("champion_overrides", "expected_outcome"),
    [
        ({}, PromotionOutcome.PASSED),
        ({"recipe": "paper"}, PromotionOutcome.NOT_SIGNIFICANTLY_BETTER),
        ({"event_count": 300}, PromotionOutcome.NOT_SIGNIFICANTLY_BETTER),
    ],
    ids=["update", "other_recipe", "less_data"],
)
def test_equal_score_passes_only_for_update(
    history, equal_champion, monkeypatch, champion_overrides, expected_outcome
):
    monkeypatch.setattr(promotion, "MIN_CHALLENGER_EVENTS", 1)
    champion = replace(equal_champion, **champion_overrides)
    assert evaluate_challenger(history, END, FAST_CONFIG, champion).outcome is expected_outcome


@pytest.mark.parametrize(
    ("champion_recipe", "upper_bound", "expected_outcome"),
    [
        ("paper", 0.001, PromotionOutcome.NOT_SIGNIFICANTLY_BETTER),
        ("paper", -0.001, PromotionOutcome.PASSED),
        ("operational", 0.001, PromotionOutcome.PASSED),
    ],
)
def test_other_recipe_with_a_better_score_passes_only_if_its_interval_excludes_zero(
    history, champion, monkeypatch, champion_recipe, upper_bound, expected_outcome
):
    difference = Estimate(-0.004, low=-0.009, high=upper_bound)
    monkeypatch.setattr(promotion, "_compare_brier_scores", lambda *_: (0.046, 0.05, difference))
    champion = replace(champion, recipe=champion_recipe)
    assert evaluate_challenger(history, END, FAST_CONFIG, champion).outcome is expected_outcome


def test_test_days_follow_training_data_of_both_models(history, champion, monkeypatch):
    training_results = []

    def train_and_record(*arguments):
        training_results.append(train_model(*arguments))
        return training_results[-1]

    compare_scores = Mock(wraps=promotion._compare_brier_scores)
    monkeypatch.setattr(promotion, "train_model", train_and_record)
    monkeypatch.setattr(promotion, "_compare_brier_scores", compare_scores)
    evaluate_challenger(history, END, FAST_CONFIG, champion)
    *_, test_cases = compare_scores.call_args.args
    challenger_cutoff = training_results[0].trained_until
    assert champion.earliest_test_day + 90 * DAY < challenger_cutoff <= test_cases.as_of_times[0]


def test_challenger_fails_with_too_few_test_days(history, champion):
    result = evaluate_challenger(history, CUTOFF + 10 * DAY, FAST_CONFIG, champion)
    assert result.outcome is PromotionOutcome.INSUFFICIENT_TEST_DATA


def test_promoted_model_serves_from_cutoff_until_rolled_back(replayed):
    """One scenario, since each call of `retrain_model` trains twice."""
    previous_id = find_model_id(replayed, "trained")
    result = retrain_model(replayed, END, NOW)
    assert result.challenger.scores["promotion"]["against"] == previous_id
    assert result.serving.id == result.challenger.id != previous_id
    assert result.serving.trained_until == END
    assert find_serving_model_id(replayed, END - DAY) == previous_id
    assert find_serving_model_id(replayed, END) == result.serving.id

    with replayed.write_transaction() as session:
        roll_back_model(session, END)
    repeated_result = retrain_model(replayed, END, NOW)
    assert repeated_result.serving.id == previous_id
    assert repeated_result.challenger is None
    status_query = f"SELECT status FROM model WHERE id = {result.serving.id}"
    assert query_scalar(replayed, status_query) == "retired"


@long_test
def test_test_days_of_rolled_back_model_cannot_promote_similar_model(replayed):
    previous_id = find_model_id(replayed, "trained")
    assert retrain_model(replayed, END - 5 * DAY, NOW).challenger.status == "promoted"
    with replayed.write_transaction() as session:
        roll_back_model(session, END)
    result = retrain_model(replayed, END, NOW)
    assert result.serving.id == previous_id
    assert result.challenger.status == "rejected"


def test_models_list_marks_serving_model(replayed):
    (serving_line,) = [
        line for line in run_cli("models", "list").stdout.splitlines() if "*" in line
    ]
    assert "shipped" in serving_line


def test_models_rollback_serves_previous_model(replayed):
    trained_id = find_model_id(replayed, "trained")
    assert f"Model {trained_id}" in run_cli("models", "rollback").stdout
    assert find_serving_model_id(replayed, NOW) == trained_id


def test_models_rollback_fails_without_previous_model(replayed):
    run_sql(replayed, "UPDATE model SET status = 'rejected' WHERE origin = 'trained'")
    shipped_id = find_model_id(replayed, "shipped")
    assert f"model {shipped_id}" in run_cli("models", "rollback", expected_exit_code=2).stderr
    assert find_serving_model_id(replayed, NOW) == shipped_id


def test_models_promote_serves_rejected_model(replayed):
    run_sql(replayed, "UPDATE model SET status = 'rejected'")
    trained_id = find_model_id(replayed, "trained")
    assert f"model {trained_id}" in run_cli("models", "promote", trained_id).stdout
    assert find_serving_model_id(replayed, NOW) == trained_id


def test_new_database_keeps_shipped_model(database):
    store_batches(database, simulate_sun(NOW.floor("D") - 150 * DAY, NOW, sharp_every_hours=24))
    result = retrain_model(database, NOW.floor("D"), NOW)
    assert result.serving.origin == "shipped"
    assert result.challenger is None
    assert query_rows(database, "SELECT origin FROM model") == [("shipped",)]


def test_insufficient_history_without_serving_model_raises(database, sun):
    store_batches(database, truncate_observations(sun, to_utc("2021-01-20")))
    with pytest.raises(InsufficientTrainingDataError):
        retrain_model(database, CUTOFF, NOW)


def test_paper_recipe_model_can_be_evaluated_promoted_and_served(replayed, history, monkeypatch):
    few_rounds = partial(paper_recipe.PaperHyperparameters, max_rounds=10, num_leaves=8)
    monkeypatch.setattr(paper_recipe, "PaperHyperparameters", few_rounds)
    challenger = retrain_model(replayed, END, NOW, "paper").challenger
    assert challenger.recipe == "paper"
    assert 0 < challenger.scores["promotion"]["brier"] < 1
    with replayed.write_transaction() as session:
        promote_model(session, challenger.id, NOW)
        model = load_model(session, require_serving_model(session, END).id)
    c_event_rate = (history.regions["peak_next_24h"] >= 1e-6).mean()
    assert model.predict(history).regions[:, 0, 0].mean() == pytest.approx(c_event_rate, abs=0.07)
    assert issue_forecast(replayed, END, NOW).model_id == challenger.id
    learner = query_scalar(
        replayed, f"SELECT body #> '{{learners,0,learner}}' FROM model WHERE id = {challenger.id}"
    )
    assert learner["kind"] == "paper"
    assert learner["m"].keys() == {"scaler", "trees", "level"}
