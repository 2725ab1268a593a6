"""Commands that train models and issue forecasts."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from flarecast_ops.cli.common import (
    create_date_option,
    mark_simulated,
    open_database,
    print_table,
    validate_date_range,
)
from flarecast_ops.cli.nowcast import print_replay_summary
from flarecast_ops.cli.window import print_window_forecast
from flarecast_ops.core.products import (
    DISK_GRID,
    OUTLOOK_WINDOWS,
    REGION_GRID,
    SHORT_WINDOWS,
)
from flarecast_ops.core.text import format_count, format_percent
from flarecast_ops.rendering.formatting import format_score

if TYPE_CHECKING:
    from flarecast_ops.core.forecast_run import ForecastRun, ScopeForecast
    from flarecast_ops.db.database import Database

app = typer.Typer()
models_app = typer.Typer(help="List models, roll back, or promote manually.", no_args_is_help=True)
app.add_typer(models_app, name="models")

_ProductOption = Annotated[
    Literal["forecast", "nowcast"], typer.Option(help="The product that the model serves.")
]


@app.command("train")
def train_model(
    until: Annotated[
        datetime | None, create_date_option("--until", "Train only on data from before this day.")
    ] = None,
    recipe: Annotated[
        Literal["operational", "paper"],
        typer.Option(help="The service's method, or the reference paper's."),
    ] = "operational",
    product: _ProductOption = "forecast",
) -> None:
    """Train a model, and promote it if it passes the test."""
    from flarecast_ops.core.time import get_current_time, to_utc
    from flarecast_ops.models.promotion import retrain_model
    from flarecast_ops.nowcasting.promotion import retrain_nowcast_model

    if product == "nowcast" and recipe != "operational":
        raise typer.BadParameter("the nowcast has only the operational recipe")
    now = get_current_time()
    day = min(to_utc(until or now), now).floor("D")
    with open_database(create=False) as (_, database):
        typer.echo(f"Training on data from before {day:%Y-%m-%d}", err=True)
        if product == "nowcast":
            result = retrain_nowcast_model(database, day, now)
        else:
            result = retrain_model(database, day, now, recipe)
    challenger = result.challenger
    if challenger and product == "nowcast":
        print(
            f"Model {challenger.id}: {challenger.scores['flares']:,} flares of M1 or more from "
            f"{challenger.data_from:%Y-%m-%d}."
        )
    elif challenger:
        skill = challenger.scores["out_of_fold_bss"]["region"]
        print(
            f"Model {challenger.id}: {challenger.scores['region_days']:,} region-days from "
            f"{challenger.data_from:%Y-%m-%d}; out-of-fold Brier skill {format_score(skill['C'])} "
            f"for ≥C and {format_score(skill['M'])} for ≥M."
        )
    print(result.reason)
    if challenger and challenger.status != "promoted":
        print(
            f"Model {result.serving.id} still serves; `models promote {challenger.id}` overrides this."
        )


@app.command("forecast")
def print_forecast(
    date: Annotated[
        datetime | None,
        create_date_option("--date", "The day to forecast. A past day is replayed."),
    ] = None,
    at: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%MZ", "%Y-%m-%dT%H"],
            metavar="YYYY-MM-DDTHH:00",
            help="Replay the hourly forecast of a past hour, in UTC.",
        ),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="START/END",
            help="Print the full disk's probabilities for an interval in the next 72 h, from the "
            "newest forecast. Give ISO 8601 times (UTC by default); START may be 'now', and END a "
            "duration such as PT4H.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="With --window, print JSON.")] = False,
) -> None:
    """Issue the daily forecast, or print one for any window."""
    if sum(option is not None for option in (date, at, window)) > 1:
        raise typer.BadParameter("give only one of --date, --at and --window")
    if window is not None:
        print_window_forecast(window, as_json=as_json)
        return
    if as_json:
        raise typer.BadParameter("--json requires --window")
    if at and at.minute:
        raise typer.BadParameter("--at takes a whole hour")
    from flarecast_ops.core.time import get_current_time, to_utc
    from flarecast_ops.forecasting.issue import issue_forecast
    from flarecast_ops.forecasting.repository import find_replay_run

    now = get_current_time()
    as_of = to_utc(at) if at else to_utc(date or now).floor("D")
    schedule: Literal["daily", "hourly"] = "hourly" if at else "daily"
    with open_database(create=False) as (settings, database):
        with database.read_transaction() as session:
            previous_replay = find_replay_run(session, as_of, schedule)
        run = issue_forecast(
            database,
            as_of,
            now,
            schedule=schedule,
            warnings=settings.warning_rule,
            as_replay=at is not None,
        )
        print_forecast_run(database, run)
    if previous_replay and run.mode == "replay":
        print(
            f"\nThis replaces the replay by model {previous_replay.model_id}, which gave the disk "
            f"{format_percent(previous_replay.disk.get_24h_probability('M'))} for ≥M in 24 h."
        )


def print_forecast_run(database: "Database", run: "ForecastRun") -> None:
    """Print a run's probabilities and notices."""
    as_of_text = run.as_of.strftime("%Y-%m-%d" if run.schedule == "daily" else "%Y-%m-%d %H:%M")
    title = f"Forecast for {as_of_text} UTC ({run.mode}, model {run.model_id})"
    print(mark_simulated(title, database.simulated), end="\n\n")
    _print_regions(run)
    _print_other_windows(run.disk)
    if unlisted := run.compute_unlisted_contribution("M"):
        probability = format_percent(unlisted.probability)
        print(
            f"\n≥M in 24 h from the limb and unnumbered regions: {probability} ({unlisted.reason})."
        )
    for notice in run.notices:
        print(f"\nNotice: {notice}")


