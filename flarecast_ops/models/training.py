"""Training of a model on the cases whose labels were final by a cutoff time."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.metrics import compute_brier_skill
from flarecast_ops.core.products import (
    MAX_HORIZON_HOURS,
    THRESHOLD_FLUX,
    WINDOW_24H,
    TargetGrid,
    WarningMetric,
)
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.features.dataset import load_cases, load_intraday_cases
from flarecast_ops.features.repository import get_summary_date_range
from flarecast_ops.features.spec import Cases, compute_labels, get_peak_column_name, has_inputs
from flarecast_ops.features.sunspots import DISK_TRANSIT_DURATION
from flarecast_ops.models.calibration import CalibratedClassifier
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.disk import DiskModel
from flarecast_ops.models.flare_model import ByScope, FlareModel, TargetMatrix
from flarecast_ops.models.flux import FluxModel
from flarecast_ops.models.paper_recipe import PaperHyperparameters, PaperLearner
from flarecast_ops.models.staged import StagedClassifier
from flarecast_ops.models.warning_thresholds import compute_warning_thresholds

#: A case's labels are final this long after `as_of`: its longest window, plus a day for a flare
#: that starts in the window's last minutes to peak.
LABEL_DELAY = MAX_HORIZON_HOURS * HOUR + DAY
#: The minimum number of region-days with an event, by threshold.
MIN_EVENT_COUNTS = {"C": 50, "M": 5}
MIN_TRAINING_DAYS = 60
#: The disk model uses the X-ray background if this many of its ≥M days have one, or half of them.
_MIN_XRAY_EVENTS = 200


class InsufficientTrainingDataError(UsageError):
    """There are too few days or events to train on."""


@dataclass(frozen=True)
class TrainingResult:
    model: FlareModel
    config: TrainingConfig
    data_from: pd.Timestamp
    trained_until: pd.Timestamp
    scores: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        """The JSON for the column `model.settings`."""
        settings = asdict(self.config)
        settings["left_out"] = settings.pop("excluded_features")  # the stored key
        if self.config.recipe == "paper":
            settings["paper"] = asdict(PaperHyperparameters())
        return settings


def load_training_cases(session: Session, until: pd.Timestamp) -> Cases:
    """Load the cases at each 00:00 from the first summary to `until`, with their outcomes.

    The days that have 1-minute flux also get `intraday` rows.

    Raises:
        InsufficientTrainingDataError: If there is no summary before `until`.
    """
    date_range = get_summary_date_range(session)
    if date_range is None or to_utc(date_range[0]) >= until:
        raise InsufficientTrainingDataError(
            f"There are no region summaries before {until:%Y-%m-%d} to train on. "
            "Import or backfill some first."
        )
    first_day = to_utc(date_range[0])
    last_day = min(until, to_utc(date_range[1]) + DISK_TRANSIT_DURATION)
    cases = load_cases(session, pd.date_range(first_day, last_day), include_outcomes=True)
    flux_days = cases.as_of_times[has_inputs(cases.disk, InputSource.FLUX)]
    return replace(cases, intraday=load_intraday_cases(session, flux_days))


def select_labeled_cases(
    cases: Cases, until: pd.Timestamp, since: pd.Timestamp | None = None
) -> Cases:
    """Select the days whose cases all have a summary, a flare catalog and final labels by `until`."""

    def is_complete(scope_cases: pd.DataFrame) -> pd.Series:
        is_labeled = scope_cases.filter(like="peak_next_").notna().all(axis=1)
        return is_labeled & has_inputs(scope_cases, InputSource.SUMMARY, InputSource.FLARES)

    cases = cases.select_time_range(since, until - LABEL_DELAY)
    incomplete_times = cases.regions.loc[~is_complete(cases.regions), "as_of"]
    disk = cases.disk[is_complete(cases.disk) & ~cases.disk["as_of"].isin(incomplete_times)]
    regions = cases.regions[cases.regions["as_of"].isin(disk["as_of"])]
    return Cases(regions.reset_index(drop=True), disk.reset_index(drop=True), cases.intraday)


def get_event_times(cases: Cases, threshold: str) -> pd.Series:
    """Return the `as_of` time of each region case that reached `threshold` within 24 h."""
    return cases.regions.loc[_is_24h_event(cases.regions, threshold), "as_of"]


def _is_24h_event(scope_cases: pd.DataFrame, threshold: str) -> pd.Series:
    return scope_cases[get_peak_column_name(WINDOW_24H)] >= THRESHOLD_FLUX[threshold]


def train_model(
    history: Cases, until: pd.Timestamp, config: TrainingConfig, champion: FlareModel | None = None
) -> TrainingResult:
    """Train a model on data from before `until`. The same arguments always give the same model.

    Args:
        champion: The model to replace, whose data must end by `until`. Its flux model is kept if
            `history` has less flux to train on, as it does without an imported flux archive.

    Raises:
        InsufficientTrainingDataError: If `history` is below MIN_EVENT_COUNTS or MIN_TRAINING_DAYS.
        UsageError: If the paper recipe has too few SHARP records.
    """
    cases = select_labeled_cases(history, until)
    event_counts = {
        threshold: len(get_event_times(cases, threshold)) for threshold in THRESHOLD_FLUX
    }
    has_too_few_events = any(
        event_counts[threshold] < minimum for threshold, minimum in MIN_EVENT_COUNTS.items()
    )
    if has_too_few_events or len(cases.disk) < MIN_TRAINING_DAYS:
        raise InsufficientTrainingDataError(
            f"Insufficient training data before {until:%Y-%m-%d}: {event_counts['C']} region-days "
            f"with ≥C and {event_counts['M']} with ≥M in {len(cases.disk)} days; the minimum is "
            f"{MIN_EVENT_COUNTS['C']} and {MIN_EVENT_COUNTS['M']} in {MIN_TRAINING_DAYS} days. "
            "Import or backfill more history."
        )
    with threadpool_limits(1):  # fixes the summation order, and leaves the cores to the folds
        model, out_of_fold = _fit_model(cases, config)
        model.flux_model = _select_flux_model(cases, config, champion)
    prediction = model.predict_from_regions(cases, out_of_fold)
    region_labels = compute_labels(cases.regions, model.grids.region)
    disk_labels = compute_labels(cases.disk, model.grids.disk)
    for metric in get_args(WarningMetric):
        model.warning_thresholds[metric] = ByScope[TargetMatrix](
            region=compute_warning_thresholds(prediction.regions, region_labels, metric).tolist(),
            disk=compute_warning_thresholds(prediction.disk, disk_labels, metric).tolist(),
        )
    return TrainingResult(
        model,
        config,
        data_from=cases.disk["as_of"].iloc[0],
        trained_until=cases.disk["as_of"].iloc[-1] + LABEL_DELAY,
        scores={
            "region_days": len(cases.regions),
            "events": event_counts,
            "out_of_fold_bss": {
                "region": _compute_24h_skill(prediction.regions, region_labels, model.grids.region),
                "disk": _compute_24h_skill(prediction.disk, disk_labels, model.grids.disk),
            },
        },
    )


def _fit_model(cases: Cases, config: TrainingConfig) -> tuple[FlareModel, FloatArray]:
    """Fit all but the warning thresholds, and also return the regions' out-of-fold probabilities."""
    regions, grid = cases.regions, config.region_grid

    def fit_staged(*required_inputs: InputSource) -> tuple[CalibratedClassifier, FloatArray]:
        fit_learner = partial(
            StagedClassifier.fit, config=config, required_inputs=list(required_inputs)
        )
        # Each fold copies its rows, so unused columns are dropped first.
        columns = config.get_region_features(*required_inputs, InputSource.SHARP)
        columns += ["as_of", "longitude", *regions.filter(regex="_age_hours$|^peak_next_").columns]
        return CalibratedClassifier.fit(regions[columns], grid, fit_learner)

    main_model, out_of_fold = fit_staged(InputSource.SUMMARY, InputSource.FLARES)
    region_models = [main_model]
    if config.recipe == "paper":
        is_usable = PaperLearner.has_required_inputs(regions)
        if not _is_24h_event(regions, "M")[is_usable].any():
            raise UsageError(
                "The paper's recipe needs SHARP records of regions with ≥M flares; import some."
            )
        paper_model, out_of_fold[is_usable] = CalibratedClassifier.fit(
            regions[is_usable], grid, PaperLearner.fit
        )
        region_models.insert(0, paper_model)
    disk_models = _fit_disk_models_with_flares(cases, config, out_of_fold)
    if config.without_flares:
        fallback_model, fallback_out_of_fold = fit_staged(InputSource.SUMMARY)
        region_models.append(fallback_model)
        summary_columns = config.get_disk_features(InputSource.SUMMARY)
        disk_models.append(
            DiskModel.fit(
                cases, fallback_out_of_fold, config, [InputSource.SUMMARY], summary_columns
            )
        )

    labels = compute_labels(regions, grid)
    base_rates = labels.mean(axis=0)
    model = FlareModel(
        grids=ByScope[TargetGrid](region=grid, disk=config.disk_grid),
        region_models=region_models,
        disk_models=disk_models,
        warning_thresholds={},
        event_rates=ByScope[TargetMatrix](
            region=base_rates.tolist(),
            disk=compute_labels(cases.disk, config.disk_grid).mean(axis=0).tolist(),
        ),
        class_rates={
            # One pseudo-case at the base rate keeps a rare class's rate away from 0 and 1.
            str(spot_class): (
                (labels[indices].sum(axis=0) + base_rates) / (len(indices) + 1)
            ).tolist()
            for spot_class, indices in regions.groupby("spot_class").indices.items()
        },
    )
    return model, out_of_fold


