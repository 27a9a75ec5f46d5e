"""Likelihoods, and the partition function."""

from typing import Literal, NamedTuple

from .. import _validation as valid
from .._dbn import DBN
from .._likelihood import Likelihood
from .._rbm import ExpRBM
from .._typing import Array, Matrix, MatrixLike, RandomState

_RBM = valid.Rule("an ExpRBM", lambda model: isinstance(model, ExpRBM))
_METHOD = valid.one_of("auto", "exact", "ais", "reverse_ais")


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

    It exists for binary or categorical visible units with any hidden ones, for Gaussian
    or Poisson visible units with binary hidden ones, and for two Gaussian layers.

    Parameters
    ----------
    model : ExpRBM
        A fitted model. Its ``n_threads`` and ``verbose`` apply.
    method : {"auto", "exact", "ais", "reverse_ais"}, default="auto"
        - "exact" enumerates a binary layer of up to 25 units. Two Gaussian layers have
          a closed form, which every method gives.
        - "ais" is annealed importance sampling, from independent columns to the model.
          When it errs it tends to be low, which flatters the likelihood.
        - "reverse_ais" anneals back from rows of ``X``. If they are like the model's
          own draws it tends to be high, so it is the cautious check on "ais". If it is
          clearly the lower, the model's mass lies away from the data: trust "ais".
        - "auto" is "exact" if that takes only seconds, and else "ais".
    X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
        Held-out rows, from which the chains of "reverse_ais" start.
    n_chains : int, default=128
        Annealing chains.
    n_steps : "auto" or int, default="auto"
        Temperatures for each chain. "auto" is 10,000, or as few as 1,000 for a large
        model whose hidden units are not sampled exactly, as each step is then dearer.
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
    likelihood = _likelihood_of(model)
    rows = None if X is None else checked_rows(model, likelihood, X)
    seed = model._seed_for_measure(random_state)
    return estimate_log_partition(likelihood, rows, method, n_chains, n_steps, seed)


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
    likelihood = _likelihood_of(model)
    rows = checked_rows(model, likelihood, X)
    seed = model._seed_for_measure(random_state)
    log_z = estimate_log_partition(likelihood, rows, method, n_chains, n_steps, seed)
    return -model._inference().energies(rows) - log_z.value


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
    likelihood = _likelihood_of(model)
    return likelihood.pseudo(checked_rows(model, likelihood, X))


def _likelihood_of(model: ExpRBM) -> Likelihood:
    if isinstance(model, DBN):
        raise ValueError(
            "A DBN's likelihood is a sum over all its hidden layers, so the model must "
            "be an ExpRBM. For a DBN there is metrics.variational_bound."
        )
    valid.check("model", model, _RBM)
    return model._likelihood()


def checked_rows(model: ExpRBM | DBN, likelihood: Likelihood, X: MatrixLike) -> Matrix:
    rows = model._read(X)
    likelihood.check_rows(rows)
    return rows


def estimate_log_partition(
    likelihood: Likelihood,
    rows: Matrix | None,
    method: str,
    n_chains: int,
    n_steps: Literal["auto"] | int,
    seed: int,
) -> LogPartition:
    valid.check("method", method, _METHOD)
    valid.check("n_chains", n_chains, valid.SEVERAL)
    valid.check("n_steps", n_steps, valid.AUTO | valid.SMALL_COUNT)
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
