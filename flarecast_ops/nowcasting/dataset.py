"""Loading the cases of a long time range, a few weeks at a time, for training and replay."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pandas as pd

from flarecast_ops.core.time import DAY, to_epoch_seconds, to_utc
from flarecast_ops.db.database import Database, Session
from flarecast_ops.models.training import InsufficientTrainingDataError
from flarecast_ops.nowcasting.cases import assign_flare_groups, classify_minutes
from flarecast_ops.nowcasting.features import LOOKBACK, compute_features
from flarecast_ops.nowcasting.repository import list_active_days, load_flux_outcomes
from flarecast_ops.nowcasting.training import LabeledCases
from flarecast_ops.observations.flux_repository import load_xray_channels

_Result = TypeVar("_Result")
_BATCH_SECONDS = 40 * 86_400
#: Training also takes one minute in this many that is not a case, because `nowcast` predicts for
#: any minute. It is prime, so that the sample has no preferred time of day.
_QUIET_SAMPLING_MINUTES = 499


def map_active_intervals(
    database: Database,
    start: pd.Timestamp,
    end: pd.Timestamp,
    function: Callable[[Session, pd.DataFrame, pd.DataFrame], _Result],
) -> list[_Result]:
    """Apply `function`, in two threads, to each batch of the days in [start, end) that reach C1.

    Args:
        function: Takes a read-only session, the validated series from `LOOKBACK` before the batch,
            and the batch's rows of `classify_minutes`.
    """
    with database.read_transaction() as session:
        days = list_active_days(session, start, end)

    def process_batch(batch_days: pd.Series) -> _Result:
        first_time, end_time = max(batch_days.min(), start), min(batch_days.max() + DAY, end)
        with database.read_transaction() as session:
            series = load_xray_channels(session, first_time - LOOKBACK, end_time)
            return function(session, series, classify_minutes(series).loc[first_time:])

    runs = assign_flare_groups(pd.DatetimeIndex(days), 3 * DAY)
    batches = days.groupby([runs, to_epoch_seconds(days) // _BATCH_SECONDS])
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(process_batch, (batch_days for _, batch_days in batches)))


def load_labeled_cases(database: Database, until: pd.Timestamp) -> LabeledCases:
    """Load the features and outcomes of all cases whose outcomes were known before `until`.

    Raises:
        InsufficientTrainingDataError: The flux never reached C1 before `until`.
    """
    batches = map_active_intervals(database, to_utc("1970-01-01"), until, _label_batch)
    if not batches:
        raise InsufficientTrainingDataError(
            f"A nowcast model needs 1-minute flux with flares; there is none before {until:%Y-%m-%d}.",
            command="import",
        )
    features, minutes = map(pd.concat, zip(*batches, strict=True))
    return LabeledCases(features, minutes).select_range(None, until)


def _label_batch(
    session: Session, series: pd.DataFrame, minutes: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_sampled = to_epoch_seconds(minutes.index) // 60 % _QUIET_SAMPLING_MINUTES == 0
    cases = minutes[minutes["is_case"] | is_sampled]
    outcomes = load_flux_outcomes(session, cases.index)
    return compute_features(series, cases.index), cases.join(outcomes)
