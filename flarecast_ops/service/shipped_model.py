"""Building of the model that the package ships, so that a first run needs no history."""

from pathlib import Path

import pandas as pd

from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Database
from flarecast_ops.errors import UsageError
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.registry import (
    deserialize_model,
    read_shipped_model,
    serialize_model,
    write_shipped_model,
)
from flarecast_ops.models.repository import UnsavedModel
from flarecast_ops.models.training import load_training_cases, train_model
from flarecast_ops.verification.history import load_skill_history

_SKILL_HISTORY_DURATION = 1097 * DAY


def build_shipped_model(database: Database, path: Path, now: pd.Timestamp) -> UnsavedModel:
    """Train on all the data, and write the model to `path`.

    The file includes the last three years' replay scores, which new installations show. It keeps the
    packaged flux model if the database has less flux to train on.

    Raises:
        UsageError: If the database is simulated, is not on the true flux scale, or has no replay.
    """
    if database.flux_scale != "true" or database.simulated:
        raise UsageError("The shipped model must be built from real data on the 'true' flux scale.")
    previous_model = deserialize_model(read_shipped_model().body)
    with database.read_transaction() as session:
        history = load_training_cases(session, now.floor("D"))
        result = train_model(history, now, TrainingConfig(), previous_model)
        skill_history = load_skill_history(
            session, "replay", result.trained_until, _SKILL_HISTORY_DURATION
        )
    if skill_history is None:
        raise UsageError("Replay the last three years first: their scores ship with the model.")
    model = serialize_model(
        result,
        flux_scale=database.flux_scale,
        created_at=result.trained_until,
        origin="shipped",
        status="promoted",
        reason="Shipped with flarecast-ops.",
        extra_scores={"replay": skill_history.model_dump(mode="json", by_alias=True)},
    )
    write_shipped_model(model, path)
    return model
