"""The rules by which a flare catalog withdraws stored reports.

NOAA withdraws a few recent flares at a time, so a catalog that omits many flares, or old ones, is
treated as corrupt. Reports are frames with the columns of `flare_report`.
"""

from collections.abc import Iterator

import pandas as pd

from flarecast_ops.core.batch import CatalogMetadata, CatalogType
from flarecast_ops.core.intervals import Interval
from flarecast_ops.core.time import DAY, to_epoch_seconds
from flarecast_ops.errors import UsageError
from flarecast_ops.observations.flares import (
    MAX_EDITING_DELAY,
    PEAK_TOLERANCE,
    count_distinct_flares,
    has_nearby_time,
)

#: The primary key of `flare_report`.
REPORT_KEY = ["reference_time", "onset", "catalogue", "satellite"]
_MAX_WITHDRAWAL_COUNT = 5
_MAX_WITHDRAWAL_AGE = 5 * DAY
#: A feed's retention window is approximate, so flares may expire early by this fraction of it.
_WINDOW_MARGIN_FRACTION = 0.1


class IncompleteCatalogError(UsageError):
    """A flare catalog omits more data than its publisher would plausibly have withdrawn."""

    def __init__(self, message: str, *, minor_omission_key: str | None = None) -> None:
        super().__init__(message)
        #: Identifies the omitted flares, if they are few enough to accept if the omission persists.
        self.minor_omission_key = minor_omission_key


def get_authoritative_interval(metadata: CatalogMetadata | None) -> Interval | None:
    """Return the interval for which a batch has all of its catalog's reports, if there is one."""
    if metadata is None or metadata.window is None:
        return None
    start, end = metadata.window
    if metadata.catalog_type in (CatalogType.LIVE, CatalogType.DELAYED):
        return start + (end - start) * _WINDOW_MARGIN_FRACTION, end
    return metadata.window if metadata.catalog_type is CatalogType.DAY else None


def is_added_late(stored_reports: pd.DataFrame, incoming_reports: pd.DataFrame) -> pd.Series:
    """Flag each incoming report that first appeared after later flares had been stored."""
    if stored_reports.empty:
        return pd.Series(False, index=incoming_reports.index)
    timely_peak_times = stored_reports.loc[~stored_reports["added_late"], "reference_time"]
    is_in_stored_range = incoming_reports["onset"].between(
        stored_reports["onset"].min(), stored_reports["onset"].max() - MAX_EDITING_DELAY
    )
    return is_in_stored_range & ~has_nearby_time(
        incoming_reports["reference_time"], timely_peak_times, PEAK_TOLERANCE
    )


def find_withdrawn_reports(
    stored_reports: pd.DataFrame,
    incoming_reports: pd.DataFrame,
    metadata: CatalogMetadata,
    *,
    trusted: bool = False,
) -> pd.DataFrame:
    """Return the stored reports that the catalog no longer contains.

    Args:
        stored_reports: The catalog's active reports within its authoritative interval.
        incoming_reports: The reports that the catalog contains now.
        metadata: The description of the incoming catalog.
        trusted: Skip the plausibility check.

    Raises:
        IncompleteCatalogError: The omissions are not a plausible withdrawal.
    """
    incoming_keys = set(_iter_report_keys(incoming_reports))
    is_absent = [key not in incoming_keys for key in _iter_report_keys(stored_reports)]
    absent = stored_reports.loc[is_absent]
    if absent.empty:
        return absent
    for start, end in metadata.rejected_intervals:  # the rejected row may be this report
        absent = absent[~absent["onset"].between(start, end)]
    # A revised report is replaced by another, and a report without a class is still in progress.
    is_revised = has_nearby_time(
        absent["reference_time"], incoming_reports["reference_time"], PEAK_TOLERANCE
    )
    is_revised |= has_nearby_time(absent["onset"], incoming_reports["onset"], PEAK_TOLERANCE)
    missing = absent[~is_revised & absent["goes_class"].notna()].sort_values("onset")
    # Spurious reports from one response must not make all later valid responses look incomplete.
    if stored_reports["added_late"].sum() <= len(stored_reports) / 2:
        missing = missing[~missing["added_late"]]
    if missing.empty or trusted:
        return absent

    missing_count = count_distinct_flares(missing["reference_time"])
    stored_count = count_distinct_flares(stored_reports["reference_time"])
    event_times = [*incoming_reports["onset"], *metadata.other_event_times]
    if not event_times:
        is_implausible = True
    elif metadata.catalog_type is CatalogType.DAY:
        is_implausible = missing["onset"].iloc[-1] > max(event_times)  # the file is truncated
    else:
        is_implausible = missing["onset"].iloc[0] < metadata.read_at - _MAX_WITHDRAWAL_AGE
    if is_implausible or missing_count > min(_MAX_WITHDRAWAL_COUNT, max(stored_count / 2, 1)):
        earliest = missing.iloc[0]
        omission_key = " ".join(map(str, to_epoch_seconds(missing["onset"])))
        raise IncompleteCatalogError(
            f"incomplete catalog: it omits {missing_count} of its stored flares (earliest: "
            f"{earliest['goes_class']} at {earliest['onset']:%Y-%m-%d %H:%M}); "
            "no report was withdrawn",
            minor_omission_key=omission_key if missing_count <= stored_count / 10 else None,
        )
    return absent


def _iter_report_keys(reports: pd.DataFrame) -> Iterator[tuple[int, int, str, str]]:
    reference_times, onsets, catalogs, satellites = (reports[column] for column in REPORT_KEY)
    return zip(
        to_epoch_seconds(reference_times),
        to_epoch_seconds(onsets),
        catalogs.tolist(),
        satellites.tolist(),
        strict=True,
    )
