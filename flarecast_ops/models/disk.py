"""The full-disk model: the listed regions' flare rates, plus an unlisted rate.

The unlisted rate covers regions at or behind the limb, unnumbered regions, and flares with no
assigned region. A rate is an expected flare count, so P(at least one flare) = 1 − exp(−rate).
"""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.optimize import minimize

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import WINDOW_24H, TargetGrid
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.features.spec import Cases, compute_labels, has_inputs
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.numerics import FeatureScaler
from flarecast_ops.models.serialization import SerializedModel

#: The fall in log rate per decade of flux. Intercepts are L2-regularized towards this prior slope.
_PRIOR_LOG_RATE_SLOPE = 2.35
# L2 penalties, as multiples of the penalty on a feature's slope: on the lowest threshold's value,
# and on each increment from one threshold to the next.
_INTERCEPT_PENALTIES = (0.01, 0.25)
_LISTED_WEIGHT_PENALTIES = (1.0, 4.0)


def sum_region_rates(cases: Cases, region_probabilities: FloatArray) -> FloatArray:
    """Sum the regions' rates for each `as_of` time, on the region grid."""
    rates = np.zeros((len(cases.disk), *region_probabilities.shape[1:]))
    np.add.at(rates, cases.disk_row_indices, -np.log1p(-np.minimum(region_probabilities, 0.9999)))
    return rates


def interpolate_window_rates(
    rates: FloatArray, region_grid: TargetGrid, disk_grid: TargetGrid
) -> FloatArray:
    """Convert `rates` from region windows to disk windows, by linear interpolation in time."""
    end_hours = [0, *(window.hours for window in region_grid.windows)]

    def compute_cumulative_rate(hours: int) -> FloatArray:
        return rates @ [np.interp(hours, end_hours, basis) for basis in np.eye(len(end_hours))[1:]]

    window_rates = [
        compute_cumulative_rate(window.end_offset_hours)
        - compute_cumulative_rate(window.start_offset_hours)
        for window in disk_grid.windows
    ]
    return np.stack(window_rates, axis=-1).clip(0)


class RateCoefficients(SerializedModel):
    """One target's rate: listed_weight × listed rate + exp(slopes · features + intercept)."""

    slopes: list[float]
    intercept: float
    listed_weight: float


