"""Compare detected flares with NCEI's report: python -m benchmarks.flare_detection --data data

Runs GOES-16's 1-minute flux through the validator and the detector. Each minute at M5 or above is
also replayed as it would arrive live, without later readings, to count what would be announced.
"""

import argparse
from pathlib import Path

import pandas as pd

from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import HOUR, MINUTE, TIME_DTYPE
from flarecast_ops.observations.flare_detection import detect_flares
from flarecast_ops.observations.flare_events import DetectedFlare, FlareEvent, reconcile_events
from flarecast_ops.observations.flux_validation import select_valid_flux
from tests.support.flux import read_goes16_readings

CLASS_FLUXES = {"M1": 1e-5, "M5": 5e-5, "X1": 1e-4}
M5_FLUX = CLASS_FLUXES["M5"]
#: A reported flare matches the event that contains its peak, or that peaks this close to it.
PEAK_TOLERANCE = 3 * MINUTE
LIVE_HISTORY = 12 * HOUR


def read_report(data_directory: Path, years: list[int]) -> pd.DataFrame:
    table = pd.read_csv(data_directory / "ncei_flare_report.csv.gz")
    times = pd.to_datetime(table["time"], utc=True).astype(TIME_DTYPE)
    report = pd.DataFrame({"peak_time": times, "flux": table["xrsb_irrad"]})
    return report[times.dt.year.isin(years)].reset_index(drop=True)


def match_flares(report: pd.DataFrame, events: list[DetectedFlare]) -> dict[int, int]:
    """Return the index of each event's largest reported flare, by event index."""
    matches: dict[int, int] = {}
    for index, event in sorted(enumerate(events), key=lambda item: -item[1].peak_flux):
        start = min(event.start_time, event.peak_time - PEAK_TOLERANCE)
        end = max(event.last_time, event.peak_time + PEAK_TOLERANCE)
        fluxes = report.loc[report["peak_time"].between(start, end), "flux"]
        fluxes = fluxes[~fluxes.index.isin(list(matches.values()))]
        if not fluxes.empty:
            matches[index] = fluxes.idxmax()
    return matches


def explain_missing_event(
    peak_time: pd.Timestamp, min_flux: float, events: list[DetectedFlare], flux: pd.Series
) -> str:
    nearby = flux[peak_time - PEAK_TOLERANCE : peak_time + PEAK_TOLERANCE]
    if nearby.empty:
        return "no flux at its peak"
    if nearby.max() < min_flux:
        return f"the flux shows {format_goes_class(nearby.max())} in {len(nearby)} of 7 minutes"
    for event in events:
        if event.start_time <= peak_time <= event.last_time and event.peak_flux >= min_flux:
            return f"part of the {event.goes_class} at {event.peak_time:%H:%M}"
    return "MISSED"


def print_comparison(report: pd.DataFrame, events: list[DetectedFlare], flux: pd.Series) -> None:
    matches = match_flares(report, events)
    for name, min_flux in CLASS_FLUXES.items():
        expected = report[report["flux"] >= min_flux]
        detected = [index for index, event in enumerate(events) if event.peak_flux >= min_flux]
        matched = {
            index: matches[index] for index in detected if matches.get(index) in expected.index
        }
        causes = {
            peak_time: (peak_flux, explain_missing_event(peak_time, min_flux, events, flux))
            for peak_time, peak_flux in expected.drop(matched.values()).itertuples(index=False)
        }
        cause_counts = pd.Series([cause.split()[0] for _, cause in causes.values()]).value_counts()
        print(
            f"{name}: {len(expected)} reported, {len(detected)} events, {len(matched)} matched, "
            f"{len(detected) - len(matched)} events only; reported only: "
            f"{cause_counts.get('no', 0) + cause_counts.get('the', 0)} not in the flux, "
            f"{cause_counts.get('part', 0)} within an event, {cause_counts.get('MISSED', 0)} missed"
        )
        if min_flux != M5_FLUX:
            continue
        for peak_time, (peak_flux, cause) in causes.items():
            print(f"  reported only: {peak_time:%F %H:%M} {format_goes_class(peak_flux)}, {cause}")
        for event in (events[index] for index in detected if index not in matched):
            nearest = report.loc[(report["peak_time"] - event.peak_time).abs().idxmin()]
            print(
                f"  event only: {event.peak_time:%F %H:%M} {event.goes_class}, rising from "
                f"{format_goes_class(event.background_flux)}; the nearest reported flare is "
                f"{format_goes_class(nearest['flux'])} at {nearest['peak_time']:%H:%M}"
            )


def print_live_replay(readings: pd.DataFrame, final_events: list[DetectedFlare]) -> None:
    """Print how the events that reach M5 minute by minute compare with the final ones."""
    times = readings["observed_at"]
    is_high = readings["observed_flux"] >= M5_FLUX
    events: dict[int, FlareEvent] = {}
    announced_at: dict[int, pd.Timestamp] = {}
    for now in times[is_high | is_high.shift(fill_value=False)]:
        window = readings.iloc[times.searchsorted(now - LIVE_HISTORY) : times.searchsorted(now) + 1]
        flares = detect_flares(select_valid_flux(window))
        since = now - LIVE_HISTORY / 2
        recent_events = [event for event in events.values() if event.last_time >= since]
        for event in reconcile_events(
            recent_events, [flare for flare in flares if flare.last_time >= since]
        ):
            events[event.id] = event
            if event.peak_flux >= M5_FLUX and not event.retracted:
                announced_at.setdefault(event.id, now)
    delays, counts = [], []
    for event in (event for event in final_events if event.peak_flux >= M5_FLUX):
        is_during = (times > event.start_time) & (times <= event.last_time) | (
            times == event.peak_time
        )
        event_times = set(times[is_during])
        announcements = [time for time in announced_at.values() if time in event_times]
        counts.append(len(announcements))
        if announcements and event.background_flux < M5_FLUX:
            delays.append((min(announcements) - times[is_during & is_high].min()) / MINUTE)
    print(
        f"Live at M5: {len(announced_at)} announced, "
        f"{sum(events[event_id].retracted for event_id in announced_at)} of them retracted; of "
        f"{len(counts)} final events, {counts.count(0)} not announced and "
        f"{sum(count > 1 for count in counts)} announced twice; minutes from the first reading at "
        f"M5: {pd.Series(delays).value_counts().sort_index().to_dict()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--years", type=int, nargs="+", default=[2023, 2024])
    options = parser.parse_args()
    readings = read_goes16_readings(options.data, options.years)
    series = select_valid_flux(readings)
    events = detect_flares(series)
    print(f"{len(readings):,} readings, {len(series):,} valid, {len(events):,} events")
    report = read_report(options.data, options.years)
    print_comparison(report, events, series.set_index("observed_at")["flux"])
    print_live_replay(readings, events)


if __name__ == "__main__":
    main()
