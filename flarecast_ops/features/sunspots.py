"""The sunspot feature group: the regions on the disk at each `as_of`, and their classifications."""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.batch import SummaryOrigin
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import ROTATION_DEGREES_PER_DAY
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.repository import load_region_days, load_summaries
from flarecast_ops.features.spec import (
    Cases,
    FeatureGroup,
    FeatureSpec,
    define_model_feature,
    get_float_array,
)
from flarecast_ops.features.timeline import (
    encode_time_region_keys,
    find_latest_indices,
    take_or_nan,
)

#: The time that a region takes to cross the disk, and so the maximum age of a usable summary.
DISK_TRANSIT_DURATION = 14 * DAY
#: An imported table also omits spotless days, so only regions of this area are extrapolated from it.
MIN_PERSISTENT_AREA = 100

# The values of each letter of the McIntosh class, in order of increasing activity.
_MCINTOSH_LETTERS = {"zurich": "AHBCDEF", "penumbra": "xrsahk", "compactness": "xoic"}
_SUMMARY_LOOKBACK = 45 * DAY

_TOTAL_AREA_COLUMN = define_model_feature(
    "log_total_area", "sun", "The area of all listed regions + 10", "ln millionths"
)
_SUMMARY_AGE_COLUMN = FeatureSpec(
    "summary_age_hours", "The time since 00:00 of the summary's day", "h"
)
SUNSPOT_REGION_COLUMNS = (
    define_model_feature("log_area", "size", "`area` + 10", "ln millionths"),
    define_model_feature("log_spots", "size", "`number_spots` + 1", "ln"),
    define_model_feature(
        "zurich", "size", "The first McIntosh letter, in the order A H B C D E F", "0 to 6"
    ),
    define_model_feature(
        "penumbra", "size", "The second McIntosh letter, in the order x r s a h k", "0 to 5"
    ),
    define_model_feature(
        "compactness", "complexity", "The third McIntosh letter, in the order x o i c", "0 to 3"
    ),
    define_model_feature("gamma", "complexity", "Whether the magnetic class has gamma", "1 or 0"),
    define_model_feature("delta", "complexity", "Whether the magnetic class has delta", "1 or 0"),
    define_model_feature(
        "area_growth", "growth", "The change in `log_area` over two summaries; 0 if new", "ln"
    ),
    define_model_feature("youth", "growth", "exp(−days since it was first listed / 2)", "0 to 1"),
    define_model_feature("near_west_limb", "position", "How far it is beyond 65° west", "20°"),
    define_model_feature("near_east_limb", "position", "How far it is beyond 50° east", "20°"),
    _TOTAL_AREA_COLUMN,
    FeatureSpec("latitude", "North of the solar equator", "°"),
    FeatureSpec("longitude", "West of the central meridian, at `as_of`", "°"),
    FeatureSpec("area", "The area of its spots", "millionths"),
    FeatureSpec("number_spots", "The number of spots", "count"),
    FeatureSpec("spot_class", "The McIntosh class", "text"),
    FeatureSpec("mag_class", "The Mount Wilson class", "text"),
    _SUMMARY_AGE_COLUMN,
)
SUNSPOT_DISK_COLUMNS = (
    _TOTAL_AREA_COLUMN,
    _SUMMARY_AGE_COLUMN,
    FeatureSpec("summary_origin", "Where the summary came from", "text"),
)


