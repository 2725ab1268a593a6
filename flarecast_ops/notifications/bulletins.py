"""Rendering and enqueueing of the daily bulletin email and its correction."""

import re
from dataclasses import dataclass, replace
from datetime import date

import css_inline
import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun, InputSource
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.forecasting.repository import find_forecast_run
from flarecast_ops.notifications.message_text import (
    build_forecast_fields,
    get_site_root_url,
    render_forecast_brief,
)
from flarecast_ops.notifications.messages import AnnouncementDraft, Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message, is_before_restore, is_deliverable
from flarecast_ops.notifications.repository.outbox import has_message, load_recipients
from flarecast_ops.notifications.repository.subscribers import load_subscribers
from flarecast_ops.settings import Settings
from flarecast_ops.site.bulletin import build_bulletin
from flarecast_ops.site.disk_image import render_disk_png
from flarecast_ops.site.narrative import format_headline
from flarecast_ops.site.templating import render_site_template

#: The Content-ID by which the HTML references the chart.
CHART_CONTENT_ID = "disk@flarecast-ops"
#: Gmail clips HTML above 102 kB. The text part and the site list every region.
_MAX_HTML_REGIONS = 20


@dataclass(frozen=True)
class BulletinEmail:
    subject: str
    text: str
    html: str
    chart: bytes


def render_bulletin_email(
    database: Database,
    session: Session,
    forecast: ForecastRun,
    site_url: str | None,
    now: pd.Timestamp,
) -> BulletinEmail:
    """Render the bulletin of a daily run, or of a later run that corrects it.

    The bulletin of a past day is labeled as past. The unsubscribe footer is added at delivery.
    """
    bulletin = build_bulletin(database, session, forecast, now)
    is_past = now >= bulletin.day + DAY
    linker = bulletin.create_linker(f"{site_url.rstrip('/')}/" if site_url else None)
    text, html = (
        render_site_template(
            template,
            linker,
            simulated=database.simulated,
            bulletin=bulletin,
            is_past=is_past,
            chart=f"cid:{CHART_CONTENT_ID}",
            max_regions=_MAX_HTML_REGIONS,
        )
        for template in ("email/bulletin.txt", "email/bulletin.html")
    )
    headline, day = format_headline(forecast), f"{bulletin.day:%Y-%m-%d}"
    return BulletinEmail(
        subject=f"Past forecast for {day}. {headline}" if is_past else f"{headline} ({day})",
        text=text,
        html=css_inline.inline(html),
        chart=render_disk_png(bulletin.disk_layout, simulated=database.simulated),
    )


def build_bulletin_key(day: date) -> str:
    return f"bulletin {day:%Y-%m-%d}"


def is_bulletin_due(database: Database, settings: Settings, day: pd.Timestamp) -> bool:
    """Return True if the bulletin of `day` has recipients and has not been enqueued.

    On the day of a restore it is never due, because it may have been sent after the backup.
    """
    with database.read_transaction() as session:
        if is_before_restore(session, day, now=day + DAY):
            return False
        has_recipients = bool(_load_bulletin_recipients(session, settings))
        return has_recipients and not has_message(session, build_bulletin_key(day))


def enqueue_bulletin(
    database: Database, settings: Settings, forecast: ForecastRun, now: pd.Timestamp
) -> None:
    """Enqueue the bulletin of a daily run for each subscriber who has not received it."""
    key = build_bulletin_key(forecast.as_of)
    with database.read_transaction() as session:
        if not _load_bulletin_recipients(session, settings):
            return
        message = _build_message(database, session, settings, forecast, key, now)
    content = message.encode_content(now, simulated=database.simulated)
    with database.write_transaction("queue") as session:
        enqueue_message(session, settings, content, _load_bulletin_recipients(session, settings))


def enqueue_correction(
    database: Database, settings: Settings, forecast: ForecastRun, now: pd.Timestamp
) -> None:
    """Enqueue `forecast` as a correction, if it has inputs that the day's bulletin lacked.

    Each recipient of the bulletin receives at most one correction a day.
    """
    day = forecast.as_of.floor("D")
    key = f"correction {day:%Y-%m-%d}"
    if forecast.mode != "live" or now >= day + DAY:
        return
    with database.read_transaction() as session:
        if not _load_correction_recipients(session, settings, day, key):
            return
        original = find_forecast_run(session, day, now)
        if original is None or not (recovered_inputs := _find_recovered_inputs(original, forecast)):
            return
        message = _build_message(database, session, settings, forecast, key, now)
    correction = _convert_to_correction(message, recovered_inputs, day)
    content = correction.encode_content(now, simulated=database.simulated)
    with database.write_transaction("queue") as session:
        recipients = _load_correction_recipients(session, settings, day, key)
        enqueue_message(session, settings, content, recipients)


def _load_bulletin_recipients(session: Session, settings: Settings) -> set[str]:
    return {
        subscriber.address
        for subscriber in load_subscribers(session)
        if subscriber.daily and is_deliverable(settings, subscriber.address)
    }


def _load_correction_recipients(
    session: Session, settings: Settings, day: pd.Timestamp, correction_key: str
) -> set[str]:
    bulletin_recipients = load_recipients(session, build_bulletin_key(day))
    uncorrected = bulletin_recipients - load_recipients(session, correction_key)
    return uncorrected and uncorrected & _load_bulletin_recipients(session, settings)


def _find_recovered_inputs(original: ForecastRun, update: ForecastRun) -> list[InputSource]:
    """Return the inputs that `update` has recovered, or none if they justify no correction.

    While a required input is still missing, an optional one does not use up the day's correction.
    """
    recovered = [
        source for source in original.missing_inputs if source not in update.missing_inputs
    ]
    missing_required = set(update.missing_required_inputs)
    if not missing_required <= set(original.missing_required_inputs):
        return []
    if missing_required and not any(source.is_required for source in recovered):
        return []
    return recovered


def _build_message(
    database: Database,
    session: Session,
    settings: Settings,
    forecast: ForecastRun,
    key: str,
    now: pd.Timestamp,
) -> Message:
    """Build a bulletin that expires at the end of its day or, for a past day, a day after `now`."""
    email = render_bulletin_email(database, session, forecast, get_site_root_url(settings), now)
    end_of_day = forecast.as_of.floor("D") + DAY
    brief = render_forecast_brief(settings, forecast)
    return Message(
        key,
        MessageKind.BULLETIN,
        email.subject,
        email.text,
        expires_at=end_of_day if now < end_of_day else now + DAY,
        html=email.html,
        images={CHART_CONTENT_ID: email.chart},
        brief=brief,
        topic=key,
        event_type="bulletin.issued",
        data=build_forecast_fields(settings, forecast),
        announcement=AnnouncementDraft(key, email.subject, brief),
    )


def _convert_to_correction(
    message: Message, recovered_inputs: list[InputSource], day: pd.Timestamp
) -> Message:
    input_labels = " and the ".join(source.label for source in recovered_inputs)
    note = f"This replaces today's bulletin, which was made without the {input_labels}."
    subject, brief = f"Correction: {message.subject}", f"{note}\n\n{message.brief}"
    return replace(
        message,
        kind=MessageKind.CORRECTION,
        subject=subject,
        text=f"{note}\n\n{message.text}",
        html=re.sub(r"<body[^>]*>", rf"\g<0><p><b>{note}</b></p>", message.html or "", count=1),
        brief=brief,
        supersedes=frozenset({build_bulletin_key(day)}),
        event_type="bulletin.corrected",
        announcement=AnnouncementDraft(message.key, subject, brief),
        occurred_at=day,
    )
