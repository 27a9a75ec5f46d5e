"""Fewer threads while the cores are busy. The clocks are fake, so nothing is timed."""

from itertools import cycle

import numpy as np
import pytest

from sklearn_exprbm import ExpRBM
from sklearn_exprbm._engine.cpu import team


@pytest.mark.parametrize(
    ("n_threads", "cores_given", "expected"),
    [(2, 2, 2), (2, 1.8, 2), (2, 1.4, 1), (8, 7.5, 8), (8, 4.1, 4), (4, 0.2, 1)],
)
def test_a_team_shrinks_to_its_cores_for_a_while(n_threads, cores_given, expected):
    cores = team._Cores()
    cores.record(n_threads, 0.01, 0.01 * cores_given, now=1)
    assert cores.allow(n_threads, now=1) == n_threads
    cores.record(n_threads, 0.09, 0.09 * cores_given, now=1)
    assert cores.allow(n_threads, now=2) == expected
    assert cores.allow(n_threads, now=60) == n_threads


def test_a_changing_team_gives_the_same_model(monkeypatch):
    X = np.random.default_rng(0).random((600, 200))
    expected = ExpRBM(n_iter=4, n_threads=1, random_state=0).fit(X).components_
    sizes, asked = cycle([3, 1, 2]), []

    def allow(n_threads, now):
        asked.append(n_threads)
        return next(sizes)

    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setattr(team, "count_threads", lambda requested, work: 3)
    monkeypatch.setattr(team._cores, "allow", allow)
    ExpRBM(n_iter=1, n_threads=3).fit(X)
    assert not asked
    rbm = ExpRBM(n_iter=4, random_state=0).fit(X)
    assert len(asked) > 3
    np.testing.assert_array_equal(rbm.components_, expected)
