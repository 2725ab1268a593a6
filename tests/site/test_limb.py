"""The limb watch, following region 14500 around the far side until it returns as 14530."""

import re

import pytest

from flarecast_ops.core.time import DAY, HOUR
from tests.support.helpers import NOW, make_flare_batch, make_summary_batch, store_batches
from tests.support.pages import extract_text, open_scratch_database, publish_bulletin

LAST_LISTED_DAY = NOW.floor("D") - 16 * DAY


@pytest.fixture(scope="module")
def pages(server, tmp_path_factory):
    """Bulletin pages, keyed by the number of days since LAST_LISTED_DAY."""
    site_directory = tmp_path_factory.mktemp("site")
    with open_scratch_database(server) as database:
        store_batches(
            database,
            make_summary_batch(LAST_LISTED_DAY - DAY, (14500, 74, 1900)),
            make_summary_batch(LAST_LISTED_DAY, (14500, 87, 1200), (14501, 0, 60)),
            make_summary_batch(LAST_LISTED_DAY + DAY, (14501, 13, 60)),
            make_summary_batch(LAST_LISTED_DAY + 12 * DAY, (14510, 0, 60)),
            make_summary_batch(LAST_LISTED_DAY + 15 * DAY, (14530, -70, 250), (14531, -20, 250)),
            make_flare_batch(
                (LAST_LISTED_DAY + 2 * HOUR, "X1.7", 14500),
                (LAST_LISTED_DAY + 13 * HOUR, "M1.2", 14500),
                (LAST_LISTED_DAY + 17 * HOUR, "X8.7", 14500),
                coverage=(LAST_LISTED_DAY - 40 * DAY, NOW),
            ),
        )
        return {
            elapsed_days: publish_bulletin(
                database, LAST_LISTED_DAY + elapsed_days * DAY, site_directory=site_directory
            )
            for elapsed_days in (1, 12, 15)
        }


@pytest.fixture
def regions_directory(pages):
    return pages[1].parents[1] / "regions"


@pytest.mark.parametrize(
    ("elapsed_days", "expected_text"),
    [
        (1, "14500 is about 10° behind the west limb"),
        (12, "14500 is due at the east limb on 28 November"),
        (15, "14500 is probably back, as 14530"),
    ],
)
def test_limb_note_gives_extrapolated_position(pages, elapsed_days, expected_text):
    assert expected_text in extract_text(pages[elapsed_days])


def test_limb_note_summarizes_flares(pages):
    assert "2 X flares and 1 M flare, the largest X8.7 on 15 November" in extract_text(pages[1])


def test_risk_is_attributed_to_region_behind_limb(pages):
    text = extract_text(pages[1])
    assert "from the limb or unnumbered regions" in text
    assert re.search(r"Limb, unnumbered \d+% .*X8.7 in the last 48 h from region 14500", text)


def test_only_returning_region_links_to_previous_number(regions_directory):
    previous_link = 'href="../regions/14500.html"'
    assert previous_link in (regions_directory / "14530.html").read_text()
    assert previous_link not in (regions_directory / "14531.html").read_text()


def test_region_page_includes_flare_after_last_summary(regions_directory):
    assert "the largest X8.7" in extract_text(regions_directory / "14500.html")
