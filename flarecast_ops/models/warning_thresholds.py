"""Selection of the probability threshold at which a forecast becomes a warning."""

import numpy as np

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.metrics import compute_contingency_by_threshold
from flarecast_ops.core.products import WarningMetric

#: HSS is nearly flat around its maximum, so locating that maximum takes more events.
_MIN_EVENT_COUNTS = {"hss": 200, "tss": 20}


def find_best_probability_threshold(
    scores: FloatArray, labels: FloatArray, metric: WarningMetric
) -> float:
    """Return the decision threshold on `scores` that maximises `metric`."""
    thresholds, table = compute_contingency_by_threshold(scores, labels)
    skill = table.hss if metric == "hss" else table.tss
    return float(thresholds[np.argmax(np.nan_to_num(skill, nan=-1))])


def compute_warning_thresholds(
    probabilities: FloatArray, labels: FloatArray, metric: WarningMetric
) -> FloatArray:
    """Find the best probability threshold for each target, from out-of-fold forecasts.

    For a target with too few events or non-events, the probabilities serve as soft labels.
    """
    thresholds = np.empty(probabilities.shape[1:])
    for target in np.ndindex(thresholds.shape):
        predicted, observed = probabilities[:, *target], labels[:, *target]
        has_enough_events = min(observed.sum(), (1 - observed).sum()) >= _MIN_EVENT_COUNTS[metric]
        thresholds[target] = find_best_probability_threshold(
            predicted, observed if has_enough_events else predicted, metric
        )
    return thresholds
