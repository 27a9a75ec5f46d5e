"""One fit of an RBM, from start to end."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from .._encoding import discovery
from .._encoding.constraints import Constraints
from .._encoding.encoder import Encoder
from .._encoding.frames import names_of
from .._encoding.learning import Options, learn_schema, summarize
from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._encoding.table import float_dtype
from .._encoding.writer import Writer
from .._engine.cpu.memory import check_size
from .._inference.fitted import FittedRBM, Parameters, State
from .._model.layer import Placement
from .._utils.callbacks import Publisher, Task
from .._utils.warnings import warn
from . import auto, initialization, layers
from .dataset import Dataset
from .initialization import initialize, with_schema
from .loop import History, run_epochs
from .params import RBMParams, Settings
from .trainer import LocalTrainer, RBMTrainer

_ROWS_TO_CHOOSE_UNITS = 20
_DECAY_STRETCH = 1.4  # A decaying learning rate needs this many times the epochs.


class FitResult(NamedTuple):
    """All that a fit has found."""

    state: State
    parameters: Parameters
    settings: Settings
    history: History


FitFunction = Callable[[RBMParams, Any, FittedRBM | None, Publisher[FitResult]], None]


def fit_rbm(
    params: RBMParams,
    data: Dataset,
    earlier: FittedRBM | None,
    publisher: Publisher[FitResult],
) -> None:
    """Train an RBM on validated rows, anew or from an ``earlier`` fit."""
    # Encode: find the model's columns, their units and their scales.
    options = codec_options(
        params, data, earlier, partial(auto.looks_like_table, data.table)
    )
    summary = summarize(data.table, data.rows.indices, options)
    learned = learn_schema(options, earlier.state.schema if earlier else None, summary)
    schema, earlier = adopt_schema(params, learned, options, earlier)
    if params.constraints or schema.constraints.has_rules:
        schema = with_constraints(params, schema, data, is_new=not earlier)
    dtype, data = float_dtype(data.table.numbers), data.read(schema)
    column_stats, is_chunk = ColumnStatistics.of(data.rows), data.is_chunk
    encoder = fit_encoder(params, schema, column_stats, options, earlier)
    if encoder.skips_missing and not earlier:
        encoder = encoder.with_row_offsets(encoder.pair_sums(data.rows))
    if earlier:
        schema.warn_if_outgrown(data.table.numbers)

    # Resolve each "auto", and initialise the model.
    settings = auto.resolve_auto(params, schema, encoder, len(data.rows), earlier)
    start = initialize(settings, schema, encoder, earlier)
    make_trainer = partial(LocalTrainer, data, encoder, start)
    if params.n_iter == "auto" and (data.validation or params.validation_fraction):
        settings = stop_early(settings, encoder, len(data.rows), make_trainer)

    # Loop over the epochs, and publish the result.
    trainer = make_trainer(settings)
    result = partial(result_of, trainer, schema, encoder, dtype, earlier, is_chunk)
    with publisher.publishing(result, settings.n_iter) as task:
        run_epochs(trainer, task)
        trainer.finish()
    if not is_chunk:  # One chunk says little about the units.
        warn_if_inactive(trainer)


def without_training(fit: FitFunction) -> FitFunction:
    """Make a fit that leaves an RBM at its initial weights, and tells no callback."""
    return lambda params, data, earlier, publisher: fit(
        replace(params, n_iter=0), data, earlier, replace(publisher, is_silent=True)
    )


def codec_options(
    params: RBMParams,
    data: Any,
    earlier: FittedRBM | None,
    is_table: Callable[[], bool],
) -> Options:
    """Gather what the parameters ask of the columns of ``X``."""
    schema = earlier and earlier.state.schema
    names = schema.names if schema else names_of(data.header)
    named = layers.place_visible_units(params.visible_units, names, data.header)
    as_table = bool(schema.bins) if schema else data.may_be_table and is_table()
    default = auto.default_unit(params, as_table)
    requested = layers.with_default_unit(
        named, len(names), default, params.default_unit
    )
    # Only ``TabularRBM`` drops rare labels, but every estimator hides rare numbers.
    for_labels = params.min_frequency
    for_numbers = for_labels if params.default_unit else auto.MIN_FREQUENCY
    return Options(
        requested, params.add_indicator, for_numbers, for_labels, data.is_chunk
    )


def adopt_schema(
    params: RBMParams,
    learned: tuple[Schema, list[str]],
    options: Options,
    earlier: FittedRBM | None,
) -> tuple[Schema, FittedRBM | None]:
    """Show the schema's warnings, and fit an earlier model to any new columns."""
    schema, doubts = learned
    if doubts:
        warn("\n".join(doubts))
    check_size(schema.width, params.n_components)
    return schema, earlier and with_schema(earlier, schema, options.requested)


