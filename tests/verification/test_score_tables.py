import pytest

from flarecast_ops.rendering.formatting import describe_insufficient_sample
from flarecast_ops.verification.export import build_score_frame
from flarecast_ops.verification.tables import (
    build_comparison_table,
    build_period_tables,
    build_probability_table,
)
from tests.support.verification import (
    make_disk_cases,
    make_disk_verification_set,
    make_multi_year_cases,
)


def test_multi_year_table_shows_within_year_skill_before_pooled_skill():
    table = build_probability_table(make_disk_verification_set(make_multi_year_cases()))
    within_years, pooled = (float(cell.split()[0]) for cell in table.rows[0][2:4])
    assert table.headers[2:4] == ["Skill within years", "Pooled"]
    assert within_years < pooled - 0.1


def test_period_table_marks_development_years():
    verification_set = make_disk_verification_set(make_multi_year_cases())
    (table,) = build_period_tables(verification_set, "year", simulated=False)
    assert [row[0] for row in table.rows] == ["2021*", "2022", "2023"]


@pytest.fixture
def active_month():
    """31 days with 28 events, forecast at 0.9 by the service and at 0.5 by SWPC."""
    cases = make_disk_cases("2024-05-01", 31).assign(
        probability=0.9, reference_probability=0.5, observed=[1.0] * 28 + [0.0] * 3
    )
    return make_disk_verification_set(cases)


def test_withheld_skill_leaves_counts_and_brier_scores(active_month):
    expected_brier = f"{(28 * 0.1**2 + 3 * 0.9**2) / 31:.4f}"
    expected_start = ["28 / 31", describe_insufficient_sample(28, 31)]
    (probability_row,) = build_probability_table(active_month).rows
    (comparison_row,) = build_comparison_table(active_month, ["swpc"], "").rows
    assert probability_row[1:] == [*expected_start, expected_brier, "–"]
    assert comparison_row[1:] == [*expected_start, "–", "–", expected_brier, "0.2500"]


def test_csv_has_brier_scores_where_skill_is_withheld(active_month):
    row = build_score_frame([active_month]).query("rival == 'swpc'").squeeze()
    assert not row["enough_events"]
    assert row[["bss", "bss_difference"]].isna().all()
    assert row["rival_brier"] == pytest.approx(0.5**2)


def test_comparison_of_shorter_period_has_its_own_dates():
    verification_set = make_disk_verification_set(make_disk_cases("2023-01-01", 730))
    paired_cases = verification_set.products[0].paired_cases
    days = paired_cases["swpc"]["valid_from"]
    paired_cases["swpc"] = paired_cases["swpc"][days.between("2024-05-01", "2024-06-30")]
    (row,) = build_comparison_table(verification_set, ["swpc"], "").rows
    assert row[0].endswith("2024-05-01 to 2024-06-30")
