"""Environment variables for the child processes of `serve`, with secure Prefect settings."""

import os
import secrets
from pathlib import Path

from flarecast_ops.settings import Settings

RUN_RETENTION_DAYS = 14
_LOOPBACK_HOSTS = "127.0.0.1,localhost,::1"


def has_external_prefect_server() -> bool:
    return bool(os.environ.get("PREFECT_API_URL"))


def get_password_path(settings: Settings) -> Path:
    return settings.home / "prefect" / "password"


def get_configured_password() -> str | None:
    """Return the `user:password` that the operator configured for Prefect, if any."""
    names = ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING")
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def build_child_environment(settings: Settings) -> dict[str, str]:
    prefect_home = settings.home / "prefect"
    for directory in (prefect_home, prefect_home / "tmp"):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    no_proxy = _build_no_proxy()
    environment = dict(os.environ) | {
        # Child processes have another working directory, so paths must be absolute.
        "FLARECAST_HOME": str(settings.home),
        "FLARECAST_SITE_DIR": str(settings.site_directory),
        "FLARECAST_BACKUP_DIR": str(settings.backup_directory),
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        # Prefect's directory in /tmp is writable only by the first user who ran it.
        "TMPDIR": str(prefect_home / "tmp"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_LOGGING_EXTRA_LOGGERS": "flarecast_ops",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": settings.log_level,
    }
    if settings.log_format == "json":
        environment |= {
            "PREFECT_LOGGING_HANDLERS_CONSOLE_FORMATTER": "json",
            "PREFECT_LOGGING_FORMATTERS_JSON_CLASS": "flarecast_ops.logs.JsonFormatter",
            "PREFECT_LOGGING_COLORS": "false",
        }
    if has_external_prefect_server():
        return environment

    origin = f"http://127.0.0.1:{settings.prefect_port}"
    password = get_configured_password() or _load_or_create_password(get_password_path(settings))
    defaults = {
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": f"P{RUN_RETENTION_DAYS}D",
    }
    server_variables = {
        "PREFECT_API_URL": f"{origin}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_HOME": str(prefect_home),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
    }
    return defaults | environment | server_variables


def _build_no_proxy() -> str:
    configured_hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if configured_hosts == "*":
        return configured_hosts
    return f"{configured_hosts},{_LOOPBACK_HOSTS}" if configured_hosts else _LOOPBACK_HOSTS


def _load_or_create_password(path: Path) -> str:
    """Return Prefect's `user:password`. The first call generates it, in a file with mode 600."""
    path.touch(mode=0o600)
    if not path.read_text().strip():
        path.write_text(f"flarecast:{secrets.token_urlsafe(24)}\n")
    return path.read_text().strip()
