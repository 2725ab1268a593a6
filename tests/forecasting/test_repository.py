import math

import psycopg
import pytest

from flarecast_ops.core.time import DAY
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.repository import load_forecast_run
from tests.support.helpers import NOW, make_summary_batch, run_sql, store_batches

TODAY = NOW.floor("D")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE forecast SET probability = 0.5",
        "UPDATE forecast SET permanent = false",
        "DELETE FROM forecast",
        "TRUNCATE forecast",
        "TRUNCATE issue CASCADE",
        "DELETE FROM issue",
        "UPDATE issue SET issued_at = moment",
        "UPDATE issue_input SET inputs = ''",
        "UPDATE track SET mode = 'replay'",
        "UPDATE model SET body = '{}'",
        "DELETE FROM model",
    ],
)
def test_database_rejects_changes_to_live_run(database, statement):
    issue_forecast(database, TODAY, NOW, allow_no_inputs=True)
    with pytest.raises(psycopg.IntegrityError):
        run_sql(database, statement)


def test_run_stored_without_unlisted_share_gets_it_from_its_rates(database):
    store_batches(database, make_summary_batch(TODAY - DAY, (14566, 0, 300)))
    run_id = issue_forecast(database, TODAY - DAY, NOW).id
    run_sql(database, "UPDATE issue_input SET features = features - 'unlisted_share_m'")
    with database.read_transaction() as session:
        run = load_forecast_run(session, run_id)
    disk_rate, region_rate = (
        -math.log(1 - scope.get_24h_probability("M")) for scope in (run.disk, *run.regions)
    )
    assert run.compute_unlisted_contribution("M").share == pytest.approx(
        1 - region_rate / disk_rate
    )
