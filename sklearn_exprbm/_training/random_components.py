"""The hidden units that are not trained, but are smooth random features of a row.

Training turns units towards the relations between the columns, and a target need not
follow those. These units bend within the range of the data, each along a few columns.
"""

import numpy as np
from scipy.special import ndtri

from .._encoding.bins import Bins
from .._encoding.encoder import Encoder
from .._encoding.schema import Schema
from .._inference.fitted import FittedRBM, State
from .._model.tractable import FINITE
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array

# These were chosen on nine tables, without the test rows of their benchmark.
_SPREAD = 0.37  # This is the deviation of a unit's input.
_CENTRE = 0.55  # The points at which the units bend have this share of `_SPREAD`.
_HINGE = 4  # A unit of one column has this many times `_SPREAD`, and bends sharply.
_HINGE_REACH = 1.5  # It bends within this many deviations of the column's mean.
_MAX_STRONG = 8  # A unit has strong weights on one to this many columns.
_WEAK = 0.5  # Together, the other columns have this share of a strong one's weight.
_CALENDAR = 0.5  # A date's weekday, time and season each have this share of one.
_LEVEL = 3.0  # A level's weight is this many times its deviation.
_ROUGHNESS = 0.1  # The ramps of one column differ by this share of their weight.
_MAX_GROWTH = 2.5  # A column outgrows its weights when its scale grows this much.


def random_components(state: State, previous: FittedRBM | None) -> tuple[Array, Array]:
    """Return the units' rows of ``components_``, and their biases, in the units of X.

    Those of a ``previous`` fit stay, and gain weights for any new columns. But if a
    column has outgrown its weights it would drown the others, so they start again.
    """
    encoder = state.encoder
    n_units = state.n_random
    # Draw for every unit, so that these stay the same if a few more are trained.
    rng = generator(state.optimizer.seed, Purpose.RANDOM_COMPONENTS)
    weights, biases = _draw_units(state.schema, encoder, state.n_components, rng)
    components = weights.T[-n_units:] * encoder.gain
    biases = biases[-n_units:]
    kept = np.zeros(components.shape)
    if previous:
        old = previous.parameters.components_[-n_units:]
        if (abs(old).sum(axis=0) <= _MAX_GROWTH * abs(components).sum(axis=0)).all():
            kept = old
            biases = previous.parameters.intercept_hidden_[-n_units:]
            components[:, kept.any(axis=0)] = 0
    biases = biases - np.einsum("ji,i->j", components, encoder.statistics.mean)
    return kept + components, biases


def _draw_units(
    schema: Schema, encoder: Encoder, n_units: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw weights on the encoded columns, and each unit's input for the mean row."""
    # Each has its own stream, so that one more column leaves the others' draws alone.
    for_weights, for_ramps, for_strong = rng.spawn(3)
    n_strong = np.rint(_MAX_STRONG ** rng.random(n_units))
    # The units of one column are like a spline basis, for effects that turn sharply.
    is_hinge = n_strong == 1
    spreads = _SPREAD * np.where(is_hinge, _HINGE, 1)
    knots = rng.uniform(-_HINGE_REACH, _HINGE_REACH, n_units)
    centres = np.where(is_hinge, knots, _CENTRE * rng.normal(size=n_units))

    def sized(weights: Array) -> Array:
        """Give hinges weights of one size. A small one would bend beyond the data."""
        return np.where(is_hinge, np.sign(weights), weights)

    layer = encoder.layer
    deviation = np.sqrt(encoder.variance)
    # A rare level gets a small weight, or its few rows would be outliers.
    slopes = np.where(
        layer.mask(*FINITE), _LEVEL * deviation, (deviation > 0) / deviation.clip(1)
    )
    # A variable is a number, a category or a part of a date, and may have many columns.
    starts = np.flatnonzero(layer.starts_variable)
    variables = np.cumsum(layer.starts_variable) - 1
    power = np.add.reduceat((slopes * deviation) ** 2, starts)
    noise = for_weights.normal(size=(layer.size, n_units))
    noise = np.where(encoder.is_gaussian[:, None], sized(noise), noise)
    for bins, ramps in schema.bins:
        if len(bins.shares) > 2:
            # The ramps share one random factor, so together they give a robust score.
            slopes[ramps] = _robust_slopes(bins)
            factors = sized(for_ramps.normal(size=n_units))
            noise[ramps] = factors + _ROUGHNESS * noise[ramps]
            power[variables[ramps.start]] = 1

    # Each unit picks its strong columns of X, and a column's variables go together.
    flags = len(schema.names) + np.arange(len(schema.indicators))
    sources = np.r_[schema.sources, flags][starts]
    n_sources = sources[-1] + 1
    ranks = for_strong.random((n_sources, n_units)).argsort(axis=0).argsort(axis=0)
    is_strong = ranks < n_strong
    gains = np.where(is_strong, 1, ~is_hinge * _WEAK / np.sqrt(n_sources))[sources]
    # A variable with the source of the one before it is a part of a date's calendar.
    gains[np.diff(sources, prepend=-1) == 0] *= _CALENDAR
    # However many columns there are, a unit's input has about the same spread.
    gains /= np.sqrt(np.maximum(np.einsum("i,ij->j", power, gains**2), 1))
    return slopes[:, None] * noise * gains[variables] * spreads, centres * spreads


def _robust_slopes(bins: Bins) -> Array:
    """Return the ramps' weights in a blend of the z-score and the normal score."""
    normal_scores = ndtri(bins.shares.cumsum() - bins.shares / 2)
    # The z-score keeps a linear trend, and the rank keeps a long tail from dominating.
    blend = 0.7 * bins.standardized(bins.centres)
    blend += 0.3 * bins.standardized(normal_scores)
    return bins.slopes(bins.standardized(blend))
