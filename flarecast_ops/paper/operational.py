"""The service's operational method, trained and tested on the paper's samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from flarecast_ops.core.arrays import FloatArray
from flarecast_ops.core.forecast_run import InputSource
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.core.time import DAY
from flarecast_ops.db.database import Session
from flarecast_ops.features.activity import (
    ACTIVITY_LOOKBACK,
    SHARED_ACTIVITY_COLUMNS,
    compute_region_activity,
)
from flarecast_ops.features.dataset import load_cases
from flarecast_ops.features.history_table import HISTORY_COVERAGE_KINDS
from flarecast_ops.features.repository import load_classified_flares
from flarecast_ops.features.sharp import compute_sharp_features
from flarecast_ops.models.config import TrainingConfig
from flarecast_ops.models.numerics import fit_offset_logistic
from flarecast_ops.models.staged import StagedClassifier
from flarecast_ops.models.warning_thresholds import find_best_probability_threshold
from flarecast_ops.observations.repository import get_coverage
from flarecast_ops.paper.samples import DATASETS, PaperSamples


def load_operational_features(session: Session, samples: PaperSamples) -> pd.DataFrame:
    """Compute the operational features of each sample.

    They come from its patch's flares, its SHARP record, and its largest listed region at 00:00.
    """
    rows = samples.rows[["harpnum", "as_of"]]
    patch_days = samples.patch_regions.assign(
        as_of=samples.patch_regions["as_of"].dt.floor("D")
    ).drop_duplicates()
    daily_regions = load_cases(session, pd.DatetimeIndex(patch_days["as_of"].unique())).regions
    largest_regions = patch_days.merge(daily_regions, on=["as_of", "noaa_ar"]).sort_values(
        "area", kind="stable"
    )
    largest_regions = largest_regions.drop_duplicates(["as_of", "harpnum"], keep="last")
    sunspot_features = rows.assign(as_of=rows["as_of"].dt.floor("D")).merge(
        largest_regions, how="left"
    )
    shared_columns = [column.name for column in SHARED_ACTIVITY_COLUMNS]
    sunspot_features = sunspot_features[
        [*TrainingConfig().get_region_features(InputSource.SUMMARY), *shared_columns]
    ]

    flares = load_classified_flares(
        session, rows["as_of"].min() - ACTIVITY_LOOKBACK - DAY, rows["as_of"].max()
    )
    patch_flares = flares.merge(samples.patch_regions[["harpnum", "noaa_ar"]].drop_duplicates())
    activity = compute_region_activity(
        rows.rename(columns={"harpnum": "noaa_ar"}),
        patch_flares.assign(noaa_ar=patch_flares["harpnum"]),
        get_coverage(session, *HISTORY_COVERAGE_KINDS),
    )
    previous_day = pd.merge_asof(
        rows.assign(as_of=rows["as_of"] - DAY),
        samples.rows[["harpnum", "as_of", "usflux", "totusjh"]],
        on="as_of",
        by="harpnum",
        tolerance=DAY,
    )[["usflux", "totusjh"]].add_prefix("earlier_")
    records = samples.rows.join(previous_day).assign(share_of_patch=1.0, sharp_age_hours=0.0)
    return pd.concat([records, compute_sharp_features(records), sunspot_features, activity], axis=1)


def fit_operational_model(rows: pd.DataFrame) -> pd.DataFrame:
    """Fit on the training partition, and return the log-odds of ≥C and ≥M for every sample."""
    training = rows[rows["partition"] == "training"].dropna(subset="peak_next_24h")
    # A patch's samples within one day are near-duplicates, so regularization scales with their count.
    samples_per_day = round(
        training.groupby(["harpnum", training["as_of"].dt.floor("D")]).size().mean()
    )
    defaults = TrainingConfig()
    boosting = replace(
        defaults.boosting,
        min_data_in_leaf=defaults.boosting.min_data_in_leaf * samples_per_day,
        lambda_l2=defaults.boosting.lambda_l2 * samples_per_day,
    )
    config = replace(defaults, ridge=defaults.ridge * samples_per_day, boosting=boosting)
    learner = StagedClassifier.fit(training, config, [InputSource.SUMMARY, InputSource.FLARES])
    log_odds = learner.predict_log_odds(rows, [CLASS_FLUX["C"], CLASS_FLUX["M"]])
    return pd.DataFrame(log_odds, index=rows.index, columns=["C", "M"])


def calibrate_operational_model(
    samples: PaperSamples, dataset: str, log_odds: pd.DataFrame
) -> tuple[FloatArray, float]:
    """Calibrate on the validation partition, and return the test probabilities and decision threshold."""
    _, validation, test = samples.split_dataset(dataset)
    threshold, peak_column = DATASETS[dataset]

    def build_design_matrix(partition: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        raw_log_odds = log_odds.loc[partition.index, threshold].to_numpy()
        log_window_ratio = np.log(partition["window_hours"] / 24) * (
            peak_column == "peak_in_window"
        )
        design = np.c_[raw_log_odds, np.ones(len(partition)), log_window_ratio]
        return design, raw_log_odds + log_window_ratio.to_numpy()

    events = validation["event"].to_numpy(float)
    design, offset = build_design_matrix(validation)
    weights = fit_offset_logistic(design, events, offset, 10)
    decision_threshold = find_best_probability_threshold(
        expit(design @ weights + offset), events, "tss"
    )
    design, offset = build_design_matrix(test)
    return expit(design @ weights + offset), decision_threshold
