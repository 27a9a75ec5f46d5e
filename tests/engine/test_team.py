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
    cores.record(n_threads, 0.01, 0.01 * cores_given, 0, now=1)
    assert cores.allow(n_threads, now=1) == n_threads
    cores.record(n_threads, 0.09, 0.09 * cores_given, 0, now=1)
    assert cores.allow(n_threads, now=1.1) == expected
    assert cores.allow(n_threads, now=60) == n_threads


def test_threads_that_sleep_at_barriers_are_not_taken_for_starved_ones():
    cores = team._Cores()
    cores.record(2, 0.1, 0.12, sleeps=500, now=1)
    assert cores.allow(2, now=1) == 2


def test_only_a_lasting_shortage_shrinks_a_team_for_long():
    cores, limited = team._Cores(), []
    for now, used in enumerate([0.1, 0.1, 0.1, 0.2, 0.1]):
        cores.record(2, 0.1, used, 0, now=10 * now)
        limited.append(cores.allow(2, now=10 * now + 1) == 1)
    assert limited == [False, False, True, False, False]


def test_a_changing_team_gives_the_same_model(monkeypatch):
    X = np.random.default_rng(0).random((600, 200))
    expected = ExpRBM(n_iter=4, n_threads=1, random_state=0).fit(X).components_
    sizes, asked = cycle([3, 1, 2]), []

    def allow(n_threads, now):
        asked.append(n_threads)
        return next(sizes)

    monkeypatch.setattr(team, "count_threads", lambda requested, work: 3)
    monkeypatch.setattr(team._cores, "allow", allow)
    ExpRBM(n_iter=1, n_threads=3).fit(X)
    assert not asked
    rbm = ExpRBM(n_iter=4, random_state=0).fit(X)
    assert len(asked) > 3
    np.testing.assert_array_equal(rbm.components_, expected)
