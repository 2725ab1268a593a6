import pytest

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.forecasting.issue import issue_forecast, issue_hourly_update
from flarecast_ops.forecasting.repository import load_forecast_run
from flarecast_ops.notifications.bulletins import (
    enqueue_bulletin,
    enqueue_correction,
    is_bulletin_due,
)
from flarecast_ops.notifications.delivery import send_queued_messages
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    store_batches,
)
from tests.support.mailbox import get_html, get_plain_text, subscribe_target

TODAY = NOW.floor("D")
NOAA_AR = 14566
SUMMARY = make_summary_batch(TODAY, (NOAA_AR, 80, 600))
RECIPIENT = "duty@example.org"


def make_catalog(end_hour):
    flares = [(TODAY - hours * HOUR, "M2.0", NOAA_AR) for hours in range(3, 240, 6)]
    return make_flare_batch(*flares, coverage=(TODAY - 10 * DAY, TODAY + end_hour * HOUR))


@pytest.fixture
def run_cycle(database, mailbox, settings):
    """Return a function that stores batches, issues and sends at an hour, and counts messages."""
    subscribe_target(database, RECIPIENT)

    def run_cycle(hour, *batches):
        now = TODAY + hour * HOUR
        store_batches(database, *batches)
        if is_bulletin_due(database, settings(), TODAY):
            run_id = issue_forecast(database, TODAY, now, allow_no_inputs=True).id
            with database.read_transaction() as session:
                enqueue_bulletin(database, settings(), load_forecast_run(session, run_id), now)
        enqueue_correction(database, settings(), issue_hourly_update(database, now), now)
        return send_queued_messages(database, settings(), lambda: now).sent_count

    return run_cycle


def test_correction_is_sent_once_and_only_to_bulletin_recipients(run_cycle, database, webhook):
    channel_name = subscribe_target(database, webhook.url).address
    sent_by_hour = {2: run_cycle(2), 3: run_cycle(3)}
    subscribe_target(database, "late@example.org")
    sent_by_hour |= {
        4: run_cycle(4, SUMMARY, make_catalog(4)),
        4.5: run_cycle(4.5),
        5: run_cycle(5),
    }

    assert sent_by_hour == {2: 2, 3: 0, 4: 2, 4.5: 0, 5: 0}
    recipients = query_rows(
        database,
        "SELECT address FROM outbox JOIN mailing ON key = mailing_key WHERE kind = 'correction'",
    )
    assert set(recipients) == {(RECIPIENT,), (channel_name,)}


def test_correction_names_recovered_inputs_in_every_format(run_cycle, database, mailbox, webhook):
    subscribe_target(database, webhook.url)
    run_cycle(2)
    run_cycle(4, SUMMARY, make_catalog(4))

    correction = mailbox.messages[1]
    assert correction["Subject"].startswith("Correction: ")
    note = get_plain_text(correction).splitlines()[0]
    assert all(source.label in note for source in InputSource if source.is_required)
    for body in (get_plain_text(correction), get_html(correction), webhook.received[1]["message"]):
        assert note in body
        assert str(NOAA_AR) in body


def test_inputs_recovered_separately_produce_one_correction(run_cycle):
    sent_by_hour = {2: run_cycle(2), 3: run_cycle(3, SUMMARY), 4: run_cycle(4, make_catalog(4))}
    assert sent_by_hour == {2: 1, 3: 1, 4: 0}


def test_complete_bulletin_is_not_corrected(run_cycle):
    sent_by_hour = {1: run_cycle(1, SUMMARY, make_catalog(1)), 2: run_cycle(2)}
    assert sent_by_hour == {1: 1, 2: 0}
