"""The start of a table's model: hidden units that are smooth random features.

Small random weights would leave most units nearly linear, so that they repeated each
other. These units bend within the range of the data, each along a few of the columns.
"""

import numpy as np
from scipy.special import ndtri

from .._encoding.encoder import Encoder
from .._encoding.schema import Schema
from .._model.layer import Layer
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array
from ..units import Categorical
from .params import Settings

_MAX_STRONG = 8  # A unit has strong weights on one to so many columns.
_WEAK = 0.3  # Together, the other columns have this share of a strong one's weight.
_CALENDAR = 0.5  # A date's weekday, time and season each have this share of it.
_LEVEL = 3.0  # A level's weight is this many times its deviation.
_ROUGHNESS = 0.1  # The ramps of one column differ by this share of their weight.
_CENTRE = 0.55  # The points at which units bend spread by this share of their inputs.


def smooth_start(
    settings: Settings, schema: Schema, encoder: Encoder, seed: int
) -> tuple[Array, Array, Array, Array]:
    """Give the weights, the visible and hidden biases, and the hidden means."""
    rng, hidden = generator(seed, Purpose.WEIGHTS), settings.hidden
    weights = settings.init_scale * _draw_weights(schema, encoder, hidden.size, rng)
    centres = _CENTRE * settings.init_scale * rng.normal(size=hidden.size)
    # The columns of a row spread a unit's input about its centre like this.
    inputs = centres + settings.init_scale * np.array([[-0.85], [0], [0.85]])
    pull = _pull_on_visible(weights, encoder, hidden, inputs)
    hidden_bias = centres - np.einsum("ij,i->j", weights, encoder.mean)
    hidden_means = hidden.activation(inputs).mean(axis=0)
    visible_bias = encoder.independent_inputs() - pull
    return weights.astype(np.float32), visible_bias, hidden_bias, hidden_means


def _draw_weights(
    schema: Schema, encoder: Encoder, n_hidden: int, rng: np.random.Generator
) -> Array:
    """Draw weights under which each hidden input has a variance of about 1."""
    layer, variance = encoder.layer, encoder.variance
    starts = np.flatnonzero(layer.starts_variable)
    variables = np.cumsum(layer.starts_variable) - 1
    # A rare level gets a small weight, or its few rows would be outliers.
    slopes = np.where(encoder.is_gaussian, 1.0, _LEVEL * np.sqrt(variance))
    power = np.add.reduceat(slopes**2 * variance, starts)
    noise = rng.normal(size=(layer.size, n_hidden))
    for bins, ramps in schema.bins:
        if len(bins.shares) > 2:
            # The ramps share one random factor, so together they give a robust score.
            scores = _robust_scores(bins.centres, bins.shares)
            knots = np.arange(bins.width + 1)
            slopes[ramps] = np.diff(np.interp(knots, bins.positions, scores))
            noise[ramps] = rng.normal(size=n_hidden) + _ROUGHNESS * noise[ramps]
            power[variables[ramps.start]] = 1
    flags = len(schema.names) + np.arange(len(schema.indicators))
    columns = np.r_[schema.sources, flags][starts]
    n_columns, n_strong = columns[-1] + 1, np.rint(_MAX_STRONG ** rng.random(n_hidden))
    is_strong = rng.random((n_columns, n_hidden)).argsort(axis=0) < n_strong
    gains = np.where(is_strong, 1, _WEAK / np.sqrt(n_columns))[columns]
    gains[np.diff(columns, prepend=-1) == 0] *= _CALENDAR
    gains /= np.sqrt(np.maximum(np.einsum("i,ij->j", power, gains**2), 1))
    return (slopes * ~encoder.is_constant)[:, None] * noise * gains[variables]


def _robust_scores(values: Array, shares: Array) -> Array:
    """Blend each bin's z-score with the normal score of its rank, which tames skew."""

    def standardized(x: Array) -> Array:
        x = x / max(abs(x).max(), 1e-300)
        x = x - shares @ x
        return x / max(np.sqrt(shares @ x**2), 1e-300)

    normal_scores = ndtri(shares.cumsum() - shares / 2)
    return standardized(0.7 * standardized(values) + 0.3 * standardized(normal_scores))


def _pull_on_visible(
    weights: Array, encoder: Encoder, hidden: Layer, inputs: Array
) -> Array:
    """Give what the hidden layer adds to the log odds of each level and each ramp.

    Large weights favour extreme values. If the visible biases did not cancel that,
    training would shrink the weights, and the features would lose their bends.
    """
    layer, pull = encoder.layer, np.empty(len(weights))
    starts = np.flatnonzero(layer.starts_variable)
    is_level = layer.mask(Categorical)
    for own in map(slice, starts, [*starts[1:], layer.size]):
        steps = weights[own] if is_level[own.start] else weights[own].cumsum(axis=0)
        shifts = np.vstack([0 * steps[0], steps])
        shifts -= np.einsum("i,ij->j", encoder.mean[own], weights[own])
        sums = [hidden.antiderivative(x + shifts).sum(axis=1) for x in inputs]
        terms = np.mean(sums, axis=0)
        pull[own] = terms[1:] - terms[0] if is_level[own.start] else np.diff(terms)
    return pull