def _print_regions(run: "ForecastRun") -> None:
    thresholds = [name for name in REGION_GRID.thresholds if run.disk.get_probability(name)]
    targets = [*((threshold, 24) for threshold in thresholds), ("M", 48), ("M", 72)]

    def format_cells(scope: "ScopeForecast") -> list[str]:
        return [
            *(format_percent(scope.get_probability(*target)) for target in targets),
            " ".join(f"≥{threshold}" for threshold in thresholds if scope.get_warning(threshold)),
            ", ".join(scope.inputs) or "climatology",
        ]

    rows: list[list[object]] = [["Full disk", "", "", "", *format_cells(run.disk)]]
    for region in run.regions:
        area = None if region.area is None else round(region.area)
        rows.append(
            [region.noaa_ar, region.location, region.spot_class, area, *format_cells(region)]
        )
    target_headings = [f"≥{threshold} {hours}h" for threshold, hours in targets]
    print_table(
        ["Region", "Position", "Class", "Area", *target_headings, "Warning", "Inputs"], rows
    )


def _print_other_windows(disk: "ScopeForecast") -> None:
    """Print the short windows of an hourly run, or days 2 and 3 of a daily run."""
    labels = {window: f"Next {window.hours} h" for window in SHORT_WINDOWS}
    labels |= {window: f"Day {window.lead_day}" for window in OUTLOOK_WINDOWS}
    rows = [
        [
            label,
            *(
                format_percent(disk.probabilities[threshold, window].probability)
                for threshold in DISK_GRID.thresholds
            ),
        ]
        for window, label in labels.items()
        if ("M", window) in disk.probabilities
    ]
    if rows:
        print()
        print_table(["Full disk", *(f"≥{threshold}" for threshold in DISK_GRID.thresholds)], rows)


