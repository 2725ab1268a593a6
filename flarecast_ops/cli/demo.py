"""The `demo` command."""

import json
import os
import shlex
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flarecast_ops.cli.common import load_command_settings, print_paragraphs

if TYPE_CHECKING:
    from flarecast_ops.demo.simulated_service import SavedEmail, SimulatedService
    from flarecast_ops.settings import Settings

app = typer.Typer()

_UPDATE_INTERVAL_SECONDS = 15
_PRINTED_WEBHOOK_FIELDS = ("event_id", "sequence", "severity", "goes_class", "start_time", "url")


@app.command()
def demo(
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Site directory.")
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep the simulation and its site live until Ctrl-C.")
    ] = False,
) -> None:
    """Run the whole service on simulated flares, offline."""
    from flarecast_ops.cli.bulletins import print_current_conditions
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.demo.scenario import (
        add_demo_webhook,
        build_demo_settings,
        create_demo_database,
        run_demo,
    )
    from flarecast_ops.web.app import create_app
    from flarecast_ops.web.server import get_listener_url, open_listener, serve_in_thread

    os.environ["no_proxy"] = "127.0.0.1"  # the only host that the demo connects to
    webhook_events: list[dict[str, Any]] = []
    with open_listener("127.0.0.1", 0) as listener:
        base_url = get_listener_url(listener)
        settings = build_demo_settings(load_command_settings(), output_directory, base_url)
        with (
            create_demo_database(settings) as database,
            serve_in_thread(
                add_demo_webhook(create_app(database, settings), webhook_events), listener
            ),
        ):
            now = get_current_time()
            service = run_demo(database, settings, now)
            print_current_conditions(database, now)
            print(f"\nOne subscriber's mail, saved in {service.mail_directory} and not sent:")
            _print_emails(service.emails)
            _print_webhook_events(webhook_events)
            _print_endpoint_statuses(base_url)
            _print_next_steps(settings, is_serving=serve)
            if serve:
                print(f"\nServing {base_url} until Ctrl-C. The mail's links work.", flush=True)
                _run_in_real_time(service)


def _run_in_real_time(service: "SimulatedService") -> None:
    from flarecast_ops.core.time import get_current_time

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while True:
        email_count = len(service.emails)
        service.advance_to(get_current_time())
        service.write_pages()
        _print_emails(service.emails[email_count:])
        time.sleep(_UPDATE_INTERVAL_SECONDS)


def _print_emails(emails: list["SavedEmail"]) -> None:
    for email in emails:
        print(f"  {email.created_at:%H:%M}  {email.subject}", flush=True)


def _print_webhook_events(events: list[dict[str, Any]]) -> None:
    print("\nStructured events on X flares, posted to a webhook on this machine:")
    for event in events:
        print(f"  {event['type']:21} {event['data']['subject']}")
    for event in events[:1]:
        data = {name: event["data"][name] for name in _PRINTED_WEBHOOK_FIELDS}
        print_paragraphs(f"Part of the first: {json.dumps(event | {'data': data})}")


def _print_endpoint_statuses(base_url: str) -> None:
    import httpx

    descriptions = {
        "/latest.json": "current conditions",
        "/api/v1/flare-events": "the REST API; /openapi.json describes it",
        "/hapi/catalog": "HAPI",
        "/metrics": "Prometheus metrics",
        "/health": "health, with the simulation in place of the feeds",
    }
    print("\nHTTP endpoints:")
    with httpx.Client(base_url=base_url, trust_env=False, timeout=30) as client:
        for path, description in descriptions.items():
            print(f"  {client.get(path).status_code}  {path:21} {description}")


def _print_next_steps(settings: "Settings", *, is_serving: bool) -> None:
    site_directory = settings.site_directory.resolve()
    print(f"\nBulletin (simulated): {site_directory / 'index.html'}")
    for page in sorted(site_directory.glob("events/*.html"))[-2:]:
        print(f"Event page: {page}")
    prefix = f"FLARECAST_HOME={shlex.quote(str(settings.home))} flarecast-ops"
    print("\nTo go on:")
    if not is_serving:
        print("  flarecast-ops demo --serve    # watch a flare peak and end, on a live dashboard")
    print(f"  {prefix} now    # or nowcast, verify, sql: the demo has its own database")
    print(f"  {prefix} db stop    # afterwards")
    print("  flarecast-ops run    # today's real forecast; then `serve` keeps it going")
