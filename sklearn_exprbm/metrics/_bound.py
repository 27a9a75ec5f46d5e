"""The variational bound of a deep belief net."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from .. import _validation as valid
from .._dbn import DBN
from .._inference import pass_up
from .._likelihood import check_binary, draw_bounds
from .._randomness import Purpose, generator
from .._typing import Array, MatrixLike, RandomState
from ._likelihood import checked_rows, estimate_log_partition

_DBN = valid.Rule("a DBN", lambda model: isinstance(model, DBN))


class Bound(NamedTuple):
    """The result of :func:`variational_bound`."""

    value: float
    stderr: float
    per_row: Array


def variational_bound(
    model: DBN,
    X: MatrixLike,
    *,
    n_draws: int = 10,
    method: str = "auto",
    n_chains: int = 128,
    n_steps: Literal["auto"] | int = "auto",
    random_state: RandomState = None,
) -> Bound:
    """Estimate a lower bound on the mean log-likelihood of rows under a DBN.

    It is the mean of ``log p(x, h) - log Q(h | x)``, where ``Q`` samples each layer
    from the one below by the recognition weights.

    Parameters
    ----------
    model : DBN
        A fitted model, whose hidden layers below the top one are binary.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        The rows, as for :func:`log_likelihood`.
    n_draws : int, default=10
        Samples of the hidden layers for each row.
    method, n_chains, n_steps
        How the top RBM's partition function is found, as in :func:`log_partition`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws. With None a fitted model gives the same result every time.

    Returns
    -------
    result : named tuple
        ``value``, in nats; ``stderr``, its standard error from the draws and the
        partition function, for these very rows; and ``per_row``, whose mean it is.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import DBN, ExpRBM, metrics
    >>> X = load_digits().data[:500] > 7
    >>> rbm = ExpRBM(hidden_units="bernoulli", algorithm="pcd")
    >>> dbn = DBN([12, 12], rbm=rbm, upper_input="samples", random_state=0).fit(X)
    >>> bound = metrics.variational_bound(dbn, X)
    >>> -25 < bound.value < -15 and bound.stderr < 0.1
    True
    """
    valid.check("model", model, _DBN)
    valid.check("n_draws", n_draws, valid.SEVERAL)
    stack, seed = model._stack(), model._seed_for_measure(random_state)
    check_binary(stack)
    rows = checked_rows(model, model.rbms_[0]._likelihood(), X)
    rng, starts = generator(seed, Purpose.DRAWS), rows
    if method == "reverse_ais" and len(stack) > 1:
        starts = pass_up([replace(layer, rng=rng) for layer in stack[:-1]], rows)
    top = model.rbms_[-1]._likelihood()
    log_z = estimate_log_partition(top, starts, method, n_chains, n_steps, seed)
    draws = draw_bounds(stack, rows, int(n_draws), rng, model.verbose) - log_z.value
    spread = np.sqrt(draws.var(axis=0, ddof=1).mean() / draws.size)
    return Bound(
        float(draws.mean()), float(np.hypot(spread, log_z.stderr)), draws.mean(axis=0)
    )
