"""The SHARP records that a forecast can use, each with the result of its plausibility check."""

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import DEFINITIVE_SERIES, REQUIRED_KEYWORDS
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.repository import load_region_days, load_usable_sharp_records
from flarecast_ops.features.sharp_plausibility import REFERENCE_WINDOW, check_plausibility
from flarecast_ops.features.timeline import find_latest_indices, offset_times_by_region, take_or_nan

#: A record becomes available this long after its `observed_at`.
SHARP_LATENCY = 3 * HOUR
#: A region's spot area is compared with records for this long after its summary's date.
_MAX_AREA_AGE = 2 * DAY


def load_checked_sharp_records(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    """Return the output of `check_sharp_records` for the records from `start` to `end`."""
    reference_start = start - REFERENCE_WINDOW
    records = check_sharp_records(
        load_usable_sharp_records(session, reference_start, end),
        load_region_days(session, reference_start - _MAX_AREA_AGE, end + SHARP_LATENCY),
    )
    return records[records["observed_at"] >= start].reset_index(drop=True)


def is_on_used_cadence(sharp: pd.DataFrame) -> pd.Series:
    """Exclude near-real-time records between whole TAI hours, which the service does not fetch."""
    is_whole_hour = sharp["observed_at"].dt.round("12min").dt.minute == 0
    return is_whole_hour | (sharp["series"] == DEFINITIVE_SERIES)


def check_sharp_records(sharp: pd.DataFrame, region_days: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `sharp` that have the REQUIRED_KEYWORDS, with two more columns.

    `spot_area` is the total area of the patch's regions when the record became available, or NaN
    if none was listed. `rejection` is a `SharpRejection`, or null for a plausible record.

    Args:
        sharp: One row for each record and each region that it lists.
        region_days: The `date`, `noaa_ar` and `area` of the listed regions.
    """
    is_complete = sharp[list(REQUIRED_KEYWORDS)].notna().all(axis=1)
    sharp = sharp[is_complete & is_on_used_cadence(sharp)]

    available_seconds = to_epoch_seconds(sharp["observed_at"] + SHARP_LATENCY)
    summary_indices = find_latest_indices(
        offset_times_by_region(available_seconds, sharp["noaa_ar"]),
        offset_times_by_region(to_epoch_seconds(region_days["date"]), region_days["noaa_ar"]),
        _MAX_AREA_AGE,
    )
    areas = pd.Series(take_or_nan(region_days["area"], summary_indices))
    record_ids = sharp.groupby(["series", "harpnum", "observed_at"]).ngroup().to_numpy()
    spot_areas = areas.groupby(record_ids).sum(min_count=1).to_numpy()
    sharp = sharp.assign(spot_area=spot_areas[record_ids])
    _, first_indices = np.unique(record_ids, return_index=True)
    return sharp.assign(rejection=check_plausibility(sharp.iloc[first_indices]).array[record_ids])