@app.command("replay")
def replay_days(
    first_day: Annotated[datetime, create_date_option("--from", "The first day.")],
    last_day: Annotated[datetime, create_date_option("--to", "The last day, inclusive.")],
    retrain: Annotated[
        Literal["yearly", "never"],
        typer.Option(help="Retrain each 1 January, on earlier data only."),
    ] = "yearly",
    schedule: Annotated[
        Literal["daily", "hourly", "nowcast"],
        typer.Option(help="Forecast from 00:00, from every hour, or from each minute of a flare."),
    ] = "daily",
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Store this replay separately, as forecaster NAME."
        ),
    ] = None,
) -> None:
    """Forecast past days from only the data available then."""
    from flarecast_ops.core.time import get_current_time, to_utc
    from flarecast_ops.forecasting.replay import replay_forecasts
    from flarecast_ops.nowcasting.replay import replay_nowcasts

    validate_date_range(first_day, last_day)
    with open_database(create=False) as (settings, database):
        if schedule == "nowcast":
            days, now = (to_utc(first_day), to_utc(last_day)), get_current_time()
            summary = replay_nowcasts(
                database, *days, now, retrain_yearly=retrain == "yearly", name=name
            )
            print_replay_summary(summary, name)
            return
        day_count = replay_forecasts(
            database,
            to_utc(first_day),
            to_utc(last_day),
            get_current_time(),
            retrain_yearly=retrain == "yearly",
            schedule=schedule,
            name=name,
            warnings=settings.warning_rule,
        )
    options = f" --against {name}" if name else ""
    options += " --schedule hourly" if schedule == "hourly" else ""
    print(
        f"Replayed {format_count(day_count, 'day')}. `flarecast-ops verify{options}` scores them."
    )


def _register_shipped_model(database: "Database", product: str) -> None:
    from flarecast_ops.models.registry import register_shipped_model
    from flarecast_ops.nowcasting.registry import register_shipped_nowcast_model

    if product == "nowcast":
        register_shipped_nowcast_model(database)
    else:
        with database.write_transaction() as session:
            register_shipped_model(session)


@models_app.command("list")
def list_models(product: _ProductOption = "forecast") -> None:
    """List a product's models. * marks the serving model."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.models import repository
    from flarecast_ops.models.registry import find_serving_model

    with open_database(create=False) as (_, database), database.transaction() as session:
        _register_shipped_model(database, product)
        serving = find_serving_model(session, get_current_time(), product)
        print_table(
            ["Model", "Status", "Origin", "Recipe", "Scale", "Data from", "Until", "Reason"],
            (
                (
                    f"{model.id}{'*' if serving and model.id == serving.id else ' '}",
                    model.status,
                    model.origin,
                    model.recipe,
                    model.flux_scale,
                    model.data_from.date(),
                    model.data_until.date(),
                    model.reason,
                )
                for model in repository.list_models(session)
                if model.product == product
            ),
        )


@models_app.command("rollback")
def roll_back_serving_model(product: _ProductOption = "forecast") -> None:
    """Retire the serving model, so that the previous one serves."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.models.registry import roll_back_model

    with open_database(create=False) as (_, database):
        _register_shipped_model(database, product)
        with database.write_transaction() as session:
            retired, serving = roll_back_model(session, get_current_time(), product)
    print(f"Retired model {retired.id}. Model {serving.id} serves from the next {product}.")


@models_app.command("promote")
def promote_stored_model(
    model: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="An ID from `models list`.")],
) -> None:
    """Promote a rejected or retired model."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.models.registry import promote_model, require_serving_model

    now = get_current_time()
    with open_database(create=False) as (_, database), database.write_transaction() as session:
        promoted = promote_model(session, model, now)
        serving = require_serving_model(session, now, promoted.product)
    print(
        f"Model {promoted.id} is promoted. The one with the newest data serves: model {serving.id}."
    )


@models_app.command("ship")
def ship_model(
    file: Annotated[Path, typer.Argument(help="The .json.gz file to write.")],
    product: _ProductOption = "forecast",
) -> None:
    """Build the package's shipped model from all the data."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.nowcasting.promotion import build_shipped_nowcast_model
    from flarecast_ops.service.shipped_model import build_shipped_model

    build_model = build_shipped_nowcast_model if product == "nowcast" else build_shipped_model
    with open_database(create=False) as (_, database):
        model = build_model(database, file, get_current_time())
    print(f"Wrote {file}, trained on {model.data_from:%Y-%m-%d} to {model.data_until:%Y-%m-%d}.")
