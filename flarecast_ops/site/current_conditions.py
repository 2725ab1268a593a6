"""Current conditions: the newest forecast, the X-ray flux, and the flares of the last 24 h."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.db.database import Session
from flarecast_ops.forecasting.repository import (
    find_forecast_run,
    find_newest_forecast_run,
    has_flare_coverage,
)
from flarecast_ops.observations.flare_events import FlareEvent
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.repository import load_xray_flux
from flarecast_ops.rendering.formatting import format_blackout
from flarecast_ops.site import repository
from flarecast_ops.site.flare_list import merge_flares
from flarecast_ops.site.flare_status import (
    FlareStatus,
    FluxReading,
    find_current_event,
    load_flare_status,
)
from flarecast_ops.site.forecast_changes import (
    describe_forecast_changes,
    summarize_forecast_changes,
)
from flarecast_ops.site.forecast_windows import DisplayedWindow, compute_cumulative_windows
from flarecast_ops.site.narrative import SCOPE_DISCLAIMER
from flarecast_ops.site.repository import FlareRecord
from flarecast_ops.site.serialization import format_utc_timestamp, serialize_forecast

#: Flux readings arrive every minute, with a latency of a few minutes.
MAX_FLUX_AGE = 15 * MINUTE
#: A forecast is issued every hour.
MAX_FORECAST_AGE = 2 * HOUR


@dataclass(frozen=True)
class CurrentConditions:
    """The data behind the front page, latest.json and the `now` command."""

    time: pd.Timestamp
    simulated: bool
    forecast: ForecastRun | None
    #: The same day's daily run, or the previous day's if `forecast` is itself a daily run.
    comparison_forecast: ForecastRun | None
    #: The last 24 h of the X-ray flux.
    flux_readings: pd.DataFrame
    last_reading: FluxReading | None
    #: None if the last reading is older than MAX_FLUX_AGE.
    flare_status: FlareStatus | None
    #: The last 24 h of flares, sorted by descending peak flux, each with its event if it has one.
    flares: dict[FlareRecord, FlareEvent | None]
    #: Whether the flare catalog covers today, up to the last hourly fetch.
    is_catalog_current: bool
    #: The names of the optional parts that could not be loaded.
    failed_parts: list[str]

    @property
    def age(self) -> pd.Timedelta | None:
        """The time since the forecast's `as_of`, when its inputs end and its windows start."""
        return self.time - self.forecast.as_of if self.forecast else None

    @property
    def is_stale(self) -> bool:
        return self.age is None or self.age > MAX_FORECAST_AGE

    @property
    def current_forecast(self) -> ForecastRun | None:
        """The forecast, or None if its 24 h window has ended."""
        return self.forecast if self.age is not None and self.age < DAY else None

    @property
    def staleness_warning(self) -> str | None:
        """The banner text for a missing, expired or stale forecast."""
        if self.forecast is None:
            return "No forecast has been issued yet."
        as_of_text = f"{self.forecast.as_of:%Y-%m-%d %H:%M} UTC"
        if self.current_forecast is None:
            return f"There is no current forecast. The newest is from {as_of_text}."
        return (
            f"This forecast is stale: it has not been updated since {as_of_text}."
            if self.is_stale
            else None
        )

    @cached_property
    def windows(self) -> list[DisplayedWindow]:
        """The full disk's windows of 1 to 72 h; none without a current forecast."""
        forecast = self.current_forecast
        return compute_cumulative_windows(forecast, self.time) if forecast else []

    @property
    def flux_description(self) -> str:
        if reading := self.last_reading:
            reading_text = f"{reading.goes_class} at {reading.observed_at:%H:%M} UTC"
            if self.flare_status:
                return f"{reading_text}: {format_blackout(reading.blackout_level)}"
            return f"unknown. The last reading was {reading_text}"
        return "unknown. There is no reading from the last 24 h"

    @property
    def todays_flares(self) -> list[FlareRecord]:
        return [flare for flare in self.flares if flare.time >= self.time.floor("D")]

    @property
    def flare_count_description(self) -> str:
        count = len(self.todays_flares)
        if self.is_catalog_current:
            return str(count or "none")
        count_text = f"at least {count}" if count else "unknown"
        return f"{count_text}. The flare list does not cover the day so far"

    @property
    def change_summary(self) -> str:
        """A description of the changes since 00:00, with their cause."""
        forecast = self.current_forecast
        if forecast is None:
            return ""
        return describe_forecast_changes(forecast, self.comparison_forecast, self.flares)

    @property
    def change_line(self) -> str:
        """The one sentence of `change_summary` that the dashboard shows."""
        forecast = self.current_forecast
        if forecast is None:
            return ""
        return summarize_forecast_changes(forecast, self.comparison_forecast, self.flares)

    def to_json(self) -> str:
        """Serialize the document of latest.json and `now --json`."""
        forecast, last_reading, status = self.forecast, self.last_reading, self.flare_status
        document = {
            "written_at": format_utc_timestamp(self.time),
            "simulated": self.simulated,
            "stale": self.is_stale,
            "stale_after": format_utc_timestamp(forecast.as_of + MAX_FORECAST_AGE)
            if forecast
            else None,
            "age_seconds": None if self.age is None else int(self.age.total_seconds()),
            "forecast": forecast and serialize_forecast(forecast, simulated=self.simulated),
            "windows": [
                {
                    "threshold": threshold,
                    "window_hours": window.hours,
                    "start": window.start,
                    "end": window.end,
                    "probability": probability,
                }
                for window in self.windows
                for threshold, probability in window.probabilities.items()
            ],
            "changes": self.change_summary,
            "xray": last_reading
            and {
                "observed_at": format_utc_timestamp(last_reading.observed_at),
                "stale": status is None,
                "satellite": last_reading.satellite,
                "flux": last_reading.flux,
                "goes_class": last_reading.goes_class,
                "radio_blackout": f"R{last_reading.blackout_level}",
            },
            "flare_event": status and status.event and asdict(status.event),
            "nowcast": status and status.nowcast and asdict(status.nowcast),
            "locations": [asdict(impact) for impact in status.impacts] if status else [],
            "flares": [
                {
                    "peak_time": format_utc_timestamp(flare.time),
                    "goes_class": flare.goes_class,
                    "noaa_ar": flare.noaa_ar,
                }
                for flare in sorted(self.todays_flares, key=lambda flare: flare.time)
            ],
            "flare_list_is_current": self.is_catalog_current,
            "note": SCOPE_DISCLAIMER,
        }
        return json.dumps(document, indent=1, allow_nan=False, default=format_utc_timestamp)


