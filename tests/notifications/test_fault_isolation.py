"""A property: whichever recipients fail, the others get every alert once, and without waiting."""

import random
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.time import HOUR
from flarecast_ops.notifications import smtp_pool
from flarecast_ops.notifications.sender import MessageSender
from tests.support.helpers import NOW, query_scalar
from tests.support.mailbox import subscribe_target
from tests.support.outbox import make_addresses
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook

HEALTHY, HANGING = "healthy", "hanging"
EMAIL_FAULTS = ["421 4.7.0 Later", "450 4.2.0 Greylisted", "550 5.1.1 Unknown", "554 5.7.1 Denied"]
CHANNEL_FAULTS = [302, 400, 429, 500]
#: Below every delivery timeout, so that waiting behind a hanging recipient fails the test.
WAIT_TIMEOUT_SECONDS = 25


def get_subjects(webhook):
    return [payload.get("title") or payload["data"]["subject"] for payload in webhook.received]


@pytest.mark.parametrize("seed", range(5))
def test_faulty_recipients_do_not_affect_healthy_ones(
    database, settings, outbox, mailbox, monkeypatch, seed
):
    monkeypatch.setattr(smtp_pool, "STALL_SECONDS", 0.1)
    generator = random.Random(seed)

    def draw_behaviours(count, faults):
        behaviours = [
            HEALTHY,
            HANGING,
            *generator.choices([HEALTHY] * 3 + [HANGING, *faults], k=count),
        ]
        return generator.sample(behaviours, len(behaviours))

    behaviours = dict(zip(make_addresses(12), draw_behaviours(10, EMAIL_FAULTS), strict=True))
    mailbox.hanging_addresses = {name for name, value in behaviours.items() if value == HANGING}
    mailbox.rcpt_replies = {
        name: value for name, value in behaviours.items() if value in EMAIL_FAULTS
    }
    hang_ended, webhooks, clock = threading.Event(), {}, [NOW]

    def count_deliveries():
        deliveries = Counter(
            (message["To"], str(message["Subject"])) for message in mailbox.messages
        )
        deliveries.update(
            (name, subject)
            for name, webhook in webhooks.items()
            for subject in get_subjects(webhook)
        )
        return deliveries

    with ExitStack() as stack:
        for behaviour in draw_behaviours(4, CHANNEL_FAULTS):
            webhook = stack.enter_context(Webhook())
            url = generator.choice([webhook.url, webhook.structured_url])
            name = subscribe_target(database, url).address
            behaviours[name], webhooks[name] = behaviour, webhook
            if behaviour == HANGING:
                webhook.on_post = hang_ended.wait
            elif behaviour != HEALTHY:
                webhook.status = behaviour
        stack.callback(hang_ended.set)
        senders = [
            stack.enter_context(MessageSender(database, settings(), lambda: clock[0]))
            for _ in range(generator.randint(1, 2))
        ]

        def wake_senders():
            for sender in senders:
                sender.wake()

        expected = set()
        for number in range(4):
            recipients = generator.sample(list(behaviours), 14)
            subject, severity = f"alert {number}", generator.choice(list(Severity))
            outbox.enqueue_message(subject, recipients, severity=severity)
            expected |= {(name, subject) for name in recipients}
            clock[0] += HOUR  # Every backoff has ended.
            wake_senders()
            healthy = {pair for pair in expected if behaviours[pair[0]] == HEALTHY}
            wait_until(
                lambda healthy=healthy: healthy <= count_deliveries().keys(),
                WAIT_TIMEOUT_SECONDS,
                interval_seconds=0.05,
            )
        assert count_deliveries() == Counter(healthy)

        mailbox.hanging_addresses, mailbox.rcpt_replies = set(), {}
        for webhook in webhooks.values():
            webhook.status = 200
        hang_ended.set()

        def is_outbox_drained():
            clock[0] += HOUR / 4
            wake_senders()
            return not query_scalar(database, "SELECT count(*) FROM outbox WHERE state = 'waiting'")

        wait_until(is_outbox_drained, WAIT_TIMEOUT_SECONDS, interval_seconds=0.1)
        deliveries = count_deliveries()

    permanent_faults = (400, "550 5.1.1 Unknown")
    assert deliveries.keys() >= {
        pair for pair in expected if behaviours[pair[0]] not in permanent_faults
    }
    assert set(deliveries.values()) == {1}
