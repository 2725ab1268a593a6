import socket
import subprocess
import sys
from importlib.metadata import version
from unittest.mock import Mock

import pytest

from flarecast_ops.cli import main
from flarecast_ops.cli.common import print_table
from tests.support.helpers import query_rows, query_scalar, run_cli

FLARE_CSV = """peak,class,region
2024-05-13 01:00,M1.2,13664
2024-05-14 01:00,SF,
2024-05-15 01:00,C1.0,13665
"""


@pytest.fixture
def run_failing_command(monkeypatch, capsys):
    """A runner that expects exit code 2 and returns stderr. In-process, so faster than `run_cli`."""
    monkeypatch.setattr("flarecast_ops.cli.progress", Mock())

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["flarecast-ops", *arguments])
        with pytest.raises(SystemExit, match="2"):
            main()
        return capsys.readouterr().err

    return run_command


def test_help_loads_no_heavy_library():
    script = "import sys, flarecast_ops.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert "flarecast_ops.cli" in loaded and not {
        "prefect",
        "lightgbm",
        "matplotlib",
        "sunpy",
        "sklearn",
    } & set(loaded)


@pytest.fixture
def flare_file(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(FLARE_CSV)
    return path


def test_import_reports_coverage_rejected_rows_and_unknown_files(database, flare_file, tmp_path):
    unknown_file = tmp_path / "other.csv"
    unknown_file.write_text("colour,size\nred,3\n")
    result = run_cli("import", unknown_file, flare_file, expected_exit_code=2)
    assert "2024-05-13 to 2024-05-15" in result.stdout and "list.csv line 3" in result.stdout
    assert "other.csv" in result.stderr
    expected_rejected_rows = [(3, "2024-05-14 01:00,SF,")]
    assert query_rows(database, "SELECT line, content FROM bad_row") == expected_rejected_rows


def test_repeated_import_changes_nothing(database, flare_file):
    run_cli("import", flare_file)
    assert "New or changed: nothing" in run_cli("import", flare_file).stdout


def test_covers_option_sets_the_coverage(database, flare_file):
    run_cli("import", flare_file, "--covers", "2024-05-01/2024-05-31")
    assert query_scalar(database, "SELECT upper(spans) - lower(spans) FROM coverage").days == 31


@pytest.mark.parametrize(
    ("command", "expected_hint"),
    [
        ("forecast --date 2021-06-01", "train --until 2021-06-01"),
        ("forecast --date 2015-06-01", "no flares or region summaries for 2015-06-01"),
        ("forecast --date 2999-01-01", "2999-01-01"),
        ("bulletin --date 2015-06-01", "backfill"),
        ("replay --from 2022-01-01 --to 2999-01-01", "2999-01-01"),
        ("verify --mode live", "Try `flarecast-ops replay`"),
        ("paper --out OUT", "Import a flare catalog"),
        ("import nowhere.csv", "no such file"),
        ("sql SELEKT", "syntax error"),
        ("db restore nowhere.dump", "no such file"),
    ],
)
def test_usage_error_is_one_line_with_a_hint(
    replayed, run_failing_command, tmp_path, command, expected_hint
):
    stderr = run_failing_command(*command.replace("OUT", str(tmp_path)).split())
    (line,) = [line for line in stderr.splitlines() if line != "Loading the samples"]
    assert expected_hint.lower() in line.lower()


@pytest.mark.parametrize(
    ("name", "value"),
    [("FLUX_SCALE", "hunter2"), ("DATABASE_URL", "mysql://me:hunter2@db/x"), ("SMTP_URL", "smtp://me:hunter2/x@host"),
     ("DATABASE_URL", "postgresql://me:hunter2%@127.0.0.1/x")],
)  # fmt: skip
def test_invalid_setting_is_named_without_its_value(run_failing_command, monkeypatch, name, value):
    monkeypatch.setenv(f"FLARECAST_{name}", value)
    stderr = run_failing_command("status")
    assert f"FLARECAST_{name}" in stderr and "hunter2" not in stderr


def test_unreachable_database_error_is_one_line_without_the_password(monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "FLARECAST_DATABASE_URL",
            f"postgresql://me:hunter2@127.0.0.1:{closed_socket.getsockname()[1]}/x",
        )
        (line,) = run_cli("status", expected_exit_code=1).stderr.splitlines()
    assert "not available" in line and "hunter2" not in line


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "db backup FILE",
        "db url",
        "sql SELECT",
        "now",
        "verify",
        "bulletin",
        "models list",
        "imports list",
        "subscribers list",
    ],
)
def test_read_only_command_creates_nothing_in_a_new_home(run_failing_command, tmp_path, command):
    backup_path = tmp_path / "nightly.dump"
    backup_path.write_bytes(b"PGDMP of last night")
    assert "no database here" in run_failing_command(
        *command.replace("FILE", str(backup_path)).split()
    )
    assert (
        list(tmp_path.iterdir()) == [backup_path]
        and backup_path.read_bytes() == b"PGDMP of last night"
    )


def test_version_option_prints_the_version():
    assert run_cli("--version").stdout == f"flarecast-ops {version('flarecast-ops')}\n"


@pytest.mark.parametrize("row_count", [2, 2000])
def test_table_is_aligned_and_neither_truncated_nor_parsed_as_markup(capsys, row_count):
    value = "[bold]:sun: {0} [/x] " + "long " * 200 + "end"
    print_table(["n", "[i]text"], [(100, value), *[(7, "\x1b[2J")] * row_count])
    header, _, first_row, *other_rows = capsys.readouterr().out.splitlines()
    assert (header, first_row, other_rows) == (
        "  n  [i]text",
        f"100  {value}",
        ["  7   [2J"] * row_count,
    )
