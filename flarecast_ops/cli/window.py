"""The output of `forecast --window`."""

import json

import typer

from flarecast_ops.cli.common import mark_simulated, open_database, print_table
from flarecast_ops.core.text import format_percent


def print_window_forecast(interval: str, *, as_json: bool) -> None:
    """Print the full disk's probabilities for `interval`, which is "START/END"."""
    from flarecast_ops.core.time import get_current_time
    from flarecast_ops.forecasting.window import load_window_forecast, parse_window

    if interval.count("/") != 1:
        raise typer.BadParameter(
            "--window takes START/END, such as 2026-05-10T14:00/2026-05-10T18:00 or now/PT4H"
        )
    now = get_current_time()
    start_text, end_text = interval.split("/")
    start, end = parse_window(start_text, end_text, now)
    with open_database(create=False) as (_, database), database.read_transaction() as session:
        forecast = load_window_forecast(session, start, end, now)
        is_simulated = database.simulated
    if as_json:
        print(json.dumps(forecast.to_dict() | {"simulated": is_simulated}, indent=2))
        return
    prefix = "NO INPUTS: climatology only. " if forecast.has_no_inputs else ""
    title = (
        f"{prefix}Full disk, {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC "
        f"(from the {forecast.mode} forecast of {forecast.as_of:%Y-%m-%d %H:%M})"
    )
    print(mark_simulated(title, is_simulated), end="\n\n")
    print_table(
        [f"≥{threshold}" for threshold in forecast.probabilities],
        [[format_percent(probability) for probability in forecast.probabilities.values()]],
    )
    for notice in forecast.notices:
        print(f"\nNotice: {notice}")
