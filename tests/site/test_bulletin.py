"""The content of bulletin pages, their exports and their email."""

import csv
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from flarecast_ops.core.text import format_percent
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.forecasting.issue import issue_forecast
from flarecast_ops.forecasting.repository import find_forecast_run
from flarecast_ops.notifications.bulletins import render_bulletin_email
from flarecast_ops.site.narrative import BLACKOUT_NOTE, SCOPE_DISCLAIMER
from flarecast_ops.verification.summary import HEADLINE_MEASURE
from tests.support.helpers import (
    NOW,
    REPOSITORY_ROOT,
    make_flare_batch,
    make_summary_batch,
    query_rows,
    store_batches,
)
from tests.support.pages import (
    extract_text,
    find_broken_links,
    launch_browser,
    open_scratch_database,
    publish_bulletin,
    requires_browser,
)
from tests.support.peers import build_peer_batch

REPLAYED_DAY, TODAY = to_utc("2022-03-10"), NOW.floor("D")
NO_FLARES = make_flare_batch(coverage=(TODAY - 40 * DAY, NOW))


@pytest.fixture(scope="module")
def published(server, _replayed_template, tmp_path_factory):
    """The bulletin of REPLAYED_DAY: its page, its email, and the probabilities in the database."""
    with open_scratch_database(server, "replayed") as database:
        swpc_batches = [
            build_peer_batch([REPLAYED_DAY + index * DAY], probability, lead_day=index + 1)
            for index, probability in enumerate((0.35, 0.45, 0.55))
        ]
        store_batches(database, *swpc_batches)
        page = publish_bulletin(
            database, REPLAYED_DAY, site_directory=tmp_path_factory.mktemp("site")
        )
        stored_rows = query_rows(
            database,
            "SELECT noaa_ar, threshold, window_hours, lead_day, probability FROM forecast_outcome "
            "WHERE forecaster = 'flarecast' "
            f"AND issue_id = (SELECT id FROM issue WHERE moment = '{REPLAYED_DAY}')",
        )
        with database.read_transaction() as session:
            forecast = find_forecast_run(session, REPLAYED_DAY, NOW)
            email = render_bulletin_email(database, session, forecast, "https://example.org", NOW)
    probabilities = {tuple(key): probability for *key, probability in stored_rows}
    return SimpleNamespace(page=page, email=email, probabilities=probabilities)


def test_json_has_every_stored_probability(published):
    document = json.loads(published.page.with_suffix(".json").read_text())
    exported = {
        (scope["noaa_ar"], entry["threshold"], entry["window_hours"], 1): entry["probability"]
        for scope in (document["full_disk"], *document["regions"])
        for entry in scope["forecasts"]
    }
    for entry in document["outlook"]:
        exported[None, entry["threshold"], 24, entry["lead_day"]] = entry["probability"]
    assert exported == published.probabilities


def test_csv_has_stored_probabilities_of_lead_day_1(published):
    with published.page.with_suffix(".csv").open() as file:
        exported = [float(row["probability"]) for row in csv.DictReader(file)]
    expected = [value for (*_, lead_day), value in published.probabilities.items() if lead_day == 1]
    assert sorted(exported) == sorted(expected)


def read_scoreboard_submission(page):
    return json.loads(page.with_suffix(".ccmc.json").read_text())["forecast_submission"]


def test_scoreboard_json_has_stored_probability_and_window(published):
    submission = read_scoreboard_submission(published.page)
    first_window = submission["full_disk_forecasts"][0]
    expected_m_entry = {"class": "M+", "probability": published.probabilities[None, "M", 24, 1]}
    assert first_window["flare_probabilities"][1] == expected_m_entry
    assert first_window["prediction_window"]["end_time"] == "2022-03-11T00:00:00Z"
    assert submission["model"]["short_name"] == "flarecast"
    assert submission["mode"] == "simulated"


@pytest.fixture(params=["page", "email_html", "email_text"])
def bulletin_text(request, published):
    return {
        "page": extract_text(published.page),
        "email_html": extract_text(published.email.html),
        "email_text": " ".join(published.email.text.split()),
    }[request.param]


