"""Conversion of release 0.1's model format, preserving its forecasts.

Format 1 had one fixed grid and only TSS warning thresholds, and stored its weights as flat lists
that multiplied rescaled columns. The dictionary keys here are the stored JSON keys.
"""

from typing import Any

import numpy as np

from flarecast_ops.core.products import TargetGrid, Window

JsonObject = dict[str, Any]

_GRID = TargetGrid(("C", "M", "X"), (Window(24), Window(48), Window(72)))
_FLARE_SIZES = np.array([0, 0.5, 1, 1.5, 2])
_REQUIRED_INPUTS_BY_LEARNER = {
    "paper": [],
    "with_flares": ["summary", "flares"],
    "without_flares": ["summary"],
}


def upgrade_format_1(body: JsonObject) -> JsonObject:
    """Convert a format 1 model body to format 2."""
    return {
        "format": 2,
        "grids": {"region": _GRID, "disk": _GRID},
        "learners": [
            _upgrade_classifier(body[name], required_inputs)
            for name, required_inputs in _REQUIRED_INPUTS_BY_LEARNER.items()
            if body[name]
        ],
        "disks": [
            _upgrade_disk_model(body["disk"][inputs], inputs.split(", "))
            for inputs in ("summary, flares", "summary", "flares")
        ],
        "warning_levels": dict.fromkeys(("hss", "tss"), body["warning_levels"]),
        "highest": 0.99,
        "event_rates": body["event_rates"],
        "class_rates": body["class_rates"],
    }


def _upgrade_classifier(classifier: JsonObject, required_inputs: list[str]) -> JsonObject:
    learner = classifier["learner"]
    windows = [
        {
            "slope": 1 + slope_change,
            "intercepts": [shared_intercept + deviation for deviation in deviations],
            "limb": limb_weight,
        }
        for slope_change, shared_intercept, *deviations, limb_weight in classifier["weights"]
    ]
    if learner["kind"] == "staged":
        corrections = []
        if learner["sharp"]:
            stage = _upgrade_stage(learner["sharp"])
            corrections = [{"input": "sharp", "stage": stage, "sampling": learner["sampling"]}]
        learner = {
            "kind": "staged",
            "needs": required_inputs,
            "base": _upgrade_stage(learner["base"]),
            "corrections": corrections,
        }
    return {"learner": learner, "windows": windows}


def _upgrade_stage(stage: JsonObject) -> JsonObject:
    feature_count = len(stage["scaler"]["columns"])
    slopes, size_interactions, trend, deviations = np.split(
        np.array(stage["weights"]), [feature_count, 2 * feature_count, -len(_FLARE_SIZES)]
    )
    return {
        "scaler": stage["scaler"],
        "slopes": slopes.tolist(),
        "tilts": (0.7 * size_interactions).tolist(),
        "intercepts": (100 * (trend[0] + trend[1] * _FLARE_SIZES) + 10 * deviations).tolist(),
        "trees": stage["trees"],
    }


def _upgrade_disk_model(disk_model: JsonObject, required_inputs: list[str]) -> JsonObject:
    windows = []
    for *slopes, c_intercept, m_increment, x_increment in disk_model["weights"]:
        intercepts = np.cumsum([10 * c_intercept, 2 * m_increment - 2.2, 2 * x_increment - 2.5])
        windows.append(
            [
                {"slopes": slopes, "intercept": intercept, "listed_weight": 1}
                for intercept in intercepts
            ]
        )
    return {"needs": required_inputs, "scaler": disk_model["scaler"], "windows": windows}
