"""The `sql` command and the `db` commands."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from flarecast_ops.cli.common import load_command_settings, open_database, print_table
from flarecast_ops.rendering.formatting import escape_spreadsheet_cell, format_age

app = typer.Typer()
db_app = typer.Typer(
    help="Back up, restore or stop the database, or print its URL.", no_args_is_help=True
)
app.add_typer(db_app, name="db")


@app.command("sql")
def run_query(
    query: Annotated[str, typer.Argument(help="One query, or - to read it from standard input.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Run a read-only query."""
    from flarecast_ops.db.database import run_readonly_query

    statement = sys.stdin.read() if query == "-" else query
    with (
        open_database(create=False) as (_, database),
        run_readonly_query(database, statement) as (column_names, cursor),
    ):
        if as_csv:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(map(escape_spreadsheet_cell, column_names))
            writer.writerows(map(escape_spreadsheet_cell, row) for row in cursor)
        else:
            print_table(column_names, ([_format_cell(cell) for cell in row] for row in cursor))


def _format_cell(cell: object) -> object:
    return f"{cell:.6g}" if isinstance(cell, float) else cell


@db_app.command("url")
def print_url() -> None:
    """Print the database URL, without the password."""
    from flarecast_ops.db.database import strip_password

    with open_database(create=False) as (_, database):
        print(strip_password(database.url))


@db_app.command("stop")
def stop_cluster() -> None:
    """Stop the private cluster. The next command starts it again."""
    from flarecast_ops.db.cluster import Cluster
    from flarecast_ops.errors import UsageError

    settings = load_command_settings()
    if settings.database_url:
        raise UsageError(
            "FLARECAST_DATABASE_URL names an external server; `db stop` stops only the private cluster."
        )
    print("Stopped." if Cluster(settings.home).stop() else "The cluster was not running.")


@db_app.command("backup")
def back_up_database(file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the whole database to a file. The service can keep running."""
    from flarecast_ops.db.backup import create_backup
    from flarecast_ops.db.database import resolve_database_url

    # Opening a Database would migrate it. A backup made just after an upgrade keeps the old schema.
    create_backup(resolve_database_url(load_command_settings(), create_if_missing=False), file)
    print(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).")


@db_app.command("restore")
def restore_database(
    file: Annotated[Path, typer.Argument(help="A file from `db backup`, or a daily backup.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete the database's existing data.")
    ] = False,
) -> None:
    """Restore a backup into an empty database."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.db.backup import restore_backup
    from flarecast_ops.db.database import resolve_database_url

    url, now = resolve_database_url(load_command_settings()), get_current_time()
    backup_time = restore_backup(url, file, now=now, replace=replace)
    age = format_age((now - backup_time).total_seconds())
    print(f"Restored {file}, a backup made {age} ago ({backup_time:%Y-%m-%d %H:%M} UTC).")
    print("No message from before now will be sent. `bulletin --send` sends today's bulletin.")
    print("Check `subscribers list` for changes made since the backup.")
