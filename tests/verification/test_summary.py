import pytest

from flarecast_ops.core.jackknife import compute_rotation_indices
from flarecast_ops.verification.history import SkillHistory
from flarecast_ops.verification.summary import (
    DEVELOPMENT_EXCLUDED_CAVEAT,
    DEVELOPMENT_INCLUDED_CAVEAT,
    HEADLINE_MEASURE,
    INSPECTED_YEARS_CAVEAT,
    summarize_skill_history,
    summarize_verification_set,
)
from tests.support.verification import (
    make_disk_cases,
    make_disk_verification_set,
    make_multi_year_cases,
)


def summarize_cases(cases):
    return summarize_verification_set(make_disk_verification_set(cases), simulated=False)


@pytest.mark.parametrize(
    ("forecast_column", "reference_column", "expected_heading"),
    [
        ("probability", "constant", "Better than SWPC"),
        ("constant", "probability", "Worse than SWPC"),
        ("probability", "probability", "No clear difference from SWPC"),
    ],
)
def test_heading_follows_difference_interval(forecast_column, reference_column, expected_heading):
    cases = make_disk_cases("2023-01-01", 365).assign(constant=0.95)
    paired_cases = cases.assign(
        probability=cases[forecast_column], reference_probability=cases[reference_column]
    )
    assert summarize_cases(paired_cases).heading == expected_heading


def test_one_quarter_has_no_interval_despite_five_rotations_and_large_difference():
    cases = make_disk_cases("2023-01-01", 91).assign(reference_probability=0.99)
    assert len(set(compute_rotation_indices(cases["valid_from"]))) == 5
    summary = summarize_cases(cases)
    assert summary.primary.skill_difference > 0
    assert summary.primary.difference_low is None
    assert summary.heading.startswith("Too soon")


def test_development_period_is_excluded_when_later_years_have_interval():
    summary = summarize_cases(make_multi_year_cases())
    assert summary.primary.cases == 2 * 365
    assert DEVELOPMENT_EXCLUDED_CAVEAT in summary.sample_description


def test_development_period_alone_is_reported_as_biased():
    summary = summarize_cases(make_disk_cases("2021-01-01", 365, mean_log_odds=-3))
    assert DEVELOPMENT_INCLUDED_CAVEAT in summary.sample_description


@pytest.mark.parametrize(
    ("first_day", "expected"), [("2021-01-01", False), ("2023-01-01", True), ("2025-01-01", False)]
)
def test_years_seen_before_xray_input_have_caveat(first_day, expected):
    summary = summarize_cases(make_disk_cases(first_day, 365))
    assert (INSPECTED_YEARS_CAVEAT in summary.caveat) is expected


def test_shipped_history_has_caveat_in_simulated_installation():
    history = summarize_cases(make_disk_cases("2023-01-01", 365)).history
    shipped_history = history.model_copy(update={"shipped": True})
    assert summarize_skill_history(history, simulated=True).caveat == ""
    assert summarize_skill_history(shipped_history, simulated=True).caveat == INSPECTED_YEARS_CAVEAT


def test_sentence_names_measure_and_dates():
    summary = summarize_cases(make_disk_cases("2023-01-01", 730))
    assert f"{HEADLINE_MEASURE} is {summary.primary.bss:.2f}" in summary.sentence
    assert "2023-01-01 to 2024-12-30" in summary.sentence


def test_sentence_has_brier_scores_where_skill_is_withheld():
    cases = make_disk_cases("2024-05-01", 31).assign(
        probability=0.9, reference_probability=0.5, observed=1.0
    )
    assert "is 0.010 and SWPC's is 0.250" in summarize_cases(cases).sentence


def test_undated_regional_comparison_is_omitted():
    history = summarize_cases(make_disk_cases("2023-01-01", 365)).history
    (disk,) = history.comparisons
    history.comparisons.append(disk.model_copy(update={"scope": "region", "first_day": None}))
    assert summarize_skill_history(history, simulated=False).comparisons == [disk]


def test_history_round_trips_with_released_json_keys():
    history = summarize_cases(make_disk_cases("2023-01-01", 365)).history
    serialized = history.model_dump(mode="json")
    assert serialized["comparisons"][0]["lead_low"] == history.comparisons[0].difference_low
    assert serialized["comparisons"][0]["lead_high"] == history.comparisons[0].difference_high
    assert SkillHistory.model_validate(serialized) == history