class DiskModel(SerializedModel):
    """The disk's rates, for one combination of available inputs."""

    required_inputs: list[InputSource] = Field(alias="needs")
    scaler: FeatureScaler
    #: By window of the disk grid, then by threshold.
    coefficients: list[list[RateCoefficients]] = Field(alias="windows")

    @classmethod
    def fit(
        cls,
        cases: Cases,
        region_probabilities: FloatArray,
        config: TrainingConfig,
        required_inputs: list[InputSource],
        columns: list[str],
    ) -> Self:
        """Fit each window. Thresholds share slopes, so that small flares inform the large ones.

        `region_probabilities` are out-of-fold. They are ignored unless `required_inputs` includes
        the summary.
        """
        grid, is_usable = config.disk_grid, has_inputs(cases.disk, *required_inputs)
        disk_cases = cases.disk[is_usable]
        region_rates = sum_region_rates(cases, region_probabilities)[is_usable]
        listed_rates = interpolate_window_rates(region_rates, config.region_grid, grid)
        listed_rates *= InputSource.SUMMARY in required_inputs
        scaler = FeatureScaler.fit(disk_cases, columns)
        features, labels = scaler.transform_clipped(disk_cases), compute_labels(disk_cases, grid)
        flux_decades = np.log10(np.array(grid.fluxes) / CLASS_FLUX["C"])
        coefficients = [
            fit_rate_coefficients(
                features,
                listed_rates[..., index],
                labels[..., index],
                np.log(window.hours / WINDOW_24H.hours) - _PRIOR_LOG_RATE_SLOPE * flux_decades,
                config.disk_ridge,
            )
            for index, window in enumerate(grid.windows)
        ]
        return cls(required_inputs=required_inputs, scaler=scaler, coefficients=coefficients)

    def predict_rates(
        self, disk_cases: pd.DataFrame, listed_rates: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Predict the weighted listed rate and the unlisted rate, by case, threshold and window."""
        features = self.scaler.transform_clipped(disk_cases)
        listed, unlisted = np.empty(listed_rates.shape), np.empty(listed_rates.shape)
        for window_index, window_coefficients in enumerate(self.coefficients):
            for threshold_index, coefficients in enumerate(window_coefficients):
                target = (threshold_index, window_index)
                log_unlisted = features @ coefficients.slopes + coefficients.intercept
                listed[:, *target] = coefficients.listed_weight * listed_rates[:, *target]
                unlisted[:, *target] = np.exp(log_unlisted.clip(-25, 5))
        return listed, unlisted


def fit_rate_coefficients(
    features: FloatArray,
    listed_rates: FloatArray,
    labels: FloatArray,
    prior_intercepts: FloatArray,
    ridge: float,
) -> list[RateCoefficients]:
    """Fit one window's coefficients, with shared slopes, by penalized maximum likelihood.

    Args:
        features: Scaled features, by case and column.
        listed_rates: The sum of the regions' rates, by case and threshold.
        labels: 1 or 0, by case and threshold.
        prior_intercepts: The value towards which each threshold's intercept is regularized.
            Listed weights are regularized towards 1.
        ridge: The L2 penalty on a feature's slope.
    """
    feature_count, threshold_count = features.shape[1], len(prior_intercepts)
    penalties = [1.0] * feature_count
    for base_penalty, increment_penalty in (_INTERCEPT_PENALTIES, _LISTED_WEIGHT_PENALTIES):
        penalties += [base_penalty] + [increment_penalty] * (threshold_count - 1)
    scale = np.array(penalties) ** -0.5  # the optimizer's parameters all have the same penalty
    listed_rates = np.ascontiguousarray(listed_rates.T)  # arrays below are by threshold and case
    event_indices = np.flatnonzero(labels.T == 1)

    def unpack_parameters(parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        slopes, intercept_increments, log_weight_increments = np.split(
            parameters * scale, [feature_count, feature_count + threshold_count]
        )
        # A line search can try a step that overflows, and a NaN loss would end the fit early.
        intercepts = (prior_intercepts + intercept_increments.cumsum()).clip(-50, 50)
        return slopes, intercepts, np.exp(log_weight_increments.cumsum().clip(-25, 25))

    def compute_increment_gradient(threshold_gradient: FloatArray) -> FloatArray:
        """Sum from the top, since an increment affects its own threshold and all higher ones."""
        return threshold_gradient[::-1].cumsum()[::-1]

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        slopes, intercepts, listed_weights = unpack_parameters(parameters)
        listed = listed_weights[:, None] * listed_rates
        unlisted = np.outer(np.exp(intercepts), np.exp((features @ slopes).clip(-25, 25)))
        rates = listed + unlisted
        event_rates = rates.take(event_indices)
        event_probabilities = -np.expm1(-event_rates)
        rate_gradient = np.ones(rates.shape)
        rate_gradient.put(event_indices, 1 - 1 / event_probabilities)
        log_unlisted_gradient = rate_gradient * unlisted
        gradient = [
            log_unlisted_gradient.sum(axis=0) @ features,
            compute_increment_gradient(log_unlisted_gradient.sum(axis=1)),
            compute_increment_gradient((rate_gradient * listed).sum(axis=1)),
        ]
        log_loss = rates.sum() - (event_rates + np.log(event_probabilities)).sum()
        loss = log_loss + ridge * parameters @ parameters / 2
        return loss, np.concatenate(gradient) * scale + ridge * parameters

    initial = np.zeros(len(scale))
    initial[feature_count] = -2 / scale[feature_count]
    optimum = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", tol=1e-6).x
    slopes, intercepts, listed_weights = unpack_parameters(optimum)
    return [
        RateCoefficients(slopes=slopes.tolist(), intercept=intercept, listed_weight=weight)
        for intercept, weight in zip(intercepts, listed_weights, strict=True)
    ]
