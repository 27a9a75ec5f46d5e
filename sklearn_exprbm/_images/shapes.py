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

# Two sizes look like a signal's if one is at least this many times the other. This and
# the least side of an image are round numbers, which are not critical.
_LENGTH_PER_CHANNEL = 4
_LEAST_SIDE = 8
_MOVE_CHANNELS = "Channels must come last: pass np.moveaxis(X, 1, -1)."


def _sizes(most: int, description: str) -> rules.Rule:
    sizes = rules.list_of(rules.COUNT, description)
    return rules.Rule(description, lambda x: sizes.accepts(x) and len(x) <= most)


SHAPE = _sizes(3, "a tuple of one to three integers >= 1")
SIZE = rules.COUNT | _sizes(2, "(height, width) or (length,), without the channels")


def read_new_images(estimator: Any, X: MatrixLike) -> tuple[Array, dict[str, Any]]:
    """Return the images of a first fit, and the fitted attributes that describe them.

    The images have the shape (image, height, width, channel).
    """
    values = _check_values(estimator, X)
    given = values.shape[1:]
    shape = _choose_shape(given, estimator.image_shape, estimator.patch_size)
    # A misread shape often causes the errors below, so they pass this advice on.
    advice = ""
    if estimator.image_shape is None:
        advice = _other_reading(given, estimator.patch_size)
    patch = _per_axis("patch_size", estimator.patch_size, shape, advice)
    if patch[0] > shape[0] or patch[1] > shape[1]:
        size = patch[0] if shape[1] == 1 else f"{patch[0]} x {patch[1]}"
        # scikit-learn's checks expect "n_features=1" in the error for one column.
        counted = f" (n_features={given[0]})" if len(given) == 1 else ""
        raise ValueError(
            f"A patch of {size} is larger than {_spell(shape)}{counted}. "
            f"{advice or 'Choose a smaller patch_size.'}"
        )
    if advice:
        warn(
            f"X is taken for {_spell(shape)}. {advice} To silence this, pass "
            f"image_shape={shape}."
        )
    attributes = describe_columns(X) if values.ndim == 2 else {}
    return values.reshape(-1, *shape), attributes | {
        "n_features_in_": math.prod(shape),
        "image_shape_": shape,
        "patch_shape_": (*patch, shape[2]),
    }


def read_images(estimator: Any, X: MatrixLike) -> Array:
    """Return images like those of the fit, whether they come as arrays or flat rows."""
    shape = estimator.image_shape_
    is_frame = hasattr(X, "columns")
    if is_frame:
        # The names are checked first, as a wrong one is a better clue than its NaN.
        validate_data(estimator, X, reset=False, skip_check_array=True)
    values = _check_values(estimator, X)
    given = values.shape[1:]
    if not _is_same(given, shape) and _is_same(values.shape, shape):
        raise ValueError("X is one image, and not an array of them. Pass X[None].")
    if values.ndim == 2 and not is_frame:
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
    return values.reshape(-1, *shape)


def check_unchanged(estimator: Any) -> None:
    """Refuse to go on training with other shapes than the fitted ones."""
    shape = estimator.image_shape_
    asked = estimator.image_shape or shape
    patch = _per_axis("patch_size", estimator.patch_size, shape)
    if patch != estimator.patch_shape_[:2] or not _is_same(asked, shape):
        raise ValueError(
            "patch_size or image_shape has changed since the model was fitted, so "
            "training cannot go on from it. Restore them, or fit a clone."
        )


def lay_out_windows(estimator: Any, pooling: str) -> list[Axis]:
    """Return the two axes of the fitted images, with their windows and pools."""
    shape = estimator.image_shape_
    is_auto = rules.AUTO.accepts(estimator.pool_size)
    strides = _per_axis("stride", estimator.stride, shape)
    pools = _per_axis("pool_size", 1 if is_auto else estimator.pool_size, shape)
    axes = []
    for i in range(2):
        stride = min(strides[i], shape[i])
        axis = Axis(shape[i], estimator.patch_shape_[i], stride, pool=1)
        pool = auto.pool_size(axis.n_windows, pooling) if is_auto else pools[i]
        axes.append(axis._replace(pool=min(pool, axis.n_windows)))
    return axes


