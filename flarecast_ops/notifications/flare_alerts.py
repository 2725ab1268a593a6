"""Enqueueing the flare messages that are due, from the stored events, flux and nowcast."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from flarecast_ops.core.forecast_run import RegionForecast
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.db.database import Database, Session, use_savepoint
from flarecast_ops.forecasting.repository import find_newest_forecast_run
from flarecast_ops.locations.repository import load_locations
from flarecast_ops.notifications.flare_messages import FlareMessageBuilder
from flarecast_ops.notifications.flare_policy import (
    FlareSubscription,
    Notice,
    NotificationState,
    plan_notifications,
)
from flarecast_ops.notifications.flare_situation import FlareSituation, compute_optional
from flarecast_ops.notifications.outbox import enqueue_message, is_deliverable
from flarecast_ops.notifications.repository import flares as repository
from flarecast_ops.notifications.repository.locations import load_subscriber_locations
from flarecast_ops.notifications.repository.outbox import load_restore_time
from flarecast_ops.nowcasting.repository import find_latest_nowcast
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.repository import load_xray_flux
from flarecast_ops.settings import Settings

T = TypeVar("T")

#: Readings can arrive late, so events that ended this long before the checkpoint are re-evaluated.
_LATE_DATA_LOOKBACK = 12 * HOUR
#: The length of SWPC's longest file, and so the longest downtime that a digest can cover.
_MAX_DOWNTIME = 7 * DAY
#: A gap above this is longer than any eclipse, so its readings may still arrive.
_MAX_CONTIGUOUS_GAP = 2 * HOUR
#: An older forecast is not used to name the likeliest region.
_MAX_FORECAST_AGE = 2 * DAY
#: A nowcast is used only if its flux is within this fraction of the stored one.
_NOWCAST_FLUX_TOLERANCE = 0.2


def enqueue_flare_alerts(
    database: Database, settings: Settings, now: pd.Timestamp, *, defer_endings: bool = False
) -> int:
    """Enqueue each subscriber's outstanding flare messages, and return their distinct count.

    With `defer_endings`, summaries, digests and "Blackout over" are left for a later call, so that
    the caller can look up their regions without delaying an alert.
    """
    with database.write_transaction("queue") as session:
        since = _get_lookback_start(session, now)
        subscriptions = _activate_subscriptions(session, settings, now)
        repository.convert_legacy_notices(session, now - 2 * _MAX_DOWNTIME)
        end = now + pd.Timedelta(seconds=1)
        events = load_flare_events(session, since, end, include_retracted=True)
        flux_start = min([since, *(event.start_time for event in events)])
        flux = load_xray_flux(session, flux_start, end).set_index("observed_at")["flux"]
        if not defer_endings:  # the deferred digest must still find its events
            _advance_checkpoint(session, flux.index.to_series(), now)
        if not (subscriptions and events):
            return 0
        situation = _load_situation(session, events, flux, now)
        addresses_by_notice = _update_states(
            session, situation, events, subscriptions, defer_endings=defer_endings
        )
        if addresses_by_notice:
            situation.likeliest_region = _load_optional(
                session, "the likeliest region", lambda: _find_likeliest_region(session, now)
            )
        for notice, addresses in addresses_by_notice.items():
            builder = FlareMessageBuilder(situation, settings, notice)
            content = builder.build_message().encode_content(now, simulated=database.simulated)
            enqueue_message(session, settings, content, addresses)
        return len(addresses_by_notice)


def _load_checkpoint(session: Session, now: pd.Timestamp) -> pd.Timestamp:
    return min(max(repository.load_flux_checkpoint(session) or now, now - _MAX_DOWNTIME), now)


def _get_lookback_start(session: Session, now: pd.Timestamp) -> pd.Timestamp:
    pending_time = repository.find_oldest_pending_time(session, now - _MAX_DOWNTIME) or now
    return min(_load_checkpoint(session, now) - _LATE_DATA_LOOKBACK, pending_time)


def _advance_checkpoint(session: Session, reading_times: pd.Series, now: pd.Timestamp) -> None:
    """Advance to the last reading before the first long gap, which may be filled later."""
    checkpoint = _load_checkpoint(session, now)
    new_times = reading_times[reading_times > checkpoint]
    previous_times = new_times.shift(fill_value=checkpoint)
    gap_starts = previous_times[new_times - previous_times > _MAX_CONTIGUOUS_GAP]
    if not gap_starts.empty:
        checkpoint = gap_starts.iloc[0]
    elif not new_times.empty:
        checkpoint = new_times.iloc[-1]
    repository.save_flux_checkpoint(session, checkpoint)


def _activate_subscriptions(
    session: Session, settings: Settings, now: pd.Timestamp
) -> dict[str, FlareSubscription]:
    """Set `flares_since` for new flare subscribers, and return all subscriptions by address."""
    locations = {location.name: location for location in load_locations(session)}
    names_by_address = load_subscriber_locations(session)
    cutoff_times = [
        time
        for time in (load_restore_time(session, now), repository.load_upgrade_time(session))
        if time and time <= now
    ]
    subscriptions, new_addresses = {}, []
    for address, min_flux, early_warning, since in repository.load_flare_subscribers(session):
        if not is_deliverable(settings, address):
            continue
        if since is None or since > now:  # a later time came from a wrong clock
            since = now
            new_addresses.append(address)
        since = max([since, *cutoff_times])
        own_locations = tuple(locations[name] for name in names_by_address.get(address, ()))
        subscriptions[address] = FlareSubscription(min_flux, own_locations, early_warning, since)
    if new_addresses:
        repository.start_flare_subscriptions(session, new_addresses, now)
    return subscriptions


def _load_optional(session: Session, description: str, load: Callable[[], T]) -> T | None:
    def load_in_savepoint() -> T:
        with use_savepoint(session):
            return load()

    return compute_optional(description, load_in_savepoint)


def _load_situation(
    session: Session, events: Sequence[FlareEvent], flux: pd.Series, now: pd.Timestamp
) -> FlareSituation:
    situation = FlareSituation(now, [event for event in events if event.merged_into is None], flux)
    nowcast = _load_optional(session, "the nowcast", lambda: find_latest_nowcast(session, now))
    # The nowcast of an earlier minute, or of a reading since revised, may predict less than the flux.
    if (
        nowcast
        and nowcast.observed_at == situation.observed_at
        and abs(nowcast.flux / flux.iloc[-1] - 1) < _NOWCAST_FLUX_TOLERANCE
    ):
        situation.nowcast = nowcast
    return situation


def _find_likeliest_region(session: Session, now: pd.Timestamp) -> RegionForecast | None:
    forecast = find_newest_forecast_run(session, now)
    if forecast is None or now - forecast.as_of > _MAX_FORECAST_AGE:
        return None
    return max(forecast.regions, key=lambda region: region.get_24h_probability("M"), default=None)


def _update_states(
    session: Session,
    situation: FlareSituation,
    events: Sequence[FlareEvent],
    subscriptions: Mapping[str, FlareSubscription],
    *,
    defer_endings: bool,
) -> dict[Notice, list[str]]:
    """Save each subscriber's next states, and return the recipients of each notice."""
    states_by_address = repository.load_notification_states(session, [event.id for event in events])
    parent_ids = {event.id: event.merged_into for event in events if event.merged_into}
    groups = defaultdict(list)
    for address, subscription in subscriptions.items():
        groups[subscription, frozenset(states_by_address.get(address, {}).items())].append(address)

    addresses_by_notice: dict[Notice, list[str]] = defaultdict(list)
    addresses_by_change: dict[tuple[int, NotificationState], list[str]] = defaultdict(list)
    for (subscription, state_items), addresses in groups.items():
        states = _inherit_merged_states(dict(state_items), parent_ids)
        plan = plan_notifications(situation, subscription, states, defer_endings=defer_endings)
        for notice in plan.notices:
            addresses_by_notice[notice] += addresses
        for change in plan.states.items():
            addresses_by_change[change] += addresses
        # A merged event follows its parent, so that it is neither left pending nor announced again
        # if it is later split off.
        for event in events:
            if event.id in states and (state := plan.states.get(event.merged_into or 0)):
                peak_flux = min(state.peak_flux, event.peak_flux)
                addresses_by_change[event.id, replace(state, peak_flux=peak_flux)] += addresses
    for (event_id, state), addresses in addresses_by_change.items():
        repository.save_notification_state(session, event_id, addresses, state)
    return addresses_by_notice


def _inherit_merged_states(
    states: dict[int, NotificationState], parent_ids: Mapping[int, int]
) -> dict[int, NotificationState]:
    """Apply what was announced of each merged event to the event of which it proved to be part."""
    for event_id, parent_id in parent_ids.items():
        if (state := states.get(event_id)) is None:
            continue
        parent_state = states.get(parent_id)
        if parent_state is None or (
            state.stage.is_announced and not parent_state.stage.is_announced
        ):
            states[parent_id] = state
        elif state.stage.is_announced:
            newer_state = max(parent_state, state, key=lambda candidate: candidate.notified_at)
            states[parent_id] = replace(
                newer_state, peak_flux=max(state.peak_flux, parent_state.peak_flux)
            )
    return states
