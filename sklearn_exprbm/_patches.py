"""An RBM on the small windows of images or signals."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base.estimator import (
    MetaEstimator,
    fit_inner_rbm,
    nested,
    output_library,
    parameters,
    resolved_params,
)
from ._encoding.table import Table
from ._images import shapes
from ._images.maps import Pooling, feature_maps, find_thresholds
from ._images.windows import Shape, Windows
from ._inference.passes import Inference
from ._rbm import RBM, ExpRBM
from ._tabular import TabularRBM
from ._training import auto
from ._training.dataset import Dataset
from ._training.layers import requested_units
from ._utils import rules
from ._utils.callbacks import Attributes, assign, with_callbacks
from ._utils.randomness import Purpose, generator, to_seed
from ._utils.typing import Array, MatrixLike, RandomState
from .units._groups import Group

_SCORED_WINDOWS = 10_000  # A round number, which `score` documents.
_RULES = {
    "rbm": rules.NONE | RBM,
    "image_shape": rules.NONE | shapes.SHAPE,
    "patch_size": shapes.SIZE,
    "stride": shapes.SIZE,
    "pool_size": rules.AUTO | shapes.SIZE,
    "pooling": rules.one_of("auto", "mean", "max", "share"),
    "dilations": rules.AUTO | rules.list_of(rules.COUNT, "a list of integers >= 1"),
    "flatten": rules.BOOLEAN,
    "max_patches": rules.NONE | rules.COUNT,
    "verbose": rules.VERBOSE,
}


@parameters
class PatchRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetaEstimator):
    """Features for images and signals, from an RBM on their small windows.

    ``fit`` trains the RBM on windows from all over the images. ``transform`` applies it
    at every position, and pools its hidden means over a coarse grid. For signals, it
    removes each window's mean, and takes windows on several time scales. You can change
    ``stride``, ``pool_size``, ``pooling`` and ``flatten`` without fitting again.

    Parameters
    ----------
    rbm : ExpRBM or None, default=None
        The model of a window, which is cloned. None is ``ExpRBM()``, whose parameters
        a grid search can still set, as in ``rbm__hidden_units``. Here its
        ``min_firing_rate="auto"`` allows rarely active units, and for signals its
        ``n_iter="auto"`` is one epoch.
    image_shape : tuple or None, default=None
        The shape of one row of ``X``. For images it is ``(height, width)`` or
        ``(height, width, channels)``, and for signals ``(length,)`` or ``(length,
        channels)``. Two sizes describe a signal if the first is at least four times the
        second, unless a tuple in ``patch_size`` says otherwise. With None, flat rows
        are signals, and other arrays are images unless ``patch_size`` has one axis.
    patch_size : int or tuple, default=6
        The size of a window, which always includes all the channels. A tuple is
        ``(height, width)`` for images, or ``(length,)`` for signals.
    stride : int or tuple, default=1
        The distance between neighbouring windows in ``transform``.
    pool_size : "auto", int or tuple, default="auto"
        Number of neighbouring windows along each axis that form one pool. The last pool
        takes the windows that are left. "auto" makes a coarse grid of pools, or a
        single pool if ``pooling`` is "share".
    pooling : {"auto", "mean", "max", "share"}, default="auto"
        How a pool summarises each hidden unit. "mean" and "max" apply to the unit's
        activations. "share" is the share of the windows in which the unit's input is
        above a threshold, which ``fit`` sets at a random quantile of those inputs.
        "auto" is "mean" for images and "share" for signals.
    dilations : "auto" or sequence of int, default="auto"
        The time scales on which a signal is read. With a dilation of 3, a window takes
        every third value. "auto" gives several, from 1 up to the one at which a window
        spans the whole signal. Images allow only a dilation of 1.
    flatten : bool, default=True
        If True, ``transform`` returns a flat row for each image. If False, it returns
        feature maps, which another ``PatchRBM`` can read.
    max_patches : int or None, default=100_000
        The maximum number of windows on which one call of ``fit`` or ``partial_fit``
        trains. None uses all the windows.
    verbose : int, default=0
        If positive, show a progress bar in ``fit`` and in ``transform``.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the windows and the model. None leaves that to ``rbm.random_state``.

    Attributes
    ----------
    rbm_ : ExpRBM
        The fitted model. Its columns are a window's values, in the order of
        ``patch_shape_``.
    image_shape_ : tuple of (height, width, channels)
        The shape of an image. A signal's is ``(length, 1, channels)``.
    patch_shape_ : tuple of (height, width, channels)
        The shape of a window. A signal's is ``(length, 1, channels)``.
    dilations_ : tuple of int
        The dilations that were used. Each one gives a pool ``n_components`` features.
    resolved_params_ : dict
        The value used for each parameter that was "auto", including those of ``rbm``.
    n_features_in_ : int
        Number of values in an image.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of flat rows' columns, if they were all strings.

    See Also
    --------
    ExpRBM : The model, which takes a whole image as one row.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM, PatchRBM
    >>> images = load_digits().images[:100]
    >>> patches = PatchRBM(ExpRBM(16), patch_size=3, pool_size=3, random_state=0)
    >>> patches.fit_transform(images).shape
    (100, 64)
    >>> patches.set_params(flatten=False).transform(images).shape
    (100, 2, 2, 16)
    """

    rbm: ExpRBM | None = None
    _: KW_ONLY
    image_shape: Shape | None = None
    patch_size: int | Shape = 6
    stride: int | Shape = 1
    pool_size: Literal["auto"] | int | Shape = "auto"
    pooling: str = "auto"
    dilations: Literal["auto"] | Sequence[int] = "auto"
    flatten: bool = True
    max_patches: int | None = 100_000
    verbose: int = 0
    random_state: RandomState = None

    _inner = ("rbm", ExpRBM)

    def fit(self, X: MatrixLike, y: Any = None, *, X_val: MatrixLike = None) -> Self:
        """Train the model on windows at random positions.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width[, channels]), or flat rows
            The images or signals, on any scale. A mapped file is read as needed.
        y : None
            Ignored.
        X_val : array-like or None, default=None
            Images to score after each epoch, for ``rbm_.validation_curve_``.

        Returns
        -------
        self : PatchRBM
            The fitted estimator.
        """
        return self._fit(X, y, X_val)

    def partial_fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Train for one epoch on a chunk of images, at a constant learning rate.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width[, channels]), or flat rows
            The chunk, of any number of images.
        y : None
            Ignored.

        Returns
        -------
        self : PatchRBM
            The estimator.
        """
        return self._fit(X, y, is_chunk=True)

    def transform(self, X: MatrixLike) -> Array:
        """Compute the hidden means of every window, and pool them.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width[, channels]), or flat rows
            Images or signals of the size that ``fit`` saw.

        Returns
        -------
        H : ndarray of shape (n_samples, pools down, pools across, n_maps)
            The feature maps, or flat rows if ``flatten`` is True. There is a map for
            each hidden unit and dilation, and a signal's maps are one pool across. They
            are computed in ``float32``, and returned in ``float64`` if ``X`` needs it.
        """
        output = output_library(self)
        if not self.flatten and output != "default":
            raise ValueError(
                f"With flatten=False, the maps do not fit in a {output} DataFrame. "
                "Call set_output(transform='default') on this step."
            )
        maps = pooled_maps(self, X)
        return maps.reshape(len(maps), -1) if self.flatten else maps

    def score(self, X: MatrixLike, y: Any = None) -> float:
        """Compute minus the mean reconstruction error of up to 10,000 windows.

        Every model is scored on the same windows, so the score can compare learning
        rates and hidden units. It cannot compare patch sizes, dilations, strides or
        pooling.

        Parameters
        ----------
        X : array-like of shape (n_samples, height, width[, channels]), or flat rows
            Images or signals of the size that ``fit`` saw.
        y : None
            Ignored.

        Returns
        -------
        score : float
            Zero for a perfect reconstruction, and lower for a worse one.
        """
        check_is_fitted(self)
        windows = scored_windows(self, X)
        return -float(_layer(self).errors(windows, False, []).mean())

    @with_callbacks
    def _fit(
        self, X: MatrixLike, y: Any, X_val: MatrixLike = None, is_chunk: bool = False
    ) -> Self:
        rbm = self._plan_rbm()
        attributes = Attributes()
        if self.__sklearn_is_fitted__() and (is_chunk or rbm.warm_start):
            shapes.check_unchanged(self)
            rbm = copy(self.rbm_).set_params(**rbm.get_params())
            images = shapes.read_images(self, X)
        else:
            images, attributes = shapes.read_new_images(self, X)
            attributes |= self._time_scales(images.shape, attributes["patch_shape_"][0])
        # The estimator changes only after training, so a copy holds the new shapes.
        draft = assign(copy(self), attributes)
        pooling = _pooling(draft)  # This refuses bad strides and pools before training.
        # Each call that goes on training must draw other windows than the last.
        n_passes = getattr(rbm, "n_iter_", 0)
        rng = generator(to_seed(rbm.random_state), Purpose.WINDOWS, n_passes)
        windows = _windows(draft, images, self.max_patches, rng)
        windows.clip_outliers()
        with rules.explained("In X_val"):
            validation = None if X_val is None else _rows(scored_windows(draft, X_val))
        chosen = auto.patch_params(rbm._params(), draft._is_signal)
        values = {
            "pool_size": tuple(axis.pool for axis in pooling.axes),
            "pooling": pooling.kind,
            "dilations": draft.dilations_,
        }
        resolved = resolved_params(self, values)
        attributes["resolved_params_"] = resolved | nested("rbm", chosen)

        def fit() -> None:
            assign(rbm, chosen)
            try:
                rbm._fit(rbm._params(), _rows(windows, validation, is_chunk))
            finally:  # A model that Ctrl-C has stopped needs its thresholds too.
                if rbm.__sklearn_is_fitted__():
                    attributes["_thresholds"] = find_thresholds(
                        rbm._fitted().inference,
                        windows,
                        len(draft.dilations_),
                        generator(rbm._state.optimizer.seed, Purpose.WINDOWS),
                    )

        fit_inner_rbm(self, rbm, fit, {"X": X, "y": y, "X_val": X_val}, attributes)
        return self

    def _time_scales(self, shape: Shape, patch: int) -> Attributes:
        """Return the attributes that say how windows are cut from signals."""
        _, length, width, _ = shape
        is_signal = width == 1
        dilations = auto.dilations(length, patch, is_signal)
        if not rules.AUTO.accepts(self.dilations):
            dilations = tuple(map(int, self.dilations))
        if not is_signal and dilations != (1,):
            raise ValueError("dilations are for signals, but X holds images.")
        return {
            "dilations_": dilations,
            # A window of one value would be nothing but its baseline.
            "_removes_baseline": is_signal and patch > 1,
            "_thresholds": None,
        }

    @property
    def _is_signal(self) -> bool:
        return self.image_shape_[1] == 1

    def _plan_rbm(self) -> ExpRBM:
        """Check the parameters, and return the unfitted model of a window."""
        rules.check_parameters(self, _RULES)
        rbm = ExpRBM() if self.rbm is None else clone(self.rbm)
        units = [unit for unit, _ in requested_units(rbm._params().visible_units)]
        if isinstance(rbm, TabularRBM) or any(isinstance(x, Group) for x in units):
            raise ValueError(
                "rbm must have one visible unit for each value of a window. It "
                "cannot be a TabularRBM, or have categorical, ordinal or multinomial "
                "units."
            )
        if rbm.missing_values == rbm.missing_values:  # Only NaN differs from itself.
            raise ValueError(
                "Images cannot have missing values, so rbm must leave missing_values "
                f"at NaN; got {rbm.missing_values!r}."
            )
        if self.random_state is not None:
            rbm.random_state = self.random_state
        rbm.verbose = self.verbose or rbm.verbose
        return rbm

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        n_pools = math.prod(axis.n_pools for axis in _pooling(self).axes)
        return n_pools * len(self.dilations_) * len(self.rbm_.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rbm_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.string = inputs.sparse = inputs.allow_nan = False
        inputs.three_d_array = True
        return tags


def pooled_maps(estimator: PatchRBM, X: MatrixLike) -> Array:
    """Return the maps of ``transform``, whatever ``flatten`` and ``set_output`` say."""
    check_is_fitted(estimator)
    pooling = _pooling(estimator)
    images = shapes.read_images(estimator, X)
    return feature_maps(_layer(estimator), images, pooling, estimator.verbose)


def scored_windows(estimator: PatchRBM, X: MatrixLike) -> Windows:
    """Choose the same windows for every model, whatever its seed."""
    images = shapes.read_images(estimator, X)
    return _windows(estimator, images, _SCORED_WINDOWS, generator(0))


def _windows(
    estimator: PatchRBM, images: Array, n_windows: int | None, rng: np.random.Generator
) -> Windows:
    return Windows(
        images,
        estimator.patch_shape_,
        n_windows,
        rng,
        estimator.dilations_,
        estimator._removes_baseline,
    )


def _pooling(estimator: PatchRBM) -> Pooling:
    """Lay out the windows and the pools, by the parameters as they are now."""
    rules.check_parameters(estimator, _RULES)
    kind = estimator.pooling
    if kind == "auto":
        kind = auto.pooling(estimator._is_signal)
    axes = shapes.lay_out_windows(estimator, kind)
    return Pooling(
        axes,
        kind,
        estimator._removes_baseline,
        estimator.dilations_,
        estimator._thresholds,
    )


def _layer(estimator: PatchRBM) -> Inference:
    """Return the fitted model, on the CPU and with the threads that ``rbm`` has now."""
    n_threads = None if estimator.rbm is None else estimator.rbm.n_threads
    rbm = assign(copy(estimator.rbm_), {"device": "cpu", "n_threads": n_threads})
    return rbm._fitted().inference


def _rows(
    windows: Windows, validation: Dataset | None = None, is_chunk: bool = False
) -> Dataset:
    """Wrap windows as training rows, whose columns are all of one kind."""
    weights = np.ones(windows.shape[0])
    return Dataset(
        Table(windows),
        weights,
        validation=validation,
        is_chunk=is_chunk,
        is_one_kind=True,
    )


PATCHES = rules.Rule("a PatchRBM", lambda value: isinstance(value, PatchRBM))
