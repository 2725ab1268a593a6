"""The trained model: consistent probabilities for every case, from the inputs that it has."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.probabilities import MAX_PROBABILITY, round_probabilities
from flarecast_ops.core.products import WINDOW_24H, TargetGrid, WarningMetric, Window
from flarecast_ops.features.dataset import FEATURE_GROUPS, REGION_COLUMNS
from flarecast_ops.features.spec import Cases, has_inputs
from flarecast_ops.models.calibration import CalibratedClassifier
from flarecast_ops.models.disk import DiskModel, interpolate_window_rates, sum_region_rates
from flarecast_ops.models.flux import FluxModel
from flarecast_ops.models.serialization import SerializedModel

#: One value for each threshold and window of a grid.
TargetMatrix = list[list[float]]
T = TypeVar("T")

_MAX_DRIVER_COUNT = 4
_MIN_DRIVER_LOG_ODDS = 0.15
#: The e-folding time of a stale summary's weight in the disk forecast.
_SUMMARY_DECAY_DAYS = 3


class ByScope(SerializedModel, Generic[T]):
    region: T
    disk: T


@dataclass(frozen=True)
class ScopeProbabilities:
    """Arrays by case, then by threshold and window of the scope's grid."""

    regions: FloatArray
    disk: FloatArray


@dataclass(frozen=True)
class Prediction(ScopeProbabilities):
    #: The fraction of the disk's rate that comes from no listed region, with the shape of `disk`.
    unlisted_share: FloatArray


