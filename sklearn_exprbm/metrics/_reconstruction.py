"""The reconstruction error."""

from .. import _validation as valid
from .._dbn import DBN, FITTED_MODEL
from .._randomness import generator
from .._rbm import ExpRBM
from .._typing import Array, MatrixLike, RandomState


def reconstruction_error(
    model: ExpRBM | DBN,
    X: MatrixLike,
    *,
    per_cell: bool = False,
    sampled: bool = False,
    random_state: RandomState = None,
) -> Array:
    """Measure how far each row is from its reconstruction.

    The error is the Bregman divergence of the visible units: the Kullback-Leibler
    divergence for a Bernoulli column, and for a Gaussian one half the squared error
    in units of the column's scale. It compares models with the same visible units
    on the same input. It rewards copying, so it favours the larger hidden layer.

    Parameters
    ----------
    model : ExpRBM or DBN
        A fitted model.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    per_cell : bool, default=False
        Give each cell's error instead of each row's sum.
    sampled : bool, default=False
        Decode a sample of the hidden units, as the paper does, instead of their means.
    random_state : int, RandomState, Generator or None, default=None
        Seeds those samples. With None a fitted model gives the same result every time.

    Returns
    -------
    errors : ndarray of shape (n_samples,) or (n_samples, n_features)
        Zero or more, in ``float64``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X, _ = load_iris(return_X_y=True)
    >>> rbm = ExpRBM(8, random_state=0).fit(X)
    >>> metrics.reconstruction_error(rbm, X).shape
    (150,)
    >>> metrics.reconstruction_error(rbm, X, per_cell=True).shape
    (150, 4)
    """
    valid.check("model", model, FITTED_MODEL)
    valid.check("per_cell", per_cell, valid.BOOLEAN)
    valid.check("sampled", sampled, valid.BOOLEAN)
    seed = model._seed_for_measure(random_state)
    return model._reconstruction_error(
        X, per_cell, generator(seed) if sampled else None
    )
