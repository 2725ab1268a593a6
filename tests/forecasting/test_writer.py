"""The rows that a forecast run writes to the archive."""

from flarecast_ops.core.batch import Catalog
from flarecast_ops.core.products import THRESHOLD_FLUX, WarningRule
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.replay import replay_forecasts
from tests.support.helpers import (
    NOW,
    make_flare_batch,
    make_summary_batch,
    query_frame,
    query_rows,
    query_scalar,
    store_batches,
)

PAST_DAY = to_utc("2022-05-10")
TODAY = NOW.floor("D")


def test_daily_run_has_every_product_for_every_region_and_disk(replayed):
    day_count, daily_product_count, outlook_product_count = 151, 12, 8
    region_day_count = query_scalar(
        replayed, "SELECT count(*) FROM region_day WHERE date BETWEEN '2021-11-01' AND '2022-03-31'"
    )
    expected_counts = {
        ("daily", forecaster): daily_product_count * (region_day_count + day_count)
        for forecaster in ("climatology", "flarecast", "mcintosh", "persistence")
    } | {
        ("outlook", forecaster): outlook_product_count * day_count
        for forecaster in ("climatology", "flarecast")
    }
    rows = query_rows(
        replayed, "SELECT schedule, forecaster, count(*) FROM forecast_outcome GROUP BY 1, 2"
    )
    assert {
        (schedule, forecaster): count for schedule, forecaster, count in rows
    } == expected_counts


def test_outlook_days_have_their_own_start_and_outcome(replayed):
    outlooks = query_frame(
        replayed,
        "SELECT o.lead_day, extract(day FROM o.valid_from - i.moment)::integer AS days_ahead, "
        "bool_and(o.observed = d.observed) AS matches_daily FROM forecast_outcome o JOIN issue i ON "
        "i.id = o.issue_id JOIN forecast_outcome d USING (valid_from, scope, threshold, window_hours) "
        "WHERE o.schedule = 'outlook' AND d.schedule = 'daily' GROUP BY 1, 2 ORDER BY 1",
    )
    assert outlooks.to_dict("records") == [
        {"lead_day": 2, "days_ahead": 1, "matches_daily": True},
        {"lead_day": 3, "days_ahead": 2, "matches_daily": True},
    ]


def test_sql_threshold_flux_matches_python(database):
    sql_fluxes = {
        name: query_scalar(database, f"SELECT threshold_flux('{name}')") for name in THRESHOLD_FLUX
    }
    assert sql_fluxes == THRESHOLD_FLUX


def test_outcome_and_score_follow_catalog_revisions(database):
    store_batches(database, make_summary_batch(TODAY, (14566, 0, 300)))
    issue_forecast(database, TODAY, NOW)
    condition = (
        "forecaster = 'flarecast' AND scope = 'region' AND threshold = 'M' AND window_hours = 24"
    )

    def revise_catalog(noaa_ar, coverage_end):
        batch = make_flare_batch(
            (NOW - HOUR, "M1.0", noaa_ar),
            coverage=(TODAY, coverage_end),
            catalog=Catalog.SWPC,
            is_authoritative=True,
        )
        store_batches(database, batch)
        scores = query_rows(
            database, f"SELECT events FROM score WHERE period = 'all' AND {condition}"
        )
        return {
            "observed": query_scalar(
                database, f"SELECT observed FROM forecast_outcome WHERE {condition}"
            ),
            "event_counts": [event_count for (event_count,) in scores],
        }

    assert revise_catalog(14566, coverage_end=NOW) == {"observed": None, "event_counts": []}
    assert revise_catalog(14566, coverage_end=TODAY + DAY) == {
        "observed": True,
        "event_counts": [1],
    }
    assert revise_catalog(14567, coverage_end=TODAY + DAY) == {
        "observed": False,
        "event_counts": [0],
    }


def test_warnings_use_configured_probability_threshold(replayed):
    rule = WarningRule(probability_thresholds={"C": 0.1})
    run = issue_forecast(replayed, PAST_DAY, NOW, warnings=rule)
    scopes = (run.disk, *run.regions)
    warnings = [scope.get_warning("C") for scope in scopes]
    assert warnings == [scope.get_24h_probability("C") >= 0.1 for scope in scopes]
    assert set(warnings) == {True, False}


def test_tss_metric_issues_more_warnings_than_hss(replayed):
    warning_counts = {}
    for metric in ("hss", "tss"):
        replay_forecasts(
            replayed,
            PAST_DAY,
            PAST_DAY + 20 * DAY,
            NOW,
            retrain_yearly=False,
            name=metric,
            warnings=WarningRule(metric),
        )
        warning_counts[metric] = query_scalar(
            replayed,
            f"SELECT count(*) FROM forecast_outcome WHERE warning AND forecaster = '{metric}'",
        )
    assert 0 < warning_counts["hss"] < warning_counts["tss"]


def test_driver_sum_correlates_with_log_odds(replayed):
    forecasts = query_frame(
        replayed,
        "SELECT ln(probability / (1 - probability)) AS log_odds, "
        "(SELECT sum((d -> 'log_odds')::float8) FROM jsonb_array_elements(drivers) d) AS driver_sum "
        "FROM issue_input JOIN forecast_outcome USING (issue_id, noaa_ar) "
        "WHERE forecaster = 'flarecast' AND threshold = 'M' AND window_hours = 24",
    )
    assert forecasts["log_odds"].corr(forecasts["driver_sum"]) > 0.9
