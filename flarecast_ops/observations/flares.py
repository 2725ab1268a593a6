"""Matching flare reports across catalogs, and merging them into one row per flare."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flarecast_ops.core.batch import Catalog
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.solar import (
    CLASS_FLUX,
    REPORTED_SCALE_FACTOR,
    TRUE_SCALE_START,
    parse_class_flux,
)
from flarecast_ops.core.time import to_epoch_seconds

#: Reports whose peak times differ by at most this describe the same flare.
PEAK_TOLERANCE = pd.Timedelta(minutes=2)
#: A report without a peak time matches a flare whose start time differs by at most this.
START_TOLERANCE = pd.Timedelta(minutes=5)
#: The time that SWPC's forecasters may need to enter a flare in the edited event list.
MAX_EDITING_DELAY = pd.Timedelta(hours=6)

#: Two catalogs' fluxes for one flare may differ by this factor, which allows for both flux scales.
_MAX_FLUX_RATIO = 1.5
#: Two catalogs' start or end times for one flare may differ by this.
_OVERLAP_TOLERANCE = pd.Timedelta(minutes=5)
#: Duplicates are searched for among this many adjacent flares on each side.
_NEIGHBOR_COUNT = 6
#: A detector may trigger from shortly before a flare's peak until late in its decay.
_MAX_TRIGGER_LEAD, _MAX_TRIGGER_LAG = pd.Timedelta(minutes=30), pd.Timedelta(hours=3)

_LAST_SCALED_SATELLITE = 15
_CATALOG_RANK = {str(catalog): rank for rank, catalog in enumerate(Catalog)}
_FIRST_AUTOMATIC_RANK, _DETECTOR_RANK = _CATALOG_RANK[Catalog.GOES], _CATALOG_RANK[Catalog.DETECTOR]
#: The sort keys that put reports in order of precedence, as {column: ascending}.
_PRECEDENCE_SORT_KEYS = {
    "has_class": False, "rank": True, "preferred": False, "has_region": False,
    "peak_flux": False, "onset": False, "satellite": True, "reference_time": True,
    "peak_time": True,
}  # fmt: skip


def find_nearby_slices(
    times: pd.Series, candidates: pd.Series, tolerance: pd.Timedelta
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Find the `candidates` within `tolerance` of each of `times`.

    Returns:
        For each time, the start and stop indices of a slice of the sorted `candidates`.
    """
    seconds, candidate_seconds = to_epoch_seconds(times), np.sort(to_epoch_seconds(candidates))
    tolerance_seconds = tolerance.total_seconds()
    return (
        np.searchsorted(candidate_seconds, seconds - tolerance_seconds),
        np.searchsorted(candidate_seconds, seconds + tolerance_seconds, side="right"),
    )


def has_nearby_time(
    times: pd.Series, candidates: pd.Series, tolerance: pd.Timedelta
) -> NDArray[np.bool_]:
    """Return, for each of `times`, whether any of `candidates` is within `tolerance`."""
    start_indices, stop_indices = find_nearby_slices(times, candidates, tolerance)
    return stop_indices > start_indices


def is_first_report(peak_times: pd.Series) -> NDArray[np.bool_]:
    """Return, for each of the sorted `peak_times`, whether it starts a new flare."""
    return np.diff(to_epoch_seconds(peak_times), prepend=-np.inf) > PEAK_TOLERANCE.total_seconds()


def count_distinct_flares(peak_times: pd.Series) -> int:
    return int(is_first_report(peak_times.sort_values()).sum())


