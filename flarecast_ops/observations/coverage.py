"""Inferring the coverage that a flare catalog claims, from its own contents."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import (
    Batch,
    Catalog,
    CatalogMetadata,
    CatalogType,
    CoverageClaim,
    CoverageKind,
)
from flarecast_ops.core.intervals import Interval, clip_intervals, subtract_intervals
from flarecast_ops.core.time import DAY, MINUTE, to_epoch_seconds, to_utc
from flarecast_ops.observations.withdrawals import IncompleteCatalogError

#: The origin that all live feeds' claims share, so that successive fetches accumulate.
LIVE_FEED_ORIGIN = ""
ALL_TIME = (to_utc("1900-01-01"), to_utc("2200-01-01"))

#: A gap needs confirmation if the flare rate on both sides predicts this many flares within it.
_IMPLAUSIBLE_GAP_FLARE_COUNT = 10
#: A gap of more days than one solar rotation needs confirmation at any flare rate.
_MAX_PLAUSIBLE_GAP_DAYS = 27
#: The flare rate on each side of a gap is averaged over this many days.
_RATE_WINDOW_DAYS = 5
#: The length of the unconfirmed gap that a live catalog without any event claims.
_EMPTY_CATALOG_DURATION = 3 * DAY
#: A catalog gives regional coverage only if at least this fraction of its flares have a region.
_MIN_REGION_FRACTION = 0.4
#: SWPC's catalog must have at least one region if it has this many flares.
_MIN_FLARES_TO_REQUIRE_REGION = 40
_FEED_TYPES = (CatalogType.LIVE, CatalogType.DELAYED)


class CatalogFilter(StrEnum):
    """A sign that a catalog is a filtered subset of the flares. Each value is its display text."""

    NOTABLE_FLARES = "a selection of notable flares"
    SINGLE_REGION = "the flares of only one region"
    AT_LEAST_M1 = "no flare below M1"
    AT_LEAST_C5 = "no flare below C5"
    AT_MOST_B = "no flare above class B"
    AT_MOST_C = "no flare above class C"
    MOSTLY_LARGE = "more ≥M flares than C flares"


@dataclass(frozen=True)
class CoverageInference:
    """The claims of one batch, before cross-checking."""

    claims: list[CoverageClaim]
    #: The owner of the claims: `LIVE_FEED_ORIGIN`, or the digest of a saved catalog's flares.
    origin: str = LIVE_FEED_ORIGIN
    #: Within this interval, `claims` replace the earlier claims of the same `origin`.
    replaced_interval: Interval | None = None
    #: The catalog's time range, if the user overrides its coverage. Claims that an earlier release
    #: stored without an origin are revoked within it.
    revoked_interval: Interval | None = None
    #: Set if the catalog claims no coverage because it is a filtered subset.
    catalog_filter: CatalogFilter | None = None

    @property
    def notes(self) -> list[str]:
        """Messages that explain to the user why coverage was not inferred."""
        if self.catalog_filter is None:
            return []
        return [f"the catalog contains {self.catalog_filter}, so it covers no days"]


def infer_coverage(batch: Batch) -> CoverageInference:
    """Return `batch.claims` and the claims that are inferred from the batch's flare catalog.

    Raises:
        IncompleteCatalogError: SWPC's live catalog has many flares and no region numbers.
    """
    if (metadata := batch.catalog_metadata) is None:
        return CoverageInference(batch.claims)
    flares = _deduplicate_flares(batch.flares)
    is_feed = metadata.catalog_type in _FEED_TYPES
    origin = LIVE_FEED_ORIGIN if is_feed else _compute_catalog_digest(flares, metadata)
    override = metadata.coverage_override
    if override is None and (catalog_filter := _detect_catalog_filter(flares, metadata)):
        return CoverageInference(batch.claims, origin, catalog_filter=catalog_filter)

    start, end = override or _get_time_range(flares, metadata)
    end = min(end, metadata.read_at)
    is_explicit = override is not None or metadata.catalog_type is CatalogType.DAY
    gaps = [] if is_explicit else _find_implausible_gaps(flares, metadata, start, end)
    parsed_intervals = subtract_intervals([(start, end)], metadata.rejected_intervals)
    claims = [
        CoverageClaim(metadata.catalog, kind, *interval, is_unconfirmed_gap=is_gap)
        for period, kind in _infer_coverage_kinds(flares, metadata, start, end)
        for is_gap, intervals in (
            (False, subtract_intervals(parsed_intervals, gaps)),
            (True, subtract_intervals(gaps, metadata.rejected_intervals)),
        )
        for interval in clip_intervals(intervals, *period)
    ]
    return CoverageInference(
        [*batch.claims, *claims],
        origin,
        replaced_interval=(start, end) if is_feed else ALL_TIME,
        revoked_interval=_get_time_range(flares, metadata) if override else None,
    )


def _deduplicate_flares(reports: pd.DataFrame) -> pd.DataFrame:
    """Return `onset`, `goes_class` and `noaa_ar`, with one row per peak time, sorted by onset."""
    if reports.empty:
        return pd.DataFrame({"onset": [ALL_TIME[0]], "goes_class": "", "noaa_ar": 0}).iloc[:0]
    onsets = reports["start_time"].fillna(reports["peak_time"])
    onset_seconds = to_epoch_seconds(onsets)
    peak_seconds = to_epoch_seconds(reports["peak_time"].fillna(reports["start_time"]))
    # Of two satellites' reports, one with a region is preferred: NaN sorts last.
    indices = np.lexsort([onset_seconds, reports["noaa_ar"].to_numpy(float)])
    indices = indices[np.unique(peak_seconds[indices], return_index=True)[1]]
    indices = indices[np.argsort(onset_seconds[indices], kind="stable")]
    columns = {"onset": onsets, "goes_class": reports["goes_class"], "noaa_ar": reports["noaa_ar"]}
    return pd.DataFrame({name: column.array[indices] for name, column in columns.items()})


def _compute_catalog_digest(flares: pd.DataFrame, metadata: CatalogMetadata) -> str:
    """Hash the onsets, so that the digest is independent of the file's name and format."""
    date_prefix = f"{metadata.window[0]:%Y-%m-%d} " if metadata.window else ""
    return f"{date_prefix}{pd.util.hash_array(to_epoch_seconds(flares['onset'])).sum():016x}"


