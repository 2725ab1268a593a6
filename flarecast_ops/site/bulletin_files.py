"""Writers for a bulletin's files. Each file is written before the page that links to it."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from flarecast_ops.rendering.files import write_atomically
from flarecast_ops.site.bulletin import Bulletin
from flarecast_ops.site.disk_image import render_disk_png
from flarecast_ops.site.exports import (
    export_bulletin_csv,
    export_bulletin_json,
    export_scoreboard_json,
)
from flarecast_ops.site.front_page import FRAGMENTS_FILENAME, FrontPageFragments
from flarecast_ops.site.paths import get_bulletin_path
from flarecast_ops.site.templating import compute_renderer_digest, render_site_template

#: The previous and the next day that have a bulletin in the site.
AdjacentDays = tuple[date | None, date | None]


def write_disk_image(site_directory: Path, bulletin: Bulletin) -> None:
    png = render_disk_png(bulletin.disk_layout, simulated=bulletin.simulated)
    write_atomically(site_directory / get_bulletin_path(bulletin.day, "png"), png)


def write_bulletin_files(
    site_directory: Path,
    bulletin: Bulletin,
    adjacent_days: AdjacentDays,
    hourly_runs: Sequence[tuple[int, datetime]],
) -> None:
    """Write the bulletin's JSON, CSV and Scoreboard exports, then its HTML page.

    Args:
        hourly_runs: The ID and `as_of` of each of the day's hourly runs that has a page.
    """
    content_by_suffix = {
        "json": export_bulletin_json(bulletin),
        "csv": export_bulletin_csv(bulletin),
        "ccmc.json": export_scoreboard_json(bulletin),
        "html": _render_bulletin_template(
            "site/day.html", "../", bulletin, adjacent_days, hourly_runs
        ),
    }
    for suffix, content in content_by_suffix.items():
        write_atomically(site_directory / get_bulletin_path(bulletin.day, suffix), content)


def write_front_page_fragments(
    site_directory: Path, bulletin: Bulletin, adjacent_days: AdjacentDays
) -> None:
    """Pre-render the parts of the bulletin that the front page embeds."""
    fragments = FrontPageFragments(
        renderer_digest=compute_renderer_digest(),
        day=bulletin.day.date(),
        b0_degrees=bulletin.disk_layout.b0_degrees,
        bulletin_html=_render_bulletin_template(
            "site/day_content.html", "", bulletin, adjacent_days
        ),
        context_html=_render_bulletin_template(
            "site/day_context.html", "", bulletin, adjacent_days
        ),
    )
    write_atomically(site_directory / FRAGMENTS_FILENAME, fragments.model_dump_json())


def _render_bulletin_template(
    template: str,
    root: str,
    bulletin: Bulletin,
    adjacent_days: AdjacentDays,
    hourly_runs: Sequence[tuple[int, datetime]] = (),
) -> str:
    return render_site_template(
        template,
        bulletin.create_linker(root),
        simulated=bulletin.simulated,
        bulletin=bulletin,
        adjacent_days=adjacent_days,
        hourly_runs=hourly_runs,
    )
