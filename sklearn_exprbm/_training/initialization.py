"""Where training starts from: new weights, or old ones under new statistics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.learning import ROWS_TO_SETTLE
from .._encoding.schema import Schema
from .._encoding.standardizer import UNKNOWN_ERROR, RowSummary
from .._engine.interface import OptimizerState
from .._inference.fitted import FittedRBM
from .._model.layer import Layer, Placement
from .._model.linear import TableModel
from .._model.rbm import Model, SufficientStatistics
from .._utils.randomness import Purpose, generator, to_seed
from .._utils.typing import Array
from ..units import Categorical, Gaussian
from . import auto
from .auto import RECTIFIERS, SPARSE_FAN_IN, Encoding, noise_variance_range
from .dataset import Source
from .linear import fit_linear_model, measure_encoded
from .params import Settings
from .table_model import fit_table_model, linear_units
from .trainer import Checkpoint

_ROWS_TO_TRUST_MEANS = 100
_RECENCY = 4  # the statistics mostly cover the last quarter of the rows
_MAX_DRIFT = 2  # of a column's scale, within which the model stays the same
_COPY_NOISE = 0.1  # A layer that starts as a copy has this much noise variance.
# A linear unit's mean input is so many of its deviations, and at least `_ACTIVE`, which
# leaves room for a factor that training has yet to find.
_ACTIVE_DEVIATIONS = 4
_ACTIVE = 10
# Without this further noise, two rare levels that meet in a few rows would make a
# factor, on which those rows lay dozens of deviations out.
_RARE_NOISE = 0.1
_MAX_GROWTH = 8  # of a column's scale, beyond which its weights are of no use


def initialize(
    settings: Settings, encoding: Encoding, data: Source
) -> tuple[Encoding, Checkpoint]:
    """Start from new weights, or from those of an earlier fit.

    If the start is a table model, the encoding gains it.
    """
    _, encoder, earlier, *_ = encoding
    seed = earlier.state.optimizer.seed if earlier else to_seed(settings.random_state)
    # The first few rows of a stream have taught nothing that is worth keeping.
    is_early = not earlier or earlier.state.encoder.statistics.n_rows < ROWS_TO_SETTLE
    is_wanted = settings.fixes_factors and is_early and not encoder.table_model
    if is_wanted and (found := fit_table_model(encoding, data, settings.hidden)):
        table, biases = found
        encoder = encoder.replaced(encoder.layer, encoder.column_stats, table)
        start = _table_start(settings, encoder, table, biases, seed)
        return encoding._replace(encoder=encoder, earlier=None), start
    if earlier:
        return encoding, _earlier_start(settings, encoder, earlier)
    if settings.trains_factors:
        return encoding, _linear_start(settings, encoder, data, seed)
    if settings.init == "identity":
        return encoding, _copying_start(settings, encoder, seed)
    return encoding, _random_start(settings, encoder, seed)


def _earlier_start(
    settings: Settings, encoder: Encoder, earlier: FittedRBM
) -> Checkpoint:
    state, model = earlier.state, earlier.inference.model
    model = warm_start(model, state.optimizer, state.encoder, encoder, settings)
    model = reattach(model, state.detached)
    # Gaussian columns that are new have been given weights already.
    is_new = (state.encoder.statistics.weights == 0) & ~encoder.is_gaussian
    if (is_new := is_new & (encoder.statistics.weights > 0)).any():
        fresh = _random_start(settings, encoder, state.optimizer.seed).model
        fresh.weights[:, : encoder.n_linear] = 0
        model = model.with_parameters(
            weights=np.where(is_new[:, None], fresh.weights, model.weights),
            visible_bias=np.where(is_new, fresh.visible.bias, model.visible.bias),
        )
    return Checkpoint(model, state.optimizer, earlier.n_epochs)


def with_schema(
    earlier: FittedRBM, schema: Schema, requested: Sequence[Placement]
) -> FittedRBM:
    """Give a fitted model the columns of a later schema. New ones are all zeros."""
    state, old = earlier.state, earlier.state.encoder
    kept = schema.kept_columns(state.schema)
    if np.array_equal(kept, np.arange(old.layer.size)):
        return replace(earlier, state=replace(state, schema=schema))

    def take(values: Array, blank: float = 0) -> Array:
        taken = values[kept]
        taken[kept < 0] = blank
        return taken

    units = [
        Placement(u, np.flatnonzero(np.isin(kept, x)))
        for u, x in old.layer.columns.items()
    ]
    layer = Layer.uniform(Gaussian(), schema.width).with_units(
        units + schema.place(requested)
    )
    fields = vars(old.column_stats)
    own: dict[str, Any] = {k: take(x) for k, x in fields.items() if np.ndim(x)}
    table = old.table_model
    table = table and table._replace(slopes=take(table.slopes))
    encoder = old.replaced(layer, replace(old.column_stats, **own), table)
    slots = {
        slot: {k: x if k.startswith("hidden") else take(x) for k, x in arrays.items()}
        for slot, arrays in state.optimizer.slots.items()
    }
    optimizer = replace(state.optimizer, slots=slots, chains={})
    visible, hidden, products = state.statistics
    statistics = SufficientStatistics(take(visible), hidden, take(products))
    parameters = earlier.parameters._replace(
        components_=take(earlier.parameters.components_.T).T,
        intercept_visible_=take(earlier.parameters.intercept_visible_),
        visible_noise_=take(earlier.parameters.visible_noise_, 1),
    )
    state = replace(state, schema=schema, encoder=encoder, detached={})
    state = replace(state, optimizer=optimizer, statistics=statistics)
    loadings, errors = state.usual_rows
    usual_rows = RowSummary(take(loadings), take(errors, UNKNOWN_ERROR))
    state = replace(state, usual_rows=usual_rows)
    return replace(earlier, state=state, parameters=parameters)


def _random_start(settings: Settings, encoder: Encoder, seed: int) -> Checkpoint:
    """Draw small weights, with visible means that are those of the columns."""
    weights = _initial_weights(encoder, settings, seed)
    _, noise = noise_variance_range(settings, encoder)
    inputs = np.zeros(weights.shape[1])
    if settings.center:
        return _centred_start(settings, encoder, weights, inputs, noise, seed)
    hidden = settings.hidden
    model = encoder.model(hidden, weights, encoder.independent_inputs(), inputs, noise)
    return Checkpoint(model, OptimizerState(seed, hidden.activation(inputs)))


def _linear_start(
    settings: Settings, encoder: Encoder, data: Source, seed: int
) -> Checkpoint:
    """Make the first hidden units the factors of the linear model."""
    hidden = settings.hidden
    n_factors = min(hidden.size, encoder.layer.size, auto.SMALL_LAYER)
    noise_range = _linear_noise_range(settings, encoder)
    shares_noise = settings.visible_noise == "shared"
    linear = fit_linear_model(
        partial(measure_encoded, data, encoder),
        encoder.mean,
        n_factors,
        noise_range,
        generator(seed),
        shares_noise=shares_noise,
    )
    variances = linear.variances
    dispersion = np.where(encoder.is_gaussian, linear.noise, 1)
    gains = settings.init_scale * (encoder.variance > 0) * dispersion
    # A unit for which the rows show no factor keeps small random weights.
    weights = _initial_weights(encoder, settings, seed)
    weights *= np.sqrt(dispersion)[:, None]
    found = np.flatnonzero(variances > 1)
    weights[:, found] = (gains[:, None] * linear.weights)[:, found]

    # A rectifier is linear as long as its input stays well above its bend.
    inputs = np.zeros(hidden.size)
    inputs[:n_factors] = np.maximum(_ACTIVE_DEVIATIONS * np.sqrt(variances), _ACTIVE)
    inputs *= hidden.mask(*RECTIFIERS)
    return _centred_start(settings, encoder, weights, inputs, dispersion, seed)


def _table_start(
    settings: Settings, encoder: Encoder, table: TableModel, biases: Array, seed: int
) -> Checkpoint:
    """Make the first hidden units a table model, which has these visible biases."""
    model, optimizer, _ = _random_start(settings, encoder, seed)
    linear = slice(table.n_factors)
    weights = model.weights.astype(float)
    hidden_bias = model.hidden.bias.copy()
    weights[:, linear], hidden_bias[linear] = linear_units(table, encoder)

    # A rectifier is linear as long as its input stays well above its bend.
    deviations = np.sqrt(table.model.variances - 1)
    offset = optimizer.hidden_offset
    offset[linear] = _ACTIVE_DEVIATIONS * deviations + _ACTIVE
    hidden_bias[linear] += offset[linear]
    model = model.with_parameters(
        weights=weights, visible_bias=biases - weights @ offset, hidden_bias=hidden_bias
    )
    return Checkpoint(model, optimizer)


def _linear_noise_range(settings: Settings, encoder: Encoder) -> tuple[Array, Array]:
    """Give each column's least and greatest noise variance in the linear model.

    Only a Gaussian unit can lower its noise. That of another is its own variance, which
    is larger among ramps that vary together, and levels that exclude each other.
    """
    layer = encoder.layer
    own = encoder.variance / layer.shares
    own = np.where(layer.mask(Categorical), encoder.mean, own)
    own = np.maximum(own, layer.variance(encoder.independent_inputs())) + _RARE_NOISE
    bounds = noise_variance_range(settings, encoder)
    floor, ceiling = np.where(encoder.is_gaussian, bounds, own)
    return floor, ceiling


def _copying_start(settings: Settings, encoder: Encoder, seed: int) -> Checkpoint:
    """Make each hidden unit copy one column, with a bias that keeps it active."""
    hidden, (floor, ceiling) = settings.hidden, noise_variance_range(settings, encoder)
    noise = np.clip(_COPY_NOISE, floor, ceiling)
    units = np.arange(min(hidden.size, len(floor)))
    # With this weight, a linear unit and the noise together give a variance of 1.
    slopes = settings.init_scale * np.sqrt(noise * np.maximum(1 - noise, 0.1))
    slopes *= ~encoder.is_constant
    weights = _initial_weights(encoder, settings, seed)
    weights[units, units] = slopes[units]
    inputs = np.zeros(hidden.size)
    inputs[units] = (slopes / noise * (encoder.mean - encoder.edges[0]))[units] + 1
    return _centred_start(settings, encoder, weights, inputs, noise, seed)


def _centred_start(
    settings: Settings,
    encoder: Encoder,
    weights: Array,
    inputs: Array,
    noise: Array,
    seed: int,
) -> Checkpoint:
    """Set biases under which the mean row has these hidden inputs, and comes back."""
    hidden = settings.hidden
    offset = hidden.activation(inputs)
    visible_bias = encoder.independent_inputs() - np.einsum("ij,j->i", weights, offset)
    hidden_bias = inputs - np.einsum("ij,i->j", weights, encoder.mean / noise)
    model = encoder.model(hidden, weights, visible_bias, hidden_bias, noise)
    return Checkpoint(model, OptimizerState(seed, offset))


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
        fresh = _initial_weights(new, settings, state.seed)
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


def _initial_weights(encoder: Encoder, settings: Settings, seed: int) -> Array:
    rng = generator(seed, Purpose.WEIGHTS)
    shape = (encoder.layer.size, settings.hidden.size)
    scale = settings.init_scale
    if settings.trains_factors:  # Its init_scale is for the factors.
        scale = auto.random_scale(settings, encoder)
    elif settings.init == "identity":  # Other weights must not disturb the copies.
        scale = 0.001
    if settings.init != "sparse":
        weights = (2 * rng.random(shape, np.float32) - 1) * np.float32(scale)
        # No row would correct the weights of an item that nobody has rated.
        is_unseen = encoder.skips_missing & (encoder.column_stats.weights == 0)
        weights[encoder.is_constant | is_unseen] = 0
        return weights
    weights = np.zeros(shape, np.float32)
    columns = np.flatnonzero(encoder.edges[0] < encoder.edges[1])
    fan_in = min(SPARSE_FAN_IN, len(columns))
    for unit in weights.T:
        unit[rng.choice(columns, fan_in, replace=False)] = rng.normal(0, scale, fan_in)
    return weights
