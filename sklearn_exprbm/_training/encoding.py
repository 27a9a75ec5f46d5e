"""The first step of a fit: the model's columns, their units and their scales.

`fit_encoding` begins anew, and `update_encoding` goes on from a fitted model. Each
returns the rows too, read in the model's columns.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import and_
from typing import Any

import numpy as np

from .._encoding import discovery
from .._encoding.constraints import Constraints
from .._encoding.encoder import Encoder
from .._encoding.frames import names_of
from .._encoding.learning import (
    MAX_TALLIED_ROWS,
    Options,
    Summary,
    learn_schema,
    summarize,
)
from .._encoding.observed import ObservedEncoder
from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._encoding.writer import Writer
from .._engine.cpu.memory import check_size
from .._inference.fitted import FittedRBM
from .._model.layer import Placement
from .._utils.warnings import warn
from ..units import Ordinal
from . import auto, layers
from .auto import Encoding
from .dataset import Source
from .params import RBMParams
from .survey import Survey, survey
from .warm_start import with_schema

_ROWS_TO_CHOOSE_UNITS = 20  # Fewer rows can all be bits, or all alike, by chance.


def fit_encoding(params: RBMParams, data: Source) -> tuple[Encoding, Source]:
    """Learn how to encode the rows."""
    # What the numbers are like decides which of them get codecs.
    column_stats = data.column_statistics()
    found = Survey()
    default_unit = None
    if params.is_tabular:
        default_unit = auto.tabular_unit(column_stats, data.is_chunk)
    else:
        found = survey(data, column_stats, params.keeps_tails)
    names = names_of(data.header)
    options = _codec_options(params, data, names, default_unit, found.irregular)
    schema = _learn_schema(params, data, options, previous=None)
    schema = replace(schema, default_unit=default_unit)

    if params.constraints:  # A rule may add columns, so the rules come first.
        training = replace(data, validation=None).read(schema)
        proposed = _propose(params, schema, training)
        schema = _with_constraints(params, schema, training, proposed)
    rows = data.read(schema)
    # Only a plain matrix has the very columns whose statistics have been taken.
    if schema.library or schema.special or schema.indicators:
        column_stats = rows.column_statistics()

    requested = schema.place(options.requested)
    encoder = _new_encoder(params, schema, column_stats, requested, found, rows)
    return Encoding(schema, encoder, None, found.is_one_kind, data.is_chunk), rows


def update_encoding(
    params: RBMParams, data: Source, previous: FittedRBM
) -> tuple[Encoding, Source]:
    """Take more rows into a fitted model's encoding, which may gain columns."""
    old = previous.state.schema
    options = _codec_options(params, data, old.names, old.default_unit, old.column_bins)
    if table_model := previous.state.encoder.table_model:  # It needs its bins to stay.
        settled = old.sources[np.flatnonzero(table_model.slopes)].tolist()
        options = options._replace(settled=set(settled))
    schema = _learn_schema(params, data, options, old)
    previous = with_schema(previous, schema, options.requested)

    rows = data.read(schema)
    if params.constraints or schema.constraints.has_rules:
        schema = _with_constraints(params, schema, rows, schema.constraints)
    column_stats = rows.column_statistics()

    requested = schema.place(options.requested)
    names = schema.visible_names()
    encoder = previous.state.encoder
    layers.check_measurable(column_stats, names)
    strategy = "skip" if encoder.skips_missing else "draw"
    if params.missing_strategy not in ("auto", strategy):
        raise layers.cannot_continue("missing_strategy")
    if encoder.skips_missing:
        _check_can_skip(params, requested)
    if not params.allows_hidden(previous.state):
        raise layers.cannot_continue(
            "n_random_components, n_components or hidden_units"
        )
    if encoder.layer.with_units(requested) != encoder.layer:
        raise layers.cannot_continue("visible_units")
    layer = auto.revised_layer(encoder.layer, column_stats, requested)
    layers.check_range(layer, column_stats, names, requested)
    # A worker's warning would not reach the user, so only the finding is made there.
    outgrown = rows.reduce(
        lambda shard: schema.find_outgrown(shard.table.numbers), and_
    )
    schema.warn_of_outgrown(outgrown)
    column_stats = encoder.column_stats.merge(column_stats)
    encoder = replace(encoder, layer=layer, column_stats=column_stats)
    return Encoding(schema, encoder, previous, is_chunk=data.is_chunk), rows


def _codec_options(
    params: RBMParams,
    data: Source,
    names: Sequence[Any],
    default_unit: Ordinal | None,
    irregular: Collection[int],
) -> Options:
    """Gather what the parameters and the survey ask of the columns of ``X``."""
    requested = layers.place_visible_units(
        params.visible_units, names, data.header, default_unit
    )
    ordinal = default_unit or auto.ordinal_unit(params)
    # A ``TabularRBM`` bins every number, and an ``ExpRBM`` only the irregular ones.
    binned = np.flatnonzero(layers.is_left_to_auto(len(names), requested))
    if not default_unit:
        binned = np.intersect1d(binned, list(irregular) if ordinal else [])
    return Options(
        requested,
        binned.astype(int).tolist(),
        ordinal,
        params.add_indicator,
        params.min_frequency,
        # An ``ExpRBM`` keeps rare labels, but its bins spread rare numbers out too.
        params.min_frequency if params.is_tabular else auto.MIN_FREQUENCY,
        data.is_chunk,
    )


