"""The rule that a forecaster name has one owner, whatever its letter case."""

from collections.abc import Iterable
from enum import StrEnum

from flarecast_ops.core.solar import BASELINES, FLARECAST, SWPC
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.ingestion.repository.forecasts import load_forecaster_traits


class ForecasterKind(StrEnum):
    """The source of a forecaster's rows. Each value is its display text."""

    BUILT_IN = "a built-in forecaster"
    PEER = "a peer's forecasts"
    NAMED_REPLAY = "a named replay"
    SUBMISSION = "submitted forecasts"


class ForecasterNameConflictError(UsageError):
    """The name belongs to a forecaster of another kind."""


_RESERVED_NAMES = {
    **dict.fromkeys((FLARECAST, *BASELINES), ForecasterKind.BUILT_IN),
    SWPC: ForecasterKind.PEER,
}


def require_available_names(session: Session, names: Iterable[str], kind: ForecasterKind) -> None:
    """Raise `ForecasterNameConflictError` unless each of `names` is new or belongs to `kind`."""
    for name in names:
        owners = {_classify_forecaster(*traits) for traits in load_forecaster_traits(session, name)}
        if name.lower() in _RESERVED_NAMES:
            owners = {_RESERVED_NAMES[name.lower()]}
        if owners and kind not in owners:
            raise ForecasterNameConflictError(
                f"The forecaster name '{name}' is already in use for {min(owners)}; "
                "choose another name"
            )


def _classify_forecaster(is_peer: bool, has_warnings: bool) -> ForecasterKind:
    if is_peer:
        return ForecasterKind.PEER
    return ForecasterKind.NAMED_REPLAY if has_warnings else ForecasterKind.SUBMISSION
