"""A fitted RBM: its public weights, and the private state that goes with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from .._encoding.encoder import Encoder
from .._encoding.incomplete import Marker
from .._encoding.matrix import AnyMatrix, float_dtype, has_missing, read_dense
from .._encoding.schema import Schema
from .._encoding.standardizer import RowSummary, Standardizer
from .._encoding.writer import Writer
from .._engine.interface import Hardware, OptimizerState
from .._model.layer import Layer
from .._model.linear import LinearModel
from .._model.rbm import Model, SufficientStatistics
from .._utils.typing import Array
from ..units import SharpSoftplus
from ..units._drelu import SHAPE_RANGES
from .observed import inference_type
from .passes import Inference, suits_engine


class Parameters(NamedTuple):
    """The public attributes, in the units of ``X``. They are the only copy.

    A user may assign or edit them, so each call derives its model from them. With
    ``v = (x - offset) / scale``, they are related to that model's parameters by::

        components_.T      = weights / (scale * noise_variance)
        intercept_hidden_  = hidden.bias - components_ @ offset
        intercept_visible_ = offset + scale * visible.bias
        visible_noise_     = scale * sqrt(noise_variance)
    """

    components_: Array
    intercept_hidden_: Array
    intercept_visible_: Array
    visible_noise_: Array
    hidden_shapes_: Array

    @classmethod
    def of(cls, model: Model, encoder: Encoder, dtype: DTypeLike) -> Self:
        variance = model.visible.dispersion
        shapes = np.array([*model.hidden.shapes.values()], dtype)
        weights = np.empty(model.weights.shape, dtype)
        with np.errstate(all="ignore"):
            np.multiply(model.weights, (encoder.gain / variance)[:, None], weights)
            parameters = cls(
                weights.T,
                (model.hidden.bias - _offset_inputs(weights.T, encoder)).astype(dtype),
                (encoder.offset + encoder.scale * model.visible.bias).astype(dtype),
                (encoder.scale * np.sqrt(variance, dtype=float)).astype(dtype),
                shapes.reshape(-1, model.hidden.size).T,
            )
        # The extremes show any overflow, without a mask as large as the weights.
        if not all(np.isfinite([x.min(), x.max()]).all() for x in parameters[:-1]):
            raise ValueError(
                f"In the units of X the weights overflow {np.dtype(dtype)}, because a "
                "column's scale is extreme. Multiply or divide it by a constant."
            )
        return parameters

    def model(self, encoder: Encoder, hidden: Layer) -> Model:
        """Undo `of`."""
        noise = self.visible_noise_ * encoder.gain
        variance = np.where(encoder.is_constant, 1, noise**2)
        weights = self.components_.T
        if encoder.is_gaussian.any():  # Otherwise the weights need no copy.
            weights = weights * (encoder.scale * variance)[:, None]
        return encoder.model(
            self.with_shapes(hidden),
            weights,
            (self.intercept_visible_ - encoder.offset) * encoder.gain,
            self.intercept_hidden_ + _offset_inputs(self.components_, encoder),
            variance,
        )

    def with_shapes(self, hidden: Layer) -> Layer:
        """Give the layer the shapes that its dReLU units, if any, have learned."""
        shapes = dict(zip(SHAPE_RANGES, self.hidden_shapes_.T, strict=False))
        return hidden.with_parameters(**shapes) if shapes else hidden

    def with_more_units(self, components: Array, biases: Array) -> Self:
        """Append hidden units that learn no shape, and so ignore those they get."""
        dtype = self.components_.dtype
        more_rows = [(0, len(biases)), (0, 0)]
        return self._replace(
            components_=np.hstack([self.components_.T, components.T], dtype=dtype).T,
            intercept_hidden_=np.hstack([self.intercept_hidden_, biases], dtype=dtype),
            hidden_shapes_=np.pad(self.hidden_shapes_, more_rows, "edge"),
        )

    def checked(self, state: "State") -> "Parameters":
        """Refuse arrays of the wrong size, which the kernels would read beyond.

        A single number that the user has assigned stands for the whole array.
        """
        n_hidden = state.n_components
        n_visible = state.encoder.layer.size
        shapes = [(n_hidden, n_visible), (n_hidden,), (n_visible,), (n_visible,)]
        shapes.append((n_hidden, len(state.hidden.shapes)))
        arrays = []
        for name, array, shape in zip(self._fields, self, shapes, strict=True):
            own = np.shape(array)
            if own not in (shape, (), (1,)):
                raise ValueError(
                    f"{name} has the shape {own}, but the fitted model needs {shape}. "
                    "Its values may be edited, but another size needs a new fit."
                )
            arrays.append(np.asarray(array) if own == shape else np.full(shape, array))
        return Parameters(*arrays)


def _offset_inputs(components: Array, encoder: Encoder) -> Array:
    """Return ``components @ offset``, with the same bits on any number of threads."""
    if not encoder.offset.any():  # This spares a pass over the weights.
        return np.zeros(len(components))
    return np.einsum("ji,i->j", components, encoder.offset)


@dataclass(frozen=True)
class State:
    """All that a fitted RBM knows beside its `Parameters`. A fit makes a new one."""

    schema: Schema
    encoder: Encoder
    hidden: Layer  # These are the trained units.
    optimizer: OptimizerState
    statistics: SufficientStatistics
    detached: dict[str, Array]  # `detach_constant_columns` explains these weights.
    usual_rows: RowSummary
    n_random: int = 0  # This many random units follow the trained ones.
    init: str = "uniform"  # This is how the weights started.
    shares_noise: bool = False  # The noise is the linear start's, and is not learned.

    @property
    def n_components(self) -> int:
        return self.hidden.size + self.n_random

    @property
    def writer(self) -> Writer:
        return Writer(self.schema, self.encoder)

    @cached_property
    def features(self) -> Layer:
        """All the hidden units, whose means ``transform`` gives."""
        return self.hidden.extended(SharpSoftplus(), self.n_random)

    @cached_property
    def standardizer(self) -> Standardizer:
        return Standardizer(self.schema, self.encoder)

    @cached_property
    def usual_model(self) -> LinearModel:
        """The linear model of the standardised training rows."""
        return self.standardizer.linear_model(self.usual_rows.loadings)


@dataclass(frozen=True)
class FittedRBM:
    """An RBM as one call sees it, whatever then happens to the estimator.

    It is cheap to make. Its `inference`, which holds the model, is made on first use.
    """

    state: State
    parameters: Parameters
    hardware: Hardware
    verbose: int
    missing_values: Marker
    n_epochs: int
    pretrained: "FittedRBM | None" = None  # This is the layer before fine-tuning.

    @cached_property
    def inference(self) -> Inference:
        state = self.state
        upward = self.parameters.model(state.encoder, state.features)
        return inference_type(state.encoder)(
            upward.first_units(state.hidden) if state.n_random else upward,
            upward,
            state.encoder,
            self.hardware,
            pretrained=self.pretrained.inference if self.pretrained else None,
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parameters.components_.dtype

    def with_encoder(self, encoder: Encoder) -> Self:
        return replace(self, state=replace(self.state, encoder=encoder))

    def parameters_of(self, model: Model) -> Parameters:
        """Put another model of the same columns in the units of ``X``."""
        return Parameters.of(model, self.state.encoder, self.dtype)

    def transform(self, X: AnyMatrix) -> Array:
        """Return the hidden means.

        For a few rows, making the model would cost far more than the product. So these
        are multiplied by the public weights themselves, where that is accurate.
        """
        encoder = self.state.encoder
        is_direct = encoder.has_small_offsets and not encoder.skips_missing
        if suits_engine(X, self.hardware) or not is_direct:
            return self.inference.transform(X)
        x = read_dense(X, slice(None))
        if has_missing(x):
            return self.inference.transform(x)
        dtype = float_dtype(X)
        low, high = encoder.limits
        x = np.minimum(np.maximum(x, low, order="C"), high)
        inputs = (
            x.astype(np.result_type(dtype, self.dtype)) @ self.parameters.components_.T
        )
        inputs = inputs + self.parameters.intercept_hidden_
        hidden = self.parameters.with_shapes(self.state.features)
        return hidden.activation(hidden.limit(inputs)).astype(dtype, copy=False)
