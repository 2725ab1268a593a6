"""The case tables, their column specifications, and the feature groups that populate them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import TargetGrid, Window
from flarecast_ops.core.time import to_epoch_seconds
from flarecast_ops.db.database import Session

LoadedT = TypeVar("LoadedT")


@dataclass(frozen=True)
class Cases:
    """The cases to forecast, as two frames that are sorted by `as_of`.

    Attributes:
        regions: One row for each `as_of` and `noaa_ar`.
        disk: One row for each `as_of`.
        intraday: Only in training cases: full-disk rows every few hours, with the flux features
            and the outcomes.
    """

    regions: pd.DataFrame
    disk: pd.DataFrame
    intraday: pd.DataFrame | None = None

    @cached_property
    def as_of_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.disk["as_of"])

    @cached_property
    def disk_row_indices(self) -> np.ndarray:
        """For each row of `regions`, the index of the `disk` row with the same `as_of`."""
        return np.searchsorted(
            to_epoch_seconds(self.disk["as_of"]), to_epoch_seconds(self.regions["as_of"])
        )

    def select_time_range(self, start: pd.Timestamp | None, end: pd.Timestamp) -> Self:
        """Return the cases with `start <= as_of <= end`. A `start` of None is unbounded."""

        def slice_frame(frame: pd.DataFrame) -> pd.DataFrame:
            start_index = 0 if start is None else frame["as_of"].searchsorted(start)
            end_index = frame["as_of"].searchsorted(end, side="right")
            return frame.iloc[start_index:end_index].reset_index(drop=True)

        intraday = None if self.intraday is None else slice_frame(self.intraday)
        return type(self)(slice_frame(self.regions), slice_frame(self.disk), intraday)

    def with_columns(self, regions: pd.DataFrame, disk: pd.DataFrame) -> Self:
        """Return a copy with the columns of `regions` and `disk` appended, aligned by index."""
        return type(self)(
            pd.concat([self.regions, regions], axis=1), pd.concat([self.disk, disk], axis=1)
        )

    def broadcast_to_regions(self, disk_values: pd.DataFrame) -> pd.DataFrame:
        """Repeat each row of `disk_values` for every region row with the same `as_of`."""
        return disk_values.iloc[self.disk_row_indices].set_axis(self.regions.index)


@dataclass(frozen=True)
class FeatureSpec:
    """The specification of one column of the cases, as the feature dictionary lists it."""

    name: str
    description: str
    unit: str = ""
    #: The driver that receives this feature's contribution when a region's forecast is explained.
    driver: str | None = None
    #: Whether the operational model reads this column.
    is_model_input: bool = False


def define_model_feature(
    name: str, driver: str | None, description: str, unit: str = ""
) -> FeatureSpec:
    """Return the specification of a column that the operational model reads."""
    return FeatureSpec(name, description, unit, driver, is_model_input=True)


@dataclass(frozen=True)
class FeatureGroup(Generic[LoadedT]):
    """The features that derive from one input source, and the functions that compute them."""

    source: InputSource
    #: Loads the observations for all of the cases. They may be later than a case's `as_of`.
    load: Callable[[Session, Cases], LoadedT]
    #: Adds the group's columns, using only the observations available at each `as_of`.
    add_features: Callable[[Cases, LoadedT], Cases]
    region_columns: Sequence[FeatureSpec]
    disk_columns: Sequence[FeatureSpec]
    #: Returns, for each `as_of`, a notice if the input was missing or stale, and otherwise None.
    build_notices: Callable[[Cases], Sequence[str | None]]


def build_no_notices(cases: Cases) -> list[None]:
    """Return no notices, for an input that adds little skill. `inputs` records its absence."""
    return [None] * len(cases.disk)


def get_float_array(frame: pd.DataFrame, column: str) -> FloatArray:
    """Return a column as a NumPy array, whose arithmetic is much faster on small frames."""
    return frame[column].to_numpy(float)


def has_inputs(frame: pd.DataFrame, *sources: InputSource) -> np.ndarray:
    """Return a mask of the rows that have all of `sources`.

    Each feature group has a column `<source>_age_hours`, which is NaN where its input is missing.
    """
    mask = np.ones(len(frame), dtype=bool)
    for source in sources:
        mask &= pd.notna(frame[f"{source}_age_hours"].array)
    return mask


def get_peak_column_name(window: Window) -> str:
    """Return the name of the column with the peak flux in `window`: 0 if no flare, NaN if unknown."""
    return f"peak_next_{window.name}"


def compute_exceedance(
    peaks: pd.DataFrame | pd.Series, threshold_fluxes: Sequence[float]
) -> FloatArray:
    """Return 1 where a peak reaches a threshold, 0 where it does not, and NaN where it is NaN.

    The result has the shape of `peaks`, plus a last axis for `threshold_fluxes`.
    """
    values = peaks.to_numpy(float)[..., None]
    return np.where(np.isnan(values), np.nan, values >= np.array(threshold_fluxes))


def compute_labels(frame: pd.DataFrame, grid: TargetGrid) -> FloatArray:
    """Return the labels in the layout of the probabilities: (row, threshold, window)."""
    peaks = frame[[get_peak_column_name(window) for window in grid.windows]]
    return compute_exceedance(peaks, grid.fluxes).transpose(0, 2, 1)
