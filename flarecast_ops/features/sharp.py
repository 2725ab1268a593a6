"""The SHARP feature group: each region's latest magnetic record that was available at `as_of`."""

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import (
    DEFINITIVE_SERIES,
    MAX_PATCH_LONGITUDE,
    MIN_PATCH_REGION_AREA,
    NRT_SERIES,
    SHARP_KEYWORDS,
)
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds
from flarecast_ops.db.database import Session
from flarecast_ops.features.sharp_plausibility import SharpRejection, is_inconsistent_with_area
from flarecast_ops.features.sharp_records import SHARP_LATENCY, load_checked_sharp_records
from flarecast_ops.features.spec import (
    Cases,
    FeatureGroup,
    FeatureSpec,
    define_model_feature,
    get_float_array,
)
from flarecast_ops.features.timeline import find_latest_indices, offset_times_by_region, take_or_nan

#: A record is used for this long after it becomes available.
SHARP_MAX_AGE = 24 * HOUR
_STALE_NOTICE_HOURS = 9

SHARP_COLUMNS = (
    define_model_feature("log_usflux", "size", "USFLUX + 10¹⁹", "ln Mx"),
    define_model_feature("log_share_of_patch", "size", "`share_of_patch`", "ln"),
    define_model_feature("log_totusjh", "currents", "TOTUSJH + 1", "ln G²/m"),
    define_model_feature("log_absnjzh", "currents", "ABSNJZH + 30", "ln G²/m"),
    define_model_feature("log_savncpp", "currents", "SAVNCPP + 2×10¹²", "ln A"),
    define_model_feature("log_totpot", "currents", "TOTPOT + 10¹⁹", "ln erg/cm"),
    define_model_feature("meanshr", "currents", "Mean shear angle", "°"),
    define_model_feature(
        "r_value", "gradients", "Flux near strong polarity inversion lines", "log₁₀ Mx"
    ),
    define_model_feature(
        "strong_r_value", "gradients", "How far `r_value` exceeds 2.5", "log₁₀ Mx"
    ),
    define_model_feature("meangbt", "gradients", "Mean gradient of the total field", "G/Mm"),
    define_model_feature("meangbz", "gradients", "Mean gradient of the vertical field", "G/Mm"),
    define_model_feature(
        "usflux_growth", "growth", "A day's change in `log_usflux`; 0 if unknown", "ln"
    ),
    define_model_feature(
        "totusjh_growth", "growth", "A day's change in `log_totusjh`; 0 if unknown", "ln"
    ),
    FeatureSpec("usflux", "Total unsigned flux", "Mx", "size"),
    FeatureSpec("area_acr", "Area of the active pixels", "millionths", "size"),
    FeatureSpec("totusjh", "Total unsigned current helicity", "G²/m", "currents"),
    FeatureSpec("totusjz", "Total unsigned vertical current", "A", "currents"),
    FeatureSpec("absnjzh", "Absolute net current helicity", "G²/m", "currents"),
    FeatureSpec("savncpp", "Sum of each polarity's absolute net current", "A", "currents"),
    FeatureSpec("totpot", "Total free energy density", "erg/cm", "currents"),
    FeatureSpec("meanpot", "Mean free energy density", "erg/cm³", "currents"),
    FeatureSpec("shrgt45", "Share of the area with shear over 45°", "%", "currents"),
    FeatureSpec("meangam", "Mean angle of the field from radial", "°", "currents"),
    FeatureSpec("meanjzd", "Mean vertical current density", "mA/m²", "currents"),
    FeatureSpec("meanjzh", "Mean current helicity", "G²/m", "currents"),
    FeatureSpec("meanalp", "Mean twist parameter α", "1/Mm", "currents"),
    FeatureSpec("meangbh", "Mean gradient of the horizontal field", "G/Mm", "gradients"),
    FeatureSpec(
        "share_of_patch", "The region's share of the spot area in its SHARP patch", "0 to 1"
    ),
    FeatureSpec("sharp_age_hours", "The age of the SHARP record", "h"),
    FeatureSpec("sharp_rejection", "Why the newest SHARP record was implausible", "text"),
)


