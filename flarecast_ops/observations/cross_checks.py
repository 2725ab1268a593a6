"""Validating a catalog's coverage claims against independent sources."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Catalog
from flarecast_ops.core.intervals import Interval, find_gaps, merge_intervals, subtract_intervals
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import DAY, HOUR, MINUTE
from flarecast_ops.observations.flare_detection import NOAA_RISE_FACTOR
from flarecast_ops.observations.flares import (
    MAX_EDITING_DELAY,
    PEAK_TOLERANCE,
    find_nearby_slices,
    has_nearby_time,
    is_first_report,
)

#: The cross-check of an instant depends only on flares and flux within this distance of it.
CROSS_CHECK_MARGIN = 3 * DAY
#: An imported table omits spotless days. A longer gap between summaries is missing data.
MAX_SPOTLESS_DURATION = 60 * DAY
#: The flux refutes a withdrawn flare if it is complete and low within this distance of the peak.
REFUTATION_MARGIN = 10 * MINUTE

#: The catalogs that are derived directly from the GOES flux, and so serve as independent sources.
_REFERENCE_CATALOGS = (Catalog.SWPC, Catalog.GOES, Catalog.HEK)
#: The keys of the two independent sources that are not catalogs.
_FLUX_SOURCE, _WITHDRAWN_SOURCE = "flux", "withdrawn"
#: Catalogs disagree on C flares, so only this many consecutive omissions dispute coverage, and only
#: if they occur within `_MAX_OMISSION_DURATION`.
_MIN_OMISSION_COUNT = 3
_MAX_OMISSION_DURATION = 2 * DAY
#: A complete catalog omits many of the flux events that rise by less than this factor, so consecutive
#: omissions dispute coverage only if one of them rises by more.
_PROMINENT_RISE_FACTOR = 2
#: Catalogs segment long events differently, so a flare also matches one that is this close in time
#: and has at least this fraction of its flux.
_MATCH_TOLERANCE = 30 * MINUTE
_MIN_MATCH_FLUX_RATIO = 0.8
#: The flux can confirm low activity if it has readings for this fraction of the minutes.
_MIN_FLUX_COMPLETENESS = 0.9
#: A longer interval without readings is not confirmed by the flux. An eclipse is shorter.
_MAX_FLUX_OUTAGE = 2 * HOUR
#: Activity is low if the mean total sunspot area is below this, in millionths of the hemisphere.
_LOW_ACTIVITY_AREA = 100


@dataclass(frozen=True)
class CrossCheckData:
    """The observations of all sources for one interval. Fluxes are on the true scale."""

    #: catalogue, onset, peak_time, peak_flux, withdrawn: each classified report, sorted by peak.
    reports: pd.DataFrame
    #: peak_time, peak_flux, background_flux: the flares detected in the flux, sorted by peak.
    flux_events: pd.DataFrame
    #: The number of valid minutes in each hour that has any, indexed by hour.
    hourly_reading_counts: pd.Series
    #: observed_at, flux: within REFUTATION_MARGIN of each withdrawn report, sorted by time.
    flux_near_withdrawals: pd.DataFrame
    #: The output of `repository.load_daily_areas`.
    daily_areas: pd.DataFrame

    def find_disputed_intervals(self, catalog: str) -> list[Interval]:
        """Find the intervals in which `catalog` omits a ≥M flare or consecutive ≥C flares."""
        catalog_flares = self._select_catalog_flares(catalog)
        disputed: list[Interval] = []
        for source, reference_flares in self._select_independent_sources(catalog).items():
            if (omitted := _find_omitted_flares(reference_flares, catalog_flares)).empty:
                continue
            starts, ends = omitted["onset"], omitted["peak_time"] + MINUTE
            is_large = omitted["peak_flux"] >= CLASS_FLUX["M"]
            disputed += zip(starts[is_large], ends[is_large], strict=True)

            # Omissions are consecutive if the same number of catalog flares precedes each of them.
            preceding = pd.Series(catalog_flares["peak_time"].searchsorted(ends), index=ends.index)
            is_consecutive = preceding == preceding.shift(1 - _MIN_OMISSION_COUNT)
            sequence_ends = ends.shift(1 - _MIN_OMISSION_COUNT)
            is_disputed = is_consecutive & (sequence_ends - starts <= _MAX_OMISSION_DURATION)
            if source == _FLUX_SOURCE:
                is_disputed &= omitted["is_prominent"].groupby(preceding).transform("any")
            disputed += zip(starts[is_disputed], sequence_ends[is_disputed], strict=True)
        return disputed

    def confirm_reporting_gap(self, gap: Interval) -> list[Interval]:
        """Return the parts of `gap` in which the flux, or else the summaries, show low activity."""
        start, end = gap
        counts = self.hourly_reading_counts
        counts = counts[(counts.index > start - HOUR) & (counts.index < end)]
        is_flux_complete = counts.sum() >= _MIN_FLUX_COMPLETENESS * (end - start) / MINUTE
        flare_count = self._flux_flares["peak_time"].between(start, end).sum()
        if is_flux_complete and flare_count >= _MIN_OMISSION_COUNT:
            return []
        if self._has_low_spot_area(gap):
            return [gap]
        if not is_flux_complete:
            return []
        outages = find_gaps(merge_intervals((hour, hour + HOUR) for hour in counts.index), *gap)
        long_outages = [outage for outage in outages if outage[1] - outage[0] > _MAX_FLUX_OUTAGE]
        return subtract_intervals([gap], long_outages)

    def _has_low_spot_area(self, interval: Interval) -> bool:
        """Return whether each day's area is known, and their mean is low."""
        areas = self.daily_areas["area"].astype(float)
        days = pd.date_range(interval[0].floor("D"), interval[1], inclusive="left")
        if areas.empty:
            return False
        # A table omits spotless days, but large spots neither appear nor decay within a day.
        precedes_spotless_days = (
            self.daily_areas["is_table_continued"].astype(bool)
            & (self.daily_areas["remaining_area"].astype(float) < _LOW_ACTIVITY_AREA)
            & (areas.shift(-1) < _LOW_ACTIVITY_AREA)
            & (areas.index.to_series().diff().shift(-1) <= MAX_SPOTLESS_DURATION)
        )
        is_spotless = precedes_spotless_days.reindex(days, method="ffill", fill_value=False)
        day_areas = areas.reindex(days).mask(is_spotless & ~days.isin(areas.index), 0.0)
        # The last day's summary may not be issued yet.
        day_areas = day_areas.fillna(areas.shift(freq=DAY).reindex(days[-1:]))
        return bool(day_areas.mean(skipna=False) < _LOW_ACTIVITY_AREA)

    def validate_live_catalog(
        self, catalog: str, since: pd.Timestamp, now: pd.Timestamp
    ) -> str | None:
        """Check that `catalog` has not stalled, and has most of the other catalogs' flares.

        Returns:
            An error message, or None if the catalog is valid from `since` to `now`.
        """
        catalog_flares = self._select_catalog_flares(catalog)
        latest_peak_time = catalog_flares["peak_time"].max() if len(catalog_flares) else since
        for source, flares in self._select_independent_sources(catalog).items():
            if source == _WITHDRAWN_SOURCE:
                continue
            expected = flares[flares["peak_time"].between(since, now - MAX_EDITING_DELAY)]
            omitted = _find_omitted_flares(expected, catalog_flares)
            omits_majority = source != _FLUX_SOURCE and len(omitted) > len(expected) / 2
            if not omits_majority:
                omitted = omitted[omitted["peak_time"] > latest_peak_time]
            if len(omitted) >= _MIN_OMISSION_COUNT:
                label = "the X-ray flux" if source == _FLUX_SOURCE else source.upper()
                return (
                    f"the catalog omits {len(omitted)} flares that {label} has recorded since "
                    f"{omitted['onset'].iloc[0]:%Y-%m-%d %H:%M}"
                )
        return None

    def _select_catalog_flares(self, catalog: str) -> pd.DataFrame:
        # The HEK feed contains the reports of more than one detection method.
        catalogs = [catalog, Catalog.SSW] if catalog == Catalog.HEK else [catalog]
        return self._flares[np.isin(self._active_catalogs, catalogs)]

    def _select_independent_sources(self, catalog: str) -> dict[str, pd.DataFrame]:
        return {
            source: flares for source, flares in self._flares_by_source.items() if source != catalog
        }

    @cached_property
    def _flares(self) -> pd.DataFrame:
        return self.reports[["onset", "peak_time", "peak_flux"]]

    @cached_property
    def _active_catalogs(self) -> np.ndarray:
        """The catalog of each report, or "" if the report is withdrawn."""
        return np.where(self.reports["withdrawn"], "", self.reports["catalogue"].tolist())

    @cached_property
    def _flares_by_source(self) -> dict[str, pd.DataFrame]:
        """The ≥C flares of each independent source that has any."""
        fluxes, peak_times = self.reports["peak_flux"].to_numpy(), self.reports["peak_time"]
        flares_by_source = {
            _FLUX_SOURCE: self._flux_flares,
            _WITHDRAWN_SOURCE: self._find_unrefuted_withdrawals(),
        }
        for catalog in _REFERENCE_CATALOGS:
            indices = np.flatnonzero(
                (self._active_catalogs == catalog) & (fluxes >= CLASS_FLUX["C"])
            )
            # Deduplicate the two satellites' reports, but never drop a ≥M report.
            is_large = fluxes[indices] >= CLASS_FLUX["M"]
            is_retained = is_first_report(peak_times.take(indices)) | is_large
            flares_by_source[catalog] = self._flares.take(indices[is_retained])
        return {source: flares for source, flares in flares_by_source.items() if not flares.empty}

    @cached_property
    def _flux_flares(self) -> pd.DataFrame:
        """The events that any catalog must list: the largest within 30 minutes, adding C1 or more.

        A catalog's start time for them is unknown, so 30 minutes before the peak is assumed.
        """
        events = self.flux_events
        fluxes = events.set_index("peak_time")["peak_flux"]
        is_largest = fluxes == fluxes.rolling(2 * _MATCH_TOLERANCE, center=True).max()
        is_distinct = events["peak_flux"] >= np.maximum(
            events["background_flux"] + CLASS_FLUX["C"],
            NOAA_RISE_FACTOR * events["background_flux"],
        )
        peaks = events[is_distinct & is_largest.to_numpy()]
        return peaks.assign(
            onset=peaks["peak_time"] - _MATCH_TOLERANCE,
            is_prominent=peaks["peak_flux"] >= _PROMINENT_RISE_FACTOR * peaks["background_flux"],
        )

    def _find_unrefuted_withdrawals(self) -> pd.DataFrame:
        """Find the withdrawn ≥M flares that may be real, because the flux does not refute them."""
        is_large = self.reports["peak_flux"] >= CLASS_FLUX["M"]
        flares = self._flares[self.reports["withdrawn"] & is_large]
        readings = self.flux_near_withdrawals
        fluxes = readings["flux"].to_numpy()
        slices = find_nearby_slices(flares["peak_time"], readings["observed_at"], REFUTATION_MARGIN)
        min_flux = _MIN_MATCH_FLUX_RATIO * CLASS_FLUX["M"]
        is_refuted = [
            stop - start >= 20 and fluxes[start:stop].max() < min_flux
            for start, stop in zip(*slices, strict=True)
        ]
        return flares[~np.array(is_refuted, dtype=bool)]


def _find_omitted_flares(reference: pd.DataFrame, catalog_flares: pd.DataFrame) -> pd.DataFrame:
    """Find the `reference` flares with no match. One with the same peak matches in any class."""
    reference_fluxes = reference["peak_flux"].to_numpy()
    min_fluxes = np.where(
        reference_fluxes >= CLASS_FLUX["M"],
        np.maximum(_MIN_MATCH_FLUX_RATIO * reference_fluxes, CLASS_FLUX["M"]),
        0,
    )
    fluxes, peak_times = catalog_flares["peak_flux"].to_numpy(), catalog_flares["peak_time"]
    starts, stops = find_nearby_slices(reference["peak_time"], peak_times, _MATCH_TOLERANCE)
    has_same_peak = has_nearby_time(reference["peak_time"], peak_times, PEAK_TOLERANCE)
    omitted_indices = [
        index
        for index in np.flatnonzero(~has_same_peak)
        if not (fluxes[starts[index] : stops[index]] >= min_fluxes[index]).any()
    ]
    return reference.take(omitted_indices)