def _learn_schema(
    params: RBMParams, data: Source, options: Options, previous: Schema | None
) -> Schema:
    max_rows = MAX_TALLIED_ROWS // data.n_shards
    schema, warnings = data.reduce(
        lambda shard: summarize(shard.table, shard.rows.indices, options, max_rows),
        Summary.merge,
        partial(learn_schema, options, previous),
    )
    if data.is_chunk and data.n_rows < params.min_frequency:
        warnings.append(
            f"This chunk has fewer rows than min_frequency={params.min_frequency}, so "
            "it can show the model no new label or range. Use larger chunks, or "
            "min_frequency=1 if the model may keep rare values."
        )
    if warnings:
        warn("\n".join(warnings))
    check_size(schema.width, params.n_components)
    return schema


def _propose(params: RBMParams, schema: Schema, rows: Source) -> Constraints:
    """Make the listed rules, or for "auto" those of the shard that shows the most."""
    listed = params.constraints or []
    least = params.min_frequency
    return rows.reduce(
        lambda shard: discovery.learn(listed, schema, shard.rows, least),
        partial(max, key=lambda found: len(found.orders) + len(found.lookups)),
    )


def _with_constraints(
    params: RBMParams, schema: Schema, rows: Source, rules: Constraints
) -> Schema:
    """Keep the rules that all the rows obey. A listed rule must be among them."""
    obeyed = rules
    least = params.min_frequency
    if rules.has_rules:
        obeyed = rows.reduce(
            lambda shard: discovery.obeyed(rules, schema, shard.rows, least),
            Constraints.shared_with,
        )
    if params.constraints != "auto":
        # A warm start cannot take other rules, since a rule may add columns.
        listed = set(params.constraints or ())
        if listed != set(rules.describe(schema.rule_names)):
            raise layers.cannot_continue("constraints")
        if broken := sorted(listed - set(obeyed.describe(schema.rule_names))):
            raise ValueError(
                f"Some training rows break the constraints {broken}. Correct or drop "
                "those rows, or leave these constraints out."
            )
    return replace(schema, constraints=obeyed)


def _new_encoder(
    params: RBMParams,
    schema: Schema,
    column_stats: ColumnStatistics,
    requested: Sequence[Placement],
    found: Survey,
    rows: Source,
) -> Encoder:
    """Choose the visible layer and its scales, and refuse data that it cannot take."""
    names = schema.visible_names()
    layers.check_measurable(column_stats, names)
    has_auto = layers.is_left_to_auto(schema.width, requested).any()
    if rows.is_chunk and has_auto and column_stats.n_rows < _ROWS_TO_CHOOSE_UNITS:
        warn(
            "visible_units='auto' has to choose the units from a first chunk of only "
            f"{column_stats.n_rows} rows. Name the units, as in "
            "visible_units='gaussian', or begin with a larger chunk."
        )
    skips = auto.skips_missing(params, column_stats, requested)
    # The survey numbered the columns of X, and the layer numbers the model's.
    shared = [Placement(u, schema.sources.searchsorted(x)) for u, x in found.shared]
    # An item with one rating would look constant, so ratings are judged together.
    statistics = column_stats.pooled() if skips else column_stats
    layer = auto.visible_layer(statistics, [*shared, *requested])
    layers.check_range(layer, column_stats, names, requested)

    extremes = np.stack([column_stats.minimum, column_stats.maximum])
    is_ratings = skips or params.missing_values == "absent"
    if is_ratings and len(np.unique(extremes[:, column_stats.weights > 0])) == 1:
        warn(
            "All the known cells are alike, so the model can learn nothing. If X marks "
            "clicks or purchases, then its zeros are values too, so leave "
            "missing_values at its default."
        )
    if skips:
        _check_can_skip(params, requested)
        observed = ObservedEncoder(layer, column_stats, len(schema.indicators))
        sums = rows.reduce(lambda shard: observed.sum_pairs(shard.rows), np.add)
        return observed.with_row_offsets(*sums)

    encoder = Encoder(layer, column_stats, len(schema.indicators))
    empty = list(compress(schema.names, Writer(schema, encoder).is_empty))
    if empty and not rows.is_chunk:
        warn(
            f"The columns {empty[:20]} have no values to learn from, or only values "
            "that are too rare for min_frequency. The model cannot predict them, so "
            "they stay missing, except that RBMImputer fills numeric ones with 0."
        )
    return encoder


def _check_can_skip(params: RBMParams, requested: Sequence[Placement]) -> None:
    if not auto.can_skip_missing(params, requested):
        raise ValueError(
            "Training on the observed cells alone (missing_strategy='skip') needs "
            "algorithm='cd' and device='cpu', and no categorical, ordinal or "
            "multinomial units. Fit a new model with missing_strategy='draw'."
        )