def select_sharp_records(regions: pd.DataFrame, sharp: pd.DataFrame) -> pd.DataFrame:
    """Return the keywords for each row of `regions`, their age, and two values from a day earlier.

    Near-real-time records take precedence, because live forecasts use them. A definitive patch is
    assigned its regions retrospectively, so it is not used on a region's first listed day.
    Implausible records count as absent.

    Args:
        regions: The listed regions at each `as_of`.
        sharp: The output of `check_sharp_records`.
    """
    record_seconds = to_epoch_seconds(sharp["observed_at"])
    as_of_seconds = to_epoch_seconds(regions["as_of"])
    is_plausible = sharp["rejection"].isna().to_numpy()
    is_nrt = (sharp["series"] == NRT_SERIES).to_numpy()
    is_definitive = (sharp["series"] == DEFINITIVE_SERIES).to_numpy()
    nrt_indices = np.flatnonzero(is_plausible & is_nrt)
    definitive_indices = np.flatnonzero(is_plausible & is_definitive)
    record_keys = offset_times_by_region(record_seconds, sharp["noaa_ar"])
    query_keys = offset_times_by_region(as_of_seconds, regions["noaa_ar"])

    def find_records(candidate_indices: np.ndarray, lag: pd.Timedelta) -> np.ndarray:
        """Return the index into `sharp` of each row's latest candidate at `as_of - lag`, or -1."""
        matches = find_latest_indices(
            query_keys - int(lag.total_seconds()), record_keys[candidate_indices], SHARP_MAX_AGE
        )
        return np.append(candidate_indices, -1)[matches]

    has_nrt = find_records(nrt_indices, SHARP_LATENCY) >= 0
    is_after_first_day = (regions["as_of"] >= regions["first_listed"] + DAY).to_numpy()
    latest_indices, previous_indices = (
        np.select(
            [has_nrt, is_after_first_day],
            [find_records(nrt_indices, lag), find_records(definitive_indices, lag)],
            default=-1,
        )
        for lag in (SHARP_LATENCY, SHARP_LATENCY + DAY)
    )
    rejections = _find_rejections(
        sharp,
        find_records(np.flatnonzero(is_nrt), SHARP_LATENCY),
        np.where(
            is_after_first_day & ~has_nrt,
            find_records(np.flatnonzero(is_definitive), SHARP_LATENCY),
            -1,
        ),
    )
    # The summary at `as_of` can be newer than the one that the record was checked against.
    selected = pd.DataFrame(
        {keyword: take_or_nan(sharp[keyword], latest_indices) for keyword in ("usflux", "r_value")}
    )
    harpnums = take_or_nan(sharp["harpnum"], latest_indices)
    spot_area = regions["area"].groupby([as_of_seconds, has_nrt, harpnums]).transform("sum")
    conflicts_with_area = is_inconsistent_with_area(selected, spot_area.to_numpy(float))
    rejections[conflicts_with_area] = SharpRejection.AREA.value
    latest_indices[conflicts_with_area] = -1
    harpnums[conflicts_with_area] = np.nan

    previous_indices[take_or_nan(sharp["harpnum"], previous_indices) != harpnums] = -1
    area = regions["area"].fillna(0) + 10
    patch_area = area.groupby([as_of_seconds, has_nrt, harpnums]).transform("sum")
    age_seconds = as_of_seconds - take_or_nan(record_seconds, latest_indices)
    return pd.DataFrame(
        {
            **{keyword: take_or_nan(sharp[keyword], latest_indices) for keyword in SHARP_KEYWORDS},
            "sharp_age_hours": age_seconds / HOUR.total_seconds(),
            "earlier_usflux": take_or_nan(sharp["usflux"], previous_indices),
            "earlier_totusjh": take_or_nan(sharp["totusjh"], previous_indices),
            "share_of_patch": area / patch_area,
            "sharp_rejection": pd.array(rejections, dtype="str"),
        },
        index=regions.index,
    )


