"""Couplings, against the exact ones of tiny models."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tiny import states, tiny_rbm

from sklearn_exprbm import DBN, ExpRBM, TabularRBM
from sklearn_exprbm.inspection import couplings
from sklearn_exprbm.plotting import CouplingDisplay


def exact_blocks(rbm, levels):
    """Give the pair terms of the log-probability's analysis of variance."""
    every = np.array(list(itertools.product(*levels)))
    log_p = -rbm.free_energy(every).reshape(list(map(len, levels)))
    blocks = {}
    for i, j in itertools.combinations(range(len(levels)), 2):
        table = log_p.mean(axis=tuple({*range(len(levels))} - {i, j}))
        table -= table.mean(axis=0)
        blocks[i, j] = table - table.mean(axis=1, keepdims=True)
    return every, blocks


@pytest.mark.parametrize(
    ("hidden", "error"), [("gaussian", 1e-9), ("bernoulli", 0.02), ("softplus", 0.02)]
)
def test_bits(hidden, error):
    rbm = tiny_rbm("bernoulli", hidden, scale=0.4)
    exact = np.zeros((5, 5))
    for (i, j), block in exact_blocks(rbm, [[0.0, 1.0]] * 5)[1].items():
        exact[i, j] = exact[j, i] = 4 * block[1, 1]
    found = couplings(rbm, states("bernoulli", 5), signed=True)
    assert abs(found - exact).max() <= error * abs(exact).max()
    assert_allclose(couplings(rbm, states("bernoulli", 5)), abs(found))


@pytest.mark.parametrize(("hidden", "error"), [("gaussian", 1e-9), ("drelu", 0.1)])
def test_letters(hidden, error):
    rng, levels = (
        np.random.default_rng(0),
        list(map(list, ["AB", "ACGT", "XYZ", "UVW"])),
    )
    X = np.transpose([rng.choice(own, 100) for own in levels])
    rbm = ExpRBM(3, hidden_units=hidden, n_iter=1).fit(X)
    rbm.components_ = rng.normal(0, 0.3, rbm.components_.shape)
    rbm.hidden_shapes_ = rbm.hidden_shapes_ * 0 + ([1, 3, 1, -1] if error > 0.01 else 0)
    (every, blocks), exact = exact_blocks(rbm, levels), np.zeros((4, 4))
    for (i, j), block in blocks.items():
        exact[i, j] = exact[j, i] = np.linalg.norm(block)
    assert_allclose(couplings(rbm, every, average_product=False), exact, rtol=error)
    means = exact.sum(axis=0) / 3
    corrected = (exact - np.outer(means, means) / means.mean()) * (1 - np.eye(4))
    assert_allclose(couplings(rbm, every), corrected, atol=error * exact.max())


def test_two_gaussian_layers_give_the_precision_in_deviations():
    rbm = tiny_rbm("gaussian", "gaussian", scale=0.2)
    X = np.random.default_rng(0).normal(size=(200, 5))
    rbm.fit(X * [1, 10, 1e3, 1e-3, 5])
    steps = np.diag(X.std(axis=0) * [1, 10, 1e3, 1e-3, 5])
    single = rbm.free_energy(steps) - rbm.free_energy(steps * 0)
    both = [
        rbm.free_energy(steps + step) - rbm.free_energy(steps * 0) for step in steps
    ]
    exact = (single + single[:, None] - both) * (1 - np.eye(5))
    assert_allclose(couplings(rbm, X, signed=True), exact, atol=1e-8)


@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
def test_a_chain_has_no_coupling_between_its_ends(kind):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    frame = pd.DataFrame({"a": 1e3 * a, "b": a + b, "c": a + b + c})
    frame["d"] = np.where(d > 0, "up", "down")
    found = couplings(kind(16, n_iter=40, random_state=0).fit(frame), frame)
    assert min(found[0, 1], found[1, 2]) > 2 * max(found[0, 2], *found[3])


def test_the_map(bits):
    frame = pd.DataFrame(bits[:, 20:24], columns=list("wxyz"))
    rbm = ExpRBM(3, n_iter=3).fit(frame)
    display = CouplingDisplay.from_estimator(rbm, frame, signed=True)
    assert_array_equal(display.image_.get_array(), couplings(rbm, frame, signed=True))
    assert [tick.get_text() for tick in display.ax_.get_yticklabels()] == list("wxyz")
    assert display.image_.norm(0) == 0.5
    plt.close(display.figure_)


def test_a_dbn_is_refused_with_the_cure(bits):
    with pytest.raises(ValueError, match=r"rbms_\[0\]"):
        couplings(DBN([2], rbm=ExpRBM(n_iter=1), n_fine_tune_iter=0).fit(bits), bits)
