"""Corrupt input is parsed, or rejected with a one-line error. It never raises."""

import gzip
import json

from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tests.support.files import (
    ACTIVITY_REPORT,
    CSV_BY_KIND,
    EVENT_LINES,
    FLARE_CSV,
    REGION_LINES,
    SCOREBOARD_TEXT,
    SCOREBOARD_XML,
    SOLAR_DATA,
    build_tar,
    build_workbook,
    build_yearly_report_line,
    build_zip,
    parse_content,
    to_dataframe,
)
from tests.support.upstream import make_daypre_text, make_events_text, make_srs_text

SEED_TEXTS = [
    *CSV_BY_KIND.values(),
    *(to_dataframe(text).to_json(orient="records") for text in CSV_BY_KIND.values()),
    "year,month,day,start,peak,class,location\n2024,5,13,2351,0004,C1,S26W41 ( 3664 )\n",
    make_events_text("2017-09-10", EVENT_LINES),
    make_srs_text("2024-05-13", REGION_LINES),
    make_daypre_text("2024-05-13", ["  3664  70  45  5  1"]),
    build_yearly_report_line("150311  2350 0020 0005 S17E21", "X 21", "12297") + "\n",
    ACTIVITY_REPORT,
    SOLAR_DATA,
    SCOREBOARD_XML,
    SCOREBOARD_TEXT,
]
SEED_CONTAINERS = [
    gzip.compress(FLARE_CSV.encode(), mtime=0),
    gzip.decompress(build_tar({"a.csv": FLARE_CSV})),
    build_zip({"a.csv": FLARE_CSV}),
    to_dataframe(FLARE_CSV).to_parquet(),
    build_workbook(FLARE_CSV),
]
INSERTED_TOKENS = [
    *'0159,;."-:/ \r\n\tXe[]{}<é*#\0٣²', "9" * 30, "1e999", "-1", "null", "\\ud800", "////", "24",
]  # fmt: skip
JSON_KEYS = st.sampled_from([
    "start", "class", "region", "date", "area", "time", "flux", "p_m", "valid_from", "HARPNUM",
    "T_REC", "USFLUX", "keywords", "name", "values", "result", "parameters", "columns", "data",
    "forecast_submission", "model", "full_disk_forecasts",
])  # fmt: skip
JSON_SCALARS = st.sampled_from(
    [None, True, -1, 13664, 0.5, 1e308, 10**30, "", "M1.2", "2024-05-13 01:00"]
)


def assert_parsed_or_rejected(content):
    parsed_file = parse_content(content, name="upload", peer="other")
    assert parsed_file.batches or parsed_file.errors
    assert all(error.startswith("upload") and "\n" not in error for error in parsed_file.errors)


@hypothesis_settings(max_examples=200)
@given(text=st.sampled_from(SEED_TEXTS), random=st.randoms(use_true_random=True))
def test_mutated_text_is_parsed_or_rejected(text, random):
    for _ in range(random.randint(1, 4)):
        index = random.randrange(len(text) + 1)
        insertion = "".join(random.choices(INSERTED_TOKENS, k=random.randint(0, 3)))
        deleted_length = random.choice([0, 1, 2, 5, 20])
        text = text[:index] + insertion + text[index + deleted_length :]
    assert_parsed_or_rejected(text)


@hypothesis_settings(max_examples=80)
@given(
    st.recursive(
        JSON_SCALARS, lambda children: st.lists(children) | st.dictionaries(JSON_KEYS, children)
    )
)
def test_arbitrary_json_is_parsed_or_rejected(document):
    assert_parsed_or_rejected(json.dumps(document))
    assert_parsed_or_rejected(json.dumps([document]))


@hypothesis_settings(max_examples=60)
@given(
    seed_index=st.sampled_from(range(len(SEED_CONTAINERS))), random=st.randoms(use_true_random=True)
)
def test_mutated_container_is_parsed_or_rejected(seed_index, random):
    data = bytearray(SEED_CONTAINERS[seed_index])
    for _ in range(random.randint(1, 3)):
        data[random.randrange(len(data))] = random.randrange(256)
    assert_parsed_or_rejected(bytes(data))
