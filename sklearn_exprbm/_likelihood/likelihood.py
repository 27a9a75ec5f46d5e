"""A fitted model's likelihoods, in the units of ``X``."""

import numpy as np
from scipy.special import log_expit
from sklearn.exceptions import ConvergenceWarning

from .._encoding.matrix import AnyMatrix, block_slices, read_dense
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

# All of these are round numbers, which are not critical.
_QUICK_ENUMERATION = 2**26  # This many evaluations of F take a few seconds.
# An estimate is not trusted if its weights are worth fewer chains than either of these.
_MIN_EFFECTIVE_CHAINS = 4
_MIN_EFFECTIVE_SHARE = 0.1
_CACHED_CELLS = 2**14  # Blocks are small, so that they stay in the processor's cache.


class Likelihood:
    """The measures of a model that has a likelihood. The constructor refuses others."""

    def __init__(self, rbm: FittedRBM) -> None:
        rbm.hardware.require_cpu("A likelihood")
        self._rbm = rbm
        self._model = rbm.inference.model.unclipped()
        self._encoder = rbm.inference.encoder
        self._base = self._encoder.independent_model(
            self._model.hidden, rbm.state.statistics.hidden
        )
        self._pair = classify(self._model.visible, self._model.hidden, "This measure")
        if self._pair is Pair.GAUSSIAN:
            gaussian_coupling(self._model)  # It raises if the integral diverges.
        # A constant column is left out, though the free energy has its Gaussian term.
        self._ignored = self._encoder.is_constant.sum() * np.log(2 * np.pi) / 2

    def check_rows(self, X: AnyMatrix) -> AnyMatrix:
        """Refuse values to which the visible units give no probability."""
        layer = self._model.visible
        is_binary = layer.mask(*FINITE)
        # An ordinal unit has a bin for every number.
        is_discrete = ~layer.mask(Gaussian, FittedOrdinal)
        for rows in block_slices(X.shape[0], layer.size):
            values = read_dense(X, rows)
            refuse_missing(values, "A likelihood")
            steps = values - np.where(is_discrete, layer.bounds[0], 0)
            is_wrong = (steps < 0) | (steps != steps.round()) | is_binary & (steps > 1)
            is_wrong &= is_discrete
            if is_wrong.any():
                row, i = np.argwhere(is_wrong)[0]
                unit = layer.unit_at(i)
                name = self._rbm.state.schema.visible_names()[i]
                allowed = "only {:g} and {:g}".format(*unit.bounds)
                raise ValueError(
                    f"Column {name!r} holds {values[row, i]:g}, which has no "
                    f"likelihood: {unit.name!r} units take "
                    f"{allowed if is_binary[i] else 'whole numbers from 0'}. Round, "
                    "threshold or sample the values first."
                )
        return X

    def can_enumerate_quickly(self) -> bool:
        if self._pair is Pair.GAUSSIAN:
            return True
        model, _ = self._finite()
        work = count_states(model.visible) * max(model.weights.shape)
        return work <= _QUICK_ENUMERATION

    def exact(self) -> float:
        """Return the log partition function, by a closed form or by enumeration."""
        if self._pair is Pair.GAUSSIAN:
            return integrate_gaussians(self._model) - self._ignored
        model, constant = self._finite()
        with np.errstate(over="ignore"):
            total = enumerate_visible(model, self._rbm.verbose)
        return _finite_value(total + constant - self._ignored)

    def anneal(
        self, n_chains: int, n_steps: int | None, seed: int, X: AnyMatrix | None
    ) -> tuple[float, float]:
        """Estimate the log partition function, and its standard error.

        The chains run in reverse from rows of ``X``, or forward if that is None.
        """
        if self._pair is Pair.GAUSSIAN:
            return self.exact(), 0.0
        n_threads = self._rbm.hardware.n_threads
        annealing = Annealing(
            self._model, self._base, n_steps, seed, n_threads, self._rbm.verbose
        )
        is_swapped = self._pair is Pair.FINITE_HIDDEN
        finite, constant = transpose(self._model) if is_swapped else (self._model, 0.0)
        # An overflow is reported once, when the estimate is checked.
        with np.errstate(over="ignore", invalid="ignore"):
            floor = log_mass_of_modes(finite) + constant - self._ignored
            if X is None:
                estimate = annealing.forward(n_chains)
            else:
                order = generator(seed, Purpose.CHAINS).permutation(X.shape[0])
                rows = np.resize(order, n_chains)
                start = self._encoder.encode_dense(X, rows, np.float64)
                estimate = annealing.reverse(start)
        estimate = estimate._replace(value=estimate.value - self._ignored)
        return _check_estimate(estimate, floor, n_chains)

    def pseudo(self, X: AnyMatrix) -> Array:
        """Return each row's sum of ``log p(cell | the rest of the row)``."""
        model = self._model
        hardware = self._rbm.hardware
        step = min(max(_CACHED_CELLS // model.hidden.size, 1), MAX_ROWS)
        engine = None
        # A bit's conditional is one flip, for which the tempering engine has a kernel.
        if model.visible.mask(*BINARY).all() and scores_in_engine(X, hardware):
            ladder = Ladder(self._base, flips=True)
            engine = TemperingEngine(model, ladder, step, hardware.n_threads)
        out = np.empty(X.shape[0])
        with show_progress(self._rbm.verbose, len(out), "rows") as progress:
            for rows in block_slices(len(out), 1, step):
                v = self._encoder.encode_dense(X, rows, np.float64)
                if engine:
                    signs = np.where(v > model.visible.bounds[0], 1.0, -1.0)
                    cells = log_expit(signs * engine.log_odds(v))
                elif self._pair is Pair.GAUSSIAN:
                    cells = gaussian_log_conditionals(model, v)
                else:
                    cells = log_conditionals(model, v)
                out[rows] = cells[:, ~self._encoder.is_constant].sum(axis=1)
                progress.advance(len(v))
        return out - self._encoder.log_scale

    def _finite(self) -> tuple[Model, float]:
        """Put the finite layer, or the smaller of two, in the visible place.

        Return that model, and the constant to add to its log partition function.
        """
        model = self._model
        if self._pair is Pair.FINITE_HIDDEN or (
            model.hidden.mask(*BINARY).all()
            and count_states(model.hidden) < count_states(model.visible)
        ):
            return transpose(model)
        return model, 0.0


def _check_estimate(
    estimate: Estimate, floor: float, n_chains: int
) -> tuple[float, float]:
    """Warn of an estimate that cannot be trusted, and mend one that is surely wrong.

    ``floor`` is a strict lower bound on the log partition function.
    """
    value, stderr, n_effective = estimate
    # The margin is generous, so chance alone does not raise the alarm. NaN does.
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
    # With very few chains, even equal weights could not reach the usual minimum.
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
