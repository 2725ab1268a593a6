import numpy as np
import pandas as pd
import pytest

from flarecast_ops.core.time import HOUR, to_utc
from flarecast_ops.db.bulk import copy_frame, query_frame, upsert_frame
from flarecast_ops.db.database import ChangeSummary, use_savepoint
from flarecast_ops.db.schema.forecasts import RegionHistoryRow
from flarecast_ops.db.schema.observations import XrayBackground
from flarecast_ops.errors import UsageError
from tests.support.helpers import query_rows

START = to_utc("2024-05-10")


def make_history(**columns):
    """Return `region_history` rows for one region, hourly from START."""
    frame = pd.DataFrame(columns, dtype=float)
    return frame.assign(noaa_ar=13664, as_of=pd.date_range(START, periods=len(frame), freq="h"))


def upsert_history(database, history, **options):
    with database.write_transaction() as session:
        return upsert_frame(session, RegionHistoryRow, history, time_column="as_of", **options)


def test_copy_round_trips_floats_exactly(database):
    values = [0.1 + 0.2, np.pi * 1e-300, 1 / 3, np.nan]
    with database.write_transaction() as session:
        copy_frame(session, "region_history", make_history(cdec=values))
        stored = query_frame(session, "SELECT cdec FROM region_history ORDER BY as_of")
    np.testing.assert_array_equal(stored["cdec"], values)


def test_upsert_reports_only_new_and_changed_rows(database):
    upsert_history(database, make_history(cdec=[None, 2]))
    summary = upsert_history(database, make_history(cdec=[None, 5, 6]))
    assert summary == ChangeSummary(row_count=2, min_time=START + HOUR, max_time=START + 2 * HOUR)


def test_upsert_null_overwrites_only_columns_that_are_not_coalesced(database):
    upsert_history(database, make_history(cdec=[1], mdec=[2], xdec=[3]))
    upsert_history(database, make_history(cdec=[None], mdec=[None]), coalesce_columns=["mdec"])
    ((overwritten, coalesced, omitted),) = query_rows(
        database, "SELECT cdec, mdec, xdec FROM region_history"
    )
    assert (overwritten, coalesced, omitted) == (None, 2, 3)


def test_upsert_of_key_columns_alone_skips_existing_rows(database):
    upsert_history(database, make_history(cdec=[1]))
    keys = make_history(cdec=[1, 2]).drop(columns="cdec")
    assert upsert_history(database, keys).row_count == 1


def test_constraint_violation_in_a_savepoint_rolls_back_only_that_upsert(database):
    valid_row = pd.DataFrame({"date": [START], "flux": [1e-6]})
    with database.write_transaction() as session:
        upsert_frame(session, XrayBackground, valid_row)
        with pytest.raises(UsageError, match="xray_background"), use_savepoint(session):
            upsert_frame(session, XrayBackground, valid_row.assign(flux=-1.0))
    assert query_rows(database, "SELECT flux FROM xray_background") == [(1e-6,)]
