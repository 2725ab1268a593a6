"""The result of one drift check, which monitoring writes and the verification page shows."""

from datetime import date
from typing import Literal

from pydantic import BaseModel


class DriftResult(BaseModel, frozen=True):
    name: str
    kind: Literal["input", "calibration", "skill"]
    checked_on: date
    #: None if there were too few cases to check.
    drifting: bool | None
    text: str
