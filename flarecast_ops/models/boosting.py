"""Deterministic LightGBM training, and prediction from a model in LightGBM's text format."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from flarecast_ops.core.arrays import FloatArray

# LightGBM is imported on first use: many commands import this package and never run a model.
if TYPE_CHECKING:
    import lightgbm

#: One thread per fit: callers run fits in parallel, which also performs well on a loaded machine.
DETERMINISTIC_PARAMETERS: dict[str, Any] = {
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "seed": 0,
    "verbose": -1,
}
_BINNING_LOCK = threading.Lock()


def fit_trees(
    build_features: Callable[[], FloatArray],
    labels: FloatArray,
    offset: FloatArray,
    parameters: dict[str, Any],
    round_count: int,
    weights: FloatArray | None = None,
) -> str:
    """Fit trees whose log-odds add to `offset`, and return LightGBM's model text.

    `build_features` returns the feature matrix, without NaN. That matrix is the largest allocation
    in training, so it is built for one fit at a time and freed once LightGBM has binned it.
    """
    import lightgbm

    parameters = parameters | DETERMINISTIC_PARAMETERS | {"objective": "binary"}
    with _BINNING_LOCK:
        pa.system_memory_pool().release_unused()  # malloc retains memory that earlier fits freed
        dataset = lightgbm.Dataset(
            build_features(), labels, weight=weights, init_score=offset, params=parameters
        ).construct()
    return lightgbm.train(parameters, dataset, round_count).model_to_string()


def predict_tree_log_odds(model_text: str, features: FloatArray) -> FloatArray:
    return np.asarray(_load_booster(model_text).predict(features, raw_score=True, num_threads=1))


def predict_in_passes(model_text: str, features: FloatArray, trees_per_pass: int) -> FloatArray:
    """Compute `predict_tree_log_odds`, applying `trees_per_pass` trees to all rows at a time."""
    booster, features = _load_booster(model_text), np.ascontiguousarray(features)
    log_odds = np.zeros(len(features))
    for first_tree in range(0, booster.num_trees(), trees_per_pass):
        log_odds += np.asarray(
            booster.predict(features, first_tree, trees_per_pass, raw_score=True, num_threads=1)
        )
    return log_odds


def compute_tree_contributions(model_text: str, features: FloatArray) -> FloatArray:
    """Compute SHAP values in log-odds, by row and feature, without the bias term.

    This takes about 35 times as long as a prediction, so call it only for rows that are stored.
    """
    contributions = _load_booster(model_text).predict(features, pred_contrib=True, num_threads=1)
    return np.asarray(contributions)[:, :-1]


@lru_cache(maxsize=8)
def _load_booster(model_text: str) -> "lightgbm.Booster":
    """Parse a model once. The paper recipe's is up to 1,000 trees of 146 leaves."""
    import lightgbm

    return lightgbm.Booster(model_str=model_text)
