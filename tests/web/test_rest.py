import base64
import io
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psycopg
import pytest

from flarecast_ops import api
from flarecast_ops.core.time import MINUTE
from flarecast_ops.db.query import execute_sql
from flarecast_ops.queries import pagination
from flarecast_ops.queries.resources import RESOURCES
from flarecast_ops.web import query_queue
from tests.support.helpers import NOW, compute_table_digests, query_rows, query_scalar, run_sql
from tests.support.waiting import wait_until
from tests.support.web import ARCHIVE_TIME, FLARE_FLUXES, SUBSCRIBER, open_web_client

DAY_RANGE = {"start": "2022-03-10", "end": "2022-03-11"}
EACH_RESOURCE = pytest.mark.parametrize("resource", RESOURCES, ids=lambda resource: resource.name)


def get_items(client, name, **parameters):
    return client.get(f"/api/v1/{name}", params=parameters).raise_for_status().json()["items"]


def get_error_parameters(response):
    assert response.status_code == 422
    return [detail["loc"][1] for detail in response.json()["detail"]]


def encode_cursor(key):
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode()


@EACH_RESOURCE
def test_items_match_their_declared_model(archive_client, resource):
    items = get_items(archive_client, resource.name, limit=50)
    assert items
    for item in items:
        assert list(item) == list(resource.item_model.model_fields)
        resource.item_model.model_validate(item)


