"""Conditional samples, from a pool of free ones.

Chains that are held at given values cannot be pulled towards the data's rates, and a
long one falls into whatever false modes the model has. So each starts from a free
sample that suits its values, and is short.
"""

import numpy as np

from .._engine import make_engine
from .._progress import show_progress
from .._randomness import Purpose, derive_seed, generator
from .._typing import Array
from .chains import Chains, advance


def pool_size(n_samples: int) -> int:
    return min(max(1000, 2 * n_samples), 5000)


def condition(chains: Chains, pool: Array, given: Array, n_steps: int) -> Array:
    """Draw a row for each given one, whose cells are NaN where they are free."""
    model, seed = chains.model, derive_seed(chains.seed, Purpose.GIVEN)
    out, rng = np.empty(given.shape, np.float32), generator(seed)
    engine = make_engine(model, len(out), chains.hardware, seed)
    inputs = model.guard_inputs(engine.visible_inputs(engine.hidden_means(pool)))
    # A value's log-probability is linear in it, less a term for each unit.
    slopes = inputs / model.noise_variance
    terms = model.visible.antiderivative(inputs) / model.noise_variance
    with show_progress(chains.verbose, len(out) * n_steps, "steps") as progress:
        for rows in engine.chain_groups(len(out)):
            cells = given[rows]
            fits = np.nan_to_num(cells) @ slopes.T - ~np.isnan(cells) @ terms.T
            starts = pool[(fits + rng.gumbel(size=fits.shape)).argmax(axis=1)]
            engine.start_given(cells, starts)
            out[rows] = advance(engine, len(cells), n_steps, progress)
    return out
