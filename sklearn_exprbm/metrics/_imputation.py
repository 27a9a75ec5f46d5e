"""The error on cells that the model is not shown."""

from .. import _validation as valid
from .._dbn import DBN, FITTED_MODEL
from .._randomness import generator, to_seed
from .._rbm import ExpRBM
from .._sampling.hidden_cells import hidden_cell_errors
from .._typing import Array, MatrixLike, RandomState


def imputation_error(
    model: ExpRBM | DBN,
    X: MatrixLike,
    *,
    fraction: float = 0.1,
    random_state: RandomState = 0,
) -> Array:
    """Hide some cells of each row, and measure how well the model fills them in.

    The error is the divergence of :func:`reconstruction_error`, on the hidden cells
    alone and scaled up to a whole row. Copying cannot win it, so it can choose the size
    of any model. Multinomial counts are hidden by setting them to zero.

    Parameters
    ----------
    model : ExpRBM or DBN
        A fitted model. A ``DBN`` imputes with its lowest layer.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        The rows.
    fraction : float, default=0.1
        The share of each row's known cells to hide, rounded up.
    random_state : int, RandomState, Generator or None, default=0
        Chooses the cells. One integer hides the same ones from every model.

    Returns
    -------
    errors : ndarray of shape (n_samples,), dtype float64
        Zero or more.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> X, _ = load_wine(return_X_y=True)
    >>> rbm = ExpRBM(32, random_state=0).fit(X)
    >>> hidden = metrics.imputation_error(rbm, X).mean()
    >>> bool(hidden > metrics.reconstruction_error(rbm, X).mean())
    True
    """
    valid.check("model", model, FITTED_MODEL)
    valid.check("fraction", fraction, valid.FRACTION)
    rng = generator(to_seed(random_state))
    sampler = model._lowest()._sampler(model._seed_for_measure(None))
    return hidden_cell_errors(sampler, model._read(X), fraction, rng)
