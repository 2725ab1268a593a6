"""Identifying and splitting NOAA's text products."""

from flarecast_ops.core.time import to_utc
from tests.support.files import EVENT_LINES, REGION_LINES, parse_batch, parse_content
from tests.support.helpers import REAL_DATA_DIRECTORY, needs_real_data
from tests.support.upstream import make_events_text, make_srs_text


def test_concatenated_products_give_one_batch_each():
    text = make_srs_text("2024-05-13", REGION_LINES) + make_events_text("2024-05-13", EVENT_LINES)
    summary_batch, event_batch = parse_content(text).batches
    assert len(summary_batch.regions) == 2
    assert len(event_batch.flares) == 2


@needs_real_data
def test_historical_noaa_files_have_no_rejected_rows():
    directory = REAL_DATA_DIRECTORY / "captures/old_text"
    batches = {path.name: parse_batch(path.read_bytes(), path.name) for path in directory.iterdir()}
    assert not any(batch.rejected_rows for batch in batches.values())
    assert batches.pop("19970102events.txt").catalog_metadata.window[0] == to_utc("1997-01-02")
    assert all(batch.summaries["date"][0] == to_utc(name[:8]) for name, batch in batches.items())
