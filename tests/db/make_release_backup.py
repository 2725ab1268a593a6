"""Make a release's fixture from simulated data: python -m tests.db.make_release_backup FILE

The database has imports, live forecasts, an X flare with its nowcasts and alerts, and each kind of
subscriber. The messages of the flare's last minutes are still queued.
"""

import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from benchmarks.support import create_installation
from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.db.backup import create_backup
from flarecast_ops.db.database import Database
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.ingestion.imports import import_files
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from flarecast_ops.notifications.locations import add_location
from flarecast_ops.nowcasting.issue import issue_live_nowcasts
from flarecast_ops.service.flux_monitor import check_flux
from flarecast_ops.service.jobs import Service
from flarecast_ops.settings import load_settings
from flarecast_ops.sources.parsers.tables import ImportOptions
from tests.support.flux import store_flux_frame
from tests.support.helpers import write_import_files
from tests.support.mailbox import subscribe_target
from tests.support.nowcasts import simulate_flare
from tests.support.webhook import Webhook

LIVE_DAY = to_utc("2026-06-01")
#: The flare peaks 90 minutes after this.
FLUX_START = LIVE_DAY + 2 * HOUR
LAST_TIME = FLUX_START + 92 * MINUTE


def import_simulated_files(database):
    """Import from relative paths, since the database records them."""
    start = LIVE_DAY - 30 * DAY
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_import_files(simulate_sun(start, start + 10 * DAY, seed=3), Path())
        flux = simulate_flare(start, 3e-5)[["observed_at", "satellite", "flux"]]
        flux.to_csv("simulated_xray.csv", index=False)
        assert not import_files(database, sorted(Path().iterdir()), ImportOptions(LIVE_DAY)).errors


def add_subscribers(database, webhook):
    with database.write_transaction("queue") as session:
        add_location(session, Location("Tokyo", 35.7, 139.7, 6.5))
    options = {"flares": "M1", "locations": ["Tokyo"], "early_warning": True}
    subscribe_target(database, "duty@example.org", "M:5", **options)
    for url in (webhook.url, webhook.structured_url):
        subscribe_target(database, url, flares="M5", daily=False)


def main():
    with create_installation() as (_, upstream, _), Webhook() as webhook:
        settings, flux = load_settings(), simulate_flare(FLUX_START, 2e-4)
        sun = simulate_sun(LIVE_DAY - 4 * DAY, LIVE_DAY + DAY, regions_per_day=1.5, seed=1)
        upstream.sun, upstream.flux_delay = replace(sun, xray=flux), 0 * MINUTE
        with Database(settings, simulated=True) as database:
            import_simulated_files(database)
            add_subscribers(database, webhook)
            upstream.now = FLUX_START + 70 * MINUTE
            assert Service(database, settings, lambda: upstream.now).run_live_cycle() == []
            for _ in range(18):
                upstream.now += MINUTE
                check_flux(database, settings, lambda: upstream.now)
            store_flux_frame(database, flux[flux["observed_at"] <= LAST_TIME])
            issue_live_nowcasts(database, LAST_TIME)
            assert enqueue_flare_alerts(database, settings, LAST_TIME)
            create_backup(database.url, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
