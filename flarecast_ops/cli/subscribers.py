"""The `subscribers` commands."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import load_command_settings, open_database, print_table
from flarecast_ops.core.text import format_count

if TYPE_CHECKING:
    from flarecast_ops.db.database import Session
    from flarecast_ops.notifications.subscribers import SubscriptionSummary


app = typer.Typer()
commands = typer.Typer(help="Manage the recipients of bulletins and alerts.", no_args_is_help=True)
app.add_typer(commands, name="subscribers")

Targets = Annotated[
    list[str],
    typer.Argument(
        metavar="TARGET",
        help="An email address, Apprise URL, webhook+https URL or channel name. - reads stdin.",
    ),
]


@commands.command("add")
def add_subscribers(
    targets: Targets,
    alert: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS:PERCENT",
            help="Forecast alert rule: M:50 alerts when P(≥M in 24 h) reaches 50%. Repeatable.",
        ),
    ] = None,
    on_flare: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Minimum class for flare alerts, such as M5."),
    ] = None,
    location: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Send flare alerts only if this location is affected. Repeatable."
        ),
    ] = None,
    early_warning: Annotated[
        bool | None,
        typer.Option(
            "--early-warning/--no-early-warning",
            help="Warn when the probability of reaching the --on-flare class exceeds 50%.",
        ),
    ] = None,
    daily: Annotated[
        bool | None,
        typer.Option(
            "--daily/--no-daily", help="Send the daily bulletin (the default for new subscribers)."
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Reset the options that are not given.")
    ] = False,
) -> None:
    """Add or update subscribers, and print their subscriptions."""
    from flarecast_ops.notifications.subscribers import (
        add_subscriber,
        apply_to_targets,
        parse_alert_rule,
        parse_flare_alert_class,
    )

    alerts = [parse_alert_rule(text) for text in alert or []]
    flare_flux = None if on_flare is None else parse_flare_alert_class(on_flare)
    targets = _expand_stdin_targets(targets)
    subscribe = partial(
        add_subscriber,
        daily=daily,
        alerts=alerts,
        flare_flux=flare_flux,
        locations=location or [],
        early_warning=early_warning,
        replace=replace,
    )
    subscriptions = []
    with open_database() as (settings, database):
        for subscription in apply_to_targets(database, targets, subscribe):
            subscriptions.append(subscription)
            if secret := subscription.new_secret:  # at once, in case a later batch is interrupted
                print(f"Signing secret of {subscription.address} (shown only once): {secret}")
        with database.read_transaction() as session:
            unsupported_thresholds = _find_unsupported_thresholds(
                session, {threshold for threshold, _ in alerts}
            )
    print(f"Subscribed {format_count(len(subscriptions), 'recipient')}.")
    _print_subscriptions(subscriptions)
    for threshold in unsupported_thresholds:
        print(f"The serving model does not forecast ≥{threshold}, so that alert is inactive.")
    if not settings.smtp_url and any("@" in subscription.address for subscription in subscriptions):
        print("No email will be sent until FLARECAST_SMTP_URL is set.")


@commands.command("remove")
def remove_subscribers(targets: Targets) -> None:
    """Remove subscribers."""
    from flarecast_ops.notifications.subscribers import apply_to_targets, remove_subscriber

    targets = _expand_stdin_targets(targets)
    with open_database(create=False) as (_, database):
        removed_count = len(list(apply_to_targets(database, targets, remove_subscriber)))
    print(f"Removed {format_count(removed_count, 'recipient')}.")


@commands.command("list")
def list_subscribers() -> None:
    """List all subscribers. Channels are listed by name, never by URL."""
    from flarecast_ops.notifications.subscribers import list_subscriptions

    with open_database(create=False) as (_, database), database.read_transaction() as session:
        subscriptions = list_subscriptions(session)
    _print_subscriptions(subscriptions)


@commands.command("test")
def send_test_messages(targets: Targets) -> None:
    """Send a test message immediately. Only a webhook+https URL must be a subscriber."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.notifications.delivery import send_test_message
    from flarecast_ops.notifications.messages import ChannelEndpoint
    from flarecast_ops.notifications.subscribers import get_channel_endpoint, is_channel_url
    from flarecast_ops.notifications.webhooks import is_webhook_url

    for target in _expand_stdin_targets(targets):
        display_name = "the URL (redacted)" if is_channel_url(target) else target
        recipient = ChannelEndpoint(target) if is_channel_url(target) else target
        if is_webhook_url(target) or not (is_channel_url(target) or "@" in target):
            with (
                open_database(create=False) as (_, database),
                database.read_transaction() as session,
            ):
                recipient = get_channel_endpoint(session, target)
        send_test_message(load_command_settings(), recipient, get_current_time())
        print(f"Sent a test message to {display_name}.")


def _find_unsupported_thresholds(session: "Session", thresholds: set[str]) -> list[str]:
    """Return the `thresholds` that the newest live run lacks. Release 0.1 models have only C, M, X."""
    if thresholds <= {"C", "M", "X"}:
        return []
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.forecasting.repository import find_newest_forecast_run

    newest_run = find_newest_forecast_run(session, get_current_time(), mode="live")
    return [
        name for name in thresholds if newest_run and newest_run.disk.get_probability(name) is None
    ]


def _expand_stdin_targets(targets: list[str]) -> list[str]:
    """Replace `-` with the lines of stdin, which keeps secret URLs out of shell history and `ps`."""
    expanded_targets = [target for target in targets if target != "-"]
    if "-" in targets:
        expanded_targets += [line.strip() for line in sys.stdin if line.strip()]
    if not expanded_targets:
        raise typer.BadParameter("no targets were read from standard input")
    return list(dict.fromkeys(expanded_targets))


def _describe_flare_alerts(subscription: "SubscriptionSummary") -> str:
    if not subscription.flare_class:
        return "none"
    locations = f" at {', '.join(subscription.locations)}" if subscription.locations else ""
    early_warning = ", with early warning" if subscription.early_warning else ""
    return f"from {subscription.flare_class}{locations}{early_warning}"


def _print_subscriptions(subscriptions: "list[SubscriptionSummary]") -> None:
    rows = [
        (
            subscription.address,
            "yes" if subscription.daily else "no",
            "; ".join(subscription.alerts) or "none",
            _describe_flare_alerts(subscription),
        )
        for subscription in subscriptions
    ]
    print_table(["Address", "Daily", "Alert", "Flares"], rows)
