"""Training options. An experiment passes a modified copy of the defaults."""

from dataclasses import dataclass
from typing import Literal

from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.products import DISK_GRID, REGION_GRID, TargetGrid
from flarecast_ops.features.dataset import FEATURE_GROUPS

RecipeName = Literal["operational", "paper"]


@dataclass(frozen=True)
class BoostingParameters:
    """LightGBM parameters, under LightGBM's names."""

    learning_rate: float = 0.04
    num_leaves: int = 8
    min_data_in_leaf: int = 40
    feature_fraction: float = 0.4
    lambda_l2: float = 10
    max_bin: int = 63


@dataclass(frozen=True)
class TrainingConfig:
    """The options of one training run. They are stored in the column `model.settings`."""

    recipe: RecipeName = "operational"
    region_grid: TargetGrid = REGION_GRID
    disk_grid: TargetGrid = DISK_GRID
    #: L2 penalty on feature weights, in the regions' linear models, the disk model and the flux model.
    ridge: float = 50.0
    disk_ridge: float = 6.0
    flux_ridge: float = 4.0
    #: Boosting rounds of the first stage.
    rounds: int = 70
    boosting: BoostingParameters = BoostingParameters()
    #: Whether to fit the fallback models that are used while the flare catalog is missing.
    without_flares: bool = True
    excluded_features: tuple[str, ...] = ()

    def get_region_features(self, *sources: InputSource) -> list[str]:
        """Return the names of the region features that the model reads from `sources`."""
        return [
            spec.name
            for group in FEATURE_GROUPS
            if group.source in sources
            for spec in group.region_columns
            if spec.is_model_input and spec.name not in self.excluded_features
        ]

    def get_disk_features(self, *sources: InputSource) -> list[str]:
        """Return the names of the disk features that the model reads from `sources`."""
        return [
            spec.name
            for group in FEATURE_GROUPS
            if group.source in sources
            for spec in group.disk_columns
            if spec.is_model_input and spec.name not in self.excluded_features
        ]
