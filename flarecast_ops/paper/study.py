"""The paper's experiments. The test partition is used only for the final scores."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.feature_selection import f_classif
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import ParameterSampler
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.jackknife import Estimate, GroupJackknife
from flarecast_ops.core.metrics import compute_brier_skill, compute_contingency_by_threshold
from flarecast_ops.db.database import Database
from flarecast_ops.models.paper_recipe import FocalLossClassifier, PaperHyperparameters
from flarecast_ops.paper.operational import (
    calibrate_operational_model,
    fit_operational_model,
    load_operational_features,
)
from flarecast_ops.paper.samples import (
    DATASETS,
    PaperSamples,
    Partitions,
    SplitDates,
    load_samples,
)
from flarecast_ops.progress import track_progress
from flarecast_ops.verification.scoring import estimate_skill, score_warnings

#: The numbers of top-ranked features on the score curve. Its last point uses all features.
FEATURE_COUNTS = (1, 2, 3, 5, 8, 15)
TOP_FEATURE_COUNT = 5
#: `stats.uniform(loc, scale)` is uniform on [loc, loc + scale].
_SEARCH_SPACE = {
    "bagging_fraction": stats.uniform(0.05, 0.95),
    "learning_rate": stats.uniform(1e-4, 0.1 - 1e-4),
    "num_leaves": stats.randint(16, 257),
    "lambda_l1": stats.uniform(0, 1),
    "lambda_l2": stats.uniform(0, 1),
    "ratio": stats.uniform(0.1, 0.8),
    "alpha": stats.uniform(0.1, 0.8),
    "gamma": stats.uniform(0, 5),
}


@dataclass(frozen=True)
class ExperimentResult:
    """The scores of one model on one data set's test partition."""

    decision_threshold: float
    scores: dict[str, Estimate]
    #: Rows are observations and columns are forecasts, with non-events first.
    confusion_matrix: np.ndarray
    #: Candidate decision thresholds, and the training TSS at each.
    training_curve: tuple[FloatArray, FloatArray] | None = None


@dataclass(frozen=True)
class DatasetResults:
    hyperparameters: PaperHyperparameters
    #: ANOVA F on the training partition, in descending order.
    ranking: pd.Series
    #: Keys: "sharp", "all", "top5" and "operational".
    by_feature_set: dict[str, ExperimentResult]
    by_feature_count: dict[int, ExperimentResult]


@dataclass(frozen=True)
class Study:
    split: SplitDates
    trial_count: int
    samples: PaperSamples
    results: dict[str, DatasetResults]


def run_study(
    database: Database, split: SplitDates, defaults: PaperHyperparameters, trial_count: int = 0
) -> Study:
    """Train and test the paper's method and the operational method on each data set.

    Args:
        defaults: The hyperparameters to use unless a search trial has a higher validation TSS.
        trial_count: The number of random search trials for each data set.
    """
    with database.read_transaction() as session:
        samples = load_samples(session, split)
        operational_features = load_operational_features(session, samples)
    features = samples.features
    partitions = {dataset: samples.split_dataset(dataset) for dataset in DATASETS}
    rankings = {
        dataset: rank_features(partitions[dataset].training, features) for dataset in DATASETS
    }
    feature_counts = [*(count for count in FEATURE_COUNTS if count < len(features)), len(features)]

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        try:
            hyperparameters = {
                dataset: search_hyperparameters(
                    partitions[dataset], features, defaults, trial_count, pool
                )
                for dataset in DATASETS
            }
            operational_log_odds = pool.submit(fit_operational_model, operational_features)
            futures = {}
            for dataset in DATASETS:
                feature_sets: dict[str | int, list[str]] = {"sharp": samples.keywords}
                for count in feature_counts:
                    feature_sets[count] = rankings[dataset].index[:count].tolist()
                for feature_set, columns in feature_sets.items():
                    futures[dataset, feature_set] = pool.submit(
                        _run_experiment, partitions[dataset], columns, hyperparameters[dataset]
                    )
            experiments = {
                key: futures[key].result()
                for key in track_progress(futures, "Training", lambda key: key[0])
            }
        finally:
            pool.shutdown(cancel_futures=True)

    results = {}
    for dataset in DATASETS:
        probability, decision_threshold = calibrate_operational_model(
            samples, dataset, operational_log_odds.result()
        )
        by_feature_set = {
            "sharp": experiments[dataset, "sharp"],
            "all": experiments[dataset, len(features)],
            "top5": experiments[dataset, TOP_FEATURE_COUNT],
            "operational": _score_predictions(
                partitions[dataset].test, probability, decision_threshold
            ),
        }
        by_feature_count = {count: experiments[dataset, count] for count in feature_counts}
        results[dataset] = DatasetResults(
            hyperparameters[dataset], rankings[dataset], by_feature_set, by_feature_count
        )
    return Study(split, trial_count, samples, results)


