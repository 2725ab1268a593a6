"""The recipe of Vysakh & Mayank 2023: class resampling, then LightGBM with focal loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import WINDOW_24H
from flarecast_ops.core.solar import CLASS_FLUX, SHARP_KEYWORDS
from flarecast_ops.core.time import DAY
from flarecast_ops.errors import UsageError
from flarecast_ops.features.flare_history import HISTORY_FEATURES
from flarecast_ops.features.spec import get_peak_column_name, has_inputs
from flarecast_ops.models.boosting import (
    DETERMINISTIC_PARAMETERS,
    compute_tree_contributions,
    predict_in_passes,
)
from flarecast_ops.models.numerics import FeatureScaler
from flarecast_ops.models.serialization import SerializedModel
from flarecast_ops.models.warning_thresholds import find_best_probability_threshold

if TYPE_CHECKING:
    import lightgbm

SamplerName = Literal["borderline", "svm", "adasyn"]
MIN_CLASS_SAMPLES = 12  # the samplers use ten nearest neighbours
EARLY_STOPPING_ROUNDS = 20
#: Up to this many features, scikit-learn's own neighbour search is as fast.
_MAX_UNROTATED_FEATURES = 5
#: Prediction is faster in passes over as many of these large trees as fit the CPU cache.
_TREES_PER_PASS = 10


@dataclass(frozen=True)
class PaperHyperparameters:
    """The paper's values. It gives no α or γ; those are the defaults of Lin et al. 2017."""

    bagging_fraction: float = 0.95
    learning_rate: float = 0.01
    num_leaves: int = 146
    lambda_l1: float = 0.74
    lambda_l2: float = 0.23
    #: The ratio of positives to negatives after resampling.
    ratio: float = 0.6
    alpha: float = 0.25
    gamma: float = 2.0
    sampler: SamplerName = "borderline"
    max_rounds: int = 1000
    seed: int = 0


