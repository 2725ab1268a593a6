"""The nowcast model, in the form in which it is stored, and its predictions.

Two survival models predict the growth, which is log10(peak / flux), and the logarithm of the
recovery time. Every probability and quantile is read from their curves.
"""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.models.boosting import predict_tree_log_odds
from flarecast_ops.models.serialization import SerializedModel
from flarecast_ops.nowcasting.distribution import SurvivalCurves
from flarecast_ops.nowcasting.features import has_short_channel
from flarecast_ops.nowcasting.network import Network
from flarecast_ops.nowcasting.nowcast import (
    PEAK_COLUMNS,
    PREDICTION_COLUMNS,
    PROBABILITY_COLUMNS,
    QUANTILE_LEVELS,
    RECOVERY_COLUMNS,
    RECOVERY_FLUX,
)


class SurvivalModel(SerializedModel):
    """A weighted mean of the log-odds of LightGBM and a network, with a monotonic calibration."""

    feature_names: list[str]
    knots: list[float]
    network: Network
    #: LightGBM's model text. Its first input is the knot, and its output adds to `tree_offsets`.
    trees: str | None = None
    tree_offsets: list[float] = Field(default_factory=list)
    tree_weight: float = 0.5
    #: Ascending points (raw log-odds, calibrated log-odds) of a piecewise-linear function.
    calibration: tuple[tuple[float, float], ...] = ((0, 0), (1, 1))

    def predict(self, features: pd.DataFrame) -> SurvivalCurves:
        inputs = features[self.feature_names].to_numpy(float)
        log_odds = self.network.predict(inputs)
        if self.trees and len(inputs):
            log_odds += self.tree_weight * (self._predict_trees(self.trees, inputs) - log_odds)
        return SurvivalCurves(np.array(self.knots), self._calibrate_log_odds(log_odds))

    def _calibrate_log_odds(self, log_odds: FloatArray) -> FloatArray:
        """Interpolate between the calibration points, and extend the outer segments."""
        raw, calibrated = np.array(self.calibration, float).T
        segments = np.searchsorted(raw[1:-1], log_odds)
        slopes = np.diff(calibrated) / np.diff(raw)
        return calibrated[segments] + slopes[segments] * (log_odds - raw[segments])

    def _predict_trees(self, trees: str, inputs: FloatArray) -> FloatArray:
        stacked = np.ascontiguousarray(np.column_stack([np.empty(len(inputs)), inputs]))
        columns = []
        for knot in self.knots:
            stacked[:, 0] = knot
            columns.append(predict_tree_log_odds(trees, stacked))
        return np.column_stack(columns) + self.tree_offsets


class Predictor(SerializedModel):
    growth: SurvivalModel
    recovery: SurvivalModel

    def predict(self, features: pd.DataFrame, flux: FloatArray) -> pd.DataFrame:
        """Return PREDICTION_COLUMNS for each row of `features`, whose validated flux is `flux`."""
        growth = self.growth.predict(features)
        is_above_m1 = flux >= RECOVERY_FLUX
        recovery = self.recovery.predict(features[is_above_m1])
        columns = {
            name: np.where(flux >= level, 1.0, growth.compute_exceedance(np.log10(level / flux)))
            for name, level in PROBABILITY_COLUMNS.items()
        }
        for level, peak_name, recovery_name in zip(
            QUANTILE_LEVELS, PEAK_COLUMNS, RECOVERY_COLUMNS, strict=True
        ):
            columns[peak_name] = flux * 10 ** growth.compute_quantile(level)
            columns[recovery_name] = np.zeros(len(flux))
            columns[recovery_name][is_above_m1] = np.exp(recovery.compute_quantile(level))
        return pd.DataFrame({name: columns[name] for name in PREDICTION_COLUMNS}, features.index)


class NowcastModel(SerializedModel):
    format: Literal[1] = 1
    predictor: Predictor
    #: The reference for verification, which reads only `build_reference_features`.
    reference: Predictor

    def predict(self, features: pd.DataFrame, flux: FloatArray) -> pd.DataFrame:
        """Return PREDICTION_COLUMNS and `inputs` for each row of `features`."""
        inputs = np.where(has_short_channel(features), "both_channels", "long_channel")
        return self.predictor.predict(features, flux).assign(inputs=inputs)

    def predict_reference(self, flux: pd.Series) -> pd.DataFrame:
        """Predict from the current flux alone. The peak's distribution is that of a rising flux."""
        return self.reference.predict(build_reference_features(flux), flux.to_numpy())


def build_reference_features(flux: pd.Series) -> pd.DataFrame:
    height = np.log10(flux / RECOVERY_FLUX)
    return pd.DataFrame({"height": height, "log_height": np.log(height.clip(lower=0) + 0.002)})
