"""Prometheus metrics. docs/web.md lists them, and deploy/prometheus-rules.yml uses them."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime

import pandas as pd
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from flarecast_ops.core.time import MINUTE, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.forecasting.repository import find_newest_forecast_run
from flarecast_ops.ingestion.repository.feeds import load_feed_states
from flarecast_ops.monitoring.health import HealthStatus, check_health
from flarecast_ops.notifications.outbox_status import load_outbox_status
from flarecast_ops.observations.repository import load_xray_flux
from flarecast_ops.settings import Settings


class _GaugeRegistry:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()

    def add_gauge(self, name: str, description: str, value: float) -> None:
        Gauge(f"flarecast_{name}", description, registry=self._registry).set(value)

    def add_labeled_gauge(
        self,
        name: str,
        description: str,
        labels: Sequence[str],
        values: Mapping[tuple[str, ...], float],
    ) -> None:
        gauge = Gauge(f"flarecast_{name}", description, labels, registry=self._registry)
        for label_values, value in values.items():
            gauge.labels(*label_values).set(value)

    def render_text(self) -> bytes:
        return generate_latest(self._registry)


def render_database_down_metrics() -> bytes:
    return _create_registry(database_up=False, healthy=False).render_text()


def render_metrics(session: Session, settings: Settings, now: pd.Timestamp) -> bytes:
    status = check_health(session, settings, now)
    registry = _create_registry(database_up=True, healthy=status.healthy)
    registry.add_gauge("simulated", "1 if the data is of a simulated Sun.", status.simulated)
    failing_components = {result.part for result in status.findings if not result.ok}
    registry.add_labeled_gauge(
        "part_healthy",
        "1 if this component of the health check passes.",
        ["part"],
        {(str(result.part),): result.part not in failing_components for result in status.findings},
    )
    _add_input_metrics(registry, session, status, now)
    _add_forecast_metrics(registry, session, now)
    _add_outbox_metrics(registry, session, now)
    _add_storage_metrics(registry, status, now)
    registry.add_labeled_gauge(
        "drift",
        "1 if this check finds drift. A check with too few cases has no sample.",
        ["check"],
        {(result.name,): result.drifting for result in status.drift if result.drifting is not None},
    )
    return registry.render_text()


def _create_registry(*, database_up: bool, healthy: bool) -> _GaugeRegistry:
    registry = _GaugeRegistry()
    registry.add_gauge("database_up", "1 if the database responds.", database_up)
    registry.add_gauge("healthy", "1 if /health returns 200.", healthy)
    return registry


def _compute_age_seconds(time: datetime | None, now: pd.Timestamp) -> float:
    """Return infinity if `time` is None, so that an alerting rule on the age fires."""
    return (now - time).total_seconds() if time else math.inf


def _add_input_metrics(
    registry: _GaugeRegistry, session: Session, status: HealthStatus, now: pd.Timestamp
) -> None:
    last_success_times = {
        name: state.succeeded_at for name, state in load_feed_states(session).items()
    }
    registry.add_labeled_gauge(
        "feed_age_seconds",
        "Time since the feed's last successful fetch.",
        ["feed", "vital"],
        {
            (feed.feed, str(feed.vital).lower()): _compute_age_seconds(
                last_success_times.get(feed.feed), now
            )
            for feed in status.feeds
        },
    )
    registry.add_gauge(
        "xray_age_seconds",
        "Age of the newest 1-minute flux sample.",
        _compute_age_seconds(status.newest_flux, now),
    )
    if status.newest_flux:
        newest_time = to_utc(status.newest_flux)
        flux = load_xray_flux(session, newest_time, newest_time + MINUTE)["flux"].iloc[0]
        registry.add_gauge("xray_flux_watts_per_square_meter", "The newest 0.1-0.8 nm flux.", flux)


def _add_forecast_metrics(registry: _GaugeRegistry, session: Session, now: pd.Timestamp) -> None:
    forecast = find_newest_forecast_run(session, now, mode="live")
    age_seconds = _compute_age_seconds(forecast.as_of if forecast else None, now)
    registry.add_gauge(
        "forecast_age_seconds", "Time since the newest live forecast's as-of time.", age_seconds
    )
    if forecast is None:
        return
    registry.add_labeled_gauge(
        "flare_probability",
        "The newest live forecast for the full disk.",
        ["threshold", "window"],
        {
            (threshold, window.name): event.probability
            for (threshold, window), event in forecast.disk.probabilities.items()
        },
    )
    registry.add_gauge(
        "forecast_missing_vital_inputs",
        "Number of required inputs (region summary, flare catalog) that the forecast lacked.",
        len(forecast.missing_required_inputs),
    )


def _add_outbox_metrics(registry: _GaugeRegistry, session: Session, now: pd.Timestamp) -> None:
    outbox = load_outbox_status(session, now)
    registry.add_labeled_gauge(
        "outbox_messages",
        "Messages that are waiting, or that expired or were refused in about the last day.",
        ["state"],
        {
            ("waiting",): outbox.waiting_count,
            ("expired",): outbox.expired_count,
            ("refused",): outbox.refused_count,
        },
    )
    wait_seconds = _compute_age_seconds(outbox.waiting_since, now) if outbox.waiting_since else 0
    registry.add_gauge("outbox_wait_seconds", "Age of the oldest waiting message.", wait_seconds)


def _add_storage_metrics(registry: _GaugeRegistry, status: HealthStatus, now: pd.Timestamp) -> None:
    backup_age_seconds = _compute_age_seconds(status.last_backup, now)
    registry.add_gauge(
        "backup_age_seconds", "Time since the last daily backup.", backup_age_seconds
    )
    registry.add_gauge("database_size_bytes", "The size of the database.", status.database_bytes)
    registry.add_gauge(
        "disk_free_bytes", "Least free space for the home, site and backups.", status.free_bytes
    )
