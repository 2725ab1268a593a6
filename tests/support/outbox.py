"""Enqueueing and sending plain messages, on a fixed clock."""

import pytest

from flarecast_ops.core.time import DAY
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.settings import load_settings
from tests.support.helpers import NOW, query_rows


def make_addresses(count, prefix="reader"):
    return [f"{prefix}{number:04}@example.org" for number in range(count)]


class OutboxClient:
    def __init__(self, database):
        self.database = database

    def enqueue_message(
        self, subject, addresses, *, now=NOW, text="text", kind=MessageKind.FLARE_ALERT, **fields
    ):
        """Enqueue a message whose key is `subject`, and which expires after 7 days."""
        message = Message(subject, kind, subject, text, now + 7 * DAY, **fields)
        content = message.encode_content(now, simulated=False)
        with self.database.write_transaction("queue") as session:
            enqueue_message(session, load_settings(), content, addresses)

    def send(self, now=NOW):
        return send_queued_messages(self.database, load_settings(), lambda: now)

    def load_states(self, subject):
        """Return the delivery state of the message `subject`, by address."""
        query = f"SELECT address, state FROM outbox WHERE mailing_key = '{subject}'"
        return dict(query_rows(self.database, query))


@pytest.fixture
def outbox(database):
    return OutboxClient(database)
