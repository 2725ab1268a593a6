"""The flux monitor's polls: both satellites' flux, and the regions of the flares in progress.

Nothing here takes the write lock. The hourly ingestion refreshes the other derived tables.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait
from dataclasses import replace

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import HOUR, MINUTE, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.ingestion.feeds import (
    FetchResult,
    fetch_intervals,
    record_fetch_result,
    store_fetched_flux,
)
from flarecast_ops.ingestion.repository.flux_sources import (
    FluxSourceState,
    load_flux_source_states,
    save_flux_source_state,
)
from flarecast_ops.observations.flare_locations import match_event_locations
from flarecast_ops.observations.flux_repository import load_flare_events, save_flare_locations
from flarecast_ops.observations.flux_storage import FLUX_LOCK
from flarecast_ops.observations.repository import get_latest_flux_time
from flarecast_ops.settings import Settings
from flarecast_ops.sources.clients import goes
from flarecast_ops.sources.clients.base import FetchRequest
from flarecast_ops.sources.clients.flare_positions import fetch_located_flares
from flarecast_ops.sources.http import CacheValidators, RetryPolicy
from flarecast_ops.sources.registry import XRAY_FLUX_FEED, LiveFeed

#: How long the first response waits for the other satellite's, which may refute a glitch in it.
_COMPARISON_WAIT_SECONDS = 0.5
#: An event's region and position are polled for this long after its last reading.
_LOCATION_POLL_DURATION = HOUR
_LOCATION_FEED = LiveFeed("flare-locations", fetch_located_flares)


def ingest_latest_flux(
    database: Database,
    settings: Settings,
    now: pd.Timestamp,
    retry_policy: RetryPolicy | None = None,
    on_stored: Callable[[], object] | None = None,
) -> str | None:
    """Poll both satellites concurrently, store their readings and update the flare events.

    Args:
        database: The database.
        settings: The source of SWPC's URL.
        now: The current time.
        retry_policy: The limits of each request. None selects the feed's default.
        on_stored: Called in this thread after each commit that changed readings. A slow satellite
            does not delay the call for the other one.

    Returns:
        An error message if neither satellite has current flux.
    """
    with database.read_transaction() as session:
        latest_time = get_latest_flux_time(session, now)
        states = load_flux_source_states(session)

    def fetch_file(role: str, suffix: str) -> FetchResult:
        state = states.get(role) if suffix == goes.RECENT_FILE and latest_time else None
        validators = CacheValidators(state.etag, state.last_modified) if state else None

        def fetch_batches(request: FetchRequest) -> list[Batch]:
            return [goes.fetch_flux_file(request, role, suffix, validators)]

        feed = replace(XRAY_FLUX_FEED, fetch_batches=fetch_batches)
        return fetch_intervals(settings, feed, [(now, now)], now, retry_policy)

    def store_results(
        results: Iterable[FetchResult], new_states: Iterable[FluxSourceState]
    ) -> None:
        # The validators commit with the readings, so a 304 never hides unstored minutes.
        with database.write_transaction(FLUX_LOCK) as session:
            changed_count = store_fetched_flux(session, results)
            for state in new_states:
                save_flux_source_state(session, state)
        if changed_count and on_stored:
            on_stored()

    results: dict[str, FetchResult] = {}
    with ThreadPoolExecutor(len(goes.SATELLITE_ROLES)) as executor:
        pending = {
            executor.submit(fetch_file, role, goes.RECENT_FILE): role
            for role in goes.SATELLITE_ROLES
        }
        older_futures = []
        while pending:
            wait(pending, return_when=FIRST_COMPLETED)
            done = wait(pending, _COMPARISON_WAIT_SECONDS).done
            arrived = {pending.pop(future): future.result() for future in done}
            for role, result in arrived.items():
                states[role] = _update_state(states.get(role), role, result, now)
                if suffix := _select_older_file(result, latest_time, now):
                    older_futures.append(executor.submit(fetch_file, role, suffix))
            store_results(arrived.values(), [states[role] for role in arrived])
            results |= arrived
        for future in as_completed(older_futures):
            store_results([future.result()], [])

    # The feed fails only if both satellites do, and then reports the primary's error.
    outcomes = [replace(results[role], error=states[role].error) for role in goes.SATELLITE_ROLES]
    outcome = min(outcomes, key=lambda result: result.error is not None)
    with database.transaction() as session:
        record_fetch_result(session, outcome, now)
    return outcome.error


def _update_state(
    state: FluxSourceState | None, role: str, result: FetchResult, now: pd.Timestamp
) -> FluxSourceState:
    state = replace(state or FluxSourceState(role, now), attempted_at=now, error=result.error)
    if result.batches and result.last_response:
        newest_time = result.batches[0].xray["observed_at"].max()
        state = replace(state, newest_time=newest_time, **vars(result.last_response.validators))
    if state.error or not (state.newest_time and result.last_response):
        return state
    message = goes.find_staleness_error(to_utc(state.newest_time), now)
    return replace(state, error=message and f"{result.last_response.url}: {message}")


def _select_older_file(
    result: FetchResult, latest_time: pd.Timestamp | None, now: pd.Timestamp
) -> str | None:
    """Return the file that fills the gap between the stored flux and `result`, if there is one."""
    start = latest_time or now - XRAY_FLUX_FEED.lookback
    if result.batches and result.batches[0].xray["observed_at"].min() > start + MINUTE:
        suffix = goes.select_flux_file(start, now)
        return None if suffix == goes.RECENT_FILE else suffix
    return None


def locate_flare_events(
    database: Database,
    settings: Settings,
    now: pd.Timestamp,
    retry_policy: RetryPolicy | None = None,
) -> str | None:
    """Look up the open and just-ended events in NOAA's event list. Return the error, if any.

    No request is made unless one of them lacks its region or its position.
    """
    with database.read_transaction() as session:
        events = load_flare_events(session, now - _LOCATION_POLL_DURATION, now + MINUTE)
    if all(event.noaa_ar is not None and event.latitude is not None for event in events):
        return None
    result = fetch_intervals(settings, _LOCATION_FEED, [(now, now)], now, retry_policy)
    with database.transaction() as session:
        for batch in result.batches:
            save_flare_locations(session, match_event_locations(events, batch.flares))
    return result.error
