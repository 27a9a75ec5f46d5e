"""Axes, and grids of images to put on them."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._encoding.frames import library_of
from .._utils import rules
from .._utils.extras import require
from .._utils.typing import Array

_SHAPE = rules.Rule(
    "(height, width) or (height, width, 3)",
    lambda shape: (
        isinstance(shape, tuple | list)
        and len(shape) >= 2
        and all(map(rules.COUNT.accepts, shape))
        and tuple(shape[2:]) in ((), (1,), (3,))
    ),
)


def pyplot() -> Any:
    """Import ``matplotlib.pyplot``, which is an optional dependency."""
    return require("matplotlib.pyplot", extra="plot", feature="sklearn_exprbm.plotting")


def given_or_new(ax: Any) -> Any:
    return pyplot().subplots()[1] if ax is None else ax


def heat_map(ax: Any, values: Array, label: str, **options: Any) -> Any:
    """Draw a matrix with a labelled colour bar, and return the image."""
    if ax is None:
        # Long names on the axes need a layout that makes room for them.
        _, ax = pyplot().subplots(layout="constrained")
    image = ax.imshow(values, **options)
    ax.figure.colorbar(image, ax=ax, label=label)
    return image


def as_images(rows: Any, image_shape: Sequence[int] | None = None) -> Array:
    """Fold rows into images, which are square and grey unless a shape is given."""
    rules.check("image_shape", image_shape, rules.NONE | _SHAPE)
    rows = _as_numbers(rows)
    if rows.ndim > 2:
        image_shape = rows.shape[1:]
        rows = rows.reshape(len(rows), -1)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"Expected rows or images, but got the shape {rows.shape}.")
    side = math.isqrt(rows.shape[1])
    shape = (side, side) if image_shape is None else tuple(image_shape)
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"Rows of {rows.shape[1]} values do not make images of shape {shape}. Give "
            f"image_shape, such as (1, {rows.shape[1]}), or reshape the rows."
        )
    if shape[2:] == (1,):  # One channel is grey.
        shape = shape[:2]
    return rows.reshape(-1, *shape)


def _as_numbers(rows: Any) -> Array:
    try:
        if library_of(rows) == "pandas":
            return rows.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Only numbers can be drawn as images: {error}") from error


def range_of(images: Array) -> dict[str, float]:
    return {"vmin": np.nanmin(images), "vmax": np.nanmax(images)}


class ImageGrid:
    """What the displays that draw a grid of images have in common."""

    _n_columns: int | None = None

    def plot(
        self, ax: Any = None, *, n_columns: int | None = None, **kwargs: Any
    ) -> Self:
        """Draw the grid.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        n_columns : int or None, default=None
            Images in a row of the grid. None makes the grid near square, or puts ten
            reconstructions in a row. A signal's maps are always one below the other.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : object
            The display, with its artists as attributes.
        """
        images, options = self._images()
        n_columns = self._n_columns if n_columns is None else n_columns
        self.image_ = _draw_grid(ax, images, n_columns, **options | kwargs)
        self.ax_ = self.image_.axes
        self.figure_ = self.ax_.figure
        return self

    def _images(self) -> tuple[Array, dict[str, Any]]:
        """Return the images to draw, and the default arguments of ``imshow``."""
        raise NotImplementedError


def _draw_grid(ax: Any, images: Array, n_columns: int | None, **options: Any) -> Any:
    """Draw images row by row, from ``vmin`` to ``vmax``, with clear lines between."""
    rules.check("n_columns", n_columns, rules.NONE | rules.COUNT)
    n_columns = min(n_columns or math.ceil(math.sqrt(len(images))), len(images))
    n_spare = -len(images) % n_columns
    # The gap grows with the images, as one pixel would vanish between photographs.
    gap = max(min(images.shape[1:3]) // 30, 1)
    margins = [(0, n_spare), (0, gap), (0, gap), (0, 0)][: images.ndim]
    padded = np.pad(images, margins, constant_values=np.nan)
    tile_rows = padded.reshape(-1, n_columns, *padded.shape[1:])
    grid = np.vstack([np.hstack(row) for row in tile_rows])[:-gap, :-gap]
    if grid.ndim == 3:
        # imshow neither scales colours nor clears their NaN, so that is done here.
        low = options["vmin"]
        high = options["vmax"]
        colours = ((grid - low) / (high - low or 1)).clip(0, 1)
        grid = np.dstack([np.nan_to_num(colours), ~np.isnan(grid).any(axis=2)])
    if "norm" in options:  # matplotlib refuses limits beside a norm.
        del options["vmin"], options["vmax"]
    ax = given_or_new(ax)
    ax.set_axis_off()
    return ax.imshow(grid, **{"interpolation": "nearest"} | options)
