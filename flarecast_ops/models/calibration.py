"""Calibration of a learner's 24 h log-odds into probabilities for every window."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Protocol, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import MAX_HORIZON_HOURS, WINDOW_24H, TargetGrid, Window
from flarecast_ops.core.solar import CLASS_FLUX, ROTATION_DEGREES_PER_DAY
from flarecast_ops.core.time import HOUR
from flarecast_ops.features.spec import compute_labels, get_peak_column_name
from flarecast_ops.models.numerics import fit_offset_logistic
from flarecast_ops.models.paper_recipe import PaperLearner
from flarecast_ops.models.serialization import SerializedModel
from flarecast_ops.models.staged import StagedClassifier

FOLD_COUNT = 3
_FOLD_GAP = MAX_HORIZON_HOURS * HOUR


class Learner(Protocol):
    """A fitted region classifier. To be stored, it must be a `SerializedModel` in `StoredLearner`."""

    @property
    def columns(self) -> list[str]:
        """The names of the features that it reads."""

    def has_required_inputs(self, cases: pd.DataFrame) -> np.ndarray:
        """Return a mask of the cases that it can predict."""

    def is_input_used(self, cases: pd.DataFrame, source: InputSource) -> np.ndarray:
        """Return a mask of the cases for which it reads `source`."""

    def predict_log_odds(self, cases: pd.DataFrame, fluxes: Sequence[float]) -> FloatArray:
        """Predict the uncalibrated log-odds of a flare within 24 h, by case and flux."""

    def compute_contributions(self, cases: pd.DataFrame) -> pd.DataFrame:
        """Compute each feature's contribution to the ≥M log-odds, relative to an average region."""


StoredLearner = Annotated[StagedClassifier | PaperLearner, Field(discriminator="kind")]


def split_chronological_folds(cases: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split `cases` into consecutive folds with equal numbers of ≥C events.

    Returns:
        A (training, held-out) pair of masks per fold. No training window overlaps a held-out one.
    """
    times = cases["as_of"]
    event_times = times[cases[get_peak_column_name(WINDOW_24H)] >= CLASS_FLUX["C"]]
    quantiles = np.arange(1, FOLD_COUNT) / FOLD_COUNT
    split_times = event_times.quantile(quantiles, interpolation="higher").tolist()
    return [
        (
            ((times <= start - _FOLD_GAP) | (times >= end + _FOLD_GAP)).to_numpy(),
            times.between(start, end, inclusive="left").to_numpy(),
        )
        for start, end in itertools.pairwise([times.min(), *split_times, times.max() + HOUR])
    ]


def _compute_limb_fraction(cases: pd.DataFrame, window: Window) -> FloatArray:
    """Compute the fraction of `window` that each region spends beyond 90° west."""
    rotation_degrees = ROTATION_DEGREES_PER_DAY * window.hours / 24
    end_longitude = cases["longitude"].fillna(0).to_numpy() + rotation_degrees
    return ((end_longitude - 90) / rotation_degrees).clip(0, 1)


class WindowCalibration(SerializedModel):
    """One window's log-odds: slope × learner log-odds + intercept + limb_weight × limb fraction."""

    slope: float
    #: One for each threshold.
    intercepts: list[float]
    limb_weight: float = Field(alias="limb")

    @classmethod
    def fit(cls, log_odds: FloatArray, limb_fraction: FloatArray, labels: FloatArray) -> Self:
        """Fit, regularized towards the identity. `log_odds` and `labels` are by case and threshold."""
        case_count, threshold_count = log_odds.shape
        terms_and_penalties = [
            (log_odds.ravel(), 2.0),
            (limb_fraction.repeat(threshold_count), 1.0),
            (np.ones(log_odds.size), 0.05),  # the intercept that all thresholds share
            *((np.tile(indicator, case_count), 1.0) for indicator in np.eye(threshold_count)),
        ]
        terms, penalties = zip(*terms_and_penalties, strict=True)
        slope_change, limb_weight, shared_intercept, *deviations = fit_offset_logistic(
            np.column_stack(terms), labels.ravel(), log_odds.ravel(), penalties
        )
        return cls(
            slope=1 + slope_change,
            intercepts=[shared_intercept + deviation for deviation in deviations],
            limb_weight=limb_weight,
        )

    def predict(self, log_odds: FloatArray, limb_fraction: FloatArray) -> FloatArray:
        limb_term = self.limb_weight * limb_fraction[:, None]
        return expit(self.slope * log_odds + self.intercepts + limb_term)


class CalibratedClassifier(SerializedModel):
    """A learner, with a calibration for each window of the region grid."""

    learner: StoredLearner
    windows: list[WindowCalibration]

    @classmethod
    def fit(
        cls, cases: pd.DataFrame, grid: TargetGrid, fit_learner: Callable[[pd.DataFrame], Learner]
    ) -> tuple[Self, FloatArray]:
        """Calibrate on out-of-fold predictions, and refit the learner on all of `cases`.

        Returns:
            The classifier, and its calibrated out-of-fold probabilities, for stacked models.
        """
        log_odds = np.empty((len(cases), len(grid.thresholds)))

        def predict_fold(is_training: np.ndarray, is_held_out: np.ndarray) -> None:
            learner = fit_learner(cases[is_training])
            log_odds[is_held_out] = learner.predict_log_odds(cases[is_held_out], grid.fluxes)

        # These fits are most of the training time, and NumPy and LightGBM release the GIL.
        with ThreadPoolExecutor(2) as pool:
            full_fit = pool.submit(fit_learner, cases)
            folds = split_chronological_folds(cases)
            for fold_fit in [pool.submit(predict_fold, *masks) for masks in folds]:
                fold_fit.result()
        labels = compute_labels(cases, grid)
        windows = [
            WindowCalibration.fit(
                log_odds, _compute_limb_fraction(cases, window), labels[..., index]
            )
            for index, window in enumerate(grid.windows)
        ]
        classifier = cls.model_validate({"learner": full_fit.result(), "windows": windows})
        return classifier, classifier._calibrate_log_odds(cases, grid, log_odds)

    def _calibrate_log_odds(
        self, cases: pd.DataFrame, grid: TargetGrid, log_odds: FloatArray
    ) -> FloatArray:
        probabilities_by_window = [
            calibration.predict(log_odds, _compute_limb_fraction(cases, window))
            for calibration, window in zip(self.windows, grid.windows, strict=True)
        ]
        return np.stack(probabilities_by_window, axis=-1)

    def predict(self, cases: pd.DataFrame, grid: TargetGrid) -> FloatArray:
        """Predict probabilities, by case, threshold and window."""
        log_odds = self.learner.predict_log_odds(cases, grid.fluxes)
        return self._calibrate_log_odds(cases, grid, log_odds)
