"""The operational learner: one staged classifier for all flare sizes.

Each case is repeated for five sizes, with the size as a feature, so that the many small flares
inform the estimates for the rare large ones. A stage is a ridge logistic regression, which
extrapolates beyond the training range, plus LightGBM trees fitted to its residuals.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.features.spec import compute_exceedance, get_peak_column_name, has_inputs
from flarecast_ops.models.boosting import (
    compute_tree_contributions,
    fit_trees,
    predict_tree_log_odds,
)
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.numerics import FeatureScaler, fit_multioutput_logistic
from flarecast_ops.models.serialization import SerializedModel

#: Sizes as log10(flux / C1): C1, C3.2, M1, M3.2 and X1.
FLARE_SIZES = np.array([0, 0.5, 1, 1.5, 2])
_SIZE_FLUXES = [1e-6, 3.16e-6, 1e-5, 3.16e-5, 1e-4]
_M1_SIZE = 1.0
#: The size at which a feature's weight equals its slope.
_REFERENCE_SIZE = 0.5

# L2 penalties, as multiples of the penalty on a feature's slope.
_SIZE_INTERACTION_PENALTY = 1 / 0.7**2
_INTERCEPT_TREND_PENALTY = 1e-4  # on the linear trend of the intercepts with size
_INTERCEPT_DEVIATION_PENALTY = 1e-2  # on each intercept's deviation from that trend

_PREDICTION_BATCH_SIZE = 8_192
_MIN_CORRECTION_EVENTS = 30


class Stage(SerializedModel):
    """An additive term in the log-odds of a flare within 24 h."""

    scaler: FeatureScaler
    #: A feature's weight is slope + size_interaction × (size − _REFERENCE_SIZE).
    slopes: list[float]
    size_interactions: list[float] = Field(alias="tilts")
    #: One for each of FLARE_SIZES. Other sizes are interpolated.
    intercepts: list[float]
    #: LightGBM's model text.
    trees: str | None = None

    @classmethod
    def fit_linear(
        cls, cases: pd.DataFrame, columns: list[str], offset: FloatArray, ridge: float
    ) -> Self:
        """Fit only the linear part. `offset` is the earlier stages' log-odds, by size and case."""
        scaler = FeatureScaler.fit(cases, columns)
        feature_count, size_count = len(columns), len(FLARE_SIZES)
        # Weight order: slopes, size interactions, the intercept trend, the intercept deviations.
        slopes, interactions = slice(feature_count), slice(feature_count, 2 * feature_count)
        weight_maps = np.zeros((size_count, feature_count + 1, 2 * feature_count + 2 + size_count))
        for weight_map, size in zip(weight_maps, FLARE_SIZES, strict=True):
            weight_map[:-1, slopes] = np.eye(feature_count)
            weight_map[:-1, interactions] = np.eye(feature_count) * (size - _REFERENCE_SIZE)
            weight_map[-1, interactions.stop :] = [1, size, *(size == FLARE_SIZES)]
        penalties = [1] * feature_count + [_SIZE_INTERACTION_PENALTY] * feature_count
        penalties += [_INTERCEPT_TREND_PENALTY] * 2 + [_INTERCEPT_DEVIATION_PENALTY] * size_count
        design = np.column_stack([scaler.transform_clipped(cases), np.ones(len(cases))])
        weights = fit_multioutput_logistic(
            design, weight_maps, _compute_size_labels(cases), offset, ridge * np.array(penalties)
        )
        return cls(
            scaler=scaler,
            slopes=weights[slopes].tolist(),
            size_interactions=weights[interactions].tolist(),
            intercepts=(weight_maps[:, -1] @ weights).tolist(),
        )

    @classmethod
    def fit(
        cls,
        cases: pd.DataFrame,
        columns: list[str],
        offset: FloatArray,
        config: TrainingConfig,
        round_count: int,
    ) -> Self:
        """Fit the linear part, then `round_count` trees to its residuals."""
        stage = cls.fit_linear(cases, columns, offset, config.ridge)
        if round_count:
            stage.trees = fit_trees(
                lambda: _repeat_for_sizes(stage.scaler.transform_clipped(cases), FLARE_SIZES),
                _compute_size_labels(cases).ravel(),
                (offset + stage.predict_by_size(cases, FLARE_SIZES)).ravel(),
                asdict(config.boosting),
                round_count,
            )
        return stage

    def _compute_weights(self, size: float) -> FloatArray:
        return np.array(self.slopes) + np.array(self.size_interactions) * (size - _REFERENCE_SIZE)

    def predict_by_size(self, cases: pd.DataFrame, sizes: FloatArray) -> FloatArray:
        """Predict this stage's log-odds, by size and case."""
        features = self.scaler.transform_clipped(cases)
        log_odds = np.empty((len(sizes), len(cases)))
        for index, size in enumerate(sizes):
            intercept = np.interp(size, FLARE_SIZES, self.intercepts)
            log_odds[index] = features @ self._compute_weights(size) + intercept
        if self.trees:
            for start in range(0, len(cases), _PREDICTION_BATCH_SIZE):
                batch = slice(start, start + _PREDICTION_BATCH_SIZE)
                tree_features = _repeat_for_sizes(features[batch], sizes)
                tree_log_odds = predict_tree_log_odds(self.trees, tree_features)
                log_odds[:, batch] += tree_log_odds.reshape(len(sizes), -1)
        return log_odds

    def compute_contributions(self, cases: pd.DataFrame) -> pd.DataFrame:
        """Compute each feature's contribution to this stage's ≥M log-odds."""
        features = self.scaler.transform_clipped(cases)
        contributions = features * self._compute_weights(_M1_SIZE)
        if self.trees:
            tree_features = _repeat_for_sizes(features, np.array([_M1_SIZE]))
            # The last column is the size, which is not a feature of the region.
            contributions += compute_tree_contributions(self.trees, tree_features)[:, :-1]
        return pd.DataFrame(contributions, index=cases.index, columns=self.scaler.columns)


