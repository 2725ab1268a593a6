import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flarecast_ops.errors import UnavailableError
from flarecast_ops.sources.http import (
    CacheValidators,
    ContentUnchangedError,
    HttpClient,
    RetryPolicy,
)
from tests.support.upstream import make_fixed_response, send_slow_headers, send_slow_response


@pytest.fixture
def client():
    with HttpClient(RetryPolicy(initial_backoff_seconds=0.01, max_bytes=50)) as http_client:
        yield http_client


def make_response_sequence(*responses):
    remaining = iter(responses)
    return lambda handler: next(remaining)(handler)


def test_retries_transient_status_codes(upstream, client):
    upstream.faults["file"] = make_response_sequence(
        make_fixed_response("", 503),
        make_fixed_response("", 429, Retry_After=0),
        make_fixed_response("ok"),
    )
    assert client.get_text(f"{upstream.url}/file") == "ok"
    assert len(upstream.requests) == 3


def test_retries_truncated_and_overlong_json(upstream, client):
    upstream.faults["file"] = make_response_sequence(
        *map(make_fixed_response, ['[{"a": ', '[{"a": 1}]0}]', '[{"a": 1}]'])
    )
    assert client.get_json(f"{upstream.url}/file") == [{"a": 1}]


@pytest.mark.parametrize(
    ("response", "expected_detail"),
    [
        pytest.param(make_fixed_response("x" * 99), "50 bytes", id="oversized"),
        pytest.param(make_fixed_response("", 403), "HTTP 403", id="forbidden"),
    ],
)
def test_does_not_retry_permanent_errors(upstream, client, response, expected_detail):
    upstream.faults["file"] = response
    with pytest.raises(UnavailableError, match=expected_detail):
        client.get_text(f"{upstream.url}/file")
    assert len(upstream.requests) == 1


def test_error_message_omits_credentials(upstream, client):
    upstream.faults["file"] = make_fixed_response("", 403)
    with pytest.raises(UnavailableError) as error:
        client.get_text(upstream.url.replace("//", "//user:secret@") + "/file")
    assert "secret" not in str(error.value)


def test_pending_request_does_not_block_other_clients(upstream):
    request_received, response_released = threading.Event(), threading.Event()

    def send_delayed_response(handler):
        request_received.set()
        make_fixed_response("released" if response_released.wait(10) else "timed out")(handler)

    def fetch_paths(*paths):
        with HttpClient(RetryPolicy()) as client:
            return [client.get_text(f"{upstream.url}/{path}") for path in paths]

    upstream.faults |= {"fast": make_fixed_response("ok"), "delayed": send_delayed_response}
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(fetch_paths, "fast", "delayed")
        request_received.wait(10)
        assert fetch_paths("fast") == ["ok"]
        response_released.set()
    assert pending.result() == ["ok", "released"]


@pytest.mark.parametrize("fault", [send_slow_headers, send_slow_response])
def test_deadline_covers_trickled_response(upstream, fault):
    upstream.faults["file"] = fault
    with HttpClient(RetryPolicy(timeout_seconds=0.3)) as client, pytest.raises(UnavailableError):
        client.get_text(f"{upstream.url}/file")


def test_follows_redirect_to_gzipped_body(upstream, client):
    upstream.faults = {
        "old": make_fixed_response("", 302, Location="/new"),
        "new": lambda handler: handler.send_body(
            gzip.compress(b"ok"), 200, {"Content-Encoding": "gzip"}
        ),
    }
    assert client.get_text(f"{upstream.url}/old") == "ok"


def test_last_modified_makes_request_conditional(upstream, client):
    date = "Fri, 10 May 2024 00:00:00 GMT"

    def send_if_modified(handler):
        is_unchanged = handler.headers["If-Modified-Since"] == date
        handler.send_body(*(("", 304) if is_unchanged else ("[]", 200)), {"Last-Modified": date})

    upstream.faults["file"] = send_if_modified
    client.get_json(f"{upstream.url}/file")
    assert client.last_response.validators == CacheValidators(last_modified=date)
    with pytest.raises(ContentUnchangedError):
        client.get_json(f"{upstream.url}/file", validators=client.last_response.validators)
