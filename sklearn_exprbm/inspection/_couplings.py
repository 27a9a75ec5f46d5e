"""How strongly each pair of columns depends on each other, given all the rest."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from .._encoding.matrix import AnyMatrix, as_dense, block_slices, read_rows
from .._engine.cpu.memory import allocate_output
from .._inference.passes import Inference
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from ..units import Categorical

_RBM = rules.Rule(
    "an ExpRBM (it may be a DBN's rbms_[0], or an imputer's rbm_)",
    lambda model: isinstance(model, ExpRBM),
)
_ROWS_FOR_SPREAD = 2000  # This many rows give a covariance. It is a round number.


def couplings(
    model: ExpRBM,
    X: MatrixLike,
    *,
    average_product: Literal["auto"] | bool = "auto",
    signed: bool = False,
) -> Array:
    """Measure the direct dependence between each pair of columns.

    Unlike a correlation, it leaves out what passes through other columns. With the
    hidden units summed out, the log-probability has, to second order, a term
    ``J[i, j] * x[i] * x[j]`` for each pair, where ``J = W @ diag(mean(f')) @ W.T``.

    Gaussian and ordinal columns are standardised. A categorical column has a block of
    ``J``, and its strength is the Frobenius norm of the centred block.

    Parameters
    ----------
    model : ExpRBM
        A fitted model.
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        Typical rows, over which the slopes ``f'`` of the hidden units are averaged.
    average_product : "auto" or bool, default="auto"
        Subtract the strength that two columns' own mean strengths would explain (Dunn,
        Wahl and Gloor 2008), which can leave a negative value. "auto" does so if there
        are three or more columns and all are categorical, as in aligned sequences.
    signed : bool, default=False
        Keep the sign of ``J`` between columns that are each one number or one bit.

    Returns
    -------
    couplings : ndarray of shape (n_features, n_features)
        Symmetric, with zeros on the diagonal.

    See Also
    --------
    sklearn_exprbm.plotting.CouplingDisplay : Draws them, with the columns' names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm import ExpRBM, inspection
    >>> X = np.random.default_rng(0).choice(list("ACGT"), (500, 6))
    >>> X[:400, 4] = X[:400, 1]
    >>> rbm = ExpRBM(8, alpha=0.01, random_state=0).fit(X)
    >>> divmod(int(inspection.couplings(rbm, X).argmax()), 6)
    (1, 4)
    """
    rules.check("model", model, _RBM)
    rules.check("average_product", average_product, rules.AUTO | rules.BOOLEAN)
    rules.check("signed", signed, rules.BOOLEAN)
    stack = model._stack()
    layer = stack.layers[0]
    X = model._visible_rows(X)
    # Each column of the user's table is a span of the model's visible columns.
    sources = stack.lowest.state.schema.sources
    starts = np.flatnonzero(np.diff(sources, prepend=-1))
    spans = list(map(slice, starts, [*starts[1:], len(sources)]))
    # With these factors, J = factors @ factors.T.
    factors = np.vstack(list(_comparable_weights(layer, X, spans)))
    factors *= np.sqrt(_mean_slopes(layer, X))
    out = allocate_output((len(spans), len(spans)), np.float64)
    for i, span in enumerate(spans):
        # The triangular factor gives the same norms, however many levels there are.
        own = np.linalg.qr(factors[span], mode="r")
        squares = ((own @ factors[span.start :].T) ** 2).sum(axis=0)
        out[i, i:] = out[i:, i] = np.add.reduceat(squares, starts[i:] - span.start)
    np.fill_diagonal(np.sqrt(out, out=out), 0)

    widths = np.diff(starts, append=len(sources))
    is_category = layer.model.visible.mask(Categorical)[: len(sources)]
    if average_product == "auto":
        average_product = bool(
            len(spans) > 2 and is_category.all() and widths.max() > 1
        )
    if average_product and out.any():
        # This is mean_i * mean_j / overall mean, with the diagonal left out of each.
        sums = out.sum(axis=0)
        n = len(out)
        out -= np.outer(sums, sums) * (n / (n - 1) / sums.sum())
        np.fill_diagonal(out, 0)
    if signed:
        single = factors[starts] * (widths == 1)[:, None]
        out[single @ single.T < 0] *= -1
    return out


def _mean_slopes(layer: Inference, X: AnyMatrix) -> Array:
    """Return the slope of each hidden unit's activation, averaged over the rows."""
    model = layer.model
    total = np.zeros(model.hidden.size)
    for rows in block_slices(X.shape[0], max(model.weights.shape)):
        v = as_dense(layer.complete(read_rows(X, rows), np.float64))
        x = model.hidden.limit(model.hidden_inputs(v.clip(model.low, model.high)))
        total += model.hidden.apply(lambda unit, x: unit.derivative(x), x).sum(axis=0)
    return total / X.shape[0]


def _comparable_weights(
    layer: Inference, X: AnyMatrix, spans: list[slice]
) -> Iterator[Array]:
    """Yield each column's weights, free of what its encoding leaves arbitrary."""
    is_category = layer.model.visible.mask(Categorical)
    v = None  # Only ordinal columns need rows, so they are read on first use.
    for span in spans:
        weights = layer.model.upward_weights[span].astype(np.float64)
        if len(weights) > 1 and is_category[span].all():
            # A softmax ignores what all its levels have in common.
            weights -= weights.mean(axis=0)
        elif len(weights) > 1:
            # An ordinal column's ramps count by how much they vary, and vary together.
            if v is None:
                some = slice(None, None, X.shape[0] // _ROWS_FOR_SPREAD + 1)
                v = as_dense(layer.complete(read_rows(X, some), np.float64))
            variances, axes = np.linalg.eigh(np.cov(v[:, span].T, bias=True))
            weights = (axes * np.sqrt(variances.clip(0))).T @ weights
        yield weights
