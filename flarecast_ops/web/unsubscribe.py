"""The endpoint behind an unsubscribe link.

GET only shows a confirmation form, because email scanners open every link. POST unsubscribes,
whether it comes from that form or from an email client's one-click action (RFC 8058).
"""

from collections.abc import Callable
from typing import Literal

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from flarecast_ops.db.database import Database
from flarecast_ops.errors import FlarecastError
from flarecast_ops.notifications.repository.subscribers import find_subscriber, load_signing_key
from flarecast_ops.notifications.subscribers import remove_subscriber
from flarecast_ops.notifications.unsubscribe import verify_unsubscribe_token
from flarecast_ops.rendering.templates import render_template

_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
}

_PageState = Literal["confirm", "unsubscribed", "invalid", "unavailable"]


def create_unsubscribe_endpoint(database: Database) -> Callable[[Request], Response]:
    def handle_request(request: Request) -> Response:
        token = request.path_params["token"]
        try:
            return _process_token(database, token, is_confirmed=request.method == "POST")
        except FlarecastError:
            return _render_page("unavailable", status_code=503)

    return handle_request


def _process_token(database: Database, token: str, *, is_confirmed: bool) -> Response:
    with database.read_transaction() as session:
        signing_key = load_signing_key(session)
        address = verify_unsubscribe_token(token, signing_key) if signing_key else None
        if address is None:
            return _render_page("invalid", status_code=404)
        if not is_confirmed:
            is_subscribed = find_subscriber(session, address) is not None
            return _render_page("confirm" if is_subscribed else "unsubscribed", address)
    with database.write_transaction("queue") as session:
        if find_subscriber(session, address):
            remove_subscriber(session, address)
    return _render_page("unsubscribed", address)


def _render_page(state: _PageState, address: str | None = None, status_code: int = 200) -> Response:
    html = render_template("site/unsubscribe.html", state=state, address=address)
    return HTMLResponse(html, status_code, _SECURITY_HEADERS)
