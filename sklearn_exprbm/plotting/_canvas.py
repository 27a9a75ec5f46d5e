"""Axes, and grids of images to put on them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _validation as valid
from .._extras import require
from .._typing import Array

_SHAPE = valid.Rule(
    "(height, width) or (height, width, 3)",
    lambda shape: (
        isinstance(shape, tuple | list)
        and len(shape) >= 2
        and all(map(valid.COUNT.accepts, shape))
        and tuple(shape[2:]) in ((), (1,), (3,))
    ),
)


def pyplot() -> Any:
    return require("matplotlib.pyplot", extra="plot", feature="sklearn_exprbm.plotting")


def given_or_new(ax: Any) -> Any:
    return pyplot().subplots()[1] if ax is None else ax


def as_images(rows: Any, image_shape: Sequence[int] | None) -> Array:
    """Fold rows into images, which are square and grey unless a shape is given."""
    valid.check("image_shape", image_shape, valid.NONE | _SHAPE)
    rows = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)
    shape = (
        (math.isqrt(rows.shape[1]),) * 2 if image_shape is None else tuple(image_shape)
    )
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"Rows of {rows.shape[1]} values do not make images of shape {shape}. Give "
            f"image_shape, such as (1, {rows.shape[1]})."
        )
    return rows.reshape(len(rows), *(shape[:2] if shape[2:] == (1,) else shape))


def stretch(images: Array, like: Array) -> Array:
    """Map the range of ``like`` to [0, 1]."""
    low, high = np.nanmin(like), np.nanmax(like)
    return ((images - low) / (high - low or 1)).clip(0, 1)


def draw_grid(ax: Any, images: Array, n_columns: int | None, **options: Any) -> Any:
    """Draw images with values in [0, 1], row by row, with clear lines between them."""
    valid.check("n_columns", n_columns, valid.NONE | valid.COUNT)
    n_columns = min(n_columns or math.ceil(math.sqrt(len(images))), len(images))
    n_spare = -len(images) % n_columns
    margins = [(0, n_spare), (0, 1), (0, 1), (0, 0)][: images.ndim]
    padded = np.pad(images, margins, constant_values=np.nan)
    grid = np.vstack(
        [np.hstack(row) for row in padded.reshape(-1, n_columns, *padded.shape[1:])]
    )[:-1, :-1]
    if grid.ndim == 3:
        grid = np.dstack([np.nan_to_num(grid), ~np.isnan(grid).any(axis=2)])
    ax.set_axis_off()
    return ax.imshow(
        grid, **{"vmin": 0, "vmax": 1, "interpolation": "nearest"} | options
    )
