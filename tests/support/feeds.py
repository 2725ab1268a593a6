"""Helpers that ingest feeds from the mock upstream server with the real clients."""

from flarecast_ops.core.solar import SHARP_KEYWORDS
from flarecast_ops.ingestion.backfill import BackfillChunk, ingest_chunk
from flarecast_ops.service.ingest_steps import ingest_feeds
from flarecast_ops.service.steps import StepContext, execute_steps_directly
from flarecast_ops.settings import load_settings
from flarecast_ops.sources.http import RetryPolicy
from tests.support.helpers import NOW
from tests.support.upstream import make_fixed_response

FAST_RETRY_POLICY = RetryPolicy(timeout_seconds=3, initial_backoff_seconds=0.01)
#: Keys for `MockUpstream.faults`.
EDITED_EVENTS_PATH, GOES_FLARES_PATH, HEK_PATH = "edited_events", "xray-flares", "/hek/"
FLARE_START, FLARE_PEAK = "2026-12-01 01:30", "2026-12-01 01:42"


def ingest_live_feeds(database, upstream, now=NOW):
    """Ingest all live feeds at `now`, and return the error of each failed feed by name."""
    upstream.now = now
    context = StepContext(database, load_settings(), lambda: now, FAST_RETRY_POLICY)
    return ingest_feeds(context, execute_steps_directly)


def ingest_archive_days(database, product, start, end):
    chunk = BackfillChunk(product, start, end)
    return ingest_chunk(database, load_settings(), chunk, NOW, FAST_RETRY_POLICY)


def make_jsoc_response(**columns):
    """Build a jsoc_info response from `columns`, with defaults for the other keywords."""
    count = len(next(iter(columns.values())))
    defaults = {
        "HARPNUM": range(1, count + 1),
        "T_REC": ["2026.12.01_09:00:00_TAI"] * count,
        "QUALITY": ["0x00000400"] * count,
        "NOAA_ARS": ["14566"] * count,
    } | {keyword.upper(): ["1.0"] * count for keyword in (*SHARP_KEYWORDS, "lat_fwt", "lon_fwt")}
    keywords = [
        {"name": name, "values": list(map(str, values))}
        for name, values in (defaults | columns).items()
    ]
    return make_fixed_response({"status": 0, "count": count, "keywords": keywords})


def make_hek_response(*events, has_more_pages=False):
    return make_fixed_response({"result": events, "overmax": has_more_pages})
