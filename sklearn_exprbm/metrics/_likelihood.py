"""Likelihoods, the partition function, and a deep belief net's bound."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._dbn import DBN
from .._encoding.matrix import AnyMatrix
from .._inference.passes import pass_up
from .._inference.stack import Stack
from .._likelihood.bound import check_binary, draw_bounds
from .._likelihood.likelihood import Likelihood
from .._rbm import RBM, ExpRBM
from .._utils import rules
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, MatrixLike, RandomState
from .._utils.warnings import warn

_AGREEMENT = 0.1  # Estimates agree if within this many nats. It is a round number.
_METHOD = rules.one_of("auto", "exact", "ais", "reverse_ais")
_DBN = rules.Rule("a DBN", lambda model: isinstance(model, DBN))


class LogPartition(NamedTuple):
    """The result of :func:`log_partition`."""

    value: float
    stderr: float


def log_partition(
    model: ExpRBM,
    *,
    method: str = "auto",
    X: MatrixLike | None = None,
    n_chains: int = 128,
    n_steps: Literal["auto"] | int = "auto",
    random_state: RandomState = None,
) -> LogPartition:
    """Work out or estimate ``log Z``, where ``p(x) = exp(-free_energy(x)) / Z``.

    It exists for binary, categorical or ordinal visible units with any hidden ones, for
    Gaussian or Poisson visible units with binary hidden ones, and for two Gaussian
    layers.

    Parameters
    ----------
    model : ExpRBM
        A fitted model. Its ``n_threads`` and ``verbose`` apply.
    method : {"auto", "exact", "ais", "reverse_ais"}, default="auto"
        - "exact" enumerates a binary layer of up to 25 units. Two Gaussian layers have
          a closed form, which every method gives.
        - "ais" is annealed importance sampling, from independent columns to the model.
          It tends to underestimate ``log Z``, and so to overestimate the likelihood.
        - "reverse_ais" anneals back from rows of ``X``. If those rows resemble the
          model's samples, it tends to overestimate ``log Z``, and so checks "ais". If
          its estimate is clearly below that of "ais", then the model's mass lies away
          from the data, and you should trust "ais".
        - "auto" is "exact" if that takes only seconds, and else "ais".
    X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
        Held-out rows, from which the chains of "reverse_ais" start.
    n_chains : int, default=128
        Annealing chains.
    n_steps : "auto" or int, default="auto"
        Number of temperatures for each chain. "auto" is 10,000, or fewer for a large
        model whose hidden units are not sampled exactly, since its steps cost more.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the chains. With None a fitted model gives the same result every time.

    Returns
    -------
    result : named tuple
        ``value``, in nats, and its standard error ``stderr``, which is 0 if exact.

    Raises
    ------
    ValueError
        If the model has no likelihood, or is too large for "exact".

    Warns
    -----
    ConvergenceWarning
        If the importance weights are too spread to trust. Also if a search finds modes
        that the chains missed: ``value`` is then a lower bound and ``stderr`` infinite.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X = load_digits().data[:, 18:30] > 7
    >>> rbm = ExpRBM(16, hidden_units="requ", random_state=0).fit(X)
    >>> exact = metrics.log_partition(rbm, method="exact")
    >>> estimate = metrics.log_partition(rbm, method="ais", n_steps=1000)
    >>> abs(estimate.value - exact.value) < 4 * estimate.stderr < 0.1
    True
    """
    stack, likelihood = _open(model)
    rows = None if X is None else likelihood.check_rows(model._visible_rows(X))
    seed = stack.seed_for_measure(random_state)
    return _estimate(likelihood, rows, method, n_chains, n_steps, seed)


def log_likelihood(
    model: ExpRBM,
    X: MatrixLike,
    *,
    method: str = "auto",
    n_chains: int = 128,
    n_steps: Literal["auto"] | int = "auto",
    random_state: RandomState = None,
) -> Array:
    """Compute each row's log-probability, or its log-density in the units of ``X``.

    It is ``-model.free_energy(X) - log_partition(model).value``. Use that form to see
    the standard error, or to score several sets of rows with one estimate.

    Parameters
    ----------
    model : ExpRBM
        A fitted model that has a likelihood: see :func:`log_partition`.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, with no fractions under binary or Poisson units. A Gaussian column
        that was constant in training is ignored.
    method, n_chains, n_steps, random_state
        As in :func:`log_partition`.

    Returns
    -------
    log_likelihood : ndarray of shape (n_samples,), dtype float64
        In nats.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [40, 10, 10, 40], axis=0)
    >>> rbm = ExpRBM(4, hidden_units="sinh", random_state=0).fit(X)
    >>> np.exp(metrics.log_likelihood(rbm, np.unique(X, axis=0))).round(1)
    array([0.4, 0.1, 0.1, 0.4])
    """
    stack, likelihood = _open(model)
    rows = likelihood.check_rows(model._visible_rows(X))
    seed = stack.seed_for_measure(random_state)
    log_z = _estimate(likelihood, rows, method, n_chains, n_steps, seed)
    return -stack.lowest.inference.energies(rows) - log_z.value


class LikelihoodBounds(NamedTuple):
    """The result of :func:`log_likelihood_bounds`."""

    lower: float
    upper: float


def log_likelihood_bounds(
    model: ExpRBM,
    X: MatrixLike,
    *,
    n_chains: int = 128,
    n_steps: Literal["auto"] | int = "auto",
    random_state: RandomState = None,
) -> LikelihoodBounds:
    """Bracket the mean log-likelihood of rows, by both directions of AIS.

    Annealed importance sampling (AIS) tends to overestimate the likelihood, and reverse
    AIS tends to underestimate it. So you can trust the two when they agree. Each has a
    sampling error, so neither is a strict bound.

    Parameters
    ----------
    model : ExpRBM
        A fitted model that has a likelihood: see :func:`log_partition`.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        Held-out rows, as for :func:`log_likelihood`.
    n_chains, n_steps, random_state
        As in :func:`log_partition`, for each direction.

    Returns
    -------
    result : named tuple
        ``upper``, by AIS, and ``lower``, by reverse AIS but never above ``upper``. Both
        are in nats for each row.

    Warns
    -----
    ConvergenceWarning
        If the directions differ by more than 0.1 nats and three standard errors.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X = load_digits().data > 7
    >>> rbm = ExpRBM(8, hidden_units="drelu", algorithm="pcd", random_state=0)
    >>> bounds = metrics.log_likelihood_bounds(rbm.fit(X[::2]), X[1::2], n_steps=1000)
    >>> bounds.upper - 0.3 < bounds.lower <= bounds.upper < -18
    True
    """
    stack, likelihood = _open(model)
    rows = likelihood.check_rows(model._visible_rows(X))
    seed = stack.seed_for_measure(random_state)
    forward = _estimate(likelihood, rows, "ais", n_chains, n_steps, seed)
    reverse = _estimate(likelihood, rows, "reverse_ais", n_chains, n_steps, seed)
    log_mass = -float(stack.lowest.inference.energies(rows).mean())
    upper = log_mass - forward.value
    lower = log_mass - reverse.value
    stderr = np.hypot(forward.stderr, reverse.stderr)
    if abs(upper - lower) > max(_AGREEMENT, 3 * stderr):
        advice = (
            "The truth may lie anywhere between. Raise n_steps until they meet."
            if lower < upper
            else "The model's mass lies away from these rows, so only the first holds, "
            "and the truth may be lower still. Train with algorithm='pcd'."
        )
        warn(
            f"The two directions disagree: AIS gives a log-likelihood of {upper:.2f}, "
            f"and reverse AIS {lower:.2f}. {advice}",
            ConvergenceWarning,
        )
    return LikelihoodBounds(min(lower, upper), upper)


def pseudo_log_likelihood(model: ExpRBM, X: MatrixLike) -> Array:
    """Add up the log-probability of each cell given the rest of its row.

    It is exact and deterministic, and needs no partition function. Binary columns are
    quickest in ``float32``. Gaussian and Poisson ones are integrated out numerically,
    which is slow if there are many.

    Parameters
    ----------
    model : ExpRBM
        A fitted model that has a likelihood: see :func:`log_partition`.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, as for :func:`log_likelihood`.

    Returns
    -------
    pseudo_log_likelihood : ndarray of shape (n_samples,), dtype float64
        In nats.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X = load_digits().data > 7
    >>> rbm = ExpRBM(32, random_state=0).fit(X)
    >>> digit, negative = metrics.pseudo_log_likelihood(rbm, [X[0], ~X[0]])
    >>> bool(digit > negative)
    True
    """
    _, likelihood = _open(model)
    return likelihood.pseudo(likelihood.check_rows(model._visible_rows(X)))


def _open(model: ExpRBM) -> tuple[Stack, Likelihood]:
    """Return a fitted RBM's layers and likelihood, or raise if it has none."""
    if isinstance(model, DBN):
        raise ValueError(
            "A DBN's likelihood is a sum over all its hidden layers, so the model must "
            "be an ExpRBM. For a DBN there is metrics.variational_bound."
        )
    rules.check("model", model, RBM)
    stack = model._stack()
    return stack, Likelihood(stack.lowest)


