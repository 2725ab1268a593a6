import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from flarecast_ops.core.time import DAY
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.web import app
from tests.support.service import get_status


@contextmanager
def block_connections(database, server):
    """Terminate the database's connections, and reject new ones until the context exits."""
    name = psycopg.conninfo.conninfo_to_dict(database.url)["dbname"]
    with psycopg.connect(server.cluster.url, user="postgres", autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        yield
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def fetch_raw_status(port, path):
    """Request `path` verbatim, which httpx would normalize, and return the status code."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_status_codes_before_first_forecast(client):
    expected_codes = {"/": 404, "/latest.json": 503, "/health": 503, "/unsubscribe/x": 404}
    assert {path: client.get(path).status_code for path in expected_codes} == expected_codes


@pytest.mark.parametrize("path", ["/missing.html", "/events/1.html", "/a/b/", "/.state.json"])
def test_missing_page_links_to_front_page(client, path):
    response = client.get(path)
    links = re.findall(r'href="(.*?)"', response.text)
    assert response.status_code == 404
    assert "/index.html" in {response.url.join(link).path for link in links}


def test_published_files_are_served_without_database(client, service, server):
    assert service.run_live_cycle() == []
    expected_json = (service.settings.site_directory / "latest.json").read_bytes()
    with block_connections(service.database, server):
        assert "<html" in client.get("/").raise_for_status().text
        assert client.get("/latest.json").content == expected_json


def test_health_follows_status_through_outage_and_staleness(client, service, server, upstream):
    assert service.run_live_cycle() == []
    response = client.get("/health")
    assert response.status_code == 200
    expected_status = get_status(service).model_dump(mode="json")
    assert response.json().keys() == expected_status.keys()
    assert response.json()["feeds"] == expected_status["feeds"]
    with block_connections(service.database, server):
        response = client.get("/health")
        assert (response.status_code, response.json()["healthy"]) == (503, False)
    assert client.get("/health").status_code == 200
    upstream.now += DAY
    assert client.get("/health").status_code == 503


def test_metrics_report_database_outage(client, service, server):
    with block_connections(service.database, server):
        families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    assert samples == {"flarecast_database_up": 0, "flarecast_healthy": 0}


def test_unsubscribe_is_unavailable_during_database_outage(client, service, server):
    with block_connections(service.database, server):
        assert client.post("/unsubscribe/x").status_code == 503


def test_health_returns_fallback_on_database_timeout(client, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(app, "DATABASE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(
        app, "check_health", lambda *args: released.wait(30) and check_health(*args)
    )
    response = client.get("/health")
    released.set()
    assert response.status_code == 503
    assert response.json().keys() == {"healthy", "problems"}
    assert len(response.json()["problems"]) == 1


def test_only_visible_files_inside_site_directory_are_served(client, service, port):
    site_directory = service.settings.site_directory
    site_directory.mkdir(parents=True)
    outside_file = site_directory.parent / "settings.env"
    for file in (site_directory / "page.html", site_directory / ".draft", outside_file):
        file.write_text("")
    (site_directory / "link.html").symlink_to(outside_file)
    assert client.get("/page.html").status_code == 200
    assert client.post("/page.html").status_code == 405

    outside_paths = ["/../settings.env", "/%2e%2e/settings.env", f"/{outside_file}", "/link.html"]
    invalid_paths = ["/.draft", "/page.html%00", "/page.html/x", "/" + "a" * 999]
    expected_codes = dict.fromkeys([*outside_paths, *invalid_paths], 404)
    assert {path: fetch_raw_status(port, path) for path in expected_codes} == expected_codes
