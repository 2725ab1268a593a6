"""The migration of release 0.1.0's subscribers and mail to the schema with alerts and channels."""

from pathlib import Path

import psycopg
import pytest

from flarecast_ops.core.time import HOUR
from flarecast_ops.db.database import Database
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from flarecast_ops.notifications.repository.subscribers import ensure_signing_key
from flarecast_ops.notifications.subscribers import list_subscriptions
from flarecast_ops.settings import Settings
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import NOW, run_cli
from tests.support.mailbox import subscribe_target

BACKUP_PATH = Path(__file__).with_name("simulated_0.1.0.dump")
LEGACY_ROWS_SQL = r"""
    TRUNCATE subscriber, outbox, mailing;
    INSERT INTO subscriber VALUES
        ('daily@example.org', true, NULL, NULL, false), ('sent@example.org', true, 'M', 0.5, true),
        ('expired@example.org', true, 'M', 0.5, true), ('x@example.org', false, 'X', 0.005, false);
    INSERT INTO mailing VALUES
        ('a', 'alert', 'Old alert', '', '2026-12-01 01:00Z', '2026-12-01 07:00Z'),
        ('b', 'bulletin', 'Old bulletin', convert_to(E'Content-Type: text/plain\r\n\r\nBody.', 'utf8'),
         '2026-12-01 01:00Z', '2026-12-02 00:00Z');
    INSERT INTO outbox VALUES
        ('a', 'sent@example.org', '<1@example.org>', 'sent', 1, '2026-12-01 01:00Z', NULL),
        ('a', 'expired@example.org', '<2@example.org>', 'expired', 9, NULL, 'Down'),
        ('b', 'daily@example.org', '<3@example.org>', 'waiting', 9, NULL, 'Down');
"""
LEGACY_ANALYST_SQL = """
    CREATE ROLE legacy_analyst LOGIN;
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO legacy_analyst;
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO legacy_analyst;
    REVOKE SELECT ON subscriber, outbox, mailing FROM legacy_analyst;
"""


@pytest.fixture
def upgraded_database(restored_url):
    with psycopg.connect(restored_url) as connection:
        connection.execute(LEGACY_ROWS_SQL)
    with Database(Settings()) as database:
        yield database


def test_subscribing_warns_of_a_threshold_that_the_legacy_model_lacks(restored_url):
    output = run_cli("subscribers", "add", "new@example.org", "--alert", "M5:10").stdout
    assert "does not forecast ≥M5" in output


def test_upgrade_preserves_subscriptions(upgraded_database):
    with upgraded_database.read_transaction() as session:
        subscriptions = list_subscriptions(session)
    assert [
        (item.address, item.daily, [alert.partition(" (")[0] for alert in item.alerts])
        for item in subscriptions
    ] == [
        ("daily@example.org", True, []),
        ("expired@example.org", True, ["≥M at 50%"]),
        ("sent@example.org", True, ["≥M at 50%"]),
        ("x@example.org", False, ["≥X at 0.5%"]),
    ]


def test_only_undelivered_messages_are_sent_after_upgrade(upgraded_database, mailbox):
    settings = Settings()
    enqueue_forecast_alerts(upgraded_database, settings, make_forecast_run(NOW, 0.6), NOW)
    send_queued_messages(upgraded_database, settings, lambda: NOW + HOUR)
    bulletin, alert = sorted(mailbox.messages, key=lambda message: message["To"])
    assert alert["To"] == "expired@example.org"
    assert "60%" in alert["Subject"]
    assert bulletin["Message-ID"] == "<3@example.org>"
    assert bulletin.get_content().strip() == "Body."


def test_existing_analyst_role_cannot_read_the_new_private_tables(restored_url):
    with psycopg.connect(restored_url) as connection:
        connection.execute(LEGACY_ANALYST_SQL)
    with Database(Settings()) as database:
        subscribe_target(database, "json://127.0.0.1:9/secret", "M:50")
        with database.transaction() as session:
            ensure_signing_key(session)
    with (
        psycopg.connect(restored_url) as owner,
        psycopg.connect(restored_url, user="legacy_analyst") as analyst,
    ):
        for table in ("channel", "signing_key", "forecast_alert"):
            assert owner.execute(f"TABLE {table}").fetchall() != []
            assert analyst.execute(f"TABLE {table}").fetchall() == []