def compute_peak_flux(reports: pd.DataFrame, flux_scale: str) -> pd.Series:
    """Convert each report's class to a peak flux in W/m² on `flux_scale`.

    The satellite determines the scale of the report. If it is unknown, the date does.
    """
    columns = (
        reports["goes_class"].fillna(""),
        reports["catalogue"],
        reports["satellite"],
        reports["onset"] < TRUE_SCALE_START,
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    fluxes = [_convert_class_to_flux(*row, flux_scale) for row in rows]
    return pd.Series(fluxes, index=reports.index, dtype=float)


@lru_cache(maxsize=4096)
def _convert_class_to_flux(
    goes_class: str, catalog: str, satellite: str, predates_true_scale: bool, flux_scale: str
) -> float:
    if not goes_class:
        return np.nan
    flux, satellite_number = parse_class_flux(goes_class), satellite[1:]
    is_scaled_era = (
        int(satellite_number) <= _LAST_SCALED_SATELLITE
        if satellite_number.isdecimal()
        else predates_true_scale
    )
    is_science_quality = catalog == Catalog.NCEI
    if is_scaled_era and not is_science_quality and flux_scale == "true":
        flux /= REPORTED_SCALE_FACTOR
    if is_scaled_era and is_science_quality and flux_scale == "reported":
        flux *= REPORTED_SCALE_FACTOR
    return float(f"{flux:.6g}")  # six significant digits, so that C7.0 / 0.7 is exactly M1.0


def merge_flare_reports(
    reports: pd.DataFrame,
    edited_coverage: Sequence[Interval],
    flux_scale: str,
    regional_coverage: Sequence[Interval] = (),
) -> pd.DataFrame:
    """Merge `reports` into one row per flare. The result is independent of their order.

    The report with the highest precedence gives the class, and the others fill its null columns.

    Args:
        reports: Rows of `flare_report`.
        edited_coverage: The coverage of SWPC's edited event list. A flare that only automatic
            catalogs report is dropped if this includes its onset and `MAX_EDITING_DELAY` after it.
        flux_scale: The scale of the result's `peak_flux`: "true" or "reported".
        regional_coverage: The coverage of all catalogs that have regions. Within it, a detector's
            catalog adds only ≥M flares that are not part of another flare.
    """
    reports = reports.assign(
        peak_flux=compute_peak_flux(reports, flux_scale),
        reference_time=_compute_reference_times(reports),
        rank=reports["catalogue"].map(_CATALOG_RANK).astype(int),
        has_class=reports["goes_class"].notna(),
        has_region=reports["noaa_ar"].notna(),
    ).sort_values("reference_time")
    reports["flare_id"] = (reports["reference_time"].diff() > PEAK_TOLERANCE).cumsum()
    reports = reports.sort_values(
        list(_PRECEDENCE_SORT_KEYS), ascending=list(_PRECEDENCE_SORT_KEYS.values())
    )
    reports["precedence"] = range(len(reports))
    flares = _aggregate_reports(reports)
    if primary_ids := _find_duplicate_flares(flares):
        flare_ids = reports["flare_id"].map(lambda flare_id: primary_ids.get(flare_id, flare_id))
        flares = _aggregate_reports(reports.assign(flare_id=flare_ids))

    is_automatic_only = flares["best_rank"].between(_FIRST_AUTOMATIC_RANK, _DETECTOR_RANK - 1)
    reviewed_intervals = [(start, end - MAX_EDITING_DELAY) for start, end in edited_coverage]
    flares = flares[~(is_automatic_only & _has_onset_in(flares, reviewed_intervals))]
    flares = flares[~_find_spurious_detections(flares, regional_coverage)]
    return flares.drop(
        columns=["rank", "best_rank", "precedence", "has_class", "has_region", "preferred"]
    )


def _compute_reference_times(reports: pd.DataFrame) -> pd.Series:
    """Return each report's peak time, else that of a report with the same onset, else its onset."""
    if not reports["peak_time"].hasnans:
        return reports["peak_time"]
    without_peak = reports.loc[reports["peak_time"].isna(), ["onset"]].sort_values("onset")
    with_peak = reports[["onset", "peak_time"]].dropna().sort_values(["onset", "peak_time"])
    matches = pd.merge_asof(
        without_peak, with_peak, on="onset", direction="nearest", tolerance=START_TOLERANCE
    )
    matched_peak_times = matches["peak_time"].set_axis(without_peak.index)
    return reports["peak_time"].fillna(matched_peak_times).fillna(reports["onset"])


def _aggregate_reports(reports: pd.DataFrame) -> pd.DataFrame:
    """Reduce `reports`, sorted by precedence, to one row per `flare_id`, sorted by time."""
    groups = reports.groupby("flare_id")
    flares = groups.first().assign(best_rank=groups["rank"].min())
    flares["onset"] = flares["start_time"].fillna(flares["peak_time"])
    return flares.sort_values("reference_time")


def _find_duplicate_flares(flares: pd.DataFrame) -> dict[int, int]:
    """Map the ID of each duplicate with a different peak time to the ID of its primary flare."""
    end_times = flares["end_time"].fillna(flares["reference_time"])
    # Only flares that nearly overlap are compared in detail, and there are few such pairs.
    onset_seconds = to_epoch_seconds(flares["onset"])
    padded_end_seconds = to_epoch_seconds(end_times + 2 * _OVERLAP_TOLERANCE)
    pairs = [
        (index, index + offset)
        for offset in range(1, _NEIGHBOR_COUNT + 1)
        for index in np.flatnonzero(onset_seconds[offset:] <= padded_end_seconds[:-offset])
    ]
    if not pairs:
        return {}
    precedence = flares["precedence"].to_numpy()
    sorted_pairs = [sorted(pair, key=precedence.__getitem__) for pair in pairs]
    flares = flares.assign(end_time=end_times).reset_index()
    primary, secondary = (
        flares.take(indices).reset_index(drop=True) for indices in np.transpose(sorted_pairs)
    )
    is_duplicate = _is_same_flare(primary, secondary)
    distance = (primary["reference_time"] - secondary["reference_time"]).abs()
    # The nearest match is last, so it overwrites the others in the dict.
    order = distance[is_duplicate].sort_values(ascending=False, kind="stable").index
    primary_ids = dict(zip(secondary["flare_id"][order], primary["flare_id"][order], strict=True))
    for flare_id in primary_ids:
        while primary_ids[flare_id] in primary_ids:
            primary_ids[flare_id] = primary_ids[primary_ids[flare_id]]
    return primary_ids


def _is_same_flare(primary: pd.DataFrame, secondary: pd.DataFrame) -> pd.Series:
    """Compare row by row. Two flares of one catalog are distinct unless one repeats the other."""

    def has_peak_during(
        flare: pd.DataFrame, other: pd.DataFrame, margin: pd.Timedelta
    ) -> pd.Series:
        return flare["reference_time"].between(other["onset"] - margin, other["end_time"] + margin)

    is_mutual_overlap = has_peak_during(primary, secondary, pd.Timedelta(0))
    is_mutual_overlap &= has_peak_during(secondary, primary, pd.Timedelta(0))
    is_partial_overlap = has_peak_during(primary, secondary, _OVERLAP_TOLERANCE)
    is_partial_overlap |= has_peak_during(secondary, primary, _OVERLAP_TOLERANCE)
    flux_ratio = secondary["peak_flux"] / primary["peak_flux"]
    has_same_onset = (primary["onset"] - secondary["onset"]).abs() <= PEAK_TOLERANCE
    has_no_satellites = (primary["satellite"] == "") & (secondary["satellite"] == "")
    regions_differ = (primary["noaa_ar"] != secondary["noaa_ar"]).to_numpy(bool, na_value=False)
    is_repeat = (
        is_mutual_overlap
        & (flux_ratio == 1)
        & (has_same_onset | has_no_satellites)
        & ~regions_differ
    )
    # Imported tables share one catalog value. Only the presence of a satellite distinguishes them.
    catalogs_differ = (primary["catalogue"] != secondary["catalogue"]) | (
        (primary["satellite"] == "") != (secondary["satellite"] == "")
    )
    # A much larger flare is never merged into a smaller one.
    is_similar = (flux_ratio <= _MAX_FLUX_RATIO) & (
        is_mutual_overlap | (is_partial_overlap & (flux_ratio >= 1 / _MAX_FLUX_RATIO))
    )
    return is_repeat | (catalogs_differ & is_similar)


def _find_spurious_detections(
    flares: pd.DataFrame, regional_coverage: Sequence[Interval]
) -> pd.Series:
    """Flag the flares within `regional_coverage` that only a detector's catalog reports."""
    is_detector_only = flares["best_rank"] == _DETECTOR_RANK
    if not is_detector_only.any():
        return is_detector_only
    confirmed_flares = flares[~is_detector_only]
    is_spurious = is_detector_only & _has_onset_in(flares, regional_coverage)
    for detection in flares[is_spurious & (flares["peak_flux"] >= CLASS_FLUX["M"])].itertuples():
        is_nearby = confirmed_flares["reference_time"].between(
            detection.reference_time - _MAX_TRIGGER_LAG,
            detection.reference_time + _MAX_TRIGGER_LEAD,
        )
        # Dropping a ≥M detection must not lower the highest class that is recorded near it.
        class_min_flux = max(flux for flux in CLASS_FLUX.values() if flux <= detection.peak_flux)
        min_flux = max(detection.peak_flux / _MAX_FLUX_RATIO, class_min_flux)
        nearby_fluxes = confirmed_flares.loc[is_nearby, "peak_flux"]
        is_spurious[detection.Index] = (nearby_fluxes >= min_flux).any()
    return is_spurious


def _has_onset_in(flares: pd.DataFrame, intervals: Sequence[Interval]) -> pd.Series:
    is_inside = pd.Series(False, index=flares.index)
    min_onset, max_onset = flares["onset"].min(), flares["onset"].max()
    for start, end in intervals:
        if start <= max_onset and min_onset <= end:
            is_inside |= flares["onset"].between(start, end)
    return is_inside