def test_bulletin_displays_stored_probabilities(published, bulletin_text):
    m_percentages = [
        format_percent(published.probabilities[None, "M", 24, day]) for day in (1, 2, 3)
    ]
    m5_percentage = format_percent(published.probabilities[None, "M5", 24, 1])
    assert f"{m_percentages[0]} chance of an M-class" in bulletin_text
    assert " ".join(m_percentages) in bulletin_text
    assert "SWPC 35% 45% 55%" in bulletin_text
    assert re.search(rf"≥M5 \(?R2\)? {m5_percentage}", bulletin_text)


def test_bulletin_includes_disclaimers(bulletin_text):
    assert BLACKOUT_NOTE in bulletin_text
    assert SCOPE_DISCLAIMER in bulletin_text
    assert "SIMULATED" in bulletin_text


def test_bulletin_displays_no_certain_or_null_values(bulletin_text):
    assert not re.search(r"(?<![\d.])(0|100)%|\bnan\b|\bNone\b", bulletin_text)


def test_email_subject_marks_past_forecast(published):
    assert published.email.subject.startswith("Past forecast for 2022-03-10")


def test_email_links_to_region_pages(published):
    assert "https://example.org/regions/" in published.email.html


def test_email_links_to_front_page_and_its_own_page(published):
    for path in ("index.html", "bulletins/2022-03-10.html"):
        assert f'href="https://example.org/{path}"' in published.email.html
        assert f"https://example.org/{path}" in published.email.text


def test_bulletin_has_one_line_of_skill_that_names_its_measure(bulletin_text):
    assert (
        len(re.findall(r"Brier (?:skill within years|score \(lower is better\)) is", bulletin_text))
        == 1
    )
    assert "Theirs" not in bulletin_text


def test_email_has_skill_line_of_its_page(published):
    skill_line = re.search(r"How far to trust it (.*?) All scores", extract_text(published.page))[1]
    assert skill_line in published.email.text
    assert skill_line in extract_text(published.email.html)


def test_html_email_links_to_every_region_within_gmail_size_limit(database):
    regions = [(14500 + index, 6 * index - 70, 200) for index in range(25)]
    store_batches(database, make_summary_batch(TODAY, *regions), NO_FLARES)
    forecast = issue_forecast(database, TODAY, NOW)
    with database.read_transaction() as session:
        html = render_bulletin_email(database, session, forecast, "https://example.org", NOW).html
    assert len(set(re.findall(r"regions/(\d+)\.html", html))) == len(regions)
    assert "plain-text" not in html
    assert len(html.encode()) < 90_000


def test_email_chart_is_small_png(published):
    assert published.email.chart.startswith(b"\x89PNG")
    assert len(published.email.chart) < 60_000


def test_email_text_tables_fit_phone_width(published):
    table_lines = [line for line in published.email.text.splitlines() if "  " in line]
    assert max(map(len, table_lines)) <= 32


def test_every_page_of_simulated_site_is_marked(published):
    pages = published.page.parents[1].rglob("*.html")
    assert all("SIMULATED" in page.read_text() for page in pages)


def test_bulletin_excludes_later_observations(replayed):
    page = publish_bulletin(replayed, REPLAYED_DAY)
    original_files = {file: file.read_bytes() for file in page.parent.iterdir()}
    noaa_ar = json.loads(page.with_suffix(".json").read_text())["regions"][0]["noaa_ar"]
    store_batches(
        replayed,
        make_flare_batch(
            *((REPLAYED_DAY + (index + 0.31) * DAY, "X9.9", noaa_ar) for index in range(3))
        ),
    )
    page.unlink()
    publish_bulletin(replayed, REPLAYED_DAY)
    assert {file: file.read_bytes() for file in page.parent.iterdir()} == original_files
    assert "X9.9" in extract_text(page.parents[1] / f"regions/{noaa_ar}.html")


def test_empty_summary_is_reported_as_spotless(database):
    store_batches(database, make_summary_batch(TODAY), NO_FLARES)
    assert "Very low flare risk: the Sun is spotless" in extract_text(
        publish_bulletin(database, TODAY)
    )


