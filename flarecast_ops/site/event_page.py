"""A flare event's page: its flux and nowcasts, its absorption at the peak and its announcements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import classify_blackout_level
from flarecast_ops.core.time import HOUR, MINUTE
from flarecast_ops.db.announcements import load_announcements
from flarecast_ops.db.database import Session
from flarecast_ops.locations.location import Location
from flarecast_ops.nowcasting.absorption import assess_location
from flarecast_ops.nowcasting.nowcast import PROBABILITY_COLUMNS, RECOVERY_FLUX, Nowcast
from flarecast_ops.nowcasting.repository import load_nowcasts
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.repository import load_xray_flux
from flarecast_ops.rendering.charts import Axis, Chart, Label, Line, insert_line_breaks
from flarecast_ops.site.absorption_map import build_absorption_map
from flarecast_ops.site.flare_status import compute_recovery_times
from flarecast_ops.site.flux_chart import add_past_nowcasts, build_flux_chart
from flarecast_ops.site.optional_parts import isolate_failure
from flarecast_ops.site.paths import RegionLinker
from flarecast_ops.site.templating import render_site_template

#: The page follows the decay for at most this long after the event's end.
MAX_DECAY_DURATION = 4 * HOUR
_CHART_MARGIN = 20 * MINUTE
_PROBABILITY_STYLES = ("class-c", "class-m", "class-x")


def render_event_page(
    session: Session,
    event: FlareEvent,
    now: pd.Timestamp,
    locations: Sequence[Location],
    linker: RegionLinker,
    *,
    has_bulletin: bool,
    simulated: bool,
    source_digest: str,
) -> str:
    """Render the page of `event` as of `now`.

    Args:
        has_bulletin: Whether the site has the bulletin of the peak's day.
        source_digest: Embedded in the page, unless a part failed and the page must be rewritten.
    """
    start = event.start_time - _CHART_MARGIN
    readings = load_xray_flux(session, start, min(event.last_time + MAX_DECAY_DURATION, now))
    recovery_time = _find_recovery_time(event, readings)
    if recovery_time or event.peak_flux < RECOVERY_FLUX:
        end = max(event.last_time, recovery_time or start) + _CHART_MARGIN
        readings = readings[readings["observed_at"] <= end]
    end = max([event.last_time, *readings["observed_at"].tail(1)])
    label = Label(event.peak_time.timestamp(), event.peak_flux, event.goes_class)
    flux_chart = build_flux_chart(readings, start, end, [] if event.retracted else [label])

    failed_parts: list[str] = []
    nowcasts, absorption_map, impacts = [], None, []
    with isolate_failure(session, "nowcasts", failed_parts):
        stored = load_nowcasts(session, event.start_time, recovery_time or end + MINUTE)
        nowcasts = [nowcast for nowcast in stored if nowcast.has_predictions]
        flux_chart = add_past_nowcasts(flux_chart, nowcasts)
    if not event.retracted:
        with isolate_failure(session, "absorption map", failed_parts):
            absorption_map = build_absorption_map(event.peak_time, event.peak_flux, locations)
            impacts = [
                assess_location(location, event.peak_time, event.peak_flux)
                for location in locations
            ]
    return render_site_template(
        "site/event.html",
        linker,
        simulated=simulated,
        event=event,
        has_bulletin=has_bulletin,
        blackout_level=classify_blackout_level(event.peak_flux),
        recovery_time=recovery_time,
        flux_chart=flux_chart,
        nowcasts=[(nowcast, compute_recovery_times(nowcast)) for nowcast in nowcasts],
        replayed_count=sum(nowcast.mode == "replay" for nowcast in nowcasts),
        probability_chart=_build_probability_chart(flux_chart.x, nowcasts) if nowcasts else None,
        absorption_map=absorption_map,
        impacts=sorted(impacts, key=lambda impact: -impact.absorption_db),
        announcements=load_announcements(session, None, None, flare_event_id=event.id),
        failed_parts=failed_parts,
        source_digest="" if failed_parts else source_digest,
    )


def _find_recovery_time(event: FlareEvent, readings: pd.DataFrame) -> pd.Timestamp | None:
    """Find the first minute after the peak with a flux below M1, for an event that reached M1."""
    is_recovered = (readings["observed_at"] > event.peak_time) & (readings["flux"] < RECOVERY_FLUX)
    if event.peak_flux < RECOVERY_FLUX or not is_recovered.any():
        return None
    return readings["observed_at"][is_recovered].iloc[0]


def _build_probability_chart(time_axis: Axis, nowcasts: Sequence[Nowcast]) -> Chart:
    seconds = np.array([nowcast.observed_at.timestamp() for nowcast in nowcasts])
    lines = [
        Line(
            column.removeprefix("p_").upper(),
            *insert_line_breaks(
                seconds,
                np.array([getattr(nowcast, column) for nowcast in nowcasts]),
                MINUTE.total_seconds(),
            ),
            style,
        )
        for column, style in zip(PROBABILITY_COLUMNS, _PROBABILITY_STYLES, strict=True)
    ]
    title = "Chance of reaching each class"
    return Chart(title, time_axis, Axis.for_fraction("within 30 min"), lines, height=110)
