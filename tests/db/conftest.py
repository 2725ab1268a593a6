import pytest

from flarecast_ops.db import backup
from tests.support.helpers import NOW


@pytest.fixture
def restored_url(request, server, monkeypatch):
    """Yield the URL of the database of the module's BACKUP_PATH as its release left it."""
    url = server.create_database()
    with monkeypatch.context() as patch:  # A real restore would drop the queued mail.
        patch.setattr(backup, "build_notification_script", lambda _: "")
        backup.restore_backup(url, request.module.BACKUP_PATH, now=NOW)
    monkeypatch.setenv("FLARECAST_DATABASE_URL", url)
    yield url
    server.drop_database(url)
