"""``sample(return_means=True)``."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import binary_rows
from scipy.special import softmax

from sklearn_exprbm import DBN, ExpRBM, TabularRBM


def test_they_are_conditional_means_and_average_to_the_models():
    rbm = ExpRBM(2, hidden_units="bernoulli", n_iter=1).fit(states := binary_rows(3))
    rbm.components_ = np.array([[2.0, -1, 1], [-1, 2, 0.5]])
    means = rbm.sample(20_000, method="exact", burn_in=50, return_means=True)
    possible = rbm.inverse_transform(binary_rows(2))
    assert abs(means[:, None] - possible).max(axis=2).min(axis=1).max() < 1e-5
    expected = softmax(-rbm.free_energy(states)) @ states
    assert_allclose(means.mean(axis=0), expected, atol=0.01)


@pytest.mark.parametrize("upper_input", ["means", "samples"])
def test_a_dbn_gives_grey_pixels(bits, upper_input):
    dbn = DBN([16, 8], rbm=ExpRBM(n_iter=30), upper_input=upper_input)
    dbn.set_params(n_fine_tune_iter=0).fit(bits)  # An autoencoder is not sampled.
    means = dbn.sample(500, burn_in=100, return_means=True)
    assert ((means > 0) & (means < 1)).mean() > 0.9
    assert abs(means.mean(axis=0) - bits.mean(axis=0)).mean() < 0.05


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
def test_given_cells_come_back_in_a_frame_of_floats(kind, library):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, 9, 200) for name in ("rooms", "age")}
    columns |= {"town": rng.choice(["a", "b"], 200), "sold": rng.random(200) > 0.5}
    rbm = kind(4, n_iter=2).fit(library.DataFrame(columns))
    given = {"rooms": 3, "town": "b", "sold": True}
    rows = rbm.sample(5, given=given, burn_in=5, return_means=True)
    assert {name: set(rows[name]) for name in given} == {
        k: {x} for k, x in given.items()
    }
    assert (rows["age"].to_numpy() % 1 > 0).all()


def test_counts_add_up_to_the_total(digits):
    rbm = ExpRBM(4, visible_units="multinomial", n_iter=2).fit(digits)
    means = rbm.sample(3, burn_in=5, total=50, return_means=True)
    assert_allclose(means.sum(axis=1), 50, rtol=1e-5)
