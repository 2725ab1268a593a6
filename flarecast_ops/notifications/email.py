"""Email construction: the stored body, and the complete message for each recipient."""

import quopri
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from functools import lru_cache

from flarecast_ops.notifications.unsubscribe import UnsubscribeInfo

#: Part of the stored format: the outbox can hold bodies that an earlier release encoded.
_TEXT_FOOTER_PLACEHOLDER = "[[text footer]]"
_HTML_FOOTER_PLACEHOLDER = "[[html footer]]"
_FOOTER_STYLE = "font: 12px sans-serif; color: #555; text-align: center"
_TRANSFER_ENCODING = "quoted-printable"
#: Serializes a raw header without refolding it.
_POLICY = SMTP.clone(refold_source="none")


@dataclass(frozen=True)
class EmailHeaders:
    sender: str
    recipient: str
    subject: str
    date: datetime
    message_id: str


def encode_email_body(
    text: str, html: str | None = None, images: Mapping[str, bytes] | None = None
) -> bytes:
    """Encode the MIME body that all recipients share, with placeholders for their footers.

    Args:
        text: The plain-text part.
        html: The HTML alternative, if any.
        images: The PNG images that `html` references, by Content-ID.
    """
    message = EmailMessage(_POLICY)
    message.set_content(f"{text.rstrip()}\n\n{_TEXT_FOOTER_PLACEHOLDER}\n", cte=_TRANSFER_ENCODING)
    if html:
        footer = f'<p style="{_FOOTER_STYLE}">\n{_HTML_FOOTER_PLACEHOLDER}\n</p>'
        prefix, closing_tag, suffix = html.partition("</body>")
        message.add_alternative(
            prefix + footer + closing_tag + suffix, subtype="html", cte=_TRANSFER_ENCODING
        )
    if html_part := message.get_body(("html",)):
        for content_id, image in (images or {}).items():
            filename = f"{content_id.partition('@')[0]}.png"
            html_part.add_related(
                image,
                "image",
                "png",
                cid=f"<{content_id}>",
                filename=filename,
                disposition="inline",
            )
    return message.as_bytes()


def build_email(
    headers: EmailHeaders, encoded_body: bytes, unsubscribe: UnsubscribeInfo | None
) -> bytes:
    """Build the complete message for one recipient.

    Args:
        headers: The recipient's headers.
        encoded_body: The result of `encode_email_body`. A body that release 0.1.0 stored has no
            placeholders, and is sent without a footer.
        unsubscribe: The recipient's footer and `List-Unsubscribe` headers, or None to omit them.
    """
    parsed_headers = {
        "From": headers.sender,
        "To": headers.recipient,
        "Date": headers.date,
        "Auto-Submitted": "auto-generated",
    }
    # The policy's folding would prepend a space to a long subject, and would apply RFC 2047
    # encoding to a long Message-ID or URL, which mail clients do not decode in those headers.
    raw_headers = {
        "Subject": Header(headers.subject, header_name="Subject").encode(),
        "Message-ID": headers.message_id,
        **(unsubscribe.headers if unsubscribe else {}),
    }
    # Each placeholder is on a line of its own, which quoted-printable leaves unchanged. Editing the
    # encoded body avoids parsing and encoding it again for every recipient.
    for placeholder, footer in (
        (_TEXT_FOOTER_PLACEHOLDER, unsubscribe.text if unsubscribe else ""),
        (_HTML_FOOTER_PLACEHOLDER, unsubscribe.html if unsubscribe else ""),
    ):
        encoded_footer = quopri.encodestring(footer.encode()).replace(b"\n", b"\r\n")
        encoded_body = encoded_body.replace(placeholder.encode(), encoded_footer)
    return b"".join(
        [
            *(_encode_header(name, value) for name, value in parsed_headers.items()),
            *(_POLICY.fold_binary(name, value) for name, value in raw_headers.items()),
            encoded_body,  # it starts with its MIME headers
        ]
    )


@lru_cache(maxsize=16)
def _encode_header(name: str, value: str | datetime) -> bytes:
    message = EmailMessage(_POLICY)
    message[name] = value
    return _POLICY.fold_binary(name, message[name])
