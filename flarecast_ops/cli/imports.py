"""The `import`, `imports list` and `imports undo` commands."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import open_database, print_table, strip_control_characters
from flarecast_ops.sources.parsers.options import DateOrder, FluxScale

if TYPE_CHECKING:
    from flarecast_ops.core.intervals import Interval

app = typer.Typer()
imports_app = typer.Typer(help="List or undo imports.", no_args_is_help=True)
app.add_typer(imports_app, name="imports")


@app.command("import")
def import_paths(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files or directories.")],
    nrt: Annotated[bool, typer.Option("--nrt", help="SHARP records are near-real-time.")] = False,
    peer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The forecaster name for imported forecasts.")
    ] = None,
    covers: Annotated[
        str | None,
        typer.Option(
            metavar="FIRST/LAST",
            help="The days that the flare catalogs cover, e.g. 2024-01-01/2024-12-31, or 'none'.",
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADER=COLUMN",
            help="Map a file's column to a canonical column, e.g. 'AR No=noaa_ar' or 'Size=ignore'.",
        ),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="The order of day, month and year in dates such as 03/04/05."),
    ] = None,
    flux_scale: Annotated[
        FluxScale | None,
        typer.Option(
            help="The scale of X-ray flux from before GOES-16, if a file does not state it."
        ),
    ] = None,
) -> None:
    """Import flares, regions, SHARP records, flux or forecasts."""
    # Arrow's default allocator reserves 1 GiB up front, which counts against memory limits.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from flarecast_ops.cli.import_report import format_import_result
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.ingestion.imports import import_files
    from flarecast_ops.sources.parsers.files import find_files
    from flarecast_ops.sources.parsers.tables import ImportOptions

    if peer is not None and not (peer.strip() and peer.isprintable()):
        raise typer.BadParameter("expected a non-empty, printable name", param_hint="--peer")
    coverage_override = _parse_covers_option(covers) if covers else None
    options = ImportOptions(
        get_current_time(),
        nrt,
        peer,
        coverage_override,
        _parse_column_options(column or []),
        date_orders=(date_order,) if date_order else tuple(DateOrder),
        flux_scale=flux_scale,
    )
    files = find_files(paths)
    with open_database() as (_, database):
        result = import_files(database, files, options)
    for line in format_import_result(result):
        print(strip_control_characters(line))
    _exit_on_errors(result.errors)


@imports_app.command("list")
def list_imports() -> None:
    """List the imports, oldest first."""
    from flarecast_ops.cli.import_report import format_import_options
    from flarecast_ops.ingestion.repository.imports import load_imports

    with open_database(create=False) as (_, database), database.read_transaction() as session:
        records = load_imports(session)
    if not records:
        print("No import is recorded.")
        return
    rows = [
        (
            record.id,
            record.name,
            f"{record.imported_at:%Y-%m-%d %H:%M}",
            ", ".join(f"{label}: {count:,}" for label, count in record.row_counts.items()),
            format_import_options(record),
        )
        for record in records
    ]
    print_table(("id", "file", "imported", "rows", "options"), rows)


@imports_app.command("undo")
def undo_selected_imports(
    id_ranges: Annotated[
        list[str], typer.Argument(metavar="ID", help="Import IDs, or a range such as 3-19.")
    ],
) -> None:
    """Revert imports: their rows, coverage and peer forecasts."""
    from flarecast_ops.cli.import_report import format_row_counts
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.ingestion.imports import undo_imports
    from flarecast_ops.ingestion.repository.imports import load_imports

    with open_database(create=False) as (_, database):
        with database.read_transaction() as session:
            existing_ids = [record.id for record in load_imports(session)]
        import_ids = {
            import_id for text in id_ranges for import_id in _parse_import_ids(text, existing_ids)
        }
        result = undo_imports(database, import_ids, get_current_time())
    for record in result.undone:
        row_counts = format_row_counts(record.row_counts) or "no rows"
        print(strip_control_characters(f"Undid import {record.id}, {record.name}: {row_counts}."))
    if result.reapplied:
        reapplied_ids = ", ".join(str(record.id) for record in result.reapplied)
        print(f"Reapplied the later overlapping imports: {reapplied_ids}.")
    for error in result.errors:
        print(f"Rejected while reapplying: {strip_control_characters(error)}", file=sys.stderr)


def _exit_on_errors(errors: list[str]) -> None:
    for error in errors:
        print(
            f"Error: {strip_control_characters(error)} Nothing was stored from it.",
            file=sys.stderr,
        )
    if errors:
        raise typer.Exit(2)


def _parse_import_ids(text: str, existing_ids: list[int]) -> list[int]:
    """Parse an ID or an inclusive range into existing IDs.

    If none exists, return the lower bound, so that `undo_imports` reports it as unknown.
    """
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)):
        raise typer.BadParameter(f"expected an import ID or a range such as 3-19, got {text!r}")
    min_id, max_id = int(match[1]), int(match[2] or match[1])
    if max_id < min_id:
        raise typer.BadParameter(f"the range {text} must be in ascending order")
    return [import_id for import_id in existing_ids if min_id <= import_id <= max_id] or [min_id]


def _parse_column_options(pairs: list[str]) -> dict[str, str]:
    from difflib import get_close_matches

    from flarecast_ops.sources.parsers.column_aliases import COLUMN_ALIASES
    from flarecast_ops.sources.parsers.columns import IGNORE_COLUMN

    overrides: dict[str, str] = {}
    for pair in pairs:
        source, equals, target = pair.rpartition("=")
        target = target.strip().lower()
        if not equals or not pair.isprintable():
            problem = f"expected HEADER=COLUMN, such as 'AR No=noaa_ar', got {pair!r}"
        elif target not in (*COLUMN_ALIASES, IGNORE_COLUMN):
            suggestions = get_close_matches(target, COLUMN_ALIASES, cutoff=0.4) or [
                "goes_class",
                "noaa_ar",
            ]
            problem = f"unknown column {target!r}; closest matches: {', '.join(suggestions)}"
        elif source.strip() in overrides:
            problem = f"column {source!r} is mapped twice"
        else:
            overrides[source.strip()] = target
            continue
        raise typer.BadParameter(problem, param_hint="--column")
    return overrides


def _parse_covers_option(text: str) -> "Interval":
    from flarecast_ops.core.time import DAY, to_utc

    if text == "none":
        return to_utc("1970-01-01"), to_utc("1970-01-01")
    try:
        first_day, last_day = map(to_utc, re.findall(r"\d{4}-\d\d-\d\d", text))
        if to_utc("1970-01-01") <= first_day <= last_day < to_utc("2200-01-01"):
            return first_day, last_day + DAY
    except ValueError:
        pass
    raise typer.BadParameter(
        f"expected two dates in ascending order, such as 2024-01-01/2024-12-31, got {text!r}",
        param_hint="--covers",
    )