@EACH_RESOURCE
@pytest.mark.parametrize("order", ["asc", "desc"])
def test_following_next_gives_each_item_once_in_order(archive_client, resource, order):
    expected_items = get_items(archive_client, resource.name, limit=120, order=order)
    page_size = max(len(expected_items) // 4, 1)
    items, url = [], f"/api/v1/{resource.name}?limit={page_size}&order={order}"
    while url and len(items) < len(expected_items):
        page = archive_client.get(url).raise_for_status().json()
        items, url = items + page["items"], page["next"]
    assert items[: len(expected_items)] == expected_items


@EACH_RESOURCE
def test_empty_database_gives_an_empty_page(client, resource):
    assert client.get(f"/api/v1/{resource.name}").json() == {"items": [], "next": None}


def test_forecasts_equal_the_sql_view(archive_client, archive):
    items = get_items(
        archive_client, "forecasts", **DAY_RANGE, forecaster="flarecast", threshold=["M", "X"]
    )
    expected_rows = query_rows(
        archive[0],
        "SELECT noaa_ar, threshold, window_hours, probability, observed FROM forecast_outcome WHERE "
        "valid_from = '2022-03-10' AND forecaster = 'flarecast' AND threshold IN ('M', 'X')",
    )
    fields = ("noaa_ar", "threshold", "window_hours", "probability", "observed")
    assert len(items) == len(expected_rows) > 0
    assert {tuple(item[field] for field in fields) for item in items} == set(expected_rows)


def test_interval_is_half_open_and_honours_an_offset(archive_client):
    items = get_items(
        archive_client, "flux", start="2022-03-31T08:01+02:00", end="2022-03-31T06:03Z"
    )
    assert [item["flux"] for item in items] == pytest.approx(FLARE_FLUXES[1:3])


def test_min_peak_flux_selects_large_flares(archive_client, archive):
    expected_count = query_scalar(archive[0], "SELECT count(*) FROM flare WHERE peak_flux >= 1e-5")
    assert len(get_items(archive_client, "flares", min_peak_flux=1e-5)) == expected_count > 0


def test_scores_equal_sql_and_withhold_skill_from_too_few_events(archive_client, archive):
    items = get_items(archive_client, "scores", start="2021-12-01", end="2022-03-01")
    rows = query_rows(
        archive[0],
        "SELECT cases, events, brier, bss FROM score_between('2021-12-01', '2022-02-28') "
        "ORDER BY forecaster, mode, schedule, scope, threshold, window_hours, lead_day",
    )
    expected = [
        pytest.approx((cases, brier, bss if min(events, cases - events) >= 10 else None))
        for cases, events, brier, bss in rows
    ]
    assert [(item["cases"], item["brier"], item["bss"]) for item in items] == expected
    assert {item["enough_events"] for item in items} == {True, False}


def test_csv_has_the_rows_of_the_json(archive_client):
    response = archive_client.get("/api/v1/flux", params={"format": "csv"})
    assert response.headers["content-type"].startswith("text/csv")
    table = pd.read_csv(io.StringIO(response.text))
    pd.testing.assert_frame_equal(table, pd.DataFrame(get_items(archive_client, "flux")), atol=0)


def test_csv_with_a_limit_links_to_its_next_page(archive_client):
    first_page = archive_client.get("/api/v1/flux?format=csv&limit=2")
    second_page = archive_client.get(first_page.links["next"]["url"])
    assert second_page.text.splitlines()[1].startswith((ARCHIVE_TIME + 2 * MINUTE).isoformat())


def test_oversized_csv_is_refused_instead_of_truncated(archive_client, monkeypatch):
    monkeypatch.setattr(pagination, "MAX_PAGE_SIZE", len(FLARE_FLUXES) - 1)
    assert get_error_parameters(archive_client.get("/api/v1/flux?format=csv")) == ["limit"]


def test_csv_text_is_not_a_formula(client, database):
    run_sql(database, "INSERT INTO summary VALUES ('2024-05-10', 'srs')")
    run_sql(
        database,
        "INSERT INTO region_day (date, noaa_ar, mag_class) VALUES ('2024-05-10', 1, '=1+1')",
    )
    assert client.get("/api/v1/regions?format=csv").text.splitlines()[1].endswith(",'=1+1")


@pytest.mark.parametrize(
    ("query", "expected_parameter"),
    [
        ("start=yesterday", "start"),
        ("start=2024", "start"),
        ("start=03/04/2024", "start"),
        ("end=9999-12-31T23:59-12:00", "end"),
        ("start=2024-05-02&end=2024-05-01", "end"),
        ("start=2024-05-01&start=2024-05-02", "start"),
        ("limit=0", "limit"),
        ("limit=1000000", "limit"),
        ("threshold=Z", "threshold"),
        ("noaa_ar=99999999999", "noaa_ar"),
        ("forecaster=%00", "forecaster"),
        ("format=xml", "format"),
        ("treshold=M", "treshold"),
        ("cursor=abc", "cursor"),
        (f"cursor={encode_cursor(5)}", "cursor"),
        (f"cursor={encode_cursor(['2024-05-01', *'abcdefgh'])}", "cursor"),
    ],
)
def test_bad_request_names_its_parameter(archive_client, query, expected_parameter):
    response = archive_client.get(f"/api/v1/forecasts?{query}")
    assert get_error_parameters(response) == [expected_parameter]


def test_issued_window_gives_the_issued_probabilities(archive):
    forecast_time = ARCHIVE_TIME.floor("D")
    with open_web_client(*archive, lambda: forecast_time + MINUTE) as client:
        items = get_items(client, "forecasts/window", start="2022-03-31", end="2022-04-01")
    expected_rows = query_rows(
        archive[0],
        "SELECT threshold, probability FROM forecast_outcome WHERE forecaster = 'flarecast' AND scope = "
        "'disk' AND schedule = 'daily' AND window_hours = 24 AND valid_from = '2022-03-31' ORDER BY 1",
    )
    assert [(item["threshold"], item["probability"]) for item in items] == expected_rows


def test_window_is_also_csv(archive_client):
    query = "start=2022-04-01T12:00Z&end=2022-04-01T16:00Z&format=csv"
    table = pd.read_csv(io.StringIO(archive_client.get(f"/api/v1/forecasts/window?{query}").text))
    assert list(table["threshold"]) == ["C", "M", "M5", "X"]
    assert table["probability"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("query", "expected_parameter"),
    [
        ("start=2022-04-01", "end"),
        ("start=2022-04-01&end=2022-05-01", "end"),
        ("start=2022-01-01&end=2022-04-01", "start"),
    ],
)
def test_bad_window_names_its_parameter(archive_client, query, expected_parameter):
    response = archive_client.get(f"/api/v1/forecasts/window?{query}")
    assert get_error_parameters(response) == [expected_parameter]


def test_window_without_a_current_forecast_is_unavailable_and_issues_none(client, database):
    response = client.get("/api/v1/forecasts/window?start=2026-12-02&end=2026-12-03")
    assert response.status_code == 503
    assert query_scalar(database, "SELECT count(*) FROM issue") == 0


def test_filter_value_is_never_sql(archive_client):
    assert get_items(archive_client, "forecasts", forecaster="x' OR true --") == []


def test_no_response_reveals_a_subscriber_or_changes_the_database(archive_client, archive):
    digests_before = compute_table_digests(archive[0])
    for resource in RESOURCES:
        text = archive_client.get(f"/api/v1/{resource.name}", params={"order": "desc"}).text
        assert SUBSCRIBER.partition("@")[0] not in text
    assert get_items(archive_client, "forecasts", start="2022-05-01", end="2022-05-02") == []
    assert compute_table_digests(archive[0]) == digests_before


def test_only_public_data_is_open_to_other_origins(archive_client):
    def allows_any_origin(path):
        response = archive_client.get(path, headers={"Origin": "https://example.org"})
        return response.headers.get("access-control-allow-origin") == "*"

    expected = {
        "/api/v1/flux": True,
        "/openapi.json": True,
        "/hapi/catalog": True,
        "/health": False,
    }
    assert {path: allows_any_origin(path) for path in expected} == expected


def test_simulated_data_is_marked(archive_client):
    assert archive_client.get("/api/v1/flux").headers["flarecast-simulated"] == "true"


def test_next_url_starts_with_the_public_url(archive):
    database, settings = archive
    public_settings = settings.model_copy(update={"web_url": "https://example.org/sun/"})
    with open_web_client(database, public_settings, lambda: NOW) as client:
        next_url = client.get("/api/v1/flux?limit=1").json()["next"]
    assert next_url.startswith("https://example.org/sun/api/v1/flux?limit=1&cursor=")


def test_read_pool_cannot_write(database):
    with (
        pytest.raises(psycopg.errors.ReadOnlySqlTransaction),
        database.open_read_pool(1, 5).read_transaction() as session,
    ):
        execute_sql(session, "DELETE FROM flare")


def test_blocked_query_times_out(database, settings, monkeypatch):
    monkeypatch.setattr(api, "STATEMENT_TIMEOUT_SECONDS", 0.2)
    with (
        open_web_client(database, settings(), lambda: NOW) as client,
        database.transaction() as session,
    ):
        execute_sql(session, "LOCK flare")
        assert client.get("/api/v1/flares").status_code == 503


def test_clients_use_only_the_pool_and_overflow_is_refused(database, settings, monkeypatch):
    monkeypatch.setattr(api, "STATEMENT_TIMEOUT_SECONDS", 120)
    monkeypatch.setattr(query_queue, "MAX_WAITING_QUERIES", 3)
    client_count, refusals = 12, threading.Semaphore(0)
    expected_refusal_count = client_count - api.READ_POOL_SIZE - 3
    blocked_query = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    with (
        open_web_client(database, settings(), lambda: NOW) as client,
        ThreadPoolExecutor(client_count) as pool,
    ):

        def request_flares():
            status_code = client.get("/api/v1/flares").status_code
            if status_code == 503:
                refusals.release()
            return status_code

        with database.transaction() as session:
            execute_sql(session, "LOCK flare")
            futures = []
            for index in range(client_count):
                futures.append(pool.submit(request_flares))
                expected_count = min(index + 1, api.READ_POOL_SIZE)
                wait_until(
                    lambda count=expected_count: query_scalar(database, blocked_query) == count
                )
                threading.Event().wait(0.05)
            assert refusals.acquire(timeout=60)
            assert query_scalar(database, blocked_query) == api.READ_POOL_SIZE
            assert client.get("/latest.json").json().keys() == {"error"}
        status_codes = [future.result() for future in futures]
    assert 0 < status_codes.count(503) <= expected_refusal_count
    assert set(status_codes) == {200, 503}


def test_schemathesis_finds_no_fault(archive_client, tmp_path):
    # Valid parameters can still be refused together, as with an end before the start.
    options = (
        "--checks all --exclude-checks positive_data_acceptance --seed 1 --max-examples 15 "
        "--phases examples,fuzzing --generation-database none --no-color"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", *options.split()]
    result = subprocess.run(
        [*command, str(archive_client.base_url.join("/openapi.json"))],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"Tested: {len(RESOURCES) + 1}" in result.stdout  # with forecasts/window
