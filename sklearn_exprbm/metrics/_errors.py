"""The reconstruction error, and the error on cells that the model is not shown."""

from .._dbn import DBN, FITTED_MODEL
from .._inference.masked_cells import masked_cell_errors
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.randomness import generator, to_seed
from .._utils.typing import Array, MatrixLike, RandomState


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
    rules.check("model", model, FITTED_MODEL)
    rules.check("per_cell", per_cell, rules.BOOLEAN)
    rules.check("sampled", sampled, rules.BOOLEAN)
    stack, table = model._read(X)
    rng = generator(stack.seed_for_measure(random_state))
    return stack.errors(table, per_cell, rng if sampled else None)


def imputation_error(
    model: ExpRBM | DBN,
    X: MatrixLike,
    *,
    fraction: float = 0.1,
    random_state: RandomState = 0,
) -> Array:
    """Hide some cells of each row, and measure how well the model fills them in.

    The error is the divergence of :func:`reconstruction_error`, on the hidden cells
    alone and scaled up to a whole row. Multinomial counts are hidden by setting them to
    zero. Use this error to tune a model for imputation or for ratings. Do not use it to
    choose features: it favours small hidden layers, whose features are worse.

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
    rules.check("model", model, FITTED_MODEL)
    rules.check("fraction", fraction, rules.FRACTION)
    conditional = model._stack().lowest.inference.conditional
    rng = generator(to_seed(random_state))
    return masked_cell_errors(conditional, model._visible_rows(X), fraction, rng)
