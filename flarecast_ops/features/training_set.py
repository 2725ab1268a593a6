"""The training set: daily cases with their outcomes, for external models."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import DISK_GRID, REGION_GRID, TargetGrid, Window
from flarecast_ops.db.database import Session
from flarecast_ops.features.dataset import FEATURE_GROUPS, load_cases
from flarecast_ops.features.spec import FeatureSpec, compute_labels, get_peak_column_name

Scope = Literal["region", "disk"]

_GRID_BY_SCOPE: dict[Scope, TargetGrid] = {"region": REGION_GRID, "disk": DISK_GRID}


@dataclass(frozen=True)
class TrainingColumn:
    spec: FeatureSpec
    kind: Literal["key", "feature", "outcome"]
    #: The input of a feature. The feature is NaN where that input is missing.
    source: InputSource | None = None


def get_label_column_name(threshold: str, window: Window) -> str:
    return f"flared_{threshold.lower()}_{window.name}"


def list_training_columns(scope: Scope) -> list[TrainingColumn]:
    """Return the keys, numeric features and outcomes of `scope`, in the order of its frame."""
    region_description = "The region's NOAA number" if scope == "region" else "Null for the disk"
    keys = (
        FeatureSpec("as_of", "The time of the forecast. No feature uses later data", "UTC"),
        FeatureSpec("noaa_ar", region_description),
    )
    return [
        *(TrainingColumn(spec, "key") for spec in keys),
        *(
            TrainingColumn(spec, "feature", group.source)
            for group in FEATURE_GROUPS
            for spec in (group.region_columns if scope == "region" else group.disk_columns)
            if spec.unit != "text"
        ),
        *(TrainingColumn(spec, "outcome") for spec in _list_outcome_specs(scope)),
    ]


def _list_outcome_specs(scope: Scope) -> list[FeatureSpec]:
    def describe_window(window: Window) -> str:
        return f"within {window.hours} h" if window.lead_day == 1 else f"on day {window.lead_day}"

    grid = _GRID_BY_SCOPE[scope]
    peak_specs = [
        FeatureSpec(
            get_peak_column_name(window),
            f"The {scope}'s strongest flare to begin {describe_window(window)}: 0 if there was "
            "none, and missing unless the flare catalog covers the window",
            "W/m²",
        )
        for window in grid.windows
    ]
    return peak_specs + [
        FeatureSpec(
            get_label_column_name(threshold, window),
            f"Whether that flare {describe_window(window)} was ≥{threshold}",
            "1 or 0",
        )
        for threshold in grid.thresholds
        for window in grid.windows
    ]


def load_training_set(
    session: Session, first_day: pd.Timestamp, last_day: pd.Timestamp, scope: Scope = "region"
) -> pd.DataFrame:
    """Return the columns of `list_training_columns` at 00:00 of each day, both days included.

    A day with neither a region summary nor a flare catalog has no full-disk row.
    """
    cases = load_cases(session, pd.date_range(first_day, last_day), include_outcomes=True)
    if scope == "region":
        rows = cases.regions.astype({"noaa_ar": int})
    else:
        has_input = cases.disk[["summary_age_hours", "flares_age_hours"]].notna().any(axis=1)
        rows = cases.disk[has_input].reset_index(drop=True)
        rows = rows.assign(noaa_ar=pd.array([None] * len(rows), dtype="Int64"))
    grid = _GRID_BY_SCOPE[scope]
    labels = compute_labels(rows, grid)
    label_columns = {
        get_label_column_name(threshold, window): labels[
            :, *grid.get_target_index(threshold, window)
        ]
        for threshold in grid.thresholds
        for window in grid.windows
    }
    columns = list_training_columns(scope)
    dtypes = {column.spec.name: float for column in columns if column.kind == "feature"}
    rows = rows.join(pd.DataFrame(label_columns))
    return rows[[column.spec.name for column in columns]].astype(dtypes)
