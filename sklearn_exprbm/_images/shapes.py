"""Checks of images and signals, and of the windows that are asked of them."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._base.validation import describe_columns
from .._encoding.matrix import block_slices
from .._training import auto
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from .._utils.warnings import warn
from .windows import Axis, Shape

_LENGTH_PER_CHANNEL = 4  # at least, for two sizes to be a signal's
_LEAST_SIDE = 8  # of what looks like an image
_MOVE_CHANNELS = "Channels must come last: pass np.moveaxis(X, 1, -1)."


def _sizes(most: int, description: str) -> rules.Rule:
    sizes = rules.list_of(rules.COUNT, description)
    return rules.Rule(description, lambda x: sizes.accepts(x) and len(x) <= most)


SHAPE = _sizes(3, "a tuple of one to three integers >= 1")
SIZE = rules.COUNT | _sizes(2, "(height, width) or (length,), without the channels")


def read_new_images(estimator: Any, X: MatrixLike) -> tuple[Array, dict[str, Any]]:
    """Give the images of a first fit, and the attributes that describe them."""
    values = _check_values(estimator, X)
    given, asked = values.shape[1:], estimator.image_shape
    shape = _choose_shape(given, asked, estimator.patch_size)
    doubt = _doubt(given, shape, estimator.patch_size) if asked is None else ""
    patch = _per_axis("patch_size", estimator.patch_size, shape, doubt)
    if patch[0] > shape[0] or patch[1] > shape[1]:
        size = f"{patch[0]}" if shape[1] == 1 else f"{patch[0]} x {patch[1]}"
        counted = f" (n_features={given[0]})" if len(given) == 1 else ""
        raise ValueError(
            f"A patch of {size} is larger than {_spell(shape)}{counted}. "
            f"{doubt or 'Choose a smaller patch_size.'}"
        )
    # This refuses bad strides and pools before training.
    lay_out_windows(shape, patch, estimator.stride, estimator.pool_size, "mean")
    if doubt:
        warn(
            f"X is taken for {_spell(shape)}. {doubt} To silence this, pass "
            f"image_shape={shape}."
        )
    return values.reshape(len(values), *shape), {
        **(describe_columns(X) if values.ndim == 2 else {}),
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
    if not _is_same(given, shape) and _is_same(values.shape, shape):
        raise ValueError("X is one image, and not an array of them. Pass X[None].")
    if values.ndim == 2 and not hasattr(X, "columns"):
        validate_data(estimator, values, reset=False, skip_check_array=True)
    elif values.ndim > 2 and not _is_same(given, shape):
        cure = "Resize, crop or pad them to that."
        if _is_channels_first(given, shape):
            cure = _MOVE_CHANNELS
        elif given[:2] == shape[:2]:
            cure = "Give them the same channels."
        raise ValueError(
            f"X has images of shape {given}, but {type(estimator).__name__} was fitted "
            f"on {_spell(shape)}. {cure}"
        )
    return values.reshape(len(values), *shape)


def check_unchanged(estimator: Any) -> None:
    """Refuse to go on training with other shapes than the fitted ones."""
    shape, asked = estimator.image_shape_, estimator.image_shape
    patch = _per_axis("patch_size", estimator.patch_size, shape)
    if patch != estimator.patch_shape_[:2] or not _is_same(asked or shape, shape):
        raise ValueError(
            "patch_size or image_shape has changed since the model was fitted, so "
            "training cannot go on from it. Restore them, or fit a clone."
        )


def lay_out_windows(
    shape: Shape, patch: Shape, stride: Any, pool_size: Any, pooling: str
) -> list[Axis]:
    """Give the two axes of an image, with their windows and pools."""
    is_auto = rules.AUTO.accepts(pool_size)
    strides = _per_axis("stride", stride, shape)
    pools = _per_axis("pool_size", 1 if is_auto else pool_size, shape)
    axes = []
    for i in range(2):
        axis = Axis(shape[i], patch[i], min(strides[i], shape[i]), pool=1)
        pool = auto.pool_size(axis.n_windows, pooling) if is_auto else pools[i]
        axes.append(axis._replace(pool=min(pool, axis.n_windows)))
    return axes


def _check_values(estimator: BaseEstimator, X: Any) -> Array:
    """Validate the values. An array keeps its type, and is not copied."""
    if getattr(X, "dtype", None) == np.dtype(object) and np.ndim(X) == 1:
        X = list(X)  # such as a column of images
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
    if values.dtype.kind == "f":
        _refuse_missing(values, type(estimator).__name__)
    return values


def _refuse_missing(values: Array, name: str) -> None:
    """Look at the extremes, which show NaN and infinity and need no mask."""
    axes = tuple(range(1, values.ndim))
    for some in block_slices(len(values), values[0].size):
        extremes = values[some].min(axis=axes), values[some].max(axis=axes)
        for i in np.flatnonzero(~np.isfinite(np.array(extremes)).all(axis=0)):
            raise ValueError(
                f"X[{some.start + i}] contains NaN or infinity, and {name} takes no "
                "missing values. Fill them in first."
            )


def _choose_shape(given: Shape, asked: Any, patch_size: Any) -> Shape:
    """Give (height, width, channels), which for a signal is (length, 1, channels)."""
    shape = given if asked is None else tuple(map(int, asked))
    if math.prod(shape) != math.prod(given):
        raise ValueError(
            f"image_shape={shape} has {math.prod(shape):,} values, but each row of X "
            f"has {math.prod(given):,}."
        )
    if len(given) > 1 and not _is_same(given, shape):
        is_first = _is_channels_first(given, shape)
        raise ValueError(
            f"image_shape is {shape}, but X has images of shape {given}. "
            + (_MOVE_CHANNELS if is_first else "Leave image_shape out.")
        )
    if len(given) == 3:
        return given
    if len(shape) != 2:
        return shape if len(shape) == 3 else (shape[0], 1, 1)
    if np.ndim(patch_size):
        is_signal = len(patch_size) == 1
    else:
        is_signal = asked is not None and _is_long(*shape)
    return (shape[0], 1, shape[1]) if is_signal else (*shape, 1)


def _doubt(given: Shape, shape: Shape, patch_size: Any) -> str:
    """Say what else ``X`` looks like, if it may have been misread."""
    height, width, n_channels = shape
    if len(given) == 1:
        for channels in ((), (3,)):
            side = math.isqrt(height // math.prod(channels))
            if side >= _LEAST_SIDE and side**2 * math.prod(channels) == height:
                square = (side, side, *channels)
                return (
                    f"If its rows are images, pass image_shape={square}. If they "
                    "come from another PatchRBM, give that flatten=False."
                )
    elif len(given) == 3:
        if height in (1, 3, 4) and min(width, n_channels) >= _LEAST_SIDE:
            return f"Its channels may come first. {_MOVE_CHANNELS}"
    elif width == 1:
        if _is_long(n_channels, height):
            return f"Its channels may come first. {_MOVE_CHANNELS}"
    elif _is_long(width, height) and not np.ndim(patch_size) and height < patch_size:
        return (
            f"If these are signals with {height} channels, their channels come first. "
            f"{_MOVE_CHANNELS}"
        )
    elif _is_long(height, width) and not np.ndim(patch_size):
        return f"For signals of {width} channels, pass patch_size=({patch_size},)."
    return ""


def _per_axis(name: str, size: Any, shape: Shape, doubt: str = "") -> Shape:
    """Give a size down and across. A signal has no width to take one in."""
    is_signal = shape[1] == 1
    if not np.ndim(size):
        return int(size), 1 if is_signal else int(size)
    if len(size) == 1 and not is_signal:
        raise ValueError(f"{name}={size!r} has one axis, but X has {_spell(shape)}.")
    if is_signal and math.prod(size[1:]) > 1:
        cure = "For images, pass an image_shape of (height, width, channels)."
        raise ValueError(
            f"{name}={size!r} has two axes, but X has {_spell(shape)}. {doubt or cure}"
        )
    return int(size[0]), 1 if is_signal else int(size[1])


def _is_long(length: int, n_channels: int) -> bool:
    return length >= _LENGTH_PER_CHANNEL * n_channels


def _is_same(one: Shape, other: Shape) -> bool:
    """Compare shapes, but for their axes of length one."""
    return [n for n in one if n > 1] == [n for n in other if n > 1]


def _is_channels_first(given: Shape, expected: Shape) -> bool:
    return _is_same((*given[1:], given[0]), expected)


def _spell(shape: Shape) -> str:
    height, width, n = shape
    if width == 1:
        return f"signals of length {height} with {n} channel{'s' * (n > 1)}"
    return f"images of {height} x {width} with {n} channel{'s' * (n > 1)}"
