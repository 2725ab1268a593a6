"""Steps that issue forecasts and retrain the model."""

import pandas as pd

from flarecast_ops.core.forecast_run import ForecastRun, ScopeForecast
from flarecast_ops.core.solar import COMMON_THRESHOLDS
from flarecast_ops.core.text import format_count, format_percent
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UsageError
from flarecast_ops.forecasting.issue import (
    issue_forecast,
    issue_hourly_update,
    issue_post_flare_update,
    void_future_runs,
)
from flarecast_ops.forecasting.repository import (
    find_forecast_run,
    find_missed_days,
)
from flarecast_ops.ingestion.repository.feeds import load_clock_offset
from flarecast_ops.models.promotion import retrain_model
from flarecast_ops.monitoring.checks import SUMMARY_DEADLINE
from flarecast_ops.monitoring.drift_job import update_drift
from flarecast_ops.monitoring.repository import Job, has_summary_text
from flarecast_ops.notifications.outbox import discard_future_messages
from flarecast_ops.nowcasting.promotion import retrain_nowcast_model
from flarecast_ops.service.steps import StepContext, StepResult, define_step, record_job_outcome
from flarecast_ops.site.build import update_site


def get_forecast_day(database: Database, now: pd.Timestamp) -> pd.Timestamp:
    """Return today once its region summary is stored or overdue, and yesterday until then.

    SWPC's JSON has a draft of the day's regions earlier, but a live forecast is permanent.
    """
    today = now.floor("D")
    with database.read_transaction() as session:
        if now >= today + SUMMARY_DEADLINE or has_summary_text(session, today):
            return today
        return today if find_forecast_run(session, today, now) else today - DAY


@define_step("issue the daily forecast for {day:%Y-%m-%d}")
def issue_daily_forecast(context: StepContext, day: pd.Timestamp) -> StepResult:
    """Issue the forecast for `day`, unless it exists."""
    database, now = context.database, context.now()
    with record_job_outcome(context, Job.DAILY_FORECAST):
        with database.read_transaction() as session:
            is_clock_confirmed = load_clock_offset(session, now) is not None
        if is_clock_confirmed:  # with a skewed clock, the job stops before this step
            void_future_runs(database, now)
            discard_future_messages(database, now)
        with database.read_transaction() as session:
            forecast = find_forecast_run(session, day, now)
        if forecast is None:
            forecast = issue_forecast(
                database, day, now, warnings=context.settings.warning_rule, allow_no_inputs=True
            )
    return _summarize_forecast(forecast)


@define_step("issue the hourly update")
def issue_hourly_forecast(context: StepContext) -> StepResult:
    """Issue the forecast for the current hour, unless it exists."""
    with record_job_outcome(context, Job.HOURLY_FORECAST):
        forecast = issue_hourly_update(
            context.database, context.now(), warnings=context.settings.warning_rule
        )
    if forecast is None:
        return StepResult("Skipped: hour 0 is covered by the daily forecast.")
    return _summarize_forecast(forecast)


@define_step("issue the update after a major flare")
def issue_post_flare_forecast(context: StepContext) -> StepResult:
    """Issue a forecast that counts the flares of M5 or above that have just peaked, if any."""
    forecast = issue_post_flare_update(
        context.database, context.now(), warnings=context.settings.warning_rule
    )
    return _summarize_forecast(forecast) if forecast else StepResult("Skipped: none is due.")


@define_step("replay missed days since {first_day:%Y-%m-%d}")
def replay_missed_days(context: StepContext, first_day: pd.Timestamp) -> StepResult:
    """Replay each day since `first_day` that has no forecast, and write its pages."""
    database, settings = context.database, context.settings
    with database.read_transaction() as session:
        missed_days = find_missed_days(session, first_day, context.now().floor("D"))
    replayed_days, table = [], []
    for day in missed_days:
        try:
            issue_forecast(database, day, context.now(), warnings=settings.warning_rule)
        except UsageError as error:  # the day's inputs are not stored yet
            table.append({"Day": f"{day:%Y-%m-%d}", "Result": str(error)})
        else:
            table.append({"Day": f"{day:%Y-%m-%d}", "Result": "replayed"})
            replayed_days.append(day)
    if replayed_days:
        update_site(database, settings.site_directory, context.now(), days=replayed_days)
    return StepResult(
        f"Replayed {len(replayed_days)} of {format_count(len(missed_days), 'missed day')}.", table
    )


@define_step("retrain on data until {until:%Y-%m-%d}")
def retrain_forecast_model(context: StepContext, until: pd.Timestamp) -> StepResult:
    """Train a challenger on the outcomes known at `until`, and promote it if it passes."""
    decision = retrain_model(context.database, until, context.now())
    return StepResult(f"{decision.reason} Model {decision.serving.id} serves.")


@define_step("check for drift")
def check_drift(context: StepContext) -> StepResult:
    """Compare the live inputs and outcomes with the model's training data and record, once a day."""
    results = update_drift(context.database, context.settings, context.now())
    drift_count = sum(bool(result.drifting) for result in results)
    return StepResult(
        f"{drift_count} of {format_count(len(results), 'check')} found drift.",
        [
            {"Check": result.name, "Drifting": result.drifting, "Result": result.text}
            for result in results
        ],
    )


@define_step("retrain the nowcast on data until {until:%Y-%m-%d}")
def retrain_nowcast(context: StepContext, until: pd.Timestamp) -> StepResult:
    """Train a nowcast challenger on the flux before `until`, and promote it if it passes."""
    decision = retrain_nowcast_model(context.database, until, context.now())
    return StepResult(f"{decision.reason} Model {decision.serving.id} serves.")


def _summarize_forecast(forecast: ForecastRun) -> StepResult:
    summary = (
        f"The 24 h from {forecast.as_of:%Y-%m-%d %H:%M} UTC: {forecast.mode}, issued at "
        f"{forecast.issued_at:%H:%M} by model {forecast.model_id}."
    )
    table = [_build_table_row("Full disk", forecast.disk)]
    table += [_build_table_row(str(region.noaa_ar), region) for region in forecast.regions]
    return StepResult(" ".join([summary, *forecast.notices]), table)


def _build_table_row(label: str, scope: ScopeForecast) -> dict[str, str]:
    probabilities = {
        f"≥{threshold}": format_percent(scope.get_24h_probability(threshold))
        for threshold in COMMON_THRESHOLDS
    }
    return {"Region": label, **probabilities, "Inputs": ", ".join(scope.inputs) or "climatology"}
