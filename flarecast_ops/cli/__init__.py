"""The `flarecast-ops` command. Commands import the library lazily, to keep `--help` quick."""

import os
import sys
from typing import Annotated

import typer

from flarecast_ops import progress
from flarecast_ops.cli import (
    backfill,
    bulletins,
    check,
    database,
    demo,
    export,
    forecasting,
    imports,
    locations,
    nowcast,
    service,
    subscribers,
    verification,
)
from flarecast_ops.errors import FlarecastError

app = typer.Typer(
    help="Solar flare forecasts for each active region and the full disk.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, passwords among them
)
for module in (
    check,
    service,
    demo,
    imports,
    backfill,
    forecasting,
    nowcast,
    bulletins,
    subscribers,
    locations,
    verification,
    export,
    database,
):
    app.add_typer(module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"flarecast-ops {version('flarecast-ops')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    progress.enable_progress()
    try:
        app()
    except FlarecastError as error:
        hint = f" Try `flarecast-ops {error.command}`." if error.command else ""
        print(f"Error: {error}{hint}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        if error.filename is None:
            raise
        print(f"Error: {os.fsdecode(error.filename)}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
