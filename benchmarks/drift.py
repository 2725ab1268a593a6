"""The drift checks on a replay: their false alarms, and how often they catch a mis-scaled input.

    flarecast-ops replay --from 2015-01-01 --to 2024-12-31
    python -m benchmarks.drift

It runs the checks for every day of the replay. Then, for every fourth week, it multiplies one input
by a factor from the week's first day, and checks on its last. It exits 1 after any false alarm.
"""

import math
import sys
from collections import Counter

import pandas as pd

from flarecast_ops.core.time import DAY, to_utc
from flarecast_ops.db.database import Database
from flarecast_ops.models.repository import load_model_body
from flarecast_ops.monitoring import drift, repository
from flarecast_ops.monitoring.drift_job import BODY_KEYS, load_model_skill, load_z_scores
from flarecast_ops.settings import load_settings

START, END = to_utc("2015-01-01"), to_utc("2025-01-01")
FACTORS = (0.01, 0.1, 0.5, 2, 10, 100)
#: The scope of each input, and the logarithmic features that it moves.
INPUTS = {
    "sunspot area": ("region", ["log_area"]),
    "USFLUX": ("region", ["log_usflux"]),
    "every extensive SHARP keyword": (
        "region",
        ["log_usflux", "log_totusjh", "log_totpot", "log_absnjzh", "log_savncpp"],
    ),
    "X-ray background": ("disk", ["log_xray_background"]),
}


def select_period(frame: pd.DataFrame, end: pd.Timestamp, duration: pd.Timedelta) -> pd.DataFrame:
    return frame[(frame.index >= end - duration) & (frame.index < end)]


def main() -> None:
    with (
        Database(load_settings(), create_if_missing=False) as database,
        database.read_transaction() as session,
    ):
        z_scores = load_z_scores(session, "replay", START, END)
        outcomes = repository.load_daily_outcomes(session, "replay", START, END)
        inputs = repository.load_daily_features(session, "replay", START, END)
        model_ids = inputs.groupby("as_of")["model_id"].first()
        skills = {model_id: load_model_skill(session, int(model_id)) for model_id in set(model_ids)}
        bodies = {model_id: load_model_body(session, int(model_id)) for model_id in set(model_ids)}

    outcomes = outcomes[outcomes["threshold"].isin(["C", "M"])].set_index("valid_from", drop=False)
    checked_counts, alarm_counts = Counter[str](), Counter[str]()
    for day, model_id in model_ids.items():
        week = {
            scope: select_period(z, day + DAY, drift.INPUT_PERIOD) for scope, z in z_scores.items()
        }
        cases = select_period(outcomes, day, drift.OUTCOME_PERIOD).reset_index(drop=True)
        for result in (
            *drift.check_inputs(week, day.date()),
            *drift.check_outcomes(cases, skills[model_id], day.date()),
        ):
            checked_counts[result.name] += result.drifting is not None
            alarm_counts[result.name] += bool(result.drifting)
            if result.drifting:
                print(f"{day:%Y-%m-%d} {result.name}: {result.text}")
    for name, checked_count in checked_counts.items():
        print(f"{name}: {alarm_counts[name]} alarms on {checked_count} of {len(model_ids)} days")

    print("\n| Input | Weeks |", " | ".join(f"×{factor:g}" for factor in FACTORS), "|")
    inputs = inputs.set_index("as_of")
    for name, (scope, features) in INPUTS.items():
        detections = []
        for day, model_id in model_ids.iloc[6::28].items():
            rows = select_period(inputs[inputs["scope"] == scope], day + DAY, drift.INPUT_PERIOD)
            values = pd.DataFrame(list(rows["features"]), index=rows.index).astype(float)
            if (
                features[0] not in values
                or values[features[0]].dropna().index.nunique() < drift.MIN_INPUT_DAYS
            ):
                continue
            detections.append([])
            for factor in FACTORS:
                scaled = values.assign(**{f: values[f] + math.log(factor) for f in features})
                scores = drift.compute_z_scores(scaled, bodies[model_id][BODY_KEYS[scope]])
                detections[-1].append(
                    bool(drift.check_inputs({scope: scores}, day.date())[0].drifting)
                )
        rates = " | ".join(f"{rate:.0%}" for rate in pd.DataFrame(detections).mean())
        print(f"| {name} | {len(detections)} | {rates} |")
    sys.exit(int(alarm_counts.total() > 0))


if __name__ == "__main__":
    main()
