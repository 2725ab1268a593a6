"""The X-ray feature group: the daily background flux of the corona between flares."""

from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.repository import load_xray_backgrounds
from flarecast_ops.features.spec import (
    Cases,
    FeatureGroup,
    FeatureSpec,
    build_no_notices,
    define_model_feature,
    get_float_array,
)
from flarecast_ops.features.timeline import find_latest_indices, take_or_nan

#: A daily value is computed from the whole day, so its age is measured from the end of that day.
_MAX_BACKGROUND_AGE = 2 * DAY
#: Added before the logarithm. Below this flux the instruments disagree, and flares are rare.
_FLUX_OFFSET = 5e-8

XRAY_COLUMNS = (
    define_model_feature(
        "log_xray_background", "sun", "The last whole day's X-ray background + A5", "ln W/m²"
    ),
    define_model_feature(
        "xray_growth", "sun", "Its change from the day before; 0 if unknown", "ln"
    ),
    FeatureSpec("xray_age_hours", "The time since the end of that day", "h"),
)


def _load_inputs(session: Session, cases: Cases) -> pd.DataFrame:
    start, end = cases.as_of_times[[0, -1]]
    return load_xray_backgrounds(session, start - _MAX_BACKGROUND_AGE - 2 * DAY, end)


def _add_features(cases: Cases, backgrounds: pd.DataFrame) -> Cases:
    day_end_seconds = to_epoch_seconds(backgrounds["date"] + DAY)
    as_of_seconds = to_epoch_seconds(cases.as_of_times)
    log_flux = np.log(get_float_array(backgrounds, "flux") + _FLUX_OFFSET)
    has_previous_day = np.diff(day_end_seconds, prepend=0) == DAY.total_seconds()
    growth = np.where(has_previous_day, np.diff(log_flux, prepend=0), 0)
    indices = find_latest_indices(as_of_seconds, day_end_seconds, _MAX_BACKGROUND_AGE)
    age_seconds = as_of_seconds - take_or_nan(day_end_seconds, indices)
    disk = pd.DataFrame(
        {
            "log_xray_background": take_or_nan(log_flux, indices),
            "xray_growth": take_or_nan(growth, indices),
            "xray_age_hours": age_seconds / HOUR.total_seconds(),
        }
    )
    return cases.with_columns(cases.broadcast_to_regions(disk), disk)


XRAY_FEATURE_GROUP = FeatureGroup(
    source=InputSource.XRAY,
    load=_load_inputs,
    add_features=_add_features,
    # Exported for analysts only: these columns did not improve the regional model.
    region_columns=[replace(column, is_model_input=False) for column in XRAY_COLUMNS],
    disk_columns=XRAY_COLUMNS,
    build_notices=build_no_notices,
)
