"""Storing a batch's flare reports, region summaries and coverage claims.

These functions decide what a batch may overwrite or withdraw. `repository` executes the SQL.
"""

from dataclasses import dataclass, field

import pandas as pd

from flarecast_ops.core.batch import (
    Batch,
    Catalog,
    CatalogMetadata,
    CoverageClaim,
    CoverageKind,
    SummaryOrigin,
)
from flarecast_ops.core.intervals import (
    Interval,
    clip_intervals,
    diff_intervals,
    merge_intervals,
    subtract_intervals,
)
from flarecast_ops.core.time import TIME_DTYPE
from flarecast_ops.db.database import ChangeSummary, Session
from flarecast_ops.observations import repository
from flarecast_ops.observations.coverage import LIVE_FEED_ORIGIN, CoverageInference
from flarecast_ops.observations.repository import ClaimIntervals
from flarecast_ops.observations.withdrawals import (
    REPORT_KEY,
    find_withdrawn_reports,
    get_authoritative_interval,
    is_added_late,
)

#: The origin of the claims that were stored before origins were recorded.
_LEGACY_ORIGIN = "unknown"
#: The report columns that some catalogs omit.
_OPTIONAL_COLUMNS = ("noaa_ar", "latitude", "longitude", "end_time")
_SUMMARY_ORIGIN_RANK = {str(origin): rank for rank, origin in enumerate(SummaryOrigin)}


def save_flare_reports(
    session: Session, batch: Batch, inference: CoverageInference, *, trusted: bool
) -> list[ChangeSummary]:
    """Store a batch's reports, and withdraw those that an authoritative catalog no longer has.

    Raises:
        IncompleteCatalogError: The withdrawals are implausible, and `trusted` is false.
    """
    metadata = batch.catalog_metadata
    if batch.flares.empty and metadata is None:
        return []
    reports = _to_report_rows(batch.flares)
    authoritative_interval = get_authoritative_interval(metadata)
    changes = []
    if metadata and authoritative_interval:
        stored = repository.load_catalog_reports(session, metadata.catalog, authoritative_interval)
        withdrawn = find_withdrawn_reports(stored, reports, metadata, trusted=trusted)
        changes.append(
            repository.set_withdrawn_at(session, withdrawn[REPORT_KEY], metadata.read_at)
        )
        reports["added_late"] = is_added_late(stored, reports)
    # Only an authoritative catalog with regions may set a stored region to null. In any other
    # catalog, null may mean that the value was not recorded.
    has_regions = any(claim.kind is CoverageKind.FLARES for claim in inference.claims)
    coalesce_columns = () if authoritative_interval and has_regions else _OPTIONAL_COLUMNS
    return [*changes, repository.upsert_flare_reports(session, reports, coalesce_columns)]


def restore_flare_reports(session: Session, batch: Batch) -> ChangeSummary:
    """Reactivate the withdrawn reports that `batch` contains, and store nothing else from it."""
    return repository.set_withdrawn_at(session, _to_report_rows(batch.flares)[REPORT_KEY], None)


def _to_report_rows(flares: pd.DataFrame) -> pd.DataFrame:
    """Add the key columns, and sort the best duplicate last, where the upsert retains it."""
    if flares.empty:
        dtypes = dict(zip(REPORT_KEY, (TIME_DTYPE, TIME_DTYPE, "str", "str"), strict=True))
        return pd.DataFrame(columns=REPORT_KEY).astype(dtypes)
    return flares.assign(
        reference_time=flares["peak_time"].fillna(flares["start_time"]),
        onset=flares["start_time"].fillna(flares["peak_time"]),
        withdrawn_at=None,
    ).sort_values(["preferred", "noaa_ar", "goes_class"], na_position="first")


@dataclass
class SummaryChanges:
    region_days: list[ChangeSummary] = field(default_factory=list)
    spotless_days: list[ChangeSummary] = field(default_factory=list)
    #: The NOAA numbers of the regions that the changes may affect.
    regions: set[int] = field(default_factory=set)


