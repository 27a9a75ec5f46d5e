"""Carrying a fitted model over to the columns and the scales of further rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.schema import Schema
from .._encoding.standardizer import UNKNOWN_ERROR, RowSummary
from .._inference.fitted import FittedRBM, State
from .._model.layer import Layer, Placement
from .._model.rbm import Model, SufficientStatistics
from .._utils.typing import Array
from ..units import Gaussian

_ROWS_TO_TRUST_MEANS = 100  # They give a mean to a tenth of the column's deviation.
# The model stays the same while a column's scale grows by up to the first factor.
# Beyond the second, the column's weights are of no use. Both are round numbers.
_MAX_DRIFT = 2
_MAX_GROWTH = 8
_RECENCY = 4  # The statistics mostly cover the last quarter of a stream's rows.


def with_schema(
    previous: FittedRBM, schema: Schema, requested: Sequence[Placement]
) -> FittedRBM:
    """Give a fitted model the columns of a later schema. New ones are all zeros."""
    state = previous.state
    old = state.encoder
    # This gives each column's place in the old model, or -1 if the column is new.
    kept = schema.kept_columns(state.schema)
    if np.array_equal(kept, np.arange(old.layer.size)):
        return replace(previous, state=replace(state, schema=schema))

    def take(values: Array, blank: float = 0) -> Array:
        """Rearrange an array that has a row for each of the old columns."""
        taken = values[kept]
        taken[kept < 0] = blank
        return taken

    units = [
        Placement(unit, np.flatnonzero(np.isin(kept, columns)))
        for unit, columns in old.layer.columns.items()
    ]
    # A column keeps its unit, unless the new schema places another there.
    layer = Layer.uniform(Gaussian(), schema.width)
    statistics: dict[str, Any] = vars(old.column_stats)
    statistics = {k: take(x) for k, x in statistics.items() if np.ndim(x)}
    table = old.table_model
    encoder = replace(
        old,
        layer=layer.with_units(units + schema.place(requested)),
        column_stats=replace(old.column_stats, **statistics),
        table_model=table and table._replace(slopes=take(table.slopes)),
    )
    # The optimiser's arrays for the hidden layer have no row for a column.
    slots = {
        slot: {k: x if k.startswith("hidden") else take(x) for k, x in arrays.items()}
        for slot, arrays in state.optimizer.slots.items()
    }
    visible, hidden, products = state.statistics
    loadings, errors = state.usual_rows
    state = replace(
        state,
        schema=schema,
        encoder=encoder,
        # The chains and the detached weights have the old columns, so they are dropped.
        optimizer=replace(state.optimizer, slots=slots, chains={}),
        statistics=SufficientStatistics(take(visible), hidden, take(products)),
        detached={},
        usual_rows=RowSummary(take(loadings), take(errors, UNKNOWN_ERROR)),
    )
    parameters = previous.parameters
    parameters = parameters._replace(
        components_=take(parameters.components_.T).T,
        intercept_visible_=take(parameters.intercept_visible_),
        visible_noise_=take(parameters.visible_noise_, 1),
    )
    return replace(previous, state=state, parameters=parameters)


def rescaled_model(
    previous: FittedRBM,
    new: Encoder,
    noise_range: tuple[Array, Array],
    fresh_weights: Callable[[], Array],
) -> Model:
    """Express a fitted model on the columns of a ``new`` encoder.

    It stays the same model of ``X``, unless an outlier stretches a column or its noise
    leaves its range, which weakens its weights. A column that was constant, or that
    proves not to be binary or to be far wider, starts afresh.

    The old encoded values are ``growth * v + shift``, for the new ones ``v``. Scaling a
    column's weights by ``1 / growth`` keeps its decoded mean, and scaling them by
    ``growth * variance / noise`` keeps the hidden inputs. The two agree if the noise
    variance follows the scale, as ``noise / growth**2``.
    """
    old = previous.state.encoder
    model = previous.inference.model
    hidden = model.hidden
    bias = model.visible.bias
    noise = model.visible.dispersion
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
    # A column that starts afresh leaves its mean behind in the hidden biases.
    growth = np.where(is_kept, new.scale * old.gain, 1)
    shift = np.where(is_kept, offset_shift, old.mean)

    # An encoded variance below 1 shows that an outlier has set the scale. Keeping the
    # noise as small as it was in the units of X would let that row swamp the gradient.
    is_stretched = (growth > _MAX_DRIFT) & (new.variance < 0.99)
    floor, ceiling = noise_range
    variance = np.clip(noise / np.where(is_stretched, 1, growth) ** 2, floor, ceiling)
    variance[is_fresh] = ceiling[is_fresh]
    # Where the two factors differ, the smaller is the safer.
    factor = np.minimum(1 / growth, growth * variance / noise)
    weights = model.weights * factor[:, None]
    if is_fresh.any():
        weights[is_fresh] = fresh_weights()[is_fresh]
    hidden_shift = np.einsum("ij,i->j", model.weights, shift / noise)
    # The bias is moved so that an average hidden state decodes as it did.
    hidden_means = previous.state.optimizer.hidden_offset
    average = bias + np.einsum("ij,j->i", model.weights, hidden_means)
    bias = is_kept * (average - shift) / growth
    bias -= np.einsum("ij,j->i", weights, hidden_means)
    return new.model(hidden, weights, bias, hidden.bias + hidden_shift, variance)


def blend_statistics(
    previous: State, latest: SufficientStatistics, new: Encoder
) -> SufficientStatistics:
    """Average over a stream's chunks, and favour those that met the latest weights."""
    old = previous.encoder
    shift = (old.offset - new.offset) * new.gain
    earlier = previous.statistics.rescale(old.scale * new.gain, shift)
    earlier_share = old.statistics.total_weight / new.statistics.total_weight
    return earlier.blend(latest, 1 - earlier_share**_RECENCY)
