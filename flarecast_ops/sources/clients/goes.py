"""The client for the GOES satellites' 1-minute X-ray flux, served by SWPC."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd

from flarecast_ops.core.batch import Batch, CoverageClaim, CoverageKind
from flarecast_ops.core.intervals import find_contiguous_intervals
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.errors import UnavailableError, UsageError
from flarecast_ops.sources.clients.base import (
    FetchRequest,
    fetch_json_table,
    translate_parse_errors,
    validate_rejected_row_ratio,
)
from flarecast_ops.sources.http import CacheValidators, join_url
from flarecast_ops.sources.parsers.xray import parse_xray_flux

XRAY_SOURCE = "xray"
#: SWPC's directories, each of which has the same files for one satellite.
SATELLITE_ROLES = ("primary", "secondary")
RECENT_FILE = "6-hour"
#: The duration that each of SWPC's files spans, by file name suffix, in ascending order.
_FILE_DURATIONS = {RECENT_FILE: 6 * HOUR, "1-day": DAY, "3-day": 3 * DAY, "7-day": 7 * DAY}
#: A file's size limit is twice the real 0.64 MB a day, plus one day's.
_MAX_BYTES_PER_DAY = 1_300_000
#: The files lag by about three minutes, and single minutes are often missing.
GAP_TOLERANCE = 8 * MINUTE
_MAX_FLUX_AGE = 30 * MINUTE
#: A gap that remains at this age is not requested again.
_MAX_REFETCH_AGE = DAY


def fetch_xray_flux(request: FetchRequest) -> Iterator[Batch]:
    """Fetch both satellites concurrently. A failure to fetch a file for older gaps is ignored.

    Raises:
        UnavailableError: The 6-hour file is unavailable or stale for both satellites.
    """
    with ThreadPoolExecutor(len(SATELLITE_ROLES)) as executor:
        futures = [executor.submit(_fetch_satellite, request, role) for role in SATELLITE_ROLES]
    errors = []
    for future in futures:
        try:
            batches = future.result()
            yield from batches
            recent = batches[-1]
            if message := find_staleness_error(recent.xray["observed_at"].max(), request.now):
                raise UnavailableError(f"{recent.origin}: {message}")
        except UnavailableError as error:
            errors.append(error)
    if len(errors) == len(SATELLITE_ROLES):
        raise errors[0]


def _fetch_satellite(request: FetchRequest, role: str) -> list[Batch]:
    """Return one satellite's batches, with that of the 6-hour file last."""
    now, start = request.now, request.bounding_interval[0]
    batches = [fetch_flux_file(request, role, RECENT_FILE)]
    if start < now - _FILE_DURATIONS[RECENT_FILE]:
        with suppress(UnavailableError):
            older_batch = fetch_flux_file(request, role, select_flux_file(start, now))
            older_batch.claims.append(
                CoverageClaim(XRAY_SOURCE, CoverageKind.FETCHED, start, now - _MAX_REFETCH_AGE)
            )
            batches.insert(0, older_batch)
    return batches


def select_flux_file(start: pd.Timestamp, now: pd.Timestamp) -> str:
    """Return the suffix of the shortest file that reaches back to `start`, or of the longest."""
    suffixes = (suffix for suffix, duration in _FILE_DURATIONS.items() if start >= now - duration)
    return next(suffixes, "7-day")


def find_staleness_error(newest_time: pd.Timestamp, now: pd.Timestamp) -> str | None:
    """Return an error message if a file whose newest minute is `newest_time` has stalled."""
    is_stale = newest_time < now - _MAX_FLUX_AGE
    return f"no flux since {newest_time:%Y-%m-%d %H:%M}" if is_stale else None


def fetch_flux_file(
    request: FetchRequest, role: str, suffix: str, validators: CacheValidators | None = None
) -> Batch:
    """Fetch one file of one satellite, with both channels.

    Raises:
        ContentUnchangedError: The file still matches `validators`.
        UnavailableError: The request failed, or the response has no flux.
    """
    url = join_url(request.settings.swpc_url, f"json/goes/{role}/xrays-{suffix}.json")
    max_bytes = int(_MAX_BYTES_PER_DAY * (1 + _FILE_DURATIONS[suffix] / DAY))
    with translate_parse_errors(url):
        table = fetch_json_table(
            request.http_client, url, max_bytes=max_bytes, validators=validators
        )
        if table.cells.empty:
            raise UsageError("the response contains no flux")
        batch = validate_rejected_row_ratio(parse_xray_flux(table, request.now))
        nonzero_times = batch.xray.loc[
            batch.xray[["flux", "observed_flux"]].gt(0).any(axis=1), "observed_at"
        ]
        if nonzero_times.empty:
            raise UsageError("the response contains no flux")
    batch.xray["secondary"] = role != SATELLITE_ROLES[0]
    batch.claims += [
        CoverageClaim(XRAY_SOURCE, CoverageKind.FETCHED, *interval)
        for interval in find_contiguous_intervals(nonzero_times, MINUTE, GAP_TOLERANCE)
    ]
    return batch
