"""The first step of a fit: the model's columns, their units and their scales."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import add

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
from .._encoding.matrix import Rows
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
from .dataset import Dataset, Source
from .initialization import with_schema
from .params import RBMParams
from .survey import Survey, survey

_ROWS_TO_CHOOSE_UNITS = 20


def fit_encoding(
    params: RBMParams, data: Source, earlier: FittedRBM | None
) -> Encoding:
    """Learn how to encode the rows, anew or in the way of an ``earlier`` fit."""
    column_stats = None
    found = Survey()
    default_unit = None
    if earlier:
        found = Survey(irregular=tuple(earlier.state.schema.column_bins))
        default_unit = earlier.state.schema.default_unit
    elif params.is_tabular:
        default_unit = auto.tabular_unit(_column_statistics(data), data.is_chunk)
    else:
        column_stats = _column_statistics(data)
        found = survey(data, column_stats, params.keeps_tails)

    options = _codec_options(params, data, found, earlier, default_unit)
    max_rows = MAX_TALLIED_ROWS // data.n_shards
    schema, doubts = data.reduce(
        lambda shard: summarize(shard.table, shard.rows.indices, options, max_rows),
        Summary.merge,
        partial(learn_schema, options, earlier.state.schema if earlier else None),
    )
    if data.is_chunk and data.reduce(lambda x: len(x.rows), add) < params.min_frequency:
        doubts.append(
            f"This chunk has fewer rows than min_frequency={params.min_frequency}, so "
            "it can show the model no new label or range. Use larger chunks, or "
            "min_frequency=1 if nothing is secret."
        )
    if doubts:
        warn("\n".join(doubts))
    schema = replace(schema, default_unit=default_unit)
    check_size(schema.width, params.n_components)
    earlier = earlier and with_schema(earlier, schema, options.requested)
    if params.constraints or schema.constraints.has_rules:
        schema = _with_constraints(params, schema, data, is_new=not earlier)

    data = data.read(schema)
    # Without codecs, the model's columns are those that the survey has described.
    if column_stats is None or schema.special:
        column_stats = _column_statistics(data)
    encoder = _fit_encoder(params, schema, column_stats, options, found, earlier)
    if encoder.skips_missing and not earlier:
        pair_sums = encoder.pair_sums
        sums = data.reduce(lambda shard: pair_sums(shard.rows), np.add)
        encoder = encoder.with_row_offsets(sums)
    return Encoding(schema, encoder, earlier, found.is_one_kind, data.is_chunk)


def _column_statistics(data: Source) -> ColumnStatistics:
    return data.reduce(lambda x: ColumnStatistics.of(x.rows), ColumnStatistics.merge)


def _codec_options(
    params: RBMParams,
    data: Source,
    found: Survey,
    earlier: FittedRBM | None,
    default_unit: Ordinal | None,
) -> Options:
    """Gather what the parameters and the survey ask of the columns of ``X``."""
    names = earlier.state.schema.names if earlier else names_of(data.header)
    requested = layers.place_visible_units(
        params.visible_units, names, data.header, default_unit
    )
    ordinal = default_unit or auto.ordinal_unit(params)
    is_binned = layers.is_left_to_auto(len(names), requested)
    if not default_unit:
        is_binned &= np.isin(np.arange(len(names)), found.irregular) & bool(ordinal)
    settled = set()
    if earlier and (table := earlier.state.encoder.table_model):
        settled = set(
            earlier.state.schema.sources[np.flatnonzero(table.slopes)].tolist()
        )
    return Options(
        requested,
        np.flatnonzero(is_binned).tolist(),
        ordinal,
        params.add_indicator,
        params.min_frequency,
        params.min_frequency if params.is_tabular else auto.MIN_FREQUENCY,
        data.is_chunk,
        settled,
    )


def _with_constraints(
    params: RBMParams, schema: Schema, data: Source, is_new: bool
) -> Schema:
    """Give a new schema its rules, and keep only those that all the rows obey."""

    def read(shard: Dataset) -> Rows:
        return replace(shard.rows, X=schema.read(shard.table, warns=False))

    least = params.min_frequency
    found = schema.constraints
    if is_new:  # The shard that shows the most rules proposes them.
        listed = params.constraints or []
        found = data.reduce(
            lambda shard: discovery.learn(listed, schema, read(shard), least),
            partial(max, key=lambda x: len(x.orders) + len(x.lookups)),
        )
    obeyed = found
    if found.has_rules:
        obeyed = data.reduce(
            lambda shard: discovery.obeyed(found, schema, read(shard), least),
            Constraints.shared_with,
        )
    return _adopt_constraints(params, schema, found, obeyed)


def _adopt_constraints(
    params: RBMParams, schema: Schema, found: Constraints, obeyed: Constraints
) -> Schema:
    """Refuse a rule of the user's that the model cannot keep."""
    if params.constraints != "auto":
        listed = set(params.constraints or ())
        if listed != set(found.describe(schema.rule_names)):
            raise layers.cannot_continue("constraints")
        if broken := sorted(listed - set(obeyed.describe(schema.rule_names))):
            raise ValueError(
                f"Some training rows break the constraints {broken}. Correct or drop "
                "those rows, or leave these constraints out."
            )
    return replace(schema, constraints=obeyed)


