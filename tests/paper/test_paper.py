"""The paper's samples, its experiments, and the `paper` command."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
from typer.testing import CliRunner

from flarecast_ops.cli import verification
from flarecast_ops.core.metrics import compute_contingency_by_threshold
from flarecast_ops.core.solar import LORENTZ_KEYWORDS
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.models import paper_recipe
from flarecast_ops.models.paper_recipe import FocalLossClassifier, PaperHyperparameters
from flarecast_ops.paper import study
from flarecast_ops.paper.samples import DATASETS, SplitDates, load_samples
from flarecast_ops.paper.study import rank_features, search_hyperparameters
from tests.support.helpers import run_sql

SPLIT_OPTIONS = {
    "--train-from": "2021-01-01",
    "--validate-from": "2021-07-01",
    "--test-from": "2021-11-01",
    "--test-until": "2022-03-01",
}
SPLIT = SplitDates(*map(to_utc, SPLIT_OPTIONS.values()))


@pytest.fixture
def samples(replayed):
    with replayed.read_transaction() as session:
        return load_samples(session, SPLIT)


def select_top_features(samples):
    return rank_features(samples.split_dataset("C24").training, samples.features).index[:3].tolist()


def test_no_window_overlaps_next_partition(samples):
    training, validation, test = samples.split_dataset("C24")
    assert training["as_of"].max() + DAY <= SPLIT.validation <= validation["as_of"].min()
    assert validation["as_of"].max() + DAY <= SPLIT.test <= test["as_of"].min()


def test_window_length_increases_with_period_duration(samples):
    periods = samples.periods.assign(duration=samples.periods["end"] - samples.periods["start"])
    log_spaced_hours = [6, 7, 8, 9, 10, 11, 13, 14, 16, 19, 21, 24]
    assert periods.sort_values("duration")["hours"].tolist() == log_spaced_hours


def test_varying_window_events_are_proper_subset_of_24_hour_events(samples):
    varying_events = samples.split_dataset("Cvar").training["event"]
    daily_events = samples.split_dataset("C24").training["event"]
    assert (varying_events <= daily_events).all()
    assert varying_events.sum() < daily_events.sum()


def test_labels_match_flares_of_patch_regions(samples, sun):
    m_flares = sun.flares[sun.flares["goes_class"].str.match("[MX]")]
    test = samples.split_dataset("M24").test.merge(samples.patch_regions).iloc[::7]
    assert test["event"].any()
    for row in test.itertuples():
        start_times = m_flares.loc[m_flares["noaa_ar"] == row.noaa_ar, "start_time"]
        assert row.event == start_times.between(row.as_of, row.as_of + DAY, inclusive="left").any()


def test_noise_features_are_not_ranked_highest(samples):
    simulated_noise_features = {"meanjzd", "meanalp"}
    assert simulated_noise_features.isdisjoint(select_top_features(samples))


def test_search_replaces_overregularized_defaults(samples):
    defaults = PaperHyperparameters(lambda_l1=1e9, max_rounds=5)
    with ThreadPoolExecutor(2) as pool:
        best = search_hyperparameters(
            samples.split_dataset("C24"), select_top_features(samples), defaults, 2, pool
        )
    assert best.lambda_l1 <= 1


def test_decision_threshold_maximizes_training_tss(samples):
    training, validation, _ = samples.split_dataset("C24")
    classifier, _ = FocalLossClassifier.fit(
        training, validation, select_top_features(samples), PaperHyperparameters(max_rounds=30)
    )
    thresholds, table = compute_contingency_by_threshold(
        classifier.predict_scores(training), training["event"].to_numpy(float)
    )
    assert table.tss[thresholds == classifier.decision_threshold] == table.tss.max() > 0.3


def test_paper_command_writes_scores_and_figures(replayed, tmp_path, monkeypatch):
    few_rounds = partial(PaperHyperparameters, max_rounds=10, num_leaves=8)
    monkeypatch.setattr(paper_recipe, "PaperHyperparameters", few_rounds)
    monkeypatch.setattr(study, "FEATURE_COUNTS", (study.TOP_FEATURE_COUNT,))
    monkeypatch.delitem(DATASETS, "Cvar")
    missing_keyword, *present_keywords = LORENTZ_KEYWORDS
    assignments = ", ".join(f"{keyword} = totpot / usflux" for keyword in present_keywords)
    run_sql(replayed, f"UPDATE sharp SET {assignments}")

    arguments = ["paper", "--out", str(tmp_path), *itertools.chain(*SPLIT_OPTIONS.items())]
    stdout = CliRunner().invoke(verification.app, arguments, catch_exceptions=False).stdout

    assert "36 of 37" in stdout
    assert missing_keyword.upper() in stdout
    scores = pd.read_csv(tmp_path / "scores.csv").set_index(["dataset", "features"])
    datasets, feature_sets = ("C24", "M24"), ("sharp", "all", "top5", "operational")
    assert set(scores.index) == set(itertools.product(datasets, feature_sets))
    assert (scores.loc["C24", "tss_low"] > 0.2).all()
    assert scores.loc[("C24", "operational"), "bss"] > 0.2
    figures_per_dataset, shared_figure_count = 6, 2
    figure_count = (tmp_path / "index.html").read_text().count("data:image/png")
    assert figure_count == figures_per_dataset * len(datasets) + shared_figure_count