def _detect_catalog_filter(flares: pd.DataFrame, metadata: CatalogMetadata) -> CatalogFilter | None:
    if metadata.catalog_type is CatalogType.SELECTION:
        return CatalogFilter.NOTABLE_FLARES
    if metadata.catalog_type is not CatalogType.TABLE or flares.empty:
        return None
    classes = flares["goes_class"].dropna()
    large_count, c_class_count = classes.str.match("[MX]").sum(), classes.str.match("C").sum()
    if flares["noaa_ar"].nunique() == 1 and flares["noaa_ar"].notna().all():
        return CatalogFilter.SINGLE_REGION
    if large_count == len(classes):
        return CatalogFilter.AT_LEAST_M1
    if large_count + c_class_count == 0:
        return CatalogFilter.AT_MOST_B
    if large_count == 0 and c_class_count >= 200:
        return CatalogFilter.AT_MOST_C
    if len(classes) >= 50 and classes.str.match(r"[MX]|C[5-9]\.").all():
        return CatalogFilter.AT_LEAST_C5
    # In a complete catalog, ≥M flares outnumber C flares for a few days at most.
    if large_count > max(c_class_count, 10) and np.ptp(flares["onset"]) > 30 * DAY:
        return CatalogFilter.MOSTLY_LARGE
    return None


def _get_time_range(flares: pd.DataFrame, metadata: CatalogMetadata) -> Interval:
    """Return the time range that the catalog's type and events imply."""
    catalog_type, read_at = metadata.catalog_type, metadata.read_at
    if catalog_type is CatalogType.DAY and metadata.window:
        return metadata.window
    boundary_onsets = flares["onset"].iloc[[0, -1][: len(flares)]]
    event_times = pd.DatetimeIndex([*boundary_onsets, *metadata.other_event_times])
    if event_times.empty:
        start = read_at - _EMPTY_CATALOG_DURATION if catalog_type is CatalogType.LIVE else read_at
        return start, read_at
    start, end = to_utc(event_times.min()), to_utc(event_times.max())
    if catalog_type is CatalogType.TABLE:
        return start.floor("D"), end.floor("D") + DAY
    if metadata.window:
        start = max(start, metadata.window[0])
    return start, read_at if catalog_type in _FEED_TYPES else end


