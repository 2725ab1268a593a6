"""Ninety simulated days, hour by hour through the real clients, with injected faults.

    python -m benchmarks.soak [DAYS] [--seed N]

The services and the mail server have outages, responses are well-formed but wrong, the clock jumps,
satellites have eclipses and glitches, recipients fail, records come late, flares are revised, and
the daemon itself is down for three days. It prints a year's growth on disk, and the result of each
check. It exits 1 if a check fails.
"""

import argparse
import logging
import resource
import sys
import time
from collections import Counter
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg

from benchmarks.fault_injection import (
    InjectedFault,
    add_large_flares,
    corrupt_satellites,
    revise_random_flare,
    schedule_faults,
)
from benchmarks.support import CachingUpstream, create_installation
from flarecast_ops.core.batch import Batch
from flarecast_ops.core.time import DAY, HOUR, MINUTE, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.demo.simulation import simulate_flux, simulate_sun
from flarecast_ops.errors import UnavailableError
from flarecast_ops.logs import configure_logging
from flarecast_ops.notifications.subscribers import add_subscriber
from flarecast_ops.service.flux_monitor import check_flux
from flarecast_ops.service.jobs import Service
from flarecast_ops.settings import load_settings
from flarecast_ops.sources.http import RetryPolicy
from tests.support.helpers import is_unchanged_by_rebuild, query_rows, query_scalar
from tests.support.mailbox import Mailbox
from tests.support.service import get_status

START = to_utc("2026-03-01")
RETRY_POLICY = RetryPolicy(max_attempts=1)
DOWNTIME_DAYS = 3
#: The last days have no faults, so that the service can recover.
RECOVERY_DAYS = 2
LOG_NAME = "service.log"
HEALTHY_ADDRESS, DEFERRED_ADDRESS, REJECTED_ADDRESS = (
    f"{name}@example.org" for name in ("duty", "deferred", "rejected")
)
_FLARE_MESSAGES_QUERY = (
    "SELECT message_id, event_type, data -> 'events' FROM outbox JOIN mailing ON key = mailing_key "
    f"WHERE state = 'sent' AND address = '{HEALTHY_ADDRESS}' AND data ? 'events'"
)
_TABLE_SIZES_QUERY = (
    "SELECT relname, pg_total_relation_size(relid) / 1e6::float8 FROM pg_stat_user_tables"
)


@dataclass
class Measurements:
    """Values recorded during the run."""

    seconds: list[float] = field(default_factory=list)
    peak_megabytes: list[float] = field(default_factory=list)
    #: The size of each table, and of the site and the log, by the time of measurement.
    table_megabytes: dict[pd.Timestamp, dict[str, float]] = field(default_factory=dict)
    file_megabytes: dict[pd.Timestamp, dict[str, float]] = field(default_factory=dict)
    undetected_faults: Counter[str] = field(default_factory=Counter)
    checked_fault_hours: int = 0
    #: The event type and event ids of each flare message to the healthy recipient, by Message-ID.
    flare_messages: dict[str, tuple[str, set[int]]] = field(default_factory=dict)
    peaks_polled_without_fault: list[pd.Timestamp] = field(default_factory=list)
    crashes: Counter[str] = field(default_factory=Counter)
    false_non_events: set[pd.Timestamp] = field(default_factory=set)


def select_same_minutes(readings: pd.DataFrame, requested: pd.DataFrame) -> pd.DataFrame:
    return readings[readings["observed_at"].isin(requested["observed_at"])]


def measure_megabytes(directory: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in directory.glob(pattern) if path.is_file()) / 1e6


def compute_yearly_growth(sizes_by_time: dict[pd.Timestamp, dict[str, float]]) -> pd.Series:
    """Extrapolate each size's growth, from after the initial backfill to the end."""
    sizes = pd.DataFrame(sizes_by_time).T.iloc[1:]
    return (sizes.iloc[-1] - sizes.iloc[0]) * (365 * DAY / (sizes.index[-1] - sizes.index[0]))


