"""Signed unsubscribe tokens, and each email's unsubscribe footer and headers."""

from dataclasses import dataclass
from email.utils import parseaddr
from html import escape
from urllib.parse import quote

from itsdangerous import BadData, URLSafeSerializer

from flarecast_ops.settings import Settings

UNSUBSCRIBE_PATH = "/unsubscribe"


@dataclass(frozen=True)
class UnsubscribeInfo:
    """One recipient's unsubscribe footer, as plain text and as HTML, and their headers."""

    text: str
    html: str
    #: These must be sent unfolded and unencoded.
    headers: dict[str, str]


def _create_serializer(signing_key: str) -> URLSafeSerializer:
    return URLSafeSerializer(signing_key, salt="unsubscribe")


def create_unsubscribe_token(address: str, signing_key: str) -> str:
    return _create_serializer(signing_key).dumps(address)


def verify_unsubscribe_token(token: str, signing_key: str) -> str | None:
    """Return the address in `token`, or None if its signature is invalid."""
    try:
        return _create_serializer(signing_key).loads(token)
    except BadData:
        return None


def build_unsubscribe_info(settings: Settings, address: str, signing_key: str) -> UnsubscribeInfo:
    """Build a one-click link if `settings.web_url` is set, and otherwise name a contact address."""
    if settings.web_url:
        base_url = quote(settings.web_url.rstrip("/"), safe="%/:[]")
        url = f"{base_url}{UNSUBSCRIBE_PATH}/{create_unsubscribe_token(address, signing_key)}"
        return UnsubscribeInfo(
            text=f"To stop these messages: {url}",
            html=f'<a href="{escape(url)}">Stop these messages</a>',
            headers={
                "List-Unsubscribe": f"<{url}>",
                "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
            },
        )
    contact = parseaddr(settings.operator_email or settings.mail_from or "")[1]
    url = f"mailto:{quote(contact, '@')}?subject={quote(f'Please unsubscribe {address}')}"
    text = f"To stop these messages, ask {contact}."
    return UnsubscribeInfo(text=text, html=escape(text), headers={"List-Unsubscribe": f"<{url}>"})
