"""The flux model: a forecast of the full disk from the 1-minute flux alone, and its blending."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import THRESHOLD_FLUX, WINDOW_24H, TargetGrid, Window
from flarecast_ops.features.spec import compute_labels, get_peak_column_name, has_inputs
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.numerics import FeatureScaler, fit_multioutput_logistic
from flarecast_ops.models.serialization import SerializedModel

#: The minimum training data: days with flux, and those of them with a ≥M flare.
MIN_FLUX_DAYS = 365
MIN_FLUX_EVENT_DAYS = 20
#: The flux model's weight in the blend, for the windows within the first 24 h and for the others.
_FIRST_DAY_WEIGHT, _LATER_WEIGHT = 0.5, 0.25
#: Limits the effect of a faulty instrument that passes validation.
MAX_LOG_ODDS_SHIFT = 1.5
#: Longer windows overlap more, so the L2 penalty grows in proportion to the length above this.
_PENALTY_REFERENCE_HOURS = 6
_INTERCEPT_PENALTY_FACTOR = 1 / 400


class FluxWindow(SerializedModel):
    """One window's logistic regressions."""

    #: By threshold, then by scaled feature. The last coefficient is the intercept.
    coefficients: list[list[float]]
    blend_weight: float


class FluxModel(SerializedModel):
    """A logistic regression for each target of `grid`."""

    grid: TargetGrid
    scaler: FeatureScaler
    windows: list[FluxWindow]
    #: The number of training days with a ≥M flare.
    event_day_count: int

    @classmethod
    def fit(cls, disk_cases: pd.DataFrame, config: TrainingConfig) -> Self | None:
        """Fit the cases that have flux and labels, or return None if they are too few."""
        grid, columns = config.disk_grid, config.get_disk_features(InputSource.FLUX)
        is_labeled = ~np.isnan(compute_labels(disk_cases, grid)).any(axis=(1, 2))
        cases = disk_cases[is_labeled & has_inputs(disk_cases, InputSource.FLUX)]
        daily_peaks = cases.loc[cases["as_of"].dt.hour == 0, get_peak_column_name(WINDOW_24H)]
        event_day_count = int((daily_peaks >= THRESHOLD_FLUX["M"]).sum())
        if not columns or len(daily_peaks) < MIN_FLUX_DAYS or event_day_count < MIN_FLUX_EVENT_DAYS:
            return None

        scaler = FeatureScaler.fit(cases, columns)
        design, labels = _build_design(scaler, cases), compute_labels(cases, grid)
        weight_maps = _build_weight_maps(grid, len(columns))
        # All features are logarithms, so their unscaled slopes get the same penalty.
        slope_penalties = np.tile(np.power(scaler.scale, -2), 2)
        penalties = np.r_[slope_penalties, [_INTERCEPT_PENALTY_FACTOR] * len(grid.thresholds)]

        def fit_window(window: Window, window_labels: FloatArray) -> FluxWindow:
            ridge = config.flux_ridge * max(window.hours / _PENALTY_REFERENCE_HOURS, 1)
            weights = fit_multioutput_logistic(
                design, weight_maps, window_labels, np.zeros_like(window_labels), ridge * penalties
            )
            is_first_day = WINDOW_24H.contains_window(window)
            return FluxWindow(
                coefficients=(weight_maps @ weights).tolist(),
                blend_weight=_FIRST_DAY_WEIGHT if is_first_day else _LATER_WEIGHT,
            )

        windows = list(map(fit_window, grid.windows, labels.T))
        return cls(grid=grid, scaler=scaler, windows=windows, event_day_count=event_day_count)

    def blend_probabilities(
        self, disk_cases: pd.DataFrame, probabilities: FloatArray
    ) -> FloatArray:
        """Average its log-odds with those of `probabilities`, by case, threshold and window."""
        coefficients = np.array([window.coefficients for window in self.windows])
        log_odds = np.einsum("cf,wtf->ctw", _build_design(self.scaler, disk_cases), coefficients)
        base_log_odds = logit(probabilities.clip(1e-4, 1 - 1e-4))
        shift = (log_odds - base_log_odds) * [window.blend_weight for window in self.windows]
        return expit(base_log_odds + shift.clip(-MAX_LOG_ODDS_SHIFT, MAX_LOG_ODDS_SHIFT))


def _build_design(scaler: FeatureScaler, disk_cases: pd.DataFrame) -> FloatArray:
    return np.column_stack([scaler.transform(disk_cases), np.ones(len(disk_cases))])


def _build_weight_maps(grid: TargetGrid, feature_count: int) -> FloatArray:
    """Map the weights (shared slopes, slope deviations, intercepts) to each threshold's coefficients.

    Only thresholds below M deviate from the shared slopes: a high background hides small flares.
    """
    identity = np.eye(feature_count)
    maps = np.zeros((len(grid.fluxes), feature_count + 1, 2 * feature_count + len(grid.fluxes)))
    for index, flux in enumerate(grid.fluxes):
        is_small = flux < THRESHOLD_FLUX["M"]
        maps[index, :-1, : 2 * feature_count] = np.hstack([identity, is_small * identity])
        maps[index, -1, 2 * feature_count + index] = 1
    return maps
