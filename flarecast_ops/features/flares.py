"""The flare catalog's feature group: regional features from `region_history`, and full-disk rates."""

from dataclasses import dataclass

import pandas as pd

from flarecast_ops.core.batch import CoverageKind
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Session
from flarecast_ops.features.activity import (
    ACTIVITY_LOOKBACK,
    DISK_ACTIVITY_COLUMNS,
    REGION_ACTIVITY_COLUMNS,
    SHARED_ACTIVITY_COLUMNS,
    compute_disk_activity,
)
from flarecast_ops.features.detected_flares import load_recent_major_events, merge_detected_flares
from flarecast_ops.features.flare_history import FLARE_HISTORY_COLUMNS
from flarecast_ops.features.history_table import HISTORY_COVERAGE_KINDS, load_history_features
from flarecast_ops.features.repository import load_classified_flares
from flarecast_ops.features.spec import Cases, FeatureGroup
from flarecast_ops.observations.repository import get_coverage


@dataclass(frozen=True)
class FlareInputs:
    #: One row for each row of `Cases.regions`.
    region_history: pd.DataFrame
    flares: pd.DataFrame
    #: The intervals in which the catalog is complete, with or without region numbers.
    coverage: list[Interval]


def _load_inputs(session: Session, cases: Cases) -> FlareInputs:
    start, end = cases.as_of_times[[0, -1]]
    events = [event for event in load_recent_major_events(session) if event.peak_time < end]
    return FlareInputs(
        load_history_features(session, cases.regions[["noaa_ar", "as_of"]], events),
        merge_detected_flares(
            load_classified_flares(session, start - ACTIVITY_LOOKBACK - DAY, end), events
        ),
        get_coverage(session, *HISTORY_COVERAGE_KINDS, CoverageKind.DISK_FLARES),
    )


def _add_features(cases: Cases, inputs: FlareInputs) -> Cases:
    disk = compute_disk_activity(cases.as_of_times, cases.regions, inputs.flares, inputs.coverage)
    shared = cases.broadcast_to_regions(disk[[column.name for column in SHARED_ACTIVITY_COLUMNS]])
    return cases.with_columns(inputs.region_history.join(shared), disk)


def _build_notices(cases: Cases) -> list[str | None]:
    region_ages = cases.regions["flares_age_hours"].groupby(cases.regions["as_of"])
    max_region_ages = region_ages.max(skipna=False).reindex(cases.as_of_times, fill_value=0)
    states = zip(
        cases.disk["flares_age_hours"],
        max_region_ages,
        cases.disk["summary_age_hours"],
        strict=True,
    )
    return [_format_notice(*state) for state in states]


def _format_notice(
    disk_age_hours: float, region_age_hours: float, summary_age_hours: float
) -> str | None:
    if pd.isna(disk_age_hours):
        if pd.isna(summary_age_hours):
            fallback = "climatology alone"
        elif summary_age_hours >= 24:
            fallback = "climatology and an old summary"
        else:
            fallback = "the regions' appearance"
        return f"The flare list is missing: the forecast rests on {fallback}."
    if pd.isna(region_age_hours):
        return "Recent flares have no regions: the regions' forecasts lack their flare history."
    if (age_hours := max(disk_age_hours, region_age_hours)) >= 1:
        return f"The flare list stops {age_hours:.0f} h before the forecast."
    return None


FLARE_FEATURE_GROUP = FeatureGroup(
    source=InputSource.FLARES,
    load=_load_inputs,
    add_features=_add_features,
    region_columns=(*REGION_ACTIVITY_COLUMNS, *SHARED_ACTIVITY_COLUMNS, *FLARE_HISTORY_COLUMNS),
    disk_columns=DISK_ACTIVITY_COLUMNS,
    build_notices=_build_notices,
)
