"""Where training starts from: random weights, a linear model, or a fitted model."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._encoding.choice import ROWS_TO_SETTLE
from .._encoding.encoder import Encoder
from .._engine.interface import OptimizerState
from .._inference.fitted import FittedRBM
from .._model.linear import TableModel
from .._utils.randomness import Purpose, generator, to_seed
from .._utils.typing import Array
from ..units import Categorical
from . import auto
from .auto import RECTIFIERS, SPARSE_FAN_IN, Encoding, noise_variance_range
from .constant_columns import reattach
from .dataset import Source
from .linear import fit_linear_model, measure_encoded
from .params import Settings
from .table_model import fit_table_model, linear_units
from .trainer import Checkpoint
from .warm_start import rescaled_model

# A layer that starts as a copy has this much noise variance, and other weights so small
# that they do not disturb the copies.
_COPY_NOISE = 0.1
_COPY_SCALE = 0.001
# A rectifier is linear as long as its input stays well above its bend. So a linear
# unit's mean input is at least this many of its deviations, and at least `_ACTIVE`,
# which leaves room for a factor that training has yet to find.
_ACTIVE_DEVIATIONS = 4
_ACTIVE = 10
# Without this further noise, two rare levels that meet in a few rows would make a
# factor, on which those rows lay dozens of deviations out.
_RARE_NOISE = 0.1


def initialize(
    settings: Settings, encoding: Encoding, data: Source
) -> tuple[Encoding, Checkpoint]:
    """Return the start of training. If that is a table model, the encoding gains it."""
    encoder = encoding.encoder
    previous = encoding.previous
    seed = previous.state.optimizer.seed if previous else to_seed(settings.random_state)
    # The first few rows of a stream have taught nothing that is worth keeping.
    is_early = not previous or previous.state.encoder.statistics.n_rows < ROWS_TO_SETTLE
    found = None
    if settings.freezes_factors and is_early and not encoder.table_model:
        found = fit_table_model(encoding, data, settings.hidden)
    if found:
        table, biases = found
        encoder = replace(encoder, table_model=table)
        encoding = encoding._replace(encoder=encoder, previous=None)
        start = _table_start(settings, encoder, table, biases, seed)
    elif previous:
        start = _warm_start(settings, encoder, previous, seed)
    elif settings.trains_factors:
        start = _linear_start(settings, encoder, data, seed)
    elif settings.init == "identity":
        start = _copying_start(settings, encoder, seed)
    else:
        start = _random_start(settings, encoder, seed)
    return encoding, start


def _warm_start(
    settings: Settings, encoder: Encoder, previous: FittedRBM, seed: int
) -> Checkpoint:
    """Go on from a fitted model, with random weights for the columns that are new."""
    state = previous.state
    noise_range = noise_variance_range(settings, encoder)
    fresh_weights = partial(_initial_weights, encoder, settings, seed)
    model = rescaled_model(previous, encoder, noise_range, fresh_weights)
    model = reattach(model, state.detached)
    is_new = (state.encoder.statistics.weights == 0) & (encoder.statistics.weights > 0)
    is_new &= ~encoder.is_gaussian  # `rescaled_model` has seen to those.
    if is_new.any():
        fresh = _random_start(settings, encoder, seed).model
        fresh.weights[:, : encoder.n_linear] = 0  # The table model stays as it is.
        model = model.with_parameters(
            weights=np.where(is_new[:, None], fresh.weights, model.weights),
            visible_bias=np.where(is_new, fresh.visible.bias, model.visible.bias),
        )
    return Checkpoint(model, state.optimizer, previous.n_epochs)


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
    # The model divides a Gaussian value by its noise on the way up, so undo that.
    gains = settings.init_scale * (encoder.variance > 0) * dispersion
    # A unit for which the rows show no factor keeps small random weights.
    weights = _initial_weights(encoder, settings, seed)
    weights *= np.sqrt(dispersion)[:, None]
    found = np.flatnonzero(variances > 1)
    weights[:, found] = (gains[:, None] * linear.weights)[:, found]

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

    # A rectified unit is linear only well above zero, so each factor is shifted up
    # there. The visible biases then take the shift back.
    deviations = np.sqrt(table.model.variances - 1)
    offset = optimizer.hidden_offset
    offset[linear] = _ACTIVE_DEVIATIONS * deviations + _ACTIVE
    hidden_bias[linear] += offset[linear]
    model = model.with_parameters(
        weights=weights, visible_bias=biases - weights @ offset, hidden_bias=hidden_bias
    )
    return Checkpoint(model, optimizer)


def _linear_noise_range(settings: Settings, encoder: Encoder) -> tuple[Array, Array]:
    """Return each column's least and greatest noise variance in the linear model.

    Only a Gaussian unit can lower its noise. Any other column's noise is fixed, at no
    less than its variance.
    """
    layer = encoder.layer
    # The ramps of a number vary together, and the levels of a label exclude each other.
    # That must not count as a factor, so their noise is the most that it could explain.
    fixed = np.where(
        layer.mask(Categorical), encoder.mean, encoder.variance / layer.shares
    )
    fixed = (
        np.maximum(fixed, layer.variance(encoder.independent_inputs())) + _RARE_NOISE
    )
    bounds = noise_variance_range(settings, encoder)
    floor, ceiling = np.where(encoder.is_gaussian, bounds, fixed)
    return floor, ceiling


def _copying_start(settings: Settings, encoder: Encoder, seed: int) -> Checkpoint:
    """Make each hidden unit copy one column, with a bias that keeps it active."""
    hidden = settings.hidden
    noise = np.clip(_COPY_NOISE, *noise_variance_range(settings, encoder))
    units = np.arange(min(hidden.size, len(noise)))
    # With this weight, a linear unit and the noise together give a variance of 1.
    slopes = settings.init_scale * np.sqrt(noise * np.maximum(1 - noise, 0.1))
    slopes *= ~encoder.is_constant
    weights = _initial_weights(encoder, settings, seed)
    weights[units, units] = slopes[units]
    inputs = np.zeros(hidden.size)
    # A unit's input is then at least 1, even for its column's lowest value.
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
    """Set biases under which the mean row has these inputs, and reconstructs itself."""
    hidden = settings.hidden
    offset = hidden.activation(inputs)
    visible_bias = encoder.independent_inputs() - np.einsum("ij,j->i", weights, offset)
    hidden_bias = inputs - np.einsum("ij,i->j", weights, encoder.mean / noise)
    model = encoder.model(hidden, weights, visible_bias, hidden_bias, noise)
    return Checkpoint(model, OptimizerState(seed, offset))


def _initial_weights(encoder: Encoder, settings: Settings, seed: int) -> Array:
    """Draw random weights, which are zeros for the columns that never vary."""
    rng = generator(seed, Purpose.WEIGHTS)
    shape = (encoder.layer.size, settings.hidden.size)
    scale = settings.init_scale
    if settings.trains_factors:  # Its init_scale is for the factors.
        scale = auto.random_scale(settings, encoder)
    elif settings.init == "identity":
        scale = _COPY_SCALE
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
