"""The front page in a flare, with missing data, and with failing parts."""

import json
import re

import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.site import event_writer, flare_status
from flarecast_ops.site.build import update_site
from flarecast_ops.site.current_conditions import load_current_conditions
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.site.status_tiles import build_status_tiles
from tests.support.dashboard import (
    OVER_TIME,
    PEAK_TIME,
    QUIET_TIME,
    RISING_TIME,
    TODAY,
    store_announcement,
    store_flare_until,
    store_forecasts_and_locations,
)
from tests.support.flux import apply_eclipse, make_flux_curve, store_flux_frame
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, run_sql, store_batches
from tests.support.nowcasts import build_nowcast, store_nowcasts
from tests.support.pages import extract_text, open_scratch_database

GREY_CLASSES = {"no-data", "uncertain"}
LOW_RISK_CLASSES = {"no-blackout", "very-low", "low"}


@pytest.fixture(scope="module")
def flare_database(server):
    """The day of `tests.support.dashboard`, while the flare rises. Tests must not modify it."""
    with open_scratch_database(server) as database:
        store_forecasts_and_locations(database)
        store_flare_until(database, RISING_TIME)
        yield database


@pytest.fixture(scope="module")
def flare_page(flare_database, tmp_path_factory):
    return write_front_page(flare_database, tmp_path_factory.mktemp("site"), RISING_TIME)


def extract_element_text(page, tag):
    return extract_text(re.search(rf"<{tag}>(.*?)</{tag}>", page.read_text(), re.S)[1])


def load_tiles(database, now):
    with database.read_transaction() as session:
        return build_status_tiles(load_current_conditions(session, now, simulated=False))


@pytest.mark.parametrize("tag", ["title", "h1"])
def test_blackout_takes_over_title_and_banner(flare_page, tag):
    assert extract_element_text(flare_page, tag) == "Strong radio blackout (R3): X1.2 and rising"


def test_banner_has_nowcast(flare_page):
    # `build_nowcast`: a peak of 1.05, 1.5 and 3 times the flux, and M1 in 10, 20 and 60 minutes.
    expected_text = "Expected peak X1.8 X1.2 to X3.6 Below M1 12:42 12:32 to 13:22"
    assert expected_text in extract_text(flare_page)


def test_locations_have_their_affected_frequencies(flare_page):
    # X1.2 affects 25.8 MHz under the Sun, which is 24° from Windhoek's zenith: 25.8 × 0.915^0.75.
    text = extract_text(flare_page)
    assert re.search(r"Windhoek <b> 8\.9 MHz 24\.[0-4] MHz", text)
    assert "Tokyo 3 MHz not affected" in text
    assert "Windhoek <b>" not in flare_page.read_text()


def test_flare_page_has_map_and_link_to_event_page(flare_page):
    assert 'id="absorption"' in flare_page.read_text()
    (event_path,) = set(re.findall(r'href="(events/.*?)"', flare_page.read_text()))
    assert (flare_page.parent / event_path).exists()


def test_latest_json_has_event_nowcast_and_locations(flare_page):
    document = json.loads(flare_page.with_name("latest.json").read_text())
    assert document["flare_event"]["end_time"] is None
    assert document["nowcast"]["observed_at"] == "2026-12-01T12:22:00Z"
    assert document["nowcast"]["peak_flux_p50"] == pytest.approx(1.5 * 1.2e-4)
    assert [location["name"] for location in document["locations"]] == ["Windhoek <b>", "Tokyo"]


def test_next_hours_tile_shows_blackout_instead_of_risk_level(flare_database):
    flux_tile, hours_tile, _ = load_tiles(flare_database, RISING_TIME)
    assert hours_tile.css_class == flux_tile.css_class == "very-high"
    assert (hours_tile.value, hours_tile.status) == ("Blackout", "to about 12:42")


def test_flux_tile_names_only_affected_locations(flare_database):
    detail = load_tiles(flare_database, RISING_TIME)[0].detail
    assert "Windhoek" in detail
    assert "Tokyo" not in detail


def test_probability_table_excludes_flare_in_progress(flare_page):
    assert "Chance of another flare" in extract_text(flare_page)


def test_next_hours_are_not_low_risk_while_flux_is_unknown(database):
    store_batches(
        database,
        make_summary_batch(TODAY, (14500, 0, 10)),
        make_flare_batch(coverage=(TODAY - 30 * DAY, NOW)),
    )
    issue_forecast(database, TODAY, TODAY + HOUR)
    _, hours_tile, day_tile = load_tiles(database, TODAY + HOUR)
    assert day_tile.css_class in LOW_RISK_CLASSES
    assert hours_tile.css_class == "uncertain"


def test_forecast_leads_when_quiet(flare_database, tmp_path):
    page = write_front_page(flare_database, tmp_path, QUIET_TIME)
    assert extract_element_text(page, "h1").endswith("region 14500")
    assert 'id="absorption"' not in page.read_text()


def test_flux_lost_in_blackout_leads(flare_database, tmp_path):
    page = write_front_page(flare_database, tmp_path, RISING_TIME + 20 * MINUTE)
    assert extract_element_text(page, "title") == "Flux lost during a blackout: X1.2 at 12:22 UTC"


