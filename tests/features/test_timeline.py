import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from flarecast_ops.features.timeline import find_latest_indices, offset_times_by_region, take_or_nan

TIME_REGION_PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(13_000, 13_002)))


@given(records=TIME_REGION_PAIRS, queries=TIME_REGION_PAIRS, max_age_seconds=st.integers(0, 10))
def test_latest_record_of_each_region_matches_a_linear_search(records, queries, max_age_seconds):
    def encode_pairs(pairs):
        return offset_times_by_region(*np.array(pairs, dtype=np.int64).reshape(-1, 2).T)

    def search_linearly(query_time, query_region):
        candidates = [
            (time, index)
            for index, (time, region) in enumerate(records)
            if region == query_region and query_time - max_age_seconds <= time <= query_time
        ]
        return max(candidates)[1] if candidates else np.nan

    indices = find_latest_indices(
        encode_pairs(queries), encode_pairs(records), pd.Timedelta(seconds=max_age_seconds)
    )
    expected = [search_linearly(*query) for query in queries]
    np.testing.assert_array_equal(take_or_nan(range(len(records)), indices), expected)
