"""The SQL score views, checked against the `scores` package and `core.metrics`."""

import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr

from flarecast_ops.core.metrics import (
    compute_brier_score,
    compute_brier_skill,
    compute_contingency_by_threshold,
    compute_contingency_table,
    compute_roc_auc,
    compute_stratified_brier_skill,
)
from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import run_readonly_query
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.verification.scoring import score_cases
from tests.support.helpers import (
    REPOSITORY_ROOT,
    make_flare_batch,
    query_frame,
    query_rows,
    query_scalar,
    store_batches,
)
from tests.support.peers import build_peer_batch
from tests.support.verification import PEER_DAYS, build_series_filter

DISK_M_FILTER = build_series_filter("disk", "M")


def query_outcomes(database, condition):
    return query_frame(
        database, f"SELECT * FROM forecast_outcome WHERE {condition} ORDER BY valid_from"
    )


def extract_arrays(cases):
    return [cases[column].to_numpy(float) for column in ("probability", "warning", "observed")]


@pytest.mark.parametrize(("scope", "threshold"), [("region", "C"), ("region", "M"), ("disk", "M")])
@pytest.mark.parametrize(
    ("from_clause", "first_day", "last_day"),
    [
        ("score WHERE period = 'all' AND", "2000-01-01", "2030-01-01"),
        ("score WHERE period = '2022' AND", "2022-01-01", "2022-12-31"),
        ("score_between('2021-11-20', '2022-02-03') WHERE", "2021-11-20", "2022-02-03"),
        ("score_between('2020-06-01', '2022-01-20') WHERE", "2020-06-01", "2022-01-20"),
        ("score_between('2022-01-02', '2022-03-30') WHERE", "2022-01-02", "2022-03-30"),
    ],
)
def test_sql_scores_match_scores_package(
    replayed, scope, threshold, from_clause, first_day, last_day
):
    series_filter = build_series_filter(scope, threshold)
    cases = query_outcomes(
        replayed, f"{series_filter} AND valid_from BETWEEN '{first_day}' AND '{last_day}'"
    )
    probability, warnings, observed = map(xr.DataArray, extract_arrays(cases))
    table = scores.categorical.BinaryContingencyManager(warnings, observed)
    brier = scores.probability.brier_score(probability, observed)
    climatology_brier = scores.probability.brier_score(observed * 0 + observed.mean(), observed)
    curve = scores.probability.roc_curve_data(
        probability, observed, [0, *np.unique(probability), 1]
    )
    expected = {
        "cases": len(cases),
        "hits": table.get_counts()["tp_count"],
        "false_alarms": table.get_counts()["fp_count"],
        "pod": table.probability_of_detection(),
        "far": table.false_alarm_ratio(),
        "precision": table.precision(),
        "accuracy": table.accuracy(),
        "balanced_accuracy": (table.sensitivity() + table.specificity()) / 2,
        "tss": table.peirce_skill_score(),
        "hss": table.heidke_skill_score(),
        "brier": brier,
        "bss": 1 - brier / climatology_brier,
        "roc_area": curve["AUC"],
        "best_tss": (curve["POD"] - curve["POFD"]).max(),
    }
    sql_scores = query_frame(replayed, f"SELECT * FROM {from_clause} {series_filter}")
    (actual,) = sql_scores[list(expected)].to_dict("records")
    assert actual == pytest.approx({name: float(score) for name, score in expected.items()})


def test_score_view_matches_core_metrics(replayed):
    probability, warnings, observed = extract_arrays(query_outcomes(replayed, DISK_M_FILTER))
    table = compute_contingency_table(warnings, observed)
    _, by_threshold = compute_contingency_by_threshold(probability, observed)
    count_names = ["hits", "misses", "false_alarms", "correct_negatives"]
    score_names = ["pod", "far", "precision", "accuracy", "balanced_accuracy", "tss", "hss"]
    expected = {name: getattr(table, name) for name in count_names + score_names} | {
        "brier": compute_brier_score(probability, observed),
        "bss": compute_brier_skill(probability, observed),
        "roc_area": compute_roc_auc(by_threshold),
        "best_tss": by_threshold.tss.max(),
    }
    actual = query_frame(replayed, f"SELECT * FROM score WHERE period = 'all' AND {DISK_M_FILTER}")
    assert actual.iloc[0][list(expected)].to_dict() == pytest.approx(expected)


def test_roc_area_of_verify_equals_that_of_the_score_view(replayed):
    series_filter = build_series_filter("region", "M")
    cases = query_outcomes(replayed, series_filter).astype({"observed": float, "warning": float})
    query = f"SELECT roc_area FROM score WHERE period = 'all' AND {series_filter}"
    assert score_cases(cases).scores["roc_area"].value == pytest.approx(
        query_scalar(replayed, query)
    )


def test_head_to_head_within_year_skill_matches_core_metrics(replayed):
    store_batches(replayed, build_peer_batch(PEER_DAYS, 0.3))
    cases = query_outcomes(replayed, DISK_M_FILTER).head(len(PEER_DAYS))
    probability, _, observed = extract_arrays(cases)
    years = cases["valid_from"].dt.year.to_numpy()
    ((skill, reference_skill),) = query_rows(
        replayed,
        "SELECT bss_within_years, rival_bss_within_years FROM head_to_head WHERE rival = 'swpc'",
    )
    assert skill == pytest.approx(compute_stratified_brier_skill(probability, observed, years))
    assert reference_skill == pytest.approx(
        compute_stratified_brier_skill(np.full(len(cases), 0.3), observed, years)
    )


