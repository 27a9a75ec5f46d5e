"""Samples, as images."""

from collections.abc import Sequence
from typing import Any, Self

from .._base import validation as valid
from .._base.stack import Stack
from .._dbn import DBN, FITTED_MODEL
from .._rbm import ExpRBM
from .._utils.typing import Array, RandomState
from ._canvas import as_images, draw_grid, range_of


class SampleDisplay:
    """A grid of samples, on one scale.

    Parameters
    ----------
    samples : ndarray of shape (n_samples, height, width) or (..., 3)
        The images. Flat rows are folded into squares.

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
    >>> from sklearn_exprbm.plotting import SampleDisplay
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(16, n_iter=5).fit(X)
    >>> SampleDisplay.from_estimator(rbm, n_samples=4).samples.shape
    (4, 8, 8)
    """

    def __init__(self, samples: Array) -> None:
        self.samples = samples

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN,
        *,
        image_shape: Sequence[int] | None = None,
        n_samples: int = 36,
        smooth: bool = False,
        sample_params: dict[str, Any] | None = None,
        random_state: RandomState = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Sample a model, and draw the rows within the range of its training data.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        image_shape : tuple or None, default=None
            ``(height, width)``, or ``(height, width, 3)`` for colour. None is a square.
        n_samples : int, default=36
            How many.
        smooth : bool, default=False
            Draw each sample's reconstruction, which lacks the visible units' noise.
        sample_params : dict or None, default=None
            Further arguments of the model's ``sample``.
        random_state : int, RandomState, Generator or None, default=None
            Fixes the samples.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SampleDisplay
            The display, with its artists as attributes.
        """
        valid.check("estimator", estimator, FITTED_MODEL)
        options: dict[str, Any] = {"random_state": random_state}
        rows = estimator.sample(n_samples, **options | (sample_params or {}))
        stack = Stack(estimator)
        if smooth:
            rows = stack.inverse_transform(stack.transform(rows))
        images, encoder = as_images(rows, image_shape), stack.lowest.state.encoder
        if encoder.is_gaussian.any():  # an overshoot would grey the background
            seen = encoder.statistics
            images = images.clip(seen.minimum.min(), seen.maximum.max())
        return cls(images).plot(ax, **kwargs)

    def plot(
        self, ax: Any = None, *, n_columns: int | None = None, **kwargs: Any
    ) -> Self:
        """Draw the grid.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        n_columns : int or None, default=None
            Images in a row of the grid. None makes it near square.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : SampleDisplay
            The display, with its artists as attributes.
        """
        samples = as_images(self.samples)
        options = {"cmap": "gray_r"} | range_of(samples) | kwargs
        self.image_ = draw_grid(ax, samples, n_columns, **options)
        self.ax_, self.figure_ = self.image_.axes, self.image_.figure
        return self
