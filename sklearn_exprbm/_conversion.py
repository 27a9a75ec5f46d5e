"""From scikit-learn's ``BernoulliRBM``."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.neural_network import BernoulliRBM
from sklearn.utils.validation import validate_data

from . import _validation as valid
from ._attributes import Attributes, Start
from ._encoding import Rows, as_dense
from ._encoding.column_units import ROUNDING
from ._fitting import Call
from ._rates import Rates
from ._rbm import ExpRBM
from ._typing import Array, MatrixLike

_RATES_ROWS = 5000
_DREAMED_ROWS, _DREAM_STEPS = 1000, 20
_BERNOULLI_RBM = valid.Rule("a BernoulliRBM", lambda x: isinstance(x, BernoulliRBM))


def from_bernoulli_rbm(rbm: BernoulliRBM, X: MatrixLike | None = None) -> ExpRBM:
    """Make an ``ExpRBM`` with the algorithm and the weights of a ``BernoulliRBM``.

    On values from 0 to 1, ``transform`` gives the same features. It clips others, so a
    model that was trained on them cannot be converted. ``score_samples`` differs: here
    it is minus the reconstruction error, and the pseudo-likelihood is
    :func:`~sklearn_exprbm.metrics.pseudo_log_likelihood`.

    Parameters
    ----------
    rbm : BernoulliRBM
        It is not changed. If it is not fitted, only its settings are carried over.
    X : {array-like, sparse matrix, DataFrame} or None, default=None
        Its training rows, or some of them. ``sample`` and the likelihoods start from
        their statistics. None takes rows from the model's own chains, with which the
        samples are less like the data.

    Returns
    -------
    converted : ExpRBM
        It can go on training, by ``partial_fit`` or with ``warm_start=True``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.neural_network import BernoulliRBM
    >>> from sklearn_exprbm import from_bernoulli_rbm
    >>> X = load_digits().data / 16
    >>> old = BernoulliRBM(16, n_iter=2).fit(X)
    >>> np.allclose(from_bernoulli_rbm(old, X).transform(X), old.transform(X))
    True
    """
    valid.check("rbm", rbm, _BERNOULLI_RBM)
    converted = ExpRBM(
        **deepcopy(rbm.get_params()),  # a generator must not be shared
        hidden_units="bernoulli",
        visible_units="bernoulli",
        sample_fractions=False,
        algorithm="pcd",
        solver="sgd",
        momentum=0.0,
        learning_rate_schedule="constant",
        center=False,
        init_scale=0.0173,  # the deviation of its first weights is 0.01
    )
    if container := getattr(rbm, "_sklearn_output_config", {}).get("transform"):
        converted.set_output(transform=container)
    if hasattr(rbm, "components_"):
        _take_weights(converted, rbm, X)
    return converted


def _take_weights(converted: ExpRBM, rbm: BernoulliRBM, X: MatrixLike | None) -> None:
    attributes = Attributes(
        rbm.components_.copy(),
        rbm.intercept_hidden_.copy(),
        rbm.intercept_visible_.copy(),
        np.ones_like(rbm.intercept_visible_),
    )
    converted.n_components = len(rbm.components_)
    if X is None:
        X = _dream(rbm)
    else:
        _check_rows(rbm, X)
    converted._fit(
        X, None, Call(trains=False), Start(attributes, rbm.h_samples_.mean(axis=0))
    )

    # The rows may never light a column, but its weights must stay all the same.
    statistics, ones = converted._encoder().statistics, np.ones(rbm.n_features_in_)
    converted._statistics = vars(replace(statistics, minimum=0 * ones, maximum=ones))
    converted._memory |= {"unlinked": {}, "chains": rbm.h_samples_.astype(np.float32)}
    converted._set_attributes(attributes)

    matrix = converted._read(X)
    rows = Rows.weighted(matrix, np.ones(matrix.shape[0]))
    some = rows.some(_RATES_ROWS, np.random.default_rng(0))
    v = as_dense(some.read()).astype(np.float32)
    h = converted._inference().transform(v)
    converted._rates = vars(Rates(v.mean(axis=0), h.mean(axis=0), v.T @ h / len(v)))
    converted._take_columns_from(rbm)
    if hasattr(rbm, "feature_names_in_"):
        converted.visible_names_ = rbm.feature_names_in_
        converted._columns |= {"names": rbm.feature_names_in_.tolist()}


def _check_rows(rbm: BernoulliRBM, X: MatrixLike) -> None:
    rows = validate_data(rbm, X, reset=False, accept_sparse="csr")
    low, high = rows.min(), rows.max()
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise ValueError(
            f"X runs from {low:g} to {high:g}, but Bernoulli units take values from 0 "
            "to 1, so the converted model would give other features. Fit a new ExpRBM, "
            "which takes any numbers."
        )


def _dream(rbm: BernoulliRBM) -> Array:
    """Draw rows from the persistent chains, and leave the model's generator alone."""
    rng = np.random.default_rng(0)
    h = np.resize(rbm.h_samples_, (_DREAMED_ROWS, len(rbm.components_)))
    for _ in range(_DREAM_STEPS):
        v = rng.binomial(1, expit(h @ rbm.components_ + rbm.intercept_visible_))
        h = rng.binomial(1, expit(v @ rbm.components_.T + rbm.intercept_hidden_))
    return v
