"""The HTTP client shared by all feeds, with a total deadline, a size limit and retries."""

import json
import logging
import ssl
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Self, TypeVar

import anyio
import anyio.from_thread
import httpx
import pandas as pd
import tenacity

from flarecast_ops.core.time import to_utc
from flarecast_ops.errors import UnavailableError

T = TypeVar("T")
logger = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs URLs with their passwords
_USER_AGENT = f"flarecast-ops/{version('flarecast-ops')}"
_RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_MAX_REDIRECTS = 10
#: A parsed `{}` takes 25 times its size in memory, so the size limit also bounds their number.
_MIN_BYTES_PER_JSON_CONTAINER = 64


class NotFoundError(UnavailableError):
    """The server returned HTTP 404."""


class ContentUnchangedError(Exception):
    """The server returned HTTP 304, or the client's `is_unchanged` predicate matched the body."""


class TransientError(UnavailableError):
    """A failure that may succeed on retry."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


@dataclass(frozen=True)
class RetryPolicy:
    #: The total for one request, including its retries.
    timeout_seconds: float = 20
    max_bytes: int = 64 * 2**20
    max_attempts: int = 3
    initial_backoff_seconds: float = 1


@dataclass(frozen=True)
class CacheValidators:
    """A response's `ETag` and `Last-Modified` headers, for a later conditional request."""

    etag: str | None = None
    last_modified: str | None = None

    def to_request_headers(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value and value.isascii()}


@dataclass(frozen=True)
class HttpResponse:
    #: Without credentials or query string.
    url: str
    body: bytes
    #: From the `Date` and `Age` headers; None if `Date` is missing or invalid.
    server_time: pd.Timestamp | None
    validators: CacheValidators = CacheValidators()