def test_reliability_bins_contain_every_case(replayed):
    series_filter = build_series_filter("region", "C")
    cases = query_outcomes(replayed, series_filter).astype({"observed": float})
    expected = cases.groupby(np.floor(cases["probability"] * 10))["observed"].agg(["size", "mean"])
    bins = query_frame(
        replayed,
        f"SELECT cases, event_rate FROM reliability WHERE period = 'all' AND {series_filter} "
        "ORDER BY bin_from",
    )
    assert bins.to_numpy(float) == pytest.approx(expected.to_numpy(float))


@pytest.fixture
def recent_scores(database):
    """The `last N days` rows of `score`, for a peer's last 100 days, which had no flare."""
    today = query_scalar(database, "SELECT now()").date()
    days = pd.date_range(end=to_utc(today) - DAY, periods=100)
    store_batches(
        database, build_peer_batch(days, 0.2), make_flare_batch(coverage=(days[0], today))
    )
    return query_rows(
        database, "SELECT period, cases, bss, roc_area, tss FROM score WHERE period LIKE 'last%'"
    )


def test_recent_periods_end_yesterday(recent_scores):
    case_counts = {period: case_count for period, case_count, *_ in recent_scores}
    assert case_counts == {"last 30 days": 30, "last 90 days": 90, "last 365 days": 100}


def test_scores_are_null_without_events(recent_scores):
    assert [row[2:] for row in recent_scores] == [(None, None, None)] * 3


def test_head_to_head_scores_only_paired_cases(replayed):
    days = pd.date_range(to_utc("2022-03-01"), to_utc("2022-04-30"))
    store_batches(replayed, build_peer_batch(days, 0.3), build_peer_batch(days, 0.9, lead_day=2))
    march_cases = query_outcomes(replayed, f"{DISK_M_FILTER} AND valid_from >= '2022-03-01'")
    probability, _, observed = extract_arrays(march_cases)
    expected = {
        "cases": 31,
        "brier": ((probability - observed) ** 2).mean(),
        "rival_brier": ((0.3 - observed) ** 2).mean(),
    }
    (actual,) = query_frame(
        replayed, "SELECT cases, brier, rival_brier FROM head_to_head WHERE rival = 'swpc'"
    ).to_dict("records")
    assert actual == pytest.approx(expected)


def test_head_to_head_pairs_each_lead_day_separately(replayed):
    days = pd.date_range(to_utc("2021-11-05"), periods=100)
    probabilities = {1: 0.1, 2: 0.2, 3: 0.3}  # By lead day.
    for lead_day, probability in probabilities.items():
        store_batches(replayed, build_peer_batch(days, probability, lead_day=lead_day))
    observed = query_outcomes(replayed, "forecaster = 'swpc'")["observed"].astype(float)
    pairs = query_frame(
        replayed, "SELECT * FROM head_to_head WHERE rival ~ 'swpc' ORDER BY lead_day"
    )
    assert pairs[["rival", "schedule", "lead_day", "cases"]].to_dict("list") == {
        "rival": ["swpc", "swpc outlook", "swpc outlook"],
        "schedule": ["daily", "outlook", "outlook"],
        "lead_day": [1, 2, 3],
        "cases": [100, 100, 100],
    }
    assert pairs["rival_brier"].tolist() == pytest.approx(
        [((probability - observed) ** 2).mean() for probability in probabilities.values()]
    )


@pytest.mark.parametrize(
    "from_clause", ["score WHERE period = 'all'", "head_to_head WHERE rival = 'climatology'"]
)
def test_live_and_replay_are_scored_separately(replayed, from_clause):
    day = to_utc("2022-03-31")
    issue_forecast(replayed, day, day)
    query = f"SELECT mode, cases FROM {from_clause} AND {DISK_M_FILTER} ORDER BY mode"
    assert query_rows(replayed, query) == [("live", 1), ("replay", 151)]


@pytest.mark.parametrize(("flux_scale", "expected_2019"), [("reported", False), ("true", None)])
def test_peers_before_2020_are_labeled_only_on_reported_scale(
    new_database, flux_scale, expected_2019
):
    database = new_database(flux_scale=flux_scale)
    store_batches(
        database,
        build_peer_batch([to_utc("2019-12-31"), to_utc("2020-01-01")], 0.1),
        make_flare_batch(coverage=("2019-12-01", "2020-02-01")),
    )
    query = "SELECT extract(year FROM valid_from), observed FROM forecast_outcome ORDER BY 1"
    assert query_rows(database, query) == [(2019, expected_2019), (2020, False)]


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY_ROOT / "sql/queries").glob("*.sql")), ids=lambda path: path.stem
)
def test_example_query_returns_rows(replayed, path):
    store_batches(
        replayed, build_peer_batch(PEER_DAYS, 0.3), build_peer_batch(PEER_DAYS, 0.3, lead_day=2)
    )
    with run_readonly_query(replayed, path.read_text()) as (_, rows):
        assert list(rows)
