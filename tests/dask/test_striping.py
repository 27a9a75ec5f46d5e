"""Dealing rows into shards. Hypothesis objects to a live cluster's use of `random`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_exprbm.dask._shards import Striping


@given(
    st.lists(st.integers(1, 90), min_size=1, max_size=6),
    st.integers(1, 9),
    st.booleans(),
)
def test_striping_gives_every_row_to_one_of_near_equal_shards(sizes, n_shards, shuffle):
    n_rows, starts = sum(sizes), np.cumsum([0, *sizes])
    n_shards = min(n_shards, n_rows)
    striping = Striping.of(n_rows, n_shards, 0 if shuffle else None)
    shards = [[] for _ in range(n_shards)]
    for number, block in enumerate(np.split(np.arange(n_rows), starts[1:-1])):
        for shard, spans in striping.spans(*starts[number : number + 2]).items():
            shards[shard].extend(striping.draw(number, spans, block))
    assert sorted(np.concatenate(shards)) == list(range(n_rows))
    assert np.ptp([len(shard) for shard in shards]) <= 1
