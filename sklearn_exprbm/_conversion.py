"""From scikit-learn's ``BernoulliRBM``."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.neural_network import BernoulliRBM
from sklearn.utils.validation import validate_data

from ._base import validation as valid
from ._base.estimator import column_attributes
from ._encoding.encoder import Encoder
from ._encoding.frames import library_of
from ._encoding.matrix import as_dense
from ._inference.fitted import Parameters, State
from ._inference.passes import Inference
from ._rbm import ExpRBM
from ._training.layers import ROUNDING
from ._training.usual_rows import measure_usual_rows
from ._utils import rules
from ._utils.callbacks import Attributes, assign
from ._utils.typing import Array, MatrixLike

_STATISTICS_ROWS = 5000
_DREAMED_ROWS, _DREAM_STEPS = 1000, 20
_BERNOULLI_RBM = rules.Rule("a BernoulliRBM", lambda x: isinstance(x, BernoulliRBM))


def from_bernoulli_rbm(rbm: BernoulliRBM, X: MatrixLike | None = None) -> ExpRBM:
    """Make an ``ExpRBM`` with the algorithm and the weights of a ``BernoulliRBM``.

    On values from 0 to 1, ``transform`` gives the same features. It clips others, so a
    model that was trained on them cannot be converted. ``score_samples`` differs: here
    it is a score for finding outliers, and the pseudo-likelihood is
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
    rules.check("rbm", rbm, _BERNOULLI_RBM)
    converted = ExpRBM(
        **deepcopy(rbm.get_params()),  # a generator must not be shared
        n_random_components=0,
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
    if container := _container_of(rbm):
        converted.set_output(transform=container)
    if hasattr(rbm, "components_"):
        converted.n_components = len(rbm.components_)
        if X is not None:
            _check_rows(rbm, X)
        assign(converted, _attributes(converted, rbm, _dream(rbm) if X is None else X))
    return converted


def _container_of(rbm: BernoulliRBM) -> str | None:
    """Find what ``set_output`` chose, which only a transform shows."""
    probe = clone(rbm).set_params(n_components=1, n_iter=0, verbose=0, random_state=0)
    with config_context(transform_output="default"):
        return library_of(probe.fit_transform(np.zeros((1, 1))))


def _attributes(converted: ExpRBM, rbm: BernoulliRBM, X: MatrixLike) -> Attributes:
    """Initialise a model on the rows, and replace its weights by the old ones."""
    data = valid.check_dataset(converted, np.nan, reset=True, X=X)
    fresh = clone(converted)._fit(converted._params(), data, trains=False)
    state, ones = fresh._state, np.ones(rbm.n_features_in_)
    schema, hidden = state.schema, state.hidden
    if hasattr(rbm, "feature_names_in_"):
        schema = replace(schema, names=rbm.feature_names_in_.tolist())
    # The rows may never light a column, but its weights must stay all the same.
    column_stats = replace(state.encoder.statistics, minimum=0 * ones, maximum=ones)
    encoder = Encoder(state.encoder.layer, column_stats)
    old = (rbm.components_, rbm.intercept_hidden_, rbm.intercept_visible_)
    noise, no_shapes = np.ones_like(old[-1]), np.empty((hidden.size, 0))
    parameters = Parameters._make([*map(np.copy, old), noise, no_shapes])
    rows = data.rows.some(_STATISTICS_ROWS, np.random.default_rng(0))
    v, model = as_dense(encoder.read(rows)), parameters.model(encoder, hidden)
    chains = {"hidden": rbm.h_samples_.astype(np.float32)}
    optimizer = replace(
        state.optimizer, hidden_offset=rbm.h_samples_.mean(0), chains=chains
    )
    statistics = model.statistics(v, rows.weights)
    inference = Inference(model, model, encoder, converted._params().hardware)
    usual_rows = measure_usual_rows(schema, inference, data, previous=None)
    fitted = {name: x for name, x in vars(fresh).items() if name.endswith("_")}
    fitted.pop("feature_names_in_", None)
    names = getattr(rbm, "feature_names_in_", fresh.visible_names_)
    return (
        fitted
        | column_attributes(rbm)
        | parameters._asdict()
        | {
            "_state": State(
                schema, encoder, hidden, optimizer, statistics, {}, usual_rows
            ),
            "_n_draws": 0,
            "visible_names_": names.copy(),
        }
    )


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
