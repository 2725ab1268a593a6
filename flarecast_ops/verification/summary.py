"""The headline of a report: the skill difference from SWPC, as a heading, a sentence and a chart."""

from dataclasses import dataclass, replace

from flarecast_ops.core.metrics import MIN_EVENT_COUNT
from flarecast_ops.core.solar import FLARECAST, SWPC
from flarecast_ops.core.text import format_count
from flarecast_ops.core.time import to_utc
from flarecast_ops.rendering.charts import Axis
from flarecast_ops.rendering.formatting import (
    describe_insufficient_sample,
    format_forecaster_name,
    format_score,
    format_signed,
)
from flarecast_ops.verification.dataset import (
    LAST_DEVELOPMENT_YEAR,
    LAST_INSPECTED_YEAR,
    VerificationSet,
)
from flarecast_ops.verification.history import SkillComparison, SkillHistory, build_skill_history

REPLAY_CAVEAT = (
    "Replay uses the final flare list and definitive SHARP data, which are cleaner than what "
    "arrives live, so live skill may be a little lower."
)
#: The measure of every headline: in `verify`, on the site, in the mail and in the README.
HEADLINE_MEASURE = "Brier skill within years"
INSPECTED_YEARS_CAVEAT = (
    f"The model's X-ray inputs were added after {LAST_DEVELOPMENT_YEAR + 1}–"
    f"{LAST_INSPECTED_YEAR} had been seen, so those years are not an independent test."
)
DEVELOPMENT_PERIOD_NOTE = (
    f"The model was developed on the years to {LAST_DEVELOPMENT_YEAR}, so their scores are "
    "optimistically biased."
)
DEVELOPMENT_EXCLUDED_CAVEAT = (
    f"The model was developed on the years to {LAST_DEVELOPMENT_YEAR}, which are excluded."
)
DEVELOPMENT_INCLUDED_CAVEAT = (
    f"The model was developed on the years to {LAST_DEVELOPMENT_YEAR}, so this score is "
    "optimistically biased."
)
REFERENCE_DESCRIPTIONS = {
    SWPC: "SWPC is NOAA's Space Weather Prediction Center, whose forecasters issue at 22:00 UTC.",
    "climatology": "Climatology is the event rate of the last 120 days.",
    "persistence": "Persistence repeats the outcome of the previous window.",
    "mcintosh": "McIntosh is the past flare rate of regions with the same sunspot class.",
}


@dataclass(frozen=True)
class SkillSummary:
    history: SkillHistory
    #: The comparison that `heading` and `sentence` describe: full disk ≥M, if available.
    primary: SkillComparison
    forecaster: str = FLARECAST
    #: States which of the scored years influenced the model's design.
    caveat: str = ""

    @property
    def reference_name(self) -> str:
        return format_forecaster_name(self.primary.rival)

    @property
    def reference_description(self) -> str:
        return REFERENCE_DESCRIPTIONS.get(self.primary.rival, "")

    @property
    def comparisons(self) -> list[SkillComparison]:
        """Each product's comparison with the same reference as `primary`.

        An undated regional comparison is omitted: it may span a small part of the history's period.
        """
        return [
            comparison
            for comparison in self.history.comparisons
            if comparison.rival == self.primary.rival
            and (comparison.first_day or comparison.scope == "disk")
        ]

    @property
    def axis(self) -> Axis:
        """An axis that contains zero, and each skill difference with its interval."""
        values = [
            value
            for comparison in self.comparisons
            if comparison.skill_difference is not None
            for value in (
                comparison.skill_difference,
                comparison.difference_low,
                comparison.difference_high,
            )
            if value is not None
        ]
        low, high = max(min([-0.05, *values]), -1), min(max([0.05, *values]), 1)
        return Axis.for_linear_range("", low, high, max_steps=4)

    @property
    def heading(self) -> str:
        primary, reference = self.primary, self.reference_name
        if primary.skill_difference is None:
            reason = describe_insufficient_sample(primary.events, primary.cases)
            return f"{reason} to compare with {reference}"
        if primary.difference_low is None or primary.difference_high is None:
            if self.history.shipped:  # A shipped history is fixed: it will never gain an interval.
                return (
                    f"{'Ahead of' if primary.skill_difference > 0 else 'Not ahead of'} {reference}"
                )
            return f"Too soon to say how it compares with {reference}"
        if primary.difference_low > 0:
            return f"Better than {reference}"
        if primary.difference_high < 0:
            return f"Worse than {reference}"
        return f"No clear difference from {reference}"

    @property
    def score_sentence(self) -> str:
        """The primary comparison's scores, with their measure, sample size and dates."""
        primary, history = self.primary, self.history
        if primary.skill_difference is None:
            measure = "Brier score (lower is better)"
            score, reference_score = (
                "–" if brier is None else f"{brier:.3f}"
                for brier in (primary.brier, primary.rival_brier)
            )
        else:
            measure = HEADLINE_MEASURE
            score, reference_score = format_score(primary.bss), format_score(primary.rival_bss)
        is_service = self.forecaster == FLARECAST
        possessive = "our" if is_service else f"{format_forecaster_name(self.forecaster)}'s"
        return (
            f"For {primary.name[0].lower()}{primary.name[1:]}, {possessive} {measure} is {score} "
            f"and {self.reference_name}'s is {reference_score}, on "
            f"{format_count(primary.events, 'event')} in {format_count(primary.cases, 'case')}, "
            f"{primary.first_day or history.first_day} to {primary.last_day or history.last_day}."
        )

    @property
    def sentence(self) -> str:
        """`score_sentence`, followed by the interval of the difference or the reason for its absence."""
        primary, text = self.primary, self.score_sentence
        if primary.skill_difference is None:
            return (
                f"{text} Skill needs at least {MIN_EVENT_COUNT} cases with a flare, and as many "
                "without."
            )
        if primary.difference_low is None or primary.difference_high is None:
            return text if self.history.shipped else f"{text} An interval needs a longer record."
        return (
            f"{text} The difference is between {format_signed(primary.difference_low)} and "
            f"{format_signed(primary.difference_high)}, with 95% confidence."
        )

    @property
    def sample_description(self) -> str:
        return f"{describe_skill_history(self.history)} {self.caveat}".strip()


