"""A real SMTP server on loopback, with optional STARTTLS and authentication."""

import asyncio
import email
import email.policy
import socket
import ssl
from types import SimpleNamespace

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult

from flarecast_ops.notifications.subscribers import (
    add_subscriber,
    parse_alert_rule,
    parse_flare_alert_class,
)

USER, PASSWORD = "duty", "s3cret:/word"
QUOTED_PASSWORD = "s3cret%3A%2Fword"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class _CountingProtocol(SMTP):
    """Counts its mailbox's connections, and marks those above `max_connections`."""

    def connection_made(self, transport):
        mailbox = self.event_handler.mailbox
        if self not in mailbox.connections and len(mailbox.connections) >= mailbox.max_connections:
            self.is_excess = True
        else:
            mailbox.connections.add(self)
            mailbox.peak_connection_count = max(
                mailbox.peak_connection_count, len(mailbox.connections)
            )
        super().connection_made(transport)

    def connection_lost(self, error):
        self.event_handler.mailbox.connections.discard(self)
        super().connection_lost(error)

    async def push(self, status):
        """Replace an excess connection's first reply that starts with the configured code."""
        code, reply = self.event_handler.mailbox.excess_reply
        if (
            getattr(self, "is_excess", False)
            and isinstance(status, str)
            and status.startswith(code)
        ):
            if reply is None:
                await asyncio.Event().wait()
            await super().push(reply)
            self.transport.close()
        else:
            await super().push(status)


class _CountingController(Controller):
    def factory(self):
        return _CountingProtocol(self.handler, **self.SMTP_kwargs)


class Mailbox:
    def __init__(self, *, secure=False):
        self.port, self.secure, self.authority = find_free_port(), secure, trustme.CA()
        self.received = []
        #: Overrides of the RCPT reply, by recipient address.
        self.rcpt_replies = {}
        #: Called for each message. It may return an SMTP reply that rejects the message.
        self.on_message = lambda: None
        #: How long the server takes to accept a message.
        self.delay_seconds = 0
        #: RCPT does not return while its address is in this set.
        self.hanging_addresses = set()
        self.login_reply = None
        self.connections, self.peak_connection_count, self.max_connections = set(), 0, 1000
        #: The reply code to replace on an excess connection, and its replacement or None to hang.
        self.excess_reply = ("220", "421 4.7.0 Too many connections")
        self._controller = None

    @property
    def recipients(self):
        return [envelope.rcpt_tos[0] for envelope in self.received]

    @property
    def environment(self):
        login = f"{USER}:{QUOTED_PASSWORD}@" if self.secure else ""
        return {
            "FLARECAST_SMTP_URL": f"smtp://{login}127.0.0.1:{self.port}",
            "FLARECAST_MAIL_FROM": "Flare desk <desk@example.org>",
        }

    @property
    def messages(self):
        return [
            email.message_from_bytes(envelope.content, policy=email.policy.default)
            for envelope in self.received
        ]

    @property
    def subjects(self):
        return [str(message["Subject"]) for message in self.messages]

    def start(self):
        options = {}
        if self.secure:
            tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self.authority.issue_cert("127.0.0.1").configure_cert(tls_context)
            options = {"tls_context": tls_context, "require_starttls": True, "auth_required": True}
        # aiosmtpd reads every attribute of its handler on each connection, `messages` included.
        handler = SimpleNamespace(
            mailbox=self, handle_RCPT=self.handle_RCPT, handle_DATA=self.handle_DATA
        )
        self._controller = _CountingController(
            handler,
            "127.0.0.1",
            self.port,
            authenticator=self._check_credentials,
            ready_timeout=30,
            **options,
        )
        self._controller.start()
        return self

    def stop(self, *_):
        if self._controller:
            self._controller.stop()
            self._controller = None

    __enter__, __exit__ = start, stop

    def _check_credentials(self, _server, _session, _envelope, _mechanism, credentials):
        if self.login_reply:
            return AuthResult(success=False, handled=False, message=self.login_reply)
        is_valid = (credentials.login, credentials.password) == (USER.encode(), PASSWORD.encode())
        return AuthResult(success=is_valid, handled=False)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        while address in self.hanging_addresses:
            await asyncio.sleep(0.02)
        if address not in self.rcpt_replies:
            envelope.rcpt_tos.append(address)
        return self.rcpt_replies.get(address, "250 OK")

    async def handle_DATA(self, _server, _session, envelope):
        await asyncio.sleep(self.delay_seconds)
        if reply := self.on_message():
            return reply
        self.received.append(envelope)
        return "250 OK"


def get_plain_text(message):
    return message.get_body(("plain",)).get_content()


def get_html(message):
    return message.get_body(("html",)).get_content()


def subscribe_target(database, target, *alerts, flares=None, **options):
    """Add a subscriber, with `alerts` such as "M:50" and a `flares` class such as "M5"."""
    with database.write_transaction("queue") as session:
        return add_subscriber(
            session,
            target,
            alerts=[parse_alert_rule(text) for text in alerts],
            flare_flux=flares and parse_flare_alert_class(flares),
            **options,
        )
