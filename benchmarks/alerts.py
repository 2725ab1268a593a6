"""Print the messages of two real X flares: python -m benchmarks.alerts --data data

Replays GOES-16's flux of 2022-03-30 and 2022-04-20 minute by minute, four minutes late, for
subscribers at Gander, Tokyo and Perth. The dates are moved four years on, so that the shipped nowcast
model serves them. It was trained on these flares, so this shows the messages, not their skill.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.support import create_installation
from flarecast_ops.core.time import DAY, MINUTE, TIME_DTYPE, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.locations.location import Location
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from flarecast_ops.notifications.locations import add_location
from flarecast_ops.nowcasting.issue import issue_live_nowcasts
from flarecast_ops.settings import load_settings
from tests.support.flux import store_flux_frame
from tests.support.helpers import query_rows
from tests.support.mailbox import subscribe_target

FEED_DELAY, DATE_SHIFT = 4 * MINUTE, 1461 * DAY
PERIODS = (("2022-03-30 17:22", "2022-03-30 18:40"), ("2022-04-20 03:42", "2022-04-20 04:20"))
LOCATIONS = (
    Location("Gander", 48.9, -54.6, 8.9),
    Location("Tokyo", 35.7, 139.7, 6.6),
    Location("Perth", -31.9, 115.9),
)
SUBSCRIPTIONS = {
    "gander@example.org": {"flares": "M1", "locations": ["Gander"]},
    "tokyo@example.org": {"flares": "M5", "locations": ["Tokyo"], "early_warning": True},
    "perth@example.org": {"flares": "M1", "locations": ["Perth"]},
    "global@example.org": {"flares": "X1", "early_warning": True},
}


def read_readings(data_directory: Path) -> pd.DataFrame:
    table = pd.read_parquet(next((data_directory / "xray/g16").glob("*2022*.parquet")))
    columns = {
        "observed_at": table["time"].dt.tz_localize("UTC").astype(TIME_DTYPE) + DATE_SHIFT,
        "satellite": "G16",
        "observed_flux": table["xrsb_flux_observed"].astype(float),
        "short_observed_flux": table["xrsa_flux_observed"].astype(float),
    }
    return pd.DataFrame(columns).dropna()


def replay_period(readings: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> None:
    with (
        create_installation(FLARECAST_SITE_URL="https://flares.example.org"),
        Database(settings := load_settings()) as database,
    ):
        with database.write_transaction("queue") as session:
            for location in LOCATIONS:
                add_location(session, location)
        for address, options in SUBSCRIPTIONS.items():
            subscribe_target(database, address, **options)
        times = readings["observed_at"]
        store_flux_frame(database, readings[times.between(start - DAY, start)])
        for time, reading in readings[times.between(start, end)].groupby("observed_at"):
            store_flux_frame(database, reading)
            issue_live_nowcasts(database, time + FEED_DELAY)
            enqueue_flare_alerts(database, settings, time + FEED_DELAY)
        for created_at, address, subject, text in query_rows(
            database,
            "SELECT created_at, address, subject, brief FROM outbox "
            "JOIN mailing ON key = mailing_key ORDER BY address, sequence",
        ):
            print(f"--- {created_at:%m-%d %H:%M} to {address}\n{subject}\n\n{text}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    readings = read_readings(parser.parse_args().data)
    for start, end in PERIODS:
        replay_period(readings, to_utc(start) + DATE_SHIFT, to_utc(end) + DATE_SHIFT)


if __name__ == "__main__":
    main()
