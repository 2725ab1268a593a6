"""The skill history that a bulletin shows: the service's skill against SWPC and climatology."""

import math
from datetime import date
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from flarecast_ops.core.metrics import has_enough_events
from flarecast_ops.core.solar import SWPC
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Session
from flarecast_ops.rendering.formatting import format_product_name
from flarecast_ops.verification import repository
from flarecast_ops.verification.dataset import (
    ProductCases,
    VerificationSet,
    get_date_range,
    load_verification_set,
)
from flarecast_ops.verification.repository import ForecastSelection

SKILL_HISTORY_DURATION = 365 * DAY
#: A history with fewer days is shown only if no longer one is available.
MIN_HISTORY_DAYS = 30
_BULLETIN_PRODUCTS = (("disk", "M"), ("disk", "X"), ("region", "C"), ("region", "M"))


class SkillComparison(BaseModel):
    """The within-year Brier skill of a forecaster and a reference, on their paired cases.

    The fields are stored JSON keys, and are named as the columns of the view `head_to_head`.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    scope: str
    threshold: str
    window_hours: int = 24
    lead_day: int = 1
    #: The name of the reference forecaster.
    rival: str
    cases: int
    events: int
    bss: float | None
    rival_bss: float | None
    #: The 95% confidence interval of `skill_difference`.
    difference_low: float | None = Field(default=None, alias="lead_low")
    difference_high: float | None = Field(default=None, alias="lead_high")
    #: These four are None in a history that was stored by release 0.2.0 or earlier.
    brier: float | None = None
    rival_brier: float | None = None
    first_day: date | None = None
    last_day: date | None = None

    @property
    def name(self) -> str:
        return format_product_name(self.scope, self.threshold, self.window_hours, self.lead_day)

    @property
    def skill_difference(self) -> float | None:
        """`bss` minus `rival_bss`, or None if there are too few events to score."""
        if self.bss is None or self.rival_bss is None:
            return None
        return self.bss - self.rival_bss if has_enough_events(self.events, self.cases) else None


class SkillHistory(BaseModel):
    """Skill comparisons over a period. A shipped model stores one, so a new field needs a default."""

    mode: Literal["live", "replay"]
    first_day: date
    last_day: date
    days: int
    comparisons: list[SkillComparison]
    #: True if it was stored with the shipped model rather than computed by this installation.
    shipped: bool = False


def load_skill_history(
    session: Session, mode: str, end: pd.Timestamp, duration: pd.Timedelta
) -> SkillHistory | None:
    """Score the daily forecasts of `mode` in [end − duration, end); None if none is labeled."""
    selection = ForecastSelection(
        mode,
        first_day=(end - duration).date(),
        last_day=(end - DAY).date(),
        window_hours=24,
        references=(SWPC, "climatology"),
        products=_BULLETIN_PRODUCTS,
    )
    verification_set = load_verification_set(session, selection)
    return build_skill_history(verification_set) if verification_set else None


def build_skill_history(verification_set: VerificationSet) -> SkillHistory:
    """Compare each product with each of its reference forecasts."""
    products = verification_set.products
    return SkillHistory.model_validate(
        {
            "mode": verification_set.selection.mode,
            "first_day": verification_set.first_day,
            "last_day": verification_set.last_day,
            "days": max(
                product.cases["valid_from"].dt.floor("D").nunique() for product in products
            ),
            "comparisons": [
                _build_comparison(product, reference)
                for product in products
                for reference in product.paired_cases
            ],
        }
    )


def _build_comparison(product: ProductCases, reference: str) -> SkillComparison:
    score_set = product.paired_scores[reference]
    skill, reference_skill, difference = (
        score_set.scores.get(name)
        for name in ("bss_within_years", "rival_bss_within_years", "bss_within_years_difference")
    )
    first_day, last_day = get_date_range(product.paired_cases[reference])
    return SkillComparison(
        scope=product.scope,
        threshold=product.threshold,
        window_hours=product.window.hours,
        lead_day=product.window.lead_day,
        rival=reference,
        cases=score_set.case_count,
        events=score_set.event_count,
        bss=skill.value if skill else None,
        rival_bss=reference_skill.value if reference_skill else None,
        difference_low=difference.low if difference and not math.isnan(difference.low) else None,
        difference_high=difference.high if difference and not math.isnan(difference.high) else None,
        brier=score_set.scores["brier"].value,
        rival_brier=score_set.scores["rival_brier"].value,
        first_day=first_day,
        last_day=last_day,
    )


def select_skill_history(session: Session, mode: str, day: pd.Timestamp) -> SkillHistory | None:
    """Return the history for the bulletin of `day`.

    In order of preference: this installation's in `mode`, its replays', the shipped model's, and
    finally one shorter than `MIN_HISTORY_DAYS`.
    """
    short_history = None
    for candidate_mode in dict.fromkeys([mode, "replay"]):
        history = load_skill_history(session, candidate_mode, day, SKILL_HISTORY_DURATION)
        if history and history.days >= MIN_HISTORY_DAYS:
            return history
        short_history = short_history or history
    return load_shipped_skill_history(session, day) or short_history


def load_shipped_skill_history(session: Session, day: pd.Timestamp) -> SkillHistory | None:
    """Load the shipped model's history, or return None if its training data ends after `day`."""
    scores = repository.load_shipped_scores(session, day)
    return SkillHistory.model_validate(scores | {"shipped": True}) if scores else None
