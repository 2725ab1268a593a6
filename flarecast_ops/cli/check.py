"""The command that tests the service's dependencies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flarecast_ops.cli.common import load_command_settings, print_paragraphs, print_table
from flarecast_ops.rendering.formatting import format_age

if TYPE_CHECKING:
    from flarecast_ops.monitoring.preflight import PreflightReport, ProbeResult

app = typer.Typer()


@app.command()
def check(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    output_directory: Annotated[
        Path | None,
        typer.Option("--save", metavar="DIR", help="Save the responses, for a bug report."),
    ] = None,
) -> None:
    """Test the feeds, mail server, database, clock and disk.

    It creates and stores nothing. Exits 1 if a required part fails.
    """
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.monitoring.preflight import run_preflight

    report = run_preflight(load_command_settings(), get_current_time())
    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        _print_report(report)
    if output_directory:
        _save_report(report, output_directory)
        typer.echo(f"Saved the report and the responses in {output_directory}.", err=True)
    if not report.ok:
        raise typer.Exit(1)


def _print_report(report: "PreflightReport") -> None:
    print_table(
        ["Feed", "Result", "Seconds", "Rows", "Rejected", "Newest", "Address"],
        (
            (
                probe.name,
                _format_result(probe),
                f"{probe.seconds:.2f}",
                probe.rows,
                probe.rejected_rows,
                _format_newest_record(probe),
                probe.address,
            )
            for probe in report.checks
            if probe.kind == "feed"
        ),
    )
    print()
    print_table(
        ["Part", "Result", "Detail"],
        (
            (probe.name, _format_result(probe), probe.detail if probe.ok else "See below.")
            for probe in report.checks
            if probe.kind != "feed"
        ),
    )
    for probe in report.checks:
        if not probe.ok or probe.rejected_rows:
            print()
            print_paragraphs(f"{probe.name}: {probe.detail}\n{probe.advice or ''}".rstrip())
    print("\nEvery required part works." if report.ok else "\nA required part failed.")


def _format_result(probe: "ProbeResult") -> str:
    return "ok" if probe.ok else "FAILED" if probe.required else "failed (optional)"


def _format_newest_record(probe: "ProbeResult") -> str:
    age_seconds = probe.newest_record_age_seconds
    return "none" if age_seconds is None else f"{format_age(max(age_seconds, 0))} ago"


def _save_report(report: "PreflightReport", output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "check.json").write_text(report.model_dump_json(indent=1), "utf-8")
    for probe in report.checks:
        if probe.response_body is not None:
            (output_directory / f"{probe.name}.response").write_bytes(probe.response_body)