def test_missing_summary_is_not_reported_as_spotless(database):
    summary_day = TODAY - 20 * DAY
    store_batches(
        database,
        make_summary_batch(summary_day, (14500, 70, 400)),
        make_summary_batch(TODAY),
        NO_FLARES,
    )
    # The only region has rotated off the disk since the last summary.
    page = publish_bulletin(database, summary_day + 5 * DAY)
    text = extract_text(page)
    assert "flare risk, with no region summary for the day" in text
    assert "Regions unknown" in text
    assert not re.search("spotless|Very low|Low flare|no sunspot|regions listed", text, re.I)
    assert 'class="uncertain"' in (page.parents[1] / "archive.html").read_text()


@pytest.fixture(scope="module")
def no_data_site(server, tmp_path_factory):
    """The directory of a site whose only forecast had no inputs."""
    site_directory = tmp_path_factory.mktemp("site")
    with open_scratch_database(server) as database:
        issue_forecast(database, TODAY, NOW, allow_no_inputs=True)
        publish_bulletin(database, TODAY, site_directory=site_directory)
    return site_directory


@pytest.mark.parametrize("page_path", ["index.html", f"bulletins/{TODAY.date()}.html"])
def test_forecast_without_inputs_is_labeled_climatology(no_data_site, page_path):
    text = extract_text(no_data_site / page_path)
    assert re.search(r"No data: climatology alone gives a \d+% chance", text)
    assert not re.search("spotless|flare risk|no sunspot|regions listed", text, re.I)


def test_flare_count_is_unknown_without_coverage(no_data_site):
    assert "Flares may be missing" in extract_text(no_data_site / "index.html")


def test_risk_level_without_inputs_is_no_data(no_data_site):
    assert "no data" in extract_text(no_data_site / "archive.html")
    assert json.loads((no_data_site / "latest.json").read_text())["forecast"]["risk"] == "No data"


def test_verification_page_falls_back_to_shipped_model(no_data_site):
    text = extract_text(no_data_site / "verification.html")
    assert "THE SHIPPED MODEL'S RECORD" in text
    assert "SWPC's is 0." in text


def test_site_and_readme_name_same_headline_measure(no_data_site):
    pattern = rf"{HEADLINE_MEASURE} is (\S+) and SWPC's is (\S+),"
    pages = no_data_site / "verification.html", *no_data_site.glob("bulletins/*.html")
    ((skill, swpc_skill),) = {re.search(pattern, extract_text(page)).groups() for page in pages}
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    assert HEADLINE_MEASURE in readme
    assert f"| Full disk ≥M, in 24 h | {skill} | {swpc_skill}, " in readme


def test_missing_flare_catalog_is_reported_in_headline_and_region_rows(database):
    store_batches(database, make_summary_batch(TODAY, (14500, 0, 400)))
    text = extract_text(publish_bulletin(database, TODAY))
    assert "flare risk, with no flare list" in text
    assert "≥M – unknown" in text
    assert "400 MSH · no flare history · no SHARP data" in text


@pytest.fixture(scope="module")
def two_day_pages(server, tmp_path_factory):
    """Yesterday's and today's pages. Region 14566 grows and flares, and 14567 replaces 14565."""
    site_directory = tmp_path_factory.mktemp("site")
    with open_scratch_database(server) as database:
        store_batches(
            database,
            make_summary_batch(TODAY - DAY, (14565, 70, 20), (14566, 0, 200)),
            make_summary_batch(TODAY, (14566, 13, 900), (14567, -70, 20)),
            make_flare_batch(
                *((TODAY - index * DAY / 8, "M3.4", 14566) for index in range(1, 7)),
                (TODAY + HOUR / 10, "M4.1", 14566),
                coverage=(TODAY - 40 * DAY, NOW),
            ),
        )
        return [
            publish_bulletin(database, day, site_directory=site_directory)
            for day in (TODAY - DAY, TODAY)
        ]


