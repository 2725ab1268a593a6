"""Fitting the nowcast model to labeled cases. These functions are pure and deterministic."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit
from threadpoolctl import threadpool_limits

from flarecast_ops.core.arrays import BoolArray, FloatArray
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import MINUTE, to_epoch_seconds
from flarecast_ops.models.boosting import fit_trees
from flarecast_ops.models.training import InsufficientTrainingDataError
from flarecast_ops.nowcasting.cases import assign_flare_groups
from flarecast_ops.nowcasting.distribution import SurvivalCurves
from flarecast_ops.nowcasting.features import SHORT_PREFIX
from flarecast_ops.nowcasting.model import (
    NowcastModel,
    Predictor,
    SurvivalModel,
    build_reference_features,
)
from flarecast_ops.nowcasting.network import Network
from flarecast_ops.nowcasting.nowcast import HORIZON, QUANTILE_LEVELS

#: In dex.
GROWTH_KNOTS = np.array([0.002, 0.025, 0.06, 0.1, 0.16, 0.24, 0.35, 0.5, 0.7, 0.95, 1.3, 1.8])
#: Logarithms of minutes, halfway between the whole minutes that a recovery can take.
RECOVERY_KNOTS = np.log([1.5, 2.5, 4.5, 7.5, 12.5, 20.5, 32.5, 50.5, 80.5, 130.5, 220.5, 400.5])
MIN_TRAINING_FLARES = 30
BOOSTING_PARAMETERS = {
    "learning_rate": 0.14,
    "num_leaves": 16,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "lambda_l2": 30,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}
ROUND_COUNT = 100
#: Larger training sets are sampled, in proportion to weight, which bounds the training time.
_MAX_CASE_COUNT, _MAX_REFERENCE_CASE_COUNT = 45_000, 15_000
#: This fraction of the cases is repeated without the short channel, to train the fallback.
_FALLBACK_FRACTION = 0.12
#: Calibration uses two folds of alternating blocks of this length.
_FOLD_BLOCK_SECONDS = 3 * 86_400
#: If the first fold has this many cases, the second is not fitted.
_SUFFICIENT_CALIBRATION_CASES = 15_000
#: These describe the decay to M1, and do not help to predict the peak.
_RECOVERY_FEATURE_PATTERN = "extrapolated_.*|height_above_m1|log_peak|log_floor"
#: These do not help to predict the recovery, and the last two depend on the short channel's gain.
_GROWTH_FEATURE_PATTERN = "day_.*|short_ratio|short_temperature"


@dataclass(frozen=True)
class _Recipe:
    """How one survival model is fitted."""

    #: Each case trains the trees at one knot in this many.
    knot_stride: int
    boosting_overrides: dict[str, float]
    network_l2_penalty: float
    tree_weight: float
    #: Growth is not continuous, because it is often 0, so its quantiles cannot be calibrated directly.
    is_continuous: bool


_GROWTH_RECIPE = _Recipe(
    knot_stride=4,
    boosting_overrides={},
    network_l2_penalty=1.5,
    tree_weight=0.5,
    is_continuous=False,
)
#: A few long flares hold most of the recovery's cases, and a network overfits them more than trees do.
_RECOVERY_RECIPE = _Recipe(
    knot_stride=2,
    boosting_overrides={"feature_fraction": 0.7, "min_data_in_leaf": 50},
    network_l2_penalty=5,
    tree_weight=0.75,
    is_continuous=True,
)


@dataclass(frozen=True)
class LabeledCases:
    """Two frames with the same index, `observed_at`, in ascending order."""

    features: pd.DataFrame
    #: `flux`, `is_rising`, `is_case`, and the outcomes `peak_flux` and `recovery_minutes`.
    minutes: pd.DataFrame

    def select_range(self, start: pd.Timestamp | None, end: pd.Timestamp) -> "LabeledCases":
        """Select the cases from `start` whose outcomes were known before `end`."""
        times = self.minutes.index
        is_selected = (times >= (start or times.min())) & (times + HORIZON < end)
        minutes = self.minutes[is_selected]
        recovery = minutes["recovery_minutes"]
        known_recovery = recovery.where(recovery < (end - minutes.index) / MINUTE)
        return LabeledCases(
            self.features[is_selected], minutes.assign(recovery_minutes=known_recovery)
        )

    @property
    def growth(self) -> FloatArray:
        """log10(peak / flux), or NaN if the peak is unknown."""
        return np.log10(self.minutes["peak_flux"] / self.minutes["flux"]).to_numpy()

    @property
    def log_recovery(self) -> FloatArray:
        """The logarithm of the recovery time, or NaN if it is unknown or the flux is below M1."""
        minutes = self.minutes["recovery_minutes"]
        return np.log(minutes.where(minutes > 0)).to_numpy()

    @property
    def flare_count(self) -> int:
        """The number of flares that were seen to rise above M1, and to recover."""
        is_counted = self.minutes["is_rising"] & np.isfinite(self.growth + self.log_recovery)
        return int(assign_flare_groups(self.minutes.index[is_counted], HORIZON).max(initial=0))


@dataclass(frozen=True)
class _Sample:
    """The cases that train one survival model."""

    features: pd.DataFrame
    values: FloatArray
    weights: FloatArray
    knots: FloatArray

    @property
    def labels(self) -> BoolArray:
        return self.values[:, np.newaxis] >= self.knots

    def select_rows(self, rows: np.ndarray) -> "_Sample":
        return _Sample(self.features.iloc[rows], self.values[rows], self.weights[rows], self.knots)


def train_nowcast_model(cases: LabeledCases) -> NowcastModel:
    """Fit and calibrate a model.

    Raises:
        InsufficientTrainingDataError: `cases` has fewer than MIN_TRAINING_FLARES flares.
    """
    require_flares(cases, MIN_TRAINING_FLARES)
    flux, is_rising = cases.minutes["flux"], cases.minutes["is_rising"].to_numpy()
    # Rising minutes of large flares matter most. The others are numerous and easy to predict.
    weights = np.where(is_rising, np.sqrt(flux / CLASS_FLUX["C"]).clip(1, 4), 0.7)
    growth = _Sample(cases.features, cases.growth, weights, GROWTH_KNOTS)
    recovery = _Sample(cases.features, cases.log_recovery, np.ones(len(flux)), RECOVERY_KNOTS)
    reference_features = build_reference_features(flux)
    rising_growth = np.where(is_rising, cases.growth, np.nan)
    samples = [
        _add_fallback_cases(_limit_cases(_drop_features(growth, _RECOVERY_FEATURE_PATTERN))),
        _add_fallback_cases(_limit_cases(_drop_features(recovery, _GROWTH_FEATURE_PATTERN))),
    ]
    reference_samples = [
        _limit_cases(
            replace(growth, features=reference_features, values=rising_growth),
            _MAX_REFERENCE_CASE_COUNT,
        ),
        _limit_cases(replace(recovery, features=reference_features), _MAX_REFERENCE_CASE_COUNT),
    ]
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        models = pool.map(_fit_calibrated_model, samples, [_GROWTH_RECIPE, _RECOVERY_RECIPE])
        references = pool.map(_fit_network_model, reference_samples)
        return NowcastModel(
            predictor=Predictor(growth=next(models), recovery=next(models)),
            reference=Predictor(growth=next(references), recovery=next(references)),
        )


def require_flares(cases: LabeledCases, min_count: int) -> None:
    """Raise InsufficientTrainingDataError if `cases` has fewer than `min_count` flares."""
    if cases.flare_count < min_count:
        raise InsufficientTrainingDataError(
            f"A nowcast model needs the 1-minute flux of {min_count} flares of M1 or more to train "
            f"on; found {cases.flare_count}."
        )


def _drop_features(sample: _Sample, pattern: str) -> _Sample:
    is_dropped = sample.features.columns.str.fullmatch(pattern)
    return replace(sample, features=sample.features.loc[:, ~is_dropped])


def _limit_cases(sample: _Sample, max_count: int = _MAX_CASE_COUNT) -> _Sample:
    """Keep about `max_count` labeled cases at most, reweighted to represent them all."""
    sample = sample.select_rows(np.isfinite(sample.values))
    probabilities = (max_count * sample.weights / sample.weights.sum()).clip(max=1)
    is_kept = np.random.default_rng(0).random(len(probabilities)) < probabilities
    weights = sample.weights / probabilities
    return replace(sample, weights=weights / weights[is_kept].mean()).select_rows(is_kept)


def _add_fallback_cases(sample: _Sample) -> _Sample:
    rows = np.arange(len(sample.values))
    repeated_rows = rows[np.random.default_rng(1).random(len(rows)) < _FALLBACK_FRACTION]
    extended = sample.select_rows(np.concatenate([rows, repeated_rows]))
    features = extended.features.copy()
    features.iloc[len(rows) :, features.columns.str.startswith(SHORT_PREFIX)] = np.nan
    return replace(extended, features=features)


def _fit_calibrated_model(sample: _Sample, recipe: _Recipe) -> SurvivalModel:
    """Fit to all cases, and calibrate on out-of-fold predictions."""
    blocks, _ = pd.factorize(to_epoch_seconds(sample.features.index) // _FOLD_BLOCK_SECONDS)
    model, folds = _fit_ensemble(sample, recipe), blocks % 2
    if not folds.any():
        return model
    log_odds = np.full(sample.labels.shape, np.nan)
    for fold in (0, 1):
        fold_model = _fit_ensemble(sample.select_rows(folds != fold), recipe)
        log_odds[folds == fold] = fold_model.predict(sample.features[folds == fold]).log_odds
        if (folds == fold).sum() >= _SUFFICIENT_CALIBRATION_CASES:
            break
    is_predicted = np.isfinite(log_odds[:, 0])
    fit_calibration = _fit_quantile_calibration if recipe.is_continuous else _fit_platt_calibration
    points = fit_calibration(sample.select_rows(is_predicted), log_odds[is_predicted]).round(5)
    if (np.diff(points, axis=0) > 0).all():  # a degenerate sample leaves the model uncalibrated
        model.calibration = tuple(map(tuple, points.tolist()))
    return model


def _fit_platt_calibration(sample: _Sample, log_odds: FloatArray) -> FloatArray:
    """Return two points of the line that a logistic regression fits to all knots."""
    from sklearn.linear_model import LogisticRegression  # slow to load; only training needs it

    regression = LogisticRegression().fit(
        log_odds.reshape(-1, 1), sample.labels.ravel(), sample.weights.repeat(len(sample.knots))
    )
    raw = np.array([[0.0], [1.0]])
    return np.column_stack([raw, regression.decision_function(raw)])


def _fit_quantile_calibration(sample: _Sample, log_odds: FloatArray) -> FloatArray:
    """Return the points with which each published quantile holds its share of `sample`."""
    outcome_log_odds = logit(
        SurvivalCurves(sample.knots, log_odds).compute_exceedance(sample.values)
    )
    levels = np.sort(1 - np.array(QUANTILE_LEVELS))
    return np.column_stack([np.quantile(outcome_log_odds, levels), logit(levels)])


def _fit_network_model(
    sample: _Sample, l2_penalty: float = _GROWTH_RECIPE.network_l2_penalty
) -> SurvivalModel:
    return SurvivalModel(
        feature_names=list(sample.features),
        knots=sample.knots.tolist(),
        network=Network.fit(sample.features.to_numpy(), sample.labels, sample.weights, l2_penalty),
    )


def _fit_ensemble(sample: _Sample, recipe: _Recipe) -> SurvivalModel:
    case_count, knot_count = sample.labels.shape
    first_knots = np.random.default_rng(2).integers(recipe.knot_stride, size=(case_count, 1))
    knot_indices = (first_knots + np.arange(0, knot_count, recipe.knot_stride)).ravel()
    rows = np.arange(case_count).repeat(knot_count // recipe.knot_stride)
    offsets = logit((sample.labels.sum(axis=0) + 0.5) / (case_count + 1))
    model = _fit_network_model(sample, recipe.network_l2_penalty)
    model.tree_offsets, model.tree_weight = offsets.tolist(), recipe.tree_weight
    model.trees = fit_trees(
        lambda: np.column_stack([sample.knots[knot_indices], sample.features.to_numpy()[rows]]),
        sample.labels[rows, knot_indices].astype(float),
        offsets[knot_indices],
        BOOSTING_PARAMETERS | recipe.boosting_overrides,
        ROUND_COUNT,
        sample.weights[rows],
    )
    return model