def save_region_summaries(session: Session, batch: Batch) -> SummaryChanges:
    """Store each day's regions, unless the day has a stored summary of higher precedence."""
    summaries = batch.summaries
    if summaries.empty:
        return SummaryChanges()
    dates = summaries["date"]
    stored_origins = repository.load_summary_origins(session, dates.min(), dates.max())
    stored_ranks = stored_origins.map(_SUMMARY_ORIGIN_RANK).reindex(dates).to_numpy(float)
    is_superseded = stored_ranks < summaries["origin"].map(_SUMMARY_ORIGIN_RANK).to_numpy()
    summaries = summaries[~is_superseded]
    summary_change = repository.upsert_summaries(session, summaries)
    regions = batch.regions.reindex(columns=repository.REGION_DAY_COLUMNS)
    regions = regions[regions["date"].isin(summaries["date"])]
    region_change = repository.upsert_region_days(session, regions)

    # SWPC's products list all regions of a day, but an imported table may have only some of them.
    complete_dates = summaries.loc[summaries["origin"] != SummaryOrigin.TABLE, "date"]
    deleted = repository.delete_unlisted_region_days(session, complete_dates, regions)
    affected_regions = {noaa_ar for noaa_ar, _ in deleted}
    for start, end in region_change.intervals:
        affected_regions.update(
            regions.loc[regions["date"].between(start, end), "noaa_ar"].tolist()
        )
    return SummaryChanges(
        region_days=[region_change, *(ChangeSummary(1, date, date) for _, date in deleted)],
        spotless_days=[summary_change] if batch.regions.empty else [],
        regions=affected_regions,
    )


def save_coverage_claims(
    session: Session, inference: CoverageInference, metadata: CatalogMetadata | None
) -> list[Interval]:
    """Store the claims of `inference`, and return the intervals in which any claim changed."""
    changed = []
    fetch_sources = {
        claim.source for claim in inference.claims if claim.kind is CoverageKind.FETCHED
    }
    for source in fetch_sources:
        claims = [claim for claim in inference.claims if claim.source == source]
        changed += _replace_claims(session, source, LIVE_FEED_ORIGIN, claims, None)
    flare_claims = [claim for claim in inference.claims if claim.kind is not CoverageKind.FETCHED]
    for source in {metadata.catalog} if metadata else {claim.source for claim in flare_claims}:
        claims = [claim for claim in flare_claims if claim.source == source]
        changed += _replace_claims(
            session, source, inference.origin, claims, inference.replaced_interval
        )
    if metadata and inference.revoked_interval:
        # Release 0.1 stored a detector's catalog as `Catalog.LIST`.
        source = Catalog.LIST if metadata.catalog is Catalog.DETECTOR else metadata.catalog
        changed += _replace_claims(session, source, _LEGACY_ORIGIN, [], inference.revoked_interval)
    return changed


def load_confirmed_claims(session: Session, claims: list[CoverageClaim]) -> list[CoverageClaim]:
    """Return the parts of `claims` that the table `coverage` has, sorted by start time."""
    confirmed_claims = []
    for source, kind in {(claim.source, claim.kind) for claim in claims}:
        claimed_intervals = merge_intervals(
            (claim.start, claim.end)
            for claim in claims
            if (claim.source, claim.kind) == (source, kind)
        )
        coverage = repository.get_coverage(session, kind, source=source)
        confirmed_claims += [
            CoverageClaim(source, kind, *interval)
            for start, end in claimed_intervals
            for interval in clip_intervals(coverage, start, end)
        ]
    return sorted(confirmed_claims, key=lambda claim: claim.start)


def _replace_claims(
    session: Session,
    source: str,
    origin: str,
    claims: list[CoverageClaim],
    replaced_interval: Interval | None,
) -> list[Interval]:
    """Subtract `replaced_interval` from the stored claims of every kind, then add `claims`."""
    stored = repository.load_origin_claims(session, source, origin)
    replaced = [replaced_interval] if replaced_interval else []
    changed = []
    for kind in sorted(stored.keys() | {claim.kind for claim in claims}):
        old = stored.get(kind, ClaimIntervals([], []))
        reported = subtract_intervals(old.reported, replaced)
        gaps = subtract_intervals(old.gaps, replaced)
        for claim in claims:
            if claim.kind is kind:
                (gaps if claim.is_unconfirmed_gap else reported).append((claim.start, claim.end))
        new = ClaimIntervals(merge_intervals(reported), merge_intervals(gaps))
        repository.upsert_claim(session, source, kind, origin, new)
        changed += diff_intervals(old.reported, new.reported) + diff_intervals(old.gaps, new.gaps)
    return changed
