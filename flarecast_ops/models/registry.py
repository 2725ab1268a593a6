"""The model registry: serialization, selection of each product's serving model, and statuses."""

import gzip
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.models.flare_model import FlareModel
from flarecast_ops.models.legacy_format import upgrade_format_1
from flarecast_ops.models.repository import (
    ModelProduct,
    ModelRecord,
    UnsavedModel,
    add_model,
    find_newest_model,
    get_model,
    load_model_body,
    update_model_status,
)
from flarecast_ops.models.training import TrainingResult

_SHIPPED_FILE_NAMES = {"forecast": "shipped.json.gz", "nowcast": "shipped_nowcast.json.gz"}


def compute_model_digest(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def serialize_model(
    result: TrainingResult,
    *,
    flux_scale: str,
    created_at: pd.Timestamp,
    origin: str,
    status: str,
    reason: str,
    extra_scores: dict[str, Any] | None = None,
) -> UnsavedModel:
    """Prepare a trained model for storage. `extra_scores` are merged into its training scores."""
    body = result.model.model_dump(mode="json")
    return UnsavedModel(
        digest=compute_model_digest(body),
        recipe=result.config.recipe,
        origin=origin,
        status=status,
        reason=reason,
        flux_scale=flux_scale,
        data_from=result.data_from,
        trained_until=result.trained_until,
        data_until=result.trained_until,
        created_at=created_at,
        settings=result.settings,
        scores=result.scores | (extra_scores or {}),
        body=body,
    )


def deserialize_model(body: dict[str, Any]) -> FlareModel:
    """Parse a stored model body of any released format."""
    return FlareModel.model_validate(upgrade_format_1(body) if body["format"] == 1 else body)


def load_model(session: Session, model_id: int) -> FlareModel:
    return deserialize_model(load_model_body(session, model_id))


def read_shipped_model(product: ModelProduct = "forecast") -> UnsavedModel:
    path = files("flarecast_ops.models") / _SHIPPED_FILE_NAMES[product]
    return UnsavedModel.model_validate(json.loads(gzip.decompress(path.read_bytes())))


def write_shipped_model(model: UnsavedModel, path: Path) -> None:
    text = json.dumps(model.model_dump(exclude_defaults=True), default=str, sort_keys=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def register_shipped_model(session: Session) -> None:
    """Store this release's model if absent. It serves only days on which both flux scales agree."""
    add_model(session, read_shipped_model())


def find_serving_model(
    session: Session, as_of: pd.Timestamp, product: ModelProduct = "forecast"
) -> ModelRecord | None:
    """Find the promoted model with the newest data, among those whose data ends by `as_of`."""
    return find_newest_model(session, "promoted", as_of, product)


def require_serving_model(
    session: Session, as_of: pd.Timestamp, product: ModelProduct = "forecast"
) -> ModelRecord:
    """Return the serving model for `as_of`, or raise `UsageError` if there is none."""
    if record := find_serving_model(session, as_of, product):
        return record
    option = "" if product == "forecast" else f" --product {product}"
    raise UsageError(
        f"No model has data that ends by {as_of:%Y-%m-%d}.",
        command=f"train{option} --until {as_of:%Y-%m-%d}",
    )


def roll_back_model(
    session: Session, now: pd.Timestamp, product: ModelProduct = "forecast"
) -> tuple[ModelRecord, ModelRecord]:
    """Retire the serving model, and return it with its replacement.

    Raises:
        UsageError: If there is no replacement. The caller's transaction must then roll back.
    """
    serving = require_serving_model(session, now, product)
    reason = f"{serving.reason} Rolled back on {now:%Y-%m-%d}."
    retired = update_model_status(session, serving.id, "retired", reason)
    if replacement := find_serving_model(session, now, product):
        return retired, replacement
    raise UsageError(f"Cannot roll back model {serving.id}: it is the only promoted model.")


def promote_model(session: Session, model_id: int, now: pd.Timestamp) -> ModelRecord:
    """Promote a rejected or retired model, without a promotion test.

    Raises:
        UsageError: If `model_id` does not exist, or is a replay-only model.
    """
    record = get_model(session, model_id)
    if record is None or record.status == "replay":
        raise UsageError(f"There is no trained model {model_id}.", command="models list")
    if record.status == "promoted":
        return record
    reason = f"{record.reason} Promoted manually on {now:%Y-%m-%d}."
    return update_model_status(session, model_id, "promoted", reason)