def _estimate(
    likelihood: Likelihood,
    rows: AnyMatrix | None,
    method: str,
    n_chains: int,
    n_steps: Literal["auto"] | int,
    seed: int,
) -> LogPartition:
    """Check the arguments of `log_partition`, and find ``log Z`` by their method."""
    rules.check("method", method, _METHOD)
    rules.check("n_chains", n_chains, rules.SEVERAL)
    rules.check("n_steps", n_steps, rules.AUTO | rules.SMALL_COUNT)
    if method == "exact" or (method == "auto" and likelihood.can_enumerate_quickly()):
        return LogPartition(float(likelihood.exact()), 0.0)
    if method == "reverse_ais" and rows is None:
        raise ValueError("method='reverse_ais' needs X, the rows to anneal back from.")
    value, stderr = likelihood.anneal(
        int(n_chains),
        None if n_steps == "auto" else int(n_steps),
        seed,
        rows if method == "reverse_ais" else None,
    )
    return LogPartition(float(value), stderr)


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
    rules.check("model", model, _DBN)
    rules.check("n_draws", n_draws, rules.SEVERAL)
    stack = model._stack().belief_net
    layers = stack.layers
    seed = stack.seed_for_measure(random_state)
    check_binary(layers)
    rows = Likelihood(stack.lowest).check_rows(model._visible_rows(X))
    rng = generator(seed, Purpose.DRAWS)
    starts = rows
    if method == "reverse_ais" and len(layers) > 1:
        # The top RBM's chains start from its own data: the rows, sampled upwards.
        starts = pass_up([replace(layer, rng=rng) for layer in layers[:-1]], rows)
    top = Likelihood(stack.rbms[-1])
    log_z = _estimate(top, starts, method, n_chains, n_steps, seed)
    draws = draw_bounds(layers, rows, int(n_draws), rng, model.verbose) - log_z.value
    spread = np.sqrt(draws.var(axis=0, ddof=1).mean() / draws.size)
    return Bound(
        float(draws.mean()), float(np.hypot(spread, log_z.stderr)), draws.mean(axis=0)
    )
