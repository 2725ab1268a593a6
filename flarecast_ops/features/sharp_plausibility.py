"""Plausibility checks of SHARP records, shared by training, replay, live runs and health.

A record's result depends only on itself, on records of the preceding REFERENCE_WINDOW, and on the
spot area known when it becomes available. The limits are outside nearly all real values:
`benchmarks/sharp_quality.py` measures the share that they reject.
"""

from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.time import DAY, to_epoch_seconds
from flarecast_ops.features.spec import get_float_array

#: A record is compared with the median of its patch's records in this preceding window.
REFERENCE_WINDOW = DAY

#: The inclusive range of each keyword, in JSOC's units.
_KEYWORD_RANGES = {
    "usflux": (1e19, 5e23),
    "area_acr": (0, 2e4),
    "r_value": (0, 6.5),
    "meanpot": (100, 1e5),
    "meanshr": (5, 90),
    "meangam": (5, 90),
    "shrgt45": (0, 100),
    "meangbt": (20, 500),
    "meangbz": (20, 500),
    "meangbh": (5, 400),
}
#: The inclusive range of (numerator, denominator). These keywords are sums over the same pixels,
#: so their ratios vary far less than their values.
_RATIO_RANGES = {
    ("totusjh", "usflux"): (1.5e-20, 4e-19),
    ("totusjz", "usflux"): (3e-10, 8e-9),
    ("totpot", "usflux"): (0.7, 120),
    ("absnjzh", "totusjh"): (1e-4, 1),
    ("savncpp", "totusjh"): (3e7, 1.5e11),
}
#: R_VALUE is the logarithm of a flux, or 0 if there is none. Smaller positive values do not occur.
_MIN_POSITIVE_R_VALUE = 0.6
#: Spots of this total area, in millionths, always have a strong polarity inversion line.
_INVERSION_LINE_AREA, _MIN_INVERSION_LINE_R_VALUE = 500, 2
#: For each keyword, the minimum reference value to which the limit applies, and the largest factor
#: of change. Smaller patches do change faster, as they emerge and decay.
_CHANGE_LIMITS = {
    "usflux": (3e21, 4),
    "totusjh": (200, 5),
    "totpot": (5e22, 8),
    "absnjzh": (500, 30),
    "savncpp": (2e13, 30),
}
#: The same for R_VALUE, as a difference.
_MIN_REFERENCE_R_VALUE, _MAX_R_VALUE_CHANGE = 4, 2
#: The scale of the whole feed is judged by the patches with at least this spot area.
_FEED_SCALE_MIN_AREA = 100
#: The usual range of USFLUX per millionth of spot area in those patches.
_USUAL_FLUX_PER_AREA = (2.5e19, 5e20)


class SharpRejection(StrEnum):
    """The first check that a record failed. Each value completes "the record is ..."."""

    RANGE = "outside the physical range"
    AREA = "inconsistent with the spot area"
    FEED_SCALE = "from a feed with the wrong scale"
    CHANGE = "inconsistent with the preceding records"


def check_plausibility(records: pd.DataFrame) -> pd.Series:
    """Return the `SharpRejection` of each record, or null if it is plausible.

    Args:
        records: One row for each `series`, `harpnum` and `observed_at`, with the SHARP_KEYWORDS
            and `spot_area`, the total of the patch's listed regions. A NaN fails no check.
    """
    is_out_of_range = _is_out_of_range(records)
    conflicts_with_area = is_inconsistent_with_area(records, get_float_array(records, "spot_area"))
    is_misscaled = _is_feed_misscaled(records)
    is_reference = ~(is_out_of_range | conflicts_with_area | is_misscaled)
    has_jumped = _has_jumped(records, is_reference)
    failures = np.array([is_out_of_range, conflicts_with_area, is_misscaled, has_jumped])
    reasons = pd.array([reason.value for reason in SharpRejection], dtype="str")
    reason_indices = np.where(failures.any(axis=0), failures.argmax(axis=0), -1)
    return pd.Series(reasons.take(reason_indices, allow_fill=True), index=records.index)