@cache
def get_ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class HttpClient:
    """An HTTP client for one fetch of one feed. Use it as a context manager.

    Its methods block, and may be called from several threads. Requests run on an event loop in the
    background, because only cancellation bounds a server that trickles its headers.

    Args:
        retry_policy: The limits that apply to each request.
        is_unchanged: Called with each successful response body. If it returns True, the request
            raises ContentUnchangedError.
    """

    def __init__(
        self, retry_policy: RetryPolicy, is_unchanged: Callable[[bytes], bool] | None = None
    ) -> None:
        self.retry_policy = retry_policy
        self.last_response: HttpResponse | None = None
        #: The redacted URL of the last request, even if it had no response.
        self.last_url: str | None = None
        self._is_unchanged = is_unchanged
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        client = httpx.AsyncClient(
            verify=get_ssl_context(),
            headers={"User-Agent": _USER_AGENT, "Accept-Encoding": "gzip"},
            timeout=None,
        )
        self._portal = self._exit_stack.enter_context(anyio.from_thread.start_blocking_portal())
        self._client = self._exit_stack.enter_context(
            self._portal.wrap_async_context_manager(client)
        )
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.__exit__(*exception_info)

    def get_text(self, url: str) -> str:
        return self._get_with_retries(
            url, lambda body: body.decode(errors="replace"), self.retry_policy.max_bytes, {}
        )

    def get_json(
        self,
        url: str,
        encoding: str = "utf-8",
        *,
        max_bytes: int | None = None,
        validators: CacheValidators | None = None,
    ) -> Any:
        """Fetch and decode a JSON document.

        Invalid JSON is retried, because SWPC's files can be read while they are being written.

        Args:
            url: The document's URL.
            encoding: Its character encoding.
            max_bytes: Its size limit after decompression, if that is below the retry policy's.
            validators: Those of an earlier response. If they match, ContentUnchangedError is raised.
        """
        size_limit = min(max_bytes or self.retry_policy.max_bytes, self.retry_policy.max_bytes)
        container_limit = max(size_limit // _MIN_BYTES_PER_JSON_CONTAINER, 100)

        def parse_json(body: bytes) -> Any:
            if body.count(b"{") + body.count(b"[") > container_limit:
                raise UnavailableError(
                    f"{redact_url(url)}: the response exceeds {container_limit:,} objects and arrays"
                )
            try:
                return json.loads(body.decode(encoding, errors="replace"))
            except (ValueError, RecursionError) as error:
                message = f"{redact_url(url)}: the response is not valid JSON ({error})"
                raise TransientError(message) from None

        headers = validators.to_request_headers() if validators else {}
        return self._get_with_retries(url, parse_json, size_limit, headers)

    def _get_with_retries(
        self, url: str, parse_body: Callable[[bytes], T], max_bytes: int, headers: dict[str, str]
    ) -> T:
        policy = self.retry_policy
        deadline = time.monotonic() + policy.timeout_seconds
        backoff = tenacity.wait_exponential(policy.initial_backoff_seconds)

        def compute_delay_seconds(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            retry_after = error.retry_after_seconds if isinstance(error, TransientError) else 0
            return max(backoff(state), retry_after)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=compute_delay_seconds,
            stop=tenacity.stop_after_attempt(policy.max_attempts)
            | tenacity.stop_before_delay(policy.timeout_seconds),
            reraise=True,
        )
        request = self._client.build_request("GET", url, headers=headers)
        return retrying(lambda: parse_body(self._send_request(request, max_bytes, deadline)))

    def _send_request(self, request: httpx.Request, max_bytes: int, deadline: float) -> bytes:
        self.last_url = redacted_url = redact_url(str(request.url))
        try:
            timeout_seconds = deadline - time.monotonic()
            response, body = self._portal.call(
                self._fetch_response, request, max_bytes, timeout_seconds
            )
        except TimeoutError:
            message = f"{redacted_url}: timed out after {self.retry_policy.timeout_seconds:g} s"
            raise TransientError(message) from None
        except (httpx.HTTPError, ssl.SSLError, zlib.error) as error:
            raise TransientError(f"{redacted_url}: {str(error) or type(error).__name__}") from None
        except UnavailableError as error:
            raise UnavailableError(f"{redacted_url}: {error}") from None
        validators = CacheValidators(*map(response.headers.get, ("ETag", "Last-Modified")))
        server_time = _parse_server_time(response.headers)
        self.last_response = HttpResponse(redacted_url, body, server_time, validators)

        logger.debug("GET %s: HTTP %d, %d bytes", redacted_url, response.status_code, len(body))

        is_conditional = any(name.startswith("if-") for name in request.headers)
        if response.status_code == httpx.codes.NOT_MODIFIED and is_conditional:
            raise ContentUnchangedError
        if response.is_success:
            if self._is_unchanged and self._is_unchanged(body):
                raise ContentUnchangedError
            return body
        message = f"{redacted_url}: HTTP {response.status_code}"
        if response.status_code in _RETRYABLE_STATUS_CODES:
            raise TransientError(message, _parse_seconds_header(response.headers, "Retry-After"))
        if response.status_code == httpx.codes.NOT_FOUND:
            raise NotFoundError(message)
        raise UnavailableError(message)

    async def _fetch_response(
        self, request: httpx.Request, max_bytes: int, timeout_seconds: float
    ) -> tuple[httpx.Response, bytes]:
        # Redirects are followed here, because httpx would read their bodies without a size limit.
        with anyio.fail_after(timeout_seconds):
            for _ in range(_MAX_REDIRECTS):
                async with aclosing(await self._client.send(request, stream=True)) as response:
                    if response.next_request is None:
                        return response, await _read_body(response, max_bytes)
                    request = response.next_request
        raise UnavailableError(f"more than {_MAX_REDIRECTS} redirects")


async def _read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """Read and decompress a body. httpx's own decoders expand each chunk without a limit."""
    encoding = response.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UnavailableError(f"unsupported Content-Encoding {encoding[:40]!r}")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > max_bytes:
            break
    if encoding == "gzip" and len(body) <= max_bytes:
        body = bytearray(zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, max_bytes + 1))
    if len(body) > max_bytes:
        raise UnavailableError(f"the response exceeds {max_bytes:,} bytes")
    return bytes(body)


def _parse_server_time(headers: httpx.Headers) -> pd.Timestamp | None:
    """Return `Date` plus `Age`, since a cache repeats the `Date` of the original response."""
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("Date", ""))
        return to_utc(date) + pd.Timedelta(seconds=_parse_seconds_header(headers, "Age"))
    return None


def _parse_seconds_header(headers: httpx.Headers, name: str) -> float:
    value = headers.get(name, "")
    return float(value) if value.isdecimal() else 0


def redact_url(url: str) -> str:
    """Remove the credentials and query string from `url`, so that it can be logged."""
    return str(httpx.URL(url).copy_with(userinfo=b"", query=None))


def join_url(base_url: str, path: str) -> str:
    return f"{base_url.rstrip('/')}/{path}"
