"""The demo's scenario on a short history, and its service as time passes, as under `--serve`."""

import json
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette

from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.demo import observations, scenario
from flarecast_ops.monitoring.health import check_health
from flarecast_ops.settings import Settings
from flarecast_ops.web.server import get_listener_url, open_listener, serve_in_thread
from tests.support.pages import extract_text, find_broken_links, open_scratch_database

#: The replay crosses a new year, and the service then runs across midnight.
START_TIME = to_utc("2027-01-02 23:50")


@pytest.fixture(scope="module")
def demo(server, tmp_path_factory):
    """A running demo with too little history to train on, and its output at START_TIME."""
    webhook_events = []
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        open_scratch_database(server) as database,
        open_listener("127.0.0.1", 0) as listener,
        serve_in_thread(scenario.add_demo_webhook(Starlette(), webhook_events), listener),
    ):
        monkeypatch.setattr(observations, "_HISTORY_DURATION", 30 * DAY)
        monkeypatch.setattr(scenario, "_REPLAYED_DAYS", 2)
        user_settings = Settings(home=tmp_path_factory.mktemp("home"))
        settings = scenario.build_demo_settings(user_settings, None, get_listener_url(listener))
        service = scenario.run_demo(database, settings, START_TIME)
        yield SimpleNamespace(
            database=database,
            settings=settings,
            service=service,
            subjects=[email.subject for email in service.emails],
            event_types={event["type"] for event in webhook_events},
            document=read_latest_json(settings),
            event_text=extract_text(sorted(settings.site_directory.glob("events/*.html"))[-2]),
        )


def read_latest_json(settings):
    return json.loads((settings.site_directory / "latest.json").read_text())


@pytest.mark.parametrize("expected_text", ["Early warning", "X2.4", "Blackout over"])
def test_first_flare_is_mailed_and_on_its_event_page(demo, expected_text):
    assert any(expected_text in subject for subject in demo.subjects)
    assert expected_text in demo.event_text


def test_every_nowcast_of_first_flare_is_live(demo):
    assert "All are as issued" in demo.event_text


def test_webhook_receives_first_flare(demo):
    assert {"flare.started", "flare.ended", "flare.blackout_over"} <= demo.event_types


def test_second_flare_is_rising_over_a_location(demo):
    assert demo.document["nowcast"]["peak_flux_p50"] > demo.document["xray"]["flux"] > 1e-5
    assert demo.document["locations"][0]["highest_affected_mhz"] > 10


def test_site_has_no_broken_links(demo):
    assert not find_broken_links(demo.settings.site_directory)


def test_service_stays_current_and_healthy(demo):
    """The last time is beyond the end of the first simulation."""
    for elapsed in (16.5 * MINUTE, 2 * DAY + 3 * HOUR):
        now = START_TIME + elapsed
        demo.service.advance_to(now)
        demo.service.write_pages()
        with demo.database.read_transaction() as session:
            assert check_health(session, demo.settings, now).problems == []
        document = read_latest_json(demo.settings)
        assert to_utc(document["xray"]["observed_at"]) == now.floor("min")
        assert document["stale"] is False
