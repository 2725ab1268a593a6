import numpy as np
from sklearn.neighbors import NearestNeighbors

from flarecast_ops.models.neighbors import PrincipalAxisNeighbors


def test_neighbors_equal_those_of_a_brute_force_search():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 12)) @ rng.normal(size=(12, 12))
    expected, actual = (
        search.fit(features).kneighbors(features[:50], return_distance=False)
        for search in (
            NearestNeighbors(n_neighbors=11, algorithm="brute"),
            PrincipalAxisNeighbors(n_neighbors=11),
        )
    )
    assert actual.tolist() == expected.tolist()
