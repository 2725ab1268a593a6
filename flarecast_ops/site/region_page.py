"""A region's page: its history over one disk transit, charted on a common time axis."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import RegionForecast
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import to_utc_midnight
from flarecast_ops.db.database import Session
from flarecast_ops.forecasting.repository import load_forecast_run
from flarecast_ops.rendering.charts import Axis, Chart, Label, Line, insert_line_breaks
from flarecast_ops.site import repository
from flarecast_ops.site.flare_list import load_event_ids
from flarecast_ops.site.limb import (
    LIMB_LOOKBACK,
    MAX_RETURN_LONGITUDE_DEGREES,
    build_disk_transits,
    find_previous_region_number,
)
from flarecast_ops.site.narrative import explain_sunspot_classes
from flarecast_ops.site.paths import RegionLinker
from flarecast_ops.site.repository import (
    FlareRecord,
    RegionObservation,
    RegionProbabilities,
    SharpRecord,
)
from flarecast_ops.site.templating import render_site_template

#: Flares are attributed to a region for this long before and after it is listed.
_FLARE_ATTRIBUTION_MARGIN = timedelta(days=5)
#: A SHARP patch is tracked for this long before and after its region is listed.
_PATCH_TRACKING_MARGIN = timedelta(days=2)


@dataclass(frozen=True)
class RegionHistory:
    noaa_ar: int
    observations: list[RegionObservation]
    probabilities: list[RegionProbabilities]
    #: Sorted by descending peak flux.
    flares: list[FlareRecord]
    sharp_records: list[SharpRecord]
    #: From the newest run, daily or hourly.
    latest_forecast: RegionForecast | None
    #: The region's probable numbers on the previous and the next rotation.
    previous_number: int | None
    next_number: int | None
    #: The event of each flare that was detected at M1 or above.
    event_ids: dict[FlareRecord, int]

    @property
    def other_numbers(self) -> list[int]:
        return [number for number in (self.previous_number, self.next_number) if number]

    @property
    def days(self) -> list[tuple[date, RegionObservation | None, RegionProbabilities | None]]:
        """Each day on which the region was listed or forecast, in descending order."""
        observation_by_day = {record.date: record for record in self.observations}
        probabilities_by_day = {
            record.as_of.date(): record for record in self.probabilities if record.is_daily
        }
        return [
            (day, observation_by_day.get(day), probabilities_by_day.get(day))
            for day in sorted(observation_by_day | probabilities_by_day)
        ][::-1]

    @property
    def m_and_x_flares(self) -> list[FlareRecord]:
        return [flare for flare in self.flares if flare.peak_flux >= CLASS_FLUX["M"]]

    @property
    def largest_observation(self) -> RegionObservation | None:
        return max(self.observations, key=lambda record: record.area or 0, default=None)


def load_region_histories(
    session: Session, regions: list[int], now: pd.Timestamp
) -> list[RegionHistory]:
    """Load the histories of `regions`, which should be close in time to keep the queries small."""
    observations = repository.load_observations_by_region(session, regions)
    probabilities = repository.load_region_probabilities(session, regions, now)
    flares = repository.load_region_flares(session, regions, _FLARE_ATTRIBUTION_MARGIN)
    sharp_records, nearby_observations = {}, []
    if observations:
        sharp_records = repository.load_region_sharp_records(
            session, regions, *_get_tracking_interval(observations)
        )
        nearby_observations = repository.load_observations_by_date(
            session, observations[0].date - LIMB_LOOKBACK, observations[-1].date + LIMB_LOOKBACK
        )

    previous_numbers = _find_previous_numbers(nearby_observations)
    next_numbers = {previous: noaa_ar for noaa_ar, previous in reversed(previous_numbers.items())}
    latest_run_ids = {noaa_ar: runs[-1].run_id for noaa_ar, runs in probabilities.items()}
    latest_runs = {
        run_id: load_forecast_run(session, run_id) for run_id in set(latest_run_ids.values())
    }

    def build_history(noaa_ar: int) -> RegionHistory:
        region_observations = [record for record in observations if record.noaa_ar == noaa_ar]
        tracked_records, latest_forecast = [], None
        if region_observations:
            tracked_records = _filter_tracked_records(sharp_records[noaa_ar], region_observations)
        if noaa_ar in latest_run_ids:
            latest_forecast = latest_runs[latest_run_ids[noaa_ar]].get_region(noaa_ar)
        return RegionHistory(
            noaa_ar=noaa_ar,
            observations=region_observations,
            probabilities=probabilities[noaa_ar],
            flares=flares[noaa_ar],
            sharp_records=tracked_records,
            latest_forecast=latest_forecast,
            previous_number=previous_numbers.get(noaa_ar),
            next_number=next_numbers.get(noaa_ar),
            event_ids=load_event_ids(session, flares[noaa_ar]),
        )

    return [build_history(noaa_ar) for noaa_ar in regions]


def _get_tracking_interval(observations: list[RegionObservation]) -> tuple[datetime, datetime]:
    start = to_utc_midnight(observations[0].date) - _PATCH_TRACKING_MARGIN
    end = to_utc_midnight(observations[-1].date) + _PATCH_TRACKING_MARGIN
    return start, end


def _filter_tracked_records(
    records: list[SharpRecord], observations: list[RegionObservation]
) -> list[SharpRecord]:
    start, end = _get_tracking_interval(observations)
    return [record for record in records if start <= record.observed_at <= end]


def _find_previous_numbers(observations: list[RegionObservation]) -> dict[int, int]:
    """Map each returning region to its previous number, in order of first listing."""
    first_observations: dict[int, RegionObservation] = {}
    for observation in observations:
        first_observations.setdefault(observation.noaa_ar, observation)
    return {
        noaa_ar: previous_number
        for noaa_ar, observation in first_observations.items()
        if (previous_number := _find_previous_number(observation, observations))
    }


def _find_previous_number(
    first_observation: RegionObservation, nearby_observations: list[RegionObservation]
) -> int | None:
    if (
        first_observation.longitude is None
        or first_observation.longitude > MAX_RETURN_LONGITUDE_DEGREES
    ):
        return None
    start_day = first_observation.date - LIMB_LOOKBACK
    transits = build_disk_transits(
        [
            record
            for record in nearby_observations
            if start_day <= record.date <= first_observation.date
        ]
    )
    return (
        find_previous_region_number(transits[first_observation.noaa_ar], transits)
        if first_observation.noaa_ar in transits
        else None
    )


_SHARP_CHARTS = {
    "usflux": ("Unsigned magnetic flux", "USFLUX, 10²² Mx", 1e22),
    "totusjh": ("Current helicity", "TOTUSJH, 10³ G²/m", 1e3),
    "r_value": ("Flux near the inversion line", "R_VALUE, log₁₀", 1),
}
_MAX_LINE_GAP_SECONDS = 30 * 3600


def render_region_page(
    history: RegionHistory,
    site_days: Collection[date],
    event_ids: Collection[int],
    *,
    simulated: bool,
) -> str:
    """Render a region's page, with links to the bulletins of `site_days` and to `event_ids`."""
    largest = history.largest_observation
    explained_observations = [history.observations[-1], largest] if largest else []
    sunspot_classes = dict.fromkeys(
        (record.spot_class, record.mag_class) for record in explained_observations
    )
    return render_site_template(
        "site/region.html",
        RegionLinker("../", history.other_numbers, event_ids),
        simulated=simulated,
        history=history,
        site_days=site_days,
        charts=_build_charts(history),
        sunspot_classes={
            class_pair: explain_sunspot_classes(*class_pair) for class_pair in sunspot_classes
        },
    )


