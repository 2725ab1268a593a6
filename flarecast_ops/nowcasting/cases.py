"""The minutes that have a nowcast. Each rule reads only that minute and earlier ones."""

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.nowcasting.nowcast import RECOVERY_FLUX

#: The flux is rising if it grew by this many dex in a minute, to its highest of the last
#: `_RECENT_MINUTES`, and is `_MIN_EXCESS_DEX` above its lowest of the last `FLOOR_MINUTES`.
_MIN_STEP_DEX = 0.005
_RECENT_MINUTES = 10
_MIN_EXCESS_DEX = 0.1
FLOOR_MINUTES = 60
_MIN_FLOOR_READINGS = 10


def classify_minutes(series: pd.DataFrame) -> pd.DataFrame:
    """Classify each minute of the validated flux.

    Args:
        series: The columns `observed_at` and `flux`, sorted by time.

    Returns:
        By `observed_at`: `flux`; `previous_flux`, a minute earlier; `is_rising`, at C1 or above;
        `is_case`, which is rising or at M1 or above; and `phase`, which is "rising" at any rate of
        increase to a new maximum, and otherwise "decaying".
    """
    flux = series.set_index("observed_at")["flux"].asfreq("min")
    previous_flux = flux.shift()
    floor = flux.rolling(FLOOR_MINUTES, min_periods=_MIN_FLOOR_READINGS).min()
    is_maximum = flux >= flux.rolling(_RECENT_MINUTES, min_periods=1).max()
    is_rising = (
        is_maximum
        & (flux >= CLASS_FLUX["C"])
        & (flux > 10**_MIN_STEP_DEX * previous_flux)
        & (flux > 10**_MIN_EXCESS_DEX * floor)
    )
    minutes = pd.DataFrame(
        {
            "flux": flux,
            "previous_flux": previous_flux,
            "is_rising": is_rising,
            "is_case": is_rising | (flux >= RECOVERY_FLUX),
            "phase": pd.Categorical.from_codes(is_maximum.astype(np.int8), ["decaying", "rising"]),
        }
    )
    return minutes[flux.notna()]


def assign_flare_groups(times: pd.DatetimeIndex, max_gap: pd.Timedelta) -> np.ndarray:
    """Number the runs of ascending `times` in which each is within `max_gap` of the previous one."""
    return np.cumsum(~(times.to_series().diff() <= max_gap).to_numpy())
