"""One fit of an RBM, from start to end, in this process or on a cluster."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from .._encoding.encoder import Encoder
from .._encoding.matrix import float_dtype
from .._inference.fitted import FittedRBM, Parameters, State
from .._inference.observed import inference_type
from .._utils.callbacks import Publisher, Task
from .._utils.warnings import warn
from . import auto
from .auto import Encoding
from .constant_columns import detach_constant_columns
from .dataset import Source
from .encoding import fit_encoding, update_encoding
from .initialization import initialize
from .loop import History, run_epochs
from .params import RBMParams, Settings
from .random_components import random_components
from .trainer import Checkpoint, RBMTrainer
from .usual_rows import measure_usual_rows
from .warm_start import blend_statistics

# The "decay" schedule goes 3/4 as far as a constant rate does, and so needs a little
# over 4/3 of the epochs.
_DECAY_STRETCH = 1.4
_MOSTLY_INACTIVE = 0.9  # A few dead units are normal, so only this share is reported.


class FitResult(NamedTuple):
    """All that a fit has found."""

    state: State
    parameters: Parameters
    settings: Settings
    history: History


def fit_rbm(
    params: RBMParams,
    data: Source,
    previous: FittedRBM | None,
    publisher: Publisher[FitResult],
) -> None:
    """Train an RBM on validated rows, anew or from a ``previous`` fit."""
    dtype = data.reduce(
        lambda shard: float_dtype(shard.table.numbers), np.promote_types
    )
    if previous:
        encoding, data = update_encoding(params, data, previous)
    else:
        encoding, data = fit_encoding(params, data)

    settings = auto.resolve_auto(params, encoding, data.n_rows, data.n_workers)
    with data.serial_blas():
        encoding, start = initialize(settings, encoding, data)
    if params.n_iter == "auto" and (data.validation or params.validation_fraction):
        settings = _stop_early(settings, encoding.encoder, start, data)

    trainer = data.make_trainer(encoding.encoder, start, settings)
    # A callback, or Ctrl-C, may ask for the result before training has ended.
    result = partial(_result_so_far, trainer, encoding, data, dtype)
    with publisher.publishing(result, settings.n_iter) as task:
        run_epochs(trainer, task)
        trainer.finish()
    # One chunk says little about the units.
    if (
        trainer.inactive_share >= _MOSTLY_INACTIVE
        and settings.n_iter
        and not data.is_chunk
    ):
        warn(
            f"{trainer.inactive_share:.0%} of the hidden units are dead or saturated, "
            "so they give the same features for every row. Try a lower learning_rate, "
            "weaker penalties, or visible_units='gaussian' if X holds measurements.",
            ConvergenceWarning,
        )


def _stop_early(
    settings: Settings, encoder: Encoder, start: Checkpoint, data: Source
) -> Settings:
    """Lower the epochs to where early stopping ends, if overfitting is likely.

    This is the early stopping of ``n_iter_no_change``, on the same validation rows.
    The fit then trains for that long on all the rows, with its learning-rate decay.
    """
    patience = auto.n_iter_no_change(settings, encoder, data.n_rows)
    if settings.n_iter_no_change or not patience:
        return settings
    stretch = _DECAY_STRETCH if settings.learning_rate_schedule == "decay" else 1
    trial = replace(
        settings,
        n_iter=ceil(settings.n_iter / stretch),
        n_iter_no_change=patience,
        learning_rate_schedule="constant",
    )
    trainer = data.make_trainer(encoder, start, trial)
    with suppress(ValueError):  # If training diverges, the fit itself will say so.
        run_epochs(trainer, Task(), stage="early stopping, epoch")
    losses = trainer.history.validation_losses
    if not np.isfinite(losses).any():
        return settings
    best = ceil(stretch * (np.nanargmin(losses) + 1))
    return replace(settings, n_iter=min(best, settings.n_iter))


def _result_so_far(
    trainer: RBMTrainer, encoding: Encoding, data: Source, dtype: DTypeLike
) -> FitResult:
    """Put the trainer's model, as it is now, into the form that an estimator keeps."""
    settings = trainer.settings
    encoder = encoding.encoder
    previous = encoding.previous
    model, optimizer, statistics = trainer.result()
    detached = detach_constant_columns(
        model, encoder.stays_at_bound(), encoder.edges[0], statistics.hidden
    )
    if previous:
        # A float32 chunk must not cost a float64 model its digits.
        dtype = np.result_type(dtype, previous.dtype)
    if previous and data.is_chunk:
        # A chunk's statistics describe that chunk alone.
        statistics = blend_statistics(previous.state, statistics, encoder)
    parameters = Parameters.of(model, encoder, dtype)
    inference = inference_type(encoder)(model, model, encoder, settings.hardware)
    state = State(
        encoding.schema,
        encoder,
        settings.hidden,
        optimizer,
        statistics,
        detached,
        measure_usual_rows(encoding.schema, inference, data, previous),
        settings.n_random_components,
        settings.init,
        shares_noise=settings.visible_noise == "shared",
    )
    if state.n_random:
        parameters = parameters.with_more_units(*random_components(state, previous))
    return FitResult(state, parameters, settings, trainer.history)
