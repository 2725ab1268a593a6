"""Measure the share of SHARP records that is implausible, and how the two series differ.

Usage: python -m benchmarks.sharp_quality DATA_DIRECTORY

The directory has `archive/`, `nrt_week/` and `more_sharp/`. No database is needed.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from flarecast_ops.core.solar import MAX_SHARP_LONGITUDE, SHARP_KEYWORDS
from flarecast_ops.core.time import HOUR, get_current_time
from flarecast_ops.features.sharp_records import check_sharp_records
from flarecast_ops.sources.parsers.files import parse_file
from flarecast_ops.sources.parsers.tables import ImportOptions

_COMPARED_KEYWORDS = (
    "usflux", "totusjz", "absnjzh", "savncpp", "totpot", "r_value", "meanshr", "meangbt", "meangbz",
)  # fmt: skip


def read_frames(paths: Iterable[Path], attribute: str) -> pd.DataFrame:
    options = ImportOptions(get_current_time())
    batches = [batch for path in paths for batch in parse_file(path, options)]
    return pd.concat([getattr(batch, attribute) for batch in batches], ignore_index=True)


def read_sharp_records(paths: Iterable[Path]) -> pd.DataFrame:
    """Return one row for each usable record and each region that it lists."""
    columns = ["series", "harpnum", "observed_at", "noaa_ars", "usable", "lon_fwt", *SHARP_KEYWORDS]
    sharp = read_frames(paths, "sharp").reindex(columns=columns).dropna(subset="noaa_ars")
    sharp = sharp[sharp["usable"].ne(False) & ~(sharp["lon_fwt"].abs() > MAX_SHARP_LONGITUDE)]
    sharp = sharp.drop_duplicates(["harpnum", "observed_at"])
    sharp = sharp.assign(noaa_ar=sharp["noaa_ars"].str.split(","))
    return sharp.explode("noaa_ar", ignore_index=True).astype({"noaa_ar": int})


def count_rejections(sharp: pd.DataFrame, region_days: pd.DataFrame) -> dict[str, object]:
    records = check_sharp_records(sharp, region_days).drop_duplicates(["harpnum", "observed_at"])
    return {
        "records": len(records),
        "rejected": f"{records['rejection'].notna().mean():.2%}",
        **records["rejection"].value_counts().to_dict(),
    }


def compare_series(nrt: pd.DataFrame, definitive: pd.DataFrame) -> pd.DataFrame:
    """Compare the records of single-region patches that are at most an hour apart."""
    nrt, definitive = (
        sharp[~sharp["noaa_ars"].str.contains(",")].sort_values("observed_at")
        for sharp in (nrt, definitive)
    )
    pairs = pd.merge_asof(
        nrt,
        definitive,
        on="observed_at",
        by="noaa_ar",
        direction="nearest",
        tolerance=HOUR,
        suffixes=("", "_definitive"),
    )
    rows = {}
    for keyword in _COMPARED_KEYWORDS:
        values = pairs[[keyword, f"{keyword}_definitive"]]
        values = values[(values > 0).all(axis=1)]
        ratios = values.iloc[:, 0] / values.iloc[:, 1]
        rows[keyword.upper()] = {
            "pairs": len(values),
            **dict(
                zip(("p10", "median", "p90"), np.quantile(ratios, [0.1, 0.5, 0.9]), strict=True)
            ),
            "rank correlation": values.corr("spearman").iloc[0, 1],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    directory = parser.parse_args().data_directory
    region_days = read_frames(
        [directory / name / "regions.csv" for name in ("archive", "nrt_week")], "regions"
    )
    nrt = read_sharp_records([directory / "more_sharp/sharp_nrt_daily.csv.gz"])
    datasets = {
        "definitive archive": read_sharp_records(sorted(directory.glob("archive/sharp/*"))),
        "near-real-time, daily": nrt,
        "near-real-time, one week": read_sharp_records([directory / "nrt_week/sharp_nrt.csv.gz"]),
    }
    counts = {name: count_rejections(sharp, region_days) for name, sharp in datasets.items()}
    print("Implausible records\n", pd.DataFrame(counts).fillna(0).to_string(), sep="")
    definitive = read_sharp_records([directory / "more_sharp/definitive_96min.csv.gz"])
    comparison = compare_series(nrt, definitive).round(2).to_string()
    print("\nNear-real-time divided by definitive\n", comparison, sep="")


if __name__ == "__main__":
    main()
