"""Reading delimited text."""

import pytest

from flarecast_ops.sources.tabular import delimited
from flarecast_ops.sources.tabular.errors import MalformedFileError
from tests.support.files import CSV_BY_KIND, parse_batch


def test_truncated_last_row_is_rejected():
    batch = parse_batch(CSV_BY_KIND["sharp"][:-9])
    assert len(batch.sharp) == 1
    assert [row.line for row in batch.rejected_rows] == [3]


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_line_numbers_count_comments_and_multiline_cells(terminator):
    lines = [
        "peak,class,note",
        "# comment",
        '2024-05-13,M1.2,"two',
        'lines"',
        "-----",
        "2024-05-14,?,",
    ]
    batch = parse_batch(terminator.join(lines) + terminator)
    assert [(row.line, row.content) for row in batch.rejected_rows] == [(6, lines[5])]


@pytest.mark.parametrize(
    "text",
    [
        'peak, note, class\n2024-05-13, "a, b", M1.2\n',
        '  peak   note   class\n  2024-05-13   "a b"  M1.2  \n',
        'peak,note,class\n2024-05-13,350" west,M1.2\n',
        'peak,note,class\n# a 12" comment\n2024-05-13,"a ""b""\n# c\n",M1.2\n',
        "peak,note,class,region\n2024-05-13,,M1.2\n",
        "peak,note,class\n2024-05-13,,M1.2,, ,\n",
        "peak,note,class\n2024-05-13,,M1.2" + "," * 100 + "\n",
        '"peak (UTC, rounded)","class"\n"2024-05-13","M1.2"\n',
        "```csv\npeak,class\n2024-05-13,M1.2\n```\n",
        'peak,class\n"1",2024-05-13,M1.2\n',
    ],
)
def test_irregular_row_is_read(text):
    batch = parse_batch(text)
    assert batch.flares["goes_class"].tolist() == ["M1.2"]
    assert batch.rejected_rows == []


@pytest.mark.parametrize("extra_cell_count", [1, 1_000])
def test_row_with_extra_cells_is_rejected(extra_cell_count):
    long_row = "2024-05-14,C1.0" + ",x" * extra_cell_count
    batch = parse_batch(f"peak,class\n2024-05-13,M1.2\n{long_row}\n2024-05-15,C2.0\n")
    assert batch.flares["goes_class"].tolist() == ["M1.2", "C2.0"]
    assert [row.line for row in batch.rejected_rows] == [3]


@pytest.mark.parametrize("last_note", ["b", '"b'], ids=["one stray mark", "two stray marks"])
def test_unbalanced_quotation_mark_rejects_the_file(last_note):
    with pytest.raises(MalformedFileError, match="line 2"):
        parse_batch(f'peak,class,note\n2024-05-13,M1.2,"a\n2024-05-14,C1.0,{last_note}\n')


def test_rows_keep_their_line_numbers_across_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
    rows = [f'2024-05-{day:02},C1.0,"a\nb"\n' for day in range(1, 21)]
    batch = parse_batch("peak,class,note\n" + "".join(rows) + "2024-05-21,?\n")
    assert batch.flares["peak_time"].dt.day.tolist() == list(range(1, 21))
    assert [row.line for row in batch.rejected_rows] == [42]