class FlareModel(SerializedModel):
    """A model, stored as JSON and LightGBM text. Changing a feature's meaning needs a new format."""

    format: Literal[2, 3] = 3
    grids: ByScope[TargetGrid]
    #: Both lists are in order of preference: a case uses the first model whose inputs it has.
    region_models: list[CalibratedClassifier] = Field(alias="learners")
    disk_models: list[DiskModel] = Field(alias="disks")
    #: New in format 3. None if there was too little 1-minute flux to train on.
    flux_model: FluxModel | None = None
    warning_thresholds: dict[WarningMetric, ByScope[TargetMatrix]] = Field(alias="warning_levels")
    max_probability: float = Field(default=MAX_PROBABILITY, alias="highest")
    event_rates: ByScope[TargetMatrix]
    #: The regions' event rates by McIntosh class, for the baseline of that name.
    class_rates: dict[str, TargetMatrix]

    @property
    def columns(self) -> set[str]:
        """The names of the features that the model reads."""
        region_columns = {name for model in self.region_models for name in model.learner.columns}
        disk_columns = {name for model in self.disk_models for name in model.scaler.columns}
        flux_columns = set(self.flux_model.scaler.columns) if self.flux_model else set()
        return region_columns | disk_columns | flux_columns

    def _assign_region_models(
        self, region_cases: pd.DataFrame
    ) -> Iterator[tuple[CalibratedClassifier, np.ndarray]]:
        is_unassigned = np.ones(len(region_cases), dtype=bool)
        for model in self.region_models:
            if (mask := is_unassigned & model.learner.has_required_inputs(region_cases)).any():
                yield model, mask
                is_unassigned = is_unassigned & ~mask

    def _assign_disk_models(
        self, disk_cases: pd.DataFrame
    ) -> Iterator[tuple[DiskModel, np.ndarray]]:
        is_unassigned = np.ones(len(disk_cases), dtype=bool)
        for model in self.disk_models:
            if (mask := is_unassigned & has_inputs(disk_cases, *model.required_inputs)).any():
                yield model, mask
                is_unassigned = is_unassigned & ~mask

    def predict(
        self,
        cases: Cases,
        climatology: FloatArray | None = None,
        rate_ratio: ScopeProbabilities | None = None,
    ) -> Prediction:
        """Predict consistent, rounded probabilities for the regions and the disk.

        Args:
            cases: The cases to predict.
            climatology: The disk's probabilities where both the flare catalog and the summary are
                missing. The default is the training event rate.
            rate_ratio: Multiplies the rates of the cases that have a summary but no flare catalog.
        """
        grid = self.grids.region
        regions = np.empty((len(cases.regions), *grid.shape))
        for model, mask in self._assign_region_models(cases.regions):
            regions[mask] = model.predict(cases.regions[mask], grid)
        return self.predict_from_regions(cases, regions, climatology, rate_ratio)

    def predict_from_regions(
        self,
        cases: Cases,
        region_probabilities: FloatArray,
        climatology: FloatArray | None = None,
        rate_ratio: ScopeProbabilities | None = None,
    ) -> Prediction:
        """Complete a prediction from given region probabilities. See `predict` for the arguments.

        The regions of a stale summary rotate off the disk and are not replaced, which must not
        lower the forecast. So as the summary ages, the disk forecast decays to the one without it.
        """
        grids = self.grids
        regions = enforce_monotonicity(region_probabilities, grids.region)
        region_rates = sum_region_rates(cases, regions)
        listed_rates = interpolate_window_rates(region_rates, grids.region, grids.disk)
        fallback = np.array(self.event_rates.disk) if climatology is None else climatology
        disk, listed_share = self._predict_disk(cases.disk, listed_rates, fallback)
        if rate_ratio:
            disk = _apply_rate_ratio(disk, rate_ratio.disk, cases.disk)
            regions = _apply_rate_ratio(regions, rate_ratio.regions, cases.regions)
            regions = enforce_monotonicity(regions, grids.region)
        disk_without_summary, _ = self._predict_disk(
            cases.disk.assign(summary_age_hours=np.nan), 0 * listed_rates, fallback
        )
        summary_age_days = (cases.disk["summary_age_hours"] // 24).fillna(0).to_numpy()
        summary_weight = np.exp(-summary_age_days / _SUMMARY_DECAY_DAYS)[:, None, None]
        disk = summary_weight * disk + (1 - summary_weight) * disk_without_summary
        if self.flux_model and (has_flux := _has_flux_inputs(cases.disk)).any():
            disk[has_flux] = self.flux_model.blend_probabilities(
                cases.disk[has_flux], disk[has_flux]
            )

        region_maxima = np.zeros((len(disk), *grids.region.shape))
        np.maximum.at(region_maxima, cases.disk_row_indices, regions)
        shared_windows = grids.disk.get_window_indices(grids.region.windows)
        disk[..., shared_windows] = np.maximum(disk[..., shared_windows], region_maxima)
        return Prediction(
            round_probabilities(regions, self.max_probability),
            round_probabilities(enforce_monotonicity(disk, grids.disk), self.max_probability),
            unlisted_share=1 - summary_weight * listed_share,
        )

    def _predict_disk(
        self, disk_cases: pd.DataFrame, listed_rates: FloatArray, fallback: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Predict the probabilities (`fallback` where no model applies) and the listed share."""
        probabilities = np.broadcast_to(fallback, listed_rates.shape).copy()
        listed_share = np.zeros(listed_rates.shape)
        for model, mask in self._assign_disk_models(disk_cases):
            listed, unlisted = model.predict_rates(disk_cases[mask], listed_rates[mask])
            probabilities[mask] = -np.expm1(-listed - unlisted)
            listed_share[mask] = listed / (listed + unlisted)
        return probabilities, listed_share

    def list_disk_inputs(self, disk_cases: pd.DataFrame) -> np.ndarray:
        """List the inputs that each disk forecast uses, as stored in `issue_input.inputs`."""
        inputs = np.full(len(disk_cases), "climatology", dtype=object)
        for model, mask in self._assign_disk_models(disk_cases):
            inputs[mask] = ", ".join(model.required_inputs)
        if self.flux_model:
            inputs[_has_flux_inputs(disk_cases)] += f", {InputSource.FLUX}"
        return inputs

    def list_region_inputs(self, region_cases: pd.DataFrame) -> np.ndarray:
        """List the inputs that each region forecast uses, as stored in `issue_input.inputs`."""
        inputs = np.empty(len(region_cases), dtype=object)
        sources = [group.source for group in FEATURE_GROUPS if group.region_columns]
        source_names = np.array(sources)
        for model, mask in self._assign_region_models(region_cases):
            is_used = [
                model.learner.is_input_used(region_cases[mask], source) for source in sources
            ]
            inputs[mask] = [", ".join(source_names[row]) for row in np.transpose(is_used)]
        return inputs

    def compute_drivers(self, region_cases: pd.DataFrame) -> list[list[dict[str, Any]]]:
        """Compute each region's main drivers, strongest first. This is much slower than `predict`."""
        drivers: list[list[dict[str, Any]]] = [[] for _ in range(len(region_cases))]
        driver_by_feature = {name: spec.driver for name, spec in REGION_COLUMNS.items()}
        for model, mask in self._assign_region_models(region_cases):
            feature_contributions = model.learner.compute_contributions(region_cases[mask])
            driver_contributions = feature_contributions.T.groupby(driver_by_feature).sum().T
            slope = model.windows[self.grids.region.windows.index(WINDOW_24H)].slope
            driver_names = driver_contributions.columns.tolist()
            calibrated = driver_contributions.to_numpy() * slope
            for row, log_odds in zip(mask.nonzero()[0], calibrated, strict=True):
                drivers[row] = [
                    {"driver": driver_names[index], "log_odds": round(float(log_odds[index]), 2)}
                    for index in np.argsort(-abs(log_odds))[:_MAX_DRIVER_COUNT]
                    if abs(log_odds[index]) >= _MIN_DRIVER_LOG_ODDS
                ]
        return drivers


def enforce_monotonicity(probabilities: FloatArray, grid: TargetGrid) -> FloatArray:
    """Make `probabilities`, by case, threshold and window, mutually consistent.

    No class is more probable than a smaller one, and no window more than one that contains it. A
    later day is at least as probable as its increment over the days before it.
    """
    decreasing = np.minimum.accumulate(probabilities, axis=1)
    adjusted = np.empty_like(decreasing)
    for index, window in enumerate(grid.windows):
        is_contained = [window.contains_window(other) for other in grid.windows]
        adjusted[..., index] = decreasing[..., is_contained].max(axis=-1)

    for index, window in enumerate(grid.windows):
        until_start, until_end = Window(window.start_offset_hours), Window(window.end_offset_hours)
        if until_start in grid.windows and until_end in grid.windows:
            start_index, end_index = grid.get_window_indices([until_start, until_end])
            increment = adjusted[..., end_index] - adjusted[..., start_index]
            adjusted[..., index] = np.maximum(adjusted[..., index], increment)
    largest_class_first = adjusted[:, ::-1]
    return np.maximum.accumulate(largest_class_first, axis=1)[:, ::-1]


def _apply_rate_ratio(
    probabilities: FloatArray, rate_ratio: FloatArray, cases: pd.DataFrame
) -> FloatArray:
    """Multiply the rates of the cases that have a summary but no flare catalog."""
    mask = has_inputs(cases, InputSource.SUMMARY) & ~has_inputs(cases, InputSource.FLARES)
    return np.where(mask[:, None, None], 1 - (1 - probabilities) ** rate_ratio, probabilities)


def _has_flux_inputs(disk_cases: pd.DataFrame) -> np.ndarray:
    """Return a mask of the cases to blend. The weights were not chosen for the other fallbacks."""
    return has_inputs(disk_cases, InputSource.FLUX, InputSource.FLARES)


def has_no_inputs(disk_cases: pd.DataFrame) -> np.ndarray:
    """Return a mask of the cases that have neither a summary nor a flare catalog."""
    has_summary = has_inputs(disk_cases, InputSource.SUMMARY)
    return ~(has_summary | has_inputs(disk_cases, InputSource.FLARES))
