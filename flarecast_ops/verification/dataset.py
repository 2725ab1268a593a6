"""A forecaster's labeled cases over a period, grouped by product and paired with references."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Literal

import pandas as pd

from flarecast_ops.core.products import THRESHOLD_FLUX, Window
from flarecast_ops.core.solar import BASELINES, SWPC
from flarecast_ops.db.database import Session
from flarecast_ops.rendering.formatting import format_product_name
from flarecast_ops.verification import repository
from flarecast_ops.verification.repository import ForecastSelection
from flarecast_ops.verification.scoring import ScoreSet, score_cases, score_paired_cases

#: The model's features and hyperparameters were selected on real data up to this year, so its
#: scores in those years are optimistically biased.
LAST_DEVELOPMENT_YEAR = 2021
#: The X-ray background was added as an input after the years up to this one had been scored.
LAST_INSPECTED_YEAR = 2024
#: The columns that identify a case within one product.
CASE_KEY = ["noaa_ar", "valid_from"]

Period = Literal["year", "quarter", "month"]


@dataclass(frozen=True)
class ProductCases:
    """The labeled cases of one scope, threshold and window."""

    scope: str
    threshold: str
    window: Window
    #: Columns: `noaa_ar`, `valid_from`, `probability`, `warning` and `observed`.
    cases: pd.DataFrame
    #: By reference forecaster, SWPC first: the cases that both forecast, with the additional
    #: column `reference_probability`.
    paired_cases: dict[str, pd.DataFrame]

    @property
    def name(self) -> str:
        return format_product_name(
            self.scope, self.threshold, self.window.hours, self.window.lead_day
        )

    @cached_property
    def score_set(self) -> ScoreSet:
        return score_cases(self.cases)

    @cached_property
    def paired_scores(self) -> dict[str, ScoreSet]:
        return {name: score_paired_cases(cases) for name, cases in self.paired_cases.items()}

    def select_interval(self, start: pd.Timestamp, end: pd.Timestamp) -> "ProductCases":
        def select_cases(cases: pd.DataFrame) -> pd.DataFrame:
            return cases[cases["valid_from"].between(start, end, inclusive="left")]

        paired_cases = {name: select_cases(cases) for name, cases in self.paired_cases.items()}
        return replace(
            self,
            cases=select_cases(self.cases),
            paired_cases={name: cases for name, cases in paired_cases.items() if len(cases)},
        )

    def split_by_period(self, period: Period) -> dict[pd.Period, "ProductCases"]:
        def group_cases(cases: pd.DataFrame) -> dict[pd.Period, pd.DataFrame]:
            labels = cases["valid_from"].dt.tz_localize(None).dt.to_period(period[0].upper())
            return dict(list(cases.groupby(labels)))

        paired = {name: group_cases(cases) for name, cases in self.paired_cases.items()}
        return {
            label: replace(
                self,
                cases=cases,
                paired_cases={
                    name: groups[label] for name, groups in paired.items() if label in groups
                },
            )
            for label, cases in group_cases(self.cases).items()
        }


@dataclass(frozen=True)
class VerificationSet:
    """The labeled cases of each product in a selection."""

    selection: ForecastSelection
    products: list[ProductCases]

    @property
    def first_day(self) -> date:
        return min(product.cases["valid_from"].min() for product in self.products).date()

    @property
    def last_day(self) -> date:
        return max(product.cases["valid_from"].max() for product in self.products).date()

    def select_interval(self, start: pd.Timestamp, end: pd.Timestamp) -> "VerificationSet":
        """Return the cases whose window starts in [start, end). The result may have no products."""
        products = [product.select_interval(start, end) for product in self.products]
        return replace(self, products=[product for product in products if len(product.cases)])

    def split_by_period(self, period: Period) -> dict[str, "VerificationSet"]:
        """Return each year, quarter or month that has cases, keyed by a label such as "2024Q2"."""
        subsets = defaultdict(list)
        for product in self.products:
            for label, period_product in product.split_by_period(period).items():
                subsets[label].append(period_product)
        return {str(label): replace(self, products=subsets[label]) for label in sorted(subsets)}


def get_date_range(cases: pd.DataFrame) -> tuple[date, date]:
    """Return the first and the last day on which a window of `cases` starts."""
    return cases["valid_from"].min().date(), cases["valid_from"].max().date()


def load_verification_set(session: Session, selection: ForecastSelection) -> VerificationSet | None:
    """Load the labeled cases of `selection`, or return None if its forecaster has none."""
    all_cases = repository.load_labeled_cases(session, selection)
    # A comparison of peers' live forecasts only is reported once, under the live mode.
    if selection.mode == "replay" and all_cases["is_live_peer"].all():
        return None
    products = [
        _build_product_cases(scope, threshold, Window(hours, lead_day), cases, selection.forecaster)
        for (scope, lead_day, hours, threshold), cases in all_cases.groupby(
            ["scope", "lead_day", "window_hours", "threshold"]
        )
        if (cases["forecaster"] == selection.forecaster).any()
    ]
    return VerificationSet(selection, products) if products else None


def _build_product_cases(
    scope: str, threshold: str, window: Window, all_cases: pd.DataFrame, forecaster: str
) -> ProductCases:
    by_forecaster = dict(list(all_cases.groupby("forecaster")))
    cases = by_forecaster.pop(forecaster)[[*CASE_KEY, "probability", "warning", "observed"]]
    cases = cases.sort_values(CASE_KEY, ignore_index=True)
    paired_cases = {}
    for name in sorted(by_forecaster, key=lambda name: (name in BASELINES, name != SWPC, name)):
        reference_cases = by_forecaster[name][[*CASE_KEY, "probability"]].rename(
            columns={"probability": "reference_probability"}
        )
        if len(common_cases := cases.merge(reference_cases, on=CASE_KEY)):
            paired_cases[name] = common_cases
    return ProductCases(scope, threshold, window, cases, paired_cases)


def score_first_flares(session: Session, verification_set: VerificationSet) -> dict[str, ScoreSet]:
    """Score each regional product on the cases whose region had not yet flared at its threshold."""
    score_sets = {}
    for product in verification_set.products:
        if product.scope == "region":
            regions, valid_from = product.cases["noaa_ar"], product.cases["valid_from"]
            first_onsets = repository.load_first_flare_onsets(
                session, regions.unique().tolist(), THRESHOLD_FLUX[product.threshold]
            )
            has_flared = first_onsets.reindex(regions).set_axis(valid_from.index) < valid_from
            score_sets[product.name] = score_cases(product.cases[~has_flared])
    return score_sets