def _find_rejections(
    sharp: pd.DataFrame, nrt_indices: np.ndarray, definitive_indices: np.ndarray
) -> np.ndarray:
    """Return the rejection of the record at `nrt_indices`, or else at `definitive_indices`."""
    rejections = np.append(sharp["rejection"].to_numpy(object), np.nan)
    return rejections[np.where(nrt_indices >= 0, nrt_indices, definitive_indices)]


def compute_sharp_features(records: pd.DataFrame) -> pd.DataFrame:
    """Transform the output of `select_sharp_records` into model features.

    Each logarithm has an offset, which suppresses the noise in values near zero.
    """

    def compute_log(keyword: str, offset: float) -> FloatArray:
        return np.log(get_float_array(records, keyword).clip(min=0) + offset)

    def compute_growth(keyword: str, offset: float) -> FloatArray:
        log_values = compute_log(keyword, offset)
        growth = np.nan_to_num(log_values - compute_log(f"earlier_{keyword}", offset))
        return np.where(np.isnan(log_values), np.nan, growth)

    return pd.DataFrame(
        {
            "log_usflux": compute_log("usflux", 1e19),
            "log_totusjh": compute_log("totusjh", 1),
            "log_absnjzh": compute_log("absnjzh", 30),
            "log_savncpp": compute_log("savncpp", 2e12),
            "log_totpot": compute_log("totpot", 1e19),
            "strong_r_value": (get_float_array(records, "r_value") - 2.5).clip(min=0),
            "log_share_of_patch": np.log(get_float_array(records, "share_of_patch")),
            "usflux_growth": compute_growth("usflux", 1e19),
            "totusjh_growth": compute_growth("totusjh", 1),
        },
        index=records.index,
    )


def _load_inputs(session: Session, cases: Cases) -> pd.DataFrame:
    start, end = cases.as_of_times[[0, -1]]
    return load_checked_sharp_records(session, start - SHARP_LATENCY - SHARP_MAX_AGE - DAY, end)


def _add_features(cases: Cases, sharp: pd.DataFrame) -> Cases:
    records = select_sharp_records(cases.regions, sharp)
    return Cases(
        pd.concat([cases.regions, records, compute_sharp_features(records)], axis=1), cases.disk
    )


def _build_notices(cases: Cases) -> list[str | None]:
    """Report implausible records, and data that is missing or stale for all regions.

    A single region without a patch is normal.
    """
    regions = cases.regions
    is_patch_expected = (regions["area"] >= MIN_PATCH_REGION_AREA) & (
        regions["longitude"].abs() <= MAX_PATCH_LONGITUDE
    )
    is_data_expected = cases.as_of_times.isin(regions.loc[is_patch_expected, "as_of"])
    min_ages = regions.groupby("as_of")["sharp_age_hours"].min().reindex(cases.as_of_times)
    rejected_rows = regions[regions["sharp_rejection"].notna()]
    rejected_regions = rejected_rows.groupby("as_of")["noaa_ar"].agg(list).to_dict()
    notices = [
        (_format_rejection_notice(rejected_regions.get(as_of)), _format_age_notice(*state))
        for as_of, *state in zip(cases.as_of_times, min_ages, is_data_expected, strict=True)
    ]
    return [" ".join(filter(None, sentences)) or None for sentences in notices]


def _format_rejection_notice(regions: list[int] | None) -> str | None:
    if not regions:
        return None
    label = "region" if len(regions) == 1 else "regions"
    numbers = ", ".join(map(str, regions))
    return f"The newest SHARP magnetic data for {label} {numbers} is implausible, and is not used."


def _format_age_notice(age_hours: float, is_data_expected: bool) -> str | None:
    if pd.isna(age_hours) and is_data_expected:
        return "No SHARP magnetic data: the forecast does without it, at a small cost in skill."
    if age_hours > _STALE_NOTICE_HOURS:
        return f"The newest SHARP magnetic data is {age_hours:.0f} h old."
    return None


SHARP_FEATURE_GROUP = FeatureGroup(
    source=InputSource.SHARP,
    load=_load_inputs,
    add_features=_add_features,
    region_columns=SHARP_COLUMNS,
    disk_columns=(),
    build_notices=_build_notices,
)