def load_current_conditions(
    session: Session, now: pd.Timestamp, *, simulated: bool
) -> CurrentConditions:
    """Load the newest forecast at `now`, and the flux and flares of the preceding 24 h."""
    forecast, comparison_forecast = find_newest_forecast_run(session, now), None
    if forecast:
        day = forecast.as_of.floor("D")
        comparison_forecast = find_forecast_run(
            session, day - DAY if forecast.schedule == "daily" else day, now
        )
    flux_readings = load_xray_flux(session, now - DAY, now + pd.Timedelta(seconds=1))
    cataloged_flares = [
        flare
        for flare in repository.load_classified_flares(session, now - DAY, now)
        if flare.peak_flux >= CLASS_FLUX["C"] and flare.time <= now
    ]
    events = [
        event
        for event in load_flare_events(session, now - DAY, now)
        if now - DAY <= event.peak_time <= now
    ]
    last_reading, flare_status = None, None
    failed_parts: list[str] = []
    if not flux_readings.empty:
        row = flux_readings.iloc[-1]
        last_reading = FluxReading(row["observed_at"], row["satellite"], float(row["flux"]))
        if now - last_reading.observed_at <= MAX_FLUX_AGE:
            event = find_current_event(flux_readings, events)
            flare_status = load_flare_status(session, last_reading, event, failed_parts)
    required_coverage_end = now - MAX_FORECAST_AGE
    is_catalog_current = has_flare_coverage(
        session, min(now.floor("D"), required_coverage_end - HOUR), required_coverage_end
    )
    return CurrentConditions(
        time=now,
        simulated=simulated,
        forecast=forecast,
        comparison_forecast=comparison_forecast,
        flux_readings=flux_readings,
        last_reading=last_reading,
        flare_status=flare_status,
        flares=merge_flares(cataloged_flares, events),
        is_catalog_current=is_catalog_current,
        failed_parts=failed_parts,
    )