def _build_charts(history: RegionHistory) -> list[Chart]:
    summary_times = [to_utc_midnight(record.date).timestamp() for record in history.observations]
    sharp_times = [record.observed_at.timestamp() for record in history.sharp_records]
    times = [
        *summary_times,
        *sharp_times,
        *(record.as_of.timestamp() for record in history.probabilities),
        *(record.time.timestamp() for record in history.flares),
    ]
    if not times:
        return []
    time_axis = Axis.for_days(min(times), max(times))
    charts = (
        [_build_probability_chart(time_axis, history.probabilities)]
        if history.probabilities
        else []
    )
    if history.flares:
        charts.append(_build_flare_chart(time_axis, history.flares))
    areas = np.array([record.area for record in history.observations], dtype=float)
    charts += _build_series_charts(
        time_axis, "Spot area", "millionths of the hemisphere", summary_times, areas
    )
    for keyword, (title, unit, scale) in _SHARP_CHARTS.items():
        values = (
            np.array([getattr(record, keyword) for record in history.sharp_records], dtype=float)
            / scale
        )
        charts += _build_series_charts(time_axis, title, unit, sharp_times, values)
    return charts


def _build_probability_chart(time_axis: Axis, probabilities: list[RegionProbabilities]) -> Chart:
    """Build a chart with a line through every run and a dot at each daily run."""
    epoch_seconds = np.array([record.as_of.timestamp() for record in probabilities])
    is_daily = np.array([record.is_daily for record in probabilities])
    lines = []
    for letter in "cmx":
        style = f"class-{letter}"
        values = np.array([getattr(record, f"{letter}_24h") for record in probabilities])
        times, line_values = insert_line_breaks(epoch_seconds, values, _MAX_LINE_GAP_SECONDS)
        lines.append(Line(f"≥{letter.upper()}", times, line_values, style))
        lines.append(
            Line("", epoch_seconds[is_daily], values[is_daily], style, show_line=False, dots=True)
        )
    return Chart("Forecast", time_axis, Axis.for_fraction("chance within 24 h"), lines)


