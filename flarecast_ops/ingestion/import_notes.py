"""Notes on the rows of an import that are stored, but that forecasts or scores do not use."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import (
    LORENTZ_KEYWORDS,
    MAX_SHARP_LONGITUDE,
    REQUIRED_KEYWORDS,
    SHARP_KEYWORDS,
)
from flarecast_ops.core.time import to_utc
from flarecast_ops.core.timeliness import is_late
from flarecast_ops.features.sharp_plausibility import check_plausibility
from flarecast_ops.features.sharp_records import is_on_used_cadence

#: The SQL function `outcome` scores earlier peer forecasts only on the reported flux scale.
_FIRST_TRUE_SCALE_PEER_DAY = to_utc("2020-01-01")


def describe_unused_rows(batch: Batch, flux_scale: str) -> list[str]:
    """Return one note for each reason why rows of `batch` are unused, with their count."""
    notes = []
    if not batch.sharp.empty:
        reasons = _find_unused_sharp_records(batch.sharp)
        notes += _format_notes("SHARP records that the forecast model cannot use", reasons)
    if not batch.peers.empty:
        peers = batch.peers
        reasons = {
            "issued too late": is_late(peers),
            "read too late from a file that SWPC rewrites": is_late(peers, "read_at"),
        }
        notes += _format_notes("forecasts stored as replay, not live", reasons)
        if flux_scale == "true":
            is_old = peers["valid_from"] < _FIRST_TRUE_SCALE_PEER_DAY
            reasons = {"before 2020, which needs the reported flux scale": is_old}
            notes += _format_notes("forecasts that are not scored", reasons)
    return notes


def _find_unused_sharp_records(sharp: pd.DataFrame) -> dict[str, pd.Series]:
    """Return a mask for each reason. The area check needs the summaries, and is not applied."""
    records = sharp.reindex(
        columns=[
            "series",
            "harpnum",
            "observed_at",
            "usable",
            "noaa_ars",
            "lon_fwt",
            *SHARP_KEYWORDS,
        ]
    )
    is_missing = records[list(REQUIRED_KEYWORDS)].isna()
    if is_missing.all(axis=None) and sharp.columns.isin(LORENTZ_KEYWORDS).any():
        return {"Lorentz forces, which only the reference study reads": is_missing.all(axis=1)}
    missing_names = ", ".join(is_missing.columns[is_missing.any()]).upper()
    is_near_limb = records["lon_fwt"].abs() > MAX_SHARP_LONGITUDE
    return {
        f"missing a required keyword ({missing_names})": is_missing.any(axis=1),
        "flagged by QUALITY": records["usable"].eq(False),
        f"over {MAX_SHARP_LONGITUDE}° from the central meridian": is_near_limb,
        "without a NOAA region, unless JSOC's patch table gives one": records["noaa_ars"].isna(),
        "near-real-time, and between whole hours": ~is_on_used_cadence(records),
        "implausible": check_plausibility(records.assign(spot_area=np.nan)).notna(),
    }


def _format_notes(subject: str, masks_by_reason: Mapping[str, pd.Series]) -> list[str]:
    """Count each row under the first reason that applies to it."""
    masks = np.array(list(masks_by_reason.values()), dtype=bool)
    counts = (masks & (masks.cumsum(axis=0) == 1)).sum(axis=1)
    return [
        f"{subject}: {count:,} {reason}"
        for reason, count in zip(masks_by_reason, counts, strict=True)
        if count
    ]
