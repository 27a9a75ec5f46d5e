"""Samples, as images."""

from collections.abc import Sequence
from typing import Any, Self

from .._dbn import DBN, FITTED_MODEL
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array, RandomState
from ._canvas import ImageGrid, as_images, range_of


class SampleDisplay(ImageGrid):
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
        rules.check("estimator", estimator, FITTED_MODEL)
        options: dict[str, Any] = {"random_state": random_state}
        rows = estimator.sample(n_samples, **options | (sample_params or {}))
        stack, table = estimator._read(rows)
        if smooth:
            rows = stack.inverse_transform(stack.transform(table))
        images = as_images(rows, image_shape)
        encoder = stack.lowest.state.encoder
        if encoder.is_gaussian.any():
            # One value beyond the data's range would turn the whole background grey.
            seen = encoder.statistics
            images = images.clip(seen.minimum.min(), seen.maximum.max())
        return cls(images).plot(ax, **kwargs)

    def _images(self) -> tuple[Array, dict[str, Any]]:
        samples = as_images(self.samples)
        return samples, {"cmap": "gray_r", **range_of(samples)}
