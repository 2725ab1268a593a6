"""Finding import files, and detecting their format."""

import bz2
import gzip
import io

import pandas as pd
import pytest
from astropy.table import Table

from flarecast_ops.sources.parsers.files import find_files
from flarecast_ops.sources.tabular.errors import (
    EmptyFileError,
    MalformedFileError,
    MissingColumnError,
    UnknownFormatError,
)
from tests.support.files import (
    CSV_BY_KIND,
    FLARE_CSV,
    FLARE_CSV_HEADER,
    build_zip,
    parse_batch,
    to_dataframe,
    to_typed_dataframe,
)


def to_xlsx(csv_text):
    buffer = io.BytesIO()
    to_typed_dataframe(csv_text).to_excel(buffer, startrow=2, index=False)
    return buffer.getvalue()


def to_ecsv(csv_text):
    buffer = io.StringIO()
    table = Table.from_pandas(to_typed_dataframe(csv_text))
    table.meta["comments"] = ["a header of many lines"] * 300
    table.write(buffer, format="ascii.ecsv")
    return buffer.getvalue()


def to_decimal_comma_csv(csv_text):
    frame = to_dataframe(csv_text).replace(r"^([A-Z]?\d+)\.(\d+(e[+-]\d+)?)$", r"\1,\2", regex=True)
    return frame.to_csv(sep=";", index=False)


def to_title_case_headers(csv_text):
    frame = to_dataframe(csv_text).rename(
        columns=lambda name: f" {name.replace('_', ' ').title()} "
    )
    return frame.to_csv(index=False)


CONVERTER_BY_FORMAT = {
    "semicolons and decimal commas": to_decimal_comma_csv,
    "tabs": lambda text: to_dataframe(text).to_csv(sep="\t", index=False),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "full-width digits": lambda text: text.replace("1", "１"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "zip": lambda text: build_zip({"table.csv": text, "README": "Not data."}),
    "index column": lambda text: to_dataframe(text).to_csv(),
    "index without a header": lambda text: to_dataframe(text).to_csv(index_label=False),
    "trailing delimiter": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title and comments": lambda text: f"Données, by date\n# today\n\n{text}# end\n".encode(
        "cp1252"
    ),
    "NUL padding": lambda text: text[:-1] + "\0\n",
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "title-case headers": to_title_case_headers,
    "repeated header": lambda text: text.replace("\n", "\n" + text.splitlines()[0] + "\n", 2),
    "xlsx": to_xlsx,
    "xlsx in a zip": lambda text: build_zip({"table.xlsx": to_xlsx(text)}),
    "parquet": lambda text: to_typed_dataframe(text).to_parquet(),
    "ecsv": to_ecsv,
    "html": lambda text: to_dataframe(text).to_html(index=False),
    "json records": lambda text: to_dataframe(text).to_json(orient="records"),
    "json columns": lambda text: to_typed_dataframe(text).to_json(date_format="iso"),
    "json split": lambda text: to_dataframe(text).to_json(orient="split"),
    "json lines": lambda text: to_dataframe(text).to_json(orient="records", lines=True),
    "wrapped json": lambda text: '{"rows": ' + to_dataframe(text).to_json(orient="records") + "}",
}


@pytest.fixture(scope="module")
def expected_batches():
    return {kind: parse_batch(text, peer="other") for kind, text in CSV_BY_KIND.items()}


@pytest.mark.parametrize("kind", CSV_BY_KIND)
@pytest.mark.parametrize("file_format", CONVERTER_BY_FORMAT)
def test_every_format_gives_the_same_batch_as_csv(expected_batches, file_format, kind):
    expected = expected_batches[kind]
    batch = parse_batch(CONVERTER_BY_FORMAT[file_format](CSV_BY_KIND[kind]), peer="other")
    assert len(getattr(batch, kind)) == 2
    pd.testing.assert_frame_equal(getattr(batch, kind), getattr(expected, kind))
    assert batch.catalog_metadata == expected.catalog_metadata
    assert batch.rejected_rows == []


INVALID_FILES = {
    "empty": ("", EmptyFileError, ""),
    "header only": (FLARE_CSV_HEADER, EmptyFileError, ""),
    "unknown headers": ("colour,size\nred,3\n", UnknownFormatError, "--column"),
    "binary": (b"\x89PNG\r\n\x1a\n\0\0\0", UnknownFormatError, ""),
    "html without a table": ("<html><body>Not found</body></html>", UnknownFormatError, ""),
    "missing column": (
        "start_time,peak_time,noaa_ar\n2024-05-13 01:00,,1\n",
        MissingColumnError,
        "goes_class",
    ),
    "unbalanced quote": (FLARE_CSV_HEADER + 'x,"open\n' + FLARE_CSV, MalformedFileError, "line 2"),
    "truncated json": ('[{"start": "2024', MalformedFileError, "JSON"),
    "truncated gzip": (gzip.compress(FLARE_CSV.encode())[:-20], MalformedFileError, ""),
    "sharp without keywords": (
        "HARPNUM,T_REC,NOAA_AR,risk\n7,2024-05-13 00:00,13664,0.4\n",
        MalformedFileError,
        "USFLUX",
    ),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_raises_a_specific_error_with_its_name(case):
    content, expected_error, expected_detail = INVALID_FILES[case]
    with pytest.raises(expected_error, match=f"^upload: .*{expected_detail}"):
        parse_batch(content, name="upload")


def test_find_files_skips_hidden_files_and_readmes(tmp_path):
    directory = tmp_path / "data"
    (directory / "a").mkdir(parents=True)
    for name in ("a/x.csv", "a/.DS_Store", "README.md", "~$open.xlsx"):
        (directory / name).touch()
    assert find_files([directory]) == [directory / "a/x.csv"]
