"""Delivery to Slack, Teams, ntfy, webhooks and other services, through Apprise.

A channel's URL is a secret. Apprise's logs and exceptions can contain it, so none is propagated.
"""

import logging
import re
import secrets
import threading
import time
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

from flarecast_ops.core.announcements import Severity
from flarecast_ops.errors import UsageError
from flarecast_ops.notifications.attempts import DeliveryFailure
from flarecast_ops.notifications.messages import ChannelEndpoint, MessageContent
from flarecast_ops.notifications.webhooks import is_webhook_url, send_webhook

_READ_TIMEOUT_SECONDS = 30.0
#: Apprise's notification type for each severity below R3. From R3 it is "failure".
_NOTIFY_TYPES = {
    Severity.INFO: "info",
    Severity.RESOLVED: "success",
    Severity.NOTICE: "info",
    Severity.WARNING: "warning",
    Severity.R1: "warning",
    Severity.R2: "warning",
}
#: Apprise sends through these libraries, which log URLs.
_LIBRARY_LOGGERS = ("urllib3", "requests_oauthlib", "oauthlib")
_LOAD_LOCK = threading.Lock()


def load_apprise() -> ModuleType:
    """Import Apprise and suppress its logging. The import is lazy: it costs 0.4 s and 30 MB."""
    with _LOAD_LOCK:
        return _import_apprise()


@cache
def _import_apprise() -> ModuleType:
    import apprise

    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # Warnings must still reach the delivery result, from which the HTTP status is extracted.
    logger = logging.getLogger("apprise")
    logger.setLevel(logging.WARNING)
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
    apprise.Apprise.instantiate("json://localhost")  # Parsing the first URL loads every plugin.
    return apprise


def _instantiate_plugin(url: str) -> Any:
    apprise, plugin = load_apprise(), None
    # With a service timeout, Apprise sends from one small thread pool, which hung channels can fill.
    asset = apprise.AppriseAsset(service_timeout=0)
    with suppress(Exception):  # Some plugins' parsers raise exceptions that contain the URL.
        plugin = apprise.Apprise.instantiate(url, asset=asset) if url.isprintable() else None
    if plugin is None:
        raise UsageError(
            "Invalid Apprise URL (redacted, because it may contain a secret). Expected a URL such "
            "as slack://…, ntfys://… or, for a JSON webhook, jsons://HOST/PATH."
        )
    return plugin


def generate_channel_name(url: str) -> str:
    """Generate a public name, such as slack-3fa9c2, that reveals only the service of `url`."""
    service_name = "webhook" if is_webhook_url(url) else str(_instantiate_plugin(url).service_name)
    slug = re.sub(r"[^a-z0-9]+", "-", service_name.lower()).strip("-")
    return f"{slug}-{secrets.token_hex(3)}"


def send_to_channel(
    endpoint: ChannelEndpoint, content: MessageContent, message_id: str
) -> DeliveryFailure | None:
    """Send one message, as a signed event or through Apprise, and return the failure if any.

    Raises:
        UsageError: If the URL is invalid.
    """
    if endpoint.secret:
        return send_webhook(endpoint.url, endpoint.secret, content, message_id)
    apprise, plugin = load_apprise(), _instantiate_plugin(endpoint.url)
    # Apprise's default of 4 s would report a slow success as a failure, and the retry would repeat it.
    plugin.socket_read_timeout = max(plugin.socket_read_timeout, _READ_TIMEOUT_SECONDS)
    if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
        plugin.overflow_mode = apprise.OverflowMode.TRUNCATE
    started_at = time.monotonic()
    result = apprise.Apprise(plugin).notify(
        title=content.subject,
        body=content.brief or content.subject,
        body_format="text",
        notify_type=apprise.NotifyType(_NOTIFY_TYPES.get(content.severity, "failure")),
    )
    with result:
        if result:
            return None
        log_text = " ".join(entry.message for entry in result.logs())
    # Apprise exposes the status only in its log. Without one, the message is retried.
    if status := re.search(r"error=(\d{3})\b", log_text):
        return DeliveryFailure.from_http_status(int(status[1]))
    return DeliveryFailure(
        "The channel's service was unreachable, or rejected the message.",
        is_unresponsive=time.monotonic() - started_at >= _READ_TIMEOUT_SECONDS,
    )
