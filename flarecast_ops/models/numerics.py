"""Feature scaling and logistic regression, shared by the models."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import expit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.models.serialization import SerializedModel

_MAX_Z_SCORE = 6
_MAX_NEWTON_ITERATIONS = 50
_GRAM_BATCH_SIZE = 2048


class FeatureScaler(SerializedModel):
    """A z-score scaler that imputes missing values with the training mean.

    scikit-learn's `StandardScaler` has no JSON form, rejects an empty column list, and divides by
    the population standard deviation, which would change the probabilities of every new model.
    """

    columns: list[str]
    mean: list[float]
    #: The sample standard deviation, or 1 for a constant column.
    scale: list[float] = Field(alias="spread")

    @classmethod
    def fit(cls, cases: pd.DataFrame, columns: list[str]) -> Self:
        features = cases[columns].astype(float)
        mean, scale = features.mean().fillna(0), features.std().fillna(0)
        is_constant = scale <= 1e-9 * mean.abs()
        return cls(columns=columns, mean=mean.tolist(), scale=scale.mask(is_constant, 1).tolist())

    def transform(self, cases: pd.DataFrame) -> FloatArray:
        return np.nan_to_num((cases[self.columns].to_numpy(float) - self.mean) / self.scale)

    def transform_clipped(self, cases: pd.DataFrame) -> FloatArray:
        """Compute z-scores clipped to ±6, so that one outlier cannot dominate a linear model."""
        return self.transform(cases).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def fit_offset_logistic(
    design: FloatArray, labels: FloatArray, offset: FloatArray, penalty: ArrayLike
) -> FloatArray:
    """Fit a ridge logistic regression whose log-odds add to `offset`, and return its weights.

    scikit-learn's `LogisticRegression` supports neither an offset nor a penalty per weight.
    """
    identity = np.eye(design.shape[1])
    return fit_multioutput_logistic(design, identity[None], labels[None], offset[None], penalty)


def fit_multioutput_logistic(
    design: FloatArray,
    weight_maps: FloatArray,
    labels: FloatArray,
    offset: FloatArray,
    penalty: ArrayLike,
) -> FloatArray:
    """Fit one weight vector to several binary outputs of the same rows, by Newton's method.

    Output i has the log-odds `offset[i] + design @ weight_maps[i] @ weights`. The design matrix is
    not repeated for each output, which saves most of the time and memory.

    Args:
        design: The design matrix, by row and column.
        weight_maps: For each output, the matrix that maps the weights to column coefficients.
        labels: 1 or 0, by output and row.
        offset: Log-odds, by output and row.
        penalty: The L2 penalty: a scalar, or one value per weight.
    """
    weights = np.zeros(weight_maps.shape[2])
    ridge = np.broadcast_to(np.asarray(penalty, dtype=float), weights.shape)

    def compute_log_odds(candidate: FloatArray) -> FloatArray:
        return offset + (weight_maps @ candidate) @ design.T

    def compute_loss(candidate: FloatArray) -> float:
        log_odds = compute_log_odds(candidate)
        log_loss = (np.logaddexp(0, log_odds) - labels * log_odds).sum()
        return float(log_loss + ridge @ candidate**2 / 2)

    loss = compute_loss(weights)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        gradient, hessian = ridge * weights, np.diag(ridge)
        probabilities = expit(compute_log_odds(weights))
        for weight_map, probability, label in zip(weight_maps, probabilities, labels, strict=True):
            gradient += (probability - label) @ design @ weight_map
            gram = _compute_weighted_gram(design, probability * (1 - probability))
            hessian += weight_map.T @ gram @ weight_map
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-3:
            break
        while (next_loss := compute_loss(weights - step)) > loss:
            step /= 2
        weights, loss = weights - step, next_loss
    return weights


def _compute_weighted_gram(design: FloatArray, row_weights: FloatArray) -> FloatArray:
    """Compute designᵀ · diag(row_weights) · design, in batches that fit the CPU cache."""
    gram, root_weights = np.zeros((design.shape[1],) * 2), np.sqrt(row_weights)[:, None]
    for start in range(0, len(design), _GRAM_BATCH_SIZE):
        batch = slice(start, start + _GRAM_BATCH_SIZE)
        weighted = design[batch] * root_weights[batch]
        gram += weighted.T @ weighted
    return gram
