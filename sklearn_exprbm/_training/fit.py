"""One fit of an RBM, from start to end."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import ConvergenceWarning

from .._encoding.encoder import Encoder
from .._encoding.matrix import float_dtype
from .._engine.cpu.runtime import serial_blas
from .._inference.fitted import FittedRBM, Parameters, State
from .._inference.passes import Inference
from .._utils.callbacks import Publisher, Task
from .._utils.warnings import warn
from . import auto, initialization
from .auto import Encoding
from .dataset import Dataset, Source
from .encoding import fit_encoding
from .initialization import initialize
from .loop import History, run_epochs
from .params import RBMParams, Settings
from .random_components import random_components
from .trainer import LocalTrainer, RBMTrainer
from .usual_rows import measure_usual_rows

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
    encoding = fit_encoding(params, data, earlier)
    dtype = float_dtype(data.table.numbers)
    data = data.read(encoding.schema)
    if earlier:
        encoding.schema.warn_if_outgrown(data.table.numbers)

    # Resolve each "auto", and initialise the model.
    settings = auto.resolve_auto(params, encoding, len(data.rows))
    # The threads of BLAS would go on spinning, on the cores that training needs.
    with serial_blas():
        encoding, start = initialize(settings, encoding, data)
    encoder = encoding.encoder
    make_trainer = partial(LocalTrainer, data, encoder, start)
    if params.n_iter == "auto" and (data.validation or params.validation_fraction):
        settings = stop_early(settings, encoder, len(data.rows), make_trainer)

    # Loop over the epochs, and publish the result.
    trainer = make_trainer(settings)
    result = partial(result_of, trainer, encoding, data, dtype)
    with publisher.publishing(result, settings.n_iter) as task:
        run_epochs(trainer, task)
        trainer.finish()
    if not data.is_chunk:  # One chunk says little about the units.
        warn_if_inactive(trainer)


def without_training(fit: FitFunction) -> FitFunction:
    """Make a fit that leaves an RBM at its initial weights, and tells no callback."""
    return lambda params, data, earlier, publisher: fit(
        replace(params, n_iter=0), data, earlier, replace(publisher, is_silent=True)
    )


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
    trainer: RBMTrainer, encoding: Encoding, data: Source, dtype: DTypeLike
) -> FitResult:
    """Put the trainer's model, as it is now, into the form that an estimator keeps."""
    schema, encoder, earlier, _, is_chunk = encoding
    model, optimizer, statistics = trainer.result()
    settings = trainer.settings
    detached = initialization.detach_constant_columns(
        model, encoder.stays_at_bound(), encoder.edges[0], statistics.hidden
    )
    if earlier and is_chunk:
        old = earlier.state
        statistics = initialization.blend_statistics(
            old.statistics, statistics, old.encoder, encoder
        )
    dtype = np.result_type(dtype, earlier.dtype) if earlier else dtype
    parameters = Parameters.of(model, encoder, dtype)
    inference = Inference(model, model, encoder, settings.hardware)
    state = State(
        schema,
        encoder,
        settings.hidden,
        optimizer,
        statistics,
        detached,
        measure_usual_rows(schema, inference, data, earlier.state if earlier else None),
        settings.n_random_components,
        shares_noise=settings.visible_noise == "shared",
    )
    if state.n_random:
        parameters = parameters.with_more_units(*random_components(state, earlier))
    return FitResult(state, parameters, settings, trainer.history)


def warn_if_inactive(trainer: RBMTrainer) -> None:
    if trainer.inactive_share >= 0.9 and trainer.history.losses:
        warn(
            f"{trainer.inactive_share:.0%} of the hidden units are dead or saturated, "
            "so they give the same features for every row. Try a lower learning_rate, "
            "weaker penalties, or visible_units='gaussian' if X holds measurements.",
            ConvergenceWarning,
        )
