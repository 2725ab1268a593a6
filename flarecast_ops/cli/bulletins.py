"""The `bulletin` and `now` commands."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import create_date_option, open_database, print_paragraphs

if TYPE_CHECKING:
    import pandas as pd

    from flarecast_ops.db.database import Database
    from flarecast_ops.settings import Settings

app = typer.Typer()

SMTP_NOT_CONFIGURED_MESSAGE = "No mail was sent: FLARECAST_SMTP_URL is not set."


@app.command()
def bulletin(
    date: Annotated[
        datetime | None,
        create_date_option("--date", "Default: the newest forecast, or with --send, today's."),
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Site directory.")
    ] = None,
    send: Annotated[
        bool, typer.Option("--send", help="Send the bulletin to the subscribers.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--all", help="Rebuild the site, with every day that has a forecast.")
    ] = False,
) -> None:
    """Write a day's bulletin and update the site."""
    from flarecast_ops.core.time import get_current_time, to_utc
    from flarecast_ops.forecasting.on_demand import get_or_issue_forecast
    from flarecast_ops.site.build import update_site
    from flarecast_ops.site.front_page import validate_site_data_origin
    from flarecast_ops.site.paths import get_bulletin_path

    now = get_current_time()
    day = to_utc(date or now).floor("D") if date or send else None
    with open_database(create=False) as (settings, database):
        site_directory = output_directory or settings.site_directory
        validate_site_data_origin(site_directory, simulated=database.simulated)
        forecast = get_or_issue_forecast(database, settings, day, now)
        if send:  # enqueue first, so that a failure to write the site does not lose the email
            from flarecast_ops.notifications.bulletins import enqueue_bulletin

            enqueue_bulletin(database, settings, forecast, now)
        include_live = rebuild or site_directory.resolve() == settings.site_directory
        front_page = update_site(
            database,
            site_directory,
            now,
            [forecast.as_of],
            include_live=include_live,
            rebuild=rebuild,
        )
        print(f"Bulletin: {site_directory / get_bulletin_path(forecast.as_of)}")
        print(f"Front page: {front_page}")
        if send:
            _send_bulletin(database, settings, forecast.as_of)


@app.command()
def now(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, as in latest.json.")] = False,
) -> None:
    """Print the current flux, flares and forecast."""
    from flarecast_ops.core.time import get_current_time

    with open_database(create=False) as (_, database):
        print_current_conditions(database, get_current_time(), as_json=as_json)


def print_current_conditions(
    database: "Database", time: "pd.Timestamp", *, as_json: bool = False
) -> None:
    from flarecast_ops.site.current_conditions import load_current_conditions
    from flarecast_ops.site.paths import RegionLinker
    from flarecast_ops.site.templating import render_site_template

    with database.read_transaction() as session:
        conditions = load_current_conditions(session, time, simulated=database.simulated)
    if as_json:
        print(conditions.to_json())
    else:
        print_paragraphs(
            render_site_template(
                "site/now.txt",
                RegionLinker(None, ()),
                simulated=conditions.simulated,
                conditions=conditions,
            ).rstrip()
        )


def _send_bulletin(database: "Database", settings: "Settings", day: datetime) -> None:
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.errors import UnavailableError
    from flarecast_ops.notifications.bulletins import build_bulletin_key
    from flarecast_ops.notifications.delivery import DeliverySummary, send_queued_messages
    from flarecast_ops.notifications.repository.outbox import requeue_refused_messages

    with database.write_transaction("queue") as session:
        requeue_refused_messages(session, build_bulletin_key(day))
    result = send_queued_messages(database, settings, get_current_time)
    if not settings.smtp_url:
        print(SMTP_NOT_CONFIGURED_MESSAGE)
    if settings.smtp_url or result != DeliverySummary():
        channel_label = "Mail" if settings.smtp_url else "Other channels"
        print(
            f"{channel_label}: {result.sent_count} sent, {result.refused_count} refused, "
            f"{result.waiting_count} waiting."
        )
    if result.error:
        raise UnavailableError(
            f"{result.error.rstrip('.')}. The messages remain in the outbox; rerun the command."
        )