def rank_features(training: pd.DataFrame, features: list[str]) -> pd.Series:
    """Return each feature's ANOVA F in descending order. A constant feature scores 0."""
    varying_features = [name for name in features if training[name].nunique() > 1]
    z_scores = StandardScaler().fit_transform(training[varying_features])
    f_scores, _ = f_classif(z_scores, training["event"])
    ranking = pd.Series(f_scores, index=varying_features).reindex(features).fillna(0)
    return ranking.sort_values(ascending=False, kind="stable")


def search_hyperparameters(
    partitions: Partitions,
    columns: list[str],
    defaults: PaperHyperparameters,
    trial_count: int,
    pool: ThreadPoolExecutor,
) -> PaperHyperparameters:
    """Return the best by validation TSS of `defaults` and `trial_count` uniform random samples."""
    if not trial_count:
        return defaults
    training, validation, _ = partitions
    sampler = ParameterSampler(_SEARCH_SPACE, trial_count, random_state=defaults.seed)
    candidates = [defaults, *(replace(defaults, **parameters) for parameters in sampler)]

    def compute_validation_tss(candidate: PaperHyperparameters) -> float:
        classifier, _ = FocalLossClassifier.fit(training, validation, columns, candidate)
        predictions = classifier.predict_scores(validation)
        result = _score_predictions(validation, predictions, classifier.decision_threshold)
        return result.scores["tss"].value

    futures = [pool.submit(compute_validation_tss, candidate) for candidate in candidates]
    scores = [future.result() for future in track_progress(futures, "Searching", lambda _: "trial")]
    return candidates[int(np.argmax(np.nan_to_num(scores, nan=-1)))]


def _run_experiment(
    partitions: Partitions, columns: list[str], hyperparameters: PaperHyperparameters
) -> ExperimentResult:
    training, validation, test = partitions
    classifier, training_scores = FocalLossClassifier.fit(
        training, validation, columns, hyperparameters
    )
    events = training["event"].to_numpy(float)
    thresholds, table = compute_contingency_by_threshold(training_scores, events)
    result = _score_predictions(
        test, classifier.predict_scores(test), classifier.decision_threshold
    )
    return replace(result, training_curve=(thresholds, table.tss))


def _score_predictions(
    samples: pd.DataFrame, predictions: FloatArray, decision_threshold: float
) -> ExperimentResult:
    events = samples["event"].to_numpy(float)
    warnings = (predictions >= decision_threshold).astype(float)
    jackknife = GroupJackknife(samples["harpnum"].to_numpy(int))
    scores = score_warnings(jackknife, warnings, events)
    skill_replicates = compute_brier_skill(predictions, events, sum_cases=jackknife.sum_cases)
    scores["bss"] = estimate_skill(jackknife, skill_replicates, events)
    matrix = confusion_matrix(events, warnings, labels=[0, 1])
    return ExperimentResult(decision_threshold, scores, matrix)
