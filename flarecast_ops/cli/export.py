"""The `export` command, which writes a training set."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from flarecast_ops.cli.common import create_date_option, load_command_settings, validate_date_range
from flarecast_ops.core.text import format_count

app = typer.Typer()


@app.command("export")
def export_training_set(
    first_day: Annotated[datetime, create_date_option("--from", "The first day.")],
    last_day: Annotated[datetime, create_date_option("--to", "The last day, inclusive.")],
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="A .csv or .parquet file.")
    ],
    scope: Annotated[
        Literal["region", "disk"],
        typer.Option(help="A row for each region and day, or for the full disk and day."),
    ] = "region",
) -> None:
    """Write features and outcomes, to train an external model."""
    validate_date_range(first_day, last_day)
    suffix = output_path.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise typer.BadParameter("--out must end in .csv or .parquet")
    from flarecast_ops.api import Connection
    from flarecast_ops.rendering.files import write_atomically

    with Connection(load_command_settings()) as connection:
        training_set = connection.training_set(first_day.date(), last_day.date(), scope)
    if connection.simulated:
        training_set["simulated"] = True
    write_atomically(
        output_path,
        training_set.to_csv(index=False) if suffix == ".csv" else training_set.to_parquet(),
    )
    row_name = "region-day" if scope == "region" else "day"
    print(f"Wrote {format_count(len(training_set), row_name)} to {output_path}.")
