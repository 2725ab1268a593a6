"""The `nowcast` command, and the nowcast's output for `replay`."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import mark_simulated, open_database, print_table
from flarecast_ops.core.text import format_count, format_goes_class, format_percent, format_utc_time
from flarecast_ops.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    from flarecast_ops.nowcasting.absorption import LocationImpact
    from flarecast_ops.nowcasting.nowcast import Nowcast
    from flarecast_ops.nowcasting.replay import NowcastReplaySummary

app = typer.Typer()


@app.command("nowcast")
def print_nowcast(
    at: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="TIME",
            help="A stored minute in ISO 8601, such as 2025-11-11T10:00. The default zone is UTC.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Predict the peak and duration of the flare in progress."""
    from flarecast_ops.core.time import get_current_time, to_utc
    from flarecast_ops.locations.repository import load_locations
    from flarecast_ops.nowcasting.absorption import assess_location
    from flarecast_ops.nowcasting.issue import compute_nowcast
    from flarecast_ops.nowcasting.registry import register_shipped_nowcast_model
    from flarecast_ops.observations.flux_repository import load_background_flux

    now = get_current_time()
    time = to_utc(at or now)
    if time > now:
        raise UsageError(f"--at {time:%Y-%m-%d %H:%M} is in the future.")
    with open_database(create=False) as (_, database):
        register_shipped_nowcast_model(database)
        with database.read_transaction() as session:
            nowcast, locations = compute_nowcast(session, time, now), load_locations(session)
            background_flux = load_background_flux(session, time)
    if nowcast is None:
        message = f"No valid X-ray flux is stored for the 10 minutes to {format_utc_time(time)}."
        raise (
            UsageError(message, command="import")
            if at
            else UnavailableError(message, command="run")
        )
    impacts = [
        assess_location(location, nowcast.observed_at, nowcast.flux, nowcast, background_flux)
        for location in locations
    ]
    if as_json:
        document = asdict(nowcast) | {
            "goes_class": nowcast.goes_class,
            "notice": nowcast.notice,
            "simulated": database.simulated,
            "locations": [asdict(impact) for impact in impacts],
        }
        print(json.dumps(document, indent=2, default=lambda value: value.isoformat()))
    else:
        title = f"{format_utc_time(nowcast.observed_at)}: {nowcast.goes_class}, {nowcast.phase}"
        print(mark_simulated(title, database.simulated))
        _print_predictions(nowcast, impacts)


def _print_predictions(nowcast: "Nowcast", impacts: list["LocationImpact"]) -> None:
    from flarecast_ops.nowcasting.nowcast import PEAK_COLUMNS, RECOVERY_COLUMNS

    if nowcast.has_predictions:
        probabilities = [
            f"{name} {'reached' if probability == 1 else format_percent(probability)}"
            for name, probability in (
                ("M1", nowcast.p_m1),
                ("M5", nowcast.p_m5),
                ("X1", nowcast.p_x1),
            )
        ]
        print(f"Chance within 30 minutes: {', '.join(probabilities)}")
        low, median, high = (format_goes_class(getattr(nowcast, name)) for name in PEAK_COLUMNS)
        print(f"Highest flux within 30 minutes: {median} (80% range {low} to {high})")
    if nowcast.recovery_minutes_p50:
        low, median, high = (f"{getattr(nowcast, name):.0f}" for name in RECOVERY_COLUMNS)
        print(f"Below M1 in {median} min (80% range {low} to {high})")
    if nowcast.notice:
        print(f"Notice: {nowcast.notice}")
    if impacts:
        print()
        print_table(
            ["Location", "Affected up to (MHz)", "At the peak (MHz)", "Back at (UTC)"],
            (
                (
                    impact.name,
                    impact.highest_affected_mhz,
                    impact.peak_affected_mhz,
                    impact.recovery_time and f"{impact.recovery_time:%H:%M}",
                )
                for impact in impacts
            ),
        )


def print_replay_summary(summary: "NowcastReplaySummary", name: str | None) -> None:
    option = f" --forecaster {name}" if name else ""
    print(
        f"Replayed {format_count(summary.minute_count, 'minute')} of flares in "
        f"{format_count(summary.day_count, 'day')}. "
        f"`flarecast-ops verify --schedule nowcast{option}` scores them."
    )
    if count := summary.no_model_count:
        print(f"No predictions for {format_count(count, 'minute')}: no model was trained before.")
    if count := summary.long_channel_count:
        print(f"The short channel was missing for {format_count(count, 'minute')}.")
