"""Rates-FPCD (Breuleux et al. 2011), and the choice of its fast rate."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._encoding.encoder import Encoder
from ..._engine.devices import for_sampling, make_training_engine
from ..._engine.interface import BatchSize, ChainEngine, OptimizerState, UpdateRule
from ..._model.rbm import Model, SufficientStatistics
from ..._model.tractable import BINARY
from ..._utils.typing import Array, Matrix
from .chains import USUAL_CHAINS, Chains, SampleParams

_MAX_PERIOD = 10  # An update costs more than a step, so it need not follow every one.
# The fast rates to try are these over the curvature. Above 1 they suit chains that lag
# behind an update. Chains that follow it at once overshoot, and need the later ones.
_RELATIVE_RATES = (5, 1.5, 0.5, 0.1)
_USUAL_MISMATCH = 0.03  # Chains that are doing well have a `_mismatch` below this.
_ALWAYS_ON = 5  # This mean is half the least that the linear start gives a rectifier.
_POWER_STEPS = 8  # The curvature only sets a learning rate, so it may be rough.
_RIDGE = 0.02  # Directions with less than this share of the variance are left alone.


class RatesFPCDEngine(ChainEngine):
    """Gibbs chains on a copy of the model that is steered towards the data.

    After every ``period`` steps the copy moves by ``fast_rate`` times the data's
    statistics less the chains' own, with both layers centred.
    """

    def __init__(
        self,
        chains: Chains,
        data: SufficientStatistics,
        fast_rate: float,
        period: int,
        n_chains: int,
    ) -> None:
        model = chains.model
        dispersion = model.visible.dispersion
        visible = data.visible / dispersion
        products = data.products / dispersion[:, None]
        # The hidden layer is centred on its value at zero input. Centred on its mean,
        # units that all switch off would drag the visible biases away from the data.
        offset = model.hidden.activation(np.zeros(model.hidden.size))
        # But a linear unit never switches off, and its large mean must be taken out.
        offset = np.where(data.hidden > _ALWAYS_ON, data.hidden, offset)
        state = OptimizerState(chains.seed, offset)
        n_linear = chains.encoder.n_linear
        rule = UpdateRule(visible, center=True, offset_rate=0, n_fixed=n_linear)
        size = BatchSize(n_chains, accumulates=True)
        hardware = for_sampling(chains.hardware, model, n_chains)
        if n_linear:  # Their weights would round the others away.
            hardware = hardware._replace(precision="float32")
        self.copy = make_training_engine(model, state, rule, size, hardware)
        self.copy.set_target(SufficientStatistics(visible, data.hidden, products))
        self.n_rows = self.copy.n_rows
        self._fast_rate = fast_rate
        self._period = self._steps_left = period

    def step_work(self, n_chains: int) -> int:
        # A step has two products, and an update three more.
        return self.copy.work(n_chains, n_products=2 + 3 // self._period)

    def start_chains(self, v: Matrix) -> None:
        self.copy.start_chains(v)

    def clamp(self, given: Array) -> None:
        self.copy.clamp(given)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        while n_steps >= self._steps_left:
            self.copy.sweep(n_chains, self._steps_left)
            self.copy.match(n_chains, self._fast_rate)
            n_steps -= self._steps_left
            self._steps_left = self._period
        self._steps_left -= n_steps
        return self.copy.advance_chains(n_chains, n_steps)


def sample_by_rates_fpcd(
    chains: Chains, params: SampleParams, data: SufficientStatistics
) -> Array:
    """Draw rows, under the first fast rate that keeps them near the data."""
    encoder = chains.encoder
    # The statistics need many chains, even if few rows are wanted.
    n_chains = min(params.n_chains, max(params.n_samples, USUAL_CHAINS))
    params = replace(params, n_chains=n_chains)
    whole = replace(params, n_samples=max(params.n_samples, params.n_chains))
    period = min(params.thinning, _MAX_PERIOD)
    if params.fast_rate == "auto":
        chains = replace(chains, resample=partial(_balance, means=data.visible))
    best = None
    least = np.inf
    for fast_rate in _fast_rates(chains.model, params, data, encoder):
        engine = RatesFPCDEngine(chains, data, fast_rate, period, params.n_chains)
        v = chains.run(engine, whole)
        mismatch = _mismatch(v, data, encoder) if engine.copy.is_finite() else np.inf
        if mismatch < least:
            best = v[: params.n_samples]
            least = mismatch
        # Even perfect samples have a mismatch of about 1.5 / n_chains, so allow more.
        if least < _USUAL_MISMATCH + 4 / params.n_chains:
            break
    if best is None:
        raise ValueError(
            f"Sampling diverged at fast_rate={fast_rate:.3g}. Try a lower one, 'auto', "
            "or method='gibbs'."
        )
    return best


def _balance(v: Array, means: Array) -> Array:
    """Copy some chains and drop others, so that their means come near the data's.

    A chain never leaves an isolated group of rows, so nothing else can give each group
    its share. The weights are those of ridge calibration in survey sampling.
    """
    n = len(v)
    deviations = v - v.mean(axis=0, dtype=float)
    kernel = np.einsum("ij,kj->ik", deviations, deviations)
    total = kernel.trace()
    if not 0 < total < np.inf:  # The chains are all alike, or have diverged.
        return v
    pull = np.einsum("ij,j->i", deviations, means - v.mean(axis=0))
    shifts = np.linalg.solve(kernel + _RIDGE * total * np.eye(n), pull)
    weights = (1 / n + shifts).clip(0)
    # This is systematic resampling. In the order of their weights, the chains of one
    # group lie together, so the group gets its share almost exactly.
    order = np.argsort(weights.round(9), kind="stable")
    running = weights[order].cumsum() / weights.sum()
    return v[order[running.searchsorted((np.arange(n) + 0.5) / n)]]


def _fast_rates(
    model: Model, params: SampleParams, data: SufficientStatistics, encoder: Encoder
) -> list[float]:
    """Return the rates to try in turn, until the samples stay near the data."""
    if params.fast_rate != "auto":
        return [params.fast_rate]
    # The curvature is how fast the model's statistics respond to its parameters. It is
    # about the product of the layers' largest variances in any direction. Each layer
    # adds 1 for the biases, which act as weights on a constant unit.
    dispersion = model.visible.dispersion
    covariance = data.products - np.outer(data.visible, data.hidden)
    covariance /= dispersion[:, None].astype(np.float32)
    covariance = covariance[:, encoder.n_linear :]  # The linear units do not move.
    spread = max((encoder.variance / dispersion**2).sum(), 1e-12)
    curvature = (1 + spread) * (1 + _largest_square(covariance) / spread)
    # Steep units, and the noisy statistics of few chains, need lower rates.
    factor = min(model.hidden.rate_tolerance, 1)
    factor *= np.sqrt(min(params.n_chains / USUAL_CHAINS, 1))
    return [rate * factor / curvature for rate in _RELATIVE_RATES]


def _largest_square(matrix: Array) -> float:
    """Find the largest singular value's square by power iteration.

    einsum, unlike @, gives the same bits on any number of threads.
    """
    right = matrix[np.einsum("ij,ij->i", matrix, matrix).argmax()].astype(np.float64)
    for _ in range(_POWER_STEPS):
        right /= max(np.sqrt((right**2).sum()), 1e-300)
        right = np.einsum("i,ij->j", np.einsum("ij,j->i", matrix, right), matrix)
    return float(np.sqrt((right**2).sum()))


def _mismatch(v: Array, data: SufficientStatistics, encoder: Encoder) -> float:
    """Compare each column's mean and deviation with the data's, in their variance."""
    # Samples are bits, which vary more than any grey values in the data do.
    is_binary = encoder.layer.mask(*BINARY)
    chances = np.where(is_binary, encoder.mean - encoder.layer.bounds[0], 0)
    variance = np.where(is_binary, chances * (1 - chances), encoder.variance)
    with np.errstate(all="ignore"):
        squares = (v.mean(axis=0, dtype=float) - data.visible) ** 2
        squares += (v.std(axis=0) - np.sqrt(variance)) ** 2
    return squares.sum() / max(variance.sum(), 1)
