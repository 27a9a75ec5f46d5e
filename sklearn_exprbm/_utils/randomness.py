"""From a ``random_state`` to the seeds that everything else uses."""

from enum import IntEnum
from numbers import Integral
from secrets import randbits

import numpy as np

from .typing import RandomState


class Purpose(IntEnum):
    """The independent streams that one seed is split into.

    Changing a number would change the results of every seed.
    """

    WEIGHTS = 0
    SHUFFLE = 1
    MONITOR = 2
    DRAWS = 3
    CHAINS = 4
    LAYERS = 5
    STATISTICS = 6
    MEASURES = 7
    COUNTS = 8
    ROUNDING = 9
    GIVEN = 10
    WORKERS = 11
    WINDOWS = 12
    RANDOM_COMPONENTS = 13


def to_seed(random_state: RandomState) -> int:
    """Return a 64-bit seed. None takes fresh entropy, not NumPy's global state."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    if random_state is None:
        return derive_seed(randbits(64))
    if isinstance(random_state, Integral) and random_state >= 0:
        return derive_seed(random_state)
    raise ValueError(
        "random_state must be None, an integer >= 0, a RandomState or a Generator; "
        f"got {random_state!r}."
    )


def derive_seed(seed: int, *purpose: int) -> int:
    """Return an independent seed for each purpose."""
    sequence = np.random.SeedSequence(int(seed), spawn_key=purpose)
    return int(sequence.generate_state(1, np.uint64)[0])


def generator(seed: int, *purpose: int) -> np.random.Generator:
    """Return an independent generator for each purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))
