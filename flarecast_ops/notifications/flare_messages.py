"""Building the message for a flare notice: its wording, priority and webhook fields."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.solar import BLACKOUT_FLUX, classify_blackout_level
from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.notifications.flare_policy import Notice, NoticeKind
from flarecast_ops.notifications.flare_situation import FlareSituation
from flarecast_ops.notifications.flare_text import FlareText
from flarecast_ops.notifications.flare_wording import compose_wording
from flarecast_ops.notifications.message_text import get_site_root_url
from flarecast_ops.notifications.messages import AnnouncementDraft, Message, MessageKind
from flarecast_ops.nowcasting.nowcast import HORIZON, PREDICTION_COLUMNS
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.settings import Settings
from flarecast_ops.site.paths import get_event_page_path

#: Other messages supersede the alerts, so they must survive an SMTP outage in which those expire.
_DEFAULT_TTL = 7 * DAY
_TTL_BY_KIND = {
    NoticeKind.EARLY_WARNING: HORIZON,
    NoticeKind.ALERT: 6 * HOUR,
    NoticeKind.UPDATE: 6 * HOUR,
    NoticeKind.STAND_DOWN: 6 * HOUR,
    NoticeKind.BLACKOUT_OVER: 6 * HOUR,
}
_WEBHOOK_TYPES = {
    NoticeKind.EARLY_WARNING: "flare.early_warning",
    NoticeKind.STAND_DOWN: "flare.stand_down",
    NoticeKind.ALERT: "flare.started",
    NoticeKind.UPDATE: "flare.escalated",
    NoticeKind.CORRECTION: "flare.corrected",
    NoticeKind.RETRACTION: "flare.retracted",
    NoticeKind.SUMMARY: "flare.ended",
    NoticeKind.BLACKOUT_OVER: "flare.blackout_over",
    NoticeKind.DIGEST: "flare.digest",
}
_BLACKOUT_OVER_TOPIC = "blackout over"
_EVENT_FIELDS = (
    "id", "start_time", "peak_time", "end_time", "peak_flux", "goes_class", "noaa_ar", "latitude",
    "longitude", "has_gap", "retracted",
)  # fmt: skip


@dataclass
class FlareMessageBuilder:
    situation: FlareSituation
    settings: Settings
    notice: Notice
    _text: FlareText = field(init=False)

    def __post_init__(self) -> None:
        self._text = FlareText(self.situation, self.notice.locations)

    def build_message(self) -> Message:
        notice, now, event = self.notice, self.situation.now, self.notice.main_event
        wording = compose_wording(self._text, notice)
        text = self._render_text(wording.essential_lines, wording.detail_lines)
        # The notification state prevents repeats, so the key need only distinguish variants.
        digest = hashlib.sha256(f"{wording.subject} {text} {notice}".encode()).hexdigest()[:12]
        topic, superseded_topics = self._get_topics()
        return Message(
            key=f"flare {event.id} {notice.kind} {now:%Y-%m-%dT%H:%M:%S} {digest}",
            kind=MessageKind.FLARE_ALERT,
            subject=wording.subject,
            text=text,
            brief=self._render_text(wording.essential_lines, []),
            expires_at=now + _TTL_BY_KIND.get(notice.kind, _DEFAULT_TTL),
            severity=self._get_severity(),
            topic=topic,
            supersedes=frozenset(superseded_topics),
            event_type=_WEBHOOK_TYPES[notice.kind],
            flare_event_id=event.id,
            data=self._build_webhook_data(),
            announcement=self._build_announcement(),
            occurred_at=self._get_occurrence_time(),
        )

    def _render_text(self, essential_lines: list[str], detail_lines: list[str]) -> str:
        return render_template(
            "email/flare.txt",
            essential_lines=essential_lines,
            detail_lines=detail_lines,
            page_url=self._get_page_url(),
        )

    def _get_page_url(self) -> str | None:
        root_url = get_site_root_url(self.settings)
        return root_url and root_url + get_event_page_path(self.notice.main_event.id)

    def _get_severity(self) -> Severity:
        notice = self.notice
        if notice.kind in (NoticeKind.ALERT, NoticeKind.UPDATE, NoticeKind.CORRECTION):
            return Severity.from_flux(self._text.get_alert_flux(notice.main_event))
        if notice.kind == NoticeKind.EARLY_WARNING:
            return Severity.WARNING
        is_blackout_continuing = notice.kind == NoticeKind.SUMMARY and not notice.is_blackout_over
        if notice.kind == NoticeKind.DIGEST or (
            is_blackout_continuing and notice.main_event.peak_flux >= BLACKOUT_FLUX[1]
        ):
            return Severity.NOTICE
        return Severity.RESOLVED

    def _get_topics(self) -> tuple[str | None, set[str]]:
        """Return the message's topic, and the topics of the waiting messages that it replaces."""
        notice = self.notice
        alert_topics = {f"flare {event.id}" for event in notice.events}
        summary_topics = {f"{topic} summary" for topic in alert_topics}
        main_topic = f"flare {notice.main_event.id}"
        match notice.kind:
            case NoticeKind.SUMMARY | NoticeKind.DIGEST:
                topic = f"{main_topic} summary" if len(notice.events) == 1 else None
                return topic, alert_topics | summary_topics
            case NoticeKind.BLACKOUT_OVER:
                return _BLACKOUT_OVER_TOPIC, alert_topics
            case NoticeKind.RETRACTION | NoticeKind.CORRECTION:
                return main_topic, alert_topics | summary_topics
            case NoticeKind.ALERT | NoticeKind.UPDATE:
                # A waiting "Blackout over" has a lower severity, so it would arrive after this.
                return main_topic, alert_topics | {_BLACKOUT_OVER_TOPIC}
        return main_topic, alert_topics

    def _get_occurrence_time(self) -> pd.Timestamp | None:
        notice, situation, event = self.notice, self.situation, self.notice.main_event
        match notice.kind:
            case NoticeKind.ALERT:
                return max(
                    situation.find_crossing_time(event, notice.crossed_flux),
                    situation.find_onset_time(event, notice.min_flux, notice.locations),
                )
            case NoticeKind.UPDATE if not notice.new_locations:
                return event.peak_time
            case NoticeKind.SUMMARY | NoticeKind.DIGEST:
                return notice.events[-1].last_time
            case NoticeKind.BLACKOUT_OVER:
                return situation.blackout_end or situation.observed_at
        return situation.observed_at

    def _build_announcement(self) -> AnnouncementDraft:
        """Word the notice as for a subscriber with no locations and no class."""
        notice, event = self.notice, self.notice.main_event
        is_over = notice.is_blackout_over and self.situation.blackout_end is not None
        public_notice = replace(
            notice, min_flux=0, locations=(), new_locations=frozenset(), is_blackout_over=is_over
        )
        wording = compose_wording(FlareText(self.situation, ()), public_notice)
        # A first alert to one subscriber and an update to another announce the same thing.
        kind = NoticeKind.ALERT if notice.kind == NoticeKind.UPDATE else notice.kind
        key = f"flare {event.id} {kind} {event.goes_class} {event.retracted} {is_over}"
        return AnnouncementDraft(key, wording.subject, "\n".join(wording.essential_lines))

    def _build_webhook_data(self) -> dict[str, Any]:
        notice, situation = self.notice, self.situation
        flux, nowcast = situation.current_flux, situation.nowcast
        event_fields = _get_event_fields(notice.main_event)
        del event_fields["id"]
        return event_fields | {
            "observed_at": situation.observed_at,
            "flux": flux,
            "current_class": flux and format_goes_class(flux),
            "blackout_level": flux and classify_blackout_level(flux),
            "blackout_over": notice.is_blackout_over,
            "nowcast": nowcast and {name: getattr(nowcast, name) for name in PREDICTION_COLUMNS},
            "locations": self._text.impacts,
            "events": [_get_event_fields(event) for event in notice.events],
            "url": self._get_page_url(),
        }


def _get_event_fields(event: FlareEvent) -> dict[str, Any]:
    return {name: getattr(event, name) for name in _EVENT_FIELDS}
