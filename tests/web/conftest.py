import pytest

from flarecast_ops.core.time import MINUTE
from flarecast_ops.db.database import Database
from flarecast_ops.notifications.messages import AnnouncementDraft, Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.settings import Settings
from flarecast_ops.web import app
from tests.support.flux import store_flux
from tests.support.helpers import NOW
from tests.support.mailbox import find_free_port, subscribe_target
from tests.support.nowcasts import build_nowcast, store_nowcasts
from tests.support.service import service  # noqa: F401
from tests.support.web import ARCHIVE_TIME, FLARE_FLUXES, SUBSCRIBER, open_web_client


@pytest.fixture(autouse=True)
def port(monkeypatch):
    """Select the server's port before the settings are loaded, and disable response caching."""
    port = find_free_port()
    monkeypatch.setenv("FLARECAST_WEB_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(app, "CACHE_TTL_SECONDS", 0)
    return port


@pytest.fixture
def client(service, port):  # noqa: F811
    with open_web_client(service.database, service.settings, service.now, port) as client:
        yield client


@pytest.fixture(scope="package")
def archive(server, _replayed_template, tmp_path_factory):
    """Five replayed months, and one X flare with its nowcasts and alert. Tests only read it."""
    settings = Settings(
        home=tmp_path_factory.mktemp("home"),
        database_url=server.create_database("replayed"),
        web_url=None,
        smtp_url="smtp://127.0.0.1:9",
        mail_from="service@example.org",
    )
    with Database(settings) as database:
        subscribe_target(database, SUBSCRIBER, flares="M1")
        store_flux(database, ARCHIVE_TIME, FLARE_FLUXES)
        store_nowcasts(
            database, *(build_nowcast(ARCHIVE_TIME + index * MINUTE, 2e-5) for index in range(3))
        )
        announcement = AnnouncementDraft("flare 1", "X2.0 flare", "An X2.0 flare is in progress.")
        message = Message(
            "flare 1",
            MessageKind.FLARE_ALERT,
            "X2.0 flare",
            f"For {SUBSCRIBER}",
            NOW,
            announcement=announcement,
        )
        with database.write_transaction("queue") as session:
            content = message.encode_content(ARCHIVE_TIME, simulated=True)
            enqueue_message(session, settings, content, [SUBSCRIBER])
        yield database, settings
    server.drop_database(database.url)


@pytest.fixture(scope="package")
def archive_client(archive):
    with open_web_client(*archive, lambda: ARCHIVE_TIME) as client:
        yield client
