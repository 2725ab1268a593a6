"""Commands that run the service and report its health."""

import os
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import (
    load_command_settings,
    mark_simulated,
    open_database,
    print_table,
    strip_control_characters,
)
from flarecast_ops.core.text import format_utc_time
from flarecast_ops.errors import UnavailableError

if TYPE_CHECKING:
    from flarecast_ops.monitoring.health import HealthStatus
    from flarecast_ops.service.jobs import Service

app = typer.Typer()

#: The time budget of `run` for backfilling gaps. The next `run` continues.
_CATCH_UP_BUDGET_SECONDS = 15


@app.command()
def run() -> None:
    """Run one live cycle.

    It fetches the feeds, checks the flux, forecasts, writes the pages and sends the messages.
    """
    from flarecast_ops.service.jobs import Service
    from flarecast_ops.sources.http import RetryPolicy

    with open_database() as (settings, database):
        service = Service(database, settings)
        typer.echo("Fetching from JSOC, SWPC and HEK", err=True)
        failures = service.run_live_cycle()
        _print_forecast(service)
        # The forecast is already published, so later failures are only warnings.
        warnings = service.report_health()
        catch_up_service = replace(
            service,
            retry_policy=RetryPolicy(timeout_seconds=_CATCH_UP_BUDGET_SECONDS / 2, max_attempts=1),
        )
        if not service.is_awaiting_first_inputs():
            warnings += catch_up_service.run_catch_up(_CATCH_UP_BUDGET_SECONDS)
        warnings += service.run_clean_up()
    if failures:
        raise UnavailableError(strip_control_characters(" ".join(failures)))
    for warning in warnings:
        typer.echo(f"Warning: {strip_control_characters(warning)}", err=True)


def _print_forecast(service: "Service") -> None:
    from flarecast_ops.cli.bulletins import SMTP_NOT_CONFIGURED_MESSAGE
    from flarecast_ops.cli.forecasting import print_forecast_run
    from flarecast_ops.core.time import DAY
    from flarecast_ops.forecasting.repository import find_newest_forecast_run
    from flarecast_ops.monitoring.checks import SUMMARY_DEADLINE
    from flarecast_ops.site.paths import get_bulletin_path

    now, settings = service.now(), service.settings
    today = now.floor("D")
    with service.database.read_transaction() as session:
        daily_run = find_newest_forecast_run(session, now, schedule="daily")
        hourly_run = find_newest_forecast_run(session, now, schedule="hourly", mode="live")
    if daily_run is None or daily_run.as_of < (now - SUMMARY_DEADLINE).floor("D"):
        return  # the failure is reported instead
    if daily_run.as_of == today - DAY:
        print(
            "Today's forecast waits for the region summary, until "
            f"{today + SUMMARY_DEADLINE:%H:%M} UTC at most. This is yesterday's."
        )
    print_forecast_run(service.database, daily_run)
    if hourly_run and hourly_run.as_of > daily_run.as_of:
        print()
        print_forecast_run(service.database, hourly_run)
    if os.path.isfile(page := settings.site_directory / get_bulletin_path(daily_run.as_of)):  # noqa: PTH113
        print(f"\nBulletin: {page}", flush=True)
    if not settings.smtp_url:
        print(SMTP_NOT_CONFIGURED_MESSAGE, flush=True)


@app.command()
def serve() -> None:
    """Run the daemon.

    It has the flux monitor, the web server, and the Prefect deployments and UI.
    """
    from flarecast_ops.service.supervisor import run_supervisor

    run_supervisor(load_command_settings())


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Print the service's health. Exits 1 if unhealthy."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.monitoring.health import check_health

    with (
        open_database(create=False) as (settings, database),
        database.read_transaction() as session,
    ):
        health = check_health(session, settings, get_current_time())
    if as_json:
        print(health.model_dump_json(indent=1))
    else:
        _print_check_results(health)
        _print_feeds(health)
        _print_summary(health)
    if not health.healthy:
        raise typer.Exit(1)


def _print_check_results(health: "HealthStatus") -> None:
    print(mark_simulated("Healthy." if health.healthy else "Unhealthy:", health.simulated))
    for problem in health.problems:
        print(f"- {strip_control_characters(problem)}")
    print()
    print_table(
        ["Passed check", "Detail"],
        ((result.part, result.text) for result in health.findings if result.ok),
    )


def _print_feeds(health: "HealthStatus") -> None:
    print()
    print_table(
        ["Feed", "Last success", "Last error"],
        (
            (
                feed.feed,
                "never" if feed.age_hours is None else f"{feed.age_hours:.1f} h ago",
                feed.error,
            )
            for feed in health.feeds
        ),
    )
    if saved_responses := [
        f"{feed.feed} ({feed.kept_replies})" for feed in health.feeds if feed.kept_replies
    ]:
        print(
            f"\nFailed or rejected responses are saved for {', '.join(saved_responses)}. "
            "To list them, and read one:\n"
            '  flarecast-ops sql "SELECT id, feed, fetched_at, error FROM kept_reply ORDER BY id"\n'
            '  flarecast-ops sql --csv "SELECT body FROM kept_reply WHERE id = ID" > reply.csv'
        )


def _print_summary(health: "HealthStatus") -> None:
    from flarecast_ops.monitoring.disk_space import format_bytes

    unattributed_fraction = health.share_without_region
    model = f"{health.model}, with data until {_format_optional_time(health.model_data_until)}"
    summary = {
        "Last daily forecast": _format_optional_time(health.last_daily_issue),
        "Last hourly forecast": _format_optional_time(health.last_hourly_issue),
        "Model": model if health.model else "none used yet",
        "≥C flares with no region": "no flares"
        if unattributed_fraction is None
        else f"{unattributed_fraction:.0%} in 30 days",
        "Drift": _summarize_drift(health),
        "Last backup": _format_optional_time(health.last_backup),
        "Database size": format_bytes(health.database_bytes),
        "Messages in 7 days": ", ".join(f"{count} {kind}" for kind, count in health.mail.items()),
    }
    print()
    for name, value in summary.items():
        print(f"{name + ':':26}{value}")


def _summarize_drift(health: "HealthStatus") -> str:
    checked_results = [result for result in health.drift if result.drifting is not None]
    if drifts := [f"{result.name}: {result.text}" for result in checked_results if result.drifting]:
        return f"FOUND. {' '.join(drifts)}"
    if not checked_results:
        return "not checked yet: the live record is too short"
    return f"none in {len(checked_results)} of {len(health.drift)} checks on {health.drift[0].checked_on}"


def _format_optional_time(time: datetime | None) -> str:
    return format_utc_time(time) if time else "none"