def select_latest_summaries(summaries: pd.DataFrame, as_of_times: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the `date` and `origin` of the latest summary at each `as_of`.

    `date` is null where that summary is older than DISK_TRANSIT_DURATION.
    """
    as_of_seconds = to_epoch_seconds(as_of_times)
    date_seconds = to_epoch_seconds(summaries["date"])
    usable_indices = find_latest_indices(as_of_seconds, date_seconds, DISK_TRANSIT_DURATION)
    latest_indices = find_latest_indices(as_of_seconds, date_seconds, _SUMMARY_LOOKBACK)
    return pd.DataFrame(
        {
            "as_of": as_of_times,
            "date": summaries["date"].array.take(usable_indices, allow_fill=True),
            "origin": summaries["origin"].array.take(latest_indices, allow_fill=True),
        }
    )


def select_listed_regions(
    latest_summaries: pd.DataFrame, region_days: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each `as_of` and listed region, with its longitude rotated to that time.

    Where the day's summary is missing, the regions of the latest summary are extrapolated.
    """
    regions = latest_summaries.merge(_add_transit_columns(region_days), on="date")
    as_of_seconds = to_epoch_seconds(regions["as_of"])
    age_seconds = as_of_seconds - to_epoch_seconds(regions["date"])
    age_days = age_seconds / DAY.total_seconds()
    longitude = regions["longitude"].to_numpy() + age_days * ROTATION_DEGREES_PER_DAY
    is_on_disk = np.where(
        np.isnan(longitude), age_days <= DISK_TRANSIT_DURATION.days / 2, longitude <= 90
    )
    is_persistent = (regions.pop("origin") != SummaryOrigin.TABLE) | (
        regions["area"] >= MIN_PERSISTENT_AREA
    )
    regions["summary_age_hours"] = age_seconds / HOUR.total_seconds()
    regions["longitude"] = longitude
    indices = np.flatnonzero((age_days < 1) | (is_on_disk & is_persistent.to_numpy()))
    order = encode_time_region_keys(as_of_seconds, regions["noaa_ar"])[indices].argsort()
    return regions.take(indices[order]).reset_index(drop=True)


def _add_transit_columns(region_days: pd.DataFrame) -> pd.DataFrame:
    """Add the first date of each row's disk transit, and the region's area two summaries earlier."""
    regions = region_days.sort_values("noaa_ar", kind="stable")  # preserves the order by date
    dates = regions["date"]
    is_new_region = regions["noaa_ar"].astype(int).diff() != 0
    is_transit_start = is_new_region | (dates.diff() > DISK_TRANSIT_DURATION)
    transit_ids = is_transit_start.cumsum()
    return regions.assign(
        first_listed=dates.where(is_transit_start).ffill(),
        earlier_area=regions["area"].shift(2).where(transit_ids == transit_ids.shift(2)),
    )


def compute_sunspot_features(regions: pd.DataFrame) -> dict[str, FloatArray]:
    """Transform the output of `select_listed_regions` into model features."""
    area = get_float_array(regions, "area") + 10
    earlier_area = get_float_array(regions, "earlier_area") + 10
    longitude = get_float_array(regions, "longitude")
    listed_seconds = to_epoch_seconds(regions["date"]) - to_epoch_seconds(regions["first_listed"])
    listed_days = listed_seconds / DAY.total_seconds()
    features = {
        "log_area": np.log(area),
        "log_spots": np.log1p(get_float_array(regions, "number_spots")),
        "area_growth": np.nan_to_num(np.log(area / earlier_area)),
        "youth": np.exp(-listed_days.clip(max=14) / 2),
        "near_west_limb": ((longitude - 65) / 20).clip(0, 2),
        "near_east_limb": ((-longitude - 50) / 20).clip(0, 2),
    }
    codes, spot_classes = regions["spot_class"].array.factorize()
    for index, (name, letters) in enumerate(_MCINTOSH_LETTERS.items()):
        rank_by_letter = {letter: rank for rank, letter in enumerate(letters)}
        ranks = [
            rank_by_letter.get(spot_class[index : index + 1], np.nan) for spot_class in spot_classes
        ]
        features[name] = take_or_nan(ranks, codes)
    codes, mag_classes = regions["mag_class"].array.factorize()
    for component in ("Gamma", "Delta"):
        has_component = [component in mag_class for mag_class in mag_classes]
        features[component.lower()] = take_or_nan(has_component, codes)
    return features


def _load_inputs(session: Session, cases: Cases) -> tuple[pd.DataFrame, pd.DataFrame]:
    start, end = cases.as_of_times[0].floor("D") - _SUMMARY_LOOKBACK, cases.as_of_times[-1]
    return load_summaries(session, start, end), load_region_days(session, start, end)


def _add_features(cases: Cases, inputs: tuple[pd.DataFrame, pd.DataFrame]) -> Cases:
    summaries, region_days = inputs
    latest_summaries = select_latest_summaries(summaries, cases.as_of_times)
    cases = Cases(select_listed_regions(latest_summaries, region_days), cases.disk)
    age_hours = (latest_summaries["as_of"] - latest_summaries["date"]) / HOUR
    areas = np.nan_to_num(get_float_array(cases.regions, "area"))
    total_area = np.bincount(cases.disk_row_indices, areas, minlength=len(latest_summaries))
    log_total_area = np.where(age_hours.notna(), np.log(total_area + 10), np.nan)
    region_features = compute_sunspot_features(cases.regions)
    region_features["log_total_area"] = log_total_area[cases.disk_row_indices]
    disk_features = {
        "log_total_area": log_total_area,
        "summary_age_hours": age_hours,
        "summary_origin": latest_summaries["origin"],
    }
    return cases.with_columns(pd.DataFrame(region_features), pd.DataFrame(disk_features))


def _build_notices(cases: Cases) -> list[str | None]:
    disk = cases.disk
    has_regions = disk["as_of"].isin(cases.regions["as_of"])
    states = zip(
        disk["as_of"], disk["summary_age_hours"], disk["summary_origin"], has_regions, strict=True
    )
    return [_format_notice(*state) for state in states]


def _format_notice(
    as_of: pd.Timestamp, age_hours: float, origin: str, has_regions: bool
) -> str | None:
    if age_hours < 24:
        return None
    if origin == SummaryOrigin.TABLE and not has_regions:
        return (
            "No imported summary for the day: the Sun was spotless, or the table lacks the report."
        )
    if pd.isna(age_hours):
        return "No recent region summary: there are no forecasts for single regions."
    date = as_of - age_hours * HOUR
    return f"No region summary for the day: the regions of {date:%Y-%m-%d} were moved forward."


SUNSPOT_FEATURE_GROUP = FeatureGroup(
    source=InputSource.SUMMARY,
    load=_load_inputs,
    add_features=_add_features,
    region_columns=SUNSPOT_REGION_COLUMNS,
    disk_columns=SUNSPOT_DISK_COLUMNS,
    build_notices=_build_notices,
)
