"""Runs the drift checks on the stored forecasts, and queues one operator mail for each new drift."""

from email.utils import parseaddr

import pandas as pd

from flarecast_ops.core.announcements import Severity
from flarecast_ops.core.drift import DriftResult
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database, Session
from flarecast_ops.models.repository import get_model, load_model_body
from flarecast_ops.monitoring import drift, repository
from flarecast_ops.notifications.messages import Message, MessageKind
from flarecast_ops.notifications.outbox import enqueue_message
from flarecast_ops.rendering.templates import render_template
from flarecast_ops.settings import Settings
from flarecast_ops.verification.repository import load_drift_results

#: A check must pass for this long before its next drift is mailed, so that a marginal one is mailed once.
_REARM_DELAY = 30 * DAY
_MESSAGE_TTL = 30 * DAY
#: The key of each scope's models in a model's JSON.
BODY_KEYS = {"region": "learners", "disk": "disks"}


def load_z_scores(
    session: Session, mode: str, start: pd.Timestamp, end: pd.Timestamp
) -> dict[str, pd.DataFrame]:
    """Load the daily runs' features in [start, end), each standardized by its own run's model."""
    inputs = repository.load_daily_features(session, mode, start, end)
    frames: dict[str, list[pd.DataFrame]] = {scope: [] for scope in BODY_KEYS}
    for model_id, model_inputs in inputs.groupby("model_id"):
        body = load_model_body(session, int(model_id))
        for scope, rows in model_inputs.groupby("scope"):
            features = pd.DataFrame(list(rows["features"]), index=pd.DatetimeIndex(rows["as_of"]))
            frames[scope].append(drift.compute_z_scores(features, body.get(BODY_KEYS[scope])))
    return {scope: pd.concat(parts) if parts else pd.DataFrame() for scope, parts in frames.items()}


def load_model_skill(session: Session, model_id: int) -> dict[str, dict[str, float | None]]:
    record = get_model(session, model_id)
    return record.scores.get("out_of_fold_bss", {}) if record else {}


def update_drift(database: Database, settings: Settings, now: pd.Timestamp) -> list[DriftResult]:
    """Check the live record, unless that was done today, and queue a mail for any new drift."""
    today = now.floor("D")
    with database.read_transaction() as session:
        stored_results = load_drift_results(session)
        run = repository.load_latest_forecast_runs(session, now).live_daily
        if run is None or any(result.checked_on == today.date() for result in stored_results):
            return stored_results
        z_scores = load_z_scores(session, "live", today + DAY - drift.INPUT_PERIOD, today + DAY)
        outcomes = repository.load_daily_outcomes(
            session, "live", today - drift.OUTCOME_PERIOD, today
        )
        model_skill = load_model_skill(session, run.model_id)
    results = [
        *drift.check_inputs(z_scores, today.date()),
        *drift.check_outcomes(outcomes, model_skill, today.date()),
    ]
    with database.write_transaction("queue") as session:
        reported_names = repository.list_drifts_since(session, (today - _REARM_DELAY).date())
        repository.save_drift_results(session, results)
        new_drifts = [
            result for result in results if result.drifting and result.name not in reported_names
        ]
        if new_drifts and settings.operator_email and settings.smtp_url:
            drift_names = ", ".join(result.name for result in new_drifts)
            message = Message(
                key=f"drift {today:%Y-%m-%d}",
                kind=MessageKind.DRIFT,
                subject=f"flarecast-ops has drifted: {drift_names}",
                text=render_template("email/drift.txt", results=new_drifts),
                expires_at=now + _MESSAGE_TTL,
                severity=Severity.NOTICE,
            )
            content = message.encode_content(now, simulated=database.simulated)
            enqueue_message(session, settings, content, [parseaddr(settings.operator_email)[1]])
    return results
