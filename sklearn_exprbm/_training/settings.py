"""The choices that govern one call of training."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._encoding import Encoder
from .._engine import Hardware, UpdateRule
from .._tractable import BINARY
from .._typing import Array
from .batches import Batches

MIN_NOISE_VARIANCE = 0.02
"""The floor of a learned variance, as a share of the column's squared scale."""
_FILL_STEPS = 3  # more cost time, and impute no better
_MIN_VARIANCE_KEPT = 2 / 3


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
    gradient_clip: float | None
    sparsity_target: float | None
    sparsity_cost: float
    init: str
    init_scale: Literal["auto"] | float
    shuffle: bool
    n_threads: int | None
    device: str
    verbose: int

    @property
    def hardware(self) -> Hardware:
        return Hardware(self.n_threads, self.device)

    @property
    def held_out_share(self) -> float | None:
        return self.validation_fraction if self.n_iter_no_change else None

    def batches(self, n_rows: int) -> Batches:
        return Batches(n_rows, self.batch_size, self.hardware)

    def variance_range(self, encoder: Encoder) -> tuple[Array, Array]:
        """Give the least and the greatest noise variance of each encoded column."""
        if self.visible_noise == "auto":
            floor, ceiling = MIN_NOISE_VARIANCE, 1.0
        else:
            floor = ceiling = self.visible_noise**2
        is_noisy = encoder.is_gaussian & ~encoder.is_constant
        return np.where(is_noisy, floor, 1), np.where(is_noisy, ceiling, 1)

    def update_rule(self, encoder: Encoder, learning_rate: float) -> UpdateRule:
        return UpdateRule(
            persistent=self.algorithm in ("pcd", "fpcd"),
            fast_rate=learning_rate * (self.algorithm == "fpcd"),
            n_gibbs_steps=self.n_gibbs_steps,
            samples_data=self._samples_data(encoder),
            adam=self.solver == "adam",
            momentum=self.momentum,
            center=bool(self.center),
            alpha=self.alpha,
            gradient_clip=self.gradient_clip or 0.0,
            sparsity_target=self.sparsity_target or 0.0,
            sparsity_cost=0.0 if self.sparsity_target is None else self.sparsity_cost,
            n_fill_steps=_FILL_STEPS * encoder.statistics.has_gaps,
            fill_range=encoder.confines,
            visible_offset=encoder.mean,
            variance_range=self.variance_range(encoder),
            # Adam's steps are of one size, and a log variance has further to go.
            noise_pace=4.0 if self.solver == "adam" else 1.0,
        )

    def _samples_data(self, encoder: Encoder) -> bool:
        """Decide whether fractions under binary units are sampled.

        Fractions vary less than the model's binary samples, and training drops every
        direction that this gap hides. A small gap is a useful regulariser; a large one
        hides everything.
        """
        layer = encoder.layer
        is_binary = layer.mask(*BINARY)
        if not (is_binary & ~encoder.statistics.is_binary).any():
            return False
        if self.sample_fractions != "auto":
            return bool(self.sample_fractions)
        chances = (encoder.mean - layer.bounds[0])[is_binary]
        if_sampled = (chances * (1 - chances)).sum()
        return bool(encoder.variance[is_binary].sum() < _MIN_VARIANCE_KEPT * if_sampled)
