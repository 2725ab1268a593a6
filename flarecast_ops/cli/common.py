"""Helpers shared by the commands: date options, database access and table output."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import typer
from rich.cells import cell_len

if TYPE_CHECKING:
    from flarecast_ops.db.database import Database
    from flarecast_ops.settings import Settings

_LINE_WIDTH = 100


def create_date_option(name: str, help_text: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help_text)


def validate_date_range(first_day: datetime | None, last_day: datetime | None) -> None:
    """Raise `typer.BadParameter` if `last_day` is before `first_day`."""
    if first_day and last_day and last_day < first_day:
        raise typer.BadParameter("--to is before --from")


def load_command_settings() -> "Settings":
    """Load the settings, and configure logging from them."""
    from flarecast_ops.logs import configure_logging
    from flarecast_ops.settings import load_settings

    settings = load_settings()
    configure_logging(settings)
    return settings


@contextmanager
def open_database(*, create: bool = True) -> Iterator[tuple["Settings", "Database"]]:
    """Yield the settings and their database. With `create=False`, a missing database is an error."""
    from flarecast_ops.db.database import Database

    settings = load_command_settings()
    with Database(settings, create_if_missing=create) as database:
        yield settings, database


def mark_simulated(text: str, simulated: bool) -> str:
    """Prefix `text` with a warning if the data is `simulated`."""
    return f"SIMULATED SUN. {text}" if simulated else text


def strip_control_characters(text: str) -> str:
    """Replace non-printable characters with spaces, so that external text cannot control a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(char if char.isprintable() else " " for char in text)
    )


def print_paragraphs(text: str) -> None:
    """Print each line of `text` as a wrapped paragraph, without control characters."""
    for line in text.split("\n"):
        print(textwrap.fill(strip_control_characters(line), _LINE_WIDTH, break_on_hyphens=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns without truncation or wrapping. Numeric columns are right-aligned."""
    headers = [strip_control_characters(header) for header in headers]
    cells = [
        [strip_control_characters("" if cell is None else str(cell)) for cell in row]
        for row in rows
    ]
    columns = list(zip(headers, *cells, strict=True))
    # rich.table takes about 0.1 ms for each cell, which is a minute for a large query result.
    aligned_columns = [_align_column(column) for column in columns]
    for row in zip(*aligned_columns, strict=True):
        print("  ".join(row).rstrip())


def _align_column(column: Sequence[str]) -> list[str]:
    """Pad a header and its cells to one display width, with a rule below the header."""
    is_numeric = all(cell[:1] in "0123456789+-<>–" for cell in column[1:])
    cell_widths = [cell_len(cell) for cell in column]
    width = max(cell_widths)
    header, *cells = (
        " " * (width - cell_width) + cell if is_numeric else cell + " " * (width - cell_width)
        for cell, cell_width in zip(column, cell_widths, strict=True)
    )
    return [header, "-" * width, *cells]
