"""Updating the derived tables `coverage`, `flare` and `xray_background` after their inputs change."""

from collections import defaultdict

import pandas as pd

from flarecast_ops.core.batch import Catalog, CoverageKind
from flarecast_ops.core.intervals import (
    Interval,
    clip_intervals,
    diff_intervals,
    find_gaps,
    merge_intervals,
    pad_and_merge_intervals,
    subtract_intervals,
)
from flarecast_ops.core.solar import REPORTED_SCALE_FACTOR, TRUE_SCALE_START
from flarecast_ops.core.time import DAY, MINUTE
from flarecast_ops.db.database import Session
from flarecast_ops.observations import flux_repository, repository
from flarecast_ops.observations.cross_checks import (
    CROSS_CHECK_MARGIN,
    MAX_SPOTLESS_DURATION,
    REFUTATION_MARGIN,
    CrossCheckData,
)
from flarecast_ops.observations.flares import compute_peak_flux, merge_flare_reports
from flarecast_ops.observations.xray import compute_daily_background

#: A day's flux is complete once the latest reading is at most this long before the day's end.
_DAY_END_TOLERANCE = 10 * MINUTE
#: The longest gap for which the SQL function `coverage_gaps` gives a `max_flux`.
_MAX_BOUNDED_GAP = DAY


def load_cross_check_data(
    session: Session, start: pd.Timestamp, end: pd.Timestamp
) -> CrossCheckData:
    """Load the observations that are needed to cross-check the claims from `start` to `end`."""
    start, end = start - CROSS_CHECK_MARGIN, end + CROSS_CHECK_MARGIN
    reports = repository.load_classified_reports(session, start, end)
    reports = reports.assign(peak_flux=compute_peak_flux(reports, "true"))
    withdrawn_times = reports.loc[reports["withdrawn"], "peak_time"]
    return CrossCheckData(
        reports=reports,
        flux_events=flux_repository.load_event_peaks(session, start, end),
        hourly_reading_counts=flux_repository.load_hourly_flux(session, start, end)[
            "reading_count"
        ],
        flux_near_withdrawals=flux_repository.load_flux_near(
            session, withdrawn_times, REFUTATION_MARGIN
        ),
        daily_areas=repository.load_daily_areas(
            session, start - MAX_SPOTLESS_DURATION, end + MAX_SPOTLESS_DURATION
        ),
    )


