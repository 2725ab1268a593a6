"""Incremental site builds: the site must be a function of the database."""

import errno
import json
import os
import random
import re
from dataclasses import replace

import pytest

from flarecast_ops.core.text import format_percent
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.issue import issue_forecast, issue_hourly_update, void_future_runs
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.site import bulletin_files, templating
from flarecast_ops.site.build import update_site
from flarecast_ops.site.front_page import write_front_page
from flarecast_ops.site.paths import get_forecast_page_path
from tests.support.helpers import (
    NOW,
    long_test,
    make_flare_batch,
    make_summary_batch,
    query_scalar,
    run_cli,
    run_sql,
    simulate_recent_observations,
    store_batches,
)
from tests.support.pages import (
    extract_text,
    find_broken_links,
    publish_bulletin,
    read_directory_files,
)

TODAY = NOW.floor("D")
#: Two pairs of consecutive days, one solar rotation apart.
DAYS = [TODAY - days_ago * DAY for days_ago in (29, 28, 2, 1)]


@pytest.fixture(autouse=True)
def _stub_disk_png(monkeypatch):
    """Replace the PNG with the layout's repr, which is faster and just as sensitive to changes."""
    monkeypatch.setattr(
        bulletin_files, "render_disk_png", lambda layout, simulated: repr(layout).encode()
    )


@pytest.fixture
def rendered_templates(monkeypatch):
    """The file names of the templates rendered since the list was last cleared."""
    names = []

    def record_template(name, **context):
        names.append(name.removeprefix("site/"))
        return render_template(name, **context)

    monkeypatch.setattr(templating, "render_template", record_template)
    return names


def read_bulletin_json(page):
    return json.loads(page.with_suffix(".json").read_text())


