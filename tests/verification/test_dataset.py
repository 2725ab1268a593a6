import pandas as pd
import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.verification.dataset import load_verification_set, score_first_flares
from flarecast_ops.verification.repository import ForecastSelection
from tests.support.helpers import query_frame, query_scalar, store_batches
from tests.support.peers import build_peer_batch
from tests.support.verification import build_series_filter


def load_replay_set(database):
    with database.read_transaction() as session:
        return load_verification_set(session, ForecastSelection("replay"))


def get_m_product(verification_set, scope, lead_day=1):
    (product,) = [
        product
        for product in verification_set.products
        if (product.scope, product.threshold, product.window.lead_day) == (scope, "M", lead_day)
    ]
    return product


@pytest.mark.parametrize("scope", ["disk", "region"])
def test_estimates_match_score_view_and_lie_within_intervals(replayed, scope):
    scores = get_m_product(load_replay_set(replayed), scope).score_set.scores
    (expected,) = query_frame(
        replayed, f"SELECT * FROM score WHERE period = 'all' AND {build_series_filter(scope, 'M')}"
    ).to_dict("records")
    assert {"bss", "brier", "tss"} <= scores.keys()
    for name in expected.keys() & scores.keys():
        assert scores[name].value == pytest.approx(expected[name]), name
        assert scores[name].low <= scores[name].value <= scores[name].high, name


@pytest.mark.parametrize("scope", ["disk", "region"])
def test_skill_difference_matches_head_to_head_view(replayed, scope):
    paired_scores = get_m_product(load_replay_set(replayed), scope).paired_scores["mcintosh"]
    expected = query_scalar(
        replayed,
        "SELECT bss - rival_bss FROM head_to_head "
        f"WHERE rival = 'mcintosh' AND {build_series_filter(scope, 'M')}",
    )
    assert paired_scores.scores["bss_difference"].value == pytest.approx(expected)


def test_first_flare_scores_exclude_cases_after_first_flare(replayed):
    verification_set = load_replay_set(replayed)
    product = get_m_product(verification_set, "region")
    with replayed.read_transaction() as session:
        score_set = score_first_flares(session, verification_set)[product.name]
    first_flare_count = query_scalar(
        replayed,
        "SELECT count(*) FROM (SELECT noaa_ar, min(onset)::date AS date FROM flare WHERE "
        "peak_flux >= 1e-5 GROUP BY 1) first_flare JOIN region_day USING (noaa_ar, date) "
        "WHERE date BETWEEN '2021-11-01' AND '2022-03-31'",
    )
    assert score_set.event_count == first_flare_count < product.score_set.event_count


def test_outlook_is_paired_with_peer_forecast_of_same_lead_day(replayed):
    days = pd.date_range(to_utc("2021-11-05"), periods=100)
    for lead_day, probability in {1: 0.1, 2: 0.2, 3: 0.3}.items():
        store_batches(replayed, build_peer_batch(days, probability, lead_day=lead_day))
    product = get_m_product(load_replay_set(replayed), "disk", lead_day=3)
    assert set(product.paired_cases["swpc"]["reference_probability"]) == {0.3}
