"""Where training starts from: new weights, or old ones under new statistics."""

from dataclasses import replace

import numpy as np

from .._encoding import Encoder
from .._engine import Memory
from .._layer import Layer
from .._model import Model
from .._randomness import Purpose, generator
from .._rates import Rates
from .._typing import Array
from .defaults import SPARSE_FAN_IN, choose_init_scale
from .settings import Settings

_ROWS_TO_TRUST_MEANS = 100
_RECENCY = 4  # the rates mostly cover the last quarter of the rows
_MAX_DRIFT = 2  # of a column's scale, within which the model stays the same
_MAX_GROWTH = 8  # of a column's scale, beyond which its weights say nothing


def start(
    encoder: Encoder, hidden: Layer, settings: Settings, seed: int
) -> tuple[Model, Memory]:
    """Make a model close to the one with independent columns."""
    weights = _initial_weights(encoder, hidden, settings, seed)
    hidden_offset = hidden.activation(np.zeros(hidden.size))
    visible_bias, hidden_bias = encoder.independent_inputs(), np.zeros(hidden.size)
    if settings.center:
        visible_bias -= np.einsum("ij,j->i", weights, hidden_offset)
        hidden_bias -= np.einsum("ij,i->j", weights, encoder.mean)
    model = Model(
        encoder.layer,
        hidden,
        weights,
        visible_bias,
        hidden_bias,
        settings.variance_range(encoder)[1],
        encoder.low,
        encoder.high,
    )
    return model, Memory(seed, hidden_offset)


def follow_statistics(
    model: Model, memory: Memory, old: Encoder, new: Encoder, settings: Settings
) -> Model:
    """Express a model of the ``old`` encoder's columns on the ``new`` one's.

    It stays the same model of ``X``, unless an outlier stretches a column or its noise
    leaves its range, which weakens its weights. A column that was constant, or that
    proves not to be binary or to be far wider, starts afresh.
    """
    offset_shift = (new.offset - old.offset) * old.gain
    if old.statistics.n_rows < _ROWS_TO_TRUST_MEANS:
        # The biases were set from too few rows, and a gradient would mend them slowly.
        change = new.independent_inputs() - old.independent_inputs() + offset_shift
        model = replace(model, visible_bias=model.visible_bias + change)
    if not new.is_gaussian.any():
        return replace(model, low=new.low, high=new.high)
    is_fresh = (new.scale > _MAX_GROWTH * old.scale) | (
        new.is_gaussian > old.is_gaussian
    )
    is_kept = ~is_fresh & ~new.is_constant
    # The old values are growth * the new ones + shift, or are held at their mean.
    growth = np.where(is_kept, new.scale * old.gain, 1)
    shift = np.where(is_kept, offset_shift, old.mean)

    floor, ceiling = settings.variance_range(new)
    # If an outlier sets the new scale, features true to it would drown the others.
    drift = np.where((growth > _MAX_DRIFT) & (new.variance < 0.99), 1, growth)
    variance = np.clip(model.noise_variance / drift**2, floor, ceiling)
    variance[is_fresh] = ceiling[is_fresh]
    # Of the factors that keep the decoding and the features, the smaller is the safer.
    factor = np.minimum(1 / growth, growth * variance / model.noise_variance)
    weights = model.weights * factor[:, None]
    hidden_shift = np.einsum("ij,i->j", model.weights, shift / model.noise_variance)
    # The bias is moved so that an average hidden state decodes as it did.
    average = model.visible_bias + np.einsum(
        "ij,j->i", model.weights, memory.hidden_offset
    )
    if is_fresh.any():
        fresh_weights = _initial_weights(new, model.hidden, settings, memory.seed)
        weights[is_fresh] = fresh_weights[is_fresh]
    visible_bias = is_kept * (average - shift) / growth
    visible_bias -= np.einsum("ij,j->i", weights, memory.hidden_offset)
    return replace(
        model,
        weights=weights,
        visible_bias=visible_bias,
        hidden_bias=model.hidden_bias + hidden_shift,
        noise_variance=variance,
        visible=new.layer,
        low=new.low,
        high=new.high,
    )


def follow_rates(earlier: Rates, latest: Rates, old: Encoder, new: Encoder) -> Rates:
    """Average the rates over chunks, favouring those that met the latest weights."""
    share = 1 - old.statistics.total_weight / new.statistics.total_weight
    earlier = earlier.rescale(
        old.scale * new.gain, (old.offset - new.offset) * new.gain
    )
    return earlier.blend(latest, 1 - (1 - share) ** _RECENCY)


def _initial_weights(
    encoder: Encoder, hidden: Layer, settings: Settings, seed: int
) -> Array:
    rng = generator(seed, Purpose.WEIGHTS)
    scale = choose_init_scale(settings, encoder, hidden)
    shape = (encoder.layer.size, hidden.size)
    if settings.init == "uniform":
        weights = (2 * rng.random(shape, np.float32) - 1) * np.float32(scale)
        weights[encoder.is_constant] = 0
        return weights
    weights = np.zeros(shape, np.float32)
    columns = np.flatnonzero(encoder.edges[0] < encoder.edges[1])
    fan_in = min(SPARSE_FAN_IN, len(columns))
    for unit in weights.T:
        unit[rng.choice(columns, fan_in, replace=False)] = rng.normal(0, scale, fan_in)
    return weights