def _build_flare_chart(time_axis: Axis, flares: list[FlareRecord]) -> Chart:
    bands = {
        "class-x": (CLASS_FLUX["X"], np.inf),
        "class-m": (CLASS_FLUX["M"], CLASS_FLUX["X"]),
        "minor": (0, CLASS_FLUX["M"]),
    }
    lines = []
    for style, (min_flux, max_flux) in bands.items():
        band_flares = [flare for flare in flares if min_flux <= flare.peak_flux < max_flux]
        epoch_seconds, peaks = (
            [flare.time.timestamp() for flare in band_flares],
            [flare.peak_flux for flare in band_flares],
        )
        lines.append(Line("", epoch_seconds, peaks, style, show_line=False, dots=True, stems=True))
    # Label only flares of the region's highest class: lower labels would overlap their stems.
    labeled_flares = [flare for flare in flares if flare.goes_class[0] == flares[0].goes_class[0]][
        :6
    ]
    labels = [
        Label(flare.time.timestamp(), flare.peak_flux, flare.goes_class) for flare in labeled_flares
    ]
    return Chart(
        "Flares",
        time_axis,
        Axis.for_goes_classes(CLASS_FLUX["B"], flares[0].peak_flux),
        lines,
        labels,
    )


def _build_series_charts(
    time_axis: Axis, title: str, unit: str, epoch_seconds: list[float], values: FloatArray
) -> list[Chart]:
    """Return a list of one chart, or an empty list if every value is NaN."""
    if np.isnan(values).all():
        return []
    times, line_values = insert_line_breaks(np.array(epoch_seconds), values, _MAX_LINE_GAP_SECONDS)
    line = Line("", times, line_values, dots=len(epoch_seconds) < 40)
    return [
        Chart(
            title,
            time_axis,
            Axis.for_linear_range(unit, 0, np.nanmax(values), 3),
            [line],
            height=90,
        )
    ]