@pytest.mark.parametrize("age", [3 * HOUR, 2 * DAY])
def test_every_tile_is_grey_when_data_is_old(flare_database, age):
    assert {tile.css_class for tile in load_tiles(flare_database, NOW + age)} <= GREY_CLASSES


@pytest.mark.parametrize("has_summary", [False, True])
def test_no_risk_color_is_shown_without_flare_list(database, tmp_path, has_summary):
    if has_summary:
        store_batches(database, make_summary_batch(TODAY, (14500, 0, 10)))
    issue_forecast(database, TODAY, TODAY + HOUR, allow_no_inputs=True)
    front_page = update_site(database, tmp_path, TODAY + HOUR)
    other_pages = list(tmp_path.glob("*/*.html"))
    assert len(other_pages) == 1 + has_summary  # the bulletin, and the region's page
    for page in (front_page, *other_pages):
        pattern = r'(?:class="pill |class="tile |<circle [^>]*class=")([\w-]+)'
        classes = set(re.findall(pattern, page.read_text()))
        assert classes & GREY_CLASSES, page
        assert not classes & LOW_RISK_CLASSES, page


def test_blackout_leads_after_event_has_ended(database, tmp_path):
    now = PEAK_TIME + 15 * MINUTE
    (event,) = store_flare_until(database, now)
    assert not event.is_open
    headline = extract_element_text(write_front_page(database, tmp_path, now), "h1")
    assert re.fullmatch(r"Minor radio blackout \(R1\): M4\.\d, down from X2\.0", headline)


def test_blackout_is_not_attributed_to_flare_that_had_recovered(database, tmp_path):
    """After the X2 is over, the background rises to M1.1 with no new event."""
    knots = (0, 5e-7), (30, 5e-7), (40, 2e-4), (100, 9.5e-6), (160, 9.5e-6), (760, 1.1e-5)
    assert len(store_flux_frame(database, make_flux_curve(NOW - 760 * MINUTE, *knots))) == 1
    headline = extract_element_text(write_front_page(database, tmp_path, NOW), "h1")
    assert "M1.1" in headline
    assert "X2.0" not in headline


def test_eclipse_is_gap_in_flux_chart(database, tmp_path):
    readings = make_flux_curve(NOW - 2 * HOUR, (0, 2e-6), (120, 3e-6))
    store_flux_frame(database, apply_eclipse(readings, 40, 70))
    html = write_front_page(database, tmp_path, NOW).read_text()
    readouts = re.search(r'id="cursor-2".*?data-readouts="(.*?)"', html)[1].split("|")
    assert set(readouts[40:71]) == {""}
    assert {readout[0] for readout in readouts if readout} == {"C"}


@pytest.mark.parametrize(("m1_probability", "expected"), [(0.1, False), (0.6, True)])
def test_c_flare_takes_over_only_if_m1_is_likely(database, tmp_path, m1_probability, expected):
    store_flux_frame(database, make_flux_curve(NOW - HOUR, (0, 5e-7), (52, 6e-7), (60, 6e-6)))
    store_nowcasts(database, build_nowcast(NOW, 6e-6, p_m1=m1_probability))
    page = write_front_page(database, tmp_path, NOW)
    assert ("C6.0" in extract_element_text(page, "title")) is expected
    assert f"{m1_probability:.0%}" in extract_text(page)


def test_log_lists_24_hours_of_flares_and_announcements_newest_first(database, tmp_path):
    store_forecasts_and_locations(database)
    (event,) = store_flare_until(database, OVER_TIME)
    store_announcement(database, RISING_TIME, "Passed X1", event.id)
    store_announcement(database, TODAY - HOUR, "Yesterday")
    store_announcement(database, OVER_TIME - 25 * HOUR, "Too old")
    html = write_front_page(database, tmp_path, OVER_TIME).read_text()
    entries = [extract_text(entry) for entry in re.findall(r"<time .*?</li>", html, re.S)]
    assert entries == [
        "Tue 12:25 X2.0 peak · R3 · region not known",
        "Tue 12:22 Announced Passed X1",
        "Mon 23:00 Announced Yesterday",
        "Mon 22:00 M1.4 peak · R1 · region 14500",
    ]


def raise_error(*_, **__):
    raise RuntimeError("injected failure")


@pytest.mark.parametrize(
    ("module", "function_name", "expected_part"),
    [
        (flare_status, "find_latest_nowcast", "nowcast"),
        (flare_status, "assess_location", "locations"),
        (flare_status, "build_absorption_map", "absorption map"),
        (event_writer, "render_event_page", "event pages"),
    ],
)
def test_failing_part_does_not_stop_page(
    flare_database, tmp_path, monkeypatch, module, function_name, expected_part
):
    monkeypatch.setattr(module, function_name, raise_error)
    page = write_front_page(flare_database, tmp_path, RISING_TIME)
    assert "X1.2" in extract_element_text(page, "h1")
    assert f"Not available: {expected_part}." in extract_text(page)


def test_failing_query_does_not_abort_page_transaction(database, tmp_path):
    store_flare_until(database, RISING_TIME)
    run_sql(database, "ALTER TABLE nowcast RENAME TO renamed_nowcast")
    page = write_front_page(database, tmp_path, RISING_TIME)
    assert "X1.2" in extract_element_text(page, "h1")
    assert 'id="absorption"' in page.read_text()
