"""Telling samples from real rows, and from copies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sklearn_exprbm.metrics import copying_score, detection_score


def table(seed, n=900):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    days = pd.Timestamp(2021, 1, 1) + pd.to_timedelta(rng.integers(999, size=n), "D")
    zones = rng.integers(300, size=n).astype(str)
    return pd.DataFrame(
        {
            "x": x,
            "sign": np.where(x > 0, "+", "-"),
            "day": days,
            "zone": zones,
            "none": np.nan,
        }
    )


def test_detection_is_near_the_best_possible_auc():
    real, other = table(0), table(1)
    assert detection_score(real, other) == pytest.approx(0.5, abs=0.05)
    shifted = detection_score(real[["x"]], other[["x"]] + 2)
    assert shifted == pytest.approx(stats.norm.cdf(2 / np.sqrt(2)), abs=0.04)
    assert detection_score(real, other.assign(sign=table(2)["sign"])) > 0.68  # of 0.75
    assert detection_score(real, other.assign(none=1.0)) == 1


def test_copying_rises_with_the_share_of_copies():
    train, held_out, fresh = map(table, range(3))
    half = pd.concat([train[:450], fresh[:450]])
    scores = [copying_score(train, held_out, x) for x in (fresh, half, train, held_out)]
    assert scores == pytest.approx([0.5, 0.75, 1, 0], abs=0.05)
    assert copying_score(train, held_out[:300], fresh) == pytest.approx(0.5, abs=0.06)
    assert copying_score(train, train, fresh) == 0.5


def test_tables_must_match():
    with pytest.raises(ValueError, match="In samples: The feature names should match"):
        detection_score(table(0), table(1).drop(columns="x"))
    with pytest.raises(ValueError, match="at least 6 rows"):
        detection_score(table(0), table(1, 3))


@pytest.mark.parametrize("n_rows", [6, 29])
def test_small_tables_can_be_told_apart(n_rows):
    real = np.random.default_rng(0).normal(size=(n_rows, 2))
    assert detection_score(real, real + 100) > 0.95


def test_only_the_differences_show_a_broken_order():
    rng = np.random.default_rng(0)
    start, length = rng.uniform(0, 1000, (2, 600)), rng.exponential(1, (2, 600))
    real = np.c_[start[0], start[0] + length[0]]
    samples = np.c_[start[1], start[1] + length[1] - 1]
    assert detection_score(real, samples) > 0.75
    assert detection_score(real, samples, differences=False) < 0.6
