"""The `verify` and `paper` commands."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from flarecast_ops.cli.common import (
    create_date_option,
    mark_simulated,
    open_database,
    print_paragraphs,
    print_table,
    validate_date_range,
)
from flarecast_ops.core.solar import FLARECAST

if TYPE_CHECKING:
    from flarecast_ops.verification.request import VerificationRequest
    from flarecast_ops.verification.tables import ScoreTable

app = typer.Typer()


@app.command("verify")
def verify_forecasts(
    first_day: Annotated[datetime | None, create_date_option("--from", "The first day.")] = None,
    last_day: Annotated[
        datetime | None, create_date_option("--to", "The last day, inclusive.")
    ] = None,
    mode: Annotated[
        Literal["live", "replay"] | None, typer.Option(help="Default: both, scored separately.")
    ] = None,
    window_hours: Annotated[
        int | None,
        typer.Option("--window", metavar="HOURS", help="Default: each window of up to 24 h."),
    ] = None,
    schedule: Annotated[
        Literal["daily", "hourly", "outlook", "nowcast"] | None,
        typer.Option(help="Default: daily, with the outlook for days 2 and 3."),
    ] = None,
    forecaster: Annotated[
        str, typer.Option(metavar="NAME", help="The forecaster to score.")
    ] = FLARECAST,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this forecaster as the reference.")
    ] = None,
    by: Annotated[
        Literal["year", "quarter", "month"] | None,
        typer.Option(help="Score each period separately."),
    ] = None,
    cost_loss: Annotated[
        float | None,
        typer.Option(metavar="R", help="Your cost of protecting ÷ your loss, such as 0.1."),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV instead of tables.")] = False,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a report with charts.")
    ] = None,
) -> None:
    """Score the forecasts against references, with 95% intervals."""
    from flarecast_ops.rendering.files import write_atomically
    from flarecast_ops.rendering.formatting import escape_spreadsheet_cell
    from flarecast_ops.verification.export import build_score_frame
    from flarecast_ops.verification.report import (
        INTERVALS_NOTE,
        build_report_section,
        render_verification_report,
    )
    from flarecast_ops.verification.request import VerificationRequest

    validate_date_range(first_day, last_day)
    date_range = first_day.date() if first_day else None, last_day.date() if last_day else None
    request = VerificationRequest(
        *date_range, mode, schedule, window_hours, forecaster, against, by, cost_loss
    )
    if schedule == "nowcast":
        _verify_nowcasts(request, as_csv, html_path)
        return
    with open_database(create=False) as (_, database), database.read_transaction() as session:
        verification_sets = request.load_verification_sets(session)
        simulated, flux_scale = database.simulated, database.flux_scale
        sections = [
            build_report_section(
                session, verification_set, simulated=simulated, by=by, cost_loss=cost_loss
            )
            for verification_set in (verification_sets if html_path or not as_csv else [])
        ]
    if as_csv:
        scores = build_score_frame(verification_sets, by, cost_loss).assign(simulated=simulated)
        print(scores.round(6).map(escape_spreadsheet_cell).to_csv(index=False), end="")
    else:
        for section in sections:
            print_paragraphs(mark_simulated(f"{section.title}, {flux_scale} flux scale", simulated))
            if summary := section.summary:
                print_paragraphs(f"\n{summary.heading}. {summary.sentence} {summary.caveat}")
            print_paragraphs("\n" + " ".join([INTERVALS_NOTE, *section.notes]))
            for table in section.tables:
                _print_score_table(table)
            print()
    if html_path:
        html = render_verification_report(sections, simulated=simulated, flux_scale=flux_scale)
        write_atomically(html_path, html)
        typer.echo(f"Report: {html_path}", err=as_csv)


def _verify_nowcasts(request: "VerificationRequest", as_csv: bool, html_path: Path | None) -> None:
    from flarecast_ops.rendering.files import write_atomically
    from flarecast_ops.verification import nowcast_report

    with open_database(create=False) as (_, database), database.read_transaction() as session:
        reports = nowcast_report.build_nowcast_reports(session, request)
    if as_csv:
        scores = nowcast_report.build_nowcast_score_frame(reports)
        print(scores.assign(simulated=database.simulated).round(6).to_csv(index=False), end="")
    else:
        print(mark_simulated("Nowcast verification", database.simulated))
        for report in reports:
            _print_score_table(report.table)
    if html_path:
        html = nowcast_report.render_nowcast_report(reports, simulated=database.simulated)
        write_atomically(html_path, html)
        typer.echo(f"Report: {html_path}", err=as_csv)


def _print_score_table(table: "ScoreTable") -> None:
    print_paragraphs(f"\n{table.title}. {table.note}")
    print_table(table.headers, table.rows)


@app.command("paper")
def reproduce_paper(
    output_directory: Annotated[
        Path,
        typer.Option("--out", metavar="DIR", help="The directory for index.html and scores.csv."),
    ],
    training_start: Annotated[
        datetime | None, create_date_option("--train-from", "Default: 2012-01-01.")
    ] = None,
    validation_start: Annotated[
        datetime | None, create_date_option("--validate-from", "Default: 2015-01-01.")
    ] = None,
    test_start: Annotated[
        datetime | None, create_date_option("--test-from", "Default: 2017-01-01.")
    ] = None,
    test_end: Annotated[
        datetime | None, create_date_option("--test-until", "Exclusive. Default: 2021-01-01.")
    ] = None,
    sampler: Annotated[
        Literal["borderline", "svm", "adasyn"], typer.Option(help="The oversampling method.")
    ] = "borderline",
    trial_count: Annotated[
        int, typer.Option("--trials", min=0, help="Random search trials for each data set.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The random seed.")] = 0,
) -> None:
    """Reproduce Vysakh & Mayank 2023 on this database."""
    from flarecast_ops.core.time import to_utc
    from flarecast_ops.models.paper_recipe import PaperHyperparameters
    from flarecast_ops.paper.report import (
        build_headline_table,
        find_missing_keywords,
        write_paper_report,
    )
    from flarecast_ops.paper.samples import SplitDates
    from flarecast_ops.paper.study import run_study

    dates = {
        "training": training_start,
        "validation": validation_start,
        "test": test_start,
        "end": test_end,
    }
    split = SplitDates(**{name: to_utc(day) for name, day in dates.items() if day})
    output_directory.mkdir(parents=True, exist_ok=True)
    with open_database(create=False) as (_, database):
        typer.echo("Loading the samples", err=True)
        hyperparameters = PaperHyperparameters(sampler=sampler, seed=seed)
        study = run_study(database, split, hyperparameters, trial_count)
    report_path = write_paper_report(
        study, output_directory, simulated=database.simulated, flux_scale=database.flux_scale
    )
    missing_keywords = ", ".join(find_missing_keywords(study)) or "none"
    print(f"Used {len(study.samples.features)} of 37 features; missing: {missing_keywords}.")
    _print_score_table(build_headline_table(study))
    print(f"\nReport: {report_path}")