def test_scoreboard_mode_is_forecast_only_for_live_run(two_day_pages):
    modes = [read_scoreboard_submission(page)["mode"] for page in two_day_pages]
    assert modes == ["replay", "forecast"]


@pytest.mark.parametrize(
    "expected_text",
    [
        pytest.param("region 14566", id="main_source"),
        pytest.param("Up from", id="disk_trend"),
        pytest.param("Region 14566 rose", id="region_trend"),
        pytest.param("New: 14567", id="added_region"),
        pytest.param("No longer listed: 14565", id="removed_region"),
        pytest.param("up to M3.4 in 24 h", id="driver"),
        pytest.param("M4.1 00:06 on 1 Dec", id="peak_after_midnight"),
        pytest.param("← 30 Nov 2026", id="previous_day_link"),
    ],
)
def test_bulletin_reports_changes_since_previous_day(two_day_pages, expected_text):
    assert expected_text in extract_text(two_day_pages[1])


def test_every_region_number_links_to_existing_page(two_day_pages):
    page = two_day_pages[1]
    unlinked_html = re.sub(r"<(title|a)\b.*?</\1>", "", page.read_text(), flags=re.S)
    assert not re.search(r"\b1456\d\b", unlinked_html)
    assert not find_broken_links(page.parents[1])


def test_region_page_links_to_bulletins_and_explains_classes(two_day_pages):
    region_html = (two_day_pages[1].parents[1] / "regions/14566.html").read_text()
    assert 'href="../bulletins/2026-11-30.html"' in region_html
    assert "penumbra at both ends" in region_html


def test_listing_changes_are_omitted_without_both_summaries(database):
    first_day = TODAY - 2 * DAY
    store_batches(
        database,
        make_summary_batch(first_day, (14565, 0, 20), (14566, 0, 200), origin="table"),
        make_summary_batch(TODAY, (14565, 26, 20), (14566, 26, 200), origin="table"),
        NO_FLARES,
    )
    publish_bulletin(database, first_day)
    for day in (first_day + DAY, TODAY):
        assert not re.search(
            r"No longer listed|New:|% new\b", extract_text(publish_bulletin(database, day))
        )


def test_imported_text_is_escaped_in_html_and_csv(database):
    batch = make_summary_batch(TODAY, (14566, 0, 200))
    store_batches(
        database, replace(batch, regions=batch.regions.assign(spot_class="=<script>1</script>"))
    )
    page = publish_bulletin(database, TODAY)
    assert not any("<script>1" in file.read_text() for file in page.parents[1].rglob("*.html"))
    assert ",'=<script>" in page.with_suffix(".csv").read_text()


@requires_browser
def test_pages_fit_phone_in_dark_theme_without_external_requests(replayed):
    issue_forecast(replayed, REPLAYED_DAY + 9 * HOUR, REPLAYED_DAY + 9 * HOUR, schedule="hourly")
    site_directory = publish_bulletin(
        replayed, REPLAYED_DAY, now=REPLAYED_DAY + 9.5 * HOUR
    ).parents[1]
    sample_pages = {page.parent.name: page for page in site_directory.glob("*/*.html")}
    assert sample_pages.keys() == {"bulletins", "hourly", "regions"}
    assert not find_broken_links(site_directory)
    with launch_browser() as chromium:
        phone_viewport = {"width": 340, "height": 700}
        tab, requested_urls = (
            chromium.new_page(viewport=phone_viewport, color_scheme="dark", offline=True),
            [],
        )
        tab.on("request", lambda request: requested_urls.append(request.url))
        for page in (*site_directory.glob("*.html"), *sample_pages.values()):
            tab.goto(page.as_uri())
            tab.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert tab.evaluate("document.documentElement.scrollWidth") <= 340, page
            background = tab.evaluate("getComputedStyle(document.body).backgroundColor")
            assert max(map(int, re.findall(r"\d+", background))) < 60, page
            heights = tab.evaluate(
                "[...document.querySelectorAll('nav a, td a, .days a')]"
                ".map(link => link.getBoundingClientRect().height)"
            )
            assert min(heights) >= 42, page
    assert requested_urls
    assert all(url.startswith("file:") for url in requested_urls)
