"""Logging to standard error, as text or JSON lines, with secrets removed."""

import logging
import re
import sys
import time
import traceback
from typing import Any
from urllib.parse import unquote

from pythonjsonlogger.json import JsonFormatter as BaseJsonFormatter

from flarecast_ops.settings import Settings

_HANDLER_NAME = "flarecast-ops"
_REDACTED = "***"
#: A URL's password, a password parameter, a webhook secret and an unsubscribe token.
_SECRET_PATTERN = (
    r"(?P<prefix>://[^\s:/@]*:(?=[^\s/]+@))[^\s/]+(?=@)"
    r"|(?<=password=)[^\s&]+|(?<=whsec_)[\w+/=]+|(?<=/unsubscribe/)[\w.-]+"
)
#: A shorter password would also match ordinary text.
_MIN_LITERAL_LENGTH = 4


class JsonFormatter(BaseJsonFormatter):
    """One object a line, with `time`, `level`, `logger` and `message`. Prefect's processes use it too."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            ["levelname", "name", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            timestamp="time",
        )


def configure_logging(settings: Settings) -> None:
    """Send log records to standard error. Calling it again replaces the earlier configuration."""
    formatter = logging.Formatter(
        "%(asctime)s %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    formatter.converter = time.gmtime
    handler = logging.StreamHandler(sys.stderr)
    handler.name = _HANDLER_NAME
    handler.setLevel(settings.log_level)
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else formatter)
    other_handlers = [other for other in logging.root.handlers if other.name != _HANDLER_NAME]
    logging.root.handlers = [*other_handlers, handler]
    configure_log_records(settings)


def configure_log_records(settings: Settings) -> None:
    """Set this package's level, and redact every record at its creation, whichever handler gets it.

    Libraries keep their own level, since their debug output has URLs and message bodies.
    """
    logging.getLogger("flarecast_ops").setLevel(settings.log_level)
    literals = sorted(map(re.escape, _list_passwords(settings)), key=len, reverse=True)
    pattern = re.compile("|".join([_SECRET_PATTERN, *literals]))

    def redact_text(text: str) -> str:
        return pattern.sub(lambda match: (match["prefix"] or "") + _REDACTED, text)

    def create_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = logging.LogRecord(*args, **kwargs)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            # A library's invalid format string must not raise in its caller.
            return record
        if (redacted := redact_text(message)) != message:
            record.msg, record.args = redacted, ()
        if record.exc_info:
            record.exc_text = redact_text(
                "".join(traceback.format_exception(*record.exc_info)).rstrip()
            )
            record.exc_info = None
        return record

    logging.setLogRecordFactory(create_record)


def _list_passwords(settings: Settings) -> set[str]:
    """Return the password of each URL in the settings, as written and percent-decoded."""
    urls = [getattr(value, "get_secret_value", value.__str__)() for _, value in settings]
    passwords = [match[1] for url in urls if (match := re.search(r"://[^:/@]*:([^/]+)@", url))]
    spellings = {*passwords, *map(unquote, passwords)}
    return {password for password in spellings if len(password) >= _MIN_LITERAL_LENGTH}
