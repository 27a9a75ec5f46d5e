"""The choices that govern one call of training."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._encoding import Encoder
from .._engine import UpdateRule
from .._typing import Array
from ..units import Bernoulli, Tanh

MIN_NOISE_VARIANCE = 0.02
"""The floor of a learned variance, as a share of the column's squared scale."""


@dataclass(frozen=True)
class Settings:
    """The parameters of ``ExpRBM`` that training reads, already checked."""

    visible_noise: Literal["auto"] | float
    sample_fractions: bool
    algorithm: str
    n_gibbs_steps: int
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
    verbose: int

    def variance_range(self, encoder: Encoder) -> tuple[Array, Array]:
        """Give the least and the greatest noise variance of each encoded column."""
        if self.visible_noise == "auto":
            floor, ceiling = MIN_NOISE_VARIANCE, 1.0
        else:
            floor = ceiling = self.visible_noise**2
        is_noisy = encoder.is_gaussian & ~encoder.is_constant
        return np.where(is_noisy, floor, 1), np.where(is_noisy, ceiling, 1)

    def update_rule(self, encoder: Encoder) -> UpdateRule:
        is_binary = encoder.layer.describe(lambda u: isinstance(u, Bernoulli | Tanh))
        has_fractions = (is_binary & ~encoder.statistics.is_binary).any()
        return UpdateRule(
            persistent=self.algorithm == "pcd",
            n_gibbs_steps=self.n_gibbs_steps,
            samples_data=bool(self.sample_fractions and has_fractions),
            adam=self.solver == "adam",
            momentum=self.momentum,
            center=bool(self.center),
            alpha=self.alpha,
            gradient_clip=self.gradient_clip or 0.0,
            sparsity_target=self.sparsity_target or 0.0,
            sparsity_cost=0.0 if self.sparsity_target is None else self.sparsity_cost,
            visible_offset=encoder.mean,
            variance_range=self.variance_range(encoder),
        )
