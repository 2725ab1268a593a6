"""Machine-readable bulletins: JSON, CSV and the CCMC Flare Scoreboard format."""

import csv
import io
import json

from flarecast_ops.core.forecast_run import ScopeForecast
from flarecast_ops.core.products import LONG_WINDOWS
from flarecast_ops.core.solar import FLARECAST
from flarecast_ops.core.time import HOUR
from flarecast_ops.rendering.formatting import escape_spreadsheet_cell
from flarecast_ops.site.bulletin import Bulletin
from flarecast_ops.site.serialization import (
    JsonObject,
    format_utc_timestamp,
    serialize_forecast,
    serialize_probabilities,
    serialize_run_metadata,
    serialize_scope_attributes,
)


def export_bulletin_json(bulletin: Bulletin) -> str:
    """Serialize the forecast with SWPC's probabilities and the flux scale."""
    document = serialize_forecast(bulletin.forecast, simulated=bulletin.simulated)
    document["flux_scale"] = bulletin.flux_scale
    for entry in (document["full_disk"], *document["regions"]):
        swpc_probabilities = bulletin.swpc_forecasts.get(entry["noaa_ar"], {})
        entry["swpc"] = {
            threshold: probability
            for (threshold, lead_day), probability in swpc_probabilities.items()
            if lead_day == 1
        }
    for entry in document["outlook"]:
        entry["swpc"] = bulletin.swpc_forecasts.get(None, {}).get(
            (entry["threshold"], entry["lead_day"])
        )
    return json.dumps(document, indent=1, allow_nan=False)


def export_bulletin_csv(bulletin: Bulletin) -> str:
    """Serialize one row per case of lead day 1. `noaa_ar` is empty for the full disk."""
    forecast = bulletin.forecast
    metadata = serialize_run_metadata(forecast, simulated=bulletin.simulated)
    rows = []
    for scope in (forecast.disk, *forecast.regions):
        attributes = {
            name: escape_spreadsheet_cell(value)
            for name, value in serialize_scope_attributes(scope).items()
        }
        rows += [
            metadata | attributes | probability for probability in serialize_probabilities(scope)
        ]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def _get_scoreboard_mode(bulletin: Bulletin) -> str:
    """Return "forecast" only for a live run on real data."""
    if bulletin.simulated:
        return "simulated"
    return "forecast" if bulletin.forecast.mode == "live" else "replay"


def export_scoreboard_json(bulletin: Bulletin) -> str:
    """Serialize the fields that the Scoreboard's submitters and readers are known to use."""
    forecast = bulletin.forecast

    def serialize_windows(scope: ScopeForecast) -> list[JsonObject]:
        return [
            {
                "prediction_window": {
                    "start_time": format_utc_timestamp(forecast.as_of),
                    "end_time": format_utc_timestamp(forecast.as_of + window.hours * HOUR),
                },
                "flare_probabilities": [
                    {
                        "class": f"{letter}+",
                        "probability": scope.get_probability(letter, window.hours),
                    }
                    for letter in "CMX"
                ],
            }
            for window in LONG_WINDOWS
        ]

    submission = {
        # The CCMC assigns a SPASE identifier on registration, and this model is unregistered.
        "model": {"short_name": FLARECAST, "spase_id": None},
        "mode": _get_scoreboard_mode(bulletin),
        "issue_time": format_utc_timestamp(forecast.issued_at),
        "full_disk_forecasts": serialize_windows(forecast.disk),
        "region_forecasts": [
            {"region_ids": [{"type": "NOAA", "number": str(region.noaa_ar)}]} | window
            for region in forecast.regions
            for window in serialize_windows(region)
        ],
    }
    simulated_flag = {"simulated": True} if bulletin.simulated else {}
    return json.dumps({"forecast_submission": submission} | simulated_flag, indent=1)
