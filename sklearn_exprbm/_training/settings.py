"""The choices that govern one call of training, and what "auto" means for them.

A step of one size on every weight moves a unit's input in proportion to the spread of
the layer opposite, so learning rates and first weights are divided by that spread. The
constants were chosen on rows held out from the training splits of images and tables.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._encoding.encoder import Encoder
from .._engine.interface import (
    BatchSize,
    Hardware,
    Learner,
    OptimizerState,
    UpdateRule,
)
from .._model import observed
from .._model.layer import Layer
from .._model.rbm import Model
from .._model.tractable import BINARY
from .._utils.typing import Array
from ..units import DReLU
from ..units._drelu import SHAPE_RANGES
from ..units._ordinal import FittedOrdinal
from .algorithms import ALGORITHMS
from .algorithms.cd import ContrastiveDivergence
from .loop import AutoEpochs, Batches, Schedule

SPARSE_FAN_IN = 15  # Martens (2010)
_AUTO_EPOCHS = AutoEpochs(least=15, most=500, n_updates=2000)
_RATING_EPOCHS = AutoEpochs(least=7, most=100, n_updates=100)
_TABLE_EPOCHS, _LEAST_TABLE_UPDATES = 15, 400  # the first is for each row per column
_ADAM_RATE, _SGD_RATE = 0.045, 1.5
_USUAL_BATCH, _USUAL_HIDDEN = 100, 256
_MIN_NOISE_VARIANCE = 0.02  # as a share of the column's squared scale
_IMPUTATION_STEPS = 3  # more cost time, and impute no better
_RARE_COLUMN_SCALE = 0.3  # a column with few cells keeps much of its first weights
_VARIANCE_RATE = 2.0
_MIN_VARIANCE_KEPT = 2 / 3
RARE_FIRING, _COMMON_FIRING, _FEW_COLUMNS_FIRING = 0.03, 0.25, 0.35  # shares of rows
_FIRING_ROWS, _UNITS_PER_FEW_COLUMNS = 1000, 10


@dataclass(frozen=True)
class Settings:
    """The parameters of ``ExpRBM`` that training reads, already checked."""

    visible_noise: Literal["auto"] | float
    sample_fractions: Literal["auto"] | bool
    algorithm: str
    n_gibbs_steps: int
    n_temperatures: int
    solver: str
    learning_rate: Literal["auto"] | float
    learning_rate_schedule: str
    momentum: float
    batch_size: int | None
    n_iter: Literal["auto"] | int
    n_iter_no_change: int | None
    validation_fraction: float | None
    tol: float
    center: bool
    alpha: float
    l1_ratio: float
    gradient_clip: float | None
    sparsity_target: float | None
    sparsity_cost: float
    init: str
    init_scale: Literal["auto"] | float
    shuffle: bool
    n_threads: int | None
    device: str
    precision: str
    verbose: int

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.n_threads, self.device, self.precision)

    @property
    def held_out_share(self) -> float | None:
        return self.validation_fraction if self.n_iter_no_change else None

    @property
    def thins_weights(self) -> bool:
        """Whether the weights come to rest under an L1 penalty."""
        decays = self.learning_rate_schedule == "decay"
        return decays and self.alpha * self.l1_ratio > 0

    def batches(self, n_rows: int) -> Batches:
        return Batches(n_rows, self.batch_size, self.hardware)

    @property
    def negative_phase(self) -> ContrastiveDivergence:
        return ALGORITHMS[self.algorithm]

    def schedule(self, n_batches: int, auto: AutoEpochs = _AUTO_EPOCHS) -> Schedule:
        n_epochs = auto.resolve(self.n_iter, n_batches)
        decays = self.learning_rate_schedule == "decay"
        return Schedule(n_epochs, decays, self.n_iter_no_change, self.tol)

    def variance_range(self, encoder: Encoder) -> tuple[Array, Array]:
        """Give the least and the greatest noise variance of each encoded column."""
        if self.visible_noise == "auto":
            floor, ceiling = _MIN_NOISE_VARIANCE, 1.0
        else:
            floor = ceiling = self.visible_noise**2
        is_noisy = encoder.is_gaussian & ~encoder.is_constant
        return np.where(is_noisy, floor, 1), np.where(is_noisy, ceiling, 1)

    def weight_scale(self, encoder: Encoder, hidden: Layer) -> float:
        """Give the size of the first weights."""
        if self.init_scale != "auto":
            return self.init_scale
        power = self.column_power(encoder)
        # A round trip through linear units then keeps at most a third of a row.
        share, gain = _usual_row(encoder)
        spread = math.sqrt(share * power.sum()) + math.sqrt(hidden.size * power.max())
        scale = (_RARE_COLUMN_SCALE if gain > 1 else 1) / (1 + spread) / math.sqrt(gain)
        scale /= math.sqrt(max(hidden.steepest(reach=0.25) / 1.5, 1))
        if self.init == "sparse":  # give the inputs the same variance
            scale *= math.sqrt(len(power) / min(SPARSE_FAN_IN, len(power)) / 3)
        return scale

    def column_power(self, encoder: Encoder) -> Array:
        """Give each column's mean square about its offset, in data or samples."""
        noise = encoder.layer.variance(encoder.independent_inputs())
        ceiling = self.variance_range(encoder)[1]
        power = np.maximum(encoder.variance, noise * ~encoder.is_constant * ceiling)
        if not self.center:
            power += encoder.mean**2
        return power / ceiling


