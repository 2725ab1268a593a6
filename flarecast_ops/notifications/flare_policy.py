"""The state machine that decides which flare messages are due to one subscriber. It has no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from flarecast_ops.core.solar import BLACKOUT_FLUX, CLASS_FLUX, classify_blackout_level
from flarecast_ops.core.time import MINUTE
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.flare_situation import FlareSituation
from flarecast_ops.nowcasting.nowcast import HORIZON
from flarecast_ops.observations.flare_events import FlareEvent

#: A new subscriber is not alerted to an open event whose last reading is older than this.
_MAX_OPEN_EVENT_AGE = 30 * MINUTE
#: A peak below this fraction of the announced one is corrected. The satellites differ by less.
_CORRECTION_RATIO = 0.8
#: R3 spans X1 to X10, so from X1 these multiples of the announced flux also trigger an update:
#: the first while the flux rises, and the second once it has peaked.
_RISING_UPDATE_RATIO, _PEAKED_UPDATE_RATIO = 3.0, 1.5
_WARNING_PROBABILITY, _STAND_DOWN_PROBABILITY = 0.5, 0.1


class Stage(StrEnum):
    """The last notification of a subscriber about an event."""

    WARNED = "warned"
    STOOD_DOWN = "stood_down"
    ALERTED = "alerted"
    #: The event's end was reported, but not yet the end of its blackout.
    ENDED = "ended"
    CLOSED = "closed"
    RETRACTED = "retracted"

    @property
    def is_announced(self) -> bool:
        return self in (Stage.ALERTED, Stage.ENDED, Stage.CLOSED)


class NoticeKind(StrEnum):
    EARLY_WARNING = "early_warning"
    STAND_DOWN = "stand_down"
    ALERT = "alert"
    UPDATE = "update"
    CORRECTION = "correction"
    RETRACTION = "retraction"
    SUMMARY = "summary"
    BLACKOUT_OVER = "blackout_over"
    DIGEST = "digest"


@dataclass(frozen=True)
class NotificationState:
    stage: Stage
    peak_flux: float
    #: The names of the locations that were reported as affected.
    locations: frozenset[str]
    notified_at: datetime


@dataclass(frozen=True)
class FlareSubscription:
    #: The minimum flux for flare alerts, in W/m².
    min_flux: float
    locations: tuple[Location, ...]
    early_warning: bool
    #: Events that had ended by this time are ignored.
    since: datetime


@dataclass(frozen=True)
class Notice:
    """A message that is due. Subscribers with equal notices share one message."""

    kind: NoticeKind
    events: tuple[FlareEvent, ...]
    min_flux: float
    locations: tuple[Location, ...]
    #: The peak flux in the previous message, for an update, a correction or a retraction.
    announced_flux: float | None = None
    #: For an update, the names of newly affected locations, if they are its only cause.
    new_locations: frozenset[str] = frozenset()
    is_blackout_over: bool = False

    @property
    def main_event(self) -> FlareEvent:
        return max(self.events, key=lambda event: event.peak_flux)

    @property
    def crossed_flux(self) -> float:
        """The higher of `min_flux` and the threshold of the main event's blackout level."""
        level = classify_blackout_level(self.main_event.peak_flux)
        return max(self.min_flux, BLACKOUT_FLUX.get(level, CLASS_FLUX["C"]))


@dataclass
class NotificationPlan:
    notices: list[Notice] = field(default_factory=list)
    #: The states that have changed, by event ID.
    states: dict[int, NotificationState] = field(default_factory=dict)


def plan_notifications(
    situation: FlareSituation,
    subscription: FlareSubscription,
    states: Mapping[int, NotificationState],
    *,
    defer_endings: bool = False,
) -> NotificationPlan:
    """Compare `situation` with `states`, which is keyed by event ID, and return what is due."""
    return _Planner(situation, subscription, states).build_plan(defer_endings=defer_endings)


