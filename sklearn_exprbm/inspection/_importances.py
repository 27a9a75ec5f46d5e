"""How much each feature depends on each column."""

import numpy as np

from .._dbn import DBN, FITTED_MODEL
from .._encoding.matrix import as_dense, read_rows
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.randomness import generator
from .._utils.typing import Array, MatrixLike, RandomState


def unit_importances(
    model: ExpRBM | DBN,
    X: MatrixLike,
    *,
    max_samples: int = 1000,
    random_state: RandomState = None,
) -> Array:
    """Measure how much each hidden unit responds to each column.

    A column is shuffled among the rows, and the importance is half the mean squared
    change of the unit's feature, over the feature's variance: Sobol's total-effect
    index. It is 0 for a column that the unit ignores, and about 1 for one that alone
    decides it. Unlike a weight, it does not depend on the column's scale, and a
    category or a date has one value. Among correlated columns it can exceed 1.

    Parameters
    ----------
    model : ExpRBM or DBN
        A fitted model. The units are those that its ``transform`` gives.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        Typical rows, two or more. Missing cells are inferred before the shuffling.
    max_samples : int, default=1000
        The most rows to use, which are chosen at random.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffling. With None a fitted model gives the same result every time.

    Returns
    -------
    importances : ndarray of shape (n_components, n_features)
        A row for each unit, and a column for each column of ``X``. A unit that is
        constant on these rows has zeros.

    See Also
    --------
    sklearn_exprbm.plotting.ImportanceDisplay : Draws them, with the columns' names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import ExpRBM, inspection
    >>> X = load_iris(as_frame=True).data
    >>> rbm = ExpRBM(8, random_state=0).fit(X)
    >>> inspection.unit_importances(rbm, X).shape
    (8, 4)
    """
    rules.check("model", model, FITTED_MODEL)
    rules.check("max_samples", max_samples, rules.COUNT)
    stack = model._stack()
    X = model._visible_rows(X)
    rng = generator(stack.seed_for_measure(random_state))
    rows = rng.permutation(X.shape[0])[: int(max_samples)]
    if len(rows) < 2:
        raise ValueError("Shuffling needs two or more rows, in X and in max_samples.")
    schema = stack.lowest.state.schema
    rbm = stack.layers[0].upward
    v = as_dense(stack.layers[0].complete(read_rows(X, rows), np.float64))
    v = v.clip(rbm.low, rbm.high)

    def features(inputs: Array) -> Array:
        return stack.outputs_from(rbm.hidden.activation(rbm.hidden.limit(inputs)))

    inputs = rbm.hidden_inputs(v)
    usual = features(inputs)
    squares = np.zeros((len(schema.names), usual.shape[1]))
    for j, columns in enumerate(schema.visible_columns()):
        # The rows are in a random order, so each can take the value of the one before.
        change = np.roll(v[:, columns], 1, axis=0) - v[:, columns]
        is_moved = change.any(axis=1)
        if is_moved.any():
            moved = inputs[is_moved] + change[is_moved] @ rbm.upward_weights[columns]
            squares[j] = ((features(moved) - usual[is_moved]) ** 2).sum(axis=0)
    # An infinite variance gives a constant unit importances of zero.
    variance = np.where(np.ptp(usual, axis=0) > 0, usual.var(axis=0, ddof=1), np.inf)
    return (squares / (2 * len(rows) * variance)).T
