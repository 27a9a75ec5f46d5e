"""Rows and their reconstructions, as images."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._dbn import DBN, FITTED_MODEL
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from ._canvas import ImageGrid, as_images, range_of


class ReconstructionDisplay(ImageGrid):
    """Images, each above its reconstruction, on the scale of the originals.

    Parameters
    ----------
    originals, reconstructions : ndarray of shape (n, height, width) or (..., 3)
        The images. Flat rows are folded into squares, and NaN is left clear.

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

    _n_columns = 10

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
        rules.check("estimator", estimator, FITTED_MODEL)
        rules.check("n_samples", n_samples, rules.COUNT)
        rows = (X.tocsr() if hasattr(X, "tocsr") else X)[:n_samples]
        stack, table = estimator._read(rows)
        originals = as_images(rows, image_shape)
        decoded = stack.inverse_transform(stack.transform(table))
        return cls(originals, as_images(decoded, image_shape)).plot(ax, **kwargs)

    def _images(self) -> tuple[Array, dict[str, Any]]:
        above = as_images(self.originals)
        below = as_images(self.reconstructions)
        if above.shape != below.shape:
            raise ValueError(
                f"The originals have the shape {above.shape}, but the reconstructions "
                f"have {below.shape}."
            )
        # A line of NaN, which is left clear, parts each image from its reconstruction.
        pairs = np.concatenate([above, np.nan * above[:, :1], below], axis=1)
        return pairs, {"cmap": "gray_r", **range_of(above)}
