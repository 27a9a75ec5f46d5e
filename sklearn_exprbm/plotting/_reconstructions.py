"""Rows and their reconstructions, as images."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .. import _validation as valid
from .._dbn import DBN, MODEL
from .._rbm import ExpRBM
from .._typing import Array, MatrixLike
from ._canvas import as_images, draw_grid, given_or_new, stretch


class ReconstructionDisplay:
    """Images, each above its reconstruction, on the scale of the originals.

    Parameters
    ----------
    originals, reconstructions : ndarray of shape (n, height, width) or (..., 3)
        The images. NaN is left clear.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The grid.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM
    >>> from sklearn_exprbm.plotting import ReconstructionDisplay
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(16, n_iter=5).fit(X)
    >>> ReconstructionDisplay.from_estimator(rbm, X).reconstructions.shape
    (10, 8, 8)
    """

    def __init__(self, originals: Array, reconstructions: Array) -> None:
        self.originals = originals
        self.reconstructions = reconstructions

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN,
        X: MatrixLike,
        *,
        image_shape: Sequence[int] | None = None,
        n_samples: int = 10,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Pass rows up and down a model, and draw them before and after.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features)
            The rows.
        image_shape : tuple or None, default=None
            ``(height, width)``, or ``(height, width, 3)`` for colour. None is a square.
        n_samples : int, default=10
            How many of the first rows to draw.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ReconstructionDisplay
            The display, with its artists as attributes.
        """
        valid.check("estimator", estimator, MODEL)
        valid.check("n_samples", n_samples, valid.COUNT)
        rows = (X.tocsr() if hasattr(X, "tocsr") else X)[:n_samples]
        images = (
            as_images(r, image_shape) for r in (rows, estimator._reconstruct(rows))
        )
        return cls(*images).plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, n_columns: int = 10, **kwargs: Any) -> Self:
        """Draw the grid.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        n_columns : int, default=10
            Images in a row of the grid.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : ReconstructionDisplay
            The display, with its artists as attributes.
        """
        valid.check("n_columns", n_columns, valid.COUNT)
        pairs = np.concatenate(
            [self.originals, self.reconstructions], 1, dtype=np.float64
        )
        self.ax_ = given_or_new(ax)
        self.figure_ = self.ax_.figure
        self.image_ = draw_grid(
            self.ax_,
            stretch(pairs, self.originals),
            n_columns,
            **{"cmap": "gray_r"} | kwargs,
        )
        return self
