"""Which columns depend directly on which."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from .._rbm import ExpRBM
from .._utils.typing import Array, MatrixLike
from ..inspection import couplings
from ._canvas import heat_map

_MAX_TICKS = 30  # More names would overlap in a figure of the usual size.


class CouplingDisplay:
    """A heat map of the direct dependence between each pair of columns.

    Parameters
    ----------
    couplings : ndarray of shape (n_features, n_features)
        As :func:`~sklearn_exprbm.inspection.couplings` gives them.
    column_names : sequence of str
        The name of each column of ``X``.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The map.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_exprbm import ExpRBM
    >>> from sklearn_exprbm.plotting import CouplingDisplay
    >>> X = load_wine(as_frame=True).data
    >>> rbm = ExpRBM(8, n_iter=50, visible_units="gaussian").fit(X)
    >>> CouplingDisplay.from_estimator(rbm, X, signed=True).column_names[0]
    'alcohol'
    """

    def __init__(self, couplings: Array, column_names: Sequence[str]) -> None:
        self.couplings = couplings
        self.column_names = column_names

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM,
        X: MatrixLike,
        *,
        average_product: Literal["auto"] | bool = "auto",
        signed: bool = False,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Measure the couplings on some rows, and draw them.

        Parameters
        ----------
        estimator : ExpRBM
            A fitted model.
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Typical rows.
        average_product, signed
            As in :func:`~sklearn_exprbm.inspection.couplings`.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : CouplingDisplay
            The display, with its artists as attributes.
        """
        values = couplings(estimator, X, average_product=average_product, signed=signed)
        names = list(map(str, estimator._stack().lowest.state.schema.names))
        # Without signs, a negative value is only the average product's overshoot.
        colours = {} if signed or "norm" in kwargs else {"cmap": "Blues", "vmin": 0}
        return cls(values, names).plot(ax, **colours | kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the map, in which zero is white.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : CouplingDisplay
            The display, with its artists as attributes.
        """
        values = np.asarray(self.couplings)
        reach = abs(values).max() or 1
        limits = {} if "norm" in kwargs else {"vmin": -reach, "vmax": reach}
        options = {"cmap": "RdBu"} | limits | kwargs
        self.image_ = heat_map(ax, values, "Coupling", **options)
        self.ax_ = self.image_.axes
        self.figure_ = self.ax_.figure
        ticks = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
        names = [self.column_names[j] for j in ticks]
        self.ax_.set_xticks(ticks, names, rotation=90)
        self.ax_.set_yticks(ticks, names)
        return self
