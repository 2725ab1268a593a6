"""The front page in a browser: its first screen, its chart controls and its refreshes."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from flarecast_ops.core.time import MINUTE
from flarecast_ops.site.build import update_site
from flarecast_ops.site.front_page import write_front_page
from tests.support.dashboard import (
    QUIET_TIME,
    RISING_TIME,
    store_flare_until,
    store_forecasts_and_locations,
)
from tests.support.pages import launch_browser, open_scratch_database, requires_browser

pytestmark = requires_browser
PHONE_VIEWPORT = {"width": 390, "height": 720}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    """A served site of the day of `tests.support.dashboard`, and a browser."""
    directory = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with (
        open_scratch_database(server) as database,
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server,
        launch_browser() as chromium,
    ):
        store_forecasts_and_locations(database)
        store_flare_until(database, RISING_TIME)
        update_site(database, directory, RISING_TIME)
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            write_page=partial(write_front_page, database, directory),
            url=f"http://127.0.0.1:{http_server.server_port}/",
            chromium=chromium,
        )
        http_server.shutdown()


@pytest.fixture
def open_tab(site):
    """A function that writes the page for a time, and opens it on a phone whose clock shows it."""
    with site.chromium.new_context(viewport=PHONE_VIEWPORT, has_touch=True) as context:

        def open_page_at(time):
            site.write_page(time)
            tab = context.new_page()
            tab.clock.install(time=time.timestamp())
            tab.goto(site.url)
            return tab

        yield open_page_at


@pytest.mark.parametrize("time", [QUIET_TIME, RISING_TIME])
def test_three_tiles_fit_first_screen_of_phone(open_tab, time):
    tab = open_tab(time)
    boxes = [tile.bounding_box() for tile in tab.locator(".tile").all()]
    assert len(boxes) == 3
    assert max(box["y"] + box["height"] for box in boxes) <= PHONE_VIEWPORT["height"]
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_chart_values_are_read_by_keyboard_and_touch(open_tab):
    tab = open_tab(RISING_TIME)
    readout = tab.locator("#chart-2 .readout")
    tab.focus("#range-2")
    tab.keyboard.press("Tab")
    expect(readout).to_have_text("12:22 UTC: X1.2")
    tab.keyboard.press("PageDown")
    expect(readout).to_have_text("11:52 UTC: B5.4")
    tab.tap("#cursor-2", position={"x": 0, "y": 100})
    expect(readout).to_contain_text("10:22 UTC")


def test_refresh_keeps_range_focus_and_cursor(site, open_tab):
    tab = open_tab(QUIET_TIME)
    tab.focus("#range-24")
    tab.keyboard.press("ArrowLeft")
    tab.keyboard.press("Tab")
    site.write_page(RISING_TIME)
    tab.clock.fast_forward("00:15")
    expect(tab).to_have_title("Strong radio blackout (R3): X1.2 and rising")
    expect(tab.locator("#cursor-6")).to_be_focused()
    expect(tab.locator("#chart-6 .readout")).to_contain_text("12:05 UTC")


def test_first_failed_refresh_is_visible_anywhere_on_page_until_recovery(open_tab):
    tab = open_tab(QUIET_TIME)
    original_title = tab.title()
    tab.locator("footer").first.scroll_into_view_if_needed()
    tab.context.set_offline(True)
    tab.clock.fast_forward("00:15")
    expect(tab.locator("#alarm")).to_be_in_viewport()
    expect(tab).to_have_title(f"⚠ OFFLINE · {original_title}")
    expect(tab.locator(".tile .status")).to_have_text(["Out of date"] * 3)

    tab.context.set_offline(False)
    tab.clock.fast_forward("00:15")
    expect(tab).to_have_title(original_title)
    expect(tab.locator("#alarm")).to_be_hidden()


def test_back_link_of_region_page_returns_to_previous_page(site, open_tab):
    tab = open_tab(QUIET_TIME)
    bulletin_url = f"{site.url}bulletins/{QUIET_TIME.date()}.html"
    tab.goto(bulletin_url)
    tab.locator("h1 a").click()
    tab.locator("#back a").click()
    expect(tab).to_have_url(bulletin_url)


def test_page_of_open_event_reports_failed_refresh(open_tab):
    tab = open_tab(RISING_TIME)
    tab.locator(".banner a[href^=events]").click()
    tab.wait_for_load_state()
    expect(tab.locator("#alarm")).to_be_hidden()
    tab.context.set_offline(True)
    tab.clock.fast_forward("00:30")
    expect(tab.locator("#alarm")).to_be_in_viewport()


def test_page_that_is_served_but_not_rewritten_becomes_stale(site, open_tab):
    tab = open_tab(QUIET_TIME)
    original_title = tab.title()
    tab.clock.fast_forward("04:00")
    expect(tab).to_have_title(f"⚠ STALE · {original_title}")
    expect(tab.locator("#age")).to_have_text("9 min")

    site.write_page(QUIET_TIME + 4 * MINUTE)
    tab.clock.fast_forward("00:15")
    expect(tab.locator("#alarm")).to_be_hidden()
