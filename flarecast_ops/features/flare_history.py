"""The paper's twelve flare-history features (Vysakh & Mayank 2023, after Liu et al. 2019)."""

import numpy as np
import pandas as pd

from flarecast_ops.core.intervals import Interval, bridge_gaps
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import HOUR
from flarecast_ops.features.spec import FeatureSpec
from flarecast_ops.features.timeline import CoverageIndex, PriorFlarePairs

DECAY_HOURS = 12
_DECAY_TEXT = f"with a {DECAY_HOURS} h decay time"
_CLASS_FLUX_RANGES = {
    "c": (CLASS_FLUX["C"], CLASS_FLUX["M"]),
    "m": (CLASS_FLUX["M"], CLASS_FLUX["X"]),
    "x": (CLASS_FLUX["X"], np.inf),
}
_CUMULATIVE_COLUMNS = ["chis", "mhis", "xhis"]
#: A gap this short lacks few of a region's flares. Such gaps are disputes, which occur on active days,
#: so that nulls after them would remove the most active regions from the samples.
_MAX_IGNORED_GAP = 6 * HOUR


def _define_class_counts(suffix: str, template: str) -> list[FeatureSpec]:
    return [
        FeatureSpec(f"{letter}{suffix}", template.format(letter.upper()), "count", "flaring")
        for letter in _CLASS_FLUX_RANGES
    ]


FLARE_HISTORY_COLUMNS = (
    *_define_class_counts("dec", "The region's {}-class flares, " + _DECAY_TEXT),
    FeatureSpec("edec", f"The sum of its flares' peak flux, {_DECAY_TEXT}", "W/m²", "flaring"),
    FeatureSpec(
        "logedec", f"The sum of log₁₀(flux / A1) of its flares, {_DECAY_TEXT}", "", "flaring"
    ),
    *_define_class_counts("his", "Its {}-class flares so far"),
    *_define_class_counts("his1d", "Its {}-class flares in the last 24 h"),
    FeatureSpec("xmax1d", "Its largest peak flux in the last 24 h", "W/m²", "flaring"),
)
HISTORY_FEATURES = tuple(column.name for column in FLARE_HISTORY_COLUMNS)


def compute_flare_history(
    keys: pd.DataFrame, flares: pd.DataFrame, coverage: list[Interval]
) -> pd.DataFrame:
    """Return the HISTORY_FEATURES for each `noaa_ar` and `as_of` in `keys`.

    All are NaN unless `coverage` includes the previous 24 h. The cumulative counts also require
    contiguous coverage since the row's `first_listed`, unless that is null. Gaps of up to
    `_MAX_IGNORED_GAP` count as covered.
    """
    pairs = PriorFlarePairs(flares, keys["as_of"], regions=keys["noaa_ar"])
    flux, weights = pairs.flux, pairs.compute_decay_weights(DECAY_HOURS)
    is_in_last_day = pairs.age_hours <= 24
    features = {
        "edec": pairs.aggregate_sum(weights * flux),
        "logedec": pairs.aggregate_sum(weights * np.log10(flux / CLASS_FLUX["A"])),
        "xmax1d": pairs.aggregate_max(flux * is_in_last_day),
    }
    for letter, (min_flux, max_flux) in _CLASS_FLUX_RANGES.items():
        is_in_class = (flux >= min_flux) & (flux < max_flux)
        features[f"{letter}dec"] = pairs.aggregate_sum(weights * is_in_class)
        features[f"{letter}his"] = pairs.aggregate_sum(is_in_class)
        features[f"{letter}his1d"] = pairs.aggregate_sum(is_in_class & is_in_last_day)
    history = pd.DataFrame(features, index=keys.index)[list(HISTORY_FEATURES)]

    coverage = bridge_gaps(coverage, _MAX_IGNORED_GAP)
    covered_hours = CoverageIndex(coverage, keys["as_of"]).compute_contiguous_hours()
    listed_hours = ((keys["as_of"] - keys["first_listed"]) / HOUR).to_numpy(float)
    history.loc[covered_hours < 24] = np.nan
    history.loc[covered_hours < listed_hours, _CUMULATIVE_COLUMNS] = np.nan
    return history