def _fit_encoder(
    params: RBMParams,
    schema: Schema,
    column_stats: ColumnStatistics,
    options: Options,
    found: Survey,
    earlier: FittedRBM | None,
) -> Encoder:
    """Choose the visible layer and its scales, and refuse data that it cannot take."""
    requested, names = schema.place(options.requested), schema.visible_names()
    layers.check_measurable(column_stats, names)
    skips = _skips_missing(params, column_stats, requested, earlier)
    if earlier:
        old = earlier.state.encoder
        if not params.allows_hidden(earlier.state):
            raise layers.cannot_continue(
                "n_random_components, n_components or hidden_units"
            )
        if old.layer.with_units(requested) != old.layer:
            raise layers.cannot_continue("visible_units")
        layer = auto.revised_layer(old.layer, column_stats, requested)
        layers.check_range(layer, column_stats, names, requested)
        return old.updated(layer, column_stats)
    has_auto = layers.is_left_to_auto(schema.width, requested).any()
    if options.is_chunk and has_auto and column_stats.n_rows < _ROWS_TO_CHOOSE_UNITS:
        warn(
            "visible_units='auto' has to choose the units from a first chunk of only "
            f"{column_stats.n_rows} rows. Name the units, as in "
            "visible_units='gaussian', or begin with a larger chunk."
        )
    shared = [Placement(u, schema.sources.searchsorted(x)) for u, x in found.shared]
    pooled = column_stats.pooled() if skips else column_stats
    layer = auto.visible_layer(pooled, [*shared, *requested])
    layers.check_range(layer, column_stats, names, requested)
    encoder = Encoder(layer, column_stats, skips, len(schema.indicators))
    extremes = np.stack([column_stats.minimum, column_stats.maximum])
    is_ratings = skips or params.missing_values == "absent"
    if is_ratings and len(np.unique(extremes[:, column_stats.weights > 0])) == 1:
        warn(
            "All the known cells are alike, so the model can learn nothing. If X marks "
            "clicks or purchases, then its zeros are values too, so leave "
            "missing_values at its default."
        )
    is_empty = Writer(schema, encoder).is_empty
    if is_empty.any() and not (options.is_chunk or skips):
        empty = [schema.names[j] for j in np.flatnonzero(is_empty)[:20].tolist()]
        warn(
            f"The columns {empty} have no values to learn from, or only values "
            "that are too rare for min_frequency. The model cannot predict them, so "
            "they stay missing, except that RBMImputer fills numeric ones with 0."
        )
    return encoder


def _skips_missing(
    params: RBMParams,
    column_stats: ColumnStatistics,
    requested: Sequence[Placement],
    earlier: FittedRBM | None,
) -> bool:
    is_possible = auto.can_skip_missing(params, requested)
    skips = params.missing_strategy == "skip"
    if params.missing_strategy == "auto" and earlier:
        skips = earlier.state.encoder.skips_missing
    elif params.missing_strategy == "auto":
        skips = is_possible and column_stats.is_mostly_missing
    if earlier and skips != earlier.state.encoder.skips_missing:
        raise layers.cannot_continue("missing_strategy")
    if skips and not is_possible:
        raise ValueError(
            "Training on the observed cells alone (missing_strategy='skip') needs "
            "algorithm='cd' and device='cpu', and no categorical, ordinal or "
            "multinomial units. Fit a new model with missing_strategy='draw'."
        )
    return skips
