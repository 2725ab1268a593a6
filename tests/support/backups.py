"""Checks that apply to the backup of each release."""

import pandas as pd
import psycopg

from flarecast_ops.db.database import Database
from flarecast_ops.notifications.delivery import send_queued_messages
from flarecast_ops.settings import Settings
from tests.support.helpers import compute_table_digests, query_rows, rebuild_derived_tables, run_sql

COLUMNS_QUERY = """
    SELECT table_name, string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
    JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_schema = 'public' AND table_type = 'BASE TABLE'
      AND table_name NOT IN ('migration', 'alembic_version')
    GROUP BY 1
"""


def load_all_rows(url, columns_by_table):
    with psycopg.connect(url) as connection:
        return {
            table: sorted(connection.execute(f"SELECT ROW({columns})::text FROM {table}"))
            for table, columns in columns_by_table.items()
        }


def assert_rebuild_changes_only_rounding(database):
    """Allow for a backup from another CPU type, whose exp() can differ in the last bit."""
    query = "SELECT * FROM region_history ORDER BY noaa_ar, as_of"
    digests_before = compute_table_digests(database)
    history_before = pd.DataFrame(query_rows(database, query))
    rebuild_derived_tables(database)
    digests = compute_table_digests(database)
    assert {table for table in digests if digests[table] != digests_before[table]} <= {
        "region_history"
    }
    history = pd.DataFrame(query_rows(database, query))
    pd.testing.assert_frame_equal(history, history_before, rtol=1e-9, atol=0)


def assert_upgrade_preserves_rows(url, non_empty_tables):
    with psycopg.connect(url) as connection:
        columns_by_table = dict(connection.execute(COLUMNS_QUERY).fetchall())
    rows_before = load_all_rows(url, columns_by_table)
    assert [table for table in non_empty_tables if not rows_before[table]] == []
    Database(Settings()).close()
    assert load_all_rows(url, columns_by_table) == rows_before


def assert_queued_mail_is_sent(mailbox, now):
    with Database(Settings()) as database:
        query = "SELECT message_id FROM outbox WHERE state = 'waiting' AND address LIKE '%@%'"
        expected_ids = sorted(message_id for (message_id,) in query_rows(database, query))
        run_sql(database, "DELETE FROM outbox WHERE address NOT LIKE '%@%'")  # no mock serves it
        send_queued_messages(database, Settings(), lambda: now)
    assert expected_ids
    assert sorted(message["Message-ID"] for message in mailbox.messages) == expected_ids
