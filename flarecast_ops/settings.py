"""Settings: FLARECAST_* environment variables, over `settings.env` in FLARECAST_HOME."""

import logging
import os
from difflib import get_close_matches
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from flarecast_ops.core.products import WarningMetric, WarningRule
from flarecast_ops.errors import UsageError

FluxScale = Literal["true", "reported"]
DEFAULT_HOME = "~/.local/share/flarecast-ops"
_PREFIX = "FLARECAST_"

log = logging.getLogger(__name__)


def _build_url_validator(*schemes: str, needs_host: bool = True) -> AfterValidator:
    def validate_url(value: str | SecretStr) -> str | SecretStr:
        try:
            parts = urlsplit(value.get_secret_value() if isinstance(value, SecretStr) else value)
            is_valid = parts.scheme in schemes and (
                not needs_host or (bool(parts.hostname) and parts.port != 0)
            )
        except ValueError:  # its text may quote a password
            is_valid = False
        if not is_valid:
            raise ValueError(f"must be a URL such as {schemes[0]}://host:port")
        return value

    return AfterValidator(validate_url)


def _validate_password_escaping(url: SecretStr) -> SecretStr:
    """Reject an unescaped @ or /: libpq would parse the rest of the password as a host, and log it."""
    user_and_host, _, remainder = url.get_secret_value().partition("://")[2].partition("/")
    database_name = remainder.partition("?")[0]
    if user_and_host.count("@") > 1 or "@" in database_name:
        raise ValueError("in the user name and password, write @ as %40 and / as %2F")
    return url


def _validate_mail_address(value: str) -> str:
    if "@" not in parseaddr(value)[1] or not value.isprintable():
        raise ValueError("must be an email address")
    return value


WebUrl = Annotated[str, _build_url_validator("https", "http")]
DatabaseUrl = Annotated[
    SecretStr,
    _build_url_validator("postgresql", "postgres", "postgresql+psycopg", needs_host=False),
    AfterValidator(_validate_password_escaping),
]
MailAddress = Annotated[str, AfterValidator(_validate_mail_address)]
Directory = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
ProbabilityThreshold = Annotated[float, Field(gt=0, lt=1)]
LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(str.upper)
]
Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    """Every setting, validated. docs/running.md describes them."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    home: Directory = Path(DEFAULT_HOME)
    database_url: DatabaseUrl | None = None
    flux_scale: FluxScale | None = None

    jsoc_url: WebUrl = "http://jsoc.stanford.edu/cgi-bin/ajax/"
    swpc_url: WebUrl = "https://services.swpc.noaa.gov/"
    hek_url: WebUrl = "https://www.lmsal.com/hek/her"
    noaa_archive_url: WebUrl = (
        "https://www.ngdc.noaa.gov/stp/space-weather/swpc-products/daily_reports/"
    )

    warning_level_c: ProbabilityThreshold | None = None
    warning_level_m: ProbabilityThreshold | None = None
    warning_level_x: ProbabilityThreshold | None = None
    warning_score: WarningMetric = "hss"

    prefect_port: Port = 4200
    web_port: Port = 8420
    web_host: str = "127.0.0.1"
    web_url: WebUrl | None = None

    site_dir: Directory | None = None
    site_url: WebUrl | None = None
    smtp_url: Annotated[SecretStr, _build_url_validator("smtp", "smtps")] | None = None
    smtp_connections: Annotated[int, Field(ge=1, le=32)] = 3
    mail_from: MailAddress | None = None
    operator_email: MailAddress | None = None

    backup_dir: Directory | None = None
    backup_count: Annotated[int, Field(ge=0)] = 7
    log_level: LogLevel = "WARNING"
    log_format: Literal["text", "json"] = "text"

    @property
    def warning_rule(self) -> WarningRule:
        configured = {
            "C": self.warning_level_c,
            "M": self.warning_level_m,
            "X": self.warning_level_x,
        }
        overrides = {
            threshold: probability for threshold, probability in configured.items() if probability
        }
        return WarningRule(self.warning_score, overrides)

    @property
    def site_directory(self) -> Path:
        """The default output directory for pages."""
        return self.site_dir or self.home / "site"

    @property
    def backup_directory(self) -> Path:
        return self.backup_dir or self.home / "backups"


_SETTING_NAMES = [name.upper() for name in Settings.model_fields]


def load_settings() -> Settings:
    """Load the settings.

    Raises:
        UsageError: A setting is invalid. The message has its name, but never its value.
    """
    home = Path(os.environ.get("FLARECAST_HOME") or DEFAULT_HOME).expanduser()
    _check_names_in_environment()
    try:
        settings = Settings(_env_file=home / "settings.env", _env_file_encoding="utf-8-sig")
    except ValidationError as error:
        first_error = error.errors()[0]
        name = str(first_error["loc"][0]).upper().removeprefix(_PREFIX)
        if first_error["type"] == "extra_forbidden":
            raise UsageError(_format_unknown_setting(name, home / "settings.env")) from None
        reason = first_error["msg"].removeprefix("Value error, ")
        raise UsageError(f"Bad setting {_PREFIX}{name}: {reason}.") from None
    if settings.smtp_url and not settings.mail_from:
        raise UsageError("FLARECAST_SMTP_URL is set, so set FLARECAST_MAIL_FROM too.")
    return settings


def _check_names_in_environment() -> None:
    """Reject a misspelt setting. A dissimilar name may be another program's, so only log a warning."""
    for variable, value in os.environ.items():
        name = variable.upper().removeprefix(_PREFIX)
        if not (variable.upper().startswith(_PREFIX) and value) or name in _SETTING_NAMES:
            continue
        message = _format_unknown_setting(name, "the environment")
        if get_close_matches(name, _SETTING_NAMES, cutoff=0.8):
            raise UsageError(message)
        log.warning(message)


def _format_unknown_setting(name: str, origin: Path | str) -> str:
    (nearest,) = get_close_matches(name, _SETTING_NAMES, n=1, cutoff=0)
    return f"There is no setting {_PREFIX}{name} (in {origin}). The nearest is {_PREFIX}{nearest}."
