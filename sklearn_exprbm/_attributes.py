"""Between a model of encoded columns and the fitted attributes, in the units of ``X``.

The attributes are the only copy of the parameters that an estimator keeps.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._encoding import Encoder
from ._layer import Layer
from ._model import Model
from ._typing import Array
from .units._lookup import get_unit

UnitNames: TypeAlias = str | Sequence[tuple[str, list[int]]]


class Attributes(NamedTuple):
    components: Array
    intercept_hidden: Array
    intercept_visible: Array
    visible_noise: Array


def to_attributes(model: Model, encoder: Encoder, dtype: DTypeLike) -> Attributes:
    with np.errstate(all="ignore"):
        gain = (encoder.gain / model.noise_variance)[:, None]
        weights = np.multiply(model.weights, gain, np.empty(model.weights.shape, dtype))
        attributes = Attributes(
            weights.T,
            (model.hidden_bias - _offset_inputs(weights.T, encoder)).astype(dtype),
            (encoder.offset + encoder.scale * model.visible_bias).astype(dtype),
            (encoder.scale * np.sqrt(model.noise_variance, dtype=float)).astype(dtype),
        )
    if not all(np.isfinite(values).all() for values in attributes):
        raise ValueError(
            f"In the units of X the weights overflow {np.dtype(dtype)}, because a "
            "column's scale is extreme. Multiply or divide it by a constant."
        )
    return attributes


def to_model(attributes: Attributes, encoder: Encoder, hidden: Layer) -> Model:
    components, intercept_hidden, intercept_visible, noise = map(np.asarray, attributes)
    variance = np.where(encoder.is_constant, 1, (noise * encoder.gain) ** 2)
    weights = components.T
    if encoder.is_gaussian.any():
        weights = weights * (encoder.scale * variance)[:, None]
    return Model(
        encoder.layer,
        hidden,
        weights,
        (intercept_visible - encoder.offset) * encoder.gain,
        intercept_hidden + _offset_inputs(components, encoder),
        variance,
        encoder.low,
        encoder.high,
    )


def _offset_inputs(components: Array, encoder: Encoder) -> Array:
    if not encoder.offset.any():
        return np.zeros(len(components))
    return np.einsum("ji,i->j", components, encoder.offset)


def to_names(layer: Layer) -> UnitNames:
    if len(layer.segments) == 1:
        return layer.segments[0].unit.name
    return [(unit.name, columns.tolist()) for unit, columns in layer.columns.items()]


def to_layer(names: UnitNames, size: int) -> Layer:
    if isinstance(names, str):
        return Layer.uniform(get_unit(names), size)
    units = np.empty(size, object)
    for name, columns in names:
        units[columns] = get_unit(name)
    return Layer.from_columns(units.tolist())
