"""Visible units that span several columns. Their methods work along the last axis."""

from numbers import Integral
from typing import Literal

import numpy as np
from scipy.special import gammaln, log_softmax, logsumexp, softmax, xlogy

from .._utils.typing import Array
from ._builtin import Builtin

MAX_TOTAL = 10**6  # It is a round number up to which float32 holds every count.


class Group(Builtin):
    """Counts of draws from one softmax."""

    is_discrete = True

    @property
    def n_draws(self) -> int:
        """The most draws in a row, and so the greatest sum of the columns."""
        return 1

    def activation(self, x: Array) -> Array:
        return self.n_draws * softmax(x, axis=-1)

    def derivative(self, x: Array) -> Array:
        chances = softmax(x, axis=-1)
        return self.n_draws * chances * (1 - chances)

    def antiderivative(self, x: Array) -> Array:
        """Share ``F`` equally among the columns, so that they add up to it."""
        share = self.n_draws * logsumexp(x, axis=-1, keepdims=True) / x.shape[-1]
        return share + np.zeros_like(x)

    def inverse(self, h: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(h)

    def conjugate(self, h: Array) -> Array:
        # The floor keeps a row without counts from dividing by zero.
        return xlogy(h, h / np.maximum(h.sum(axis=-1, keepdims=True), 1e-30))

    def base_energy(self, h: Array) -> Array:
        return np.zeros_like(h)

    def divergence(self, x: Array, h: Array) -> Array:
        """Compute the Kullback-Leibler divergence, given the total of ``h``."""
        # `means - h` adds up to zero, but keeps each column's term from being negative.
        h = self.clip(h)
        means = h.sum(axis=-1, keepdims=True) * softmax(x, axis=-1)
        return np.maximum(self._input_terms(x, h) + self.conjugate(h) - h + means, 0)

    def _input_terms(self, x: Array, h: Array) -> Array:
        return -h * log_softmax(x, axis=-1)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        # NumPy refuses chances that add up to over 1, as float32 ones may.
        chances = softmax(x.astype(np.float64), axis=-1)
        return rng.multinomial(self.n_draws, chances).astype(float)


class Categorical(Group):
    """One of several levels, which the model holds as one-hot columns. Visible only.

    Its methods take a column for each level, along the last axis.

    Examples
    --------
    >>> Categorical().activation(np.log([1.0, 1.0, 2.0]))
    array([0.25, 0.25, 0.5 ])
    """

    name = "categorical"
    bounds = (0.0, 1.0)


class Multinomial(Group):
    """Counts, as of words or genes, given their total in the row. Visible only.

    Its methods take the counts along the last axis.

    Parameters
    ----------
    total : "auto" or int, default="auto"
        Longer rows are scaled down to this total on their way into the model, so that
        their length does not swamp their content. "auto" is the training rows' median,
        up to 1,000.

    Examples
    --------
    >>> Multinomial(total=8).activation(np.log([1.0, 1.0, 2.0]))
    array([2., 2., 4.])
    """

    name = "multinomial"
    bounds = (0.0, np.inf)

    def __init__(self, total: Literal["auto"] | int = "auto") -> None:
        is_count = isinstance(total, Integral) and 0 < total <= MAX_TOTAL
        if total != "auto" and not is_count:
            raise ValueError(
                f"total must be 'auto' or an integer from 1 to {MAX_TOTAL:,}; "
                f"got {total!r}."
            )
        self.total = total

    @property
    def n_draws(self) -> int:
        return 1 if self.total == "auto" else int(self.total)

    def base_energy(self, h: Array) -> Array:
        return gammaln(self.clip(h) + 1)

    def _residual(self, x: Array, h: Array) -> Array:
        return h - h.sum(axis=-1, keepdims=True) * softmax(x, axis=-1)
