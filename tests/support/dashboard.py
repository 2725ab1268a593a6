"""A day with an X flare, for the tests of the dashboard and the event pages."""

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.forecasting.issue import issue_forecast, issue_hourly_update
from flarecast_ops.locations.location import Location
from flarecast_ops.locations.repository import save_location
from tests.support.flux import make_flux_curve, store_flux_frame
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, run_sql, store_batches
from tests.support.nowcasts import build_nowcast, store_nowcasts

TODAY = NOW.floor("D")
#: The flux starts at 09:00. It leaves B5 at 12:10, reaches X1.2 at 12:22 and peaks at X2 at 12:25.
FLARE_FLUX = make_flux_curve(
    NOW - 3 * HOUR, (0, 5e-7), (190, 5.5e-7), (202, 1.2e-4), (205, 2e-4), (265, 6e-7), (330, 5e-7)
)
QUIET_TIME, RISING_TIME, PEAK_TIME, OVER_TIME = (
    NOW + minutes * MINUTE for minutes in (5, 22, 25, 140)
)
#: At noon UTC in December, the Sun is high over the first location and below the second's horizon.
LOCATIONS = [Location("Windhoek <b>", -22.6, 17.1, 8.9), Location("Tokyo", 35.7, 139.7)]


def store_forecasts_and_locations(database):
    store_batches(
        database,
        make_summary_batch(TODAY, (14500, 0, 300), (14501, 30, 60)),
        make_flare_batch((TODAY - 2 * HOUR, "M1.4", 14500), coverage=(TODAY - 30 * DAY, NOW)),
    )
    issue_forecast(database, TODAY, TODAY + 31 * MINUTE)
    issue_hourly_update(database, NOW)
    with database.transaction() as session:
        for location in LOCATIONS:
            save_location(session, location)


def store_flare_until(database, time):
    """Store FLARE_FLUX until `time`, with a nowcast of each minute at M1. Return the events."""
    readings = FLARE_FLUX[FLARE_FLUX["observed_at"] <= time]
    nowcasts = [
        build_nowcast(observed_at, flux, phase="rising" if observed_at <= PEAK_TIME else "decaying")
        for observed_at, _, flux in readings.query("flux >= 1e-5").itertuples(index=False)
    ]
    store_nowcasts(database, *nowcasts)
    return store_flux_frame(database, readings)


def store_announcement(database, time, subject, event_id=None):
    run_sql(
        database,
        "INSERT INTO announcement (key, kind, event_type, severity, subject, text, announced_at, "
        f"flare_event_id) VALUES ('{subject}', 'flare', 'flare.started', 4, '{subject}', '', "
        f"'{time}', {event_id or 'NULL'})",
    )