def make_rotating_summary(day, area=300):
    """Make a summary of two regions that return under new numbers every 27 days."""
    age_days = (day - DAYS[0]).days
    noaa_ar, longitude = 14500 + 10 * (age_days // 27), (age_days % 27) * 13.2
    return make_summary_batch(
        day, (noaa_ar, longitude - 70, area), (noaa_ar + 1, longitude + 60, area)
    )


# Set LONG_TESTS=1 and SITE_TRIALS=20 to test more seeds.
@pytest.mark.parametrize("seed", range(int(os.environ.get("SITE_TRIALS", 1))))
@long_test
def test_incremental_updates_in_any_order_equal_rebuild(database, tmp_path, seed):
    rng, site_directory = random.Random(seed), tmp_path / "site"
    coverage_gap_start = DAYS[2] - DAY
    store_batches(
        database,
        *map(make_rotating_summary, DAYS),
        make_flare_batch(coverage=(DAYS[0] - 9 * DAY, coverage_gap_start)),
    )

    def add_late_flare(day):
        store_batches(database, make_flare_batch((day - rng.uniform(1, 20) * HOUR, "X1.5", 14501)))

    def reassign_flare_region(_):
        """Report the same flare again, attributed to a different region."""
        store_batches(
            database,
            make_flare_batch((coverage_gap_start + 5 * HOUR, "X3.0", rng.randrange(14600, 14700))),
        )

    def add_late_sharp_records(day):
        records = simulate_recent_observations(day, days=1).sharp.drop_duplicates("observed_at")
        store_batches(
            database, replace(make_flare_batch(), sharp=records.assign(noaa_ars="{14500,14510}"))
        )

    def add_late_coverage(_):
        store_batches(
            database, make_flare_batch(coverage=(coverage_gap_start, coverage_gap_start + DAY))
        )

    def revise_summary(day):
        store_batches(database, make_rotating_summary(day, area=rng.choice([20, 900])))

    def recompute_replay(day):
        issue_forecast(database, day, NOW + rng.random() * HOUR)

    def issue_live_hourly_run(_):
        issue_hourly_update(database, NOW - rng.randrange(9) * HOUR)

    def assert_site_equals_rebuild():
        update_site(database, site_directory, NOW)
        rebuilt_directory = tmp_path / f"rebuilt {rng.random()}"
        update_site(database, rebuilt_directory, NOW, rebuild=True)
        updated_files, rebuilt_files = (
            read_directory_files(site_directory),
            read_directory_files(rebuilt_directory),
        )
        assert [
            name
            for name in updated_files | rebuilt_files
            if updated_files.get(name) != rebuilt_files.get(name)
        ] == []

    reassign_flare_region(None)
    for day in rng.sample(DAYS, len(DAYS)):
        rng.choice([add_late_flare, revise_summary])(rng.choice(DAYS))
        publish_bulletin(database, day, site_directory=site_directory)
    assert_site_equals_rebuild()
    changes = [
        reassign_flare_region,
        add_late_sharp_records,
        add_late_coverage,
        revise_summary,
        recompute_replay,
    ]
    for change in rng.sample([*changes, issue_live_hourly_run], len(changes) + 1):
        change(rng.choice(DAYS))
        assert_site_equals_rebuild()
    assert len(list(site_directory.glob("bulletins/*.html"))) == len(DAYS)
    assert not find_broken_links(site_directory)


def test_update_renders_only_changed_pages(database, settings, rendered_templates):
    old_days = [TODAY - days_ago * DAY for days_ago in (90, 80, 70, 60)]
    store_batches(
        database,
        *(make_summary_batch(day, (14400 + index, 0, 200)) for index, day in enumerate(old_days)),
    )
    for day in old_days:
        publish_bulletin(database, day)
    rendered_templates.clear()
    update_site(database, settings().site_directory, NOW)
    assert rendered_templates == ["front.html"]

    store_batches(
        database,
        make_summary_batch(TODAY, (14500, 0, 200)),
        make_flare_batch(coverage=(TODAY - 9 * DAY, NOW)),
    )
    rendered_templates.clear()
    publish_bulletin(database, TODAY)
    assert (rendered_templates.count("day.html"), rendered_templates.count("region.html")) == (2, 1)

    issue_hourly_update(database, NOW)
    rendered_templates.clear()
    update_site(database, settings().site_directory, NOW)
    # The day's bulletin gains a link to the hourly page.
    expected_templates = [
        "region.html",
        "hourly.html",
        "day.html",
        "day_content.html",
        "day_context.html",
        "archive.html",
        "front.html",
    ]
    assert rendered_templates == expected_templates


def test_upgrade_rewrites_every_page(database, settings):
    site_directory = settings().site_directory
    store_batches(database, make_rotating_summary(TODAY - DAY), make_rotating_summary(TODAY))
    publish_bulletin(database, TODAY - DAY)
    issue_hourly_update(database, NOW)
    publish_bulletin(database, TODAY)
    expected_files = read_directory_files(site_directory)
    for page in site_directory.rglob("*.html"):
        page.write_text("a page of the previous release")
    for name in (".state.json", ".front.json"):
        file = site_directory / name
        file.write_text(file.read_text().replace(templating.compute_renderer_digest(), "previous"))
    update_site(database, site_directory, NOW)
    assert read_directory_files(site_directory) == expected_files


def test_hourly_page_is_linked_from_bulletin_and_front_page(database):
    store_batches(database, make_rotating_summary(TODAY))
    bulletin_page = publish_bulletin(database, TODAY)
    hourly_path = get_forecast_page_path(issue_hourly_update(database, NOW))
    front_page = update_site(database, bulletin_page.parents[1], NOW)
    assert f'href="../{hourly_path}"' in bulletin_page.read_text()
    assert f'href="{hourly_path}"' in front_page.read_text()


def test_region_page_links_to_previous_and_next_rotation(database):
    """14501 is last listed at W60. 14510 appears 17 days later at E76, where it is predicted."""
    return_day = DAYS[0] + 17 * DAY
    store_batches(database, make_rotating_summary(DAYS[0]))
    regions_directory = publish_bulletin(database, DAYS[0]).parents[1] / "regions"
    store_batches(database, make_summary_batch(return_day, (14510, -76, 300)))
    update_site(database, regions_directory.parent, NOW)
    assert 'href="../regions/14510.html"' in (regions_directory / "14501.html").read_text()
    assert 'href="../regions/14501.html"' in (regions_directory / "14510.html").read_text()


def test_archive_tile_is_grey_for_high_probability_that_lacked_data(database):
    flares = [(TODAY - hours * HOUR, "X2.0", 14500) for hours in range(2, 60, 4)]
    store_batches(
        database,
        make_summary_batch(TODAY - 2 * DAY, (14500, 0, 2000)),
        make_flare_batch(*flares, coverage=(TODAY - 30 * DAY, NOW)),
    )
    page = publish_bulletin(database, TODAY)
    assert read_bulletin_json(page)["risk"] in ("High", "Very high")
    assert '<a class="uncertain"' in (page.parents[1] / "archive.html").read_text()


def test_new_day_rewrites_only_its_archive_year(database, settings, rendered_templates):
    site_directory = settings().site_directory
    days = [to_utc("2025-05-10"), to_utc("2025-12-31"), to_utc("2026-01-01"), to_utc("2026-03-01")]
    store_batches(
        database,
        *(make_summary_batch(day, (13664 + index, 0, 200)) for index, day in enumerate(days)),
    )
    for day in days[:3]:
        publish_bulletin(database, day)
    rendered_templates.clear()
    publish_bulletin(database, days[3])
    assert rendered_templates.count("archive.html") == 1
    linked_days = {
        page.name: re.findall(r'href="bulletins/(.*?)\.html', page.read_text())
        for page in site_directory.glob("archive*.html")
    }
    assert linked_days == {
        "archive.html": ["2026-03-01", "2026-01-01"],
        "archive-2025.html": ["2025-12-31", "2025-05-10"],
    }
    assert 'href="archive-2025.html"' in (site_directory / "archive.html").read_text()
    assert not find_broken_links(site_directory)


def test_replay_is_recomputed_once_when_missing_input_arrives(database):
    day = TODAY - 3 * DAY
    store_batches(database, make_summary_batch(day, (14500, 0, 600)))
    page = publish_bulletin(database, day)
    assert "flares" in read_bulletin_json(page)["missing"]

    flares = [(day - hours * HOUR, "M5.0", 14500) for hours in (3, 9, 15)]
    store_batches(database, make_flare_batch(*flares, coverage=(day - 30 * DAY, NOW)))
    document = read_bulletin_json(publish_bulletin(database, day))
    assert "flares" not in document["missing"]
    assert document["headline"] in extract_text(page)
    (m_probability,) = [
        entry["probability"]
        for entry in document["full_disk"]["forecasts"]
        if (entry["threshold"], entry["window_hours"]) == ("M", 24)
    ]
    expected_tile = f"{day.day}{format_percent(m_probability)}"
    assert expected_tile in extract_text(page.parents[1] / "archive.html")

    run_ids_query = "SELECT array_agg(id ORDER BY id) FROM issue"
    run_ids = query_scalar(database, run_ids_query)
    publish_bulletin(database, day)
    assert query_scalar(database, run_ids_query) == run_ids


def test_live_run_is_not_recomputed_when_missing_input_arrives(database):
    store_batches(database, make_summary_batch(TODAY, (14500, 40, 600)))
    publish_bulletin(database, TODAY)
    store_batches(database, make_flare_batch(coverage=(TODAY - 30 * DAY, NOW)))
    assert "flares" in read_bulletin_json(publish_bulletin(database, TODAY))["missing"]


def test_deleted_files_are_rewritten(database):
    store_batches(database, make_rotating_summary(DAYS[0]))
    site_directory = publish_bulletin(database, DAYS[0]).parents[1]
    expected_files = read_directory_files(site_directory)
    for name in ("regions/14500.html", "archive.html", "verification.html", ".front.json"):
        (site_directory / name).unlink()
    update_site(database, site_directory, NOW)
    assert read_directory_files(site_directory) == expected_files


def test_corrupt_files_are_rewritten(database):
    store_batches(database, make_rotating_summary(DAYS[0]))
    site_directory = publish_bulletin(database, DAYS[0]).parents[1]
    expected_files = read_directory_files(site_directory)
    for name in (".state.json", ".front.json", "latest.json", f"bulletins/{DAYS[0].date()}.csv"):
        (site_directory / name).write_text("{")
    write_front_page(database, site_directory, NOW)
    update_site(database, site_directory, NOW)
    assert read_directory_files(site_directory) == expected_files


def test_failed_write_preserves_site_and_next_update_completes(database, monkeypatch):
    store_batches(database, *map(make_rotating_summary, DAYS[:2]))
    site_directory = publish_bulletin(database, DAYS[0]).parents[1]
    original_files = read_directory_files(site_directory)

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC),
    ):
        patch.setattr(os, "fsync", raise_disk_full)
        publish_bulletin(database, DAYS[1])
    assert read_directory_files(site_directory) == original_files
    publish_bulletin(database, DAYS[1])
    assert 'rel="next"' in (site_directory / f"bulletins/{DAYS[0].date()}.html").read_text()


