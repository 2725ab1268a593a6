"""Simulated SHARP records with plausible keywords."""

import pandas as pd

from flarecast_ops.core.batch import Batch
from flarecast_ops.core.solar import NRT_SERIES

#: The keywords that are sums over the patch, for spots of 300 millionths.
EXTENSIVE_KEYWORDS = {
    "usflux": 2.5e22,
    "area_acr": 1100.0,
    "totusjh": 1700.0,
    "totusjz": 3.5e13,
    "absnjzh": 200.0,
    "savncpp": 8e12,
    "totpot": 3.5e23,
}
PLAUSIBLE_KEYWORDS = EXTENSIVE_KEYWORDS | {
    "r_value": 4.3,
    "meanpot": 7000.0,
    "meanshr": 35.0,
    "shrgt45": 25.0,
    "meangam": 42.0,
    "meangbt": 95.0,
    "meangbz": 98.0,
    "meangbh": 50.0,
    "meanjzd": 0.1,
    "meanjzh": 0.004,
    "meanalp": 0.01,
}


def scale_keywords(factor, keywords=EXTENSIVE_KEYWORDS):
    return {keyword: PLAUSIBLE_KEYWORDS[keyword] * factor for keyword in keywords}


def build_sharp_batch(times, regions="13664", *, series=NRT_SERIES, harpnum=1, **overrides):
    """Return a batch with one record of one patch at each of `times`."""
    keys = {"series": series, "harpnum": harpnum, "noaa_ars": regions, "observed_at": times}
    return Batch("test", sharp=pd.DataFrame(PLAUSIBLE_KEYWORDS | keys | overrides))
