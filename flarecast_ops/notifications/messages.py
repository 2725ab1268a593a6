"""Message types, from composition to the outbox."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import numpy as np
from pydantic_core import to_json

from flarecast_ops.core.announcements import Severity
from flarecast_ops.notifications.email import encode_email_body


class DeliveryState(StrEnum):
    WAITING = "waiting"
    SENT = "sent"
    REFUSED = "refused"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"


class MessageKind(StrEnum):
    BULLETIN = "bulletin"
    CORRECTION = "correction"
    FORECAST_ALERT = "alert"
    FLARE_ALERT = "flare"
    UNHEALTHY = "unhealthy"
    RECOVERED = "recovered"
    DRIFT = "drift"


BULLETIN_KINDS = frozenset({MessageKind.BULLETIN, MessageKind.CORRECTION})
ALL_KINDS = frozenset(MessageKind)
ALERT_KINDS = ALL_KINDS - BULLETIN_KINDS
OPERATOR_KINDS = frozenset({MessageKind.UNHEALTHY, MessageKind.RECOVERED, MessageKind.DRIFT})


@dataclass(frozen=True)
class AnnouncementDraft:
    """The public wording of a message. It must not depend on any subscriber's options."""

    #: The variants of a message share this key, and only the first is recorded.
    key: str
    subject: str
    text: str


@dataclass(frozen=True)
class MessageContent:
    """An encoded message, stored once for all of its recipients."""

    key: str
    kind: MessageKind
    subject: str
    #: The MIME body, for email.
    mime: bytes
    #: The plain-text body, for channels.
    brief: str
    created_at: datetime
    expires_at: datetime
    severity: Severity
    event_type: str
    #: The JSON fields of the webhook event.
    data: Mapping[str, Any]
    #: Assigned when the message is stored.
    sequence: int = 0


@dataclass(frozen=True)
class EncodedMessage(MessageContent):
    """The content, with the `Message` whose other fields control how it is enqueued."""

    source: "Message" = field(kw_only=True)


@dataclass(frozen=True)
class OutboxEntry:
    """The delivery of one message to one recipient."""

    address: str
    message_id: str


@dataclass(frozen=True)
class ChannelEndpoint:
    """The URL of a channel and, for a structured webhook, its signing secret. Both are secrets."""

    url: str = field(repr=False)
    secret: str | None = field(default=None, repr=False)


QueuedMessage = tuple[OutboxEntry, MessageContent]


@dataclass(frozen=True)
class Message:
    """A rendered message, before it is encoded for the outbox."""

    #: The idempotency key: a recipient receives at most one message for each key.
    key: str
    kind: MessageKind
    subject: str
    text: str
    expires_at: datetime
    html: str | None = None
    #: The PNG images that `html` references, by Content-ID.
    images: dict[str, bytes] = field(default_factory=dict)
    #: A shorter body for channels. The default is `text`.
    brief: str | None = None
    #: The outbox sends the most severe message first, and among equals the newest.
    severity: Severity = Severity.INFO
    topic: str | None = None
    #: Each recipient's waiting messages with one of these topics are dropped.
    supersedes: frozenset[str] = frozenset()
    #: The type of the webhook event, such as "flare.started". The default is `kind`.
    event_type: str | None = None
    flare_event_id: int | None = None
    #: The fields of the webhook event. They may include datetimes, dataclasses and NumPy scalars.
    data: Mapping[str, Any] = field(default_factory=dict)
    announcement: AnnouncementDraft | None = None
    #: When the reported event occurred. The message is dropped if a restore has followed it.
    occurred_at: datetime | None = None

    def encode_content(self, now: datetime, *, simulated: bool) -> EncodedMessage:
        """Encode the message for storage. If `simulated`, label it accordingly."""
        data = {"event_id": self.flare_event_id, "simulated": simulated, **self.data}
        return EncodedMessage(
            key=self.key,
            kind=self.kind,
            subject=label_subject(self.subject, simulated=simulated),
            mime=encode_email_body(self.text, self.html, self.images),
            brief=(self.brief or self.text).strip(),
            created_at=now,
            expires_at=self.expires_at,
            severity=self.severity,
            event_type=self.event_type or str(self.kind),
            data=json.loads(to_json(data, inf_nan_mode="null", fallback=np.generic.item)),
            source=self,
        )


def label_subject(subject: str, *, simulated: bool) -> str:
    return f"[SIMULATED] {subject}" if simulated else subject
