"""Baseline forecasters, stored with each daily run. NaN means no forecast."""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.probabilities import round_probabilities
from flarecast_ops.core.products import TargetGrid
from flarecast_ops.db.database import Session
from flarecast_ops.features.spec import Cases, compute_exceedance, has_inputs
from flarecast_ops.forecasting.climatology import RollingClimatology
from flarecast_ops.models.disk import sum_region_rates
from flarecast_ops.models.flare_model import FlareModel, ScopeProbabilities


def compute_baselines(
    session: Session, cases: Cases, model: FlareModel
) -> dict[str, ScopeProbabilities]:
    """Compute each baseline's probabilities on the model's grids, keyed by forecaster name."""
    return {
        "climatology": RollingClimatology(session, cases, model).compute_event_rates(),
        "persistence": predict_persistence(cases, model),
        "mcintosh": predict_mcintosh(cases, model),
    }


def predict_persistence(cases: Cases, model: FlareModel) -> ScopeProbabilities:
    """Predict that each window repeats the outcome of the preceding window of the same length."""

    def predict_scope(scope_cases: pd.DataFrame, grid: TargetGrid) -> FloatArray:
        peaks = scope_cases.reindex(columns=[f"peak_last_{window.name}" for window in grid.windows])
        return compute_exceedance(peaks, grid.fluxes).transpose(0, 2, 1)

    return ScopeProbabilities(
        predict_scope(cases.regions, model.grids.region),
        predict_scope(cases.disk, model.grids.disk),
    )


def predict_mcintosh(cases: Cases, model: FlareModel) -> ScopeProbabilities:
    """Predict the training event rate of each region's McIntosh class.

    The disk's probability is that of a flare in any region, assuming independence.
    """
    base_rates, grids = model.event_rates.region, model.grids
    class_rates = [model.class_rates.get(name, base_rates) for name in cases.regions["spot_class"]]
    regions = np.reshape(class_rates, (-1, *grids.region.shape))
    any_region = -np.expm1(-sum_region_rates(cases, regions))
    disk = np.full((len(cases.disk), *grids.disk.shape), np.nan)
    shared_windows = grids.disk.get_window_indices(grids.region.windows)
    disk[..., shared_windows] = round_probabilities(any_region, model.max_probability)
    disk[~has_inputs(cases.disk, InputSource.SUMMARY)] = np.nan
    return ScopeProbabilities(round_probabilities(regions, model.max_probability), disk)
