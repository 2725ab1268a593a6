import json

import pytest

from flarecast_ops.core.time import DAY, HOUR, get_current_time
from flarecast_ops.monitoring import disk_space, preflight
from flarecast_ops.monitoring.preflight import run_preflight
from flarecast_ops.sources.registry import ARCHIVE_FEEDS, LIVE_FEEDS
from tests.support.helpers import NOW, query_scalar, run_cli, run_sql, simulate_recent_observations
from tests.support.mailbox import find_free_port
from tests.support.service import UNAVAILABLE_RESPONSE
from tests.support.upstream import make_fixed_response


@pytest.fixture
def find_failures(upstream, settings, monkeypatch):
    """A function that runs the check on the live feeds, and returns each failed part's `required`."""
    upstream.sun, upstream.now = simulate_recent_observations(NOW, days=4), NOW
    monkeypatch.setattr(preflight, "ARCHIVE_FEEDS", ())

    def run_and_list_failures(now=NOW):
        report = run_preflight(settings(), now)
        failures = [check for check in report.checks if not check.ok]
        assert all(check.advice for check in failures)
        assert report.ok == (not any(check.required for check in failures))
        return {check.name: check.required for check in failures}

    return run_and_list_failures


def test_check_reports_every_feed_and_creates_nothing(
    upstream, mailbox, settings, monkeypatch, tmp_path
):
    monkeypatch.setenv("FLARECAST_SWPC_URL", settings().swpc_url.replace("//", "//me:hunter2@"))
    upstream.sun = simulate_recent_observations(get_current_time(), days=52)
    upstream.faults["/hek/"] = make_fixed_response("<html>Oops</html>")

    result = run_cli("check", "--save", tmp_path / "report")

    report_text = (tmp_path / "report/check.json").read_text()
    feeds = {
        check["name"]: check
        for check in json.loads(report_text)["checks"]
        if check["kind"] == "feed"
    }
    assert len(feeds) == len(LIVE_FEEDS) + 1 + len(ARCHIVE_FEEDS)  # the flux has two satellites
    assert [name for name, feed in feeds.items() if not feed["ok"]] == ["hek-flares"]
    assert all(feed["address"] in result.stdout for feed in feeds.values())
    flux = feeds["xray-flux-primary"]
    assert (
        flux["rows"] > 300
        and flux["rejected_rows"] == 0
        and flux["newest_record_age_seconds"] < 900
    )
    assert (tmp_path / "report/hek-flares.response").read_text() == "<html>Oops</html>"
    assert "hunter2" not in result.stdout + result.stderr + report_text
    assert not settings().home.exists() and mailbox.received == []


def test_moved_archive_is_reported(find_failures, upstream, monkeypatch):
    monkeypatch.setattr(preflight, "ARCHIVE_FEEDS", ARCHIVE_FEEDS)
    upstream.faults["/archive/"] = make_fixed_response("Not found", 404)
    assert find_failures() == {"events": False, "summaries": False, "swpc-forecasts": False}


def test_unreachable_services_exit_1_with_their_addresses(monkeypatch):
    for name in ("JSOC", "SWPC", "HEK", "NOAA_ARCHIVE"):
        monkeypatch.setenv(f"FLARECAST_{name}_URL", f"http://127.0.0.1:{find_free_port()}/")
    checks = json.loads(run_cli("check", "--json", expected_exit_code=1).stdout)["checks"]
    assert {check["kind"] for check in checks if not check["ok"]} == {"feed", "clock"}
    assert all(
        check["address"] and "FLARECAST_" in check["advice"]
        for check in checks
        if check["kind"] == "feed"
    )


@pytest.mark.parametrize(
    ("path", "response", "expected_failures"),
    [
        ("primary/xrays", UNAVAILABLE_RESPONSE, {"xray-flux-primary": False}),
        (
            "/xrays-",
            make_fixed_response([]),
            {"xray-flux-primary": True, "xray-flux-secondary": True},
        ),
        ("edited_events", make_fixed_response([]), {"edited-events": True}),
        ("/jsoc/", make_fixed_response({"status": 0, "count": 0}), {"sharp-nrt": True}),
    ],
)
def test_failed_or_empty_feed_is_reported(
    find_failures, upstream, path, response, expected_failures
):
    upstream.faults[path] = response
    assert find_failures() == expected_failures


def test_stale_feeds_are_reported(find_failures, upstream):
    upstream.faults["srs.txt"] = make_fixed_response(
        upstream.build_srs_text(NOW.floor("D") - 2 * DAY)
    )
    upstream.sharp_delay = 12 * HOUR
    assert find_failures() == {"region-summary": True, "sharp-nrt": True}


def test_clock_skew_is_reported(find_failures):
    assert find_failures(NOW + HOUR)["clock"] is True


def test_unreachable_mail_server_and_database_are_reported(find_failures, mailbox, monkeypatch):
    mailbox.stop()
    monkeypatch.setenv("FLARECAST_DATABASE_URL", f"postgresql://me@127.0.0.1:{find_free_port()}/x")
    assert find_failures() == {"mail": True, "database": True}
    mailbox.start()


def test_database_of_a_newer_release_is_reported(find_failures, database):
    run_sql(database, "INSERT INTO migration VALUES ('9999_future.sql', '')")
    assert find_failures() == {"database": True}
    assert query_scalar(database, "SELECT count(*) FROM feed_state") == 0


def test_full_disk_is_reported(find_failures, monkeypatch):
    monkeypatch.setattr(disk_space, "MIN_FREE_BYTES", 10**18)
    assert find_failures() == {"disk": True}
