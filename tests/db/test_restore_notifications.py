"""After a restore, nothing is sent twice, and removed subscribers stay removed."""

import re
from pathlib import Path

import psycopg
import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.db.backup import create_backup, read_backup_time, restore_backup
from flarecast_ops.db.database import Database
from flarecast_ops.notifications.bulletins import is_bulletin_due
from flarecast_ops.notifications.forecast_alerts import enqueue_forecast_alerts
from flarecast_ops.notifications.subscribers import remove_subscriber
from flarecast_ops.settings import Settings
from tests.support.forecasts import make_forecast_run
from tests.support.helpers import NOW, query_rows, query_scalar, run_cli
from tests.support.mailbox import subscribe_target
from tests.support.outbox import outbox  # noqa: F401
from tests.support.service import service  # noqa: F401

# ruff: noqa: F811

BACKUP_PATH = Path(__file__).with_name("simulated_0.2.0.dump")
KEPT, REMOVED = "oncall@example.org", "duty@example.org"


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "backup.dump"


def remove_address(database, address):
    with database.write_transaction("queue") as session:
        remove_subscriber(session, address)


def list_addresses(database, table="subscriber"):
    return {address for (address,) in query_rows(database, f"SELECT address FROM {table}")}


def test_run_after_a_restore_repeats_nothing(service, database, upstream, mailbox, backup_path):
    for address in (KEPT, REMOVED):
        subscribe_target(database, address, "C:1")
    create_backup(database.url, backup_path)
    service.run_live_cycle()
    expected_recipients = [REMOVED, REMOVED, KEPT, KEPT]  # a bulletin and an alert each
    assert sorted(mailbox.recipients) == expected_recipients
    remove_address(database, REMOVED)

    restore_backup(database.url, backup_path, now=upstream.now, replace=True)
    upstream.now += HOUR
    service.run_live_cycle()

    assert sorted(mailbox.recipients) == expected_recipients
    assert list_addresses(database) == {KEPT}


def test_only_events_after_the_restore_are_sent(database, settings, outbox, mailbox, backup_path):
    subscribe_target(database, KEPT, "M:50")
    outbox.enqueue_message("queued in the backup", [KEPT])
    create_backup(database.url, backup_path)
    restore_backup(database.url, backup_path, now=NOW, replace=True)

    now = NOW + HOUR
    outbox.enqueue_message("earlier flare", [KEPT], now=now, occurred_at=NOW - MINUTE)
    outbox.enqueue_message("later flare", [KEPT], now=now, occurred_at=NOW + MINUTE)
    enqueue_forecast_alerts(database, settings(), make_forecast_run(NOW, 0.6), now)
    outbox.send(now)
    assert mailbox.subjects == ["later flare"]
    enqueue_forecast_alerts(database, settings(), make_forecast_run(now, 0.6), now)
    assert outbox.send(now).sent_count == 1
    days = (NOW.floor("D"), NOW.floor("D") + DAY)
    assert [is_bulletin_due(database, settings(), day) for day in days] == [False, True]


def test_restore_dated_by_a_fast_clock_blocks_no_alert(database, outbox, mailbox, backup_path):
    create_backup(database.url, backup_path)
    restore_backup(database.url, backup_path, now=NOW + 30 * DAY)
    outbox.enqueue_message("X1", [KEPT], occurred_at=NOW)
    assert outbox.send().sent_count == 1


def test_only_removals_that_still_hold_are_applied(database, backup_path):
    for address in (KEPT, REMOVED):
        subscribe_target(database, address)
    create_backup(database.url, backup_path)
    for address in (KEPT, REMOVED):
        remove_address(database, address)
    subscribe_target(database, KEPT)
    for _ in range(2):  # The record of the removal must survive the first restore.
        restore_backup(database.url, backup_path, now=NOW, replace=True)
        assert list_addresses(database) == {KEPT}


def test_sequence_numbers_keep_increasing(database, outbox, mailbox, backup_path):
    create_backup(database.url, backup_path)
    outbox.enqueue_message("before", [KEPT])
    last_sequence = query_scalar(database, "SELECT sequence FROM mailing")
    restore_backup(database.url, backup_path, now=NOW, replace=True)
    outbox.enqueue_message("after", [KEPT])
    assert query_scalar(database, "SELECT sequence FROM mailing") > last_sequence


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_backup_of_a_release_keeps_removals_and_sends_nothing(database, mailbox, release):
    subscribe_target(database, REMOVED)
    remove_address(database, REMOVED)
    path = BACKUP_PATH.with_name(f"simulated_{release}.dump")
    restore_backup(database.url, path, now=to_utc("2024-06-03 12:00"), replace=True)
    with Database(Settings()) as restored:
        assert REMOVED not in list_addresses(restored) | list_addresses(restored, "outbox")
        assert query_rows(restored, "SELECT * FROM outbox WHERE state = 'waiting'") == []
        assert query_scalar(restored, "SELECT count(*) FROM announcement") > 0


def test_removal_made_by_release_0_2_holds(restored_url):
    with psycopg.connect(restored_url) as connection:
        connection.execute("DELETE FROM subscriber WHERE address = %s", [REMOVED])
    restore_backup(restored_url, BACKUP_PATH, now=NOW, replace=True)
    with psycopg.connect(restored_url) as connection:
        addresses = {address for (address,) in connection.execute("SELECT address FROM subscriber")}
    assert (KEPT in addresses, REMOVED in addresses) == (True, False)


def test_restore_prints_the_age_of_the_backup(database, backup_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    run_cli("db", "backup", backup_path)
    age_minutes = re.search(r"(-?\d+) min", run_cli("db", "restore", backup_path).stdout)[1]
    assert 0 <= int(age_minutes) <= 6


def test_backup_time_is_not_the_modification_time(database, backup_path):
    backup_path.write_bytes(BACKUP_PATH.read_bytes())
    copy_time = read_backup_time(database.url, backup_path)
    assert copy_time == read_backup_time(database.url, BACKUP_PATH)