class CrossCheckLoader:
    """Loads `CrossCheckData`, and reuses the last result for any interval that it contains.

    Writes do not invalidate the cached result, so create a new loader after each write.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cached: tuple[pd.Timestamp, pd.Timestamp, CrossCheckData] | None = None

    def load_interval(self, start: pd.Timestamp, end: pd.Timestamp) -> CrossCheckData:
        if self._cached is None or start < self._cached[0] or end > self._cached[1]:
            self._cached = start, end, load_cross_check_data(self._session, start, end)
        return self._cached[2]


def derive_coverage(
    session: Session, changed_intervals: list[Interval], loader: CrossCheckLoader
) -> dict[CoverageKind, list[Interval]]:
    """Cross-check the claims that a change may affect, and update the table `coverage`.

    Args:
        session: A session in a write transaction.
        changed_intervals: Where claims, reports, summaries or flux readings have changed.
        loader: A loader that was created after those changes.

    Returns:
        For each kind of coverage, the intervals in which it was added or removed.
    """
    if not changed_intervals:
        return {kind: [] for kind in CoverageKind}
    # A reporting gap is confirmed as a whole, and by summaries that may be far from it.
    gap_search_intervals = pad_and_merge_intervals(
        changed_intervals, MAX_SPOTLESS_DURATION, MAX_SPOTLESS_DURATION
    )
    affected_gaps = [
        gap
        for gap in repository.load_reporting_gaps(session)
        if clip_intervals(gap_search_intervals, *gap)
    ]
    padded = pad_and_merge_intervals(changed_intervals, CROSS_CHECK_MARGIN, CROSS_CHECK_MARGIN)
    changes: dict[CoverageKind, list[Interval]] = defaultdict(list)
    for interval in merge_intervals(padded + affected_gaps):
        stored = repository.load_coverage_by_source(session)
        for (source, kind), confirmed in _confirm_claims(session, loader, interval).items():
            old = stored.get((source, kind), [])
            new = merge_intervals(subtract_intervals(old, [interval]) + confirmed)
            if new != old:
                repository.replace_coverage(session, source, kind, new)
                changes[kind] += diff_intervals(old, new)
    return {kind: merge_intervals(changes[kind]) for kind in CoverageKind}


def _confirm_claims(
    session: Session, loader: CrossCheckLoader, interval: Interval
) -> dict[tuple[str, CoverageKind], list[Interval]]:
    """Return the claims within `interval` that pass cross-checking, by source and kind."""
    confirmed: dict[tuple[str, CoverageKind], list[Interval]] = {}
    for (source, kind), claim in repository.load_overlapping_claims(session, interval).items():
        if kind is CoverageKind.FETCHED or not (claim.reported or claim.gaps):
            confirmed[source, kind] = claim.reported
            continue
        cross_checks = loader.load_interval(*interval)
        confirmed_gaps = [
            confirmed_gap
            for gap in clip_intervals(claim.gaps, *interval)
            for confirmed_gap in cross_checks.confirm_reporting_gap(gap)
        ]
        confirmed[source, kind] = subtract_intervals(
            claim.reported + confirmed_gaps, cross_checks.find_disputed_intervals(source)
        )
    return confirmed


def find_affected_outcome_intervals(
    session: Session, coverage_changes: list[Interval], flux_changes: list[Interval]
) -> list[Interval]:
    """Find the intervals in which changes of coverage or of the flux can change an outcome.

    An outcome depends on the whole of each coverage gap that overlaps its window: on the gap's
    length, and on the flux until a minute after it. The regions' gaps contain the disk's.
    """
    coverage = repository.get_coverage(session, CoverageKind.FLARES)
    changed_gaps = [
        gap for start, end in flux_changes for gap in find_gaps(coverage, start - MINUTE, end)
    ]
    return pad_and_merge_intervals(
        coverage_changes + changed_gaps, _MAX_BOUNDED_GAP, _MAX_BOUNDED_GAP
    )


def derive_flares(session: Session, interval: Interval, flux_scale: str) -> pd.DataFrame:
    """Update the table `flare` within `interval`, and return the deleted and inserted rows."""
    start, end = interval
    old = repository.load_flares(session, start, end)
    new = merge_flare_reports(
        repository.load_active_reports(session, start - DAY, end + DAY),
        edited_coverage=repository.get_coverage(session, CoverageKind.FLARES, source=Catalog.SWPC),
        flux_scale=flux_scale,
        regional_coverage=repository.get_coverage(session, CoverageKind.FLARES),
    )
    new = new.loc[new["reference_time"].between(start, end), old.columns]
    changed = pd.concat([old, new], keys=["old", "new"], names=["version", None])
    changed = changed.drop_duplicates(keep=False).reset_index("version")
    repository.delete_flares(session, changed.loc[changed["version"] == "old", "reference_time"])
    repository.insert_flares(session, changed.loc[changed["version"] == "new", old.columns])
    return changed


def derive_backgrounds(session: Session, interval: Interval, flux_scale: str) -> None:
    """Update the table `xray_background` after the flux or NOAA's values changed in `interval`.

    NOAA's published background takes precedence over the one that is computed from the flux.
    """
    # The first readings after a day's end mark it as complete, so include the preceding reading's day.
    preceding_time = repository.get_latest_flux_time(session, interval[0] - MINUTE)
    start, end = (preceding_time or interval[0]).floor("D"), interval[1].floor("D") + DAY
    reports = repository.load_background_reports(session, start, end)
    is_reported_scale = ~reports["true_scale"] & (reports.index < TRUE_SCALE_START)
    backgrounds = reports["flux"].mask(is_reported_scale, reports["flux"] / REPORTED_SCALE_FACTOR)

    latest_time = repository.get_latest_flux_time(session, end + 365 * DAY) or start
    complete_until = min(end, (latest_time + _DAY_END_TOLERANCE).floor("D"))
    if start < complete_until:
        hourly_flux = flux_repository.load_hourly_flux(session, start, complete_until)
        backgrounds = backgrounds.combine_first(compute_daily_background(hourly_flux))
    if flux_scale == "reported":
        is_scaled_era = backgrounds.index < TRUE_SCALE_START
        backgrounds = backgrounds.mask(is_scaled_era, backgrounds * REPORTED_SCALE_FACTOR)
    repository.replace_backgrounds(session, start, end, backgrounds)
