"""The `backfill` command."""

from collections import Counter
from datetime import datetime
from typing import Annotated

import typer

from flarecast_ops.cli.common import (
    create_date_option,
    open_database,
    strip_control_characters,
    validate_date_range,
)
from flarecast_ops.core.text import format_count

app = typer.Typer()


@app.command()
def backfill(
    first_day: Annotated[datetime, create_date_option("--from", "The first day.")],
    last_day: Annotated[datetime, create_date_option("--to", "The last day, inclusive.")],
) -> None:
    """Fetch history from JSOC and NOAA's archive. Run it again to resume."""
    from flarecast_ops.core.time import DAY, get_current_time, to_utc
    from flarecast_ops.errors import UnavailableError
    from flarecast_ops.ingestion.backfill import ARCHIVE_FEEDS_BY_NAME, ingest_chunks, plan_backfill

    validate_date_range(first_day, last_day)
    now, interval = get_current_time(), (to_utc(first_day), to_utc(last_day) + DAY)
    requested_intervals = dict.fromkeys(ARCHIVE_FEEDS_BY_NAME, interval)
    missing_day_counts: Counter[str] = Counter()
    with open_database() as (settings, database):
        with database.read_transaction() as session:
            chunks = plan_backfill(session, requested_intervals, now)
        failures = ingest_chunks(database, settings, chunks, now)
        with database.read_transaction() as session:
            for chunk in plan_backfill(session, requested_intervals, now):
                missing_day_counts[chunk.product] += (chunk.end - chunk.start).days
    print(f"Fetched {len(chunks) - len(failures)} of {len(chunks)} chunks.")
    for product, day_count in missing_day_counts.items():
        print(f"{product}: {format_count(day_count, 'day')} still missing or incomplete")
    if failures:
        chunk = max(failures, key=lambda chunk: failures[chunk].is_error)
        reason = strip_control_characters(failures[chunk].reason)
        raise UnavailableError(f"{chunk}: {reason}. Run the same command again to resume.")
