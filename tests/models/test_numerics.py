import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from flarecast_ops.models.numerics import fit_multioutput_logistic, fit_offset_logistic


def test_offset_logistic_matches_scikit_learn_with_zero_offset():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(500, 4))
    labels = (rng.uniform(size=500) < expit(design @ [1, -2, 0, 0.5])).astype(float)
    reference = LogisticRegression(C=0.2, fit_intercept=False, tol=1e-8).fit(design, labels)
    weights = fit_offset_logistic(design, labels, np.zeros(500), penalty=5)
    assert weights == pytest.approx(reference.coef_[0], abs=0.01)


def test_multioutput_logistic_matches_single_output_fit_on_repeated_rows():
    rng = np.random.default_rng(0)
    design, weight_maps = rng.normal(size=(300, 3)), rng.normal(size=(2, 3, 5))
    labels, offset = rng.integers(2, size=(2, 300)).astype(float), rng.normal(size=(2, 300))
    repeated_design = np.vstack(design @ weight_maps)
    expected = fit_offset_logistic(repeated_design, labels.ravel(), offset.ravel(), penalty=2)
    weights = fit_multioutput_logistic(design, weight_maps, labels, offset, penalty=2)
    assert weights == pytest.approx(expected)
