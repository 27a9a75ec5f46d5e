"""Where in an image the hidden units of a ``PatchRBM`` respond."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._patches import PATCHES, PatchRBM, pooled_maps
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from ._canvas import ImageGrid, as_images
from ._filters import strongest_filters


class FeatureMapDisplay(ImageGrid):
    """A grid of feature maps, each from its own least value to its greatest.

    Parameters
    ----------
    maps : ndarray of shape (n_maps, height, width)
        The maps, in the order to draw them. A signal's are one value wide, and are
        drawn as the rows of one picture.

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
    >>> from sklearn_exprbm import ExpRBM, PatchRBM
    >>> from sklearn_exprbm.plotting import FeatureMapDisplay
    >>> images = load_digits().images[:100]
    >>> patches = PatchRBM(ExpRBM(16, n_iter=5), patch_size=3).fit(images)
    >>> FeatureMapDisplay.from_estimator(patches, images[0], n_maps=9).maps.shape
    (9, 6, 6)
    """

    def __init__(self, maps: Array) -> None:
        self.maps = maps

    @classmethod
    def from_estimator(
        cls,
        estimator: PatchRBM,
        image: MatrixLike,
        *,
        n_maps: int = 36,
        pooled: bool = False,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the maps of the units that ``FilterDisplay`` shows, in its order.

        Parameters
        ----------
        estimator : PatchRBM
            A fitted model.
        image : array-like
            One image or signal, as ``X[0]`` gives it.
        n_maps : int, default=36
            The most to draw.
        pooled : bool, default=False
            Draw the pools that ``transform`` gives, and not every window.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : FeatureMapDisplay
            The display, with its artists as attributes.
        """
        rules.check("estimator", estimator, PATCHES)
        rules.check("n_maps", n_maps, rules.COUNT)
        rules.check("pooled", pooled, rules.BOOLEAN)
        check_is_fitted(estimator)
        if not pooled:
            estimator = copy(estimator).set_params(pool_size=1)
        # A row of a DataFrame goes back into one, to keep its names.
        X = image.to_frame().T if hasattr(image, "to_frame") else [image]
        if np.size(image) != estimator.n_features_in_ or np.ndim(image) > 3:
            raise ValueError(
                f"image must be one image of shape {estimator.image_shape_}, as X[0] "
                f"gives it; got the shape {np.shape(image)}."
            )
        (maps,) = pooled_maps(estimator, X)
        units, _ = strongest_filters(estimator.rbm_, n_maps)
        return cls(np.moveaxis(maps[..., units], -1, 0)).plot(ax, **kwargs)

    def _images(self) -> tuple[Array, dict[str, Any]]:
        maps = as_images(self.maps)
        maps = maps - maps.min(axis=(1, 2), keepdims=True)
        sizes = maps.max(axis=(1, 2), keepdims=True)
        maps /= np.where(sizes > 0, sizes, 1)
        options: dict[str, Any] = {"cmap": "magma", "vmin": 0, "vmax": 1}
        if maps.shape[2] == 1:
            # The maps of a signal become the rows of a single picture.
            maps = maps[None, :, :, 0]
            options["aspect"] = "auto"
        return maps, options
