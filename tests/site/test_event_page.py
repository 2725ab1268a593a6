"""Event pages: their content, their updates and the links to them."""

import re

import pytest

from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.site import event_page, event_writer
from flarecast_ops.site.build import update_site
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.site.paths import get_event_page_path
from tests.support.dashboard import (
    OVER_TIME,
    PEAK_TIME,
    RISING_TIME,
    TODAY,
    store_announcement,
    store_flare_until,
    store_forecasts_and_locations,
)
from tests.support.flux import make_flare_curve, store_flux_frame
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, run_sql, store_batches
from tests.support.nowcasts import build_nowcast, store_nowcasts
from tests.support.pages import (
    extract_text,
    find_broken_links,
    open_scratch_database,
    publish_bulletin,
    read_directory_files,
)


def write_event_page(database, site_directory, now, event):
    """Write the pages as the flux monitor does, and return the path of the event's."""
    write_front_page(database, site_directory, now)
    return site_directory / get_event_page_path(event.id)


@pytest.fixture(scope="module")
def finished_page(server, tmp_path_factory):
    """The page of the X2 flare, in a complete site of the next morning."""
    site_directory, tomorrow = tmp_path_factory.mktemp("site"), TODAY + DAY
    with open_scratch_database(server) as database:
        store_forecasts_and_locations(database)
        (event,) = store_flare_until(database, OVER_TIME)
        store_announcement(database, RISING_TIME, "Passed <i>X1", event.id)
        update_site(database, site_directory, OVER_TIME)
        # NOAA names the region after the page was first written.
        store_batches(
            database,
            make_summary_batch(tomorrow, (14500, 13, 300)),
            make_flare_batch((PEAK_TIME, "X2.0", 14500), coverage=(NOW, tomorrow)),
        )
        publish_bulletin(database, tomorrow, tomorrow + HOUR, site_directory)
    return site_directory / get_event_page_path(event.id)


@pytest.mark.parametrize(
    "expected_text",
    [
        pytest.param("X2.0 flare of 1 December 2026", id="name"),
        pytest.param("Strong radio blackout (R3). Region 14500", id="region"),
        pytest.param("Peak 12:25 X2.0", id="peak"),
        # The flux falls by a factor of 333 in 60 minutes, and so by 20 in 30.9.
        pytest.param("Below M1 12:56", id="recovery"),
        pytest.param("12:22 X1.2 now now X1.8 12:42", id="nowcast"),
        pytest.param("All are as issued", id="nowcast_mode"),
        pytest.param("Tue 12:22 Passed <i>X1", id="announcement"),
        pytest.param("Tokyo 3 MHz not affected", id="location"),
        pytest.param("Coastlines: Natural Earth", id="credit"),
    ],
)
def test_page_describes_event(finished_page, expected_text):
    assert expected_text in extract_text(finished_page)


@pytest.mark.parametrize("path", ["index.html", "bulletins/2026-12-02.html", "regions/14500.html"])
def test_other_pages_link_to_event(finished_page, path):
    assert f'events/{finished_page.name}"' in (finished_page.parents[1] / path).read_text()


def test_page_links_to_bulletin_of_its_day(finished_page):
    assert f'href="../bulletins/{TODAY.date()}.html"' in finished_page.read_text()


def test_site_with_event_has_no_broken_links(finished_page):
    assert 'href="../regions/14500.html"' in finished_page.read_text()
    assert not find_broken_links(finished_page.parents[1])


def test_monitor_updates_page_while_event_is_open(database, tmp_path):
    (event,) = store_flare_until(database, RISING_TIME)
    page = write_event_page(database, tmp_path, RISING_TIME, event)
    assert "In progress: X1.2" in extract_text(page)
    store_flare_until(database, PEAK_TIME)
    assert "In progress: X2.0" in extract_text(
        write_event_page(database, tmp_path, PEAK_TIME, event)
    )
    store_announcement(database, PEAK_TIME, "Still rising", event.id)
    assert "Still rising" in extract_text(write_event_page(database, tmp_path, PEAK_TIME, event))


def test_unchanged_event_is_not_rendered_again(database, tmp_path, monkeypatch):
    store_flare_until(database, OVER_TIME)
    update_site(database, tmp_path, OVER_TIME)
    monkeypatch.setattr(event_writer, "render_event_page", pytest.fail)
    update_site(database, tmp_path, OVER_TIME + MINUTE)
    assert len(list(tmp_path.glob("events/*.html"))) == 1


def test_page_with_failed_map_is_rewritten_later(database, tmp_path, monkeypatch):
    (event,) = store_flare_until(database, OVER_TIME)
    with monkeypatch.context() as patch:
        patch.setattr(event_page, "build_absorption_map", None)
        page = write_event_page(database, tmp_path, OVER_TIME, event)
    assert "Not available: absorption map" in extract_text(page)
    assert 'id="absorption"' in write_event_page(database, tmp_path, OVER_TIME, event).read_text()


def test_retracted_event_says_so_and_leaves_front_page(database, tmp_path):
    (event,) = store_flare_until(database, OVER_TIME)
    write_front_page(database, tmp_path, OVER_TIME)
    run_sql(database, "UPDATE flare_detection SET retracted = true")
    page = write_event_page(database, tmp_path, OVER_TIME, event)
    assert extract_text(page).startswith("Retracted: X2.0")
    assert 'id="absorption"' not in page.read_text()
    assert page.name not in (tmp_path / "index.html").read_text()


def test_merged_event_links_to_its_parent(database, tmp_path):
    store_flux_frame(database, make_flare_curve(NOW - 4 * HOUR))
    parent, event = store_flux_frame(database, make_flare_curve(NOW - 89 * MINUTE))
    run_sql(
        database,
        f"UPDATE flare_detection SET retracted = true, merged_into = {parent.id} WHERE id = {event.id}",
    )
    page = write_event_page(database, tmp_path, NOW + 2 * HOUR, event)
    assert f'href="../{get_event_page_path(parent.id)}"' in page.read_text()


@pytest.mark.parametrize("is_announced", [False, True])
def test_c_flare_has_page_only_if_announced(database, tmp_path, is_announced):
    (event,) = store_flux_frame(database, make_flare_curve(NOW - 3 * HOUR, peak=8e-6))
    if is_announced:
        store_announcement(database, event.peak_time, "Early warning", event.id)
    assert write_event_page(database, tmp_path, NOW, event).exists() is is_announced


def test_replayed_nowcasts_are_not_presented_as_issued(database, tmp_path):
    (event,) = store_flux_frame(database, make_flare_curve(NOW - 3 * HOUR))
    store_nowcasts(database, build_nowcast(event.peak_time, 2e-4, mode="replay"))
    text = extract_text(write_event_page(database, tmp_path, NOW, event))
    assert "All are replays" in text
    assert "as issued" not in text


def test_old_event_has_page_once_its_day_is_in_site(database, tmp_path):
    day = TODAY - 100 * DAY
    store_batches(database, make_summary_batch(day, (14400, 0, 300)))
    (event,) = store_flux_frame(database, make_flare_curve(day + HOUR))
    update_site(database, tmp_path / "site", NOW)
    assert not list(tmp_path.glob("site/events/*"))
    publish_bulletin(database, day, site_directory=tmp_path / "site")
    update_site(database, tmp_path / "rebuilt", NOW, rebuild=True)
    files = read_directory_files(tmp_path / "site")
    assert re.search(rb"X2\.0 flare of", files[get_event_page_path(event.id)])
    assert files == read_directory_files(tmp_path / "rebuilt")