@dataclass(frozen=True)
class Job:
    """Where one call's training of an RBM starts, and how it goes."""

    model: Model
    state: OptimizerState
    encoder: Encoder
    settings: Settings
    n_earlier_epochs: int = 0
    least_firing_rate: float | None = None  # in place of the usual one

    def schedule(
        self, n_rows: int, n_batches: int, has_trial: bool = False
    ) -> Schedule:
        """Plan the epochs, with fewer for ordinal units that have few rows a weight.

        Those learn single rows, which spoils their samples and their filled cells while
        the reconstruction error still falls. So do mostly missing rows, unless held-out
        ones will stop the training.
        """
        auto, layer = _AUTO_EPOCHS, self.encoder.layer
        if self.encoder.skips_missing and not (
            has_trial or self.settings.n_iter_no_change
        ):
            auto = _RATING_EPOCHS
        elif layer.mask(FittedOrdinal).any():
            enough = round(_TABLE_EPOCHS * n_rows / layer.size * n_batches)
            n_updates = min(max(enough, _LEAST_TABLE_UPDATES), auto.n_updates)
            auto = auto._replace(n_updates=n_updates)
        return self.settings.schedule(n_batches, auto)

    def learner(self, learning_rate: float, size: BatchSize) -> Learner:
        settings, encoder = self.settings, self.encoder
        has_target, gain = settings.sparsity_target is not None, _usual_row(encoder)[1]
        draws = encoder.statistics.has_missing and not encoder.skips_missing
        rule = UpdateRule(
            visible_offset=encoder.mean,
            bounds=self._bounds(),
            # Adam's steps are of one size, and a log variance has further to go.
            unit_rate_factor=4 * math.sqrt(gain) if settings.solver == "adam" else gain,
            variance_rate=_VARIANCE_RATE,
            n_gibbs_steps=settings.n_gibbs_steps,
            samples_data=self._samples_data(),
            adam=settings.solver == "adam",
            momentum=settings.momentum,
            center=bool(settings.center),
            alpha=settings.alpha,
            l1_ratio=settings.l1_ratio,
            gradient_clip=settings.gradient_clip or 0.0,
            sparsity_target=settings.sparsity_target or 0.0,
            sparsity_cost=settings.sparsity_cost if has_target else 0.0,
            least_firing_rates=None if has_target else self._least_firing_rates(),
            firing_cost=settings.sparsity_cost,
            skips_missing=encoder.skips_missing,
            n_imputation_steps=_IMPUTATION_STEPS * draws,
            imputation_range=encoder.data_range,
        )
        algorithm = settings.negative_phase
        return algorithm.learner(self, algorithm.adapt(rule, learning_rate), size)

    def learning_rate(self, batch_rows: int, n_workers: int) -> float:
        settings, hidden = self.settings, self.model.hidden
        if settings.learning_rate != "auto":
            return settings.learning_rate
        # Averaging over workers gives fewer steps, each with less noise.
        factor = hidden.rate_tolerance * math.sqrt(n_workers)
        factor *= settings.negative_phase.rate_factor
        factor *= math.sqrt(min(batch_rows / _USUAL_BATCH, 1))
        factor *= math.sqrt(min(_USUAL_HIDDEN / hidden.size, 1))
        n_hidden = min(hidden.size, _USUAL_HIDDEN)
        power, (share, gain) = (
            settings.column_power(self.encoder),
            _usual_row(self.encoder),
        )
        # A Gaussian column weighs more on the hidden units as its noise shrinks.
        shrinks = self.encoder.is_gaussian & (settings.visible_noise == "auto")
        if settings.solver == "sgd":
            power = power * np.where(shrinks, 5, 1)
            spread = 16 + share * power.sum() + n_hidden * power.max() / 16
            return _SGD_RATE * factor * (1 - settings.momentum) / spread
        # Many unbounded hidden units on a few such columns overshoot the reconstruction
        # together, and large steps then switch them off for good. So they count more.
        weights = np.where(shrinks & np.isinf(hidden.bounds).any(), 4, 1 / 16)
        spread = 16 + share * power.sum() + n_hidden * (weights * power).max()
        return _ADAM_RATE * factor / math.sqrt(gain * spread)

    def _bounds(self) -> dict[str, tuple[Array, Array]]:
        """Give the range of each of the units' own parameters."""
        bounds = {"visible_noise_variance": self.settings.variance_range(self.encoder)}
        is_learned = self.model.hidden.mask(DReLU)
        for name, fixed in self.model.hidden.shapes.items():
            low, high = (np.where(is_learned, x, fixed) for x in SHAPE_RANGES[name])
            bounds[f"hidden_{name}"] = low, high
        return bounds

    def _least_firing_rates(self) -> Array | None:
        """Keep rectified units alive. One that no row turns on gets no gradient.

        A rare one is worse: once it is scaled, a new row can be thousands of deviations
        out on it.
        """
        hidden = self.model.hidden
        is_rectified = hidden.activation(np.full(hidden.size, -1.0)) == 0
        is_rectified &= hidden.bounds[0] == 0
        if not (is_rectified.any() and self.settings.sparsity_cost):
            return None
        return is_rectified * (self.least_firing_rate or self._usual_firing_rate())

    def _usual_firing_rate(self) -> float:
        if self.settings.negative_phase.allows_rare_units:
            return RARE_FIRING
        # On a few columns, a unit that is mostly off responds to little but outliers.
        if self.model.hidden.size >= _UNITS_PER_FEW_COLUMNS * self.model.visible.size:
            return _FEW_COLUMNS_FIRING
        enough = _FIRING_ROWS / self.encoder.statistics.n_rows
        return min(max(enough, RARE_FIRING), _COMMON_FIRING)

    def _samples_data(self) -> bool:
        """Decide whether fractions under binary units are sampled.

        Fractions vary less than the model's binary samples, and training ignores any
        direction whose variance is below that difference. A small difference is a
        useful regulariser. With a large one, nothing is learned.
        """
        encoder, layer = self.encoder, self.encoder.layer
        is_binary = layer.mask(*BINARY)
        if not (is_binary & ~encoder.statistics.is_binary).any():
            return False
        if self.settings.sample_fractions != "auto":
            return bool(self.settings.sample_fractions)
        chances = (encoder.mean - layer.bounds[0])[is_binary]
        if_sampled = (chances * (1 - chances)).sum()
        return bool(encoder.variance[is_binary].sum() < _MIN_VARIANCE_KEPT * if_sampled)


def _usual_row(encoder: Encoder) -> tuple[float, float]:
    """Give the share of the columns that training reads in a row, and their gain."""
    share = encoder.seen.known_share if encoder.skips_missing else 1.0
    return share, observed.gain(share * encoder.layer.size, encoder.layer.size)
