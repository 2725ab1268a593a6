"""Helpers that publish the site and inspect its pages."""

import html
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from flarecast_ops.db.database import Database
from flarecast_ops.forecasting.on_demand import get_or_issue_forecast
from flarecast_ops.settings import Settings, load_settings
from flarecast_ops.site.build import update_site
from flarecast_ops.site.paths import get_bulletin_path
from tests.support.helpers import NOW

requires_browser = pytest.mark.skipif(
    not shutil.which("chromium"), reason="Chromium is not installed"
)


def publish_bulletin(database, day, now=NOW, site_directory=None):
    """Publish `day` as `bulletin --date` does, and return the path of its page."""
    settings = load_settings()
    site_directory = site_directory or settings.site_directory
    get_or_issue_forecast(database, settings, day, now)
    update_site(database, site_directory, now, [day])
    return site_directory / get_bulletin_path(day)


def extract_text(page):
    """Return the visible text of `page`, an HTML string or a path, with whitespace collapsed."""
    markup = page if isinstance(page, str) else page.read_text()
    markup = re.sub(r"<(style|script)>.*?</\1>|</?(a|b)\b[^>]*>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def read_directory_files(directory):
    """Map the relative path of each file under `directory` to its content."""
    files = (file for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


def find_broken_links(directory):
    """Return (page name, URL) for each link whose target file does not exist."""
    return [
        (page.name, link)
        for page in directory.rglob("*.html")
        for link in re.findall(r'(?:href|src)="(?!data:|#)([^"]+)"', page.read_text())
        if not (page.parent / link).is_file()
    ]


@contextmanager
def open_scratch_database(server, template="migrated"):
    """Open a copy of `template`, for fixtures whose scope is wider than one test."""
    url = server.create_database(template)
    try:
        with Database(Settings(database_url=url)) as database:
            yield database
    finally:
        server.drop_database(url)


@contextmanager
def launch_browser():
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=offline_flags
        )