def _select_flux_model(
    cases: Cases, config: TrainingConfig, champion: FlareModel | None
) -> FluxModel | None:
    """Fit a flux model, and return it or the champion's, whichever has more ≥M training days."""
    # The last daily case defines `trained_until`, so no intraday case may be later.
    intraday = cases.select_time_range(None, cases.as_of_times[-1]).intraday
    fitted = None if intraday is None else FluxModel.fit(intraday, config)
    candidates = [fitted, champion.flux_model if champion else None]
    return max(
        (model for model in candidates if model and model.grid == config.disk_grid),
        key=lambda model: model.event_day_count,
        default=None,
    )


def _fit_disk_models_with_flares(
    cases: Cases, config: TrainingConfig, region_probabilities: FloatArray
) -> list[DiskModel]:
    """Fit the disk models that require the flare catalog, in order of preference."""
    summary, flares, xray = InputSource.SUMMARY, InputSource.FLARES, InputSource.XRAY
    flare_columns = config.get_disk_features(flares)
    # Without a summary every flare is unlisted, so that feature is redundant.
    columns_without_summary = [name for name in flare_columns if name != "unlisted_activity"]
    variants = [([summary, flares], flare_columns), ([flares], columns_without_summary)]
    event_cases = cases.disk[_is_24h_event(cases.disk, "M")]
    min_xray_events = min(_MIN_XRAY_EVENTS, len(event_cases) / 2)
    if config.get_disk_features(xray) and has_inputs(event_cases, xray).sum() >= min_xray_events:
        variants.insert(0, ([summary, flares, xray], config.get_disk_features(flares, xray)))
    return [
        DiskModel.fit(cases, region_probabilities, config, required_inputs, columns)
        for required_inputs, columns in variants
    ]


def _compute_24h_skill(
    probabilities: FloatArray, labels: FloatArray, grid: TargetGrid
) -> dict[str, float | None]:
    skills = compute_brier_skill(probabilities, labels)[:, grid.windows.index(WINDOW_24H)]
    return {
        threshold: None if np.isnan(skill) else round(float(skill), 3)
        for threshold, skill in zip(grid.thresholds, skills, strict=True)
    }
