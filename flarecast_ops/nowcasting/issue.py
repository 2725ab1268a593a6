"""Issuing nowcasts: live after each poll of the flux, and on demand for any stored minute."""

from dataclasses import replace

import numpy as np
import pandas as pd

from flarecast_ops.core.time import HOUR, MINUTE, TIME_DTYPE
from flarecast_ops.db.database import Database, Session
from flarecast_ops.models.registry import find_serving_model
from flarecast_ops.models.repository import ModelRecord, find_newest_model, get_model
from flarecast_ops.nowcasting.cases import FLOOR_MINUTES, classify_minutes
from flarecast_ops.nowcasting.features import LOOKBACK, compute_features
from flarecast_ops.nowcasting.nowcast import MAX_LIVE_DELAY, PREDICTION_COLUMNS, Nowcast
from flarecast_ops.nowcasting.registry import load_nowcast_model, register_shipped_nowcast_model
from flarecast_ops.nowcasting.repository import add_nowcasts, load_nowcasts
from flarecast_ops.observations.flux_repository import load_flare_events, load_xray_channels

#: After a short outage, the minutes of this long are issued late, as replays.
_CATCH_UP_DURATION = HOUR


def issue_live_nowcasts(database: Database, now: pd.Timestamp) -> list[Nowcast]:
    """Store and return the nowcast of each case of the last hour that has none yet.

    A nowcast is live if `now` is within MAX_LIVE_DELAY of its minute, and otherwise a replay.
    """
    end = now.floor("min") + MINUTE
    start = end - _CATCH_UP_DURATION
    with database.read_transaction() as session:
        series = load_xray_channels(session, start - FLOOR_MINUTES * MINUTE, end)
        stored_times = [nowcast.observed_at for nowcast in load_nowcasts(session, start, end)]
    if series.empty:
        return []
    minutes = classify_minutes(series).loc[start:]
    times = minutes.index[minutes["is_case"] & ~minutes.index.isin(stored_times)]
    if times.empty:
        return []
    register_shipped_nowcast_model(database)
    with database.read_transaction() as session:
        # Loaded again with the whole lookback, which a quiet poll does not need.
        series = load_xray_channels(session, times[0] - LOOKBACK, end)
        minutes = classify_minutes(series)
        cases = minutes[minutes["is_case"] & minutes.index.isin(times)]
        rows = predict_with_serving_models(session, series, cases, now)
    rows["mode"] = np.where(now - rows["observed_at"] <= MAX_LIVE_DELAY, "live", "replay")
    nowcasts = _convert_rows(rows)
    with database.transaction() as session:
        add_nowcasts(session, nowcasts)
    return nowcasts


def warm_up_nowcasts(database: Database, now: pd.Timestamp) -> None:
    """Load the serving model and LightGBM, so that the first alert does not wait for them."""
    register_shipped_nowcast_model(database)
    times = pd.Series([now.floor("min")], dtype=TIME_DTYPE)
    series = pd.DataFrame(
        {"observed_at": times, "flux": 2e-5, "observed_flux": 2e-5, "short_observed_flux": np.nan}
    )
    with database.read_transaction() as session:
        predict_with_serving_models(session, series, classify_minutes(series), now)


def compute_nowcast(session: Session, at: pd.Timestamp, now: pd.Timestamp) -> Nowcast | None:
    """Return the nowcast of the newest valid minute up to `at`, without storing it.

    That is the live nowcast if there was one. Otherwise it is computed by the model that replayed
    the minute, or else the serving model, or else the newest replay model trained before it.

    Returns:
        None if no minute within MAX_LIVE_DELAY before `at` has a valid flux.
    """
    end = min(at, now).floor("min") + MINUTE
    series = load_xray_channels(session, end - MINUTE - MAX_LIVE_DELAY - LOOKBACK, end)
    if series.empty or (time := series["observed_at"].iloc[-1]) < at - MAX_LIVE_DELAY:
        return None
    stored_nowcast = next(iter(load_nowcasts(session, time, time + MINUTE)), None)
    if stored_nowcast and stored_nowcast.mode == "live":
        return stored_nowcast
    model_id = stored_nowcast.model_id if stored_nowcast else None
    record = (
        (get_model(session, model_id) if model_id else None)
        or find_serving_model(session, time, "nowcast")
        or find_newest_model(session, "replay", time, "nowcast")
    )
    minute = classify_minutes(series).iloc[-1:]
    (nowcast,) = _convert_rows(predict_minutes(session, record, series, minute, now))
    is_in_flare = minute["is_case"].item() or any(
        event.end_time is None or time < event.end_time
        for event in load_flare_events(session, time, time + MINUTE)
    )
    return nowcast if is_in_flare else replace(nowcast, phase="quiet")


def predict_with_serving_models(
    session: Session, series: pd.DataFrame, minutes: pd.DataFrame, now: pd.Timestamp
) -> pd.DataFrame:
    """Apply `predict_minutes` to each day of `minutes`, with the model that serves that day."""
    days = minutes.index.floor("D")
    records = {day: find_serving_model(session, day, "nowcast") for day in days.unique()}
    model_ids = days.map({day: record.id if record else 0 for day, record in records.items()})
    batches = [
        predict_minutes(session, records[batch.index[0].floor("D")], series, batch, now)
        for _, batch in minutes.groupby(model_ids, sort=False)
    ]
    if not batches:
        return predict_minutes(session, None, series, minutes, now)
    return pd.concat(batches, ignore_index=True)


def predict_minutes(
    session: Session,
    record: ModelRecord | None,
    series: pd.DataFrame,
    minutes: pd.DataFrame,
    now: pd.Timestamp,
) -> pd.DataFrame:
    """Return the fields of Nowcast, in the mode "replay", for rows of `classify_minutes(series)`.

    Without a `record`, the predictions are NaN.
    """
    if record:
        model = load_nowcast_model(session, record)
        rows = model.predict(compute_features(series, minutes.index), minutes["flux"].to_numpy())
    else:
        rows = pd.DataFrame(np.nan, minutes.index, PREDICTION_COLUMNS).assign(inputs="no_model")
    return rows.assign(
        flux=minutes["flux"],
        phase=minutes["phase"].astype(str),
        mode="replay",
        issued_at=now,
        model_id=pd.Series(record.id if record else None, minutes.index, "Int64"),
    ).reset_index()


def _convert_rows(rows: pd.DataFrame) -> list[Nowcast]:
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    return [Nowcast(**record) for record in records]
