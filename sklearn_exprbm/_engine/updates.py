"""What a learner is told, and what it carries from one update to the next."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._typing import Array


@dataclass(frozen=True)
class UpdateRule:
    """How a minibatch becomes an update."""

    visible_offset: Array
    variance_range: tuple[Array, Array]  # equal where the noise is fixed
    persistent: bool = False
    n_gibbs_steps: int = 1
    samples_data: bool = False  # fractions under binary units are probabilities
    adam: bool = False
    momentum: float = 0.0
    center: bool = False
    alpha: float = 0.0
    gradient_clip: float = 0.0  # 0 for none
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0  # 0 for none
    fast_rate: float = 0.0  # of the fast weights; 0 for none
    fast_decay: float = 0.95  # Tieleman and Hinton (2009)
    noise_pace: float = 1.0  # the rate of the log variances, over that of the weights
    offset_rate: float = 0.05
    n_fill_steps: int = 0  # of the chain that draws missing cells; 0 if there are none
    fill_range: tuple[Array, Array] | None = None

    @property
    def moments(self) -> tuple[str, ...]:
        if self.adam:
            return ("velocity", "square")
        return ("velocity",) if self.momentum else ()


@dataclass
class Memory:
    """What training carries from one update to the next, beside the model."""

    seed: int
    hidden_offset: Array
    chains: Array | None = None  # the hidden states of the persistent chains
    replicas: Array | None = None  # visible states of tempered ones: chain, rung, unit
    moments: dict[str, dict[str, Array]] = field(default_factory=dict)
    fast_weights: dict[str, Array] = field(default_factory=dict)
    unlinked: dict[str, Array] = field(default_factory=dict)  # see `_training.pinned`
    n_updates: int = 0  # since the moments were zero
    n_draws: int = 0

    def under(self, rule: UpdateRule) -> Self:
        """Forget the moments of another solver."""
        if tuple(self.moments.get("weights", ())) == rule.moments:
            return self
        return replace(self, moments={}, n_updates=0)


class Turns(NamedTuple):
    """A block's rows cut into batches, or into pieces of batches too large to hold."""

    bounds: Array
    ends_batch: Array
    rates: Array
    batch_weights: Array
    row_weights: Array

    def single(self, turn: int, pace: float) -> "Turns":
        """Take one turn by itself, at a multiple of its rate."""
        one, (first, stop) = slice(turn, turn + 1), self.bounds[turn : turn + 2]
        return Turns(
            np.array([0, stop - first], np.int64),
            self.ends_batch[one],
            pace * self.rates[one],
            self.batch_weights[one],
            self.row_weights[first:stop],
        )


def resume_chains(saved: Array | None, fresh: Array) -> Array:
    """Keep all the saved chains, and add fresh ones if more are needed."""
    if saved is None or saved.shape[1:] != fresh.shape[1:]:
        return fresh
    return np.concatenate([saved, fresh[len(saved) :]])
