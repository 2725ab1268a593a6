"""The subject and lines of each kind of flare message. Each stands alone, since it may supersede others."""

from collections.abc import Callable
from dataclasses import dataclass

from flarecast_ops.core.solar import BLACKOUT_FLUX, classify_blackout_level
from flarecast_ops.core.text import (
    format_count,
    format_goes_class,
    format_percent,
    format_short_goes_class,
    format_utc_time,
)
from flarecast_ops.notifications.flare_policy import Notice, NoticeKind
from flarecast_ops.notifications.flare_text import (
    EFFECTS_BY_BLACKOUT_LEVEL,
    FlareText,
    format_level_suffix,
    format_names,
)
from flarecast_ops.observations.flare_events import EndReason

_GAP_LINE = "Some minutes of the flux are missing, so the true peak may have been higher."


@dataclass
class Wording:
    subject: str
    #: Channels get only these. They come first, in descending order of importance.
    essential_lines: list[str]
    detail_lines: list[str]


def compose_wording(text: FlareText, notice: Notice) -> Wording:
    """Word `notice`. If its `min_flux` is 0, the wording names no subscriber's class."""
    return _COMPOSERS[notice.kind](text, notice)


def _select_lines(*lines: object) -> list[str]:
    """Keep the non-empty strings, so that `condition and text` gives an optional line."""
    return [line for line in lines if isinstance(line, str) and line]


def _describe_blackout(text: FlareText) -> list[str]:
    """Describe where a blackout in progress is, until when, and what to do."""
    return _select_lines(*text.describe_impact(), text.describe_duration(), text.describe_action())


def _format_duration_suffix(text: FlareText) -> str:
    times = text.recovery_times
    return f", until about {text.format_predicted_time(times[1])} UTC" if times else ""


def _compose_alert(text: FlareText, notice: Notice) -> Wording:
    situation, event = text.situation, notice.main_event
    flux = text.get_alert_flux(event)
    is_current = event.is_open and text.is_rising
    predicted_class = format_goes_class(text.predicted_peak_flux or event.peak_flux)
    peak_suffix = (
        f", likely peak {predicted_class}"
        if is_current and predicted_class != event.goes_class
        else ""
    )
    is_same_peak = notice.kind == NoticeKind.UPDATE and notice.announced_flux is None
    if is_same_peak or not event.is_open:
        names = sorted(notice.new_locations) or text.affected_names
        title = f"Blackout reaches {format_names(names)}" if names else "Blackout in progress"
        state = f"{format_goes_class(situation.current_flux or flux)} now"
        state += format_level_suffix(situation.current_flux or flux)
    else:
        title = "Flare in progress"
        if notice.kind == NoticeKind.UPDATE:
            title = "Flare still rising" if is_current else "Flare peaked"
        state = (
            f"{event.goes_class} at {text.format_time(event.peak_time)} UTC{peak_suffix}"
            f"{format_level_suffix(flux)}{text.format_area() if flux >= BLACKOUT_FLUX[1] else ''}"
        )
    previous_peak = situation.find_previous_peak(event)
    crossed_at = situation.find_crossing_time(event, notice.crossed_flux)
    return Wording(
        f"{title}: {state}{_format_duration_suffix(text)}",
        [
            text.describe_flux(),
            text.describe_peak(event),
            *_describe_blackout(text),
            text.describe_source(event),
        ],
        _select_lines(
            f"It passed {format_short_goes_class(notice.crossed_flux)} at "
            f"{text.format_time(crossed_at)} UTC.",
            previous_peak
            and f"This is a new peak, after the {previous_peak.goes_class} at "
            f"{text.format_time(previous_peak.peak_time)} UTC.",
            EFFECTS_BY_BLACKOUT_LEVEL.get(classify_blackout_level(flux)),
            event.has_gap and _GAP_LINE,
            situation.nowcast and situation.nowcast.notice,
        ),
    )


def _compose_early_warning(text: FlareText, notice: Notice) -> Wording:
    event, nowcast = notice.main_event, text.situation.nowcast
    current_class = format_goes_class(text.situation.current_flux or event.peak_flux)
    area = text.format_area()
    outlook, chance_line = "a larger flare is likely", None
    if notice.min_flux:
        chance = format_percent(text.situation.get_probability(notice.min_flux))
        outlook = f"{chance} chance of {format_short_goes_class(notice.min_flux)} within 30 min"
        chance_line = "An alert or a stand-down will follow."
    return Wording(
        f"Early warning: {outlook}, now {current_class}" + (area and f". Would affect HF{area}"),
        [
            text.describe_flux(),
            text.describe_peak(event),
            *_describe_blackout(text),
            text.describe_source(event),
        ],
        _select_lines(chance_line, nowcast and nowcast.notice),
    )


def _compose_stand_down(text: FlareText, notice: Notice) -> Wording:
    event = notice.main_event
    if event.retracted:
        outcome = "the rise was a fault in the data"
    elif event.peak_flux >= notice.min_flux > 0:
        outcome = f"the {event.goes_class} flare did not affect your locations"
    else:
        outcome = f"the flare reached {event.goes_class}"
        if notice.min_flux:
            outcome += f", and {format_short_goes_class(notice.min_flux)} is no longer expected"
    is_blackout = (text.situation.current_flux or 0) >= BLACKOUT_FLUX[1]
    return Wording(
        f"Stand-down: {outcome}",
        [
            "The early warning is cancelled.",
            text.describe_flux(),
            *(text.describe_impact() if is_blackout else []),
        ],
        [],
    )


