"""Current conditions: the front page, latest.json and the `now` command."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.text import format_percent
from flarecast_ops.core.time import DAY, HOUR, MINUTE, get_current_time, to_utc
from flarecast_ops.demo.simulation import simulate_flux
from flarecast_ops.forecasting.issue import issue_forecast, issue_hourly_update
from flarecast_ops.forecasting.repository import find_forecast_run
from flarecast_ops.site.build import update_site
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.site.narrative import SCOPE_DISCLAIMER
from flarecast_ops.site.paths import get_forecast_page_path
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, run_cli, store_batches
from tests.support.pages import (
    extract_text,
    find_broken_links,
    open_scratch_database,
)

TODAY = NOW.floor("D")
PAGE_TIME = NOW + 25 * MINUTE


def store_active_morning(database, now):
    """Store a daily run, two later X flares, and an M flare that is only in the flux.

    Returns:
        The hourly run that was issued after the X flares and before the M flare.
    """
    today = now.floor("D")
    previous_flares = [(today - index * 9 * HOUR, "C3.0", 14500) for index in range(1, 9)]
    store_batches(
        database,
        make_summary_batch(today, (14500, 0, 300), (14501, 30, 200)),
        make_flare_batch(*previous_flares, coverage=(today - 30 * DAY, today)),
    )
    issue_forecast(database, today, today + 31 * MINUTE)
    cataloged_flares = [(today + 2 * HOUR, "X2.2", 14501), (today + 9 * HOUR, "X9.3", 14501)]
    all_flares = make_flare_batch(*previous_flares, *cataloged_flares, (now - MINUTE, "M6.0", None))
    store_batches(
        database,
        make_flare_batch(*cataloged_flares, coverage=(today, now - 20 * MINUTE)),
        Batch("test", xray=simulate_flux(all_flares, now - DAY, now)),
    )
    return issue_hourly_update(database, now - 20 * MINUTE)


@pytest.fixture
def site_directory(settings):
    return settings().site_directory


def read_latest_json(site_directory):
    return json.loads((site_directory / "latest.json").read_text())


@pytest.fixture(scope="module")
def active_database(server):
    """A database after `store_active_morning`. Tests must not modify it."""
    with open_scratch_database(server) as database:
        store_active_morning(database, PAGE_TIME)
        yield database


@pytest.fixture(scope="module")
def active_site(active_database, tmp_path_factory):
    """The site at 12:25 after `store_active_morning`, and the hourly forecast that it shows."""
    directory = tmp_path_factory.mktemp("site")
    text = extract_text(update_site(active_database, directory, PAGE_TIME))
    with active_database.read_transaction() as session:
        forecast = find_forecast_run(session, NOW, PAGE_TIME, "hourly")
    return SimpleNamespace(directory=directory, forecast=forecast, text=text)


def format_m_row(forecast):
    return " ".join(
        format_percent(forecast.disk.get_probability("M", hours)) for hours in (1, 3, 6, 12, 24)
    )


def test_front_page_displays_windows_of_latest_json(active_site):
    windows = read_latest_json(active_site.directory)["windows"]
    m_percentages = [
        format_percent(window["probability"]) for window in windows if window["threshold"] == "M"
    ]
    assert f"≥M R1 {' '.join(m_percentages[:5])}" in active_site.text
    assert "stale" not in active_site.text.lower()


def test_short_windows_start_now_and_long_windows_are_as_issued(active_site):
    windows = {
        window["window_hours"]: window
        for window in read_latest_json(active_site.directory)["windows"]
        if window["threshold"] == "X"
    }
    assert (windows[1]["start"], windows[1]["end"]) == (
        "2026-12-01T12:25:00Z",
        "2026-12-01T13:25:00Z",
    )
    for hours in (24, 48, 72):
        assert windows[hours]["probability"] == active_site.forecast.disk.get_probability(
            "X", hours
        )


def test_every_table_is_from_newest_forecast(active_site):
    """The X9.3 raised the probabilities, so midnight's 48 h figure is below the newest 24 h one."""
    disk = active_site.forecast.disk
    day_table = re.search(
        r'id="day-windows".*?</table>', (active_site.directory / "index.html").read_text(), re.S
    )
    expected_cells = [format_percent(disk.get_probability("X", hours)) for hours in (48, 72)]
    assert extract_text(day_table[0]).split()[-2:] == expected_cells


@pytest.mark.parametrize(
    "expected_text",
    [
        pytest.param("Forecast of 12:00 UTC · 25 min old", id="forecast_age"),
        pytest.param("X-ray flux at 12:24 UTC", id="current_flux"),
        pytest.param("X9.3 peak · R3 · region 14501", id="earlier_flare"),
        pytest.param("Mon 15:00 C3.0", id="flare_before_midnight"),
        pytest.param(SCOPE_DISCLAIMER, id="disclaimer"),
    ],
)
def test_front_page_describes_current_conditions(active_site, expected_text):
    assert expected_text in active_site.text


@pytest.mark.parametrize(
    "expected_text",
    [
        pytest.param(
            "at 00:00. It takes in the X9.3 at 09:00 from region 14501, the largest of 2 flares",
            id="cause_of_change",
        ),
        pytest.param("Region 14501 rose", id="region_trend"),
        pytest.param("at 12:24 came after this forecast was made", id="later_flare"),
    ],
)
def test_latest_json_describes_changes(active_site, expected_text):
    assert expected_text in read_latest_json(active_site.directory)["changes"]