class CorrectionStage(SerializedModel):
    """A stage that applies only to the cases that have the optional input `source`."""

    source: InputSource = Field(alias="input")
    stage: Stage
    #: For each size, the excess log-odds of the training cases that have the input. It is
    #: subtracted from forecasts: that a record exists reflects only how the archive was sampled.
    sampling_bias: list[float] = Field(alias="sampling")

    def predict_by_size(self, cases: pd.DataFrame, sizes: FloatArray) -> FloatArray:
        sampling_bias = np.interp(sizes, FLARE_SIZES, self.sampling_bias)
        return self.stage.predict_by_size(cases, sizes) - sampling_bias[:, None]


class StagedClassifier(SerializedModel):
    """A `Learner` with a base stage on its required inputs, and a correction per optional input."""

    kind: Literal["staged"] = "staged"
    required_inputs: list[InputSource] = Field(alias="needs")
    base: Stage
    corrections: list[CorrectionStage] = Field(default_factory=list)

    @classmethod
    def fit(
        cls, cases: pd.DataFrame, config: TrainingConfig, required_inputs: list[InputSource]
    ) -> Self:
        columns = config.get_region_features(*required_inputs)
        zero_offset = np.zeros((len(FLARE_SIZES), len(cases)))
        base = Stage.fit(cases, columns, zero_offset, config, config.rounds)
        classifier = cls(required_inputs=required_inputs, base=base)
        if sharp_columns := config.get_region_features(InputSource.SHARP):
            classifier._add_correction(
                InputSource.SHARP, cases, columns + sharp_columns, config, config.rounds // 2
            )
        return classifier

    def _add_correction(
        self,
        source: InputSource,
        cases: pd.DataFrame,
        columns: list[str],
        config: TrainingConfig,
        round_count: int,
    ) -> None:
        cases = cases[has_inputs(cases, source)]
        if _compute_size_labels(cases)[0].sum() >= _MIN_CORRECTION_EVENTS:
            offset = self._predict_by_size(cases, FLARE_SIZES)
            sampling_bias = Stage.fit_linear(cases, [], offset, config.ridge).intercepts
            stage = Stage.fit(cases, columns, offset, config, round_count)
            self.corrections.append(
                CorrectionStage(source=source, stage=stage, sampling_bias=sampling_bias)
            )

    @property
    def columns(self) -> list[str]:
        stages = [self.base, *(correction.stage for correction in self.corrections)]
        return [name for stage in stages for name in stage.scaler.columns]

    def has_required_inputs(self, cases: pd.DataFrame) -> np.ndarray:
        return has_inputs(cases, *self.required_inputs)

    def is_input_used(self, cases: pd.DataFrame, source: InputSource) -> np.ndarray:
        sources = [*self.required_inputs, *(correction.source for correction in self.corrections)]
        return has_inputs(cases, source) & (source in sources)

    def _predict_by_size(self, cases: pd.DataFrame, sizes: FloatArray) -> FloatArray:
        log_odds = self.base.predict_by_size(cases, sizes)
        for correction in self.corrections:
            if (has_source := has_inputs(cases, correction.source)).any():
                log_odds[:, has_source] += correction.predict_by_size(cases[has_source], sizes)
        return log_odds

    def predict_log_odds(self, cases: pd.DataFrame, fluxes: Sequence[float]) -> FloatArray:
        return self._predict_by_size(cases, np.log10(np.array(fluxes) / CLASS_FLUX["C"])).T

    def compute_contributions(self, cases: pd.DataFrame) -> pd.DataFrame:
        contributions = self.base.compute_contributions(cases)
        for correction in self.corrections:
            if (has_source := has_inputs(cases, correction.source)).any():
                stage_contributions = correction.stage.compute_contributions(cases[has_source])
                contributions = contributions.add(stage_contributions, fill_value=0)
        return contributions.fillna(0)


def _compute_size_labels(cases: pd.DataFrame) -> FloatArray:
    """Compute the 24 h labels, by size and case."""
    return compute_exceedance(cases[get_peak_column_name(WINDOW_24H)], _SIZE_FLUXES).T


def _repeat_for_sizes(features: FloatArray, sizes: FloatArray) -> FloatArray:
    """Stack one copy of `features` per size, with the size as the last column."""
    row_count, feature_count = features.shape
    stacked = np.empty((len(sizes) * row_count, feature_count + 1), order="F")
    for index, size in enumerate(sizes):
        block = stacked[index * row_count : (index + 1) * row_count]
        block[:, :-1], block[:, -1] = features, size
    return stacked
