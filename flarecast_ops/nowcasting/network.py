"""A small neural network: trained by scikit-learn, and stored as plain weights."""

import math
from typing import Self

import numpy as np
from pydantic import Field

from flarecast_ops.core.arrays import BoolArray, FloatArray
from flarecast_ops.models.serialization import SerializedModel

_HIDDEN_UNITS = 32
_BATCH_SIZE = 512
_LEARNING_RATE = 0.008
#: Training takes about this many steps, in whole passes over the cases.
_STEP_COUNT = 500
_MAX_PASS_COUNT = 25


class Network(SerializedModel):
    """One hidden ReLU layer, with an output in log-odds for each knot."""

    centers: list[float]
    scales: list[float]
    weights: list[list[list[float]]] = Field(default_factory=list)
    biases: list[list[float]] = Field(default_factory=list)

    @classmethod
    def fit(
        cls, features: FloatArray, labels: BoolArray, sample_weights: FloatArray, l2_penalty: float
    ) -> Self:
        """Fit to `labels`, by case and knot. `features` may hold NaN.

        The weights are the mean of those after each pass in the second half of training.
        """
        from sklearn.neural_network import MLPClassifier  # slow to load, and only training needs it

        present = np.ma.masked_invalid(features)
        network = cls(
            centers=present.mean(axis=0).filled(0).tolist(),
            scales=(present.std(axis=0).filled(1) + 1e-6).tolist(),
        )
        # Shuffled once, because scikit-learn's shuffling takes a third of the training time.
        order = np.random.default_rng(0).permutation(len(features))
        inputs = np.ascontiguousarray(network._standardize(features[order]), np.float32)
        labels, sample_weights = labels[order], sample_weights[order]
        batch_size = min(_BATCH_SIZE, len(inputs))
        classifier = MLPClassifier(
            (_HIDDEN_UNITS,),
            alpha=l2_penalty,
            batch_size=batch_size,
            learning_rate_init=_LEARNING_RATE,
            shuffle=False,
            random_state=0,
        )
        pass_count = min(math.ceil(_STEP_COUNT * batch_size / len(inputs)), _MAX_PASS_COUNT)
        snapshots = []
        for _ in range(pass_count):
            classifier.partial_fit(inputs, labels, sample_weights, np.arange(labels.shape[1]))
            snapshots.append([array.copy() for array in classifier.coefs_ + classifier.intercepts_])
        means = [
            np.mean(arrays, axis=0, dtype=float).round(5).tolist()
            for arrays in zip(*snapshots[pass_count // 2 :], strict=True)
        ]
        return network.model_copy(update={"weights": means[:2], "biases": means[2:]})

    def predict(self, features: FloatArray) -> FloatArray:
        hidden = self._standardize(features) @ np.array(self.weights[0]) + self.biases[0]
        return hidden.clip(min=0) @ np.array(self.weights[1]) + self.biases[1]

    def _standardize(self, features: FloatArray) -> FloatArray:
        """Compress outliers, and replace a missing value with the training mean."""
        return np.nan_to_num(np.arcsinh(1.5 * (features - self.centers) / self.scales))
