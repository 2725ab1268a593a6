"""Compatibility with databases and backups of release 0.2.0.

That release created the backup from simulated data: three imports, a trained model, two replays, live
runs on 2024-06-01 and 06-02, two email subscribers and a channel, and both sent and queued mail.
"""

from pathlib import Path

from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.ingestion.imports import undo_imports
from flarecast_ops.settings import Settings
from tests.support.backups import (
    assert_queued_mail_is_sent,
    assert_rebuild_changes_only_rounding,
    assert_upgrade_preserves_rows,
)
from tests.support.helpers import (
    NOW,
    query_rows,
    query_scalar,
)

BACKUP_PATH = Path(__file__).with_name("simulated_0.2.0.dump")
LAST_DAY = to_utc("2024-06-02")
SHARP_IMPORT_ID = 3


def test_upgrade_preserves_stored_data(restored_url):
    assert_upgrade_preserves_rows(
        restored_url, ("forecast", "model", "channel", "outbox", "xray_flux")
    )


def test_replay_after_upgrade_matches_the_live_run(restored_url):
    query = (
        "SELECT noaa_ar, threshold, window_hours, probability FROM forecast_outcome WHERE "
        f"forecaster = 'flarecast' AND schedule = 'daily' AND valid_from = '{LAST_DAY}' "
        "AND mode = '{}' ORDER BY 1, 2, 3"
    )
    with Database(Settings()) as database:
        issue_forecast(database, LAST_DAY, LAST_DAY + 2 * DAY)
        live_forecasts = query_rows(database, query.format("live"))
        assert live_forecasts
        assert query_rows(database, query.format("replay")) == live_forecasts


def test_mail_queued_before_the_upgrade_is_sent(restored_url, mailbox):
    assert_queued_mail_is_sent(mailbox, LAST_DAY + HOUR)


def test_import_from_before_the_upgrade_can_be_undone(restored_url):
    with Database(Settings()) as database:
        undo_imports(database, [SHARP_IMPORT_ID], NOW)
        imported_count_query = "SELECT count(*) FROM sharp WHERE observed_at < '2024-05-12'"
        assert query_scalar(database, imported_count_query) == 0
        assert_rebuild_changes_only_rounding(database)