def test_future_dated_run_is_removed_after_clock_correction(database):
    future_day = TODAY + 20 * DAY
    store_batches(database, make_summary_batch(TODAY, (14500, 0, 200)))
    publish_bulletin(database, TODAY)
    issue_forecast(database, future_day, future_day + HOUR, allow_no_inputs=True)
    issue_hourly_update(database, future_day + HOUR)
    site_directory = publish_bulletin(database, future_day, now=future_day + HOUR).parents[1]
    assert len(list(site_directory.rglob("2026-12-21*.html"))) == 2
    # The front page excludes the run even before it is voided.
    assert "21 December" not in extract_text(write_front_page(database, site_directory, NOW))
    void_future_runs(database, NOW)
    update_site(database, site_directory, NOW)
    assert not [
        name
        for name, content in read_directory_files(site_directory).items()
        if b"2026-12-21" in content
    ]
    assert not list(site_directory.rglob("2026-12-21*"))
    assert not find_broken_links(site_directory)


def test_mixing_simulated_and_real_pages_is_rejected(new_database, tmp_path):
    real, simulated = new_database(), new_database()
    run_sql(simulated, "UPDATE installation SET simulated = true")
    simulated.simulated = True
    for database, other_database, site_directory in (
        (real, simulated, "real"),
        (simulated, real, "demo"),
    ):
        for target_database in (database, other_database):
            store_batches(target_database, make_rotating_summary(DAYS[0]))
        publish_bulletin(database, DAYS[0], site_directory=tmp_path / site_directory)
        (tmp_path / "real/latest.json").unlink(
            missing_ok=True
        )  # exercise the fallback to bulletin JSON
        original_files = read_directory_files(tmp_path / site_directory)
        for write in (update_site, write_front_page):
            with pytest.raises(UsageError, match=re.escape(str(tmp_path / site_directory))):
                write(other_database, tmp_path / site_directory, NOW)
        assert read_directory_files(tmp_path / site_directory) == original_files


def test_bulletin_all_writes_every_day_that_has_a_forecast(database, tmp_path):
    days = [to_utc("2026-05-13"), to_utc("2026-05-15")]
    store_batches(database, *(make_summary_batch(day, (13664, 0, 900)) for day in days))
    for day in days:
        issue_forecast(database, day, NOW)
    stdout = run_cli("bulletin", "--all", "--out", tmp_path / "all").stdout
    assert "2026-05-15.html" in stdout
    assert len(list(tmp_path.glob("all/bulletins/*.png"))) == 2
    front_page_text = extract_text(tmp_path / "all/index.html")
    assert "There is no current forecast" in front_page_text
    assert "Friday 15 May 2026" in front_page_text
