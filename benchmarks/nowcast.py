"""Measure a live nowcast's time and memory and a year's replay, and verify its decay below M1.

Run it with FLARECAST_HOME set to a scratch home that holds the 1-minute flux of 2017-2024. It
replaces the replayed nowcasts of 2023 and 2024, and stores a simulated flare and its nowcasts in 2025.
"""

import resource
import statistics
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import parse_class_flux
from flarecast_ops.core.time import DAY, MINUTE, get_current_time, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.nowcasting.issue import issue_live_nowcasts, warm_up_nowcasts
from flarecast_ops.nowcasting.nowcast import RECOVERY_FLUX
from flarecast_ops.nowcasting.replay import replay_nowcasts
from flarecast_ops.nowcasting.repository import load_nowcasts
from flarecast_ops.observations.flare_events import find_background_flux
from flarecast_ops.observations.flux_repository import load_flare_events
from flarecast_ops.observations.repository import get_latest_flux_time
from flarecast_ops.settings import load_settings
from tests.support.flux import store_flux_frame
from tests.support.helpers import query_frame
from tests.support.nowcasts import simulate_flare


@contextmanager
def report_usage(label):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{label}: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU, peak {peak_megabytes} MB")


def measure_live_nowcasts(database):
    """Issue each minute of a flare that follows a day of flux, after any earlier run's flare."""
    with database.read_transaction() as session:
        start = get_latest_flux_time(session, get_current_time()).floor("D") + 3 * DAY
    flare_start = start + DAY + 60 * MINUTE
    store_flux_frame(database, simulate_flare(start, 2e-5, minute_count=1500))
    store_flux_frame(database, simulate_flare(flare_start, 2e-4))
    with report_usage("Warm-up"):
        warm_up_nowcasts(database, start)
    wall_times, cpu_times = [], []
    for minute in range(80, 110):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        if issue_live_nowcasts(database, flare_start + minute * MINUTE):
            wall_times.append(1000 * (time.perf_counter() - wall_start))
            cpu_times.append(1000 * (time.process_time() - cpu_start))
    wall_ms, cpu_ms = statistics.median(wall_times), statistics.median(cpu_times)
    print(f"Live nowcast (target 100 ms): median {wall_ms:.0f} ms, {cpu_ms:.0f} ms of CPU")


def verify_decay_times(database, start, end):
    """Score the median time to each class, in each minute at M1 or above of a flare on a lower background."""
    with database.read_transaction() as session:
        nowcasts = [
            each for each in load_nowcasts(session, start, end) if each.flux >= RECOVERY_FLUX
        ]
        events = load_flare_events(session, start - DAY, end)
    event_counts = pd.DatetimeIndex([event.start_time for event in events]).searchsorted(
        [nowcast.observed_at for nowcast in nowcasts], "right"
    )
    backgrounds = {count: find_background_flux(events[:count]) for count in set(event_counts)}
    for goes_class in ("M1", "C7", "C5", "C3"):
        target_flux = parse_class_flux(goes_class)
        times_below = query_frame(
            database,
            f"SELECT observed_at FROM xray_flux WHERE observed_at >= '{start}' AND flux < {target_flux} "
            "ORDER BY 1",
        )["observed_at"].array
        predicted, observed = np.transpose(
            [
                (
                    nowcast.estimate_minutes_until_below(target_flux, backgrounds[count])[1],
                    (
                        times_below[times_below.searchsorted(nowcast.observed_at)]
                        - nowcast.observed_at
                    )
                    / MINUTE,
                )
                for nowcast, count in zip(nowcasts, event_counts, strict=True)
                if backgrounds[count] < target_flux
            ]
        )
        print(
            f"Decay to {goes_class}, {len(observed)} minutes: median time {np.median(observed):.0f} "
            f"minutes, median error {np.median(abs(observed - predicted)):.0f}, "
            f"{np.mean(observed <= predicted):.0%} within the predicted time"
        )


if __name__ == "__main__":
    with Database(load_settings(), create_if_missing=False) as database:
        measure_live_nowcasts(database)
        days = to_utc("2024-01-01"), to_utc("2024-12-31")
        with report_usage("Replay of 2024, with training (target 30 s, 1,500 MB)"):
            replay_nowcasts(database, *days, get_current_time())
        days = to_utc("2023-01-01"), to_utc("2023-12-31")
        replay_nowcasts(database, *days, get_current_time())
        verify_decay_times(database, *days)
