"""Merging the reports of several catalogs neither duplicates nor drops a flare."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from flarecast_ops.core.time import DAY, TIME_DTYPE, to_utc
from flarecast_ops.observations.flares import merge_flare_reports

MIDNIGHT = to_utc("2023-02-11")
FULL_DAY = [(MIDNIGHT, MIDNIGHT + DAY)]
#: The fields of a report tuple. Times are minutes after `MIDNIGHT`.
REPORT_COLUMNS = ["catalogue", "satellite", "start_time", "peak_time", "end_time", "goes_class"]
NOAA_REPORTS = [("list", "G16", 100, 116, 124, "X2.0"), ("list", "G16", 400, 410, 420, "C3.0")]


def compute_merged_classes(reports, regional_coverage=()):
    frame = pd.DataFrame(reports, columns=REPORT_COLUMNS)
    for column in ("start_time", "peak_time", "end_time"):
        frame[column] = (MIDNIGHT + pd.to_timedelta(frame[column], unit="min")).astype(TIME_DTYPE)
    frame = frame.assign(onset=frame["start_time"], noaa_ar=pd.NA, preferred=False)
    frame = frame.astype({"noaa_ar": "Int64"})
    return merge_flare_reports(frame, [], "true", regional_coverage)["goes_class"].tolist()


def test_repeated_detector_triggers_merge_into_one_flare():
    reports = [("detector", "", 90, peak_minute, 150, "X2.0") for peak_minute in (105, 111, 119)]
    assert compute_merged_classes(reports) == ["X2.0"]


@pytest.mark.parametrize(
    "report",
    [
        pytest.param(("ssw", "", 98, 111, 130, "X2.1"), id="different peak time"),
        pytest.param(("list", "", 100, 121, 124, "X1.4"), id="different peak time and flux scale"),
        pytest.param(("ncei", "G16", 101, 108, 140, "M6.0"), id="local maximum during rise"),
        pytest.param(("detector", "", 150, 155, 160, "M4.0"), id="trigger during decay"),
        pytest.param(("detector", "", 700, 704, 710, "B8.0"), id="small unconfirmed trigger"),
    ],
)
def test_duplicate_or_spurious_report_adds_no_flare(report):
    assert compute_merged_classes([*NOAA_REPORTS, report], FULL_DAY) == ["X2.0", "C3.0"]


@pytest.mark.parametrize(
    ("report", "regional_coverage"),
    [
        pytest.param(("list", "G16", 118, 122, 140, "X1.9"), FULL_DAY, id="same catalog"),
        pytest.param(("list", "G16", 404, 414, 425, "C3.0"), FULL_DAY, id="same catalog and class"),
        pytest.param(("hek", "", 398, 415, 430, "M1.0"), FULL_DAY, id="much larger than overlap"),
        pytest.param(("detector", "", 700, 704, 710, "M1.0"), FULL_DAY, id="large trigger"),
        pytest.param(("detector", "", 700, 704, 710, "B8.0"), [], id="trigger outside coverage"),
    ],
)
def test_distinct_flare_is_retained(report, regional_coverage):
    merged_classes = compute_merged_classes([*NOAA_REPORTS, report], regional_coverage)
    assert sorted(merged_classes) == sorted(["X2.0", "C3.0", report[-1]])


@hypothesis_settings(max_examples=25)
@given(rng=st.randoms(use_true_random=True))
def test_time_shifted_duplicates_add_no_flare_in_any_order(rng):
    expected_classes = [rng.choice(["C1.0", "C5.0", "M2.0", "X1.0"]) for _ in range(12)]
    swpc_reports = [
        ("swpc", "G16", 90 * index, 90 * index + 12, 90 * index + 25, goes_class)
        for index, goes_class in enumerate(expected_classes)
    ]
    reports = list(swpc_reports)
    for catalog in ("list", "hek", "ssw", "detector"):
        for _, _, *times, goes_class in rng.choices(swpc_reports, k=10):
            shifted_times = [time + rng.randint(-5, 5) for time in times]
            reports.append((catalog, "", *shifted_times, goes_class))
    rng.shuffle(reports)
    assert compute_merged_classes(reports) == expected_classes
