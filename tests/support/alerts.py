"""Replaying flux through the flare alerts, and reading the messages by their structured fields."""

from typing import NamedTuple

from flarecast_ops.core.time import MINUTE
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from tests.support.flux import store_flux_frame
from tests.support.helpers import NOW, query_rows

RECIPIENT = "oncall@example.org"


class FlareMessage(NamedTuple):
    #: The time of enqueueing, in minutes after NOW.
    minute: int
    #: The webhook type, without the prefix "flare.".
    type: str
    subject: str
    text: str
    data: dict
    state: str


def load_flare_messages(database, address=RECIPIENT):
    rows = query_rows(
        database,
        "SELECT created_at, event_type, subject, brief, data, state FROM outbox JOIN mailing "
        f"ON key = mailing_key WHERE address = '{address}' AND kind = 'flare' ORDER BY sequence",
    )
    return [
        FlareMessage(round((created_at - NOW) / MINUTE), event_type.removeprefix("flare."), *rest)
        for created_at, event_type, *rest in rows
    ]


def list_types(messages):
    return [message.type for message in messages]


class AlertReplay:
    """Stores flux as it would arrive, with no delay, and enqueues the alerts."""

    def __init__(self, database, settings):
        self._database, self._settings = database, settings

    def run_checks(self, flux, *minutes, address=RECIPIENT):
        """Check at each of `minutes` after NOW, and return the new messages to `address`."""
        initial_count = len(load_flare_messages(self._database, address))
        for minute in minutes:
            now = NOW + minute * MINUTE
            if not (readings := flux[flux["observed_at"] <= now]).empty:
                store_flux_frame(self._database, readings)
            enqueue_flare_alerts(self._database, self._settings(), now)
        return load_flare_messages(self._database, address)[initial_count:]