def describe_skill_history(history: SkillHistory) -> str:
    """Describe the source and the date range of the forecasts that `history` scores."""
    date_range = f"{history.first_day} to {history.last_day} ({format_count(history.days, 'day')})"
    if history.shipped:
        return (
            "This installation has too few forecasts of its own to score. These are the shipped "
            f"model's replay scores, {date_range}."
        )
    return f"{'Replayed' if history.mode == 'replay' else 'Live'} forecasts, {date_range}."


def summarize_skill_history(
    history: SkillHistory, forecaster: str = FLARECAST, *, simulated: bool
) -> SkillSummary | None:
    """Summarize the highest-priority comparison, or return None if `history` has none.

    Args:
        simulated: Whether the installation's data is simulated, and so did not shape the model.
    """
    primary = max(history.comparisons, key=_get_priority, default=None)
    if primary is None:
        return None
    caveats = []
    if forecaster == FLARECAST and (history.shipped or not simulated):
        first_year, last_year = history.first_day.year, history.last_day.year
        if first_year <= LAST_DEVELOPMENT_YEAR:
            caveats.append(DEVELOPMENT_INCLUDED_CAVEAT)
        if first_year <= LAST_INSPECTED_YEAR and last_year > LAST_DEVELOPMENT_YEAR:
            caveats.append(INSPECTED_YEARS_CAVEAT)
    return SkillSummary(history, primary, forecaster, " ".join(caveats))


def _get_priority(comparison: SkillComparison) -> tuple[bool, ...]:
    product = (comparison.scope, comparison.threshold, comparison.window_hours, comparison.lead_day)
    return (
        product == ("disk", "M", 24, 1),
        comparison.threshold == "M",
        comparison.rival == SWPC,
        comparison.rival == "climatology",
    )


def overlaps_development_period(verification_set: VerificationSet, *, simulated: bool) -> bool:
    """Return whether the set scores the service's model on real data of its development years."""
    is_service = verification_set.selection.forecaster == FLARECAST
    return is_service and not simulated and verification_set.first_day.year <= LAST_DEVELOPMENT_YEAR


def summarize_verification_set(
    verification_set: VerificationSet, *, simulated: bool
) -> SkillSummary | None:
    """Summarize the set, excluding the development period if the later years yield an interval."""
    forecaster = verification_set.selection.forecaster
    if overlaps_development_period(verification_set, simulated=simulated):
        test_set = verification_set.select_interval(
            to_utc(f"{LAST_DEVELOPMENT_YEAR + 1}-01-01"), to_utc("2200-01-01")
        )
        if test_set.products:
            summary = summarize_skill_history(build_skill_history(test_set), simulated=simulated)
            if summary and summary.primary.difference_low is not None:
                caveat = f"{DEVELOPMENT_EXCLUDED_CAVEAT} {summary.caveat}".strip()
                return replace(summary, caveat=caveat)
    history = build_skill_history(verification_set)
    return summarize_skill_history(history, forecaster, simulated=simulated)
