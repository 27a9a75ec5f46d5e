"""A fitted RBM: its public weights, and the private state that goes with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._encoding.encoder import Encoder
from .._encoding.incomplete import Marker
from .._encoding.matrix import (
    AnyMatrix,
    float_dtype,
    has_missing,
    read_dense,
)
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
from .passes import Inference, suits_engine
from .sampling.sampler import Sampler


class Parameters(NamedTuple):
    """The public attributes, in the units of ``X``. They are the only copy.

    A user may assign or edit them, so each call derives its model from them.
    """

    components_: Array
    intercept_hidden_: Array
    intercept_visible_: Array
    visible_noise_: Array
    hidden_shapes_: Array

    @classmethod
    def of(cls, model: Model, encoder: Encoder, dtype: DTypeLike) -> "Parameters":
        variance, shapes = model.visible.dispersion, model.hidden.shapes.values()
        weights = np.empty(model.weights.shape, dtype)
        with np.errstate(all="ignore"):
            np.multiply(model.weights, (encoder.gain / variance)[:, None], weights)
            parameters = cls(
                weights.T,
                (model.hidden.bias - _offset_inputs(weights.T, encoder)).astype(dtype),
                (encoder.offset + encoder.scale * model.visible.bias).astype(dtype),
                (encoder.scale * np.sqrt(variance, dtype=float)).astype(dtype),
                np.array([*shapes], dtype).reshape(-1, model.hidden.size).T,
            )
        if not all(np.isfinite([x.min(), x.max()]).all() for x in parameters[:-1]):
            raise ValueError(
                f"In the units of X the weights overflow {np.dtype(dtype)}, because a "
                "column's scale is extreme. Multiply or divide it by a constant."
            )
        return parameters

    def with_more_units(self, components: Array, biases: Array) -> "Parameters":
        """Append hidden units that learn no shape, and so ignore those they get."""
        dtype = self.components_.dtype
        return self._replace(
            components_=np.hstack([self.components_.T, components.T], dtype=dtype).T,
            intercept_hidden_=np.hstack([self.intercept_hidden_, biases], dtype=dtype),
            hidden_shapes_=np.pad(
                self.hidden_shapes_, [(0, len(biases)), (0, 0)], "edge"
            ),
        )

    def checked(self, state: "State") -> "Parameters":
        """Refuse an edit of a shape, which the kernels would read beyond."""
        n_hidden, n_visible = state.n_components, state.encoder.layer.size
        shapes = [(n_hidden, n_visible), (n_hidden,), (n_visible,), (n_visible,)]
        shapes.append((n_hidden, len(state.hidden.shapes)))
        arrays = []
        for name, array, shape in zip(self._fields, self, shapes, strict=True):
            if (own := np.shape(array)) not in (shape, (), (1,)):
                raise ValueError(
                    f"{name} has the shape {own}, but the fitted model needs {shape}. "
                    "Its values may be edited, but another size needs a new fit."
                )
            arrays.append(np.asarray(array) if own == shape else np.full(shape, array))
        return Parameters(*arrays)

    def model(self, encoder: Encoder, hidden: Layer) -> Model:
        components, hidden_bias, visible_bias, noise, _ = self
        variance = np.where(encoder.is_constant, 1, (noise * encoder.gain) ** 2)
        weights = components.T
        if encoder.is_gaussian.any():
            weights = weights * (encoder.scale * variance)[:, None]
        visible_bias = (visible_bias - encoder.offset) * encoder.gain
        hidden_bias = hidden_bias + _offset_inputs(components, encoder)
        hidden = self.with_shapes(hidden)
        return encoder.model(hidden, weights, visible_bias, hidden_bias, variance)

    def with_shapes(self, hidden: Layer) -> Layer:
        shapes = dict(
            zip(SHAPE_RANGES, np.transpose(self.hidden_shapes_), strict=False)
        )
        return hidden.with_parameters(**shapes) if shapes else hidden


def _offset_inputs(components: Array, encoder: Encoder) -> Array:
    if not encoder.offset.any():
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
    n_random: int = 0  # So many fixed units follow the trained ones.
    shares_noise: bool = False  # The noise is the linear start's, and is not learned.

    @property
    def n_components(self) -> int:
        return self.hidden.size + self.n_random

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
    """An RBM as one call sees it, whatever then happens to the estimator."""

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
        model = upward.first_units(state.hidden) if state.n_random else upward
        rbm = self.pretrained.inference if self.pretrained else None
        return Inference(model, upward, state.encoder, self.hardware, pretrained=rbm)

    def with_encoder(self, encoder: Encoder) -> "FittedRBM":
        return replace(self, state=replace(self.state, encoder=encoder))

    def transform(self, X: AnyMatrix) -> Array:
        """Give the hidden means."""
        encoder, (components, bias, *_) = self.state.encoder, self.parameters
        is_direct = encoder.is_near_zero and not encoder.skips_missing
        if suits_engine(X, self.hardware) or not is_direct:
            return self.inference.transform(X)
        if has_missing(x := read_dense(X, slice(None))):
            return self.inference.transform(x)
        # For a few rows, making the model would cost far more than the product.
        dtype, (low, high) = float_dtype(X), encoder.limits
        x = np.minimum(np.maximum(x, low, order="C"), high)
        inputs = x.astype(np.result_type(dtype, components)) @ components.T + bias
        hidden = self.parameters.with_shapes(self.state.features)
        return hidden.activation(hidden.limit(inputs)).astype(dtype, copy=False)

    @property
    def writer(self) -> Writer:
        return Writer(self.state.schema, self.state.encoder)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parameters.components_.dtype

    def sampler(self, seed: int) -> Sampler:
        return Sampler(self.inference, self.state.statistics, seed, self.verbose)

    def with_model(self, model: Model) -> Parameters:
        """Put another model of the same columns in the units of ``X``."""
        return Parameters.of(model, self.state.encoder, self.dtype)