@dataclass(frozen=True)
class FocalLoss:
    """The loss −αₜ (1 − pₜ)^γ log pₜ, where pₜ is the predicted probability of the true class."""

    alpha: float
    gamma: float

    def _compute_terms(
        self, log_odds: FloatArray, labels: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        # This runs in every boosting round, and `expit` and `np.where` are not vectorized.
        sign = 2 * labels.astype(float) - 1
        p_true = 1 / (1 + np.exp(-sign * log_odds))
        weight = (0.5 + (self.alpha - 0.5) * sign) * (1 - p_true) ** self.gamma
        return sign, p_true, np.log(p_true), weight

    def compute_loss(self, log_odds: FloatArray, labels: FloatArray) -> FloatArray:
        _, _, log_p_true, weight = self._compute_terms(log_odds, labels)
        return -weight * log_p_true

    def compute_derivatives(
        self, log_odds: FloatArray, labels: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the gradient and the Hessian with respect to `log_odds`."""
        sign, p_true, log_p_true, weight = self._compute_terms(log_odds, labels)
        p_false = 1 - p_true
        slope = self.gamma * p_true * log_p_true - p_false
        curvature = p_false * (self.gamma * log_p_true + self.gamma + 1) - self.gamma * slope
        return sign * weight * slope, weight * p_true * curvature

    def compute_objective(
        self, log_odds: FloatArray, dataset: "lightgbm.Dataset"
    ) -> tuple[FloatArray, FloatArray]:
        """Implement LightGBM's custom `objective` callback."""
        gradient, hessian = self.compute_derivatives(log_odds, np.asarray(dataset.get_label()))
        return gradient, np.maximum(hessian, 1e-9)  # the loss is not convex where pₜ is near 0

    def compute_metric(
        self, log_odds: FloatArray, dataset: "lightgbm.Dataset"
    ) -> tuple[str, float, bool]:
        """Implement LightGBM's `feval` callback."""
        losses = self.compute_loss(log_odds, np.asarray(dataset.get_label()))
        return "focal", float(losses.mean()), False


def resample_classes(
    features: FloatArray, labels: FloatArray, hyperparameters: PaperHyperparameters
) -> tuple[FloatArray, FloatArray]:
    """Oversample positives, then undersample negatives, to reach `hyperparameters.ratio`.

    The paper does not specify the intermediate ratio. Here it is the geometric mean of the
    original ratio and the target.

    Raises:
        UsageError: If the sampler fails on these samples.
    """
    # These imports take a second, and only this recipe needs them.
    from imblearn.over_sampling import ADASYN, SVMSMOTE, BorderlineSMOTE
    from imblearn.under_sampling import RandomUnderSampler

    from flarecast_ops.models.neighbors import PrincipalAxisNeighbors

    target_ratio, seed = hyperparameters.ratio, hyperparameters.seed
    classes = labels.astype(int)
    original_ratio = classes.sum() / (1 - classes).sum()
    if original_ratio >= 0.95 * target_ratio:
        return features, labels
    intermediate_ratio = float(np.sqrt(original_ratio * target_ratio))
    oversamplers = {"borderline": BorderlineSMOTE, "svm": SVMSMOTE, "adasyn": ADASYN}
    oversampler = oversamplers[hyperparameters.sampler](
        sampling_strategy=intermediate_ratio, random_state=seed
    )
    if features.shape[1] > _MAX_UNROTATED_FEATURES:
        # Each count excludes the sample itself, which a search returns first.
        oversampler.set_params(
            **{
                name: PrincipalAxisNeighbors(n_neighbors=count + 1)
                for name, count in oversampler.get_params().items()
                if name.endswith("_neighbors")
            }
        )
    try:
        for sampler in (
            oversampler,
            RandomUnderSampler(sampling_strategy=target_ratio, random_state=seed),
        ):
            features, classes = sampler.fit_resample(features, classes)
    except (ValueError, RuntimeError) as error:
        raise UsageError(
            f"Resampling with the {hyperparameters.sampler} sampler failed: {error}"
        ) from None
    return features, classes.astype(float)


class FocalLossClassifier(SerializedModel):
    """A classifier fitted to resampled data. Its scores rank samples, but are not probabilities."""

    scaler: FeatureScaler
    #: LightGBM's model text.
    trees: str
    #: The score that maximises TSS on the training samples before resampling.
    decision_threshold: float = Field(alias="level")

    @classmethod
    def fit(
        cls,
        training: pd.DataFrame,
        validation: pd.DataFrame,
        columns: list[str],
        hyperparameters: PaperHyperparameters,
    ) -> tuple[Self, FloatArray]:
        """Fit on `training`, with early stopping on `validation`.

        Both frames have `columns` and the label column `event`.

        Returns:
            The classifier, and its scores on `training`, which are slow to compute again.

        Raises:
            UsageError: If a class has under MIN_CLASS_SAMPLES samples, or `validation` is empty.
        """
        import lightgbm

        labels = training["event"].to_numpy(float)
        if min(labels.sum(), (1 - labels).sum()) < MIN_CLASS_SAMPLES or validation.empty:
            raise UsageError(
                f"The paper's recipe needs at least {MIN_CLASS_SAMPLES} positive and "
                f"{MIN_CLASS_SAMPLES} negative training samples with SHARP records, and a "
                f"validation set; found {labels.sum():.0f} positives in {len(labels)} training "
                f"samples, and {len(validation)} validation samples. Import more data."
            )
        scaler = FeatureScaler.fit(training, columns)
        loss = FocalLoss(hyperparameters.alpha, hyperparameters.gamma)
        parameters = DETERMINISTIC_PARAMETERS | {
            "bagging_fraction": hyperparameters.bagging_fraction,
            "learning_rate": hyperparameters.learning_rate,
            "num_leaves": hyperparameters.num_leaves,
            "lambda_l1": hyperparameters.lambda_l1,
            "lambda_l2": hyperparameters.lambda_l2,
            "seed": hyperparameters.seed,
            "bagging_freq": 1,
            "max_bin": 63,
            "metric": "None",
            "objective": loss.compute_objective,
        }
        validation_labels = validation["event"].to_numpy(float)
        booster = lightgbm.train(
            parameters,
            lightgbm.Dataset(
                *resample_classes(scaler.transform(training), labels, hyperparameters)
            ),
            hyperparameters.max_rounds,
            valid_sets=[lightgbm.Dataset(scaler.transform(validation), validation_labels)],
            feval=loss.compute_metric,
            callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
        )
        classifier = cls(scaler=scaler, trees=booster.model_to_string(), decision_threshold=0)
        scores = classifier.predict_scores(training)
        classifier.decision_threshold = find_best_probability_threshold(scores, labels, "tss")
        return classifier, scores

    def predict_log_odds(self, samples: pd.DataFrame) -> FloatArray:
        return predict_in_passes(self.trees, self.scaler.transform(samples), _TREES_PER_PASS)

    def predict_scores(self, samples: pd.DataFrame) -> FloatArray:
        return expit(self.predict_log_odds(samples))

    def compute_contributions(self, samples: pd.DataFrame) -> pd.DataFrame:
        contributions = compute_tree_contributions(self.trees, self.scaler.transform(samples))
        return pd.DataFrame(contributions, samples.index, self.scaler.columns)


class PaperLearner(SerializedModel):
    """The recipe as a `Learner`, restricted to the features available in near real time."""

    kind: Literal["paper"] = "paper"
    c_classifier: FocalLossClassifier = Field(alias="c")
    m_classifier: FocalLossClassifier = Field(alias="m")

    @classmethod
    def fit(cls, cases: pd.DataFrame) -> Self:
        def fit_classifier(goes_class: str) -> FocalLossClassifier:
            is_event = cases[get_peak_column_name(WINDOW_24H)] >= CLASS_FLUX[goes_class]
            labeled = cases.assign(event=is_event)
            split_time = labeled.loc[is_event, "as_of"].quantile(0.8)
            training = labeled[labeled["as_of"] <= split_time - DAY]
            validation = labeled[labeled["as_of"] >= split_time]
            columns = [*SHARP_KEYWORDS, *HISTORY_FEATURES]
            return FocalLossClassifier.fit(training, validation, columns, PaperHyperparameters())[0]

        return cls(c_classifier=fit_classifier("C"), m_classifier=fit_classifier("M"))

    @property
    def columns(self) -> list[str]:
        return self.m_classifier.scaler.columns

    @staticmethod
    def has_required_inputs(cases: pd.DataFrame) -> np.ndarray:
        return has_inputs(cases, InputSource.SHARP) & cases["cdec"].notna().to_numpy()

    def is_input_used(self, cases: pd.DataFrame, source: InputSource) -> np.ndarray:
        sources = (InputSource.SUMMARY, InputSource.FLARES, InputSource.SHARP)
        return has_inputs(cases, source) & (source in sources)

    def predict_log_odds(self, cases: pd.DataFrame, fluxes: Sequence[float]) -> FloatArray:
        """Predict log-odds. The paper has no model above M1, so they fall by 2 per decade of flux."""
        c_log_odds = self.c_classifier.predict_log_odds(cases)
        m_log_odds = self.m_classifier.predict_log_odds(cases)
        decades_above_m = np.log10(np.array(fluxes) / CLASS_FLUX["M"])
        return np.column_stack(
            [c_log_odds if decades < 0 else m_log_odds - 2 * decades for decades in decades_above_m]
        )

    def compute_contributions(self, cases: pd.DataFrame) -> pd.DataFrame:
        return self.m_classifier.compute_contributions(cases)
