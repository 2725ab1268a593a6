"""The registry of feeds. To add a feed, write its fetch function in `clients` and list it here."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import (
    DEFINITIVE_SERIES,
    NRT_SERIES,
    SUMMARY_DELAY,
    SWPC_ISSUE_LEAD_TIME,
)
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.sources.clients import goes, jsoc, ncei, swpc
from flarecast_ops.sources.clients.base import FetchRequest
from flarecast_ops.sources.http import RetryPolicy

#: Other JSOC clients use a timeout of 60 s.
JSOC_RETRY_POLICY = RetryPolicy(timeout_seconds=65)
ARCHIVE_RETRY_POLICY = RetryPolicy(timeout_seconds=180, max_attempts=4, initial_backoff_seconds=2)
_HMI_FIRST_DAY = to_utc("2010-05-01")


@dataclass(frozen=True)
class Feed:
    name: str
    #: Returns or yields batches, and raises UnavailableError on failure. Batches yielded before
    #: the error are still stored.
    fetch_batches: Callable[[FetchRequest], Iterable[Batch]]
    #: The `source` of the FETCHED coverage claims in its batches, if it makes any.
    source: str | None = None
    retry_policy: RetryPolicy = field(default_factory=RetryPolicy)


@dataclass(frozen=True, kw_only=True)
class LiveFeed(Feed):
    """A feed that is fetched every hour."""

    #: Whether its failure makes the service unhealthy, even while a fallback works.
    required: bool = False
    #: The maximum age of the gaps that are requested.
    lookback: pd.Timedelta = 3 * DAY
    #: The UTC time of day at which it is issued, for a product that is a single daily file.
    daily_issue_time: timedelta | None = None

    def compute_content_fingerprint(self, body: bytes, now: pd.Timestamp) -> str | None:
        """Return a key shared by responses that parse identically, or None for a non-daily feed.

        The key includes the issue date, because a draft parses differently after its issue time.
        """
        if self.daily_issue_time is None:
            return None
        return f"{now - self.daily_issue_time:%Y-%m-%d} {hashlib.sha256(body).hexdigest()}"


@dataclass(frozen=True, kw_only=True)
class ArchiveFeed(Feed):
    """A feed that is fetched in whole days, for backfill and gap filling."""

    first_day: pd.Timestamp
    #: The time from the end of a day until its data is expected to be available.
    delay: pd.Timedelta = DAY
    retry_policy: RetryPolicy = ARCHIVE_RETRY_POLICY


def _fetch_hek_flares(request: FetchRequest) -> Iterable[Batch]:
    # sunpy takes seconds to import, and the web app and the flux monitor also import this module.
    from flarecast_ops.sources.clients.hek import fetch_hek_flares

    return fetch_hek_flares(request)


XRAY_FLUX_FEED = LiveFeed(
    "xray-flux", goes.fetch_xray_flux, goes.XRAY_SOURCE, required=True, lookback=7 * DAY
)
LIVE_FEEDS = (
    LiveFeed("sharp-nrt", jsoc.fetch_recent_sharp, NRT_SERIES, JSOC_RETRY_POLICY, required=True),
    XRAY_FLUX_FEED,
    LiveFeed("edited-events", swpc.fetch_edited_events, required=True),
    LiveFeed("goes-flares", swpc.fetch_goes_flares),
    LiveFeed("hek-flares", _fetch_hek_flares),
    LiveFeed(
        "region-summary", swpc.fetch_region_summary, required=True, daily_issue_time=SUMMARY_DELAY
    ),
    LiveFeed(
        "solar-regions", swpc.fetch_solar_regions, required=True, daily_issue_time=SUMMARY_DELAY
    ),
    LiveFeed(
        "swpc-disk-forecasts",
        swpc.fetch_disk_forecasts,
        daily_issue_time=DAY - SWPC_ISSUE_LEAD_TIME,
    ),
    LiveFeed(
        "swpc-text-forecasts",
        swpc.fetch_text_forecasts,
        daily_issue_time=DAY - SWPC_ISSUE_LEAD_TIME,
    ),
)

ARCHIVE_FEEDS = (
    ArchiveFeed(
        "events", ncei.fetch_archived_events, ncei.EVENTS_SOURCE, first_day=to_utc("1996-08-01")
    ),
    ArchiveFeed(
        "summaries",
        ncei.fetch_archived_summaries,
        ncei.SUMMARIES_SOURCE,
        first_day=to_utc("1996-01-02"),
    ),
    ArchiveFeed(
        "swpc-forecasts",
        ncei.fetch_archived_forecasts,
        ncei.FORECASTS_SOURCE,
        first_day=to_utc("2013-12-22"),
    ),
    ArchiveFeed(
        "sharp-nrt-history",
        jsoc.fetch_nrt_sharp,
        NRT_SERIES,
        first_day=to_utc("2012-09-14"),
        delay=0 * DAY,
    ),
    ArchiveFeed(
        "sharp-definitive",
        jsoc.fetch_definitive_sharp,
        DEFINITIVE_SERIES,
        first_day=_HMI_FIRST_DAY,
        delay=28 * DAY,
    ),
    ArchiveFeed(
        "lorentz",
        jsoc.fetch_lorentz_forces,
        jsoc.LORENTZ_SERIES,
        first_day=_HMI_FIRST_DAY,
        delay=35 * DAY,
    ),
)
