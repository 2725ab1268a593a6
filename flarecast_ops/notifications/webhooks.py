"""Structured events for `webhook+https://` targets, signed as Standard Webhooks specifies."""

import asyncio
import base64
import hashlib
import json
import secrets
from datetime import UTC

import httpx
from standardwebhooks import Webhook

from flarecast_ops.core.time import get_current_time
from flarecast_ops.errors import UsageError
from flarecast_ops.notifications.attempts import DeliveryFailure
from flarecast_ops.notifications.messages import ChannelEndpoint, MessageContent
from flarecast_ops.notifications.smtp import is_loopback
from flarecast_ops.sources.http import get_ssl_context

_URL_PREFIX = "webhook+"
#: For the whole request, up to the response headers.
_TIMEOUT_SECONDS = 30.0
_SECRET_BYTE_COUNT = 32


def is_webhook_url(target: str) -> bool:
    return target.lower().startswith(_URL_PREFIX) and "://" in target


def create_webhook_endpoint(target: str) -> ChannelEndpoint:
    """Validate `target`, and generate its signing secret.

    Raises:
        UsageError: If `target` is malformed, or uses HTTP for a host other than loopback.
    """
    _parse_url(target)
    key = base64.b64encode(secrets.token_bytes(_SECRET_BYTE_COUNT)).decode()
    return ChannelEndpoint(target, f"whsec_{key}")


def _parse_url(target: str) -> httpx.URL:
    try:
        url = httpx.URL(target[len(_URL_PREFIX) :])
        is_encrypted_or_local = url.scheme == "https" or (
            url.scheme == "http" and is_loopback(url.host)
        )
        has_valid_port = url.port is None or 0 < url.port < 2**16
        if is_encrypted_or_local and url.host and has_valid_port and " " not in target:
            return url
    except (httpx.InvalidURL, ValueError):  # Their messages can contain the URL.
        pass
    raise UsageError(
        "Invalid webhook URL (redacted, because it may contain a secret). Expected "
        "webhook+https://HOST/PATH, or webhook+http:// with a loopback host."
    )


def send_webhook(
    url: str, secret: str, content: MessageContent, message_id: str
) -> DeliveryFailure | None:
    """Post one event, and return the failure unless the response status is 2xx.

    The body and the `webhook-id` header are the same for each attempt with `message_id`.
    """
    body = _serialize_event(content)
    webhook_id = f"msg_{hashlib.sha256(message_id.encode()).hexdigest()[:32]}"
    signed_at = get_current_time()  # The receiver compares it with its own system clock.
    headers = {
        "content-type": "application/json",
        "user-agent": "flarecast-ops",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(signed_at.timestamp())),
        "webhook-signature": Webhook(secret).sign(webhook_id, signed_at, body),
    }
    try:
        status = asyncio.run(_post_event(_parse_url(url), headers, body))
    except TimeoutError:
        error = f"The webhook did not respond within {_TIMEOUT_SECONDS:g} s."
        return DeliveryFailure(error, is_unresponsive=True)
    except (httpx.HTTPError, OSError) as cause:  # Its message can contain the host name.
        return DeliveryFailure(f"The webhook request failed with {type(cause).__name__}.")
    return None if httpx.codes.is_success(status) else DeliveryFailure.from_http_status(status)


def _serialize_event(content: MessageContent) -> str:
    return json.dumps(
        {
            "type": content.event_type,
            "timestamp": f"{content.created_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "data": {
                **content.data,
                "sequence": content.sequence,
                "severity": content.severity.label,
                "subject": content.subject,
                "text": content.brief,
            },
        }
    )


async def _post_event(url: httpx.URL, headers: dict[str, str], body: str) -> int:
    """Return the response status, without following a redirect or reading the response body.

    This is asynchronous because httpx's own timeouts apply to each read, not to the request.
    """
    async with (
        asyncio.timeout(_TIMEOUT_SECONDS),
        httpx.AsyncClient(
            verify=get_ssl_context(), timeout=None, trust_env=not is_loopback(url.host)
        ) as client,
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response.status_code
