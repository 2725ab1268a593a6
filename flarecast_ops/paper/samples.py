"""The paper's samples: one for each definitive patch and hour, with its labels and partition."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import ALL_KEYWORDS, CLASS_FLUX
from flarecast_ops.core.time import DAY, HOUR, to_utc
from flarecast_ops.db.database import Session
from flarecast_ops.errors import UsageError
from flarecast_ops.features.flare_history import HISTORY_FEATURES
from flarecast_ops.features.repository import (
    load_classified_flares,
    load_hourly_patches,
    load_window_peaks,
)

#: Each data set's threshold, and the column with the maximum peak flux in its window.
DATASETS = {
    "C24": ("C", "peak_next_24h"),
    "Cvar": ("C", "peak_in_window"),
    "M24": ("M", "large_peak_next_24h"),
}
PARTITIONS = ("training", "validation", "test")
_PERIOD_COUNT = 12
#: A keyword is used if it is non-null in at least this fraction of each partition.
_MIN_PRESENT_FRACTION = 0.9


@dataclass(frozen=True)
class SplitDates:
    """The first day of each partition, and the exclusive end of the test partition."""

    training: pd.Timestamp = to_utc("2012-01-01")
    validation: pd.Timestamp = to_utc("2015-01-01")
    test: pd.Timestamp = to_utc("2017-01-01")
    end: pd.Timestamp = to_utc("2021-01-01")


class Partitions(NamedTuple):
    training: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame


@dataclass(frozen=True)
class PaperSamples:
    #: Columns: `harpnum`, `as_of`, `partition`, `window_hours`, the features and the peak fluxes.
    rows: pd.DataFrame
    #: The regions of each sample. Columns: `harpnum`, `as_of` and `noaa_ar`.
    patch_regions: pd.DataFrame
    keywords: list[str]
    #: The length of the varying window in each period. Columns: `start`, `end` and `hours`.
    periods: pd.DataFrame

    @property
    def features(self) -> list[str]:
        return [*self.keywords, *HISTORY_FEATURES]

    def split_dataset(self, dataset: str) -> Partitions:
        """Partition the samples that have a label in `dataset`, and add it as the column `event`."""
        threshold, peak_column = DATASETS[dataset]
        rows = self.rows.dropna(subset=peak_column)
        rows = rows.assign(event=rows[peak_column] >= CLASS_FLUX[threshold])
        return Partitions(*(rows[rows["partition"] == partition] for partition in PARTITIONS))


def load_samples(session: Session, split: SplitDates) -> PaperSamples:
    """Load the samples that have complete features, and a label in any data set.

    Raises:
        UsageError: The dates of `split` are out of order, or a partition has no samples.
    """
    if not split.training < split.validation < split.test < split.end:
        raise UsageError(
            "The dates of the split must be in order: training, validation, test, end."
        )
    region_rows = load_hourly_patches(session, split.training, split.end, HISTORY_FEATURES)
    periods = _load_window_periods(session, split)
    period_index = periods["start"].searchsorted(region_rows["as_of"], side="right") - 1
    region_rows["window_hours"] = periods["hours"].to_numpy()[period_index]
    peak_columns = [peak_column for _, peak_column in DATASETS.values()]
    for threshold, peak_column in DATASETS.values():
        hours = region_rows["window_hours"].to_numpy() if peak_column == "peak_in_window" else 24
        region_rows[peak_column] = load_window_peaks(
            session, region_rows["as_of"], hours, region_rows["noaa_ar"], CLASS_FLUX[threshold]
        )

    # A patch's history features are aggregated over its regions.
    patches = region_rows.astype(dict.fromkeys(HISTORY_FEATURES, float)).groupby(
        ["as_of", "harpnum"]
    )
    max_columns = ["xmax1d", *peak_columns]
    sum_columns = [name for name in HISTORY_FEATURES if name not in max_columns]
    rows = pd.concat(
        [
            patches[[*ALL_KEYWORDS, "window_hours"]].first(),
            patches[sum_columns].sum(skipna=False),
            patches[max_columns].max(skipna=False),
        ],
        axis=1,
    ).reset_index()
    rows["partition"] = _assign_partitions(rows["as_of"], split)
    rows = rows.dropna(subset=["partition", *HISTORY_FEATURES])
    rows = rows.dropna(subset=peak_columns, how="all")
    for partition in PARTITIONS:
        if not (rows["partition"] == partition).any():
            raise UsageError(
                f"There are no {partition} samples: definitive SHARP records with a flare catalog that "
                f"covers them, from {getattr(split, partition):%Y-%m-%d}. Import some, or move the split."
            )
    present_fraction = rows[list(ALL_KEYWORDS)].notna().groupby(rows["partition"]).mean().min()
    keywords = present_fraction.index[present_fraction >= _MIN_PRESENT_FRACTION].tolist()
    rows = rows.dropna(subset=keywords).reset_index(drop=True)
    return PaperSamples(rows, region_rows[["harpnum", "as_of", "noaa_ar"]], keywords, periods)


def _assign_partitions(as_of: pd.Series, split: SplitDates) -> pd.Series:
    """Return each sample's partition, or null if its window overlaps the next partition."""
    boundaries = (split.training, split.validation, split.test, split.end + DAY - HOUR)
    masks = [as_of.between(start, end - DAY) for start, end in itertools.pairwise(boundaries)]
    return pd.Series(np.select(masks, PARTITIONS, ""), index=as_of.index).replace("", np.nan)


def _load_window_periods(session: Session, split: SplitDates) -> pd.DataFrame:
    """Divide the date range into twelve periods of equal ≥C flare count, each with a window length.

    The lengths are log-spaced, from 6 h at the highest flare rate to 24 h at the lowest.
    """
    flares = load_classified_flares(session, split.training, split.end)
    onsets = flares.loc[flares["peak_flux"] >= CLASS_FLUX["C"], "onset"]
    if len(onsets) < _PERIOD_COUNT:
        raise UsageError(
            f"There are only {len(onsets)} ≥C flares from {split.training:%Y-%m-%d} to "
            f"{split.end:%Y-%m-%d}. Import a flare catalog, or move the split."
        )
    boundaries = onsets.quantile(np.arange(1, _PERIOD_COUNT) / _PERIOD_COUNT).tolist()
    periods = pd.DataFrame(
        {"start": [split.training, *boundaries], "end": [*boundaries, split.end]}
    )
    rank = (periods["end"] - periods["start"]).rank(method="first").to_numpy(int) - 1
    return periods.assign(hours=np.geomspace(6, 24, _PERIOD_COUNT).round().astype(int)[rank])
