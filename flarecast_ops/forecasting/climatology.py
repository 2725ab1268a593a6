"""Rolling 120-day climatology: a baseline, and the fallback while the flare catalog is missing."""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.probabilities import round_probabilities
from flarecast_ops.core.products import TargetGrid
from flarecast_ops.core.time import DAY, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.dataset import DISK_COLUMNS, REGION_COLUMNS, add_outcomes, compute_cases
from flarecast_ops.features.spec import Cases, compute_labels, has_inputs
from flarecast_ops.features.sunspots import SUNSPOT_FEATURE_GROUP
from flarecast_ops.models.flare_model import (
    FlareModel,
    Prediction,
    ScopeProbabilities,
    TargetMatrix,
)
from flarecast_ops.models.training import LABEL_DELAY

CLIMATOLOGY_DAYS = 120
_MIN_CASE_COUNT = 20
#: Pseudo-counts of events and of non-events, added to both rates to shrink their ratio towards 1.
_PSEUDO_COUNT = 2


def predict_cases(session: Session, cases: Cases, model: FlareModel) -> Prediction:
    """Predict with `model`, using the rolling climatology wherever the flare catalog is missing."""
    if all(has_inputs(scope, InputSource.FLARES).all() for scope in (cases.disk, cases.regions)):
        return model.predict(cases)
    climatology = RollingClimatology(session, cases, model)
    return model.predict(
        cases, climatology.compute_event_rates().disk, climatology.compute_rate_ratio()
    )


class RollingClimatology:
    """For each `as_of` time in `cases`, statistics of the last 120 days with final labels."""

    def __init__(self, session: Session, cases: Cases, model: FlareModel) -> None:
        self._cases, self._model = cases, model
        self._period_ends = (cases.as_of_times - LABEL_DELAY).floor("D")
        days = pd.date_range(self._period_ends[0] - CLIMATOLOGY_DAYS * DAY, self._period_ends[-1])
        self._history = add_outcomes(session, compute_cases(session, days, [SUNSPOT_FEATURE_GROUP]))

    def compute_event_rates(self) -> ScopeProbabilities:
        """Compute the event rates. A period with under 20 cases takes the training event rate."""
        history, model = self._history, self._model

        def compute_scope_rates(
            scope_cases: pd.DataFrame, grid: TargetGrid, fallback: TargetMatrix
        ) -> FloatArray:
            labels = compute_labels(scope_cases, grid)
            event_count = self._sum_over_periods(scope_cases, labels == 1)
            case_count = self._sum_over_periods(scope_cases, ~np.isnan(labels))
            rates = np.where(
                case_count >= _MIN_CASE_COUNT, event_count / case_count.clip(1), fallback
            )
            return round_probabilities(rates, model.max_probability)

        regions = compute_scope_rates(history.regions, model.grids.region, model.event_rates.region)
        disk = compute_scope_rates(history.disk, model.grids.disk, model.event_rates.disk)
        return ScopeProbabilities(regions[self._cases.disk_row_indices], disk)

    def compute_rate_ratio(self) -> ScopeProbabilities:
        """Compute the ratio of the observed flare rate to the rate predicted from summaries alone.

        Similar sunspot groups flare far more often in some periods than in others.
        """
        history, model = self._history, self._model
        summary_only_cases = Cases(
            history.regions.reindex(columns=history.regions.columns.union(REGION_COLUMNS)),
            history.disk.reindex(columns=history.disk.columns.union(DISK_COLUMNS)),
        )
        prediction = model.predict(summary_only_cases)

        def compute_scope_ratio(
            scope_cases: pd.DataFrame, grid: TargetGrid, probabilities: FloatArray
        ) -> FloatArray:
            labels = compute_labels(scope_cases, grid)
            is_usable = (
                ~np.isnan(labels) & has_inputs(scope_cases, InputSource.SUMMARY)[:, None, None]
            )
            case_count = self._sum_over_periods(scope_cases, is_usable) + 2 * _PSEUDO_COUNT
            observed = (
                self._sum_over_periods(scope_cases, is_usable & (labels == 1)) + _PSEUDO_COUNT
            )
            predicted = (
                self._sum_over_periods(scope_cases, is_usable * probabilities) + _PSEUDO_COUNT
            )
            return np.log1p(-observed / case_count) / np.log1p(-predicted / case_count)

        regions = compute_scope_ratio(history.regions, model.grids.region, prediction.regions)
        disk = compute_scope_ratio(history.disk, model.grids.disk, prediction.disk)
        return ScopeProbabilities(regions[self._cases.disk_row_indices], disk)

    def _sum_over_periods(self, scope_cases: pd.DataFrame, values: np.ndarray) -> FloatArray:
        """Sum `values`, which has a row per case, over the period of each `as_of` time."""
        times = to_epoch_seconds(scope_cases["as_of"])
        period_starts = self._period_ends - CLIMATOLOGY_DAYS * DAY
        start_indices = np.searchsorted(times, to_epoch_seconds(period_starts), side="right")
        end_indices = np.searchsorted(times, to_epoch_seconds(self._period_ends), side="right")
        cumulative = np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])
        return cumulative[end_indices] - cumulative[start_indices]