def test_site_has_no_broken_links(active_site):
    assert not find_broken_links(active_site.directory)


def test_daily_bulletin_excludes_flares_of_its_own_day(active_site):
    assert "X9.3" not in extract_text(active_site.directory / f"bulletins/{TODAY.date()}.html")


def test_latest_json_has_current_conditions(active_site):
    document = read_latest_json(active_site.directory)
    assert document["stale"] is False
    assert document["age_seconds"] == 25 * 60
    assert document["forecast"]["regions"][0]["noaa_ar"] == 14501
    assert document["xray"]["radio_blackout"] == "R2"
    assert document["xray"]["stale"] is False
    expected_flare_regions = [14501, 14501, None]  # the last flare is detected in the flux
    assert [flare["noaa_ar"] for flare in document["flares"]] == expected_flare_regions


def test_hourly_page_is_unchanged_by_later_runs(database, site_directory):
    forecast = store_active_morning(database, PAGE_TIME)
    update_site(database, site_directory, PAGE_TIME)
    page = site_directory / get_forecast_page_path(forecast)
    original_html = page.read_text()
    assert format_m_row(forecast) in extract_text(original_html)

    issue_hourly_update(database, PAGE_TIME + HOUR)
    update_site(database, site_directory, PAGE_TIME + HOUR)
    assert page.read_text() == original_html
    assert read_latest_json(site_directory)["forecast"]["valid_from"] == "2026-12-01T13:00:00Z"


def test_front_page_without_forecast_is_stale(database, site_directory):
    assert "No forecast has been issued yet" in extract_text(
        write_front_page(database, site_directory, NOW)
    )
    document = read_latest_json(site_directory)
    assert document["stale"] is True
    assert document["forecast"] is None
    assert document["xray"] is None


def test_old_forecast_and_flux_are_marked_stale(active_database, site_directory):
    text = extract_text(write_front_page(active_database, site_directory, NOW + 4 * HOUR))
    assert "This forecast is stale" in text
    assert "Flux unknown Last reading: M" in text
    assert "radio blackout (R2)" not in text
    assert "Flares may be missing" in text
    assert read_latest_json(site_directory)["stale"]
    assert read_latest_json(site_directory)["xray"]["stale"]


def test_expired_forecast_is_not_current(active_database, site_directory):
    text = extract_text(write_front_page(active_database, site_directory, NOW + 2 * DAY))
    assert "There is no current forecast" in text


def test_future_forecasts_and_flares_are_excluded(active_database, site_directory):
    write_front_page(active_database, site_directory, NOW - 6 * HOUR)
    assert read_latest_json(site_directory)["forecast"]["valid_from"] == "2026-12-01T00:00:00Z"
    assert [flare["goes_class"] for flare in read_latest_json(site_directory)["flares"]] == ["X2.2"]


def test_front_page_reports_restored_inputs(database, site_directory):
    issue_forecast(database, TODAY, TODAY + 2 * HOUR, allow_no_inputs=True)
    store_batches(
        database,
        make_summary_batch(TODAY, (14500, 0, 900)),
        make_flare_batch(coverage=(TODAY - 30 * DAY, NOW)),
    )
    issue_hourly_update(database, NOW)
    text = extract_text(update_site(database, site_directory, NOW))
    assert "No data" not in text
    assert "14500" in text
    assert "was climatology alone." in text
    assert "we have received the region summary" in read_latest_json(site_directory)["changes"]


def test_front_page_needs_no_shared_lock_or_slow_import(database, site_directory):
    store_active_morning(database, PAGE_TIME)
    script = (
        "import sys\n"
        "from flarecast_ops.core.time import to_utc\n"
        "from flarecast_ops.site.front_page import write_front_page\n"
        "from flarecast_ops.settings import load_settings\n"
        "from flarecast_ops.db.database import Database\n"
        "settings = load_settings()\n"
        f"write_front_page(Database(settings), settings.site_directory, to_utc('{NOW + HOUR}'))\n"
        "print(*{'matplotlib', 'lightgbm', 'sunpy', 'scipy'} & sys.modules.keys())"
    )
    with database.write_transaction(), database.acquire_job_lock("site"):
        process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (process.stdout.strip(), process.stderr) == (b"", b"")
    assert "X9.3" in extract_text(site_directory / "index.html")


def test_now_command_text_matches_json(database):
    now = get_current_time()
    store_batches(
        database,
        make_summary_batch(now.floor("D"), (14500, 0, 900)),
        Batch("test", xray=simulate_flux(make_flare_batch(), now - HOUR, now)),
    )
    issue_forecast(database, now.floor("D"), now)
    document = json.loads(run_cli("now", "--json").stdout)
    stdout = " ".join(run_cli("now").stdout.split())
    assert document["forecast"]["headline"] in stdout
    assert "Region 14500" in stdout
    window_start = to_utc(document["windows"][0]["start"])
    assert now.floor("s") <= window_start <= get_current_time()
    assert re.search(r"Within 1 h .* From \d\d:\d\d", stdout)
    assert f"X-ray flux: {document['xray']['goes_class']} at" in stdout