def _find_implausible_gaps(
    flares: pd.DataFrame, metadata: CatalogMetadata, start: pd.Timestamp, end: pd.Timestamp
) -> list[Interval]:
    """Find the reporting gaps in [start, end) that are too long for the adjacent flare rates."""
    if flares.empty:
        return [(start, end)]
    onsets = pd.DatetimeIndex(flares["onset"])
    onset_days = to_epoch_seconds(onsets) / 86400
    indices = np.arange(len(onset_days))
    # Flares per day before and after each flare. The window is shorter near the catalog's ends.
    count_before = indices + 1 - np.searchsorted(onset_days, onset_days - _RATE_WINDOW_DAYS)
    count_after = np.searchsorted(onset_days, onset_days + _RATE_WINDOW_DAYS) - indices
    rate_before = count_before / np.clip(onset_days - onset_days[0], 1, _RATE_WINDOW_DAYS)
    rate_after = count_after / np.clip(onset_days[-1] - onset_days, 1, _RATE_WINDOW_DAYS)

    expected_counts = np.diff(onset_days) * np.minimum(rate_before[:-1], rate_after[1:])
    is_implausible = expected_counts >= _IMPLAUSIBLE_GAP_FLARE_COUNT
    is_implausible |= np.diff(onset_days) > _MAX_PLAUSIBLE_GAP_DAYS
    # Reports are lost in whole days, so a day with a flare is assumed to be complete.
    gaps = [
        (onsets[index].floor("D") + DAY, onsets[index + 1].floor("D"))
        for index in np.flatnonzero(is_implausible)
    ]
    # Except for a table, the time range may extend far beyond the first and last flares.
    if metadata.catalog_type is not CatalogType.TABLE:
        if (onsets[0] - start) / DAY * rate_after[0] >= _IMPLAUSIBLE_GAP_FLARE_COUNT:
            gaps.append((start, onsets[0]))
        is_delayed = metadata.catalog_type is CatalogType.DELAYED
        if is_delayed or (end - onsets[-1]) / DAY * rate_before[-1] >= _IMPLAUSIBLE_GAP_FLARE_COUNT:
            gaps.append((onsets[-1] + MINUTE, end))
    return clip_intervals(gaps, start, end)


def _infer_coverage_kinds(
    flares: pd.DataFrame, metadata: CatalogMetadata, start: pd.Timestamp, end: pd.Timestamp
) -> list[tuple[Interval, CoverageKind]]:
    """Return the coverage kind of each period. In a long catalog it can differ between years."""
    if metadata.catalog is Catalog.SWPC:
        # SWPC assigns a region wherever one exists, so a small catalog may validly have none.
        if len(flares) < _MIN_FLARES_TO_REQUIRE_REGION or flares["noaa_ar"].notna().any():
            return [((start, end), CoverageKind.FLARES)]
        if metadata.catalog_type is CatalogType.LIVE:
            raise IncompleteCatalogError(
                f"incomplete catalog: none of its {len(flares)} flares has a region number"
            )
    if metadata.catalog_type is CatalogType.DELAYED:
        return [((start, end), CoverageKind.PROVISIONAL_FLARES)] if _has_regions(flares) else []
    if not _has_regions(flares):
        return [((start, end), CoverageKind.DISK_FLARES)]
    kinds = []
    for year in range(start.year, end.year + 1):
        period = to_utc(f"{year}-01-01"), to_utc(f"{year + 1}-01-01")
        year_flares = flares[flares["onset"].between(*period, inclusive="left")]
        is_disk_only = _has_too_few_regions(year_flares)
        kinds.append((period, CoverageKind.DISK_FLARES if is_disk_only else CoverageKind.FLARES))
    return kinds


def _has_regions(flares: pd.DataFrame) -> bool:
    return bool(flares["noaa_ar"].notna().any()) and not _has_too_few_regions(flares)


def _has_too_few_regions(flares: pd.DataFrame) -> bool:
    """Return whether under `_MIN_REGION_FRACTION` of the ≥C or of the ≥M flares have a region."""
    for class_pattern, min_sample_size in (("[CMX]", 20), ("[MX]", 3)):
        has_region = flares.loc[flares["goes_class"].str.match(class_pattern), "noaa_ar"].notna()
        if len(has_region) >= min_sample_size and has_region.mean() < _MIN_REGION_FRACTION:
            return True
    return False
