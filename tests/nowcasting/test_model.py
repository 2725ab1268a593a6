"""Stored models, and the consistency of their predictions."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from flarecast_ops.models.registry import read_shipped_model
from flarecast_ops.nowcasting.distribution import SurvivalCurves
from flarecast_ops.nowcasting.features import compute_features
from flarecast_ops.nowcasting.model import NowcastModel
from flarecast_ops.nowcasting.nowcast import PEAK_COLUMNS, PREDICTION_COLUMNS, PROBABILITY_COLUMNS
from tests.support.nowcasts import build_nowcast, simulate_flare, simulate_flares


def predict(body, series):
    features = compute_features(series, pd.DatetimeIndex(series["observed_at"]))
    return NowcastModel.model_validate(body).predict(features, series["flux"].to_numpy())


def test_quantiles_invert_the_survival_curve():
    curves = SurvivalCurves(np.array([1.0, 2.0, 3.0]), logit([[0.8, 0.5, 0.1]]))
    quantiles = [curves.compute_quantile(level).item() for level in (0.1, 0.5, 0.9)]
    assert quantiles == pytest.approx([0, 2, 3])  # 20% of the probability is at 0


def test_probabilities_agree_with_the_peak_quantiles():
    rows = predict(read_shipped_model("nowcast").body, simulate_flares("2025-03-01", 8))
    assert ((rows["p_m1"] >= rows["p_m5"]) & (rows["p_m5"] >= rows["p_x1"])).all()
    for column, flux in PROBABILITY_COLUMNS.items():
        for peak_column, probability in zip(PEAK_COLUMNS, (0.9, 0.5, 0.1), strict=True):
            assert (rows[column] >= probability).equals(rows[peak_column] >= flux)


def test_format_1_model_reproduces_its_stored_predictions():
    path = Path(__file__).with_name("format_1.json.gz")
    fixture = json.loads(gzip.decompress(path.read_bytes()))
    rows = predict(fixture["body"], simulate_flare("2025-03-01", 6e-5))[80:100]
    np.testing.assert_allclose(rows[list(PREDICTION_COLUMNS)], fixture["expected"], rtol=1e-6)


def test_probability_of_any_class_decreases_with_the_class():
    nowcast = build_nowcast("2025-03-01", 2e-5, p_m5=0.15, p_x1=0.03)
    fluxes = (1e-5, 2.5e-5, 5e-5, 8e-5, 1e-4, 5e-4)
    probabilities = [nowcast.get_exceedance_probability(flux) for flux in fluxes]
    assert probabilities[::2] == [1, 0.15, 0.03]
    assert probabilities == sorted(set(probabilities), reverse=True)