def _check_values(estimator: BaseEstimator, X: Any) -> Array:
    """Validate the values. An array keeps its type, and is not copied."""
    if getattr(X, "dtype", None) == np.dtype(object) and np.ndim(X) == 1:
        X = list(X)  # Each cell of a DataFrame's column may hold a whole image.
    if isinstance(X, list | tuple):
        shapes = set(map(np.shape, X))
        if len(shapes) > 1:
            raise ValueError(
                f"X has images of several shapes, such as {min(shapes)} and "
                f"{max(shapes)}. Resize, crop or pad them to one."
            )
    if np.ma.is_masked(X):
        # check_array would drop the mask, and use the values that lie under it.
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
    """Name the first image that has NaN or infinity. A mapped file is read in parts."""
    for some in block_slices(len(values), values[0].size):
        is_finite = np.isfinite(values[some])
        if not is_finite.all():
            first = some.start + is_finite.argmin() // values[0].size
            raise ValueError(
                f"X[{first}] contains NaN or infinity, and {name} takes no missing "
                "values. Fill them in first."
            )


def _choose_shape(given: Shape, asked: Any, patch_size: Any) -> Shape:
    """Return (height, width, channels), which for a signal is (length, 1, channels).

    ``given`` is the shape of one row of ``X``, and ``asked`` is ``image_shape``.
    """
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
    if len(shape) == 3:
        return shape
    if len(shape) == 1:
        return shape[0], 1, 1
    # Two sizes may be a grey image's, or a signal's length and channels.
    if np.ndim(patch_size):
        is_signal = len(patch_size) == 1
    else:
        is_signal = asked is not None and _is_long(*shape)
    return (shape[0], 1, shape[1]) if is_signal else (*shape, 1)


def _other_reading(given: Shape, patch_size: Any) -> str:
    """Say what else rows of this shape may be, and how to have them read so.

    Return "" if there is no reason for doubt.
    """
    match given:
        case (n_values,):
            for n_channels, last in [(1, ""), (3, ", 3")]:
                side = math.isqrt(n_values // n_channels)
                if side >= _LEAST_SIDE and side**2 * n_channels == n_values:
                    return (
                        f"If its rows are images, pass image_shape=({side}, {side}"
                        f"{last}). If they come from another PatchRBM, give that "
                        "flatten=False."
                    )
        case (1 | 3 | 4, height, width) if min(height, width) >= _LEAST_SIDE:
            return f"Its channels may come first. {_MOVE_CHANNELS}"
        # A patch_size of two sizes says that these are images, however narrow.
        case (n_channels, length) if (
            _is_long(length, n_channels) and np.size(patch_size) == 1
        ):
            return (
                f"These may be signals whose {n_channels} channels come first. "
                f"{_MOVE_CHANNELS} Signals also need a patch_size of one axis, such as "
                "(6,)."
            )
        case (length, n_channels) if (
            _is_long(length, n_channels) and n_channels > 1 and not np.ndim(patch_size)
        ):
            return (
                f"For signals of {n_channels} channels, pass "
                f"patch_size=({patch_size},)."
            )
    return ""


def _per_axis(name: str, size: Any, shape: Shape, advice: str = "") -> Shape:
    """Return a size as (down, across). Across a signal it is always 1."""
    is_signal = shape[1] == 1
    if not np.ndim(size):
        return int(size), 1 if is_signal else int(size)
    if len(size) == 1 and not is_signal:
        raise ValueError(f"{name}={size!r} has one axis, but X has {_spell(shape)}.")
    if is_signal and math.prod(size[1:]) > 1:
        cure = "For images, pass an image_shape of (height, width, channels)."
        raise ValueError(
            f"{name}={size!r} has two axes, but X has {_spell(shape)}. {advice or cure}"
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
    """Describe (height, width, channels) in words, for a message."""
    height, width, n_channels = shape
    channels = "1 channel" if n_channels == 1 else f"{n_channels} channels"
    if width == 1:
        return f"signals of length {height} with {channels}"
    return f"images of {height} x {width} with {channels}"
