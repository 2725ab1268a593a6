"""The nowcast of one minute, and the constants that define what it predicts."""

import math
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import parse_class_flux
from flarecast_ops.core.text import format_goes_class
from flarecast_ops.core.time import MINUTE

Phase = Literal["quiet", "rising", "decaying"]
NowcastInputs = Literal["both_channels", "long_channel", "no_model"]

HORIZON: Final = 30 * MINUTE
#: A nowcast is live only if it is issued within this time of its minute. The feed lags by 3 to 5.
MAX_LIVE_DELAY: Final = 10 * MINUTE
RECOVERY_FLUX: Final = parse_class_flux("M1")
#: The name under which `verify` shows predictions from the current flux alone.
REFERENCE_FORECASTER: Final = "current-flux"

#: The threshold flux of each probability column.
PROBABILITY_COLUMNS: Final = {
    f"p_{name.lower()}": parse_class_flux(name) for name in ("M1", "M5", "X1")
}
QUANTILE_LEVELS: Final = (0.1, 0.5, 0.9)
PEAK_COLUMNS: Final = ("peak_flux_p10", "peak_flux_p50", "peak_flux_p90")
RECOVERY_COLUMNS: Final = ("recovery_minutes_p10", "recovery_minutes_p50", "recovery_minutes_p90")
PREDICTION_COLUMNS: Final = (*PROBABILITY_COLUMNS, *PEAK_COLUMNS, *RECOVERY_COLUMNS)

_NOTICES: Final = {
    "long_channel": "The short X-ray channel is missing, so this nowcast is less skilful.",
    "no_model": "No nowcast model was trained before this time, so there are no predictions.",
}
#: Beyond the last stored point, the exceedance probability falls as this power of the flux.
_TAIL_EXPONENT = -2.0
#: Added to ln(peak / M1), so that the decay's e-folding time is finite for a peak at M1.
_LOG_DECAY_OFFSET = 0.06
#: The power law of the decay time below M1, in the number of e-foldings of the flux above the
#: background, and in the e-folding time above M1. It was fitted on the nowcasts of 2022.
_DECAY_FACTOR, _DECAY_DEPTH_EXPONENT, _DECAY_TIME_EXPONENT = 2.25, 1.15, 0.7


@dataclass(frozen=True)
class Nowcast:
    """The state of the flux at `observed_at`, and the predictions made from it.

    The predictions are None if `inputs` is "no_model". docs/nowcast.md defines them.
    """

    observed_at: pd.Timestamp
    flux: float
    phase: Phase
    mode: Literal["live", "replay"]
    issued_at: pd.Timestamp
    model_id: int | None
    inputs: NowcastInputs
    p_m1: float | None = None
    p_m5: float | None = None
    p_x1: float | None = None
    peak_flux_p10: float | None = None
    peak_flux_p50: float | None = None
    peak_flux_p90: float | None = None
    recovery_minutes_p10: float | None = None
    recovery_minutes_p50: float | None = None
    recovery_minutes_p90: float | None = None

    @property
    def goes_class(self) -> str:
        return format_goes_class(self.flux)

    @property
    def has_predictions(self) -> bool:
        return self.inputs != "no_model"

    @property
    def notice(self) -> str | None:
        """The sentence that tells readers of a fallback, or None if there was none."""
        return _NOTICES.get(self.inputs)

    def get_exceedance_probability(self, threshold_flux: float) -> float | None:
        """Return the probability of reaching `threshold_flux` (W/m²) within `HORIZON`.

        It is exact at M1, M5 and X1. Elsewhere it is interpolated, log-log, between those
        probabilities and the peak's quantiles.
        """
        if not self.has_predictions:
            return None
        if threshold_flux <= self.flux:
            return 1.0
        points = {
            getattr(self, name): 1 - level
            for name, level in zip(PEAK_COLUMNS, QUANTILE_LEVELS, strict=True)
        } | {flux: getattr(self, name) for name, flux in PROBABILITY_COLUMNS.items()}
        if threshold_flux in points:
            return points[threshold_flux]
        fluxes, probabilities = np.array(sorted(({self.flux: 1.0} | points).items())).T
        if threshold_flux > fluxes[-1]:
            return float(probabilities[-1] * (threshold_flux / fluxes[-1]) ** _TAIL_EXPONENT)
        log_probabilities = np.log(np.maximum(probabilities, np.finfo(float).tiny))
        return math.exp(np.interp(math.log(threshold_flux), np.log(fluxes), log_probabilities))

    def estimate_minutes_until_below(
        self, target_flux: float, background_flux: float = 0.0
    ) -> tuple[float, float, float] | None:
        """Estimate the 10%, 50% and 90% quantiles of the time until the flux is below `target_flux`.

        The decay is exponential from the median peak to M1. Below M1 it slows, and approaches
        `background_flux`, which must be lower than `target_flux`.

        Returns:
            Minutes from `observed_at`; None without predictions, or while the flux is below M1.
        """
        if self.peak_flux_p50 is None or self.flux < RECOVERY_FLUX:
            return None
        if self.peak_flux_p50 < target_flux:
            return 0.0, 0.0, 0.0
        minutes = np.array([getattr(self, name) for name in RECOVERY_COLUMNS], float)
        decay_minutes = minutes / (math.log(self.peak_flux_p50 / RECOVERY_FLUX) + _LOG_DECAY_OFFSET)
        if target_flux >= RECOVERY_FLUX:
            minutes -= decay_minutes * math.log(target_flux / RECOVERY_FLUX)
        else:
            depth = math.log((RECOVERY_FLUX - background_flux) / (target_flux - background_flux))
            minutes += (
                _DECAY_FACTOR * depth**_DECAY_DEPTH_EXPONENT * decay_minutes**_DECAY_TIME_EXPONENT
            )
        low, median, high = minutes.tolist()
        return low, median, high
