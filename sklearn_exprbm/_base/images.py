"""Checks of images and signals, and of the windows that are asked of them."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._encoding.table import block_slices
from .._encoding.windows import Axis, Shape
from .._utils.typing import Array, MatrixLike
from .._utils.warnings import warn
from . import validation as valid

_LENGTH_PER_CHANNEL = 4  # at least, for two sizes to be a signal's
_AUTO_POOLS = 4  # along an axis
_LEAST_SIDE = 8  # of what may be a flat image
_MOVE_CHANNELS = "Channels must come last: pass np.moveaxis(X, 1, -1)."


def _sizes(most: int, description: str) -> valid.Rule:
    sizes = valid.list_of(valid.COUNT, description)
    return valid.Rule(description, lambda x: sizes.accepts(x) and len(x) <= most)


SHAPE = _sizes(3, "a tuple of one to three integers >= 1")
SIZE = valid.COUNT | _sizes(2, "a tuple of one for each axis")


def read_new_images(estimator: Any, X: MatrixLike) -> tuple[Array, dict[str, Any]]:
    """Give the images of a first fit, and the attributes that describe them."""
    values = _check_values(estimator, X)
    shape = _choose_shape(values.shape[1:], estimator.image_shape, estimator.patch_size)
    patch = _per_axis("patch_size", estimator.patch_size, shape)
    _check_patch(patch, shape, values.ndim)
    return values.reshape(len(values), *shape), {
        **(valid.describe_columns(X) if values.ndim == 2 else {}),
        "n_features_in_": math.prod(shape),
        "image_shape_": shape,
        "patch_shape_": (*patch, shape[2]),
    }


def read_images(estimator: Any, X: MatrixLike) -> Array:
    """Give images like those of the fit, whether they come as arrays or flat rows."""
    shape = estimator.image_shape_
    if hasattr(X, "columns"):  # a wrong name is a better clue than the NaN it makes
        validate_data(estimator, X, reset=False, skip_check_array=True)
    values = _check_values(estimator, X)
    given = values.shape[1:]
    if values.ndim == 2 and not hasattr(X, "columns"):
        validate_data(estimator, values, reset=False, skip_check_array=True)
    elif values.ndim > 2 and not _is_same(given, shape):
        is_turned = _is_same((*given[1:], given[0]), shape)
        raise ValueError(
            f"X has images of shape {given}, but {type(estimator).__name__} was fitted "
            f"on {_spell(shape)}. "
            + (_MOVE_CHANNELS if is_turned else "Resize, crop or pad them to that.")
        )
    return values.reshape(len(values), *shape)


def lay_out_windows(estimator: Any) -> list[Axis]:
    """Give the two axes of a fitted estimator, by its stride and pools as of now."""
    shape, is_auto = estimator.image_shape_, valid.AUTO.accepts(estimator.pool_size)
    strides = _per_axis("stride", estimator.stride, shape)
    pools = _per_axis("pool_size", 1 if is_auto else estimator.pool_size, shape)
    axes = []
    for length, patch, stride, pool in zip(
        shape, estimator.patch_shape_, strides, pools, strict=False
    ):
        axis = Axis(length, patch, min(stride, length), 1)
        pool = math.ceil(axis.n_windows / _AUTO_POOLS) if is_auto else pool
        axes.append(axis._replace(pool=min(pool, axis.n_windows)))
    return axes


def _check_values(estimator: BaseEstimator, X: Any) -> Array:
    """Validate the values. An array keeps its type, and is not copied."""
    if isinstance(X, list | tuple) and len(shapes := set(map(np.shape, X))) > 1:
        one, other = sorted(shapes)[:2]
        raise ValueError(
            f"X has images of several shapes, such as {one} and {other}. Resize, crop "
            "or pad them to one."
        )
    if np.ma.is_masked(X):
        X = np.ma.filled(np.ma.asarray(X, np.float64), np.nan)
    values = check_array(
        X, allow_nd=True, ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if values.dtype == object:
        values = values.astype(np.float64)
    if values.ndim > 4 or not values.size:
        raise ValueError(
            "X must be flat rows, (n, height, width) or (n, height, width, channels), "
            f"with no empty axis; got the shape {values.shape}."
        )
    if values.dtype.kind in "mM":
        raise ValueError("X holds dates or times. Turn them into numbers first.")
    for some in block_slices(len(values), values[0].size):
        if (
            values.dtype.kind == "f"
            and not (is_finite := np.isfinite(values[some])).all()
        ):
            first = some.start + np.argmin(is_finite) // values[0].size
            raise ValueError(
                f"X[{first}] contains NaN or infinity, and {type(estimator).__name__} "
                "takes no missing values. Fill them in first."
            )
    return values


def _choose_shape(given: Shape, asked: Any, patch_size: Any) -> Shape:
    """Give (height, width, channels), which for a signal is (length, 1, channels)."""
    if asked is None and len(given) == 1:
        _warn_if_flat_images(given[0])
    shape = given if asked is None else tuple(map(int, asked))
    if math.prod(shape) != math.prod(given):
        raise ValueError(
            f"image_shape={shape} has {math.prod(shape):,} values, but each row of X "
            f"has {math.prod(given):,}."
        )
    if len(given) > 1 and not _is_same(given, shape):
        is_turned = _is_same((*given[1:], given[0]), shape)
        raise ValueError(
            f"image_shape is {shape}, but X has images of shape {given}. "
            + (_MOVE_CHANNELS if is_turned else "Leave image_shape out.")
        )
    if len(given) == 3:
        return given
    if len(shape) != 2:
        return (*shape, 1, 1)[:3]
    is_long = asked is not None and shape[0] >= _LENGTH_PER_CHANNEL * shape[1]
    is_signal = len(patch_size) == 1 if np.ndim(patch_size) else is_long
    return (shape[0], 1, shape[1]) if is_signal else (*shape, 1)


def _warn_if_flat_images(width: int) -> None:
    for channels in ((), (3,)):
        side = math.isqrt(width // math.prod(channels))
        if side >= _LEAST_SIDE and math.prod(shape := (side, side, *channels)) == width:
            warn(
                f"Each row of X is taken for a signal. Pass image_shape={shape} if it "
                f"is an image, or image_shape=({width},) to silence this."
            )


def _check_patch(patch: Shape, shape: Shape, n_dimensions: int) -> None:
    height, width, n_channels = shape
    is_turned = height in (1, 3) and width > height and n_channels >= _LEAST_SIDE
    if patch[0] > height or patch[1] > width:
        cure = "Choose a smaller patch_size."
        if is_turned:
            cure = _MOVE_CHANNELS
        elif patch[0] <= height and n_channels == 1:
            cure += f" For signals of {width} channels, pass patch_size=({patch[0]},)."
        size = f"{patch[0]}" if width == 1 else f"{patch[0]} x {patch[1]}"
        counted = f" (n_features={math.prod(shape)})" * (n_dimensions == 2)
        raise ValueError(
            f"A patch of {size} is larger than {_spell(shape)}{counted}. {cure}"
        )
    if is_turned and width == n_channels:
        warn(f"X is taken for {_spell(shape)}. {_MOVE_CHANNELS}")


def _per_axis(name: str, size: Any, shape: Shape) -> Shape:
    """Give a size down and across. A signal has no width to take one in."""
    if not np.ndim(size):
        return int(size), 1 if shape[1] == 1 else int(size)
    if len(size) == 1 and shape[1] > 1:
        raise ValueError(f"{name}={size!r} has one axis, but X has {_spell(shape)}.")
    return (*map(int, size), 1)[:2]


def _is_same(one: Shape, other: Shape) -> bool:
    """Compare shapes, but for their axes of length one."""
    return [n for n in one if n > 1] == [n for n in other if n > 1]


def _spell(shape: Shape) -> str:
    height, width, n = shape
    kind = (
        f"signals of length {height}" if width == 1 else f"images of {height} x {width}"
    )
    return f"{kind} with {n} channel{'s' * (n > 1)}"
