"""Warnings and refusals that must reach the user once, and before any long work."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_exprbm import ExpRBM, TabularRBM, multiple_impute
from sklearn_exprbm._engine.cpu import memory
from sklearn_exprbm._inference.sampling.sampler import Sampler


def test_an_unseen_validation_label_is_named_once():
    rng = np.random.default_rng(0)
    start = rng.integers(1000, size=100)
    X = pd.DataFrame({"start": start, "end": start + rng.integers(5, size=100)})
    X["site"] = rng.choice(["north", "south"], 100)
    rbm = TabularRBM(8, n_iter=1, constraints=["start <= end"])
    with pytest.warns(UserWarning, match="'west'") as caught:
        rbm.fit(X, X_val=X[:5].assign(site="west"))
    assert any("gap below" in name for name in rbm.visible_names_)
    assert len(caught) == 1


def test_dead_units_are_reported_when_early_stopping_masks_cells(bits):
    X = np.where(np.random.default_rng(0).random(bits.shape) < 0.3, np.nan, bits)[:300]
    rbm = ExpRBM(8, sparsity_target=1e-9, sparsity_cost=1e4, alpha=10.0, n_iter=60)
    rbm.set_params(learning_rate=0.05, n_iter_no_change=60, random_state=0)
    with pytest.warns(ConvergenceWarning, match="dead or saturated"):
        rbm.fit(X)


def test_resolved_params_read_labels_that_were_all_rare():
    X = pd.DataFrame({"size": np.arange(40.0), "remark": None})
    X.loc[[3, 9], "remark"] = ["odd", "new"]
    with pytest.warns(UserWarning, match="remark"):
        rbm = TabularRBM(8, n_iter=2, random_state=0).fit(X)
    with pytest.warns(UserWarning, match="remark"):
        again = clone(rbm).set_params(**rbm.resolved_params_).fit(X)
    assert np.array_equal(again.components_, rbm.components_)


def test_results_beyond_the_memory_are_refused_before_any_work(iris, monkeypatch):
    rbm = TabularRBM(8, n_iter=1).fit(iris)
    monkeypatch.setattr(memory, "_memory_limit", lambda: 10**8)
    monkeypatch.setattr(Sampler, "from_scratch", None)
    monkeypatch.setattr(TabularRBM, "fit", None)
    with pytest.raises(MemoryError, match=r"0\.3 GB"):
        rbm.sample(10**7)  # Each block of these rows would fit.
    with pytest.raises(MemoryError, match="n_imputations"):
        multiple_impute(iris, n_imputations=10**5)
