"""The nowcast's models in the model registry."""

from functools import cache

from flarecast_ops.db.database import Database, Session
from flarecast_ops.models.registry import read_shipped_model
from flarecast_ops.models.repository import (
    ModelRecord,
    UnsavedModel,
    add_model,
    load_model_body,
)
from flarecast_ops.nowcasting.model import NowcastModel

_MAX_CACHED_MODELS = 3
_models_by_digest: dict[str, NowcastModel] = {}


@cache
def _read_shipped_nowcast_model() -> UnsavedModel:
    return read_shipped_model("nowcast")


def register_shipped_nowcast_model(database: Database) -> None:
    """Store this release's nowcast model if absent, under a lock that no long job holds."""
    with database.write_transaction("shipped nowcast model") as session:
        add_model(session, _read_shipped_nowcast_model())


def load_nowcast_model(session: Session, record: ModelRecord) -> NowcastModel:
    """Load and parse a model, or return it from the cache."""
    model = _models_by_digest.get(record.digest)
    if model is None:
        model = NowcastModel.model_validate(load_model_body(session, record.id))
        if len(_models_by_digest) >= _MAX_CACHED_MODELS:
            _models_by_digest.clear()
        _models_by_digest[record.digest] = model
    return model
