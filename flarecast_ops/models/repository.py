"""SQL for the table `model`. A model's body is large, so it is loaded separately."""

from datetime import datetime
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from flarecast_ops.db.schema.forecasts import ModelRow

ModelProduct = Literal["forecast", "nowcast"]

_SELECT_MODELS = select(ModelRow).options(defer(ModelRow.body))  # type: ignore[arg-type]


class ModelMetadata(BaseModel, frozen=True, from_attributes=True):
    """The columns of `model`, except `id` and `body`."""

    product: ModelProduct = "forecast"
    digest: str
    recipe: str
    origin: str
    status: str
    reason: str
    flux_scale: str
    data_from: datetime
    trained_until: datetime
    data_until: datetime
    created_at: datetime
    settings: dict[str, Any]
    scores: dict[str, Any]


class UnsavedModel(ModelMetadata, frozen=True):
    """A model that is ready to be stored. The shipped model's file has the same fields."""

    body: dict[str, Any]


class ModelRecord(ModelMetadata, frozen=True):
    """A stored model, without its body."""

    id: int


def add_model(session: Session, model: UnsavedModel) -> ModelRecord:
    """Insert `model`, or return its existing record. The caller must hold the write lock."""
    row = session.exec(
        _SELECT_MODELS.filter_by(
            origin=model.origin, digest=model.digest, data_until=model.data_until
        )
    ).first()
    if row is None:
        row = ModelRow(**dict(model))
        session.add(row)
        session.flush()
    return ModelRecord.model_validate(row)


def update_model_status(session: Session, model_id: int, status: str, reason: str) -> ModelRecord:
    row = session.exec(_SELECT_MODELS.filter_by(id=model_id)).one()
    row.status, row.reason = status, reason
    session.flush()
    return ModelRecord.model_validate(row)


def get_model(session: Session, model_id: int) -> ModelRecord | None:
    row = session.exec(_SELECT_MODELS.filter_by(id=model_id)).first()
    return None if row is None else ModelRecord.model_validate(row)


def load_model_body(session: Session, model_id: int) -> dict[str, Any]:
    return dict(session.exec(select(ModelRow.body).where(ModelRow.id == model_id)).one())


def list_models(session: Session) -> list[ModelRecord]:
    rows = session.exec(_SELECT_MODELS.order_by(col(ModelRow.id)))
    return [ModelRecord.model_validate(row) for row in rows]


def find_newest_model(
    session: Session, status: str, as_of: pd.Timestamp, product: ModelProduct = "forecast"
) -> ModelRecord | None:
    """Find the model with `status` whose `data_until` is latest, but no later than `as_of`."""
    row = session.exec(
        _SELECT_MODELS.filter_by(product=product, status=status)
        .where(ModelRow.data_until <= as_of)
        .order_by(col(ModelRow.data_until).desc(), col(ModelRow.id).desc())
        .limit(1)
    ).first()
    return None if row is None else ModelRecord.model_validate(row)
