"""Between a model of encoded columns and the fitted attributes, in the units of ``X``.

The attributes are the only copy of the parameters that an estimator keeps.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._encoding import Encoder, Schema
from ._layer import Layer
from ._layer_choice import Units
from ._model import Model
from ._typing import Array
from .units import Multinomial, Unit
from .units._lookup import get_unit, to_name

SavedLayer: TypeAlias = Sequence[tuple[str | Unit, int]]


class Attributes(NamedTuple):
    components: Array
    intercept_hidden: Array
    intercept_visible: Array
    visible_noise: Array


class Start(NamedTuple):
    """Parameters to train from, and the mean of the hidden units under them."""

    attributes: Attributes
    hidden_means: Array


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


def save_layer(layer: Layer) -> SavedLayer:
    return [(to_name(unit), stop - start) for unit, start, stop in layer.segments]


def load_layer(saved: SavedLayer) -> Layer:
    return Layer.from_runs((get_unit(unit), size) for unit, size in saved)


def describe_units(layer: Layer, schema: Schema) -> Units:
    """Put a visible layer as ``visible_units`` would, with the columns' positions."""
    positions = np.repeat(np.arange(len(schema.names)), np.diff(schema.starts))
    counts = {
        int(schema.starts[start]) for start, *_ in [*schema.counts, *schema.one_hot]
    }
    columns: dict[tuple[Unit, int | None], list[int]] = {}
    for unit, start, stop in layer.segments:
        plain = Multinomial() if isinstance(unit, Multinomial) else unit
        key = (plain, start if start in counts else None)  # each group keeps its entry
        columns.setdefault(key, []).extend(np.unique(positions[start:stop]).tolist())
    pairs = [(to_name(unit), some) for (unit, _), some in columns.items()]
    return pairs[0][0] if len(pairs) == 1 else pairs


def as_fields(instance: Any) -> dict[str, Any]:
    """Take a dataclass apart, so that a saved model does not depend on its class."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
