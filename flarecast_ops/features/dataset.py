"""The feature pipeline shared by training, replay and live forecasts, and the training set export."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from flarecast_ops.core.products import DISK_GRID, REGION_GRID, Window
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.db.database import Session
from flarecast_ops.features.flares import FLARE_FEATURE_GROUP
from flarecast_ops.features.flux import FLUX_FEATURE_GROUP
from flarecast_ops.features.repository import load_window_peaks
from flarecast_ops.features.sharp import SHARP_FEATURE_GROUP
from flarecast_ops.features.spec import (
    Cases,
    FeatureGroup,
    get_peak_column_name,
)
from flarecast_ops.features.sunspots import SUNSPOT_FEATURE_GROUP
from flarecast_ops.features.xray import XRAY_FEATURE_GROUP
from flarecast_ops.progress import track_progress

#: The sunspot group must be first, because it creates the region rows.
FEATURE_GROUPS: tuple[FeatureGroup[Any], ...] = (
    SUNSPOT_FEATURE_GROUP,
    FLARE_FEATURE_GROUP,
    SHARP_FEATURE_GROUP,
    XRAY_FEATURE_GROUP,
    FLUX_FEATURE_GROUP,
)
REGION_COLUMNS = {
    column.name: column for group in FEATURE_GROUPS for column in group.region_columns
}
DISK_COLUMNS = {column.name: column for group in FEATURE_GROUPS for column in group.disk_columns}

_AS_OF_BATCH_SIZE = 750
_INTRADAY_INTERVAL = 3 * HOUR


def load_cases(
    session: Session, as_of_times: pd.DatetimeIndex, *, include_outcomes: bool = False
) -> Cases:
    """Return the cases at the sorted `as_of_times`, with the REGION_COLUMNS and DISK_COLUMNS.

    With `include_outcomes`, they also have the peak flux of each forecast window.
    """
    batches = []
    start_indices = range(0, len(as_of_times), _AS_OF_BATCH_SIZE)
    for index in track_progress(
        start_indices, "Computing features", lambda i: f"{as_of_times[i]:%Y-%m}"
    ):
        batch_times = as_of_times[index : index + _AS_OF_BATCH_SIZE]
        cases = compute_cases(session, batch_times, FEATURE_GROUPS)
        batch = Cases(
            cases.regions[["as_of", "noaa_ar", *REGION_COLUMNS]],
            cases.disk[["as_of", *DISK_COLUMNS]],
        )
        batches.append(add_outcomes(session, batch) if include_outcomes else batch)
    return Cases(
        pd.concat([batch.regions for batch in batches], ignore_index=True),
        pd.concat([batch.disk for batch in batches], ignore_index=True),
    )


def load_intraday_cases(session: Session, days: pd.DatetimeIndex) -> pd.DataFrame | None:
    """Return `Cases.intraday` for the sorted `days`, or None if there are no days."""
    if days.empty:
        return None
    offsets = pd.timedelta_range(0, DAY, freq=_INTRADAY_INTERVAL, closed="left")
    batches = []
    for year_days in days.groupby(days.year).values():
        times = pd.DatetimeIndex([day + offset for day in year_days for offset in offsets])
        disk = compute_cases(session, times, [FLUX_FEATURE_GROUP]).disk
        batches.append(disk.join(_load_peaks(session, disk, DISK_GRID.windows)))
    return pd.concat(batches, ignore_index=True)


def compute_cases(
    session: Session, as_of_times: pd.DatetimeIndex, groups: Sequence[FeatureGroup[Any]]
) -> Cases:
    """Apply `groups` in order, and return the cases with their intermediate columns included."""
    disk = pd.DataFrame({"as_of": as_of_times.as_unit("us")})
    cases = Cases(disk.iloc[:0], disk)
    for group in groups:
        cases = group.add_features(cases, group.load(session, cases))
    return cases


def add_outcomes(session: Session, cases: Cases) -> Cases:
    """Return `cases` with a peak flux column for each forecast window."""
    return cases.with_columns(
        _load_peaks(session, cases.regions, REGION_GRID.windows),
        _load_peaks(session, cases.disk, DISK_GRID.windows),
    )


def _load_peaks(session: Session, frame: pd.DataFrame, windows: Sequence[Window]) -> pd.DataFrame:
    columns = {}
    for window in windows:
        start_times = frame["as_of"] + window.start_offset_hours * HOUR
        columns[get_peak_column_name(window)] = load_window_peaks(
            session, start_times, window.hours, frame.get("noaa_ar")
        )
    return pd.DataFrame(columns, index=frame.index)


def build_input_notices(cases: Cases) -> list[list[str]]:
    """Return, for each `as_of`, the notices about missing or stale inputs."""
    notices_by_group = [group.build_notices(cases) for group in FEATURE_GROUPS]
    return [
        [notice for notice in notices if notice] for notices in zip(*notices_by_group, strict=True)
    ]
