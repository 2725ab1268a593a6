"""The SMTP client. TLS is required and verified, except on loopback."""

import ipaddress
import re
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import unquote, urlsplit

from flarecast_ops.errors import UnavailableError
from flarecast_ops.notifications.attempts import DeliveryFailure

_TIMEOUT_SECONDS = 30
_QUIT_TIMEOUT_SECONDS = 1
_MAX_REPLY_LENGTH = 300
#: The server is closing the connection. Exchange Online replies 432 above its connection limit.
_DISCONNECT_CODES = (421, 432)
_MAILBOX_ERROR_CODES = (550, 551, 552, 553)
_ENHANCED_STATUS_PATTERN = re.compile(r"\d\.\d+\.\d+\b")
#: RFC 3463 statuses for a bad recipient or mailbox. 5.1.7 and 5.1.8 refer to the sender, and
#: servers use 5.2.0 for the sender's quota.
_RECIPIENT_STATUS_PATTERN = re.compile(r"5\.1\.(?![78]\b)|5\.2\.[1-4]\b")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class SmtpConnection:
    """A connection to an `smtp://` or `smtps://` URL. Its methods return their failures."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._host = self._url.hostname or ""
        self._client = smtplib.SMTP(local_hostname="unconnected")
        self._is_aborted = False
        self.is_open = False
        #: The number of messages that the server accepted or rejected without disconnecting.
        self.completed_count = 0

    def open(self) -> DeliveryFailure | None:
        """Connect, start TLS, and log in if the URL has credentials."""
        try:
            self._connect()
            if self._url.username:
                self._client.login(unquote(self._url.username), unquote(self._url.password or ""))
        except (OSError, UnicodeEncodeError) as error:
            self._client.close()
            return DeliveryFailure(self._describe_error(error), is_server_error=True)
        self.is_open = True
        if self._is_aborted:
            self.close()
        return None

    def _connect(self) -> None:
        host, port, is_local = self._host, self._url.port, is_loopback(self._host)
        if is_local:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        else:
            context = ssl.create_default_context()
        if self._url.scheme == "smtps":
            self._client = smtplib.SMTP_SSL(
                host, port or 465, timeout=_TIMEOUT_SECONDS, context=context
            )
        else:
            port = port or (25 if is_local else 587)
            self._client = smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)
            self._client.ehlo_or_helo_if_needed()
            if self._client.has_extn("starttls") or not is_local:
                self._client.starttls(context=context)
        self._client.ehlo_or_helo_if_needed()

    def _describe_error(self, error: Exception) -> str:
        # The text of these two exceptions can contain the password, so only codes are reported.
        if isinstance(error, smtplib.SMTPAuthenticationError):
            status = _ENHANCED_STATUS_PATTERN.match(_decode_reply(error.smtp_error))
            codes = f"{error.smtp_code} {status[0]}" if status else error.smtp_code
            return (
                f"SMTP server {self._host} replied {codes} to the login in FLARECAST_SMTP_URL. "
                "If the provider has disabled password login, send through a relay."
            )
        if isinstance(error, UnicodeEncodeError):
            return "The host, user name and password in FLARECAST_SMTP_URL must be ASCII."
        if isinstance(error, smtplib.SMTPResponseException):
            reply = _format_reply(error.smtp_code, error.smtp_error)
            return f"SMTP server {self._host} replied {reply}"
        return f"Connection to SMTP server {self._host} failed: {error}"

    def send(self, sender: str, recipient: str, message: bytes) -> DeliveryFailure | None:
        """Send one message. A failure after MAIL FROM is attributed to this message alone."""
        try:
            code, reply = self._client.mail(sender)
            if code != 250:
                raise smtplib.SMTPSenderRefused(code, reply, sender)
        except (OSError, UnicodeEncodeError) as error:
            self.abort()
            return DeliveryFailure(self._describe_error(error), is_server_error=True)
        try:
            failure = self._submit(recipient, message)
        except (OSError, UnicodeEncodeError) as error:
            self.abort()
            is_timeout = isinstance(error.__context__, TimeoutError)  # smtplib wraps it.
            return DeliveryFailure(
                self._describe_error(error),
                is_unresponsive=is_timeout,
                is_disconnect=not is_timeout,
            )
        if failure and failure.is_disconnect:
            self.abort()
            return failure
        self.completed_count += 1
        if failure:
            with suppress(OSError):  # The next MAIL FROM detects a broken connection.
                self._client.rset()
        return failure

    def _submit(self, recipient: str, message: bytes) -> DeliveryFailure | None:
        code, reply = self._client.rcpt(recipient)
        is_permanent = _is_recipient_error(code, _decode_reply(reply))
        if code in (250, 251):
            try:
                code, reply = self._client.data(message)
            except smtplib.SMTPDataError as error:
                code, reply = error.smtp_code, _decode_reply(error.smtp_error).encode()
            if code == 250:
                return None
        # The reply appears in /health, which must not expose a subscriber's address.
        text = re.sub(re.escape(recipient), "recipient", _decode_reply(reply), flags=re.IGNORECASE)
        return DeliveryFailure(
            _format_reply(code, text),
            is_permanent=is_permanent,
            is_disconnect=code in _DISCONNECT_CODES,
        )

    def close(self) -> None:
        """Send QUIT, and disconnect."""
        if self.is_open and self._client.sock:
            with suppress(OSError):
                self._client.sock.settimeout(_QUIT_TIMEOUT_SECONDS)
                self._client.quit()
        self.abort()

    def abort(self) -> None:
        """Disconnect at once. Another thread may call this, to interrupt a command."""
        self.is_open, self._is_aborted = False, True
        if client_socket := self._client.sock:
            with suppress(OSError):
                client_socket.shutdown(socket.SHUT_RDWR)
        self._client.close()


@contextmanager
def connect_smtp(url: str) -> Iterator[SmtpConnection]:
    """Open a connection for the duration of the block.

    Raises:
        UnavailableError: If the connection, TLS or the login fails.
    """
    with closing(SmtpConnection(url)) as connection:
        if failure := connection.open():
            raise UnavailableError(failure.error)
        yield connection


def _decode_reply(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply


def _format_reply(code: int, reply: bytes | str) -> str:
    text = _decode_reply(reply).replace("\0", " ")
    return f"{code} {' '.join(text.split())}"[:_MAX_REPLY_LENGTH]


def _is_recipient_error(code: int, text: str) -> bool:
    """Classify a reply to RCPT. A policy rejection, such as 554 5.7.1, is a server fault."""
    if _ENHANCED_STATUS_PATTERN.match(text):
        return code >= 500 and bool(_RECIPIENT_STATUS_PATTERN.match(text))
    return code in _MAILBOX_ERROR_CODES