class Soak:
    def __init__(
        self, database: Database, upstream: CachingUpstream, mailbox: Mailbox, days: int, seed: int
    ) -> None:
        self.database, self.upstream, self.mailbox, self.days = database, upstream, mailbox, days
        self.random = np.random.default_rng(seed)
        self.end = START + days * DAY
        self.clock_error = 0 * DAY
        self.service = Service(
            database,
            load_settings(),
            lambda: upstream.now + self.clock_error,
            retry_policy=RETRY_POLICY,
        )
        self.measurements = Measurements()
        upstream.sun = self.sun = self._make_sun()
        self.large_peaks = self._get_peak_times("M5").loc[
            lambda peaks: peaks.between(START, self.end)
        ]
        with database.write_transaction("queue") as session:
            for address in (DEFERRED_ADDRESS, HEALTHY_ADDRESS, REJECTED_ADDRESS):
                add_subscriber(session, address, alerts=[("M", 0.4)], flare_flux=5e-5)
        self.fault_hours: Counter[str] = Counter()
        upstream.flux_faults = {
            role: partial(select_same_minutes, readings)
            for role, readings in corrupt_satellites(self.sun.xray, self.random).items()
        }

    def _make_sun(self) -> Batch:
        sun = simulate_sun(START - 40 * DAY, self.end + DAY, seed=11)
        # Reports that peak together are merged into one flare, so the simulated ones are kept apart.
        flares = sun.flares.sort_values("peak_time")
        sun.flares = flares[flares["peak_time"].diff() > 15 * MINUTE].copy()
        add_large_flares(sun, pd.date_range(START, periods=self.days), self.random)
        sun.xray = simulate_flux(sun, START - 8 * DAY, self.end)
        return sun

    def _get_peak_times(self, min_class: str) -> pd.Series:
        return self.sun.flares.loc[self.sun.flares["goes_class"] >= min_class, "peak_time"]

    def run(self) -> None:
        hours = pd.date_range(START, self.end, freq="h", inclusive="left")
        downtime_start = START + (self.days - DOWNTIME_DAYS) // 2 * DAY
        uptime_hours = hours[
            (hours < downtime_start) | (hours >= downtime_start + DOWNTIME_DAYS * DAY)
        ]
        faults_by_hour = schedule_faults(uptime_hours[1 : -24 * RECOVERY_DAYS], self.random)
        for hour in uptime_hours:
            self._inject_faults(hour, faults_by_hour.get(hour, []))
            self._run_hour(hour, faults_by_hour.get(hour, []))

    def _inject_faults(self, hour: pd.Timestamp, active_faults: list[InjectedFault]) -> None:
        upstream, random = self.upstream, self.random
        upstream.faults = {}
        for fault in sorted(active_faults, key=lambda fault: not fault.must_fail_health):
            for path, handler in fault.faults.items():
                upstream.faults.setdefault(path, handler)  # the first that matches a path is served
        self.clock_error = next(
            (fault.clock_error for fault in active_faults if fault.clock_error), 0 * DAY
        )
        is_mail_down = any(fault.is_mail_down for fault in active_faults)
        self.mailbox.on_message = lambda: "451 Try later" if is_mail_down else None
        self.mailbox.rcpt_replies = {REJECTED_ADDRESS: "550 5.1.1 No such user"}
        if any(fault.is_recipient_deferred for fault in active_faults):
            self.mailbox.rcpt_replies[DEFERRED_ADDRESS] = "421 4.7.0 Try later"
        self.fault_hours = Counter(
            {fault.name: self.fault_hours[fault.name] + 1 for fault in active_faults}
        )
        if hour.hour == 0:
            is_recovering = hour >= self.end - RECOVERY_DAYS * DAY
            upstream.sharp_delay = (2 if is_recovering else random.choice([2, 2, 2, 10])) * HOUR
            upstream.summary_delay = (
                0 if is_recovering else random.choice([0, 0, 0, 0, 1, 5])
            ) * HOUR
        if random.uniform() < 0.1 and hour < self.end - DAY:
            revise_random_flare(self.sun, hour, random)

    def _run_hour(self, hour: pd.Timestamp, active_faults: list[InjectedFault]) -> None:
        self.upstream.set_time(hour + 10 * MINUTE)
        started_at = time.perf_counter()
        failures = self.service.run_ingest() + self.service.run_hourly_update()
        self.measurements.seconds.append(time.perf_counter() - started_at)
        overdue_faults = [
            fault.name
            for fault in active_faults
            if fault.must_fail_health and self.fault_hours[fault.name] > fault.grace_hours
        ]
        self.measurements.checked_fault_hours += len(overdue_faults)
        if get_status(self.service).healthy:
            self.measurements.undetected_faults.update(overdue_faults)
        if hour.hour == 4:
            failures += self._run_daily_jobs(hour)
        self.measurements.crashes.update(failure for failure in failures if "unexpected" in failure)
        self._record_false_non_events(hour)

        # The flux monitor polls every minute. Here it polls once an hour, and as a large flare peaks.
        visible_times = self.large_peaks + self.upstream.flux_delay
        rest_of_hour = self.upstream.now, hour + HOUR
        for poll_time in [
            self.upstream.now,
            *visible_times[visible_times.between(*rest_of_hour, "neither")],
        ]:
            self.upstream.set_time(poll_time)
            try:
                check_flux(self.database, self.service.settings, self.service.now, RETRY_POLICY)
            except UnavailableError:
                if not self.clock_error:  # only clock skew may stop the monitor
                    raise
            if poll_time != rest_of_hour[0] and not active_faults:
                self.measurements.peaks_polled_without_fault.append(
                    poll_time - self.upstream.flux_delay
                )
        for message_id, event_type, events in query_rows(self.database, _FLARE_MESSAGES_QUERY):
            event_ids = {event["id"] for event in events}
            self.measurements.flare_messages[message_id] = event_type, event_ids

    def _run_daily_jobs(self, hour: pd.Timestamp) -> list[str]:
        failures = (
            self.service.run_catch_up() + self.service.run_clean_up() + self.service.run_backup()
        )
        if hour.day == 1:
            failures += self.service.run_retrain()
        self.measurements.peak_megabytes.append(
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        )
        with psycopg.connect(self.database.url, autocommit=True) as connection:
            connection.execute("VACUUM")  # in a real day, autovacuum would have had the time
            sizes = connection.execute(_TABLE_SIZES_QUERY)
            self.measurements.table_megabytes[hour] = dict(sizes.fetchall())
        settings = self.service.settings
        self.measurements.file_megabytes[hour] = {
            "site": measure_megabytes(settings.site_directory, "**/*"),
            "log": measure_megabytes(settings.home, LOG_NAME),
        }
        print(f"{hour:%Y-%m-%d}: {time.process_time():.0f} s of CPU time", file=sys.stderr)
        return failures

    def _record_false_non_events(self, hour: pd.Timestamp) -> None:
        non_event_windows = query_rows(
            self.database,
            "SELECT valid_from, valid_to FROM forecast_outcome WHERE scope = 'disk' AND "
            "threshold = 'M' AND window_hours = 24 AND forecaster = 'flarecast' AND NOT observed "
            f"AND valid_from > '{hour - 5 * DAY}'",
        )
        large = self.sun.flares[self.sun.flares["goes_class"] >= "M"]
        for start, end in non_event_windows:
            if ((large["start_time"] >= start) & (large["peak_time"] < end)).any():
                self.measurements.false_non_events.add(to_utc(start))

    def evaluate_checks(self) -> dict[str, bool]:
        measurements = self.measurements
        early_megabytes, final_megabytes = (
            measurements.peak_megabytes[len(measurements.peak_megabytes) // 3],
            measurements.peak_megabytes[-1],
        )
        false_non_events = sorted(measurements.false_non_events)
        undetected = dict(measurements.undetected_faults)
        problems = get_status(self.service).problems
        memory_text = f"{early_megabytes:.0f} MB after a third, then {final_megabytes:.0f}"
        return {
            **self._check_forecasts(),
            **self._check_messages(),
            f"no ≥M flare day was labeled a non-event {false_non_events or ''}": not false_non_events,
            f"health failed in each of {measurements.checked_fault_hours} hours of a required fault "
            f"{undetected or ''}": measurements.checked_fault_hours > 0 and not undetected,
            f"no step crashed {dict(measurements.crashes) or ''}": not measurements.crashes,
            f"it ends healthy {problems or ''}": not problems,
            f"peak memory is flat ({memory_text})": final_megabytes < 1.1 * early_megabytes,
            "history equals a rebuild": is_unchanged_by_rebuild(self.database),
        }

    def _check_forecasts(self) -> dict[str, bool]:
        daily_query = "SELECT mode, count(DISTINCT moment) FROM issue WHERE schedule = 'daily' "
        day_counts = dict(
            query_rows(self.database, f"{daily_query} AND moment >= '{START}' GROUP BY 1")
        )
        has_every_day = (day_counts.get("live"), day_counts.get("replay")) == (
            self.days - DOWNTIME_DAYS,
            DOWNTIME_DAYS,
        )
        cutoff, flares = self.end - DAY, self.sun.flares
        expected_flares = flares[flares["start_time"].between(START, cutoff)].sort_values(
            "peak_time"
        )
        stored_classes = query_rows(
            self.database,
            f"SELECT goes_class FROM flare WHERE onset BETWEEN '{START}' AND '{cutoff}' "
            "ORDER BY peak_time",
        )
        expected_classes = [(name,) for name in expected_flares["goes_class"]]
        return {
            f"every day has its forecast {day_counts}": has_every_day,
            f"the {len(stored_classes)} flares equal the revised list": (
                stored_classes == expected_classes
            ),
        }

    def _check_messages(self) -> dict[str, bool]:
        sent = query_rows(
            self.database,
            "SELECT key, kind, message_id FROM outbox JOIN mailing ON key = mailing_key "
            "WHERE state = 'sent'",
        )
        kinds = Counter(kind for _, kind, _ in sent)
        live_query = "SELECT moment FROM issue WHERE schedule = 'daily' AND mode = 'live'"
        keys = {f"bulletin {day:%Y-%m-%d}" for (day,) in query_rows(self.database, live_query)}
        # More may have arrived: the outbox deletes what it sent for a day that was then voided.
        arrived = Counter(str(message["Message-ID"]) for message in self.mailbox.messages)
        arrived_once = max(arrived.values()) == 1 and all(
            message_id in arrived for *_, message_id in sent
        )

        events = pd.DataFrame(
            query_rows(
                self.database, "SELECT id, peak_time FROM flare_event WHERE peak_flux >= 5e-5"
            ),
            columns=["id", "peak_time"],
        )
        incorrect_counts = {}
        for peak_time in self.large_peaks:
            event_ids = set(events.loc[(events["peak_time"] - peak_time).abs() <= 2 * MINUTE, "id"])
            counts = Counter(
                event_type
                for event_type, message_event_ids in self.measurements.flare_messages.values()
                if event_ids & message_event_ids
            )
            # "Blackout over" can supersede a summary that is still queued.
            summary_count = counts["flare.ended"] + counts["flare.digest"]
            is_reported = summary_count == 1 or (
                not summary_count and counts["flare.blackout_over"]
            )
            if len(event_ids) != 1 or counts["flare.started"] > 1 or not is_reported:
                incorrect_counts[f"{peak_time:%m-%d %H:%M}"] = len(event_ids), dict(counts)
        false_alert_count = query_scalar(
            self.database,
            "SELECT count(*) FROM announcement JOIN flare_event_history e ON e.id = flare_event_id "
            "WHERE retracted AND merged_into IS NULL",
        )
        nowcast_times = query_rows(
            self.database,
            "SELECT observed_at FROM nowcast_outcome WHERE mode = 'live' AND p_x1 IS NOT NULL",
        )
        expected_peaks = self.measurements.peaks_polled_without_fault
        missing_nowcast_count = sum(
            not any(abs(peak_time - time) <= 3 * MINUTE for (time,) in nowcast_times)
            for peak_time in expected_peaks
        )
        return {
            f"each message arrived once {dict(kinds)}": arrived_once,
            "each live bulletin was mailed": keys <= {key for key, _, _ in sent},
            f"each of {len(self.large_peaks)} ≥M5 flares was reported once {incorrect_counts or ''}": (
                not incorrect_counts
            ),
            "no satellite fault was announced": not false_alert_count,
            f"each of {len(expected_peaks)} peaks polled without a fault has a live nowcast": (
                bool(expected_peaks) and not missing_nowcast_count
            ),
            "the operator was notified of each failure and recovery": (
                kinds["unhealthy"] == kinds["recovered"] > 0
            ),
        }

    def print_costs(self) -> None:
        first, _, last = map(np.median, np.array_split(self.measurements.seconds, 3))
        print(f"Median hour: {first:.2f} s in the first third, {last:.2f} s in the last.")
        tables = compute_yearly_growth(self.measurements.table_megabytes)
        files = compute_yearly_growth(self.measurements.file_megabytes)
        largest = ", ".join(f"{table} {size:.0f}" for table, size in tables.nlargest(10).items())
        print(f"A year adds {tables.sum():.0f} MB to the database ({largest}),")
        print(f"{files['site']:.0f} MB to the site, and {files['log']:.2f} MB to the log.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("days", nargs="?", type=int, default=90, help="at least 15")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with (
        create_installation(FLARECAST_OPERATOR_EMAIL="operator@example.org") as (
            home,
            upstream,
            mailbox,
        ),
        Database(load_settings(), simulated=True) as database,
        (home / LOG_NAME).open("w") as log_file,
    ):
        with redirect_stderr(log_file):
            configure_logging(load_settings())
        error_handler = logging.StreamHandler()
        error_handler.setLevel(logging.ERROR)
        logging.root.addHandler(error_handler)
        soak = Soak(database, upstream, mailbox, arguments.days, arguments.seed)
        soak.run()
        results = soak.evaluate_checks()
    soak.print_costs()
    for name, passed in results.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
