import pytest

from tests.support.alerts import RECIPIENT, AlertReplay
from tests.support.mailbox import subscribe_target
from tests.support.outbox import outbox  # noqa: F401
from tests.support.webhook import Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def replay(database, mailbox, settings):
    """An `AlertReplay`, with one subscriber from M5."""
    subscribe_target(database, RECIPIENT, flares="M5")
    return AlertReplay(database, settings)
