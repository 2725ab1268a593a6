"""Prediction and storage of forecast runs, shared by live issuing and replays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import (
    Mode,
    Schedule,
    get_unissued_feature_name,
    get_unlisted_share_feature_name,
)
from flarecast_ops.core.products import (
    OUTLOOK_WINDOWS,
    SHORT_WINDOWS,
    WINDOW_24H,
    TargetGrid,
    WarningRule,
)
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.db.database import Session
from flarecast_ops.features.dataset import build_input_notices
from flarecast_ops.features.spec import Cases
from flarecast_ops.forecasting.baselines import compute_baselines
from flarecast_ops.forecasting.climatology import predict_cases
from flarecast_ops.forecasting.repository import (
    add_run_inputs,
    add_runs,
    delete_named_replay,
    delete_replay_runs,
)
from flarecast_ops.ingestion.repository.forecasts import write_forecasts
from flarecast_ops.models.flare_model import (
    FlareModel,
    Prediction,
    ScopeProbabilities,
    TargetMatrix,
)
from flarecast_ops.models.registry import load_model

#: Columns that are stored with the model's features, for the narrative on pages and in messages.
_NARRATIVE_COLUMNS = {
    "number_spots",
    "peak_last_24h",
    "share_of_patch",
    "unlisted_peak_48h",
    "unlisted_peak_region",
}
#: The disk windows that each schedule does not publish or score. Their probabilities are stored with
#: the run's features, for `forecasting.window`.
_UNISSUED_WINDOWS = {"daily": SHORT_WINDOWS, "hourly": OUTLOOK_WINDOWS}


@dataclass(frozen=True)
class RunContext:
    """The parameters that a batch of runs shares."""

    mode: Mode
    schedule: Schedule
    issued_at: pd.Timestamp
    warning_rule: WarningRule


def write_forecast_runs(
    session: Session, cases: Cases, model_id: int, context: RunContext
) -> list[int]:
    """Write one run per `as_of` time in `cases`, and return the run IDs.

    A replay replaces the previous replay with the same `as_of` time and schedule.
    """
    model = load_model(session, model_id)
    prediction = predict_cases(session, cases, model)
    baselines = compute_baselines(session, cases, model) if context.schedule == "daily" else {}

    if context.mode == "replay":
        delete_replay_runs(session, context.schedule, cases.as_of_times)
    run_ids = add_runs(
        session,
        cases.as_of_times,
        build_input_notices(cases),
        mode=context.mode,
        schedule=context.schedule,
        issued_at=context.issued_at,
        model_id=model_id,
    )
    cases = Cases(
        cases.regions.assign(issue_id=np.array(run_ids)[cases.disk_row_indices]),
        cases.disk.assign(issue_id=run_ids),
    )
    _write_run_inputs(session, cases, model, prediction, context.schedule)
    forecasts = {FLARECAST: prediction, **baselines}
    write_forecasts(session, _build_forecast_rows(cases, forecasts, model, context))
    return run_ids


def write_named_replay(
    session: Session, name: str, cases: Cases, model_id: int, context: RunContext
) -> None:
    """Write forecasts under `name`. They belong to no run, so they are scored but not published."""
    model = load_model(session, model_id)
    forecasts = {name: predict_cases(session, cases, model)}
    cases = Cases(cases.regions.assign(issue_id=None), cases.disk.assign(issue_id=None))
    delete_named_replay(session, name, context.schedule, cases.as_of_times)
    write_forecasts(session, _build_forecast_rows(cases, forecasts, model, context))


def _write_run_inputs(
    session: Session, cases: Cases, model: FlareModel, prediction: Prediction, schedule: Schedule
) -> None:
    def serialize_features(scope_cases: pd.DataFrame, **extra_columns: FloatArray) -> list[str]:
        columns = scope_cases.columns.intersection(model.columns | _NARRATIVE_COLUMNS)
        features = scope_cases[columns].assign(**extra_columns)
        return features.to_json(orient="records", lines=True, double_precision=10).split()

    grid = model.grids.disk
    disk_outputs = {}
    for threshold in grid.thresholds:
        share = prediction.unlisted_share[:, *grid.get_target_index(threshold, WINDOW_24H)]
        disk_outputs[get_unlisted_share_feature_name(threshold)] = share
        for window in _UNISSUED_WINDOWS[schedule]:
            if window in grid.windows:
                probability = prediction.disk[:, *grid.get_target_index(threshold, window)]
                disk_outputs[get_unissued_feature_name(threshold, window)] = probability
    region_inputs = cases.regions.assign(
        inputs=model.list_region_inputs(cases.regions),
        features=serialize_features(cases.regions),
        drivers=[json.dumps(drivers) for drivers in model.compute_drivers(cases.regions)],
    )
    disk_inputs = cases.disk.assign(
        inputs=model.list_disk_inputs(cases.disk),
        features=serialize_features(cases.disk, **disk_outputs),
        drivers="[]",
    )
    add_run_inputs(session, region_inputs)
    add_run_inputs(session, disk_inputs)


def _build_forecast_rows(
    cases: Cases,
    forecasts: Mapping[str, ScopeProbabilities],
    model: FlareModel,
    context: RunContext,
) -> pd.DataFrame:
    """Build the input of `write_forecasts` from `forecasts`, which is keyed by forecaster name."""
    grids, thresholds = model.grids, model.warning_thresholds[context.warning_rule.metric]
    disk_cases = cases.disk.assign(noaa_ar=pd.array([None] * len(cases.disk), dtype="Int64"))
    frames = []
    for name, forecast in forecasts.items():
        frames += [
            _build_scope_rows(
                name, cases.regions, forecast.regions, grids.region, thresholds.region, context
            ),
            _build_scope_rows(
                name, disk_cases, forecast.disk, grids.disk, thresholds.disk, context
            ),
        ]
    return pd.concat(frames).assign(mode=context.mode, issued_at=context.issued_at, peer=False)


def _build_scope_rows(
    forecaster: str,
    scope_cases: pd.DataFrame,
    probabilities: FloatArray,
    grid: TargetGrid,
    default_warning_thresholds: TargetMatrix,
    context: RunContext,
) -> pd.DataFrame:
    """Build one row per probability that `context.schedule` issues."""
    warning_thresholds = np.array(default_warning_thresholds)
    for threshold, override in context.warning_rule.probability_thresholds.items():
        warning_thresholds[grid.thresholds.index(threshold)] = override
    windows = grid.windows
    is_issued = [window not in _UNISSUED_WINDOWS[context.schedule] for window in windows]
    case_index, threshold_index, window_index = np.nonzero(~np.isnan(probabilities) & is_issued)
    probability = probabilities[case_index, threshold_index, window_index]

    schedules = ["outlook" if window in OUTLOOK_WINDOWS else context.schedule for window in windows]
    start_offsets = np.array([window.start_offset_hours for window in windows], "timedelta64[h]")
    return pd.DataFrame(
        {
            "forecaster": forecaster,
            "issue_id": scope_cases["issue_id"].array[case_index],
            "noaa_ar": scope_cases["noaa_ar"].array[case_index],
            "threshold": pd.array(grid.thresholds, dtype="str")[threshold_index],
            "schedule": pd.array(schedules, dtype="str")[window_index],
            "window_hours": np.array([window.hours for window in windows])[window_index],
            "lead_day": np.array([window.lead_day for window in windows])[window_index],
            "valid_from": scope_cases["as_of"].array[case_index] + start_offsets[window_index],
            "probability": probability,
            "warning": probability >= warning_thresholds[threshold_index, window_index],
        }
    )
