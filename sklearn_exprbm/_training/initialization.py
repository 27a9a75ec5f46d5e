"""Where training starts from: new weights, or old ones under new statistics."""

import numpy as np

from .._encoding.encoder import Encoder
from .._engine.interface import OptimizerState
from .._inference.fitted import FittedRBM
from .._model.layer import Layer
from .._model.rbm import Model, SufficientStatistics
from .._utils.randomness import Purpose, generator, to_seed
from .._utils.typing import Array
from .auto import SPARSE_FAN_IN, noise_variance_range
from .params import Settings
from .trainer import Checkpoint

_ROWS_TO_TRUST_MEANS = 100
_RECENCY = 4  # the statistics mostly cover the last quarter of the rows
_MAX_DRIFT = 2  # of a column's scale, within which the model stays the same
_MAX_GROWTH = 8  # of a column's scale, beyond which its weights are of no use


def initialize(
    settings: Settings, encoder: Encoder, earlier: FittedRBM | None
) -> Checkpoint:
    """Start from new weights, or from those of an ``earlier`` fit."""
    if earlier is None:
        seed = to_seed(settings.random_state)
        return Checkpoint(*cold_start(encoder, settings.hidden, settings, seed))
    state, model = earlier.state, earlier.inference.model
    model = warm_start(model, state.optimizer, state.encoder, encoder, settings)
    model = reattach(model, state.detached)
    return Checkpoint(model, state.optimizer, earlier.n_epochs)


def cold_start(
    encoder: Encoder, hidden: Layer, settings: Settings, seed: int
) -> tuple[Model, OptimizerState]:
    """Make a model close to the one with independent columns."""
    weights = _initial_weights(encoder, hidden, settings, seed)
    hidden_offset = hidden.activation(np.zeros(hidden.size))
    visible_bias, hidden_bias = encoder.independent_inputs(), np.zeros(hidden.size)
    if settings.center:
        visible_bias -= np.einsum("ij,j->i", weights, hidden_offset)
        hidden_bias -= np.einsum("ij,i->j", weights, encoder.mean)
    noise = noise_variance_range(settings, encoder)[1]
    model = encoder.model(hidden, weights, visible_bias, hidden_bias, noise)
    return model, OptimizerState(seed, hidden_offset)


def warm_start(
    model: Model, state: OptimizerState, old: Encoder, new: Encoder, settings: Settings
) -> Model:
    """Express a model of the ``old`` encoder's columns on the ``new`` one's.

    It stays the same model of ``X``, unless an outlier stretches a column or its noise
    leaves its range, which weakens its weights. A column that was constant, or that
    proves not to be binary or to be far wider, starts afresh.
    """
    hidden, bias, noise = model.hidden, model.visible.bias, model.visible.dispersion
    offset_shift = (new.offset - old.offset) * old.gain
    if old.statistics.n_rows < _ROWS_TO_TRUST_MEANS:
        # The biases were set from too few rows, and a gradient would mend them slowly.
        change = new.independent_inputs() - old.independent_inputs() + offset_shift
        bias = bias + change
    if not new.is_gaussian.any():
        return new.model(hidden, model.weights, bias, hidden.bias, noise)
    is_fresh = new.scale > _MAX_GROWTH * old.scale
    is_fresh |= new.is_gaussian & ~old.is_gaussian
    is_kept = ~is_fresh & ~new.is_constant
    # The old values are growth * the new ones + shift, or are fixed at their mean.
    growth = np.where(is_kept, new.scale * old.gain, 1)
    shift = np.where(is_kept, offset_shift, old.mean)

    floor, ceiling = noise_variance_range(settings, new)
    # If an outlier sets the new scale, keeping the noise as small as it was in the
    # units of X would let that row's features swamp the gradient.
    drift = np.where((growth > _MAX_DRIFT) & (new.variance < 0.99), 1, growth)
    variance = np.clip(noise / drift**2, floor, ceiling)
    variance[is_fresh] = ceiling[is_fresh]
    # Of the factors that keep the decoding and the features, the smaller is the safer.
    factor = np.minimum(1 / growth, growth * variance / noise)
    weights = model.weights * factor[:, None]
    hidden_shift = np.einsum("ij,i->j", model.weights, shift / noise)
    # The bias is moved so that an average hidden state decodes as it did.
    average = bias + np.einsum("ij,j->i", model.weights, state.hidden_offset)
    if is_fresh.any():
        fresh = _initial_weights(new, hidden, settings, state.seed)
        weights[is_fresh] = fresh[is_fresh]
    bias = is_kept * (average - shift) / growth
    bias -= np.einsum("ij,j->i", weights, state.hidden_offset)
    return new.model(hidden, weights, bias, hidden.bias + hidden_shift, variance)


def blend_statistics(
    earlier: SufficientStatistics,
    latest: SufficientStatistics,
    old: Encoder,
    new: Encoder,
) -> SufficientStatistics:
    """Average over chunks, and favour those that met the latest weights."""
    share = 1 - old.statistics.total_weight / new.statistics.total_weight
    factor, shift = old.scale * new.gain, (old.offset - new.offset) * new.gain
    return earlier.rescale(factor, shift).blend(latest, 1 - (1 - share) ** _RECENCY)


def detach_constant_columns(
    model: Model, is_constant: Array, values: Array, hidden_means: Array
) -> dict[str, Array]:
    """Zero the weights of columns that never leave a bound, such as an unlit pixel.

    No row corrects those weights, and together they can make false modes that outweigh
    all the data. They are folded into the biases, in place, which keeps the training
    rows' features. The result lets `reattach` undo it.
    """
    if not is_constant.any():
        return {}
    weights = model.weights[is_constant]
    visible = np.einsum("ij,j->i", weights, hidden_means)
    hidden = np.einsum("ij,i->j", weights, values[is_constant])
    model.visible.bias[is_constant] += visible
    model.hidden.bias[:] += hidden
    model.weights[is_constant] = 0
    biases = {"visible": visible, "hidden": hidden}
    return biases | {"columns": is_constant, "weights": weights}


def reattach(model: Model, detached: dict[str, Array]) -> Model:
    """Put those weights back in a copy, so that training resumes exactly."""
    if not detached:
        return model
    weights, visible_bias = np.array(model.weights), np.array(model.visible.bias)
    weights[detached["columns"]] += detached["weights"]
    visible_bias[detached["columns"]] -= detached["visible"]
    hidden_bias = model.hidden.bias - detached["hidden"]
    return model.with_parameters(
        weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias
    )


def _initial_weights(
    encoder: Encoder, hidden: Layer, settings: Settings, seed: int
) -> Array:
    rng = generator(seed, Purpose.WEIGHTS)
    scale, shape = settings.init_scale, (encoder.layer.size, hidden.size)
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
