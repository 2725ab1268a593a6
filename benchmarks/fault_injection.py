"""The faults that the soak test injects, scheduled by one seeded generator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import DAY, HOUR
from tests.support.flux import apply_eclipse
from tests.support.upstream import MockUpstream, make_edited_event, make_fixed_response

#: Each kind of fault occurs once in about this many days.
_MEAN_DAYS_BETWEEN_FAULTS = 30
_UNAVAILABLE_RESPONSE = make_fixed_response("down", 503)


@dataclass(frozen=True)
class InjectedFault:
    name: str
    max_hours: int
    #: The mock's response handler for any path that contains the key.
    faults: dict[str, Callable[[Any], None]] = field(default_factory=dict)
    clock_error: pd.Timedelta = 0 * DAY
    is_mail_down: bool = False
    is_recipient_deferred: bool = False
    #: Whether the health check must fail in every hour of the fault, after `grace_hours`.
    must_fail_health: bool = False
    #: Health follows the age of the data, so it tolerates a feed's first failed fetches.
    grace_hours: int = 4


def _transform_response(transform: Callable[[Any], Any]) -> Callable[[Any], None]:
    """Return a handler that sends the transformed body with status 200."""

    def send_response(handler: Any) -> None:
        # A caching mock would return JSON already encoded.
        valid_body = MockUpstream.build_body(handler.server.upstream, *handler.path_and_query)
        make_fixed_response(transform(valid_body))(handler)

    return send_response


def _close_connection(_: Any) -> None:
    """Send nothing, not even a Date header."""


def _add_ar_prefixes(summary: str) -> str:
    lines = summary.splitlines()
    return "\n".join(f"AR{line}" if line[:4].isdigit() else line for line in lines)


def _transform_edited_events(
    transform: Callable[[list[Any]], list[Any]],
) -> dict[str, Callable[[Any], None]]:
    return {"edited_events": _transform_response(transform)}


_BURST_OF_1970 = make_edited_event("1970-01-01", "1970-01-01", "", type="RBR")
FAULTS = [
    InjectedFault(
        "JSOC is down",
        200,
        {"/jsoc/": _UNAVAILABLE_RESPONSE},
        must_fail_health=True,
        grace_hours=6,  # health allows records 8 h of age, and they arrive 2 h late
    ),
    InjectedFault("SWPC is down", 30, {"/swpc/": _UNAVAILABLE_RESPONSE}, must_fail_health=True),
    InjectedFault(
        "the edited list is down",
        60,
        {"edited_events": _UNAVAILABLE_RESPONSE},
        must_fail_health=True,
    ),
    InjectedFault("HEK is down", 100, {"/hek/": _UNAVAILABLE_RESPONSE}),
    InjectedFault("the archive is down", 100, {"/archive/": _UNAVAILABLE_RESPONSE}),
    InjectedFault("the primary satellite is down", 30, {"primary/xrays": _UNAVAILABLE_RESPONSE}),
    InjectedFault(
        "the secondary satellite is down", 30, {"secondary/xrays": _UNAVAILABLE_RESPONSE}
    ),
    InjectedFault("one recipient is deferred", 30, is_recipient_deferred=True),
    InjectedFault("the mail server is down", 8, is_mail_down=True),
    InjectedFault(
        "both flare lists are empty",
        12,
        {"edited_events": make_fixed_response([]), "xray-flares": make_fixed_response([])},
        must_fail_health=True,
    ),
    InjectedFault(
        "only the list's ends",
        6,
        _transform_edited_events(lambda rows: [rows[0], rows[-1]]),
        must_fail_health=True,
    ),
    InjectedFault(
        "every other flare is lost",
        6,
        _transform_edited_events(lambda rows: rows[::2]),
        must_fail_health=True,
    ),
    InjectedFault("the newest flares are lost", 6, _transform_edited_events(lambda rows: rows[3:])),
    InjectedFault(
        "a row is dated 1970", 6, _transform_edited_events(lambda rows: [*rows, _BURST_OF_1970])
    ),
    InjectedFault(
        "the summary has AR prefixes", 30, {"srs.txt": _transform_response(_add_ar_prefixes)}
    ),
    InjectedFault(
        "the flux stops",
        8,
        {"xrays-": _transform_response(lambda rows: rows[:-60])},
        must_fail_health=True,
    ),
    InjectedFault(
        "the clock is fast", 3, clock_error=20 * DAY, must_fail_health=True, grace_hours=0
    ),
    InjectedFault(
        "the clock is slow", 3, clock_error=-2 * DAY, must_fail_health=True, grace_hours=0
    ),
    InjectedFault(
        "the clock is fast, unseen",
        2,
        {"/": _close_connection},
        clock_error=3 * DAY,
        must_fail_health=True,
        grace_hours=0,
    ),
]


def schedule_faults(
    hours: pd.DatetimeIndex, generator: np.random.Generator
) -> dict[pd.Timestamp, list[InjectedFault]]:
    """Return each hour's faults. Every kind occurs, for at most a tenth of `hours` at a time."""
    faults_by_hour: dict[pd.Timestamp, list[InjectedFault]] = {hour: [] for hour in hours}
    for fault in FAULTS:
        for _ in range(max(len(hours) // (24 * _MEAN_DAYS_BETWEEN_FAULTS), 1)):
            start_index = generator.integers(len(hours))
            duration_hours = generator.integers(1, min(fault.max_hours, len(hours) // 10) + 1)
            for hour in hours[start_index : start_index + duration_hours]:
                faults_by_hour[hour].append(fault)
    return faults_by_hour


def corrupt_satellites(
    flux: pd.DataFrame, generator: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """Return each satellite's readings. Each day, one has an eclipse, a stuck sensor and a spike."""
    readings = {role: flux.reset_index(drop=True) for role in ("primary", "secondary")}
    for day_start in range(0, len(flux) - 1440, 1440):
        role = generator.choice(list(readings))
        eclipse, freeze, spike = day_start + generator.integers(10, 1360, size=3)
        corrupted = apply_eclipse(readings[role], eclipse, eclipse + 60, 0.0)
        corrupted.loc[freeze : freeze + 60, "flux"] = corrupted.loc[freeze, "flux"]
        corrupted.loc[spike, "flux"] = 3e-4
        readings[role] = corrupted
    return readings


def add_large_flares(sun: Batch, days: pd.DatetimeIndex, generator: np.random.Generator) -> None:
    """Make a flare in the middle of each day a large one, and keep all the others below M5."""
    flares = sun.flares
    flares.loc[flares["goes_class"] > "M4", "goes_class"] = "M3.0"
    for day in days:
        midday = flares.index[flares["peak_time"].between(day + 6 * HOUR, day + 18 * HOUR)]
        if len(midday):
            flares.loc[generator.choice(midday), "goes_class"] = generator.choice(
                ["M6.0", "X1.5", "X12.0"]
            )


def revise_random_flare(sun: Batch, now: pd.Timestamp, generator: np.random.Generator) -> None:
    """Withdraw, reclassify or move a small flare of the last three days, as forecasters do."""
    flares = sun.flares
    recent = flares.index[
        flares["peak_time"].between(now - 3 * DAY, now) & (flares["goes_class"] < "M")
    ]
    if recent.empty:
        return
    flare = generator.choice(recent)
    match generator.choice(["withdraw", "reclassify", "move"]):
        case "withdraw":
            sun.flares = flares.drop(flare)
        case "reclassify":
            flares.loc[flare, "goes_class"] = generator.choice(["B9.0", "C3.3", "C8.1"])
        case "move":
            flares.loc[flare, "noaa_ar"] = flares.loc[generator.choice(recent), "noaa_ar"]
