"""The weights of hidden units, as images."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._dbn import DBN, FITTED_MODEL
from .._patches import PATCHES, PatchRBM
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array
from ._canvas import ImageGrid, as_images


class FilterDisplay(ImageGrid):
    """A grid of filters: the weights of hidden units, as images.

    Each is divided by its own largest weight, so zero is the middle grey.

    Parameters
    ----------
    filters : ndarray of shape (n_filters, height, width) or (..., 3)
        The images, in the order to draw them. Flat rows are folded into squares.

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
    >>> from sklearn_exprbm.plotting import FilterDisplay
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(16, n_iter=5).fit(X)
    >>> FilterDisplay.from_estimator(rbm, n_filters=9).filters.shape
    (9, 8, 8)
    """

    def __init__(self, filters: Array) -> None:
        self.filters = filters

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN | PatchRBM,
        *,
        image_shape: Sequence[int] | None = None,
        n_filters: int = 36,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the filters of the highest variance, the highest first.

        For Gaussian pixels a filter is what the unit adds to the image, in the units of
        ``X``. In ``components_`` the pixels that barely vary would drown the others.

        Parameters
        ----------
        estimator : ExpRBM, DBN or PatchRBM
            A fitted model. A ``DBN`` shows its lowest layer. A ``PatchRBM`` shows three
            channels as colours, and other channels in a small grid. A signal's
            filters run from left to right.
        image_shape : tuple or None, default=None
            ``(height, width)``, or ``(height, width, 3)`` for colour. None is a square,
            or a ``PatchRBM``'s window.
        n_filters : int, default=36
            The most to draw.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : FilterDisplay
            The display, with its artists as attributes.
        """
        rules.check("estimator", estimator, PATCHES | FITTED_MODEL)
        rules.check("n_filters", n_filters, rules.COUNT)
        check_is_fitted(estimator)
        _, weights = strongest_filters(getattr(estimator, "rbm_", estimator), n_filters)
        if isinstance(estimator, PatchRBM) and image_shape is None:
            weights = _as_windows(weights, *estimator.patch_shape_)
        return cls(as_images(weights, image_shape)).plot(ax, **kwargs)

    def _images(self) -> tuple[Array, dict[str, Any]]:
        filters = as_images(self.filters)
        sizes = np.abs(filters).max(tuple(range(1, filters.ndim)), keepdims=True)
        images = filters / np.where(sizes > 0, sizes, 1)
        return images, {"cmap": "gray", "vmin": -1, "vmax": 1}


def strongest_filters(estimator: Any, n_filters: int) -> tuple[Array, Array]:
    """Return the units whose weights vary most, and those weights on X's scale."""
    lowest = estimator._stack().layers[0]
    weights = lowest.model.weights.T * lowest.encoder.scale
    units = np.argsort(-weights.var(axis=1), kind="stable")[:n_filters]
    return units, weights[units]


def _as_windows(weights: Array, height: int, width: int, n_channels: int) -> Array:
    """Fold a ``PatchRBM``'s filters into images that are grey or have three colours."""
    windows = weights.reshape(-1, height, width, n_channels)
    if width == 1:
        # Each channel of a signal is a horizontal band, thick enough to be seen.
        thickness = max(height // (4 * n_channels), 1)
        return windows[:, :, 0].swapaxes(1, 2).repeat(thickness, axis=1)
    if n_channels == 3:
        return windows
    # Any other channels are tiled in a near-square grid, padded with zeros.
    across = math.ceil(math.sqrt(n_channels))
    padded = np.pad(windows, [(0, 0)] * 3 + [(0, -n_channels % across)])
    grids = padded.reshape(len(windows), height, width, -1, across)
    return grids.transpose(0, 3, 1, 4, 2).reshape(len(windows), -1, across * width)
