"""Compatibility with databases and backups of release 0.3.0, whose make_release_backup made this one."""

from pathlib import Path

import pytest

from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.ingestion.imports import undo_imports
from flarecast_ops.notifications.flare_alerts import enqueue_flare_alerts
from flarecast_ops.nowcasting.replay import replay_nowcasts
from flarecast_ops.settings import Settings
from tests.support.backups import (
    assert_queued_mail_is_sent,
    assert_rebuild_changes_only_rounding,
    assert_upgrade_preserves_rows,
)
from tests.support.helpers import query_rows, query_scalar

BACKUP_PATH = Path(__file__).with_name("simulated_0.3.0.dump")
LIVE_DAY, LAST_TIME = to_utc("2026-06-01"), to_utc("2026-06-01 03:32")
FLUX_IMPORT_ID = 4


def test_upgrade_preserves_stored_data(restored_url):
    tables = (
        "forecast",
        "model",
        "nowcast",
        "xray_reading",
        "flare_detection",
        "location",
        "outbox",
    )
    assert_upgrade_preserves_rows(restored_url, tables)


def test_nowcast_replay_after_upgrade_matches_the_live_nowcasts(restored_url):
    query = "SELECT observed_at, p_x1 FROM nowcast_outcome WHERE mode = '{}'"
    with Database(Settings()) as database:
        replay_nowcasts(database, LIVE_DAY, LIVE_DAY, LIVE_DAY + 2 * DAY)
        live = dict(query_rows(database, query.format("live")))
        replayed = dict(query_rows(database, query.format("replay")))
    assert live
    assert {time: replayed[time] for time in live} == pytest.approx(live, rel=1e-4)


def test_mail_queued_before_the_upgrade_is_sent(restored_url, mailbox):
    assert_queued_mail_is_sent(mailbox, LAST_TIME)


def test_flare_announced_before_the_upgrade_is_not_announced_again(restored_url):
    with Database(Settings()) as database:
        assert (
            query_scalar(database, "SELECT count(*) FROM flare_event WHERE end_time IS NULL") == 1
        )
        assert enqueue_flare_alerts(database, Settings(), LAST_TIME) == 0


def test_flux_import_from_before_the_upgrade_can_be_undone(restored_url):
    count_query = f"SELECT count(*) FROM xray_reading WHERE observed_at < '{LIVE_DAY}'"
    with Database(Settings()) as database:
        assert query_scalar(database, count_query) > 0
        undo_imports(database, [FLUX_IMPORT_ID], LAST_TIME)
        assert query_scalar(database, count_query) == 0
        assert_rebuild_changes_only_rounding(database)
