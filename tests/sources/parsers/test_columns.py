"""Mapping headers to canonical columns, and the notes that report the mapping."""

import pandas as pd
import pytest

from flarecast_ops.core.time import to_utc
from flarecast_ops.sources.tabular.errors import AmbiguousColumnError, UnknownFormatError
from tests.support.files import FLARE_CSV, FLARE_CSV_HEADER, parse_batch, to_tuples

GERMAN_CSV = "Wann,Größe,Gruppe,region\n2024-05-13 01:10,M1.2,3664,7\n"
GERMAN_OVERRIDES = {"wann": "peak_time", "Größe": "goes_class", "Gruppe": "noaa_ar"}
TWO_PEAKS_CSV = "Peak (UT),Peak (local),class\n2024-05-13 01:10,2024-05-13 03:10,M1.2\n"


@pytest.mark.parametrize(
    "header",
    [
        "event_starttime,event_peaktime,event_endtime,fl_goescls,ar_noaanum,obs",
        "Start Time,Peak Time (UTC),End Time,GOES Class,Active Region Number,Satellite",
        "start_time,time,end_time,flare_class,active_region,goes_satellite",
        "GSTART,GPEAK,GEND,CLASS,NOAA_ar_num,sat",
        "start,peak,end,importance,Source AR,sat",  # inferred from the cells
        "start,peak,end,type,NOAA group no.,sat",
    ],
)
def test_common_headers_are_mapped(header):
    flares = parse_batch(FLARE_CSV.replace(FLARE_CSV_HEADER, header + "\n")).flares
    pd.testing.assert_frame_equal(flares, parse_batch(FLARE_CSV).flares)


def test_notes_name_mapped_ignored_and_suggested_columns():
    batch = parse_batch("Peak,class,who,group,hpc_x\n2024-05-13 01:10,M1.2,me,13664,900\n")
    mapped_note, ignored_note, region_hint, position_hint = batch.notes[:4]
    assert mapped_note.endswith(": Peak as peak_time, class as goes_class")
    assert ignored_note.endswith(": who, group, hpc_x")
    assert "--column 'group=noaa_ar'" in region_hint
    assert "hpc_x" in position_hint


def test_unknown_headers_are_rejected_with_the_column_option():
    with pytest.raises(UnknownFormatError, match="--column"):
        parse_batch(GERMAN_CSV)


def test_overrides_take_priority_over_aliases():
    batch = parse_batch(GERMAN_CSV, columns=GERMAN_OVERRIDES)
    assert to_tuples(batch.flares, "peak_time", "goes_class", "noaa_ar") == [
        ("2024-05-13 01:10", "M1.2", 13664)
    ]
    _, ignored_note = batch.notes
    assert ignored_note.endswith(": region")


def test_override_of_an_absent_header_is_reported():
    batch = parse_batch(GERMAN_CSV, columns=GERMAN_OVERRIDES | {"Typo": "area"})
    assert "Typo" in batch.notes[-1]


def test_ignore_override_excludes_a_column():
    assert parse_batch(FLARE_CSV, columns={"noaa_ar": "ignore"}).flares["noaa_ar"].isna().all()


def test_ambiguous_column_is_rejected():
    with pytest.raises(AmbiguousColumnError, match="peak_time"):
        parse_batch(TWO_PEAKS_CSV)


def test_override_resolves_an_ambiguous_column():
    flares = parse_batch(TWO_PEAKS_CSV, columns={"Peak (UT)": "peak_time"}).flares
    assert flares["peak_time"][0] == to_utc("2024-05-13 01:10")


def test_ambiguous_column_is_allowed_if_unused():
    assert (
        len(parse_batch("peak,class,Flux (short),Flux (long)\n2024-05-13,M1.2,1,2\n").flares) == 1
    )


@pytest.mark.parametrize(("header", "cell"), [("full", "M1.2"), ("level", "1.2")])
def test_class_letter_is_completed_from_another_column(header, cell):
    flares = parse_batch(f"peak,class,{header}\n2024-05-13 01:10,M,{cell}\n").flares
    assert flares["goes_class"].tolist() == ["M1.2"]