def is_inconsistent_with_area(records: pd.DataFrame, spot_area: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the records whose field cannot belong to spots of `spot_area` millionths."""
    # Small spots get a lower limit, because they can decay within the day that a summary lasts.
    min_flux = np.maximum(4e18 * spot_area, 2e19 * (spot_area - 120))
    max_flux = 1.5e23 + 1e20 * spot_area
    lacks_inversion_line = (spot_area >= _INVERSION_LINE_AREA) & (
        get_float_array(records, "r_value") < _MIN_INVERSION_LINE_R_VALUE
    )
    usflux = get_float_array(records, "usflux")
    return _is_outside(usflux, min_flux, max_flux) | lacks_inversion_line


def _is_outside(
    values: FloatArray, minimum: float | FloatArray, maximum: float | FloatArray
) -> NDArray[np.bool_]:
    return (values < minimum) | (values > maximum)


def _is_out_of_range(records: pd.DataFrame) -> NDArray[np.bool_]:
    r_value = get_float_array(records, "r_value")
    mask = (r_value > 0) & (r_value < _MIN_POSITIVE_R_VALUE)
    for keyword, limits in _KEYWORD_RANGES.items():
        mask |= _is_outside(get_float_array(records, keyword), *limits)
    for (numerator, denominator), (minimum, maximum) in _RATIO_RANGES.items():
        scale = get_float_array(records, denominator)
        mask |= _is_outside(get_float_array(records, numerator), minimum * scale, maximum * scale)
    return mask


def _is_feed_misscaled(records: pd.DataFrame) -> NDArray[np.bool_]:
    """Flag each time at which two or more large patches are all too weak, or all too strong.

    Unlike a comparison with preceding records, this still fails after days at the wrong scale.
    """
    spot_area = get_float_array(records, "spot_area")
    large_area = np.where(spot_area >= _FEED_SCALE_MIN_AREA, spot_area, np.nan)
    flux_per_area = get_float_array(records, "usflux") / large_area
    time_ids = records.groupby(["series", "observed_at"]).ngroup().to_numpy()
    large_count, weak_count, strong_count = (
        np.bincount(time_ids, mask)[time_ids]
        for mask in (
            ~np.isnan(flux_per_area),
            flux_per_area < _USUAL_FLUX_PER_AREA[0],
            flux_per_area > _USUAL_FLUX_PER_AREA[1],
        )
    )
    return (large_count >= 2) & (np.maximum(weak_count, strong_count) == large_count)


def _has_jumped(records: pd.DataFrame, is_reference: NDArray[np.bool_]) -> NDArray[np.bool_]:
    medians = _compute_preceding_medians(records, [*_CHANGE_LIMITS, "r_value"], is_reference)
    reference = medians["r_value"]
    mask = (reference >= _MIN_REFERENCE_R_VALUE) & (
        np.abs(get_float_array(records, "r_value") - reference) > _MAX_R_VALUE_CHANGE
    )
    for keyword, (min_reference, max_factor) in _CHANGE_LIMITS.items():
        reference = medians[keyword]
        mask |= (reference >= min_reference) & _is_outside(
            get_float_array(records, keyword), reference / max_factor, reference * max_factor
        )
    return mask


def _compute_preceding_medians(
    records: pd.DataFrame, keywords: list[str], is_reference: NDArray[np.bool_]
) -> dict[str, FloatArray]:
    """Return each keyword's median over the patch's reference records in REFERENCE_WINDOW."""
    # Each patch gets a disjoint time range, so that one rolling window serves all patches.
    patch_ids = records.groupby(["series", "harpnum"]).ngroup().to_numpy()
    keys = to_epoch_seconds(records["observed_at"]) + patch_ids * 2**33
    order = keys.argsort()
    values = np.where(is_reference[:, None], records[keywords].to_numpy(float), np.nan)
    frame = pd.DataFrame(values[order], index=keys[order].astype("timedelta64[s]"))
    medians = frame.rolling(REFERENCE_WINDOW, closed="left").median().to_numpy()
    return dict(zip(keywords, medians[order.argsort()].T, strict=True))
