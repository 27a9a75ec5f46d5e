"""A measure of samples, which needs no model."""

from typing import NamedTuple

from .._base.validation import check_bits
from .._likelihood.indirect import indirect_likelihood
from .._utils.typing import MatrixLike


class IndirectLikelihood(NamedTuple):
    """The result of :func:`indirect_sampling_likelihood`."""

    value: float
    beta: float


def indirect_sampling_likelihood(
    samples: MatrixLike, X_valid: MatrixLike, X_test: MatrixLike
) -> IndirectLikelihood:
    """Score binary samples by how well they cover rows that were held out.

    The samples make a kernel density estimate, with the kernel
    ``beta**agreements * (1 - beta)**disagreements``. More samples score higher, so
    compare equal numbers; as many training rows give the figure to approach.

    Parameters
    ----------
    samples : {array-like, sparse matrix} of shape (n_samples, n_features)
        Zeros and ones, from any generator.
    X_valid : {array-like, sparse matrix} of shape (n_valid, n_features)
        The rows on which ``beta`` is chosen.
    X_test : {array-like, sparse matrix} of shape (n_test, n_features)
        The rows to score.

    Returns
    -------
    result : named tuple
        ``value`` is the mean log-probability of the test rows, in nats, and ``beta``
        the bandwidth, between 0.5 and 1.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import metrics
    >>> X = load_digits().data > 7
    >>> result = metrics.indirect_sampling_likelihood(X[:1200], X[1200:1500], X[1500:])
    >>> round(result.value, 1), round(result.beta, 2)
    (-20.6, 0.94)
    """
    named = {"samples": samples, "X_valid": X_valid, "X_test": X_test}
    headers = {tuple(X.columns) for X in named.values() if hasattr(X, "columns")}
    if len(headers) > 1:
        raise ValueError(
            "samples, X_valid and X_test need the same columns, in the same order."
        )
    matrices = [check_bits(X, name) for name, X in named.items()]
    widths = [X.shape[1] for X in matrices]
    if len(set(widths)) > 1:
        raise ValueError(
            f"samples, X_valid and X_test need the same columns, but have {widths}."
        )
    return IndirectLikelihood(*indirect_likelihood(*matrices))
