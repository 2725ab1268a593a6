"""Page paths relative to the site directory, and links to region and event pages."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime

from markupsafe import Markup, escape

from flarecast_ops.core.forecast_run import ForecastRun


def get_bulletin_path(day: date, suffix: str = "html") -> str:
    return f"bulletins/{day:%Y-%m-%d}.{suffix}"


def get_region_page_path(noaa_ar: int) -> str:
    return f"regions/{noaa_ar}.html"


def get_event_page_path(event_id: int) -> str:
    return f"events/{event_id}.html"


def get_hourly_page_path(run_id: int, as_of: datetime) -> str:
    """Return an hourly run's path. It includes `run_id`, because an hour can have two runs."""
    return f"hourly/{as_of:%Y-%m-%dT%H}-{run_id}.html"


def get_forecast_page_path(forecast: ForecastRun) -> str:
    """Return the path of the permanent page for `forecast`."""
    if forecast.schedule == "daily":
        return get_bulletin_path(forecast.as_of)
    return get_hourly_page_path(forecast.id, forecast.as_of)


@dataclass(frozen=True)
class RegionLinker:
    """Converts region numbers and event IDs to links, for those that have a page."""

    #: The URL prefix of the site directory; None in an email when no site URL is configured.
    root: str | None
    regions: Collection[int]
    event_ids: Collection[int] = ()

    def get_event_url(self, event_id: int | None) -> str | None:
        if self.root is None or event_id is None or event_id not in self.event_ids:
            return None
        return f"{self.root}{get_event_page_path(event_id)}"

    def get_url(self, noaa_ar: int | None) -> str | None:
        if self.root is None or noaa_ar is None or noaa_ar not in self.regions:
            return None
        return f"{self.root}{get_region_page_path(noaa_ar)}"

    def __call__(self, text: object) -> Markup:
        """Escape `text` as HTML, and link each region number in it."""

        def replace_match(match: re.Match[str]) -> str:
            url = self.get_url(int(match[0]))
            return f'<a class="region" href="{escape(url)}">{match[0]}</a>' if url else match[0]

        return Markup(re.sub(r"\b\d{4,5}\b", replace_match, escape(text)))
