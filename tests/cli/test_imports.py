"""The output and exit codes of `import`, `imports list` and `imports undo`."""

import pytest
from typer.testing import CliRunner

from flarecast_ops.cli import app
from tests.support.files import CSV_BY_KIND, FLARE_CSV_HEADER, REGION_LINES, build_tar
from tests.support.helpers import query_scalar
from tests.support.upstream import make_srs_text


def invoke_cli(*arguments, expected_exit_code=0):
    """Run a command in this process, and return its output lines without progress messages."""
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == expected_exit_code, result.output
    return [line for line in result.output.splitlines() if not line.startswith("Importing ")]


@pytest.fixture(autouse=True)
def _working_directory(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def import_output(tmp_path):
    """Import a CSV file with one invalid row, and an archive with one invalid member."""
    flares = CSV_BY_KIND["flares"].replace(FLARE_CSV_HEADER, "Begin,Max,End,Class,Group,Observer\n")
    (tmp_path / "flares.csv").write_text(flares + "2024-05-14 12:00,2024-05-14 12:10,,M,,\n")
    members = {"a.txt": make_srs_text("2024-05-13", REGION_LINES), "b.txt": "?"}
    (tmp_path / "year.tar.gz").write_bytes(build_tar(members))
    return invoke_cli(
        "import", "flares.csv", "year.tar.gz", "--column", "Group=noaa_ar", expected_exit_code=2
    )


def test_import_reports_details_of_each_file(import_output):
    expected_values_by_line = [
        ("flares.csv", "2 flare reports", "1 bad row"),
        ("Begin", "start_time", "Max", "peak_time", "Class", "goes_class", "Group", "noaa_ar"),
        ("Observer",),  # the ignored column
        ("2024-05-13 to 2024-05-14",),  # the coverage
        ("2024-05-14 12:00 to 2024-05-14 12:01",),  # the coverage gap at the rejected row
        ("flares.csv line 4", "'M'"),
        ("year.tar.gz", "2 region days"),
        ("2 flare reports", "2 region days"),  # the total changes
        ("flarecast-ops imports undo 1-2",),
        ("year.tar.gz/b.txt",),  # the rejected member
    ]
    for line, expected_values in zip(import_output, expected_values_by_line, strict=True):
        assert all(value in line for value in expected_values), line


def test_imports_list_shows_options(import_output):
    assert any(
        "flares.csv" in line and "--column Group=noaa_ar" in line
        for line in invoke_cli("imports", "list")
    )


def test_imports_undo_accepts_id_range(import_output, database):
    first_line, second_line = invoke_cli("imports", "undo", "1-2")
    assert "flares.csv" in first_line
    assert "year.tar.gz" in second_line and "2 region days" in second_line
    assert query_scalar(database, "SELECT count(*) FROM imported_file") == 0


def test_imports_list_prints_no_table_without_imports():
    assert len(invoke_cli("imports", "list")) == 1


def test_misspelled_column_is_rejected_with_suggestion(tmp_path, database):
    (tmp_path / "flares.csv").write_text(CSV_BY_KIND["flares"])
    output = invoke_cli("import", "flares.csv", "--column", "a=noa_ar", expected_exit_code=2)
    assert "noaa_ar" in output[-1]
    assert query_scalar(database, "SELECT count(*) FROM imported_file") == 0
