import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.neural_network import BernoulliRBM
from tiny import ENGINE_ROWS

from sklearn_exprbm import ExpRBM, from_bernoulli_rbm, metrics


@pytest.fixture(scope="module")
def old(bits):
    return BernoulliRBM(12, learning_rate=0.05, random_state=0).fit(bits)


@pytest.mark.parametrize("rows", [lambda X: None, np.array, csr_array])
def test_the_model_is_the_same_and_the_old_one_untouched(old, bits, rows):
    before, rbm = pickle.dumps(old), from_bernoulli_rbm(old, rows(bits))
    # Training never lit some columns.
    X = np.random.default_rng(0).random((ENGINE_ROWS, 64))
    assert_allclose(rbm.transform(X), old.transform(X), atol=1e-5)
    assert_allclose(rbm.transform(X[:9]), old.transform(X[:9]), rtol=1e-10)
    assert_array_equal(rbm.components_, old.components_)
    hidden = np.logaddexp(0, bits @ old.components_.T + old.intercept_hidden_)
    assert_allclose(
        rbm.free_energy(bits), -bits @ old.intercept_visible_ - hidden.sum(1)
    )
    assert np.abs(rbm.sample(300, burn_in=100).mean(0) - bits.mean(0)).mean() < 0.15
    score = rbm.score(bits)
    assert rbm.partial_fit(bits).score(bits) == pytest.approx(score, rel=0.1)
    assert pickle.dumps(old) == before


def test_its_score_estimates_our_pseudo_likelihood(old, bits):
    ours = metrics.pseudo_log_likelihood(from_bernoulli_rbm(old), bits).mean()
    assert old.score_samples(np.tile(bits, (50, 1))).mean() == pytest.approx(
        ours, rel=0.05
    )


def test_an_unfitted_one_gives_its_algorithm(old, bits):
    rbm = from_bernoulli_rbm(BernoulliRBM(**old.get_params()))
    assert not hasattr(rbm, "components_")
    expected = from_bernoulli_rbm(old).score(bits)
    assert rbm.fit(bits).score(bits) == pytest.approx(expected, rel=0.1)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("with_rows", [False, True])
def test_names_and_float32_are_kept(bits, with_rows):
    frame = pd.DataFrame(bits[:, 20:24], columns=list("abcd"), dtype=np.float32)
    old = BernoulliRBM(2, n_iter=1).fit(frame)
    rbm = from_bernoulli_rbm(old, frame if with_rows else None)
    assert list(rbm.feature_names_in_) == list(rbm.visible_names_) == list("abcd")
    assert rbm.components_.dtype == np.float32
    assert_allclose(rbm.transform(frame), old.transform(frame), atol=1e-6)
    assert rbm.sample(given={"a": 1}, burn_in=2).shape == (1, 4)


def test_bad_arguments(old, bits):
    with pytest.raises(ValueError, match="a BernoulliRBM"):
        from_bernoulli_rbm(ExpRBM())
    with pytest.raises(ValueError, match="64 features"):
        from_bernoulli_rbm(old, bits[:, 1:])
    with pytest.raises(ValueError, match="other features"):
        from_bernoulli_rbm(old, bits - 0.5)


def test_it_keeps_the_container_and_has_its_own_generator(bits):
    rng = np.random.RandomState(0)
    old = BernoulliRBM(2, n_iter=1, random_state=rng).set_output(transform="pandas")
    before = pickle.dumps(old.fit(bits))
    assert isinstance(from_bernoulli_rbm(old).transform(bits), pd.DataFrame)
    assert pickle.dumps(old) == before
