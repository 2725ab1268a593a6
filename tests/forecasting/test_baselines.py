from tests.support.helpers import query_frame


def query_disk_m_forecasts(database, forecaster):
    return query_frame(
        database,
        f"SELECT probability, observed FROM forecast_outcome WHERE forecaster = '{forecaster}' "
        "AND scope = 'disk' AND threshold = 'M' AND window_hours = 24 AND lead_day = 1 "
        "ORDER BY valid_from",
    )


def test_climatology_is_event_rate_of_last_120_labeled_days(replayed):
    forecasts = query_disk_m_forecasts(replayed, "climatology")
    label_delay_days = 4
    expected = forecasts["observed"].iloc[:-label_delay_days].tail(120).mean()
    assert forecasts["probability"].iloc[-1] == round(expected, 2)


def test_persistence_repeats_previous_outcome(replayed):
    forecasts = query_disk_m_forecasts(replayed, "persistence")
    previous_outcomes = forecasts["observed"].shift().astype(float)
    # A flare that starts before midnight and peaks after it is available only a day later.
    assert (forecasts["probability"] == previous_outcomes).mean() > 0.95
