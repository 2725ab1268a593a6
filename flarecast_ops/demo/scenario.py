"""The demo: the whole service through two simulated X flares, in a separate PostgreSQL cluster."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import SecretStr
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.db.cluster import Cluster
from flarecast_ops.db.database import Database
from flarecast_ops.demo.observations import SimulatedObservations
from flarecast_ops.demo.simulated_service import SimulatedService
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.replay import replay_forecasts
from flarecast_ops.locations.location import Location
from flarecast_ops.locations.repository import save_location
from flarecast_ops.notifications.subscribers import add_subscriber, parse_flare_alert_class
from flarecast_ops.nowcasting.nowcast import MAX_LIVE_DELAY
from flarecast_ops.settings import Settings

_REPLAYED_DAYS = 180
_SUBSCRIBER_ADDRESS = "duty@example.invalid"
_WEBHOOK_PATH = "/demo-webhook"
#: The Sun is high over at least one of these at any time.
_LOCATIONS = (
    Location("Gander", 48.9, -54.6, 5.6),
    Location("Honolulu", 21.3, -157.9, 5.6),
    Location("Lima", -12.0, -77.0, 6.6),
    Location("Nairobi", -1.3, 36.8, 5.5),
    Location("Perth", -32.0, 115.9, 5.6),
    Location("Tokyo", 35.7, 139.7, 6.5),
)
#: The past is stepped through by the minute around a peak, by MAX_LIVE_DELAY until the blackout is
#: over, so that every nowcast is live, and otherwise by the hour.
_RISE_DURATION, _PEAK_DURATION, _DECAY_DURATION = 8 * MINUTE, 5 * MINUTE, 60 * MINUTE


def build_demo_settings(
    user_settings: Settings, site_directory: Path | None, web_url: str
) -> Settings:
    """Build settings that inherit only the user's home.

    The SMTP server is never contacted: emails are saved as files.
    """
    return Settings.model_construct(
        home=user_settings.home / "demo",
        site_dir=site_directory,
        web_url=web_url,
        smtp_url=SecretStr("smtp://mail.invalid"),
        mail_from="demo@example.invalid",
    )


@contextmanager
def create_demo_database(settings: Settings) -> Iterator[Database]:
    """Replace the previous demo's database with an empty one, and stop its server on exit.

    Raises:
        UsageError: The existing database contains real data.
    """
    cluster = Cluster(settings.home)
    with cluster.use_exclusively():
        if cluster.data_directory.exists():
            with Database(settings, simulated=True) as previous_database:
                if not previous_database.simulated:
                    raise UsageError(
                        f"The demo directory {settings.home} contains a database of real data; "
                        "move it before running the demo."
                    )
            cluster.stop()
            shutil.rmtree(cluster.data_directory)
        with Database(settings, simulated=True) as database:
            yield database


def run_demo(database: Database, settings: Settings, now: pd.Timestamp) -> SimulatedService:
    """Replay the simulation's history, then run the service through the last hours until `now`.

    The webhook of `add_demo_webhook` must be served at `settings.web_url`.

    Returns:
        The service, with its pages written, for the caller to advance further.
    """
    print("Simulating and storing observations", file=sys.stderr)
    observations = SimulatedObservations(now)
    peak_time = observations.first_peak_time
    start_time = peak_time.floor("h")
    service = SimulatedService(database, settings, observations, start_time)

    print(f"Training a model and replaying the last {_REPLAYED_DAYS} days", file=sys.stderr)
    _replay_history(database, start_time)

    print("Monitoring the flares and writing the site", file=sys.stderr)
    _delete_earlier_pages(settings.site_directory)
    _add_subscribers(database, settings)
    decay_start = peak_time + _PEAK_DURATION
    times = {
        *pd.date_range(start_time, now, freq=HOUR),
        *pd.date_range(peak_time - _RISE_DURATION, decay_start, freq=MINUTE),
        *pd.date_range(decay_start, decay_start + _DECAY_DURATION, freq=MAX_LIVE_DELAY),
        *pd.date_range(now.floor("min") - _RISE_DURATION, now, freq=MINUTE),
        now,
    }
    for time in sorted(times):
        service.advance_to(time)
    service.write_pages()
    return service


def _replay_history(database: Database, now: pd.Timestamp) -> None:
    """Replay _REPLAYED_DAYS with one training run: days of an earlier year use the shipped model."""
    last_day = now.floor("D") - DAY
    first_day = last_day - (_REPLAYED_DAYS - 1) * DAY
    year_start = last_day.replace(month=1, day=1)
    if first_day < year_start:
        replay_forecasts(database, first_day, year_start - DAY, now, retrain_yearly=False)
    replay_forecasts(database, max(first_day, year_start), last_day, now, retrain_yearly=True)


def _delete_earlier_pages(site_directory: Path) -> None:
    """Delete an earlier demo's permanent pages, which a site update would leave in place."""
    for page in (*site_directory.glob("events/*.html"), *site_directory.glob("hourly/*.html")):
        if b"<title>SIMULATED: " in page.read_bytes():
            page.unlink()


def _add_subscribers(database: Database, settings: Settings) -> None:
    with database.write_transaction("queue") as session:
        for location in _LOCATIONS:
            save_location(session, location)
        add_subscriber(
            session,
            _SUBSCRIBER_ADDRESS,
            alerts=[("M", 0.25), ("X", 0.1)],
            flare_flux=parse_flare_alert_class("M5"),
            locations=[location.name for location in _LOCATIONS],
            early_warning=True,
        )
        webhook_url = f"webhook+{settings.web_url}{_WEBHOOK_PATH}"
        add_subscriber(session, webhook_url, daily=False, flare_flux=parse_flare_alert_class("X1"))


def add_demo_webhook(app: Starlette, received_events: list[dict[str, Any]]) -> Starlette:
    """Return `app` with a webhook route that appends each posted event to `received_events`."""

    async def receive_webhook(request: Request) -> Response:
        received_events.append(await request.json())
        return Response()

    return Starlette(routes=[Route(_WEBHOOK_PATH, receive_webhook, methods=["POST"]), *app.routes])