def with_constraints(
    params: RBMParams, schema: Schema, data: Dataset, is_new: bool
) -> Schema:
    """Give a new schema its rules, and keep only those that these rows obey."""
    found = find_constraints(params, schema, data) if is_new else schema.constraints
    return adopt_constraints(
        params, schema, found, obeyed_by(params, found, schema, data)
    )


def find_constraints(params: RBMParams, schema: Schema, data: Dataset) -> Constraints:
    rows = replace(data.rows, X=schema.read(data.table, warns=False))
    return discovery.learn(params.constraints or [], schema, rows, params.min_frequency)


def obeyed_by(
    params: RBMParams, found: Constraints, schema: Schema, data: Dataset
) -> Constraints:
    if not found.has_rules:
        return found
    rows = replace(data.rows, X=schema.read(data.table, warns=False))
    return discovery.obeyed(found, schema, rows, params.min_frequency)


def adopt_constraints(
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


def fit_encoder(
    params: RBMParams,
    schema: Schema,
    column_stats: ColumnStatistics,
    options: Options,
    earlier: FittedRBM | None,
) -> Encoder:
    """Choose the visible layer and its scales, and refuse data that it cannot take."""
    requested, names = schema.place(options.requested), schema.visible_names()
    layers.check_measurable(column_stats, names)
    skips = _skips_missing(params, column_stats, requested, earlier)
    if earlier:
        old = earlier.state.encoder
        if not params.allows_hidden(earlier.state.hidden):
            raise layers.cannot_continue("n_components or hidden_units")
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
    is_table = params.visible_units == "auto" and schema.has_labels
    pooled = column_stats.pooled() if skips else column_stats
    layer = auto.visible_layer(pooled, requested, is_table)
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
        empty = [schema.names[j] for j in np.flatnonzero(is_empty)[:20]]
        warn(
            f"The columns {empty} have no values to learn from, or only labels "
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
        skips = is_possible and auto.skips_missing(column_stats)
    if earlier and skips != earlier.state.encoder.skips_missing:
        raise layers.cannot_continue("missing_strategy")
    if skips and not is_possible:
        raise ValueError(
            "Training on the observed cells alone (missing_strategy='skip') needs "
            "algorithm='cd' and device='cpu', and no categorical, ordinal or "
            "multinomial units. Fit a new model with missing_strategy='draw'."
        )
    return skips


def stop_early(
    settings: Settings,
    encoder: Encoder,
    n_rows: int,
    make_trainer: Callable[[Settings], RBMTrainer],
) -> Settings:
    """Lower the epochs to where early stopping ends, if overfitting is likely.

    This is the early stopping of ``n_iter_no_change``, on the same validation rows.
    The fit then trains for that long on all the rows, with its learning-rate decay.
    """
    patience = auto.n_iter_no_change(settings, encoder, n_rows)
    if settings.n_iter_no_change or not patience:
        return settings
    stretch = _DECAY_STRETCH if settings.learning_rate_schedule == "decay" else 1
    trainer = make_trainer(
        replace(
            settings,
            n_iter=ceil(settings.n_iter / stretch),
            n_iter_no_change=patience,
            learning_rate_schedule="constant",
        )
    )
    with suppress(ValueError):  # If training diverges, the fit itself will say so.
        run_epochs(trainer, Task(), stage="early stopping, epoch")
    losses = trainer.history.validation_losses
    if not np.isfinite(losses).any():
        return settings
    best = ceil(stretch * (np.nanargmin(losses) + 1))
    return replace(settings, n_iter=min(best, settings.n_iter))


def result_of(
    trainer: RBMTrainer,
    schema: Schema,
    encoder: Encoder,
    dtype: DTypeLike,
    earlier: FittedRBM | None,
    is_chunk: bool = False,
) -> FitResult:
    """Put the trainer's model, as it is now, into the form that an estimator keeps."""
    (model, optimizer, statistics), settings = trainer.result(), trainer.settings
    detached = initialization.detach_constant_columns(
        model, encoder.stays_at_bound(), encoder.edges[0], statistics.hidden
    )
    if earlier and is_chunk:
        old = earlier.state
        statistics = initialization.blend_statistics(
            old.statistics, statistics, old.encoder, encoder
        )
    state = State(schema, encoder, settings.hidden, optimizer, statistics, detached)
    dtype = np.result_type(dtype, earlier.dtype) if earlier else dtype
    parameters = Parameters.of(model, encoder, dtype)
    return FitResult(state, parameters, settings, trainer.history)


def warn_if_inactive(trainer: RBMTrainer) -> None:
    if trainer.inactive_share >= 0.9 and trainer.history.losses:
        warn(
            f"{trainer.inactive_share:.0%} of the hidden units are dead or saturated, "
            "so they give the same features for every row. Try a lower learning_rate, "
            "weaker penalties, or visible_units='gaussian' if X holds measurements.",
            ConvergenceWarning,
        )
