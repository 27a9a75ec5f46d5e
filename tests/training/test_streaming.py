"""Rows that are never held whole: mapped files, and the features of lower layers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_exprbm import DBN, ExpRBM
from sklearn_exprbm._encoding import matrix
from sklearn_exprbm._encoding.matrix import Rows


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_windows(monkeypatch):
    """Shuffle as for a huge file: 64 runs to a window, of 4 rows of 64 columns."""
    monkeypatch.setattr(matrix, "_LARGE_CELLS", 0)
    monkeypatch.setattr(matrix, "_WINDOW_CELLS", 64 * 4 * 64)
    monkeypatch.setattr(matrix, "_RUNS_IN_WINDOW", 64)


def mapped(path, values):
    np.save(path / "rows.npy", values)
    return np.load(path / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_a_mapped_file_is_never_copied_or_masked_whole(tmp_path, dtype):
    block = np.random.default_rng(0).integers(0, 255, (1000, 1000))
    X = mapped(tmp_path, np.tile(block.astype(dtype), (60, 1)))
    assert peak_bytes(lambda: ExpRBM(2, n_iter=1).fit(X)) < 0.7 * X.size


@pytest.mark.parametrize("upper_input", ["means", "samples"])
def test_a_dbn_never_holds_a_layers_activations(upper_input):
    X = np.random.default_rng(0).random((60_000, 2), np.float32) > 0.5
    dbn = DBN([512, 2], rbm=ExpRBM(n_iter=1), upper_input=upper_input, random_state=0)
    assert peak_bytes(lambda: dbn.partial_fit(X)) < 0.4 * len(X) * 512 * 4


@given(n_rows=st.integers(1, 3000), width=st.sampled_from([2**14, 2**17, 2**20]))
def test_any_shuffle_is_a_permutation(n_rows, width):
    rows = Rows.weighted(np.broadcast_to(0, (n_rows, width)), np.arange(n_rows) + 1)
    shuffled = rows.shuffled(np.random.default_rng(0))
    assert_array_equal(np.sort(shuffled.indices), rows.indices)
    assert_array_equal(shuffled.weights, shuffled.indices + 1)


def test_a_huge_file_is_read_a_window_at_a_time_from_all_over():
    rows = Rows.weighted(np.broadcast_to(0, (600_000, 1024)), np.ones(600_000))
    first = rows.shuffled(np.random.default_rng(0)).indices[:60_000]
    assert len(np.unique(first // 64)) < 1100  # of 9,375 runs of 64 rows
    assert np.bincount(first[:1000] // 60_000).min() > 60  # from each tenth


@pytest.mark.usefixtures("small_windows")
def test_windows_suit_sorted_rows_and_storage_changes_nothing(
    tmp_path, digits, monkeypatch
):
    X = digits[np.argsort(digits[:, 20:30].sum(axis=1))]
    template = ExpRBM(hidden_units="bernoulli", n_iter=30, batch_size=20)
    dbn = DBN([16, 8], rbm=template, random_state=0)
    assert dbn.fit(mapped(tmp_path, X)).score(X) == dbn.fit(X).score(X)

    def mean_score():
        seeds = range(6)  # one differs from the next by more than the shuffles do
        return np.mean([dbn.set_params(random_state=s).fit(X).score(X) for s in seeds])

    by_windows = mean_score()
    monkeypatch.undo()
    assert 0 < abs(mean_score() / by_windows - 1) < 0.04
    dbn.set_params(rbm__shuffle=False)
    assert mean_score() < by_windows
