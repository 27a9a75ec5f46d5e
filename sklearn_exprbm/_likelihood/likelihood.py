"""A fitted model's likelihoods, in the units of ``X``."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_expit
from sklearn.exceptions import ConvergenceWarning

from .._encoding.matrix import (
    AnyMatrix,
    block_slices,
    read_dense,
)
from .._engine.cpu.tempering import Ladder, TemperingEngine
from .._engine.interface import MAX_ROWS
from .._inference.conditional import refuse_missing
from .._inference.fitted import FittedRBM
from .._inference.passes import scores_in_engine
from .._model.rbm import Model
from .._model.tractable import (
    BINARY,
    FINITE,
    Pair,
    classify,
    count_states,
    gaussian_coupling,
    transpose,
)
from .._utils.progress import show_progress
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array
from .._utils.warnings import warn
from ..units import Gaussian
from ..units._ordinal import FittedOrdinal
from .annealing import Annealing, Estimate, log_mass_of_modes
from .exact import enumerate_visible, integrate_gaussians
from .pseudo import gaussian_log_conditionals, log_conditionals

_QUICK_ENUMERATION = 2**26  # evaluations of F: a few seconds
_MIN_EFFECTIVE_CHAINS, _MIN_EFFECTIVE_SHARE = 4, 0.1
_CACHED_CELLS = 2**14


class Likelihood:
    """The measures of a model that has a likelihood. The constructor refuses others."""

    def __init__(self, rbm: FittedRBM) -> None:
        rbm.hardware.require_cpu("A likelihood")
        inference, hidden_means = rbm.inference, rbm.state.statistics.hidden
        self._inference, self._verbose = inference, rbm.verbose
        self._names = rbm.state.schema.visible_names()
        self._model, self._encoder = inference.model.unclipped(), inference.encoder
        self._base = self._encoder.independent_model(self._model.hidden, hidden_means)
        self._pair = classify(self._model.visible, self._model.hidden, "This measure")
        if self._pair is Pair.GAUSSIAN:
            gaussian_coupling(self._model)
        # A constant column is left out, though the free energy has its Gaussian term.
        self._ignored = self._encoder.is_constant.sum() * np.log(2 * np.pi) / 2

    def check_rows(self, X: AnyMatrix) -> AnyMatrix:
        """Refuse values to which the visible units give no probability."""
        layer = self._model.visible
        is_binary = layer.mask(*FINITE)
        is_discrete = ~layer.mask(Gaussian, FittedOrdinal)  # every number has a bin
        for rows in block_slices(X.shape[0], layer.size):
            values = read_dense(X, rows)
            refuse_missing(values, "A likelihood")
            steps = values - np.where(is_discrete, layer.bounds[0], 0)
            is_valid = np.where(is_binary, steps <= 1, True) & (steps >= 0)
            is_valid &= steps == np.round(steps)
            for row, i in np.argwhere(is_discrete & ~is_valid)[:1].tolist():
                unit = layer.unit_at(i)
                allowed = "only {:g} and {:g}".format(*unit.bounds)
                raise ValueError(
                    f"Column {self._names[i]!r} holds {values[row, i]:g}, which has no "
                    f"likelihood: {unit.name!r} units take "
                    f"{allowed if is_binary[i] else 'whole numbers from 0'}. Round, "
                    "threshold or sample the values first."
                )
        return X

    def can_enumerate_quickly(self) -> bool:
        if self._pair is Pair.GAUSSIAN:
            return True
        model = self._finite()[0]
        work = count_states(model.visible) * max(model.weights.shape)
        return work <= _QUICK_ENUMERATION

    def exact(self) -> float:
        if self._pair is Pair.GAUSSIAN:
            return integrate_gaussians(self._model) - self._ignored
        model, constant = self._finite()
        with np.errstate(over="ignore"):
            total = enumerate_visible(model, self._verbose)
        return _finite_value(total + constant - self._ignored)

    def anneal(
        self, n_chains: int, n_steps: int | None, seed: int, X: AnyMatrix | None
    ) -> tuple[float, float]:
        """Estimate the log partition function: in reverse, if there are rows."""
        if self._pair is Pair.GAUSSIAN:
            return self.exact(), 0.0
        options = (n_steps, seed, self._inference.hardware.n_threads, self._verbose)
        annealing = Annealing(self._model, self._base, *options)
        is_swapped = self._pair is Pair.FINITE_HIDDEN
        finite, constant = transpose(self._model) if is_swapped else (self._model, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            floor = log_mass_of_modes(finite) + constant - self._ignored
            if X is None:
                estimate = annealing.forward(n_chains)
            else:
                order = generator(seed, Purpose.CHAINS).permutation(X.shape[0])
                start = self._encode(X, np.resize(order, n_chains))
                estimate = annealing.reverse(start)
        estimate = estimate._replace(value=estimate.value - self._ignored)
        return _check_estimate(estimate, floor, n_chains)

    def pseudo(self, X: AnyMatrix) -> Array:
        out = np.empty(X.shape[0])
        with show_progress(self._verbose, len(out), "rows") as progress:
            for rows, cells in self._log_conditionals(X):
                out[rows] = cells[:, ~self._encoder.is_constant].sum(axis=1)
                progress.advance(len(cells))
        return out - self._encoder.log_scale

    def _log_conditionals(self, X: AnyMatrix) -> Iterator[tuple[slice, Array]]:
        model, engine = self._model, None
        step = min(max(_CACHED_CELLS // model.hidden.size, 1), MAX_ROWS)
        is_binary = model.visible.mask(*BINARY).all()
        if is_binary and scores_in_engine(X, self._inference.hardware):
            ladder = Ladder(self._base, flips=True)
            n_threads = self._inference.hardware.n_threads
            engine = TemperingEngine(model, ladder, step, n_threads)
        for rows in block_slices(X.shape[0], 1, step):
            v = self._encode(X, rows)
            if engine:
                signs = np.where(v > model.visible.bounds[0], 1.0, -1.0)
                yield rows, log_expit(signs * engine.log_odds(v))
            elif self._pair is Pair.GAUSSIAN:
                yield rows, gaussian_log_conditionals(model, v)
            else:
                yield rows, log_conditionals(model, v)

    def _finite(self) -> tuple[Model, float]:
        """Put the finite layer, or the smaller of two, in the visible place."""
        model = self._model
        if self._pair is Pair.FINITE_HIDDEN or (
            model.hidden.mask(*BINARY).all()
            and count_states(model.hidden) < count_states(model.visible)
        ):
            return transpose(model)
        return model, 0.0

    def _encode(self, X: AnyMatrix, rows: slice | Array) -> Array:
        return self._encoder.encode_dense(X, rows, np.float64)


def _check_estimate(
    estimate: Estimate, floor: float, n_chains: int
) -> tuple[float, float]:
    """Warn of an estimate that cannot be trusted, and mend one that is surely wrong."""
    value, stderr, n_effective = estimate
    if not _finite_value(floor) <= value + 5 * stderr + 0.1:
        warn(
            "Annealing missed modes that hold most of the model's mass. It gave "
            f"{value:.6g} for the log partition function, but those modes alone give "
            f"{floor:.6g}, which is returned as a lower bound. The model's likelihood "
            "is poor. To improve it, try algorithm='pcd', a lower learning_rate, a "
            "positive alpha or binary hidden units.",
            ConvergenceWarning,
        )
        return floor, np.inf
    least = min(_MIN_EFFECTIVE_CHAINS, 0.75 * n_chains)
    if n_effective < max(least, _MIN_EFFECTIVE_SHARE * n_chains):
        warn(
            f"The importance weights are too spread to trust: the {n_chains} chains "
            f"have an effective sample size of {n_effective:.1f}. The true error may "
            "be far larger than the standard error. Raise n_steps or n_chains, and "
            "compare 'ais' with 'reverse_ais'.",
            ConvergenceWarning,
        )
    return _finite_value(value), float(stderr)


def _finite_value(value: float) -> float:
    if not np.isfinite(value):
        raise ValueError(
            "The log partition function overflows: the weights are too large for these "
            "units. Train with a lower learning_rate or a positive alpha."
        )
    return float(value)