class _Planner:
    def __init__(
        self,
        situation: FlareSituation,
        subscription: FlareSubscription,
        states: Mapping[int, NotificationState],
    ) -> None:
        self._situation, self._subscription, self._states = situation, subscription, dict(states)
        self._plan = NotificationPlan()
        self._ended_events: list[FlareEvent] = []
        self._has_missed_event = False

    def build_plan(self, *, defer_endings: bool) -> NotificationPlan:
        for event in self._situation.events:
            state = self._states.get(event.id)
            if state and state.stage.is_announced:
                self._evaluate_announced_event(event, state)
            elif not event.retracted and event.peak_flux >= self._subscription.min_flux:
                self._evaluate_new_event(event)
        if not defer_endings:
            self._evaluate_endings()
        self._evaluate_stand_down()
        self._evaluate_early_warning()
        return self._plan

    def _evaluate_new_event(self, event: FlareEvent) -> None:
        situation, subscription = self._situation, self._subscription
        if (event.end_time or event.last_time + _MAX_OPEN_EVENT_AGE) < subscription.since:
            return
        if subscription.locations and not any(
            situation.has_affected(event, subscription.min_flux, location)
            for location in subscription.locations
        ):
            return
        if event.is_open or self._get_affected_names(event):
            self._add_notice(NoticeKind.ALERT, event)
            self._set_stage(event, Stage.ALERTED if event.is_open else Stage.ENDED)
        else:
            self._ended_events.append(event)
            self._has_missed_event = True

    def _evaluate_announced_event(self, event: FlareEvent, state: NotificationState) -> None:
        is_overstated = event.peak_flux < _CORRECTION_RATIO * state.peak_flux
        has_escalated = _has_escalated(event, state.peak_flux)
        if event.retracted or (is_overstated and event.peak_flux < self._subscription.min_flux):
            self._add_notice(NoticeKind.RETRACTION, event, announced_flux=state.peak_flux)
            self._set_stage(event, Stage.RETRACTED)
        elif is_overstated:
            self._add_notice(NoticeKind.CORRECTION, event, announced_flux=state.peak_flux)
            self._set_stage(event, state.stage)
        elif event.is_open and has_escalated:
            self._add_notice(NoticeKind.UPDATE, event, announced_flux=state.peak_flux)
            self._set_stage(event, Stage.ALERTED)
        elif not event.is_open and (
            has_escalated
            or (state.stage == Stage.ALERTED and not self._situation.is_continued(event))
        ):
            self._ended_events.append(event)
        elif state.stage == Stage.CLOSED and self._has_blackout_resumed(event, state):
            self._add_notice(NoticeKind.UPDATE, event)
            self._set_stage(event, Stage.ENDED)
        elif new_names := self._get_affected_names(event) - state.locations:
            self._add_notice(NoticeKind.UPDATE, event, new_locations=new_names)
            self._set_stage(event, Stage.ENDED if state.stage == Stage.CLOSED else state.stage)

    def _has_blackout_resumed(self, event: FlareEvent, state: NotificationState) -> bool:
        """Check whether the fall that ended `event` and its blackout proved to be a data fault."""
        return (
            event.is_open
            and event.peak_time < state.notified_at <= event.last_time
            and (self._situation.current_flux or 0) >= BLACKOUT_FLUX[1]
            and bool(self._get_affected_names(event) or not self._subscription.locations)
        )

    def _evaluate_endings(self) -> None:
        """Add one message for the events that have ended, or else for the end of their blackout."""
        for event in self._ended_events:
            self._set_stage(event, Stage.ENDED)
        pending_events = self._select_events(Stage.ENDED)
        blackout_events = [event for event in pending_events if event.peak_flux >= BLACKOUT_FLUX[1]]
        is_over = bool(blackout_events) and self._is_blackout_over()
        if self._ended_events:
            kind = NoticeKind.DIGEST if self._has_missed_event else NoticeKind.SUMMARY
            self._add_notice(kind, *self._ended_events, is_blackout_over=is_over)
        elif is_over:
            self._add_notice(NoticeKind.BLACKOUT_OVER, *blackout_events, is_blackout_over=True)
        for event in pending_events:
            if is_over or event not in blackout_events:
                self._set_stage(event, Stage.CLOSED)

    def _is_blackout_over(self) -> bool:
        situation, locations = self._situation, self._subscription.locations
        event = situation.open_event
        state = event and self._states.get(event.id)
        if event and state and state.stage.is_announced and event.peak_flux >= BLACKOUT_FLUX[1]:
            return False
        return situation.blackout_end is not None or (
            bool(locations) and all(map(situation.has_recovered, locations))
        )

    def _evaluate_stand_down(self) -> None:
        situation = self._situation
        for event in self._select_events(Stage.WARNED):
            if event in self._ended_events:
                continue
            if any(
                other.start_time > event.start_time
                for other in self._select_events(Stage.ALERTED, Stage.ENDED, Stage.CLOSED)
            ):  # a later peak fulfilled the warning
                self._set_stage(event, Stage.STOOD_DOWN)
            elif situation.current_flux is not None and self._has_warning_lapsed(event):
                self._add_notice(NoticeKind.STAND_DOWN, event)
                self._set_stage(event, Stage.STOOD_DOWN)

    def _has_warning_lapsed(self, event: FlareEvent) -> bool:
        situation = self._situation
        probability = situation.get_probability(self._subscription.min_flux)
        if situation.now - self._states[event.id].notified_at >= HORIZON:
            return (probability or 0) <= _WARNING_PROBABILITY or not situation.is_continued(event)
        is_unlikely = probability is not None and probability < _STAND_DOWN_PROBABILITY
        return is_unlikely or not situation.is_continued(event)

    def _evaluate_early_warning(self) -> None:
        situation, subscription = self._situation, self._subscription
        event, nowcast = situation.open_event, situation.nowcast
        if not (subscription.early_warning and event and nowcast) or event.id in self._states:
            return
        is_likely = (situation.get_probability(subscription.min_flux) or 0) > _WARNING_PROBABILITY
        if (
            not is_likely
            or event.peak_flux >= subscription.min_flux
            or self._select_events(Stage.WARNED)
        ):
            return
        peak_flux = max(subscription.min_flux, nowcast.peak_flux_p50 or 0)
        if not subscription.locations or any(
            situation.would_affect(location, peak_flux) for location in subscription.locations
        ):
            self._add_notice(NoticeKind.EARLY_WARNING, event)
            self._set_stage(event, Stage.WARNED)

    def _get_affected_names(self, event: FlareEvent) -> frozenset[str]:
        return frozenset(
            location.name
            for location in self._subscription.locations
            if self._situation.is_affecting(event, self._subscription.min_flux, location)
        )

    def _select_events(self, *stages: Stage) -> list[FlareEvent]:
        return [
            event
            for event in self._situation.events
            if event.id in self._states and self._states[event.id].stage in stages
        ]

    def _add_notice(
        self,
        kind: NoticeKind,
        *events: FlareEvent,
        announced_flux: float | None = None,
        new_locations: frozenset[str] = frozenset(),
        is_blackout_over: bool = False,
    ) -> None:
        min_flux, locations = self._subscription.min_flux, self._subscription.locations
        self._plan.notices.append(
            Notice(
                kind, events, min_flux, locations, announced_flux, new_locations, is_blackout_over
            )
        )

    def _set_stage(self, event: FlareEvent, stage: Stage) -> None:
        state = NotificationState(stage, event.peak_flux, frozenset(), self._situation.now)
        if stage.is_announced:
            previous = self._states.get(event.id, state)
            state = replace(state, locations=previous.locations | self._get_affected_names(event))
        self._states[event.id] = self._plan.states[event.id] = state


def _has_escalated(event: FlareEvent, announced_flux: float) -> bool:
    if classify_blackout_level(event.peak_flux) > classify_blackout_level(announced_flux):
        return True
    ratio = _PEAKED_UPDATE_RATIO if event.last_time > event.peak_time else _RISING_UPDATE_RATIO
    return announced_flux >= CLASS_FLUX["X"] and event.peak_flux >= ratio * announced_flux
