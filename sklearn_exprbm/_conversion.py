"""From scikit-learn's ``BernoulliRBM``."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.neural_network import BernoulliRBM
from sklearn.utils.validation import validate_data

from ._base.estimator import column_attributes
from ._base.validation import check_dataset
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

# These are round numbers, which are not critical.
_STATISTICS_ROWS = 5000  # The means that sampling aims at come from this many rows.
# Without X, this many rows are drawn from the model, each by this many Gibbs steps.
_DREAMED_ROWS = 1000
_DREAM_STEPS = 20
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
        # Uniform weights within this bound have BernoulliRBM's deviation of 0.01.
        init_scale=0.0173,
    )
    # None leaves the output as it is.
    converted.set_output(transform=_container_of(rbm) or None)
    if hasattr(rbm, "components_"):
        converted.n_components = len(rbm.components_)
        if X is None:
            X = _dream(rbm)
        else:
            _check_rows(rbm, X)
        assign(converted, _attributes(converted, rbm, X))
    return converted


def _container_of(rbm: BernoulliRBM) -> str | None:
    """Find what ``set_output`` chose, which only a transform shows."""
    probe = clone(rbm).set_params(n_components=1, n_iter=0, verbose=0, random_state=0)
    with config_context(transform_output="default"):
        return library_of(probe.fit_transform(np.zeros((1, 1))))


def _attributes(converted: ExpRBM, rbm: BernoulliRBM, X: MatrixLike) -> Attributes:
    """Initialise a model on the rows, and replace its weights by the old ones."""
    data = check_dataset(converted, np.nan, reset=True, X=X)
    params = converted._params()
    fresh = clone(converted)._fit(params, data, trains=False)
    state = fresh._state
    attributes = {name: x for name, x in vars(fresh).items() if name.endswith("_")}
    # The columns keep the old model's names, which drawn rows do not have.
    attributes.pop("feature_names_in_", None)
    schema = state.schema
    if hasattr(rbm, "feature_names_in_"):
        schema = replace(schema, names=rbm.feature_names_in_.tolist())
        attributes["visible_names_"] = rbm.feature_names_in_.copy()
    # The rows may never light a column, but its weights must stay all the same.
    ones = np.ones(rbm.n_features_in_)
    column_stats = replace(state.encoder.statistics, minimum=0 * ones, maximum=ones)
    encoder = Encoder(state.encoder.layer, column_stats)
    parameters = Parameters(
        components_=rbm.components_.copy(),
        intercept_hidden_=rbm.intercept_hidden_.copy(),
        intercept_visible_=rbm.intercept_visible_.copy(),
        visible_noise_=np.ones_like(rbm.intercept_visible_),
        hidden_shapes_=fresh.hidden_shapes_,
    )
    model = parameters.model(encoder, state.hidden)
    # Training goes on from the old model's persistent chains.
    optimizer = replace(
        state.optimizer,
        hidden_offset=rbm.h_samples_.mean(0),
        chains={"hidden": rbm.h_samples_.astype(np.float32)},
    )
    rows = data.rows.some(_STATISTICS_ROWS, np.random.default_rng(0))
    statistics = model.statistics(as_dense(encoder.read(rows)), rows.weights)
    inference = Inference(model, model, encoder, params.hardware)
    usual_rows = measure_usual_rows(schema, inference, data, previous=None)
    attributes["_n_draws"] = 0
    attributes["_state"] = State(
        schema, encoder, state.hidden, optimizer, statistics, {}, usual_rows
    )
    return attributes | column_attributes(rbm) | parameters._asdict()


def _check_rows(rbm: BernoulliRBM, X: MatrixLike) -> None:
    """Refuse rows that are not the old model's columns, or lie outside 0 to 1."""
    rows = validate_data(rbm, X, reset=False, accept_sparse="csr")
    low = rows.min()
    high = rows.max()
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
