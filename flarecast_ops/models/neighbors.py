"""An exact nearest-neighbour search that is fast on many correlated features."""

from typing import Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from flarecast_ops.core.arrays import FloatArray


class PrincipalAxisNeighbors(NearestNeighbors):
    """Searches a k-d tree of the samples, after rotating them onto their principal axes.

    The rotation preserves distances, and puts most of the variance in a few coordinates, which a k-d
    tree needs in order to prune. It implements the calls that imbalanced-learn's samplers make.
    """

    def fit(self, features: FloatArray, labels: None = None) -> Self:
        self.axes_ = np.linalg.eigh(np.cov(features.T)).eigenvectors[:, ::-1]
        self.tree_ = KDTree(features @ self.axes_, leafsize=32, balanced_tree=False)
        return self

    def kneighbors(self, features: FloatArray, *, return_distance: bool) -> np.ndarray:
        """Return the indices of each row's `n_neighbors` nearest samples, nearest first."""
        if return_distance or self.n_neighbors > self.tree_.n:
            raise ValueError(
                f"return_distance must be false, and n_neighbors ({self.n_neighbors}) at most the "
                f"number of samples ({self.tree_.n})"
            )
        return self.tree_.query(features @ self.axes_, self.n_neighbors)[1]