def _compose_correction(text: FlareText, notice: Notice) -> Wording:
    """Word a correction or a retraction."""
    event = notice.main_event
    announced = f"{format_goes_class(notice.announced_flux or event.peak_flux)} flare"
    if event.retracted:
        outcome = f"the {announced} of {text.format_time(event.peak_time)} UTC was false"
    else:
        outcome = f"not an {announced}, but {event.goes_class}".replace("an C", "a C")
        outcome += f" at {text.format_time(event.peak_time)} UTC"
    title = (
        "Flare alert retracted" if notice.kind == NoticeKind.RETRACTION else "Flare alert corrected"
    )
    is_blackout = (text.situation.current_flux or 0) >= BLACKOUT_FLUX[1]
    return Wording(
        f"{title}: {outcome}",
        [
            "Later readings show that the alert rested on faulty data. Disregard it.",
            text.describe_flux(),
            *(_describe_blackout(text) if is_blackout else []),
        ],
        [],
    )


def _describe_aftermath(text: FlareText, notice: Notice) -> list[str]:
    """Describe the flux after an event, and the blackout or its end."""
    situation, lines = text.situation, [text.describe_flux()]
    if notice.is_blackout_over and situation.blackout_end is not None:
        lines.append(
            f"Blackout over: below M1 since {text.format_time(situation.blackout_end)} UTC."
        )
    elif notice.is_blackout_over:
        lines.append("The blackout continues elsewhere on the sunlit side.")
    elif (situation.current_flux or 0) >= BLACKOUT_FLUX[1]:
        return [*lines, *_describe_blackout(text)]
    if text.locations and situation.current_flux:
        lines += text.describe_impact()
    if notice.is_blackout_over and situation.current_flux:
        action = text.describe_action() if text.unrecovered_names else None
        lines.append(action or "Do: return to your usual frequencies.")
    return lines


def _compose_summary(text: FlareText, notice: Notice) -> Wording:
    event, last_event, flux = notice.main_event, notice.events[-1], text.situation.current_flux
    is_end_seen = last_event.end_reason in (EndReason.DECAYED, EndReason.SUPERSEDED)
    subject = (
        f"Flare {'ended' if is_end_seen else 'summary'}: {event.goes_class} at "
        f"{text.format_time(event.peak_time)} UTC"
        + (f", region {event.noaa_ar}" if event.noaa_ar else "")
    )
    if notice.is_blackout_over:
        subject += ". Blackout over"
    elif flux and flux >= BLACKOUT_FLUX[1]:
        subject += f". Still {format_goes_class(flux)}{format_level_suffix(flux)}"
        subject += _format_duration_suffix(text)
    end_text = text.format_time(last_event.last_time)
    return Wording(
        subject,
        [
            f"Peak: {event.goes_class} at {format_utc_time(event.peak_time)}"
            f"{format_level_suffix(event.peak_flux)}.",
            *_describe_aftermath(text, notice),
            text.describe_source(event),
        ],
        _select_lines(
            *(f"Also: {text.describe_event(other)}" for other in notice.events if other != event),
            last_event.end_reason == EndReason.DECAYED
            and f"The flux had fallen halfway back at {end_text} UTC.",
            not is_end_seen
            and f"Its end was not seen: by {end_text} UTC it had not fallen halfway back.",
            event.has_gap and _GAP_LINE,
        ),
    )


def _compose_blackout_over(text: FlareText, notice: Notice) -> Wording:
    situation, event = text.situation, notice.main_event
    if situation.blackout_end is not None:
        title = f"Blackout over: below M1 since {text.format_time(situation.blackout_end)} UTC"
        if text.unrecovered_names:
            title += f", low HF still weak at {format_names(text.unrecovered_names)}"
    elif notice.locations:
        title = f"Blackout over at {format_names([each.name for each in notice.locations])}"
    else:
        title = "Blackout over in some areas"
    return Wording(
        f"{title}, after the {event.goes_class} flare",
        [
            *_describe_aftermath(text, notice),
            *(f"Flare: {text.describe_event(each)}." for each in notice.events),
        ],
        [],
    )


def _compose_digest(text: FlareText, notice: Notice) -> Wording:
    event = notice.main_event
    class_text = (
        f" of {format_short_goes_class(notice.min_flux)} or above" if notice.min_flux else ""
    )
    return Wording(
        f"Flare digest: {format_count(len(notice.events), 'flare')}{class_text}, up to "
        f"{event.goes_class} at {format_utc_time(event.peak_time)}",
        [*_describe_aftermath(text, notice), *map(text.describe_event, notice.events)],
        [
            "These flares have ended. They came between two checks of the flux, or their data was late."
        ],
    )


_COMPOSERS: dict[NoticeKind, Callable[[FlareText, Notice], Wording]] = {
    NoticeKind.EARLY_WARNING: _compose_early_warning,
    NoticeKind.STAND_DOWN: _compose_stand_down,
    NoticeKind.ALERT: _compose_alert,
    NoticeKind.UPDATE: _compose_alert,
    NoticeKind.CORRECTION: _compose_correction,
    NoticeKind.RETRACTION: _compose_correction,
    NoticeKind.SUMMARY: _compose_summary,
    NoticeKind.BLACKOUT_OVER: _compose_blackout_over,
    NoticeKind.DIGEST: _compose_digest,
}
