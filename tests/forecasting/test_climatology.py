"""The fallback to the rolling climatology while inputs are missing."""

import pandas as pd
import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.time import DAY, HOUR
from flarecast_ops.demo.simulation import simulate_sun
from flarecast_ops.forecasting.issue import issue_forecast
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    make_summary_batch,
    query_scalar,
    store_batches,
    truncate_observations,
)

TODAY = NOW.floor("D")


def test_forecast_approaches_climatology_after_data_ends(database):
    data_end = TODAY - 11 * DAY
    sun = simulate_sun(data_end - 130 * DAY, TODAY, regions_per_day=3, sharp_every_hours=24)
    store_batches(database, truncate_observations(sun, data_end))
    for outage_days in (5, 10):
        run = issue_forecast(database, data_end + outage_days * DAY, NOW)
        climatology = query_scalar(
            database,
            f"SELECT probability FROM forecast_outcome WHERE issue_id = {run.id} AND forecaster = "
            "'climatology' AND scope = 'disk' AND threshold = 'M' AND window_hours = 24 AND lead_day = 1",
        )
        assert climatology > 0.3
        assert run.disk.get_24h_probability("M") == pytest.approx(climatology, rel=0.2)
        assert not run.is_spotless
        assert run.missing_required_inputs == (InputSource.SUMMARY, InputSource.FLARES)


def test_forecast_without_flare_catalog_scales_with_recent_flare_rate(new_database):
    days = pd.date_range(end=TODAY, periods=70)
    daily_summaries = [make_summary_batch(day, (14566, 0, 40)) for day in days]
    summaries = Batch(
        "test",
        regions=pd.concat(batch.regions for batch in daily_summaries),
        summaries=pd.concat(batch.summaries for batch in daily_summaries),
    )

    def forecast_after_flares(goes_class):
        reports = [(day + 9 * HOUR, goes_class, 14566) for day in days[:-3:2]]
        database = new_database()
        store_batches(database, summaries, make_flare_batch(*reports, coverage=(days[0], days[-3])))
        return issue_forecast(database, TODAY, NOW)

    after_c, after_m = forecast_after_flares("C1.0"), forecast_after_flares("M1.0")
    assert after_m.missing_required_inputs == (InputSource.FLARES,)
    assert after_c.disk.get_24h_probability("M") < 0.05
    assert 0.2 < after_m.disk.get_24h_probability("M") < 0.6
    assert after_m.regions[0].get_24h_probability("M") > 5 * after_c.regions[0].get_24h_probability(
        "M"
    )
